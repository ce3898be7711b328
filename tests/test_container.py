"""`archmatrix container`."""

import pytest

from support.archives import AMPERE, HOPPER, LINUX, VariantIndex, cuda_runtime

CP39 = f"cp39-cp39-{LINUX}"


@pytest.fixture
def selected(site, mirror):
    """An index that has been fetched and selected, but not scanned."""
    root = mirror / "pytorch-wheels"
    cu111, cu113 = VariantIndex(root, "cu111"), VariantIndex(root, "cu113")
    for torch, vision, audio in ("1.10.1", "0.11.2", "0.10.1"), ("1.10.2", "0.11.3", "0.10.2"):
        cu113.add(f"torch-{torch}+cu113", tag=CP39, metadata=False)
        cu113.add(
            f"torchvision-{vision}+cu113", requires=[f"torch (=={torch})"], tag=CP39, metadata=False
        )
        cu113.add(f"torchaudio-{audio}+cu113", requires=[f"torch=={torch}+cu113"], tag=CP39)
    cu111.add("torch-1.10.1+cu111", tag=CP39)
    cu111.add("torch-1.9.0+cu111", tag=CP39)
    cu111.add("torchvision-0.10.0+cu111", requires=["torch==1.9.0"], tag=CP39)
    untagged = cu111.add("torchaudio-0.9.0", {}, ["torch==1.9.0"], CP39, metadata=False)
    untagged.rename(root / untagged.name)
    cu111.link("torchaudio", untagged.name, f"../../{untagged.name}")
    for stage in "fetch", "select":
        assert site.run(stage, "--mirror", mirror).status == 0


@pytest.fixture
def container(site):
    return lambda *arguments: site.run(
        "container", "--platform", "linux-64", "--out", "out", *arguments
    )


@pytest.fixture
def written(tmp_path):
    return lambda: {path.name: path.read_text() for path in sorted((tmp_path / "out").glob("*"))}


def test_by_default_every_combination_in_the_index_gets_a_file(selected, container, written):
    ran = container()
    assert list(written()) == [
        "pytorch_1.10.1_cu_11.1.def",
        "pytorch_1.10.1_cu_11.3.def",
        "pytorch_1.10.2_cu_11.3.def",
        "pytorch_1.9.0_cu_11.1.def",
    ]
    assert "torch 1.10.1+cu111: the file leaves out torchvision and torchaudio" in ran.err


def test_a_series_means_its_newest_patch_in_a_file_named_as_typed(selected, container, written):
    container("1.10", "11.3")
    text = written()["pytorch_1.10_cu_11.3.def"]
    assert text.startswith("Bootstrap: docker\nFrom: python:3.9-slim-bookworm\n")
    assert "--upgrade pip\n" in text
    assert "torch==1.10.2+cu113 torchvision==0.11.3+cu113 torchaudio==0.10.2+cu113 " in text
    assert '--index-url https://download.pytorch.org/whl/cu113 "numpy<2"\n' in text
    assert "has not been scanned" in text
    assert "driver 450.80.02" in text


@pytest.mark.parametrize(
    ("torch", "cuda", "expected"),
    [
        ("1.10", "11.3", "torch==1.10.2+cu113 torchvision==0.11.3+cu113 torchaudio==0.10.2+cu113"),
        ("1.9", "cu111", "torch==1.9.0+cu111 torchvision==0.10.0+cu111 torchaudio==0.9.0"),
        ("1.10", "11.1", "torch==1.10.1+cu111"),
    ],
)
def test_a_users_own_template(selected, container, written, tmp_path, torch, cuda, expected):
    line = (
        "torch==$torch_version torchvision==$torchvision_version "
        'torchaudio==${torchaudio_version} -f $find_links "$$@"\r\n'
    )
    (tmp_path / "mine").write_text(line, "utf-8-sig")
    container(torch, cuda, "--template", "mine")
    assert list(written().values()) == [
        f'{expected} -f https://download.pytorch.org/whl/torch_stable.html "$@"\n'
    ]


@pytest.mark.parametrize("gpu", ["GTX 1080", "V100", "5090", "MI300X", "K80"])
def test_with_a_gpu_it_takes_the_build_that_which_ranks_first(cli, written, gpu):
    asking = "--gpu", gpu, "--platform", "linux-64"
    cli("container", "--out", "out", *asking)
    (text,) = written().values()
    assert f" torch=={cli('which', '--json', *asking).json[0]['version']} " in text


def test_a_folder_without_torchaudio_is_not_asked_for_it(cli, written):
    cli("container", "2.15", "13.2", "--python", "3.12", "--platform=linux-aarch64", "--out=out")
    (text,) = written().values()
    (command,) = [line for line in text.splitlines() if "torch==2.15.0+cu132" in line]
    assert "torchaudio" not in command


def test_a_mistyped_placeholder_is_named(selected, container, tmp_path):
    (tmp_path / "mine").write_text("$torch_verison")
    ran = container("--template", "mine")
    assert ran.status == 2
    assert "did you mean 'torch_version'" in ran.err


def test_a_combination_that_does_not_exist_lists_those_that_do(selected, container, written):
    ran = container("1.10", "12.1")
    assert (ran.status, written()) == (1, {})
    assert "there are wheels for CUDA 11.1, CUDA 11.3" in ran.err


def test_an_index_that_was_never_fetched_says_so_instead(container):
    ran = container("1.10", "11.3")
    assert ran.status == 1
    assert "never fetched; run `archmatrix fetch`" in ran.err


def test_with_gpus_it_writes_the_newest_build_that_runs_or_refuses(
    site, index, mirror, container, written
):
    index.add("torch-2.8.0", AMPERE, cuda_runtime("12.8.90"))
    index.add("torch-2.7.1", HOPPER, cuda_runtime("12.6.77"))
    (site.root / "data/sources.toml").write_text('[sources.pypi]\nindex = "pypi"')
    site.table(mirror)
    refused = container("2.8", "--gpu", "H100")
    assert refused.status == 1
    assert "does not run on H100" in refused.err
    assert written() == {}
    container(
        "--gpu",
        "A100",
        "--gpu",
        "H100",
        "--format",
        "docker",
        "--base-image",
        "my/python:3.11",
        "--index-url",
        "http://me:s3cret@127.0.0.1/simple",
    )
    ((name, text),) = written().items()
    assert name == "pytorch_2.7.1_cu_12.6.Dockerfile"
    assert "FROM my/python:3.11\nRUN python3 -m pip install --no-cache-dir torch==2.7.1 " in text
    assert "--index-url http://127.0.0.1/simple\n" in text
    assert "Hopper (9.0), such as H100" in text
    assert "Blackwell (10.0 by JIT, 10.3 by JIT)" in text
