"""Wheel indexes, and downloading only what is new."""

import json
import os
import re
import shutil

import pytest

from support.archives import AMPERE, HOPPER, LINUX, Index, VariantIndex, cuda_runtime, sha256
from support.binaries import REAL, elf, library
from support.server import Handler, Server, status

pytestmark = pytest.mark.usefixtures("without_declared_builds")

CP311, CP312 = f"cp311-cp311-{LINUX}", f"cp312-cp312-{LINUX}"
TORCH = f"torch-2.8.0-{CP311}"
SHARED = {
    "torch/lib/libtorch_cuda.so": library(HOPPER, weight=600_000),
    "torch/data.bin": os.urandom(150_000),
}


@pytest.fixture
def siblings(index):
    """Two Python builds that share their large library."""
    return [
        index.add(
            "torch-2.8.0",
            SHARED | {"torch/_C.so": library(AMPERE, weight=size)},
            cuda_runtime("12.8.90"),
            tag,
        )
        for tag, size in ((CP312, 8), (CP311, 16))
    ]


def test_the_second_python_build_costs_only_its_own_libraries(site, server, siblings):
    site.table(server.url)
    assert list(site.built_for.values()) == [HOPPER, HOPPER]
    assert 600_000 < server.sent(siblings[0].name) < 700_000
    assert server.sent(siblings[1].name) < 30_000


def wrong_span(handler):
    handler.reply(
        206, handler.content()[:100], Content_Range=f"bytes 0-99/{len(handler.content())}"
    )


def ranged(behaviour, from_byte=0):
    def fault(handler):
        asked = handler.headers["Range"]
        is_hit = asked and int(asked[6:].partition("-")[0]) >= from_byte
        return behaviour(handler) if is_hit else handler.serve()

    return fault


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(lambda handler: handler.serve(ranges=False), id="ignored"),
        pytest.param(
            ranged(lambda handler: handler.serve(ranges=False), 1), id="ignored after the probe"
        ),
        *(pytest.param(ranged(status(code)), id=str(code)) for code in (400, 404, 416, 501)),
        pytest.param(ranged(wrong_span), id="wrong span"),
        pytest.param(ranged(lambda handler: handler.reply(206, b"P")), id="no Content-Range"),
        pytest.param(lambda handler: handler.serve(shift=7), id="wrong bytes"),
        pytest.param(
            lambda handler: handler.serve(
                shift=7 * (handler.headers["Range"] or "").startswith("bytes=0-6")
            ),
            id="wrong bytes in a library",
        ),
    ],
)
def test_a_server_that_fails_at_ranges_gives_the_same_records(site, server, siblings, fault):
    site.table(server.url)
    server.fail(".whl", fault)
    other = site.sibling("other")
    other.table(server.url, "--strict")
    assert other.stored() == site.stored()


def test_a_server_without_ranges_is_asked_once(site, server, siblings):
    server.ranges = False
    site.table(server.url, "--budget", "all")
    assert len(server.gets(".whl")) == 2


def test_a_record_that_lies_cannot_borrow_a_measurement(site, index, server):
    index.add("torch-2.8.0", SHARED, tag=CP312)
    index.add(
        "torch-2.8.0",
        SHARED | {"torch/lib/libtorch_cuda.so": library("sm_70 sm_75 compute_75", weight=600_000)},
        claims=SHARED,
    )
    site.table(server.url)
    assert site.built_for[TORCH] == "sm_70 sm_75 compute_75"


@pytest.mark.parametrize("hashed", [True, False])
@pytest.mark.parametrize(
    "other",
    [("torch-2.7.0", CP311), ("torch-2.8.0", CP312), ("torch-2.8.0", "cp311-cp311-win_amd64")],
)
def test_a_swapped_wheel_gets_no_row(site, index, server, tmp_path, hashed, other):
    path = index.add("torch-2.8.0", SHARED, hashed=hashed)
    shutil.copy(Index(tmp_path / "elsewhere").add(other[0], SHARED, tag=other[1]), path)
    site.table(server.url)
    assert site.built_for == {}
    assert site.unscanned[TORCH].startswith("failed")


@pytest.mark.parametrize("ranges", [True, False])
def test_a_wheel_without_a_hash_is_rescanned_only_when_it_is_replaced(site, index, server, ranges):
    server.ranges = ranges
    index.add("torch-2.8.0", SHARED, hashed=False)
    site.table(server.url)
    server.log.clear()
    assert "0 scanned, 1 reused" in site.table(server.url).out
    assert server.gets(".whl") == []
    index.add("torch-2.8.0", SHARED | {"torch/lib/libtorch_cuda.so": library(AMPERE)}, hashed=False)
    site.table(server.url)
    assert (site.built_for, site.column("sha256")) == ({TORCH: AMPERE}, {TORCH: ""})
    assert "0 scanned, 1 reused" in site.table(server.url).out


def test_without_the_cache_a_digest_of_record_shows_that_nothing_changed(site, index, server):
    index.add("torch-2.8.0", SHARED, hashed=False)
    site.table(server.url)
    shutil.rmtree(site.root / "data/cache")
    server.log.clear()
    assert "0 scanned, 1 reused" in site.table(server.url).out
    assert server.sent(".whl") < 30_000


@pytest.mark.parametrize(
    ("release", "requires", "version_file", "toolkit"),
    [
        ("torch-2.8.0+cu126", cuda_runtime("12.8.90"), "", "cuda12.6"),
        ("torch-2.8.0", ["nvidia-cufft-cu12==11.3.3", *cuda_runtime("12.8.90")], "", "cuda12.8"),
        ("torch-2.11.0", ['cuda-toolkit[cublas]==13.0.2; sys_platform == "linux"'], "", "cuda13.0"),
        ("torch-1.12.1", [], "cuda: Optional[str] = '10.2'\nhip = None", "cuda10.2"),
        ("torch-2.8.0", [], "cuda = None\nhip = '6.4.43482-0f2d'", "rocm6.4"),
        ("torchvision-0.23.0", [], "__version__ = '0.23.0+cu128'", "cuda12.8"),
        ("torch-2.8.0", ["nvidia-cuda-runtime-cu12>=12"], "", ""),
    ],
)
def test_the_toolkit_of_a_wheel(site, index, mirror, release, requires, version_file, toolkit):
    files = {
        "k.so": library(AMPERE),
        f"{release.partition('-')[0]}/version.py": version_file.encode(),
    }
    index.add(release, files, requires)
    site.table(mirror)
    assert list(site.column("toolkit").values()) == [toolkit]


def test_plainly_cpu_wheels_are_not_downloaded(site, index, server):
    x86 = cuda_runtime("12.8.90", 'platform_system == "Linux" and platform_machine == "x86_64"')
    for tag in (
        CP311,
        "cp311-cp311-win_amd64",
        "cp311-cp311-manylinux_2_28_aarch64",
        "cp311-none-macosx_11_0_arm64",
    ):
        index.add("torch-2.8.0", requires=x86, tag=tag)
    index.add("torch-2.8.0+cpu")
    index.add("torchvision-0.23.0+cpu", requires=["torch==2.8.0"])
    site.table(server.url)
    assert {request.path.rpartition("/")[2] for request in server.gets(".whl")} == {f"{TORCH}.whl"}
    assert (list(site.built_for), site.unscanned) == ([TORCH], {})
    assert not [request for request in server.log if "+cpu" in request.path]


def test_no_code_external_code_and_odd_names_are_told_apart(site, index, mirror):
    index.add(
        "torch-1.0",
        {"torch/_C.so": (REAL / "host.so").read_bytes(), "torch/libcudnn.so.9": library(AMPERE)},
    )
    index.add(
        "torch-2.0+rocm7.14",
        {"torch/libtorch_hip.so": elf({".hip_fatbin": bytes(64), ".rocm_kpack_ref": b"\x80"})},
    )
    index.add(
        "torch-3.0-2",
        {"torch/_C.pyd": (REAL / "windows.dll").read_bytes()},
        tag="py3-none-win_amd64",
        attributes="data-yanked",
    )
    index.link("torch", "variant", f"{TORCH}-Copy(1).whl")
    assert "skipped 1 wheel whose file name does not parse" in site.table(mirror).err
    assert [reason.partition(":")[0] for reason in site.unscanned.values()] == [
        "external",
        "no-gpu-code",
    ]
    (row,) = site.csv("table.csv")
    assert [row[key] for key in ("package", "platform", "python", "withdrawn")] == [
        "torch-3.0-2-py3-none-win_amd64",
        "win-64",
        "py3",
        "yanked",
    ]


def test_a_json_page(site, index, server):
    path = index.add("torch-2.8.0")
    file = {
        "filename": path.name,
        "url": path.name,
        "hashes": {"sha256": sha256(path.read_bytes())},
    }
    file |= {"size": path.stat().st_size, "upload-time": "2025-08-06T14:00:00Z", "yanked": "broken"}
    page = json.dumps(
        {"meta": {"api-version": "1.1"}, "name": "torch", "files": [file], "versions": []}
    )
    server.fail(
        "pypi/torch/",
        lambda handler: handler.reply(
            200, page.encode(), Content_Type="application/vnd.pypi.simple.v1+json"
        ),
    )
    site.table(server.url)
    assert (site.column("published"), site.column("withdrawn")) == (
        {TORCH: "2025-08-06"},
        {TORCH: "yanked"},
    )


def test_a_plain_folder_and_a_find_links_page(site, mirror, server):
    variant = VariantIndex(mirror / "whl", "cu113")
    name = variant.add("torch-1.10.2+cu113", metadata=False).name
    href = f"cu113/{name.replace('+', '%2B')}"
    (mirror / "whl/torch_stable.html").write_text(f'<a href="{href}">{href}</a>')
    shutil.rmtree(variant.root / "torch")
    site.run(
        "table",
        "--index",
        f"page={server.url}/whl/torch_stable.html",
        "--index",
        f"folder={variant.root}",
    )
    assert [(row["source"], row["variant"], row["toolkit"]) for row in site.csv("table.csv")] == [
        ("page", "cu113", "cuda11.3"),
        ("folder", "cu113", "cuda11.3"),
    ]


@pytest.mark.parametrize("how", ["index", "mirror", "folder"])
def test_the_layout_of_download_pytorch_org(site, mirror, server, how):
    root = mirror / ("whl" if how == "index" else "pytorch-wheels")
    for variant, code in {
        "cu126": AMPERE,
        "cu130": HOPPER,
        "rocm7.2": "gfx90a gfx942",
        "rocm7.14": "gfx942 gfx950",
        "cpu": {},
    }.items():
        folder = VariantIndex(root, variant)
        folder.add(
            f"torch-2.13.0+{variant}", code, attributes='data-upload-time="2025-01-29T00:00:00Z"'
        )
        if variant.startswith("cu"):  # the same file name in two folders
            folder.add(
                "torch-2.5.1",
                code,
                cuda_runtime("12.4.1", 'platform_machine == "x86_64"'),
                "cp312-cp312-linux_aarch64",
            )
    server.missing_status = 403
    where = {
        "index": ("--index", f"pytorch-wheels={server.url}/whl"),
        "mirror": ("--mirror", server.url),
        "folder": ("--mirror", mirror),
    }
    assert site.run("table", *where[how], "--source", "pytorch-wheels", "--strict").status == 0
    assert [
        (row["variant"], row["toolkit"], row["built_for"], row["published"])
        for row in site.csv("table.csv")
    ] == [
        ("rocm7.14", "rocm7.14", "gfx942, gfx950", ""),
        ("rocm7.2", "rocm7.2", "gfx90a, gfx942", ""),
        ("cu130", "cuda13.0", "sm_80, sm_90, compute_90", ""),
        ("cu126", "cuda12.6", "sm_80, sm_86", ""),
        ("cu130", "", "sm_80, sm_90, compute_90", ""),
        ("cu126", "", "sm_80, sm_86", ""),
    ]
    matrix = site.text("table.md").replace("\N{NO-BREAK SPACE}", " ").partition("## PyTorch on")[2]
    measured = re.findall(r"(ROCm [\d.]+)<br><sub>[\w-]+</sub>", matrix)
    assert measured == ["ROCm 7.14", "ROCm 7.2"]


@pytest.mark.parametrize("by", ["link", "redirect"])
def test_credentials_do_not_follow_to_another_host(site, index, mirror, server, by):
    path = index.add("torch-2.8.0")
    with Server(mirror) as other:
        there = f"{other.url}/pypi/torch/{path.name}"
        if by == "link":
            index.link("torch", path.name, there)
        else:
            server.fail(".whl", status(302, Location=there))
        site.run("table", "--index", server.url.replace("//", "//me:s3cret@") + "/t/s3cret/pypi")
    assert site.built_for == {TORCH: AMPERE}
    assert server.log[0].headers["Authorization"]
    assert other.log
    assert not [
        each for each in other.log if each.headers["Authorization"] or "s3cret" in each.path
    ]


def test_a_mirror_with_the_originals_links_is_not_left(site, index, mirror, server):
    path = index.add("torch-2.8.0")
    with Server(mirror) as original:
        index.link("torch", path.name, f"{original.url}/packages/ab/cd/{path.name}")
        site.table(server.url)
    assert (site.built_for, original.log) == ({TORCH: AMPERE}, [])


def test_a_remote_page_cannot_link_to_a_local_file(site, index, server, tmp_path):
    path = Index(tmp_path / "private").add("torch-2.8.0")
    index.link("torch", path.name, path.as_uri())
    site.run("table", "--index", f"{server.url}/pypi")
    assert site.built_for == {}


@pytest.mark.parametrize("hashes", [(False, True, True), (True, True, False), (False, False, True)])
def test_a_replacement_is_noticed_as_the_index_gains_or_loses_its_hashes(
    site, index, server, hashes
):
    for hashed, code in zip(hashes, (AMPERE, AMPERE, HOPPER), strict=True):
        index.add("torch-2.8.0", code, hashed=hashed)
        site.table(server.url, "--strict")
        assert site.built_for == {TORCH: code}


def test_a_wheel_replaced_again_before_its_rescan_gets_its_row_back(site, index, server):
    for code, budget in ("sm_70 sm_75", "all"), (AMPERE, "0"), (HOPPER, "all"):
        index.add("torch-2.8.0", code, hashed=False)
        site.table(server.url, "--budget", budget)
        assert site.built_for == ({TORCH: code} if budget == "all" else {})
    assert "0 scanned, 1 reused" in site.table(server.url).out


def test_a_stale_copy_is_not_recorded_under_the_new_hash(site, index, server):
    stale = index.add("torch-2.8.0", SHARED).read_bytes()
    site.table(server.url)
    index.add("torch-2.8.0", SHARED | {"torch/lib/libtorch_cuda.so": library(AMPERE)})
    server.fail(".whl", lambda handler: handler.serve(stale))
    site.table(server.url)
    assert "sha256" in site.unscanned[TORCH]


@pytest.mark.parametrize("parent", ["cpu", "cu118"])
def test_a_folder_above_the_index_is_not_a_variant(site, tmp_path, parent):
    (tmp_path / parent).mkdir()
    Index(tmp_path / "built").add("torch-2.8.0").parent.rename(tmp_path / parent / "wheels")
    site.run("table", "--index", tmp_path / parent / "wheels")
    assert site.column("variant") == {TORCH: ""}


def test_the_budget_holds_when_the_server_gives_no_sizes(site, index, server, monkeypatch):
    for minor in range(4):
        index.add(f"torch-2.{minor}.0", {"k.so": library(AMPERE, weight=100_000 + 8 * minor)})
    monkeypatch.setattr(Handler, "do_HEAD", lambda handler: handler.send_error(405))
    server.fail(".whl", ranged(status(416)))
    site.table(server.url, "--budget", "250kB", "--jobs", "4")
    assert 0 < server.sent(".whl") <= 250_000


def test_a_token_that_the_page_repeats_is_not_cached(site, index, server):
    name = index.add("torch-2.8.0").name
    index.link("torch", name, f"{server.url}/t/s3cret/pypi/torch/{name}")
    site.run("table", "--index", f"{server.url}/t/s3cret/pypi")
    assert site.built_for == {TORCH: AMPERE}
    assert all("s3cret" in request.path for request in server.log)
    assert not [
        path for path in site.root.rglob("*.*") if path.is_file() and b"s3cret" in path.read_bytes()
    ]


@pytest.fixture
def signed(index, server):
    """An index whose links carry a signature, without which its files are refused."""
    index.add("torch-2.8.0", HOPPER)
    page = index.root / "torch/index.html"
    page.write_text(page.read_text().replace(".whl#", ".whl?se=1&amp;sig=S3CRET#"))

    def only_if_signed(handler):
        is_signed = handler.path.endswith("?se=1&sig=S3CRET")
        return handler.serve(handler.content()) if is_signed else handler.reply(403, b"")

    server.fail(".whl", only_if_signed, times=-1)


def files_with_the_signature(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "mirror" not in path.parts)
    return [path.name for path in files if b"S3CRET" in path.read_bytes()]


def test_a_signed_link_works_in_a_shard_and_is_written_nowhere(site, server, signed, tmp_path):
    survey = tmp_path / "survey"
    assert site.run("survey", "--mirror", server.url, "--hand-over", survey).status == 0
    shard = site.sibling("shard")
    shard.table(server.url, "--survey", survey)
    assert list(shard.built_for.values()) == [HOPPER]
    assert files_with_the_signature(tmp_path) == []


def test_check_keeps_no_signed_link_either(cli, server, signed, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    asking = "--gpu", "H100", "--platform", "linux-64", "--python", "3.11"
    ran = cli("check", "torch==2.8.0", "--mirror", server.url, *asking)
    assert ran.status == 0, ran.text
    assert "S3CRET" not in ran.text
    assert files_with_the_signature(tmp_path) == []


@pytest.mark.parametrize(
    "page",
    [
        '<a href="NAME?se&#x3D;1&#38;sig=S3CRET">NAME</a>',
        '<base href="/files/"><a href=NAME?se=1&amp;sig=S3CRET>NAME</a>',
        '<a href="/files/blob?se=1&amp;sig=S3CRET">NAME</a>',
        r'{"files": [{"filename": "NAME", "url": "/files/blob?se\u003d1\u0026sig=S3CRET"}]}',
    ],
)
def test_a_signed_link_may_be_spelled_in_any_way(site, server, index, tmp_path, page):
    path = index.add("torch-2.8.0", HOPPER)
    (path.parent / "index.html").write_text(page.replace("NAME", path.name))

    def only_if_signed(handler):
        is_signed = handler.path.endswith("?se=1&sig=S3CRET")
        return handler.serve(path.read_bytes()) if is_signed else handler.reply(403, b"")

    for ending in ".whl", "blob":
        server.fail(ending, only_if_signed, times=-1)
    site.run("survey", "--mirror", server.url, "--hand-over", tmp_path / "survey")
    site.table(server.url, "--survey", tmp_path / "survey")
    assert list(site.built_for.values()) == [HOPPER]
    assert files_with_the_signature(tmp_path) == []


def test_the_index_s_own_host_stands_in_for_a_file_host_that_is_down(site, index, mirror, server):
    path = index.add("torch-2.8.0", HOPPER)
    page = index.root / "torch/index.html"
    elsewhere = f"https://localhost:{server.server_port}/pypi/torch/{path.name}"  # TLS fails there
    page.write_text(re.sub(r'href="[^#"]*', f'href="{elsewhere}', page.read_text()))
    assert site.run("table", "--index", f"{server.url}/pypi", "--strict").status == 0
    assert list(site.built_for.values()) == [HOPPER]
