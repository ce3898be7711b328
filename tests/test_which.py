"""`archmatrix which`. The bundled records are of real packages."""

import pytest

import archmatrix
from support.archives import AMPERE, HOPPER, LINUX, VariantIndex, cuda_runtime

ON_LINUX = ("--platform", "linux-64")
MAXWELL_TO_HOPPER = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"


@pytest.fixture
def which(site):
    return lambda *arguments: site.run("which", *ON_LINUX, *arguments)


@pytest.mark.parametrize(
    ("gpu", "driver", "release", "passed_over"),
    [
        ("GTX 1080", "580", "2.7.1", "no code for sm_61"),
        ("V100", "570", "2.10.0", "no code for sm_70"),
        ("RTX 5090", "595", "2.16.0", None),
        ("RTX 5090", "570", "2.10.0", "needs driver 580"),
    ],
)
def test_on_real_records(cli, gpu, driver, release, passed_over):
    # The upper bound keeps this true as the daily scan adds releases.
    ran = cli(
        "which",
        "torch<=2.16.0",
        *ON_LINUX,
        "--source",
        "pypi",
        "--python",
        "3.11",
        "--gpu",
        gpu,
        "--driver",
        driver,
    )
    assert ran.status == 0
    assert f"\ntorch {release} (" in ran.out

    assert (
        passed_over in ran.out.partition("2.16.0 (CUDA 13.2, pypi) was passed over")[2]
        if passed_over
        else "passed over" not in ran.out
    )


def test_the_answer_is_short_and_why_has_the_rest(cli):
    asking = "which", "torch<=2.7.1", *ON_LINUX, "--source", "pypi", "--gpu", "GTX 1080"
    short, long = cli(*asking).out, cli(*asking, "--why").out
    assert short.splitlines()[1].startswith("torch 2.7.1 (CUDA 12.6, pypi) runs")
    assert (short.count("pip install"), long.count("pip install")) == (1, 3)
    assert ("through sm_60" in short, "through sm_60" in long) == (False, True)


def test_a_build_that_was_not_examined_is_not_said_to_run(cli):
    out = cli("which", "torch==2.8.0", *ON_LINUX, "--gpu", "GTX 1080").out
    assert "should run" in out.splitlines()[1]


def test_an_unknown_package_gets_a_next_step_and_no_long_list(cli):
    out = cli("which", "foo", *ON_LINUX, "--gpu", "H100").out
    assert out == "No package 'foo' is known; to examine it now, run `archmatrix check foo`.\n"


def test_another_vendors_package_is_not_said_to_be_passed_over(cli):
    assert "rocm" not in cli("which", "jax", *ON_LINUX, "--gpu", "V100", "--driver", "470").out


def test_a_declared_build_is_offered_until_it_is_scanned(site, which, index, mirror):
    index.add("torch-2.16.0", HOPPER, cuda_runtime("13.2.0"))
    site.table(mirror)
    asking = ("--gpu", "GTX 1080", "--python", "3.12")
    (first,) = which("--json", *asking).json
    assert first["evidence"] == "declared"
    assert first["install"] == (
        "pip install torch==2.14.1+cu126 torchvision==0.29.1+cu126 torchaudio==2.11.0+cu126 "
        "--index-url https://download.pytorch.org/whl/cu126"
    )
    assert "not measured" in first["notes"][0]
    assert "was passed over: it has no code for sm_61" in which(*asking).out
    assert which("--source", "pypi", *asking).status == 1
    assert "2.14" not in site.text("table.csv")
    volta = next(line for line in site.text("table.md").splitlines() if "**Volta**" in line)
    assert "*declared*" in volta
    assert "torch==2.14.1+cu126" in volta

    folder = VariantIndex(mirror / "pytorch-wheels", "cu126")
    folder.add("torch-2.14.1+cu126", "sm_70 sm_75", tag=f"cp312-cp312-{LINUX}")
    site.table(mirror)
    assert which("--json", *asking).json[0]["version"] == "2.13.0+cu126"
    assert which("--json", "--gpu", "V100", "--python", "3.12").json[0]["evidence"] == "scanned"


def test_the_command_pins_the_matching_companions(site, which, mirror):
    cu126, cu128 = (VariantIndex(mirror / "pytorch-wheels", name) for name in ("cu126", "cu128"))
    for folder, tag in (cu126, "cu126"), (cu128, "cu128"):
        folder.add(f"torch-2.14.1+{tag}", MAXWELL_TO_HOPPER if tag == "cu126" else HOPPER)
        folder.add(f"torchvision-0.28.0+{tag}", requires=["torch==2.13.0"])
        folder.add(f"torchvision-0.29.2+{tag}", requires=["torch>=2.14"], tag=f"py3-none-{LINUX}")
        folder.add(f"torchvision-0.30.0+{tag}", requires=["torch>=2.15"])
        folder.add(f"torchaudio-2.11.0+{tag}")
    cu126.add("torchvision-0.3.0", requires=["torch>=1.1.0"])
    site.table(mirror)
    best = which("--json", "--gpu", "A100", "--python", "3.11", "torch==2.14.1+cu126").json[0]
    assert best["install"].split()[2:] == [
        "torch==2.14.1+cu126",
        "torchvision==0.29.2+cu126",
        "torchaudio==2.11.0+cu126",
        "--index-url",
        "https://download.pytorch.org/whl/cu126",
    ]
    older_card = which("--json", "--gpu", "P100", "--python", "3.11").json[0]
    assert "torchvision" not in older_card["install"]
    assert (
        "its torchvision 0.29.2 does not run here, so the command leaves it out"
        in older_card["notes"]
    )


def test_conda_commands_pin_libtorch_and_a_cudnn_that_drives_the_card(site, which, channel, mirror):
    channel.add(
        "libtorch-2.5.1-cuda126_h1_3.conda", MAXWELL_TO_HOPPER, ["cudnn >=9.7.1.26,<10.0a0"]
    )
    channel.add("pytorch-2.5.1-cuda126_py311_h2_3.conda", {}, ["libtorch 2.5.1.*"])
    channel.add(
        "torchvision-0.20.1-cuda126_py311_h3_0.conda",
        MAXWELL_TO_HOPPER,
        depends=["pytorch * cuda*", "pytorch >=2.5.1,<2.6.0a0"],
    )
    channel.add("torchvision-0.21.0-cuda126_py311_h4_0.conda", depends=["pytorch >=2.6,<2.7.0a0"])
    site.table(mirror)
    assert which("--json", "--gpu", "V100", "--source", "conda-forge").json[0]["install"] == (
        "conda install -c conda-forge pytorch=2.5.1=cuda126_py311_h2_3 libtorch=2.5.1=cuda126_h1_3 "
        'torchvision=0.20.1=cuda126_py311_h3_0 "cudnn<9.11"'
    )


def test_ranking_is_unblocked_then_native_then_newest(site, which, index, mirror):
    runtime = cuda_runtime("12.6.77")
    index.add("torch-2.9.0", "sm_70 sm_80", runtime)
    index.add("torch-2.10.0", "sm_70 sm_80", runtime)
    index.add("torch-2.11.0", "sm_60 compute_60", runtime)
    index.add("torch-2.12.0", "sm_70 sm_80", [*runtime, "nvidia-cudnn-cu12==9.13.0.50"])
    index.add("torch-2.13.0", "sm_70 sm_80", runtime, attributes="data-yanked")
    index.add("torch-2.14.0", AMPERE, runtime)
    site.table(mirror)

    def versions(*arguments):
        return [
            each["version"][:-2]
            for each in which("--json", "--source", "pypi", "--gpu", "V100", *arguments).json
        ]

    assert versions() == ["2.10", "2.9", "2.11"]
    assert versions("--all") == ["2.10", "2.9", "2.11", "2.12", "2.14", "2.13"]
    assert versions("--gpu", "H100") == ["2.11"]
    assert versions("PyTorch=2.9") == versions("torch <2.10") == versions("2.9") == ["2.9"]
    assert versions("--python", "3.8") == []
    assert (
        which("--json", "--source", "pypi", "--gpu", "V100").json[0]["install"]
        == "pip install torch===2.10.0"
    )


def test_the_python_function_returns_what_json_prints(cli):
    assert (
        archmatrix.which(gpu=["T4", "H100"], driver=570, platform="linux-64")
        == cli("which", "--json", "--gpu", "T4", "--gpu", "H100", "--driver", "570", *ON_LINUX).json
    )


def test_it_sees_records_that_have_not_been_summarized_yet(site, which, index, mirror):
    site.table(mirror)
    index.add("torch-2.8.0")
    site.stages(mirror, "fetch", "select", "download", "inspect")
    assert which("--source", "pypi", "--gpu", "A100").status == 0


@pytest.mark.parametrize(
    "place", ["", "/reports/", "/reports/index.html", "/reports/table.csv", "table.csv alone"]
)
def test_it_answers_from_a_published_table(cli, site, index, mirror, server, place):
    index.add("torch-7.0.0", requires=cuda_runtime("12.6.77"))
    site.table(mirror)
    server.root = site.root
    if "alone" in place:
        (site.root / "reports/summary.json").unlink()
    ran = cli(
        "which",
        "--json",
        "--gpu",
        "A100",
        *ON_LINUX,
        "--data",
        server.url + place * ("alone" not in place),
    )
    assert ran.json[0]["install"] == "pip install torch===7.0.0"


def test_an_unpublished_channel_is_never_taken_for_a_public_one_of_that_name(site, which, channel):
    channel.add("pytorch-9.0-cuda126_py311_0.conda")
    site.run("table", "--channel", f"mine={channel.root}")
    assert f"-c {channel.root.as_uri()} " in which("--json", "--gpu", "A100").json[0]["install"]
    assert "URL of mine" in site.text("index.html")


def test_a_jetson_is_not_sent_an_x86_build(cli):
    assert "on linux-aarch64" in cli("which", "--gpu", "Jetson Orin Nano").out


def test_a_mistyped_package_gets_a_suggestion(cli):
    ran = cli("which", "troch", "--gpu", "T4")
    assert ran.status == 1
    assert "did you mean 'torch'?" in ran.out


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ("pytorch=2.5=cuda*", 0),
        ("pytorch==2.5=cuda*", 1),
        ("pytorch[build_number=0]", 2),
        ("pytorch[subdir=win-64]", 2),
        ("pytorch>=2 ; x", 2),
    ],
)
def test_no_part_of_a_conda_spec_is_ignored(site, which, channel, mirror, spec, status):
    channel.add("pytorch-2.5.1-cuda118_py311_1.conda")
    site.table(mirror)
    assert which(spec, "--gpu", "A100", "--source", "conda-forge").status == status
