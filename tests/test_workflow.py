"""The daily workflow's own commands, against a loopback channel and a bare git remote."""

import pytest

from support.archives import cuda_runtime
from support.server import status
from support.workflow import Workflow, git, start_remote


@pytest.fixture
def remote(site, monkeypatch):
    return start_remote(site, monkeypatch)


@pytest.fixture
def releases(channel, index):
    for minor in range(8):
        channel.add(f"libtorch-2.{minor}.0-cuda126_h1_0.conda", f"sm_{80 + minor} sm_90")
        channel.add(
            f"pytorch-2.{minor}.0-cuda126_py311_h2_0.conda", {}, [f"libtorch 2.{minor}.0.*"]
        )
    index.add("torch-2.7.1", "sm_50 sm_60 sm_70 sm_80", cuda_runtime("12.6.77"))
    index.add("torch-2.8.0", "sm_70 sm_80 sm_120", cuda_runtime("12.8.90"))


@pytest.fixture
def workflow(remote, server):
    return Workflow(remote, MIRROR=server.url)


def test_three_shards_equal_one_run_and_a_second_run_makes_no_commit(
    site, workflow, remote, server, releases
):
    day = workflow.run(shards=3)
    assert (day.failed_jobs, len(server.gets(".conda"))) == ([], 16)
    assert (len(server.gets(".metadata")), len(server.gets("pypi/torch/"))) == (2, 1)
    assert all(list((day.artifacts / f"shard-{n}/records").rglob("*.json")) for n in (1, 2, 3))
    handed_over = [path.read_text() for path in day.artifacts.rglob("*.json")]
    assert not any("127.0.0.1" in text for text in handed_over)
    single = site.sibling("single")
    single.table(server.url)
    published = workflow.published().stored()
    assert {name: published[name] for name in single.stored()} == single.stored()
    message = git(remote, "log", "-1", "--format=%B")
    shift = "PyPI's torch 2.8.0 for linux-64 drops Maxwell and Pascal, and gains Blackwell RTX"
    assert message.startswith("Add 18 builds to the matrix\n")
    assert shift in message
    assert shift in day.summary

    quiet = workflow.run()
    assert "Nothing changed" in quiet.summary
    assert {path.name for path in quiet.artifacts.glob("*/*")} == {"hand-over.json"}
    assert git(remote, "rev-list", "--count", "main") == "2\n"


@pytest.mark.slow
def test_a_lost_shard_loses_only_its_own_work(workflow, releases):
    day = workflow.run(shards=2, lost=[2])
    assert len(workflow.published().records()) == len(list(day.artifacts.glob("*/records/*/*/*")))
    assert "\n### 0 builds left" not in day.summary
    assert "builds left to scan" in day.summary


@pytest.mark.slow
def test_a_run_fails_after_publishing_if_no_archive_comes(workflow, server, index):
    index.add("torch-2.8.0")
    server.fail(".whl", status(403), times=-1)
    assert workflow.run().failed_jobs == ["publish"]
    assert workflow.published().csv("unscanned.csv")[0]["state"] == "failed"


def test_a_source_that_fails_raises_an_alarm_on_its_third_day(site, server, index, monkeypatch):
    (site.root / "data/sources.toml").write_text(
        f'[sources.pypi]\nindex = "{server.url}/pypi"\npackages = ["torch"]'
    )
    index.add("torch-2.8.0")
    site.run("table")
    server.fail("", status(503), times=-1)
    statuses = []
    for day in range(3):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(1_800_000_000 + day * 86400))
        site.run("table")
        statuses.append(site.run("health").status)
    assert statuses == [0, 0, 1]
    assert "pypi: failing since 2027-01-15" in site.run("health").out


def test_an_archive_that_is_damaged_again_raises_no_alarm(site, server, index, monkeypatch):
    index.add("torch-2.8.0").write_bytes(b"PK\x03\x04 and nothing else")
    statuses = []
    for day in range(2):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(1_800_000_000 + day * 86400))
        site.run("table", "--mirror", server.url, "--source", "pypi")
        statuses.append(site.run("health", site.root / "data").status)
    assert statuses == [1, 0]
