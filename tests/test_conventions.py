"""The manual stays true, and the layers stay apart."""

import ast
import re
import shlex
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from archmatrix.cli import archmatrix as commands
from archmatrix.output.tables import TABLES

PROJECT = Path(__file__).parents[1]
PACKAGE = PROJECT / "pipeline/archmatrix"
PAGES = {
    path: path.read_text("utf-8") for path in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]
}
MANUAL = "\n".join(PAGES.values())
LAYERS = [
    "common",
    "model",
    "profiles",
    "hardware measure",
    "sources",
    "store analysis",
    "verdict",
    "advice",
    "output",
    "scanner",
    "inputs",
    "commands",
]


def test_every_command_option_column_variable_and_finding_is_documented():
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
    source = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    names += re.findall(r"ARCHMATRIX_\w+", source)
    names += [f"`{name}`" for name in re.findall(r'^    id = "([a-z-]+)"', source, re.M)]
    assert [name for name in names if name not in MANUAL] == []


def test_the_manuals_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", text):
            linked = (page.parent / target).read_text("utf-8")
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.lower().replace(
                "'", ""
            ).replace(",", "")


@pytest.mark.parametrize(
    ("command", "shown"), re.findall(r"\$ archmatrix (.*)\n([^`]*)\n```", MANUAL)
)
def test_the_manuals_examples_begin_as_shown(cli, command, shown):
    assert cli(*shlex.split(command)).out.startswith(shown)


def test_the_manuals_python_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    names = {}
    exec(example, names)
    assert names["best"]["evidence"] == "scanned"


def test_imports_point_downwards():
    height = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
    for path in PACKAGE.glob("*/**/*.py"):
        own = path.relative_to(PACKAGE).parts[0]
        modules = [
            node.module
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom)
        ]
        used = {module.split(".")[1] for module in modules if module.startswith("archmatrix.")} - {
            own
        }
        assert [name for name in used if height[name] >= height[own]] == [], path


def test_no_stored_type_has_a_default_that_msgspec_leaves_out_only_by_chance():
    import archmatrix.scanner.upkeep  # noqa: F401 (it imports every stored type)

    def every_subclass(kind):
        return [each for sub in kind.__subclasses__() for each in (sub, *every_subclass(sub))]

    ours = [k for k in every_subclass(msgspec.Struct) if k.__module__.startswith("archmatrix")]
    omitting = [kind for kind in ours if kind.__struct_config__.omit_defaults]
    assert len(omitting) > 5
    for kind in omitting:
        assert set(kind.__struct_defaults__) <= {None, 0, "", ()}, kind


def test_general_code_names_no_package():
    """The command line and `api` may, in help texts and defaults, as may the old format."""
    allowed = ("profiles/", "commands/", "api.py", "store/old_formats/")
    for path in PACKAGE.rglob("*.py"):
        if not path.relative_to(PACKAGE).as_posix().startswith(allowed):
            tree = ast.parse(path.read_text("utf-8"))
            docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            constants = {node for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            texts = [str(node.value) for node in constants - docstrings]
            assert [text for text in texts if "torch" in text.lower()] == [], path


def test_no_two_types_share_a_name():
    modules = (ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py"))
    names = Counter(
        n.name.lstrip("_") for m in modules for n in m.body if isinstance(n, ast.ClassDef)
    )
    assert [name for name, number in names.items() if number > 1] == []
