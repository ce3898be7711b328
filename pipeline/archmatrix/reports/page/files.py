"""index.html, which answers for the first project alone, and the scripts that bring the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from archmatrix.common import limits
from archmatrix.common.files import in_parts, safe_name
from archmatrix.common.templating import fill
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import driver_choices
from archmatrix.hardware.gpu_lists import implied_by
from archmatrix.hardware.gpu_names import BRANDS
from archmatrix.hardware.reference import generations, gpu_names, known_archs
from archmatrix.model.machines import Gpu
from archmatrix.model.rows import SourceStatus
from archmatrix.model.targets import VENDOR_TITLES
from archmatrix.profiles.packages import main_framework, title_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.reports.markdown import coverage_sentence
from archmatrix.reports.matrix import source_title
from archmatrix.reports.page.project import ProjectPage, as_script_json

FOLDER = "page"
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = "common", "search", "lookup", "answer", "matrix", "overview", "form"
_EXAMPLES = "GeForce GTX 1080", "GeForce RTX 3060", "GeForce RTX 5090", "H100", "Radeon RX 7900 XTX"
_PLATFORM_TITLES = {
    "linux-64": "Linux or WSL",
    "linux-aarch64": "Linux on Arm",
    "win-64": "Windows",
    "win-arm64": "Windows on Arm",
}
# Words that say nothing of which card is meant.
_FILLER = (
    r"nvidia|amd|laptop|mobile|notebook|gpu|graphics|card|max-?q|pcie|sxm\d?|hbm\de?|\d+ ?gi?b"
)


def render(
    sources: Sequence[SourceStatus], evidence: str, pythons: list[str], projects: list[ProjectPage]
) -> Iterator[tuple[str, str]]:
    """Yield each file's name and text. A page that is opened as a file can load only scripts."""
    shown = sorted(projects, key=lambda each: (each.name != main_framework().name, each.name))
    for each in shown[1:]:
        yield _script_of(each), f"addProject({each.whole});\n"
    lines = [f"addOverview({each.overview});\n" for each in shown]
    overviews = dict(in_parts(f"{FOLDER}/every.project.js", lines, limits.COMMITTED_FILE_BYTES))
    yield from ((path, "".join(part)) for path, part in overviews.items())
    platforms = dict.fromkeys([*_PLATFORM_TITLES, *(e for each in shown for e in each.platforms)])
    common = {
        "cards": list(_cards()),
        "examples": _EXAMPLES,
        "brands": sorted(BRANDS),
        "filler": _FILLER,
        "platforms": {platform: _of_platform(platform) for platform in platforms},
        "pythons": pythons,
        "sources": {source.name: _source_title(source) for source in sources},
        "projects": list(map(_in_the_list, shown)),
        "overviews": list(overviews),
    }
    page = fill(
        _TEMPLATES / "page.html",
        data=f"[{','.join([as_script_json(common), *(each.whole for each in shown[:1])])}]",
        style=(_TEMPLATES / "page.css").read_text("utf-8"),
        script=script(),
        evidence=evidence,
        sources=sources,
        coverage=coverage_sentence(sources),
    )
    yield "index.html", page


def script() -> str:
    return "\n".join((_TEMPLATES / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)


def _cards() -> Iterator[tuple[object, ...]]:
    """Yield each card's id in a link, its architecture, any platform of its own, and any title."""
    uses = Counter(name for names in gpu_names().values() for name in names)
    for arch, names in gpu_names().items():
        for name in names:
            yield (
                name if uses[name] == 1 else f"{name} ({arch})",
                arch,
                implied_by((Gpu(name, arch),)),
            )
    for arch in known_archs():
        yield arch, arch, implied_by((Gpu(arch, arch),)), f"{capability(arch)} card"


def _of_platform(platform: str) -> dict[str, object]:
    return {
        "title": _PLATFORM_TITLES.get(platform, platform),
        "branches": sorted(driver_choices(platform), reverse=True),
        "generations": [
            {"name": each.name, "vendor": vendor, "archs": each.archs, "cards": each.cards}
            for vendor in VENDOR_TITLES
            for each in generations(vendor, platform)
        ],
    }


def _source_title(source: SourceStatus) -> str:
    return urlsplit(source.home).hostname or source_title(source.name)


def _in_the_list(project: ProjectPage) -> dict[str, object]:
    return {
        "name": project.name,
        "title": title_of(project.name),
        "otherNames": project.other_names,
        "script": _script_of(project),
        "isVendors": is_vendor_package(project.name),
    }


def _script_of(project: ProjectPage) -> str:
    return f"{FOLDER}/{safe_name(project.name)}.js"
