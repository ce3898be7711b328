"""index.html. Every verdict on it is worked out here; the script only looks them up."""

import json
from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import Generic, TypeVar

from archmatrix.common.templating import fill
from archmatrix.common.text import quote
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import any_machine_with
from archmatrix.model.pythons import python_order, python_title
from archmatrix.model.rows import Family, Row, Summary
from archmatrix.model.targets import sort_targets
from archmatrix.model.versions import numbers
from archmatrix.packages.profiles import title_of
from archmatrix.packages.pytorch.pairing import Pairing
from archmatrix.reports.install import companion_pins, install_command
from archmatrix.reports.markdown import coverage_sentence, evidence_sentence
from archmatrix.reports.matrix import Line, most_advisable, python_range
from archmatrix.rules.assess import assess
from archmatrix.rules.essence import essence_of
from archmatrix.rules.findings import cudnn_pin
from archmatrix.rules.gpu_names import search_data
from archmatrix.rules.kernels import driver_steps
from archmatrix.rules.reference import gpu_names

TEMPLATES = Path(__file__).with_name("templates")

T = TypeVar("T", bound=Hashable)


class _Pool(Generic[T]):
    """Stores each distinct value once, and hands out its position."""

    def __init__(self) -> None:
        self._positions: dict[T, int] = {}

    def __call__(self, value: T) -> int:
        return self._positions.setdefault(value, len(self._positions))

    @property
    def values(self) -> list[T]:
        return list(self._positions)


def render(summary: Summary, lines: list[Line]) -> str:
    archs = sort_targets(gpu_names())
    labels = {row.build.python.rstrip("+") for row in summary.table}
    pythons = sorted((label for label in labels if "." in python_title(label)), key=python_order)
    subjects: _Pool[Distribution] = _Pool()
    data = {
        "search": search_data(),
        "archs": archs,
        "pythons": [python_title(tag) for tag in pythons],
        "products": list(dict.fromkeys(line.product for line in lines)),
        "releases": _releases(summary, pythons, subjects),
        **_verdicts(subjects.values, archs),
        **_matrix(lines),
    }
    # No "<" is left that could close the script element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return fill(
        TEMPLATES / "page.html",
        data=embedded,
        style=(TEMPLATES / "page.css").read_text("utf-8"),
        script=(TEMPLATES / "page.js").read_text("utf-8"),
        evidence=evidence_sentence(summary),
        sources=summary.sources,
        coverage=coverage_sentence(summary.sources),
    )


def _releases(
    summary: Summary, pythons: list[str], subjects: _Pool[Distribution]
) -> list[dict[str, object]]:
    """Newest first, each with its builds: [Python, the Pythons it fits, subject, command]."""
    pairing = Pairing(summary.rows)
    families: dict[Family, list[Row]] = defaultdict(list)
    for row in sorted(summary.table, key=most_advisable, reverse=True):
        if not summary.why_not_offered(row.build):
            families[row.family].append(row)

    def entry(row: Row) -> tuple[str, list[int], int, str]:
        metadata = row.distribution.metadata
        fits = [at for at, label in enumerate(pythons) if metadata.fits_python(label)]
        command = install_command(row, summary, companion_pins(pairing.companions(row)))
        return python_title(metadata.python), fits, subjects(essence_of(row.distribution)), command

    return [
        {
            "product": title_of(family.name),
            "title": f"{family.name} {rows[0].build.release}",
            "toolkit": family.toolkit.title,
            "source": family.source,
            "platform": family.platform,
            "builds": [entry(row) for row in rows],
        }
        for family, rows in families.items()
    ]


def _verdicts(subjects: list[Distribution], archs: tuple[str, ...]) -> dict[str, object]:
    """For each subject and GPU, a ladder: the outcome without a driver, then from each one on."""
    notes: _Pool[str] = _Pool()
    outcomes: _Pool[tuple[object, ...]] = _Pool()
    ladders: _Pool[tuple[object, ...]] = _Pool()

    def ladder(subject: Distribution, arch: str) -> int:
        pin = cudnn_pin(subject.cudnn, arch)
        rungs: list[tuple[object, int]] = []
        for driver in (None, *driver_steps(subject, arch)):
            (assessment,) = assess([subject], any_machine_with(arch, driver))
            (verdict,) = assessment.verdicts.values()
            messages = tuple(notes(finding.message) for finding in verdict.findings)
            order = tuple(map(int, verdict.rank))
            outcome = outcomes((verdict.answer, verdict.via, messages, order, pin and quote(pin)))
            if not rungs or outcome != rungs[-1][1]:
                rungs.append((driver and numbers(driver.version), outcome))
        return ladders(tuple(rungs))

    table = [[ladder(subject, arch) for arch in archs] for subject in subjects]
    return {
        "subjects": table,
        "ladders": ladders.values,
        "outcomes": outcomes.values,
        "notes": notes.values,
    }


def _matrix(lines: list[Line]) -> dict[str, object]:
    columns: _Pool[tuple[object, ...]] = _Pool()
    cells: _Pool[tuple[object, ...]] = _Pool()
    rows = [
        [
            line.product,
            line.build.platform,
            columns(tuple((g.name, g.cards, g.archs) for g in line.generations)),
            [
                line.release,
                line.toolkit.title,
                line.build.source,
                python_range(line.pythons),
                line.min_driver,
            ],
            cells(line.cells()),
        ]
        for line in lines
    ]
    return {"lines": rows, "columns": columns.values, "cells": cells.values}
