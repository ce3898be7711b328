"""Advice without dead ends, that covers what is installed with a build, in commands that work."""

import shutil
import tomllib

import pytest

from archmatrix.store.workspace import bundled_data
from support.archives import AMPERE, HOPPER, LINUX, Channel, VariantIndex, cuda_runtime

OLD_CARDS = "sm_50 sm_60 sm_70 sm_75 sm_80"
CUDA_126 = cuda_runtime("12.6.77")


@pytest.fixture
def bundled(cli):
    def ask(*arguments, platform="linux-64"):
        return cli("which", "--platform", platform, *arguments)

    return ask


@pytest.fixture
def which(site, mirror):
    def ask(*arguments):
        site.table(mirror, "--package", "torch", "--package", "nvidia-cudnn-cu12")
        return site.run("which", "--platform", "linux-64", *arguments)

    return ask


def test_another_python_gets_a_sibling_if_the_release_supports_it(bundled):
    asking = "torch==2.10.0", "--json", "--gpu", "H100", "--driver", "535", "--source", "pypi"
    (best,) = bundled(*asking, "--python", "3.12").json
    assert (best["evidence"], best["python"]) == ("sibling", "py312")
    assert "torchvision===0.25.0" in best["install"]
    assert bundled(*asking, "--python", "3.9").json == []


def test_a_companion_that_lacks_that_python_is_not_named(bundled):
    asking = "torch==2.5.1", "--json", "--gpu", "T4", "--source", "pypi", "--python"
    assert "torchvision" in bundled(*asking, "3.12").json[0]["install"]
    (best,) = bundled(*asking, "3.13").json
    assert "torchvision" not in best["install"]
    assert "uninstall one that you have" in best["notes"][-1]


def test_other_packages_get_siblings_by_their_classifiers(bundled):
    best = bundled("tensorflow==2.20.0", "--json", "--gpu", "T4", "--python", "3.13").json[0]
    assert best["evidence"] == "sibling"


def test_an_index_that_was_seen_whole_gets_no_sibling_that_it_does_not_list(site, index):
    index.add("torch-2.8.0", requires=CUDA_126)
    (site.root / "data/sources.toml").write_text(f"[sources.mine]\nindex = '{index.root}'")
    site.run("table")
    asking = "which", "--json", "--gpu", "A100", "--python", "3.12", "--platform", "linux-64"
    assert site.run(*asking).json == []

    index.add("torch-2.8.0", requires=CUDA_126, tag=f"cp312-cp312-{LINUX}")
    for stage in "fetch", "select":
        site.run(stage)
    (best,) = site.run(*asking).json
    assert (best["evidence"], best["package"]) == ("sibling", f"torch-2.8.0-cp312-cp312-{LINUX}")


@pytest.mark.parametrize(
    ("gpu", "platform", "version"),
    [
        ("GTX 980", "win-64", "2.14.1+cu126"),
        ("MI300X", "linux-64", "2.14.1+rocm7.2"),
        ("GH200@535", "linux-aarch64", "2.14.1+cu126"),
    ],
)
def test_windows_amd_and_arm_get_a_declared_build(site, mirror, index, gpu, platform, version):
    site.table(mirror)
    (best,) = site.run("which", "torch<2.15", "--json", "--gpu", gpu, "--platform", platform).json
    assert (best["version"], best["evidence"]) == (version, "declared")


def test_a_label_finds_the_plain_build_with_that_toolkit(bundled):
    asking = "--json", "--gpu", "T4", "--source", "pypi"
    assert bundled("torch==2.10.0+cu128", *asking).json[0]["version"] == "2.10.0"
    assert bundled("torch==2.10.0+cu126", *asking).json == []


@pytest.mark.parametrize(
    ("asking", "first_line"),
    [
        ("--gpu 5090 --driver 535", "update the driver to R570 or newer"),
        ("--gpu P100 --driver 590", "go back to driver R580"),
        ("--gpu V100 --python 3.15", "use Python 3.14"),
        ("--gpu P100 --driver 590 --python 3.15", "go back to driver R580 and use Python 3.14"),
        ("--gpu MI300X --source pypi", "look in pytorch-wheels"),
        ("torch==2.16.0 --gpu V100", "take another release"),
        ("--gpu gfx1032", "repo.amd.com"),
        ("torchao==0.13.0 --gpu K80", "only one of its releases"),
        ("nvidia --gpu T4", "nvidia-"),
        ("torchvision --gpu MI300X", "Ask for torch instead"),
        ("torch==2.9.0 --gpu T4", "has been scanned; torch 2.9.1"),
    ],
)
def test_when_nothing_fits_the_first_line_says_what_to_change(bundled, asking, first_line):
    ran = bundled(*asking.split())
    assert ran.status == 1
    assert first_line in ran.out.splitlines()[0]


def test_coverage_is_mentioned_only_where_it_could_change_the_answer(site, index):
    (site.root / "data/sources.toml").write_text(f"[sources.mine]\nindex = '{index.root}'")
    index.add("torch-2.8.0", requires=CUDA_126)
    site.run("table")
    for release, is_mentioned in ("2.7.0", False), ("2.9.0", True):
        index.add(f"torch-{release}", requires=CUDA_126)
        for stage in "fetch", "select":
            site.run(stage)
        out = site.run("which", "--gpu", "A100", "--platform", "linux-64").out
        assert (f"torch {release} has not been scanned yet" in out) == is_mentioned


def test_a_build_is_judged_with_the_torch_that_it_pins(bundled):
    asking = "--json", "--gpu", "GTX 1080", "--source", "pypi"
    assert bundled("torchvision", *asking).json[0]["version"] == "0.22.1"
    (passed_over,) = bundled("torchvision==0.23.0", "--all", *asking).json
    assert passed_over["verdict"] == "native"
    assert passed_over["runs"] is False
    assert passed_over["notes"][0].startswith("it requires torch 2.8.0, which fails here")


def test_its_own_pin_outranks_the_range_of_a_package_that_it_pins(bundled):
    (best,) = bundled("vllm==0.35.0", "--json", "--gpu", "H100").json
    assert "torch==2.16" not in best["install"]


def test_a_command_names_only_a_torch_that_exists_for_that_python(bundled):
    best = bundled("torchvision", "--json", "--gpu", "T4", "--python", "3.10").json[0]
    assert "torch===2.14.1" in best["install"]
    assert "torchaudio that you have must be of the matching release" in best["notes"][-1]


@pytest.mark.parametrize(
    ("spec", "command"),
    [
        ("tensorflow==2.20.0", '"tensorflow[and-cuda]==2.20.0" "nvidia-cudnn-cu12<9.11"'),
        ("jax-cuda12-plugin==0.6.2", '"jax-cuda12-plugin[with-cuda]==0.6.2" jax==0.6.2 "nvidia'),
        ("xgboost[dask]==3.0.5", '"xgboost[dask]==3.0.5"'),
    ],
)
def test_a_command_has_the_extras_that_bring_cuda(bundled, spec, command):
    assert command in bundled(spec, "--json", "--gpu", "V100").json[0]["install"]


def test_a_wide_range_of_torch_is_left_to_the_user(bundled):
    best = bundled("bitsandbytes", "--json", "--gpu", "GTX 1080").json[0]
    assert "torch" not in best["install"]
    assert "first install one that runs here" in best["notes"][-1]


@pytest.mark.parametrize(
    ("version", "code", "runs"), [("9.13.0", OLD_CARDS, True), ("9.5.0", AMPERE, False)]
)
def test_a_measured_cudnn_outranks_the_rule_on_its_version(which, index, version, code, runs):
    index.add("torch-2.8.0", OLD_CARDS, [*CUDA_126, f"nvidia-cudnn-cu12=={version}"])
    asking = "--json", "--all", "--gpu", "V100", "--source", "pypi"
    assert which(*asking).json[0]["runs"] is not runs
    index.add(f"nvidia_cudnn_cu12-{version}", code, tag=f"py3-none-{LINUX}")
    assert which(*asking).json[0]["runs"] is runs


def test_old_builds_get_what_they_need_today(site, mirror, channel):
    VariantIndex(mirror / "pytorch-wheels", "cu101").add("torch-1.6.0+cu101", OLD_CARDS)
    type(channel)(mirror / "pytorch").add("pytorch-2.4.0-py3.11_cuda12.1_cudnn9.1.0_0.conda")
    channel.add("pytorch-2.5.1-cuda126_py311_h1_3.conda", depends=["__cuda"])
    site.table(mirror)

    def best(spec):
        return site.run("which", spec, "--json", "--gpu", "A100", "--platform=linux-64").json[0]

    oldest = best("torch==1.6.0")
    assert oldest["install"].endswith(
        '--extra-index-url https://download.pytorch.org/whl/cu101 "numpy<2"'
    )
    assert "glibc 2.41" in oldest["notes"][-1]
    assert best("torch==2.4.0")["install"].endswith('"mkl<2024.1"')
    assert best("torch==2.5.1")["install"].startswith("CONDA_OVERRIDE_CUDA=12.6 conda install")


def test_settings_name_the_index_for_every_package_that_must_come_from_it(bundled):
    asking = "torch==2.9.1", "--gpu", "MI300X", "--for"
    names = {"torch", "torchvision", "torchaudio", "pytorch-triton-rocm"}
    uv, poetry, pixi = (tomllib.loads(bundled(*asking, t).out) for t in ("uv", "poetry", "pixi"))
    assert "torch==2.9.1+rocm6.4" in uv["project"]["dependencies"]
    assert uv["tool"]["uv"]["index"][0]["url"] == "https://download.pytorch.org/whl/rocm6.4"
    assert (
        set(uv["tool"]["uv"]["sources"]) == set(poetry["tool"]["poetry"]["dependencies"]) == names
    )
    assert set(pixi["pypi-dependencies"]) == names


def test_only_pixi_is_given_a_conda_build(bundled):
    asking = "torch==2.10.0", "--gpu", "P100", "--source", "conda-forge", "--for"
    settings = tomllib.loads(bundled(*asking, "pixi").out)
    assert settings["dependencies"]["libtorch"]["build"] == "cuda129_mkl_hd6d2a1f_303"
    assert settings["system-requirements"] == {"cuda": "12.9"}
    assert (bundled(*asking, "uv").status, bundled(*asking, "uv").out) == (1, "")


def test_the_default_sources_take_pytorch_first_and_then_each_package_in_turn(site, index, mirror):
    shutil.copy(bundled_data() / "sources.toml", site.root / "data")
    for release in "vllm-0.11.0", "vllm-0.12.0", "vllm-0.8.0", "xgboost-3.0.5", "torch-1.0.1":
        index.add(release, HOPPER)
    index.add("flashinfer_cubin-0.6.2", HOPPER, tag="py3-none-any")
    assert "vllm" not in site.table(mirror, "--dry-run", "--package", "torch").text
    progress = site.table(mirror, "--jobs", "1").err.splitlines()
    scanned = ["-".join(line.split()[2].split("-")[:2]) for line in progress if line[0] == "["]
    assert scanned == [
        *("torch-1.0.1", "flashinfer_cubin-0.6.2", "vllm-0.12.0", "xgboost-3.0.5", "vllm-0.11.0")
    ]
    on_windows = site.run("which", "flashinfer-cubin", "--gpu", "H100", "--platform", "win-64")
    assert on_windows.status == 0


def test_pixi_gets_a_channel_that_has_python(site, mirror):
    Channel(mirror / "pytorch").add("pytorch-2.5.1-py3.11_cuda12.4_0.conda")
    site.table(mirror)
    out = site.run("which", "--gpu=A100", "--source=pytorch", "--for=pixi").out
    assert tomllib.loads(out)["workspace"]["channels"] == ["pytorch", "nvidia", "conda-forge"]
