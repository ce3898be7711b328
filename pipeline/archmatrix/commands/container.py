"""The command `container`."""

import re
from pathlib import Path

import click

from archmatrix.advice.containers import ContainerQuery, plan_containers
from archmatrix.commands import options
from archmatrix.common.errors import UsageError
from archmatrix.common.files import write_text
from archmatrix.common.text import decode, mention
from archmatrix.hardware.machines import common_platform, named_machines
from archmatrix.model.machines import fleet_of
from archmatrix.model.platforms import parse_platform
from archmatrix.model.pythons import parse_python
from archmatrix.profiles.pytorch.recipes import fill_template, render_recipe
from archmatrix.sources.http.locations import locate
from archmatrix.store.lookup import stored_summary
from archmatrix.text.terminal import show


@click.command()
@click.argument("torch", default="all")
@click.argument("cuda", default="all")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path(),
    metavar="DIR",
    help="Where to write. Default: here.",
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["apptainer", "docker"], case_sensitive=False),
    default="apptainer",
    help="The kind of file.",
)
@click.option(
    "--template",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Fill this string.Template file instead.",
)
@options.gpu
@options.driver
@options.single_option("--python", metavar="VERSION", help="Default: one whose build was measured.")
@options.single_option(
    "--platform", metavar="SUBDIR", help="linux-64 or linux-aarch64. Default: this machine's."
)
@click.option(
    "--base-image", default="", metavar="IMAGE", help="An image with that Python and pip."
)
@click.option("--index-url", default="", metavar="URL", help="Install from this index instead.")
@options.data_dir
def container(
    torch: str,
    cuda: str,
    out: Path,
    file_format: str,
    template: Path | None,
    gpus: tuple[str, ...],
    driver: str | None,
    python: str | None,
    platform: str | None,
    base_image: str,
    index_url: str,
    folder: str | None,
) -> None:
    """Write Apptainer or Docker files for torch and CUDA versions."""

    if driver and not gpus:
        raise UsageError("--driver needs --gpu")
    if not re.fullmatch(r"[\w./:@-]*", base_image):
        raise UsageError(f"{base_image!r} is not the name of an image")
    fleet = fleet_of(named_machines(gpus, driver))
    is_arm = re.search("aarch64|arm64", common_platform(fleet))
    linux = "linux-aarch64" if is_arm else "linux-64"
    request = ContainerQuery(
        torch.lower().removeprefix("v"),
        cuda=cuda.lower(),
        platform=parse_platform(platform) if platform else linux,
        python=parse_python(python) if python else "",
        fleet=fleet,
        base_image=base_image.removeprefix("docker://"),
        index_url=_public(index_url),
    )
    plan = plan_containers(stored_summary(folder), request)
    text = decode(template.read_bytes()) if template else None
    extension = "Dockerfile" if file_format == "docker" else "def"
    for name, recipe in plan.recipes.items():
        path = out / f"{name}.{extension}"
        write_text(
            path,
            render_recipe(recipe, file_format) if text is None else fill_template(text, recipe),
        )
        show(str(path))
    for note in dict.fromkeys(plan.notes):
        mention(f"note: {note}")


def _public(index_url: str) -> str:

    if not index_url:
        return ""
    if re.search(r"[\s{}]", index_url) or not ("://" in index_url or Path(index_url).is_dir()):
        raise UsageError("--index-url must be a whole URL, without spaces or braces")
    location = locate(index_url)
    if location.login or location.query or location.private_root[0]:
        mention("note: the credentials in --index-url are left out of the file; give pip a netrc")
    return location.url + "/" * index_url.endswith("/")


COMMANDS = [container]
