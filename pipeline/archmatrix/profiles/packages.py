"""What is known about single packages, from the files named profile.toml in this folder."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.files import read_facts
from archmatrix.model.builds import Build
from archmatrix.model.distributions import Installer, Metadata
from archmatrix.model.versions import canonical_name, release_of, satisfies


class Caveat(Struct, frozen=True, forbid_unknown_fields=True):
    """What some builds need in order to be installed and imported today."""

    versions: str = ""
    channel: str = ""
    system: str = ""
    """These three say which builds. One that is left out holds for all."""
    bound: str = ""
    """A requirement to add to the install command."""
    needs_default_index: bool = False
    warning: str = ""
    debian: str = ""
    """The newest Debian on which they load, for an image."""


class Elsewhere(Struct, frozen=True, forbid_unknown_fields=True):
    """Where builds are to be had that no scanned source has."""

    platform: str
    archs: str
    """A regular expression for the GPUs that they are for."""
    where: str


class Abi(Struct, frozen=True, forbid_unknown_fields=True):
    """How extensions depend on one build of a framework. The first three are patterns."""

    libraries: str = ""
    """The starts of the file names of its libraries."""
    symbols: str = ""
    """The starts of the symbols that those export."""
    label: str = ""
    """How an extension's file name tells the release, in the groups `major` and `minor`."""
    cxx11_by_version: dict[str, bool] = {}
    """Whether its wheels use the C++11 ABI of libstdc++, where all of a release's agree."""


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """A package without an entry gets the defaults."""

    name: str = ""
    title: str = ""
    """Its name in reports."""
    other_names: tuple[str, ...] = ()
    """What other installers call it."""
    kernels_in: str = ""
    """The package that holds its kernels where it is split in two."""
    is_framework: bool = False
    """Other packages are built against it, and its toolkit is that of the environment."""
    companions: tuple[str, ...] = ()
    """Packages that are released with it, and must be built with the same toolkit."""
    stable_abi_from: str = ""
    """From this release a companion works with every later framework, and may not name it."""
    any_minor_from: str = ""
    """From this release a companion needs only the major version of its framework's toolkit."""
    toolkit_extras: tuple[str, ...] = ()
    """The extras without which it brings no CUDA libraries."""
    used_through: str = ""
    """The package that people import, which has the same version and has to be asked for too."""
    project: str = ""
    """Set if it is a part of a project whose name its own does not show."""
    is_installed_by_others: bool = False
    """Nobody asks for it, as the package that people use pins it."""
    uses_cudnn: bool = False
    """It loads the cuDNN that is installed, even if it does not require one."""
    arch_flags_in: tuple[str, ...] = ()
    """The libraries that hold its architecture list as text."""
    arch_flags_from: str = "0"
    """The first release that has such a list."""
    compiles_at_run_time: str = ""
    """Which kernels it compiles on the user's machine, as words for a finding."""
    compiler: str = ""
    """What it compiles them with, if that is not NVRTC or hipRTC."""
    min_capability: int = 0
    """Its source code, or its compiler, supports no NVIDIA card below this: 70 for 7.0."""
    needs_exact_toolkit: str = ""
    """The versions of it that load no library but the one for exactly their framework's toolkit."""
    is_an_extension: bool = False
    """It is built against the main framework, and has source code from which to rebuild it."""
    loads: dict[str, dict[str, tuple[str, ...]]] = {}
    """By system and then versions, the libraries that its wheels open without linking them.

    Each is a file's name, or a product such as cublas, whose file goes by the toolkit.
    """
    finds_wheels: str = ""
    """The versions of it that look for libraries in NVIDIA's wheels before anywhere else."""
    optional_files: tuple[str, ...] = ()
    """The starts of the names of modules that it imports only for a feature that it can lack."""
    marks_cuda_by_platform: bool = False
    """All its wheels share one METADATA, and one that requires no CUDA there is CPU-only."""
    scanned_by_default: dict[Installer, tuple[str, ...]] = {}
    """What a source is searched for when it names no packages."""
    arch_variables: dict[str, str] = {}
    """By vendor, the variable that says which GPUs it and its extensions are rebuilt for."""
    toolkit_package: str = ""
    """A conda package of its own whose version is the toolkit's."""
    variant_package: str = ""
    """A conda package of its own whose build string says `cpu` or `cuda`."""
    extra_channels: dict[str, str] = {}
    """For a conda channel of its own, the channel that holds its dependencies."""
    pythons: dict[str, tuple[int, int]] = {}
    """The first and last Python 3.x that has wheels. The first versions that fit decide."""
    caveats: tuple[Caveat, ...] = ()
    elsewhere: tuple[Elsewhere, ...] = ()
    abi: Abi = Abi()
    index_packages: dict[str, dict[str, str]] = {}
    """By toolkit and then versions, a package that it requires and only its own index has."""
    whole_index_from: dict[str, str] = {}
    """By toolkit, the release from which it requires more of its own index than can be named."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.other_names

    @property
    def parts(self) -> tuple[str, ...]:
        """Its names, and that of the package with its kernels."""
        return (*self.names, self.kernels_in) if self.kernels_in else self.names


@cache
def profiles() -> tuple[Profile, ...]:
    paths = sorted(Path(__file__).parent.rglob("profile.toml"))
    return tuple(
        replace(profile, name=name)
        for path in paths
        for name, profile in read_facts(dict[str, Profile], path).items()
    )


@cache
def profile_of(name: str) -> Profile:
    wanted = canonical_name(name)
    for profile in profiles():
        if wanted in profile.names:
            return profile
        if fnmatchcase(wanted, profile.name):
            return replace(profile, name=wanted)
    return Profile(wanted)


@cache
def whole_of(name: str) -> Profile:
    """Return its profile. The kernels of a split package count as that package."""
    wanted = canonical_name(name)
    return next((each for each in profiles() if wanted == each.kernels_in), profile_of(name))


@cache
def framework_of(companion: str) -> Profile | None:
    return next((each for each in profiles() if canonical_name(companion) in each.companions), None)


def main_framework() -> Profile:
    """The package that a question is about when it names none."""
    return next(each for each in profiles() if each.is_framework)


@cache
def has_profile(name: str) -> bool:
    """Tell whether a package has a profile, which only GPU packages do."""
    profile = whole_of(name)
    return framework_of(name) is not None or profile != Profile(profile.name)


def has_labelled_builds(name: str) -> bool:
    """Whether one release of it comes as several, such as 2.8.0+cpu and 2.8.0+cu128."""
    return (framework_of(name) or profile_of(name)).is_framework


def is_scanned_first(name: str) -> bool:
    """Tell whether it is the main framework or a companion, which a budget takes first."""
    return (framework_of(name) or whole_of(name)) == main_framework()


def default_packages(installer: Installer) -> tuple[str, ...]:
    return tuple(name for each in profiles() for name in each.scanned_by_default.get(installer, ()))


def title_of(name: str) -> str:
    return profile_of(name).title or name


def related_names(names: Iterable[str]) -> set[str]:
    """Every name of these packages, and of those that are installed together with them."""
    found = [framework_of(name) or profile_of(name) for name in names]
    return {name for profile in found for name in (*profile.names, *profile.companions)}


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


def finds_wheels(metadata: Metadata) -> bool:
    versions = profile_of(metadata.name).finds_wheels
    return bool(versions) and satisfies(metadata.version, versions)


def is_optional_file(package: str, file_name: str) -> bool:
    return file_name.startswith(profile_of(package).optional_files)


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


# cupy-cuda12x, faiss-gpu-cu12, cupy-rocm-7-0, cupy-core
_FLAVOUR = re.compile(r"(-(gpu|core|cuda([0-9]+x?)?|cu[0-9]+|rocm[0-9]*(-[0-9]+)*))+$")
_LIBRARY_OR_BINDING = re.compile(r"^(lib|py-)(?=[a-z]{3})")  # libfaiss, py-xgboost


@cache
def common_name(name: str) -> str:
    """The package's own name if it has no shorter one."""
    profile = profile_of(name)
    if profile.is_installed_by_others or whole_of(name) != profile:
        return profile.name
    return profile.used_through or _LIBRARY_OR_BINDING.sub("", _FLAVOUR.sub("", profile.name))


@cache
def project_of(name: str) -> str:
    """Return the name that people use: torch for torch, pytorch and libtorch."""
    return profile_of(name).project or common_name(whole_of(name).name)
