"""The commands `which`, `check` and `scan`."""

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

import click

from archmatrix.cli import output
from archmatrix.cli.output import aligned, mention, show, show_json, show_notes, show_verdict
from archmatrix.model.errors import ArchmatrixError
from archmatrix.model.text import count, decode, listed

if TYPE_CHECKING:
    from archmatrix.questions.scan import Scan
    from archmatrix.questions.which import Advice, Candidate

_SHOWN = 3
Input = TypeVar("Input")
Answer = TypeVar("Answer")


@click.command()
@click.argument("spec", default="torch")
@output.gpu_option
@output.driver_option
@click.option("--python", metavar="VERSION", help="Such as 3.12. Default: any.")
@click.option("--platform", metavar="SUBDIR", help="Such as win-64. Default: this machine's.")
@click.option(
    "--source", "sources", multiple=True, metavar="NAME", help="Only this source. Repeatable."
)
@click.option("--all", "everything", is_flag=True, help="Show the verdict of every build.")
@output.data_dir_option
@click.option("--data", metavar="URL", help="Answer from somebody's published reports.")
@output.json_option
def which(
    spec: str,
    gpus: tuple[str, ...],
    driver: str | None,
    python: str | None,
    platform: str | None,
    sources: tuple[str, ...],
    everything: bool,
    folder: str | None,
    data: str | None,
    as_json: bool,
) -> int:
    """Find the newest builds that run on your GPUs."""
    from archmatrix.questions.which import ask

    advice = ask(spec, gpus, driver, python, platform, sources, folder, data)
    for note in advice.hardware.notes:
        mention(note)
    if as_json:
        show_json(advice.as_json(everything=everything))
        for line in filter(None, [advice.unknown_name(), advice.passed_over(), *advice.coverage()]):
            mention(line)
    else:
        _show_advice(advice, everything)
    return 0 if advice.usable else output.EXIT_NO


def _show_advice(advice: "Advice", everything: bool) -> None:
    from archmatrix.model.versions import python_title

    wish, hardware = advice.wish, advice.hardware
    terms = [listed(gpu.label for gpu in hardware.distinct_gpus)]
    terms += [f"driver {hardware.driver_text}"] if hardware.driver_text else []
    terms += [f"Python {python_title(wish.python)}"] if wish.python else []
    show(f"For {', '.join(terms)}, on {wish.platform}:")
    folded = _folded(advice.candidates)
    usable = [group for group in folded if group[0].is_usable]
    if not usable:
        show()
        what = f"{wish.spec.name}{wish.spec.specifier}"
        show(
            f"No scanned build of {what} runs."
            if folded
            else advice.unknown_name() or f"No build of {what} that fits has been scanned.",
            bold=True,
        )
    for number, group in enumerate(folded if everything else usable[:_SHOWN], 1):
        _show_candidate(advice, number, group)
    show()
    if len(usable) > _SHOWN and not everything:
        show(
            f"{count(len(usable) - _SHOWN, 'older build runs', 'older builds run')} too; "
            "--all shows every verdict."
        )
    if passed_over := advice.passed_over():
        show(f"{passed_over}.")
    show("Scanned so far:")
    for line in advice.coverage():
        show(f"  {line}")


def _folded(candidates: "list[Candidate]") -> "list[list[Candidate]]":
    """The Python builds of a release that get the same answer."""
    groups: dict[tuple[object, ...], list[Candidate]] = {}
    for each in candidates:
        groups.setdefault(
            (each.row.build.family, each.evidence, each.answer, each.is_usable), []
        ).append(each)
    return list(groups.values())


def _show_candidate(advice: "Advice", number: int, group: "list[Candidate]") -> None:
    from archmatrix.model.versions import numbers, python_title

    first = group[0]
    via = listed(dict.fromkeys(verdict.via for verdict in first.verdicts if verdict.via))
    pythons = sorted({python_title(each.row.build.python) for each in group} - {""}, key=numbers)
    remarks = f" through {via}" if via and first.is_usable else ""
    remarks += f", for Python {', '.join(pythons)}" if pythons and not advice.wish.python else ""
    remarks += f" [{first.evidence}]" if first.evidence != "scanned" else ""
    show()
    show_verdict(f"{number}. {first.title}: ", first.answer, remarks)
    if first.is_usable:
        show(f"   {advice.install(first)}", bold=True)
    show_notes(advice.notes(first), "   ")


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--archs", metavar="LIST", help="Judge this list instead of files; - reads standard input."
)
@click.option("--cuda", metavar="VERSION", help="The toolkit it was built with, such as 12.6.")
@output.gpu_option
@output.driver_option
@click.option(
    "--platform", metavar="SUBDIR", help="Such as win-64, whose drivers are numbered apart."
)
@click.option(
    "--require",
    type=click.Choice(["native", "jit"], case_sensitive=False),
    default="jit",
    help="The least verdict that passes.",
)
@click.option("--every-library", is_flag=True, help="Fail if any library lacks a GPU.")
@output.json_option
def check(
    paths: tuple[str, ...],
    archs: str | None,
    cuda: str | None,
    gpus: tuple[str, ...],
    driver: str | None,
    platform: str | None,
    require: str,
    every_library: bool,
    as_json: bool,
) -> int:
    """Say whether files or an architecture list run on your GPUs."""
    from archmatrix.questions.check import prepare

    archs = decode(sys.stdin.buffer.read()) if archs == "-" else archs
    checker = prepare(paths, archs, gpus, driver, cuda, platform, every_library)
    for note in checker.hardware.notes:
        mention(note)
    checks, all_read = _each(checker.paths, checker.check)
    if as_json:
        show_json([each.as_json() for each in checks])
    for position, each in enumerate(() if as_json else checks):
        if each.path and (not position or checks[position - 1].path != each.path):
            show(each.path, bold=True)
        verdict, indent = each.verdict, "  " if each.path else ""
        via = f" through {verdict.via}" if each.passes("jit") else ""
        refused = ", which --require native refuses" if via and not each.passes(require) else ""
        show_verdict(f"{indent}{each.gpu.label}: ", verdict.answer, via + refused)
        show_notes(verdict.notes, indent + "  ")
    if not all_read:
        return output.EXIT_USAGE
    return 0 if all(each.passes(require) for each in checks) else output.EXIT_NO


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--engine",
    type=click.Choice(["native", "cuobjdump"], case_sensitive=False),
    default="native",
    help="What reads the GPU code.",
)
@output.json_option
def scan(paths: tuple[str, ...], engine: str, as_json: bool) -> int:
    """List the GPU code in a library, archive or folder."""
    from archmatrix.questions.scan import scan_path

    scans, all_read = _each(paths, lambda path: scan_path(path, engine))
    if as_json:
        show_json([each.as_json() for each in scans])
    else:
        for position, each in enumerate(scans):
            if position:
                show()
            _show_scan(each)
    return 0 if all_read else output.EXIT_USAGE


def _each(
    inputs: Iterable[Input], answer: Callable[[Input], list[Answer]]
) -> tuple[list[Answer], bool]:
    """One unreadable input does not hide the answers for the others."""
    answers, all_read = [], True
    for each in inputs:
        try:
            answers += answer(each)
        except ArchmatrixError as error:
            output.complain(str(error))
            all_read = False
    return answers, all_read


def _show_scan(scan: "Scan") -> None:
    found = scan.as_json()
    show(scan.path, bold=True)
    facts = [
        (
            "built for",
            ", ".join(found["built_for"])
            or (found["unmeasured"] and f"unknown: {found['unmeasured']}"),
        ),
        ("only a few kernels", ", ".join(found["partial"])),
        ("declared", ", ".join(found["declared"])),
    ]
    if not scan.code.exists:
        show("  no GPU code" + (" of its own" if found["libraries"] else ""))
    for line in aligned([fact for fact in facts if fact[1]]):
        show(f"  {line}")
    for library in found["libraries"]:
        role = "external" if library["external"] else library["role"] or "not counted"
        show(f"  {library['path']} ({role})")
        for label, key in ("", "targets"), ("outside the usual sections: ", "embedded"):
            if library[key]:
                show(f"    {label}" + "  ".join(f"{name}×{n}" for name, n in library[key].items()))


COMMANDS = [which, check, scan]
