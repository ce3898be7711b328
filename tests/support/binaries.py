"""Libraries with any targets, made by relabelling entries that nvcc really wrote."""

import random
import re
import struct
from pathlib import Path

import msgspec
import zstandard

REAL = Path(__file__).parents[1] / "binaries"
_CUBIN_ENTRY = (REAL / "cuda12.fatbin").read_bytes()[16:]
_BLANK_CUBIN = (REAL / "named/blank.cubin").read_bytes()
_SUFFIX_FLAGS = {"": 0, "a": 0x100000, "f": 0x200000}


def fatbin(targets, weight=0, ptx_version=(8, 5), kernel=None, zstd=(), blank=()):
    """`weight` adds that many incompressible bytes, and `kernel` names a cubin in named/.

    `zstd` are the targets whose entries are compressed, and `blank` those that hold no function.
    """
    cubin = (REAL / f"named/{kernel}.cubin").read_bytes() if kernel else _CUBIN_ENTRY[64:]
    if kernel:  # without its compiler's name, so that the test chooses the toolkit
        cubin = cubin.replace(b"release", b"RELEASE")
    entries = []
    for name in targets.split():
        kind, arch, suffix = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", name).groups()
        payload = cubin + random.Random(f"{targets}{weight}").randbytes(weight // 8 * 8)
        payload = _BLANK_CUBIN if name in blank else payload
        payload = zstandard.compress(payload) if name in zstd else payload
        entry = bytearray(_CUBIN_ENTRY[:64] + payload + bytes(-len(payload) % 8))
        struct.pack_into("<Q", entry, 8, len(entry) - struct.unpack_from("<I", entry, 4)[0])
        struct.pack_into("<I", entry, 28, int(arch))
        struct.pack_into("<Q", entry, 40, 0x11 | _SUFFIX_FLAGS[suffix] | 0x8000 * (name in zstd))
        if kind == "compute":
            struct.pack_into("<H", entry, 0, 1)
            struct.pack_into("<HH", entry, 24, *reversed(ptx_version))
        entries.append(bytes(entry))
        weight = 0
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def bundle(targets):
    ids = [
        b"host-x86_64-unknown-linux-gnu-",
        *(f"hipv4-amdgcn-amd-amdhsa--{t}".encode() for t in targets.split()),
    ]
    table = b"".join(
        struct.pack("<QQQ", 4096 + 64 * at, 64 * bool(at), len(name)) + name
        for at, name in enumerate(ids)
    )
    head = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + table
    return head.ljust(4096, b"\0") + b"\x01" * 64 * len(ids)


def elf(sections):
    names = b"\0" + b"".join(name.encode() + b"\0" for name in [*sections, ".shstrtab"])
    body, table = b"", bytes(64)
    for name, data in [*sections.items(), (".shstrtab", names)]:
        kind = 3 if name == ".shstrtab" else 1
        name_at = names.index(b"\0" + name.encode() + b"\0") + 1
        table += struct.pack(
            "<IIQQQQIIQQ", name_at, kind, 2, 0, 64 + len(body), len(data), 0, 0, 8, 0
        )
        body += data + bytes(-len(data) % 8)
    number = len(sections) + 2
    header = b"\x7fELF\x02\x01\x01" + bytes(9)
    header += struct.pack(
        "<HHIQQQIHHHHHH", 3, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, number, number - 1
    )
    return header + body + table


def library(*target_sets, weight=0):
    """One fatbin for each set. The first gets the extra weight."""
    if target_sets[0].startswith("gfx"):
        return elf({".hip_fatbin": bundle(target_sets[0])})
    first, *others = target_sets
    return elf({".nv_fatbin": fatbin(first, weight) + b"".join(map(fatbin, others))})


def declaring(targets):
    """What torch's libtorch_python.so holds."""
    return elf({".rodata": b"\0sm_\0unterminated" + targets.encode() + b"\0sm_90\0"})


def kpack(entries, claims=()):
    """An archive laid out as AMD documents it. `entries` has, by library and target, how many of
    the library's fatbins it holds, and `claims` are targets that it only names.
    """
    toc, blobs = {}, []
    for (name, target), number in entries.items():
        for index in range(number):
            entry = {"type": "hsaco", "ordinal": len(blobs), "original_size": 100}
            toc.setdefault(f"{name}#{index}", {})[target] = entry
            blobs.append({"offset": 64 + 100 * len(blobs), "size": 100})
    table = {
        "format_version": 1,
        "gfx_arches": [*claims, *(target for _, target in entries)],
        "compression_scheme": "none",
        "toc": toc,
        "blobs": blobs,
    }
    header = (b"KPAK" + struct.pack("<IQ", 1, 64 + 100 * len(blobs))).ljust(64, b"\0")
    return header + bytes(100 * len(blobs)) + msgspec.msgpack.encode(table)


def kpack_host(name, search_path, fatbins):
    """A library whose code has been moved to kpack archives."""
    records = b"".join(struct.pack("<4sI8xI4x", b"HIPK", 1, index) for index in range(fatbins))
    marker = msgspec.msgpack.encode({"kpack_search_paths": [search_path], "kernel_name": name})
    return elf({".hip_fatbin": bytes(64), ".hipFatBinSegment": records, ".rocm_kpack_ref": marker})


def linking(*needed, run_path="", imports=(), weak=(), exports=(), note=b"", code=None):
    """Adds a dynamic table to `code`, which is a file from `elf` or `library`."""
    body = (code or elf({})).ljust((len(code or elf({})) + 7) // 8 * 8, b"\0")
    texts = [*needed, run_path, *imports, *weak, *exports]
    names = b"\0" + b"".join(text.encode() + b"\0" for text in texts)

    def at(text):
        return names.index(b"\0" + text.encode() + b"\0") + 1

    def symbols(some, binding, section):
        return b"".join(struct.pack("<IBxH16x", at(name), binding << 4, section) for name in some)

    table = bytes(24) + symbols(imports, 1, 0) + symbols(weak, 2, 0) + symbols(exports, 1, 1)
    hashes = struct.pack("<II", 1, len(table) // 24) + bytes(8 + len(table) // 24 * 8)
    table_at = len(body) + len(hashes)
    names_at = table_at + len(table)
    tags = [*((1, at(name)) for name in needed), *([(29, at(run_path))] if run_path else [])]
    tags += [(4, len(body)), (6, table_at), (5, names_at), (10, len(names)), (11, 24), (0, 0)]
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in tags)
    body += hashes + table + names
    spans = [(1, 0, len(body) + len(dynamic) + len(note)), (2, len(body), len(dynamic))]
    spans.append((4, len(body) + len(dynamic), len(note)))
    headers = b"".join(struct.pack("<IIQQQQQQ", k, 6, o, o, o, n, n, 8) for k, o, n in spans)
    whole = bytearray(body + dynamic + note)
    struct.pack_into("<Q", whole, 32, len(whole))
    struct.pack_into("<HH", whole, 54, 56, len(spans))
    return bytes(whole) + headers
