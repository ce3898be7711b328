"""The way out of a problem in an environment. A line that starts with spaces is a command.

Following one must end the problem, so none names a build that is installed already.
"""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.mends import Replacement, replacements
from archmatrix.advice.ranking import Advice, Wish
from archmatrix.common.text import command_line, listed, quote
from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Fleet, gpus_of, without_drivers
from archmatrix.model.pythons import parse_python
from archmatrix.model.specs import Spec
from archmatrix.model.toolkits import Toolkit, toolkit_in
from archmatrix.model.verdicts import Assessment
from archmatrix.packages.profiles import framework_of, main_framework, profile_of, related_names
from archmatrix.packages.pytorch.declared import DECLARER
from archmatrix.packages.vendors import VENDORS, is_vendor_package
from archmatrix.questions.doctor.examination import Examination, Examined
from archmatrix.questions.stored import stored_summary
from archmatrix.rules.arch_lists import build_variable
from archmatrix.rules.assess import assess

_NEW_DRIVER = "Install the driver named above."
_REINSTALL = "pip install --force-reinstall --no-deps"
_Lines = tuple[str, ...]


class Remedies:
    def __init__(self, examination: Examination, folder: str | None) -> None:
        self._examination, self._folder = examination, folder
        self._environment = environment = examination.environment
        self._python = parse_python(environment.python) if environment.python else ""

    @cached_property
    def _catalogue(self) -> Catalogue:
        names = [main_framework().name, *(each.name for each in self._examination.gpu_packages)]
        return Catalogue(stored_summary(self._folder, related_names(names)))

    def for_failure(self, each: Examined, failure: Assessment) -> _Lines:
        fleet = self._examination.fleet
        ids = {finding.id for finding in failure.findings}
        if "not-examined" in ids:
            return ("If the file is damaged, reinstall the package.",)
        if "wrong-platform" in ids:
            return ("Create the environment on the machine that has this GPU.",)
        if "dropped-by-driver" in ids:  # what else is needed does not depend on that driver
            fleet = without_drivers(fleet)
            runs_then = assess([each.distribution], *fleet)[0].runs
            return _NEW_DRIVER, *(() if runs_then else self._other_code(each, fleet))
        if failure.answer == "old-driver":
            return _NEW_DRIVER, *self._another_build(each, fleet, "Or install")
        if "runtime-compiler" in ids and failure.answer == "unknown":
            better = self._another_build(each, fleet, "Install")
            return better or ("Install a release of it whose compiler supports this GPU.",)
        return self._other_code(each, fleet)

    def _other_code(self, each: Examined, fleet: Fleet) -> _Lines:
        if framework_of(each.name) and self._examination.framework and not each.package.editable:
            return self.for_mismatch(each)
        if each.distribution.code.alternatives:
            with_any_toolkit = replace(each.distribution, toolkit=Toolkit())
            (at_best,) = assess([with_any_toolkit], *without_drivers(fleet))
            if at_best.runs:
                reason = at_best.findings[0].message
                return (f"Install a {main_framework().name} with another toolkit: {reason}.",)
        return self._another_build(each, fleet, "Install") or self._from_source(each)

    def for_mismatch(self, each: Examined) -> _Lines:
        framework = self._examination.framework
        if framework and framework_of(each.name):
            return self._matching_companion(each, framework) or (
                f"No {each.name} that matches is known. Take it from the same index as "
                f"{framework.name}, or remove it:",
                self._uninstall([each]),
            )
        fitting = self._another_build(each, self._examination.fleet, "Install")
        rebuilt = self._rebuild(each) if _is_an_extension(each) else ()
        return fitting or ("Install a release of it that was built for these packages.", *rebuilt)

    def for_missing_libraries(self, each: Examined) -> _Lines:
        wheels = [VENDORS.wheels.get(name, "") for name in each.missing_libraries]
        if all(wheels) and each.package.installed_by != "conda":
            command = f"pip install {' '.join(dict.fromkeys(wheels))}"
            advice = (
                "Install NVIDIA's wheel with it, and put that wheel's folder on the library path:"
            )
            return advice, self._aimed(command, each)
        return ("Install the toolkit that has it, or put its folder on the library path.",)

    def for_lost_files(self, each: Examined) -> _Lines:
        command = f"{_REINSTALL} {quote(f'{each.name}=={each.distribution.version}')}"
        return "Install it again:", self._aimed(command, each)

    def _another_build(self, each: Examined, fleet: Fleet, verb: str) -> _Lines:
        """The smallest change. If that is only declared, the nearest measured build follows it."""
        lines: list[str] = []
        for replacement in () if each.package.editable else self._replacements(each, fleet):
            advice, candidate = replacement
            is_declared = candidate.option.evidence == "declared"
            if lines and is_declared:
                continue
            remark = f", which {DECLARER} declares to run here (not measured)" * is_declared
            lines.append(f"{'Or, measured,' if lines else verb} {candidate.option.title}{remark}:")
            lines += self._clearing_the_way(replacement) if each.judged.is_framework else ()
            lines.append(self._aimed(advice.command(candidate), each))
            lines += self._on_stranded(replacement) if each.judged.is_framework else ()
            if not is_declared:
                break
        return tuple(lines)

    def _replacements(self, each: Examined, fleet: Fleet) -> Iterator[Replacement]:
        if not gpus_of(fleet):
            return
        where = self._catalogue, fleet, self._environment.platform, self._python
        found = list(replacements(each.distribution, *where))
        if not found and each.judged.is_framework:  # a wheel will do in a conda prefix too
            as_a_wheel = replace(each.distribution.metadata, installer="pip")
            found = list(replacements(replace(each.distribution, metadata=as_a_wheel), *where))
        framework = self._examination.framework
        for replacement in found:
            # Mending a lesser package must not take away the framework that the rest work with.
            theirs = replacement.candidate.option.row.distribution
            if each.judged.is_framework or not framework or _accepts(theirs, framework):
                yield replacement

    def _clearing_the_way(self, replacement: Replacement) -> _Lines:
        """pip would take an overwritten wheel of an earlier toolkit for installed, and skip it."""
        major = replacement.candidate.option.row.toolkit.major
        hollow = (each for each in self._examination.installed if each.package.lost)
        wanted = [each for each in hollow if toolkit_in(each.name).major == major]
        return (self._uninstall(wanted),) if wanted else ()

    def _on_stranded(self, replacement: Replacement) -> _Lines:
        named = {build.name for build in replacement.advice.install(replacement.candidate).builds}
        companions = (e for e in self._examination.installed if framework_of(e.name))
        stranded = [e for e in companions if e.package.installed_by and e.name not in named]
        if not stranded:
            return ()
        names = listed(each.name for each in stranded)
        return f"No {names} is known to match that, so remove yours:", self._uninstall(stranded)

    def _matching_companion(self, each: Examined, framework: Examined) -> _Lines:
        installed = framework.distribution
        wish = Wish(
            Spec(installed.name, f"=={installed.release}"),
            self._environment.platform,
            self._python,
            installer=installed.metadata.installer,
            toolkit=installed.toolkit,
        )
        advice = Advice(self._catalogue, wish, self._examination.fleet)
        for candidate in advice.judged if gpus_of(advice.fleet) else ():
            match = next((b for b in candidate.company.companions if b.name == each.name), None)
            is_there = each.distribution.toolkit == installed.toolkit
            if match and not (is_there and match.release == each.distribution.release):
                command = self._aimed(advice.command(candidate), each)
                return f"Install the {each.name} that was built for this {framework.name}:", command
        return ()

    def _from_source(self, each: Examined) -> _Lines:
        archs = listed(dict.fromkeys(gpu.arch for gpu in gpus_of(self._examination.fleet)))
        if each.judged.is_framework:
            nothing = "No known build fits this GPU and Python (see `archmatrix which`)"
            return (f"{nothing}; build {main_framework().name} with {self._arch_setting}.",)
        if is_vendor_package(each.name):
            return ("Install a release of it for a toolkit that supports this GPU.",)
        if _is_an_extension(each):
            return self._rebuild(each)
        return (f"No known build of it runs here. Ask its makers for {archs}, or build it so.",)

    def _rebuild(self, each: Examined) -> _Lines:
        package = each.package
        if not gpus_of(self._examination.fleet):
            return ()
        if package.installed_by not in ("pip", "uv"):
            return (
                f"Install a build of it for this GPU, or rebuild it with {self._arch_setting}.",
            )
        from_sdist = "--no-binary", package.name, f"{package.name}=={each.distribution.release}"
        what = ("-e", str(package.location)) if package.editable else from_sdist
        command = f"{_REINSTALL} --no-cache-dir --no-build-isolation {command_line(what)}"
        aimed = self._aimed(command, each).lstrip()
        return "Rebuild it from source:", f"  {self._arch_setting} {aimed}"

    @property
    def _arch_setting(self) -> str:
        variable, value = build_variable(gpu.target for gpu in gpus_of(self._examination.fleet))
        return f'{variable}="{value}"'

    def _uninstall(self, packages: list[Examined]) -> str:
        verb = "conda remove" if packages[0].package.installed_by == "conda" else "pip uninstall"
        return self._aimed(f"{verb} {command_line(each.name for each in packages)}", packages[0])

    def _aimed(self, command: str, each: Examined) -> str:
        """The command, made to act on this environment whichever one is active."""
        if not command.startswith("pip"):
            return f"  {command} --prefix {quote(str(self._environment.prefix))}"
        python = quote(str(self._environment.interpreter or "python"))
        if each.package.installed_by == "uv":
            return f"  uv {command} --python {python}"
        return f"  {python} -m {command}"


def _accepts(package: Distribution, framework: Examined) -> bool:
    needs = (need for need in package.needs if profile_of(need.name).is_framework)
    said = framework.distribution.metadata
    return all(need.admits(said.version, said.build_string) for need in needs)


def _is_an_extension(each: Examined) -> bool:
    """Of the main framework, so that its variable for the list of GPUs has an effect."""
    requires_it = any(profile_of(need.name).is_framework for need in each.distribution.needs)
    return profile_of(each.name).is_an_extension or (requires_it and not framework_of(each.name))
