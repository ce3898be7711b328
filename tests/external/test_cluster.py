"""A real Dask scheduler with two workers."""

import sys
import time

import pytest
from distributed import Client

from support.archives import LINUX
from support.server import stall_after

DASK = (sys.executable, "-m", "dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def mid_run(site, channel, index, server, service, port, spawn):
    """A run whose two workers are both stuck in a download, with the scheduler and a worker."""
    for minor in range(6):
        channel.add(f"pytorch-2.{minor}.0-cuda126_py311_0.conda", f"sm_{80 + minor} sm_90")
        index.add(f"torch-2.{minor}.0+cu126", f"sm_{70 + minor} sm_90")
    address = f"tcp://127.0.0.1:{port}"
    scheduler = service(*DASK, "scheduler", "--port", port, *LOOPBACK, port=port)
    workers = [
        service(*DASK, "worker", address, "--no-nanny", "--nthreads", 1, *LOOPBACK)
        for _ in range(2)
    ]
    with Client(address) as client:
        client.wait_for_workers(2)
    server.fail("2.4.0-cuda126_py311_0.conda", stall_after(100), times=1)
    server.fail(f"2.4.0+cu126-cp311-cp311-{LINUX}.whl", stall_after(100), times=1)
    run = spawn("table", "--dir", site.root, "--mirror", server.url, "--scheduler", address)
    while sum(fault[2] for fault in server.faults):
        assert run.poll() is None, run.stdout.read()
        time.sleep(0.05)
    return run, scheduler, workers[0]


def test_with_a_worker_killed_the_records_equal_a_local_runs(site, server, mid_run):
    run, _, worker = mid_run
    worker.kill()
    server.released.set()
    assert "12 scanned, 0 reused, 0 pending, 0 failed" in run.communicate(timeout=120)[0]
    local = site.sibling("local")
    local.table(server.url)
    assert site.stored() == local.stored()


def test_with_the_scheduler_killed_the_reports_are_still_written(site, server, mid_run):
    run, scheduler, _ = mid_run
    scheduler.kill()
    output = run.communicate(timeout=120)[0]
    server.released.set()
    assert run.returncode == 0
    assert "scheduler was lost" in output
    assert "run the same command again" in output
    assert "Traceback" not in output
    assert len(site.built_for) + len(site.unscanned) == 12
    assert site.built_for
