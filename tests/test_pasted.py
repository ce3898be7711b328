"""GPUs, drivers and lists as people type and paste them."""

import pytest

import archmatrix


def asked(**options):
    (result,) = archmatrix.check(**{"archs": "8.0", "gpu": "8.0", **options})
    return result


@pytest.mark.parametrize(
    ("pasted", "arch"),
    [
        ("GT 1030", "sm_61"),
        ("GTX 750 Ti", "sm_50"),
        ("8xH100", "sm_90"),
        ("2 × RTX 3090", "sm_86"),
        ("A100x8", "sm_80"),
        ("L40S x 4", "sm_89"),
        ("8x NVIDIA A100-SXM4-80GB", "sm_80"),
        ("2xT4", "sm_75"),
        ("2x Tesla K80", "sm_37"),
        ("gpu:v100:4", "sm_70"),
        ("--gres=gpu:a40:1", "sm_86"),
        ("gpu:tesla_t4:2(S:0-1)", "sm_75"),
        ("gpu:a100_3g.20gb:1", "sm_80"),
        ("h100:2", "sm_90"),
        ("V100-PCI", "sm_70"),
        ("NVIDIA H20-3e", "sm_90"),
        ("NVIDIA A800 40GB Active", "sm_80"),
        ("GPU 3: NVIDIA L4 (UUID: GPU-5d1b2c3a-0000-1111-2222-333344445555)", "sm_89"),
        ("g5.12xlarge", "sm_86"),
        ("g5g.xlarge", "sm_75"),
        ("ml.p3.2xlarge", "sm_70"),
        ("g6e", "sm_89"),
        ("g4ad.xlarge", "gfx1011"),
        ("p5en.48xlarge", "sm_90"),
        ("a2-highgpu-1g", "sm_80"),
        ("g2-standard-8", "sm_89"),
        ("nvidia-tesla-p4", "sm_61"),
        ("Standard_NC4as_T4_v3", "sm_75"),
        ("Standard_NC6s_v3", "sm_70"),
        ("Standard_ND96isr_MI300X_v5", "gfx942"),
        ("ASUS ROG Strix GeForce RTX 4070 Ti SUPER OC 16GB", "sm_89"),
        ("EVGA GTX 1080 Ti FTW3", "sm_61"),
        ("XFX Speedster MERC 319 RX 6800 XT", "gfx1030"),
        ("RX 6750 GRE", "gfx1031"),
        ("AMD Ryzen AI Max+ 395", "gfx1151"),
        ("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a"),
        (
            "NVIDIA GeForce RTX 5070 with CUDA capability sm_120 is not compatible with the "
            "current PyTorch installation.",
            "sm_120",
        ),
        ("Found GPU0 Quadro K4000 which is of cuda capability 3.0.", "sm_30"),
    ],
)
def test_a_gpu(pasted, arch):
    assert asked(gpu=pasted)["arch"] == arch


@pytest.mark.parametrize(
    "pasted",
    ["gpu:2", "8x", "p9.xlarge", "n1-standard-8", "Standard_D4s_v3", "MSI Gaming X", "g3x"],
)
def test_what_names_no_gpu_is_not_taken_for_one(pasted):
    with pytest.raises(archmatrix.ArchmatrixError, match="unknown GPU"):
        asked(gpu=pasted)


@pytest.mark.parametrize(
    ("pasted", "driver"),
    [
        ("12070", "565"),
        ("11040", "470"),
        ("The NVIDIA driver on your system is too old (found version 12020).", "535"),
        ("| NVIDIA-SMI 550.54.15   Driver Version: 550.54.15   CUDA Version: 12.4 |", "550.54.15"),
        ("v570", "570"),
        ("570.xx", "570"),
    ],
)
def test_a_driver(pasted, driver):
    assert asked(driver=pasted)["driver"] == driver


@pytest.mark.parametrize(
    "pasted",
    [
        "sm_70 sm_80.",
        "Tesla K80 with CUDA capability sm_37 is not compatible with the current PyTorch "
        "installation.\nThe current PyTorch install supports CUDA capabilities sm_70 sm_80.\nIf",
        "CUDA Archs: 7.0 8.0; ROCm: Disabled; Neuron: Disabled",
        "  - NVCC architecture flags: -gencode;arch=compute_70,code=sm_70;"
        "-gencode;arch=compute_80,code=sm_80\n  - CuDNN 90.1",
    ],
)
def test_a_list(pasted):
    results = archmatrix.check(archs=pasted, gpu=["3.7", "7.0", "8.0", "9.0"])
    assert [each["via"] for each in results] == [None, "sm_70", "sm_80", None]
