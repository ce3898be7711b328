"""Every command is asked about the same packages, and all must give one verdict and one remedy."""

import re
import shutil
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
    "a library for one feature, alone": Case(
        "nvidia_cusparselt_cu12-0.7",
        {"nvidia/libcusparseLt.so.0": library(AMPERE)},
        *(AMPERE, "V100", "no", False),
    ),
    "a library for one feature, which runs": Case(
        "nvidia_cusparselt_cu12-0.7",
        {"nvidia/libcusparseLt.so.0": library(AMPERE)},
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


@pytest.mark.workers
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


@pytest.mark.parametrize(("gpu", "verdict"), [("V100", "no"), ("A100", "unknown")])
def test_a_bundled_library_alone_never_passes(site, publish, server, env, gpu, verdict):
    path = publish("speech-1", {"speech/_C.so": HOST, "speech.libs/libcudnn.so.9": library(AMPERE)})
    env.unpack(path)
    project = "check", project_of([path], server), "--json", "--gpu", gpu
    answers = [site.run(*project), site.run("check", path, "--json", "--gpu", gpu)]
    site.table(server.url, "--package", "speech")
    shutil.rmtree(".cache")
    answers.append(site.run(*project))
    assert [(ran.status, ran.json[0]["verdict"]) for ran in answers] == [(1, verdict)] * 3
    doctor = site.run("doctor", "--env", env.root, "--json", "--gpu", gpu)
    assert (doctor.status, doctor.json["packages"][0]["verdict"]) == (1, verdict)
    (problem,) = doctor.json["problems"]
    assert problem["problem"].startswith("speech 1 ")
    assert site.run("which", "speech", "--gpu", gpu).status == 1


def test_an_advised_install_passes_check_and_doctor(site, publish, server, env):
    wheels = {
        "torch": publish("torch-2.8.0+cu126", kernels("sm_70 sm_80")),
        "torchvision": publish("torchvision-0.23.0+cu126", vision(AMPERE), ["torch==2.8.0"]),
    }
    site.table(server.url)
    for gpu, expected in ("V100", ["torch"]), ("A100", ["torch", "torchvision"]):
        (best,) = site.run("which", "--json", "--source", "pypi", "--gpu", gpu).json
        assert re.findall(r" (\w+)==", best["install"]) == expected
        for name in expected:
            env.unpack(wheels[name])
        lock = project_of([wheels[name] for name in expected], server)
        assert site.run("check", lock, "--gpu", gpu).status == 0
        assert site.run("doctor", "--env", env.root, "--gpu", gpu).status == 0


def vision(code):
    return {"torchvision/_C.so": library(code)}


@pytest.fixture
def remedies(site, server, env):
    """Installs and locks the wheels. Returns what `check` advises, if `doctor` says the same."""

    def ask(wheels, gpus):
        for wheel in wheels:
            env.unpack(wheel)
        entries = site.run("check", project_of(wheels, server), "--json", "--gpu", gpus).json
        by_check = list(dict.fromkeys(line for entry in entries for line in entry["mends"]))
        problems = site.run("doctor", "--env", env.root, "--json", "--gpu", gpus).json["problems"]
        by_doctor = [line for each in problems for line in each["way_out"] if line[0] != " "]
        assert sorted(by_check) == sorted(by_doctor)
        return by_check

    return ask


@pytest.mark.parametrize(
    ("its_torch", "remedy"),
    [
        ("2.11.0", "Use xformers==0.0.30 from PyPI."),
        ("2.10.0", "Use xformers==0.0.30 and torch==2.10.0+cu126 from PyPI."),
    ],
)
def test_an_older_extension_that_has_the_card(site, publish, server, remedies, its_torch, remedy):
    publish("torch-2.10.0+cu126", kernels("sm_70 sm_80"))
    torch = publish("torch-2.11.0+cu126", kernels("sm_70 sm_80"))
    publish("xformers-0.0.30", {"x/_C.so": library("sm_70 sm_80")}, [f"torch=={its_torch}"])
    newer = publish("xformers-0.0.32", {"x/_C.so": library(AMPERE)}, ["torch==2.11.0"])
    site.table(server.url, "--package", "torch", "--package", "xformers")
    assert remedies([torch, newer], "V100") == [remedy]


def test_no_rebuild_is_advised_for_a_card_that_the_source_does_not_support(publish, remedies, site):
    torch = publish("torch-2.8.0+cu126", kernels("sm_75 sm_80"))
    attention = publish("flash_attn-2.8", {"flash_attn_2_cuda.so": library(AMPERE)})
    refusal = "flash-attn supports no card below sm_80, so rebuilding it would not help."
    assert remedies([torch, attention], "T4") == [refusal]
    assert site.run("which", "flash-attn", "--gpu", "T4").out.startswith(refusal)


@pytest.mark.parametrize(
    ("spec", "gpus", "expected"),
    [
        (
            "torch==2.0.1",
            "H100,MI300X",
            ["For H100, use torch==2.1", "MI300X, use torch==2.6.0+rocm"],
        ),
        (
            "torch==2.11.0",
            "V100@535,V100@590",
            [
                "535, use torch==2.11.0+cu126",
                "590, go back to driver R580 and use torch==2.11.0+cu126",
            ],
        ),
    ],
)
def test_each_machine_that_has_a_remedy_gets_it(cli, spec, gpus, expected):
    entries = cli("check", spec, "--offline", "--python=3.11", "--json", "--gpu", gpus).json
    for entry, remedy in zip(entries, expected, strict=True):
        assert remedy in entry["mends"][0]


def test_one_scanned_release_does_not_speak_for_the_others(cli):
    first_line = cli("which", "xformers", "--gpu", "V100").out.splitlines()[0]
    assert "only one of its releases (0.0.32.post2) has been scanned" in first_line
    assert "archmatrix check xformers==VERSION" in first_line


@pytest.mark.parametrize(
    ("cuda", "note"),
    [("12.8", "the card needs driver 570 or newer"), ("13.0", "CUDA 13.0 needs driver 580.65.06")],
)
def test_the_driver_named_is_the_higher_of_the_toolkits_and_the_cards(cli, cuda, note):
    (entry,) = cli("check", "--archs=12.0", "--cuda", cuda, "--gpu", "RTX 5090", "--json").json
    assert [each.startswith(note) for each in entry["notes"]] == [True]


def test_a_package_whose_only_gpu_library_was_deleted_is_a_problem(site, env):
    env.install_torch()
    env.install("ops-1", {"ops/_C.so": library(HOPPER)})
    (env.site_packages / "ops/_C.so").unlink()
    ran = site.run("doctor", "--env", env.root, "--json", "--gpu", "H100")
    assert (ran.status, [each["problem"] for each in ran.json["problems"]]) == (
        *(1, ["ops 1 is no longer whole"]),
    )


def test_like_machines_are_judged_and_shown_together(cli, site, env):
    gpus, drivers = ("P100", "V100", "T4", "A100", "H100", "B200"), ("470", "535", "570", "580")
    machines = [(f"node{n}", gpus[n % 6], drivers[n // 6 % 4]) for n in range(2000)]
    table = "[[machine]]\nname = '{}'\ngpu = '{}'\ndriver = '{}'\n"
    Path("fleet.toml").write_text("".join(table.format(*each) for each in machines))
    env.install_torch()
    check = "check", "torch==2.8.0", "--offline", "--python", "3.11"
    for command in check, ("which",), ("doctor", "--env", env.root):
        lines = cli(*command, "--fleet", "fleet.toml").out.splitlines()
        assert len(lines) < 120
        assert max(map(len, lines)) < 600
    entries = cli(*check, "--fleet", "fleet.toml", "--json").json
    assert [(each["machine"], each["driver"]) for each in entries] == [m[::2] for m in machines]


def waive(package):
    waiver = (
        f"[[tool.archmatrix.waiver]]\npackage = '{package}'\ngpu = 'V100'\nreason = 'soon gone'"
    )
    Path("pyproject.toml").write_text(waiver)


def test_a_waiver_hides_nothing_but_its_own_package(site, publish, server):
    torch = publish("torch-2.8.0+cu128", kernels(AMPERE))
    waive("torch")
    assert site.run("check", project_of([torch], server), "--gpu", "V100").status == 0
    on_cpu = publish("torchvision-0.23.0+cpu", {})
    assert site.run("check", project_of([torch, on_cpu], server), "--gpu", "V100").status == 1
    lock = project_of([torch, gone := publish("gone-1", {})], server)
    gone.unlink()
    assert site.run("check", lock, "--gpu", "V100", "--strict").status == 1


def test_a_failure_through_a_requirement_can_be_waived(site, publish, server):
    torch = publish("torch-2.8.0+cu126", kernels("sm_70 sm_80"), ["nvidia-cudnn-cu12==9.13"])
    cudnn = publish("nvidia_cudnn_cu12-9.13", {"nvidia/libcudnn.so.9": library(AMPERE)})
    waive("torch")
    out = site.run("check", project_of([torch, cudnn], server), "--gpu", "V100").out
    assert re.findall(r"(\S+) \S+ fails on", out) == ["nvidia-cudnn-cu12"]


def test_a_waiver_excuses_require_for_its_own_package_only(site, publish, server):
    torch = publish("torch-2.8.0+cu126", kernels("sm_60 compute_60"))
    other = publish("ops-1.0", {"ops/_C.so": library("sm_60 compute_60")})
    waive("torch")
    asking = "--gpu", "V100", "--require", "native"
    assert site.run("check", project_of([torch], server), *asking).status == 0
    assert site.run("check", project_of([torch, other], server), *asking).status == 1


def test_a_later_remedy_keeps_the_torch_that_an_earlier_one_advises(
    site, publish, server, remedies
):
    for release in "2.7.0", "2.8.0":
        publish(f"torch-{release}+cu126", kernels("sm_70 sm_80"))
    publish("xformers-0.0.30", {"x/_C.so": library("sm_70 sm_80")}, ["torch==2.7.0"])
    torch = publish("torch-2.8.0+cu128", kernels(AMPERE))
    newer = publish("xformers-0.0.32", {"x/_C.so": library(AMPERE)}, ["torch==2.8.0"])
    site.table(server.url, "--package", "torch", "--package", "xformers")
    advised = " ".join(remedies([torch, newer], "V100"))
    assert (re.findall(r"torch==([\w.+]+)", advised), "build xformers" in advised) == (
        *(["2.8.0+cu126"], True),
    )


def test_a_remedy_that_changes_torch_brings_its_torchvision(site, publish, server, remedies):
    both = "sm_70 sm_80"
    publish("torch-2.10.0+cu126", kernels(both))
    publish("torchvision-0.25.0+cu126", vision(both), ["torch==2.10.0"])
    publish("xformers-0.0.30", {"x/_C.so": library(both)}, ["torch==2.10.0"])
    installed = [
        publish("torch-2.11.0+cu126", kernels(both)),
        publish("torchvision-0.26.0+cu126", vision(both), ["torch==2.11.0"]),
        publish("xformers-0.0.32", {"x/_C.so": library(AMPERE)}, ["torch==2.11.0"]),
    ]
    site.table(server.url, *(f"--package={name}" for name in ("torch", "torchvision", "xformers")))
    assert remedies(installed, "V100") == [
        "Use xformers==0.0.30, torch==2.10.0+cu126 and torchvision==0.25.0+cu126 from PyPI."
    ]


def test_a_remedy_names_the_package_whose_pin_it_breaks(site, publish, server, remedies):
    publish("liba-1", kernels("sm_70 sm_80"))
    app = publish("app-1", {"app/_C.so": library("sm_70 sm_80")}, ["liba==2"])
    liba = publish("liba-2", kernels(AMPERE))
    site.table(server.url, "--package", "liba")
    (remedy,) = remedies([app, liba], "V100")
    assert remedy.startswith("Use liba==1 from PyPI. Your app will not match")


def test_a_new_driver_is_not_said_to_cure_a_companion_that_lacks_the_card(site, publish, env):
    env.unpack(publish("torch-2.9.0+cu130", kernels("sm_90 sm_120")))
    env.unpack(publish("torchvision-0.24.0+cu130", vision(AMPERE)))
    ran = site.run("doctor", "--env", env.root, "--json", "--gpu", "RTX 5090@535")
    assert [each["problem"].split()[0] for each in ran.json["problems"]] == ["torch", "torchvision"]
