"""Which container files a request for a torch and a CUDA version comes to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from archmatrix.advice.installing import install_of, judge_install, left_out_by, on_evidence
from archmatrix.advice.ranking import Advice, Query, RankedBuild
from archmatrix.common.errors import NothingFitsError, UsageError
from archmatrix.common.text import listed
from archmatrix.hardware.arch_lists import capability
from archmatrix.hardware.drivers import min_driver
from archmatrix.hardware.reference import generations
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Card, Fleet, Gpu
from archmatrix.model.pythons import python_range, python_title
from archmatrix.model.rows import Summary, newest_first
from archmatrix.model.toolkits import Toolkit, parse_toolkit
from archmatrix.model.versions import Spec, local_part, version_order
from archmatrix.profiles.pytorch.declared import DECLARER, SOURCE
from archmatrix.profiles.pytorch.recipes import TORCH, Recipe, file_stem
from archmatrix.sources.wheels.kind import index_url
from archmatrix.store.candidates import Candidate
from archmatrix.store.catalogue import Catalogue
from archmatrix.verdict.assess import verdicts_of

ALL = "all"
_RELEASES_NAMED = 12


@dataclass(frozen=True, slots=True)
class ContainerQuery:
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


def plan_containers(summary: Summary, query: ContainerQuery) -> Containers:
    _check(query)
    catalogue, result = Catalogue(summary), Containers()
    wheels = _matching(catalogue, query)
    if query.fleet:
        wheels = _best_for_fleet(wheels, catalogue, query, result.notes)
    best_by_file: dict[str, Candidate] = {}
    for wheel in sorted(wheels, key=lambda each: _preference(each, catalogue), reverse=True):
        release = wheel.build.release if query.release == ALL else query.release
        best_by_file.setdefault(file_stem(release, wheel.row.distribution), wheel)
    for name, wheel in sorted(best_by_file.items(), key=lambda item: newest_first(item[1].row)):
        result.recipes[name] = _recipe(catalogue, query, wheel, result.notes)
    return result


def _check(query: ContainerQuery) -> None:
    if not query.platform.startswith("linux"):
        raise UsageError(f"containers are for Linux, not {query.platform}")
    if query.release != ALL and not re.fullmatch(r"[0-9][0-9a-z.]*", query.release):
        raise UsageError(
            f"{query.release!r} is not a {TORCH.name} version; write it like 2.8, 2.8.0 or all"
        )


def _preference(wheel: Candidate, catalogue: Catalogue) -> tuple[object, ...]:
    release = version_order(wheel.build.release)
    return (
        (not release.is_prerelease, release),
        not wheel.pythons,  # a file that an index lists comes before a claim
        wheel.evidence == "scanned",
        len(catalogue.co_installed(wheel.row).companions),
        bool(local_part(wheel.build.version)),
        newest_first(wheel.row),
    )


def _wheels(catalogue: Catalogue, query: ContainerQuery) -> list[Candidate]:
    """Return the wheels to choose from. A file needs no verdict, so unknown ones will do."""
    candidates = catalogue.candidates(TORCH.name)
    if query.release == ALL and not query.fleet:  # these are the files of the index
        candidates = [each for each in candidates if not each.pythons]
    judged = {candidate.build.key for candidate in candidates}
    listed_only = (row for row in catalogue.rows(TORCH.name) if row.build.key not in judged)
    every = *candidates, *(Candidate(row, "none") for row in listed_only)
    return [each for each in every if _can_go_in_an_image(each, catalogue.summary, query)]


def _can_go_in_an_image(wheel: Candidate, summary: Summary, query: ContainerQuery) -> bool:
    build = wheel.build
    return (
        (build.installer, build.platform) == ("pip", query.platform)
        and wheel.row.toolkit.is_exact
        and wheel.row.state not in ("cpu-only", "no-gpu-code")
        and not summary.why_not_offered(build)
        and not build.python.endswith("t")  # there is no such official image
    )


def _matching(catalogue: Catalogue, query: ContainerQuery) -> list[Candidate]:
    """Narrow the wheels step by step. The step that leaves none says what there is instead."""
    wanted = TORCH.name if query.release == ALL else f"{TORCH.name} {query.release}"
    wanted += f" for {query.toolkit.title}" if query.toolkit else ""
    never = _never_fetched(catalogue.summary)

    def refusal(choices: str) -> NothingFitsError:
        return NothingFitsError(
            f"no wheel of {wanted} on {query.platform} is listed; there are wheels for {choices}"
            + (f"\nThere may be more, as {never}" if never else "")
        )

    wheels = _wheels(catalogue, query)
    of_release = [each for each in wheels if _is_of_release(each, query.release)]
    if not of_release:
        if never or not wheels:
            why = f", as {never}" if never else ""
            raise NothingFitsError(f"{wanted} on {query.platform} is not known{why}")
        releases = sorted(dict.fromkeys(each.build.release for each in wheels), key=version_order)
        raise refusal(f"{TORCH.name} {', '.join(releases[-_RELEASES_NAMED:])}")

    of_toolkit = [each for each in of_release if _is_of_toolkit(each.row.toolkit, query)]
    if not of_toolkit:
        toolkits = sorted({e.row.toolkit for e in of_release}, key=lambda t: (t.family, t.oldest))
        raise refusal(", ".join(toolkit.title for toolkit in toolkits))

    of_python = [each for each in of_toolkit if each.fits_python(query.python)]
    if not of_python:
        wanted += f" and Python {python_title(query.python)}"
        raise refusal(f"Python {python_range(catalogue.pythons_of(of_toolkit))}")
    return of_python


def _is_of_release(wheel: Candidate, release: str) -> bool:
    return release == ALL or f"{wheel.build.release}.".startswith(f"{release}.")


def _is_of_toolkit(toolkit: Toolkit, query: ContainerQuery) -> bool:
    if query.toolkit:
        return toolkit.may_be(query.toolkit)
    return toolkit.is_cuda or bool(query.fleet)  # ROCm only where a GPU may call for it


def _never_fetched(summary: Summary) -> str:
    indexes = (source for source in summary.sources if source.installer == "pip")
    names = [source.name for source in indexes if source.coverage.seen == "none"]
    if not names:
        return ""
    how = f"run `archmatrix fetch` and `archmatrix select` with --source {names[-1]}"
    return f"the index of {listed(names)} was never fetched; {how}"


def _best_for_fleet(
    wheels: list[Candidate], catalogue: Catalogue, query: ContainerQuery, notes: list[str]
) -> list[Candidate]:
    """The Python builds of the wheel that `which` ranks first."""
    advice = Advice(catalogue, Query(Spec(TORCH.name), query.platform, query.python), query.fleet)
    wanted = {wheel.build for wheel in wheels}
    judged = [each for each in advice.ranked if each.candidate.build in wanted]
    if not judged:
        raise NothingFitsError("no wheel that fits has been scanned; run `archmatrix table`")
    best = judged[0]
    if not best.is_usable:
        raise _none_runs(best, _never_fetched(catalogue.summary))
    notes += (each.sentence for each in on_evidence(best.candidate, catalogue.summary))
    for card, verdict in best.verdicts.items():
        notes += [f"{card.name}: {finding.sentence}" for finding in verdict.findings]
    alike = (each for each in judged if each.rank == best.rank)
    return [
        each.candidate
        for each in alike
        if each.candidate.row.sibling_key == best.candidate.row.sibling_key
    ]


def _none_runs(best: RankedBuild, never: str) -> NothingFitsError:
    row = best.candidate.row
    card, verdict = next(pair for pair in best.verdicts.items() if not pair[1].runs)
    outcome = "is not known to run" if verdict.answer == "unknown" else "does not run"
    way_on = f", and {never}" if never else "; see `archmatrix which`"
    return NothingFitsError(
        f"{row.build.name} {row.build.release} for {row.toolkit.title} {outcome} on {card.label}: "
        f"{verdict.cause.sentence}\nNo listed wheel that fits does{way_on}"
    )


def _recipe(
    catalogue: Catalogue, query: ContainerQuery, wheel: Candidate, notes: list[str]
) -> Recipe:
    row, summary = wheel.row, catalogue.summary
    own_python = (wheel.pythons or [row.build.python])[-1].rstrip("+")
    co_installed = catalogue.co_installed(row)
    failing = left_out_by(*judge_install(wheel, co_installed, query.fleet).values())
    recipe = Recipe(
        row.distribution,
        install=install_of(row, co_installed, summary, left_out=failing),
        python=query.python or (own_python if "." in python_title(own_python) else "py3"),
        index_url=query.index_url or _public_index(summary, wheel, notes),
        about_gpus=tuple(about_gpus(wheel)),
        base_image=query.base_image,
    )
    if recipe.left_out:
        notes.append(
            f"{row.build.name} {row.build.version}: the file leaves out {listed(recipe.left_out)}, "
            "as no matching build is known" + (" to run there" if failing else "")
        )
    return recipe


def _public_index(summary: Summary, wheel: Candidate, notes: list[str]) -> str:
    """Return an index that the image can reach, which a folder on this machine is not."""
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


def about_gpus(wheel: Candidate) -> Iterator[str]:
    if wheel.evidence == "none":
        yield "GPUs: not known, as this build has not been scanned."
    else:
        is_declared = wheel.evidence == "declared"
        yield f"GPUs, as {DECLARER} declares them (not measured):" if is_declared else "GPUs:"
        yield from _generations_served(wheel.row.distribution)
    if floor := min_driver(wheel.row.toolkit, wheel.build.platform):
        yield f"The host needs NVIDIA driver {floor} or newer."


def _generations_served(distribution: Distribution) -> Iterator[str]:
    vendor = "nvidia" if distribution.toolkit.is_cuda else "amd"
    columns = generations(vendor, distribution.metadata.platform)
    fleet = [Card(Gpu(arch, arch)) for generation in columns for arch in generation.archs]
    verdicts = {card.gpu.target: each for card, each in verdicts_of(distribution, fleet).items()}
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
