"""Real packages against their known answers, and against NVIDIA's and LLVM's own tools.

ANSWERS=DIR holds packages.csv (file, declared, built_for) and cuobjdump.json (entries per archive,
library and target). Only the archives that are in CORPUS are tested.
"""

import csv
import json
import os
import re
import struct
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from packaging.version import Version

import archmatrix
from archmatrix.model.builds import strip_extension

TORCH_FAMILY = ("pytorch", "libtorch", "torch")


@pytest.fixture
def answers():
    if not os.environ.get("ANSWERS"):
        pytest.skip("needs ANSWERS=DIR")
    folder = Path(os.environ["ANSWERS"])
    rows = {
        row["file"]: row
        for row in csv.DictReader((folder / "packages.csv").read_text().splitlines())
    }
    return rows, json.loads((folder / "cuobjdump.json").read_text())


@pytest.fixture
def archives(corpus, answers):
    found = {path.name: path for path in corpus.rglob("*") if path.name in answers[0]}
    assert found
    return found


def test_the_table_has_the_right_rows_and_each_library_the_right_counts(
    site, corpus, answers, archives
):
    rows, counts = answers
    site.table(corpus, "--strict")
    present = {strip_extension(name) for name in archives}
    records = {
        record["build"]["filename"]: record
        for record in (json.loads(path.read_text()) for path in site.records())
        if record["build"]["filename"] in rows  # a corpus may hold more than has answers
    }
    assert set(records) == {name for name in archives if name.startswith(TORCH_FAMILY)}
    for name, record in records.items():
        package = strip_extension(name)
        if record["build"].get("code_missing"):
            assert "its kernels are in libtorch" in site.unscanned[package]
            assert not rows[name]["built_for"] or not any(
                each.startswith("libtorch") for each in present
            )
        else:
            assert site.built_for[package] == rows[name]["built_for"]
            assert site.column("declared")[package].replace(",", "") == rows[name]["declared"]
        measured = {}
        for library in record["contents"]["libraries"]:
            standard = [each for each in library.get("code", ()) if "nv_" in each["section"]]
            if standard:
                measured[library["path"]] = sum(
                    (Counter(each["entries"]) for each in standard), Counter()
                )
        assert measured == counts[name]


def test_the_other_packages(answers, archives):
    rows, counts = answers
    for name, path in archives.items():
        if not name.startswith(TORCH_FAMILY):
            (result,) = archmatrix.scan(path)
            assert result["built_for"]
            assert rows[name]["built_for"] in ("", " ".join(result["built_for"]))
            nvidia = {
                each["path"]: each["targets"]
                for each in result["libraries"]
                if any(t.startswith("sm_") for t in each["targets"])
            }
            assert nvidia == counts.get(name, nvidia)


def unpacked_libraries(corpus, pattern, folder):
    for wheel in sorted(corpus.rglob(pattern)):
        for library in archmatrix.scan(wheel)[0]["libraries"]:
            yield library, Path(zipfile.ZipFile(wheel).extract(library["path"], folder))


def test_amd_targets_equal_llvm_readobjs(corpus, program, tmp_path):
    readobj, compared = program("llvm-readobj-22"), 0
    for pattern in "bitsandbytes*linux*.whl", "jax_rocm*.whl":
        for library, path in unpacked_libraries(corpus, pattern, tmp_path):
            if library["built_for"][0].startswith("gfx"):
                listing = subprocess.run(
                    [readobj, "--offloading", path], capture_output=True, text=True
                ).stdout
                assert library["targets"] == Counter(re.findall(r"amdhsa--(\S+)", listing)), (
                    path.name
                )
                compared += 1
    assert compared >= 10


def test_dlls_equal_cuobjdump_on_their_carved_fatbins(corpus, program, tmp_path):
    cuobjdump, compared = program("cuobjdump"), 0
    for library, path in unpacked_libraries(corpus, "*win_amd64.whl", tmp_path):
        data = path.read_bytes()
        starts = [match.start() for match in re.finditer(b"\x50\xed\x55\xba\x01\x00\x10\x00", data)]
        if starts:
            carved = (
                data[at : at + 16 + struct.unpack_from("<Q", data, at + 8)[0]] for at in starts
            )
            (tmp_path / "carved.fatbin").write_bytes(b"".join(carved))
            listing = subprocess.check_output([cuobjdump, "-all", "carved.fatbin"], text=True)
            pairs = re.findall(r"Fatbin (elf|ptx) code:\s+=+\s+arch = sm_(\w+)", listing)
            assert library["targets"] == Counter(
                f"{'sm' if kind == 'elf' else 'compute'}_{arch}" for kind, arch in pairs
            )
            compared += 1
    assert compared >= 8


def test_the_cuobjdump_engine_agrees_with_the_native_one(site, corpus, program):
    program("cuobjdump")
    native = site.sibling("native")
    native.table(corpus, "--package", "torchvision", "--strict")
    site.table(corpus, "--package", "torchvision", "--strict", "--engine", "cuobjdump")
    assert site.column("architectures") == native.column("architectures") != {}

    def entries(of):
        """cuobjdump gives no sizes, and cannot tell an entry without a function from another."""
        unknown_to_it = ("bytes", "empty")
        rows = of.csv("targets.csv")
        return [{key: row[key] for key in row if key not in unknown_to_it} for row in rows]

    assert entries(site) == entries(native)


@pytest.fixture
def bytes_sent(corpus, program, service, port, tmp_path):
    """Start nginx on the corpus, and return a function that sums what was sent of a file."""
    temporary = "".join(
        f"{kind}_temp_path {tmp_path}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{
            {temporary}
            log_format sent '$uri $bytes_sent';
            access_log {tmp_path}/sent.log sent;
            server {{
                listen 127.0.0.1:{port};
                location /ranges/ {{ alias {corpus.resolve()}/; }}
                location /whole/ {{ alias {corpus.resolve()}/; max_ranges 0; }}
            }}
        }}""")
    service(
        program("nginx", "/usr/sbin/nginx"),
        "-e",
        "stderr",
        "-c",
        tmp_path / "nginx.conf",
        port=port,
    )

    def sum_up(filename):
        log = (tmp_path / "sent.log").read_text()
        line = rf"^/ranges/\S+/{re.escape(filename)} (\d+)$"
        return sum(map(int, re.findall(line, log, re.MULTILINE)))

    return sum_up


def test_behind_nginx_ranges_save_bytes_and_change_no_record(site, corpus, bytes_sent, port):
    wanted = ("--package", "torch==2.14.1", "--package", "torchvision", "--strict")
    whole = site.sibling("whole")
    site.table(f"http://127.0.0.1:{port}/ranges", *wanted)
    whole.table(f"http://127.0.0.1:{port}/whole", *wanted)
    assert site.records()
    assert site.stored() == whole.stored()
    for second in corpus.glob("pypi/torch/torch-2.14.1-cp311-*.whl"):
        share = bytes_sent(second.name) / second.stat().st_size
        print(f"the second Python build cost {share:.1%} of its size")
        assert share <= 0.3


def test_behind_nginx_a_small_budget_reads_the_list_of_every_torch(site, corpus, bytes_sent, port):
    for_linux = corpus.glob("pypi/torch/torch-*linux*.whl")  # PyPI's for Windows have no GPU code
    wheels = {path: Version(path.name.split("-")[1]) for path in for_linux}
    with_list = {path: release for path, release in wheels.items() if release >= Version("1.6")}
    if not with_list:
        pytest.skip("needs a corpus with torch")
    budget = f"{max(150, 10 * len(with_list))}MB"
    site.table(f"http://127.0.0.1:{port}/ranges", "--package", "torch", "--budget", budget)
    for path in sorted(with_list, key=with_list.get):
        share = bytes_sent(path.name) / path.stat().st_size
        print(f"{path.name}: {bytes_sent(path.name):,} bytes, {share:.1%}")
        assert share < 0.03
    rows = [row for row in site.csv("support.csv") if row["source"] == "pypi"]
    assert {Version(row["release"]) for row in rows} >= set(with_list.values())


def test_apptainer_parses_a_definition_and_its_install_line_resolves(
    site, corpus, program, index, mirror, tmp_path
):
    apptainer = program("apptainer")
    for name in "torch", "torchvision", "torchaudio":
        for path in corpus.glob(f"pypi/{name}"):
            (mirror / "pypi").mkdir(exist_ok=True)
            (mirror / "pypi" / name).symlink_to(path.resolve())
    if not (mirror / "pypi/torch").exists():  # a small corpus has only the companions
        index.add("torch-2.8.0+cu128")
    for stage in "fetch", "select":
        site.run(stage, "--mirror", mirror)
    site.run(
        "container",
        "2.8",
        "12.8",
        "--platform",
        "linux-64",
        "--index-url",
        index.root.as_uri(),
        "--base-image",
        "python:3.11-slim",
    )
    text = (tmp_path / "pytorch_2.8_cu_12.8.def").read_text()

    # Nothing is pulled or run: there is no base image, and the commands are in a skipped %test.
    text = text.replace("%post", "%test")
    (tmp_path / "scratch.def").write_text(
        re.sub("^Bootstrap.*\nFrom.*", "Bootstrap: scratch", text)
    )
    subprocess.run(
        [apptainer, "build", "--notest", "--sandbox", "image", "scratch.def"], check=True
    )
    assert "torch==2.8.0" in (tmp_path / "image/.singularity.d/Singularity").read_text()
    assert "525.60.13" in subprocess.check_output(
        [apptainer, "inspect", "--helpfile", "image"], text=True
    )

    pip = re.search("python3 -m (pip install .*)", text)[1].split()
    elsewhere = [
        "--python-version",
        "3.11",
        "--platform",
        "manylinux_2_28_x86_64",
        "--target",
        "unused",
    ]
    resolved = subprocess.check_output(
        [sys.executable, "-m", *pip, "--dry-run", "--no-deps", *elsewhere],
        text=True,
        env={"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1"},
    )
    assert re.search(
        r"Would install torch-2\.8\.0\S* torchaudio-2\.8\.0 torchvision-0\.23\.0", resolved
    )


def test_two_releases_of_torch_are_compared_offline_from_the_committed_data(cli):
    ran = cli("diff", "torch==2.7.1", "torch==2.8.0", "--offline", "--python", "3.11", "--json")
    changes = {each["arch"]: each["change"] for each in ran.json["cards"]}
    assert [changes[arch] for arch in ("sm_61", "sm_70", "sm_120")] == ["lost", "same", "gained"]


@pytest.mark.parametrize(
    ("name", "old", "new", "arch", "change"),
    [
        ("vllm", "0.3.3", "0.4.0", "sm_75", "lost"),
        ("onnxruntime-gpu", "1.22.0", "1.23.0", "sm_120", "lost"),
        ("ctranslate2", "4.6.2", "4.6.3", "sm_90", "worse"),
    ],
)
def test_diff_finds_what_real_releases_lost(cli, corpus, name, old, new, arch, change):
    wheels = [path for each in (old, new) for path in corpus.glob(f"pypi/{name}/*-{each}-*.whl")]
    if len(wheels) != 2:
        pytest.skip(f"needs {name} {old} and {new}")
    (card,) = cli("diff", *wheels, "--gpu", arch, "--json").json["cards"]
    assert card["change"] == change
