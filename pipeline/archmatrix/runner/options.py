"""The options that `table` and the stages share, and the sources that they come to."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from archmatrix.common.errors import UsageError
from archmatrix.common.text import suggestion
from archmatrix.sources.http.client import Timeouts
from archmatrix.sources.kinds import kind_of
from archmatrix.sources.source import (
    EVERY_PACKAGE,
    Source,
    SourceConfig,
    load_config,
    parse_source,
    resolve,
)
from archmatrix.store.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Options:
    workspace: Workspace
    sources: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()
    mirror: str = ""
    offline: bool = False
    budget: int | None = None
    """None for no limit."""
    jobs: int = 2
    dry_run: bool = False
    rescan: bool = False
    engine: str = "native"
    shard: tuple[int, int] = (1, 1)
    deadline: float | None = None
    """On the clock of `time.monotonic`."""
    scheduler: str = ""
    survey: Workspace | None = None
    """What `survey` handed over, to be used instead of the indexes."""
    hand_over: Workspace | None = None
    starts_from_bundle: bool = True
    timeouts: Timeouts = field(default_factory=Timeouts.from_environment)

    @property
    def names_its_sources(self) -> bool:
        return bool(self.channels or self.indexes)

    @property
    def scans_as_configured(self) -> bool:
        """Tell whether it looks for just what sources.toml names."""
        return not (self.names_its_sources or self.packages or self.platforms)

    @property
    def shows_health(self) -> bool:
        """Tell whether it shows how the sources are doing. A mirror given for one run does not."""
        return (
            self.scans_as_configured
            and not self.offline
            and bool(self.hand_over or not self.mirror)
        )

    @property
    def writes_reports(self) -> bool:
        """Tell whether it ends with stages 6 and 7. A shard leaves those to `merge`."""
        return not (self.dry_run or self.hand_over)

    @property
    def scratch(self) -> Path:
        return self.workspace.cache / "scratch"

    def configs(self) -> list[SourceConfig]:
        configs = [parse_source(typed, "conda") for typed in self.channels]
        configs += [parse_source(typed, "pip") for typed in self.indexes]
        configs = configs or load_config(self.workspace.sources_file, self.workspace.root)
        names = [config.name for config in configs]
        for name in names:
            if names.count(name) > 1:
                raise UsageError(f"two sources are named {name!r}; name one with NAME=WHERE")
        for name in self.sources:
            if name not in names:
                raise UsageError(f"there is no source {name!r}; {suggestion(name, names)}")
        return [config for config in configs if config.name in (self.sources or names)]

    def resolved(self) -> list[Source]:
        return self.filtered([resolve(config, self.mirror) for config in self.configs()])

    def filtered(self, sources: list[Source]) -> list[Source]:
        """Apply --package and --platform to sources. A spec need only make sense to one of them."""
        sources = [replace(each, platforms=self.platforms or each.platforms) for each in sources]
        if not self.packages:
            return sources
        for typed in self.packages:
            errors = [spec_error(typed, source) for source in sources]
            if errors and errors[-1] and all(errors):
                raise errors[-1]
        narrowed = (
            replace(source, packages=tuple(p for p in self.packages if not spec_error(p, source)))
            for source in sources
        )
        return [source for source in narrowed if source.packages]


def spec_error(typed: str, source: Source) -> UsageError | None:
    if typed == EVERY_PACKAGE:
        is_too_large = source.is_pypi
        return UsageError("PyPI is too large for '*'; name the packages") if is_too_large else None
    try:
        kind_of(source.installer).check_spec(typed)
    except UsageError as error:
        return error
    return None
