"""`archmatrix import`, for the old script's summary.json files."""

import json

import pytest

from support.archives import HOPPER

FULL, SHORT = (
    "pytorch-2.2.0-py3.9_cuda12.1_cudnn8.9.2_0",
    "pytorch-2.2.0-py3.8_cuda12.1_cudnn8.9.2_0",
)


@pytest.fixture
def summary(tmp_path):
    def write(package, architectures, encoding="utf-8"):
        (tmp_path / "old" / package).mkdir(parents=True)
        text = json.dumps({"package": package, "architectures": architectures}, indent=1)
        (tmp_path / "old" / package / "summary.json").write_text(text, encoding, newline="\r\n")

    return write


def test_imported_rows_are_marked_prove_nothing_and_give_way_to_a_scan(
    site, summary, mirror, channel
):
    summary(FULL, "sm_50, sm_61, sm_90")
    summary(SHORT, "sm_50, sm_90")
    ran = site.run("import", "old")
    assert "1 row disagrees" in ran.out
    assert f"{SHORT} lacks sm_61" in ran.out
    assert f"{SHORT} (pytorch) lacks sm_61" in site.text("table.md")
    row = site.csv("table.csv")[0]
    assert [
        row[key]
        for key in ("architectures", "built_for", "partial", "evidence", "toolkit", "python")
    ] == ["sm_50, sm_61, sm_90", "", "", "imported", "cuda12.1", "py39"]
    asked = site.run(
        "which", "--json", "--all", "--gpu", "H100", "--source", "pytorch", "--platform", "linux-64"
    )
    assert (asked.status, [each["verdict"] for each in asked.json]) == (1, ["unknown", "unknown"])

    channel.add(f"{FULL}.tar.bz2", HOPPER)
    channel.root.rename(mirror / "pytorch")
    site.table(mirror)
    assert "1 imported, 1 already scanned" in site.run("import", "old").out
    assert site.column("evidence") == {FULL: "scanned", SHORT: "imported"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_summaries_as_people_save_them(site, summary, encoding):
    summary(FULL, "SM_90;sm_50 ", encoding)
    site.run("import", "old")
    assert site.column("architectures") == {FULL: "sm_50, sm_90"}


def test_a_blank_or_odd_summary_is_named_and_skipped(site, summary):
    summary(FULL, "sm_50")
    summary(SHORT, "")
    summary("pytorch-1-cuda90_0", "=cmd()")
    ran = site.run("import", "old")
    assert "1 imported, 0 already scanned, 2 skipped" in ran.out
    assert "blank" in ran.err
    assert list(site.built_for) == [FULL]
