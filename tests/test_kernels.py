"""Whose kernels they are, and verdicts that go by all of the code that is meant for the card."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import archmatrix
from archmatrix.measure.binaries.names import shorten
from archmatrix.measure.binaries.nvidia import Payload, sample_of
from archmatrix.measure.binaries.reader import read_library
from support.archives import AMPERE, HOPPER, cuda_runtime
from support.binaries import REAL, elf, fatbin, library
from support.verdicts import HEAVY, WIDE, judged, linked, outcome, own, vendored

NAMED = REAL / "named"


@pytest.mark.parametrize(
    ("name", "compression"), [("none", []), ("speed", ["lz4"]), ("size", ["zstd"])]
)
def test_names_equal_cuobjdumps(name, compression):
    demangled = (NAMED / f"{name}.so.kernels.txt").read_text().splitlines()
    expected = [
        re.split("[<(]", line.removeprefix("void ").removeprefix("(anonymous namespace)::"))[0]
        for line in demangled
    ]
    (found,) = archmatrix.scan(NAMED / f"{name}.so")[0]["libraries"]
    assert len(expected) == 6
    assert (sorted(found["kernels"]), found["compression"]) == (sorted(expected), compression)


@pytest.mark.parametrize(
    "name", ["hip.so", "hip-v2.so", "hip-v3.so", "gfx942.hsaco", "compute_90a.ptx"]
)
def test_amd_code_and_ptx_have_names_too(name):
    assert archmatrix.scan(REAL / name)[0]["libraries"][0]["kernels"] == ["scale"]


@pytest.mark.parametrize(
    ("name", "links_to"), [("links.so", "libcudart.so.12"), ("links.dll", "cudart64_12.dll")]
)
def test_a_library_shows_its_compiler_and_the_gpu_libraries_that_it_needs(name, links_to):
    (found,) = archmatrix.scan(NAMED / name)[0]["libraries"]
    assert (found["cuda"], found["links_to"]) == ("13.5", [links_to])
    assert judged(NAMED / name, "RTX 3090", "570")["verdict"] == "old-driver"


@given(st.sampled_from(["links.so", "links.dll", "speed.so"]), st.integers(7, 9000))
def test_names_and_links_do_not_depend_on_chunk_size(name, size):
    data = (NAMED / name).read_bytes()
    chunks = (data[at : at + size] for at in range(0, len(data), size))
    assert read_library(name, chunks) == read_library(name, [data])


@given(st.binary(max_size=300), st.text("_ZNKLIE0123456789ab", max_size=60))
def test_any_bytes_give_a_short_name_or_none(stored, mangled):
    kernel = sample_of(Payload(stored, "lz4", 80)).kernel
    assert kernel is None or len(kernel.name) <= 80
    assert len(shorten(mangled).name) <= 80


def test_the_digest_of_many_different_kernels_is_bounded():
    template = vendored("collective", "sm_80", 0)
    names = (b"%c%c_DevKernel_Generic" % (97 + n // 26, 97 + n % 26) + b"x" for n in range(600))
    data = linked(*(template.replace(b"ncclDevKernel_Generic", name) for name in names))
    (code_set,) = read_library("k.so", [data]).code
    assert (code_set.fatbins, len(code_set.kernels)) == (600, 24)


def test_ptx_goes_by_its_own_target_and_not_by_its_header():
    path = NAMED / "mislabelled.fatbin"
    assert archmatrix.scan(path)[0]["built_for"] == ["sm_80", "compute_90a"]
    assert [judged(path, gpu)["verdict"] for gpu in ("H100", "RTX 5080")] == ["jit", "no"]


def test_large_vendored_kernels_do_not_decide_and_their_loss_is_named(cli, built):
    path = built(
        {
            "shop/_C.so": linked(own(WIDE), vendored("quantized", "sm_80 sm_90")),
            "shop/_attention.so": linked(vendored("attention", "sm_80 sm_90")),
        }
    )
    (scan,) = archmatrix.scan(path)
    assert scan["built_for"] == WIDE.split()
    assert [family["name"] for family in scan["families"]] == ["FlashAttention", "Marlin"]
    ran = cli("check", path, "--gpu", "T4")
    assert ran.status == 0
    assert "native through sm_75, without its FlashAttention and Marlin kernels" in ran.out
    assert outcome(judged(path, "T4")) == ("native", ["missing-kernels"])
    assert outcome(judged(path, "A100")) == ("native", [])


def test_a_vendored_family_that_has_the_card_does_not_make_the_package_run(built):
    path = built(linked(own("sm_52 sm_60"), vendored("collective", "sm_35 sm_50 sm_60")))
    result = judged(path, "K80")
    assert result["verdict"] == "no"
    assert "only its NCCL kernels" in result["notes"][0]


def test_a_vendored_family_is_known_by_a_namespace_in_its_arguments(built):
    path = built(linked(own(WIDE), vendored("attention3", "sm_80 sm_90a")))
    assert judged(path, "V100")["without"] == ["FlashAttention 3"]


def test_a_package_that_is_nothing_but_a_vendored_family_is_its_own_code(built):
    path = built(linked(vendored("attention", "sm_80 sm_90"), vendored("quantized", WIDE, 0)))
    (scan,) = archmatrix.scan(path)
    assert (scan["built_for"], judged(path, "T4")["verdict"]) == (["sm_80", "sm_90"], "no")


def test_libraries_for_different_cards_leave_it_unknown(built):
    path = built({"a.so": linked(own(AMPERE, HEAVY)), "b.so": linked(own("sm_90a", HEAVY // 2))})
    assert outcome(judged(path, "H100")) == ("unknown", ["unsettled", "missing-kernels"])
    assert judged(path, "A100")["verdict"] == "native"


def test_the_table_names_the_families_and_what_each_card_lacks(site, index, mirror):
    index.add("torch-2.8.0", {"k.so": linked(own(WIDE), vendored("attention3", "sm_80 sm_90a"))})
    site.table(mirror)
    targets = archmatrix.load(site.root, "targets").set_index("target")["families"]
    assert (targets["sm_75"], targets["sm_90a"]) == ([], ["FlashAttention 3"])
    measured = (row for row in site.csv("support.csv") if row["evidence"] == "scanned")
    support = {row["capability"]: row["without"] for row in measured}
    assert (support["sm_75"], support["sm_80"]) == ("FlashAttention 3", "")


def test_require_complete_fails_on_one_source_file_and_names_its_kernel(cli, built):
    path = built(linked(*[own(WIDE)] * 20, fatbin("sm_80 sm_90", kernel="anonymous")))
    short = cli("check", path, "--gpu", "T4")
    assert (short.status, "count_shelves" in short.out) == (0, False)
    assert "count_shelves" in cli("check", path, "--gpu", "T4", "--why").out
    assert cli("check", path, "--gpu", "A100", "--require", "complete").status == 0
    ran = cli("check", path, "--gpu", "T4", "--require", "complete")
    assert ran.status == 1
    assert "1 source file has no code for this card, with kernels such as count_shelves" in ran.out


@pytest.mark.parametrize("section", [".nv_fatbin", ".rodata"])
def test_most_of_the_source_files_count_however_small_they_are(built, section):
    small = fatbin("sm_70 sm_80 compute_90a", kernel="anonymous") * 8
    large = own("sm_70 sm_80 sm_90 compute_90", 4_000_000)
    sections = (
        {".nv_fatbin": large + small}
        if section == ".nv_fatbin"
        else {".nv_fatbin": large, section: small}
    )
    path = built(elf(sections), requires=cuda_runtime("12.5.82"))
    assert outcome(judged(path, "RTX 5080", "580")) == ("no", ["missing-kernels"])
    assert [judged(path, "H100", driver)["verdict"] for driver in ("535", "555")] == [
        "old-driver",
        "jit",
    ]
    assert judged(path, "A100", "535")["verdict"] == "native"


def test_a_real_share_by_bytes_that_cannot_load_is_a_no(built):
    path = built(linked(own(WIDE, HEAVY), own("sm_80 sm_90", HEAVY * 3 // 4)))
    assert outcome(judged(path, "T4")) == ("no", ["missing-kernels"])


def test_many_kernels_for_particular_cards_are_no_false_alarm(built):
    path = built(linked(own(WIDE, HEAVY), *[own("sm_90a sm_100f")] * 10))
    assert outcome(judged(path, "T4")) == ("native", ["missing-kernels"])


@pytest.mark.parametrize(("weight", "on_550"), [(HEAVY, "old-driver"), (0, "native")])
def test_a_real_share_that_comes_through_ptx_needs_a_driver_for_it(built, weight, on_550):
    attention = vendored("attention", "sm_80 compute_80", weight, ptx_version=(8, 7))
    path = built(linked(own(WIDE, HEAVY), attention), requires=cuda_runtime("12.8.90"))
    assert judged(path, "H100", "550")["verdict"] == on_550
    assert outcome(judged(path, "H100", "570")) == ("native", ["needs-jit"])
    assert outcome(judged(path, "A100", "535")) == ("native", [])


def test_nvidias_libraries_run_on_any_driver_of_their_major(built):
    ptx = [own("compute_70", HEAVY, ptx_version=(8, 7)), own("sm_80", HEAVY), own("sm_90", HEAVY)]
    path = built({"nvidia/libcufft.so.11": linked(*ptx)}, "nvidia_cufft_cu12-11.3")
    assert [judged(path, gpu, "535")["runs"] for gpu in ("T4", "A100")] == [True, True]


@pytest.mark.parametrize(("last_object", "verdict"), [(HOPPER, "jit"), ("sm_80 sm_90", "no")])
def test_relocatable_ptx_counts_if_every_object_has_it(built, last_object, verdict):
    objects = own(HOPPER) * 3 + own(last_object)
    path = built(elf({".nv_fatbin": own("sm_80 sm_90", HEAVY), "__nv_relfatbin": objects}))
    assert judged(path, "RTX 5090")["verdict"] == verdict


@pytest.mark.parametrize(
    ("zstd", "verdict"), [(["sm_80", "sm_100"], "old-driver"), (["sm_100"], "native")]
)
def test_zstd_needs_r550_where_it_holds_the_code_for_the_card(built, zstd, verdict):
    path = built(linked(own("sm_80 sm_100", zstd=zstd)), requires=cuda_runtime("12.9.79"))
    assert [judged(path, "A100", each)["verdict"] for each in ("535", "550")] == [verdict, "native"]


def test_a_driver_that_is_older_than_the_card():
    (result,) = archmatrix.check(archs="12.0", cuda="12.8", gpu="RTX 5090", driver="550")
    assert outcome(result) == ("old-driver", ["old-driver"])


@pytest.mark.parametrize(
    ("gpu", "more"), [("DGX Spark", {}), ("GH200", {}), ("H100", {"platform": "win-64"})]
)
def test_a_wheel_for_another_platform_says_so_first(built, gpu, more):
    assert outcome(judged(built(library(HOPPER)), gpu, **more)) == ("no", ["wrong-platform"])


def test_a_cpu_only_build_says_so_whatever_the_driver(built):
    path = built((REAL / "host.so").read_bytes(), platform="win_amd64")
    assert outcome(judged(path, "GTX 1080", "595")) == ("no", ["cpu-only"])


def test_a_compiler_runs_without_kernels_but_not_below_its_floor(built):
    path = built((REAL / "host.so").read_bytes(), "triton-3.4.0")
    assert outcome(judged(path, "H100")) == ("jit", ["runtime-compiler"])
    assert outcome(judged(path, "P40")) == ("no", ["runtime-compiler"])


def test_kernels_do_not_settle_a_package_that_compiles_the_rest(built):
    path = built(library(HOPPER), "jax_cuda12_pjrt-0.4.29", cuda_runtime("12.3.52"))
    assert outcome(judged(path, "H100", "580")) == ("native", ["runtime-compiler"])
    assert judged(path, "B200", "580")["verdict"] == "unknown"


@pytest.mark.parametrize(
    ("version", "cuda", "verdict"),
    [
        ("0.45.5", "12.9", "no"),
        ("0.45.5", "12.8", "native"),
        ("0.50.2", "12.9", "native"),
        ("0.50.2", "12.1", "native"),
        ("0.50.2", "13.0", "no"),
    ],
)
def test_bitsandbytes_loads_the_library_that_its_release_would(built, version, cuda, verdict):
    files = {f"b/libbitsandbytes_cuda{tag}.so": library(AMPERE) for tag in ("126", "128")}
    assert judged(built(files, f"bitsandbytes-{version}"), "A100", cuda=cuda)["verdict"] == verdict


def test_scan_fits_a_screen_unless_all_is_asked_for(cli, built):
    cubin = (NAMED / "own.cubin").read_bytes()
    path = built({f"shop/{number}/k.cubin": cubin for number in range(60)})
    short, whole = cli("scan", path).out, cli("scan", "--all", path).out
    assert short.count("\n") < 25
    assert "and 52 more files" in short
    assert whole.count("shop::detail::restock") == 60


def test_which_says_which_target_serves_which_card(cli):
    out = cli("which", "--gpu", "T4,H100", "--platform", "linux-64", "--why").out
    assert "through sm_75 on Tesla T4 and sm_90 on H100" in out


def test_one_small_file_of_two_is_no_false_alarm(built):
    path = built(linked(own(WIDE, HEAVY), own("sm_80 sm_90")))
    assert outcome(judged(path, "T4")) == ("native", ["missing-kernels"])


def test_unnamed_kernels_among_a_vendors_are_the_vendors(built):
    static = vendored("collective", "sm_35 sm_50"), own("sm_35 sm_50", HEAVY // 2)
    path = built(linked(own(WIDE, HEAVY * 3 // 4), *static))
    assert outcome(judged(path, "T4")) == ("native", ["missing-kernels"])


def test_why_shows_the_amounts_and_the_threshold_that_decided(cli, built):
    path = built(
        linked(own(WIDE, HEAVY), own("sm_80 sm_90", HEAVY * 3 // 4), vendored("attention", AMPERE))
    )
    out = cli("check", path, "--gpu", "T4", "--why").out
    assert re.search(r"own code +4\d0 kB in 1 file +– +3\d0 kB in 1 file\n", out)
    assert re.search(r"FlashAttention +– +– +4\d0 kB in 1 file\n", out)
    assert "1 of 2 files. That reaches the threshold of 1/3, so the verdict is no." in out
    (coverage,) = judged(path, "T4", why=True)["coverage"]
    assert [(each["one_in"], each["reached"]) for each in coverage["thresholds"]] == [(3, True)]
    assert "coverage" not in judged(path, "T4")


def first_verdict(cli, path, *arguments):
    (result,) = cli("check", path, "--json", *arguments).json
    return result["verdict"], [e["id"] for e in result["findings"] if e["severity"] != "notes"]


@pytest.mark.parametrize(
    ("comment", "verdict"),
    [
        (b"// Generated by NVIDIA NVVM Compiler\n//\n\n", "old-driver"),
        (b"// a template\n", "native"),
    ],
)
def test_ptx_that_a_compiler_wrote_counts_for_the_driver_even_as_text(cli, built, comment, verdict):
    text = comment + b".version 8.5\n.target sm_50\n.address_size 64\n"
    path = built(elf({".nv_fatbin": fatbin("sm_80"), ".rodata": text}), "shop-1.0+cu126")
    assert first_verdict(cli, path, "--gpu", "RTX 4070@550")[0] == verdict
    assert first_verdict(cli, path, "--gpu", "RTX 4070@565")[0] == "native"
    alone = first_verdict(cli, built(elf({".rodata": text})), "--gpu", "RTX 4070@550")[0]
    assert alone == ("no" if verdict == "native" else "unknown")


def test_a_built_in_compiler_is_known_by_its_kernels(cli, built):
    helper = fatbin("sm_80 compute_80", kernel="quantized").replace(b"6marlin", b"3xla2ab")
    path = built(elf({".nv_fatbin": helper * 3}), "shop-1.0+cu120")
    assert first_verdict(cli, path, "--gpu", "A100") == ("native", ["runtime-compiler"])
    assert first_verdict(cli, path, "--gpu", "RTX 5090")[0] == "unknown"


def test_a_bundled_optix_is_not_its_own_code_and_is_in_doubt_on_a_newer_generation(cli, built):
    optix = {"liboptix_prime.so.1": library("sm_70 compute_70", weight=9000)}
    path = built(optix | {"shop/_C.so": library("sm_60 compute_60")})
    assert first_verdict(cli, path, "--gpu", "RTX 2080 Ti")[0] == "jit"
    verdict, ids = first_verdict(cli, path, "--gpu", "RTX 3090")
    assert (verdict, ids[0]) == ("unknown", "unsettled")


@pytest.mark.parametrize(("platform", "verdict"), [("linux-64", "no"), ("win-64", "native")])
def test_of_libraries_for_several_systems_the_machine_s_decide(cli, built, platform, verdict):
    dll = library("sm_90", weight=9000)
    dll = dll[:18] + bytes(2) + dll[20:]  # without a processor, so it is known by its name
    path = built({"shop/k.dll": dll, "shop/libk.so": library("sm_80")}, platform="any")
    assert first_verdict(cli, path, "--gpu", "H100", "--platform", platform)[0] == verdict
