"""An environment's verdicts as a grid of packages against machines, and as JSON."""

from collections.abc import Iterator

from archmatrix.common.text import count, some_of
from archmatrix.model.projects import DEFAULT
from archmatrix.model.pythons import python_title
from archmatrix.model.verdicts import Card
from archmatrix.packages.vendors import is_runtime_package
from archmatrix.questions.as_json import Json, findings_json, verdict_json
from archmatrix.questions.grids import BRACKETS, cell_for, cell_of, has_brackets
from archmatrix.questions.projects.failures import explain
from archmatrix.questions.projects.verdicts import EnvironmentCheck, Package


def title_of(check: EnvironmentCheck, *, is_one_of_several: bool) -> str:
    title = check.path
    if check.label not in ("", DEFAULT) or (check.label and is_one_of_several):
        alike = f", and {len(check.alike)} with the same GPU packages" if check.alike else ""
        title += f" ({check.label}{alike})"
    if check.target:
        python = python_title(check.target.python)
        title += f": {count(check.total, 'package')} for Python {python} on {check.target.platform}"
    return title


def grid_of(check: EnvironmentCheck) -> list[list[str]]:
    """The toolkit's libraries share a row where they say the same. The last is the whole."""
    shown = [p for p in check.packages if p.judged.is_gpu_package]
    rows = []
    libraries: dict[tuple[str, ...], list[Package]] = {}
    for package in shown:
        cells = tuple(_cell(package, card) for card in check.verdicts)
        if is_runtime_package(package.judged.name):
            libraries.setdefault(cells, []).append(package)
        else:
            rows.append([_name(package), *cells])
    for cells, alike in libraries.items():
        name = _name(alike[0]) if len(alike) == 1 else f"{len(alike)} toolkit libraries"
        rows.append([name, *cells])
    return [*rows, ["altogether", *map(cell_of, check.verdicts.values())]]


def _name(package: Package) -> str:
    evidence = package.archive.evidence
    return package.title + (f" [{evidence}]" if evidence not in ("", "scanned") else "")


def _cell(package: Package, card: Card) -> str:
    return "waived" if card in package.waivers else cell_for(package.judged, card)


def remarks_on(check: EnvironmentCheck) -> Iterator[str]:
    """What is worth knowing beside the failures."""
    yield from check.notes
    if has_brackets(grid_of(check)):
        yield BRACKETS
    losses: dict[str, list[str]] = {}
    for package in check.packages:
        for card in check.verdicts:
            for loss in _losses(package, card):
                losses.setdefault(loss, []).append(card.name)
    yield from (f"on {some_of(cards)}, {loss}" for loss, cards in losses.items())
    by_reason: dict[str, list[str]] = {}
    for package in check.unexamined:
        by_reason.setdefault(package.archive.why_not, []).append(package.title)
    for reason, titles in by_reason.items():
        yield f"{count(len(titles), 'package')} not examined ({some_of(titles)}): {reason}"
    if not any(package.judged.is_gpu_package for package in check.packages):
        yield next(iter(check.verdicts.values())).findings[0].message


def _losses(package: Package, card: Card) -> Iterator[str]:
    verdict = package.judged.assessment.verdicts[card]
    if waiver := package.waivers.get(card):
        yield f"{package.title} is waived: {waiver.reason}"
    elif verdict.runs and verdict.without and not is_runtime_package(package.judged.name):
        yield f"{package.title} runs without its {some_of(list(verdict.without))} kernels"


def project_json(check: EnvironmentCheck) -> list[Json]:
    explained = explain(check)
    return [
        {
            "path": check.path,
            **verdict_json(card, verdict),
            "environment": check.label,
            "alike": list(check.alike),
            "advisory": check.is_advisory,
            "python": check.target.python if check.target else None,
            "platform": card.platform,
            "remarks": list(check.notes),
            "mends": [mend for each in explained if card in each.cards for mend in each.mends],
            "packages": [_package_json(package, card) for package in check.packages],
        }
        for card, verdict in check.verdicts.items()
    ]


def _package_json(package: Package, card: Card) -> Json:
    pin, verdict = package.archive.pin, package.verdict_on(card)
    return {
        "name": pin.name,
        "version": pin.version or None,
        "file": pin.filename or None,
        "sha256": pin.sha256 or None,
        "evidence": package.archive.evidence or None,
        "verdict": verdict.answer,
        "runs": verdict.runs,
        "advisory": not package.counts_on(card),
        **findings_json(verdict.findings),
    }
