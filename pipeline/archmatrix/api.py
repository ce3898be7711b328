"""The public functions. All but `load` return what their command prints under --json.

Each imports what it needs when called, so that `import archmatrix` stays quick.
"""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

Where = str | os.PathLike[str]
OneOrMore = str | Iterable[str]


def load(where: Where | None = None, table: str = "table") -> "pandas.DataFrame":
    """A report as a DataFrame, with lists as lists and versions as ordered categories.

    `where` is a folder or a published URL; by default ./reports, or else the bundled data.
    `table` is table, targets, support or unscanned.
    """
    from archmatrix.questions import frames

    return frames.load(where, table)


def scan(*paths: Where | Iterable[Where], engine: str = "native") -> list[dict[str, Any]]:
    """The GPU code in libraries, archives or folders."""
    from archmatrix.questions.scan import scan_path

    return [each.as_json() for path in _paths(paths) for each in scan_path(path, engine)]


def check(
    *paths: Where | Iterable[Where],
    gpu: OneOrMore | None = None,
    driver: str | None = None,
    archs: OneOrMore | None = None,
    cuda: str | None = None,
    platform: str | None = None,
    every_library: bool = False,
) -> list[dict[str, Any]]:
    """A verdict for each file, or for the list `archs`, on each GPU. By default, the local GPUs."""
    from archmatrix.questions.check import prepare

    listed = archs if archs is None or isinstance(archs, str) else " ".join(map(str, archs))
    checker = prepare(
        _paths(paths), listed, _words(gpu), _text(driver), _text(cuda), platform, every_library
    )
    return [each.as_json() for path in checker.paths for each in checker.check(path)]


def which(
    spec: str = "torch",
    *,
    gpu: OneOrMore | None = None,
    driver: str | None = None,
    python: str | None = None,
    platform: str | None = None,
    source: OneOrMore | None = None,
    all: bool = False,
    dir: Where | None = None,
    data: Where | None = None,
) -> list[dict[str, Any]]:
    """The builds that run on all the GPUs, best first; with `all`, the others too."""
    from archmatrix.questions.which import ask

    advice = ask(spec, _words(gpu), _text(driver), python, platform, _words(source), dir, data)
    return advice.as_json(everything=all)


def detect() -> dict[str, Any]:
    """The local GPUs and NVIDIA driver. `gpus` is empty if there are none."""
    from archmatrix.questions.detect import detect

    return detect().as_json()


def _paths(given: Iterable[Where | Iterable[Where]]) -> list[str]:
    groups = ([each] if isinstance(each, str | os.PathLike) else each for each in given)
    return [os.fspath(path) for group in groups for path in group]


def _words(given: object) -> list[str]:
    if given is None:
        return []
    if isinstance(given, tuple) and [type(each) for each in given] == [int, int] and given[1] < 10:
        return [f"{given[0]}.{given[1]}"]  # from torch.cuda.get_device_capability()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [word for each in given for word in _words(each)]
    return [str(given)]


def _text(given: object) -> str | None:
    """People pass driver=580 and cuda=12.6."""
    return None if given is None else str(given)
