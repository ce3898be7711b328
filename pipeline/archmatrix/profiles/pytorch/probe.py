"""Run by the user's own Python, which may be old. It reports each step as it starts."""

import json
from functools import partial
from typing import Any, Callable  # noqa: UP035 (Python 3.8 and older run this too)


def _step(name: str, work: Callable[[], str]) -> bool:
    def tell(**fields: object) -> None:
        print("\narchmatrix " + json.dumps(dict(fields, step=name)), flush=True)

    tell()
    try:
        tell(ok=True, detail=work())
    except Exception as error:
        tell(ok=False, detail=f"{type(error).__name__}: {error}".strip().splitlines()[0])
        return False
    return True


def _kernel(torch: Any, device: str) -> str:
    # Copying the sum back waits for the kernels, so that an error cannot come later.
    total = (torch.ones(64, device=device) * 2).sum().item()
    if total != 128:
        raise ArithmeticError(f"the kernel gave {total}, not 128")
    return "it ran"


def _gpus(torch: Any) -> str:
    if not torch.cuda.is_available():
        torch.cuda.init()  # raises with the reason
    names = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    if not names:
        raise RuntimeError("torch sees no GPU")
    return ", ".join(names)


def _nccl(torch: Any) -> str:
    from torch.cuda import nccl

    count = torch.cuda.device_count()
    tensors = [torch.ones(8, device=f"cuda:{index}") for index in range(count)]
    if not nccl.is_available(tensors):
        return "not in this build"
    nccl.all_reduce(tensors)
    if any(tensor.sum().item() != 8 * count for tensor in tensors):
        raise ArithmeticError("all_reduce gave a wrong sum")
    return f"all_reduce over {count} GPUs"


def main() -> None:
    if not _step("import torch", lambda: str(__import__("torch").__version__)):
        return
    torch = __import__("torch")
    _step("kernel on the CPU", lambda: _kernel(torch, "cpu"))
    if not _step("find GPUs", lambda: _gpus(torch)):
        return
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    results = [_step(f"kernel on {name}", partial(_kernel, torch, name)) for name in devices]
    if len(devices) > 1 and all(results):
        _step("NCCL", lambda: _nccl(torch))


if __name__ == "__main__":
    main()
