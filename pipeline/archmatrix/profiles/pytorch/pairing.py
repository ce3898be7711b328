"""Which builds of its companions go with a build of a framework, by what each one requires."""

from collections import defaultdict
from collections.abc import Iterable

from packaging.version import Version

from archmatrix.model.distributions import Distribution, Need
from archmatrix.model.pythons import python_fits
from archmatrix.model.rows import Row, SiblingKey
from archmatrix.model.toolkits import Toolkit
from archmatrix.model.versions import release_of, version_order
from archmatrix.profiles.packages import framework_of, profile_of, pythons_of_release

_BuildGroup = tuple[str, str, str, Toolkit, Version | None]
"""A companion's source, platform, name and toolkit, and the one release that it pins, if any."""


class Pairing:
    def __init__(self, rows: Iterable[Row]) -> None:
        self._groups: dict[_BuildGroup, list[Row]] = defaultdict(list)
        self._fitting: dict[tuple[SiblingKey, str], list[Row]] = {}
        for row in rows:
            build = row.build
            is_known = row.distribution.metadata.requires is not None
            if framework_of(build.name) and is_known and not (build.withdrawn or build.label):
                # Most pin one release. Filing them under it keeps the search linear.
                pinned = _pinned_release(row.distribution)
                group = build.source, build.platform, build.name, row.toolkit, pinned
                self._groups[group].append(row)

    def companions(self, framework: Row, *, is_all_listed: bool) -> list[Row]:
        """One for each companion of which a matching build is known.

        Where an index is listed only in part, another Python's build stands for an unseen one.
        """
        found = []
        for name in profile_of(framework.build.name).companions:
            rows = self._candidates(framework, name)
            fitting = [row for row in rows if _same_python(row, framework)]
            if not fitting and not is_all_listed:
                fitting = [row for row in rows if _released_for_its_python(row, framework)]
            found += fitting[:1]
        return found

    def _candidates(self, framework: Row, name: str) -> list[Row]:
        """Return a companion's matching builds for any Python, the best first."""
        if (framework.sibling_key, name) not in self._fitting:
            build = framework.build
            rows = [
                row
                for toolkit in {Toolkit(), framework.toolkit}
                for pinned in (None, version_order(build.release))
                for row in self._groups[build.source, build.platform, name, toolkit, pinned]
                if _pairs(row, framework)
            ]
            self._fitting[framework.sibling_key, name] = sorted(rows, key=_preference, reverse=True)
        return self._fitting[framework.sibling_key, name]


def _needs_of_framework(companion: Distribution) -> list[Need]:
    framework = framework_of(companion.name)
    return [need for need in companion.needs if framework and need.name in framework.names]


def _pinned_release(companion: Distribution) -> Version | None:
    for need in _needs_of_framework(companion):
        if need.is_exact:
            return version_order(release_of(need.lowest))
    return None


def _preference(row: Row) -> tuple[bool, Version, str]:
    return bool(row.toolkit), version_order(row.build.version), row.build.key


def _same_python(companion: Row, framework: Row) -> bool:
    theirs, wanted = companion.distribution.metadata, framework.build.python
    return theirs.python == wanted or python_fits(theirs.tags, theirs.python, "", wanted or "py3")


def _released_for_its_python(companion: Row, framework: Row) -> bool:
    return framework.build.python in pythons_of_release(companion.distribution.metadata)


def _pairs(companion: Row, framework: Row) -> bool:
    if companion.build.variant not in ("", framework.build.variant):
        return False
    if companion.distribution.metadata.is_labelled_cpu:
        return False
    offered, needs = framework.distribution.metadata, _needs_of_framework(companion.distribution)
    if not all(need.admits(offered.version, offered.build_string) for need in needs):
        return False
    if any(need.is_bounded for need in needs):
        return True
    # An open requirement admits every later release, so only the toolkit can vouch for the pair.
    is_promised = any(need.lowest for need in needs) or _has_stable_abi(companion, framework)
    return is_promised and bool(framework.toolkit) and companion.toolkit == framework.toolkit


def _has_stable_abi(companion: Row, framework: Row) -> bool:
    since = profile_of(companion.build.name).stable_abi_from
    release = version_order(companion.build.release)
    return bool(since) and version_order(since) <= release <= version_order(framework.build.release)
