"""Tests that need other programs or real packages. Under REQUIRE_TOOLS=1 none may be missing."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

_AT_THE_START = dict(os.environ)


@pytest.fixture(autouse=True)
def bundled_data():
    """These tests run on the project's own data, and not on the frozen records."""


@pytest.fixture(autouse=True)
def workers():
    """And they scan in real worker processes."""


@pytest.fixture
def installing():
    """The variables as they were before the tests closed the network, so that pip can install."""
    return dict(_AT_THE_START)


@pytest.fixture
def program():
    def find(*names):
        found = next(filter(None, map(shutil.which, names)), None)
        if not found:
            (pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip)(f"needs {names[0]}")
        return found

    return find


@pytest.fixture
def corpus():
    """A mirror of real packages, with conda-forge/ and pypi/ in it."""
    if not os.environ.get("CORPUS"):
        pytest.skip("needs CORPUS=DIR")
    return Path(os.environ["CORPUS"])


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def service():
    started = []

    def start(*command, port=None):
        started.append(subprocess.Popen(list(map(str, command))))
        for _ in range(600 if port else 0):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        return started[-1]

    yield start
    for process in reversed(started):
        process.terminate()
        process.wait()
