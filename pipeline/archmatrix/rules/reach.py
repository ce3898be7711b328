"""How each share of a package's code reaches one card: as machine code, through PTX, or not."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

from archmatrix.model.code import Share
from archmatrix.model.distributions import Distribution
from archmatrix.model.targets import Target, parse_target
from archmatrix.model.versions import numbers
from archmatrix.rules.bulk import is_for_one_processor, processors
from archmatrix.rules.matching import best_target, needs_jit
from archmatrix.rules.shares import own_shares, total_bytes, total_fatbins

# The least share, by bytes or by count, that is taken to be met in ordinary use.
_OF_OWN_CODE = 1 / 3
_OF_ALL_CODE = 1 / 10
_LEAST_FATBINS = 3
"""Fewer are never a real share by count alone."""


class Reach:
    def __init__(self, package: Distribution, gpu: Target) -> None:
        self._list = package.code.built_for
        shares = package.code.shares
        self._shares = [s for s in shares if parse_target(s.targets[0]).vendor == gpu.vendor]
        self._via = {s: best_target(s.targets, gpu.name, package.toolkit) for s in self._shares}
        # A vendor's code has kernels apart for each card, so what is for others is not missing.
        self._compiled_here = [share for share in self._shares if not share.is_prebuilt]
        self.missing = [share for share in self._compiled_here if not self._via[share]]
        self.by_jit = [s for s in self._compiled_here if (via := self._via[s]) and needs_jit(via)]

    @cached_property
    def general_own_code(self) -> list[Share]:
        """Without the kernels for particular cards, which a package steers around on others."""
        return [s for s in own_shares(self._compiled_here) if not self._is_special_purpose(s)]

    def _is_special_purpose(self, share: Share) -> bool:
        machine_code = [t for t in map(parse_target, share.targets) if t.kind == "sass"]
        is_all_suffixed = bool(machine_code) and all(target.suffix for target in machine_code)
        is_narrow = is_all_suffixed or is_for_one_processor(share.targets)
        return is_narrow and share.targets != self._list

    @cached_property
    def own_code_that_cannot_load(self) -> list[Share]:
        """Empty unless it is a real share."""
        general = self.general_own_code
        missing = [share for share in general if not self._via[share]]
        return missing if _is_real(missing, general, _OF_OWN_CODE) else []

    @cached_property
    def own_code_needs_jit(self) -> bool:
        general, by_jit = self.general_own_code, set(self.by_jit)
        return _is_real([share for share in general if share in by_jit], general, _OF_OWN_CODE)

    @cached_property
    def ptx_in_use(self) -> str:
        """The version that the driver has to know, if a real share comes through PTX."""
        loadable = [share for share in self._compiled_here if self._via[share]]
        is_real = self.own_code_needs_jit or _is_real(self.by_jit, loadable, _OF_ALL_CODE)
        return max((s.ptx_version for s in self.by_jit), key=numbers) if is_real else ""

    @cached_property
    def needs_zstd(self) -> bool:
        """Only the entries that serve the card count. Many files use zstd for new cards alone."""
        loadable = {share: via for share, via in self._via.items() if via}
        packed = [share for share, via in loadable.items() if via.name in share.zstd_targets]
        own = own_shares(list(loadable))
        return _is_real(packed, list(loadable), _OF_ALL_CODE) or _is_real(
            own_shares(packed), own, _OF_OWN_CODE
        )

    @cached_property
    def lost_guests(self) -> dict[str, list[Share]]:
        """The families of which nothing reaches the card."""
        served = {share.guest for share, via in self._via.items() if via}
        lost: dict[str, list[Share]] = {}
        for share in sorted(self._shares, key=lambda share: share.guest.lower()):
            if share.guest and share.guest not in served:
                lost.setdefault(share.guest, []).append(share)
        return lost

    @cached_property
    def serving_guests(self) -> list[str]:
        """Empty if any of its own code reaches the card too."""
        served = {share.guest for share, via in self._via.items() if via}
        return [] if "" in served else sorted(served, key=str.lower)

    @cached_property
    def is_all_prebuilt(self) -> bool:
        return bool(self._shares) and not self._compiled_here

    def libraries_built_apart(self) -> list[str]:
        """Those with own code for this card that share no processor with the package's list."""
        by_library: dict[str, list[Share]] = {}
        for share in self._compiled_here:
            by_library.setdefault(share.library, []).append(share)
        return [
            library
            for library, shares in by_library.items()
            if any((via := self._via[s]) and not needs_jit(via) for s in own_shares(shares))
            and processors(self._list).isdisjoint(processors(t for s in shares for t in s.targets))
            and _is_real(shares, self._compiled_here, _OF_ALL_CODE)
        ]


@lru_cache(maxsize=64)  # a card is judged with one driver after another
def reach_of(package: Distribution, gpu: Target) -> Reach:
    return Reach(package, gpu)


def _is_real(some: Sequence[Share], every: Sequence[Share], share: float) -> bool:
    if not some:
        return False
    by_bytes = total_bytes(some) >= share * total_bytes(every)
    by_count = total_fatbins(some) >= max(share * total_fatbins(every), _LEAST_FATBINS)
    return by_bytes or by_count
