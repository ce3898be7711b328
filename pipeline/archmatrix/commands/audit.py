"""The command `audit`: does a built package have the targets that it was meant to have?"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from archmatrix.advice.audit import audit_targets
from archmatrix.advice.sizes import own_code_sets, smallest_list, target_costs, waste_in
from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO, EXIT_USAGE, answer_each
from archmatrix.common.errors import UsageError, naming
from archmatrix.common.files import Where
from archmatrix.common.text import listed, parse_size
from archmatrix.hardware.arch_lists import parse_build_list
from archmatrix.hardware.fleet_files import PYPROJECT, archs_in, waivers_in
from archmatrix.hardware.machines import named_machines
from archmatrix.inputs.files import Measured, measure_path, with_their_holders
from archmatrix.model.distributions import Distribution
from archmatrix.model.findings import Finding, failure
from archmatrix.model.targets import sort_targets
from archmatrix.model.toolkits import Toolkit, parse_toolkit
from archmatrix.model.versions import canonical_name
from archmatrix.profiles.packages import main_framework, whole_of
from archmatrix.text.audits import Audit, audits_json, show_audit
from archmatrix.text.terminal import show, show_json, style_of

_OF_CMAKE = "CUDAARCHS"
_WORST_FIRST = ("fails", "warns", "notes")


@dataclass(frozen=True, slots=True)
class Auditor:
    """Audits measured packages, with the options of `audit` as the user typed them."""

    archs: str | None
    cuda: str | None
    gpus: Sequence[str]
    max_size: str | None
    strict: bool

    def audit(self, every: list[Measured]) -> list[Audit]:
        return list(map(self._audit, with_their_holders(every)))

    def _audit(self, measured: Measured) -> Audit:
        package = measured.distribution
        wanted, origin = self._list_for(package)
        code_sets = own_code_sets(package, measured.libraries)
        # A waiver names a loose library by its file.
        name = package.name or canonical_name(Path(measured.path).name)
        waivers = [each for each in waivers_in(Path()) if each.package in whole_of(name).parts]
        findings = [
            *audit_targets(package, wanted, waivers),
            *self._too_large(Path(measured.path).expanduser()),
            *waste_in(package, code_sets),
        ]
        findings.sort(key=lambda each: _WORST_FIRST.index(each.severity))
        refused = _WORST_FIRST[: 2 if self.strict else 1]
        gpus = [gpu for machine in named_machines(self.gpus, None) for gpu in machine.gpus]
        return Audit(
            measured.path,
            passes=not any(each.severity in refused for each in findings),
            archs=wanted,
            origin=origin,
            costs=target_costs(package, code_sets),
            findings=findings,
            smallest=smallest_list(package, code_sets, gpus) if gpus and code_sets else None,
        )

    def _list_for(self, package: Distribution) -> tuple[tuple[str, ...], str]:
        """Return the list that a package is held to, and where that comes from."""
        measured = package.code.built_with
        toolkit = measured if measured and measured.is_exact else package.toolkit
        toolkit = parse_toolkit(self.cuda) if self.cuda else toolkit
        if self.archs is not None:
            return parse_build_list(self.archs, toolkit), "--archs"
        if written := archs_in(Path()):
            with naming(PYPROJECT):
                return parse_build_list(written, toolkit), str(PYPROJECT)
        if variables := _variables_for(package):
            lists = (_list_in(variable, toolkit) for variable in variables)
            return sort_targets(name for each in lists for name in each), listed(variables)
        flags = package.code.arch_flags
        return flags, "the package's own claim" if flags else ""

    def _too_large(self, path: Path) -> list[Finding]:
        if not self.max_size:
            return []
        files = (each for each in path.rglob("*") if each.is_file() and not each.is_symlink())
        size = sum(each.stat().st_size for each in (files if path.is_dir() else [path]))
        limit = parse_size(self.max_size)
        message = f"it has {size:,} bytes, and --max-size allows {limit:,}"
        return [failure("too-large", message)] if size > limit else []


def measure_whole(path: Where) -> list[Measured]:
    return measure_path(path, every_binary=True)


def _variables_for(package: Distribution) -> list[str]:
    """Return the first variable that is set for each vendor that the package has code for."""
    variables = main_framework().arch_variables
    by_vendor = {"nvidia": [variables["nvidia"], _OF_CMAKE], "amd": [variables["amd"]]}
    found = {
        vendor: name
        for vendor, names in by_vendor.items()
        for name in reversed(names)
        if os.environ.get(name, "").strip()
    }
    # Where only the other vendor's is set, the build has gone to the wrong vendor.
    return [found[each] for each in package.code.vendors if each in found] or [*found.values()]


def _list_in(variable: str, toolkit: Toolkit) -> tuple[str, ...]:
    with naming(variable):
        return parse_build_list(os.environ[variable], toolkit, is_cmake=variable == _OF_CMAKE)


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.single_option("--archs", metavar="LIST", help="The targets that it was meant to have.")
@options.single_option("--cuda", metavar="VERSION", help="Its toolkit, for `all` and `all-major`.")
@click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="GPU",
    help="Print the smallest list for these. Repeatable.",
)
@options.single_option("--max-size", metavar="SIZE", help="Fail above this size, such as 300MB.")
@click.option("--strict", is_flag=True, help="Fail after a warning too.")
@options.markdown
@options.json
def audit(
    paths: tuple[str, ...],
    archs: str | None,
    cuda: str | None,
    gpus: tuple[str, ...],
    max_size: str | None,
    strict: bool,
    markdown: bool,
    as_json: bool,
) -> int:
    """Hold built packages to the list of architectures that they were meant to have."""
    if markdown and as_json:
        raise UsageError("give either --markdown or --json")
    measured, all_read = answer_each(paths, measure_whole)
    audits = Auditor(archs, cuda, gpus, max_size, strict).audit(measured)
    if as_json:
        show_json(audits_json(audits))
    else:
        for position, each in enumerate(audits):
            if position:
                show()
            show_audit(each, style_of(markdown=markdown))
    if not all_read:
        return EXIT_USAGE
    return 0 if all(each.passes for each in audits) else EXIT_NO


COMMANDS = [audit]
