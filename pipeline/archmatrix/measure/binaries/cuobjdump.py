"""NVIDIA's cuobjdump as a second engine. It lists entries, but never the fatbins they share."""

import os
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import parse
from msgspec.structs import replace

from archmatrix.common.errors import ArchmatrixError, UsageError
from archmatrix.measure.binaries import reader
from archmatrix.model.libraries import CUOBJDUMP_SECTIONS, CodeSet, Library
from archmatrix.model.targets import parse_target, sort_targets
from archmatrix.model.versions import numbers

_KIND = parse.compile("Fatbin {} code:")
_ARCH = parse.compile("arch = sm_{}")
_VERSION = parse.compile("code version = [{:d},{:d}]")
_PREFIXES = {"elf": "sm", "ptx": "compute", "nvvm": "lto", "tile ir": "tile"}
_TIMEOUT_SECONDS = 900
_ADVICE = "use cuobjdump 12.9 (13.5 for `nvcc --concat` code), or --engine native"


def find_program() -> str:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    found = shutil.which("cuobjdump") or (
        home and shutil.which("cuobjdump", path=Path(home, "bin"))
    )
    if not found:
        raise UsageError(f"cuobjdump is neither on PATH nor in CUDA_HOME; {_ADVICE}")
    return found


def read_with_cuobjdump(
    program: str, scratch: Path | None, path: str, chunks: Iterable[bytes]
) -> Library:
    """The standard sections as cuobjdump lists them, and the rest as the native reader does."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        copy = Path(folder, "library").absolute()
        native = reader.read_library(path, _saved(chunks, copy))
        listed = _parse(_run(program, copy))

    # cuobjdump exits quietly on DLLs and AMD code, and before 12.9 it drops the `f` suffix.
    expected = {name for each in native.code if each.is_standard for name in each.loadable}
    missed = {name for name in expected if not listed.entries or parse_target(name).suffix == "f"}
    if missed := missed - listed.entries.keys():
        names = ", ".join(sort_targets(missed)[:3])
        raise ArchmatrixError(f"cuobjdump does not see its {names} code; {_ADVICE}")
    hidden = tuple(each for each in native.code if not each.is_standard)
    return replace(native, code=(listed, *hidden) if listed.entries else hidden)


def _saved(chunks: Iterable[bytes], path: Path) -> Iterator[bytes]:
    with path.open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            yield chunk


def _run(program: str, library: Path) -> str:
    try:
        done = subprocess.run(
            [program, "-all", library],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise ArchmatrixError(f"cuobjdump did not finish; {_ADVICE}") from error
    with library.open("rb") as file:
        is_text = not reader.is_binary(file.read(4096))  # a linker script named like a library
    if done.returncode and not is_text and "does not contain device code" not in done.stderr:
        said = " ".join(done.stderr.replace(str(library), "the library").split())[:200]
        raise ArchmatrixError(f"cuobjdump exited {done.returncode}: {said}; {_ADVICE}")
    return done.stdout


def _parse(output: str) -> CodeSet:
    entries: Counter[str] = Counter()
    prefix, ptx_version = "", ""
    for line in map(str.strip, output.splitlines()):
        if kind := _KIND.parse(line):
            prefix = _PREFIXES.get(kind[0], "unknown")
        elif arch := _ARCH.parse(line):
            entries[f"{prefix}_{arch[0]}"] += 1
        elif prefix == "compute" and (version := _VERSION.parse(line)):
            ptx_version = max(ptx_version, f"{version[0]}.{version[1]}", key=numbers)
    ordered = {name: entries[name] for name in sort_targets(entries)}
    return CodeSet(CUOBJDUMP_SECTIONS, ordered, ptx_version=ptx_version)
