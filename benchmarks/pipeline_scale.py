"""Times the pipeline at sizes that no test reaches, on 7 GB of generated input."""

import argparse
import hashlib
import importlib
import json
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from timing import ARCHMATRIX, median, timed

_PROJECT = Path(__file__).parents[1]

sys.path.insert(0, str(_PROJECT / "tests"))
_scale, _binaries = (importlib.import_module(f"support.{name}") for name in ("scale", "binaries"))


def show(what: str, *arguments: str | Path, runs: int = 1) -> None:
    timing = median([timed([*ARCHMATRIX, *arguments]) for _ in range(runs)])
    busy = timing.cpu_seconds / timing.seconds / (os.cpu_count() or 1)
    print(
        f"| {what} | {timing.seconds:.2f} s | {timing.peak_megabytes:.0f} MB | {busy:.0%} |",
        flush=True,
    )


def many_records(folder: Path, number: int) -> None:
    show("`which`, bundled data", "which", "--gpu", "4090", runs=5)
    site = folder / "many"
    # In a process of its own: a child's peak memory would count that of a large parent.
    timed([sys.executable, __file__, "--fill", str(site), "--builds", str(number)])
    show(f"`table --offline`, {number:,} builds, first run", "table", "--offline", "--dir", site)
    show("`table --offline`, nothing new", "table", "--offline", "--dir", site, runs=3)
    _commit(site)
    timed([sys.executable, __file__, "--add-a-day", str(site)])
    show("A day that adds 20 builds", "table", "--offline", "--dir", site)
    _commit(site)
    timed(["git", "-C", site, "bundle", "create", "-q", folder / "day", "HEAD~..HEAD"])
    _show_size("Git growth of that day", folder / "day")
    show("`which`", "which", "--dir", site, "--gpu", "4090", runs=5)
    show("`which package7`", "which", "package7", "--dir", site, "--gpu", "4090", runs=5)
    committed = (p for p in site.rglob("*") if p.is_file() and not {"cache", ".git"} & {*p.parts})
    largest = max(committed, key=lambda path: path.stat().st_size)
    _show_size(f"The largest committed file, {largest.name}", largest)
    show("`merge` of 8 shards", "merge", "--dir", site, _shards(site, folder / "shards"))
    _show_size("The libraries that a job carries", site / "job")
    _show_size("table.md", site / "reports/table.md")
    _show_size("The wheel", _built_wheel(site))


def _commit(site: Path) -> None:
    git = "git", "-C", site, "-c", "user.name=bench", "-c", "user.email=bench@localhost"
    (site / ".gitignore").write_text("data/cache\n")
    for words in ["init", "-q"], ["add", "data", "reports"], ["commit", "-qm", "A day"]:
        timed([*git, "-c", "gc.auto=0", *words])


def _shards(site: Path, folder: Path) -> Path:
    """Moves 800 records out of the site, as though 8 shards had just made them."""
    records = sorted(site.glob("data/records/**/*.json"))
    for number, path in enumerate(records[:: max(len(records) // 800, 1)][:800]):
        target = folder / str(number % 8) / path.relative_to(site / "data")
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    timed([*ARCHMATRIX, "table", "--offline", "--dir", site])
    shutil.rmtree(site / "data/cache")  # the workflow merges in a new clone
    return folder


def _built_wheel(site: Path) -> Path:
    shutil.copytree(_PROJECT / "pipeline", site / "pipeline")
    for name in "pyproject.toml", "hatch_build.py", "README.md", "data/sources.toml":
        shutil.copy(_PROJECT / name, site / name)
    timed([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", site, site])
    return next(site.glob("*.whl"))


def _show_size(what: str, path: Path) -> None:
    print(f"| {what}: {path.stat().st_size / 1000:,.0f} kB | | | |", flush=True)


def large_index(folder: Path) -> None:
    path = folder / "channel/linux-64/repodata.json"
    path.parent.mkdir(parents=True)
    depends = [f"dependency-{number} >=1.{number},<2.0a0" for number in range(8)]
    with path.open("w") as file:
        file.write('{"packages.conda": {')
        number = 0
        while file.tell() < 400e6:
            name, version = f"package{number // 40}", f"1.{number % 40}"
            record = {"name": name, "version": version, "build": "h0_0", "build_number": 0}
            record |= {"depends": depends, "sha256": f"{number:064x}", "md5": f"{number:032x}"}
            file.write(f'{"," * bool(number)}"{name}-{version}-h0_0.conda": {json.dumps(record)}')
            number += 1
        record |= {"name": "gpu", "version": "1", "build": "cuda129_0"}
        file.write(f',"gpu-1-cuda129_0.conda": {json.dumps(record)}}}}}')
    # A folder is searched for every GPU package. It has one.
    arguments = ("table", "--dir", folder / "index", "--channel", folder / "channel")
    show("`table`, a new 400 MB index", *arguments)
    show("`table`, that index unchanged", *arguments, runs=3)


def large_wheel(folder: Path) -> None:
    path = folder / "wheels/torch-9.0+cu130-py3-none-linux_x86_64.whl"
    path.parent.mkdir()
    fatbin = _binaries.fatbin("sm_80 sm_90", weight=8_000_000)
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=0) as wheel,
        wheel.open("torch/libtorch_cuda.so", "w", force_zip64=True) as library,
    ):
        for _ in range(750):
            library.write(fatbin)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    (path.parent / "index.html").write_text(f'<a href="{path.name}#sha256={digest}">wheel</a>')
    show(
        "`table`, a 6 GB wheel",
        "table",
        "--dir",
        folder / "wheel",
        "--index",
        path.parent,
        "--strict",
    )


def real_packages(folder: Path, corpus: Path) -> None:
    arguments = ("table", "--dir", folder / "corpus", "--mirror", corpus, "--strict")
    (folder / "corpus/data").mkdir(
        parents=True
    )  # so that it does not start from the bundled records
    show("`table`, the corpus", *arguments)
    show("`table`, nothing new", *arguments, runs=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpus", type=Path, nargs="?", help="also scan this mirror of real packages"
    )
    parser.add_argument("--builds", type=int, default=20_000, help="how many to generate")
    parser.add_argument("--fill", help=argparse.SUPPRESS)
    parser.add_argument("--add-a-day", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fill:
        _scale.fill(arguments.fill, arguments.builds)
        Path(arguments.fill, "job").write_bytes(bytes(_scale.largest_job_bytes(arguments.fill)))
        return
    if arguments.add_a_day:
        _scale.add_a_day(arguments.add_a_day)
        return
    print("| Work | Time | Peak memory | Cores busy |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        if arguments.corpus:
            real_packages(Path(name), arguments.corpus)
        many_records(Path(name), arguments.builds)
        large_index(Path(name))
        large_wheel(Path(name))


if __name__ == "__main__":
    main()
