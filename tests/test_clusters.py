"""A cluster's software tree, and the nodes that a job should ask for."""

import csv
import io
import json
import os
import random
import tarfile
from pathlib import Path

import pytest
import yaml

from archmatrix.inputs.installed import loader, measuring
from archmatrix.measure import trees
from support.archives import AMPERE, HOPPER, LINUX, Symlink, wheel
from support.binaries import elf, library, linking
from support.clusters import SINFO, conda_environment, linked_environments, venv
from support.images import as_folder, sif
from support.projects import write


def rows(cli, *arguments):
    found = cli("check", *arguments, "--json").json
    return {e["environment"]: "runs" if e["runs"] else e["verdict"] for e in found}


def test_each_member_gets_the_verdict_that_it_gets_alone(cli):
    chance, members = random.Random(33), {}
    for index in range(24):
        code = chance.choice([AMPERE, HOPPER, "sm_70 compute_70"])
        name = f"ops-1-py3-none-{LINUX}.whl"
        place, files = chance.choice(
            [
                (f"home/u{index}/.venv", venv(code)),
                (f"conda/envs/e{index}", conda_environment({"lib/libk.so": library(code)})),
                (f"software/demo/{index}.0-GCC-12", {"lib/libk.so": library(code)}),
                (
                    f"spack/gcc-12.1/demo-2-{index}",
                    {".spack/spec.json": b"", "opt/k": library(code)},
                ),
                (f"flat/tool-{index}.1", {"libk.so": library(code)}),
                (f"wheels{index}/{name}", {"": wheel(name, {"k.so": library(code)})[0]}),
            ]
        )
        as_folder(files, f"tree/{place}")
        (alone,) = cli("check", f"tree/{place}", "--gpu", "H100", "--json").json
        members[place] = alone["verdict"]
    found = cli("check", "tree", "--gpu", "H100", "--json").json
    assert {each["environment"]: each["verdict"] for each in found} == members


def test_the_overview_has_the_failing_first_and_each_cause_once(cli):
    for name, code in ("a", HOPPER), ("b", AMPERE), ("c", AMPERE):
        as_folder(venv(code), f"tree/{name}")
    as_folder({"bin/tool": elf({})}, "tree/tool/1.0")
    Path("tree/default").symlink_to("a")
    asking = "check", "tree", "--gpu", "A100,H100"
    ran = cli(*asking)
    grid = [line.split() for line in ran.out.splitlines()[2:6]]
    assert grid == [
        ["A100", "H100"],
        *([n, "native", "no"] for n in "bc"),
        ["a", "native", "native"],
    ]
    assert (ran.status, ran.out.count("no code for sm_90"), "in b and c" in ran.out) == (1, 1, True)
    assert "1 more has no GPU code: tool/1.0" in ran.out
    assert "| b | ✅ native | ❌ no |" in cli(*asking, "--markdown").out
    table = list(csv.DictReader(cli(*asking, "--csv").out.splitlines()))
    assert list(table[0]) == [
        "environment",
        "machine",
        "gpu",
        "driver",
        "verdict",
        "runs",
        "reason",
    ]
    assert list(table[1].values())[:6] == ["b", "", "H100", "", "no", "false"]
    assert cli("check", "tree", "--gpu", "A100").status == 0


def test_what_cannot_be_read_costs_only_its_own_row(cli, monkeypatch):
    for name in "good", "closed", "partly":
        as_folder(venv(HOPPER), f"tree/{name}")
    as_folder({"cut.sif": sif()[:200], "cut-1-py3-none-any.whl": b"PK\x03\x04"}, "tree")
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith(("closed", "partly/lib/python3.12/site-packages/ops")):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    unread = dict.fromkeys(["closed", "partly", "cut.sif", "cut-1-py3-none-any.whl"], "unknown")
    assert rows(cli, "tree", "--gpu", "H100") == unread | {"good": "runs"}


def test_a_prefix_gets_cuda_from_its_run_path_or_from_the_tree(cli, monkeypatch):
    monkeypatch.setattr(loader, "_SYSTEM_FOLDERS", ())
    program = linking("libcublas.so.12", "libmpi.so.40", code=library(HOPPER))
    files = {
        "CUDA/12.1.1/lib64/libcublas.so.12": library(AMPERE),
        "CUDA/12.6.0/lib64/libcublas.so.12": library(HOPPER),
        "app/1.0-CUDA-12.1.1/bin/app": program,
        "app/2.0-CUDA-12.6.0/bin/app": program,
        "app/3.0/bin/app": linking(
            "libcublas.so.12", run_path="$ORIGIN/../../../CUDA/12.1.1/lib64", code=library(HOPPER)
        ),
        "app/4.0/bin/app": linking("libcublas.so.99", code=library(HOPPER)),
    }
    found = rows(cli, as_folder(files, "tree"), "--gpu", "H100")
    assert [found[name] for name in sorted(found) if "app" in name] == [
        "no",
        "runs",
        "no",
        "unknown",
    ]


def test_a_file_is_read_once_however_many_environments_link_to_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_CLOCK_TICK_SECONDS", -1)
    read, chunks = [], measuring._InstalledFiles._chunks
    monkeypatch.setattr(
        measuring._InstalledFiles, "_chunks", lambda *given: read.append(1) or chunks(*given)
    )
    tree = linked_environments(tmp_path / "tree", 20)
    for _ in range(2):
        assert list(rows(cli, tree, "--gpu", "H100").values()).count("no") == len(read) == 2


def test_diff_names_the_installations_that_a_driver_loses(cli):
    as_folder(venv("sm_70 sm_80"), "tree/old")
    as_folder(venv("sm_80"), "tree/new")
    ran = cli("diff", "tree", "--gpu", "V100@535,A100@535", "--to-driver", "595")
    assert (ran.status, ran.out.split()[:7]) == (
        1,
        ["lost", "Tesla", "V100:", "1", "installation", "-", "old"],
    )


def scontrol(sinfo):
    nodes = dict.fromkeys(
        tuple(line.split("|")[:1] + line.split("|")[2:]) for line in sinfo.splitlines()
    )
    return "".join(
        f"NodeName={n} Arch=x86_64\n   AvailableFeatures={f}\n   Gres={g}\n\n" for n, g, f in nodes
    )


@pytest.mark.parametrize("text", [SINFO, scontrol(SINFO)], ids=["sinfo", "scontrol"])
def test_slurm_s_nodes_are_identified_or_named(cli, text):
    ran = cli("check", "--archs", "7.0;8.0;9.0", "--fleet", write("nodes.txt", text), "--json")
    archs = {
        "v1": "sm_70",
        "v2": "sm_70",
        "a1": "sm_80",
        "r1": "sm_86",
        "h1": "sm_90",
        "x1": "unknown",
    }
    assert {each["machine"]: each["arch"] for each in ran.json} == archs
    assert (ran.status, "not identified: x1" in ran.err) == (1, True)


@pytest.mark.parametrize("command", ["check", "doctor", "diff", "which"])
def test_no_command_takes_an_unidentified_node_for_fit(cli, env, command):
    env.install_torch("sm_70 sm_80 sm_90")
    what = {"doctor": ["--env", env.root], "diff": [env.root, env.root], "which": []}
    ran = cli(command, *what.get(command, [env.root]), "--fleet", write("nodes.txt", SINFO))
    assert (ran.status, "x1" in ran.text) == (int(command != "which"), True)


@pytest.mark.parametrize(
    ("archs", "options", "status"),
    [
        ("7.0", "--constraint=skylake", 0),
        ("8.0;9.0", "--constraint=GPU_SKU:H100|ampere|gpu_cc:8.6", 0),
        ("3.5", "--constraint=archmatrix_found_no_node", 1),
        ("nonsense", "--constraint=archmatrix_found_no_node", 2),
    ],
)
def test_for_slurm_uses_the_features_and_refuses_after_a_failure(cli, archs, options, status):
    ran = cli("check", "--archs", archs, "--fleet", write("nodes.txt", SINFO), "--for", "slurm")
    assert (ran.out, ran.status) == (f"{options}\n", status)
    assert "error:" in ran.err or not status


def test_nodes_are_excluded_where_no_feature_tells_them_apart_and_names_stay_text(cli):
    asking = "check", "--archs", "8.0", "--for", "slurm", "--fleet"
    nodes = "a1|p|gpu:a100:1|ib,a b\nv1|p|gpu:v100:1|ib\nv[2-4]|p|gpu:v100:1|ib"
    assert cli(*asking, write("nodes.txt", nodes)).out == "--exclude=v1,v[2-4]\n"
    ran = cli(*asking, write("nodes.txt", f"{nodes}\n--wrap=x|p|gpu:v100:1|ib"))
    assert (ran.status, "wrap" in ran.out) == (2, False)


def kubernetes_node(name, capability="", driver="550.107.02", gpus="1"):
    labels = {"kubernetes.io/arch": "amd64"}
    if capability:
        major, minor = capability.split(".")
        own = {"gpu.compute.major": major, "gpu.compute.minor": minor}
        own |= {"cuda.driver-version.full": driver, "gpu.product": "Some-Card-SHARED"}
        labels |= {f"nvidia.com/{key}": value for key, value in own.items()}
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": {"nvidia.com/gpu": gpus}},
    }


def test_a_node_affinity_admits_exactly_the_nodes_that_fit(cli):
    nodes = [
        kubernetes_node("t4", "7.5"),
        kubernetes_node("a100", "8.0"),
        kubernetes_node("old-driver", "8.0", "470.82.01"),
        kubernetes_node("unlabelled"),
        kubernetes_node("cpu", gpus="0"),
    ]
    fleet = write("nodes.json", json.dumps({"items": nodes}))
    ran = cli("check", "--archs", "8.0", "--cuda", "12.4", "--fleet", fleet, "--for", "kubernetes")
    required = yaml.safe_load(ran.out)["affinity"]["nodeAffinity"]
    terms = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]

    def admits(labels):
        return any(
            all(labels.get(e["key"]) in e["values"] for e in t["matchExpressions"]) for t in terms
        )

    assert [e["metadata"]["name"] for e in nodes if admits(e["metadata"]["labels"])] == ["a100"]
    assert (ran.status, "unlabelled" in ran.err, "cpu" in ran.err) == (0, True, False)


OLD, TARGET = library(AMPERE), {"pure-1.dist-info/METADATA": b"Name: pure\nVersion: 1\n"}


def below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def packed(files):
    saved = io.BytesIO()
    with tarfile.open(fileobj=saved, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return saved.getvalue()


@pytest.mark.parametrize(
    ("files", "member", "verdict"),
    [
        ({"app/old/app": OLD}, "app/old", "no"),
        ({"app": OLD}, ".", "no"),
        ({"qe/7.1/bin/pw.x": OLD}, "qe/7.1", "no"),
        (below("app/1.0", TARGET | {"bin/app": OLD}), "app/1.0", "no"),
        (
            below(".cache/pypoetry/virtualenvs/x", venv(AMPERE)),
            ".cache/pypoetry/virtualenvs/x",
            "no",
        ),
        (below("good/inner", venv(AMPERE)), "good/inner", "no"),
        ({"env.tar.gz": packed({"lib/libk.so": OLD})}, "env.tar.gz", "unknown"),
        ({"old.img": sif()[:200]}, "old.img", "unknown"),
        ({"old": sif()[:200]}, "old", "unknown"),
        ({"old.sqsh": b"hsqs" + bytes(99)}, "old.sqsh", "unknown"),
        ({"share": Symlink("/not/mounted")}, "share", "unknown"),
    ],
)
def test_no_kind_of_member_is_left_out(cli, files, member, verdict):
    source = {"app-1.tar.gz": packed({"app-1/k.cu": b""})}
    as_folder(below("good", venv(HOPPER)) | source | files, "tree")
    for program in Path("tree").rglob("*.x"):
        program.chmod(0o755)
    assert rows(cli, "tree", "--gpu", "H100") == {"good": "runs", member: verdict}


@pytest.mark.parametrize(
    ("at_the_top", "place"),
    [
        (conda_environment({}), "envs/old"),
        ({"pyproject.toml": b"[project]\nname = 'spack'"}, "opt/spack/old"),
    ],
)
def test_the_folder_of_conda_or_spack_itself_is_a_tree(cli, at_the_top, place):
    as_folder(at_the_top | below(place, venv(AMPERE)), "tree")
    assert rows(cli, "tree", "--gpu", "H100")[place] == "no"


@pytest.mark.parametrize(("inner", "outer"), ["xy", "yx"])
def test_a_link_into_a_folder_does_not_hide_a_link_to_all_of_it(cli, inner, outer):
    elsewhere = Path(
        as_folder(below("a", venv(AMPERE)) | below("b", venv(HOPPER)), "ext")
    ).resolve()
    as_folder({inner: Symlink(str(elsewhere / "b")), outer: Symlink(str(elsewhere))}, "tree")
    assert rows(cli, "tree", "--gpu", "H100")[f"{outer}/a"] == "no"


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeCache.txt": b"", "lib/libk.so": library(HOPPER), "CMakeFiles/3.28.3/a.out": OLD},
        {
            "lib.linux-x86_64-3.9/k.so": library(HOPPER),
            "temp.linux-x86_64-3.9/k.o": library(HOPPER),
        },
    ],
)
def test_a_build_folder_is_one_package(cli, files):
    ran = cli("check", as_folder(files, "build"), "--gpu", "H100")
    assert (ran.status, "installation" in ran.out) == (0, False)


def test_a_prefix_that_is_partly_closed_is_unknown_also_in_a_diff(cli, monkeypatch):
    files = {"app/2.0/bin/app": OLD, "app/2.0/lib/libk.so": library(HOPPER)}
    as_folder(below("good", venv(HOPPER)) | files, "tree")
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, how: path.name != "bin" and access(path, how))
    assert rows(cli, "tree", "--gpu", "H100") == {"good": "runs", "app/2.0": "unknown"}
    ran = cli("diff", "tree", "--gpu", "H100@535", "--to-driver", "595")
    assert ran.out.split()[:6] == ["unknown", "H100:", "1", "installation", "-", "app/2.0"]


@pytest.mark.parametrize("name", ["1.0-cuda11.0", "1.0-CUDA-11.0.3", "1.0"])
def test_a_prefix_passes_only_with_a_toolkit_that_it_is_sure_to_get(cli, monkeypatch, name):
    monkeypatch.setattr(loader, "_SYSTEM_FOLDERS", ())
    program = linking("libcublas.so.11", code=library(HOPPER))
    files = {
        "cuda/11.0.2/lib64/libcublas.so.11": OLD,
        "cuda/11.8.0/lib64/libcublas.so.11": library(HOPPER),
        f"app/{name}/bin/app": program,
        "app/2.0-cuda11.8/bin/app": program,
    }
    found = rows(cli, as_folder(files, "tree"), "--gpu", "H100")
    assert (found[f"app/{name}"], found["app/2.0-cuda11.8"]) == ("no", "runs")


@pytest.mark.parametrize(
    "mistake",
    [
        ["--for", "slurm", "--driver"],
        ["--driver", "--for", "slurm"],
        ["--for=slurm", "--drivr", "550"],
        ["--for", "slurn"],
        ["--for", "slurm", "--json"],
    ],
)
def test_a_mistake_on_the_command_line_refuses_the_job(cli, mistake):
    ran = cli("check", "--archs", "8.0", "--fleet", write("nodes.txt", SINFO), *mistake)
    assert (ran.status, ran.out) == (2, "--constraint=archmatrix_found_no_node\n")


@pytest.mark.parametrize(
    "node",
    [
        "gpu:a100:4|aarch64",
        "gpu:a100:1,gpu:gtx:1|a100",
        "gpu:2|v100,gpu_cc:8.0",
        "gpu:titan:1|(null)",
        "(null)|v100,gpu",
    ],
)
def test_a_node_that_may_not_fit_is_kept_out(cli, node):
    as_folder(venv("sm_35 sm_75 sm_80"), "env")
    nodes = write("nodes.txt", f"a1|p|gpu:a100:1|(null)\nn1,n2|p|{node}")
    assert cli("check", "env", "--fleet", nodes, "--for", "slurm").out == "--exclude=n1,n2\n"
