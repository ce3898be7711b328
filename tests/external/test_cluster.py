"""A real Dask scheduler with two workers."""

import sys
import time

from distributed import Client

from support.archives import LINUX
from support.server import stall_after

DASK = (sys.executable, "-m", "dask")


def test_with_a_worker_killed_mid_run_the_records_equal_a_local_runs(
    site, channel, index, server, service, port, spawn
):
    for minor in range(6):
        channel.add(f"pytorch-2.{minor}.0-cuda126_py311_0.conda", f"sm_{80 + minor} sm_90")
        index.add(f"torch-2.{minor}.0+cu126", f"sm_{70 + minor} sm_90")
    local = site.sibling("local")
    local.table(server.url)

    address = f"tcp://127.0.0.1:{port}"
    loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    service(*DASK, "scheduler", "--port", port, *loopback, port=port)
    options = ("--no-nanny", "--nthreads", 1, *loopback)
    workers = {name: service(*DASK, "worker", address, "--name", name, *options) for name in "ab"}
    with Client(address) as client:
        client.wait_for_workers(2)
        server.fail("2.4.0-cuda126_py311_0.conda", stall_after(100), times=1)
        server.fail(f"2.4.0+cu126-cp311-cp311-{LINUX}.whl", stall_after(100), times=1)
        run = spawn("table", "--dir", site.root, "--mirror", server.url, "--scheduler", address)
        # Once both are stuck in a download, whichever is killed takes a job with it.
        while sum(fault[2] for fault in server.faults):
            assert run.poll() is None, run.stdout.read()
            time.sleep(0.05)
        workers["a"].kill()
        server.released.set()
        assert "12 scanned, 0 reused, 0 pending, 0 failed" in run.communicate(timeout=120)[0]
    assert site.stored() == local.stored()
