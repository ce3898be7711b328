"""Each fault ends with the right table, or with the build named and then healed by the next run."""

import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import responses
import zstandard

from archmatrix.runner import batch
from archmatrix.sources.http import client as http
from support.archives import AMPERE, HOPPER, conda_package, sha256, tar
from support.binaries import library
from support.server import drop_after, login_page, stall_after, status, trickle

pytestmark = pytest.mark.usefixtures("without_declared_builds")

HEALTHY, VICTIM = "pytorch-1.0-cuda100_py37_0", "pytorch-2.0-cuda118_py311_0"
# Whatever stops after the first library sees a whole package with other targets.
TWO_LIBRARIES = {
    "lib/liba.so": library(AMPERE, weight=8000),
    "lib/libb.so": library(HOPPER, weight=30_000),
}
RIGHT = {VICTIM: HOPPER, HEALTHY: AMPERE}


@pytest.fixture
def victim(channel):
    channel.add(f"{HEALTHY}.tar.bz2")
    return channel.add(f"{VICTIM}.conda", TWO_LIBRARIES)


def assert_named_then_healed(site, where, mend, cause):
    ran = site.table(where)
    assert site.built_for == {HEALTHY: AMPERE}
    assert cause in site.unscanned[VICTIM]
    assert f"failed: {VICTIM}" in ran.out
    mend()
    site.table(where, "--strict")
    assert (site.built_for, site.unscanned, site.archives()) == (RIGHT, {}, [])
    assert not list((site.root / "data").rglob("failures/**/*.json"))


def redirect_to_itself(handler):
    handler.reply(302, Location=handler.path)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (status(403), "403"),
        (status(404), "404"),
        (status(429, Retry_After="86400"), "429"),
        (status(503), "503"),
        (drop_after(0), "dropped"),
        (stall_after(0), "stalled"),
        (trickle, "trickle"),
        (redirect_to_itself, "loop"),
        (login_page, "the index says"),
    ],
)
def test_a_lasting_network_fault_costs_one_row(site, server, victim, monkeypatch, fault, cause):
    if cause in ("stalled", "trickle"):
        monkeypatch.setenv("ARCHMATRIX_TIMEOUT", "0.25")
    server.fail(victim.name, fault)

    def mend():
        server.faults.clear()
        monkeypatch.delenv("ARCHMATRIX_TIMEOUT", raising=False)

    assert_named_then_healed(site, server.url, mend, cause)
    assert len(server.gets(victim.name)) < 15


@pytest.mark.parametrize("fault", [status(429, Retry_After="1"), status(503), drop_after(0)])
def test_a_passing_fault_is_retried(site, server, victim, fault):
    server.fail(victim.name, fault, times=2)
    server.fail("forge/linux-64/repodata.json", fault, times=2)
    site.table(server.url, "--strict")
    assert site.built_for == RIGHT


def test_a_dropped_download_resumes_where_it_stopped(site, server, victim):
    server.fail(victim.name, drop_after(6000))
    site.table(server.url, "--strict")
    assert site.built_for == RIGHT
    assert server.sent(victim.name) == victim.stat().st_size


def test_an_expired_redirect_is_asked_for_again(site, server, victim):
    server.fail(victim.name, status(302, Location="/signed/expired"), times=1)
    server.fail("expired", status(403))
    site.table(server.url, "--strict")
    assert site.built_for == RIGHT


def test_a_lying_range_at_the_seam_starts_over(site, server, victim):
    server.fail(victim.name, drop_after(9000), times=1)
    server.fail(victim.name, lambda handler: handler.serve(shift=100))
    site.table(server.url, "--strict")
    assert site.built_for == RIGHT


@pytest.mark.parametrize("hashed", [True, False])
def test_a_file_replaced_during_a_resume_is_not_spliced(site, channel, server, victim, hashed):
    if not hashed:
        channel.add(victim.name, TWO_LIBRARIES, sha256=None, md5=None, size=None)
    earlier = conda_package(victim.name, {"lib/liba.so": library("sm_35 sm_37", weight=30_000)})
    server.fail(
        victim.name, lambda handler: handler.serve(earlier, ranges=False, cut=9000), times=1
    )
    site.table(server.url, "--strict")
    assert site.built_for == RIGHT


@pytest.mark.parametrize(
    "checks",
    [{}, {"sha256": None}, {"sha256": None, "md5": None, "size": None}],
    ids=["sha256", "md5", "no hash"],
)
@pytest.mark.parametrize("damage", ["flipped", "truncated", "swapped", "missing"])
@pytest.mark.parametrize("extension", ["conda", "tar.bz2"])
def test_a_bad_archive_costs_one_row(site, channel, mirror, extension, damage, checks):
    other = channel.add(f"{HEALTHY}.{extension}")
    path = channel.add(f"{VICTIM}.{extension}", TWO_LIBRARIES, **checks)
    good = path.read_bytes()
    bad = {
        "flipped": good[:20_000] + bytes([good[20_000] ^ 1]) + good[20_001:],
        "truncated": good[:11_000],
        "swapped": other.read_bytes(),
    }
    path.write_bytes(bad[damage]) if damage in bad else path.unlink()
    assert_named_then_healed(site, mirror, lambda: path.write_bytes(good), "failed")


@pytest.mark.parametrize("cut", ["library", "tar", "zstd"])
def test_damage_under_a_matching_hash_costs_one_row(site, channel, mirror, victim, cut):
    seam = len(tar({"lib/liba.so": TWO_LIBRARIES["lib/liba.so"]}).rstrip(b"\0")) // 512 * 512 + 512
    files = TWO_LIBRARIES | (
        {"lib/libb.so": TWO_LIBRARIES["lib/libb.so"][:20_000]} if cut == "library" else {}
    )
    compress = {
        "library": zstandard.compress,
        "tar": lambda data: zstandard.compress(data[:seam]),
        "zstd": lambda data: zstandard.compress(data)[:-900],
    }
    data = conda_package(victim.name, files, compress=compress[cut])
    channel.add(victim.name, size=len(data), sha256=sha256(data))
    victim.write_bytes(data)
    assert_named_then_healed(
        site, mirror, lambda: channel.add(victim.name, TWO_LIBRARIES), "truncated"
    )


@pytest.mark.parametrize(
    "fault",
    [
        login_page,
        lambda handler: handler.reply(200, handler.content()[:-1]),
        lambda handler: handler.reply(200, handler.content(), cut=50),
    ],
)
def test_a_bad_index_is_named_and_loses_nothing(site, server, victim, fault):
    site.table(server.url)
    before = site.stored()
    server.fail("forge/linux-64/repodata.json", fault)
    assert "warning: conda-forge: " in site.table(server.url).err
    assert site.stored() == before


def test_a_login_page_is_not_an_empty_wheel_index(site, server):
    server.fail("/", login_page)
    ran = site.run("table", "--index", f"{server.url}/pypi", "--strict")
    assert ran.status == 1
    assert "login page" in ran.err


@responses.activate
def test_a_failed_handshake_is_not_blamed_on_the_certificates(site):
    responses.get(
        "https://127.0.0.1/channel/linux-64/repodata.json.zst",
        body=http.requests.exceptions.SSLError("/t/s3cret"),
    )
    ran = site.run("fetch", "--channel", "https://127.0.0.1/channel", "--platform", "linux-64")
    assert "the TLS handshake failed" in ran.err
    assert "s3cret" not in ran.err


@pytest.mark.parametrize(
    "pattern", ["records/**/*.json", "selection/*.json", "summary.json", "cache/**/*.*"]
)
def test_a_truncated_stored_file_is_healed(site, server, victim, pattern):
    site.table(server.url)
    before = site.stored()
    for path in filter(Path.is_file, (site.root / "data").glob(pattern)):
        os.truncate(path, path.stat().st_size // 2)
    site.table(server.url)
    assert site.stored() == before


@pytest.mark.parametrize("stages", [["download"], ["download", "extract"]])
def test_truncated_archives_and_libraries_in_the_cache_are_fetched_again(
    site, server, victim, stages
):
    site.stages(server.url, "fetch", "select", *stages)
    for path in site.archives():
        if path.suffix != ".json":
            os.truncate(path, path.stat().st_size // 2)
    site.table(server.url, "--strict")
    assert site.built_for == RIGHT


def test_a_record_from_a_newer_release_is_neither_used_nor_overwritten(site, mirror, victim):
    site.table(mirror)
    site.records()[1].write_text('{"format": 99}')
    assert "newer archmatrix" in site.table(mirror, "--rescan").err
    assert "upgrade" in site.unscanned[VICTIM]
    assert site.records()[1].read_text() == '{"format": 99}'


def test_a_record_from_a_weaker_reader_is_rescanned_after_new_builds(site, channel, server, victim):
    site.table(server.url)
    record = site.records()[1]
    record.write_text(json.dumps(json.loads(record.read_text()) | {"reader": 0}))
    channel.add("pytorch-0.4-cuda90_py36_0.conda")
    assert "scanned pytorch-0.4" in site.table(server.url, "--budget", "1").err
    assert site.built_for[VICTIM] == HOPPER
    assert f"scanned {VICTIM}" in site.table(server.url).err


@pytest.mark.parametrize("deaths", [1, 2])
@pytest.mark.workers
def test_a_worker_that_dies_takes_no_other_along(
    site, mirror, victim, monkeypatch, tmp_path, deaths
):
    run_job = batch.run_job

    def dying(stages, job, on_bytes):
        if job.build.package == VICTIM and (count := len(list(tmp_path.glob("death*")))) < deaths:
            (tmp_path / f"death{count}").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return run_job(stages, job, on_bytes)

    monkeypatch.setattr(batch, "run_job", dying)
    if deaths == 2:
        assert_named_then_healed(site, mirror, lambda: None, "worker died")
    site.table(mirror, "--strict")
    assert site.built_for == RIGHT


# Sends the signal just before the nth time that any process of the run gives a file its name.
INTERRUPTING = """
import os, sys
from archmatrix.cli import run
log, nth, number = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def hook(event, arguments):
    if event == "os.rename":
        with open(log, "ab") as file:
            file.write(b".")
            file.flush()
            is_due = file.tell() == nth
        if is_due:
            os.killpg(0, number)
sys.addaudithook(hook)
del sys.argv[1:4]
run()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "nth", "number"),
    [
        *(("table", nth, signal.SIGKILL) for nth in (1, 5, 7, 9, 11, 12, 13, 17)),
        *(("table", nth, signal.SIGINT) for nth in (1, 7, 12, 17)),
        ("extract", 2, signal.SIGKILL),
        ("inspect", 2, signal.SIGKILL),
        ("inspect", 2, signal.SIGINT),
    ],
)
def test_stopped_in_any_stage_and_rerun_it_gives_the_same_bytes(
    site, server, victim, tmp_path, command, nth, number
):
    undisturbed = site.sibling("undisturbed")
    undisturbed.table(server.url)
    if command != "table":
        site.stages(server.url, "fetch", "select", "download")
    mirror = ["--mirror", server.url] if command == "table" else []
    arguments = [
        tmp_path / "renames",
        nth,
        int(number),
        command,
        "--dir",
        site.root,
        *mirror,
        "--source",
        "conda-forge",
    ]
    stopped = subprocess.run(
        [sys.executable, "-c", INTERRUPTING, *map(str, arguments)],
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert stopped.returncode == (130 if number == signal.SIGINT else -9)
    assert "Traceback" not in stopped.stderr
    site.table(server.url)
    assert site.stored() == undisturbed.stored()


INTERRUPTING_A_NEW_WORKER = """
import os, signal
from archmatrix.cli import run
os.register_at_fork(after_in_child=lambda: os.killpg(0, signal.SIGINT))
run()
"""


def test_ctrl_c_while_a_worker_starts_gives_no_traceback(site, server, victim):
    arguments = ["table", "--dir", site.root, "--mirror", server.url, "--source", "conda-forge"]
    stopped = subprocess.run(
        [sys.executable, "-c", INTERRUPTING_A_NEW_WORKER, *map(str, arguments)],
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    assert stopped.returncode == 130
    assert "Traceback" not in stopped.stderr


def test_a_killed_run_leaves_no_worker_and_its_download_is_resumed(site, server, victim, spawn):
    server.fail(victim.name, stall_after(20_000), times=1)
    process = spawn("table", "--dir", site.root, "--mirror", server.url)
    assert server.stalled.wait(20)
    while not any(path.stat().st_size > 10_000 for path in site.root.rglob("download.partial")):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.communicate(timeout=10)  # ends only once every process has closed its output
    site.table(server.url)
    assert site.built_for == RIGHT
    assert server.gets(victim.name)[-1].status == 206


def test_a_second_run_waits_for_the_first(site, server, victim, spawn):
    server.fail(victim.name, stall_after(100), times=1)
    first = spawn("table", "--dir", site.root, "--mirror", server.url)
    assert server.stalled.wait(20)
    second = spawn("table", "--dir", site.root, "--mirror", server.url)
    assert "waiting for another run" in second.stdout.readline()
    server.released.set()
    assert "0 scanned, 2 reused" in second.communicate()[0]
    assert (first.wait(), second.wait(), site.built_for) == (0, 0, RIGHT)


@pytest.mark.workers
def test_max_time_stops_cleanly_with_the_work_saved(site, server, victim):
    server.fail(victim.name, stall_after(100), times=1)
    ran = site.table(server.url, "--max-time", "2s")
    assert "the time is up" in ran.err
    assert site.unscanned[VICTIM] == "pending: not scanned yet"
    site.table(server.url)
    assert site.built_for == RIGHT


def test_a_disk_too_full_for_an_archive_costs_one_row(site, channel, server, spawn):
    channel.add(f"{HEALTHY}.tar.bz2")
    channel.add(f"{VICTIM}.conda", {"lib/libb.so": library(HOPPER, weight=600_000)})
    process = spawn(
        "table",
        "--dir",
        site.root,
        "--mirror",
        server.url,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert "File too large" in process.communicate()[0]
    assert (process.returncode, site.built_for, site.archives()) == (0, {HEALTHY: AMPERE}, [])
    site.table(server.url)
    assert site.built_for == RIGHT


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.workers
def test_a_full_or_read_only_folder_is_an_error_that_loses_nothing(
    site, channel, mirror, victim, monkeypatch, code
):
    site.table(mirror)
    before = site.stored()
    channel.add("pytorch-3.0-cuda130_py311_0.conda")

    def refuse(descriptor):
        raise OSError(code, os.strerror(code))

    # Permission bits would not stop a test that runs as root.
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", refuse)
        ran = site.run("table", "--mirror", mirror)
    assert ran.status == 2
    assert os.strerror(code) in ran.err
    assert str(site.root) in ran.err
    assert site.stored() == before
    site.table(mirror)
    assert len(site.built_for) == 3


def test_the_cache_is_safe_to_delete(site, mirror, victim):
    site.table(mirror)
    before = site.stored()
    shutil.rmtree(site.root / "data/cache")
    site.table(mirror, "--offline")
    assert site.stored() == before


def test_a_dead_file_host_is_given_up_on(site, channel, server):
    for minor in range(12):
        channel.add(f"pytorch-2.{minor}-cuda118_py311_0.conda")
    server.fail(".conda", status(503))
    ran = site.table(server.url, "--jobs", "1")
    assert "6 pending, 6 failed" in ran.out
    assert "run the same command again" in ran.out  # a larger budget would not help
    server.faults.clear()
    assert "12 scanned" in site.table(server.url).out


def test_a_failed_archive_does_not_stop_the_later_stages(site, mirror, victim):
    victim.unlink()
    site.table(mirror)
    assert [site.run(stage).status for stage in ("download", "extract", "inspect")] == [0, 0, 0]


@pytest.mark.parametrize("odd", [{"build": None}, {"depends": [None]}, {"size": "large"}])
def test_one_odd_record_costs_only_itself(site, channel, mirror, victim, odd):
    channel.indexes["linux-64"]["packages.conda"][victim.name].update(odd)
    channel.write()
    assert "skipped 1 record" in site.table(mirror).err
    assert site.built_for == {HEALTHY: AMPERE}


@pytest.mark.parametrize(
    ("option", "page"),
    [("--index", b"<h1>Blocked</h1>"), ("--channel", b'{"error": "unauthorized"}')],
)
def test_a_block_page_is_not_a_completely_scanned_source(site, server, option, page):
    server.fail("", lambda handler: handler.reply(200, page))
    assert site.run("table", option, f"{server.url}/x", "--strict").status == 1
    assert "| complete" not in site.text("table.md")
