"""Conclusions are drawn from stored evidence, each in one place."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import archmatrix
from archmatrix.runner.options import Options
from archmatrix.runner.order import make_plan
from archmatrix.runner.state import Run
from archmatrix.stages.fetch import fetch
from archmatrix.stages.select import select
from archmatrix.store.data import Data
from archmatrix.store.workspace import workspace_in
from support.archives import AMPERE, HOPPER, LINUX, cuda_runtime
from support.binaries import REAL, library

pytestmark = pytest.mark.usefixtures("without_declared_builds")

TORCH = f"torch-2.8.0-cp311-cp311-{LINUX}"
RELEASED = Path(__file__).with_name("released") / "e690ca3"
CUBIN = (REAL / "sm_90.13.cubin").read_bytes()


def configure(site, index, *packages):
    text = f"[sources.mine]\nindex = '{index.root}'\npackages = {json.dumps(packages)}\n"
    (site.root / "data/sources.toml").write_text(text)


def test_a_record_keeps_the_tags_and_every_requirement_as_written(site, index, mirror):
    requires = ["numpy (>=1.2)", 'opt-einsum>=3.3; extra == "opt"', *cuda_runtime("12.8.90")]
    index.add("torch-2.8.0", requires=requires)
    site.table(mirror)
    said = json.loads(site.records()[0].read_text())["contents"]["metadata"]
    assert (said["tags"], said["requires"]) == ([f"cp311-cp311-{LINUX}"], requires)


def test_a_format_1_record_is_rescanned_after_the_new_builds(site, index, server):
    name = f"torchaudio-2.8.0-cp311-cp311-{LINUX}"
    index.add("torchaudio-2.8.0", hashed=False)
    index.add("torch-1.0.0")
    old = json.loads((RELEASED / f"data/records/pypi/linux-64/{name}.json").read_text())
    place = site.root / f"data/records/pypi/linux-64/{name}.json"
    place.parent.mkdir(parents=True)
    place.write_text(json.dumps(old))
    first = site.table(server.url, "--budget", "1")
    assert "scanned torch-1.0.0" in first.err
    assert name not in first.err
    site.table(server.url)
    assert (json.loads(place.read_text())["format"], site.built_for[name]) == (4, AMPERE)


@pytest.mark.parametrize("metadata_hash", [True, False])
def test_a_wheel_replaced_by_one_for_another_cuda_gets_the_new_toolkit(
    site, index, server, metadata_hash
):
    for code, cuda in (AMPERE, "12.6.77"), (HOPPER, "13.0.48"):
        path = index.add("torch-2.8.0", code, cuda_runtime(cuda), hashed=False)
        if not metadata_hash:
            index.link("torch", path.name, path.name, 'data-core-metadata="true"')
        site.table(server.url)
        assert (site.built_for, site.column("toolkit")) == (
            {TORCH: code},
            {TORCH: f"cuda{cuda[:4]}"},
        )


def test_a_major_alone_gives_a_driver_but_no_toolkit_cell(site, index, mirror):
    index.add("faiss_gpu_cu12-1.12")
    site.table(mirror, "--package", "faiss-gpu-cu12")
    (row,) = site.csv("table.csv")
    assert (row["toolkit"], row["min_driver"]) == ("", "525.60.13")
    assert "CUDA\N{NO-BREAK SPACE}12<br>" in site.text("table.md")


@pytest.mark.parametrize(
    ("tag", "python", "fits"),
    [
        (f"py37-none-{LINUX}", "3.11", True),
        (f"py37-none-{LINUX}", "3.13t", True),
        (f"py312-none-{LINUX}", "3.11", False),
        (f"cp37-none-{LINUX}", "3.11", False),
        (f"py2.py3-none-{LINUX}", "3.11", True),
        (f"cp39-abi3-{LINUX}", "3.13", True),
        (f"cp39-abi3-{LINUX}", "3.13t", False),
        (f"cp37-cp37m-{LINUX}", "3.7", True),
        (f"pp311-pypy311_pp73-{LINUX}", "3.11", False),
        ("cp311-cp311-musllinux_1_2_x86_64", "3.11", False),
        (f"cp311-cp311-{LINUX}.musllinux_1_2_x86_64", "3.11", True),
    ],
)
def test_a_wheel_fits_where_its_tags_say(site, index, mirror, tag, python, fits):
    index.add("ext-1.0", tag=tag)
    site.table(mirror, "--package", "ext")
    asking = "ext", "--gpu", "A100", "--python", python, "--platform", "linux-64"
    assert site.run("which", *asking).status == int(not fits)


def test_wheels_for_musl_are_a_platform_of_their_own(site, index, mirror):
    index.add("ext-1.0", tag="cp311-cp311-musllinux_1_2_x86_64")
    on_musl = "--platform", "musllinux_1_2_x86_64"
    site.table(mirror, "--package", "ext", *on_musl)
    assert list(site.column("platform").values()) == ["linux-64-musl"]
    assert site.run("which", "ext", "--gpu", "A100", *on_musl).status == 0


def test_a_sources_packages_are_read_as_pip_reads_them(site, index):
    for release in "jax-0.4.0", "jax-0.6.0", "ext-1.0", "torch-2.8.0":
        index.add(release)
    configure(site, index, "JAX[cuda12] >=0.5", "ext; sys_platform == 'win32'", "torch>>2")
    ran = site.run("table")
    assert (ran.status, list(site.column("version").values())) == (0, ["0.6.0"])
    assert "'torch>>2' is not a package spec" in ran.err
    assert "an extra adds no file to jax" in ran.err


def test_a_package_added_to_a_complete_source_makes_it_incomplete(site, index):
    index.add("torch-2.8.0")
    index.add("vllm-0.9.1")
    configure(site, index, "torch")
    site.run("table")
    assert "Every source has been scanned completely" in site.text("table.md")

    configure(site, index, "torch", "vllm")
    for stage in "summarize", "report":
        site.run(stage)
    assert "never searched for vllm" in site.text("table.md")
    assert "scanned completely" not in site.text("table.md")
    assert "has been scanned" not in site.run("which", "--gpu", "A100").out
    assert "vllm has been scanned in mine" in site.run("which", "vllm", "--gpu", "A100").out

    site.run("table", "--package", "vllm")
    assert "Every source has been scanned completely" in site.text("table.md")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("selection/features.json", '{"format": "csv", "columns": []}'),
        ("sources.toml", "[sources.census]\nurl = 'census.csv'\n"),
        ("cache/lock", ""),
    ],
)
def test_somebody_elses_data_folder_is_not_taken_for_ours(tmp_path, name, text):
    bundled = archmatrix.which(gpu="A100", platform="linux-64")
    (tmp_path / "data" / name).parent.mkdir(parents=True)
    (tmp_path / "data" / name).write_text(text)
    assert archmatrix.which(gpu="A100", platform="linux-64") == bundled != []


@pytest.mark.parametrize(
    "command", [["which"], ["check", "--archs", "8.0"], ["doctor"], ["container"]]
)
def test_two_drivers_are_refused_with_the_way_to_give_them(cli, command):
    ran = cli(*command, "--gpu", "A100", "--driver", "535", "--driver", "570")
    assert ran.status == 2
    assert "GPU@DRIVER" in ran.err


def test_each_gpu_can_have_its_own_driver(cli):
    asking = "check", "--archs", "8.0 9.0", "--cuda", "13.0", "--driver", "580"
    gpus = "--gpu", "A100@535,H100", "--gpu", "A100, 40GB"
    verdicts = [(each["driver"], each["verdict"]) for each in cli(*asking, *gpus, "--json").json]
    assert verdicts == [("535", "old-driver"), ("580", "native"), ("580", "native")]
    assert "A100 (sm_80) on driver 535: old-driver" in cli(*asking, *gpus).out


def test_findings_have_an_id_and_a_severity_beside_their_notes():
    (result,) = archmatrix.check(archs="8.0", cuda="13.0", gpu="RTX 3090", driver="535")
    assert result["findings"] == [
        {"id": "old-driver", "severity": "fails", "message": result["notes"][0]}
    ]


def test_making_a_plan_sends_no_request_and_writes_nothing(site, index, server):
    index.add("torch-2.7.0", hashed=False)
    site.table(server.url)
    index.add("torch-2.8.0", hashed=False)
    options = Options(workspace_in(site.root), mirror=server.url, budget=1)
    run = Run(options, Data(options.workspace, print, dry_run=True))
    select(run, fetch(run).answered)
    files = {path: path.stat().st_mtime_ns for path in site.root.rglob("*")}
    server.log.clear()
    plan = make_plan(run)
    assert ([offer.build.version for offer in plan.queue], plan.reused) == (["2.8.0"], 1)
    assert server.log == []
    assert {path: path.stat().st_mtime_ns for path in site.root.rglob("*")} == files


@pytest.mark.parametrize("in_stages", [False, True])
def test_cubins_are_found_in_a_wheel_that_is_read_by_range(site, index, server, in_stages):
    files = {
        "ext/_C.so": (REAL / "host.so").read_bytes(),
        "ext/weights.dat": library(AMPERE, weight=400_000),
        "ext/gemm.cubin": CUBIN,
    }
    index.add("ext-1.0", files)
    arguments = "--mirror", server.url, "--package", "ext"
    # By stages, only `inspect` can see that the libraries were not enough.
    archives = ["download", "extract", "inspect"] * 2
    for command in (
        ["fetch", "select", *archives, "summarize", "report"] if in_stages else ["table"]
    ):
        site.run(
            command, *(arguments if command in ("table", "fetch", "select", "download") else ())
        )
    assert list(site.built_for.values()) == ["sm_90"]


def test_the_report_stage_reads_a_format_1_summary(site):
    shutil.copytree(RELEASED / "data", site.root / "data", dirs_exist_ok=True)
    assert site.run("report").status == 0
    released = list(csv.DictReader((RELEASED / "reports/table.csv").read_text().splitlines()))
    assert [{key: row[key] for key in released[0]} for row in site.csv("table.csv")] == released
