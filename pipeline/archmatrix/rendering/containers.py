"""Apptainer definitions, Dockerfiles and users' own templates for one torch wheel."""

import re
import string
from dataclasses import dataclass

from archmatrix.compatibility.arch_lists import capability
from archmatrix.compatibility.drivers import min_driver
from archmatrix.compatibility.reference import generations
from archmatrix.compatibility.rules import judge
from archmatrix.compatibility.subject import Subject
from archmatrix.model.builds import COMPANIONS, Build
from archmatrix.model.errors import UsageError
from archmatrix.model.rows import Code
from archmatrix.model.text import listed, suggestion
from archmatrix.model.versions import numbers, python_title, toolkit_title
from archmatrix.rendering.install import index_option, pin, quote
from archmatrix.rendering.templating import fill

_DOCKER_PLATFORMS = {"linux-64": "", "linux-aarch64": "--platform=linux/arm64 "}
_PYTORCH_INDEX = "https://download.pytorch.org/whl"
_FIND_LINKS_STOPS_AT = (2, 4)  # torch_stable.html has not been regenerated since


@dataclass(frozen=True, slots=True)
class Recipe:
    torch: Build
    companions: dict[str, str]
    """Versions by package name. A companion that is missing is left to pip."""
    python: str
    code: Code | None
    is_declared: bool
    index_url: str
    """Empty for PyPI."""
    base_image: str = ""

    @property
    def left_to_pip(self) -> list[str]:
        return [name for name in COMPANIONS if name not in self.companions]


def render(recipe: Recipe, file_format: str) -> str:
    pins = [
        f"{name}=={recipe.companions[name]}" if name in recipe.companions else name
        for name in COMPANIONS
    ]
    words = ["python3", "-m", "pip", "install", "--no-cache-dir", pin(recipe.torch), *pins]
    return fill(
        "Dockerfile" if file_format == "docker" else "apptainer.def",
        # A wheel brings its own CUDA libraries, so the image needs only the right Python.
        base_image=recipe.base_image or f"python:{python_title(recipe.python)}-slim",
        platform_option=_DOCKER_PLATFORMS.get(recipe.torch.platform, ""),
        install=" ".join(map(quote, [*words, *index_option(recipe.index_url)])),
        help=_help(recipe),
        is_rocm=recipe.torch.toolkit.startswith("rocm"),
    )


def _help(recipe: Recipe) -> list[str]:
    torch = recipe.torch
    packages = listed(
        [f"torch {torch.version}", *(f"{n} {v}" for n, v in recipe.companions.items())]
    )
    lines = [
        f"{packages}, for {toolkit_title(torch.toolkit)} and Python "
        f"{python_title(recipe.python)} on {torch.platform}."
    ]
    if recipe.left_to_pip:
        lines.append(f"The version of {listed(recipe.left_to_pip)} is left to pip.")
    if recipe.code is None:
        lines.append("GPUs: not known, as this build has not been scanned.")
    else:
        subject = Subject(recipe.code, torch.toolkit, torch.platform, torch.cudnn)
        evidence = ", as PyTorch declares them (not measured)" if recipe.is_declared else ""
        lines.append(f"GPUs{evidence}:")
        for generation in generations(
            "amd" if torch.toolkit.startswith("rocm") else "nvidia", torch.platform
        ):
            answers = {arch: judge(subject, arch).answer for arch in generation.archs}
            served = [
                capability(a) + " by JIT" * (v == "jit")
                for a, v in answers.items()
                if v in ("native", "jit")
            ]
            examples = (
                f", such as {listed(generation.cards)}" if len(served) == len(answers) else ""
            )
            lines += [f"  {generation.name} ({', '.join(served)}){examples}"] if served else []
    if floor := min_driver(torch.toolkit, torch.platform):
        lines.append(f"The host needs NVIDIA driver {floor} or newer.")
    return lines


def fill_template(text: str, recipe: Recipe) -> str:
    values = {
        "cuda_version": re.sub("^[a-z]+", "", recipe.torch.toolkit),
        "python_version": python_title(recipe.python),
        "index_url": _simple_index(recipe),
        "find_links": _find_links(recipe),
    }
    for name in ("torch", *COMPANIONS):
        version = recipe.torch.version if name == "torch" else recipe.companions.get(name)
        values[f"{name}_version"] = values[f"{name}_package_version"] = version or "any"
        if not version:  # without its == the requirement is left to pip
            text = re.sub(
                rf"==\$(\{{{name}(_package)?_version\}}|{name}(_package)?_version\b)", "", text
            )
    try:
        return string.Template(text).substitute(values)
    except KeyError as error:
        hint = suggestion(error.args[0], values)
        raise UsageError(
            f"the template has an unknown ${error.args[0]} (write $$ for a $); {hint}"
        ) from error
    except ValueError as error:
        raise UsageError(f"the template is not valid: {error}; write $$ for a $") from error


def _simple_index(recipe: Recipe) -> str:
    if recipe.index_url:
        return recipe.index_url.rstrip("/")
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT.rstrip("/")


def _find_links(recipe: Recipe) -> str:
    """What follows `pip install -f`: one page for all packages, or else a page for each."""
    index = _simple_index(recipe)
    if index.endswith((".html", ".htm")):
        return quote(index)
    if index.startswith(_PYTORCH_INDEX) and numbers(recipe.torch.release) < _FIND_LINKS_STOPS_AT:
        return f"{_PYTORCH_INDEX}/torch_stable.html"
    return " -f ".join(quote(f"{index}/{name}/") for name in ("torch", *COMPANIONS))
