"""Stage 5: measure an archive's libraries, and make its record."""

from functools import partial

from archmatrix.model.builds import READER_VERSION, Contents, Record
from archmatrix.model.toolkits import Needs, wheel_needs
from archmatrix.stages.extract import Extraction
from archmatrix.stages.job import Job
from archmatrix.stages.measuring import engine_named, for_each, measure_member


def inspect(job: Job, extraction: Extraction) -> Record:
    build, engine = job.build, engine_named(job.engine, job.artifacts.folder)
    check = extraction.check_claims
    measured = for_each(partial(measure_member, engine=engine, check=check), extraction.members())
    description = extraction.finish()
    # A conda index patches dependencies after upload, so there the index knows better.
    is_wheel = build.installer == "pip"
    needs = wheel_needs(description.requires, build.platform, build.python) if is_wheel else Needs()
    contents = Contents(
        libraries=tuple(sorted([*extraction.recalled, *measured], key=lambda each: each.path)),
        toolkit=needs.toolkit or description.toolkit,
        requires_torch=needs.torch if is_wheel else None,
        cudnn=needs.cudnn,
        manifest_sha256=description.manifest_sha256,
    )
    return Record(build, job.engine, READER_VERSION, contents)
