"""Packages that compile kernels at run time are known by their binaries, with no profile."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import archmatrix
from archmatrix.measure.binaries.reader import read_library
from support.archives import cuda_runtime
from support.binaries import REAL, bundle, elf
from support.verdicts import judged, linked, outcome, own

LINKS_NVRTC_12 = (REAL / "named/compiles.so").read_bytes()


def naming(*functions):
    """As a library that looks them up with dlsym."""
    return elf({".rodata": b"".join(b"\0%s\0" % name.encode() for name in functions)})


@pytest.mark.parametrize(
    ("gpu", "driver", "verdict"),
    [
        ("K80", "470", "no"),
        ("GTX 980", "535", "jit"),
        ("H100", "535", "jit"),
        ("H100", "520", "old-driver"),
        ("RTX 5090", "570", "unknown"),
        ("MI300X", None, "no"),
    ],
)
def test_the_compiler_that_is_linked_bounds_the_cards(built, gpu, driver, verdict):
    result = judged(built(LINKS_NVRTC_12), gpu, driver)
    expected = "old-driver" if verdict == "old-driver" else "runtime-compiler"
    assert (result["verdict"], result["findings"][0]["id"]) == (verdict, expected)


def test_scan_names_the_compiler(cli, built):
    shown = cli("scan", built(LINKS_NVRTC_12)).out
    assert "compiles at run time with  NVRTC" in shown
    assert "no GPU code" not in shown


def test_a_bundled_compiler_gives_its_whole_version(built):
    files = {"shop/_C.so": LINKS_NVRTC_12, "shop.libs/libnvrtc-builtins.so.12.8": elf({})}
    path = built(files)
    assert judged(path, "RTX 5090", "570.124.06")["verdict"] == "jit"
    assert "NVRTC 12.8 makes" in judged(path, "H100", "535")["notes"][0]


@pytest.mark.parametrize(
    ("nvrtc", "gpu", "driver", "verdict"),
    [
        ("12.8.93", "RTX 5090", "570", "jit"),
        ("12.6.85", "RTX 5090", "570", "unknown"),
        ("12.8.93", "H100", "535", "old-driver"),
    ],
)
def test_in_an_environment_the_installed_compiler_decides(
    cli, env, monkeypatch, nvrtc, gpu, driver, verdict
):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(env.site_packages / "nvidia"))
    env.install("shop-1.0", {"shop/_C.so": LINKS_NVRTC_12})
    itself = {"nvidia/libnvrtc.so.12": naming("nvrtcCompileProgram")}
    env.install(f"nvidia_cuda_nvrtc_cu12-{nvrtc}", itself)
    ran = cli("doctor", "--env", env.root, "--gpu", gpu, "--driver", driver, "--json")
    assert [(each["name"], each["verdict"]) for each in ran.json["packages"]] == [("shop", verdict)]


def test_a_compiler_of_unknown_version_settles_nothing_and_fails_no_environment(cli, built, env):
    files = {"shop/_C.so": naming("nvrtcCompileProgram")}
    assert outcome(judged(built(files), "H100")) == ("unknown", ["runtime-compiler"])
    env.install("shop-1.0", files)
    env.install_torch()
    assert cli("doctor", "--env", env.root, "--gpu", "H100", "--driver", "570").status == 0


def test_hiprtc_serves_the_amd_cards_that_its_rocm_knows(built):
    path = built(naming("hiprtcCompileProgram"), "shop-1.0+rocm6.2")
    verdicts = [judged(path, gpu)["verdict"] for gpu in ("MI300X", "MI355X", "H100")]
    assert verdicts == ["jit", "unknown", "no"]


def test_the_note_on_nvrtc_needs_a_package_that_uses_it(built):
    kernels, old_toolkit = {"shop/_C.so": linked(own("sm_80 compute_80"))}, cuda_runtime("12.1.105")
    without = built(kernels, requires=old_toolkit)
    assert outcome(judged(without, "RTX 5090", "570")) == ("jit", ["needs-jit"])
    using = built(kernels | {"shop/_jit.so": LINKS_NVRTC_12}, requires=old_toolkit)
    assert outcome(judged(using, "RTX 5090", "570")) == ("jit", ["needs-jit", "older-toolkit"])


def test_on_amd_no_finding_speaks_of_nvrtc(built):
    files = {"cupy/a.so": elf({".hip_fatbin": bundle("gfx942")})}
    path = built(files | {"cupy/b.so": naming("hiprtcCompileProgram")}, "cupy_rocm_7_0-14.2.0")
    (note,) = judged(path, "MI300X")["notes"]
    assert "with hipRTC" in note


def test_what_a_vendors_library_compiles_is_not_the_packages(built):
    path = built({"shop/_C.so": elf({}), "shop.libs/libcufft.so.11": LINKS_NVRTC_12})
    assert archmatrix.scan(path)[0]["compilers"] == []


@given(st.integers(1, 5000))
def test_the_calls_do_not_depend_on_chunk_size(size):
    chunks = (LINKS_NVRTC_12[at : at + size] for at in range(0, len(LINKS_NVRTC_12), size))
    assert read_library("k.so", chunks).compiler_calls == ("nvrtcCompileProgram", "nvrtcGetPTX")


def test_a_package_that_only_compiles_still_needs_the_libraries_that_it_bundles(built):
    path = built(
        {"shop/_C.so": LINKS_NVRTC_12, "shop.libs/libcudnn.so.9": linked(own("sm_80 sm_90"))}
    )
    assert [judged(path, gpu)["verdict"] for gpu in ("V100", "H100")] == ["no", "jit"]


def test_kernels_for_one_vendor_leave_the_compiler_of_the_other_its_say(built):
    path = built(
        {"shop/_C.so": LINKS_NVRTC_12, "shop/a.so": elf({".hip_fatbin": bundle("gfx942")})}
    )
    assert [judged(path, gpu)["verdict"] for gpu in ("gfx942", "H100")] == ["native", "jit"]
