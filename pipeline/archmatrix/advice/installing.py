"""What has to be installed for one option, and the command that does it."""

from collections.abc import Iterable

from archmatrix.advice.catalogue import Company
from archmatrix.common.text import command_line
from archmatrix.model.installs import Install
from archmatrix.model.machines import Gpu
from archmatrix.model.rows import Row, Summary
from archmatrix.packages.profiles import profile_of
from archmatrix.packages.releases import caveats_of
from archmatrix.rules.findings import cudnn_pin
from archmatrix.sources.kinds import kind_of


def install_of(row: Row, company: Company, summary: Summary, gpus: Iterable[Gpu] = ()) -> Install:
    source = summary.source(row.build.source)
    # An installed framework of the same release would be kept, whatever it was built for.
    frameworks = [each.build for each in company.pinned if profile_of(each.build.name).is_framework]
    builds = row.build, *frameworks, *company.companions
    caveats = [caveat for build in builds for caveat in caveats_of(build, source.home)]
    bounds = [caveat.bound for caveat in caveats]
    bounds += [cudnn_bound(row, company, gpu.target) for gpu in gpus]
    looks_for_a_driver = any(need.name == "__cuda" for need in row.distribution.needs)
    return Install(
        builds,
        source,
        tuple(dict.fromkeys(filter(None, bounds))),
        any(caveat.needs_default_index for caveat in caveats),
        "{}.{}".format(*row.toolkit.oldest) if looks_for_a_driver and row.toolkit else "",
    )


def cudnn_bound(row: Row, company: Company, arch: str) -> str:
    """It comes last in a command, so that the page can add it for the chosen card."""
    bounds = (cudnn_pin(each.distribution.cudnn, arch) for each in (row, *company.pinned))
    return next(filter(None, bounds), "")


def command_of(install: Install) -> str:
    return command_line(kind_of(install.build.installer).install_words(install))
