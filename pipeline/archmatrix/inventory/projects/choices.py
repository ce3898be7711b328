"""The extras and groups of a project, and the environments that they make."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from archmatrix.common.errors import UsageError
from archmatrix.common.text import suggestion
from archmatrix.model.projects import DEFAULT, InstallTarget, Pin, PinnedEnvironment
from archmatrix.model.versions import canonical_name


class ExtrasAndGroups(NamedTuple):
    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    @property
    def label(self) -> str:
        words = [f"extra {name}" for name in sorted(self.extras)]
        words += [f"group {name}" for name in sorted(self.groups)]
        return ", ".join(words) or DEFAULT


def selections(
    target: InstallTarget, extras: Collection[str] = (), groups: Collection[str] = ()
) -> list[ExtrasAndGroups]:
    """The one that was asked for, or else none of them and then each alone."""
    if target.extras or target.groups:
        chosen = _known(target.extras, extras, "extra"), _known(target.groups, groups, "group")
        return [ExtrasAndGroups(*chosen)]
    return [
        ExtrasAndGroups(),
        *(ExtrasAndGroups(extras=frozenset([name])) for name in sorted(extras)),
        *(ExtrasAndGroups(groups=frozenset([name])) for name in sorted(groups)),
    ]


def _known(typed: Sequence[str], known: Collection[str], kind: str) -> frozenset[str]:
    spellings = {canonical_name(name): name for name in known}
    names = [canonical_name(name.strip()) for text in typed for name in text.split(",") if name]
    for name in names:
        if name not in spellings:
            hint = suggestion(name, known) if known else f"it has no {kind}s"
            raise UsageError(f"there is no {kind} {name!r}; {hint}")
    return frozenset(spellings[name] for name in names)


def forked(label: str, pins: Sequence[Pin]) -> Iterator[PinnedEnvironment]:
    """One choice, or one for each way that the file leaves open."""
    forks = sorted({pin.fork for pin in pins} - {""})
    if not forks:
        yield PinnedEnvironment(label, tuple(pins))
    for fork in forks:
        chosen: dict[tuple[str, str], Pin] = {}
        for pin in sorted(pins, key=lambda pin: (pin.fork != fork, pin.fork != "variant none")):
            chosen.setdefault((pin.installer, pin.name), pin)
        yield PinnedEnvironment(
            fork if label == DEFAULT else f"{label}, {fork}", tuple(chosen.values())
        )


def truncated(what_is_missing: str) -> UsageError:
    return UsageError(f"it is cut short or damaged: {what_is_missing}")


def too_new(kind: str, version: object) -> UsageError:
    return UsageError(f"it is in version {version} of {kind}, which this archmatrix cannot read")
