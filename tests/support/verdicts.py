"""Short ways to make a library of known kernels, and to read its verdict."""

import archmatrix
from support.binaries import elf, fatbin

WIDE = "sm_70 sm_75 sm_80 sm_90"
HEAVY = 400_000


def own(targets, weight=0, **more):
    return fatbin(targets, weight, kernel="own", **more)


def vendored(kernel, targets, weight=HEAVY, **more):
    return fatbin(targets, weight, kernel=kernel, **more)


def linked(*fatbins):
    return elf({".nv_fatbin": b"".join(fatbins)})


def judged(path, gpu, driver=None, **more):
    (result,) = archmatrix.check(path, gpu=gpu, driver=driver, **more)
    return result


def outcome(result):
    return result["verdict"], [finding["id"] for finding in result["findings"]]
