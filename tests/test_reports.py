"""What is published, and `archmatrix.load`."""

import json
import re
from xml.etree import ElementTree

import pandas
import pytest

import archmatrix
from archmatrix.reports import markdown
from support.archives import AMPERE, HOPPER, LINUX, cuda_runtime
from support.binaries import library


@pytest.fixture
def scanned(site, index, mirror):
    old = {
        "torch/libk.so": library("sm_37 sm_50 sm_60 compute_60", "sm_35 sm_50", weight=9000),
        "torch/libcublas.so.10": library("sm_30"),
    }
    for python in "39", "310", "311":
        index.add("torch-2.9.0", old, cuda_runtime("11.8.89"), f"cp{python}-cp{python}-{LINUX}")
    index.add("torch-2.10.0", AMPERE, cuda_runtime("12.8.90"))
    index.add("torch-2.10.0", HOPPER, cuda_runtime("12.8.90"), f"cp312-cp312-{LINUX}")
    site.table(mirror)
    return site


def test_the_matrix_folds_python_builds_that_agree(scanned):
    text = scanned.text("table.md").replace("\N{NO-BREAK SPACE}", " ")
    assert re.findall(r"^\| \*\*2.*PyPI.*", text, re.MULTILINE) == [
        "| **2.10.0** CUDA 12.8<br><sub>PyPI, for Python 3.12</sub> "
        "| ❌ | ❌ | ❌ | ❌ | ❌ | ✅ | ✅ | ✅ | JIT | JIT |",
        "| **2.10.0** CUDA 12.8<br><sub>PyPI, for Python 3.11</sub> "
        "| ❌ | ❌ | ❌ | ❌ | ❌ | ✅ | ✅ | ❌ | ❌ | ❌ |",
        "| **2.9.0** CUDA 11.8<br><sub>PyPI</sub> | ✅ <sub>3.7</sub><br>❌ <sub>3.0 3.5</sub> "
        "| ✅ | ✅ | JIT | JIT | JIT | JIT | JIT | JIT | JIT |",
    ]
    assert "pytorch-wheels were never scanned, and pypi is incomplete" in text
    assert "| torch-2.9.0 (CUDA 11.8, 3 builds) | sm_37, sm_50, sm_60, compute_60 | sm_35 |" in text


def test_the_long_tables(scanned):
    targets = {
        (row["library"], row["target"], row["kind"], row["count"], row["role"])
        for row in scanned.csv("targets.csv")
        if "2.9.0-cp39" in row["build"]
    }
    assert {
        ("torch/libk.so", "sm_50", "sass", "2", "main"),
        ("torch/libk.so", "compute_60", "ptx", "1", "main"),
        ("torch/libcublas.so.10", "sm_30", "sass", "1", "bundled"),
    } < targets
    support = {
        row["capability"]: (row["generation"], row["verdict"], row["caveat"])
        for row in scanned.csv("support.csv")
        if row["release"] == "2.9.0"
    }
    assert [support[arch] for arch in ("sm_35", "sm_61", "sm_90")] == [
        ("Kepler", "no", "few-kernels"),
        ("Pascal", "native", ""),
        ("Hopper", "jit", ""),
    ]


def test_the_datapackage_describes_every_column(scanned):
    resources = json.loads(scanned.text("datapackage.json"))["resources"]
    assert {each["path"] for each in resources} == {
        path.name for path in scanned.root.glob("reports/*.csv")
    }
    for each in resources:
        assert (
            ",".join(field["name"] for field in each["schema"]["fields"] if field["description"])
            == scanned.text(each["path"]).partition("\n")[0]
        )


def test_the_picture_is_valid_and_the_page_asks_for_nothing_else(scanned):
    assert "2.16" in "".join(ElementTree.fromstring(scanned.text("matrix.svg")).itertext())
    assert not re.search(r"\b(src|href)=.(https?:)?//|@import|fetch\(", scanned.text("index.html"))


def test_load_gives_lists_and_ordered_versions(scanned, server):
    server.root = scanned.root
    frame = archmatrix.load(scanned.root)
    assert frame.equals(archmatrix.load(f"{server.url}/reports/table.csv"))
    assert frame["version"].max() == "2.10.0"
    assert list(frame["python"].cat.categories) == ["py39", "py310", "py311", "py312"]
    assert frame["built_for"][0] == HOPPER.split()
    assert frame["partial"][0] == []
    assert archmatrix.load(scanned.root / "reports", "targets")["count"].max() == 2


def test_load_reads_the_table_after_a_spreadsheet_has_saved_it(scanned):
    path = scanned.root / "reports/table.csv"
    expected = archmatrix.load(path)
    pandas.read_csv(path, dtype=str).to_csv(
        path, sep=";", encoding="utf-8-sig", lineterminator="\r\n", index=False
    )
    assert archmatrix.load(path).equals(expected)


def test_load_without_a_folder_gives_the_bundled_table():
    assert f"torch-2.14.1-cp311-cp311-{LINUX}" in set(archmatrix.load()["package"])


def test_plain_pandas_does_not_turn_1_10_into_1_1(site, channel, mirror):
    channel.add("pytorch-1.1-cuda100_py310_0.conda")
    channel.add("pytorch-1.10-cuda100_py310_0.conda")
    site.table(mirror)
    frame = pandas.read_csv(site.root / "reports/table.csv")
    assert list(frame["version"]) == ["1.10.0", "1.1"]
    assert set(frame["python"]) == {"py310"}


def test_a_page_that_outgrows_its_limit_goes_on_in_another(scanned, monkeypatch):
    whole = scanned.text("table.md").splitlines()
    monkeypatch.setattr(markdown, "_MAX_LENGTH", 8_000)
    assert scanned.run("report").status == 0
    assert "[part 2](table-2.md)" in scanned.text("table.md")
    parts = [path.read_text() for path in scanned.root.glob("reports/table*.md")]
    assert set(whole) <= {line for part in parts for line in part.splitlines()}
    monkeypatch.setattr(markdown, "_MAX_LENGTH", 300_000)
    assert scanned.run("report").status == 0
    assert [path.name for path in scanned.root.glob("reports/table*.md")] == ["table.md"]


def test_the_page_takes_two_spellings_of_a_release_to_be_equally_new(site, index, channel, mirror):
    index.add("torch-2.0.0", AMPERE, cuda_runtime("12.6.77"))
    channel.add("pytorch-2.0-cuda118_py311_0.conda", AMPERE)
    site.table(mirror)
    page = site.text("index.html")
    newness = dict(re.findall(r'"release":"([0-9.]+)"[^{}]*?"newness":([0-9]+)', page))
    assert newness["2.0"] == newness["2.0.0"]


def test_a_table_with_an_extra_field_is_refused_and_not_shifted(scanned):
    path = scanned.root / "reports/table.csv"
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, *(f"{row},x" for row in rows)]))
    with pytest.raises(ValueError, match="is not CSV"):
        archmatrix.load(path)
