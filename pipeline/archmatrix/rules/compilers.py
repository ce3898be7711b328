"""Packages that compile their kernels on the user's machine, so that no fatbin settles it."""

from msgspec.structs import replace

from archmatrix.model.distributions import Distribution
from archmatrix.model.machines import Driver
from archmatrix.model.targets import Target
from archmatrix.model.verdicts import Finding, Verdict
from archmatrix.packages.profiles import profile_of
from archmatrix.rules import findings


def judge_compiler(package: Distribution, gpu: Target, driver: Driver | None) -> Verdict:
    """For one that has no kernels of its own."""
    if too_old := tuple(findings.older_than_card(gpu, driver, package.metadata.platform)):
        return Verdict("old-driver", findings=too_old)
    return with_its_compiler(Verdict("jit"), package, gpu)


def with_its_compiler(verdict: Verdict, package: Distribution, gpu: Target) -> Verdict:
    profile = profile_of(package.name)
    if not profile.compiles_at_run_time:
        return verdict.with_last(*findings.on_older_toolkit(package.toolkit, gpu))
    compiles = f"at run time it compiles {profile.compiles_at_run_time}"
    if 0 < gpu.number < profile.min_capability:
        message = f"{compiles}, and it refuses cards below sm_{profile.min_capability}"
        return Verdict("no", findings=(Finding("runtime-compiler", "fails", message),))
    if findings.predates(package.toolkit, gpu):
        message = f"{compiles}; it was made for {package.toolkit.title}, which predates this card"
        doubt = Finding("runtime-compiler", "warns", message)
        return replace(verdict, answer="unknown", via="").with_first(doubt)
    message = f"{compiles}; that fails if the compiler is older than this card"
    return verdict.with_last(Finding("runtime-compiler", "warns", message))
