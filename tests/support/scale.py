"""Made-up records in any number, shaped like the real ones, for tests and benchmarks of scale.

As in real wheels, the Python builds of a release share all their libraries but one, each release
and toolkit has libraries of its own, and a ROCm wheel bundles some twenty of AMD's.
"""

import hashlib
import pickle
import random
from functools import cache
from itertools import count, islice, product

from msgspec.structs import replace

from archmatrix.common.files import safe_name
from archmatrix.model.builds import Selection
from archmatrix.model.libraries import CodeSet, Library
from archmatrix.scanner.batch import KnownLibraries
from archmatrix.store.formats import indented
from archmatrix.store.records import Records
from archmatrix.store.selection import save_selection
from archmatrix.store.workspace import Workspace, bundled_data, workspace_in

TAGS = {"linux-64": "manylinux_2_28_x86_64", "win-64": "win_amd64"}
PLACES = [*product(("cu118", "cu126", "cu130"), TAGS), ("rocm6.4", "linux-64")]
NAMES = ("torch", "torchvision", "torchaudio")
GFX = ("gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1101")
AMD_LIBRARIES = ("rocblas", "rocsparse", "rocsolver", "rocfft", "rocrand", "MIOpen", "rccl")


def fill(folder, number):
    workspace, builds = workspace_in(folder), []
    shapes = list(product(NAMES, PLACES, range(10, 15)))
    for minor, shape in islice(((m, s) for m in count() for s in shapes), number):
        record = _record(minor, *shape)
        build = record.build
        path = workspace.data.joinpath("records", build.source, build.platform, build.variant)
        path.mkdir(parents=True, exist_ok=True)
        (path / f"{safe_name(build.package)}.json").write_text(indented(record))
        builds.append(build)
    builds.sort(key=lambda build: build.key)
    save_selection(workspace, Selection("pytorch-wheels", "pip", builds=tuple(builds)))


def largest_job_bytes(folder):
    """What a job carries to a worker, in known libraries."""
    records, known = Records.load(workspace_in(folder), print).records.values(), KnownLibraries()
    for record in records:
        known.learn(record)
    return max(len(pickle.dumps(known.for_build(each.build))) for each in list(records)[::100])


@cache
def _templates(name):
    real = Records.load(Workspace(bundled_data()), print).records.values()
    return [each for each in real if (each.build.installer, each.build.name) == ("pip", name)]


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


@cache
def _libraries(real, name, minor, place):
    chance = random.Random(repr((name, minor, place)))
    if place[0].startswith("rocm"):
        bundled = [f"torch/lib/lib{each}{n}.so" for each in AMD_LIBRARIES for n in ("", "_a", "_b")]
        paths = [f"{name}/lib/lib{name}_hip.so", *(bundled if name == "torch" else ())]
        real = [_for_amd(path, chance) for path in paths]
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
    return replace(code, stored_bytes=int(code.stored_bytes * factor))
