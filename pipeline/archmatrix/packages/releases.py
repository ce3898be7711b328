"""What a profile, or a package's own metadata, says about one release."""

from functools import cache

from archmatrix.model.builds import Build
from archmatrix.model.distributions import Metadata
from archmatrix.model.versions import release_of, satisfies
from archmatrix.packages.profiles import Caveat, profile_of


def pythons_of_release(metadata: Metadata) -> tuple[str, ...]:
    """Those that it has wheels for, as far as that is known without its index. Oldest first."""
    if metadata.installer != "pip":  # conda wants the build string, which cannot be guessed
        return ()
    by_classifiers = (
        f"py{version.replace('.', '')}"
        for version in metadata.python_classifiers
        if satisfies(f"{version}.99", metadata.requires_python)
    )
    return _by_profile(metadata.name, release_of(metadata.version)) or tuple(by_classifiers)


@cache
def _by_profile(name: str, release: str) -> tuple[str, ...]:
    for versions, (first, last) in profile_of(name).pythons.items():
        if satisfies(release, versions):
            return tuple(f"py3{minor}" for minor in range(first, last + 1))
    return ()


def loaded_at_run_time(metadata: Metadata) -> list[str]:
    by_versions = profile_of(metadata.name).loads.get(metadata.platform.partition("-")[0], {})
    fitting = (
        names for versions, names in by_versions.items() if satisfies(metadata.version, versions)
    )
    return [name for names in fitting for name in names]


def toolkit_extras_of(metadata: Metadata) -> tuple[str, ...]:
    """Those of its profile that this release has."""
    markers = " ".join(metadata.requires or ()).replace("'", '"')
    return tuple(
        e for e in profile_of(metadata.name).toolkit_extras if f'extra == "{e}"' in markers
    )


def caveats_of(build: Build, channel: str = "") -> list[Caveat]:
    return [
        caveat
        for caveat in profile_of(build.name).caveats
        if satisfies(build.release, caveat.versions)
        and caveat.channel in ("", channel)
        and build.platform.startswith(caveat.system)
    ]
