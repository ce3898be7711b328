"""The command `diff`: which cards does this change gain or lose?"""

from collections.abc import Iterator, Sequence
from typing import Any

import click
from msgspec.structs import replace

from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO, mention_detection
from archmatrix.common.errors import UsageError
from archmatrix.hardware.drivers import parse_driver
from archmatrix.hardware.machines import machines_for, with_gpus
from archmatrix.hardware.reference import all_generations, generations
from archmatrix.inputs.typed import ToJudge, environments_in
from archmatrix.model.environments import Environment, Policy
from archmatrix.model.machines import Fleet, Gpu, Machine, fleet_of
from archmatrix.model.platforms import parse_platform
from archmatrix.model.projects import ProjectOptions
from archmatrix.model.pythons import parse_python
from archmatrix.model.versions import canonical_name, local_part
from archmatrix.text.comparisons import closing_sentence, diff_json, show_comparison
from archmatrix.text.overview import show_changes_of_tree
from archmatrix.text.terminal import show, show_json, style_of
from archmatrix.verdict.comparison import Difference, as_parts_of_one, compare


def compare_inputs(
    paths: Sequence[str],
    gpus: Sequence[str],
    driver: str | None,
    fleet_file: str | None,
    platform: str | None,
    to_driver: str | None,
    project_options: ProjectOptions,
) -> list[Difference]:
    """Compare the inputs that the user typed."""
    if len(paths) != 2 and not (to_driver and len(paths) == 1):
        raise UsageError("give an old and a new input, or one input and --to-driver")
    is_any_card = not (gpus or fleet_file) and (driver or not to_driver)
    fleet = (
        _every_capability(driver, platform)
        if is_any_card
        else _named(gpus, driver, platform, fleet_file)
    )
    new_driver = parse_driver(to_driver) if to_driver else None
    if new_driver and any(card.gpu.vendor == "nvidia" and not card.driver for card in fleet):
        raise UsageError("--to-driver needs the present driver of each GPU; give it with --driver")
    read = {
        path: environments_in(path, lambda _: fleet, project_options)
        for path in dict.fromkeys(paths)
    }
    comparisons = []
    for old, new in _paired(read[paths[0]], read[paths[-1]]):
        cards = _worth_comparing(old, new) if is_any_card else old.fleet
        # A wheel for another platform is no upgrade for the same machine.
        cards = [replace(card, platform=card.platform or _platform_of(old)) for card in cards]
        later = {card: replace(card, driver=new_driver or card.driver) for card in cards}
        policy = Policy(waivers=new.waivers)
        comparisons.append(compare(old.environment, new.environment, later, policy))
    return as_parts_of_one(comparisons)


def _named(
    gpus: Sequence[str], driver: str | None, platform: str | None, file: str | None
) -> Fleet:
    machines = machines_for(gpus, driver, platform, file)
    mention_detection(machines)
    return with_gpus(machines)


def _every_capability(driver: str | None, platform: str | None) -> Fleet:
    gpus = tuple(Gpu(arch, arch) for generation in all_generations() for arch in generation.archs)
    its_driver = parse_driver(driver) if driver else None
    return fleet_of([Machine(gpus, its_driver, parse_platform(platform) if platform else "")])


def _platform_of(judged: ToJudge) -> str:
    environment = judged.environment
    if environment.kind == "file":
        return environment.packages[0].distribution.metadata.platform
    return environment.platform


def _worth_comparing(old: ToJudge, new: ToJudge) -> Fleet:
    """Return the cards to compare on: of a vendor with code, and Jetsons only for Arm."""
    packages = [each.distribution for side in (old, new) for each in side.environment.packages]
    with_code = [each.code for each in packages if each.code.exists or each.code.compilers]
    vendors = {vendor for code in with_code for vendor in code.vendors} or {"nvidia"}
    platforms = {old.environment.platform, *(each.metadata.platform for each in packages)}
    columns = (each for vendor in vendors for at in platforms for each in generations(vendor, at))
    archs = {arch for each in columns for arch in each.archs}
    return [card for card in old.fleet if card.gpu.arch in archs]


def _paired(old: list[ToJudge], new: list[ToJudge]) -> Iterator[tuple[ToJudge, ToJudge]]:
    """Pair old with new. What is gone is paired with nothing, and so loses its cards."""
    if len(old) == len(new) == 1:
        yield old[0], new[0]
        return
    before, after = _by_key(old), _by_key(new)
    if not before.keys() & after.keys():
        raise UsageError(
            "the two have no environment or package in common; "
            "name one file on each side, or choose with --environment"
        )
    pairs = []
    for key in {**before, **after}:
        pair = (
            before.get(key) or _nothing_like(after[key]),
            after.get(key) or _nothing_like(before[key]),
        )
        is_for_cpus = all(map(_has_nothing_to_judge, pair))
        if pair not in pairs and not is_for_cpus:
            pairs.append(pair)
    yield from pairs


def _has_nothing_to_judge(judged: ToJudge) -> bool:
    environment = judged.environment
    is_empty = not environment.packages and not environment.is_in_a_tree
    return environment.is_for_cpus or is_empty


def _by_key(judged: list[ToJudge]) -> dict[tuple[object, ...], ToJudge]:
    found: dict[tuple[object, ...], ToJudge] = {}
    for each in judged:
        for key in _keys_of(each):
            if found.setdefault(key, each) is not each:
                both = f"{found[key].environment.path} and {each.environment.path}"
                raise UsageError(f"{both} are builds of one package; name one of them")
    return found


def _keys_of(judged: ToJudge) -> list[tuple[object, ...]]:
    environment = judged.environment
    if not environment.is_a_single_file:
        return [(label, *judged.fleet) for label in (environment.label, *environment.alike)]
    said = environment.packages[0].distribution.metadata
    return [(canonical_name(said.name), said.platform, said.python, local_part(said.version))]


def _nothing_like(other: ToJudge) -> ToJudge:
    label, platform = other.environment.label, other.environment.platform
    return ToJudge(Environment((), "project", label=label, platform=platform), other.fleet)


@click.command()
@click.argument("paths", nargs=-1, metavar="OLD [NEW]")
@options.gpu
@options.driver
@options.fleet
@options.single_option("--to-driver", metavar="VERSION", help="The driver that the machines get.")
@options.platform
@options.for_projects
@click.option("--strict", is_flag=True, help="Also fail if a card is worse off, or may be.")
@options.markdown
@options.json
def diff(
    paths: tuple[str, ...],
    gpus: tuple[str, ...],
    driver: str | None,
    fleet: str | None,
    to_driver: str | None,
    platform: str | None,
    python: str | None,
    strict: bool,
    markdown: bool,
    as_json: bool,
    **for_projects: Any,
) -> int:
    """Show which cards an upgrade of a package, a lock file or a driver gains or loses."""

    if markdown and as_json:
        raise UsageError("give either --markdown or --json")
    project_options = ProjectOptions(parse_python(python) if python else "", **for_projects)
    comparisons = compare_inputs(
        paths,
        gpus,
        driver,
        fleet_file=fleet,
        platform=platform,
        to_driver=to_driver,
        project_options=project_options,
    )
    if as_json:
        show_json(diff_json(comparisons))
    else:
        style = style_of(markdown=markdown)
        if any(each.before.is_in_a_tree for each in comparisons):
            show_changes_of_tree(comparisons, style)
        else:
            for each in comparisons:
                show_comparison(each, style)
        show(closing_sentence(comparisons))
    return 0 if all(each.passes(strict=strict) for each in comparisons) else EXIT_NO


COMMANDS = [diff]
