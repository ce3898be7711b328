"""Progress and warnings, on standard error: a bar on a terminal, and plain lines in a log."""

import sys

from tqdm import tqdm

from archmatrix.common.text import format_size, printable

tqdm.monitor_interval = 0  # no thread of its own, as workers are forked


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


def warn(message: str) -> None:
    say(f"warning: {message}")


class Progress:
    def __init__(self, total: int) -> None:
        self._total, self._done, self._received = total, 0, 0
        layout = "{percentage:3.0f}% {bar} {n_fmt}/{total_fmt} archives, {elapsed}{postfix}"
        self._bar = tqdm(
            total=total, bar_format=layout, leave=False, disable=None if total else True
        )

    def received(self, size: int) -> None:
        self._received += size
        self._bar.set_postfix_str(f"{format_size(self._received)} downloaded")

    def tick(self) -> None:
        self._bar.refresh()

    def finished(self, message: str) -> None:
        self._done += 1
        self._bar.update()
        say(f"[{self._done:{len(str(self._total))}}/{self._total}] {message}")

    def close(self) -> None:
        self._bar.close()
