"""Errors and reports in the shapes that people paste. The machines and paths are made up."""

SITE = "/home/ada/secret-project/.venv/lib/python3.11/site-packages"
NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"


def traceback(*files, error=NO_KERNEL):
    frames = (f'  File "{SITE}/{file}", line 7, in forward\n    return run(x)\n' for file in files)
    return f"Traceback (most recent call last):\n{''.join(frames)}{error}\n"


def not_compatible(name, arch, archs):
    return f"""{SITE}/torch/cuda/__init__.py:287: UserWarning:
{name} with CUDA capability {arch} is not compatible with the current PyTorch installation.
The current PyTorch install supports CUDA capabilities {archs}.
If you want to use the {name} GPU with PyTorch, please check the instructions at https://x.test/
"""


def minimum_and_maximum(name, capability, lowest, highest):
    return f"""    Found GPU0 {name} which is of cuda capability {capability}.
    Minimum and Maximum cuda capability supported by this version of PyTorch is
    ({lowest}) - ({highest})
"""


def collect_env(torch, cuda, gpu, driver, more=""):
    return f"""PyTorch version: {torch}
Is debug build: False
CUDA used to build PyTorch: {cuda}
ROCM used to build PyTorch: N/A

OS: Ubuntu 24.04.1 LTS (x86_64)
Python version: 3.11.9 (main, Apr  6 2024, 17:59:24) [GCC 13.2.0] (64-bit runtime)
Python platform: Linux-6.8.0-45-generic-x86_64-with-glibc2.39
Is CUDA available: True
CUDA runtime version: 11.5.119
GPU models and configuration: GPU 0: {gpu}
Nvidia driver version: {driver}

[pip3] numpy==2.1.0
[pip3] private-ranker==1.0
[pip3] torch=={torch.partition("+")[0]}
{more}"""


def smi_table(name, driver, mode="On"):
    return f"""+-----------------------------------------------------------------------------+
| NVIDIA-SMI {driver}     Driver Version: {driver}     CUDA Version: 11.8     |
|-------------------------------+----------------------+----------------------+
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
|===============================+======================+======================|
|   0  {name}  {mode}   | 00000000:3B:00.0 Off |                    0 |
| N/A   31C    P0    25W / 250W |      0MiB / 16384MiB |      0%      Default |
|    0   N/A  N/A      1412      G   /usr/lib/xorg/Xorg                 4MiB  |
"""


TOO_OLD = """    Found GPU1 Tesla P40 which is of cuda capability 6.1.
    PyTorch no longer supports this GPU because it is too old.
    The minimum cuda capability supported by this library is 7.5.
"""
LIST_OF_CCS = """UserWarning: Found GPU0 Tesla V100-PCIE-32GB which is of compute capability (CC) 7.0.
The following list shows the CCs this version of PyTorch was built for and the hardware CCs it supports:
- 7.5 which supports hardware CC >=7.5,<8.0
- 8.0 which supports hardware CC >=8.0,<9.0 except {8.7}
- 10.1 which supports hardware CC {10.1, 11.0}
- 12.0 which supports hardware CC >=12.0,<13.0
Your installed torch==2.13.0+cu130 does not include kernels for this GPU. Reinstall it, e.g.:
  For CUDA 12.6 use pip install torch==2.13.0 --index-url https://x.test/cu126
"""  # noqa: E501
OLD_DRIVER = (
    "RuntimeError: The NVIDIA driver on your system is too old (found version 12020). Please update"
)
VLLM_ENV = """==============================
       PyTorch Info
==============================
PyTorch version              : 2.9.0+cu128
CUDA used to build PyTorch   : 12.8
Python version               : 3.12.3 (main) (64-bit runtime)
GPU models and configuration :
GPU 0: NVIDIA H100 PCIe
GPU 1: NVIDIA H100 PCIe

Nvidia driver version        : 550.144.03
vLLM Version                 : 0.11.2
vLLM Build Flags:
  CUDA Archs: Not Set; ROCm: Disabled
"""
BAD_PTX = "torch.AcceleratorError: CUDA error: the provided PTX was compiled with an unsupported toolchain."  # noqa: E501
TENSORFLOW = """### TensorFlow version

2.20.0

### GPU model and memory

RTX 5070 Ti 16GB

W0000 00:00:17.1 91 gpu_device.cc:2431] TensorFlow was not built with CUDA kernel binaries
compatible with compute capability 12.0. CUDA kernels will be jit-compiled from PTX.
"""
JAX = """jax:    0.6.2
jaxlib: 0.6.2
python: 3.11.4 (main)
device info: Tesla K80-2, 2 local devices"
platform: uname_result(system='Linux', node='ada-box', release='5.4', machine='x86_64')
INTERNAL: Failed call to cudaGetFuncBySymbol: cudaErrorNoKernelImageForDevice: no kernel image
"""
HIP = """RuntimeError: HIP error: invalid device function
      Name:                    amdgcn-amd-amdhsa--gfx1010:xnack-
['gfx900',
 'gfx1030',
 'gfx1100']
"""
ONNX = (
    "Non-zero status code returned while running Conv node. Name:'c1' Status Message: CUDA error "
    "cudaErrorNoKernelImageForDevice:no kernel image is available for execution on the device\n"
)
TRITON = (
    "RuntimeError: Found NVIDIA GeForce GTX 1070 which is too old to be supported by the triton "
    "GPU compiler, which is used as the backend. Triton only supports devices of CUDA Capability "
    ">= 7.0, but your device is of CUDA capability 6.1"
)
XFORMERS = """`fa3F@2.8.3` is not supported because:
    requires device with capability <= (9, 0) but your GPU has capability (12, 0) (too new)
"""
CUPY = """CuPy Version                 : 13.4.1
CUDA Driver Version          : 11040
Device 0 Name                : Tesla V100-SXM2-32GB
Device 0 Compute Capability  : 70
"""
ULTRALYTICS = (
    "Ultralytics 8.3 🚀 Python-3.11.9 torch-2.7.1+cu126 CUDA:0 (NVIDIA GeForce RTX 5080, 16303MiB)"
)
DETECTRON = """GPU 0,1                 Tesla K40m
  - NVCC architecture flags: -gencode;arch=compute_50,code=sm_50;-gencode;arch=compute_70,code=sm_70
"""
