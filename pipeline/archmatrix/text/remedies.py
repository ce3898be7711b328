"""The words for each remedy, and the commands that carry one out in an installed environment."""

from collections.abc import Iterator, Sequence

from archmatrix.common.text import command_line, listed, quote, suggestion
from archmatrix.hardware.arch_lists import build_variable
from archmatrix.model import remedies as remedy_types
from archmatrix.model.environments import Environment, Installation, OnDisk, Package
from archmatrix.model.machines import Gpu, names_of_cards
from archmatrix.model.pythons import python_title
from archmatrix.model.remedies import Install, Remedy
from archmatrix.profiles.packages import framework_of, has_labelled_builds, main_framework, whole_of
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.wheels.kind import index_url

_SCAN_MORE = (
    "To try another release, run `archmatrix check {name}==VERSION`; to scan them all, "
    "`archmatrix table --package {name}`."
)
_PHRASES = {
    "newer_driver": "update the driver to R{branch} or newer",
    "older_driver": "go back to driver R{branch}",
    "python": "use Python {python}",
    "source": "look in {source}",
    "release": "take another release",
    "both": "{first} and {second}",
    "first_change": "Nothing fits until you {change}: then {title} runs.",
    "other_change": "Or {change}: then {title} runs.",
    "several": "No one change is enough; {title} runs with the right driver, Python and source.",
    "elsewhere": "No known build of {name} runs on {gpus}. {where}.",
    "other_platform": "No build of {name} is known for {platform}; there are some for {others}.",
    "no_code": "No build of {name} in its sources runs on {gpus}; it has to be built from source.",
    "not_all_scanned": "No known build of {name} runs on {gpus}, but {scanned} so far. "
    + _SCAN_MORE,
    "scan_more": _SCAN_MORE,
    "unsupported": "{name} supports no card below sm_{lowest}, so rebuilding it would not help.",
    "apart": "No one build of {name} runs on {gpus}, so install several.",
    "only_by_jit": "One build serves all of these only by JIT. Apart, they can have native code:",
    "with_framework": "Ask for {framework} instead: its declared builds come with a {name} too.",
    "also_elsewhere": "{where}.",
    "not_scanned": "No build of {wanted} has been scanned; {title} runs.",
    "passed_over": "{title} was passed over: {reason}.",
    "no_python": "no build of it for Python {python} is known",
    "unscanned": "{name} {release} has not been scanned yet, and may run too.",
    "partial": "Not all of {name} has been scanned in {sources}, so there may be more.",
}
_GENERAL_ADVICE = {
    "other-platform": "build it for the machine's platform, or name another with --platform",
    "other-python": "install it again, or rebuild it, with this environment's Python",
    "newer-compiler": "install a release of it whose compiler supports this GPU",
    "other-toolkit": "install a release of it for a toolkit that supports this GPU",
    "matching-release": "install a release of it that was built for the packages beside it",
    "build-for-your-cuda": "install a build of it for the CUDA version that you already have",
    "reinstall-if-damaged": "if one of its files is damaged or absent, install the package again",
    "rocm-sdk": "install rocm[libraries,device-all] from the ROCm build's index, not from PyPI",
    "unset-variable": "unset that variable, and check again",
    "container-requirement": "update the driver, or set NVIDIA_DISABLE_REQUIRE=1 in the container",
    "container-driver": "take that folder out of LD_LIBRARY_PATH in the image",
    "container-compat": "update the driver to that version, or take cuda-compat out of the image",
    "name-the-gpu": "add a feature such as gpu_cc:8.0 to those nodes, if only in the fleet's file",
    "hide-integrated": "hide the integrated GPU: set HIP_VISIBLE_DEVICES to your card's number",
    "own-files": "no installer put it there, so rebuild it or copy another build into its place",
    "new-environment": "create the environment again",
    "other-environment": "if this is the wrong environment, name yours with --env",
}
_REINSTALL = "pip install --force-reinstall --no-deps"


def phrase(key: str, /, **values: object) -> str:
    return _PHRASES[key].format(**values)


def _scanned_so_far(releases: Sequence[str]) -> str:
    if len(releases) == 1:
        return f"only one of its releases ({releases[0]}) has been scanned"
    return f"{f'only {len(releases):,}' if releases else 'none'} of its releases have been scanned"


def command_of(install: Install) -> str:
    return command_line(kind_of(install.build.installer).install_words(install))


def query_remedy_sentence(remedy: Remedy) -> str:
    """Word a remedy that needs no environment to be understood."""
    match remedy:
        case remedy_types.ChangeQuery():
            opening = "other_change" if remedy.is_alternative else "first_change"
            return phrase(opening, change=_change_of_query(remedy), title=remedy.then_runs)
        case remedy_types.ChangeSeveral(title):
            return phrase("several", title=title)
        case remedy_types.SplitFleet(name):
            return phrase("apart", name=name, gpus=names_of_cards(remedy.cards))
        case remedy_types.UseOtherPatch(wanted, title):
            return phrase("not_scanned", wanted=wanted, title=title)
        case remedy_types.AskForFramework(name, framework):
            return phrase("with_framework", name=name, framework=framework)
        case remedy_types.LookElsewhere(name, gpus, where):
            kind = "also_elsewhere" if remedy.is_alternative else "elsewhere"
            return phrase(kind, name=name, gpus=_labels(gpus), where=where)
        case remedy_types.OnlyOtherPlatforms(name, platform, others):
            return phrase("other_platform", name=name, platform=platform, others=listed(others))
        case remedy_types.UnknownPackage(name, known):
            check = f"to examine it now, run `archmatrix check {name}`."
            return f"No package {name!r} is known; {suggestion(name, known, check)}"
        case remedy_types.UnsupportedCard(name, lowest):
            return phrase("unsupported", name=name, lowest=lowest)
        case remedy_types.NoKnownBuild(name, gpus, scanned, is_complete):
            kind = "no_code" if is_complete else "not_all_scanned"
            return phrase(kind, name=name, gpus=_labels(gpus), scanned=_scanned_so_far(scanned))
    raise TypeError(f"{type(remedy).__name__} has no sentence")


def _labels(gpus: Sequence[Gpu]) -> str:
    return listed(gpu.label for gpu in gpus)


def _change_of_driver(change: remedy_types.ChangeDriver) -> str:
    return phrase("newer_driver" if change.is_newer else "older_driver", branch=change.branch)


def _change_of_query(change: remedy_types.ChangeQuery) -> str:
    parts = [
        _change_of_driver(change.driver) if change.driver else "",
        phrase("python", python=python_title(change.python)) if change.python else "",
        phrase("source", source=change.source) if change.source else "",
        phrase("release") if change.any_release else "",
    ]
    return " and ".join(filter(None, parts))


def remedy_lines(remedy: Remedy, package: Package | None, environment: Environment) -> list[str]:
    """Word a remedy. For an installed environment, indented commands follow the sentence."""
    words = _imperative(remedy, package)
    if words is None:
        return [query_remedy_sentence(remedy)]
    if remedy.cards:
        words = f"for {names_of_cards(remedy.cards)}, {words}"
    words = f"Or {words}." if remedy.is_alternative else f"{words[0].upper()}{words[1:]}."
    if not (package and package.on_disk and environment.installation):
        return [words]
    commands = _InstallerCommands(package, package.on_disk, environment.installation).of(remedy)
    return [words, *(f"  {command}" for command in commands)]


def _imperative(remedy: Remedy, package: Package | None) -> str | None:
    name = whole_of(package.name).name if package else ""
    match remedy:
        case remedy_types.ChangeDriver():
            return _change_of_driver(remedy)
        case remedy_types.UseBuild():
            return _use(remedy)
        case remedy_types.Rebuild(archs):
            return f"build {name} from source, with {_arch_setting(archs)}"
        case remedy_types.UseMatchingWheel(framework):
            return f"install a build of {name} for {framework.in_words()}"
        case remedy_types.Reinstall():
            return "install it again"
        case remedy_types.Lock(command):
            return f"run `{command}`, and check and install that lock"
        case remedy_types.RemoveCompanion(framework):
            return (
                f"take {name} from the same index as {framework}, or remove it, "
                "as no matching build is known to run here"
            )
        case remedy_types.InstallLibraries(()):
            return "install the toolkit that has it, or put its folder on the library path"
        case remedy_types.InstallLibraries(wheels, True):
            return f"install {listed(wheels)}"
        case remedy_types.ExtendLibraryPath(folders):
            return f"put {listed(folders)} on the library path"
        case remedy_types.InstallLibraries(wheels):
            return f"install {listed(wheels)}, and put that wheel's folder on the library path"
        case remedy_types.AddExtras(extras):
            return f"install {name}[{','.join(extras)}] from the index that {name} came from"
        case remedy_types.ChangeToolkit(libraries):
            other = f"install a {main_framework().name} with another toolkit"
            return f"{other}, so that {name} loads {' or '.join(libraries)}"
        case remedy_types.GeneralAdvice(kind):
            return _GENERAL_ADVICE[kind]
    return None


def _use(remedy: remedy_types.UseBuild) -> str:
    install = remedy.install
    if install.build.installer == "conda":
        pins = ["=".join(build.package.rsplit("-", 2)) for build in install.builds]
        place = install.source.home or install.source.name
    else:
        pins = [f"{build.name}=={build.version}" for build in install.builds]
        place = index_url(install.build, install.source) or "PyPI"
    words = f"use {listed(pins)} from {place}"
    if remedy.driver:
        words = f"{_change_of_driver(remedy.driver)} and {words}"
    if install.bounds:
        words += f", with {listed(install.bounds)}"
    if remedy.evidence != "scanned":
        words += f" [{remedy.evidence}]"
    if need := remedy.unscanned_framework:
        words += f". That brings {need.name}{need.constraint}, which has not been scanned"
    if remedy.unmatched:
        names = listed(package.name for package in remedy.unmatched)
        words += f". Your {names} will not match that, and must be replaced or removed"
    return words


def _arch_setting(archs: Sequence[str]) -> str:
    variable, value = build_variable(archs)
    return f'{variable}="{value}"'


class _InstallerCommands:
    """Each acts on the examined environment, whichever one is active."""

    def __init__(self, package: Package, on_disk: OnDisk, installation: Installation) -> None:
        self._package, self._on_disk, self._installation = package, on_disk, installation

    def of(self, remedy: Remedy) -> Iterator[str]:
        package, by_conda = self._package.distribution, self._on_disk.installed_by == "conda"
        match remedy:
            case remedy_types.UseBuild():
                yield from self._uninstall(remedy.remove_first)
                command = command_of(remedy.install)
                is_same_version = remedy.install.build.version == package.version
                if is_same_version and not has_labelled_builds(package.name):  # pip would skip it
                    command = command.replace("pip install", _REINSTALL, 1)
                yield self._aimed(command)
                companions = [each for each in remedy.unmatched if framework_of(each.name)]
                yield from self._uninstall(companions)
            case remedy_types.Rebuild(archs):
                yield from self._rebuild(archs)
            case remedy_types.Reinstall():
                verb = "conda install --force-reinstall" if by_conda else _REINSTALL
                yield self._aimed(f"{verb} {quote(f'{package.name}=={package.version}')}")
            case remedy_types.RemoveCompanion():
                yield from self._uninstall([self._package])
            case remedy_types.AddExtras(extras):
                wanted = f"{package.name}[{','.join(extras)}]=={package.version}"
                yield self._aimed(f"pip install {quote(wanted)} --index-url <URL of that index>")
            case remedy_types.InstallLibraries(wheels) if wheels:
                yield self._aimed(f"pip install {command_line(wheels)}")

    def _rebuild(self, archs: Sequence[str]) -> Iterator[str]:
        package, on_disk = self._package.distribution, self._on_disk
        if on_disk.installed_by not in ("pip", "uv") or whole_of(package.name).is_framework:
            return
        from_sdist = "--no-binary", package.name, f"{package.name}=={package.release}"
        what = ("-e", str(on_disk.location)) if on_disk.editable else from_sdist
        command = f"{_REINSTALL} --no-cache-dir --no-build-isolation {command_line(what)}"
        yield f"{_arch_setting(archs)} {self._aimed(command)}"

    def _uninstall(self, packages: Sequence[Package]) -> Iterator[str]:
        by_conda = [e for e in packages if e.on_disk and e.on_disk.installed_by == "conda"]
        by_pip = [each for each in packages if each not in by_conda]
        for verb, some in ("conda remove", by_conda), ("pip uninstall", by_pip):
            if some:
                yield self._aimed(f"{verb} {command_line(each.name for each in some)}")

    def _aimed(self, command: str) -> str:
        if not command.startswith("pip"):
            return f"{command} --prefix {quote(str(self._installation.prefix))}"
        python = quote(str(self._installation.interpreter or "python"))
        if self._on_disk.installed_by == "uv":
            return f"uv {command} --python {python}"
        return f"{python} -m {command}"
