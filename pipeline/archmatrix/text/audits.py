"""What `audit` prints."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.advice.sizes import SmallestList, TargetCost, WastedBytes
from archmatrix.common.text import format_size, listed
from archmatrix.hardware.arch_lists import spelled_for_cmake, spelled_for_torch
from archmatrix.model.findings import Finding
from archmatrix.model.targets import parse_target
from archmatrix.profiles.packages import main_framework
from archmatrix.text.as_json import Json, findings_json
from archmatrix.text.terminal import TextStyle, show


class Audit(NamedTuple):
    path: str
    passes: bool
    archs: tuple[str, ...]
    origin: str
    """Where the list comes from. Empty if there is none."""
    costs: list[TargetCost]
    findings: list[Finding]
    smallest: SmallestList | None


def show_audit(audit: Audit, style: TextStyle) -> None:
    style.title(f"{audit.path}: {'passes' if audit.passes else 'FAILS'}")
    show()
    held_to = f"The list, from {audit.origin}: {', '.join(audit.archs)}"
    style.line(held_to if audit.archs else "There is no list to hold it to; give one with --archs.")
    if audit.findings:
        show()
        style.notes(f"{each.severity}: {each.message}" for each in audit.findings)
    if audit.costs:
        show()
        rows = [[e.target, format_size(e.bytes), ", ".join(e.only_serves)] for e in audit.costs]
        style.table(["target", "size", "only it serves"], rows)
    if audit.smallest:
        show()
        first, *rest = _on_the_smallest(audit.smallest)
        style.item(first, rest)


def _on_the_smallest(smallest: SmallestList) -> Iterator[str]:
    saved = smallest.saved_bytes
    effect = (
        f"saves about {format_size(saved)}" if saved >= 0 else f"adds about {format_size(-saved)}"
    )
    yield f"The smallest list for your cards {effect}:"
    yield from (f'{variable}="{value}"' for variable, value in _variables(smallest).items())
    such_as = f", such as {listed(smallest.through_older)}," if smallest.through_older else ""
    yield f"A card{such_as} may run faster with a target of its own."
    if smallest.needs_another_toolkit:
        yield f"Its present toolkit cannot compile for {listed(smallest.needs_another_toolkit)}."


def _variables(smallest: SmallestList) -> dict[str, str]:
    """Spell the list for the framework's extensions and for CMake."""
    spelled = {}
    for vendor, variable in main_framework().arch_variables.items():
        if own := [name for name in smallest.targets if parse_target(name).vendor == vendor]:
            language = "CUDA" if vendor == "nvidia" else "HIP"
            spelled[variable] = spelled_for_torch(own)
            spelled[f"CMAKE_{language}_ARCHITECTURES"] = spelled_for_cmake(own)
    return spelled


def audits_json(audits: Sequence[Audit]) -> list[Json]:
    return [
        {
            "path": audit.path,
            "passes": audit.passes,
            "archs": list(audit.archs),
            "archs_from": audit.origin or None,
            "targets": [each._asdict() for each in audit.costs],
            "findings": list(map(_finding_json, audit.findings)),
            "smallest": audit.smallest and _smallest_json(audit.smallest),
        }
        for audit in audits
    ]


def _finding_json(finding: Finding) -> Json:
    (entry,) = findings_json([(finding, finding.message)])
    return entry | ({"bytes": finding.bytes} if isinstance(finding, WastedBytes) else {})


def _smallest_json(smallest: SmallestList) -> Json:
    return {
        "archs": list(smallest.targets),
        "variables": _variables(smallest),
        "saved_bytes": smallest.saved_bytes,
    }
