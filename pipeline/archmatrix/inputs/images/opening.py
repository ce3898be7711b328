"""From an image of any kind to its file tree."""

import hashlib
import re
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from archmatrix.common import limits
from archmatrix.common.errors import DamagedError, UsageError
from archmatrix.hardware.machines import usual_platform
from archmatrix.inputs.images.recognising import ImageInput
from archmatrix.inputs.images.stores import (
    BlobStore,
    CompressedTarStore,
    FolderStore,
    RegistryStore,
    TarStore,
    blob_name,
)
from archmatrix.measure.archives.tars import GZIP_MAGIC, ZSTD_MAGIC
from archmatrix.measure.images import sif
from archmatrix.measure.images.layers import Layer
from archmatrix.measure.images.manifests import (
    ImageConfig,
    ImageManifest,
    RunSettings,
    SavedImage,
    check_digest,
    choose_one,
    decoded,
    manifest_for,
    variables_in,
)
from archmatrix.measure.images.stacking import ImageTree
from archmatrix.measure.trees import FileTree, RootFolder, ThisMachine
from archmatrix.store import user_cache

_ROOT = PurePosixPath("/")
_LOADERS = {"lib/ld-linux-aarch64.so.1": "linux-aarch64", "lib64/ld-linux-x86-64.so.2": "linux-64"}
_EXPORT = re.compile(r"""^\s*export (\w+)=["']?([^\n"'`]*)["']?\s*$""", re.MULTILINE)


class Image(NamedTuple):
    tree: FileTree
    digest: str = ""
    """Of the manifest that a registry gave for the reference."""


def open_image(given: ImageInput, platform: str) -> Image:
    """Open an image. `platform` chooses among those of an index, and may be empty."""
    if given.kind == "registry":
        return _from_registry(given.place, platform)
    path = Path(given.place).absolute()
    if given.kind == "root":
        return Image(_root_folder(path))
    if given.kind == "sif":
        return Image(_from_sif(path))
    store = FolderStore(path) if given.kind == "folder" else _tar_store(path)
    if not store.has("manifest.json"):
        return Image(_by_index(store, platform, given.tag))
    # Docker writes index.json too, and has left entries out of it. But manifest.json has only the
    # platform of the machine that saved it.
    saved, config = _saved_by_docker(store, given.tag)
    if config.name != (platform or usual_platform()) and store.has("index.json"):
        with suppress(UsageError, DamagedError):  # the other platforms were not saved with it
            return Image(_by_index(store, platform, given.tag.rpartition(":")[2]))
    # In the old format a layer's name is no digest of it.
    digests = (_digest_in(name) if name.startswith("blobs/") else "" for name in saved.layers)
    return Image(_stacked(store, config, list(zip(saved.layers, digests, strict=True))))


def _by_index(store: BlobStore, platform: str, tag: str) -> FileTree:
    index = decoded(ImageManifest, store.small("index.json"), "its index.json")
    manifest = manifest_for(index, platform, tag, lambda each: store.small(blob_name(each)))
    return _by_manifest(store, manifest)


def _tar_store(path: Path) -> BlobStore:
    with path.open("rb") as file:
        is_compressed = file.read(4).startswith((GZIP_MAGIC, ZSTD_MAGIC))
    return CompressedTarStore(path) if is_compressed else TarStore(path)


def _from_registry(typed: str, platform: str) -> Image:
    from archmatrix.sources.registry import Registry, parse_reference

    reference = parse_reference(typed)
    with closing(Registry(reference)) as registry:
        data = registry.manifest(reference.digest or reference.tag)
        top = decoded(ImageManifest, data, "its manifest", reference.digest)
        manifest = manifest_for(top, platform, "", registry.manifest)
        return Image(
            _by_manifest(RegistryStore(registry), manifest),
            f"sha256:{hashlib.sha256(data).hexdigest()}",
        )


def _saved_by_docker(store: BlobStore, tag: str) -> tuple[SavedImage, ImageConfig]:
    every = decoded(list[SavedImage], store.small("manifest.json"), "its manifest.json")
    chosen = [
        each
        for each in every
        if not tag or any(_is_named(name, tag) for name in each.repo_tags or ())
    ]
    if len({each.config for each in chosen}) != 1:
        raise choose_one([name for each in every for name in each.repo_tags or ()], len(chosen))
    data = store.small(chosen[0].config)
    return chosen[0], decoded(ImageConfig, data, "its configuration", _digest_in(chosen[0].config))


def _is_named(repo_tag: str, typed: str) -> bool:
    return repo_tag == typed or repo_tag.endswith((f"/{typed}", f":{typed}"))


def _digest_in(name: str) -> str:
    match = re.search("[0-9a-f]{64}", name)
    return f"sha256:{match[0]}" if match else ""


def _by_manifest(store: BlobStore, manifest: ImageManifest) -> FileTree:
    if manifest.config is None:
        raise DamagedError("its manifest names no configuration; the old schema 1 is not read")
    if any("encrypted" in each.media_type for each in manifest.layers or ()):
        raise DamagedError("it has an encrypted layer; decrypt it first, as with `skopeo copy`")
    digest = manifest.config.digest
    config = decoded(ImageConfig, store.small(blob_name(digest)), "its configuration", digest)
    return _stacked(store, config, [(blob_name(e.digest), e.digest) for e in manifest.layers or ()])


def _stacked(store: BlobStore, config: ImageConfig, blobs: list[tuple[str, str]]) -> FileTree:
    """Stack the layers. `blobs` has the name and the digest of each, the lowest first."""
    diff_ids = list(map(check_digest, config.rootfs.diff_ids or ()))
    limits.enforce(len(blobs), limits.IMAGE_LAYERS, "the number of layers")
    if len(diff_ids) != len(blobs):
        raise DamagedError("its manifest and its configuration list different numbers of layers")
    if not config.name:
        raise UsageError("it is not an image for Linux")
    layers = []
    for number, ((name, digest), diff_id) in enumerate(zip(blobs, diff_ids, strict=True), 1):
        try:
            layers.append(store.layer(name, digest, diff_id))
        except DamagedError as error:
            raise DamagedError(f"layer {number} of {len(blobs)}: {error}") from error
    tree = ImageTree(config.name, variables_in(config.config), layers)
    settings = config.config or RunSettings()
    home = _home_of((settings.user or "root").partition(":")[0], tree)
    tree.variables = {"HOME": home, **tree.variables, "PWD": settings.working_dir or "/"}
    return tree


def _home_of(user: str, tree: FileTree) -> str:
    """Return the HOME that a container engine sets for a user's name or number."""
    for line in tree.read_text(_ROOT / "etc/passwd").splitlines():
        fields = line.split(":")
        if len(fields) == 7 and user in (fields[0], fields[2]):
            return fields[5]
    return "/root" if user in ("root", "0") else "/"


def _from_sif(path: Path) -> FileTree:
    with path.open("rb") as file:
        header = sif.read_header(file)
    status = ThisMachine().status(path)
    stamp = status.stamp if status else ""
    layer = user_cache.recall(Layer, "layers", stamp) if stamp else None
    if layer is None:
        layer = sif.read_squashfs(path, header.squashfs_at)
        if stamp:
            user_cache.keep("layers", stamp, layer)
    tree = ImageTree(header.platform, header.variables, [layer])
    tree.variables = _with_apptainers_variables(tree)
    return tree


def _root_folder(path: Path) -> FileTree:
    tree = RootFolder(path, "", {})
    by_loader = (name for loader, name in _LOADERS.items() if tree.is_file(_ROOT / loader))
    tree.platform = next(by_loader, usual_platform())
    tree.variables = _with_apptainers_variables(tree)
    return tree


def _with_apptainers_variables(tree: FileTree) -> dict[str, str]:
    """Add the variables of a definition file. Of its shell text, only plain exports count."""
    variables = dict(tree.variables)
    for script in tree.glob(_ROOT / ".singularity.d/env", "9*.sh"):
        for name, value in _EXPORT.findall(tree.read_text(script)):
            variables[name] = re.sub(
                r"\$\{?(\w+)\}?", lambda match: variables.get(match[1], ""), value
            )
    return variables
