"""Static vendor libraries, optional libraries, kernel files, and formats that are not read."""

import json
import re

import pytest

import archmatrix
from archmatrix.measure.binaries.reader import read_library
from support.archives import conda_package, zipped
from support.binaries import REAL, elf
from support.verdicts import HEAVY, WIDE, judged, linked, outcome, own, vendored

GFX942 = (REAL / "gfx942.hsaco").read_bytes()


def named(kernel, targets):
    """A fatbin whose kernel has that name."""
    return vendored("collective", targets, 0).replace(
        b"ncclDevKernel_Generic", kernel.ljust(21, b"x")
    )


def for_gfx(machine):
    """By EF_AMDGPU_MACH."""
    return GFX942[:48] + bytes([machine, 0]) + GFX942[50:]


@pytest.mark.parametrize(
    ("general", "particular", "use"),
    [(b"gemmSN_TN_kernel", b"volta_sgemm_", "matrix products"), (b"cudnn_a", b"cudnn_b", "convol")],
)
def test_a_static_library_has_to_have_its_kernels_for_the_card(built, general, particular, use):
    def verdict(general_targets, gpu):
        kernels = own("sm_70 sm_75 compute_75"), named(general, general_targets)
        return judged(built(linked(*kernels, named(particular, "sm_70"))), gpu)

    assert verdict("sm_70 compute_70", "V100")["runs"]
    by_jit, without = verdict("sm_70 compute_70", "RTX 3090"), verdict("sm_60 sm_70", "RTX 3090")
    assert by_jit["verdict"] == "unknown"
    assert use in by_jit["notes"][0]
    assert without["runs"] is False
    assert use in without["notes"][0]


def test_a_few_kernels_that_were_copied_from_such_a_library_are_only_a_loss(built):
    result = judged(built(linked(own(WIDE), named(b"cudnn_generated", "sm_80 sm_90"))), "T4")
    assert result["runs"] is True
    assert result["without"] == ["cuDNN"]


@pytest.mark.parametrize(("weight", "verdict"), [(HEAVY // 5, "unknown"), (0, "no")])
def test_the_largest_library_may_be_optional_beside_a_substantial_one(built, weight, verdict):
    files = {
        "shop/_C.so": linked(own(WIDE, weight)),
        "shop/_x.so": linked(own("sm_80 sm_90", HEAVY)),
    }
    result = judged(built(files), "T4")
    assert result["verdict"] == verdict
    assert ("most operations will fail" in result["notes"][0]) == (verdict == "no")


def kernel_files():
    files = {f"shop/hsa/gfx942/k{n}.co": for_gfx(0x4C) for n in range(40)}
    files |= {f"shop/hsa/gfx950/k{n}.co": for_gfx(0x4F) for n in range(30)}
    return files | {"shop/hsa/gfx950/stray.co": for_gfx(0x3F)}


def test_kernel_files_for_other_cards_are_not_missing(cli, built):
    path = built(kernel_files())
    assert outcome(judged(path, "gfx950")) == ("native", [])
    assert cli("check", path, "--gpu", "gfx942", "--require", "complete").status == 0
    assert judged(path, "gfx90a")["findings"][0]["id"] == "few-kernels"


def test_kernel_files_are_stored_by_folder_and_target(site, index, mirror):
    index.add("torch-2.8.0+rocm6.4", kernel_files())
    site.table(mirror)
    libraries = json.loads(site.records()[0].read_text())["contents"]["libraries"]
    assert {each["path"]: [code["entries"] for code in each["code"]] for each in libraries} == {
        "shop/hsa/gfx942/*.co": [{"gfx942": 40}],
        "shop/hsa/gfx950/*.co": [{"gfx90a": 1}, {"gfx950": 30}],
    }


def test_a_folder_for_each_kernel_is_folded_too(built):
    path = built({f"shop/cache/{n}/k.co": for_gfx(0x4C) for n in range(100)})
    (only,) = archmatrix.scan(path)[0]["libraries"]
    assert (only["path"], only["files"]) == ("shop/cache/**/*.co", 100)


DEB = b"!<arch>\ndebian-binary   " + b"0".ljust(32) + b"4".ljust(10) + b"`\n2.0\n"
APPIMAGE = elf({})[:8] + b"AI\x02" + elf({})[11:]


@pytest.mark.parametrize(
    ("given", "name", "data"),
    [
        ("in/a.deb", "a.deb", DEB),
        ("in/renamed", "renamed", DEB),
        ("in/a.AppImage", "a.AppImage", APPIMAGE),
        ("in/a.zip", "a.zip", zipped({"a.tar.xz": b"..."})),
        ("in", "a.deb", DEB),
        ("in", "a.rpm", b"\xed\xab\xee\xdb"),
    ],
)
def test_a_format_that_is_not_read_is_refused(cli, tmp_path, given, name, data):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(data)
    for ran in cli("scan", given), cli("check", given, "--gpu", "T4"):
        assert ran.status == 2
        assert ran.out == ""
        assert "unpack" in ran.err


def test_a_static_library_is_still_read():
    assert read_library("static.a", [(REAL / "static.a").read_bytes()]).code


@pytest.mark.parametrize(
    ("constraint", "toolkit"),
    [
        ("cuda-version >=13,<14.0a0", "CUDA 13"),
        ("cuda-version >=12.9,<13", "CUDA 12.9"),
        ("cuda-version 12.6.*", "CUDA 12.6"),
        ("cuda-version >=11.2", None),
        ("cudatoolkit >=11.2,<13", None),
        ("cudnn >=9,<10", None),
    ],
)
def test_a_toolkit_is_read_from_constrains(tmp_path, constraint, toolkit):
    record = {"name": "shop", "constrains": [constraint]}
    (tmp_path / "a.conda").write_bytes(
        conda_package("a.conda", {"k.so": linked(own(WIDE))}, record)
    )
    assert archmatrix.scan("a.conda")[0]["toolkit"] == toolkit


def test_a_toolkit_is_read_from_a_dotted_label(built):
    path = built(linked(own(WIDE)), "shop-2.8.3.post1+cu.12.8.torch.2.11")
    assert archmatrix.scan(path)[0]["toolkit"] == "CUDA 12.8"


@pytest.mark.parametrize(
    ("archs", "cuda", "gpu", "driver", "verdict"),
    [
        ("8.0+PTX", "12.6", "Jetson AGX Orin", "540.4.0", "jit"),
        ("8.0+PTX", "12.6", "Jetson AGX Orin", "540.3.0", "old-driver"),
        ("8.0+PTX", "12.8", "Jetson AGX Orin", "540.4.0", "old-driver"),
        ("8.0+PTX", "12.6", "H100", "540.4.0", "old-driver"),
        ("11.0", "13.0", "sm_110", "580.00", "native"),
    ],
)
def test_a_jetsons_driver_has_numbers_of_its_own(cli, archs, cuda, gpu, driver, verdict):
    asked = "--archs", archs, "--cuda", cuda, "--gpu", gpu, "--driver", driver
    assert re.search(f": {verdict}\\b", cli("check", *asked).out)


@pytest.mark.parametrize(("driver", "helps"), [("535", True), ("545", False), ("575", True)])
def test_cuda_compat_is_named_only_for_a_branch_that_it_supports(cli, driver, helps):
    ran = cli("check", "--archs", "9.0", "--cuda", "13.0", "--gpu", "H100", "--driver", driver)
    assert ("cuda-compat" in ran.out) == helps


def test_a_g5g_is_an_arm_machine(cli):
    builds = cli("which", "--gpu", "g5g.xlarge", "--all", "--json").json
    assert {each["platform"] for each in builds} == {"linux-aarch64"}


def test_kernel_files_count_beside_a_library(cli, built):
    path = built(kernel_files() | {"shop/_C.so": linked(own(WIDE))})
    assert [judged(path, gpu)["verdict"] for gpu in ("gfx942", "T4")] == ["native", "native"]
    hopper = {f"shop/k{n}.cubin": (REAL / "sm_90.13.cubin").read_bytes() for n in range(50)}
    path = built(hopper | {"shop/_C.so": linked(own(WIDE))})
    assert cli("check", path, "--gpu", "T4", "--require", "complete").status == 1


def test_a_dll_may_have_long_runs_of_zeros_between_its_fatbins():
    dll, code = bytearray((REAL / "windows.dll").read_bytes()), (REAL / "plain.fatbin").read_bytes()
    section, start = code + bytes(100_000) + code, dll.index(code)
    header = dll.index(b".nv_fatb")
    dll[header + 8 : header + 12] = dll[header + 16 : header + 20] = len(section).to_bytes(
        4, "little"
    )
    assert read_library("k.dll", [bytes(dll[:start] + section)]).code[0].fatbins == 2
