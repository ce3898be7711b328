"""GPUs, drivers and lists as people type and paste them."""

import pytest

import archmatrix
from support import typed


def asked(**options):
    (result,) = archmatrix.check(**{"archs": "8.0", "gpu": "8.0", **options})
    return result


@pytest.mark.parametrize(("pasted", "arch"), typed.ONE_GPU)
def test_a_gpu(pasted, arch):
    assert asked(gpu=pasted)["arch"] == arch


@pytest.mark.parametrize(("pasted", "cards"), typed.SEVERAL_GPUS)
def test_several_gpus(pasted, cards):
    results = archmatrix.check(archs="8.0", gpu=pasted, platform="linux-64")
    assert ["@".join(filter(None, [e["arch"], e["driver"]])) for e in results] == cards.split()


@pytest.mark.parametrize(("pasted", "message"), typed.NOT_A_GPU)
def test_what_names_no_gpu_is_not_taken_for_one(pasted, message):
    with pytest.raises(archmatrix.ArchmatrixError, match=message):
        asked(gpu=pasted)


@pytest.mark.parametrize("pasted", typed.NOT_A_DRIVER)
def test_what_names_no_driver_is_refused(pasted):
    with pytest.raises(archmatrix.ArchmatrixError, match="not a driver"):
        asked(driver=pasted)


@pytest.mark.parametrize(("pasted", "driver"), typed.DRIVERS)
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
