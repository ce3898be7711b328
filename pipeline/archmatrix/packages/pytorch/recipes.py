"""Apptainer definitions, Dockerfiles and users' own templates for one torch wheel."""

import re
import string
from pathlib import Path

from msgspec import Struct

from archmatrix.common.errors import UsageError
from archmatrix.common.templating import fill
from archmatrix.common.text import command_line, listed, quote, suggestion
from archmatrix.model.distributions import Distribution
from archmatrix.model.pythons import python_title
from archmatrix.model.versions import numbers
from archmatrix.packages.profiles import profile_of

TORCH = profile_of("torch")
TAGGED_SOURCE = "pytorch-wheels"
"""The source that has the builds with a local version such as +cu126."""

_TEMPLATES = Path(__file__).with_name("templates")
_DOCKER_PLATFORMS = {"linux-64": "", "linux-aarch64": "--platform=linux/arm64 "}
_PYTORCH_INDEX = "https://download.pytorch.org/whl"
_FIND_LINKS_STOPS_AT = (2, 4)  # torch_stable.html has not been regenerated since


class Recipe(Struct, frozen=True):
    torch: Distribution
    companions: dict[str, str]
    """Versions by package name. A companion that is missing is left to pip."""
    python: str
    index_options: tuple[str, ...]
    """What pip is told to find it: nothing for PyPI, else an option and an address."""
    about_gpus: tuple[str, ...]
    """Lines for its help text."""
    base_image: str = ""

    @property
    def left_to_pip(self) -> list[str]:
        return [name for name in TORCH.companions if name not in self.companions]


def file_stem(release: str, torch: Distribution) -> str:
    family = "cu" if torch.toolkit.is_cuda else torch.toolkit.family
    return f"pytorch_{release}_{family}_{torch.toolkit.version}"


def render(recipe: Recipe, file_format: str) -> str:
    versions = {"torch": recipe.torch.version, **recipe.companions}
    pins = [
        f"{name}=={versions[name]}" if name in versions else name
        for name in ("torch", *TORCH.companions)
    ]
    pip = ["python3", "-m", "pip", "install", "--no-cache-dir"]
    return fill(
        _TEMPLATES / ("Dockerfile" if file_format == "docker" else "apptainer.def"),
        # A wheel brings its own CUDA libraries, so the image needs only the right Python.
        base_image=recipe.base_image or f"python:{python_title(recipe.python)}-slim",
        platform_option=_DOCKER_PLATFORMS.get(recipe.torch.metadata.platform, ""),
        install=command_line([*pip, *pins, *recipe.index_options]),
        help=_help(recipe),
        is_rocm=not recipe.torch.toolkit.is_cuda,
    )


def _help(recipe: Recipe) -> list[str]:
    torch = recipe.torch
    companions = (f"{name} {version}" for name, version in recipe.companions.items())
    lines = [
        f"{listed([f'torch {torch.version}', *companions])}, for {torch.toolkit.title} and Python "
        f"{python_title(recipe.python)} on {torch.metadata.platform}."
    ]
    if recipe.left_to_pip:
        lines.append(f"The version of {listed(recipe.left_to_pip)} is left to pip.")
    return [*lines, *recipe.about_gpus]


def fill_template(text: str, recipe: Recipe) -> str:
    values = {
        "cuda_version": recipe.torch.toolkit.version,
        "python_version": python_title(recipe.python),
        "index_url": _simple_index(recipe),
        "find_links": _find_links(recipe),
    }
    for name in ("torch", *TORCH.companions):
        version = recipe.torch.version if name == "torch" else recipe.companions.get(name)
        values[f"{name}_version"] = values[f"{name}_package_version"] = version or "any"
        if not version:  # without its == the requirement is left to pip
            placeholder = f"{name}(_package)?_version"
            text = re.sub(rf"==\$(\{{{placeholder}\}}|{placeholder}\b)", "", text)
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
    if recipe.index_options:
        return recipe.index_options[-1].rstrip("/")
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT.rstrip("/")


def _find_links(recipe: Recipe) -> str:
    """What follows `pip install -f`: one page for all packages, or else a page for each."""
    index = _simple_index(recipe)
    if index.endswith((".html", ".htm")):
        return quote(index)
    if index.startswith(_PYTORCH_INDEX) and numbers(recipe.torch.release) < _FIND_LINKS_STOPS_AT:
        return f"{_PYTORCH_INDEX}/torch_stable.html"
    return " -f ".join(quote(f"{index}/{name}/") for name in ("torch", *TORCH.companions))
