"""Stage 7: write reports/ from the summary."""

from archmatrix.common.files import remove_all_but, write_text
from archmatrix.reports.views import FILES_THAT_COME_AND_GO, report_files
from archmatrix.store.summary import StoredSummary
from archmatrix.store.workspace import Workspace


def report(workspace: Workspace, summary: StoredSummary) -> None:
    summary.write_to(workspace.reports)
    written = set()
    for name, text in report_files(summary):
        write_text(workspace.reports / name, text)
        written.add(workspace.reports / name)
    for pattern in FILES_THAT_COME_AND_GO:
        remove_all_but(workspace.reports, written, pattern)
