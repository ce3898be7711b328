"""What the verdict on one package means for those that require it."""

from collections.abc import Iterator, Sequence

from archmatrix.model.distributions import Distribution
from archmatrix.model.verdicts import Finding, Verdict
from archmatrix.packages.built_with import is_cudnn
from archmatrix.packages.profiles import profile_of, whole_of
from archmatrix.packages.vendors import is_special_purpose
from archmatrix.rules.together import measured_cudnn


def is_only_a_compiler(distribution: Distribution) -> bool:
    return not distribution.code.exists and bool(profile_of(distribution.name).compiles_at_run_time)


def serves_one_feature(dependency: Distribution, dependent: Distribution) -> bool:
    """Then the dependent is still of use where the dependency fails."""
    is_for_a_framework = whole_of(dependent.name).is_framework
    is_optional_compiler = is_only_a_compiler(dependency) and is_for_a_framework
    return is_optional_compiler or is_special_purpose(dependency.name)


def gpu_dependencies(package: Distribution, others: Sequence[Distribution]) -> list[Distribution]:
    """Those of the others whose verdict bears on that of the package."""
    required = {whole_of(need.name).name for need in package.needs} - {whole_of(package.name).name}
    named = [each for each in others if whole_of(each.name).name in required]
    with_kernels = {whole_of(each.name).name for each in named if each.code.exists}

    def has_a_verdict(each: Distribution) -> bool:
        # Half of a split framework has no code. One with none in either half is CPU-only.
        is_cpu_only = profile_of(each.name).is_framework
        is_cpu_only = is_cpu_only and whole_of(each.name).name not in with_kernels
        return each.code.exists or is_only_a_compiler(each) or is_cpu_only

    found = [each for each in named if has_a_verdict(each) and not is_cudnn(each.name)]
    cudnn = measured_cudnn(package, others)
    return [*found, cudnn] if cudnn else found


def inherited(
    package: Distribution, dependency: Distribution, its_verdict: Verdict
) -> Iterator[Finding]:
    if its_verdict.runs:
        return
    failing = (each for each in its_verdict.findings if each.severity == "fails")
    cause = next(failing, its_verdict.findings[0]).message
    title = f"{dependency.name} {dependency.version}"
    if its_verdict.answer == "unknown":
        yield Finding("dependency", "warns", f"it requires {title}, which may not run: {cause}")
    elif serves_one_feature(dependency, package):
        message = f"the features that use its {title} will fail here: {cause}"
        yield Finding("dependency", "warns", message)
    elif is_cudnn(dependency.name):
        message = f"its cuDNN {dependency.version} does not run here, so convolutions will fail"
        yield Finding("dependency", "fails", f"{message}: {cause}")
    else:
        yield Finding("dependency", "fails", f"it requires {title}, which fails here: {cause}")
