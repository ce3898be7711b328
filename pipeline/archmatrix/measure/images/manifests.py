"""The JSON that describes an image: its index, its manifest and its configuration."""

import hashlib
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec
from msgspec import Struct

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.common.streams import bounded
from archmatrix.common.text import listed, printable, some_of
from archmatrix.model.platforms import platform_of

T = TypeVar("T")

INDEX_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
MANIFEST_TYPES = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_CONFIG_TYPES = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
)

_TAG = "org.opencontainers.image.ref.name"
_DEEPEST_INDEX, _MOST_MANIFESTS = 4, 256


class ImagePlatform(Struct, frozen=True):
    os: str = ""
    architecture: str = ""

    @property
    def name(self) -> str:
        """Spell the platform as conda does. Empty for an attestation, or a system without GPUs."""
        processor = {"amd64": "x86_64", "arm64": "aarch64"}.get(
            self.architecture, self.architecture
        )
        return platform_of(f"linux-{processor}") if self.os == "linux" else ""


class Descriptor(Struct, frozen=True, rename="camel"):
    digest: str
    media_type: str = ""
    artifact_type: str = ""
    platform: ImagePlatform | None = None
    annotations: dict[str, str] | None = None

    def __post_init__(self) -> None:
        check_digest(self.digest)  # it becomes part of a path or an address


class ImageManifest(Struct, frozen=True):
    """An index has `manifests`, and the manifest of one image has the other two."""

    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None


class SavedImage(Struct, frozen=True, rename="pascal"):
    """An entry in the manifest.json of `docker save`."""

    config: str
    layers: list[str]
    repo_tags: list[str] | None = None


class RunSettings(Struct, frozen=True, rename="pascal"):
    env: list[str] | None = None
    user: str | None = None
    working_dir: str | None = None


class _RootFs(Struct, frozen=True):
    diff_ids: list[str] | None = None


class ImageConfig(ImagePlatform, frozen=True):
    rootfs: _RootFs = _RootFs()
    config: RunSettings | None = None


def variables_in(settings: RunSettings | None) -> dict[str, str]:
    pairs = (line.partition("=") for line in (settings and settings.env) or ())
    return {name: value for name, _, value in pairs}


def check_digest(digest: str) -> str:
    if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
        raise DamagedError(f"{printable(digest)[:80]!r} is not a sha256 digest")
    return digest


def decoded(kind: type[T], data: bytes, what: str, digest: str = "") -> T:
    if digest and digest != f"sha256:{hashlib.sha256(data).hexdigest()}":
        raise DamagedError(f"{what} does not have the digest that is listed for it")
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise DamagedError(f"{what} is not valid: {printable(str(error))[:200]}") from None


def small_file(chunks: Iterable[bytes]) -> bytes:
    return b"".join(bounded(chunks, limits.IMAGE_JSON_BYTES, "the size of a manifest"))


def manifest_for(
    manifest: ImageManifest, platform: str, tag: str, fetch: Callable[[str], bytes]
) -> ImageManifest:
    """Follow indexes down to one image. Without a `platform`, the usual one is preferred."""
    for _ in range(_DEEPEST_INDEX):
        if manifest.manifests is None:
            return manifest
        entry = _chosen(manifest.manifests[:_MOST_MANIFESTS], platform, tag)
        manifest = decoded(ImageManifest, fetch(entry.digest), "a manifest", entry.digest)
        tag = ""
    raise DamagedError("its indexes are nested too deeply")


def _chosen(entries: list[Descriptor], platform: str, tag: str) -> Descriptor:
    images = [each for each in entries if each.media_type in ("", *INDEX_TYPES, *MANIFEST_TYPES)]
    images = [each for each in images if each.platform is None or each.platform.name]
    images = [each for each in images if each.artifact_type in ("", *_CONFIG_TYPES)]
    tags = {each.digest: (each.annotations or {}).get(_TAG, "") for each in images}
    if tag:
        images = [each for each in images if (each.annotations or {}).get(_TAG) == tag]
    offered = [each.platform.name for each in images if each.platform]
    wanted = platform or ("linux-64" if "linux-64" in offered or not offered else offered[0])
    fitting = [each for each in images if each.platform is None or each.platform.name == wanted]
    if images and not fitting:
        if len(images) > 1:
            raise UsageError(f"it has no image for {wanted}, only for {listed(offered)}")
        fitting = images  # its verdict then says that it is for another platform
    # Of several entries for one platform and tag, the specification takes the first.
    distinct = {tags[each.digest] if each.platform else each.digest for each in fitting}
    if len(distinct) != 1:
        raise choose_one(list(filter(None, tags.values())), len(distinct))
    return fitting[0]


def choose_one(tags: list[str], found: int) -> UsageError:
    message = "it holds several images" if found else "it holds no such Linux image"
    if tags:
        names = some_of([printable(tag) for tag in tags])
        message += f"; add one of these to its path, after a colon: {names}"
    return UsageError(message)
