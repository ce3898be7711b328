"""The commands `import`, `merge` and `publish`."""

import re
from pathlib import Path

import click

from archmatrix.commands import options
from archmatrix.commands.options import EXIT_NO, EXIT_USAGE
from archmatrix.common.errors import NothingFitsError, UsageError
from archmatrix.common.text import count, mention
from archmatrix.text.terminal import show


@click.command("import")
@click.argument(
    "summaries", type=click.Path(exists=True, file_okay=False, path_type=Path), metavar="DIR"
)
@options.work_dir
@click.option(
    "--source",
    default="pytorch",
    show_default=True,
    metavar="NAME",
    help="The channel they are of.",
)
@click.option(
    "--platform",
    default="linux-64",
    show_default=True,
    metavar="SUBDIR",
    help="The platform they are of.",
)
def import_(summaries: Path, folder: str, source: str, platform: str) -> int:
    """Take over the old script's summary.json files."""
    from archmatrix.commands.upkeep import import_summaries
    from archmatrix.model.platforms import parse_platform
    from archmatrix.store.workspace import workspace_in

    if not re.fullmatch(r"\w[\w.+-]*", source):
        raise UsageError(f"{source!r} is not the name of a source")
    result = import_summaries(
        workspace_in(folder), summaries, source.lower(), parse_platform(platform)
    )
    show(
        f"{result.taken:,} imported, {result.already_scanned:,} already scanned, "
        f"{result.unreadable:,} skipped.",
        bold=True,
    )
    if result.doubtful:
        show(
            f"{count(len(result.doubtful), 'row disagrees', 'rows disagree')} with "
            "sibling builds of the same release and toolkit:"
        )
    for row, difference in result.doubtful:
        show(f"  {row.build.package} {difference}")
    return 0 if result.taken or result.already_scanned else EXIT_USAGE


@click.command()
@click.argument(
    "shards", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="SHARD..."
)
@options.work_dir
def merge(shards: tuple[Path, ...], folder: str) -> None:
    """Add the data/ of other runs, and write reports/."""
    from archmatrix.commands.upkeep import merge_data
    from archmatrix.store.workspace import workspace_in

    found, taken = merge_data(workspace_in(folder), shards)
    if not found:
        raise NothingFitsError("there is no shard's data to merge")
    show(f"Took {count(taken, 'record')} from {count(found, 'shard')}.")


@click.command()
@options.work_dir
@click.option("--push", is_flag=True, help="Push to origin after committing.")
@click.option(
    "--summary",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Append what changed to this file, as Markdown.",
)
@click.option("--dry-run", is_flag=True, help="Say what changed, and commit nothing.")
@click.option("--allow-lost-rows", is_flag=True, help="Publish even if rows are gone.")
def publish(
    folder: str, push: bool, summary: Path | None, dry_run: bool, allow_lost_rows: bool
) -> None:
    """Commit data/ and reports/ if they changed."""
    from archmatrix.commands.upkeep import publish_data
    from archmatrix.store.workspace import workspace_in

    publication = publish_data(
        workspace_in(folder), push=push, dry_run=dry_run, allow_lost_rows=allow_lost_rows
    )
    if summary:
        with summary.open("a", encoding="utf-8") as file:
            file.write(f"## {publication.outcome}\n\n{publication.changes.as_markdown()}")
    for line in f"{publication.outcome}\n\n{publication.changes.as_text()}".splitlines():
        show(line)
    for path in publication.left_out:
        mention(
            f"warning: {path} is left out of the commit, as GitHub would refuse a file so large"
        )
    if publication.refusal:
        raise NothingFitsError(
            f"not published: {publication.refusal}\n"
            "Restore their records or wait for the source, or pass --allow-lost-rows"
        )


@click.command()
@click.argument("shards", nargs=-1, type=click.Path(path_type=Path), metavar="[SHARD...]")
@options.work_dir
def health(shards: tuple[Path, ...], folder: str) -> int:
    """Exit 1 if a source keeps failing, or if no archive came to the shards."""
    from archmatrix.commands.upkeep import alarms
    from archmatrix.store.workspace import workspace_in

    found = alarms(workspace_in(folder), shards)
    for line in found or ["No source has been failing for long."]:
        show(line)
    return EXIT_NO if found else 0


COMMANDS = [import_, merge, publish, health]
