"""Fuzzes the readers of binaries, archives and images with atheris: fuzz.py SECONDS

Only DamagedError may come out of a reader, or a UsageError about an image.
An input that causes anything else lands in findings/; make it a case of a test of damage.
"""

import bz2
import io
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import zstandard

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))

with atheris.instrument_imports(include=["archmatrix", "tarfile", "zipfile"]):
    from archmatrix.common.errors import DamagedError, UsageError
    from archmatrix.inputs.images.contents import inspect_image
    from archmatrix.inputs.images.opening import open_image
    from archmatrix.inputs.images.recognising import image_input
    from archmatrix.measure.analysis.describe import describe_package
    from archmatrix.measure.archives.opening import open_archive
    from archmatrix.measure.binaries.linkage import linkage_in
    from archmatrix.measure.binaries.reader import read_library
    from archmatrix.measure.images.layers import contents_of, read_layer
    from archmatrix.measure.images.stacking import ImageTree
    from archmatrix.measure.package import Method, measure_package
    from archmatrix.model.distributions import unpackaged
    from support.archives import Hardlink, Symlink, conda_package, tar, wheel, zipped
    from support.binaries import REAL, kpack, kpack_host, library, linking
    from support.images import VENV, Image, installed, sif


KPACK = kpack({("k.so", "gfx90a:xnack+"): 2})
BESIDE_IT = read_library("k_gfx90a.kpack", [KPACK])


def binaries(data):
    with suppress(DamagedError):
        chunks = (data[at : at + 1000] for at in range(0, len(data), 1000))
        describe_package(unpackaged(), [read_library("libtorch_python.so", chunks), BESIDE_IT])


def archives(data):
    # Checksums would stop nearly every mutation, so a bare tar is compressed here, after mutating.
    forms = [data]
    if not data.startswith((b"PK", b"BZh")):
        packed = zstandard.compress(data)
        forms = [
            bz2.compress(data, 1),
            zipped({"pkg-x.tar.zst": packed, "info-x.tar.zst": packed}, 0),
        ]
    for form in forms:
        with suppress(DamagedError):
            measure_package(open_archive(io.BytesIO(form)), Method(takes_hashes=True))


def linkages(data):
    linkage_in(io.BytesIO(data), "libc10.so")
    contents_of("/libc10.so", len(data), data, [data[:1000], data[1000:]])


def layers(data):
    """Digests would stop every mutation of a layer inside an image."""
    with suppress(DamagedError, UsageError):
        layer = read_layer([data])
        inspect_image(ImageTree("linux-64", {}, [layer, layer]))


def images(data):
    (path := Path(os.environ["XDG_CACHE_HOME"], "image")).write_bytes(data)
    with suppress(DamagedError, UsageError):
        if given := image_input(str(path)):
            open_image(given, "")


READERS = {each.__name__: each for each in (binaries, archives, linkages, layers, images)}
EXTENSION = linking("libc10.so", run_path="$ORIGIN", imports=["_ZN3c101fEv"], note=b'{"format":1}')
LAYER = VENV | {
    **installed("torch-2.8.0", {"torch/lib/libc10.so": EXTENSION}),
    **installed("flash-1", {"_C.so": library("sm_80")}, ["torch"]),
    "opt/venv/conda-meta/a-1-0.json": b'{"name": "a", "version": "1", "files": ["lib/a.so"]}',
    "venv": Symlink("/opt/venv"),
    "venv/.wh.bin": b"",
    "copy": Hardlink("opt/venv/pyvenv.cfg"),
}


def seeds(reader):
    if reader == "linkages":
        return [EXTENSION]
    if reader == "layers":
        return [tar(LAYER)]
    if reader == "images":
        image = Image({"etc/os-release": b""}, variables=["A=1"])
        saved = tar(image.as_oci()), tar(image.as_docker_saves())
        return [*saved, zstandard.compress(saved[1]), sif()]
    if reader == "binaries":
        sources = ".txt", ".sh", ".cu", ".hip", ".c", ".s"
        real = (path.read_bytes() for path in REAL.rglob("*.*") if path.suffix not in sources)
        return [*real, KPACK, kpack_host("k.so", "k_@GFXARCH@.kpack", 2)]
    files = {"lib/" + "é" * 120 + ".so": library("sm_80"), "rocblas/library/a_gfx900.co": b""}
    info = {
        "info/index.json": b'{"name": "x"}',
        "info/paths.json": b'{"paths": [{"_path": "k.so"}]}',
    }
    packages = (conda_package(name, files) for name in ("x.conda", "x.tar.bz2"))
    return [
        *packages,
        tar(files | info).rstrip(b"\0") + bytes(1600),
        wheel("x-1-py3-none-any.whl", files)[0],
    ]


def main(seconds, reader=None):
    if reader is None:  # libFuzzer ends the process, so each reader gets its own
        for name in READERS:
            with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as cache:
                os.environ["XDG_CACHE_HOME"] = cache
                for number, seed in enumerate(seeds(name)):
                    Path(corpus, str(number)).write_bytes(seed)
                subprocess.run([sys.executable, __file__, seconds, f"{name}={corpus}"], check=True)
        return
    name, _, corpus = reader.partition("=")
    (HERE / "findings").mkdir(exist_ok=True)
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=1000", "-verbosity=0"]
    options = [*limits, "-print_final_stats=1", f"-artifact_prefix={HERE}/findings/{name}-"]
    atheris.Setup([__file__, *options, corpus], READERS[name])
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
