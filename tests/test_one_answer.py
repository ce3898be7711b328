"""Every command is asked about the same packages, and all must give one verdict and one remedy."""

import sys
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pytest

from archmatrix.model.platforms import local_platform
from support.archives import AMPERE, HOPPER, LINUX, cuda_runtime, sha256
from support.binaries import REAL, library

pytestmark = pytest.mark.skipif(local_platform() != "linux-64", reason="the wheels are for it")
PYTHON = f"cp3{sys.version_info.minor}"
CUBIN = (REAL / "sm_90.13.cubin").read_bytes()
HOST = (REAL / "host.so").read_bytes()


class Case(NamedTuple):
    release: str
    files: dict
    built_for: str
    gpu: str
    verdict: str
    runs: bool
    requires: tuple = ()
    driver: str = "535"


def kernels(code):
    return {"pkg/libkernels.so": library(code)}


CASES = {
    "it runs": Case("torch-2.8.0+cu126", kernels(AMPERE), AMPERE, "A100", "native", True),
    "no code": Case("torch-2.8.0+cu126", kernels(AMPERE), AMPERE, "T4", "no", False),
    "by JIT": Case("ext-1", kernels(HOPPER), HOPPER, "B200", "jit", True, driver="580"),
    "toolkit in a requirement": Case(
        "ext-1", kernels(AMPERE), AMPERE, "A100", "old-driver", False, cuda_runtime("13.0.48")
    ),
    "toolkit in the version": Case(
        "ext-1+cu130", kernels(AMPERE), AMPERE, "A100", "old-driver", False
    ),
    "toolkit in a vendor's name": Case(
        "nvidia_cudnn_cu13-9.15",
        {"nvidia/libcudnn_ops.so.9": library(AMPERE)},
        *(AMPERE, "A100", "old-driver", False),
    ),
    "toolkit in the name": Case(
        "faiss_gpu_cu12-1.12", kernels(AMPERE), AMPERE, "A100", "old-driver", False, driver="470"
    ),
    "only cubins": Case(
        "gemms-1", {"gemms/a.cubin": CUBIN}, "sm_90", "H100", "native", True, driver="580"
    ),
    "cubins beside a host library": Case(
        "gemms-1", {"gemms/a.cubin": CUBIN, "gemms/_C.so": HOST}, "sm_90", "T4", "no", False
    ),
    "only a vendor's library": Case(
        "tensorrt_cu12_libs-10.9",
        {"tensorrt_libs/libnvinfer.so.10": library(AMPERE)},
        *(AMPERE, "A100", "native", True),
    ),
    "its cuDNN has dropped the card": Case(
        "torch-2.9.0+cu126",
        kernels("sm_60 sm_70"),
        *("sm_60 sm_70", "V100", "native", False),
        requires=["nvidia-cudnn-cu12==9.13.0.50"],
    ),
}


def project_of(wheels, server):
    """A lock file that names these wheels, and nothing that they require."""
    packages = [
        f"[[packages]]\nname = '{path.parent.name}'\n[[packages.wheels]]\n"
        f"url = '{server.url}/pypi/{path.parent.name}/{quote(path.name)}'\n"
        f"hashes.sha256 = '{sha256(path.read_bytes())}'\n"
        for path in wheels
    ]
    Path("pylock.toml").write_text("lock-version = '1.0'\ncreated-by = 'x'\n" + "".join(packages))
    return "pylock.toml"


@pytest.fixture
def publish(index):
    return lambda release, files, requires=(): index.add(
        release, files, requires, f"{PYTHON}-{PYTHON}-{LINUX}"
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_command_gives_the_same_answer(site, publish, server, env, cli, case):
    name = case.release.partition("-")[0].replace("_", "-")
    path = publish(case.release, case.files, case.requires)
    env.unpack(path)
    machine = "--gpu", case.gpu, "--driver", case.driver, "--json"
    required = [publish(line.replace("-", "_").replace("==", "-"), {}) for line in pins(case)]
    lock = project_of([path, *required], server)
    before_a_scan = site.run("check", lock, *machine)
    site.table(server.url, "--package", name)
    after_a_scan = site.run("check", lock, *machine)

    scan = cli("scan", "--json", path)
    check = cli("check", path, *machine)
    which = site.run("which", name, "--source", "pypi", "--all", *machine)
    doctor = site.run("doctor", "--env", env.root, *machine)
    (installed,) = doctor.json["packages"]

    lists = [scan.json[0]["built_for"], installed["built_for"]]
    assert [*map(" ".join, lists), *site.built_for.values()] == [case.built_for] * 3
    verdicts = [check.json[0], which.json[0]["verdicts"][0], installed["verdicts"][0]]
    verdicts += [ran.json[0]["packages"][0] for ran in (before_a_scan, after_a_scan)]
    assert [each["verdict"] for each in verdicts] == [case.verdict] * 5
    assert [each["notes"] for each in verdicts] == [verdicts[0]["notes"]] * 5
    commands = check, which, doctor, before_a_scan, after_a_scan
    assert [ran.status for ran in commands] == [int(not case.runs)] * 5


def pins(case):
    return [line.partition(";")[0].strip() for line in case.requires]


def test_every_command_advises_the_same_build(site, publish, server, env):
    publish("torch-2.7.0+cu126", kernels("sm_70 sm_80"))
    publish("torch-2.8.0+cu126", kernels("sm_70 sm_80"))
    installed = publish("torch-2.8.0+cu128", kernels(AMPERE))
    env.unpack(installed)
    site.table(server.url)
    for asking in (
        ("which", "torch==2.8.0", "--source", "pypi"),
        ("doctor", "--env", env.root),
        ("check", project_of([installed], server)),
    ):
        assert "torch==2.8.0+cu126" in site.run(*asking, "--gpu", "V100").out
