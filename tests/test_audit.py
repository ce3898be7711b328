"""`audit` holds a built package to its list, and the gates of `check` that publishers use."""

from pathlib import Path

import pytest

import archmatrix
from support.archives import LINUX, Channel, wheel
from support.binaries import REAL, declaring, elf, fatbin, library
from support.projects import write

FULL, ASKED = "sm_75 sm_80 sm_90 compute_90", "7.5;8.0;9.0+PTX"
WAIVER = '[[tool.archmatrix.waiver]]\npackage = "ops"\ngpu = "T4"\nreason = "It needs bf16."\n'


def built(code, release="ops-1.0", requires=()):
    """Write a wheel. `code` is the targets of its one library, or its files."""
    files = {"ops/_C.so": library(code)} if isinstance(code, str) else code
    name = f"{release}-py3-none-{LINUX}.whl"
    Path(name).write_bytes(wheel(name, files, requires)[0])
    return name


def findings(cli, *arguments):
    """Return the exit code, and the messages of what fails or warns by their ids."""
    ran = cli("audit", *arguments, "--json")
    found = {}
    for each in (each for audit in ran.json for each in audit["findings"]):
        if each["severity"] != "notes":
            found[each["id"]] = f"{found.get(each['id'], '')} {each['message']}".strip()
    return ran.status, found


def test_a_package_with_its_list_passes_and_shows_what_each_target_costs(cli):
    path = built(FULL)
    (audit,) = cli("audit", path, "--archs", ASKED, "--strict", "--json").json
    assert (audit["path"], audit["passes"], audit["archs"]) == (path, True, FULL.split())
    assert {each["target"]: each["only_serves"] for each in audit["targets"]} == {
        "sm_75": ["7.5"],
        "sm_80": ["8.0", "8.6", "8.9"],
        "sm_90": [],
        "compute_90": ["10.0", "10.3", "12.0"],
    }
    assert all(each["bytes"] > 0 for each in audit["targets"])
    assert archmatrix.audit(path, archs=["7.5", "8.0", "9.0+PTX"], strict=True) == [audit]
    assert "| sm_75 |" in cli("audit", path, "--markdown").out


@pytest.mark.parametrize(
    ("code", "asked", "status", "expected"),
    [
        ("sm_80 sm_90 compute_90", ASKED, 1, {"missing-target": "does not run on 7.5"}),
        ("sm_75 sm_80 sm_90", ASKED, 1, {"missing-target": "compute_90", "no-ptx": "_C.so"}),
        (FULL, f"8.9;{ASKED}", 1, {"missing-target": "run its sm_80 instead"}),
        (FULL, "7.5;8.0;9.0a;9.0+PTX", 0, {"missing-target": "no card is lost"}),
        (FULL, "8.0;9.0+PTX", 0, {"extra-target": "lacks sm_75"}),
        ("sm_70 sm_90 compute_90", "7.0;9.0+PTX", 0, {"gap": "8.0, 8.6 and 8.9"}),
        ("gfx90a", "gfx90a;gfx942", 1, {"missing-target": "gfx942"}),
        ("gfx90a", "8.0", 1, {"missing-target": "sm_80"}),
        ({"ops/_C.so": elf({})}, "8.0", 1, {"missing-target": "no GPU code"}),
    ],
)
def test_each_difference_from_the_list_is_named(cli, code, asked, status, expected):
    found_status, found = findings(cli, built(code), "--archs", asked)
    assert (found_status, found.keys()) == (status, expected.keys())
    assert all(words in found[name] for name, words in expected.items())
    assert findings(cli, built(code), "--archs", asked, "--strict")[0] == 1


def test_each_own_library_counts_alone_and_the_rest_is_only_named(cli):
    files = {
        "ops/_C.so": library(FULL, weight=90_000),
        "ops/_hopper.so": library("sm_90a"),
        "ops.libs/libcublas-1a2b3c4d.so.12": library("sm_80"),
    }
    ran = cli("audit", built(files), "--archs", ASKED, "--strict")
    assert (ran.status, "_hopper.so" in ran.out, "libcublas" in ran.out) == (0, True, True)
    status, found = findings(
        cli, built(files | {"ops/_moe.so": library("sm_75")}), "--archs", ASKED
    )
    assert (status, "sm_80 is missing from _moe.so" in found["missing-target"]) == (1, True)


def test_vendored_kernels_are_not_held_to_the_list(cli):
    code = fatbin(FULL, 9000, kernel="own") + fatbin("sm_80 sm_90", kernel="attention")
    ran = cli("audit", built({"ops/_C.so": elf({".nv_fatbin": code})}), "--archs", ASKED)
    assert (ran.status, "not held to the list: FlashAttention" in ran.out) == (0, True)


def test_unnamed_kernels_with_a_vendors_list_are_the_vendors(cli):
    def with_kernels_for(vendors_list):
        code = fatbin(FULL, kernel="own") + fatbin("sm_80 sm_90", kernel="anonymous")
        code += fatbin(vendors_list, kernel="collective")
        return built({"ops/_C.so": elf({".nv_fatbin": code})})

    assert findings(cli, with_kernels_for("sm_80 sm_90"), "--archs", ASKED)[0] == 0
    assert findings(cli, with_kernels_for("sm_70 sm_90"), "--archs", ASKED)[0] == 1


def test_a_library_for_an_older_toolkit_need_not_have_what_that_cannot_compile(cli):
    files = {
        "ops/libops_cuda118.so": library("sm_80 compute_80"),
        "ops/libops_cuda128.so": library("sm_80 sm_120 compute_80"),
    }
    assert findings(cli, built(files), "--archs", "8.0+PTX;12.0")[0] == 0
    assert findings(cli, built(files), "--archs", "8.0+PTX;12.0;11.0")[0] == 1


def test_the_list_comes_from_the_first_place_that_has_one(cli, monkeypatch):
    files = {"torch/lib/libk.so": library(FULL), "torch/lib/libtorch_python.so": declaring(FULL)}
    path = built(files, "torch-2.8.0")

    def used(*options):
        (audit,) = cli("audit", path, *options, "--json").json
        return audit["archs_from"], " ".join(audit["archs"])

    assert used() == ("the package's own claim", FULL)
    monkeypatch.setenv("CUDAARCHS", "75-real;80")
    assert used() == ("CUDAARCHS", "sm_75 sm_80 compute_80")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0 9.0")
    assert used() == ("TORCH_CUDA_ARCH_LIST", "sm_80 sm_90")
    write("pyproject.toml", '[tool.archmatrix]\narchs = ["7.5", "9.0"]')
    assert used() == ("pyproject.toml", "sm_75 sm_90")
    assert used("--archs", "8.0") == ("--archs", "sm_80")


def test_all_major_is_read_for_the_toolkit(cli):
    path = built("sm_50 sm_60 sm_70 sm_80 sm_90 compute_90")
    assert findings(cli, path, "--archs", "all-major", "--cuda", "12.4") == (0, {})
    assert (
        "sm_100"
        in findings(cli, path, "--archs", "all-major", "--cuda", "12.8")[1]["missing-target"]
    )
    assert "sm_52" in findings(cli, path, "--archs", "all", "--cuda", "12.4")[1]["missing-target"]


def test_a_waiver_excuses_a_target_and_is_shown(cli):
    write("pyproject.toml", WAIVER)
    ran = cli("audit", built("sm_80 sm_90 compute_90"), "--archs", ASKED)
    assert (ran.status, "waived: It needs bf16." in ran.out) == (0, True)
    assert cli("audit", built("sm_80 sm_90 compute_90", "other-1"), "--archs", ASKED).status == 1


def test_a_waiver_excuses_require_complete(cli):
    path = built({"ops/_C.so": library(*[FULL] * 9, "sm_80 sm_90", weight=90_000)})
    asking = "check", path, "--gpu", "T4", "--require", "complete"
    assert cli(*asking).status == 1
    write("pyproject.toml", WAIVER)
    assert cli(*asking).status == 0
    assert cli("check", built("sm_80"), "--gpu", "T4").status == 1


@pytest.mark.parametrize(("floor", "status"), [("cuda-arch >=7.5", 0), ("__cuda_arch >=7.0", 1)])
def test_a_conda_floor_may_admit_only_cards_that_are_served(cli, tmp_path, floor, status):
    path = Channel(tmp_path).add("ops-1-cuda129_0.conda", FULL, [floor])
    found_status, found = findings(cli, path)
    assert (found_status, "admits 7.0" in found.get("wrong-floor", "")) == (status, bool(status))


def test_half_of_a_split_package_passes_only_beside_its_other_half(cli, tmp_path):
    channel = Channel(tmp_path / "channel")
    claim = {"lib/libtorch_python.so": declaring(FULL)}
    half = channel.add("pytorch-2.8.0-cuda129_py312_0.conda", claim, ["libtorch 2.8.0 cuda129_0"])
    assert "not-examined" in findings(cli, half)[1]
    channel.add("libtorch-2.8.0-cuda129_0.conda", {"lib/libtorch_cuda.so": library(FULL)})
    assert findings(cli, half.parent) == (0, {})
    assert cli("check", half.parent, "--gpu", "H100").status == 0
    assert cli("check", *half.parent.glob("*.conda"), "--gpu", "H100").status == 0


def test_failing_to_look_is_never_a_pass(cli):
    Path("cut.whl").write_bytes(Path(built(FULL)).read_bytes()[:200])
    assert cli("audit", built(FULL), "cut.whl").status == 2
    assert findings(cli, built({"ops/a.py": b""}))[0] == 1


def test_size_is_limited_and_waste_is_counted(cli):
    path = built({"ops/_C.so": library("sm_80 sm_90 compute_80 compute_90")})
    assert "too-large" in findings(cli, path, "--max-size", "100")[1]
    assert findings(cli, path, "--max-size", "1MB") == (0, {})
    (audit,) = cli("audit", path, "--json").json
    sizes = {each["target"]: each["bytes"] for each in audit["targets"]}
    _, unused = (each for each in audit["findings"] if each["id"] == "wasted-bytes")
    assert (unused["bytes"], "compute_80" in unused["message"]) == (sizes["compute_80"], True)
    assert "not compressed" not in cli("audit", REAL / "lz4.o").out


def test_debug_code_is_found_in_any_kernel_file_and_no_cubin_is_to_be_compressed(cli):
    debug = bytearray(fatbin("sm_90"))
    debug[16 + 40] |= 0x2  # in the flags of its first entry
    path = built({"ops/a.fatbin": fatbin("sm_90"), "ops/b.fatbin": bytes(debug)})
    assert "debug-code" in findings(cli, path)[1]
    path = built({"ops/a.cubin": (REAL / "sm_90.13.cubin").read_bytes()})
    assert "not compressed" not in cli("audit", path).out


def test_the_smallest_list_is_spelled_for_torch_and_cmake(cli):
    asking = "audit", built("sm_75 sm_80 sm_86 sm_90 compute_90"), "--gpu", "A100,RTX 4090,H100"
    (audit,) = cli(*asking, "--json").json
    kept = ("sm_80", "sm_90")
    assert audit["smallest"] == {
        "archs": list(kept),
        "variables": {
            "TORCH_CUDA_ARCH_LIST": "8.0;9.0",
            "CMAKE_CUDA_ARCHITECTURES": "80-real;90-real",
        },
        "saved_bytes": sum(e["bytes"] for e in audit["targets"] if e["target"] not in kept),
    }
    assert "such as 8.9, may run faster" in cli(*asking).out
    assert "cannot compile for gfx942" in cli(*asking, "--gpu", "MI300X").out


@pytest.mark.parametrize(
    ("archs", "cuda"),
    [("5.0;7.0", "13.0"), ("12.0", "12.4"), ("8.0a", "13.0"), ("8.4", "13.0"), ("10.0f", "12.8")],
)
def test_check_refuses_a_list_that_the_toolkit_cannot_compile(cli, archs, cuda):
    ran = cli("check", "--archs", archs, "--cuda", cuda, "--gpu", "V100")
    assert (ran.status, "cannot compile for" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("others", "status", "finding"),
    [
        (["sm_80"] * 4, 1, "missing-target"),
        (["sm_75 compute_75"] * 4, 1, "missing-target"),
        ([*[FULL] * 3, "sm_80 sm_90 compute_90"], 0, "missing-kernels"),
        (["sm_90a"], 0, None),
    ],
)
def test_a_list_that_missed_some_source_files_is_noticed(cli, others, status, finding):
    found_status, found = findings(
        cli, built({"ops/_C.so": library(FULL, *others)}), "--archs", ASKED
    )
    assert (found_status, next(iter(found), None)) == (status, finding)


@pytest.mark.parametrize("name", ["ops/bin/tool", "ops/lib/libops.a"])
def test_programs_and_static_libraries_are_read_too(cli, name):
    path = built({"ops/_C.so": library(FULL), name: library("sm_80 sm_90 compute_90")})
    assert Path(name).name in findings(cli, path, "--archs", ASKED)[1]["missing-target"]


def test_a_waiver_does_not_excuse_the_other_cards_of_a_target(cli):
    write("pyproject.toml", WAIVER.replace("T4", "A100"))
    _, found = findings(cli, built("sm_75 sm_90 compute_90"), "--archs", ASKED)
    assert "8.0, 8.6 and 8.9" in found["missing-target"]


def test_each_vendors_variable_applies_to_its_own_libraries(cli, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", ASKED)
    monkeypatch.setenv("PYTORCH_ROCM_ARCH", "gfx90a;gfx942")
    assert findings(cli, built(FULL)) == (0, {})
    both = built(
        {"ops/libops_cuda128.so": library(FULL), "ops/libops_rocm64.so": library("gfx90a")}
    )
    assert "gfx942 is missing" in findings(cli, both)[1]["missing-target"]
