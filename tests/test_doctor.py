"""`archmatrix doctor`, on real virtual environments with small packages in them."""

import json
import os
import shutil
import sys
from functools import partial

import pytest

from archmatrix.inputs.installed import loader, measuring
from archmatrix.measure import trees
from archmatrix.model.platforms import local_platform
from support.archives import AMPERE, HOPPER, LINUX, cuda_runtime
from support.binaries import REAL, library

pytestmark = pytest.mark.skipif(local_platform() != "linux-64", reason="the advice is for linux-64")
PYTHON = f"cp3{sys.version_info.minor}"
FAKE_TORCH = """
import os, sys, time, types
__version__ = "2.8.0"
class Tensor:
    def __init__(self, value): self.value = value
    def __mul__(self, factor): return Tensor(self.value * factor)
    def sum(self): return self
    def item(self): return self.value
def ones(size, device):
    if device == "cuda:1":
        {on_second_gpu}
    return Tensor(size)
def all_reduce(tensors):
    for tensor in tensors: tensor.value *= len(tensors)
cuda = sys.modules["torch.cuda"] = types.ModuleType("torch.cuda")
cuda.is_available, cuda.device_count = lambda: True, lambda: 2
cuda.get_device_name = "GPU {{}}".format
cuda.nccl = types.SimpleNamespace(is_available=lambda tensors: True, all_reduce=all_reduce)
"""


@pytest.fixture
def doctor(site, env):
    return lambda *arguments: site.run("doctor", "--env", env.root, *arguments)


def verdicts(ran):
    return {package["name"]: package["verdict"] for package in ran.json["packages"]}


def test_a_healthy_environment_and_its_bug_report(doctor, env, monkeypatch, tmp_path):
    env.install_torch()
    env.install("numpy-2.1.0", {"numpy/_core.so": (REAL / "host.so").read_bytes()})
    env.install(
        "nvidia_cusparselt_cu12-0.7", {"nvidia/libcusparseLt.so.0": library("sm_100 sm_120")}
    )
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    ran = doctor("--gpu", "H100")
    assert ran.status == 0
    assert not list(env.root.rglob("*.imported"))
    for expected in (
        "(from --env)",
        "No problems found",
        "invalid: it has no bin/nvcc",
        "CUDA 12.8, debug: no",
        "2.1.0 (pip",
        "only special features",
    ):
        assert expected in ran.out


def test_torch_can_be_fine_while_an_extension_fails(doctor, env):
    env.install_torch()
    env.install("flash_attn-2.7", {"flash_attn_2_cuda.so": library(AMPERE)})
    ran = doctor("--json", "--gpu", "A100", "--gpu", "H100")
    assert (ran.status, verdicts(ran)) == (1, {"torch": "native", "flash-attn": "no"})
    assert [each["verdict"] for each in ran.json["packages"][1]["libraries"][0]["verdicts"]] == [
        "native",
        "no",
    ]
    assert 'TORCH_CUDA_ARCH_LIST="8.0;9.0"' in ran.json["problems"][0]["way_out"][1]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_way_out_keeps_the_release_the_python_and_the_installer(
    site, doctor, env, index, mirror, installer
):
    for release, python in (
        ("2.8.0+cu126", PYTHON),
        ("2.9.0+cu126", PYTHON),
        ("2.8.0+cu129", "cp39"),
    ):
        index.add(f"torch-{release}", "sm_60 sm_70", tag=f"{python}-{python}-{LINUX}")
    site.table(mirror)
    (env.install_torch() / "INSTALLER").write_text(installer)
    ran = doctor("--gpu", "GTX 1080")
    assert ran.status == 1
    assert ran.out.index("fails on GeForce GTX 1080") < ran.out.index("For a bug report")
    assert (
        f"{'uv' if installer == 'uv' else f'{env.root}/bin/python -m'} "
        "pip install torch==2.8.0+cu126" in ran.out
    )


def test_a_cpu_only_torch_beside_a_gpu(doctor, env):
    env.install_torch(None, "None")
    ran = doctor("--gpu", "H100")
    assert ran.status == 1
    assert "is a CPU-only build" in ran.out


def test_torch_and_torchvision_from_different_cuda_versions(doctor, env):
    env.install_torch()
    files = {"torchvision/_C.so": library(HOPPER), "torchvision/version.py": b"cuda = '12.6'"}
    env.install("torchvision-0.23.0", files)
    ran = doctor("--gpu", "H100")
    assert (ran.status, ran.out.count("CUDA 12.8 and torchvision with CUDA 12.6")) == (1, 1)


def test_finding_nothing_is_not_health(doctor):
    ran = doctor("--gpu", "H100")
    assert ran.status == 1
    assert "nothing was checked" in ran.out


def test_editable_unowned_and_damaged_libraries(doctor, env, tmp_path):
    project = tmp_path / "project"
    for place, code in {"ops/_C.so": HOPPER, "build/lib/ops/_C.so": "sm_35 sm_37"}.items():
        (project / place).parent.mkdir(parents=True)
        (project / place).write_bytes(library(code, weight=9000 * place.startswith("build")))
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    (env.install("ops-0.1", {}) / "direct_url.json").write_text(json.dumps(origin))
    (env.site_packages / "copied.so").write_bytes(library(AMPERE))
    env.install("cut-1", {"cut/k.so": library(HOPPER)[:500]}, cuda_runtime("12.8.90"))
    assert verdicts(doctor("--json", "--gpu", "H100")) == {
        "ops": "native",
        "copied": "no",
        "cut": "unknown",
    }


def test_a_conda_prefix_names_libtorch_and_gives_a_conda_command(
    site, env, channel, mirror, monkeypatch
):
    channel.add(f"pytorch-2.5.1-cuda118_py{PYTHON[2:]}_0.conda", "sm_60 sm_70")
    site.table(mirror)
    (env.root / "conda-meta").mkdir()
    (env.root / "lib/libtorch_cuda.so").write_bytes(library(HOPPER))
    (env.site_packages / "libtorch_cuda.so").symlink_to(env.root / "lib/libtorch_cuda.so")
    link = str((env.site_packages / "libtorch_cuda.so").relative_to(env.root))
    for name, file in {"libtorch": "lib/libtorch_cuda.so", "pytorch": link}.items():
        record = {"name": name, "version": "2.5.1", "build": "cuda126_0", "files": [file]}
        (env.root / f"conda-meta/{name}.json").write_text(json.dumps(record))
    monkeypatch.setenv("CONDA_PREFIX", str(env.root))
    ran = site.run("doctor", "--json", "--gpu", "P100")
    assert (verdicts(ran), ran.json["system"]["chosen_by"]) == ({"libtorch": "no"}, "CONDA_PREFIX")
    assert (
        "conda install -c conda-forge pytorch=2.5.1=cuda118"
        in ran.json["problems"][0]["way_out"][1]
    )


def test_an_environment_whose_python_is_gone_is_still_read(doctor, env):
    env.install_torch()
    for interpreter in env.root.glob("bin/python*"):
        interpreter.unlink()
    ran = doctor("--json", "--gpu", "H100")
    assert (ran.status, verdicts(ran)) == (1, {"torch": "native"})


@pytest.mark.parametrize(
    ("on_second_gpu", "last_step", "detail"),
    [
        ("pass", "NCCL", "all_reduce over 2 GPUs"),
        (
            "raise RuntimeError('no kernel image is available')",
            "kernel on cuda:1",
            "no kernel image",
        ),
        ("os.kill(os.getpid(), 11)", "kernel on cuda:1", "SIGSEGV"),
        ("time.sleep(60)", "kernel on cuda:1", "hung"),
    ],
)
def test_run_reports_where_torch_failed_crashed_or_hung(
    doctor, env, on_second_gpu, last_step, detail
):
    env.install_torch(source=FAKE_TORCH.format(on_second_gpu=on_second_gpu))
    ran = doctor(
        "--json", "--gpu", "H100", "--run", "--timeout", "1.5" if detail == "hung" else "30"
    )
    assert (ran.json["run"][-1]["step"], ran.status) == (last_step, int(last_step != "NCCL"))
    assert detail in ran.json["run"][-1]["detail"]


def test_libraries_left_behind_by_an_earlier_torch_fail_nothing(doctor, env):
    metadata = env.install_torch("sm_60 sm_70") / "METADATA"
    metadata.write_text(metadata.read_text() + "Requires-Dist: nvidia-cublas-cu12==12.6\n")
    env.install("nvidia_cublas_cu12-12.6", {"nvidia/libcublas.so.12": library("sm_60 sm_70")})
    env.install("nvidia_cudnn_cu13-9.24", {"nvidia/libcudnn.so.9": library(HOPPER)})
    ran = doctor("--gpu", "GTX 1080")
    assert ran.status == 0
    assert "no installed package requires nvidia-cudnn" in ran.out


def test_a_driver_that_dropped_the_card_comes_before_any_build(doctor, env):
    env.install_torch()
    (problem,) = doctor("--json", "--gpu", "GTX 1080", "--driver", "595").json["problems"]
    assert "install R580" in problem["details"][0]
    assert problem["way_out"][0].startswith("Go back to driver R580 and use torch==")
    assert "+cu126 " in problem["way_out"][1]  # which release depends on this Python


def test_a_package_with_alternatives_needs_another_torch_not_a_rebuild(doctor, env):
    env.install_torch()
    env.install(
        "bnb-1", {"bnb/lib_cuda128.so": library(AMPERE), "bnb/lib_cuda130.so": library(HOPPER)}
    )
    (problem,) = doctor("--json", "--gpu", "H100").json["problems"]
    assert problem["way_out"][0].endswith("lib_cuda130.so.")


@pytest.mark.parametrize(
    ("release", "is_requested"),
    [("nvidia_dali_cuda120-1.50", False), ("nvidia_nccl_cu12-2.27", True)],
)
def test_a_vendors_package_that_was_installed_on_purpose_can_fail(
    doctor, env, release, is_requested
):
    metadata = env.install_torch("sm_60 sm_70") / "METADATA"
    metadata.write_text(metadata.read_text() + "Requires-Dist: nvidia-cublas-cu12==12.6\n")
    folder = env.install(release, {"nvidia/libkernels.so": library(HOPPER)})
    if is_requested:
        (folder / "REQUESTED").touch()
    ran = doctor("--json", "--gpu", "GTX 1080")
    assert ran.status == 1
    assert ran.json["packages"][1]["advisory"] is False


@pytest.mark.parametrize("required_by_torch", [True, False])
def test_a_compiler_that_refuses_the_card_fails_unless_torch_brought_it(
    doctor, env, required_by_torch
):
    metadata = env.install_torch("sm_60 sm_70") / "METADATA"
    metadata.write_text(metadata.read_text() + "Requires-Dist: triton==3.4.0\n" * required_by_torch)
    env.install("triton-3.4.0", {"triton/_C.so": (REAL / "host.so").read_bytes()})
    ran = doctor("--json", "--gpu", "P100")
    assert (verdicts(ran)["triton"], ran.status) == ("no", int(not required_by_torch))


def problems(ran):
    return {each["problem"].split()[0]: each for each in ran.json["problems"]}


def test_an_extension_that_requires_another_torch(doctor, env):
    env.install_torch()
    env.install("xformers-0.0.30", {"xformers/_C.so": library(HOPPER)}, ["torch==2.7.0"])
    (problem,) = problems(doctor("--json", "--gpu", "H100")).values()
    assert problem["details"] == ["xformers 0.0.30 requires torch==2.7.0, and 2.8.0 is installed"]


def test_a_library_is_looked_for_where_the_loader_would(doctor, env, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_LOADERS_CACHE", str(tmp_path / "ld.so.cache"))
    monkeypatch.setattr(loader, "_SYSTEM_FOLDERS", ())
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    host = (REAL / "host.so").read_bytes()
    env.install("ctranslate2-4.6.0", {"ctranslate2.libs/libct2.so": library(HOPPER)})
    env.install("nvidia_cublas-13.1", {"nvidia/cu13/lib/libcublas.so.13": host})
    problem = problems(doctor("--json", "--gpu", "H100"))["ctranslate2"]
    assert "it needs libcublas.so.12" in problem["details"][0]
    assert problem["way_out"][1].endswith("pip install nvidia-cublas-cu12")

    (tmp_path / "libcublas.so.12").write_bytes(host)
    (tmp_path / "ld.so.cache").write_bytes(b"\0%s/libcublas.so.12\0" % bytes(tmp_path))
    assert doctor("--gpu", "H100").status == 0

    (tmp_path / "ld.so.cache").unlink()
    env.install("nvidia_cublas_cu12-12.8", {"nvidia/cublas/lib/libcublas.so.12": host})
    ran = doctor("--json", "--gpu", "H100")
    assert (ran.status, verdicts(ran)) == (1, {"ctranslate2": "unknown"})
    assert "nvidia/cublas/lib on the library path" in problems(ran)["ctranslate2"]["way_out"][0]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(env.site_packages / "nvidia/cublas/lib"))
    assert doctor("--gpu", "H100").status == 0


@pytest.mark.parametrize("is_removed", [True, False])
def test_files_that_went_with_another_wheel(doctor, env, is_removed):
    metadata = env.install_torch() / "METADATA"
    metadata.write_text(metadata.read_text() + "Requires-Dist: nvidia-nccl-cu13==2.30\n")
    path = "nvidia/nccl/lib/libnccl.so.2"
    env.install("nvidia_nccl_cu13-2.30", {path: library(HOPPER)})
    other = env.install("nvidia_nccl_cu12-2.27", {path: library(f"sm_70 {HOPPER}")})
    if is_removed:
        shutil.rmtree(other)
        (env.site_packages / path).unlink()
    (problem,) = problems(doctor("--json", "--gpu", "H100")).values()
    assert problem["way_out"][1].endswith("--force-reinstall --no-deps nvidia-nccl-cu13==2.30")


def test_of_two_packages_in_use_that_share_a_file_the_frameworks_keeps_it(doctor, env):
    metadata = env.install_torch() / "METADATA"
    metadata.write_text(metadata.read_text() + "Requires-Dist: nvidia-nccl-cu13==2.30\n")
    path = "nvidia/nccl/lib/libnccl.so.2"
    env.install("xgboost-3", {"xgboost/libxgboost.so": library(HOPPER)}, ["nvidia-nccl-cu12"])
    env.install("nvidia_nccl_cu12-2.27", {path: library(f"sm_70 {HOPPER}")})
    env.install("nvidia_nccl_cu13-2.30", {path: library(HOPPER)})
    assert doctor("--gpu", "H100").status == 0


def test_a_recent_companion_needs_only_the_same_major_toolkit(doctor, env):
    env.install_torch()
    files = {"torchvision/_C.so": library(HOPPER), "torchvision/version.py": b"cuda = '12.6'"}
    env.install("torchvision-0.29.2", files)
    assert doctor("--gpu", "H100").status == 0


def test_a_stranded_companion_is_matched_or_removed_and_never_rebuilt(
    site, doctor, env, index, mirror
):
    env.install_torch("sm_70 sm_80")
    files = {"torchvision/_C.so": library(HOPPER), "torchvision/version.py": b"cuda = '13.0'"}
    env.install("torchvision-0.29.1", files, ["torch>=2.14"])
    (site.root / "data/sources.toml").write_text("[sources.pypi]\nindex = 'pypi'")
    add = partial(index.add, code="sm_70 sm_80", tag=f"{PYTHON}-{PYTHON}-{LINUX}")
    add("torch-2.8.0", requires=cuda_runtime("12.8.90"))
    site.table(mirror)
    (problem,) = problems(doctor("--json", "--gpu", "V100")).values()
    assert problem["way_out"][-1].endswith("pip uninstall torchvision")

    add("torchvision-0.23.0", requires=["torch==2.8.0", *cuda_runtime("12.8.90")])
    site.table(mirror)
    (problem,) = problems(doctor("--json", "--gpu", "V100")).values()
    assert "torchvision===0.23.0" in problem["way_out"][-1]


def test_only_an_extension_of_torch_is_rebuilt_with_its_variable(doctor, env):
    env.install_torch()
    env.install("faiss_gpu_cu12-1.12.0", {"faiss/_swig.so": library(AMPERE)})
    env.install("ops-1", {"ops/_C.so": library(AMPERE)}, ["torch"])
    ways_out = {
        name: str(p["way_out"]) for name, p in problems(doctor("--json", "--gpu=H100")).items()
    }
    assert "TORCH_CUDA_ARCH_LIST" in ways_out["ops"]
    assert "TORCH" not in ways_out["faiss-gpu-cu12"]


def test_an_amd_card_is_sent_to_the_rocm_wheels(doctor, env):
    env.install_torch()
    out = doctor("--gpu", "MI300X").out
    assert "--index-url https://download.pytorch.org/whl/rocm" in out
    # The environment has the Python that runs the tests, and 2.8.0 has no wheels for 3.14.
    assert ("torch==2.8.0+rocm6.4" in out) == (sys.version_info < (3, 14))


def test_it_reads_again_only_the_files_that_have_changed(doctor, env, monkeypatch):
    env.install_torch("sm_80 sm_90")
    monkeypatch.setattr(trees, "_CLOCK_TICK_SECONDS", -1)
    assert doctor("--gpu", "H100").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(measuring._InstalledFiles, "_chunks", None)
        assert doctor("--gpu", "H100").status == 0

    path = env.site_packages / "torch/lib/libtorch_cuda.so"
    before = path.stat()
    path.write_bytes(library("sm_80 sm_86"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert doctor("--gpu", "H100").status == 1


def test_the_installed_cudnn_decides_and_not_the_required_one(doctor, env):
    metadata = env.install_torch("sm_60 sm_70") / "METADATA"
    metadata.write_text(metadata.read_text() + "Requires-Dist: nvidia-cudnn-cu12==9.10.2.21\n")
    assert doctor("--gpu", "V100").status == 0
    env.install("nvidia_cudnn_cu12-9.13.0.50", {})
    ran = doctor("--gpu", "V100")
    assert ran.status == 1
    assert "convolutions will fail" in ran.out


@pytest.mark.parametrize("is_replaced_by_pip", [False, True])
def test_a_conda_package_has_lost_a_library_unless_pip_replaced_it(doctor, env, is_replaced_by_pip):
    env.install_torch()
    folder = env.site_packages.relative_to(env.root)
    files = [f"{folder}/ops/_C.so", f"{folder}/ops-1.dist-info/METADATA"]
    if not is_replaced_by_pip:
        (env.site_packages / "ops-1.dist-info").mkdir()
    (env.root / "conda-meta").mkdir()
    record = {"name": "ops", "version": "1", "build": "0", "files": files}
    (env.root / "conda-meta/ops.json").write_text(json.dumps(record))
    ran = doctor("--gpu", "H100")
    assert ran.status == int(not is_replaced_by_pip)
    assert ("conda install --force-reinstall ops==1" in ran.out) != is_replaced_by_pip


@pytest.mark.parametrize(
    ("of_pip", "of_conda", "status"), [(None, HOPPER, 1), (HOPPER, "sm_60 sm_70", 0)]
)
def test_pips_torch_does_not_use_condas_libtorch(doctor, env, of_pip, of_conda, status):
    env.install_torch(of_pip, "'12.8'" if of_pip else "None")
    (env.root / "conda-meta").mkdir()
    (env.root / "lib/libtorch_cuda.so").write_bytes(library(of_conda))
    record = {"name": "libtorch", "version": "2.5.1", "files": ["lib/libtorch_cuda.so"]}
    (env.root / "conda-meta/libtorch.json").write_text(json.dumps(record))
    assert doctor("--gpu", "H100").status == status


def test_an_emptied_library_is_lost_but_deleted_tests_are_not(doctor, env):
    env.install_torch()
    env.install("numpy-2", {"numpy/tests/_t.so": (REAL / "host.so").read_bytes()})
    shutil.rmtree(env.site_packages / "numpy/tests")
    assert doctor("--gpu", "H100").status == 0
    env.install("ops-1", {"ops/_C.so": library(HOPPER)})
    (env.site_packages / "ops/_C.so").write_bytes(b"")
    assert "ops 1 is no longer whole" in doctor("--gpu", "H100").out


def test_a_published_build_of_the_same_version_is_forced(site, doctor, env, index, mirror):
    index.add("xformers-0.0.32", AMPERE, cuda_runtime("12.8.90"), f"{PYTHON}-{PYTHON}-{LINUX}")
    site.table(mirror, "--package", "xformers")
    env.install("xformers-0.0.32", {"xformers/_C.so": library("sm_90")})
    assert "--force-reinstall --no-deps xformers==0.0.32" in doctor("--gpu", "A100").out


def test_nvidias_wheels_beside_a_rocm_torch_are_leftovers(doctor, env):
    env.install("torch-2.8.0+rocm6.4", {"torch/lib/libtorch_hip.so": library("gfx942")})
    env.install("nvidia_cublas_cu12-12.8", {"nvidia/libcublas.so.12": library(HOPPER)})
    assert doctor("--gpu", "MI300X").status == 0
