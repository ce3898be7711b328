"""Writes container images, and serves them as a registry with tokens does."""

import base64
import gzip
import io
import json
import struct
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.archives import sha256, tar, wheel
from support.binaries import REAL

SITE = "opt/venv/lib/python3.12/site-packages"
VENV = {"opt/venv/pyvenv.cfg": b"home = /usr/bin\n", "etc/os-release": b"ID=debian\n"}
OCI = "application/vnd.oci.image"


def installed(release, files, requires=(), folder=SITE):
    archive = zipfile.ZipFile(io.BytesIO(wheel(f"{release}-py3-none-any.whl", files, requires)[0]))
    return {f"{folder}/{name}": archive.read(name) for name in archive.namelist()}


def gzipped(data):
    return gzip.compress(data, mtime=0)


class Image:
    """`files` is an OCI folder. Each layer is some files, or a finished tar."""

    def __init__(self, *layers, variables=(), architecture="amd64", compress=gzipped):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}
        self.tars = [each if isinstance(each, bytes) else tar(each) for each in layers]
        self.layers = [self.add(compress(each), "layer.v1.tar+gzip") for each in self.tars]
        self.platform = {"os": "linux", "architecture": architecture}
        self.config = self.platform | {
            "config": {"Env": list(variables)},
            "rootfs": {"diff_ids": [f"sha256:{sha256(each)}" for each in self.tars]},
        }

    def add(self, content, kind):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.files[f"blobs/sha256/{sha256(data)}"] = data
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{sha256(data)}", "size": len(data)}

    def manifest(self):
        manifest = {"config": self.add(self.config, "config.v1+json"), "layers": self.layers}
        return self.add(manifest, "manifest.v1+json") | {"platform": self.platform}

    def as_oci(self, *others):
        manifests = [each.manifest() for each in (self, *others)]
        files = {name: data for each in (self, *others) for name, data in each.files.items()}
        return files | {"index.json": json.dumps({"manifests": manifests}).encode()}

    def as_docker_saves(self):
        """As before Docker 25."""
        config = json.dumps(self.config).encode()
        layers = {f"{number:064x}/layer.tar": each for number, each in enumerate(self.tars)}
        manifest = [{"Config": f"{sha256(config)}.json", "Layers": list(layers), "RepoTags": None}]
        return layers | {
            manifest[0]["Config"]: config,
            "manifest.json": json.dumps(manifest).encode(),
        }

    def as_docker_25_saves(self):
        """Its index.json may be of no use."""
        names = [
            f"blobs/sha256/{e['digest'][7:]}" for e in (self.add(self.config, ""), *self.layers)
        ]
        manifest = [{"Config": names[0], "Layers": names[1:], "RepoTags": ["app:1"]}]
        lists = {
            "index.json": b'{"manifests": null}',
            "manifest.json": json.dumps(manifest).encode(),
        }
        return dict(sorted((self.files | lists).items()))

    def saved(self, name="image.tar"):
        return as_archive(self.as_oci(), name)


def as_archive(files, name="image.tar", compress=bytes):
    Path(name).write_bytes(compress(tar(files)))
    return name


def sif(kind=0x4004):
    """A SIF file with one descriptor, by default that of a squashfs with a fatbin in it."""
    squashfs, squashfs_at = (REAL / "root.squashfs").read_bytes(), 128 + 585
    header = struct.pack("<32x9s39x8xqq24x", b"SIF_MAGIC", 1, 128)
    descriptor = struct.pack(
        "<i?12xqq168xii3s373x", kind, True, squashfs_at, len(squashfs), 1, 2, b"02"
    )
    return header + descriptor + squashfs


def as_folder(files, name="image"):
    for path, content in files.items():
        (target := Path(name, path)).parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content) if isinstance(content, bytes) else target.symlink_to(content)
    return name


class Registry(ThreadingHTTPServer):
    """Each token is good for one request. It can also stand in for a token server or a CDN."""

    def __init__(self, image, login=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.image, self.login, self.requests, self.tokens = image, login, [], set()
        self.host = f"127.0.0.1:{self.server_port}"
        self.realm, self.blobs_at, self.is_open, self.cuts = (
            f"http://{self.host}/token",
            "",
            False,
            0,
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fetched(self, descriptor):
        return sum(descriptor["digest"] in path for path, _ in self.requests)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        registry, given = self.server, self.headers.get("Authorization", "")
        registry.requests.append((self.path, given))
        if self.path.startswith("/token"):
            wanted = (
                registry.login and f"Basic {base64.b64encode(registry.login.encode()).decode()}"
            )
            registry.tokens.add(token := f"token{len(registry.requests)}")
            is_allowed = not wanted or given == wanted
            return self._send(200, json.dumps({"token": token if is_allowed else "none"}).encode())
        if not registry.is_open and given.removeprefix("Bearer ") not in registry.tokens:
            return self._send(
                401, WWW_Authenticate=f'Bearer realm="{registry.realm}",service="test"'
            )
        registry.tokens.clear()
        if "/blobs/" in self.path and registry.blobs_at:
            return self._send(307, Location=registry.blobs_at + self.path)
        files, name = registry.image.as_oci(), self.path.rpartition("/")[2]
        data = files["index.json"] if name == "latest" else files.get(f"blobs/sha256/{name[7:]}")
        if data is None or ("/manifests/" in self.path and OCI not in self.headers["Accept"]):
            return self._send(404)
        if span := self.headers.get("Range"):
            start = int(span[6:-1])
            return self._send(
                206, data[start:], Content_Range=f"bytes {start}-{len(data) - 1}/{len(data)}"
            )
        if registry.cuts and data.startswith(b"\x1f\x8b"):
            registry.cuts -= 1
            return self._send(200, data[: len(data) // 2], len(data))
        return self._send(200, data)
