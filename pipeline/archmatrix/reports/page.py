"""index.html. Its verdicts and words are worked out in Python; the scripts look them up."""

import json
from pathlib import Path

from archmatrix.common.templating import fill
from archmatrix.model.rows import Summary
from archmatrix.reports.markdown import coverage_sentence, evidence_sentence
from archmatrix.reports.matrix import Line
from archmatrix.reports.page_advice import advice_data
from archmatrix.reports.page_matrix import matrix_data
from archmatrix.rules.gpu_names import search_data

TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("common.js", "gpus.js", "advice.js", "matrix.js", "view.js")


def render(summary: Summary, lines: list[Line]) -> str:
    data = {"search": search_data(), **advice_data(summary), **matrix_data(lines)}
    # No "<" is left that could close the script element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return fill(
        TEMPLATES / "page.html",
        data=embedded,
        style=(TEMPLATES / "page.css").read_text("utf-8"),
        script="\n".join((TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS),
        evidence=evidence_sentence(summary),
        sources=summary.sources,
        coverage=coverage_sentence(summary.sources),
    )
