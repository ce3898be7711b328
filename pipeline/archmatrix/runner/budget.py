"""Hands out the archives of a run, in their order, until its budget of bytes is spent."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from archmatrix.common.errors import SourceError
from archmatrix.model.rows import SiblingKey
from archmatrix.runner.job import Artifacts
from archmatrix.runner.order import Plan, listed_sibling_key
from archmatrix.runner.state import Run, Tally
from archmatrix.sources.http.client import Client
from archmatrix.sources.http.locations import is_local
from archmatrix.sources.http.transfer import first_found, probe
from archmatrix.sources.source import Offer

_MOST_SIZES_ASKED = 40
"""In looking for a smaller archive, where the index gives no sizes."""


class BudgetedQueue:
    """The archives that wait. Each reserves its whole size, and gives back what it did not need."""

    def __init__(self, plan: Plan, run: Run) -> None:
        self._options, self._sources = run.options, run.sources
        self._waiting = {offer.build.key: offer for offer in plan.queue}
        self._families = {
            key: listed_sibling_key(offer.build) for key, offer in self._waiting.items()
        }
        self._free = {key: offer for key, offer in self._waiting.items() if self._is_free(offer)}
        self._reserved: dict[str, int] = {}
        self._spent = 0
        self._sizes: dict[str, int | None] = {}
        self._was_refused = False
        self._has_made_progress = False

    @property
    def is_over_budget(self) -> bool:
        return self._was_refused and bool(self._waiting)

    @property
    def bytes_waiting(self) -> int:
        """Return the size of the waiting archives, as far as it is known."""
        return sum(e.build.size or self._sizes.get(key) or 0 for key, e in self._waiting.items())

    def take(self, busy: Collection[SiblingKey] = ()) -> Offer | None:
        """Take the next archive that fits and is of no `busy` family, or else a free one."""
        offer = self._next_that_fits(busy) or self._first(self._free, busy)
        if (
            offer is None
            and self._options.budget
            and not (self._has_made_progress or self._reserved)
        ):
            # Only a run that can do nothing else goes over its budget.
            offer = self._first(self._waiting, busy)
            self._has_made_progress = offer is not None  # whatever comes of it, one is enough
        if offer:
            self._reserve(offer)
            self._remove(offer.build.key)
        return offer

    def spend(self, tally: Tally) -> None:
        """Count what was fetched before the first archive."""
        self._spent += tally.received
        self._has_made_progress = tally.lists > 0

    def all_fits(self) -> bool:
        """Tell whether the whole queue is within the budget."""
        left = self._options.budget
        if left is None:
            return True
        for offer in self._waiting.values():
            size = self._cost(offer)
            if size is None or (left := left - size) < 0:
                return False
        return True

    def _next_that_fits(self, busy: Collection[SiblingKey]) -> Offer | None:
        limit, asked = self._options.budget, 0
        for key, offer in self._waiting.items():
            if self._families[key] in busy:
                continue
            if limit is None or key in self._free:
                return offer
            self._was_refused |= self._spent >= limit
            asked += offer.build.size is None
            if self._spent >= limit or asked > _MOST_SIZES_ASKED:
                return None
            cost = self._cost(offer) or limit
            if self._spent + cost <= limit:
                return offer
            self._was_refused = True
            if self._spent - sum(self._reserved.values()) + cost <= limit:
                return None  # it may fit once the running ones give back what they did not need
        return None

    def settle(self, key: str, received: int, *, is_done: bool) -> None:
        if key in self._reserved:
            self._spent += received - self._reserved.pop(key)
            self._has_made_progress |= is_done

    def postpone(self, source: str) -> bool:
        """Leave the rest of a source for another run. False if there is no rest."""
        rest = [key for key, offer in self._waiting.items() if offer.build.source == source]
        for key in rest:
            self._remove(key)
        return bool(rest)

    def preview(self) -> list[tuple[Offer, int | None]]:
        """Return what a run would take, and the bytes to download if each archive came whole."""
        taken = []
        while offer := self.take():
            taken.append(offer)
            self._has_made_progress |= bool(self._reserved)
            self._reserved.clear()
        with ThreadPoolExecutor(self._options.jobs) as threads:
            return list(zip(taken, threads.map(self._cost, taken), strict=True))

    def _first(self, offers: dict[str, Offer], busy: Collection[SiblingKey]) -> Offer | None:
        return next((o for key, o in offers.items() if self._families[key] not in busy), None)

    def _remove(self, key: str) -> None:
        del self._waiting[key]
        self._free.pop(key, None)

    def _reserve(self, offer: Offer) -> None:
        limit = self._options.budget
        if limit is not None and offer.build.key not in self._free:
            self._reserved[offer.build.key] = self._cost(offer) or limit
            self._spent += self._reserved[offer.build.key]

    def _is_free(self, offer: Offer) -> bool:
        artifacts = Artifacts.of(self._options.workspace, offer.build)
        return not offer.urls or is_local(offer.urls[0]) or artifacts.exist

    def _cost(self, offer: Offer) -> int | None:
        """Return the bytes to download, by the index or else by the server if it will say."""
        build = offer.build
        if self._is_free(offer):
            return 0
        if build.size is None and build.key not in self._sizes:
            self._sizes[build.key] = None
            client = Client(self._sources[build.source].location, self._options.timeouts)
            with closing(client), suppress(SourceError):
                size, _ = first_found(offer.urls, lambda url: probe(client, url, {}))
                self._sizes[build.key] = size
        return build.size or self._sizes[build.key]
