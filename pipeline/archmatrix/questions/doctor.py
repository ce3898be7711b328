"""What in this environment will fail on my GPU?"""

import platform
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from archmatrix.binaries.reader import read_library
from archmatrix.compatibility.coverage import weigh
from archmatrix.compatibility.rules import judge
from archmatrix.compatibility.subject import Subject
from archmatrix.machine.environment import Environment
from archmatrix.machine.packages import Package, installed_packages
from archmatrix.machine.system import VersionFile, cxx11_abi, toolchain, version_file
from archmatrix.model.builds import COMPANIONS, TORCH_NAMES
from archmatrix.model.errors import ArchmatrixError
from archmatrix.model.libraries import Library
from archmatrix.model.rows import Code
from archmatrix.model.toolkits import conda_needs, wheel_needs
from archmatrix.model.vendors import is_special_purpose, is_vendor_package
from archmatrix.model.verdicts import Answer, Verdict, rank, worst
from archmatrix.model.versions import canonical_name, toolkit_in, toolkit_title
from archmatrix.questions.check import verdict_json
from archmatrix.questions.detect import Hardware
from archmatrix.questions.scan import read_file

TORCH_PACKAGES = (*TORCH_NAMES, "libtorch")
_READERS = 4


@dataclass(frozen=True, slots=True)
class Examined:
    """A package with GPU code, or torch with or without."""

    package: Package
    subject: Subject
    verdicts: tuple[Verdict, ...]
    libraries: dict[str, tuple[Verdict, ...]]
    is_leftover: bool = False

    @property
    def answer(self) -> Answer:
        return _worst(self.verdicts)

    @property
    def excuse(self) -> str:
        """Why a bad verdict on it fails no environment, if that is so."""
        name = self.package.name
        only_bundles = not self.subject.code.exists and name not in TORCH_NAMES
        if only_bundles or (is_vendor_package(name) and is_special_purpose(name)):
            return "only special features use it"
        return "no installed package requires it" if self.is_leftover else ""

    @property
    def is_advisory(self) -> bool:
        return bool(self.excuse)


@dataclass(frozen=True, slots=True)
class Examination:
    environment: Environment
    hardware: Hardware
    installed: list[Package]
    packages: list[Examined]
    torch: VersionFile | None

    def system(self) -> dict[str, Any]:
        environment, hardware, torch = self.environment, self.hardware, self.torch
        return {
            "environment": str(environment.prefix),
            "chosen_by": environment.chosen_by,
            "platform": f"{environment.platform} ({platform.platform()})",
            "python": environment.python,
            "interpreter": str(environment.interpreter) if environment.interpreter else None,
            **{key: hardware.as_json()[key] for key in ("gpus", "driver", "cuda", "notes")},
            "toolchain": toolchain(environment),
            "torch": torch
            and {
                "version": torch.version,
                "toolkit": toolkit_title(torch.toolkit) or None,
                "debug": {"True": True, "False": False}.get(torch.debug),
                "cxx11_abi": cxx11_abi(torch.folder),
            },
            "versions": [
                {
                    "name": each.name,
                    "version": each.version,
                    "installer": each.installer,
                    "location": str(each.location),
                }
                for each in self.installed
                if (each.name in (*TORCH_NAMES, *COMPANIONS, "numpy") and each.installer)
                or any(each is examined.package for examined in self.packages)
            ],
        }

    def packages_json(self) -> list[dict[str, Any]]:
        def judged(verdicts: tuple[Verdict, ...]) -> dict[str, Any]:
            each = list(map(verdict_json, self.hardware.distinct_gpus, verdicts))
            return {"verdict": _worst(verdicts), "verdicts": each}

        return [
            {
                "name": each.package.name,
                "version": each.package.version,
                **judged(each.verdicts),
                "advisory": each.is_advisory,
                "built_for": list(each.subject.code.built_for),
                "libraries": [
                    {"path": path, **judged(verdicts)} for path, verdicts in each.libraries.items()
                ],
            }
            for each in self.packages
        ]


def _worst(verdicts: tuple[Verdict, ...]) -> Answer:
    return worst(verdict.answer for verdict in verdicts) if verdicts else "unknown"


def examine(environment: Environment, hardware: Hardware) -> Examination:
    installed = installed_packages(environment)
    paths = [path for package in installed for path in package.libraries]
    with ThreadPoolExecutor(_READERS) as threads:
        read = dict(zip(paths, threads.map(_read, paths), strict=True))
    editable = [package.location for package in installed if package.editable]
    torch = version_file(environment, "torch", *editable)
    torch_has_code = any(
        _code(package, read).exists for package in installed if package.name in TORCH_PACKAGES
    )

    leftovers = _leftovers(installed)
    in_use = [package for package in installed if package.name not in leftovers]
    examined = []
    for package in installed:
        code = _code(package, read)
        # conda's pytorch has its kernels in libtorch. Otherwise a torch without any is the patient.
        if (
            code.exists
            or code.parts
            or (package.name in TORCH_NAMES and package.installer and not torch_has_code)
        ):
            subject = _subject(package, code, environment, torch, in_use)
            examined.append(
                replace(_judged(package, subject, hardware), is_leftover=package.name in leftovers)
            )
    examined.sort(
        key=lambda each: (
            each.package.name not in TORCH_PACKAGES,
            is_vendor_package(each.package.name),
            each.package.name,
        )
    )
    return Examination(environment, hardware, installed, examined, torch)


def _leftovers(installed: list[Package]) -> set[str]:
    """Vendor packages that nothing requires. pip leaves them behind when torch changes toolkit."""
    requires = {
        package.name: {canonical_name(re.split(r"[^\w.-]", line)[0]) for line in package.requires}
        for package in reversed(installed)
        if package.installer in ("pip", "uv")
    }
    if not any(map(is_vendor_package, requires.get("torch", ()))):
        return set()
    waiting = [name for name in requires if not is_vendor_package(name)]
    needed = set()
    while waiting:
        needed.add(name := waiting.pop())
        waiting += requires.get(name, set()) - needed
    return requires.keys() - needed


def _read(path: Path) -> Library | ArchmatrixError | None:
    try:
        return read_file(path, path.as_posix(), read_library)
    except ArchmatrixError as error:
        return error


def _code(package: Package, read: dict[Path, Library | ArchmatrixError | None]) -> Code:
    results = [read[path] for path in package.libraries]
    code = weigh([each for each in results if isinstance(each, Library)], package.name)
    damage = next((each for each in results if isinstance(each, ArchmatrixError)), None)
    return (
        replace(code, built_for=(), unmeasured=f"a library could not be read: {damage}")
        if damage
        else code
    )


def toolkit_of(package: Package, environment: Environment) -> str:
    if package.installer == "conda":
        return conda_needs(package.requires, package.build).toolkit
    module = package.name in ("torch", *COMPANIONS) and version_file(
        environment, package.name, package.location
    )
    tagged = toolkit_in(package.version.partition("+")[2])
    return (
        (module and module.toolkit)
        or tagged
        or wheel_needs(package.requires, environment.platform, "").toolkit
    )


def _subject(
    package: Package,
    code: Code,
    environment: Environment,
    torch: VersionFile | None,
    installed: list[Package],
) -> Subject:
    toolkit = toolkit_of(package, environment)
    # Which of several alternatives is loaded depends on torch's toolkit.
    if (
        torch
        and not toolkit
        and (package.name in TORCH_PACKAGES or any(p.role == "alternative" for p in code.parts))
    ):
        toolkit = torch.toolkit
    cudnn = ""
    if package.name in TORCH_PACKAGES:
        names = ("cudnn", "libcudnn", "nvidia-cudnn")
        cudnn = next(
            (
                p.version
                for p in installed
                if p.name.rstrip("0123456789").removesuffix("-cu") in names
            ),
            "",
        )
    return Subject(code, toolkit, environment.platform, cudnn)


def _judged(package: Package, subject: Subject, hardware: Hardware) -> Examined:
    def verdicts(of: Subject) -> tuple[Verdict, ...]:
        return tuple(judge(of, gpu.target, hardware.driver) for gpu in hardware.distinct_gpus)

    libraries = {part.path: verdicts(subject.narrowed_to(part)) for part in subject.code.parts}
    overall = verdicts(subject)
    if not subject.code.exists and libraries and package.name not in TORCH_NAMES:
        overall = tuple(
            max(each, key=lambda v: rank([v])) for each in zip(*libraries.values(), strict=True)
        )
    return Examined(package, subject, overall, libraries)
