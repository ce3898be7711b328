"""index.html. Every verdict on it is worked out here; the script only looks them up."""

import json
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from archmatrix.compatibility.gpu_names import search_data
from archmatrix.compatibility.pairing import Pairing
from archmatrix.compatibility.remarks import cudnn_pin
from archmatrix.compatibility.rules import driver_steps, judge
from archmatrix.compatibility.subject import Subject
from archmatrix.model.rows import Row, Summary
from archmatrix.model.targets import sort_targets
from archmatrix.model.verdicts import rank
from archmatrix.model.versions import numbers, python_fits, python_title, toolkit_title
from archmatrix.rendering.install import companion_pins, install_command, quote
from archmatrix.rendering.markdown import coverage_sentence, evidence_sentence
from archmatrix.rendering.matrix import Line, most_advisable, product_of, python_range
from archmatrix.rendering.templating import FOLDER, fill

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
    search = search_data()
    archs = sort_targets(card["arch"] for card in search["cards"])
    pythons = sorted(
        {tag for row in summary.table if "." in python_title(tag := row.build.python.rstrip("+"))},
        key=lambda tag: (numbers(python_title(tag)), tag),
    )
    subjects: _Pool[Subject] = _Pool()
    data = {
        "search": search,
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
        "page.html",
        data=embedded,
        style=(FOLDER / "page.css").read_text("utf-8"),
        script=(FOLDER / "page.js").read_text("utf-8"),
        evidence=evidence_sentence(summary),
        sources=summary.sources,
        coverage=coverage_sentence(summary.sources),
    )


def _releases(
    summary: Summary, pythons: list[str], subjects: _Pool[Subject]
) -> list[dict[str, Any]]:
    """Newest first, each with its builds: [Python, the Pythons it fits, subject, command]."""
    pairing = Pairing(summary.rows)
    families: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in sorted(summary.table, key=lambda row: most_advisable(row.build), reverse=True):
        if not row.build.withdrawn:
            families[row.build.family].append(row)

    def entry(row: Row) -> tuple[str, list[int], int, str]:
        build = row.build
        fits = [
            at
            for at, tag in enumerate(pythons)
            if python_fits(build.python, build.requires_python, tag)
        ]
        command = install_command(
            build, summary.source(build.source), companion_pins(pairing.companions(build))
        )
        return python_title(build.python), fits, subjects(Subject.of(row).essence()), command

    return [
        {
            "product": product_of(rows[0].build.name),
            "title": f"{rows[0].build.name} {rows[0].build.release}",
            "toolkit": toolkit_title(rows[0].build.toolkit),
            "source": rows[0].build.source,
            "platform": rows[0].build.platform,
            "builds": [entry(row) for row in rows],
        }
        for rows in families.values()
    ]


def _verdicts(subjects: list[Subject], archs: tuple[str, ...]) -> dict[str, Any]:
    """For each subject and GPU, a ladder: the outcome without a driver, then from each one on."""
    notes: _Pool[str] = _Pool()
    outcomes: _Pool[tuple[object, ...]] = _Pool()
    ladders: _Pool[tuple[object, ...]] = _Pool()

    def ladder(subject: Subject, arch: str) -> int:
        pin = cudnn_pin(subject.cudnn, arch)
        rungs: list[tuple[object, int]] = []
        for driver in (None, *driver_steps(subject, arch)):
            verdict = judge(subject, arch, driver)
            order = tuple(map(int, rank([verdict])))
            outcome = outcomes(
                (
                    verdict.answer,
                    verdict.via,
                    tuple(map(notes, verdict.notes)),
                    order,
                    pin and quote(pin),
                )
            )
            if not rungs or outcome != rungs[-1][1]:
                rungs.append((driver, outcome))
        return ladders(tuple(rungs))

    table = [[ladder(subject, arch) for arch in archs] for subject in subjects]
    return {
        "subjects": table,
        "ladders": ladders.values,
        "outcomes": outcomes.values,
        "notes": notes.values,
    }


def _matrix(lines: list[Line]) -> dict[str, Any]:
    columns: _Pool[tuple[object, ...]] = _Pool()
    cells: _Pool[tuple[object, ...]] = _Pool()
    rows = [
        [
            line.product,
            line.build.platform,
            columns(tuple((g.name, g.cards, g.archs) for g in line.generations)),
            [
                line.release,
                toolkit_title(line.build.toolkit),
                line.build.source,
                python_range(line.pythons),
                line.min_driver,
            ],
            cells(line.cells()),
        ]
        for line in lines
    ]
    return {"lines": rows, "columns": columns.values, "cells": cells.values}
