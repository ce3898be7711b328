"""What `check --why` adds: the kernel coverage of each package, and the thresholds applied."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archmatrix.common.text import count, format_size
from archmatrix.hardware.matching import best_target
from archmatrix.measure.analysis.significance import Comparison
from archmatrix.model.code import Amount, amount_of
from archmatrix.model.environments import Report
from archmatrix.model.machines import Card
from archmatrix.model.targets import Target, parse_target
from archmatrix.text.as_json import Json
from archmatrix.text.terminal import aligned
from archmatrix.verdict.coverage import CoverageRow, KernelCoverage, kernel_coverage
from archmatrix.verdict.kernels import code_that_decided

_AUTHORS = {
    "general": "{}",
    "card-specific": "{}, for particular cards",
    "prebuilt": "{}, prebuilt by its vendor",
}


class _Test(NamedTuple):
    """One amount held against its threshold."""

    amount: str
    comparison: Comparison
    consequence: str


class _Explained(NamedTuple):
    title: str
    built_for: tuple[str, ...]
    via: Target | None
    coverage: KernelCoverage


def _explained(report: Report, card: Card) -> Iterator[_Explained]:
    """Return the packages to explain. Toolkit libraries are many, so only those that fail."""
    gpu = parse_target(card.gpu.target)
    for each in report.gpu_packages:
        verdict = each.verdicts[card]
        if each.as_installed.code.built_for and (each.role == "decides" or not verdict.runs):
            package = code_that_decided(each.as_installed, verdict)
            via = best_target(package.code.built_for, gpu.name, package.toolkit)
            title = each.package.title or report.environment.path or "the list"
            yield _Explained(title, package.code.built_for, via, kernel_coverage(package, gpu))


def _tests(explained: _Explained) -> list[_Test]:
    """Those that had a say in the verdict."""
    coverage = explained.coverage
    if not explained.via:
        return [
            _Test(f"code in {path}, which fits this card", comparison, "the verdict is unknown")
            for path, comparison in coverage.libraries_for_this_card.items()
        ]
    missing = _Test("own code that is missing", coverage.own_missing, "the verdict is no")
    if coverage.own_missing.is_significant:
        return [missing]
    needs_ptx = "the driver has to know that PTX"
    needs_zstd = "the driver has to know zstd"
    every = (
        missing,
        _Test("own code that needs JIT", coverage.own_by_jit, "the verdict is jit at best"),
        _Test("all code that needs JIT", coverage.all_by_jit, needs_ptx),
        _Test("own code compressed with zstd", coverage.own_in_zstd, needs_zstd),
        _Test("all code compressed with zstd", coverage.all_in_zstd, needs_zstd),
    )
    return [test for test in every if any(test.comparison.part)]


def why_lines(report: Report) -> Iterator[str]:
    """Explain each GPU once, as the driver has no part in the table."""
    for card in {card.gpu: card for card in report.verdicts}.values():
        for each in _explained(report, card):
            yield ""
            yield f"{each.title} on {card.gpu.label}"
            serving = f"{each.via.name} serves" if each.via else "none of these serves"
            yield f"  It is built for {', '.join(each.built_for)}; {serving} this card."
            yield from (f"  {line}" for line in _table(each.coverage.rows))
            yield from (f"  {_sentence(test)}" for test in _tests(each))


def _table(rows: Sequence[CoverageRow]) -> list[str]:
    if not rows:
        return ["No amounts are known for this card, so that list alone decides."]
    cells = [
        (
            _AUTHORS[row.kind].format(row.family or "own code"),
            *(_amount(amount_of(groups)) for groups in (row.native, row.jit, row.missing)),
        )
        for row in rows
    ]
    return aligned([("", "native", "needs JIT", "missing"), *cells])


def _amount(amount: Amount) -> str:
    if not any(amount):
        return "–"
    return f"{format_size(amount.stored_bytes)} in {count(amount.fatbins, 'file')}"


def _sentence(test: _Test) -> str:
    part, whole, threshold = test.comparison.part, test.comparison.whole, test.comparison.threshold
    shares = (
        f"{part.stored_bytes / max(whole.stored_bytes, 1):.1%} of the bytes, "
        f"and {part.fatbins:,} of {count(whole.fatbins, 'file')}"
    )
    limit = f"the threshold of 1/{threshold.one_in}"
    if test.comparison.is_significant:
        outcome = f"That reaches {limit}, so {test.consequence}."
    elif part.fatbins * threshold.one_in >= whole.fatbins:
        outcome = (
            f"That is below {limit}, as fewer than {threshold.least_fatbins} files never count."
        )
    else:
        outcome = f"That is below {limit}."
    return f"{test.amount[0].upper()}{test.amount[1:]}: {shares}. {outcome}"


def why_json(report: Report, card: Card) -> list[Json]:
    return [
        {
            "package": each.title,
            "built_for": list(each.built_for),
            "rows": list(map(_row_json, each.coverage.rows)),
            "thresholds": [
                {
                    "amount": test.amount,
                    "part": _amount_json(test.comparison.part),
                    "whole": _amount_json(test.comparison.whole),
                    "one_in": test.comparison.threshold.one_in,
                    "reached": test.comparison.is_significant,
                }
                for test in _tests(each)
            ],
        }
        for each in _explained(report, card)
    ]


def _row_json(row: CoverageRow) -> Json:
    groups = {"native": row.native, "jit": row.jit, "missing": row.missing}
    amounts = {name: _amount_json(amount_of(each)) for name, each in groups.items()}
    return {"family": row.family or None, "kind": row.kind, **amounts}


def _amount_json(amount: Amount) -> Json:
    return {"bytes": amount.stored_bytes, "files": amount.fatbins}
