"""Adds to a kernel's text the two checks that no header can make. aie_host/checks.hpp has their code.

Every line keeps its number. The simulator alone compiles the result; an export has the text as it was.
"""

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
_HINT = re.compile(r"\s*(?:\#\s*pragma\b[^\n]*|(?:AIE_\w+|_Pragma)\b\s*(\()?)")
_REST_OF_PRAGMA = re.compile(r"(?:[ \t]+\w+\([^()\n]*\))*(?:[ \t]*\))?")
_LOOP = re.compile(r"\s*\b((?:for|while)(?=\s*\()|do(?=\s*\{))")
_DECLARES = re.compile(r"\w[\s*&]+\w+\s*=(?!=)")
_SHIFTED_NUMBER = re.compile(r"\b\d\w*[\s)}]*<<(?=\s*[(A-Za-z_])")
_COPIES = ".outside"


class _Insertion(NamedTuple):
    position: int
    text: str


def instrument(text: str) -> str:
    code = _NOT_CODE.sub(_blanked, text)
    pieces: list[str] = []
    done = 0
    for position, inserted in sorted([*_loop_counts(code), *_shifts(code)]):
        pieces += text[done:position], inserted
        done = position
    return "".join([*pieces, text[done:]])


def instrument_outside(texts: Iterable[str], flags: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Copies of the headers in the folders that `flags` name, and flags that find the copies first.

    There are none, unless one of those headers needs a check.
    """
    folders = search_folders(flags)
    originals = {
        os.path.normpath(path): path.read_text(encoding="utf-8-sig", errors="surrogateescape")
        for path in possible_includes(texts, folders)
        if path.is_file()
    }
    checked = {name: instrument(text) for name, text in originals.items()}
    if checked == originals:
        return {}, []
    # They all go, as they include one another by relative paths. Those may pass through an empty folder.
    copies = {f"{_COPIES}{name}": f'#line 1 "{_quoted(name)}"\n{text}' for name, text in checked.items()}
    searching = []
    for folder in folders:
        copy = _COPIES + os.path.normpath(folder)
        copies[f"{copy}/.keep"] = ""
        searching.append(f"-iquote{copy}" if f"-iquote{folder}" in flags else f"-I{copy}")
    return copies, searching


def _quoted(path: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(path))


def _blanked(match: re.Match[str]) -> str:
    """A loop's `_Pragma` is code, though it is written as a string."""
    return f" {match['pragma']} " if match["pragma"] else re.sub(r"[^\n]", " ", match[0])


def _shifts(code: str) -> Iterator[_Insertion]:
    """In `#if`, the name that this adds is 0, and so changes nothing."""
    return (_Insertion(match.end(), " aie_host_shift <<") for match in _SHIFTED_NUMBER.finditer(code))


def _loop_counts(code: str) -> Iterator[_Insertion]:
    promises: dict[int, str] = {}
    for promise in _PROMISE.finditer(code):
        end = _marks(code, promise.end())[-1]
        arguments = " ".join(code[promise.end() : end].split()).removesuffix(",")
        after = end + 1
        if promise[1].islower() and (rest := _REST_OF_PRAGMA.match(code, after)):
            after = rest.end()
        while hint := _HINT.match(code, after):
            after = _marks(code, hint.end())[-1] + 1 if hint[1] else hint.end()
        if loop := _LOOP.match(code, after):
            start = loop.start(1)
            promises[start] = promises.get(start, "") + f".{_PROMISES[promise[1]]}({arguments})"

    for start, promised in promises.items():
        head, setting = start, ""
        if code.startswith("do", start):
            head, setting = _marks(code, code.index("{", start) + 1)[-1], ".tested_after_each()"
        if (opening := code.find("(", head)) < 0:
            continue
        marks = [opening, *_marks(code, opening + 1)]
        if len(marks) != (4 if code.startswith("for", start) else 2):
            continue
        first, last = marks[1:3] if len(marks) == 4 else marks
        if (condition := code[first + 1 : last]).strip() and not _DECLARES.search(condition):
            # An outer loop of one round gives the counter a scope, and leaves `break` and `else` alone.
            counter = f"auto aie_host_loop = ::aie::detail::PromisedLoop(){promised}{setting}"
            yield _Insertion(start, f"for ({counter}; aie_host_loop.starts();) ")
            yield _Insertion(first + 1, "aie_host_loop.goes_on(bool((")
            yield _Insertion(last, ")))")


def _marks(code: str, start: int) -> list[int]:
    """From just inside a parenthesis or a brace, the positions of its own semicolons and then of its end."""
    found: list[int] = []
    depth = 0
    for mark in re.compile(r"[(){};]").finditer(code, start):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if depth < 0:
            return [*found, mark.start()]
        if depth == 0 and mark[0] == ";":
            found.append(mark.start())
    return [len(code)]
