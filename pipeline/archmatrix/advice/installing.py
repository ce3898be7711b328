"""What has to be installed for one option, and the command that does it."""

from collections.abc import Iterable

from archmatrix.advice.catalogue import Company
from archmatrix.common.text import command_line
from archmatrix.model.distributions import Cudnn, Distribution
from archmatrix.model.installs import Install
from archmatrix.model.machines import Gpu
from archmatrix.model.rows import Row, Summary
from archmatrix.packages.built_with import cudnn_of
from archmatrix.packages.profiles import profile_of
from archmatrix.packages.releases import caveats_of, toolkit_extras_of
from archmatrix.rules.findings import cudnn_pin
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.wheels.needs import needs_anywhere


def install_of(
    row: Row,
    company: Company,
    summary: Summary,
    gpus: Iterable[Gpu] = (),
    extras: Iterable[str] = (),
) -> Install:
    source = summary.source(row.build.source)
    # An installed framework of the same release would be kept, whatever it was built for.
    frameworks = [each.build for each in company.pinned if profile_of(each.build.name).is_framework]
    builds = row.build, *frameworks, *company.companions
    caveats = [caveat for build in builds for caveat in caveats_of(build, source.home)]
    bounds = [caveat.bound for caveat in caveats]
    if face := profile_of(row.build.name).used_through:
        bounds.append(f"{face}=={row.build.version}")
    bounds += [cudnn_bound(row, company, gpu.target) for gpu in gpus]
    looks_for_a_driver = any(need.name == "__cuda" for need in row.distribution.needs)
    return Install(
        builds,
        source,
        tuple(dict.fromkeys(filter(None, bounds))),
        any(caveat.needs_default_index for caveat in caveats),
        "{}.{}".format(*row.toolkit.oldest) if looks_for_a_driver and row.toolkit else "",
        tuple(sorted({*extras, *toolkit_extras_of(row.distribution.metadata)})),
    )


def cudnn_bound(row: Row, company: Company, arch: str) -> str:
    """It comes last in a command, so that the page can add it for the chosen card."""
    bounds = (cudnn_pin(_cudnn(each.distribution), arch) for each in (row, *company.pinned))
    return next(filter(None, bounds), "")


def _cudnn(package: Distribution) -> Cudnn | None:
    said = package.metadata
    if package.cudnn or not toolkit_extras_of(said):
        return package.cudnn
    return cudnn_of(said, tuple(needs_anywhere(said.requires or ())))


def command_of(install: Install) -> str:
    return command_line(kind_of(install.build.installer).install_words(install))
