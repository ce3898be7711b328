"""The options that keep a job to the nodes on which its software runs."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from archmatrix.common.errors import UsageError
from archmatrix.hardware.schedulers import LABELS_THAT_DECIDE
from archmatrix.model.machines import Machine

_PLAIN_FEATURE = re.compile(r"\w[\w.:-]*", re.ASCII)
_PLAIN_NAME = re.compile(r"\w(?:[\w.-]|,\w|\[[0-9,-]+\])*", re.ASCII)  # or a list: gpu[01-04],a1
_NO_NODE = "archmatrix_found_no_node"


def refusal(scheduler: str) -> str:
    """Return what no node meets, so that a job is not sent anywhere after a failure."""
    if scheduler == "slurm":
        return f"--constraint={_NO_NODE}"
    return _affinity([{"matchExpressions": [{"key": _NO_NODE, "operator": "Exists"}]}])


def restriction(scheduler: str, nodes: Sequence[Machine], fit: Collection[str]) -> str:
    """Return the options for sbatch, or a pod's affinity. `fit` has the names of some nodes."""
    for node in nodes:
        if not _PLAIN_NAME.fullmatch(node.name):
            what = (
                f"{node.name!r} is not the name of a node" if node.name else "a machine has no name"
            )
            raise UsageError(f"{what}; give --fleet the scheduler's own list of nodes")
    wanted = [each for each in nodes if each.name in fit]
    others = [each for each in nodes if each.name not in fit]
    return _for_slurm(wanted, others) if scheduler == "slurm" else _for_kubernetes(wanted, others)


def _for_slurm(wanted: list[Machine], others: list[Machine]) -> str:
    if not others:
        return ""
    if features := _separating_features(wanted, others):
        return f"--constraint={'|'.join(features)}"
    return f"--exclude={','.join(dict.fromkeys(each.name for each in others))}"


def _separating_features(wanted: list[Machine], others: list[Machine]) -> list[str]:
    """Return few features of which each wanted node has one and no other any, if there are such."""
    shared = {feature for each in others for feature in each.features}
    left = [{e for e in node.features if _PLAIN_FEATURE.fullmatch(e)} - shared for node in wanted]
    chosen = []
    while left and all(left):
        counts = Counter(feature for features in left for feature in sorted(features))
        chosen.append(best := max(counts, key=counts.__getitem__))
        left = [features for features in left if best not in features]
    return [] if left else sorted(chosen)


def _for_kubernetes(wanted: list[Machine], others: list[Machine]) -> str:
    """Ask by the labels that decide a verdict, so that a new node of the same kind is taken too."""
    kinds = list(dict.fromkeys(each.features for each in wanted))
    is_exact = all(
        any(label.startswith(f"{LABELS_THAT_DECIDE[0]}=") for label in kind)
        and not any(set(kind) <= set(other) for other in {each.features for each in others})
        for kind in kinds
    )
    if is_exact:
        return _affinity([{"matchExpressions": list(_expressions(kind))} for kind in kinds])
    # A field, unlike a label, takes only one value.
    by_name = (_expressions([f"metadata.name={each.name}"]) for each in wanted)
    return _affinity([{"matchFields": list(each)} for each in by_name])


def _expressions(labels: Sequence[str]) -> Iterator[dict[str, Any]]:
    for key, _, value in (each.partition("=") for each in labels):
        yield {"key": key, "operator": "In", "values": [value]}


def _affinity(terms: list[dict[str, Any]]) -> str:
    import yaml

    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return yaml.safe_dump({"affinity": {"nodeAffinity": required}}, sort_keys=False).rstrip()
