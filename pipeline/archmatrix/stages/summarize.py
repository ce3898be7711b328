"""Stage 6: derive one row for each build, and store them in data/summary/."""

from archmatrix.common.files import write_text
from archmatrix.store.data import Data
from archmatrix.store.rows import summary_of
from archmatrix.store.summary import StoredSummary, summary_in


def summarize(data: Data) -> tuple[StoredSummary, dict[str, int]]:
    """Write the summary. Returns it, and the number of builds in each state."""
    summary, states = summary_of(data)
    if data.dry_run:
        return summary, states
    workspace = data.workspace
    write_text(workspace.unsummarized, "")
    summary.write_to(workspace.data)
    workspace.unsummarized.unlink()
    return summary_in(workspace.data), states  # from disk, so that its bytes can be let go
