"""Apptainer definitions, Dockerfiles and users' own templates for one torch wheel."""

import re
import string
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from archmatrix.common.errors import UsageError
from archmatrix.common.templating import fill
from archmatrix.common.text import command_line, listed, quote, suggestion
from archmatrix.model.distributions import Distribution
from archmatrix.model.pythons import python_title
from archmatrix.model.remedies import Install, index_options, is_page_of_links
from archmatrix.model.versions import numbers
from archmatrix.profiles.packages import caveats_of, profile_of
from archmatrix.profiles.pytorch.declared import INDEX

TORCH = profile_of("torch")


_TEMPLATES = Path(__file__).with_name("templates")
_DOCKER_PLATFORMS = {"linux-64": "", "linux-aarch64": "--platform=linux/arm64 "}

_FIND_LINKS_STOPS_AT = (2, 4)  # torch_stable.html has not been regenerated since
_OLDEST_ON_BOOKWORM = (3, 7)  # the images of older Pythons stopped at an older Debian


class Recipe(Struct, frozen=True):
    torch: Distribution
    install: Install
    python: str
    index_url: str
    """Empty for PyPI."""
    about_gpus: tuple[str, ...]
    """Lines for its help text."""
    base_image: str = ""

    @property
    def versions(self) -> dict[str, str]:
        return {build.name: build.version for build in self.install.builds}

    @property
    def left_out(self) -> list[str]:
        """Return the companions that the index lacks. Naming one would stop the image's build."""
        return [name for name in TORCH.companions if name not in self.versions]


def file_stem(release: str, torch: Distribution) -> str:
    family = "cu" if torch.toolkit.is_cuda else torch.toolkit.family
    return f"pytorch_{release}_{family}_{torch.toolkit.version}"


def render_recipe(recipe: Recipe, file_format: str) -> str:
    return fill(
        _TEMPLATES / ("Dockerfile" if file_format == "docker" else "apptainer.def"),
        base_image=recipe.base_image or _base_image(recipe),
        platform_option=_DOCKER_PLATFORMS.get(recipe.torch.metadata.platform, ""),
        commands=list(_commands(recipe)),
        help=_help(recipe),
        is_rocm=not recipe.torch.toolkit.is_cuda,
    )


def _base_image(recipe: Recipe) -> str:
    """Choose the base image. A wheel brings its CUDA libraries, so only Python matters."""
    version = python_title(recipe.python)
    debian = next((each.debian for each in caveats_of(recipe.install.build) if each.debian), "")
    is_frozen = "." in version and numbers(version) < _OLDEST_ON_BOOKWORM
    return f"python:{version}-slim" + (f"-{debian}" if debian and not is_frozen else "")


def _commands(recipe: Recipe) -> Iterator[str]:
    pip = ["python3", "-m", "pip", "install", "--no-cache-dir"]
    if recipe.index_url.startswith(INDEX):
        # Older images have pip 23.0.1, which rejects this index's typing_extensions.
        yield command_line([*pip, "--upgrade", "pip"])
    pins = [f"{name}=={version}" for name, version in recipe.versions.items()]
    options = index_options(recipe.index_url, beside_pypi=recipe.install.needs_default_index)
    yield command_line([*pip, *pins, *options, *recipe.install.bounds])


def _help(recipe: Recipe) -> list[str]:
    packages = listed(f"{name} {version}" for name, version in recipe.versions.items())
    lines = [
        f"{packages}, for {recipe.torch.toolkit.title} and Python "
        f"{python_title(recipe.python)} on {recipe.torch.metadata.platform}."
    ]
    if recipe.left_out:
        lines.append(f"It has no {' or '.join(recipe.left_out)}, as no matching build is known.")
    return [*lines, *recipe.about_gpus]


def fill_template(text: str, recipe: Recipe) -> str:
    values = {
        "cuda_version": recipe.torch.toolkit.version,
        "python_version": python_title(recipe.python),
        "index_url": _simple_index(recipe),
        "find_links": _find_links(recipe),
        "other_requirements": command_line(recipe.install.bounds),
    }
    for name in ("torch", *TORCH.companions):
        version = recipe.versions.get(name, "none")
        values[f"{name}_version"] = values[f"{name}_package_version"] = version
    for name in recipe.left_out:
        placeholder = f"{name}(_package)?_version"
        requirement = rf"{name}==\$(\{{{placeholder}\}}|{placeholder}\b)"
        text = re.sub(rf""" ?(["']?){requirement}\1""", "", text)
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
    if is_page_of_links(index):
        return quote(index)
    if index.startswith(INDEX) and numbers(recipe.torch.release) < _FIND_LINKS_STOPS_AT:
        return f"{INDEX}/torch_stable.html"
    return " -f ".join(quote(f"{index}/{name}/") for name in recipe.versions)
