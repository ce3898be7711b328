"""How well something supports a card, and the one rule for whether that got better or worse."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from archmatrix.model.findings import DriverNeeded
from archmatrix.model.verdicts import BEST_TO_WORST, Answer, Verdict
from archmatrix.model.versions import numbers

Change = Literal["lost", "worse", "unknown", "gained", "better", "same"]


class Support(Struct, frozen=True, array_like=True, cache_hash=True):
    """As much of a verdict as reports show and comparisons go by."""

    answer: Answer
    via: str
    runs: bool
    without: tuple[str, ...]
    """The families of vendored kernels that have no code for the card."""
    with_code: tuple[str, ...]
    """Those that have."""
    min_driver: str
    needs_more_than_toolkit: bool
    """Its PTX or its compression asks for a newer driver than its toolkit and the card do."""

    @property
    def is_blocked(self) -> bool:
        return self.answer in ("native", "jit") and not self.runs

    @property
    def may_run(self) -> bool:
        return self.runs or self.answer == "unknown"

    @property
    def outcome(self) -> Answer:
        """Its answer, except that a build which is sure to fail counts as `no`."""
        return "no" if self.is_blocked else self.answer


def support_in(verdict: Verdict, families: Iterable[str], toolkit_floor: str = "") -> Support:
    """Reduce a verdict. Only one that was made without a driver says which one is needed."""
    requirements = (f.requirement for f in verdict.findings if isinstance(f, DriverNeeded))
    needed = max(requirements, key=lambda each: numbers(each.floor.version), default=None)
    floor = needed.floor.version if needed and verdict.runs else ""
    is_by_its_code = needed is not None and needed.cause not in ("card", "toolkit")
    return Support(
        verdict.answer,
        verdict.via,
        verdict.runs,
        without=verdict.without,
        with_code=tuple(name for name in families if verdict.runs and name not in verdict.without),
        min_driver=floor,
        needs_more_than_toolkit=is_by_its_code and numbers(floor)[:1] > numbers(toolkit_floor)[:1],
    )


def change_between(before: Support, after: Support) -> Change:
    """Say how support has changed. If it is both worse and better, it is `worse`."""
    if before.runs != after.runs:
        return "gained" if after.runs else "lost"
    if before.may_run and not after.may_run:
        return "lost"
    if _is_worse_in_a_way(after, than=before):
        return "worse"
    return "better" if _is_worse_in_a_way(before, than=after) else "same"


def lost_kernels(before: Support, after: Support) -> list[str]:
    """Return the families that had code for the card and no longer do."""
    return [name for name in after.without if name in before.with_code]


def needs_newer_driver(before: Support, after: Support) -> bool:
    """Tell whether the oldest driver has risen. A branch such as 570 equals any release of it."""
    floor = numbers(before.min_driver)
    return numbers(after.min_driver)[: len(floor)] > floor


def _is_worse_in_a_way(one: Support, than: Support) -> bool:
    if one.may_run != than.may_run:
        return than.may_run
    if than.is_blocked and one.answer == "no":  # it failed anyway, but it did have the code
        return True
    if BEST_TO_WORST.index(one.outcome) > BEST_TO_WORST.index(than.outcome):
        return True
    return one.runs and (bool(lost_kernels(than, one)) or needs_newer_driver(than, one))
