"""Two environments side by side: what each card gains or loses, and which code is the cause."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from msgspec.structs import replace

from archmatrix.hardware.drivers import driver_branches
from archmatrix.hardware.matching import best_target
from archmatrix.model.code import families_in
from archmatrix.model.environments import Environment, Package, Policy
from archmatrix.model.findings import Conflict, MissingLibraries
from archmatrix.model.machines import Card, Fleet
from archmatrix.model.projects import Pin
from archmatrix.model.targets import sort_targets
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.verdicts import Verdict
from archmatrix.model.versions import numbers
from archmatrix.profiles.packages import common_name, project_of
from archmatrix.profiles.vendors import is_runtime_package
from archmatrix.verdict.assess import assess
from archmatrix.verdict.containers import oldest_driver_for
from archmatrix.verdict.support import Change, Support, change_between, support_in

# What changes in a library's name from one release to the next: auditwheel's hash, the tags of a
# Python, and the version.
_CHANGING_PARTS = re.compile(
    r"[.-][0-9a-f]{8,32}(?=[.-])|\.(cpython|cp[0-9]|abi3)[\w-]*|(?<=\.so)[.0-9]+$"
)


@dataclass(frozen=True, slots=True)
class Side:
    """One of the two, on one card."""

    card: Card
    verdict: Verdict
    support: Support
    """Its libraries count as families of kernels too."""
    is_examined: bool


@dataclass(frozen=True, slots=True)
class CardChange:
    before: Side
    after: Side
    change: Change

    @property
    def may_be_lost(self) -> bool:
        is_in_doubt = self.change == "unknown" and not self.after.support.runs
        return self.change == "lost" or (is_in_doubt and self.before.support.may_run)


@dataclass(frozen=True, slots=True)
class CodeChange:
    """Of one library, or of one family of vendored kernels. None where a side does not have it."""

    name: str
    is_vendored: bool
    before: tuple[str, ...] | None
    after: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class PackageChange:
    before: Package | None
    after: Package | None
    code: tuple[CodeChange, ...]

    @property
    def is_of_the_toolkit(self) -> bool:
        return all(is_runtime_package(each.name) for each in (self.before, self.after) if each)


@dataclass(frozen=True, slots=True)
class Difference:
    before: Environment
    after: Environment
    cards: list[CardChange]
    packages: list[PackageChange]
    target_bytes: dict[str, tuple[int, int]] | None
    """Before and after, of the packages that changed. The toolkit's libraries count only where
    nothing else changed. None if a record does not have them."""
    lacking: list[str]
    """The vendors' libraries that both sides need and cannot find. They are left out."""

    def passes(self, *, strict: bool) -> bool:
        refused = ("worse", "unknown") if strict else ()
        return not any(each.may_be_lost or each.change in refused for each in self.cards)


def compare(
    before: Environment, after: Environment, cards: Mapping[Card, Card], policy: Policy
) -> Difference:
    """Compare two environments. `cards` gives each card as it is afterwards."""
    wholes = before, after
    before, after = _cut_down_to(before, after), _cut_down_to(after, before)
    # What a package that was not examined brings is not known, and so is neither gone nor new.
    packages = [
        each
        for each in _package_changes(before, after)
        if (each.before or not _may_bring_more(before))
        and (each.after or not _may_bring_more(after))
    ]
    lacking = _missing_libraries(before) & _missing_libraries(after)
    old = _sides(_as_if_it_had(before, lacking), list(cards), policy, ())
    new = _sides(_as_if_it_had(after, lacking), list(cards.values()), policy, packages)
    is_driver_kept = all(card.driver == later.driver for card, later in cards.items())
    unseen_before, unseen_after = _unexamined(before), _unexamined(after)
    is_all_seen = unseen_before == unseen_after and (is_driver_kept or not unseen_after)

    def is_all_compared(card: Card) -> bool:
        """Tell whether nothing that was left out, or not examined, decides on this card."""
        sides = zip(wholes, (before, after), (card, cards[card]), strict=True)
        left_out = (assess(whole, [on], policy) for whole, part, on in sides if whole is not part)
        return is_all_seen and all(report.passes() for report in left_out)

    changes = [_card_change(old[card], new[cards[card]], is_all_compared(card)) for card in cards]
    return Difference(
        before,
        after,
        cards=changes,
        packages=packages,
        target_bytes=_target_bytes(packages),
        lacking=sorted(lacking),
    )


def _cut_down_to(environment: Environment, other: Environment) -> Environment:
    """Keep only the package that a single file on the other side is a build of."""
    if environment.kind == "file" or other.kind != "file":
        return environment
    for package in environment.packages:
        if _identity(package) == _identity(other.packages[0]):
            alone = replace(package, use="asked")
            return Environment((alone,), path=environment.path, platform=environment.platform)
    return environment


def _identity(package: Package) -> str:
    """Return what stays the same over its releases, its toolkits and its build for CPUs."""
    return common_name(package.name.removesuffix("-cpu"))


def as_parts_of_one(parts: Sequence[Difference]) -> list[Difference]:
    """Treat comparisons as those of one image, which fails with any of its environments."""
    earlier: dict[Card, Side] = {}
    for side in (e.before for part in parts if part.before.packages for e in part.cards):
        earlier[side.card] = max(earlier.get(side.card, side), side, key=lambda e: e.verdict.rank)

    def against_the_whole(change: CardChange) -> CardChange:
        before = earlier.get(change.before.card)
        if before and before.support.runs and not change.after.support.runs:
            return _card_change(before, change.after, is_all_compared=True)
        return change

    return [
        dataclasses.replace(part, cards=list(map(against_the_whole, part.cards)))
        if part.after.container and not (part.before.packages or part.after.is_in_a_tree)
        else part
        for part in parts
    ]


def _missing_libraries(environment: Environment) -> set[str]:
    conflicts = (each for package in environment.packages for each in package.conflicts)
    return {name for e in conflicts if isinstance(e, MissingLibraries) for name in e.names}


def _as_if_it_had(environment: Environment, libraries: set[str]) -> Environment:
    """Leave out libraries that both sides lack, or on a runner without CUDA both would fail."""

    def is_left(conflict: Conflict) -> bool:
        return not (isinstance(conflict, MissingLibraries) and libraries.issuperset(conflict.names))

    packages = (
        replace(e, conflicts=tuple(filter(is_left, e.conflicts))) for e in environment.packages
    )
    return replace(environment, packages=tuple(packages))


def _emptied(changes: Sequence[PackageChange], card: Card) -> Iterator[str]:
    """Yield the libraries whose GPU code is gone, where no new one may serve the card instead."""
    for change in changes:
        libraries = [each for each in change.code if not each.is_vendored]
        toolkit = change.after.distribution.toolkit if change.after else Toolkit()
        new = (each.after for each in libraries if each.before is None and each.after)
        if not any(best_target(targets, card.gpu.target, toolkit) for targets in new):
            yield from (each.name for each in libraries if each.after is None)


def _unexamined(environment: Environment) -> set[tuple[str, ...]]:
    """Return what tells each package that was not examined from another build of it."""

    def origin(pin: Pin | None) -> tuple[str, ...]:
        if pin and pin.form == "repository":
            return pin.url, pin.revision, pin.subdirectory
        return (pin.filename, pin.sha256, pin.build_string) if pin else ()

    return {(each.title, *origin(each.pin)) for each in environment.packages if each.not_examined}


def _may_bring_more(environment: Environment) -> bool:
    return environment.resolution != "complete" and bool(_unexamined(environment))


def _card_change(before: Side, after: Side, is_all_compared: bool) -> CardChange:
    change = change_between(before.support, after.support)
    may_hide_a_change = change in ("same", "better") and after.support.runs and not is_all_compared
    is_known = before.is_examined and after.is_examined and not may_hide_a_change
    return CardChange(before, after, change if is_known else "unknown")


def _sides(
    environment: Environment, fleet: Fleet, policy: Policy, changes: Sequence[PackageChange]
) -> dict[Card, Side]:
    on_any_driver = {card: replace(card, driver=None) for card in fleet}
    report = assess(environment, list(dict.fromkeys([*fleet, *on_any_driver.values()])), policy)
    sides = {}
    for card in fleet:
        verdict = report.verdicts[card]
        of_code = support_in(report.verdicts[on_any_driver[card]], ()).min_driver
        floor = max(of_code, oldest_driver_for(card, environment.container), key=numbers)
        if environment.container and not floor:  # else a new requirement would be no change
            floor = str(driver_branches("linux")[0])
        counting = [each.package for each in report.gpu_packages if each.counts_on(card)]
        families = (name for each in counting for name in _families(each))
        support = replace(
            support_in(verdict, dict.fromkeys(families)),
            min_driver=floor,
            without=(*verdict.without, *_emptied(changes, card)),
        )
        is_examined = verdict.answer != "unknown" or not any(
            verdict.has(kind) for kind in ("not-examined", "builds-from-source")
        )
        sides[card] = Side(card, verdict, _with_libraries(support, counting, card), is_examined)
    return sides


def _with_libraries(support: Support, packages: Sequence[Package], card: Card) -> Support:
    """Add the changes of secondary libraries, which can lose a card while the package runs."""
    served: dict[str, bool] = {}
    for package in packages:
        for name, targets in _libraries(package).items():
            has_code = bool(best_target(targets, card.gpu.target, package.distribution.toolkit))
            served[name] = served.get(name, False) or has_code
    return replace(
        support,
        with_code=(*support.with_code, *(name for name in served if served[name])),
        without=(*support.without, *(name for name in served if not served[name])),
    )


def _families(package: Package) -> dict[str, tuple[str, ...]]:
    return families_in(package.distribution.code.kernel_groups)


def _libraries(package: Package) -> dict[str, tuple[str, ...]]:
    """The targets of each, by a name that stays the same from one release to the next."""
    found: dict[str, list[str]] = defaultdict(list)
    folders: dict[str, PurePosixPath] = {}
    for library in sorted(package.distribution.code.libraries, key=lambda e: e.path.count("/")):
        path = PurePosixPath(library.path)
        name = _CHANGING_PARTS.sub("", path.name)
        # The folders above differ from one venv to the next.
        if library.role == "kernel-files" or folders.setdefault(name, path.parent) != path.parent:
            name = f"{path.parent.name}/{name}".lstrip("/")
        found[name] += library.built_for or library.targets
    return {name: sort_targets(targets) for name, targets in found.items()}


def _gpu_packages(environment: Environment) -> list[Package]:
    return [each.package for each in assess(environment, []).gpu_packages]


def _package_changes(earlier: Environment, later: Environment) -> Iterator[PackageChange]:
    """Pair the GPU packages. nvidia-cudnn-cu13 takes the place of nvidia-cudnn-cu12."""
    before, after = _gpu_packages(earlier), _gpu_packages(later)
    are_two_files = earlier.kind == later.kind == "file"
    unpaired = list(before)
    for new in after:
        alike = [old for old in unpaired if are_two_files or _identity(old) == _identity(new)]
        old = min(alike, key=lambda old: old.name != new.name, default=None)
        if old:
            unpaired.remove(old)
        if old is None or _what_is_compared(old) != _what_is_compared(new):
            yield PackageChange(old, new, tuple(_code_changes(old, new)) if old else ())
    without_code = {
        _identity(e): e for e in later.packages if e not in after and not e.not_examined
    }
    for old in unpaired:
        # jax without its plug-in is a build for CPUs too.
        for_cpus = without_code.get(_identity(old)) or without_code.get(project_of(old.name))
        gone = (CodeChange(name, False, code, None) for name, code in _libraries(old).items())
        yield PackageChange(old, for_cpus, tuple(gone) if for_cpus else ())


def _what_is_compared(package: Package) -> tuple[object, ...]:
    """Return what is compared of a package: not its paths, which differ between venvs."""
    parts = _libraries(package), _families(package), _bytes_of([package])
    code = package.distribution.code
    return package.title, package.distribution.toolkit, code.built_for, code.unmeasured, *parts


def _code_changes(old: Package, new: Package) -> Iterator[CodeChange]:
    if old.distribution.code.unmeasured or new.distribution.code.unmeasured:
        return
    is_listed = bool(old.distribution.code.libraries and new.distribution.code.libraries)
    if not is_listed:  # a declared build has only a list
        before, after = old.distribution.code.built_for, new.distribution.code.built_for
        if before != after:
            yield CodeChange("its code", False, before, after)
        return
    for parts_of, is_vendored in (_libraries, False), (_families, True):
        parts_before, parts_after = parts_of(old), parts_of(new)
        for name in {**parts_before, **parts_after}:
            if parts_before.get(name) != parts_after.get(name):
                yield CodeChange(name, is_vendored, parts_before.get(name), parts_after.get(name))


def _target_bytes(changes: list[PackageChange]) -> dict[str, tuple[int, int]] | None:
    changes = [each for each in changes if not each.is_of_the_toolkit] or changes
    before = _bytes_of([each.before for each in changes if each.before])
    after = _bytes_of([each.after for each in changes if each.after])
    if before is None or after is None:
        return None
    return {target: (before[target], after[target]) for target in sort_targets([*before, *after])}


def _bytes_of(packages: list[Package]) -> Counter[str] | None:
    total: Counter[str] = Counter()
    for code in (each.distribution.code for each in packages):
        has_libraries = bool(code.libraries) or not code.exists
        if not has_libraries or any(e.entries and not e.target_bytes for e in code.libraries):
            return None
        for library in code.libraries:
            for (target, _), size in zip(library.entries, library.target_bytes, strict=True):
                total[target] += size
    return total
