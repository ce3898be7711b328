"""`archmatrix table` and the stages, on conda channels."""

import json
import socket

import pytest
import zstandard

from support.archives import AMPERE, HOPPER, Channel
from support.binaries import REAL, declaring, library
from support.server import Server, status

pytestmark = pytest.mark.usefixtures("without_declared_builds")

STAGES = ("fetch", "select", "download", "extract", "inspect", "summarize", "report")
OLD, NEW = "pytorch-2.9.0-cuda126_py311_0", "pytorch-2.10.0-cuda129_py311_0"


@pytest.fixture
def two(channel):
    return channel.add(f"{OLD}.tar.bz2", AMPERE), channel.add(
        f"{NEW}.conda", HOPPER, timestamp=1767225600000
    )


def test_a_row_has_the_promised_columns(site, channel, mirror):
    files = {
        "lib/libtorch_cuda.so": library(HOPPER, "sm_80 sm_89 sm_90a", weight=9000),
        "lib/libtorch_python.so": declaring(HOPPER),
    }
    channel.add(f"{NEW}.conda", files, timestamp=1767225600000)
    site.table(mirror)
    (row,) = site.csv("table.csv")
    assert list(row)[:2] == ["package", "architectures"]
    assert row == {
        "package": NEW,
        "architectures": "sm_80, sm_89, sm_90, sm_90a",
        "name": "pytorch",
        "version": "2.10.0",
        "source": "conda-forge",
        "platform": "linux-64",
        "variant": "",
        "python": "py311",
        "toolkit": "cuda12.9",
        "built_for": "sm_80, sm_90, compute_90",
        "partial": "sm_89, sm_90a",
        "declared": "sm_80, sm_90, compute_90",
        "min_driver": "525.60.13",
        "published": "2026-01-01",
        "evidence": "scanned",
        "withdrawn": "",
        "sha256": channel.indexes["linux-64"]["packages.conda"][f"{NEW}.conda"]["sha256"],
        "release": "2.10.0",
        "size": str((channel.root / f"linux-64/{NEW}.conda").stat().st_size),
        "release_order": row["release_order"],
        "project": "torch",
        "code_in": "",
    }


def test_a_second_run_downloads_nothing_and_a_new_build_is_picked_up(site, channel, server, two):
    assert "2 scanned, 0 reused, 0 pending, 0 failed" in site.table(server.url).out
    assert list(site.built_for.items()) == [(NEW, HOPPER), (OLD, AMPERE)]
    assert site.archives() == []
    before = site.stored()
    server.log.clear()
    assert "0 scanned, 2 reused" in site.table(server.url).out
    assert server.gets(".conda", ".tar.bz2") == []
    assert [
        request.status
        for request in server.gets("linux-64/repodata.json")
        if "forge" in request.path
    ] == [304]
    assert site.stored() == before
    channel.add("pytorch-2.11.0-cuda130_py311_0.conda")
    assert "1 scanned, 2 reused" in site.table(server.url).out


def test_the_stages_one_by_one_give_the_same_bytes(site, server, index, two):
    index.add(
        "torch-2.8.0+cu128",
        {"torch/libk.so": library(AMPERE, weight=50_000), "pad": library(HOPPER, weight=90_000)},
    )
    site.table(server.url)
    staged = site.sibling("staged")
    for stage in STAGES:
        # Only `fetch` is told where to look.
        ran = staged.run(stage, *(["--mirror", server.url] if stage == "fetch" else []))
        assert ran.status == 0, ran.text
    assert staged.stored() == site.stored()
    assert staged.archives() == []


@pytest.mark.parametrize("last", ["download", "extract"])
def test_an_offline_run_finishes_from_the_furthest_artifact(site, server, two, last):
    site.stages(server.url, *(STAGES[: STAGES.index(last) + 1]))
    if last == "extract":
        for archive in [path for path in site.archives() if path.name.startswith("pytorch")]:
            archive.unlink()
    server.log.clear()
    site.table(server.url, "--offline")
    assert site.built_for == {NEW: HOPPER, OLD: AMPERE}
    assert server.log == []


@pytest.mark.parametrize(
    ("done", "stage", "needed"),
    [
        (0, "select", "fetch"),
        (1, "download", "select"),
        (2, "extract", "download"),
        (2, "inspect", "download"),
        (0, "summarize", "select"),
        (2, "report", "summarize"),
    ],
)
def test_a_stage_says_which_one_to_run_first(site, mirror, two, done, stage, needed):
    site.stages(mirror, *(STAGES[:done]))
    ran = site.stages(mirror, stage)
    assert ran.status == 2
    assert f"`archmatrix {needed}`" in ran.err


@pytest.mark.parametrize(
    ("package", "depends", "expected"),
    [
        ("pytorch-2.5.1-py3.12_cuda12.4_cudnn9.1.0_0", [], "cuda12.4 py312"),
        ("pytorch-1.7.1-py3.9_cuda11.0.221_cudnn8.0.5_0", [], "cuda11.0 py39"),
        ("pytorch-1.2.0-py3.7_cuda100_cudnn7_1", [], "cuda10.0 py37"),
        ("pytorch-1.6.0-cuda92py36h7ecc001_1", [], "cuda9.2 py36"),
        ("pytorch-2.5.1-cuda118_py310h920319e_303", ["cuda-version >=11.2,<12"], "cuda11.8 py310"),
        ("pytorch-9.0.0-gpu_cuda157_py320he3ce74d_303", [], "cuda15.7 py320"),
        ("torchvision-0.16.0-py39_cu121", [], "cuda12.1 py39"),
        (
            "faiss-gpu-1.6.3-h32c130d_0",
            ["cudatoolkit >=9.0,<10.0a0", "python >=3.7,<3.8.0a0"],
            "cuda9.0 py37",
        ),
        (
            "faiss-gpu-v1.6.4-h0_0",
            ['cuda-version[version=">=12.9,<13"]', "python >=3.9"],
            "cuda12.9 ",
        ),
        ("torchvision-0.10.0-py39cuda112h1_0_cuda", ["cudatoolkit >=11.8"], "cuda11.2 py39"),
        ("magma-cuda121-2.6.1-1", [], "cuda12.1 "),
        ("libcublas-12.1.0.26-0", [], " "),
        ("pytorch-2.1.0-py3.9_cpu_0", ["pytorch-mutex 1.0 cpu"], None),
        ("pytorch-2.10.0-cpu_mkl_py313_h0_100", [], None),
        ("pytorch-2.7.0-gpu_mps_py312h0_100", [], None),
    ],
)
def test_cuda_builds_are_recognised_in_every_spelling(
    site, channel, mirror, package, depends, expected
):
    channel.add(f"{package}.tar.bz2", depends=depends)
    site.table(mirror, "--package", package.rsplit("-", 2)[0])
    assert [f"{row['toolkit']} {row['python']}" for row in site.csv("table.csv")] == (
        [expected] if expected else []
    )
    assert site.unscanned == {}


def test_a_split_package_gets_the_code_of_its_own_libtorch_and_no_other(site, channel, mirror):
    for build, code in {
        "cuda126_generic_haaaaaaa_213": "sm_50 sm_60",
        "cuda126_mkl_hbbbbbbb_213": "sm_60 sm_61",
        "cuda126_generic_hccccccc_214": "sm_61 sm_70",
        "cuda118_generic_hddddddd_213": "sm_70 sm_75",
    }.items():
        channel.add(f"libtorch-2.5.1-{build}.conda", code)
    python = {"lib/libtorch_python.so": declaring("sm_50 sm_60")}
    channel.add("pytorch-2.5.1-cuda126_generic_py311_h1_213.conda", python, ["libtorch 2.5.1.*"])
    channel.add("pytorch-2.5.1-cuda126_generic_py311_h2_215.conda", python, ["libtorch 2.5.1.*"])
    channel.add(
        "pytorch-2.5.1-cuda118_generic_py311_h3_9.conda",
        python,
        ["libtorch 2.5.1 cuda118_generic_hddddddd_213"],
    )
    channel.add(
        "pytorch-2.5.1-cuda126_generic_py312_h4_213.conda",
        python,
        ["libtorch 2.5.1 cuda126_generic_hgone_213"],
    )
    channel.add(
        "pytorch-gpu-2.5.1-cuda126_generic_h5_213.conda",
        {},
        ["pytorch 2.5.1 cuda126_generic_py311_h1_213"],
    )
    channel.add("torchaudio-2.5.1-cuda126py311h6_213.conda", AMPERE, ["libtorch >=2.5.1,<2.6"])
    site.table(
        mirror, "--package", "pytorch", "--package", "pytorch-gpu", "--package", "torchaudio"
    )
    assert {name: code for name, code in site.built_for.items() if not name.startswith("lib")} == {
        "pytorch-2.5.1-cuda126_generic_py311_h1_213": "sm_50 sm_60",
        "pytorch-gpu-2.5.1-cuda126_generic_h5_213": "sm_50 sm_60",
        "pytorch-2.5.1-cuda118_generic_py311_h3_9": "sm_70 sm_75",
        "torchaudio-2.5.1-cuda126py311h6_213": AMPERE,
    }
    assert len(site.unscanned) == 2
    assert all(
        reason.startswith("missing-dependency: its kernels are in libtorch")
        for reason in site.unscanned.values()
    )
    assert (
        "h3_9 (conda-forge) declares but lacks sm_50, sm_60, and has undeclared sm_70, sm_75"
        in site.text("table.md")
    )


def test_a_tegra_build_never_takes_the_server_libtorch(site, channel, mirror):
    channel.add(
        "libtorch-2.9.0-cuda129_generic_h1_200.conda",
        HOPPER,
        ["arm-variant * sbsa"],
        "linux-aarch64",
    )
    channel.add(
        "pytorch-2.9.0-cuda129_generic_py311_h2_200.conda",
        {},
        ["libtorch 2.9.0.*", "arm-variant * tegra"],
        "linux-aarch64",
    )
    site.table(mirror)
    assert list(site.unscanned) == ["pytorch-2.9.0-cuda129_generic_py311_h2_200"]


@pytest.mark.parametrize("odd_record", [False, True])
def test_every_form_of_the_index_is_read(site, channel, server, odd_record):
    channel.add(f"{OLD}.tar.bz2", HOPPER)
    channel.add(f"{OLD}.conda", AMPERE, sha256=None)
    channel.add(f"{NEW}.conda", HOPPER)
    channel.add(
        "pytorch-1.0-cuda90_py36_0.conda",
        {"k.dll": (REAL / "windows.dll").read_bytes()},
        platform="win-64",
    )
    index = channel.indexes["linux-64"]
    index["v3"] = {"conda": {NEW: index["packages.conda"].pop(f"{NEW}.conda")}}
    index["info"] = {"base_url": "../files"}
    if odd_record:
        index["packages"]["pytorch-1-odd.tar.bz2"] = {"name": "pytorch", "version": 1}
    (channel.root / "linux-64").rename(channel.root / "files")
    (channel.root / "linux-64").mkdir()
    (channel.root / "linux-64/repodata.json.zst").write_bytes(
        zstandard.compress(json.dumps(index).encode())
    )
    ran = site.table(server.url)
    assert site.built_for == {
        NEW: HOPPER,
        OLD: AMPERE,
        "pytorch-1.0-cuda90_py36_0": "sm_75 sm_80 sm_86 compute_86",
    }
    assert site.column("min_driver")["pytorch-1.0-cuda90_py36_0"] == "385.54"
    assert ("skipped 1 record" in ran.err) == odd_record


@pytest.mark.parametrize(
    "content", [b"not zstd", zstandard.compress(b'{"packages": {}, "info": {}}' * 9)[:20]]
)
def test_a_broken_zst_index_falls_back_on_the_plain_one(site, channel, server, two, content):
    (channel.root / "linux-64/repodata.json.zst").write_bytes(content)
    site.table(server.url, "--strict")
    assert len(site.built_for) == 2


def test_records_outlive_the_index_and_a_removed_build_is_marked(site, channel, mirror, two):
    site.table(mirror)
    channel.indexes["linux-64"] = {"removed": [f"{NEW}.conda"]}
    channel.write()
    site.table(mirror)
    assert site.column("withdrawn") == {NEW: "removed", OLD: ""}


def test_a_changed_hash_takes_the_row_away_until_it_is_rescanned(site, channel, server, two):
    site.table(server.url)
    channel.add(f"{NEW}.conda", "sm_100 sm_120")
    site.table(server.url, "--budget", "0")
    assert "changed" in site.unscanned[NEW]
    site.table(server.url)
    assert site.built_for[NEW] == "sm_100 sm_120"


def test_a_filtered_run_adds_to_the_selection(site, server, two):
    site.table(server.url, "--budget", "0")
    site.table(server.url, "--package", "pytorch >=2.10")
    assert (list(site.built_for), site.unscanned) == ([NEW], {OLD: "pending: not scanned yet"})


def test_the_budget_takes_new_releases_first_and_sources_in_turn(
    site, channel, index, server, mirror
):
    for name in OLD, NEW, NEW.replace("py311", "py310"):
        channel.add(f"{name}.conda")
    index.add("torch-2.8.0+cu128")
    lines = site.table(server.url, "--dry-run").out.splitlines()
    assert [line.split()[2].partition("-c")[0] for line in lines[:4]] == [
        "pytorch-2.10.0",
        "torch-2.8.0+cu128",
        "pytorch-2.9.0",
        "pytorch-2.10.0",
    ]
    assert server.gets(".conda", ".whl") == []
    assert list(site.stored()) == ["data/sources.toml"]
    ran = site.table(server.url, "--budget", "1")
    assert list(site.built_for) == [NEW]
    assert "3 pending" in ran.out
    assert "--budget all" in ran.out
    site.table(mirror, "--budget", "0")  # local paths cost nothing
    assert len(site.built_for) == 4


def test_an_earlier_failure_goes_last(site, server, two):
    server.fail(f"{NEW}.conda", status(404), times=1)
    site.table(server.url, "--budget", "1", "--package", "pytorch>=2.10")
    site.table(server.url, "--budget", "1")
    assert list(site.built_for) == [OLD]


def test_a_conda_whose_libraries_are_known_is_not_downloaded(site, channel, server):
    files = {"lib/libk.so": library(AMPERE, weight=400_000)}
    channel.add(f"{NEW}.conda", files)
    channel.add(f"{NEW.replace('py311', 'py310')}.conda", files)
    site.table(server.url)
    assert list(site.built_for.values()) == [AMPERE, AMPERE]
    assert server.sent("py310_0.conda") < 20_000
    server.log.clear()
    assert "2 scanned" in site.table(server.url, "--rescan").out
    assert server.sent("py310_0.conda") > 400_000


def test_a_dead_mirror_leaves_the_reports_as_they_were(site, mirror, two):
    site.table(mirror)
    before = site.stored()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{closed.getsockname()[1]}"
        ran = site.table(dead)
        assert site.run("table", "--mirror", dead, "--strict").status == 1
    assert ran.err.startswith("warning: nothing was refreshed")
    assert "--mirror" in ran.err.splitlines()[0]
    assert site.stored() == before


def test_a_dead_source_costs_only_its_own_rows(site, server, index, two):
    index.add("torch-2.8.0+cu128")
    server.fail("pypi/torch/", status(503))
    ran = site.table(server.url)
    assert "pypi: HTTP 503" in ran.err
    assert set(site.built_for) == {NEW, OLD}


def test_channels_by_path_url_and_label(cli, site, mirror, server):
    Channel(mirror / "mine/label/dev").add(f"{NEW}.conda")
    ran = site.run(
        "table",
        "--channel",
        f"{server.url}/mine/label/dev/",
        "--channel",
        "Local=mirror/mine/label/dev",
    )
    assert ran.status == 0
    assert [row["source"] for row in site.csv("table.csv")] == ["local", "dev"]
    assert "| dev | complete: 1 of 1 builds scanned |" in site.text("table.md")
    assert "<sub>dev</sub>" in site.text("table.md")


def test_condas_channel_alias_acts_as_a_mirror(site, server, tmp_path, two):
    (tmp_path / ".condarc").write_text(f"channel_alias: {server.url}\n")
    site.run("table", "--channel", "conda-forge")
    assert len(site.built_for) == 2
    assert "| conda-forge | incomplete" in site.text("table.md")


def test_the_proxy_variables_work(site, server, mirror, monkeypatch, two):
    with Server(mirror) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        site.table(server.url)
    assert (len(site.built_for), server.log) == (2, [])


@pytest.mark.parametrize(
    "form", ["http://{host}/t/s3cret-token", "http://me:s3cret@{host}", "netrc"]
)
def test_credentials_are_sent_but_never_printed_or_stored(site, server, tmp_path, two, form):
    url = form.format(host=server.url.removeprefix("http://"))
    if form == "netrc":
        (tmp_path / ".netrc").write_text("machine 127.0.0.1 login me password s3cret\n")
        url = server.url
    server.fail(".tar.bz2", status(401))
    ran = site.table(url)
    assert list(site.built_for) == [NEW]
    assert all(
        "s3cret" in each.path or each.headers["Authorization"] == "Basic bWU6czNjcmV0"
        for each in server.log
    )
    assert "s3cret" not in ran.text
    assert not [
        path for path in site.root.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()
    ]
    assert not [
        name
        for name, data in site.stored().items()
        if b"127.0.0.1" in data or bytes(tmp_path) in data
    ]


def test_a_folder_without_data_starts_from_the_bundle(cli, tmp_path, frozen_data):
    assert cli("table", "--offline").status == 0
    bundled = (frozen_data / "summary.json").read_bytes()
    assert (tmp_path / "reports/summary.json").read_bytes() == bundled


def test_a_named_channel_does_not_start_from_the_bundle(cli, tmp_path, channel, two):
    cli("table", "--channel", channel.root)
    assert len((tmp_path / "reports/table.csv").read_text().splitlines()) == 3


def test_a_folder_that_borrows_a_sources_name_cannot_make_it_complete(site, channel, mirror, two):
    site.table(mirror)
    site.run("table", "--channel", channel.root)
    assert "| conda-forge | incomplete" in site.text("table.md")
