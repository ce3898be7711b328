"""ROCm builds as they ship: Tensile files, kpack archives, and a package for each card."""

import struct
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import archmatrix
from archmatrix.common import limits
from archmatrix.common.errors import DamagedError
from archmatrix.measure.binaries.reader import read_library
from support.archives import VariantIndex, conda_package
from support.binaries import REAL, elf, kpack, kpack_host, library
from support.verdicts import judged, outcome

OWN = {"shop/lib/libshop.so": library("gfx900 gfx942 gfx1100")}

PRELOADS = {"shop/__init__.py": b"import ctypes; ctypes.CDLL(find_the_sdk())"}
LINKS_ROCBLAS = (REAL / "named/multiplies.so").read_bytes()
NAME = "lib/libtorch_hip.so"
HOST = {"torch/lib/libtorch_hip.so": kpack_host(NAME, "../.kpack/torch_@GFXARCH@.kpack", 30)}
EXTRAS = [f"amd-torch-device-{gfx}; extra == 'device-{gfx}'" for gfx in ("gfx90a", "gfx1100")]


def tensile(*targets, folder="shop/lib/rocblas"):
    return {f"{folder}/library/TensileLibrary_lazy_{name}.dat": b"table" for name in targets}


def archive(target, fatbins=30, **more):
    return {f"torch/.kpack/torch_{target}.kpack": kpack({(NAME, target): fatbins}, **more)}


@pytest.fixture
def doctor(cli, env):
    return lambda gpu, *more: cli("doctor", "--env", env.root, "--gpu", gpu, *more)


def test_a_card_needs_its_tensile_files_too(built):
    left_over = {"shop/lib/rocblas/library/Kernels.so-000-gfx900.hsaco": b"never read"}
    path = built(OWN | tensile("gfx942", "gfx1100") | left_over)
    assert outcome(judged(path, "gfx942")) == ("native", [])
    assert outcome(judged(path, "gfx900")) == ("no", ["missing-kernels"])
    assert "matrix products abort" in judged(path, "gfx900")["notes"][0]


@pytest.mark.parametrize(
    "path",
    [
        "lib/rocblas/2.47.0/library/Kernels.so-000-gfx942-xnack-.hsaco",
        "lib/rocblas/library/TensileLibrary_gfx942.co",
        "lib/rocblas/library/gfx942/TensileLibrary_lazy_gfx942.dat",
    ],
)
@pytest.mark.parametrize("name", ["shop.conda", "shop.tar.bz2"])
def test_every_layout_is_known_by_its_paths(tmp_path, name, path):
    (tmp_path / name).write_bytes(conda_package(name, OWN | {path: b"x"}, {"name": "shop"}))
    expected = [{"name": "rocBLAS", "targets": ["gfx942"]}]
    assert archmatrix.scan(name)[0]["kernel_databases"] == expected


def test_hipblaslt_and_aotriton_are_named_as_losses(built):
    images = {"shop/lib/aotriton.images/amd-gfx110x/flash/attn_fwd.aks2": b"AKS2"}
    files = OWN | tensile("gfx900", "gfx1100") | tensile("gfx1100", folder="hipblaslt") | images
    vega, radeon = (judged(built(files), gpu) for gpu in ("gfx900", "gfx1100"))
    assert vega["runs"] is True
    assert vega["without"] == ["aotriton", "hipBLASLt"]
    assert outcome(radeon) == ("native", [])


def test_the_tensile_files_may_be_in_a_package_that_is_required(env, doctor):
    rocblas = {"sdk/lib/librocblas.so.5": library("gfx900 gfx942")}
    env.install("shop-1.0", OWN | PRELOADS | {"shop/_C.so": LINKS_ROCBLAS}, ["rocm-sdk-libraries"])
    env.install("rocm_sdk_libraries-7.0", rocblas | tensile("gfx942", folder="sdk/lib/rocblas"))
    assert doctor("gfx942").status == 0
    ran = doctor("gfx900")
    assert ran.status == 1
    assert "rocBLAS has no kernel files for gfx900" in ran.out


@pytest.mark.parametrize(
    ("version", "gpu", "verdict"),
    [("6.3", "gfx900", "native"), ("6.4", "gfx900", "unknown"), ("6.4", "gfx942", "native")],
)
def test_the_systems_rocblas_is_said_not_to_be_examined(built, version, gpu, verdict):
    path = built(OWN | {"shop/_C.so": LINKS_ROCBLAS}, f"shop-1.0+rocm{version}")
    assert outcome(judged(path, gpu)) == (verdict, ["not-examined"])


def test_a_device_wheel_is_not_a_cpu_build_and_its_entries_are_counted(built):
    path = built(archive("gfx1100", claims=["gfx1101"]), "amd_torch_device_gfx1100-2.12.0")
    (scan,) = archmatrix.scan(path)
    assert (scan["built_for"], scan["libraries"][0]["targets"]) == (["gfx1100"], {"gfx1100": 30})
    assert scan["libraries"][0]["target_bytes"] == {"gfx1100": 3000}


def test_a_library_is_matched_with_the_archives_of_its_own_wheel(built):
    path = built(HOST | archive("gfx1100") | archive("gfx942", 28) | archive("gfx90a", 3))
    assert archmatrix.scan(path)[0]["built_for"] == ["gfx942", "gfx1100"]
    assert outcome(judged(path, "gfx1100")) == ("native", [])
    assert outcome(judged(path, "gfx942")) == ("native", ["missing-kernels"])
    assert judged(path, "gfx90a")["notes"] == [
        "the kpack archives for gfx90a have 3 of its 30 kernel files"
    ]


def test_an_archive_that_the_loader_would_not_find_counts_for_nothing(built):
    elsewhere = {"torch/torch_gfx1100.kpack": kpack({(NAME, "gfx1100"): 30})}
    misnamed = {"torch/.kpack/torch_gfx942.kpack": kpack({(NAME, "gfx1100"): 30})}
    for_another = {"torch/.kpack/torch_gfx1100.kpack": kpack({("lib/other.so", "gfx1100"): 30})}
    assert not judged(built(HOST | elsewhere | misnamed | for_another), "gfx1100")["runs"]


def test_a_small_archive_for_xnack_may_hide_the_real_one(built):
    path = built(HOST | archive("gfx90a") | archive("gfx90a:xnack-", 2))
    assert outcome(judged(path, "gfx90a")) == ("unknown", ["missing-kernels"])
    assert judged(path, "gfx90a:xnack+")["runs"]


def test_alone_a_multi_arch_wheel_is_unknown_and_names_its_extra(built):
    result = judged(built(HOST, "torch-2.12.0+rocm10.0.0", EXTRAS), "gfx1100")
    assert result["verdict"] == "unknown"
    assert "[device-gfx1100]" in result["notes"][0]


def test_an_environment_needs_the_device_package_of_its_card_and_no_other(env, doctor):
    env.install("torch-2.12.0+rocm10.0.0", HOST, EXTRAS)
    env.install("amd_torch_device_gfx90a-2.12.0", archive("gfx90a"))
    ran = doctor("gfx1100")
    assert ran.status == 1
    assert "Install torch[device-gfx1100]" in ran.out
    env.install("amd_torch_device_gfx1100-2.12.0", archive("gfx1100"))
    assert [doctor(gpu).status for gpu in ("gfx1100", "gfx90a", "gfx942")] == [0, 0, 1]


@pytest.mark.parametrize("name", ["PATH", "PATH_PREFIX", "DISABLE"])
def test_a_variable_that_redirects_kpack_archives_is_no_pass(env, doctor, monkeypatch, name):
    env.install("torch-2.12.0+rocm10.0.0", HOST, EXTRAS)
    env.install("amd_torch_device_gfx1100-2.12.0", archive("gfx1100"))
    monkeypatch.setenv(f"ROCM_KPACK_{name}", "1")
    ran = doctor("gfx1100")
    assert (ran.status, f"ROCM_KPACK_{name} is set" in ran.out) == (1, True)
    assert "Unset that variable" in ran.out


def test_the_sdk_gets_its_kernels_and_tensile_files_from_its_device_packages(env, doctor):
    rocblas = kpack_host("librocblas.so.5", "../.kpack/blas_@GFXARCH@.kpack", 4)
    env.install("shop-1.0", OWN | PRELOADS | {"shop/_C.so": LINKS_ROCBLAS}, ["rocm"])
    env.install("rocm-7.14.0", {}, ["rocm-sdk-libraries; extra == 'libraries'"])
    env.install("rocm_sdk_libraries-7.14.0", {"sdk/lib/librocblas.so.5": rocblas})
    for gfx in "gfx942", "gfx1100":
        files = {f"sdk/.kpack/blas_{gfx}.kpack": kpack({("librocblas.so.5", gfx): 4})}
        env.install(f"rocm_sdk_device_{gfx}-7.14.0", files | tensile(gfx, folder="sdk/lib/rocblas"))
    assert [doctor(gpu).status for gpu in ("gfx942", "gfx1100", "gfx900")] == [0, 0, 1]


def test_a_placeholder_is_called_one(env, doctor, built):
    files = {"amd_torch_device_gfx1100/__init__.py": b""}
    release = "amd_torch_device_gfx1100-0.0.1.dev0"
    assert outcome(judged(built(files, release), "gfx1100")) == ("no", ["placeholder"])
    env.install("torch-2.12.0+rocm10.0.0", HOST, EXTRAS)
    env.install(release, files)
    ran = doctor("gfx1100")
    assert ran.status == 1
    assert "empty placeholder" in ran.out


def test_a_dll_names_its_archives_too():
    reference = read_library("k.dll", [(REAL / "named/kpack.dll").read_bytes()]).kpack
    assert (reference.kernel_name, reference.search_paths, reference.fatbins) == (
        "k.dll",
        ("k_@GFXARCH@.kpack",),
        2,
    )


def test_a_code_object_for_amd_may_be_of_any_size(monkeypatch):
    monkeypatch.setattr(limits, "CODE_OBJECT_BYTES", 1000)
    assert archmatrix.scan(REAL / "gfx942.hsaco")[0]["built_for"] == ["gfx942:sramecc+:xnack-"]


@given(st.data())
def test_a_cut_archive_is_an_error(data):
    whole = kpack({(NAME, "gfx1100"): 3})
    with pytest.raises(DamagedError):
        read_library("k.kpack", [whole[: data.draw(st.integers(4, len(whole) - 1))]])


def test_an_archive_of_another_version_or_with_a_huge_table_is_an_error(monkeypatch):
    whole = kpack({(NAME, "gfx1100"): 3})
    with pytest.raises(DamagedError, match="version 2"):
        read_library("k.kpack", [whole[:4] + struct.pack("<I", 2) + whole[8:]])
    monkeypatch.setattr(limits, "KPACK_TABLE_BYTES", 100)
    with pytest.raises(DamagedError, match="over the limit"):
        read_library("k.kpack", [whole])


@pytest.mark.parametrize("gpu", ["gfx900", "gfx906"])
def test_no_rocm_after_6_3_is_advised_for_vega(gpu):
    versions = {each["version"] for each in archmatrix.which(gpu=gpu, platform="linux-64")}
    assert {version.partition("+")[2] for version in versions} == {"rocm6.3"}


def test_a_torch_that_requires_the_sdk_fails_with_a_placeholder_in_its_place(env, doctor):
    files = {"torch/lib/libtorch_hip.so": library("gfx942"), "torch/lib/libx.so": LINKS_ROCBLAS}
    env.install("torch-2.14.1+rocm7.14", files, ["rocm[libraries,device-all]==7.14.*"])
    env.install("rocm_sdk_libraries_gfx1151-0.0.1", {"sdk/librocblas.so.5": elf({})})
    ran = doctor("gfx942")
    assert ran.status == 1
    assert "Install rocm[libraries,device-all]" in ran.out


def test_a_large_library_that_is_whole_does_not_make_up_for_one_that_is_empty(built):
    large = {"torch/lib/big.so": kpack_host("big.so", "../.kpack/big_@GFXARCH@.kpack", 70)}
    its_code = {"torch/.kpack/big_gfx942.kpack": kpack({("big.so", "gfx942"): 70})}
    assert judged(built(HOST | large | its_code), "gfx942")["verdict"] == "no"


def test_another_packages_private_rocblas_decides_nothing(env, doctor):
    env.install("shop-1.0", OWN | {"shop/_C.so": LINKS_ROCBLAS})
    env.install(
        "other-1.0",
        {"other/k.so": library("gfx942 gfx1100")} | tensile("gfx942", folder="other/rocblas"),
    )
    verdicts = {
        each["name"]: each["verdict"] for each in doctor("gfx1100", "--json").json["packages"]
    }
    assert verdicts == {"other": "no", "shop": "native"}


def test_the_sdk_for_another_family_of_cards_fails_nothing(env, doctor):
    requires = [f"rocm-sdk-libraries-{gfx}; extra == '{gfx}'" for gfx in ("gfx942", "gfx1100")]
    env.install("shop-1.0", OWN | PRELOADS | {"shop/_C.so": LINKS_ROCBLAS}, requires)
    for gfx in "gfx942", "gfx1100":
        files = {f"{gfx}/librocblas.so.5": library(gfx)} | tensile(gfx, folder=f"{gfx}/rocblas")
        env.install(f"rocm_sdk_libraries_{gfx}-7.9", files)
    assert [doctor(gpu).status for gpu in ("gfx942", "gfx1100", "gfx900")] == [0, 0, 1]


def test_kpack_archives_leave_the_code_for_nvidia_alone(built):
    path = built(HOST | archive("gfx942") | {"torch/lib/k.so": library("sm_80 sm_90")})
    assert [judged(path, gpu)["verdict"] for gpu in ("H100", "gfx942")] == ["native", "native"]


@pytest.mark.parametrize("tool", ["uv", "poetry", "pixi"])
def test_the_settings_for_rocm_7_14_let_its_sdk_come_from_the_index(site, mirror, tool):
    for label in "rocm7.2", "rocm7.14":
        VariantIndex(mirror / "pytorch-wheels", label).add(f"torch-2.20.0+{label}", "gfx942")
    site.table(mirror)
    older, newer = (
        site.run("which", f"torch==2.20.0+{label}", "--gpu", "gfx942", "--for", tool).out
        for label in ("rocm7.2", "rocm7.14")
    )
    assert "rocm-sdk-*" not in older
    assert "rocm-sdk-*" in newer
    assert "explicit" not in newer
    assert tomllib.loads(newer)
