"""index.html, which answers for the first package alone, and the scripts that bring the others."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from archmatrix.common import limits
from archmatrix.common.files import safe_name
from archmatrix.common.templating import fill
from archmatrix.hardware.drivers import driver_branches, driver_data
from archmatrix.hardware.gpu_lists import list_data
from archmatrix.hardware.gpu_names import search_data
from archmatrix.hardware.reference import generations, known_archs
from archmatrix.model.findings import WrongPlatform
from archmatrix.model.platforms import DEFAULT_PLATFORMS
from archmatrix.model.pythons import python_title
from archmatrix.model.rows import SourceStatus
from archmatrix.profiles.packages import main_framework, profile_of, title_of, whole_of
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.reports.markdown import coverage_sentence
from archmatrix.reports.page.package import PackagePage, as_script_json
from archmatrix.text.remedies import PHRASES

FOLDER = "page"
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = (
    *("common.js", "gpus.js", "cards.js", "packages.js", "verdicts.js", "advice.js"),
    *("answer.js", "every.js", "filter.js", "matrix.js", "form.js"),
)


def render(
    sources: Sequence[SourceStatus], evidence: str, pythons: list[str], packages: list[PackagePage]
) -> Iterator[tuple[str, str]]:
    """Each file's name and text. A page that is opened as a file can load only scripts."""
    shown = sorted((each for each in packages if each.whole), key=_place_in_the_list)
    for each in shown[1:]:
        yield _script_of(each), _script([_fitting_a_file(each)])
    abridged = list(_in_files([each.abridged for each in shown[1:]]))
    every = [f"{FOLDER}/every.{number}.js" for number in range(1, len(abridged) + 1)]
    yield from zip(every, map(_script, abridged), strict=True)
    common = {**_reference_data(shown), "every": every, "packages": list(map(_in_the_list, shown))}
    common |= {"pythons": list(map(python_title, pythons)), "sources": [e.name for e in sources]}
    yield (
        "index.html",
        fill(
            _TEMPLATES / "page.html",
            data=f"[{','.join([as_script_json(common), *map(_fitting_a_file, shown[:1])])}]",
            style=(_TEMPLATES / "page.css").read_text("utf-8"),
            script="\n".join((_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS),
            evidence=evidence,
            sources=sources,
            coverage=coverage_sentence(sources),
        ),
    )


def _place_in_the_list(package: PackagePage) -> tuple[bool, bool, str]:
    return package.name != main_framework().name, is_vendor_package(package.name), package.name


def _in_the_list(package: PackagePage) -> dict[str, object]:
    profile = profile_of(package.name)
    return {
        "name": package.name,
        "title": title_of(package.name),
        "otherNames": package.other_names,
        "script": _script_of(package),
        "isPartOfAnother": profile.is_installed_by_others or whole_of(package.name) != profile,
    }


def _script_of(package: PackagePage) -> str:
    return f"{FOLDER}/{safe_name(package.name)}.js"


def _script(packages: list[str]) -> str:
    return "".join(f"addPackage({each});\n" for each in packages)


def _fitting_a_file(package: PackagePage) -> str:
    return package.whole if len(package.whole) <= limits.COMMITTED_FILE_BYTES else package.abridged


def _in_files(packages: list[str]) -> Iterator[list[str]]:
    if len(packages) > 1 and sum(map(len, packages)) > limits.COMMITTED_FILE_BYTES:
        yield from _in_files(packages[: len(packages) // 2])
        yield from _in_files(packages[len(packages) // 2 :])
    elif packages:
        yield packages


def _reference_data(packages: list[PackagePage]) -> dict[str, object]:
    platforms = {*DEFAULT_PLATFORMS, *(name for each in packages for name in each.platforms)} - {""}
    wrong_platform = WrongPlatform("{own}", "{platform}").sentence
    return {
        "search": search_data(),
        "lists": list_data(),
        "drivers": driver_data(),
        "archs": known_archs(),
        "phrases": {**PHRASES, "wrong_platform": wrong_platform},
        "platforms": {platform: _of_platform(platform) for platform in sorted(platforms)},
    }


def _of_platform(platform: str) -> dict[str, object]:
    every = *generations("nvidia", platform), *generations("amd", platform)
    return {
        "branches": driver_branches(platform),
        "generations": [{"name": e.name, "archs": e.archs, "cards": e.cards} for e in every],
    }
