"""Made-up records in any number, shaped like the real ones, for tests and benchmarks of scale.

As in real wheels, the Python builds of a release share all their libraries but one, each release
and toolkit has libraries of its own, and a ROCm wheel bundles some twenty of AMD's with their
Tensile files. PyTorch is a quarter of the builds, up to twice what its sources have today. The
rest are 31 wheels of loose cubins and 500 conda packages.
"""

import hashlib
import pickle
import random
from collections import defaultdict
from functools import cache, lru_cache
from itertools import chain, count, islice, product
from pathlib import Path

from msgspec.structs import replace

from archmatrix.common.files import safe_name
from archmatrix.model.builds import Selection
from archmatrix.model.libraries import CodeSet, KernelDatabase, Library
from archmatrix.runner.batch import KnownLibraries
from archmatrix.store.formats import indented
from archmatrix.store.records import Records
from archmatrix.store.selection import load_selections, merge_selections, save_selection
from archmatrix.store.workspace import Workspace, bundled_data, workspace_in

TAGS = {"linux-64": "manylinux_2_28_x86_64", "win-64": "win_amd64"}
PLACES = [*product(("cu118", "cu126", "cu130"), TAGS), ("rocm6.4", "linux-64")]
NAMES = ("torch", "torchvision", "torchaudio")
GFX = ("gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101")
AMD_LIBRARIES = ("rocblas", "rocsparse", "rocsolver", "rocfft", "rocrand", "MIOpen", "rccl")


MOST_OF_PYTORCH, CUBIN_WHEELS, PACKAGES = 13_000, 31, 500
CONDA_PLACES = [*product(("cuda129", "cuda130"), ("linux-64", "linux-aarch64"))]
SOURCES = """
[sources.pytorch-wheels]
index = "https://download.pytorch.org/whl"
[sources.pypi]
index = "pypi"
[sources.conda-forge]
channel = "conda-forge"
packages = ["*"]
"""


def fill(folder, number):
    of_pytorch = min(number // 4, MOST_OF_PYTORCH)
    shapes = list(product(NAMES, PLACES, range(10, 15)))
    pytorch = (_record(minor, *shape) for minor in count() for shape in shapes)
    of_conda = list(product(range(PACKAGES), CONDA_PLACES, range(11, 14)))
    census = (_conda_record(minor, *shape) for minor in count() for shape in of_conda)
    _store(
        folder,
        chain(
            islice(pytorch, of_pytorch),
            map(_cubin_wheel, range(CUBIN_WHEELS)),
            islice(census, number - of_pytorch - CUBIN_WHEELS),
        ),
    )
    Path(folder, "data/sources.toml").write_text(SOURCES)


def add_a_day(folder):
    """20 builds: a new torch for two toolkits, and a new release of five other packages."""
    torch = (_record(999, "torch", place, p) for place in PLACES[2:5:2] for p in range(10, 15))
    shapes = product(range(0, PACKAGES, PACKAGES // 5), CONDA_PLACES[:1], (11, 12))
    _store(folder, chain(torch, (_conda_record(999, *shape) for shape in shapes)))


def _store(folder, records):
    workspace, builds = workspace_in(folder), defaultdict(list)
    for record in records:
        build = record.build
        path = workspace.data.joinpath("records", build.source, build.platform, build.variant)
        path.mkdir(parents=True, exist_ok=True)
        (path / f"{safe_name(build.package)}.json").write_text(indented(record))
        builds[build.source].append(replace(build, requires=record.contents.metadata.requires))
    earlier = load_selections(workspace, print)
    for source, new in builds.items():
        selection = Selection(source, new[0].installer, builds=tuple(new))
        before = earlier.get(source)
        save_selection(workspace, merge_selections(before, selection), before)


def largest_job_bytes(folder):
    """What a job carries to a worker, in known libraries."""
    records, known = Records.load(workspace_in(folder), print).records.values(), KnownLibraries()
    for record in records:
        known.learn(record)
    return max(len(pickle.dumps(known.for_build(each.build))) for each in list(records)[::100])


@cache
def _real_records():
    return list(Records.load(Workspace(bundled_data()), print).records.values())


@cache
def _templates(name):
    return [e for e in _real_records() if (e.build.installer, e.build.name) == ("pip", name)]


@cache
def _conda_templates():
    """Those outside PyTorch that have kernels."""
    conda = (each for each in _real_records() if each.build.installer == "conda")
    others = (each for each in conda if "torch" not in each.build.name)
    return [e for e in others if any(library.code for library in e.contents.libraries)]


def _conda_record(minor, number, place, python):
    (toolkit, platform), name = place, f"package{number}"
    template = _conda_templates()[number % len(_conda_templates())]
    label = f"{toolkit}_py3{python}_h{_digest(name, minor, place, python)[:7]}_0"
    filename = f"{name}-1.{minor}.0-{label}.conda"
    said = {"name": name, "version": f"1.{minor}.0", "platform": platform}
    build = replace(
        template.build, filename=filename, python=f"py3{python}", sha256=_digest(filename), **said
    )
    metadata = replace(template.contents.metadata, build_string=label, **said)
    libraries = _libraries(template.contents.libraries, name, minor, place)
    contents = replace(template.contents, metadata=metadata, libraries=libraries)
    return replace(template, build=build, contents=contents)


def _cubin_wheel(minor):
    template = _templates("flashinfer-cubin")[0]
    filename = f"flashinfer_cubin-1.{minor}-py3-none-any.whl"
    build = replace(
        template.build, filename=filename, version=f"1.{minor}", sha256=_digest(filename)
    )
    libraries = _libraries(template.contents.libraries, build.name, minor, ("", "noarch"))
    return replace(template, build=build, contents=replace(template.contents, libraries=libraries))


def _digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _record(minor, name, place, python):
    variant, platform = place
    template = _templates(name)[minor % len(_templates(name))]
    version = f"3.{minor}.0+{variant}"
    filename = f"{name}-{version}-cp3{python}-cp3{python}-{TAGS[platform]}.whl"
    build = replace(
        template.build,
        source="pytorch-wheels",
        platform=platform,
        filename=filename,
        version=version,
        variant=variant,
        python=f"py3{python}",
        sha256=_digest(filename),
    )
    requires = () if name == "torch" else (f"torch==3.{minor}.0",)
    metadata = replace(template.contents.metadata, version=version, requires=requires)
    for_this_python = Library(f"{name}/_C.cpython-3{python}.so", 20_000, _digest(filename, "_C"))
    libraries = (*_libraries(template.contents.libraries, name, minor, place), for_this_python)
    contents = replace(template.contents, metadata=metadata, libraries=libraries)
    return replace(template, build=build, contents=contents)


@lru_cache(maxsize=16)
def _libraries(real, name, minor, place):
    chance = random.Random(repr((name, minor, place)))
    if place[0].startswith("rocm"):
        bundled = [f"torch/lib/lib{each}{n}.so" for each in AMD_LIBRARIES for n in ("", "_a", "_b")]
        paths = [f"{name}/lib/lib{name}_hip.so", *(bundled if name == "torch" else ())]
        real = [_for_amd(path, chance) for path in paths]
        if name == "torch":
            tensile = KernelDatabase("rocBLAS", GFX[2:])
            real.append(Library("torch/lib/rocblas/library/*", files=900, database=tensile))
    return tuple(
        replace(
            library,
            sha256=_digest(name, minor, place, library.path),
            code=tuple(_grown(each, chance.uniform(0.9, 1.1)) for each in library.code),
        )
        for library in real
    )


def _for_amd(path, chance):
    fatbins = chance.randrange(20, 400)
    code = CodeSet(".hip_fatbin", dict.fromkeys(GFX, fatbins), fatbins, fatbins * 900_000)
    return Library(path, code.stored_bytes * 2, code=(code,))


def _grown(code, factor):
    size = int(code.stored_bytes * factor)
    target_bytes = dict.fromkeys(code.entries, size // len(code.entries))
    return replace(code, stored_bytes=size, target_bytes=target_bytes)
