"""Every build that can be advised, with the best evidence that there is for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.model.builds import Build, unlisted_wheel
from archmatrix.model.code import Code
from archmatrix.model.platforms import platform_of_tags
from archmatrix.model.pythons import RELEASED_PYTHONS
from archmatrix.model.rows import Row, SiblingKey, Summary, newest_first
from archmatrix.model.versions import version_order
from archmatrix.profiles.built_with import describe, is_only_a_compiler
from archmatrix.profiles.packages import pythons_of_release
from archmatrix.profiles.pytorch.declared import Claim, claims, series_of
from archmatrix.sources.kinds import metadata_of

Evidence = Literal["scanned", "imported", "sibling", "declared", "none"]
"""`none` is for a container file, which can be written for any listed wheel."""


class Candidate(Struct, frozen=True):
    row: Row
    """With the code that the evidence gives it."""
    evidence: Evidence
    pythons: tuple[str, ...] = ()
    """Set for a claim, which stands for several files that no index has listed."""
    only_pythons: tuple[str, ...] = ()
    """Set where the framework that comes with it is for fewer Pythons than it is itself."""

    @property
    def build(self) -> Build:
        return self.row.build

    @property
    def platform(self) -> str:
        """Return its platform by its tags, or "" for any. Format 1 filed musl's under glibc's."""
        said = self.row.distribution.metadata
        return platform_of_tags(said.tags) or said.platform

    @property
    def title(self) -> str:
        details = filter(None, [self.row.toolkit.title, self.build.source])
        return f"{self.build.name} {self.build.release} ({', '.join(details)})"

    @property
    def python_labels(self) -> tuple[str, ...]:
        """Return its Pythons.

        A wheel for "3.8 and later" may still require 3.10, or refuse 3.14.
        """
        label, said = self.build.python, self.row.distribution.metadata
        if self.pythons or not label:
            return self.pythons
        if not (label.endswith("+") or label == "py3"):
            return (label,)
        fitting = tuple(filter(said.fits_python, self.only_pythons or RELEASED_PYTHONS))
        if not fitting:
            return ()
        return (f"{fitting[0]}+",) if RELEASED_PYTHONS[-1] in fitting else fitting

    def fits_python(self, python: str) -> bool:
        """Tell whether it installs on a Python. Without one, a sibling would only be a repeat."""
        if not python:
            return self.evidence != "sibling"
        if self.pythons:
            return python in self.pythons
        if self.only_pythons and python.rstrip("t") not in self.only_pythons:
            return False
        return self.row.distribution.metadata.fits_python(python)


def candidates_among(rows: Sequence[Row], name: str, summary: Summary) -> list[Candidate]:
    """Make candidates of all the rows of one package, the most advisable first."""
    families: dict[SiblingKey, list[Row]] = defaultdict(list)
    for row in rows:
        families[row.sibling_key].append(row)
    # For the other patch releases of its series, a measurement outranks a build's own list.
    examined = {series_of(row.build): row for row in reversed(rows) if _has_own_list(row)}
    examined |= {series_of(row.build): row for row in reversed(rows) if not row.is_waiting}
    candidates: list[Candidate] = []
    for family in families.values():
        candidates += _of_family(_without_superseded(family), examined, summary)
    for claim in claims().values():
        if claim.build.name == name:
            candidates += _unlisted_claim(claim, families, examined, summary)
    return sorted(candidates, key=_advisability, reverse=True)


def _has_own_list(row: Row) -> bool:
    """Tell whether a build waits for its scan, and has been read as far as its own list."""
    return row.is_waiting and bool(row.code.built_for)


def is_all_listed(build: Build, summary: Summary) -> bool:
    return summary.source(build.source).coverage_of([build.name]).seen == "whole"


def _advisability(candidate: Candidate) -> tuple[object, ...]:
    """A key for sorting in reverse, among builds that run equally well."""
    release = version_order(candidate.build.release)
    is_measured, is_wheel = candidate.evidence != "declared", candidate.build.installer == "pip"
    evidence = is_measured, is_wheel, candidate.evidence == "scanned"
    return not release.is_prerelease, release, evidence, newest_first(candidate.row)


def _is_measured(row: Row) -> bool:
    """Tell whether a row shows a use for a GPU, which a compiler has without holding code."""
    is_compiler = row.state == "no-gpu-code" and is_only_a_compiler(row.distribution)
    return row.state == "scanned" or is_compiler


def _without_superseded(family: list[Row]) -> list[Row]:
    """Leave out the wheels that pip would pass over for one with a higher build tag."""
    rebuilt = [row.build for row in family if row.build.build_tag and not row.build.withdrawn]
    return [
        row
        for row in family
        if not any(
            each.python == row.build.python and each.build_tag > row.build.build_tag
            for each in rebuilt
        )
    ]


def _of_family(
    family: list[Row], examined: dict[tuple[object, ...], Row], summary: Summary
) -> Iterator[Candidate]:
    measured = [row for row in family if _is_measured(row)]
    yield from (Candidate(row, "scanned") for row in measured)
    yield from (Candidate(row, "imported") for row in family if row.state == "imported")
    waiting = [row for row in family if row.is_waiting]
    if measured:
        yield from _siblings(measured[0], waiting, family, summary)
    elif listings := list(filter(_has_own_list, family)):
        for row in waiting:
            alike = (each for each in listings if _is_for_another_python(row, each))
            if _has_own_list(row):
                yield Candidate(row, "declared")
            elif listing := next(alike, None):
                yield Candidate(_like(listing, row), "declared")
    elif code := _declared_code(family[0].build, examined):
        yield from (Candidate(_with_code(row, code), "declared") for row in waiting)


def _siblings(
    measured: Row, waiting: list[Row], family: list[Row], summary: Summary
) -> Iterator[Candidate]:
    # Two builds for one Python differ in something else, such as being for a Jetson.
    if len({row.code.built_for for row in family if _is_measured(row)}) > 1:
        return
    for row in waiting:
        if _is_for_another_python(row, measured):
            yield Candidate(_like(measured, row), "sibling")
    if is_all_listed(measured.build, summary) or summary.why_not_offered(measured.build):
        return
    build, said = measured.build, measured.distribution.metadata
    for python in _without_a_file(pythons_of_release(said), family):
        place = build.source, build.platform, build.variant
        unlisted = unlisted_wheel(*place, build.name, build.version, python)
        distribution = describe(replace(said, tags=(), python=python), measured.code)
        yield Candidate(Row(unlisted, "pending", distribution), "sibling")


def _is_for_another_python(row: Row, known: Row) -> bool:
    """Tell whether a build differs from a known one by nothing but its Python."""
    new, old = row.build, known.build
    is_alike = (new.code_in, new.build_tag, new.label) == (old.code_in, old.build_tag, old.label)
    return is_alike and new.python != old.python


def _like(measured: Row, row: Row) -> Row:
    """The listed row, with the code of the measured one, and its requirements if it has none."""
    said = row.distribution.metadata
    if said.requires is None:
        said = replace(said, requires=measured.distribution.metadata.requires)
    return replace(row, distribution=describe(said, measured.code))


def _with_code(row: Row, code: Code) -> Row:
    return replace(row, distribution=replace(row.distribution, code=code))


def _without_a_file(pythons: Iterable[str], rows: Sequence[Row]) -> tuple[str, ...]:
    listed = [row.distribution.metadata for row in rows]
    return tuple(each for each in pythons if not any(said.fits_python(each) for said in listed))


def _declared_code(build: Build, examined: dict[tuple[object, ...], Row]) -> Code | None:
    """Return the code that is declared, unless another patch release has shown that wrong."""
    claim, witness = claims().get(series_of(build)), examined.get(series_of(build))
    if claim is None:
        return None
    if witness is None:
        return claim.code
    return witness.code if witness.state == "scanned" or _has_own_list(witness) else None


def _unlisted_claim(
    claim: Claim,
    families: dict[SiblingKey, list[Row]],
    examined: dict[tuple[object, ...], Row],
    summary: Summary,
) -> Iterator[Candidate]:
    build = claim.build
    is_offered = build.source in (source.name for source in summary.sources)
    if not is_offered or is_all_listed(build, summary):
        return
    row = Row(build, "pending", describe(metadata_of(build)))
    listed = families.get(row.sibling_key, [])
    pythons = _without_a_file(pythons_of_release(row.distribution.metadata), listed)
    own = next((each.code for each in listed if _has_own_list(each)), None)
    code = own or _declared_code(build, examined)
    if code and pythons and all(each.is_waiting and not each.build.withdrawn for each in listed):
        yield Candidate(_with_code(row, code), "declared", pythons)
