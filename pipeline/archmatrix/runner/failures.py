"""When an archive that has failed is tried again."""

from datetime import date

from archmatrix.common.clock import today
from archmatrix.model.records import ScanFailure
from archmatrix.runner.job import Job, Outcome
from archmatrix.sources.http.locations import is_local

_LONGEST_WAIT_DAYS = 30


def failure_of(job: Job, outcome: Outcome, earlier: ScanFailure | None) -> ScanFailure:
    """A download that is bad again waits as long as it has been bad, so the waits double."""
    now = today()
    is_repeat = earlier is not None and earlier.unanswered == outcome.unanswered
    since = _day(earlier.since if earlier and is_repeat else "") or now
    was_downloaded = job.offer.urls and not is_local(job.offer.urls[0]) and outcome.received
    wait = min((now - since).days, _LONGEST_WAIT_DAYS)
    must_wait = was_downloaded and wait > 0 and not outcome.unanswered
    retry_on = date.fromordinal(now.toordinal() + wait).isoformat() if must_wait else ""
    return ScanFailure(
        job.build.bare, outcome.failure, since.isoformat(), outcome.unanswered, retry_on
    )


def is_held_back(failure: ScanFailure | None) -> bool:
    return failure is not None and failure.retry_on > today().isoformat()


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None
