"""An entry without a function is no code, and each target's bytes are known."""

import json
import re

import pytest

import archmatrix
from support.binaries import REAL, fatbin
from support.verdicts import WIDE, judged, linked, outcome, own


@pytest.mark.parametrize("name", ["guarded.fatbin", "guarded-lz4.fatbin"])
def test_a_kernel_that_an_if_left_out_is_not_there(name):
    (scan,) = archmatrix.scan(REAL / name)
    assert (scan["built_for"], scan["architectures"]) == (["sm_80"], ["sm_80"])
    assert scan["libraries"][0]["empty"] == {"sm_75": 1}
    assert outcome(judged(REAL / name, "T4")) == ("no", ["no-code"])


def test_a_few_empty_files_are_missing_kernels_and_fail_require_complete(cli, built):
    path = built(linked(*[own(WIDE, 9000)] * 8, own(WIDE, 9000, blank=["sm_70", "sm_75"])))
    assert archmatrix.scan(path)[0]["built_for"] == WIDE.split()
    assert outcome(judged(path, "T4")) == ("native", ["missing-kernels"])
    complete = "check", path, "--require", "complete", "--gpu"
    assert (cli(*complete, "T4").status, cli(*complete, "A100").status) == (1, 0)


def test_many_empty_files_fail_the_package(built):
    path = built(linked(own(WIDE), *[own(WIDE, blank=["sm_75"])] * 3))
    assert outcome(judged(path, "T4")) == ("no", ["missing-kernels"])


def test_the_driver_takes_an_empty_entry_that_fits_better_than_a_full_one(built):
    path = built(linked(own("sm_80 sm_86 compute_80", blank=["sm_86"])))
    verdicts = [judged(path, gpu)["verdict"] for gpu in ("A100", "RTX 3090", "H100")]
    assert verdicts == ["native", "no", "jit"]


def test_the_link_stub_lists_no_architecture():
    (scan,) = archmatrix.scan(REAL / "linked-by-nvcc.so")
    assert (scan["architectures"], scan["partial"]) == (["sm_90"], [])
    assert judged(REAL / "linked-by-nvcc.so", "T4")["findings"][0]["id"] == "no-code"


def test_a_library_with_nothing_but_a_stub_has_no_gpu_code(built):
    path = built(linked(fatbin("sm_75", blank=["sm_75"])))
    assert outcome(judged(path, "T4")) == ("no", ["cpu-only"])


def test_the_bytes_of_the_targets_add_up_to_the_fatbins(cli):
    (library,) = archmatrix.scan(REAL / "mixed.so")[0]["libraries"]
    headers = 3 * 16
    assert sum(library["target_bytes"].values()) + headers == library["bytes"]
    assert re.search(
        r"stored as sm_75 [\d.]+ kB, sm_80", cli("scan", "--all", REAL / "mixed.so").out
    )


def test_the_bytes_of_an_amd_bundle_equal_llvm_readobjs():
    listing = (REAL / "hip.so.readobj.txt").read_text()
    sizes = {gfx: int(n) for gfx, n in re.findall(r"amdhsa--(\S+)\s.*size=(\d+)", listing)}
    assert archmatrix.scan(REAL / "hip.so")[0]["libraries"][0]["target_bytes"] == sizes != {}


def test_a_record_has_the_size_that_its_index_does_not_give(site, index, mirror):
    path = index.add("torch-2.8.0+cu128")
    site.table(mirror)
    (record,) = site.records()
    assert json.loads(record.read_text())["contents"]["size"] == path.stat().st_size
