"""Events that a table meets when it runs every day, each alone."""

import json
import os
import random
import subprocess
import sys

import pytest

from support.archives import AMPERE, HOPPER, LINUX, conda_package, cuda_runtime
from support.binaries import library
from support.server import stall_after, status

pytestmark = pytest.mark.usefixtures("without_declared_builds")

DAY = 86_400


def wheel(release):
    return f"torch-{release}-cp311-cp311-{LINUX}"


@pytest.fixture
def configure(site, server):
    def write(packages='"torch"', conda=False):
        text = 'platforms = ["linux-64"]\n'
        if packages:
            text += f'[sources.pypi]\nindex = "{server.url}/pypi"\npackages = [{packages}]\n'
        if conda:
            text += f'[sources.forge]\nchannel = "{server.url}/conda-forge"\n'
        (site.root / "data/sources.toml").write_text(text)

    write()
    return write


@pytest.fixture
def on_day(site, configure, monkeypatch):
    def run(number, *arguments):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", str(number * DAY))
        ran = site.run("table", *arguments)
        assert ran.status == 0, ran.text
        return ran

    return run


def large(archs):
    return {"torch/libkernels.so": library(archs), "padding": random.Random(0).randbytes(200_000)}


def advised(site):
    arguments = "--gpu", "A100", "--platform", "linux-64", "--json"
    return [each["package"] for each in site.run("which", *arguments).json]


def test_only_its_own_healthy_listing_withdraws_a_build(site, on_day, index, mirror):
    index.add("torch-2.7.0+cu126")
    index.add("torch-2.8.0+cu126")
    index.add("torch-2.9.0+cu126").write_bytes(b"damaged")
    on_day(0)
    page = index.root / "torch/index.html"
    page.write_text("")
    on_day(1)
    page.write_text(index.links["torch"][f"{wheel('2.7.0+cu126')}.whl"])
    site.table(mirror)
    on_day(2, "--package", "torch<2.7")
    assert site.column("withdrawn")[wheel("2.7.0+cu126")] == ""
    on_day(3)
    assert site.column("withdrawn")[wheel("2.8.0+cu126")] == "removed"
    assert advised(site) == [wheel("2.7.0+cu126")]
    assert "| pypi | complete" in site.text("table.md")


@pytest.mark.parametrize("flaw", ['<a href="torch-2.8', '<a href="http://[x/y">torch</a>'])
def test_a_flawed_page_gives_what_it_can_and_withdraws_nothing(site, on_day, index, flaw):
    index.add("torch-2.8.0+cu126")
    on_day(0)
    index.links.clear()
    index.add("torch-2.9.0+cu126")
    page = index.root / "torch/index.html"
    page.write_text(page.read_text() + flaw)
    on_day(1)
    assert list(site.column("withdrawn").values()) == ["", ""]
    assert "pypi has been failing" in site.text("table.md")


def test_a_hashless_wheel_that_is_replaced_by_a_damaged_one_loses_its_row(site, on_day, index):
    path = index.add("torch-2.8.0+cu126", hashed=False)
    on_day(0)
    whole = path.read_bytes()
    path.write_bytes(whole[:200])
    on_day(1)
    assert site.unscanned[wheel("2.8.0+cu126")].startswith("failed")
    path.write_bytes(whole)
    on_day(2)
    assert list(site.built_for.values()) == [AMPERE]


def test_a_mistyped_source_or_package_is_named_until_it_is_removed(site, on_day, channel, server):
    channel.add("pytorch-2.0-cuda118_py311_0.conda")
    forge = f'[sources.forge]\nchannel = "{server.url}/conda-forge"\n'
    mistakes = f'packages = ["pytorch", "fais"]\n[sources.typo]\nindex = "{server.url}/typo"\n'
    (site.root / "data/sources.toml").write_text(forge + mistakes)
    on_day(0)
    assert "(it lists nothing for fais)" in site.text("table.md")
    assert "typo has been failing" in site.text("table.md")
    (site.root / "data/sources.toml").write_text(forge)
    on_day(1)
    assert "Every source has been scanned completely" in site.text("table.md")


def test_a_survey_names_a_source_that_has_left_the_mirror(site, index, channel, mirror):
    index.add("torch-2.8.0+cu126")
    channel.add("pytorch-2.0-cuda118_py311_0.conda")
    site.table(mirror)
    index.root.rename(mirror / "elsewhere")
    site.run("survey", "--mirror", mirror, "--hand-over", "out")
    site.run("table", "--offline")
    assert site.text("table.md").count("(the mirror lacks it)") == 1


def test_a_survey_that_dies_does_not_pass_for_a_quiet_day(site, on_day, index, server, spawn):
    index.add("torch-2.8.0+cu126")
    on_day(0)
    index.add("torch-2.9.0+cu126")
    server.fail("/torch/", stall_after(10))
    survey = spawn("survey", "--dir", site.root, "--hand-over", "out")
    assert server.stalled.wait(30)
    survey.kill()
    site.run("merge", "out")
    assert "(the survey did not finish)" in site.text("table.md")


def test_a_mirror_withdraws_nothing(site, index, mirror):
    index.add("torch-2.8.0+cu126")
    site.table(mirror)
    index.links.clear()
    index.add("torch-2.9.0+cu126")
    site.table(mirror)
    assert set(site.column("withdrawn").values()) == {""}


def test_late_metadata_does_not_make_a_scanned_wheel_cpu_only(site, on_day, index, server):
    index.add("torch-2.8.0", requires=cuda_runtime("12.8.90", 'platform_system == "Windows"'))
    server.fail(".metadata", status(404), times=1)
    on_day(0)
    on_day(1)
    assert '"cpu_only": true' in (site.root / "data/selection/pypi.json").read_text()
    assert site.built_for == {wheel("2.8.0"): AMPERE}


def test_a_project_without_a_page_is_named_with_its_first_day(site, configure, on_day, index):
    index.add("torch-2.8.0+cu126")
    configure('"torch", "torchvison"')
    on_day(0)
    on_day(1)
    text = site.text("table.md")
    assert "failing since 1970-01-01 (it lists nothing for torchvison)" in text
    assert "scanned completely" not in text


@pytest.mark.parametrize("archs", [AMPERE, HOPPER])
def test_a_hash_that_appears_is_checked_cheaply(site, on_day, index, server, archs):
    index.add("torch-2.8.0+cu126", large(AMPERE), hashed=False)
    on_day(0)
    index.add("torch-2.8.0+cu126", large(archs))
    server.log.clear()
    on_day(1, "--budget", "0")
    assert list(site.built_for.values()) == ([AMPERE] if archs == AMPERE else [])
    assert server.sent(".whl") < 20_000
    on_day(2)
    server.log.clear()
    on_day(3)
    assert list(site.built_for.values()) == [archs]
    assert not [each for each in server.log if each.path.endswith(".whl")]


@pytest.mark.parametrize("code", [403, 404])
def test_a_refusing_file_host_is_given_up_and_range_is_used_afterwards(
    site, on_day, index, server, code
):
    for minor in range(14):
        index.add(f"torch-2.{minor}.0+cu126", large(AMPERE))
    server.fail(".whl", status(code))
    assert "the rest stay pending" in on_day(0, "--jobs", "1").err
    assert len({each.path for each in server.gets(".whl")}) == 6
    assert "pypi has been failing since 1970-01-01" in site.text("table.md")
    server.faults.clear()
    on_day(1)
    assert len(site.built_for) == 14
    assert server.sent(".whl") < 400000
    assert "failing" not in site.text("table.md")


def test_an_archive_that_stays_bad_is_fetched_ever_more_rarely(on_day, index, server):
    index.add("torch-2.8.0+cu126").write_bytes(b"damaged")
    tried = []
    for day in range(10):
        server.log.clear()
        on_day(day)
        tried += [day] if server.gets(".whl") else []
    assert tried == [0, 1, 2, 4, 8]
    assert "1 archive that keeps failing" in on_day(9).out
    assert "1 failed" in on_day(9, "--rescan").out


def test_an_unchanged_hashless_wheel_is_not_fetched_by_a_fresh_clone(site, on_day, index, server):
    server.ranges = False
    index.add("torch-2.8.0+cu126", hashed=False)
    on_day(0)
    (site.root / "data/cache").rename(site.root / "old-cache")
    server.log.clear()
    assert "1 reused" in on_day(1).out
    assert not server.gets(".whl")


def test_of_what_leaves_the_settings_only_rows_stay(site, configure, on_day, index, channel):
    configure('"torch", "xformers"', conda=True)
    index.add("torch-2.9.0+cu126")
    channel.add("pytorch-2.0-cuda118_py311_0.conda")
    index.add("xformers-1.0").write_bytes(b"damaged")
    on_day(0)
    index.add("torch-2.10.0+cu126")
    on_day(1, "--budget", "0")
    configure(conda=True)
    on_day(2, "--offline")
    assert list(site.unscanned) == [wheel("2.10.0+cu126")]
    configure("", conda=True)
    on_day(3)
    assert (len(site.built_for), site.unscanned) == (2, {})
    assert advised(site) == ["pytorch-2.0-cuda118_py311_0"]
    assert "| pypi | no longer scanned; 1 build kept |" in site.text("table.md")
    assert not (site.root / "data/cache/indexes/pypi").exists()
    assert not list(site.root.glob("data/failures/**/*.json"))


def test_a_new_architecture_gets_a_column(site, index, mirror):
    index.add("torch-9.0+cu1310", "sm_130")
    index.add("torch-8.0+cu128", "sm_88 sm_101 sm_120")
    site.table(mirror)
    native = {(r["release"], r["capability"]) for r in site.csv("support.csv") if r["via"]}
    assert ("9.0", "sm_130") in native
    assert "GB10</sub> | <sub>sm_130</sub>" in site.text("table.md")
    assert site.column("toolkit")[wheel("9.0+cu1310")] == "cuda13.10"


def test_a_variant_wheel_has_a_row_but_no_pip_command(site, index, mirror):
    index.add("torch-2.8.0", HOPPER, tag=f"cp311-cp311-{LINUX}-cu128")
    index.add("torch-2.8.0-1", AMPERE, tag=f"cp311-cp311-{LINUX}-null")
    site.table(mirror, "--strict")
    assert sorted(site.built_for.values()) == [AMPERE, HOPPER]
    assert not set(advised(site)) & set(site.built_for)


def test_a_json_index_may_give_a_size_of_zero(site, on_day, index):
    name = index.add("torch-2.8.0+cu126").name
    files = [{"filename": name, "url": name, "hashes": {}, "size": 0}]
    (index.root / "torch/index.html").write_text(json.dumps({"files": files}))
    on_day(0)
    assert list(site.built_for.values()) == [AMPERE]


def test_a_bounded_run_asks_for_little_metadata_and_gives_its_contact(
    configure, on_day, index, server, monkeypatch
):
    monkeypatch.setenv("ARCHMATRIX_CONTACT", "https://example.org/us\r\n")
    for minor in range(70):
        index.add(f"torch-2.{minor}.0")
    on_day(0, "--budget", "0")
    assert len(server.gets(".metadata")) == 60
    assert server.gets(f"{wheel('2.69.0')}.whl.metadata")
    on_day(1, "--budget", "0")
    assert len(server.gets(".metadata")) == 70
    assert server.log[0].headers["User-Agent"].endswith(" (+https://example.org/us)")


def test_an_archive_over_the_limit_is_refused_unread(site, cli, index, mirror):
    path = index.add("torch-2.8.0+cu126")
    os.truncate(path, 33 << 30)
    assert "over the limit" in site.table(mirror).out
    assert "over the limit" in cli("scan", path).err


def test_a_long_tar_header_is_refused(cli, tmp_path):
    path = tmp_path / "a-1-0.conda"
    path.write_bytes(conda_package(path.name, {"n" * 3_000_000: b""}).replace(b"info-x", b"info-y"))
    assert "the size of a tar header is over the limit" in cli("scan", path).err


def test_an_unreadable_records_folder_is_an_error_and_not_an_empty_table(site, index, mirror):
    index.add("torch-2.8.0+cu126")
    site.table(mirror)
    (site.root / "data/records").rename(site.root / "elsewhere")
    (site.root / "data/records").symlink_to(site.root / "unmounted")
    assert (site.run("table", "--offline").status, len(site.built_for)) == (2, 1)


@pytest.mark.parametrize("redirection", [">&- 2>&-", "2>&1 | true"])
def test_nobody_need_read_the_output(site, index, mirror, redirection):
    index.add("torch-2.8.0+cu126")
    command = f'set -o pipefail; "$0" -m archmatrix table --dir "$1" --mirror "$2" {redirection}'
    assert not subprocess.run(["bash", "-c", command, sys.executable, site.root, mirror]).returncode
    assert len(site.built_for) == 1


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_is_honoured_on_a_terminal(no_color):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "archmatrix", "check", "--archs", "8.0", "--gpu", "A100"]
    subprocess.run(command, stdout=theirs, env=os.environ | {"NO_COLOR": no_color}, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) == (not no_color)
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize("name", ["reports/table.csv", "data/summary/torch.json", "record"])
def test_a_run_with_nothing_new_still_leaves_no_stale_report(site, index, mirror, name):
    index.add("torch-2.8.0+cu126")
    site.table(mirror)
    site.table(mirror)
    path = site.records()[0] if name == "record" else site.root / name
    before = path.stat()
    path.write_text(path.read_text().replace("sm_86", "sm_89"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    site.table(mirror)
    right = "sm_80 sm_89" if name == "record" else AMPERE
    assert list(site.built_for.values()) == [right]
    assert (site.root / "data/summary/torch.json").read_text() == site.text("summary/torch.json")


def test_the_owner_is_told_when_every_archive_is_a_block_page(site, server, index, tmp_path):
    index.add("torch-2.8.0")
    server.fail(".whl", lambda handler: handler.reply(200, b"<html>blocked</html>"), times=-1)
    site.run("table", "--mirror", server.url, "--hand-over", tmp_path / "shard")
    site.run("summarize")
    ran = site.run("health", tmp_path / "shard")
    assert (ran.status, "nothing could be scanned" in ran.text) == (1, True)
