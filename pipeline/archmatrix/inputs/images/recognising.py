"""Tells an image from any other input, by its content. Every `check` asks, so it imports little."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.common.text import decode, printable

ImageKind = Literal["registry", "archive", "folder", "sif", "root"]

_FIRST_IN_AN_ARCHIVE = re.compile(
    rb"(\./)?(blobs(/|\0)|(oci-layout|index\.json|manifest\.json|repositories)\0|(sha256:)?[0-9a-f]{64}[/.\0])"
)
_SIGNS_OF_A_ROOT = ("etc/os-release", "usr/lib/os-release", ".singularity.d", ".dockerenv")
_RECIPE = re.compile(
    r"(?:[ \t]*(?:#.*|ARG[ \t].*)?\n)*[ \t]*"
    r"(?:(?P<docker>FROM[ \t]+(?:--\S+[ \t]+)?\S+(?:[ \t]+AS[ \t]+\S+)?[ \t]*$)|Bootstrap:)",
    re.IGNORECASE | re.MULTILINE,
)
_HEAD_BYTES = 256 * 1024  # a block of zstd gives nothing until it is whole


class ImageInput(NamedTuple):
    kind: ImageKind
    place: str
    """A path, or a reference."""
    tag: str = ""
    """Which image, where an archive or a folder holds several."""


def image_input(typed: str) -> ImageInput | None:
    """Recognise an image. Raises UsageError for a Dockerfile, which is no project either."""
    if typed.lower().startswith("docker://"):
        return ImageInput("registry", typed)
    place, tag = os.path.expanduser(typed), ""  # noqa: PTH111 (Path would change the spelling)
    if not os.path.lexists(place):
        starts = (match.start() for match in re.finditer(":", place))
        at = next((at for at in starts if os.path.lexists(place[:at])), None)
        if at is None:
            return None
        place, tag = place[:at], place[at + 1 :]
    path = Path(place)
    kind = folder_image_kind(path) if path.is_dir() else _kind_of_file(path)
    if kind is None or (tag and kind not in ("archive", "folder")):
        return None
    return ImageInput(kind, place, tag)


def folder_image_kind(folder: Path) -> ImageKind | None:
    if (folder / "oci-layout").is_file() or (
        (folder / "repositories").is_file() and (folder / "manifest.json").is_file()
    ):
        return "folder"
    if any(os.path.lexists(folder / sign) for sign in _SIGNS_OF_A_ROOT):
        return "root"
    return None


def _kind_of_file(path: Path) -> ImageKind | None:
    if not path.is_file():  # reading a pipe would use it up
        return None
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return None  # the reader of files says why
    if head[32:41] == b"SIF_MAGIC":
        return "sif"
    if head.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
        head = _start_unpacked(head)
    if head[257:262] == b"ustar":
        # `tar -C FOLDER .` puts the folder itself first.
        first = head[512:] if head.startswith((b"./\0", b".\0")) else head
        return "archive" if _FIRST_IN_AN_ARCHIVE.match(first) else None
    if recipe := _RECIPE.match(decode(head[:8192])):
        how = (
            "`docker build -t NAME .` and `docker save NAME -o image.tar`"
            if recipe["docker"]
            else "`apptainer build image.sif FILE`"
        )
        raise UsageError(
            f"{printable(str(path))} is a recipe and not an image; run {how}, and give the result"
        )
    return None


def _start_unpacked(head: bytes) -> bytes:
    from archmatrix.measure.archives.tars import unpacked_by_content

    with suppress(DamagedError):
        return next(unpacked_by_content([head]), b"")
    return b""
