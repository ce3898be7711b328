"""Apptainer's SIF files, which hold one flat squashfs. The layout is that of sylabs/sif."""

import os
import struct
from pathlib import Path
from typing import IO, Any, NamedTuple

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.common.streams import Cursor
from archmatrix.measure.archives.members import damage, may_hold_gpu_code
from archmatrix.measure.binaries.headers import HEAD_BYTES
from archmatrix.measure.images.layers import (
    Layer,
    LayerEntry,
    contents_of,
    is_kept_as_text,
    path_in_image,
)
from archmatrix.measure.images.manifests import RunSettings, decoded, variables_in

_TABLE, _TABLE_AT = struct.Struct("<8xqq"), 80  # the number of descriptors, and their offset
# type, is used, offset, size, name, and for a partition its file system, role and architecture
_DESCRIPTOR = struct.Struct("<i?12xqq40x128sii3s373x")
_PARTITION, _JSON, _ENCRYPTION, _OCI_INDEX = 0x4004, 0x4006, 0x4008, 0x400A
_SQUASHFS, _PRIMARY = 1, 2
_PLATFORMS = {b"02": "linux-64", b"04": "linux-aarch64", b"06": "linux-ppc64le"}
_MOST_DESCRIPTORS = 1024


class SifHeader(NamedTuple):
    platform: str
    variables: dict[str, str]
    """Those of the image that it was built from."""
    squashfs_at: int


def read_header(file: IO[bytes]) -> SifHeader:
    size = file.seek(0, os.SEEK_END)
    with damage("the SIF header", struct.error, OverflowError, ValueError, OSError):
        file.seek(_TABLE_AT)
        number, table_at = _TABLE.unpack(file.read(_TABLE.size))
        file.seek(table_at)
        table = file.read(min(max(number, 0), _MOST_DESCRIPTORS) * _DESCRIPTOR.size)
        descriptors = [each for each in _DESCRIPTOR.iter_unpack(table) if each[1]]
    variables: dict[str, str] = {}
    system = None
    for kind, _, offset, length, name, file_system, role, architecture in descriptors:
        if kind in (_ENCRYPTION, _OCI_INDEX):
            what = "encrypted" if kind == _ENCRYPTION else "in SingularityCE's OCI-SIF format"
            raise DamagedError(f"it is {what}, which is not supported")
        if not 0 <= offset <= offset + length <= size:
            raise DamagedError("truncated: the SIF file ends early")
        if kind == _JSON and name.rstrip(b"\0") == b"oci-config.json":
            file.seek(offset)
            data = file.read(min(length, limits.IMAGE_JSON_BYTES))
            variables = variables_in(decoded(RunSettings, data, "its configuration"))
        elif (kind, file_system, role) == (_PARTITION, _SQUASHFS, _PRIMARY):
            system = _PLATFORMS.get(architecture[:2]), offset
    if not system or not system[0]:
        raise DamagedError("it has no squashfs partition for a known processor")
    return SifHeader(system[0], variables, system[1])


def read_squashfs(path: Path, offset: int) -> Layer:
    try:
        from PySquashfsImage import SquashFsImage
    except ImportError:
        raise UsageError("to read a SIF file, install archmatrix with its extra [sif]") from None
    # The library has no error of its own, and fails in any way on a damaged image.
    with damage("its squashfs", Exception), SquashFsImage.from_file(path, offset=offset) as image:
        entries = []
        for number, file in enumerate(image, 1):
            limits.enforce(number, limits.LAYER_MEMBERS, "the number of members")
            entries.append(_entry(file))
    return Layer(entries)


def _entry(file: Any) -> LayerEntry:
    """Make the entry of a file. Its name is final, and tells whether it has to be unpacked."""
    path = path_in_image(file.path)
    if file.is_dir:
        return LayerEntry(path, "folder")
    if file.is_symlink:
        return LayerEntry(path, "link", target=file.readlink())
    if not file.is_file:
        return LayerEntry(path, "other")
    if not (may_hold_gpu_code(path) or is_kept_as_text(path) or path.endswith(".py")):
        return LayerEntry(path, "file", file.size)
    data = Cursor(file.iter_bytes())
    contents = contents_of(path, file.size, data.peek(HEAD_BYTES), data.rest())
    return LayerEntry(path, "file", file.size, contents=contents)
