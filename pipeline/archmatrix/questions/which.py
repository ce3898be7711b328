"""Which build should I install?"""

import re
from collections.abc import Sequence

from archmatrix.advice.catalogue import Catalogue
from archmatrix.advice.ranking import Advice, Query
from archmatrix.common.errors import UsageError
from archmatrix.common.files import Where
from archmatrix.common.text import suggestion
from archmatrix.inventory.machines import common_platform
from archmatrix.model.machines import Fleet
from archmatrix.model.pythons import parse_python
from archmatrix.model.rows import Summary
from archmatrix.model.specs import parse_spec
from archmatrix.output.settings import TAKES_CONDA, TOOLS
from archmatrix.packages.profiles import main_framework, related_names
from archmatrix.questions.stored import stored_summary


def ask(
    spec: str,
    fleet: Fleet,
    python: str | None,
    sources: Sequence[str],
    folder: Where | None,
    data: Where | None,
    tool: str | None = None,
) -> Advice:
    """From what the user typed."""
    if tool and tool not in TOOLS:
        raise UsageError(f"there are no settings for {tool!r}; {suggestion(tool, TOOLS)}")
    is_bare_version = re.fullmatch(r"[0-9.]+(\+[\w.]+)?", spec)
    query = Query(
        parse_spec(f"{main_framework().name}={spec}" if is_bare_version else spec),
        common_platform(fleet),
        parse_python(python) if python else "",
        tuple(name.lower() for name in sources),
        "pip" if tool and tool not in TAKES_CONDA else "",
    )
    summary = _summary(related_names([query.spec.name]), folder, data)
    known = [source.name for source in summary.sources]
    for name in query.sources:
        if name not in known:
            raise UsageError(f"there is no source {name!r}; {suggestion(name, known)}")
    return Advice(Catalogue(summary), query, fleet)


def _summary(names: set[str], folder: Where | None, data: Where | None) -> Summary:
    if data is None:
        return stored_summary(folder, names)
    from archmatrix.reports.published import published_summary

    return published_summary(data, names)
