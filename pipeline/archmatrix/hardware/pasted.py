"""The GPUs that a pasted error or report names."""

from contextlib import suppress

from archmatrix.common.errors import UsageError
from archmatrix.hardware.gpu_names import find_gpu
from archmatrix.model.machines import Gpu
from archmatrix.model.pastes import PastedGpu
from archmatrix.profiles.pastes import Paste


def gpus_in(paste: Paste) -> tuple[list[Gpu], list[str]]:
    """And the names that were not understood. A capability that the text gives outranks a name."""
    pasted = paste.gpus
    if not pasted:
        mentioned = list(filter(None, map(_gpu, paste.gpus_in_prose)))
        return mentioned[:1] if len({gpu.arch for gpu in mentioned}) == 1 else [], []
    named = {name for each in pasted if each.arch for name in each.names}
    found = {each: _gpu(each) for each in pasted}
    gpus = list(dict.fromkeys(filter(None, found.values())))
    with_a_name = {gpu.arch for gpu in gpus if gpu.name != gpu.target}
    unknown = [
        e.names[0] for e, gpu in found.items() if e.names and not gpu and e.names[0] not in named
    ]
    # A report that gives capabilities gives them for all its GPUs, whatever they are called.
    is_covered = any(
        each.arch and not with_a_name.issuperset([gpu.arch]) for each, gpu in found.items() if gpu
    )
    distinct = [gpu for gpu in gpus if gpu.name != gpu.target or gpu.arch not in with_a_name]
    return distinct, [] if is_covered else unknown


def _gpu(pasted: PastedGpu) -> Gpu | None:
    by_arch = _known(pasted.arch) if pasted.arch else None
    by_name = (gpu for name in pasted.names if (gpu := _known(name)))
    return next((gpu for gpu in by_name if not by_arch or gpu.arch == by_arch.arch), by_arch)


def _known(text: str) -> Gpu | None:
    with suppress(UsageError):
        return find_gpu(text)
    return None
