"""Adds to a kernel's text the two checks that no header can make. aie_host/checks.hpp has their code.

`mark` gives every promise of a loop count one spelling, which passes through the preprocessor unchanged.
`count_loops` then puts a counter on the loop after each. Every line keeps its number. The simulator alone
compiles the result; an export has the text as it was.
"""

import bisect
import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from anytile.backend.build import possible_includes, search_folders

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])* | /\*.*?\*/ | \bR"(\w*)\(.*?\)\1"
      | "(?P<pragma>clang\ loop\ [\w ()]*)" | "(?:\\.|[^"\\\n])*"
      | (?<![0-9A-Fa-f])'(?:\\.|[^'\\\n])*' | \\(?=\n)""",
    re.VERBOSE | re.DOTALL,
)
_PROMISES = {
    "AIE_LOOP_MIN_ITERATION_COUNT": "at_least",
    "AIE_LOOP_MAX_ITERATION_COUNT": "at_most",
    "AIE_LOOP_RANGE": "between",
    "min_iteration_count": "at_least",
    "max_iteration_count": "at_most",
}
_PROMISE = re.compile(rf"\b({'|'.join(_PROMISES)})\s*\(")
_MARK = re.compile(r"\baie_host_promise\((\w+),")
_DIRECTIVE = re.compile(r"^[ \t]*(\#)[ \t]*(\w+)[ \t]*(\w*)(?:\\\n|[^\n])*", re.MULTILINE)
_PRAGMA_CALL = re.compile(r"\b(?:\w+\s*\(\s*)+(?:[\w ]|\([^()]*\))*$")
_LONGEST_PRAGMA = 200
_HINT = re.compile(r"\s*(?:\#\s*(?:pragma|\d+)\b[^\n]*|(?:AIE_\w+|_Pragma|aie_host_promise)\b\s*(\()?)")
_LOOP = re.compile(r"\s*\b((?:for|while)(?=\s*\()|do(?=\s*\{))")
_DECLARES = re.compile(r"\w[\s*&]+\w+\s*=(?!=)")
_SHIFTED_NUMBER = re.compile(r"\b\d\w*[\s)}]*<<(?=\s*[(A-Za-z_])")
_COPIES = ".outside"


IGNORE_MARKS = "-Daie_host_promise(...)="


class _Edit(NamedTuple):
    position: int
    text: str
    replaced: int = 0


@functools.lru_cache(64)
def mark(text: str) -> str:
    code = _NOT_CODE.sub(_blanked, text)
    return _edited(text, [*_promises(code, _Directives(text, code)), *_shifts(code)])


def needs_preprocessing(marked: str) -> bool:
    """Whether a macro or an `#if` decides which loop one of its promises is for."""
    if not _MARK.search(marked):
        return False
    code = _NOT_CODE.sub(_blanked, marked)
    directives = _Directives(marked, code)
    return any(directives.at(each.start()) or not _loop_after(code, each) for each in _MARK.finditer(code))


def count_loops(marked: str) -> str:
    """The marks stay, so compile it with `IGNORE_MARKS`."""
    return _edited(marked, _counters(_NOT_CODE.sub(_blanked, marked))) if _MARK.search(marked) else marked


def mark_outside(texts: Iterable[str], flags: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Marked copies of the headers in the folders that `flags` name, and flags that find the copies first.

    There are none, unless one of those headers needs a check.
    """
    folders = search_folders(flags)
    originals = {
        os.path.normpath(path): path.read_text(encoding="utf-8-sig", errors="surrogateescape")
        for path in possible_includes(texts, folders)
        if path.is_file()
    }
    checked = {name: mark(text) for name, text in originals.items()}
    if checked == originals:
        return {}, []
    # They all go, as they include one another by relative paths. Those may pass through an empty folder.
    copies = {f"{_COPIES}{name}": as_if_at(name, text) for name, text in checked.items()}
    searching = []
    for folder in folders:
        copy = _COPIES + os.path.normpath(folder)
        copies[f"{copy}/.keep"] = ""
        searching.append(f"-iquote{copy}" if f"-iquote{folder}" in flags else f"-I{copy}")
    return copies, searching


def as_if_at(path: str, text: str) -> str:
    """A copy that messages and debuggers take for the original."""
    quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
    return f'#line 1 "{quoted}"\n{text}'


class _Directives:
    def __init__(self, text: str, code: str) -> None:
        self._found = [each for each in _DIRECTIVE.finditer(text) if code[each.start(1)] == "#"]

    def at(self, position: int) -> re.Match[str] | None:
        before = bisect.bisect(self._found, position, key=re.Match.start)
        return self._found[before - 1] if before and position < self._found[before - 1].end() else None


def _edited(text: str, edits: Iterable[_Edit]) -> str:
    pieces: list[str] = []
    done = 0
    for position, inserted, replaced in sorted(edits):
        if position >= done:
            pieces += text[done:position], inserted
            done = position + replaced
    return "".join([*pieces, text[done:]])


def _blanked(match: re.Match[str]) -> str:
    """A loop's `_Pragma` is code, though it is written as a string."""
    return f" {match['pragma']} " if match["pragma"] else re.sub(r"[^\n]", " ", match[0])


def _shifts(code: str) -> Iterator[_Edit]:
    """In `#if`, the name that this adds is 0, and so changes nothing."""
    return (_Edit(match.end(), " aie_host_shift <<") for match in _SHIFTED_NUMBER.finditer(code))


def _promises(code: str, directives: _Directives) -> Iterator[_Edit]:
    pragmas: dict[re.Match[str], str] = {}
    for promise in _PROMISE.finditer(code):
        start, directive = promise.start(), directives.at(promise.start())
        if directive and (directive[2] not in ("define", "pragma") or directive[3] in _PROMISES):
            continue
        opening = f"aie_host_promise({_PROMISES[promise[1]]}, "
        whole = f"{opening}{_arguments(code, promise)}) "
        if directive and directive[2] == "pragma":
            pragmas[directive] = pragmas.get(directive, "") + whole
        elif promise[1].isupper():
            yield _Edit(start, opening + "\n" * promise[0].count("\n"), len(promise[0]))
        elif call := _PRAGMA_CALL.search(code, max(0, start - _LONGEST_PRAGMA), start):
            yield _Edit(call.start(), whole)
            if (owner := code.rfind("clang", call.start(), start)) >= 0:
                yield _Edit(owner, "peano", len("clang"))  # the host's clang would refuse the pragma
    for directive, marks in pragmas.items():
        line = code[directive.start() : directive.end()].rstrip()  # a comment after it may run on
        yield _Edit(directive.start(), marks + "\n" * line.count("\n"), len(line))


def _arguments(code: str, opening: re.Match[str]) -> str:
    return " ".join(code[opening.end() : _stops(code, opening.end())[-1]].split()).removesuffix(",")


def _loop_after(code: str, promise: re.Match[str]) -> re.Match[str] | None:
    after = promise.start()
    while hint := _HINT.match(code, after):
        after = _stops(code, hint.end())[-1] + 1 if hint[1] else hint.end()
    return _LOOP.match(code, after)


def _counters(code: str) -> Iterator[_Edit]:
    promises: dict[int, str] = {}
    for promise in _MARK.finditer(code):
        if loop := _loop_after(code, promise):
            start = loop.start(1)
            promises[start] = promises.get(start, "") + f".{promise[1]}({_arguments(code, promise)})"

    for start, promised in promises.items():
        head, setting = start, ""
        if code.startswith("do", start):
            head, setting = _stops(code, code.index("{", start) + 1)[-1], ".tested_after_each()"
        if (opening := code.find("(", head)) < 0:
            continue
        stops = [opening, *_stops(code, opening + 1)]
        if len(stops) != (4 if code.startswith("for", start) else 2):
            continue
        first, last = stops[1:3] if len(stops) == 4 else stops
        if (condition := code[first + 1 : last]).strip() and not _DECLARES.search(condition):
            # An outer loop of one round gives the counter a scope, and leaves `break` and `else` alone.
            counter = f"auto aie_host_loop = ::aie::detail::PromisedLoop(){promised}{setting}"
            yield _Edit(start, f"for ({counter}; aie_host_loop.starts();) ")
            yield _Edit(first + 1, "aie_host_loop.goes_on(bool((")
            yield _Edit(last, ")))")


def _stops(code: str, start: int) -> list[int]:
    """From just inside a parenthesis or a brace, the positions of its own semicolons and then of its end."""
    found: list[int] = []
    depth = 0
    for stop in re.compile(r"[(){};]").finditer(code, start):
        depth += (stop[0] in "({") - (stop[0] in ")}")
        if depth < 0:
            return [*found, stop.start()]
        if depth == 0 and stop[0] == ";":
            found.append(stop.start())
    return [len(code)]
