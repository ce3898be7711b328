"""Bounds on untrusted input, each well above the largest real value (docs/reliability.md)."""

from archmatrix.common.errors import DamagedError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

CONDA_INDEX_BYTES = 1 * GIB
WHEEL_PAGE_BYTES = 64 * MIB
PAGE_LINKS = 500_000
ARCHIVE_BYTES = 32 * GIB
UNPACKED_BYTES = 64 * GIB
MEMBERS = 250_000
ZIP_DIRECTORY_BYTES = 48 * MIB
METADATA_BYTES = 64 * MIB
HEADER_BYTES = 1 * MIB
ZSTD_WINDOW_BYTES = 256 * MIB
CODE_OBJECT_BYTES = 128 * MIB
KPACK_TABLE_BYTES = 16 * MIB
IMAGE_LAYERS = 512
LAYER_MEMBERS = 2_000_000
LAYER_BYTES = 256 * GIB
LAYER_TEXT_BYTES = 256 * MIB
IMAGE_JSON_BYTES = 4 * MIB
PATH_PARTS = 256
PROJECT_OR_FLEET_BYTES = 64 * MIB
PASTE_BYTES = 1 * MIB
FATBINS = 500_000
TARGETS = 1024

# GitHub warns of a file over 50 MB, and refuses a push that has one over 100 MiB.
COMMITTED_FILE_BYTES = 24_000_000
REFUSED_FILE_BYTES = 100_000_000
SUMMARY_FILES = 1024


def enforce(value: int, limit: int, what: str) -> None:
    if value > limit:
        raise DamagedError(f"{what} is over the limit of {limit:,}")
