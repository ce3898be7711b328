"""The lines of a container file's help that say which GPUs and driver it is for."""

from collections.abc import Iterator

from archmatrix.advice.options import Candidate
from archmatrix.common.text import listed
from archmatrix.model.distributions import Distribution
from archmatrix.packages.pytorch.declared import DECLARER
from archmatrix.reports.matrix import verdicts_by_arch
from archmatrix.rules.arch_lists import capability
from archmatrix.rules.drivers import min_driver
from archmatrix.rules.reference import generations


def about_gpus(wheel: Candidate) -> Iterator[str]:
    if wheel.evidence == "none":
        yield "GPUs: not known, as this build has not been scanned."
    else:
        is_declared = wheel.evidence == "declared"
        yield f"GPUs, as {DECLARER} declares them (not measured):" if is_declared else "GPUs:"
        yield from _generations_served(wheel.row.distribution)
    if floor := min_driver(wheel.row.toolkit, wheel.build.platform):
        yield f"The host needs NVIDIA driver {floor} or newer."


def _generations_served(distribution: Distribution) -> Iterator[str]:
    vendor = "nvidia" if distribution.toolkit.is_cuda else "amd"
    columns = generations(vendor, distribution.metadata.platform)
    verdicts = verdicts_by_arch(distribution, columns)
    for generation in columns:
        served = [
            capability(arch) + (" by JIT" if verdicts[arch].answer == "jit" else "")
            for arch in generation.archs
            if verdicts[arch].runs
        ]
        is_whole = len(served) == len(generation.archs)
        examples = f", such as {listed(generation.cards)}" if is_whole else ""
        if served:
            yield f"  {generation.name} ({', '.join(served)}){examples}"
