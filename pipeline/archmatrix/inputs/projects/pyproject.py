"""A pyproject.toml that is not locked: its dependencies, extras and groups, and uv's sources."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement

from archmatrix.common.errors import UsageError
from archmatrix.inputs.projects.pins import ExtrasAndGroups, NeedsItsLockError, as_url, selections
from archmatrix.inputs.projects.requirements import read_requirements
from archmatrix.inputs.projects.settings import joined, uv_settings
from archmatrix.inputs.projects.wheels import holds
from archmatrix.model.projects import InstallTarget, Pin, PinnedEnvironment, Project
from archmatrix.model.versions import canonical_name, name_in

_Table = dict[str, Any]


def read_pyproject(table: _Table, folder: Path) -> Project:
    tools = table.get("tool", {})
    if "pixi" in tools or "workspace" in table or "channels" in table.get("project", ()):
        raise NeedsItsLockError("pixi")
    if tools.get("poetry", {}).keys() & {"dependencies", "source", "group"}:
        raise NeedsItsLockError("poetry")
    if "workspace" in tools.get("uv", ()):
        raise NeedsItsLockError("uv", "it is a workspace")
    if "source" in tools.get("pdm", ()):
        raise UsageError("it names pdm's indexes; check the output of `pdm export -f pylock`")
    environments = _Pyproject(table, folder).environments
    return Project(
        environments, requires_python=table.get("project", {}).get("requires-python", "")
    )


class _Pyproject:
    def __init__(self, table: _Table, folder: Path) -> None:
        self._project, self._uv = table.get("project", {}), table.get("tool", {}).get("uv", {})
        self._folder, self._is_a_package = (
            folder,
            bool(table.keys() & {"project", "build-system"})
            or any((folder / name).is_file() for name in ("setup.py", "setup.cfg")),
        )
        self._extras = _canonical(self._project.get("optional-dependencies", {}))
        self._groups = _canonical(table.get("dependency-groups", {}))
        if "dev-dependencies" in self._uv:
            self._groups["dev"] = [*self._groups.get("dev", ()), *self._uv["dev-dependencies"]]
        stated = self._uv.get("default-groups", ["dev"])
        self._default_groups = self._groups.keys() & (self._groups if stated == "all" else stated)

    def environments(self, target: InstallTarget) -> list[PinnedEnvironment]:
        own = uv_settings(self._uv, self._folder / "pyproject.toml")
        # Its own indexes come first, but not before one that was named on the command line.
        settings = replace(joined(own, target.settings), index=target.settings.index or own.index)
        plain = replace(target, extras=(), groups=(), settings=settings)
        return [
            self._pinned(each, plain) for each in selections(target, self._extras, self._groups)
        ]

    def _pinned(self, selection: ExtrasAndGroups, target: InstallTarget) -> PinnedEnvironment:
        selected = selection._replace(groups=selection.groups | self._default_groups)
        lines = self._in_groups(selected.groups)
        if self._is_a_package:
            lines.insert(0, f"{self._folder.resolve().as_uri()}#egg={self._name(selected)}")
        sources = dict(self._sources(selected, target))
        elsewhere = {name: self._address(s) for name, s in sources.items() if "index" not in s}
        (pinned,) = read_requirements(
            "\n".join(lines), self._folder, addresses=elsewhere
        ).environments(target)
        if pinned.loose is None:
            return replace(pinned, label=selection.label)
        urls = {
            each.get("name"): as_url(each["url"], self._folder)
            for each in self._uv.get("index", ())
        }
        required = set(map(name_in, pinned.loose.lines))
        own = {
            name: urls[s["index"]]
            for name, s in sources.items()
            if "index" in s and name in required
        }
        loose = replace(
            pinned.loose,
            constraints=(*pinned.loose.constraints, *self._uv.get("constraint-dependencies", ())),
            overrides=tuple(self._uv.get("override-dependencies", ())),
            provided=tuple(self._uv.get("exclude-dependencies", ())),
            own_indexes=tuple(own.items()),
            is_for_uv=bool(self._uv),
        )
        pins = (_in_its_index(pin, own) for pin in pinned.pins)
        return replace(pinned, label=selection.label, pins=tuple(pins), loose=loose)

    def _name(self, selection: ExtrasAndGroups) -> str:
        extras = f"[{','.join(sorted(selection.extras))}]" if selection.extras else ""
        return f"{self._project.get('name', 'project')}{extras}"

    def _in_groups(self, groups: Iterable[str]) -> list[str]:
        try:
            return list(resolve_dependency_groups(self._groups, *sorted(groups)))
        except ExceptionGroup as errors:
            raise UsageError(f"its groups are not valid: {errors.exceptions[0]}") from None

    def _sources(
        self, selection: ExtrasAndGroups, target: InstallTarget
    ) -> Iterator[tuple[str, _Table]]:
        extras = self._with_included(selection)
        for name, written in _canonical(self._uv.get("sources", {})).items():
            for source in written if isinstance(written, list) else [written]:
                is_chosen = canonical_name(source.get("extra", "")) in ("", *extras)
                is_chosen &= canonical_name(source.get("group", "")) in ("", *selection.groups)
                if is_chosen and holds(source.get("marker", ""), target, {"extra": extras}):
                    yield name, source

    def _with_included(self, selection: ExtrasAndGroups) -> frozenset[str]:
        """Add the extras that a line such as `demo[gpu]` turns on."""
        own = canonical_name(self._project.get("name", ""))
        extras = set(selection.extras)
        lines = self._in_groups(selection.groups)
        lines += (line for extra in extras for line in self._extras[extra])
        while lines:
            line = lines.pop()
            named = (
                set(map(canonical_name, Requirement(line).extras))
                if name_in(line) == own
                else set()
            )
            lines += (each for extra in named - extras for each in self._extras.get(extra, ()))
            extras |= named
        return frozenset(extras)

    def _address(self, source: _Table) -> str:
        if "git" in source:
            revision = "".join(
                f"@{source[key]}" for key in ("rev", "tag", "branch") if key in source
            )
            inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
            return f"git+{source['git'].removeprefix('git+')}{revision}{inner}"
        return as_url(source.get("url") or source["path"], self._folder)


def _in_its_index(pin: Pin, own: dict[str, str]) -> Pin:
    return replace(pin, places=(own[pin.name],)) if pin.name in own else pin


def _canonical(table: _Table) -> _Table:
    return {canonical_name(name): value for name, value in table.items()}
