"""Finds a kernel's local arrays, which take a core's stack whatever frames Peano lays out.

The host's frames say little, as they also hold what the chip keeps in its vector registers. But the address
sanitizer describes every variable that stays on the stack, in a string that the function refers to.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from anytile.backend.build import read_source, resource

FRAME_FLAGS = ("-fstack-usage",)
LISTING_FLAGS = ("-S", "-fsanitize=address", "-fno-sanitize-address-use-after-scope", "-fmerge-all-constants")
"""The assembly is only read. The last flag makes GCC keep a constant table off the stack, as Peano does."""

_SMALL_FRAME = 128
_RED_ZONE = 128  # which a function that calls no other uses beyond its frame
_LARGEST_VECTOR = 256
_REGISTER_BYTES = 2048  # about all of a core's vector and accumulator registers

_FUNCTION = re.compile(r"^\s*\.type\s+([\w.$]+),\s*[@%]function$(.*?)^\s*\.size\s+\1,", re.M | re.S)
_DESCRIPTION = re.compile(r'^([\w.$]+):\s*\.(?:string|asciz)\s+"(\d+(?: \d+ \d+ \d+ \S+)+)"', re.M)
_VARIABLE = re.compile(r" \d+ (\d+) \d+ (\w+)(?::(\d+))?")
_HEADER = re.compile(r'^\s*\.file\s+\d+\s+(?:"[^"\n]*"\s+)?"(/[^"\n]+)"', re.M)
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+(?:"[^"\n]*"\s+)?"([^"\n]+)"', re.M)
_LINE_OR_ALLOCA = re.compile(r"\.loc\s+(\d+)\s+([1-9]\d*)|\b__asan_alloca_poison\b")
_VECTOR_TYPE = re.compile(r"\b(?:vector|accum|mmul|v\d+[a-z]+\d*)\b", re.IGNORECASE)


class LocalArray(NamedTuple):
    name: str
    nbytes: float
    """Infinite for an array of variable length."""
    site: str


def total_bytes(arrays: Iterable[LocalArray]) -> float:
    return sum(array.nbytes for array in arrays)


def large_frames(folder: Path) -> float:
    """The total of the host's frames that could hold an array, in a folder built with `FRAME_FLAGS`."""
    lines = (line for report in folder.glob("*.su") for line in report.read_bytes().splitlines())
    sizes = (math.inf if line.endswith(b"dynamic") else int(line.split(b"\t")[-2]) for line in lines)
    return sum(size + _RED_ZONE for size in sizes if size > _SMALL_FRAME)


def deepest_arrays(listings: Sequence[str], files: Mapping[str, str], function: str) -> list[LocalArray]:
    """The arrays of the chain of calls from `function` that has the most bytes of them."""
    outside = {path for listing in listings for path in _HEADER.findall(listing) if _is_users(path)}
    texts = {**files, **{path: read_source(path) for path in sorted(outside)}}
    lines = {name: text.split("\n") for name, text in texts.items()}

    words: dict[str, set[str]] = {}
    arrays: dict[str, list[LocalArray]] = {}
    for listing in listings:
        descriptions = dict(_DESCRIPTION.findall(listing))
        numbered = dict(_FILE.findall(listing))
        for name, body in _FUNCTION.findall(listing):
            words[name] = set(re.findall(r"[\w.$]+", body))
            described = " ".join(descriptions[label] for label in sorted(words[name] & descriptions.keys()))
            # Each call that was inlined lists the variable again, but they share one place.
            arrays[name] = list(
                dict.fromkeys([*_arrays(described, lines), *_variable_arrays(body, numbered)])
            )

    chains: dict[str, list[LocalArray]] = {}

    def chain(name: str) -> list[LocalArray]:
        if name not in chains:
            chains[name] = []  # which ends a recursion
            callees = [chain(callee) for callee in sorted(words[name] & words.keys())]
            chains[name] = arrays[name] + max(callees, key=total_bytes, default=[])
        return chains[name]

    return chain(function) if function in words else []


def _is_users(path: str) -> bool:
    ours = (
        resource("npu/include"),
        resource("include"),
        *map(Path, ("/usr/include", "/usr/lib", "/usr/bin")),
    )
    return not any(map(Path(path).is_relative_to, ours)) and Path(path).is_file()


def _variable_arrays(body: str, files: Mapping[str, str]) -> Iterator[LocalArray]:
    """The sanitizer is told of each as it is made, and of what `alloca` gives."""
    site = ""
    for file, line in _LINE_OR_ALLOCA.findall(body):
        if line:
            site = f"{files.get(file, '').removeprefix('./')}:{line}"
        else:
            yield LocalArray("", math.inf, site)


def _arrays(description: str, lines: Mapping[str, Sequence[str]]) -> Iterator[LocalArray]:
    """A variable comes with its line but not its file, so it is sought in each of the user's files."""
    for size, name, given in _VARIABLE.findall(description):
        for file, text in lines.items():
            number = given or _first_declaration(name, text)  # clang gives no line
            line = "".join(text[int(number) - 1 : int(number)]).partition("//")[0]
            if declared := re.search(rf"\b{name}\b\s*(\[)?", line):
                least = (
                    _REGISTER_BYTES if _VECTOR_TYPE.search(line) else 0 if declared[1] else _LARGEST_VECTOR
                )
                if int(size) > least:
                    yield LocalArray(name, int(size), f"{file}:{number}")
                break


def _first_declaration(name: str, lines: Sequence[str]) -> int:
    declaration = re.compile(rf"[\w>*]\s+{name}\s*[\[;{{=]")
    return next((number for number, line in enumerate(lines, 1) if declaration.search(line)), 0)
