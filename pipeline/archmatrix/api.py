"""The public functions. All but `load` return what their command prints under --json.

Each imports what it needs when called, so that `import archmatrix` stays quick.
"""

import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archmatrix.common.files import Where

if TYPE_CHECKING:
    import pandas

    from archmatrix.model.machines import Fleet
    from archmatrix.model.projects import ProjectOptions

OneOrMore = str | Iterable[str]


def load(where: Where | None = None, table: str = "table") -> "pandas.DataFrame":
    """A report as a DataFrame, with lists as lists and versions as ordered categories.

    `where` is a folder or a published URL; by default ./reports, or else the bundled data.
    `table` is table, targets, support, changes, ecosystem or unscanned.
    """
    from archmatrix.reports.frames import load

    return load(where, table)


def scan(*paths: Where | Iterable[Where], engine: str = "native") -> list[dict[str, Any]]:
    """The GPU code in libraries, archives, folders or images."""
    from archmatrix.inputs.typed import scans_of
    from archmatrix.text.scans import scan_json

    return [scan_json(*each) for path in _paths(paths) for each in scans_of(path, engine)]


def check(
    *paths: Where | Iterable[Where],
    gpu: OneOrMore | None = None,
    driver: str | None = None,
    archs: OneOrMore | None = None,
    cuda: str | None = None,
    platform: str | None = None,
    every_library: bool = False,
    fleet: Where | None = None,
    python: str | None = None,
    extra: OneOrMore | None = None,
    group: OneOrMore | None = None,
    environment: OneOrMore | None = None,
    strict: bool = False,
    offline: bool = False,
    mirror: Where | None = None,
    dir: Where | None = None,
    why: bool = False,
    index_url: Where | None = None,
    extra_index_url: OneOrMore | None = None,
    find_links: OneOrMore | None = None,
) -> list[dict[str, Any]]:
    """A verdict for each file, lock file or spec, or for the list `archs`, on each GPU."""
    from archmatrix.commands.check import Checker, checks_json, expect_one_kind_of_input
    from archmatrix.model.environments import Policy
    from archmatrix.model.toolkits import Toolkit, parse_toolkit

    typed = _paths(paths)
    listed = _arch_list(archs)
    options = _project_options(
        python,
        extra,
        group,
        environment,
        offline=offline,
        mirror=mirror,
        dir=dir,
        index_url=index_url,
        extra_index_url=extra_index_url,
        find_links=find_links,
    )
    checker = Checker(
        cache(partial(_fleet, gpu, driver, platform, fleet)),
        Policy(strict=strict, every_library=every_library),
        options,
        parse_toolkit(str(cuda)) if cuda else Toolkit(),
    )
    expect_one_kind_of_input(typed, listed)
    if listed is not None:
        return checks_json(checker.check_list(listed), why=why)
    return checks_json([each for path in typed for each in checker.check(path, typed)], why=why)


def diff(
    old: Where,
    new: Where | None = None,
    *,
    gpu: OneOrMore | None = None,
    driver: str | None = None,
    fleet: Where | None = None,
    to_driver: str | None = None,
    platform: str | None = None,
    **for_projects: Any,
) -> dict[str, Any]:
    """What each card gains or loses from `old` to `new`, or on moving to another driver.

    It also takes those keywords of `check` that say how a project is installed, such as `offline`.
    """
    from archmatrix.commands.diff import compare_inputs
    from archmatrix.text.comparisons import diff_json

    paths = _paths([old] if new is None else [old, new])
    machines = _words(gpu), _text(driver), _text(fleet), platform, _text(to_driver)
    return diff_json(compare_inputs(paths, *machines, _project_options(**for_projects)))


def audit(
    *paths: Where | Iterable[Where],
    archs: OneOrMore | None = None,
    cuda: str | None = None,
    gpu: OneOrMore | None = None,
    max_size: str | int | None = None,
    strict: bool = False,
) -> list[dict[str, Any]]:
    """Hold built packages to the list of architectures that they were meant to have."""
    from archmatrix.commands.audit import Auditor, measure_whole
    from archmatrix.text.audits import audits_json

    auditor = Auditor(_arch_list(archs), _text(cuda), _words(gpu), _text(max_size), strict)
    return audits_json(auditor.audit([e for path in _paths(paths) for e in measure_whole(path)]))


def explain(
    text: str,
    *,
    gpu: OneOrMore | None = None,
    driver: str | None = None,
    python: str | None = None,
    platform: str | None = None,
    dir: Where | None = None,
    env: Where | None = None,
) -> dict[str, Any]:
    """Find the cause of a pasted error, and the command that mends it."""
    from archmatrix.commands.explain import explain_text
    from archmatrix.text.explanations import explanation_json

    return explanation_json(
        explain_text(
            text,
            gpus=_words(gpu),
            driver=_text(driver),
            python=python,
            platform=platform,
            folder=dir,
            env=None if env is None else os.fspath(env),
        )
    )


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
    for_: str | None = None,
    fleet: Where | None = None,
) -> list[dict[str, Any]]:
    """The builds that run on all the GPUs, best first; with `all`, the others too."""
    from archmatrix.commands.which import ask
    from archmatrix.text.as_json import which_json

    machines = _fleet(gpu, driver, platform, fleet)
    advice = ask(
        spec,
        fleet=machines,
        python=python,
        sources=_words(source),
        folder=dir,
        data=data,
        tool=for_,
    )
    return which_json(advice, everything=all, tool=for_, may_split=bool(fleet))


def detect() -> dict[str, Any]:
    """The local GPUs and NVIDIA driver. `gpus` is empty if there are none."""
    from archmatrix.hardware.machines import this_machine
    from archmatrix.text.as_json import machine_json

    return machine_json(this_machine())


def _project_options(
    python: str | None = None,
    extra: OneOrMore | None = None,
    group: OneOrMore | None = None,
    environment: OneOrMore | None = None,
    offline: bool = False,
    mirror: Where | None = None,
    dir: Where | None = None,
    index_url: Where | None = None,
    extra_index_url: OneOrMore | None = None,
    find_links: OneOrMore | None = None,
) -> "ProjectOptions":
    from archmatrix.model.projects import ProjectOptions
    from archmatrix.model.pythons import parse_python

    return ProjectOptions(
        parse_python(python) if python else "",
        extras=tuple(_words(extra)),
        groups=tuple(_words(group)),
        environments=tuple(_words(environment)),
        mirror=_text(mirror) or "",
        offline=offline,
        folder=_text(dir),
        index_url=_text(index_url),
        extra_index_urls=tuple(_words(extra_index_url)),
        find_links=tuple(_words(find_links)),
    )


def _fleet(
    gpu: OneOrMore | None,
    driver: str | None,
    platform: str | None,
    file: Where | None,
    folder: Path = Path(),
) -> "Fleet":
    from archmatrix.hardware.machines import machines_for, with_gpus

    return with_gpus(machines_for(_words(gpu), _text(driver), platform, _text(file), folder))


def _paths(given: Iterable[Where | Iterable[Where]]) -> list[str]:
    groups = ([each] if isinstance(each, str | os.PathLike) else each for each in given)
    return [os.fspath(path) for group in groups for path in group]


def _arch_list(given: OneOrMore | None) -> str | None:
    return given if given is None or isinstance(given, str) else " ".join(map(str, given))


def _words(given: object) -> list[str]:
    if given is None:
        return []
    if isinstance(given, tuple) and [type(each) for each in given] == [int, int] and given[1] < 10:
        return [f"{given[0]}.{given[1]}"]  # from torch.cuda.get_device_capability()
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [word for each in given for word in _words(each)]
    return [str(given)]


def _text(given: object) -> str | None:
    """Return a value as text, as people pass driver=580 and cuda=12.6."""
    return None if given is None else str(given)
