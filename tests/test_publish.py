"""`merge` and `publish`, against a loopback channel and a bare git remote."""

import shutil

import pytest

from support.archives import AMPERE, HOPPER, cuda_runtime
from support.workflow import git, start_remote

pytestmark = pytest.mark.usefixtures("without_declared_builds")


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


def test_a_stale_copy_in_another_shard_does_not_undo_a_rescan(site, channel, mirror):
    channel.add("pytorch-2.0-cuda118_py311_0.conda", AMPERE)
    site.table(mirror)
    fresh, stale = site.sibling("a"), site.sibling("b")
    for shard in fresh, stale:
        shutil.copytree(site.root / "data", shard.root / "data", dirs_exist_ok=True)
    channel.add("pytorch-2.0-cuda118_py311_0.conda", HOPPER)
    fresh.table(mirror)
    site.run("merge", fresh.root, stale.root / "data")
    assert site.stored() == fresh.stored()


def test_a_table_that_lost_rows_is_not_published(site, remote, mirror, releases):
    site.table(mirror)
    site.run("publish", "--push")
    site.records()[-1].unlink()
    ran = site.run("publish", "--push")
    assert (ran.status, git(remote, "rev-list", "--count", "main")) == (1, "2\n")
    assert "lost 1 row (torch-2.8.0" in ran.err
    assert site.run("publish", "--allow-lost-rows").status == 0


def test_a_row_that_waits_for_its_replaced_file_is_no_loss(site, remote, channel, server, releases):
    site.table(server.url)
    site.run("publish")
    channel.add("libtorch-2.1.0-cuda126_h1_0.conda", HOPPER)
    site.table(server.url, "--budget", "0")
    assert (len(site.unscanned), site.run("publish").status) == (2, 0)


def test_nor_is_one_that_waits_for_the_holder_of_its_holder(site, remote, channel, server):
    holder = "libtorch-2.1.0-cuda126_h1_0.conda"
    channel.add(holder)
    channel.add("pytorch-2.1.0-cuda126_py311_h2_0.conda", {}, ["libtorch 2.1.0.*"])
    channel.add("pytorch-gpu-2.1.0-cuda126_h3_0.conda", {}, ["pytorch 2.1.0 cuda126_py311_h2_0"])
    site.table(server.url, "--package", "pytorch-gpu")
    assert (len(site.built_for), site.run("publish").status) == (3, 0)
    channel.add(holder, HOPPER)
    site.table(server.url, "--package", "pytorch-gpu", "--budget", "0")
    assert (len(site.unscanned), site.run("publish").status) == (3, 0)


def test_a_push_that_comes_second_is_rebased(site, remote, mirror, releases, tmp_path):
    git(tmp_path, "clone", remote, "other")
    git(tmp_path / "other", "commit", "--allow-empty", "-m", "Meanwhile")
    git(tmp_path / "other", "push")
    site.table(mirror)
    assert site.run("publish", "--push").status == 0
    assert git(remote, "rev-list", "--count", "main") == "3\n"


def test_a_long_quiet_spell_gets_a_commit_that_keeps_the_schedule_on(
    site, remote, mirror, releases, monkeypatch
):
    site.table(mirror)
    with monkeypatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
        site.run("publish")
    assert site.run("publish").out.startswith("Keep the daily scan enabled")
    assert site.run("publish").out.startswith("Nothing changed")


def test_a_conflict_leaves_the_checkout_whole(cli, site, remote, mirror, releases, tmp_path):
    git(tmp_path, "clone", remote, "other")
    cli("table", "--dir", "other", "--mirror", mirror, "--source", "pypi")
    cli("publish", "--dir", "other", "--push")
    site.table(mirror)
    before = site.stored()
    ran = site.run("publish", "--push")
    assert ran.status == 2
    assert "archmatrix merge" in ran.err
    assert (site.stored(), git(site.root, "branch", "--show-current")) == (before, "main\n")
