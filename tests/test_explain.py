"""`explain` finds the cause of a pasted error, and never guesses one."""

import io
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import archmatrix
from archmatrix.profiles.pastes import Paste, known_messages
from support import pastes
from support.binaries import library
from support.manual import is_documented
from support.pastes import NO_KERNEL, SITE, collect_env, not_compatible, smi_table, traceback

RTX_5090 = not_compatible("NVIDIA GeForce RTX 5090", "sm_120", "sm_50 sm_80 sm_86 sm_90")
CSV = "compute_cap, driver_version, name, index\n6.1, 570.86.15, NVIDIA TITAN Xp, 0\n"
SHAPES = {
    "not compatible": (RTX_5090, {"gpus": ["sm_120"], "python": "3.11", "cause": "no-code"}),
    "too old": (pastes.TOO_OLD, {"gpus": ["sm_61"], "cause": "no-code"}),
    "a range": (
        pastes.minimum_and_maximum("Quadro P620", "6.1", "7.0", "12.0"),
        {"cause": "no-code"},
    ),
    "a list of CCs": (
        pastes.LIST_OF_CCS,
        {"gpus": ["sm_70"], "packages": {"torch": "2.13.0+cu130"}, "cause": "no-code"},
    ),
    "an old driver": (
        pastes.OLD_DRIVER,
        {"driver": "535", "cause": "old-driver", "missing": ["gpu"], "install": None},
    ),
    "collect_env": (
        collect_env("2.7.1+cu126", "12.6", "NVIDIA GeForce RTX 5090", "575.57.08"),
        {
            "driver": "575.57.08",
            "platform": "linux-64",
            "packages": {"torch": "2.7.1+cu126"},
            "cause": "no-code",
        },
    ),
    "a CPU-only build": (
        collect_env("2.8.0+cpu", "None", "Tesla T4", "550.54.15"),
        {"cause": "cpu-only"},
    ),
    "vLLM's collect_env": (
        pastes.VLLM_ENV
        + traceback("vllm/attention/layer.py", "torch/_ops.py", error=pastes.BAD_PTX),
        {"gpus": ["sm_90"], "failed_in": "vllm", "cause": "old-driver"},
    ),
    "the table of nvidia-smi": (
        smi_table("Tesla V100-SXM2...", "470.57.02") + "torch==2.8.0",
        {"gpus": ["sm_70"], "driver": "470.57.02", "cause": "old-driver"},
    ),
    "Windows": (
        smi_table("NVIDIA GeForce RTX 3060", "572.16", "WDDM"),
        {"platform": "win-64", "missing": ["version"]},
    ),
    "nvidia-smi -L": (
        "GPU 0: NVIDIA L4 (UUID: GPU-1)\nGPU 1: Tesla P100-PCIE-16GB (UUID: GPU-2)\n"
        f"torch 2.8.0\n{NO_KERNEL}",
        {"gpus": ["sm_89", "sm_60"], "cause": "few-kernels"},
    ),
    "CSV": (
        CSV + "torch==2.9.1\n" + NO_KERNEL,
        {"gpus": ["sm_61"], "driver": "570.86.15", "cause": "few-kernels"},
    ),
    "TensorFlow": (
        pastes.TENSORFLOW,
        {"gpus": ["sm_120"], "packages": {"tensorflow": "2.20.0"}, "cause": "missing-kernels"},
    ),
    "TensorFlow without a version": (
        pastes.TENSORFLOW.partition("16GB")[2],
        {"cause": "needs-jit"},
    ),
    "JAX": (
        pastes.JAX,
        {"gpus": ["sm_37"], "python": "3.11", "failed_in": "jax", "cause": "no-code"},
    ),
    "HIP": (pastes.HIP, {"gpus": ["gfx1010"], "cause": "no-code"}),
    "onnxruntime": (
        pastes.ONNX + "GPU: RTX 5090\nonnxruntime-gpu==1.23.0\ntorch==2.8.0",
        {"failed_in": "onnxruntime", "cause": "no-code"},
    ),
    "Triton": (
        pastes.TRITON,
        {"gpus": ["sm_61"], "failed_in": "triton", "cause": "runtime-compiler"},
    ),
    "xformers": (
        pastes.XFORMERS,
        {"gpus": ["sm_120"], "failed_in": "xformers", "cause": "no-code"},
    ),
    "CuPy": (pastes.CUPY, {"gpus": ["sm_70"], "driver": "470", "cause": "old-driver"}),
    "Ultralytics": (pastes.ULTRALYTICS, {"gpus": ["sm_120"], "python": "3.11", "cause": "no-code"}),
    "detectron2": (pastes.DETECTRON + NO_KERNEL, {"gpus": ["sm_35"], "cause": "no-code"}),
}


@pytest.fixture
def explain(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so that no environment is active

    def run(text, *options):
        Path("error.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return cli("explain", "error.txt", *options)

    return run


@pytest.mark.parametrize(("text", "expected"), SHAPES.values(), ids=SHAPES)
def test_each_shape(explain, text, expected):
    ran = explain(text, "--json")
    assert {key: ran.json[key] for key in expected} == expected
    assert ran.status == (0 if ran.json["cause"] else 1)
    assert not {"ada", "secret", "private"} & set(
        re.findall("[a-z]+", explain(text).text + ran.text)
    )


def each_line(before, after=""):
    return lambda text: "".join(f"{before}{line}{after}\n" for line in text.splitlines())


AS_PEOPLE_PASTE = {
    "vLLM's log": each_line(
        "\x1b[1;36m(EngineCore_DP0 pid=77)\x1b[0;0m ERROR 01-05 10:11:12 [core.py:843] "
    ),
    "compose": each_line("worker-1  | "),
    "ranks": each_line("[rank3]: "),
    "timestamps": each_line("2026-01-05T10:11:12.123456Z "),
    "quoted": each_line("> "),
    "blank lines": each_line("", "\n"),
    "once for each GPU": lambda text: text * 4,
    "full-width colons": lambda text: text.replace("version:", "version\N{FULLWIDTH COLON}"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("changed", AS_PEOPLE_PASTE.values(), ids=AS_PEOPLE_PASTE)
def test_prefixes_colours_and_encodings_change_nothing(explain, changed):
    text = RTX_5090 + collect_env("2.6.0+cu124", "12.4", "NVIDIA GeForce RTX 5090", "570.86.16")
    text += smi_table("NVIDIA GeForce RTX 5090", "570.86.16") + traceback("torch/nn/functional.py")
    assert explain(changed(text), "--json").json == explain(text, "--json").json


def test_a_message_may_be_wrapped_anywhere_between_words(explain):
    wrapped = textwrap.fill(RTX_5090, 37, break_long_words=False, break_on_hyphens=False)
    assert explain(wrapped, "--json").json == explain(RTX_5090, "--json").json


def test_the_command_installs_a_build_that_runs(explain, cli):
    text = collect_env("2.7.1+cu126", "12.6", "NVIDIA GeForce RTX 5090", "575.57.08")
    install = explain(text, "--json").json["install"]
    assert install.startswith("pip install torch==2.7.1+cu128 ")  # the smallest change
    assert cli("which", "torch==2.7.1+cu128", "--gpu", "5090@575.57.08").status == 0
    assert f"\n  {install}\n" in explain(text).out


def test_a_list_outranks_the_stored_data(explain):
    own_build = not_compatible("NVIDIA A100", "sm_80", "sm_70") + "torch==2.8.0"
    assert explain(own_build, "--json").json["cause"] == "no-code"
    assert explain("torch==2.8.0\n['sm_61']", "--gpu", "GTX 1080", "--json").json["cause"] is None


@pytest.mark.parametrize(
    "text",
    [
        not_compatible("Tesla T4", "sm_75", "sm_37 sm_50 sm_70 sm_80"),
        pastes.minimum_and_maximum("NVIDIA GB10", "12.1", "8.0", "12.0"),
    ],
)
def test_a_false_warning_is_called_false(explain, text):
    said = explain(text, "--json").json
    assert (said["cause"], said["install"], said["missing"]) == (None, None, [])
    assert [each["id"] for each in said["findings"]] == ["false-warning"]
    assert "warning is false" in explain(text).out


def test_the_traceback_tells_which_package_failed(explain):
    text = collect_env("2.8.0+cu128", "12.8", "Tesla T4", "570.86.16")
    said = explain(text + traceback("flash_attn/interface.py", "torch/_ops.py"), "--json").json
    assert (said["failed_in"], said["cause"], said["install"]) == ("flash-attn", "no-code", None)
    said = explain(text + traceback("xformers/ops/fmha.py", "torch/_ops.py"), "--json").json
    assert (said["failed_in"], said["cause"], said["missing"]) == ("xformers", None, ["version"])


def test_lost_kernels_are_the_cause_only_where_the_error_names_them(explain):
    text = "vllm==0.11.2\n", "--gpu", "T4@580", "--json"
    marlin = traceback("vllm/layers/marlin_utils.py", "torch/_ops.py")
    assert explain(text[0] + marlin, *text[1:]).json["cause"] == "missing-kernels"
    assert explain(text[0] + traceback("vllm/worker.py"), *text[1:]).json["cause"] is None


@pytest.mark.parametrize(
    ("text", "missing", "command"),
    [
        (NO_KERNEL, ["gpu", "driver", "version"], "pip freeze"),
        (f"torch==2.8.0\n{NO_KERNEL}", ["gpu", "driver"], "nvidia-smi --query-gpu"),
        (f"torch==2.8.7\n{CSV}{NO_KERNEL}", ["archs"], "archmatrix doctor"),
        (
            f"torch==2.8.0\nGPU 0: Voodoo 9 (UUID: GPU-1)\n{NO_KERNEL}",
            ["gpu", "driver"],
            "nvidia-smi",
        ),
        ("torch==2.8.0+rocm6.4\nHIP error: invalid device function", ["gpu"], "rocminfo"),
    ],
)
def test_a_missing_fact_is_named_with_its_command(explain, text, missing, command):
    said, ran = explain(text, "--json").json, explain(text)
    assert (said["cause"], said["missing"], ran.status) == (None, missing, 1)
    assert (command in ran.out, "archmatrix doctor" in ran.out) == (True, True)


def test_out_of_memory_is_not_its_business(explain):
    text = collect_env("2.8.0+cu128", "12.8", "Tesla T4", "570.86.16")
    text += traceback("torch/nn/functional.py", error="torch.OutOfMemoryError: CUDA out of memory.")
    ran = explain(text)
    assert ran.status == 1
    assert "ran out of memory" in ran.out
    assert "pip install" not in ran.out


def test_standard_input_options_and_python(cli, monkeypatch):
    text = f"torch==2.8.0\n{NO_KERNEL}"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    ran = cli("explain", "--gpu", "GTX 1080", "--python", "3.11", "--json")
    assert (ran.status, ran.json) == (0, archmatrix.explain(text, gpu="GTX 1080", python="3.11"))


@pytest.mark.parametrize(
    ("text", "message"),
    [(" \n", "empty"), ("x" * 2**20 + "x", "over 1 MiB")],
    ids=["empty", "long"],
)
def test_what_is_no_paste_is_refused(explain, text, message):
    ran = explain(text)
    assert ran.status == 2
    assert message in ran.err


def test_no_pattern_repeats_without_a_bound():
    folder = Path(archmatrix.__file__).with_name("profiles")
    patterns = (folder / "pastes.toml").read_text() + (folder / "messages.toml").read_text()
    without_comments = re.sub(r"(?m)^#.*|\\.|\[[^\]\n]*\]", "x", patterns)
    assert re.findall(r".*(?:[*+]|,\}).*", without_comments) == []


@given(
    st.lists(
        st.sampled_from([word for text, _ in SHAPES.values() for word in re.split("(\\W)", text)])
    )
)
def test_any_jumble_of_those_words_is_read(words):
    paste = Paste("".join(words))
    assert all(each.names or each.arch for each in paste.gpus)
    assert all(name == name.lower() for name in paste.packages)


WITH_PTX = not_compatible("NVIDIA GeForce RTX 3090", "sm_86", "sm_37 sm_70 compute_37")
BELOW_THE_RANGE = pastes.minimum_and_maximum("GeForce GTX 1080", "6.1", "7.0", "12.0")
ON_2_8 = f"torch==2.8.0\n{NO_KERNEL}"
NO_CUDART = "libcudart.so.12: cannot open shared object file: No such file or directory"
NO_KEY, NO_GPU = "KeyError: 'labels'", "RuntimeError: No CUDA GPUs are available"
ON_5090 = f"{not_compatible('NVIDIA GeForce RTX 5090', 'sm_120', 'sm_80 sm_90')}{NO_KERNEL}"
NO_JAXLIB = "WARNING: a CUDA-enabled jaxlib is not installed. Falling back to cpu."
WHILE_HANDLING = "During handling of the above exception, another exception occurred:"
TWO_CARDS = "PyTorch version: 2.8.0+cu128\nGPU 0: NVIDIA RTX A6000\nGPU 1: Quadro P400\n"


@pytest.mark.parametrize(
    ("text", "cause", "said"),
    [
        (WITH_PTX, "needs-jit", "slow to start"),
        (WITH_PTX + NO_KERNEL, "no-code", "needs driver 580"),
        (BELOW_THE_RANGE + "torch==2.7.1", "no-code", "That is for linux-64"),
        (BELOW_THE_RANGE + "['sm_50', 'sm_60']\nC:\\ComfyUI\\main.py", "no-code", "win-64"),
        (TWO_CARDS + "ValueError: shapes do not match", None, "not of a kind"),
        (TWO_CARDS + "RuntimeError: CUDNN_STATUS_NOT_SUPPORTED", None, "would fail on Quadro P400"),
        (
            f"torch==2.7.1+cu126\nGPU 0: A100\nDriver Version: 535\n{pastes.BAD_PTX}",
            "old-driver",
            "The program fails",
        ),
        (f"my laptop has a GTX 1070\n- `torch=2.8.0`\n{NO_KERNEL}", "few-kernels", "GTX 1070"),
        (f"fine on an RTX 3090, not on a GTX 1070\n{ON_2_8}", "few-kernels", "on GeForce GTX 1070"),
        (f"It does not work on my GTX 1070.\n{ON_2_8}", "few-kernels", "on GeForce GTX 1070"),
        (f"My GTX 1070 works, but the server fails.\n{ON_2_8}", None, "--gpu"),
        (f"I tried an RTX 3090 and a GTX 1070.\n{ON_2_8}", None, "--gpu"),
        (f"{TWO_CARDS}Segmentation fault (core dumped)", None, "not of a kind"),
        (f"{pastes.TOO_OLD}KeyError: 'loss'", None, "not of a kind"),
        (f"{pastes.TOO_OLD}RuntimeError: CUBLAS_STATUS_NOT_SUPPORTED", None, "doctor"),
        (f"{TWO_CARDS}{NO_KERNEL}", "few-kernels", "on Quadro P400"),
        (TWO_CARDS + traceback("xformers/ops.py", "torch/_ops.py"), None, "doctor"),
        (f"UserWarning: {NO_CUDART}\nValueError: no such file", None, "not of a kind"),
        (
            f"* **GPU:** GTX 1070\n* **PyTorch Version:** `2.8.0`\n{NO_KERNEL}",
            "few-kernels",
            "1070",
        ),
        (f"WARNING 06-13 11:42:20 ops.py:11] {NO_CUDART}\nValueError: x", None, "not of a kind"),
        (f"level=INFO msg={NO_CUDART}\nError: no such model", None, "not of a kind"),
        (f"{NO_CUDART}\n{traceback('app/a.py', error=NO_KEY)}", None, "not of a kind"),
        (
            f"{NO_CUDART}\n{WHILE_HANDLING}\n{traceback('app/a.py', error=NO_KEY)}",
            "missing-library",
            "libcudart",
        ),
        (f"{NO_JAXLIB}\n{traceback('torch/cuda/a.py', error=NO_GPU)}", None, "doctor"),
        (f"{ON_2_8}\nMy GTX 1070 is not out of memory.", "few-kernels", "GTX 1070"),
        ("dmesg: Out of memory: Killed process 123", None, "doctor"),
        (f"I run it on a T4. My colleague has a GTX 1070.\n{ON_2_8}", None, "--gpu"),
        (f"I have a GT 730. Would a GTX 1070 help?\n{ON_2_8}", None, "--gpu"),
        (f"I replaced my GTX 1070 with a 4090.\n{ON_2_8}", None, "RTX 4090"),
        (f"| GPU | GTX 1070 |\n| PyTorch | 2.8.0 |\n{NO_KERNEL}", "few-kernels", "GTX 1070"),
        (
            "Device 0: AMD Radeon RX 7900 XTX, compute capability 11.0\n"
            "Device 1: AMD Radeon Graphics, compute capability 10.3\n"
            "CUDA error: invalid device function at ggml-cuda.cu:10011",
            "no-code",
            "llama.cpp fails: ",
        ),
        (f'{TWO_CARDS}File "/ops/raster.py", line 9, in f\n{NO_KERNEL}', None, "would fail on"),
        (f"GPU: A100\n{pastes.BAD_PTX} at ggml-cuda.cu:6466", "old-driver", "Update the driver"),
        (f"Python version: 3.8\n{ON_5090}", "no-code", "until you use Python 3.9"),
        (f"Python version: 3.8\ntorch==2.4.1\n{ON_5090}", "no-code", "until you use Python 3.9"),
        (
            "GPU: RX 7900 XTX\ntorch==2.7.1\nRuntimeError: Found no NVIDIA driver on your system",
            "no-code",
            "+rocm",
        ),
        ('File "/Users/a/b.py"\nError: Torch not compiled with CUDA enabled', "cpu-only", "mps"),
        (
            "torch==2.14.1\nGPU: RTX 4090\nDriver Version: 570\n"
            + traceback("torch/a.py", error=f"OSError: {NO_CUDART.replace('12', '13')}"),
            "missing-library",
            "+cu126",
        ),
        (
            "torch==2.7.1+rocm6.3\nGPU 0: RX 7900 XTX (gfx1100)\nGPU 1: Radeon Graphics (gfx1036)\n"
            "RuntimeError: HIP error: invalid device function",
            "no-code",
            "HIP_VISIBLE_DEVICES",
        ),
        (f"PyTorch: 2.8.0+ghp.token\n{NO_KERNEL}", None, "2.8.0+local"),
    ],
)
def test_the_cause_fits_all_that_the_text_says(explain, text, cause, said):
    out = explain(text).out
    assert explain(text, "--json").json["cause"] == cause, out
    assert said in out, out
    assert "warning is false" not in out


SYMBOL = "undefined symbol: _ZN3c104cuda9SetDeviceEi"
STATED = [
    (f"ImportError: {SITE}/flash_attn_2_cuda.so: {SYMBOL}", "abi-mismatch", "flash-attn fails"),
    (
        f"ImportError: {SITE}/torch/lib/libtorch_cuda.so: undefined symbol: ncclCommRegister",
        "version-mismatch",
        "LD_LIBRARY_PATH",
    ),
    (f"ImportError: {NO_CUDART}", "missing-library", "nvidia-cuda-runtime-cu12"),
    (
        "Could not locate cudnn_ops64_9.dll. Please make sure",
        "missing-library",
        "cudnn_ops64_9.dll",
    ),
    ("ImportError: libcuda.so.1: cannot open shared object file", "driver-missing", "--gpus all"),
    ("RuntimeError: operator torchvision::nms does not exist", "version-mismatch", "one index"),
    (
        "On a GTX 1080.\ncupy.cuda.compiler.CompileException: nvrtc: error: invalid value for "
        "--gpu-architecture (-arch)",
        "runtime-compiler",
        "CUDA 8.0 to 12.9",
    ),
    (
        "ptxas fatal   : Value 'sm_120' is not defined for option 'gpu-name'",
        "runtime-compiler",
        "CUDA 12.8 or newer",
    ),
    ("nvcc fatal : Unsupported gpu architecture 'compute_86'", "runtime-compiler", "11.1 or newer"),
    (
        "RuntimeError: The detected CUDA version (12.4) mismatches the version that was used to "
        "compile\nPyTorch (11.8). Please make sure",
        "version-mismatch",
        "Install the toolkit 11.8",
    ),
    (f"ImportError: {SITE}/torch/lib/libtorch_python.so: {SYMBOL}", "version-mismatch", "copies"),
    ("#error -- unsupported GNU version! gcc versions later", "version-mismatch", "CUDAHOSTCXX"),
    ("error: libdevice not found at ./libdevice.10.bc", "missing-library", "XLA_FLAGS"),
    ("fatal : Unsupported .version 8.4; current version is '8.2'", "runtime-compiler", "ptxas"),
    ("has constraint __cuda >=11.0 conflicting with __cuda-10.2-0", "solver-lacks-cuda", "CONDA"),
    ("libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent", "version-mismatch", "mkl<2024.1"),
    ("Error 802: system not yet initialized", "driver-missing", "fabricmanager"),
    ("Failed to initialize NVML: Driver/library version mismatch", "driver-mismatch", "Reboot"),
    (
        "└─ __cuda >=12 , which is missing on the system.",
        "solver-lacks-cuda",
        "CONDA_OVERRIDE_CUDA",
    ),
    (
        f"UserWarning: {pastes.OLD_DRIVER[14:]}\nRuntimeError: No CUDA GPUs are available",
        "old-driver",
        "Update the driver",
    ),
    (
        "CUDA error: no kernel image is available for execution on the device\n"
        "  current device: 0, in function ggml_cuda_compute_forward at ggml-cuda.cu:2366",
        "no-code",
        "llama.cpp fails",
    ),
]


@pytest.mark.parametrize(("text", "cause", "said"), STATED)
def test_a_message_that_states_its_cause_is_enough(explain, text, cause, said):
    ran = explain(text)
    assert (explain(text, "--json").json["cause"], ran.status) == (cause, 0), ran.out
    assert said in ran.out
    assert not re.search("collect_env|ada|secret", ran.out)


def test_every_cause_that_a_message_states_is_of_its_kind_and_is_documented():
    known = known_messages()
    for message in (each for each in known.messages if each.states):
        cause = known.causes[message.states]
        assert cause.id in known.kinds[message.kind].causes
        assert is_documented(f"`{cause.id}`")
        named = re.findall(r"\{(\w+)\}", cause.says + cause.remedy)
        assert set(named) <= {"program", *re.compile(message.pattern).groupindex}


ON_A_T4 = "GPU 0: Tesla T4 (UUID: GPU-1)\nGPU 1: Tesla T4 (UUID: GPU-2)\ntorch==2.8.0\n"
ERRORS = [
    *(text for text, *_ in STATED),
    ON_A_T4 + traceback("flash_attn/interface.py", "torch/_ops.py"),
    ON_A_T4 + traceback("xformers/ops/fmha.py"),
    ON_A_T4 + traceback("torch/nn/linear.py", error="RuntimeError: CUBLAS_STATUS_EXECUTION_FAILED"),
    ON_A_T4 + "Segmentation fault",
    ON_A_T4 + "torch.OutOfMemoryError: CUDA out of memory",
    RTX_5090 + traceback("torch/nn/functional.py"),
    pastes.ONNX + "GPU: RTX 5090\nonnxruntime-gpu==1.23.0",
]
BYSTANDERS = [
    "GPU 7: Quadro P400 (UUID: GPU-7)",
    "GPU 8: NVIDIA GeForce GT 710 (UUID: GPU-8)",
    "It works fine on my GTX 1080.",
    "vllm==0.4.0",
    "tensorflow==2.20.0",
    "torchvision==0.9.1",
    "detectron2==0.6",
]


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(ERRORS), st.sets(st.sampled_from(BYSTANDERS), min_size=1), st.booleans())
def test_a_card_or_package_that_the_error_does_not_concern_changes_no_cause(
    explain, text, bystanders, come_first
):
    parts = [text, *sorted(bystanders)][:: -1 if come_first else 1]
    alone, together = (explain(each, "--json").json for each in (text, "\n".join(parts)))
    assert (together["cause"], together["failed_in"]) == (alone["cause"], alone["failed_in"])


def test_the_environment_gives_a_cause_of_the_error_s_kind_only(explain, env, monkeypatch):
    env.install_torch("sm_80 sm_90")
    asking = "--gpu", "RTX 5090", "--json"
    assert explain(NO_KERNEL, *asking).json["cause"] is None
    monkeypatch.setenv("VIRTUAL_ENV", str(env.root))
    said = explain(NO_KERNEL, *asking).json
    assert (said["cause"], said["environment"]) == ("no-code", str(env.root))
    out = explain(NO_KERNEL, "--gpu", "RTX 5090").out
    assert f"{env.root}/bin/python -m pip install" in out
    assert f"This comes from the environment {env.root}" in out
    for other in (
        "ImportError: x.so: undefined symbol: foo",
        "Segmentation fault",
        f"torch==2.8.7\n{NO_KERNEL}",
        f"C:\\work\\train.py\n{NO_KERNEL}",
    ):
        assert explain(other, *asking).json["cause"] is None
    assert not list(env.root.rglob("*.imported"))


def test_the_package_in_the_traceback_is_preferred_in_the_environment(explain, env):
    env.install_torch("sm_80 sm_90")
    for name in "aaa", "ops":
        env.install(f"{name}-1.0", {f"{name}/_C.so": library("sm_80")})
    asking = "--env", env.root, "--gpu", "H100"
    assert explain(traceback("ops/run.py", "torch/_ops.py"), *asking).out.startswith(
        "ops 1.0 fails"
    )
    assert explain(traceback("xformers/run.py"), *asking).status == 1
    assert explain(NO_KERNEL, "--env", "nowhere").status == 2
