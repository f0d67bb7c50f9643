"""Lays generated C out, and gathers the files that it includes."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from anytile.backend.build import resource
from anytile.backend.ir import braces

_WIDTH = 110


def listing(head: str, items: Sequence[str], tail: str) -> str:
    """`head(items)tail`, on one line if it fits."""
    line = f"{head}({', '.join(items)}){tail}"
    if len(line.rpartition("\n")[2]) <= _WIDTH - 2:
        return line
    return f"{head}(\n" + ",\n".join(f"    {item}" for item in items) + f"){tail}"


def function(head: str, parameters: Mapping[str, str], body: Iterable[str]) -> str:
    declared = listing(head, [f"{kind} {name}" for name, kind in parameters.items()], "")
    return "\n".join(line.rstrip() for line in braces(declared, "\n".join(body).split("\n")))


def with_headers(name: str, text: str, language: str) -> dict[str, str]:
    """A source, and all that it includes from kernels/fpga/`language` and kernels/fpga/common."""
    files, pending = {name: text}, [text]
    while pending:
        for header in re.findall(r'^#include "(.+)"', pending.pop(), re.MULTILINE):
            if header not in files:
                files[header] = _shipped(header, language)
                pending.append(files[header])
    return files


@functools.cache
def _shipped(header: str, language: str) -> str:
    own = resource(f"kernels/fpga/{language}") / header
    return (own if own.exists() else resource("kernels/fpga/common") / header).read_text(encoding="utf-8")
