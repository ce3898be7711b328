"""Finds the facts in pasted text. `explain`, `--gpu`, `--driver` and `--archs` all read through it.

A pattern with ^, $ or \\n is about lines. Any other is matched with the lines joined, as a message
may be wrapped anywhere. Either way, a run of spaces has become one.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from archmatrix.common.errors import UsageError
from archmatrix.common.files import read_facts
from archmatrix.model.pastes import MessageKind, PastedGpu, PastedPackage, StatedCause, Symptom
from archmatrix.model.toolkits import ToolkitFamily, toolkit_from
from archmatrix.model.versions import canonical_name
from archmatrix.profiles.packages import has_profile, main_framework, profile_of

_LONGEST_LINE, _MOST_GPUS, _MOST_REPEATS, _WORDS_IN_A_NAME = 4000, 64, 64, 8
_COLOUR = re.compile(
    r"(?:\x1b|\\x1b|\\u001b|\\033|\^\[|␛|\ufffd)?\[[0-9;]{1,20}m|\x1b\[[0-9;?]{0,20}[A-Za-z]"
)
_MARKDOWN = re.compile(r"\*\*|`")
_PRIVATE_LABEL = re.compile(r"\+(?!(cu|rocm|cpu|xpu)[0-9.]*$).*")  # it could be a token
_ABOUT_LINES = re.compile(r"(?<!\[)\^|\$|\\n")


class _ListPattern(Struct, frozen=True, forbid_unknown_fields=True):
    package: str
    pattern: str
    items: str = ""


class _RangePattern(Struct, frozen=True, forbid_unknown_fields=True):
    package: str
    pattern: str


class PastePatterns(Struct, frozen=True, forbid_unknown_fields=True):
    prefixes: list[str]
    gpus: list[str]
    gpus_in_lists: list[str]
    gpu_in_prose: str
    before_a_working_card: str
    after_a_working_card: str
    only_a_later_gpu: str
    capability_table: str
    capability_cell: str
    drivers: list[str]
    driver_cuda: list[str]
    pythons: list[str]
    platforms: list[tuple[str, str]]
    linux_path: str
    versions: list[str]
    toolkits: list[tuple[ToolkitFamily, str]]
    built_without_cuda: str
    frame: str
    any_frame: str
    warning: str
    unrelated_failure: str
    warning_package: str
    dispatching: str
    commands: dict[str, str]
    lists: list[_ListPattern]
    ranges: list[_RangePattern]


@cache
def paste_patterns() -> PastePatterns:
    return read_facts(PastePatterns, Path(__file__).with_name("pastes.toml"))


class _Message(Struct, frozen=True, forbid_unknown_fields=True):
    kind: str
    pattern: str
    program: str = ""
    vendor: str = ""
    states: str = ""
    is_warning: bool = False


class _Messages(Struct, frozen=True, forbid_unknown_fields=True):
    kinds: dict[str, MessageKind]
    causes: dict[str, StatedCause]
    programs: dict[str, str]
    messages: list[_Message]


@cache
def known_messages() -> _Messages:
    return read_facts(_Messages, Path(__file__).with_name("messages.toml"))


class Paste:
    def __init__(self, text: str) -> None:
        self._patterns = paste_patterns()
        prefixes = re.compile(
            f"^(?:(?:{'|'.join(self._patterns.prefixes)}) ?){{1,6}}", re.IGNORECASE
        )
        plain = _COLOUR.sub("", text).replace("\ufeff", "").replace("\N{FULLWIDTH COLON}", ":")
        plain = _MARKDOWN.sub("", plain)
        lines = (" ".join(line.split())[:_LONGEST_LINE] for line in plain.splitlines())
        kept = [(line, rest) for line in lines if (rest := prefixes.sub("", line))]
        self._prefixes = [line.removesuffix(rest) for line, rest in kept]
        self.lines = "\n".join(rest for _, rest in kept)
        self.joined = self.lines.replace("\n", " ")

    def _matches(self, *patterns: str) -> Iterator[re.Match[str]]:
        for pattern in patterns:
            text = self.lines if _ABOUT_LINES.search(pattern) else self.joined
            yield from re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE)

    def _first(self, patterns: Iterable[str]) -> str:
        return next((match[1] for match in self._matches(*patterns)), "")

    def _has(self, pattern: str) -> bool:
        return any(self._matches(pattern))

    # The machine

    @cached_property
    def is_a_report(self) -> bool:
        """Tell whether it is more than a list of GPUs that somebody could have typed."""
        has_a_header = "driver_version" in self.joined or "compute_cap" in self.joined
        return has_a_header or any(self._matches(*self._patterns.gpus))

    @property
    def gpus(self) -> list[PastedGpu]:
        patterns = self._patterns
        found = [_gpu_in(each) for each in self._matches(*patterns.gpus, *patterns.gpus_in_lists)]
        for table in islice(self._matches(patterns.capability_table), 1):
            cells = re.findall(patterns.capability_cell, table[1], re.MULTILINE)
            found += [PastedGpu((), cell) for cell in cells]
        distinct = list(dict.fromkeys(found))
        if len(distinct) > _MOST_GPUS:
            raise UsageError(f"the text names more than {_MOST_GPUS} different GPUs")
        return distinct

    @property
    def gpus_in_prose(self) -> list[PastedGpu]:
        """Return the cards that its sentences mention, without those that are said to work."""
        mentions = self._matches(self._patterns.gpu_in_prose)
        names = dict.fromkeys(each[0] for each in mentions if not self._is_said_to_work(each))
        return [PastedGpu((name,), "") for name in islice(names, _MOST_GPUS)]

    @property
    def working_gpus(self) -> list[PastedGpu]:
        mentions = filter(self._is_said_to_work, self._matches(self._patterns.gpu_in_prose))
        return [PastedGpu((each[0],), "") for each in islice(mentions, _MOST_GPUS)]

    def _is_said_to_work(self, mention: re.Match[str]) -> bool:
        start, end = mention.span()
        before, after = self.joined[max(start - 80, 0) : start], self.joined[end : end + 40]
        return bool(
            re.search(self._patterns.before_a_working_card, before, re.IGNORECASE)
            or re.match(self._patterns.after_a_working_card, after, re.IGNORECASE)
        )

    @property
    def has_an_unnamed_gpu(self) -> bool:
        return self._has(self._patterns.only_a_later_gpu)

    @property
    def driver(self) -> str:
        return self._first(self._patterns.drivers)

    @property
    def driver_cuda(self) -> str:
        return self._first(self._patterns.driver_cuda)

    @property
    def python(self) -> str:
        return self._first(self._patterns.pythons)

    @property
    def platform(self) -> str:
        """Return the platform that it names. That is only "linux" if the processor is not told."""
        told = (name for name, pattern in self._patterns.platforms if self._has(pattern))
        return next(told, "linux" if self._has(self._patterns.linux_path) else "")

    # The packages

    @property
    def arch_lists(self) -> list[tuple[str, str]]:
        """Return each list of architectures in it, with its package."""
        return [
            (each.package, " ".join(re.findall(each.items, match[1])) if each.items else match[1])
            for each in self._patterns.lists
            for match in self._matches(each.pattern)
        ]

    @property
    def packages(self) -> dict[str, PastedPackage]:
        """Return the packages that it lists, by name. Most are no GPU packages."""
        found: dict[str, PastedPackage] = {}

        def note(name: str, **facts: object) -> None:
            found[name] = replace(found.get(name, PastedPackage()), **facts)

        for match in self._matches(*self._patterns.versions):
            name, build = (
                profile_of(canonical_name(match["name"])).name,
                match.groupdict().get("build"),
            )
            version = _PRIVATE_LABEL.sub("+local", match["version"].rstrip("."))
            if name not in found:
                note(name, version=version)
            if build and not build.startswith("pypi") and found[name].version == version:
                note(name, conda_build=build)
        for name, archs in reversed(self.arch_lists):
            note(name, archs=archs)
        for each in self._patterns.ranges:
            for match in islice(self._matches(each.pattern), 1):
                note(each.package, **match.groupdict())
        for family, pattern in self._patterns.toolkits:
            if version := self._first([pattern]):
                note(main_framework().name, toolkit=toolkit_from(family, version))
        if self._has(self._patterns.built_without_cuda):
            note(main_framework().name, is_cpu_only=True)
        return found

    # What went wrong

    @property
    def symptoms(self) -> list[Symptom]:
        """Return each known message once, in the order of their table."""
        known, found = known_messages(), []
        for message in known.messages:
            matches = list(islice(self._matches(message.pattern), _MOST_REPEATS))
            errors = [] if message.is_warning else [e for e in matches if not self._is_a_warning(e)]
            for match in (errors or matches)[:1]:
                symptom = Symptom(
                    known.kinds[message.kind],
                    match.end(),
                    is_warning=not errors,
                    program=message.program or ("" if errors else self._issuer_of(match)),
                    vendor=message.vendor,
                    stated=known.causes[message.states] if message.states else None,
                    facts=match.groupdict(""),
                )
                found.append(symptom)
        return found

    def _is_a_warning(self, match: re.Match[str]) -> bool:
        """Tell whether a message is worded as a warning, or the program is seen to survive it."""
        is_worded_so = re.search(self._patterns.warning, self._line_before(match))
        return bool(is_worded_so) or match.start() < self._last_unrelated_failure

    @cached_property
    def _last_unrelated_failure(self) -> int:
        return max((e.start() for e in self._matches(self._patterns.unrelated_failure)), default=0)

    def _issuer_of(self, warning: re.Match[str]) -> str:
        """Return the package that issued a warning, if it is one with a profile."""
        path = re.search(self._patterns.warning_package, self._line_before(warning))
        return profile_of(path[1]).name if path and has_profile(canonical_name(path[1])) else ""

    def _line_before(self, match: re.Match[str]) -> str:
        """Return what stands before a match on its line, with the logger's prefix."""
        start = match.start()
        prefix = self._prefixes[self.lines.count("\n", 0, start)]
        return prefix + self.lines[self.lines.rfind("\n", 0, start) + 1 : start]

    @property
    def program(self) -> str:
        """Return the program whose log this seems to be."""
        programs = known_messages().programs
        return next((name for name, pattern in programs.items() if self._has(pattern)), "")

    @property
    def has_a_traceback(self) -> bool:
        return self._has(self._patterns.any_frame)

    def modules_in_traceback(self, error: Symptom) -> list[str]:
        """Return the modules that led to an error, innermost first, without mere dispatchers."""
        start = self.joined.rfind("Traceback (most recent call", 0, error.end)
        frames = list(self._matches(self._patterns.frame))
        leading = [each for each in frames if start < each.start() < error.end]
        names = [
            canonical_name(frame["module"])
            for frame in leading or frames  # some reports give the error first
            if not (
                profile_of(frame["module"]).is_framework
                and re.match(self._patterns.dispatching, frame["rest"])
            )
        ]
        return list(dict.fromkeys(reversed(names)))


def _gpu_in(match: re.Match[str]) -> PastedGpu:
    groups = match.groupdict("")
    before = match.string[max(match.start() - 80, 0) : match.start()] if "before" in groups else ""
    words = before.split()[-_WORDS_IN_A_NAME:]
    endings = tuple(" ".join(words[start:]) for start in range(len(words)))
    return PastedGpu((groups["name"],) if "name" in groups else endings, groups.get("arch", ""))
