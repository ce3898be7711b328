"""Odd names, oversized input, and settings as people type and save them."""

import bz2
import csv
import resource
import shlex
import struct
import tarfile

import pytest
import zstandard

import archmatrix
from archmatrix.common import limits
from archmatrix.common.files import replacing
from archmatrix.sources.wheels.pages import parse_page
from support.archives import AMPERE, conda_package, zipped
from support.binaries import elf, fatbin, library

pytestmark = pytest.mark.usefixtures("without_declared_builds")

MEMBERS = [
    "../../../../escaped.so",
    "/tmp/absolute.so",
    "=cmd|' calc'!A0.so",
    'lib/"$(id)"<script>ü\n\x1b[2J.so',
]


@pytest.mark.parametrize("extension", ["conda", "tar.bz2"])
def test_text_from_packages_stays_text(site, channel, mirror, tmp_path, extension):
    package = """pytorch-2.0-cuda118_py311_"$(id)'|<script>..é_0"""
    channel.add(f"{package}.{extension}", dict.fromkeys(MEMBERS, library(AMPERE)))
    site.stages(mirror, "fetch", "select", "download", "extract")
    unpacked = list(tmp_path.rglob("*.so"))
    assert len(unpacked) == 4
    assert all(site.root / "data/cache" in path.parents for path in unpacked)
    site.table(mirror)
    assert site.built_for == {package: AMPERE}
    assert "<script>" not in site.text("table.md")
    assert site.text("index.html").count("<script") == 2
    assert r"\|&lt;script&gt;" in site.text("table.md")
    cells = [
        cell
        for path in site.root.glob("reports/*.csv")
        for row in csv.reader(path.read_text().splitlines())
        for cell in row
    ]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@")) or "\x1b" in cell]
    assert MEMBERS[2] in set(archmatrix.load(site.root, "targets")["library"])
    install = site.run(
        "which", "--json", "--gpu", "A100", "--source", "conda-forge", "--platform", "linux-64"
    ).json[0]["install"]
    assert shlex.split(install)[-2] == package.replace("-", "=")
    assert install.split()[-2].startswith("'")


def test_a_file_name_with_a_path_in_it_is_skipped(site, channel, mirror):
    channel.add("pytorch-2.0-cuda118_py311_0.conda")
    records = channel.indexes["linux-64"]["packages.conda"]
    records["pytorch-2.1-cuda118/../../../x.conda"] = records["pytorch-2.0-cuda118_py311_0.conda"]
    channel.write()
    assert "skipped 1 record" in site.table(mirror).err
    assert len(site.built_for) == 1


def tar_header(name, size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.GNU_FORMAT)


def wide_window():
    frame = bytearray(zstandard.ZstdCompressor(write_content_size=False).compress(bytes(1024)))
    frame[5] = (31 - 10) << 3
    return bytes(frame)


def oversized():
    many = bytearray(elf({".nv_fatbin": fatbin(AMPERE)}))
    struct.pack_into("<H", many, 60, 0)
    struct.pack_into("<Q", many, struct.unpack_from("<Q", many, 40)[0] + 32, 1 << 40)
    header = bytearray(fatbin(AMPERE))
    struct.pack_into("<I", header, 20, 1 << 31)
    directory = b"PK\x01\x02" * (limits.MEMBERS + 1)
    return {
        "unpacked size": bz2.compress(tar_header("libk.so", 1 << 50)),
        "size of a tar header": bz2.compress(tar_header("x", 1 << 32, tarfile.XHDTYPE)),
        "size of info/index.json": bz2.compress(tar_header("info/index.json", 1 << 32)),
        "number of members": b"PK\x03\x04"
        + directory
        + struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, 1, 1, len(directory), 4, 0),
        "number of ELF sections": bytes(many),
        "number of fatbins": elf({".nv_fatbin": fatbin("") * (limits.FATBINS + 1)}),
        "no fatbin": elf({".nv_fatbin": bytes(header)}),
        "too much memory": conda_package("x.conda", {}, compress=lambda data: wide_window()),
    }


@pytest.mark.slow
def test_oversized_input_is_refused_under_a_memory_cap(spawn, tmp_path):
    cases = oversized()
    for number, data in enumerate(cases.values()):
        (tmp_path / str(number)).write_bytes(data)
    process = spawn(
        "scan",
        *range(len(cases)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20)),
    )
    lines = process.communicate()[0].splitlines()
    assert process.returncode == 2
    assert [cause for cause, line in zip(cases, lines, strict=True) if cause not in line] == []


def test_a_member_that_inflates_past_its_stated_size_is_refused(cli, tmp_path):
    data = bytearray(zipped({"k.so": bytes(5_000_000)}))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 100)
    (tmp_path / "x.whl").write_bytes(data)
    assert "corrupt" in cli("scan", "x.whl").err


def test_an_index_that_unpacks_past_the_limit_is_refused(site, channel, server, monkeypatch):
    monkeypatch.setattr(limits, "CONDA_INDEX_BYTES", 100_000)
    (channel.root / "linux-64").mkdir(parents=True)
    (channel.root / "linux-64/repodata.json.zst").write_bytes(
        zstandard.compress(b"{}" + b" " * 200_000)
    )
    assert "the size of the index is over the limit of 100,000" in site.table(server.url).err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_sources_toml_as_people_save_it(site, channel, monkeypatch, encoding):
    channel.add("pytorch-2.0-cuda118_py311_0.conda")
    monkeypatch.setenv("WHERE", "../mirror")
    text = (
        'Platforms = "Linux-64"\n[Sources.Mine]\nChannel = "${WHERE}/conda-forge"\n'
        'PACKAGES = ["PyTorch"]\n'
    )
    (site.root / "data/sources.toml").write_text(text, encoding, newline="\r\n")
    assert site.run("table", "--source", "MINE").status == 0
    assert list(site.column("source").values()) == ["mine"]


def test_a_mirror_for_one_source(site, channel, server):
    channel.add("pytorch-2.0-cuda118_py311_0.conda")
    (site.root / "data/sources.toml").write_text(
        f'[sources.x]\nchannel = "x"\nmirror = "{server.url}/conda-forge"\n'
    )
    site.run("table")
    assert len(site.built_for) == 1
    assert "127.0.0.1" not in site.text("summary.json")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[sources.x]\nchanel = "x"', "did you mean 'channel'"),
        ('[source.x]\nchannel = "x"', "did you mean 'sources'"),
        ('[sources.x]\nchannel = "x"\npackages = [1]', "must be a list of strings"),
        ("[sources.x]", "needs either channel"),
        ('[sources.x]\nchannel = ""', "is empty"),
        ("", "no [sources.NAME]"),
        ('[sources.x]\nchannel = "C:\\Users\\x"', "single quotes"),
    ],
)
def test_a_mistake_in_sources_toml_is_named(site, text, said):
    (site.root / "data/sources.toml").write_text(text)
    ran = site.run("table", "--offline")
    assert ran.status == 2
    assert "sources.toml" in ran.err
    assert said in ran.err


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("tabel", "did you mean 'table'"),
        ("table --ofline", "--offline"),
        ("table --offline --source conda_forge", "did you mean 'conda-forge'"),
        ("table --offline --platform linux-46", "did you mean 'linux-64'"),
        ("table --offline --budget lots", "500MB"),
        ("table --offline --shard 4/3", "I from 1 to N"),
        ("table --mirror . --package torch>>2", "not a"),
        ("table --mirror ftp://127.0.0.1", "http, https or file"),
        ("which --gpu T4 --driver 12.4", "not the CUDA version"),
        ("which --gpu T4 --python three", "3.12"),
        ("which --gpu T4 --dir nowhere", "not a folder"),
        ("check --gpu T4", "either files"),
        ("check --gpu T4 --archs sm_eighty", "'sm_eighty' is not an architecture"),
        ("check --gpu T4 --archs 12", "not an architecture"),
        ("container --index-url mirror.example/simple", "a whole URL"),
        ("check --gpu T4 --archs []", "CPU-only"),
        ("scan nowhere.so", "nowhere.so: No such file"),
        ("doctor --gpu T4 --env nowhere", "does not exist"),
        ("container ../2.8", "not a torch version"),
    ],
)
def test_bad_usage_gets_a_line_that_names_the_way_out(cli, typed, said):
    ran = cli(*typed.split())
    assert (ran.status, ran.out) == (2, "")
    assert said in ran.err
    assert ran.err.count("\n") <= 2


def test_two_writers_of_one_file_do_not_spoil_each_other(tmp_path):
    path = tmp_path / "cache/page"
    with replacing(path) as slow:
        slow.write(b"the slow writer's")
        with replacing(path) as quick:
            quick.write(b"the quick one's")
        assert path.read_bytes() == b"the quick one's"
    assert path.read_bytes() == b"the slow writer's"
    assert list(path.parent.iterdir()) == [path]


def test_a_record_that_is_not_utf_8_costs_only_its_own_build(site, channel, mirror):
    for version in "2.0", "2.1":
        channel.add(f"pytorch-{version}-cuda118_py311_0.conda")
    (path,) = channel.root.glob("linux-64/repodata.json")
    path.with_suffix(".json.zst").unlink(missing_ok=True)
    path.write_bytes(path.read_bytes().replace(b'"name"', b'"license": "\xe9", "name"', 1))
    site.table(mirror)
    assert len(site.built_for) == 1


def test_links_are_taken_from_a_relative_base_and_a_cut_link_is_noticed():
    flaws = []
    page = '<base href="../files/"><a href="http://[">x</a><a href="a.whl"><b>a.whl</b>'
    (entry,) = parse_page(page, "http://localhost/simple/a/", "text/html", flaws.append)
    assert entry.url == "http://localhost/simple/files/a.whl"
    assert len(flaws) == 2
