"""The JSON that the answers to several questions share."""

from collections.abc import Iterable
from typing import Any

from archmatrix.model.verdicts import Assessment, Card, Finding, Verdict

Json = dict[str, Any]


def findings_json(findings: Iterable[Finding]) -> Json:
    every = [{"id": f.id, "severity": f.severity, "message": f.message} for f in findings]
    return {"notes": [finding["message"] for finding in every], "findings": every}


def verdict_json(card: Card, verdict: Verdict) -> Json:
    return {
        "gpu": card.gpu.name,
        "arch": card.gpu.arch,
        "driver": card.driver.version if card.driver else None,
        "machine": card.machine_name or None,
        "verdict": verdict.answer,
        "runs": verdict.runs,
        "via": verdict.via or None,
        "without": list(verdict.without),
        **findings_json(verdict.findings),
    }


def assessment_json(assessment: Assessment) -> Json:
    verdicts = [verdict_json(card, verdict) for card, verdict in assessment.verdicts.items()]
    return {"verdict": assessment.answer, "runs": assessment.runs, "verdicts": verdicts}
