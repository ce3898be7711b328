"""Stage 7: write reports/ from the summary."""

from archmatrix.common.files import write_text
from archmatrix.model.rows import Summary
from archmatrix.reports import markdown, page, picture, tables
from archmatrix.reports.matrix import fold
from archmatrix.store import summary as summary_file
from archmatrix.store.workspace import Workspace


def report(workspace: Workspace, summary: Summary) -> None:
    lines = fold(summary)
    files = {
        **tables.render(summary, lines),
        "table.md": markdown.render(summary, lines),
        "index.html": page.render(summary, lines),
        "matrix.svg": picture.render(summary, lines),
        summary_file.FILENAME: summary_file.dump_summary(summary),
    }
    for name, text in files.items():
        write_text(workspace.reports / name, text)
