"""Which container files does a request for a torch and a CUDA version come to?"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from archmatrix.common.errors import NothingFitsError, UsageError
from archmatrix.common.text import listed
from archmatrix.model.code import Code
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Fleet
from archmatrix.model.pythons import python_order, python_title
from archmatrix.model.rows import Row, Summary
from archmatrix.model.toolkits import Toolkit, parse_toolkit
from archmatrix.model.verdicts import Assessment
from archmatrix.model.versions import local_part, version_order
from archmatrix.packages.pytorch.declared import DECLARER, declared_code
from archmatrix.packages.pytorch.pairing import Pairing
from archmatrix.packages.pytorch.recipes import TAGGED_SOURCE, TORCH, Recipe, file_stem
from archmatrix.reports.matrix import newest_first, verdicts_by_arch
from archmatrix.rules.arch_lists import capability
from archmatrix.rules.assess import assess
from archmatrix.rules.drivers import min_driver
from archmatrix.rules.reference import generations
from archmatrix.sources.wheels.install import index_options, index_url

ALL = "all"
_UNSCANNED = Code(unmeasured="it has not been scanned; run `archmatrix table`")
_RELEASES_NAMED = 12


@dataclass(frozen=True, slots=True)
class Request:
    release: str = ALL
    cuda: str = ALL
    platform: str = "linux-64"
    python: str = ""
    fleet: Fleet = ()
    base_image: str = ""
    index_url: str = ""

    @property
    def toolkit(self) -> Toolkit:
        return Toolkit() if self.cuda == ALL else parse_toolkit(self.cuda)


@dataclass
class Containers:
    recipes: dict[str, Recipe] = field(default_factory=dict)
    """By file name, without its extension."""
    notes: list[str] = field(default_factory=list)


def plan_containers(summary: Summary, request: Request) -> Containers:
    _check(request)
    pairing, result = Pairing(summary.rows), Containers()
    rows = _matching(summary, request)
    rows.sort(key=lambda row: _preference(row, pairing), reverse=True)
    if request.fleet:
        rows = [_best_for_fleet(rows, request.fleet, summary, result.notes)]
    best_by_file: dict[str, Row] = {}
    for row in rows:
        release = row.build.release if request.release == ALL else request.release
        best_by_file.setdefault(file_stem(release, row.distribution), row)
    for name, row in sorted(best_by_file.items(), key=lambda item: newest_first(item[1])):
        result.recipes[name] = _recipe(summary, request, row, pairing, result.notes)
    return result


def _check(request: Request) -> None:
    if not request.platform.startswith("linux"):
        raise UsageError(f"containers are for Linux, not {request.platform}")
    if request.release != ALL and not re.fullmatch(r"[0-9][0-9a-z.]*", request.release):
        raise UsageError(
            f"{request.release!r} is not a {TORCH.name} version; write it like 2.8, 2.8.0 or all"
        )


def _preference(row: Row, pairing: Pairing) -> tuple[object, ...]:
    release = version_order(row.build.release)
    known_companions = sum(each is not None for each in pairing.companions(row).values())
    is_labelled = bool(local_part(row.build.version))
    is_final, is_measured = not release.is_prerelease, row.state == "scanned"
    return is_final, release, is_measured, known_companions, is_labelled, newest_first(row)


def _matching(summary: Summary, request: Request) -> list[Row]:
    """Narrows the wheels step by step. The step that leaves none says what there is instead."""
    wanted = TORCH.name if request.release == ALL else f"{TORCH.name} {request.release}"
    wanted += f" for {request.toolkit.title}" if request.toolkit else ""

    def refusal(choices: str) -> NothingFitsError:
        never = _never_fetched(summary)
        return NothingFitsError(
            f"no wheel of {wanted} on {request.platform} is listed; there are wheels for {choices}"
            + (f"\nThere may be more, as {never}" if never else "")
        )

    wheels = [row for row in summary.rows if _can_go_in_an_image(row, summary, request.platform)]
    of_release = [row for row in wheels if _is_of_release(row, request.release)]
    if not of_release:
        if (never := _never_fetched(summary)) or not wheels:
            why = f", as {never}" if never else ""
            raise NothingFitsError(f"{wanted} on {request.platform} is not known{why}")
        releases = sorted({row.build.release for row in wheels}, key=version_order)
        raise refusal(f"{TORCH.name} {', '.join(releases[-_RELEASES_NAMED:])}")

    of_toolkit = [row for row in of_release if _is_of_toolkit(row, request)]
    if not of_toolkit:
        toolkits = sorted({row.toolkit for row in of_release}, key=lambda t: (t.family, t.oldest))
        raise refusal(", ".join(toolkit.title for toolkit in toolkits))

    python = request.python
    of_python = [r for r in of_toolkit if not python or r.distribution.metadata.fits_python(python)]
    if not of_python:
        wanted += f" and Python {python_title(python)}"
        labels = sorted({row.build.python for row in of_toolkit}, key=python_order)
        raise refusal(f"Python {', '.join(map(python_title, labels))}")
    return of_python


def _can_go_in_an_image(row: Row, summary: Summary, platform: str) -> bool:
    build = row.build
    return (
        (build.name, build.installer, build.platform) == (TORCH.name, "pip", platform)
        and row.toolkit.is_exact
        and row.state not in ("cpu-only", "no-gpu-code")
        and not summary.why_not_offered(build)
        and not build.python.endswith("t")  # there is no such official image
    )


def _is_of_release(row: Row, release: str) -> bool:
    return release == ALL or f"{row.build.release}.".startswith(f"{release}.")


def _is_of_toolkit(row: Row, request: Request) -> bool:
    if request.toolkit:
        return row.toolkit.may_be(request.toolkit)
    return row.toolkit.is_cuda or bool(request.fleet)  # ROCm only where a GPU may call for it


def _never_fetched(summary: Summary) -> str:
    indexes = (source for source in summary.sources if source.installer == "pip")
    names = [source.name for source in indexes if source.coverage.seen == "none"]
    if not names:
        return ""
    how = f"run `archmatrix fetch` and `archmatrix select` with --source {names[-1]}"
    return f"the index of {listed(names)} was never fetched; {how}"


def _as_far_as_known(row: Row) -> Distribution:
    if row.state == "scanned":
        return row.distribution
    return replace(row.distribution, code=declared_code(row.build) or _UNSCANNED)


def _best_for_fleet(rows: list[Row], fleet: Fleet, summary: Summary, notes: list[str]) -> Row:
    judged = [(row, assess([_as_far_as_known(row)], *fleet)[0]) for row in rows]
    row, assessment = min(judged, key=lambda pair: pair[1].rank)
    if not assessment.runs:
        raise _none_runs(*judged[0], _never_fetched(summary))
    for card, verdict in assessment.verdicts.items():
        notes += [f"{card.name}: {finding.message}" for finding in verdict.findings]
    if row.state != "scanned":
        notes.append(
            f"not measured: this build was chosen by the list that {DECLARER} declares for it"
        )
    return row


def _none_runs(row: Row, assessment: Assessment, never: str) -> NothingFitsError:
    card, verdict = next(pair for pair in assessment.verdicts.items() if not pair[1].runs)
    outcome = "is not known to run" if verdict.answer == "unknown" else "does not run"
    way_on = f", and {never}" if never else "; see `archmatrix which`"
    return NothingFitsError(
        f"{row.build.name} {row.build.release} for {row.toolkit.title} {outcome} on {card.label}: "
        f"{verdict.findings[0].message}\nNo listed wheel that fits does{way_on}"
    )


def _recipe(
    summary: Summary, request: Request, row: Row, pairing: Pairing, notes: list[str]
) -> Recipe:
    build = row.build
    own_python = build.python.rstrip("+") if "." in python_title(build.python) else "py3"
    recipe = Recipe(
        row.distribution,
        {name: each.build.version for name, each in pairing.companions(row).items() if each},
        request.python or own_python,
        index_options(request.index_url or _public_index(summary, row, notes)),
        tuple(_about_gpus(row)),
        request.base_image,
    )
    if recipe.left_to_pip:
        notes.append(
            f"{build.name} {build.version}: the version of {listed(recipe.left_to_pip)} "
            "is left to pip, as no matching build is known"
        )
    return recipe


def _public_index(summary: Summary, row: Row, notes: list[str]) -> str:
    """A folder on this machine is of no use inside the image."""
    build = row.build
    url = index_url(build, summary.source(build.source))
    if not url or url.startswith(("http://", "https://")):
        return url
    home, label = summary.source(TAGGED_SOURCE).home, local_part(build.version)
    url = f"{home}/{build.variant or label}" if home and label else ""
    notes.append(
        f"{build.source} has no public address, so {url or 'PyPI'} stands in; "
        "give --index-url to change it"
    )
    return url


def _about_gpus(row: Row) -> Iterator[str]:
    distribution = _as_far_as_known(row)
    if distribution.code == _UNSCANNED:
        yield "GPUs: not known, as this build has not been scanned."
    else:
        yield (
            "GPUs:"
            if row.state == "scanned"
            else f"GPUs, as {DECLARER} declares them (not measured):"
        )
        yield from _generations_served(distribution)
    if floor := min_driver(row.toolkit, row.build.platform):
        yield f"The host needs NVIDIA driver {floor} or newer."


def _generations_served(distribution: Distribution) -> Iterator[str]:
    vendor = "nvidia" if distribution.toolkit.is_cuda else "amd"
    columns = generations(vendor, distribution.metadata.platform)
    verdicts = verdicts_by_arch(distribution, columns)
    for generation in columns:
        served = [
            capability(arch) + (" by JIT" if verdicts[arch].answer == "jit" else "")
            for arch in generation.archs
            if verdicts[arch].runs
        ]
        is_whole = len(served) == len(generation.archs)
        examples = f", such as {listed(generation.cards)}" if is_whole else ""
        if served:
            yield f"  {generation.name} ({', '.join(served)}){examples}"
