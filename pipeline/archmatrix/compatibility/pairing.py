"""Which torchvision and torchaudio go with a torch build, by what each one requires."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import product

from archmatrix.model.builds import COMPANIONS, TORCH_NAMES, Build
from archmatrix.model.rows import Row
from archmatrix.model.versions import python_fits, satisfies, version_order

# From this release torchaudio uses torch's stable ABI, and at first named no torch at all.
_STABLE_TORCHAUDIO = "2.11"


class Pairing:
    def __init__(self, rows: Iterable[Row]) -> None:
        self._offered: dict[tuple[object, ...], list[Row]] = defaultdict(list)
        self._fitting: dict[tuple[str, ...], list[Row]] = {}
        for row in rows:
            build = row.build
            if (
                build.name in COMPANIONS
                and build.requires_torch is not None
                and not build.withdrawn
            ):
                # Most pin one torch. Filing them under it keeps the search linear.
                pin = re.fullmatch(r"==([0-9.]*[0-9])(\+[\w.]+)?", build.requires_torch)
                pinned = version_order(pin[1]) if pin else None
                self._offered[
                    build.source, build.platform, build.name, build.toolkit, pinned
                ].append(row)

    def companions(self, torch: Build) -> dict[str, Row | None]:
        """None for a companion of which no matching build is known."""
        if torch.name not in TORCH_NAMES:
            return {}
        return {
            name: next(
                (row for row in self._candidates(torch, name) if _same_python(row.build, torch)),
                None,
            )
            for name in COMPANIONS
        }

    def _candidates(self, torch: Build, name: str) -> list[Row]:
        key = *torch.family, name
        if key not in self._fitting:
            rows = [
                row
                for toolkit, pinned in product(
                    {"", torch.toolkit}, (None, version_order(torch.release))
                )
                for row in self._offered[torch.source, torch.platform, name, toolkit, pinned]
                if _accepts(torch, row.build.requires_torch or "") and _pairs(row.build, torch)
            ]
            self._fitting[key] = sorted(rows, key=lambda row: _preference(row.build), reverse=True)
        return self._fitting[key]


def _preference(build: Build) -> tuple[object, ...]:
    return bool(build.toolkit), version_order(build.version), build.key


def _same_python(companion: Build, torch: Build) -> bool:
    return companion.python == torch.python or python_fits(
        companion.python, "", torch.python or "py3"
    )


def _accepts(torch: Build, requires: str) -> bool:
    if torch.installer == "pip":
        return satisfies(torch.version, requires)
    return _conda_accepts(requires, torch.version, torch.package.rpartition("-")[2])


@cache
def _conda_accepts(requires: str, version: str, build_string: str) -> bool:
    from rattler import BuildString, MatchSpec, PackageRecord
    from rattler.exceptions import InvalidMatchSpecError, InvalidVersionError

    try:
        record = PackageRecord(
            "pytorch", version, BuildString.new_unchecked(build_string), 0, "noarch"
        )
        return MatchSpec(f"pytorch {requires}").matches(record)
    except (InvalidMatchSpecError, InvalidVersionError):
        return False


def _pairs(companion: Build, torch: Build) -> bool:
    """For a companion whose requirement admits this torch."""
    if companion.variant not in ("", torch.variant) or (
        companion.cpu_only and "+" in companion.version
    ):
        return False
    requires = companion.requires_torch or ""
    if re.search(r"==|<|~=|^=?[0-9]", requires):
        return True
    # An open requirement admits every later torch, so only the toolkit can vouch for the pair.
    stable = (
        version_order(_STABLE_TORCHAUDIO)
        <= version_order(companion.release)
        <= version_order(torch.release)
    )
    promised = bool(re.search("[0-9]", requires)) or (companion.name == "torchaudio" and stable)
    return promised and bool(torch.toolkit) and companion.toolkit == torch.toolkit
