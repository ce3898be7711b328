"""The manual stays true, and the layers stay apart."""

import ast
import re
import shlex
from pathlib import Path

from archmatrix.cli import archmatrix as commands
from archmatrix.rendering.columns import TABLES

PROJECT = Path(__file__).parents[1]
PACKAGE = PROJECT / "pipeline/archmatrix"
PAGES = {
    path: path.read_text("utf-8") for path in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
}
MANUAL = "\n".join(PAGES.values())
LAYERS = [
    "model",
    "archives binaries",
    "sources store compatibility",
    "rendering machine",
    "stages",
    "questions",
    "cli api",
]


def test_every_command_option_column_and_variable_is_documented():
    names = [
        name
        for command in commands.commands.values()
        for each in command.params
        for name in each.opts
        if name.startswith("--")
    ]
    names += [
        *commands.commands,
        *(f"`{column}`" for table in TABLES.values() for column in table.columns),
    ]
    names += re.findall(
        r"ARCHMATRIX_\w+", "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    )
    assert [name for name in names if name not in MANUAL] == []


def test_the_manuals_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", text):
            linked = (page.parent / target).read_text("utf-8")
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.lower()


def test_the_readmes_example_gives_its_output(cli):
    command, shown = re.search(r"\$ archmatrix (.*)\n([^`]*)```", MANUAL).groups()
    assert cli(*shlex.split(command), "--platform", "linux-64").out.startswith(shown)


def test_the_manuals_python_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    names = {}
    exec(example, names)
    assert names["best"]["evidence"] == "scanned"


def test_imports_point_downwards():
    height = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
    for path in PACKAGE.glob("*/*.py"):
        own = path.parent.name
        modules = [
            node.module
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom)
        ]
        used = {module.split(".")[1] for module in modules if module.startswith("archmatrix.")} - {
            own
        }
        assert [name for name in used if height[name] >= height[own]] == [], path
