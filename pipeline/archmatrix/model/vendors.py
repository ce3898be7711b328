"""NVIDIA's and AMD's own libraries, which packages bundle without compiling them."""

import re

_FAMILIES = """
cublas cudart cudnn cudss cufft cufile cupti curand cusolver cusparse cutensor nccl npp nvblas
nvcomp nvinfer nvjitlink nvjpeg nvperf nvrtc nvshmem nvvm pcsamplingutil
amd_comgr amdhip64 aotriton hipblas hipfft hiprand hiprtc hipsolver hipsparse hiptensor hsa-runtime
magma miopen rccl rocalution rocblas rocfft rocprofiler rocrand rocroller rocshmem rocsolver
rocsparse roctracer
"""
_FAMILY = f"(?:lib)?({'|'.join(_FAMILIES.split())})"
# A Python extension such as nccl_ops.cpython-311-x86_64-linux-gnu.so is somebody's own code.
_LIBRARY = re.compile(rf"(?=lib|nvshmem|.*\.dll$){_FAMILY}(?!.*\.(cpython|abi3|pyd))")
_KERNEL_FOLDER = re.compile(r"(?:^|/)(cupti[^/]*|rocblas|hipblaslt|hipsparselt|aotriton\.images)/")
_PACKAGE = re.compile(rf"nvidia-|cuda-|cudatoolkit|rocm-|{_FAMILY}([a-z]{{0,2}}|2k)(-|$)")
# Loaded only for one feature, which itself needs a recent GPU.
_SPECIAL_PURPOSE = re.compile(
    "cusparselt|nvshmem|cupti|nvperf|cufile|hipblaslt|hipsparselt|aotriton"
)


def is_vendor_library(path: str) -> bool:
    path = path.lower().replace("\\", "/")
    return bool(_LIBRARY.match(path.rpartition("/")[2]) or _KERNEL_FOLDER.search(path))


def is_vendor_package(name: str) -> bool:
    return bool(_PACKAGE.match(name.lower().replace("_", "-")))


def is_special_purpose(name: str) -> bool:
    return bool(_SPECIAL_PURPOSE.search(name.lower()))
