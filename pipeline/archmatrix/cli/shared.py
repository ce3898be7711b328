"""What the commands share: exit codes, and reading their inputs."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from archmatrix.common.errors import ArchmatrixError
from archmatrix.model.machines import Machine
from archmatrix.output.terminal import complain, mention

EXIT_NO, EXIT_USAGE, EXIT_INTERRUPTED = 1, 2, 130

Typed = TypeVar("Typed")


Answered = TypeVar("Answered")


def answer_each(
    inputs: Iterable[Typed], answer: Callable[[Typed], Sequence[Answered]]
) -> tuple[list[Answered], bool]:
    """The answers, and whether all inputs were read. One that is not does not hide the others."""
    answers: list[Answered] = []
    all_read = True
    for each in inputs:
        try:
            answers += answer(each)
        except ArchmatrixError as error:
            complain(str(error))
            all_read = False
    return answers, all_read


def mention_detection(machines: "Sequence[Machine]") -> None:
    for machine in machines:
        for note in machine.notes:
            mention(note)
