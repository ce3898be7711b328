"""What GPU code is in this library, archive or folder?"""

from archmatrix.inventory.files import Measured
from archmatrix.model.code import Part
from archmatrix.model.libraries import Library
from archmatrix.questions.as_json import Json
from archmatrix.rules.weighing import count_entries


def scan_json(measured: Measured) -> Json:
    code = measured.distribution.code
    parts = {part.path: part for part in code.parts}
    with_code = (library for library in measured.libraries if library.has_gpu_code)
    return {
        "path": measured.path,
        "built_for": list(code.built_for),
        "partial": list(code.partial),
        "architectures": list(code.architectures),
        "declared": list(code.arch_flags),
        "unmeasured": code.unmeasured or None,
        "libraries": [_library_json(library, parts.get(library.path)) for library in with_code],
    }


def _library_json(library: Library, part: Part | None) -> Json:
    """`part` is None for a library whose code does not count."""
    return {
        "path": library.path,
        "built_for": list(part.built_for) if part else [],
        "targets": count_entries(each for each in library.code if each.is_standard),
        "embedded": count_entries(each for each in library.code if not each.is_standard),
        "role": part.role if part else None,
        "external": library.external or None,
    }
