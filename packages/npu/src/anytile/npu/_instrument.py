"""Adds to a kernel's text the two checks that no header can make. aie_host/checks.hpp has their code.

Every line keeps its number. The simulator alone compiles the result; an export has the text as it was.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])* | /\*.*?\*/ | \bR"(\w*)\(.*?\)\1" | "(?:\\.|[^"\\\n])*"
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
_LOOP = re.compile(r"\s*\b(for|while)\s*\(")
_DECLARES = re.compile(r"\w[\s*&]+\w+\s*=(?!=)")
_SHIFTED_NUMBER = re.compile(r"\b\d\w*\s*<<(?=\s*[(A-Za-z_])")


class _Insertion(NamedTuple):
    position: int
    text: str


def instrument(text: str) -> str:
    code = _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    pieces: list[str] = []
    done = 0
    for position, inserted in sorted([*_loop_counts(code), *_shifts(code)]):
        pieces += text[done:position], inserted
        done = position
    return "".join([*pieces, text[done:]])


def _shifts(code: str) -> Iterator[_Insertion]:
    """In `#if`, the name that this adds is 0, and so changes nothing."""
    return (_Insertion(match.end(), " aie_host_shift <<") for match in _SHIFTED_NUMBER.finditer(code))


def _loop_counts(code: str) -> Iterator[_Insertion]:
    promises: dict[int, str] = {}
    for promise in _PROMISE.finditer(code):
        end = _marks(code, promise.end())[-1]
        arguments = " ".join(code[promise.end() : end].split()).removesuffix(",")
        after = end + 1
        if promise[1].islower():  # the rest of the pragma
            after += len(code[after : after + 1000].partition("\n")[0])
        while hint := _HINT.match(code, after):
            after = _marks(code, hint.end())[-1] + 1 if hint[1] else hint.end()
        if loop := _LOOP.match(code, after):
            start = loop.start(1)
            promises[start] = promises.get(start, "") + f".{_PROMISES[promise[1]]}({arguments})"

    for start, promised in promises.items():
        opening = code.index("(", start)
        marks = [opening, *_marks(code, opening + 1)]
        if len(marks) != (4 if code.startswith("for", start) else 2):
            continue
        first, last = marks[1:3] if len(marks) == 4 else marks
        if (condition := code[first + 1 : last]).strip() and not _DECLARES.search(condition):
            # An outer loop of one round gives the counter a scope, and leaves `break` and `else` alone.
            counter = f"auto aie_host_loop = ::aie::detail::PromisedLoop(){promised}"
            yield _Insertion(start, f"for ({counter}; aie_host_loop.starts();) ")
            yield _Insertion(first + 1, "aie_host_loop.goes_on(bool((")
            yield _Insertion(last, ")))")


def _marks(code: str, start: int) -> list[int]:
    """From just inside a parenthesis, the positions of its own semicolons and then of its end."""
    found: list[int] = []
    depth = 0
    for mark in re.compile(r"[(){};]").finditer(code, start):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if depth < 0:
            return [*found, mark.start()]
        if depth == 0 and mark[0] == ";":
            found.append(mark.start())
    return [len(code)]
