"""PyTorch's own claims about builds that have not been scanned yet. They never enter a table."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from archmatrix.compatibility.arch_lists import parse_arch_list
from archmatrix.compatibility.reference import facts
from archmatrix.model.builds import Build
from archmatrix.model.rows import Code, Row, Summary
from archmatrix.model.versions import numbers, python_fits, toolkit_in


class Hint(NamedTuple):
    row: Row
    companions: dict[str, str]
    """Versions by package name."""


def declared_code(build: Build) -> Code | None:
    """What PyTorch says of this build's release series and variant."""
    declared = facts("declared")
    if (build.source, build.platform, build.name) == (
        declared["source"],
        declared["platform"],
        "torch",
    ):
        for release in declared["release"]:
            if (
                _series(release["torch"]) == _series(build.version)
                and build.variant in release["variants"]
            ):
                targets = parse_arch_list(declared["lists"][release["variants"][build.variant]])
                return Code(targets, targets)
    return None


def hints(summary: Summary, python: str) -> Iterator[Hint]:
    declared = facts("declared")
    source, platform = declared["source"], declared["platform"]
    status = summary.source(source)
    if status not in summary.sources:
        return
    listed = defaultdict(list)
    for row in summary.rows:
        if (row.build.source, row.build.platform, row.build.name) == (source, platform, "torch"):
            listed[_series(row.build.version), row.build.variant].append(row)
    for release in declared["release"]:
        for variant in release["variants"]:
            version = f"{release['torch']}+{variant}"
            series = listed[_series(version), variant]
            fitting = [
                row for row in series if not python or python_fits(row.build.python, "", python)
            ]
            same = [row for row in fitting if row.build.version == version]
            # A measurement replaces the claim, and so does an index that lacks the build.
            if any(map(_is_measured, same or fitting)) or (status.listing == "whole" and not same):
                continue
            if (
                python
                and not same
                and (python.endswith("t") or not python_fits("", release["python"], python))
            ):
                continue
            build = Build(
                source,
                platform,
                f"torch-{version}.whl",
                "torch",
                version,
                variant,
                python,
                toolkit_in(variant),
            )
            # Another Python's build of it may already have shown the claim to be wrong.
            sibling = next((row.code for row in series if _is_measured(row)), None)
            code = sibling or declared_code(build)
            if code and not any(row.build.withdrawn for row in same):
                companions = {name: f"{v}+{variant}" for name, v in release["companions"].items()}
                yield Hint(Row(build, "pending", code), companions)


def _series(version: str) -> tuple[int, ...]:
    return numbers(version)[:2]


def _is_measured(row: Row) -> bool:
    return row.state not in ("pending", "failed")
