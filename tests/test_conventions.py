"""The manual stays true, and the layers stay apart."""

import ast
import re
import shlex
from collections import Counter

import msgspec
import pytest

from archmatrix.cli import archmatrix as commands
from archmatrix.common import inflating
from archmatrix.measure.archives import tars, zips
from archmatrix.reports.tables import TABLES
from support.manual import MANUAL, PAGES, PROJECT, is_documented

PACKAGE = PROJECT / "pipeline/archmatrix"
# They ask for what only PyTorch publishes: its declared lists, its pairings and its recipes.
USERS_OF_PYTORCH_FACTS = {
    "store/candidates.py",
    "store/catalogue.py",
    "text/bug_report.py",
    "inputs/projects/requirements.py",
    "inputs/projects/resolving.py",
    "inputs/projects/settings.py",
    "inputs/projects/uv.py",
    "advice/containers.py",
    "advice/installing.py",
    "reports/markdown.py",
}
# Each folder, with those that it may import from.
GROUND_FLOOR = ["common", "model", "profiles", "hardware", "measure", "sources", "store", "verdict"]
MAY_IMPORT = {name: GROUND_FLOOR[:at] for at, name in enumerate(GROUND_FLOOR)} | {
    "inputs": GROUND_FLOOR,
    "advice": GROUND_FLOOR,
    "text": [*GROUND_FLOOR, "inputs", "advice"],
    "reports": [*GROUND_FLOOR, "advice", "text"],
    "runner": [*GROUND_FLOOR, "reports"],
    "stages": [*GROUND_FLOOR, "advice", "reports", "runner"],
    "commands": [*GROUND_FLOOR, "inputs", "advice", "text", "reports", "runner", "stages"],
}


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
    finding = r'(?:^    id = |(?:failure|warning|note|Conflict)\)?\(\s*)"([a-z-]+)"'
    names += [f"`{name}`" for name in re.findall(finding, source, re.M)]
    assert [name for name in names if not is_documented(name)] == []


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
        assert used - set(MAY_IMPORT[own]) == set(), path


def test_no_stored_type_has_a_default_that_msgspec_leaves_out_only_by_chance():
    import archmatrix.commands.upkeep  # noqa: F401 (it imports every stored type)

    def every_subclass(kind):
        return [each for sub in kind.__subclasses__() for each in (sub, *every_subclass(sub))]

    ours = [k for k in every_subclass(msgspec.Struct) if k.__module__.startswith("archmatrix")]
    omitting = [kind for kind in ours if kind.__struct_config__.omit_defaults]
    assert len(omitting) > 5
    for kind in omitting:
        assert set(kind.__struct_defaults__) <= {None, 0, "", ()}, kind


def test_general_code_names_no_package():
    """Names in strings and imports from a package's own folder both count."""
    allowed = ("profiles/", "commands/", "api.py", "store/old_formats/")
    naming = set()
    for path in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [n.module for n in nodes if isinstance(n, ast.ImportFrom)]
        texts += [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        if any("torch" in str(text).lower() for text in texts):
            naming.add(path.relative_to(PACKAGE).as_posix())
    assert {name for name in naming if not name.startswith(allowed)} == USERS_OF_PYTORCH_FACTS


def test_no_two_types_share_a_name():
    names = Counter()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef):
                names[node.name.lstrip("_")] += 1
            elif isinstance(node, ast.Assign):  # a public alias, such as `Fleet = Sequence[Card]`
                names.update(re.findall(r"^[A-Z][a-z]\w*$", ast.unparse(node.targets[0])))
    assert [name for name, number in names.items() if number > 1] == []


def test_help_groups_the_commands(cli):
    groups = [block.splitlines() for block in cli("--help").out.split("\n\n")[-3:]]
    listed = [re.findall(r"^  (\w+)", "\n".join(lines), re.M) for lines in groups]
    assert [names[0] for names in listed] == ["which", "table", "fetch"]
    assert sorted(name for names in listed for name in names) == sorted(commands.commands)


def test_the_files_that_the_guide_for_developers_names_exist():
    guide = (PROJECT / "docs/development.md").read_text("utf-8")
    paths = set(re.findall(r"`([a-z_]+/[\w/]*(?:\.py|\.toml|/))`", guide)) - {"data/cache/"}
    roots = PACKAGE, PROJECT, PROJECT / "data"
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_archives_are_inflated_with_the_faster_library():
    assert zips.zlib is tars.zlib is inflating.zlib
