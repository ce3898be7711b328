"""Images that umoci, skopeo and apptainer wrote, and a real registry with tokens on loopback."""

import base64
import json
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, urlsplit

import pytest

from archmatrix.inputs.images.opening import open_image
from archmatrix.inputs.images.recognising import image_input
from support.archives import AMPERE, Symlink
from support.binaries import library
from support.images import SITE, VENV, as_folder, installed

LOGIN = "ada:secret"
SHARED_PACKAGE = b"__path__ = pkgutil.extend_path(__path__, __name__)"
BASE = (
    VENV
    | installed("torch-2.8.0+cu128", {"torch/lib/libtorch_cuda.so": library("sm_75 sm_80")})
    | installed("removed-1.0", {"removed/_C.so": library("sm_90")})
    | {
        "etc/os-release": b"ID=test\n",
        "opt/loader.py": b"ctypes.CDLL(path)",
        "opt/shared/__init__.py": SHARED_PACKAGE,
        "opt/hidden/old": b"1",
        "opt/becomes-a-file/inner": b"22",
        "opt/becomes-a-folder": b"333",
        "opt/é " + "long" * 40: b"4444",
        "usr/local/cuda-12.8/version": b"12.8",
        "usr/local/cuda": Symlink("/usr/local/cuda-12.8"),
    }
)


def run(*command, **options):
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=120, **options)
    return done.stdout


def second_layer(root):
    for name in "removed", "removed-1.0.dist-info":
        shutil.rmtree(root / SITE / name)
    shutil.rmtree(root / "opt/becomes-a-file")
    (root / "opt/becomes-a-folder").unlink()
    as_folder({"opt/becomes-a-file": b"55555", "opt/becomes-a-folder/inner": b"666666"}, root)
    as_folder(installed("flash_attn-2.8.3", {"flash.so": library(AMPERE)}, ["torch"]), root)
    (root / "home/.cache").mkdir(parents=True)  # it sorts first, so the bytes go under this name
    (root / "home/.cache/1f").hardlink_to(root / SITE / "flash.so")


@pytest.fixture
def oci_folder(program):
    umoci = program("umoci")
    run(umoci, "init", "--layout", "oci")
    run(umoci, "new", "--image", "oci:app")
    for number, change in enumerate([lambda root: as_folder(BASE, root), second_layer]):
        run(umoci, "unpack", "--rootless", "--image", "oci:app", f"step{number}")
        change(Path(f"step{number}/rootfs"))
        run(umoci, "repack", "--image", "oci:app", f"step{number}")
    inserted = as_folder({"new": b"7777777"}, "inserted")
    run(umoci, "insert", "--rootless", "--opaque", "--image", "oci:app", inserted, "/opt/hidden")
    run(umoci, "config", "--image", "oci:app", "--config.env", "NVIDIA_REQUIRE_CUDA=cuda>=12.8")
    run(umoci, "unpack", "--rootless", "--image", "oci:app", "unpacked")
    return "oci"


@pytest.fixture
def copy(program, oci_folder):
    skopeo = program("skopeo"), "--insecure-policy", "copy", "--quiet"
    return lambda target, *options: run(*skopeo, *options, f"oci:{oci_folder}:app", target)


def on_disk(root):
    def described(path):
        if path.is_symlink():
            return f"link to {path.readlink()}"
        return "folder" if path.is_dir() else path.stat().st_size

    return {f"/{path.relative_to(root)}": described(path) for path in Path(root).rglob("*")}


def stacked(typed):
    tree = open_image(image_input(typed), "").tree
    found, waiting = {}, [PurePosixPath("/")]
    for folder in waiting:
        for name, kind in tree.entries(folder).items():
            path = folder / name
            if kind == "link":
                found[str(path)] = f"link to {tree._readlink(path)}"
            else:
                found[str(path)] = kind if kind == "folder" else tree.status(path).size
            waiting += [path] if kind == "folder" else []
    return found


def assert_is_judged(cli, typed):
    on_a_t4, on_an_a100 = cli("check", typed, "--gpu", "T4@580,A100@550", "--json").json
    assert {each["name"]: each["verdict"] for each in on_a_t4["packages"]} == {
        "torch": "native",
        "flash-attn": "no",
    }
    assert "container-requirement" in [each["id"] for each in on_an_a100["findings"]]


COPIES = {
    "docker-archive": ("docker-archive:image:app:1",),
    "oci-archive": ("oci-archive:image",),
    "zstd": ("oci:image:app", "--dest-compress", "--dest-compress-format", "zstd"),
}


def test_umocis_folder_stacks_up_to_what_umoci_unpacks(cli, oci_folder):
    assert stacked(oci_folder) == on_disk("unpacked/rootfs")
    assert {"/opt/hidden/old", f"/{SITE}/removed"}.isdisjoint(stacked(oci_folder))
    assert_is_judged(cli, oci_folder)


@pytest.mark.parametrize("how", COPIES.values(), ids=COPIES)
def test_so_does_each_copy_by_skopeo(cli, copy, how):
    copy(*how)
    assert stacked("image") == on_disk("unpacked/rootfs")
    assert_is_judged(cli, "image")


@pytest.fixture
def sif(program, copy):
    copy("oci-archive:image.tar")
    run(program("apptainer"), "--quiet", "build", "image.sif", "oci-archive:image.tar")
    return Path("image.sif")


def test_a_sif_has_what_unsquashfs_unpacks(cli, program, sif):
    offset = str(sif.read_bytes().index(b"hsqs"))
    run(program("unsquashfs"), "-quiet", "-offset", offset, "-dest", "flat", sif)
    assert stacked("image.sif") == on_disk("flat")
    assert stacked("oci").items() <= on_disk("flat").items()  # apptainer adds files of its own
    assert_is_judged(cli, "image.sif")


def test_the_python_code_of_a_sif_is_read_as_that_of_its_layers_is(sif):
    for typed in "oci", "image.sif":
        tree = open_image(image_input(typed), "").tree
        assert tree.loads_libraries(PurePosixPath("/opt/loader.py")), typed
        assert tree.read_bytes(PurePosixPath("/opt/shared/__init__.py")) == SHARED_PACKAGE, typed


def test_a_damaged_sif_is_an_error(cli, sif):
    whole = sif.read_bytes()
    start = whole.index(b"hsqs") + 200
    for damaged in whole[: start + 100], whole[:start] + bytes(300) + whole[start + 300 :]:
        sif.write_bytes(damaged)
        ran = cli("check", sif, "--gpu", "A100")
        assert ran.status == 2, ran.text
        assert "image.sif: " in ran.err, ran.text


def encoded(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class TokenHandler(BaseHTTPRequestHandler):
    """Grants whatever is asked to the one login, and nothing to anyone else."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        scopes = [each.split(":") for each in parse_qs(urlsplit(self.path).query).get("scope", [])]
        access = [{"type": e[0], "name": e[1], "actions": e[2].split(",")} for e in scopes]
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            access = []
        certificate = "".join(Path("certificate.pem").read_text().splitlines()[1:-1])
        claims = {"iss": "test", "aud": "test", "exp": int(time.time()) + 60, "access": access}
        signed = encoded({"alg": "RS256", "x5c": [certificate]}) + b"." + encoded(claims)
        signature = run("openssl", "dgst", "-sha256", "-sign", "key.pem", input=signed)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"token": "%s.%s"}' % (signed, encoded(signature)))


@pytest.fixture
def registry(program, service, port):
    key = "-newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out certificate.pem"
    run(program("openssl"), "req", "-x509", *key.split(), stderr=subprocess.DEVNULL)
    with HTTPServer(("127.0.0.1", 0), TokenHandler) as tokens:
        threading.Thread(target=tokens.serve_forever, daemon=True).start()
        token = {"realm": f"http://127.0.0.1:{tokens.server_port}/", "service": "test"}
        settings = {
            "version": 0.1,
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": f"{Path.cwd()}/stored"}},
            "http": {"addr": f"127.0.0.1:{port}"},
            "auth": {"token": token | {"issuer": "test", "rootcertbundle": "certificate.pem"}},
        }
        Path("registry.yml").write_text(json.dumps(settings))
        service(program("docker-registry"), "serve", "registry.yml", port=port)
        yield f"127.0.0.1:{port}"
        tokens.shutdown()


@pytest.mark.parametrize("manifest_format", ["oci", "v2s2"])
def test_a_registry_serves_it_to_the_login_that_skopeo_stored(
    cli, program, copy, registry, monkeypatch, manifest_format
):
    image, skopeo = f"docker://{registry}/team/app:1", program("skopeo")
    copy(image, "--dest-tls-verify=false", "--dest-creds", LOGIN, "--format", manifest_format)
    assert "missing or private" in cli("check", image, "--gpu", "T4").err

    monkeypatch.setenv("REGISTRY_AUTH_FILE", f"{Path.cwd()}/logins.json")
    user, password = LOGIN.split(":")
    run(skopeo, "login", "--tls-verify=false", "-u", user, "-p", password, registry)
    assert stacked(image) == on_disk("unpacked/rootfs")
    assert_is_judged(cli, image)
    digest = json.loads(run(skopeo, "inspect", "--tls-verify=false", image))["Digest"]
    assert digest in cli("check", image, "--gpu", "T4").out
    assert_is_judged(cli, f"docker://{registry}/team/app@{digest}")
