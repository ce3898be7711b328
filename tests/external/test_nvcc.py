"""Accidents that publishers have had, built again with the real nvcc and rattler-build."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual import MANUAL
from support.projects import write

SOURCE = """
__global__ void scale(float *x, int n) { for (int j = 0; j < n; j++) x[threadIdx.x] *= sinf(j); }
void run(float *x) { scale<<<1, 1>>>(x, 3); }
"""


def code_for(*targets):
    return [f"-gencode=arch=compute_{each.partition('_')[2]},code={each}" for each in targets]


@pytest.fixture
def nvcc(program):
    def build(*flags, name="libk.so"):
        compiler = [program("nvcc"), "-shared", "-Xcompiler=-fPIC", "-cudart=none"]
        subprocess.run([*compiler, write("k.cu", SOURCE), "-o", name, *flags], check=True)
        return name

    return build


def audit_of(cli, *arguments):
    (audit,) = cli("audit", *arguments, "--json").json
    return audit


@pytest.mark.parametrize(
    ("flags", "meant", "said"),
    [
        ([], "8.0;9.0", "sm_80 is missing"),  # the list never reached nvcc
        (code_for("sm_75"), "7.5;8.0;8.6;8.9;9.0", "does not run on 9.0"),
        (code_for("sm_80", "sm_90"), "8.0;9.0;10.0;12.0", "does not run on 12.0"),
        (code_for("sm_90", "sm_100a"), "9.0;10.0", "does not run on 10.3"),
        (code_for("sm_80", "sm_86", "sm_90"), "8.0;8.6;8.9;9.0", "sm_89 is missing"),
        (code_for("sm_80", "sm_90"), "9.0", "the list lacks sm_80"),
        (["-G", *code_for("sm_90", "compute_90")], "9.0+PTX", "compiled with -G"),
    ],
)
def test_an_accident_is_caught(cli, nvcc, flags, meant, said):
    ran = cli("audit", nvcc(*flags), "--archs", meant, "--strict")
    assert (ran.status, said in ran.out) == (1, True), ran.out


@pytest.mark.parametrize("word", ["all", "all-major"])
def test_all_means_what_nvcc_takes_it_for(cli, nvcc, word):
    audit = audit_of(cli, nvcc(f"-arch={word}", "-lineinfo"), "--archs", word, "--strict")
    assert (audit["passes"], audit["archs"]) == (True, [e["target"] for e in audit["targets"]])


def test_a_claimed_saving_is_real(cli, nvcc):
    every = code_for("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_120", "compute_120")
    smallest = audit_of(cli, nvcc(*every), "--gpu", "A100,L4,H100")["smallest"]
    lean = nvcc(*code_for(*smallest["archs"]), name="lean.so")
    saved = Path("libk.so").stat().st_size - Path(lean).stat().st_size
    assert saved == pytest.approx(smallest["saved_bytes"], abs=os.sysconf("SC_PAGESIZE"))
    assert cli("check", lean, "--gpu", "A100,L4,H100", "--require", "native").status == 0


def test_the_flag_that_is_advised_compresses_the_code(cli, nvcc):
    assert "-Xfatbin -compress-all" in cli("audit", nvcc(*code_for("sm_90"))).out
    compressed = nvcc(*code_for("sm_90"), "-Xfatbin", "-compress-all")
    assert "not compressed" not in cli("audit", compressed).out


@pytest.mark.parametrize(("targets", "passes"), [(["sm_80", "sm_90"], True), (["sm_80"], False)])
def test_the_manuals_conda_test_fails_on_a_lost_target(program, nvcc, targets, passes):
    (tests,) = (each for each in MANUAL.split("```") if each.startswith("yaml\ntests:"))
    script = f"mkdir -p $PREFIX/lib && cp {Path(nvcc(*code_for(*targets))).resolve()} $PREFIX/lib"
    recipe = f"package: {{name: ops, version: '1'}}\nbuild: {{script: '{script}'}}\n{tests[5:]}"
    Path("channel/noarch").mkdir(parents=True)
    write("channel/noarch/repodata.json", '{"packages": {}}')
    command = [program("rattler-build"), "build", "--recipe", write("recipe.yaml", recipe)]
    ran = subprocess.run(
        [*command, "--channel", Path("channel").resolve().as_uri(), "--output-dir", "out"],
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode == 0, "sm_90 is missing" in ran.stderr) == (passes, not passes), (
        ran.stderr
    )
