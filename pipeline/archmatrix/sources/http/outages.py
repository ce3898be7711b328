"""When a host is given up, so that a run does not wait for it once for every file."""

from collections import Counter

UNANSWERED_LIMIT = 6


class Outages:
    """A host is out for the rest of a run once this many files in a row have not come from it."""

    def __init__(self) -> None:
        self._in_a_row: Counter[str] = Counter()
        self._reasons: dict[str, str] = {}

    def answered(self, host: str) -> None:
        self._in_a_row[host] = 0

    def failed(self, host: str, reason: str) -> None:
        self._in_a_row[host] += 1
        if self._in_a_row[host] >= UNANSWERED_LIMIT:
            self._reasons.setdefault(host, reason)

    def why_out(self, host: str) -> str:
        """Empty while the host is still worth asking."""
        return self._reasons.get(host, "")
