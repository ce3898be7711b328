"""The second engine, with a stand-in that replays what cuobjdump really printed."""

import sys

import pytest

from support.binaries import REAL

PACKAGE = "pytorch-2.0-cuda130_py311_0"


@pytest.fixture
def cuobjdump(tmp_path, monkeypatch):
    def install(output="", errors="", status=0):
        program = tmp_path / "cuobjdump"
        program.write_text(
            f"#!{sys.executable} -IS\nimport sys\nprint({output!r})\n"
            f"print({errors!r}.format(sys.argv[-1]), file=sys.stderr)\nsys.exit({status})"
        )
        program.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


def listing(name):
    return (REAL / f"{name}.cuobjdump.txt").read_text()


@pytest.mark.parametrize("name", ["mixed.so", "suffixes.so", "concatenated.fatbin"])
def test_it_gives_the_same_counts_but_does_not_guess_the_bulk(cli, cuobjdump, name):
    cuobjdump(listing(name))
    (native,), (listed,) = (
        cli("scan", "--json", "--engine", engine, REAL / name).json
        for engine in ("native", "cuobjdump")
    )
    assert listed["libraries"][0]["targets"] == native["libraries"][0]["targets"]
    assert (listed["built_for"], listed["partial"]) == ([], [])


def test_its_record_gives_a_row_and_is_later_replaced_by_the_native_readers(
    site, channel, mirror, cuobjdump
):
    cuobjdump(listing("mixed.so"))
    channel.add(f"{PACKAGE}.conda", {"lib/$(touch x).so": (REAL / "mixed.so").read_bytes()})
    site.table(mirror, "--engine", "cuobjdump")
    assert (site.column("architectures"), site.built_for) == (
        {PACKAGE: "sm_75, sm_80, sm_86, sm_90a"},
        {PACKAGE: ""},
    )
    site.table(mirror)
    assert site.built_for == {PACKAGE: "sm_75 sm_80 sm_86 compute_86"}


@pytest.mark.parametrize(
    ("name", "behaviour", "reason"),
    [
        (
            "mixed.so",
            (
                listing("mixed.so")[:300],
                "cuobjdump fatal : Support for 'sm_35' has been removed in '{}'",
                1,
            ),
            "sm_35",
        ),
        (
            "windows.dll",
            ("", "cuobjdump info : File '{}' does not contain device code", 255),
            "does not see",
        ),
        ("suffixes.so", (listing("suffixes.so").replace("sm_100f", "sm_100"), "", 0), "sm_100f"),
    ],
)
def test_its_failure_is_that_archives_failure(
    site, channel, mirror, cuobjdump, name, behaviour, reason
):
    cuobjdump(*behaviour)
    channel.add(f"{PACKAGE}.conda", {name: (REAL / name).read_bytes()})
    site.table(mirror, "--engine", "cuobjdump")
    assert site.built_for == {}
    assert reason in site.unscanned[PACKAGE]
    assert "use cuobjdump 12.9" in site.unscanned[PACKAGE]
    assert str(site.root) not in site.unscanned[PACKAGE]


def test_without_it_the_run_stops_and_blames_no_archive(site, channel, mirror, cuobjdump):
    channel.add(f"{PACKAGE}.conda")
    ran = site.run("table", "--mirror", mirror, "--engine", "cuobjdump")
    assert ran.status == 2
    assert "neither on PATH" in ran.err
    assert not (site.root / "data/failures").exists()
