"""An install as the settings of a project that uv, Poetry or pixi manages."""

import json
import re
from collections.abc import Callable, Iterator

from archmatrix.common.text import listed
from archmatrix.model.builds import Build
from archmatrix.model.remedies import Install, is_page_of_links
from archmatrix.model.toolkits import toolkit_in
from archmatrix.model.versions import local_part, name_in, numbers, satisfies
from archmatrix.profiles.packages import profile_of
from archmatrix.sources.conda.kind import channels_of
from archmatrix.sources.wheels.kind import index_url

_BASE_CHANNEL = "conda-forge"  # for Python itself, as pixi adds no channel of its own
_WHOLE_INDEX = "# rocm and its rocm-sdk-* packages have to come from this index too."
TAKES_CONDA = frozenset({"pixi"})


def settings_for(tool: str, install: Install) -> str:
    return "\n".join(_WRITERS[tool](install))


def _toml(value: str | list[str]) -> str:
    return json.dumps(value)  # for strings and lists of them, JSON is TOML


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _index(install: Install) -> tuple[str, str]:
    """Its name and address. Both are empty for PyPI."""
    url = index_url(install.build, install.source)
    words = re.findall("[a-z0-9]+", f"{install.source.name} {install.build.variant}".lower())
    return ("-".join(words), url) if url else ("", "")


def _only_in_its_index(install: Install) -> list[str]:
    """Return what must be named for its index to apply, as only direct dependencies have one."""
    return [
        package
        for build in install.builds
        for versions, package in _index_packages(build).items()
        if satisfies(build.release, versions)
    ]


def _index_packages(build: Build) -> dict[str, str]:
    return profile_of(build.name).index_packages.get(toolkit_in(build.variant).family, {})


def _needs_whole_index(install: Install) -> bool:
    toolkit = toolkit_in(f"{install.build.variant} {local_part(install.build.version)}")
    since = profile_of(install.build.name).whole_index_from.get(toolkit.family)
    return bool(since) and toolkit.oldest >= numbers(since or "")


def _dependencies(install: Install, addresses: dict[str, str]) -> Iterator[str]:
    pins = [
        f"{install.name_of(build)} @ {addresses[build.name]}"
        if build.name in addresses
        else f"{install.name_of(build)}=={build.version}"
        for build in install.builds
    ]
    yield "[project]"
    yield "dependencies = ["
    for requirement in (*pins, *_only_in_its_index(install), *install.bounds):
        yield f"    {_toml(requirement)},"
    yield "]"


def _from_its_index(install: Install) -> list[str]:
    return [*(build.name for build in install.builds), *_only_in_its_index(install)]


def _uv(install: Install) -> Iterator[str]:
    yield "# In pyproject.toml"
    yield from _dependencies(install, {})
    name, url = _index(install)
    if url:
        yield f"\n[[tool.uv.index]]\nname = {_toml(name)}\nurl = {_toml(url)}"
        yield _WHOLE_INDEX if _needs_whole_index(install) else "explicit = true"
        if is_page_of_links(url):
            yield 'format = "flat"'
        yield "\n[tool.uv.sources]"
        for package in _from_its_index(install):
            yield f"{_key(package)} = {{ index = {_toml(name)} }}"


def _poetry(install: Install) -> Iterator[str]:
    name, url = _index(install)
    # For ==0.24.1 Poetry locks 0.24.1+cu128, which has no wheel for Arm, and no bound stops it.
    unlabelled = [
        each for each in install.builds if url and each.variant and "+" not in each.version
    ]
    addresses = {each.name: f"{url}/{each.filename}" for each in unlabelled if each.hashes}
    yield "# In pyproject.toml"
    if without := [each.name for each in unlabelled if each.name not in addresses]:
        yield f"# Poetry may lock {listed(without)} for x86 alone. Then give the wheel's own URL."
    yield from _dependencies(install, addresses)
    if url:
        yield f"\n[[tool.poetry.source]]\nname = {_toml(name)}\nurl = {_toml(url)}"
        if _needs_whole_index(install):
            yield f'{_WHOLE_INDEX}\npriority = "supplemental"'
        else:
            yield 'priority = "explicit"'
        yield "\n[tool.poetry.dependencies]"
        for package in _from_its_index(install):
            if package not in addresses:
                yield f"{_key(package)} = {{ source = {_toml(name)} }}"


def _pixi(install: Install) -> Iterator[str]:
    yield "# In pixi.toml"
    yield from _pixi_wheels(install) if install.build.installer == "pip" else _pixi_conda(install)
    for bound in install.bounds:
        name = name_in(bound)
        yield f"{_key(name)} = {_toml(bound.removeprefix(name))}"


def _pixi_wheels(install: Install) -> Iterator[str]:
    _, url = _index(install)
    index = f", index = {_toml(url)}" if url else ""
    versions = {build.name: f"=={build.version}" for build in install.builds}
    if url and _needs_whole_index(install):
        yield f"[pypi-options]\n{_WHOLE_INDEX}\nextra-index-urls = {_toml([url])}\n"
    yield "[pypi-dependencies]"
    for package in _from_its_index(install):
        has_extras = install.extras and package == install.build.name
        extras = f", extras = {_toml(list(install.extras))}" if has_extras else ""
        version = _toml(versions.get(package, "*"))
        yield f"{_key(package)} = {{ version = {version}{extras}{index} }}"


def _pixi_conda(install: Install) -> Iterator[str]:
    channels = dict.fromkeys([*channels_of(install.source), _BASE_CHANNEL])
    yield f"[workspace]\nchannels = {_toml(list(channels))}"
    if install.driver_cuda:
        yield f"\n[system-requirements]\ncuda = {_toml(install.driver_cuda)}"
    yield "\n[dependencies]"
    for build in install.builds:
        for package in build.package, *build.holders:
            name, version, label = package.rsplit("-", 2)
            yield f"{_key(name)} = {{ version = {_toml('==' + version)}, build = {_toml(label)} }}"


_WRITERS: dict[str, Callable[[Install], Iterator[str]]] = {
    "uv": _uv,
    "poetry": _poetry,
    "pixi": _pixi,
}
TOOLS = tuple(_WRITERS)
