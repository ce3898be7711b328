"""Lists the options, arguments, columns and JSON keys of this checkout, one line each.

To record a release, run this file with that release's Python. It prints only the lines that the
manual shows, as nothing else is promised:

    python tests/support/interface.py > tests/released/interface.txt
"""

import inspect
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import archmatrix
from archmatrix.cli import archmatrix as commands
from support.binaries import REAL
from support.environments import Environment
from support.golden import REAL_DATA
from support.manual import is_documented

_KEYED_BY_TARGET = ("targets", "embedded")


def options():
    for name, command in commands.commands.items():
        for parameter in command.params:
            kind = "flag" if getattr(parameter, "is_flag", False) else "value"
            if parameter.param_type_name == "argument":
                yield f"{name} argument taking {parameter.nargs}"
                continue
            for spelling in parameter.opts:
                yield f"{name} {spelling} {kind}"
                for choice in getattr(parameter.type, "choices", ()):
                    yield f"{name} {spelling} {choice}"


def functions():
    for name in ("check", "detect", "diff", "explain", "load", "scan", "which"):
        parameters = inspect.signature(getattr(archmatrix, name)).parameters.values()
        for position, each in enumerate(parameters):
            place = "keyword" if each.kind is each.KEYWORD_ONLY else f"position {position}"
            default = "" if each.default is each.empty else f" = {each.default!r}"
            yield f"archmatrix.{name} {place} {each.name}{default}"


def columns():
    for table in ("table", "targets", "support", "changes", "ecosystem", "unscanned"):
        for position, column in enumerate(archmatrix.load(table=table).columns):
            yield f"{table}.csv column {position} {column}"


def keys(value, path):
    if isinstance(value, dict) and not path.endswith(_KEYED_BY_TARGET):
        for key, item in value.items():
            yield from keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path} list"
        for item in value:
            yield from keys(item, f"{path}[]")
    elif value is not None:
        yield f"{path} {type(value).__name__}"


def json_keys(folder):
    env = Environment(Path(folder, "env"))
    env.install_torch()
    data = "--dir", REAL_DATA
    on_linux = "--platform", "linux-64"
    fleet = Path(folder, "fleet.toml")
    fleet.write_text("[[machine]]\nname = 'old'\ngpu = 'GTX 1080'\ndriver = '535'")
    spec = "torch==2.8.0", "--offline", "--python", "3.11", "--fleet", fleet
    error = Path(folder, "error.txt")
    error.write_text("torch==2.7.1\nNVIDIA GeForce RTX 5080\nCUDA error: no kernel image")
    questions = [
        ("scan", REAL / "mixed.so"),
        ("check", REAL / "mixed.so", "--gpu", "H100"),
        ("check", *spec, *on_linux, *data),
        ("which", "--gpu", "V100", "--all", *on_linux, *data),
        ("which", "--gpu", "V100", "--for", "uv", *on_linux, *data),
        ("doctor", "--env", env.root, "--run", *data),
        ("diff", REAL / "mixed.so", REAL / "relocatable.so"),
        ("explain", error, *on_linux, *data),
        ("detect",),
    ]
    machine = {"ARCHMATRIX_GPU": "A100,V100", "ARCHMATRIX_DRIVER": "570", "PATH": ""}
    for name, *arguments in questions:
        command = [sys.executable, "-m", "archmatrix", name, "--json", *arguments]
        ran = subprocess.run(command, capture_output=True, env=machine, cwd=folder)
        yield from keys(json.loads(ran.stdout), f"{name} --json ")


def interface():
    with tempfile.TemporaryDirectory() as folder:
        return sorted({*options(), *functions(), *columns(), *json_keys(folder)})


def is_in_the_manual(line):
    """Whether the manual names the option, argument, column or key that the line ends with."""
    if " --json " in line:
        names = re.findall(r"\.(\w+)", line)
    elif option := re.search(r" (--[\w-]+) (\w+)", line):
        names = [option[1]] if option[2] in ("flag", "value") else option.groups()
    else:
        names = []
    return all(is_documented(name) for name in names)


if __name__ == "__main__":
    print("\n".join(filter(is_in_the_manual, interface())))
