"""`archmatrix scan` on real binaries, and against what NVIDIA's and LLVM's tools saw in them."""

import bz2
import os
import re
import struct
import zlib
from collections import Counter

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

import archmatrix
from archmatrix.common.errors import DamagedError
from archmatrix.measure.binaries.reader import read_library
from support.archives import AMPERE, HOPPER, Hardlink, Symlink, conda_package, tar, wheel
from support.binaries import REAL, bundle, declaring, elf, fatbin, library

USUAL = ["sm_75", "sm_80", "sm_86", "compute_86"]


@pytest.fixture
def scan(cli, tmp_path):
    def run(data, name="libthing.so"):
        (tmp_path / name).write_bytes(data)
        ran = cli("scan", "--json", name)
        assert ran.status == 0, ran.err
        return ran.json[0]

    return run


@pytest.fixture
def scan_wheel(scan):
    return lambda files, name="thing": scan(wheel(f"{name}-1-py3-none-any.whl", files)[0], "x.whl")


def paths(result):
    return [each["path"] for each in result["libraries"]]


@pytest.mark.parametrize(
    "listing", sorted(REAL.glob("*.cuobjdump.txt")), ids=lambda path: path.name
)
def test_counts_equal_cuobjdumps(cli, listing):
    pairs = re.findall(r"Fatbin (elf|ptx) code:\s+=+\s+arch = sm_(\w+)", listing.read_text())
    expected = Counter(f"{'sm' if kind == 'elf' else 'compute'}_{arch}" for kind, arch in pairs)
    (result,) = cli("scan", "--json", str(listing).removesuffix(".cuobjdump.txt")).json
    assert expected
    assert result["libraries"][0]["targets"] == expected


@pytest.mark.parametrize("listing", sorted(REAL.glob("*.readobj.txt")), ids=lambda path: path.name)
def test_amd_targets_equal_llvm_readobjs(cli, listing):
    expected = Counter(re.findall(r"amdhsa--(\S+)", listing.read_text()))
    (result,) = cli("scan", "--json", str(listing).removesuffix(".readobj.txt")).json
    assert result["libraries"][0]["targets"] == expected == {"gfx11-generic": 1, "gfx90a:xnack+": 1}


@pytest.mark.parametrize(
    ("name", "built_for"),
    [
        *((path.name, [path.name.partition(".")[0]]) for path in sorted(REAL.glob("*.cubin"))),
        ("compute_90a.ptx", ["compute_90a"]),
        ("gfx942.hsaco", ["gfx942:sramecc+:xnack-"]),
        ("windows.dll", USUAL),
        ("embedded.so", USUAL),
        ("static.a", USUAL),
        ("relocatable.so", ["sm_80", "compute_80"]),
        ("linked-by-nvcc.so", ["sm_90"]),
        ("lto.o", []),
        ("host.so", []),
    ],
)
def test_files_are_known_by_content(scan, name, built_for):
    assert scan((REAL / name).read_bytes(), "no-extension")["built_for"] == built_for


def test_text_output_tells_the_bulk_from_a_few_kernels(cli):
    out = cli("scan", REAL / "mixed.so").out
    assert re.search(
        r"built for +sm_75, sm_80, sm_86, compute_86\n +only a few kernels +sm_90a\n", out
    )


def test_python_function_returns_what_json_prints(cli):
    assert archmatrix.scan(REAL / "mixed.so") == cli("scan", "--json", REAL / "mixed.so").json


@pytest.mark.parametrize(
    ("sets", "built_for", "partial"),
    [
        # Bytes decide, not the number of fatbins.
        ([("sm_37 sm_50", 50_000), *[("sm_35 sm_50", 0)] * 5], "sm_37 sm_50", "sm_35"),
        # One capability cannot stand for the whole, however heavy it is.
        ([("sm_90a", 90_000), ("sm_75 sm_80", 0), ("sm_75 sm_80", 0)], "sm_75 sm_80", "sm_90a"),
        # A library split by architecture is built for all of them.
        ([("sm_80", 9000), ("sm_90a", 20_000), ("sm_100", 9000)], "sm_80 sm_90a sm_100", ""),
        # An extension for one card does not take on the list of a little static vendor code.
        ([*[("sm_86", 9000)] * 20, ("sm_75 sm_90", 0)], "sm_86", "sm_75 sm_90"),
    ],
)
def test_the_heaviest_set_is_what_it_is_built_for(scan, sets, built_for, partial):
    result = scan(elf({".nv_fatbin": b"".join(fatbin(*each) for each in sets)}))
    assert (result["built_for"], result["partial"]) == (built_for.split(), partial.split())


def test_profiler_stubs_are_shown_but_never_counted(scan_wheel):
    stubs = elf({".text": os.urandom(400_000), ".rodata": fatbin("sm_62 sm_72")})
    result = scan_wheel({"libtorch_cpu.so": stubs, "libtorch_cuda.so": library(AMPERE)})
    assert result["architectures"] == ["sm_80", "sm_86"]
    assert result["libraries"][0]["targets"] == {}
    assert result["libraries"][0]["embedded"] == {"sm_62": 1, "sm_72": 1}
    assert scan_wheel({"libtorch_cpu.so": stubs})["architectures"] == []


def test_a_secondary_library_goes_by_its_linked_code(scan):
    data = elf({".nv_fatbin": fatbin("sm_90 sm_120"), "__nv_relfatbin": fatbin(AMPERE, 50_000)})
    assert scan(data)["libraries"][0]["built_for"] == ["sm_90", "sm_120"]


def test_vendor_libraries_decide_only_where_they_are_the_package(scan_wheel):
    vendor = {"x.libs/libcublas-1a2b.so.12": library("sm_50 sm_60", weight=99_000)}
    assert scan_wheel(vendor | {"x/_C.so": library(AMPERE)})["architectures"] == ["sm_80", "sm_86"]
    assert scan_wheel(vendor)["built_for"] == []
    assert scan_wheel(vendor, "nvidia_cublas_cu12")["built_for"] == ["sm_50", "sm_60"]


def test_code_moved_to_kpack_files_is_external_not_absent(scan):
    result = scan(elf({".hip_fatbin": bytes(4096), ".rocm_kpack_ref": b"\x80"}))
    assert "kpack" in result["unmeasured"]
    assert result["libraries"][0]["external"]


@pytest.mark.parametrize(("method", "compress"), [(0, zlib.compress), (1, zstandard.compress)])
def test_version_1_bundles_end_where_their_stream_ends(scan, method, compress):
    plain = [bundle("gfx906 gfx908"), bundle("gfx906 gfx908")]
    packed = b"".join(
        b"CCOB" + struct.pack("<HHIQ", 1, method, len(each), 0) + compress(each) for each in plain
    )
    assert scan(elf({".hip_fatbin": packed}))["libraries"][0]["targets"] == {
        "gfx906": 2,
        "gfx908": 2,
    }


def test_stray_magics_are_not_code(scan):
    decoys = (
        b"__CLANG_OFFLOAD_BUNDLE__sycl-spir64\0CCOB\x03\0\x01\0" + fatbin(AMPERE)[:8] + b"\xff" * 99
    )
    assert (
        scan(elf({".text": decoys, ".nv_fatbin": fatbin("") + fatbin(HOPPER)}))["built_for"]
        == HOPPER.split()
    )


@pytest.mark.parametrize("listed", ["sm_70 sm_75 compute_75", "gfx906;gfx90a"])
def test_the_declared_list_is_found_after_an_unterminated_constant(scan, listed):
    assert scan(declaring(listed), "libtorch_python.so")["declared"] == re.split("[ ;]", listed)


@pytest.mark.parametrize("filename", ["x.conda", "x.tar.bz2"])
def test_every_shared_library_counts_and_links_count_once(scan, filename):
    files = {
        "a/libk.so.1.2": library(AMPERE),
        "a/libk.so": Symlink("libk.so.1.2"),
        "a/libsame.so": Hardlink("a/libk.so.1.2"),
        "b/libk.so.1.2": library(HOPPER),
        "c/K.DLL": (REAL / "windows.dll").read_bytes(),
        "c/libscript.so": b"INPUT(libk.so.1)",
        "c/libk.so.1-gdb.py": library("sm_35"),
    }
    assert paths(scan(conda_package(filename, files), filename)) == [
        "a/libk.so.1.2",
        "b/libk.so.1.2",
        "c/K.DLL",
    ]


def test_multi_stream_bzip2_and_multi_frame_zstd_are_read_to_the_end(scan):
    files = {"libfirst.so": library(AMPERE), "libsecond.so": library(HOPPER)}
    seam = len(tar({"libfirst.so": files["libfirst.so"]}).rstrip(b"\0")) // 512 * 512 + 512

    def in_two(compress):
        return lambda data: compress(data[:seam]) + compress(data[seam:])

    assert paths(scan(in_two(bz2.compress)(tar(files)))) == list(files)
    assert paths(
        scan(conda_package("x.conda", files, compress=in_two(zstandard.compress)))
    ) == list(files)


def test_a_large_bzip2_is_read_in_parallel_and_still_checked(scan, cli, tmp_path):
    files = {"libfirst.so": library(AMPERE, weight=4_300_000), "libsecond.so": library(HOPPER)}
    data = tar(files)
    packed = bz2.compress(data[:4_000_000], 1) + bz2.compress(data[4_000_000:], 1)
    assert paths(scan(packed)) == list(files)
    for damaged in packed[:-3000], packed[:2_000_000] + b"\xff\0" + packed[2_000_002:]:
        (tmp_path / "bad.tar.bz2").write_bytes(damaged)
        assert cli("scan", "bad.tar.bz2").status == 2


def test_an_archive_without_library_code_is_searched_for_other_binaries(scan_wheel):
    assert scan_wheel(
        {"k/gemm.cubin": (REAL / "sm_90a.13.cubin").read_bytes(), "k/LICENSE": b"MIT"}
    )["built_for"] == ["sm_90a"]


def test_a_folder_is_one_package_and_each_archive_in_it_another(cli, tmp_path):
    folder = tmp_path / "dist"
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/libk.so.1").write_bytes(library(AMPERE))
    (folder / "lib/libk.so").symlink_to("libk.so.1")
    (folder / "notes.txt").write_text("sm_35")
    (folder / "x-1-py3-none-any.whl").write_bytes(
        wheel("x-1-py3-none-any.whl", {"k.so": library(HOPPER)})[0]
    )
    assert [paths(each) for each in cli("scan", "--json", "dist").json] == [
        ["k.so"],
        ["lib/libk.so.1"],
    ]


def spoiled(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


MIXED = (REAL / "mixed.so").read_bytes()
FATBINS = [match.start() for match in re.finditer(b"\x50\xed\x55\xba", MIXED)]
HIP = (REAL / "hip-v3.so").read_bytes()


@pytest.mark.parametrize(
    "data",
    [
        *(pytest.param(spoiled(MIXED, at), id=f"magic {n}") for n, at in enumerate(FATBINS)),
        pytest.param(spoiled(MIXED, FATBINS[1] + 19), id="first entry"),
        pytest.param(MIXED[: FATBINS[2]], id="cut between fatbins"),
        pytest.param(MIXED[: FATBINS[1] + 200], id="cut in a fatbin"),
        pytest.param(MIXED[:30], id="cut in the header"),
        pytest.param((REAL / "windows.dll").read_bytes()[:-600], id="cut DLL"),
        pytest.param((REAL / "sm_90.13.cubin").read_bytes()[:900], id="cut cubin"),
        pytest.param(spoiled(HIP, HIP.index(b"CCOB") + 33), id="compressed bundle"),
        pytest.param(
            bz2.compress(
                tar({"liba.so": MIXED, "libb.so": HIP})[: 512 + -(-len(MIXED) // 512) * 512]
            ),
            id="tar cut between members",
        ),
        pytest.param(b"just some text", id="text"),
        pytest.param(b"", id="empty"),
    ],
)
def test_damage_is_an_error_not_an_answer(cli, tmp_path, data):
    (tmp_path / "bad.so").write_bytes(data)
    ran = cli("scan", "bad.so", REAL / "host.so")
    assert ran.status == 2
    assert re.fullmatch(r"error: bad\.so: .+\n", ran.err)
    assert "bad.so" not in ran.out
    assert "host.so" in ran.out


@given(
    st.sampled_from(
        ["mixed.so", "hip.so", "hip-v2.so", "windows.dll", "static.a", "concatenated.fatbin"]
    ),
    st.integers(7, 9000),
)
def test_the_answer_does_not_depend_on_chunk_size(name, size):
    data = (REAL / name).read_bytes()
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    assert read_library(name, chunks) == read_library(name, [data])


@given(st.integers(4, len(MIXED) - 1))
def test_every_truncation_of_a_library_is_noticed(length):
    with pytest.raises(DamagedError):
        read_library("mixed.so", [MIXED[:length]])
