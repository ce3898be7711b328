"""Container images: their formats, their layers, and what counts in them."""

import base64
import gzip
import json
import re
import tarfile
from pathlib import Path

import pytest
import zstandard

from archmatrix.common import limits
from archmatrix.inputs.images import stores
from support.archives import AMPERE, Hardlink, Symlink, tar
from support.binaries import library, linking
from support.images import SITE, VENV, Image, Registry, as_archive, as_folder, installed, sif

OLD = "sm_75 sm_80"
TORCH = VENV | installed("torch-2.8.0+cu128", {"torch/lib/libtorch_cuda.so": library(OLD)})
FLASH = installed("flash_attn-2.8.3", {"flash_attn_2_cuda.so": library(AMPERE)}, ["torch"])


def verdicts(ran):
    assert ran.status != 2, ran.err
    return {each["environment"]: each["verdict"] for each in ran.json}


@pytest.fixture
def on_a_t4(cli):
    return lambda image, *options: verdicts(cli("check", image, "--gpu", "T4", "--json", *options))


KINDS = {
    "an OCI archive": lambda image: image.saved(),
    "an OCI folder": lambda image: as_folder(image.as_oci()),
    "docker save": lambda image: as_archive(image.as_docker_saves(), "app"),
    "docker save since 25": lambda image: as_archive(image.as_docker_25_saves()),
    "docker save | gzip": lambda image: as_archive(image.as_docker_saves(), "a.tgz", gzip.compress),
    "a zstd archive": lambda image: as_archive(image.as_oci(), "a.tar.zst", zstandard.compress),
    "a root folder": lambda image: as_folder(TORCH | FLASH),
}


@pytest.mark.parametrize("stored", KINDS.values(), ids=KINDS)
def test_each_package_of_an_image_is_judged(cli, stored):
    image = stored(Image(TORCH, FLASH))
    ran = cli("check", image, "--gpu", "T4,A100", "--json")
    assert [(e["environment"], e["verdict"]) for e in ran.json] == [
        ("/opt/venv", "no"),
        ("/opt/venv", "native"),
    ]
    assert {e["name"]: e["verdict"] for e in ran.json[0]["packages"]} == {
        "torch": "native",
        "flash-attn": "no",
    }
    assert ran.status == 1
    assert [e["built_for"] for e in cli("scan", image, "--json").json] == [
        AMPERE.split(),
        OLD.split(),
    ]


def test_it_gets_the_verdicts_that_doctor_gives_the_same_files(cli, env):
    files = {name.removeprefix(f"{SITE}/"): data for name, data in (TORCH | FLASH).items()}
    as_folder(files, env.site_packages)
    by_doctor = cli("doctor", "--env", env.root, "--gpu", "T4@470", "--json").json["packages"]
    (in_image,) = cli("check", Image(TORCH, FLASH).saved(), "--gpu", "T4@470", "--json").json
    assert [(e["name"], e["verdict"], e["verdicts"][0]["notes"]) for e in by_doctor] == [
        (e["name"], e["verdict"], e["notes"]) for e in in_image["packages"]
    ]


FLASH_FILES = ("flash_attn_2_cuda.so", "flash_attn-2.8.3.dist-info")
ON_TOP = {
    "whiteouts": ({f"{SITE}/.wh.{name}": b"" for name in FLASH_FILES}, "native"),
    "an opaque folder, marked last": (TORCH | {"opt/venv/.wh..wh..opq": b""}, "native"),
    "a whiteout beside the new file": (FLASH | {f"{SITE}/.wh.{FLASH_FILES[0]}": b""}, "no"),
    "a new file": ({f"./{SITE}/{FLASH_FILES[0]}": library(OLD)}, "native"),
    "a file through a link": (
        {"venv": Symlink("/opt/venv"), f"venv/{SITE[9:]}/{FLASH_FILES[0]}": library(OLD)},
        "native",
    ),
    "a hard link to a name that tells nothing": (
        {
            "root/.cache/uv/1f": library(OLD),
            f"{SITE}/{FLASH_FILES[0]}": Hardlink("root/.cache/uv/1f"),
        },
        "native",
    ),
    "a cut library": ({f"{SITE}/{FLASH_FILES[0]}": library(OLD)[:-200]}, "unknown"),
}


@pytest.mark.parametrize(("layer", "verdict"), ON_TOP.values(), ids=ON_TOP)
def test_a_layer_changes_those_below_it(on_a_t4, layer, verdict):
    assert on_a_t4(Image(TORCH, FLASH, layer).saved()) == {"/opt/venv": verdict}


def test_layers_of_several_members_and_without_an_end_marker(on_a_t4):
    def in_two(compress):
        return lambda data: compress(data[:700]) + compress(data[700:])

    unpadded = tar(FLASH | {"last": b"x"}).rstrip(b"\0")
    for compress in in_two(gzip.compress), in_two(zstandard.compress), bytes:
        assert on_a_t4(Image(TORCH, unpadded, compress=compress).saved()) == {"/opt/venv": "no"}


def test_each_environment_and_the_programs_are_judged_apart(on_a_t4):
    def kernels(folder, code):
        return installed("kernels-1", {"kernels/_C.so": library(code)}, folder=folder)

    conda = {"name": "kernels", "version": "1", "build": "0", "files": ["lib/libk.so"]}
    image = Image(
        TORCH,
        kernels("usr/lib/python3.10/site-packages", OLD)
        | kernels("usr/lib/python3.12/site-packages", AMPERE),
        kernels("app/vendor", AMPERE)
        | installed("plain-1", {}, folder="srv/lib/python3.12/site-packages"),
        {
            "opt/conda/conda-meta/kernels.json": json.dumps(conda).encode(),
            "opt/conda/lib/libk.so": library(OLD),
        },
        {"usr/bin/server": library(AMPERE)},
    ).saved()
    assert on_a_t4(image) == {
        "/opt/conda": "native",
        "/opt/venv": "native",
        "/usr for Python 3.10": "native",
        "/usr for Python 3.12": "no",
        "/app/vendor": "no",
        "programs": "no",
    }
    assert on_a_t4(image, "--environment", "/opt/venv") == {"/opt/venv": "native"}


def test_caches_stubs_and_a_toolkit_that_nothing_loads_are_left_out(on_a_t4):
    unused = [
        "opt/conda/pkgs/a-1-0/lib/liba.so",
        "root/.cache/pip/liba.so",
        "root/.cache/liba.so",
        "usr/lib/stubs/liba.so",
        "usr/local/cuda-13.0/lib64/libcublas.so.13",
        "usr/local/cuda-13.0/extras/demo_suite/nbody",
    ]
    image = Image(TORCH, dict.fromkeys(unused, library(AMPERE)) | {"opt/conda/pkgs/urls.txt": b""})
    assert on_a_t4(image.saved()) == {"/opt/venv": "native"}


def test_the_systems_library_counts_where_a_program_loads_it(cli):
    program = linking("libcublas.so.12", run_path="/usr/local/cuda/lib64", code=library(OLD))
    toolkit = {
        "usr/local/cuda": Symlink("cuda-12.9"),
        "usr/local/cuda-12.9/lib64/libcublas.so.12": Symlink("libcublas.so.12.9.1"),
        "usr/local/cuda-12.9/lib64/libcublas.so.12.9.1": library(AMPERE),
    }
    (result,) = cli(
        "check", Image({"app/server": program}, toolkit).saved(), "--gpu", "T4", "--json"
    ).json
    assert {e["name"]: e["verdict"] for e in result["packages"]} == {
        "server": "native",
        "libcublas": "no",
    }
    (result,) = cli("check", Image({"app/server": program}).saved(), "--gpu", "T4", "--json").json
    assert result["runs"] is False
    assert result["findings"][0]["id"] == "missing-library"


LIB = "usr/lib/x86_64-linux-gnu"
POETRY = "root/.cache/pypoetry/virtualenvs/app/lib/python3.12/site-packages"
HIDDEN_FAILURES = {
    "cuBLAS among other libraries": {
        "app/server": linking("libcublas.so.12", code=library(OLD)),
        f"{LIB}/libcublas.so.12": library(AMPERE),
        f"{LIB}/libz.so.1": linking(),
    },
    "the second of two cuBLAS": {
        "app/a": linking("libcublas.so.12"),
        "app/b": linking("libcublas.so.11"),
        f"{LIB}/libcublas.so.12": library(OLD),
        f"{LIB}/libcublas.so.11": library(AMPERE),
    },
    "a program without its library": {"app/server": linking("libnvinfer.so.10")},
    "a program with a dot in its name": {"opt/bin/pmemd.cuda": library(AMPERE)},
    "a program of the same name": {"a/run": library(OLD, weight=4000), "b/run": library(AMPERE)},
    "a venv of Poetry's": installed("kernels-1", {"_C.so": library(AMPERE)}, folder=POETRY),
    "a link to a cache that is gone": FLASH | {f"{SITE}/{FLASH_FILES[0]}": Symlink("/gone")},
    "nothing but such links": dict.fromkeys(FLASH, Symlink("/gone")),
    "a venv without its Python": {"opt/venv/bin/python": Symlink("/usr/bin/python3.12")},
    "a newer torch copied over it": installed(
        "torch-2.9.0+cu130", {"torch/lib/libtorch_cuda.so": library(OLD, weight=900)}
    ),
}


@pytest.mark.parametrize("layer", HIDDEN_FAILURES.values(), ids=HIDDEN_FAILURES)
def test_a_good_torch_hides_no_failure(cli, layer):
    good, bad = Image(TORCH).saved("good.tar"), Image(TORCH, layer).saved()
    assert cli("check", good, "--gpu", "T4@535").status == 0
    ran = cli("check", bad, "--gpu", "T4@535")
    assert ran.status == 1
    assert "No problems" not in ran.out.splitlines()[-1]
    assert cli("diff", good, bad, "--gpu", "T4@535").status == 1


@pytest.mark.parametrize(
    ("gpu", "runs"), [("T4@535", True), ("H100@580", True), ("MI300X", True), ("V100@580", False)]
)
def test_a_server_needs_only_one_of_its_backends(cli, gpu, runs):
    def backend(major, code):
        return {
            f"srv/cuda_v{major}/libgpu.so": linking(
                f"libcublas.so.{major}", run_path="$ORIGIN", code=library(code)
            ),
            f"srv/cuda_v{major}/libcublas.so.{major}": library(code),
        }

    files = backend(12, OLD) | backend(13, "sm_75 sm_90") | {"srv/rocm/b.so": library("gfx942")}
    assert cli("check", Image(files).saved(), "--gpu", gpu).status == (not runs)


@pytest.mark.parametrize(
    ("path", "gpu", "severity"),
    [
        ("/cuda/compat", "A100@535", None),
        ("/cuda/compat", "RTX 3090@535", "fails"),
        ("/cuda/compat", "A100@595", "fails"),
        ("/cuda/stubs", "A100@535", "fails"),
        ("/mounted/later:/cuda/stubs", "A100@535", "warns"),
        ("/cuda", "RTX 3090@535", None),
    ],
)
def test_a_libcuda_that_the_image_puts_first(cli, path, gpu, severity):
    files = {
        "cuda/compat/libcuda.so.580.65.06": linking(note=b'{"format":1,"driver":[535,580]}'),
        "cuda/compat/libcuda.so.1": Symlink("libcuda.so.580.65.06"),
        "cuda/stubs/libcuda.so.1": linking(),
    }
    image = Image(TORCH, files, variables=[f"LD_LIBRARY_PATH={path}"]).saved()
    (result,) = cli("check", image, "--gpu", gpu, "--json").json
    found = [each["severity"] for each in result["findings"] if each["id"] == "container-driver"]
    assert (found, result["runs"]) == ([severity] if severity else [], not severity)
    assert ("ahead of the machine's" in cli("check", image, "--gpu", gpu).out) == bool(severity)


def test_an_image_without_gpu_code_does_not_pass(cli):
    ran = cli("check", Image({"bin/sh": b"#!"}).saved(), "--gpu", "T4")
    assert ran.status == 1
    assert "no package with GPU code" in ran.out


REQUIRE = "NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla,driver>=535,driver<536"


@pytest.mark.parametrize(
    ("variables", "gpu", "severity"),
    [
        ([REQUIRE], "RTX 3090@570", None),
        ([REQUIRE], "A100@535.54.03", None),
        ([REQUIRE], "RTX 3090@535", "fails"),
        ([REQUIRE], "A100@550", "fails"),
        ([REQUIRE], "8.0@535", "warns"),
        ([REQUIRE], "A100", "notes"),
        ([REQUIRE, "NVIDIA_DISABLE_REQUIRE=true"], "A100@550", None),
        (["CUDA_VERSION=12.8.1"], "A100@550", "fails"),
        (["CUDA_VERSION=13.5.0"], "A100@620.70.06", None),
        (["CUDA_VERSION=19.9.0"], "A100@595", "fails"),
        (["CUDA_VERSION=19.9.0"], "A100@990", "warns"),
    ],
)
def test_what_the_image_requires_of_the_driver(cli, variables, gpu, severity):
    image = Image(TORCH, variables=variables).saved()
    (result,) = cli("check", image, "--gpu", gpu, "--json").json
    found = [
        each["severity"] for each in result["findings"] if each["id"] == "container-requirement"
    ]
    assert (found, result["verdict"], result["runs"]) == (
        [severity] if severity else [],
        "unknown" if severity == "warns" else "native",
        severity in (None, "notes"),
    )
    assert ("asks for cuda>=1" in cli("check", image, "--gpu", gpu).out) == bool(severity)


@pytest.mark.parametrize(
    ("gpu", "verdict"),
    [("A100@535", "native"), ("A100@550", "old-driver"), ("RTX 3090@535", "old-driver")],
)
def test_a_bundled_cuda_compat_is_credited_by_its_own_note(cli, gpu, verdict):
    torch = VENV | installed("torch-2.9.0+cu130", {"torch/lib/libtorch_cuda.so": library(OLD)})
    note = b'{"format":1,"CUDA version":"13.0","driver":[535,570,580],"device":[1,2]}'
    image = Image(torch, {"usr/local/cuda/compat/libcuda.so.580.65.06": linking(note=note)})
    assert verdicts(cli("check", image.saved(), "--gpu", gpu, "--json")) == {"/opt/venv": verdict}


@pytest.mark.parametrize(
    ("gpu", "runs", "ids"),
    [
        ("RTX 4090@580", False, ["container-driver"]),
        ("RTX 4090@595.44.01", False, ["container-driver"]),
        ("RTX 4090@595", True, []),
        ("8.9@580", False, ["container-driver"]),
        ("RTX PRO 6000 Blackwell@570", True, ["cuda-compat"]),
        ("H100@575", False, ["old-driver"]),
    ],
)
def test_cuda_compat_is_selected_by_the_driver_and_works_by_the_brand(cli, gpu, runs, ids):
    code = library("sm_80 sm_90 sm_120")
    torch = VENV | installed("torch-2.9.0+cu130", {"torch/lib/libtorch_cuda.so": code})
    note = b'{"format":1,"driver":[535,570,580,590,595],"device":[1,2,7,8,9,10,11,12,13,14]}'
    image = Image(torch, {"usr/local/cuda/compat/libcuda.so.595.45.04": linking(note=note)}).saved()
    (result,) = cli("check", image, "--gpu", gpu, "--json").json
    assert (result["runs"], [each["id"] for each in result["findings"]]) == (runs, ids)
    assert "can stand in" not in str(result)
    assert "NVIDIA_DISABLE_REQUIRE" not in str(result)


def test_an_image_for_another_processor_fails(cli):
    image = Image(TORCH, architecture="arm64").saved()
    (result,) = cli("check", image, "--gpu", "T4", "--json").json
    assert (result["verdict"], result["findings"][0]["id"]) == ("no", "wrong-platform")
    assert cli("check", image, "--gpu", "T4", "--platform", "linux-aarch64").status == 0


@pytest.mark.parametrize(
    "more", [{}, {"artifactType": "application/vnd.amazon.soci.index.v2+json"}]
)
def test_of_two_entries_for_one_platform_the_first_image_is_taken(on_a_t4, more):
    files = Image(TORCH).as_oci(Image(TORCH, FLASH))
    first, second = json.loads(files["index.json"])["manifests"]
    entries = [second | more, first] if more else [first, second]
    both = as_archive(files | {"index.json": json.dumps({"manifests": entries}).encode()})
    assert on_a_t4(both) == {"/opt/venv": "native"}


def test_docker_save_of_several_platforms_gives_each_machine_its_own(cli):
    arm = VENV | installed("kernels-1", {"kernels/_C.so": library("sm_90")})
    usual = Image(TORCH)
    saved = as_archive(usual.as_docker_25_saves() | usual.as_oci(Image(arm, architecture="arm64")))
    ran = cli("check", saved, "--gpu", "T4,GH200", "--json")
    assert (ran.status, [e["platform"] for e in ran.json]) == (0, ["linux-64", "linux-aarch64"])


def test_an_index_gives_each_machine_the_image_for_its_platform(cli):
    arm = VENV | installed("kernels-1", {"kernels/_C.so": library("sm_90")})
    both = as_archive(Image(TORCH).as_oci(Image(arm, architecture="arm64")))
    ran = cli("check", both, "--gpu", "T4,GH200", "--json")
    assert [(e["platform"], e["verdict"]) for e in ran.json] == [
        ("linux-64", "native"),
        ("linux-aarch64", "native"),
    ]
    (result,) = cli("check", Image(TORCH).saved(), "--gpu", "GH200", "--json").json
    assert result["findings"][0]["id"] == "wrong-platform"


def test_of_several_images_one_has_to_be_named(cli, on_a_t4):
    files = Image(TORCH).as_oci(Image(TORCH, FLASH))
    index = json.loads(files["index.json"])
    for entry, tag in zip(index["manifests"], ["slim", "full"], strict=True):
        entry["annotations"] = {"org.opencontainers.image.ref.name": tag}
    both = as_archive(files | {"index.json": json.dumps(index).encode()})
    assert "slim and full" in cli("check", both, "--gpu", "T4").err
    assert on_a_t4(f"{both}:slim") == {"/opt/venv": "native"}
    ran = cli("diff", f"{both}:slim", f"{both}:full", "--gpu", "T4")
    assert ran.status == 1
    assert "flash-attn 2.8.3 is new" in ran.out


def test_a_known_layer_is_not_unpacked_again(on_a_t4, monkeypatch):
    on_a_t4(Image(TORCH).saved())
    read, read_layer = [], stores.read_layer
    monkeypatch.setattr(stores, "read_layer", lambda data: read.append(1) or read_layer(data))
    assert (on_a_t4(Image(TORCH, FLASH).saved("new.tar")), len(read)) == ({"/opt/venv": "no"}, 1)


def with_its_layer(change):
    def damaged():
        image = Image(TORCH)
        name = f"blobs/sha256/{image.layers[0]['digest'][7:]}"
        return as_archive(image.as_oci() | {name: change(image.files[name])})

    return damaged


def changed(**attributes):
    def damaged():
        image = Image(TORCH)
        image.layers[0] |= attributes
        return image.saved()

    return damaged


def with_wrong_diff_id():
    image = Image(TORCH)
    image.config["rootfs"]["diff_ids"] = [f"sha256:{'0' * 64}"]
    return image.saved()


def cut_short():
    path = Path(as_archive(Image(TORCH).as_docker_saves()))
    path.write_bytes(path.read_bytes()[:2048])
    return path


def too_large():
    header = tarfile.TarInfo("weights")
    header.size = limits.LAYER_BYTES
    return Image(TORCH, header.tobuf()).saved()


DAMAGE = {
    "a cut layer": (with_its_layer(lambda data: data[:-30]), "layer 1 of 1: truncated"),
    "a flipped byte": (
        with_its_layer(lambda data: data[:99] + b"\xff" + data[100:]),
        "layer 1 of 1",
    ),
    "another layer": (with_its_layer(lambda _: gzip.compress(tar(FLASH))), "digest"),
    "an altered plain layer": (
        lambda: as_archive(
            Image(TORCH).as_docker_saves() | {f"{0:064x}/layer.tar": tar(TORCH | {"a": b""})}
        ),
        "digest",
    ),
    "a wrong diff_id": (with_wrong_diff_id, "digest"),
    "a missing layer": (changed(digest=f"sha256:{'1' * 64}"), "missing"),
    "a digest that is a path": (changed(digest="sha256:../../index.json"), "not a sha256 digest"),
    "an encrypted layer": (
        changed(mediaType="application/vnd.oci.image.layer.v1.tar+encrypted"),
        "encrypted",
    ),
    "a cut archive": (cut_short, "truncated|cut short"),
    "a link loop": (lambda: Image(TORCH, {"a": Symlink("b"), "b": Symlink("/a")}).saved(), "loop"),
    "a file below a loop": (lambda: Image(TORCH, {"a": Symlink("a"), "a/b": b""}).saved(), "loop"),
    "a path out of the root": (
        lambda: Image(TORCH, {"a/../../b": b""}).saved(),
        "leaves the image's root",
    ),
    "a hard link to nothing": (lambda: Image(TORCH, {"a.so": Hardlink("b")}).saved(), "not there"),
    "a layer past the limit": (too_large, "over the limit"),
}


@pytest.mark.parametrize(("damaged", "message"), DAMAGE.values(), ids=DAMAGE)
def test_damage_is_an_error_even_after_the_whole_image_has_passed(cli, on_a_t4, damaged, message):
    assert on_a_t4(Image(TORCH).saved("whole.tar")) == {"/opt/venv": "native"}
    ran = cli("check", damaged(), "--gpu", "T4")
    assert (ran.status, ran.out) == (2, "")
    assert re.search(message, ran.err), ran.err


def test_a_sif_is_read_unless_it_is_cut_or_encrypted(cli):
    Path("whole").write_bytes(sif())
    assert [each["path"] for each in cli("scan", "whole", "--json").json] == [
        "whole (programs): /app"
    ]
    for data, message in (sif()[:-100], "ends early"), (sif(kind=0x4008), "is encrypted"):
        Path("other").write_bytes(data)
        ran = cli("check", "other", "--gpu", "T4")
        assert ran.status == 2
        assert message in ran.err


def test_no_link_leads_out_of_a_root_folder(on_a_t4, tmp_path):
    (tmp_path / "outside.so").write_bytes(library(AMPERE))
    links = {
        f"{SITE}/a.so": Symlink(tmp_path / "outside.so"),
        f"{SITE}/b.so": Symlink("../" * 6 + "outside.so"),
    }
    assert on_a_t4(as_folder(TORCH | links)) == {"/opt/venv": "native"}


@pytest.mark.parametrize(
    ("text", "way"),
    [
        ("# syntax=x\nARG V=1\n\nfrom --platform=$P a:$V AS b\r\nRUN x", "docker save"),
        ("Bootstrap: docker\n", "apptainer build"),
    ],
)
def test_a_recipe_is_refused_in_one_line(cli, text, way):
    Path("recipe").write_text(text)
    ran = cli("check", "recipe", "--gpu", "T4")
    assert ran.status == 2
    assert way in ran.err
    assert (ran.err.count("\n")) == (1)


# A registry


def log_in(monkeypatch, **config):
    Path("config.json").write_text(json.dumps(config))
    monkeypatch.setenv("DOCKER_CONFIG", str(Path.cwd()))


def auths(host):
    return {host: {"auth": base64.b64encode(b"ada:secret").decode()}}


def test_a_registry_renews_tokens_resumes_and_sends_only_new_layers(cli, on_a_t4):
    with Registry(Image(TORCH)) as registry:
        registry.cuts, reference = 1, f"docker://{registry.host}/team/app"
        assert on_a_t4(reference) == {"/opt/venv": "native"}
        registry.image, registry.requests = Image(TORCH, FLASH), []
        assert on_a_t4(reference) == {"/opt/venv": "no"}
        assert [bool(registry.fetched(each)) for each in registry.image.layers] == [False, True]
        assert "its manifest is sha256:" in cli("check", reference, "--gpu", "T4").out
        registry.requests = []
        assert (cli("check", reference, "--gpu", "T4", "--offline").status, registry.requests) == (
            2,
            [],
        )
        assert "not found" in cli("check", f"{reference}:other", "--gpu", "T4").err


def test_a_login_goes_only_to_its_own_host(cli, on_a_t4, monkeypatch):
    with Registry(Image(TORCH), "ada:secret") as registry, Registry(Image(TORCH)) as other:
        reference = f"docker://{registry.host}/app"
        log_in(monkeypatch, auths=auths(other.host))
        assert "missing or private" in cli("check", reference, "--gpu", "T4").err
        assert not any(given.startswith("Basic") for _, given in registry.requests)

        log_in(monkeypatch, auths=auths(f"{registry.host}/v2/"))
        registry.blobs_at, other.is_open = f"http://{other.host}", True
        assert on_a_t4(reference) == {"/opt/venv": "native"}
        registry.realm = f"http://localhost:{other.server_port}/token"
        refused = cli("check", reference, "--gpu", "T4")
        assert refused.status == 2
        assert "your password is not sent to localhost" in refused.err
        assert {given for _, given in other.requests} == {""}


def test_a_login_may_come_from_a_credential_helper(on_a_t4, monkeypatch, tmp_path):
    helper = tmp_path / "docker-credential-test"
    helper.write_text("""#!/bin/sh\necho '{"Username": "ada", "Secret": "secret"}'""")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with Registry(Image(TORCH), "ada:secret") as registry:
        for config in {"credHelpers": {registry.host: "test"}}, {"credsStore": "test"}:
            log_in(monkeypatch, **config)
            assert on_a_t4(f"docker://{registry.host}/app") == {"/opt/venv": "native"}


def test_podman_s_login_for_the_image_s_own_namespace_is_used(on_a_t4, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "run"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "containers").mkdir()
    with Registry(Image(TORCH), "ada:secret") as registry:
        wrong = {"auth": base64.b64encode(b"bob:wrong").decode()}
        logins = {registry.host: wrong, f"{registry.host}/te": wrong}
        logins |= auths(f"{registry.host}/team")
        (tmp_path / "containers/auth.json").write_text(json.dumps({"auths": logins}))
        assert on_a_t4(f"docker://{registry.host}/team/app") == {"/opt/venv": "native"}


def test_netrc_neither_replaces_a_token_nor_follows_a_redirect(on_a_t4, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login ada password for-wheels")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with Registry(Image(TORCH)) as registry, Registry(Image(TORCH)) as storage:
        registry.blobs_at, storage.is_open = f"http://{storage.host}", True
        assert on_a_t4(f"docker://{registry.host}/app") == {"/opt/venv": "native"}
        assert {given for _, given in storage.requests} == {""}
