"""Writes conda packages and wheels, and lays them out as channels and indexes."""

import base64
import bz2
import hashlib
import html
import io
import json
import re
import tarfile
import zipfile
from urllib.parse import quote

import zstandard

from support.binaries import library

AMPERE, HOPPER = "sm_80 sm_86", "sm_80 sm_90 compute_90"
LINUX = "manylinux_2_28_x86_64"


class Symlink(str):
    pass


class Hardlink(str):
    pass


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
            else:
                entry.type = tarfile.SYMTYPE if isinstance(content, Symlink) else tarfile.LNKTYPE
                entry.linkname = str(content)
                archive.addfile(entry)
    return buffer.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.compress_type = method
            with archive.open(entry, "w", force_zip64=True) as member:
                member.write(content)
    return buffer.getvalue()


def conda_package(filename, files, record=None, compress=zstandard.compress):
    paths = [
        {
            "_path": name,
            "path_type": "softlink" if isinstance(content, Symlink) else "hardlink",
            "sha256": sha256(
                data := content if isinstance(content, bytes) else files.get(content, b"")
            ),
            "size_in_bytes": len(data),
        }
        for name, content in files.items()
    ]
    info = {
        "info/index.json": json.dumps(record or {}).encode(),
        "info/paths.json": json.dumps({"paths_version": 1, "paths": paths}).encode(),
    }
    if filename.endswith(".tar.bz2"):
        return bz2.compress(tar(files | info))
    parts = {
        "metadata.json": b"{}",
        "pkg-x.tar.zst": compress(tar(files)),
        "info-x.tar.zst": zstandard.compress(tar(info)),
    }
    return zipped(parts, zipfile.ZIP_STORED)


def wheel(filename, files, requires=(), claims=None):
    """Returns the wheel and its METADATA. `claims` are files to write into RECORD instead."""
    without_label = re.sub(r"(x86_64)-\w+$", r"\1", filename.removesuffix(".whl"))
    name, version, *_, python, abi, platform = without_label.split("-")
    extras = sorted(set(re.findall(r"extra == '(\w+)'", " ".join(requires))))
    lines = [
        f"Name: {name}",
        f"Version: {version}",
        *(
            line if line.startswith("Requires-Python") else f"Requires-Dist: {line}"
            for line in requires
        ),
        *(f"Provides-Extra: {extra}" for extra in extras),
    ]
    metadata = "\n".join(["Metadata-Version: 2.1", *lines, ""]).encode()
    folder = f"{name}-{version}.dist-info"
    tags = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {python}-{abi}-{platform}\n"
    files = files | {f"{folder}/METADATA": metadata, f"{folder}/WHEEL": tags.encode()}
    record = "".join(
        f'"{path}",sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")},{len(data)}\n'
        for path, data in (files | (claims or {})).items()
    )
    return zipped(files | {f"{folder}/RECORD": record.encode()}), metadata


def _files(code, path):
    return {path: library(code)} if isinstance(code, str) else code


class Channel:
    def __init__(self, root):
        self.root, self.indexes = root, {}

    def add(self, filename, code=AMPERE, depends=(), platform="linux-64", **changes):
        """`code` is a set of targets, or the files."""
        name, version, build = (
            filename.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        )
        number = build.rpartition("_")[2]
        record = {"name": name, "version": version, "build": build, "depends": list(depends)}
        record |= {"build_number": int(number) if number.isdigit() else 0, "subdir": platform}
        data = conda_package(filename, _files(code, "lib/libkernels.so"), record)
        path = self.root / platform / filename
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        record |= {"size": len(data), "sha256": sha256(data), "md5": hashlib.md5(data).hexdigest()}
        key = "packages.conda" if filename.endswith(".conda") else "packages"
        self.indexes.setdefault(platform, {}).setdefault(key, {})[filename] = record | changes
        self.write()
        return path

    def write(self):
        for platform, index in self.indexes.items():
            (self.root / platform / "repodata.json").write_text(json.dumps(index))


class Index:
    """A simple index, with each file beside its project's page."""

    def __init__(self, root):
        self.root, self.links = root, {}

    def add(
        self,
        release,
        code=AMPERE,
        requires=(),
        tag=f"cp311-cp311-{LINUX}",
        *,
        hashed=True,
        metadata=True,
        attributes="",
        claims=None,
    ):
        filename, name = f"{release}-{tag}.whl", release.partition("-")[0].replace("_", "-")
        data, text = wheel(filename, _files(code, f"{name}/lib/libkernels.so"), requires, claims)
        path = self.path(name, filename)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if metadata:
            path.with_name(f"{filename}.metadata").write_bytes(text)
            attributes += f' data-core-metadata="sha256={sha256(text)}"'
        self.link(
            name,
            filename,
            self.href(filename) + (f"#sha256={sha256(data)}" if hashed else ""),
            attributes,
        )
        return path

    def path(self, name, filename):
        return self.root / name / filename

    def href(self, filename):
        return quote(filename)

    def link(self, name, filename, href, attributes=""):
        self.links.setdefault(name, {})[filename] = (
            f'<a href="{href}" {attributes}>{html.escape(filename)}</a>'
        )
        (self.root / name).mkdir(parents=True, exist_ok=True)
        (self.root / name / "index.html").write_text("<br>\n".join(self.links[name].values()))


class VariantIndex(Index):
    """One folder of download.pytorch.org. It holds the files, and links to them from the root."""

    def __init__(self, root, variant, prefix="/whl"):
        super().__init__(root / variant)
        self.prefix = f"{prefix}/{variant}"
        self.root.mkdir(parents=True)
        folders = sorted(path.name for path in root.iterdir() if path.is_dir())
        (root / "index.html").write_text(
            "".join(f'<a href="{name}/">{name}</a>' for name in folders)
        )

    def path(self, name, filename):
        return self.root / filename

    def href(self, filename):
        return f"{self.prefix}/{quote(filename)}"


def cuda_runtime(version, marker='platform_system == "Linux"'):
    return [f"nvidia-cuda-runtime-cu12=={version}; {marker}"]
