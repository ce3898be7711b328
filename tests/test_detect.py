"""`archmatrix detect`, against stand-ins that answer as the real tools and libraries do."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import archmatrix
from archmatrix.hardware.detection import amd, nvidia

MIXED = [("NVIDIA GeForce GTX 1080 Ti", "6.1"), ("NVIDIA RTX A6000", "8.6")]
COMPILER = shutil.which("cc")
SMI = """
import sys
gpus, is_old = {gpus!r}, {is_old!r}
asked = [a.partition("=")[2].split(",") for a in sys.argv if a.startswith("--query-gpu=")]
query = asked[0] if asked else None
if query is None:
    print("| NVIDIA-SMI 470.256.02   Driver Version: 470.256.02   CUDA Version: 11.4     |")
elif is_old and "compute_cap" in query:
    print('Field "compute_cap" is not a valid field to query.')
    sys.exit(2)
else:
    for at, (name, capability) in enumerate(gpus):
        values = dict(name=name, uuid=f"GPU-{{at}}abc", compute_cap=capability)
        values["driver_version"] = "470.256.02"
        print(", ".join(values[field] for field in query))
"""
AGENT = """*******
Agent {number}
*******
  Name:                    {name}
  Uuid:                    {kind}-XX
  Marketing Name:          {marketing}
  Device Type:             {kind}
  ISA Info:
"""
ROCMINFO = (
    "ROCk module is loaded\n==========\nHSA Agents\n==========\n"
    + AGENT.format(number=1, name="AMD Ryzen 9 7950X", marketing="AMD Ryzen 9 7950X", kind="CPU")
    + AGENT.format(number=2, name="gfx1100    ", marketing="Radeon RX 7900 XTX   ", kind="GPU")
    + "    ISA 1\n      Name:                    amdgcn-amd-amdhsa--gfx1100\n"
    + "    ISA 2\n      Name:                    amdgcn-amd-amdhsa--gfx11-generic\n"
)


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """A machine with no GPU, whatever the real one has."""
    (tmp_path / "bin").mkdir()
    for name in "libnvidia-ml.so.1", "libcuda.so.1":
        (tmp_path / "bin" / name).write_text("not a library")
    for name in "PATH", "LD_LIBRARY_PATH", "ROCM_PATH", "ARCHMATRIX_SYSFS":
        monkeypatch.setenv(name, str(tmp_path / "bin"))
    monkeypatch.setattr(nvidia, "_KERNEL_MODULE", tmp_path / "absent")
    return tmp_path / "bin"


@pytest.fixture
def tool(machine):
    def install(name, source):
        (machine / name).write_text(f"#!{sys.executable} -IS\n{source}")
        (machine / name).chmod(0o755)

    return install


@pytest.fixture
def driver_library(machine):
    if not COMPILER or sys.platform != "linux":
        pytest.skip("the stand-in driver needs a C compiler on Linux")

    def install(name, *defines):
        source = Path(__file__).with_name("support") / "driver.c"
        command = [COMPILER, "-shared", "-fPIC", *defines, source, "-o", machine / name]
        subprocess.run(command, check=True, env={"PATH": str(Path(COMPILER).parent)})

    return install


def archs():
    return [gpu["arch"] for gpu in archmatrix.detect()["gpus"]]


def test_nvml_gives_every_gpu_and_the_driver(cli, driver_library):
    driver_library("libnvidia-ml.so.1")
    assert cli("detect", "--json").json == {
        "driver": "570.124.06",
        "cuda": "12.8",
        "gpus": [
            {"name": "Tesla T4", "vendor": "nvidia", "arch": "sm_75"},
            {"name": "NVIDIA H100 PCIe", "vendor": "nvidia", "arch": "sm_90"},
        ],
        "notes": [],
    }
    assert cli("detect", "--arch-list").out == "7.5;9.0\n"
    assert (
        cli("detect", "--gencode").out
        == "-gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_90,code=sm_90\n"
    )


def test_visible_devices_count_in_cudas_order_not_nvmls(driver_library, monkeypatch):
    driver_library("libnvidia-ml.so.1")
    driver_library("libcuda.so.1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert archs() == ["sm_90"]


def test_the_driver_api_alone(driver_library):
    driver_library("libcuda.so.1")
    found = archmatrix.detect()
    assert ([gpu["arch"] for gpu in found["gpus"]], found["cuda"]) == (["sm_90", "sm_75"], "12.8")


@pytest.mark.parametrize("is_old", [False, True])
def test_nvidia_smi_with_and_without_compute_cap(cli, tool, is_old):
    tool("nvidia-smi", SMI.format(gpus=MIXED, is_old=is_old))
    assert cli("detect").out == (
        "GPU 0  NVIDIA GeForce GTX 1080 Ti  sm_61\nGPU 1  NVIDIA RTX A6000            sm_86\n"
        "Driver 470.256.02 (up to CUDA 11.4)\n"
    )


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("1,0", ["sm_86", "sm_61"]), ("GPU-1a", ["sm_86"]), ("0,-1,1", ["sm_61"]), ("", [])],
)
def test_cuda_visible_devices(tool, monkeypatch, setting, expected):
    tool("nvidia-smi", SMI.format(gpus=MIXED, is_old=False))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    assert archs() == expected


def test_check_asks_the_machine_but_a_named_gpu_borrows_no_driver(cli, tool):
    tool("nvidia-smi", SMI.format(gpus=MIXED, is_old=False))
    asking = ("check", "--json", "--archs", "6.0;8.0", "--cuda", "12.6")
    assert [each["verdict"] for each in cli(*asking).json] == ["old-driver", "old-driver"]
    assert [each["verdict"] for each in cli(*asking, "--gpu", "A100").json] == ["native"]


def test_the_variables_override_detection(tool, monkeypatch):
    tool("nvidia-smi", "raise SystemExit('must not be asked')")
    monkeypatch.setenv("ARCHMATRIX_GPU", "A100, mi250x")
    monkeypatch.setenv("ARCHMATRIX_DRIVER", "550.54.15")
    found = archmatrix.detect()
    assert ([gpu["arch"] for gpu in found["gpus"]], found["driver"], found["cuda"]) == (
        ["sm_80", "gfx90a"],
        "550.54.15",
        "12.4",
    )


def test_kfd_topology_and_rocm_visibility(cli, machine, monkeypatch):
    for number, (simds, version) in {0: (0, 0), 2: (416, 90010), 10: (192, 110000)}.items():
        node = machine / f"class/kfd/kfd/topology/nodes/{number}"
        node.mkdir(parents=True)
        (node / "properties").write_text(
            f"cpu_cores_count 0\nsimd_count {simds}\ngfx_target_version {version}\n"
        )
    assert cli("detect", "--arch-list").out == "gfx90a;gfx1100\n"
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1,0")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0")
    assert archs() == ["gfx1100"]


def test_rocminfos_cpu_agents_and_generic_targets_are_not_gpus(tool):
    tool("rocminfo", f"print({ROCMINFO!r})")
    assert archmatrix.detect()["gpus"] == [
        {"name": "Radeon RX 7900 XTX", "vendor": "amd", "arch": "gfx1100"}
    ]


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("other", "", "no GPU was found"),
        (
            "nvidia-smi",
            "print('Failed to initialize NVML: Driver/library version mismatch'); "
            "raise SystemExit(18)",
            "reboot",
        ),
        (
            "nvidia-smi",
            "print('No devices were found'); raise SystemExit(6)",
            "No devices were found",
        ),
        ("nvidia-smi", "import time; time.sleep(60)", "did not answer"),
        ("rocminfo", "import time; time.sleep(60)", "did not answer"),
    ],
)
def test_failures_give_a_plain_message(cli, tool, monkeypatch, name, source, said):
    tool(name, source)
    if "sleep" in source:
        monkeypatch.setattr(amd if name == "rocminfo" else nvidia, "TOOL_SECONDS", 1)
    ran = cli("detect")
    assert (ran.status, ran.out) == (1, "")
    assert said in ran.err


def test_a_mismatch_seen_by_nvml_stops_which_with_a_way_out(cli, driver_library):
    driver_library("libnvidia-ml.so.1", "-DINIT_STATUS=18")
    ran = cli("which")
    assert ran.status == 2
    assert "mismatch" in ran.err
    assert "--gpu" in ran.err


def test_a_processors_own_gpu_is_not_judged_beside_a_card(cli, tool):
    tool("nvidia-smi", SMI.format(gpus=MIXED[1:], is_old=False))
    tool("rocminfo", f"print({ROCMINFO.replace('gfx1100', 'gfx1036')!r})")
    assert archs() == ["sm_86", "gfx1036"]
    ran = cli("check", "--archs", "8.0")
    assert ran.status == 0
    assert "(gfx1036) is left out" in ran.err


def test_doctor_says_when_a_gpu_could_not_be_told(cli, tool):
    tool("nvidia-smi", SMI.format(gpus=[("GeForce GT 730", ""), *MIXED], is_old=True))
    venv.create("env")
    assert "left out: 'GeForce GT 730' could be" in cli("doctor", "--env", "env").err


def test_a_hung_way_does_not_stop_the_others(driver_library, tool, monkeypatch):
    monkeypatch.setattr(nvidia, "_HEAD_START_SECONDS", 0.2)
    driver_library("libnvidia-ml.so.1", "-DSTART_SECONDS=600")
    tool("nvidia-smi", SMI.format(gpus=MIXED, is_old=False))
    assert archs() == ["sm_61", "sm_86"]


def test_a_slow_start_is_waited_for_although_the_other_ways_find_nothing(
    driver_library, monkeypatch
):
    monkeypatch.setattr(nvidia, "_HEAD_START_SECONDS", 0.1)
    driver_library("libnvidia-ml.so.1", "-DSTART_SECONDS=1")
    assert archs() == ["sm_75", "sm_90"]


def test_cuda_compat_runs_a_newer_cuda_on_an_old_driver(cli, driver_library):
    asking = "check", "--json", "--archs", "7.5 9.0", "--cuda", "13.0"
    driver_library("libnvidia-ml.so.1")
    without = cli(*asking).json
    assert [each["verdict"] for each in without] == ["old-driver", "old-driver"]
    assert without[0]["findings"][-1]["id"] == "cuda-compat"
    driver_library("libcuda.so.1", "-DCUDA_VERSION=13000")
    ran = cli(*asking)
    assert ran.status == 0
    assert "cuda-compat lets driver 570.124.06 run CUDA 13.0" in ran.err


def test_cuda_compat_on_a_card_that_refuses_it(cli, driver_library):
    driver_library("libnvidia-ml.so.1")
    driver_library("libcuda.so.1", "-DCUDA_VERSION=13000", "-DINIT_STATUS=804")
    ran = cli("detect")
    assert ran.status == 1
    assert "cuda-compat is loaded" in ran.err
    assert "reboot" not in ran.err
