"""What is published, and `archmatrix.load`."""

import json
import re
from xml.etree import ElementTree

import pandas
import pytest

import archmatrix
from archmatrix.model.builds import Build
from archmatrix.model.code import Code
from archmatrix.model.rows import Row, Summary
from archmatrix.profiles.built_with import describe
from archmatrix.reports import markdown
from archmatrix.reports.matrix import fold
from archmatrix.sources.kinds import metadata_of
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
    text = scanned.text("table.md")
    assert re.findall(r"^\| \*\*.*", text, re.MULTILINE) == [
        "| **2.10.0** | CUDA 12.8 | pypi | 3.12 | 525.60.13 | – | "
        "– | – | – | – | ✅ | ✅ | ✅ | JIT | JIT |",
        "| **2.10.0** | CUDA 12.8 | pypi | 3.11 | 525.60.13 | – "
        "| – | – | – | – | ✅ | ✅ | – | – | – |",
        "| **2.9.0** | CUDA 11.8 | pypi | 3.9–3.11 | 450.80.02 | ✅ 3.7 ◐ 3.5 | ✅ "
        "| ✅ | JIT | JIT | JIT | JIT | JIT | JIT | JIT |",
    ]
    assert (
        "| last scanned build in pypi (linux-64) |" in text
        and "| Kepler | 2.9.0 (CUDA 11.8) for 3.7 |" in text
    )
    assert (
        "starting set: pytorch, conda-forge and pytorch-wheels were never scanned, "
        "and pypi is incomplete" in text
    )
    assert (
        "| torch-2.9.0 (CUDA 11.8, Python 3.9–3.11) | sm_37, sm_50, sm_60, compute_60 | sm_35 |"
        in text
    )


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


@pytest.mark.page
def test_the_picture_is_valid_and_the_page_asks_for_nothing_else(scanned):
    assert "2.10.0" in "".join(ElementTree.fromstring(scanned.text("matrix.svg")).itertext())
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


def test_a_list_that_outgrows_table_md_moves_to_a_page_of_its_own_whole():
    archs = "50 60 70 75 80 86 89 90 90a 100 100a 103f 120 120a 121a"
    targets = tuple(f"sm_{each}" for each in archs.split())
    rows = []
    for number in range(10_000):
        version, python = f"2.{number // 5}.0+cu128", f"31{number % 5}"
        filename = f"torch-{version}-cp{python}-cp{python}-{LINUX}.whl"
        build = Build(
            "pytorch-wheels", "linux-64", filename, "torch", version, "cu128", f"py{python}"
        )
        rows.append(Row(build, "scanned", describe(metadata_of(build), Code(targets[:8], targets))))
    summary = Summary((), tuple(rows))
    pages = markdown.render((), [markdown.of_package(summary, fold(rows))])
    name = "packages/pytorch-pytorch-wheels-linux-64.md"
    assert len(pages["table.md"].encode()) < 400_000
    assert (pages["table.md"].count("\n| **2.")) == (2000)
    assert f"({name})" in pages["table.md"]
    assert pages[name].count("+cu128 (Python 3.10–3.14) | sm_50,") == 2000


@pytest.mark.page
def test_the_page_takes_two_spellings_of_a_release_to_be_equally_new(site, index, channel, mirror):
    index.add("torch-2.0.0", AMPERE, cuda_runtime("12.6.77"))
    channel.add("pytorch-2.0-cuda118_py311_0.conda", AMPERE)
    site.table(mirror)
    page = site.text("index.html")
    newness = dict(re.findall(r'"release":"([0-9.]+)"[^{}]*?"newness":([0-9]+)', page))
    assert newness["2.0"] == newness["2.0.0"]
