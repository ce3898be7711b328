"""Reads a fleet from what Slurm and Kubernetes print of their nodes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.text import printable
from archmatrix.hardware.drivers import parse_driver
from archmatrix.hardware.gpu_lists import find_gpus, implied_by
from archmatrix.model.machines import UNIDENTIFIED, Driver, Gpu, Machine
from archmatrix.model.platforms import platform_of

_SINFO_LINE = re.compile(r"(?m)^([^|\s]+)\|[^|\n]*\|([^|\n]*)\|([^|\n]*)$")
_SCONTROL_KEY = re.compile(r"(?<!\S)(NodeName|Arch|AvailableFeatures|Gres)=(\S*)")
_CAPABILITY = re.compile(
    r"(?:gpu[_-]?)?(?:cc|sm|compute(?:[_-]capability)?)[:_-]?([0-9]{1,2})[._]?([0-9])"
)
_DRIVER = re.compile(r"(?:(?:gpu|nvidia)[_-]?)?driver[:_-]?r?([0-9]{3}(?:\.[0-9]+){0,2})")
_ABOUT_THE_GPU = re.compile(r"gpu(?:[_-]?(?:sku|gen|model|type|arch))?[:_-](.+)")
# A2, L4 or 2680 may as well be a rack or a processor.
_NAMES_A_GPU = re.compile(r"(?=.*[a-z])[\w.-]{3,}|t4")
_PROCESSORS = ("x86_64", "amd64", "aarch64", "arm64", "ppc64le")
NVIDIA_LABEL = "nvidia.com/"
LABELS_THAT_DECIDE = (
    f"{NVIDIA_LABEL}gpu.compute.major",
    f"{NVIDIA_LABEL}gpu.compute.minor",
    f"{NVIDIA_LABEL}cuda.driver-version.full",
    "kubernetes.io/arch",
)


def nodes_in(text: str, platform: str) -> list[Machine] | None:
    """Return the nodes that have a GPU, or None if the text is not a scheduler's."""
    if text.lstrip().startswith("{"):
        nodes = list(_kubernetes_nodes(text))
    elif re.search(r"(?m)^NodeName=", text):
        blocks = (dict(_SCONTROL_KEY.findall(e)) for e in re.split(r"(?m)^(?=NodeName=)", text)[1:])
        nodes = [
            _slurm_node(
                e["NodeName"],
                e.get("Gres", ""),
                e.get("AvailableFeatures", ""),
                platform,
                e.get("Arch", ""),
            )
            for e in blocks
        ]
    elif _SINFO_LINE.match("".join(text.strip().splitlines()[:1])):
        nodes = [_slurm_node(*cells, platform) for cells in _sinfo_rows(text)]
    else:
        return None
    with_gpus = list(dict.fromkeys(each for each in nodes if each.gpus))
    if not with_gpus:
        raise UsageError("none of its nodes has a GPU")
    return with_gpus


def _sinfo_rows(text: str) -> Iterator[tuple[str, str, str]]:
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if row := _SINFO_LINE.fullmatch(line):
            yield row[1], row[2], row[3]
        elif line:
            raise UsageError(f'line {number} is not as `sinfo -h -N -o "%N|%P|%G|%f"` prints it')


def _slurm_node(name: str, gres: str, listed: str, usual: str, processor: str = "") -> Machine:
    features = tuple(printable(e) for e in listed.strip().split(",") if e not in ("", "(null)"))
    lowered = [each.lower() for each in features]
    processor = processor or next((each for each in lowered if each in _PROCESSORS), "")
    platform = platform_of(f"linux-{processor}") if processor else ""
    kinds = list(dict.fromkeys(_gpu_types(gres)))
    if not kinds and any(each == "gpu" or _CAPABILITY.fullmatch(each) for each in lowered):
        kinds = [""]  # the site hands out whole nodes by their features
    clues = lowered if len(kinds) == 1 else []  # else a feature may be about the other card
    gpus = tuple(
        dict.fromkeys(gpu for kind in kinds for gpu in _identified(kind, clues, platform or usual))
    )
    drivers = {match[1] for each in lowered if (match := _DRIVER.fullmatch(each))}
    driver = Driver(drivers.pop()) if len(drivers) == 1 else None
    return Machine(
        gpus, driver, platform or implied_by(gpus), name=printable(name), features=features
    )


def _gpu_types(gres: str) -> Iterator[str]:
    """Yield the type of each GPU resource, as in gpu:a100:4(S:0-1). It may be empty."""
    for item in re.sub(r"\([^)]*\)?", "", gres.strip().lower()).split(","):
        if re.match(r"(gres/)?gpu(:|$)", item):
            parts = [each for each in item.split(":")[1:] if each != "no_consume"]
            number = parts.pop() if parts and re.fullmatch("[0-9]+[kmg]?", parts[-1]) else "1"
            if number != "0":
                yield ":".join(parts)


def _identified(kind: str, features: list[str], platform: str) -> list[Gpu]:
    """Return the GPUs that a type and the node's features leave possible. A job must suit all."""
    by_type = [] if re.fullmatch("[0-9]{1,3}", kind) else _named(kind, platform)
    capabilities = (_CAPABILITY.fullmatch(each) for each in features)
    stated = [[Gpu(arch := f"sm_{each[1]}{each[2]}", arch)] for each in capabilities if each]
    clues = [by_type, *stated]
    if len(by_type) != 1:
        for feature in features:
            about = _ABOUT_THE_GPU.fullmatch(feature)
            if about or _NAMES_A_GPU.fullmatch(feature):
                clues.append(_named(about[1] if about else feature, platform))
    clues = sorted(filter(None, clues), key=lambda gpus: (not gpus[0].has_a_name, len(gpus)))
    archs = set.intersection(*({gpu.arch for gpu in each} for each in clues)) if clues else set()
    fitting = [replace(gpu, ambiguity="") for gpu in (clues or [[]])[0] if gpu.arch in archs]
    return fitting or [Gpu(printable(f"gpu:{kind}".rstrip(":")), UNIDENTIFIED)]


def _named(text: str, platform: str) -> list[Gpu]:
    with suppress(UsageError):
        return find_gpus(text, platform) if text else []
    return []


def _kubernetes_nodes(text: str) -> Iterator[Machine]:
    try:
        value = json.loads(text)
        yield from map(_kubernetes_node, value.get("items", [value]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UsageError("it is not whole, as `kubectl get nodes -o json` prints it") from None


def _kubernetes_node(node: dict[str, Any]) -> Machine:
    name, labels = printable(node["metadata"]["name"]), node["metadata"].get("labels", {})
    major, minor, version, processor = (labels.get(key, "") for key in LABELS_THAT_DECIDE)
    product = re.sub("-(MIG-.*|SHARED)$", "", labels.get(f"{NVIDIA_LABEL}gpu.product", ""))
    by_name = _named(product.replace("-", " "), "linux-64")
    resources = node.get("status", {}).get("capacity", {}).items()
    has_a_gpu = any(re.search("/(gpu|mig-)", key) and number != "0" for key, number in resources)
    if major and minor:
        arch = f"sm_{int(major)}{int(minor)}"
        gpus = [e for e in by_name if e.arch == arch][:1] or [Gpu(printable(product) or arch, arch)]
    elif by_name or not (
        has_a_gpu or product or labels.get(f"{NVIDIA_LABEL}gpu.present") == "true"
    ):
        gpus = by_name
    else:
        gpus = [Gpu(printable(product) or "GPU", UNIDENTIFIED)]
    older = (labels.get(f"{NVIDIA_LABEL}cuda.driver.{part}") for part in ("major", "minor", "rev"))
    version = version or ".".join(filter(None, older))
    cards = tuple(replace(gpu, ambiguity="") for gpu in gpus)
    return Machine(
        cards,
        parse_driver(version) if version and cards else None,
        platform_of(f"linux-{processor}") or implied_by(cards),
        name=name,
        features=tuple(f"{key}={labels[key]}" for key in LABELS_THAT_DECIDE if key in labels),
    )
