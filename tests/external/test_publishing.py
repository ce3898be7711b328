"""The workflows, the data package, the notebook and the installed package, by their real tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import frictionless
import nbclient
import nbformat
import pytest

PROJECT = Path(__file__).parents[2]


def test_actionlint_passes(program):
    subprocess.run([program("actionlint"), *PROJECT.glob(".github/workflows/*.yml")], check=True)


def test_zizmor_passes():
    zizmor = Path(sys.executable).with_name("zizmor")
    subprocess.run(
        [
            zizmor,
            "--offline",
            "--strict-collection",
            PROJECT / ".github/workflows",
            PROJECT / "action.yml",
        ],
        check=True,
    )


def test_the_data_package_is_valid(monkeypatch):
    monkeypatch.chdir(PROJECT / "reports")
    report = frictionless.validate("datapackage.json")
    assert report.valid, report.flatten(["type", "note"])
    assert {task.place for task in report.tasks} == {path.name for path in Path().glob("*.csv")}


def test_the_notebook_says_when_pascal_was_dropped_and_how_torch_grew(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    notebook = nbformat.read(PROJECT / "notebooks/dropped-generations.ipynb", 4)
    nbclient.NotebookClient(
        notebook, resources={"metadata": {"path": PROJECT / "notebooks"}}
    ).execute()
    drops, growth, by_capability = (
        [line.split() for line in cell.outputs[-1].data["text/plain"].splitlines()]
        for cell in notebook.cells
        if cell.get("outputs") and "image/png" not in cell.outputs[-1].data
    )
    assert ["pypi", "Pascal", "2.7.1", "2.8.0"] in [row[1:] for row in drops]
    assert ["2.8.0", "cuda12.8", "888", "1012.0"] in growth
    pascal = by_capability[0].index("sm_60")
    megabytes = {row[0]: row[pascal] for row in reversed(by_capability) if len(row) > pascal}
    # 2.8.0 dropped Pascal from its own code; MAGMA's kernels in libtorch_cuda_linalg.so keep it.
    assert (megabytes["2.7.0"], megabytes["2.8.0"], megabytes["2.11.0"]) == ("164", "13", "0")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_works_in_an_empty_folder(
    tmp_path, channel, mirror, installing, origin
):
    def pip(python, *arguments):
        subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True, env=installing)

    requirement = f"git+{PROJECT.as_uri()}"
    if origin == "wheel":
        pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, PROJECT)
        requirement = next(tmp_path.glob("archmatrix-*.whl"))
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    pip(tmp_path / "env/bin/python", "install", "--no-compile", requirement)
    (tmp_path / "empty").mkdir()

    def archmatrix(*arguments):
        return subprocess.check_output(
            [tmp_path / "env/bin/archmatrix", *arguments], cwd="empty", text=True
        )

    assert "pip install torch==" in archmatrix("which", "--gpu", "T4", "--platform", "linux-64")
    assert list((tmp_path / "empty").iterdir()) == []
    archmatrix("table", "--offline")
    assert (tmp_path / "empty/reports/table.csv").read_bytes() == (
        PROJECT / "reports/table.csv"
    ).read_bytes()
    channel.add("pytorch-9.0-cuda130_py311_0.conda")
    assert "1 scanned" in archmatrix("table", "--mirror", mirror)
    if corpus := os.environ.get("CORPUS"):
        assert "0 failed" in archmatrix("table", "--mirror", corpus, "--strict")


def test_the_api_meets_its_own_schema():
    jsonschema = pytest.importorskip("jsonschema")
    files = {path.name: json.loads(path.read_text()) for path in PROJECT.glob("reports/api/v1/*")}
    validator = jsonschema.Draft202012Validator(files.pop("schema.json"))
    for file in files.values():
        validator.validate(file)
    assert not validator.is_valid({"schema": 1, "project": "a", "platforms": {"b": {"c": [{}]}}})
