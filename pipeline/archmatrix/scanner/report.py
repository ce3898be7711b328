"""Stage 7: write reports/ from the summary."""

from collections.abc import Iterator

from archmatrix.common.files import write_text
from archmatrix.model.rows import Summary
from archmatrix.output import markdown, page, picture, tables
from archmatrix.output.matrix import fold
from archmatrix.store import summary as summary_file
from archmatrix.store.workspace import Workspace


def report(workspace: Workspace, summary: Summary) -> None:
    written = set()
    for name, text in _files(summary):
        write_text(workspace.reports / name, text)
        written.add(name)
    for path in (workspace.reports / markdown.PAGES).glob("*.md"):
        if f"{markdown.PAGES}/{path.name}" not in written:
            path.unlink()


def _files(summary: Summary) -> Iterator[tuple[str, str]]:
    """One after another, as the largest have tens of megabytes."""
    yield summary_file.FILENAME, summary_file.dump_summary(summary)
    lines = fold(summary)
    yield from tables.render(summary, lines).items()
    yield from markdown.render(summary, lines).items()
    yield "index.html", page.render(summary, lines)
    yield "matrix.svg", picture.render(summary, lines)
