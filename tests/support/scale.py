"""Made-up records in any number, shaped like the real ones, for tests and benchmarks of scale."""

import hashlib
from itertools import count, islice, product

from msgspec.structs import replace

from archmatrix.model.builds import Selection
from archmatrix.store.records import Records
from archmatrix.store.selection import save_selection
from archmatrix.store.workspace import Workspace, bundled_data, workspace_in

PLATFORMS = {"linux-64": "manylinux_2_28_x86_64", "win-64": "win_amd64"}


def fill(folder, number):
    real = [
        each
        for each in Records.load(Workspace(bundled_data()), print).records.values()
        if each.build.installer == "pip"
    ]
    templates = {
        name: [each for each in real if each.build.name == name]
        for name in ("torch", "torchvision", "torchaudio")
    }
    store, builds = Records(workspace_in(folder)), []
    shapes = list(product(templates, ("cu118", "cu126", "cu130"), PLATFORMS, range(10, 15)))
    for minor, (name, variant, platform, python) in islice(
        ((m, s) for m in count() for s in shapes), number
    ):
        template = templates[name][minor % len(templates[name])]
        version = f"3.{minor}.0+{variant}"
        filename = f"{name}-{version}-cp3{python}-cp3{python}-{PLATFORMS[platform]}.whl"
        build = replace(
            template.build,
            source="pytorch-wheels",
            platform=platform,
            filename=filename,
            version=version,
            variant=variant,
            python=f"py3{python}",
            sha256=hashlib.sha256(filename.encode()).hexdigest(),
        )
        requires = () if name == "torch" else (f"torch==3.{minor}.0",)
        metadata = replace(template.contents.metadata, version=version, requires=requires)
        contents = replace(template.contents, metadata=metadata)
        store.save(replace(template, build=build, contents=contents))
        builds.append(build)
    save_selection(store.workspace, Selection("pytorch-wheels", "pip", builds=tuple(builds)))
