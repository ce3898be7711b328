"""Which container files does a request for a torch and a CUDA version come to?"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from archmatrix.compatibility.declared import declared_code
from archmatrix.compatibility.pairing import Pairing
from archmatrix.compatibility.rules import judge
from archmatrix.compatibility.subject import Subject
from archmatrix.model.errors import NothingFitsError, UsageError
from archmatrix.model.rows import Code, Row, Summary
from archmatrix.model.text import listed
from archmatrix.model.verdicts import Verdict, rank, runs
from archmatrix.model.versions import (
    numbers,
    parse_toolkit,
    python_fits,
    python_title,
    toolkit_title,
    version_order,
)
from archmatrix.questions.detect import Hardware
from archmatrix.rendering.containers import Recipe
from archmatrix.rendering.install import index_url
from archmatrix.rendering.matrix import newest_first

ALL = "all"
_TAGGED_SOURCE = "pytorch-wheels"


@dataclass(frozen=True, slots=True)
class Request:
    torch: str = ALL
    cuda: str = ALL
    platform: str = "linux-64"
    python: str = ""
    hardware: Hardware | None = None
    base_image: str = ""
    index_url: str = ""


@dataclass
class Containers:
    recipes: dict[str, Recipe] = field(default_factory=dict)
    """By file name, without its extension."""
    notes: list[str] = field(default_factory=list)


def plan_containers(summary: Summary, request: Request) -> Containers:
    if not request.platform.startswith("linux"):
        raise UsageError(f"containers are for Linux, not {request.platform}")
    if request.torch != ALL and not re.fullmatch(r"[0-9][0-9a-z.]*", request.torch):
        raise UsageError(
            f"{request.torch!r} is not a torch version; write it like 2.8, 2.8.0 or all"
        )
    pairing = Pairing(summary.rows)

    def preference(row: Row) -> tuple[object, ...]:
        paired = sum(map(bool, pairing.companions(row.build).values()))
        release = version_order(row.build.release)
        return (
            not release.is_prerelease,
            release,
            row.state == "scanned",
            paired,
            "+" in row.build.version,
            newest_first(row.build),
        )

    groups = defaultdict(list)
    for row in _matching(summary, request):
        release = row.build.release if request.torch == ALL else request.torch
        toolkit = row.build.toolkit.replace("cuda", "cu_").replace("rocm", "rocm_")
        groups[f"pytorch_{release}_{toolkit}"].append(row)
    chosen = {name: max(rows, key=preference) for name, rows in groups.items()}
    result = Containers()
    if request.hardware:
        rows = [(name, row) for name, rows in groups.items() for row in rows]
        rows.sort(key=lambda pair: preference(pair[1]), reverse=True)
        chosen = dict([_running(rows, request.hardware, _never_fetched(summary), result.notes)])
    for name, row in sorted(chosen.items(), key=lambda item: newest_first(item[1].build)):
        result.recipes[name] = _recipe(summary, request, row, pairing, result.notes)
    return result


def _matching(summary: Summary, request: Request) -> list[Row]:
    wheels = [
        row
        for row in summary.rows
        if row.build.name == "torch"
        and row.build.installer == "pip"
        and row.build.platform == request.platform
        if row.build.toolkit
        and not row.build.withdrawn
        and row.state not in ("cpu-only", "no-gpu-code")
        if not row.build.python.endswith("t")  # there is no such official image
    ]
    of_release = [
        row
        for row in wheels
        if request.torch == ALL or f"{row.build.release}.".startswith(f"{request.torch}.")
    ]
    toolkit = "" if request.cuda == ALL else parse_toolkit(request.cuda)
    vendors = ("cuda", "rocm") if request.hardware else ("cuda",)
    of_toolkit = [
        r
        for r in of_release
        if (r.build.toolkit == toolkit if toolkit else r.build.toolkit.startswith(vendors))
    ]
    found = [
        r
        for r in of_toolkit
        if not request.python
        or python_fits(r.build.python, r.build.requires_python, request.python)
    ]
    if found:
        return found

    wanted = " ".join(
        [
            "torch",
            *[request.torch] * (request.torch != ALL),
            *([f"for {toolkit_title(toolkit)}"] if toolkit else []),
        ]
    )
    never = _never_fetched(summary)
    if of_toolkit:
        choices = "Python " + ", ".join(
            sorted({python_title(r.build.python) for r in of_toolkit}, key=numbers)
        )
        wanted += f" and Python {python_title(request.python)}"
    elif of_release:
        choices = ", ".join(
            map(
                toolkit_title,
                sorted({r.build.toolkit for r in of_release}, key=lambda t: (t[:4], numbers(t))),
            )
        )
    elif never or not wheels:
        raise NothingFitsError(
            f"{wanted} on {request.platform} is not known" + (f", as {never}" if never else "")
        )
    else:
        choices = "torch " + ", ".join(
            sorted({r.build.release for r in wheels}, key=version_order)[-12:]
        )
    besides = f"\nThere may be more, as {never}" if never else ""
    raise NothingFitsError(
        f"no wheel of {wanted} on {request.platform} is listed; "
        f"there are wheels for {choices}{besides}"
    )


def _never_fetched(summary: Summary) -> str:
    names = [s.name for s in summary.sources if s.installer == "pip" and s.listing == "none"]
    if not names:
        return ""
    how = f"run `archmatrix fetch` and `archmatrix select` with --source {names[-1]}"
    return f"the index of {listed(names)} was never fetched; {how}"


def _code(row: Row) -> Code | None:
    return row.code if row.state == "scanned" else declared_code(row.build)


def _running(
    rows: list[tuple[str, Row]], hardware: Hardware, never: str, notes: list[str]
) -> tuple[str, Row]:
    def verdicts(row: Row) -> list[Verdict]:
        code = _code(row) or Code(unmeasured="it has not been scanned; run `archmatrix table`")
        subject = Subject(code, row.build.toolkit, row.build.platform, row.build.cudnn)
        return [judge(subject, gpu.target, hardware.driver) for gpu in hardware.distinct_gpus]

    name, row = min(rows, key=lambda pair: rank(verdicts(pair[1])))
    if rank(verdicts(row))[0]:
        row = rows[0][1]
    for gpu, verdict in zip(hardware.distinct_gpus, verdicts(row), strict=True):
        if not runs(verdict.answer):
            outcome = "is not known to run" if verdict.answer == "unknown" else "does not run"
            way_on = (
                f"No listed wheel that fits does, and {never}"
                if never
                else "No listed wheel that fits does; see `archmatrix which`"
            )
            raise NothingFitsError(
                f"torch {row.build.release} for {toolkit_title(row.build.toolkit)} "
                f"{outcome} on {gpu.label}: "
                f"{verdict.notes[0]}\n{way_on}"
            )
        notes += [f"{gpu.name}: {note}" for note in verdict.notes]
    if row.state != "scanned":
        notes.append("not measured: this build was chosen by the list that PyTorch declares for it")
    return name, row


def _recipe(
    summary: Summary, request: Request, row: Row, pairing: Pairing, notes: list[str]
) -> Recipe:
    build = row.build
    url = request.index_url or index_url(build, summary.source(build.source))
    if url and not request.index_url and not url.startswith(("http://", "https://")):
        # A folder on this machine is of no use inside the image.
        home = summary.source(_TAGGED_SOURCE).home
        url = (
            f"{home}/{build.variant or build.version.partition('+')[2]}"
            if home and "+" in build.version
            else ""
        )
        notes.append(
            f"{build.source} has no public address, so {url or 'PyPI'} stands in; "
            "give --index-url to change it"
        )
    companions = {
        name: each.build.version for name, each in pairing.companions(build).items() if each
    }
    python = request.python or (
        build.python.rstrip("+") if "." in python_title(build.python) else "py3"
    )
    recipe = Recipe(
        build, companions, python, _code(row), row.state != "scanned", url, request.base_image
    )
    if recipe.left_to_pip:
        notes.append(
            f"torch {build.version}: the version of {listed(recipe.left_to_pip)} "
            "is left to pip, as no matching build is known"
        )
    return recipe
