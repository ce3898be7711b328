"""Which container files does a request for a torch and a CUDA version come to?"""

import re
from dataclasses import dataclass, field

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.installing import install_of
from archmatrix.advice.judging import on_evidence
from archmatrix.advice.options import Option
from archmatrix.advice.ranking import Advice, Candidate, Wish
from archmatrix.common.errors import NothingFitsError, UsageError
from archmatrix.common.text import listed
from archmatrix.model.machines import Fleet
from archmatrix.model.pythons import python_range, python_title
from archmatrix.model.rows import Summary, newest_first
from archmatrix.model.specs import Spec
from archmatrix.model.toolkits import Toolkit, parse_toolkit
from archmatrix.model.versions import local_part, version_order
from archmatrix.packages.pytorch.index import SOURCE
from archmatrix.packages.pytorch.recipes import TORCH, Recipe, file_stem
from archmatrix.questions.container_help import about_gpus
from archmatrix.sources.wheels.install import index_url

ALL = "all"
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
    catalogue, result = Catalogue(summary), Containers()
    wheels = _matching(catalogue, request)
    if request.fleet:
        wheels = _best_for_fleet(wheels, catalogue, request, result.notes)
    best_by_file: dict[str, Option] = {}
    for wheel in sorted(wheels, key=lambda each: _preference(each, catalogue), reverse=True):
        release = wheel.build.release if request.release == ALL else request.release
        best_by_file.setdefault(file_stem(release, wheel.row.distribution), wheel)
    for name, wheel in sorted(best_by_file.items(), key=lambda item: newest_first(item[1].row)):
        result.recipes[name] = _recipe(catalogue, request, wheel, result.notes)
    return result


def _check(request: Request) -> None:
    if not request.platform.startswith("linux"):
        raise UsageError(f"containers are for Linux, not {request.platform}")
    if request.release != ALL and not re.fullmatch(r"[0-9][0-9a-z.]*", request.release):
        raise UsageError(
            f"{request.release!r} is not a {TORCH.name} version; write it like 2.8, 2.8.0 or all"
        )


def _preference(wheel: Option, catalogue: Catalogue) -> tuple[object, ...]:
    release = version_order(wheel.build.release)
    return (
        (not release.is_prerelease, release),
        not wheel.pythons,  # a file that an index lists comes before a claim
        wheel.evidence == "scanned",
        len(catalogue.company(wheel.row).companions),
        bool(local_part(wheel.build.version)),
        newest_first(wheel.row),
    )


def _wheels(catalogue: Catalogue, request: Request) -> list[Option]:
    """A file needs no verdict, so a wheel of which nothing is known will do."""
    options = catalogue.options(TORCH.name)
    if request.release == ALL and not request.fleet:  # these are the files of the index
        options = [each for each in options if not each.pythons]
    judged = {option.build.key for option in options}
    listed_only = (row for row in catalogue.rows(TORCH.name) if row.build.key not in judged)
    every = *options, *(Option(row, "none") for row in listed_only)
    return [each for each in every if _can_go_in_an_image(each, catalogue.summary, request)]


def _can_go_in_an_image(wheel: Option, summary: Summary, request: Request) -> bool:
    build = wheel.build
    return (
        (build.installer, build.platform) == ("pip", request.platform)
        and wheel.row.toolkit.is_exact
        and wheel.row.state not in ("cpu-only", "no-gpu-code")
        and not summary.why_not_offered(build)
        and not build.python.endswith("t")  # there is no such official image
    )


def _matching(catalogue: Catalogue, request: Request) -> list[Option]:
    """Narrows the wheels step by step. The step that leaves none says what there is instead."""
    wanted = TORCH.name if request.release == ALL else f"{TORCH.name} {request.release}"
    wanted += f" for {request.toolkit.title}" if request.toolkit else ""
    never = _never_fetched(catalogue.summary)

    def refusal(choices: str) -> NothingFitsError:
        return NothingFitsError(
            f"no wheel of {wanted} on {request.platform} is listed; there are wheels for {choices}"
            + (f"\nThere may be more, as {never}" if never else "")
        )

    wheels = _wheels(catalogue, request)
    of_release = [each for each in wheels if _is_of_release(each, request.release)]
    if not of_release:
        if never or not wheels:
            why = f", as {never}" if never else ""
            raise NothingFitsError(f"{wanted} on {request.platform} is not known{why}")
        releases = sorted(dict.fromkeys(each.build.release for each in wheels), key=version_order)
        raise refusal(f"{TORCH.name} {', '.join(releases[-_RELEASES_NAMED:])}")

    of_toolkit = [each for each in of_release if _is_of_toolkit(each.row.toolkit, request)]
    if not of_toolkit:
        toolkits = sorted({e.row.toolkit for e in of_release}, key=lambda t: (t.family, t.oldest))
        raise refusal(", ".join(toolkit.title for toolkit in toolkits))

    of_python = [each for each in of_toolkit if each.fits_python(request.python)]
    if not of_python:
        wanted += f" and Python {python_title(request.python)}"
        raise refusal(f"Python {python_range(catalogue.pythons_of(of_toolkit))}")
    return of_python


def _is_of_release(wheel: Option, release: str) -> bool:
    return release == ALL or f"{wheel.build.release}.".startswith(f"{release}.")


def _is_of_toolkit(toolkit: Toolkit, request: Request) -> bool:
    if request.toolkit:
        return toolkit.may_be(request.toolkit)
    return toolkit.is_cuda or bool(request.fleet)  # ROCm only where a GPU may call for it


def _never_fetched(summary: Summary) -> str:
    indexes = (source for source in summary.sources if source.installer == "pip")
    names = [source.name for source in indexes if source.coverage.seen == "none"]
    if not names:
        return ""
    how = f"run `archmatrix fetch` and `archmatrix select` with --source {names[-1]}"
    return f"the index of {listed(names)} was never fetched; {how}"


def _best_for_fleet(
    wheels: list[Option], catalogue: Catalogue, request: Request, notes: list[str]
) -> list[Option]:
    """The Python builds of the wheel that `which` ranks first."""
    advice = Advice(
        catalogue, Wish(Spec(TORCH.name), request.platform, request.python), request.fleet
    )
    wanted = {wheel.build for wheel in wheels}
    judged = [each for each in advice.judged if each.option.build in wanted]
    if not judged:
        raise NothingFitsError("no wheel that fits has been scanned; run `archmatrix table`")
    best = judged[0]
    if not best.is_usable:
        raise _none_runs(best, _never_fetched(catalogue.summary))
    notes += [each.message for each in on_evidence(best.option, catalogue.summary)]
    for card, verdict in best.assessment.verdicts.items():
        notes += [f"{card.name}: {finding.message}" for finding in verdict.findings]
    alike = (each for each in judged if each.rank == best.rank)
    return [each.option for each in alike if each.option.row.family == best.option.row.family]


def _none_runs(best: Candidate, never: str) -> NothingFitsError:
    row = best.option.row
    card, verdict = next(pair for pair in best.assessment.verdicts.items() if not pair[1].runs)
    outcome = "is not known to run" if verdict.answer == "unknown" else "does not run"
    way_on = f", and {never}" if never else "; see `archmatrix which`"
    return NothingFitsError(
        f"{row.build.name} {row.build.release} for {row.toolkit.title} {outcome} on {card.label}: "
        f"{verdict.findings[0].message}\nNo listed wheel that fits does{way_on}"
    )


def _recipe(catalogue: Catalogue, request: Request, wheel: Option, notes: list[str]) -> Recipe:
    row, summary = wheel.row, catalogue.summary
    own_python = (wheel.pythons or [row.build.python])[-1].rstrip("+")
    recipe = Recipe(
        row.distribution,
        install_of(row, catalogue.company(row), summary),
        request.python or (own_python if "." in python_title(own_python) else "py3"),
        request.index_url or _public_index(summary, wheel, notes),
        tuple(about_gpus(wheel)),
        request.base_image,
    )
    if recipe.left_out:
        notes.append(
            f"{row.build.name} {row.build.version}: the file leaves out {listed(recipe.left_out)}, "
            "as no matching build is known"
        )
    return recipe


def _public_index(summary: Summary, wheel: Option, notes: list[str]) -> str:
    """A folder on this machine is of no use inside the image."""
    build = wheel.build
    url = index_url(build, summary.source(build.source))
    if not url or url.startswith(("http://", "https://")):
        return url
    home, label = summary.source(SOURCE).home, local_part(build.version)
    url = f"{home}/{build.variant or label}" if home and label else ""
    notes.append(
        f"{build.source} has no public address, so {url or 'PyPI'} stands in; "
        "give --index-url to change it"
    )
    return url
