"""The one test of whether some GPU code is enough to matter."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from archmatrix.common.files import read_facts
from archmatrix.model.code import Amount, KernelGroup, amount_of
from archmatrix.model.libraries import CodeSet, Kernels


class Threshold(Struct, frozen=True, forbid_unknown_fields=True):
    one_in: int
    """The share that is enough: 3 for a third."""
    rests_on: str
    least_fatbins: int | None = None
    """Fewer than this never count by their number. Without it, only bytes count."""


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    own_code: Threshold
    all_code: Threshold
    beside_one_card: Threshold
    unusual_sections: Threshold
    unusual_in_its_file: Threshold
    vendors_majority: Threshold
    kernel_files: Threshold
    substantial_library: Threshold


THRESHOLDS = read_facts(Thresholds, Path(__file__).with_name("thresholds.toml"))


class Comparison(Struct, frozen=True):
    part: Amount
    whole: Amount
    threshold: Threshold

    @property
    def is_significant(self) -> bool:
        """Tell whether it matters by bytes or by number, as many small files can hold most uses."""
        part, whole, threshold = self.part, self.whole, self.threshold
        by_bytes = part.stored_bytes * threshold.one_in >= whole.stored_bytes
        by_number = part.fatbins * threshold.one_in >= whole.fatbins
        is_countable = threshold.least_fatbins and part.fatbins >= threshold.least_fatbins
        return (part.stored_bytes > 0 and by_bytes) or bool(is_countable and by_number)


def compare(
    part: Iterable[KernelGroup | CodeSet | Kernels],
    whole: Iterable[KernelGroup | CodeSet | Kernels],
    threshold: Threshold,
) -> Comparison:
    return Comparison(amount_of(part), amount_of(whole), threshold)
