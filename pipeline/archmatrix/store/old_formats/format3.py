"""Up to format 3, the summary held a sentence for why some code was not measured."""

import json
import re

import msgspec

from archmatrix.model.code import Unmeasured

_CAUSES = {
    "cuobjdump does not show.*()": "no-fatbins",
    "its GPU code is in kpack files.*()": "in-kpack",
    "its GPU code is in (.*), which could not be read": "external",
    "it was imported as a bare list.*()": "imported",
}


def unmeasured_by(sentence: str) -> Unmeasured | None:
    for pattern, cause in _CAUSES.items():
        if match := re.fullmatch(pattern, sentence):
            return msgspec.convert({"cause": cause, "detail": match[1]}, Unmeasured)
    return Unmeasured("not-examined", sentence) if sentence else None


def upgraded_rows(data: bytes) -> bytes:
    """Rewrite a file of rows in today's format."""
    file = json.loads(data)
    try:
        for code in (each["code"] for each in file["codes"]):
            code["unmeasured"] = unmeasured_by(code.get("unmeasured", ""))
    except (TypeError, AttributeError) as error:
        raise ValueError("not a file of rows") from error
    return msgspec.json.encode(file)
