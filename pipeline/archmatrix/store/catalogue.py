"""A summary, arranged for advice: the candidates of each package, and what comes with each."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.model.builds import Build
from archmatrix.model.distributions import Need
from archmatrix.model.platforms import NOARCH
from archmatrix.model.pythons import python_order, python_title
from archmatrix.model.rows import Row, SiblingKey, Summary
from archmatrix.model.versions import release_of, version_order
from archmatrix.profiles.packages import common_name, framework_of, profile_of, pythons_of_release
from archmatrix.profiles.pytorch.declared import claims, series_of
from archmatrix.profiles.pytorch.pairing import Pairing
from archmatrix.profiles.vendors import is_vendor_package
from archmatrix.store.candidates import Candidate, candidates_among, is_all_listed


class CoInstalled(Struct, frozen=True):
    """What is installed with a candidate."""

    pinned: tuple[Row, ...]
    """The GPU packages that it pins, and that those pin, as far as they are known."""
    companions: tuple[Build, ...]
    measured_companions: tuple[Row, ...]


Installable = dict[str, dict[tuple[str, object], list[Row]]]
"""The builds of each package by installer and release. The empty release has all of them."""


class Catalogue:
    def __init__(
        self, summary: Summary, asked: str = "", installable: Installable | None = None
    ) -> None:
        """`asked` is a name that somebody typed. It stands for all the packages behind it.

        Catalogues of one table can share `installable`, as many packages pin the same framework.
        """
        self.summary = summary
        self._installable_builds = {} if installable is None else installable
        self._pairing = Pairing(summary.rows)
        self._own_rows: dict[str, list[Row]] = defaultdict(list)
        for row in summary.rows:
            self._own_rows[profile_of(row.build.name).name].append(row)
        self._rows = self._own_rows.copy()
        if behind := [name for name in self._rows if common_name(name) == asked != name]:
            self._rows[asked] = _outermost([r for n in (asked, *behind) for r in self._rows[n]])
        self._candidates: dict[str, list[Candidate]] = {}
        self._siblings: dict[SiblingKey, list[Candidate]] = defaultdict(list)
        self._pins_of: dict[tuple[SiblingKey, tuple[Need, ...]], list[list[Row]]] = {}

    @property
    def names(self) -> list[str]:
        return list(self._rows)

    def rows(self, name: str) -> list[Row]:
        return self._rows.get(profile_of(name).name, [])

    def candidates(self, name: str) -> list[Candidate]:
        """Return the candidates of a package under any of its names, the most advisable first."""
        name = profile_of(name).name
        if name not in self._candidates:
            self._candidates[name] = candidates_among(self.rows(name), name, self.summary)
            self._candidates[name] = list(
                map(self._as_its_framework_allows, self._candidates[name])
            )
            for candidate in self._candidates[name]:
                if candidate.evidence == "sibling":
                    self._siblings[candidate.row.sibling_key].append(candidate)
        return self._candidates[name]

    def _as_its_framework_allows(self, candidate: Candidate) -> Candidate:
        if candidate.build.installer != "pip" or profile_of(candidate.build.name).is_framework:
            return candidate
        pinned = (row.distribution for row in self._pinned_by(candidate.row))
        frameworks = (each.metadata for each in pinned if profile_of(each.name).is_framework)
        return replace(candidate, only_pythons=next(map(pythons_of_release, frameworks), ()))

    def pythons_of(self, alike: Sequence[Candidate]) -> list[str]:
        """Return the Pythons of some candidates and of their siblings, the oldest first."""
        self.candidates(alike[0].build.name)
        every = *alike, *self._siblings[alike[0].row.sibling_key]
        return sorted({label for each in every for label in each.python_labels}, key=python_order)

    def unjudged(self, name: str) -> list[Row]:
        """Builds that are offered, and of whose release and toolkit nothing is known yet."""
        judged = {candidate.row.sibling_key for candidate in self.candidates(name)}
        waiting = (
            row for row in self.rows(name) if row.is_waiting and row.sibling_key not in judged
        )
        return [row for row in waiting if not self.summary.why_not_offered(row.build)]

    def partly_listed(self, name: str) -> list[str]:
        """The sources that are scanned for the package, and may have builds that are not known."""
        names = {*profile_of(name).names, *(row.distribution.name for row in self.rows(name))}
        return [
            source.name
            for source in self.summary.sources
            if not source.is_retired
            if source.packages is None or not source.packages.keys().isdisjoint(names)
            if source.coverage_of(sorted(names)).seen != "whole"
        ]

    def scanned_releases(self, name: str) -> tuple[str, ...]:
        """Return the releases that have been scanned, the oldest first."""
        releases = {row.build.release for row in self.rows(name) if not row.is_waiting}
        return tuple(sorted(releases, key=lambda release: (version_order(release), release)))

    def is_all_scanned(self, name: str) -> bool:
        return bool(self.rows(name)) and not (self.unjudged(name) or self.partly_listed(name))

    def known_pythons(self, name: str) -> list[str]:
        """Those that some candidate names, oldest first."""
        plain = {
            label.rstrip("+") for each in self.candidates(name) for label in each.python_labels
        }
        return sorted((label for label in plain if "." in python_title(label)), key=python_order)

    def co_installed(self, row: Row) -> CoInstalled:
        listed = is_all_listed(row.build, self.summary)
        paired = self._pairing.companions(row, is_all_listed=listed)
        builds = {each.build.name: each.build for each in paired}
        claim = claims().get(series_of(row.build))
        if claim and claim.build.version == row.build.version and not listed:
            builds = {each.name: each for each in claim.companions} | builds
        in_order = (name for name in profile_of(row.build.name).companions if name in builds)
        return CoInstalled(
            self._pinned_by(row),
            tuple(builds[name] for name in in_order),
            tuple(each for each in paired if each.state == "scanned"),
        )

    def _pinned_by(self, first: Row) -> tuple[Row, ...]:
        found, waiting = {first.distribution.name: first}, [first]
        while waiting:
            for candidates in self._pins(waiting.pop(0)):
                # What the first asks for outranks the wider range of a package that it pins.
                own = [n for n in first.distribution.needs if n.name == candidates[0].build.name]
                admitted = [each for each in candidates if all(_admits(n, each) for n in own)]
                if not admitted:
                    continue
                fitting = (each for each in admitted if each.build.python == first.build.python)
                # Another Python's build has the same kernels, and pip is told the same.
                pinned = next(fitting, admitted[0] if first.build.installer == "pip" else None)
                if pinned and pinned.distribution.name not in found:
                    found[pinned.distribution.name] = pinned
                    waiting.append(pinned)
        return tuple(found.values())[1:]

    def _pins(self, row: Row) -> list[list[Row]]:
        """Return, for each package that it pins, the known builds that will do, the best first."""
        key = row.sibling_key, row.distribution.needs
        if key not in self._pins_of:
            needs: dict[str, list[Need]] = defaultdict(list)
            for need in row.distribution.needs:
                needs[need.name].append(need)
            pins = (each for each in needs.values() if any(_settles_a_build(n, row) for n in each))
            self._pins_of[key] = [found for each in pins if (found := self._admitted_by(each, row))]
        return self._pins_of[key]

    def _admitted_by(self, needs: list[Need], row: Row) -> list[Row]:
        name = needs[0].name
        toolkit = row.toolkit if _must_match(row, name) else None
        exact = next((need.lowest for need in needs if need.is_exact), "")
        release = exact and version_order(release_of(exact))
        return [
            each
            for each in self._installable(name).get((row.build.installer, release), ())
            if _is_within_reach(each.build, row.build)
            and (not toolkit or each.toolkit.may_be(toolkit))
            and all(_admits(need, each) for need in needs)
        ]

    def _installable(self, name: str) -> dict[tuple[str, object], list[Row]]:
        profile = profile_of(name)
        if profile.name not in self._installable_builds:
            own = self._own_rows.get(profile.name, [])
            candidates = candidates_among(own, profile.name, self.summary) if own else []
            rows = [each.row for each in candidates]
            if profile.is_framework:  # on Windows, PyPI's is CPU-only
                rows += (row for row in own if row.state in ("cpu-only", "no-gpu-code"))
            found = self._installable_builds[profile.name] = {}
            for row in rows:
                for release in "", version_order(row.build.release):
                    found.setdefault((row.build.installer, release), []).append(row)
        return self._installable_builds[profile.name]


def _outermost(rows: list[Row]) -> list[Row]:
    """Leave out the builds that only hold the kernels of another, which is the one to install.

    Of a project that people import, a C library alone is such a build too.
    """
    measured = (row.build for row in rows if row.state == "scanned")
    holders = {build.key_of(name) for build in measured for name in build.holders}
    is_imported = any(row.build.python for row in rows)

    def is_a_bare_library(build: Build) -> bool:
        return is_imported and build.name.startswith("lib") and not build.python

    return [e for e in rows if e.build.key not in holders and not is_a_bare_library(e.build)]


def _settles_a_build(need: Need, row: Row) -> bool:
    """Tell whether a requirement settles a build. For a framework, one series will do."""
    if profile_of(need.name).is_framework:
        return need.keeps_to_a_series or framework_of(row.build.name) is not None
    return need.is_exact


def _must_match(row: Row, name: str) -> bool:
    """Tell whether the package's toolkit has to settle one that a requirement leaves open."""
    is_open = row.build.installer == "conda" or not any(
        need.name == name and need.is_bounded for need in row.distribution.needs
    )
    return is_open and profile_of(name).is_framework


def _is_within_reach(other: Build, build: Build) -> bool:
    if other.platform not in (build.platform, NOARCH):
        return False
    # PyTorch's index has the very files of NVIDIA's that PyPI has.
    is_same_everywhere = other.installer == "pip" and is_vendor_package(other.name)
    return is_same_everywhere or (other.source, other.variant) == (build.source, build.variant)


def _admits(need: Need, row: Row) -> bool:
    said = row.distribution.metadata
    return need.admits(said.version, said.build_string)
