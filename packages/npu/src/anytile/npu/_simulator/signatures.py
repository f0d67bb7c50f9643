"""Compares a kernel's C++ signature with the one that its design declares. No linker does.

aie_host/signature.hpp has the other half, and the letters that stand for types.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from anytile.backend.support import count_text
from anytile.npu._design.errors import doubt, refuse
from anytile.npu._mlir.syntax import numpy_type

PROBES_FILE = "<signatures>"

_PROCEDURE = re.compile(r"\bvoid\s+(?!operator\b|__)([A-Za-z_]\w*)\s*\(", re.ASCII)
_RECORD = re.compile(rb"\x01signature (\w+) ([A-Za-z?]+)\0")
_WIDE = re.compile(r"\b(u?int64(_t)?|long\s+long)\b")
_INTEGERS = {1: "b", 2: "h", 4: "i", 8: "q"}
_FLOATS = {"bfloat16": "e", "float32": "f", "float64": "d"}
_NAMES = {
    **{letter: f"{8 * size}-bit integer" for size, letter in _INTEGERS.items()},
    **{letter: name for name, letter in _FLOATS.items()},
}


def probes(text: str, around: Iterable[str], wanted: Iterable[str]) -> str:
    """What goes after a file's text. `around` are its headers and flags.

    It names all that the file plainly defines, so that one library serves each design that uses any of it.
    """
    everything = "\n".join([text, *around])
    names = {*_PROCEDURE.findall(text.partition('extern "C"')[2])}
    names |= {name for name in wanted if name.isidentifier() and (name in everything or "##" in everything)}
    lines = (f"#undef {name}\nAIE_HOST_SIGNATURE({name})\n" for name in sorted(names))
    return f'\n\n#line 1 "{PROBES_FILE}"\n{"".join(lines)}'


@functools.lru_cache(256)
def _recorded(library: Path) -> dict[str, str]:
    return {name.decode(): letters.decode() for name, letters in _RECORD.findall(library.read_bytes())}


def check(declared: func.FuncOp, library: Path, name: str, file: str, text: str) -> None:
    """Refuse a call that would read the wrong registers, and warn of one that may work by luck."""
    if (letters := _recorded(library).get(name)) is None:
        return
    result, parameters = letters[0], letters[1:]
    inputs, outputs = declared.function_type.inputs.data, declared.function_type.outputs.data
    found = re.search(rf"\w[ \t*&]+{re.escape(name)}\s*\(([^()]*)", text)
    line = 1 + text.count("\n", 0, found.start()) if found else None
    defined = f"{name} at {file}:{line}" if line else f"{name} in {file}"
    remedy = "make the C++ and the design's arg_types agree"

    if len(parameters) != len(inputs):
        (refuse if len(parameters) > len(inputs) else doubt)(
            declared,
            f"{defined} takes {count_text(len(parameters), 'argument')}, "
            f"and the design declares {len(inputs)}; {remedy}",
        )
    roles = [f"argument {position}" for position in range(1, len(inputs) + 1)]
    pairs: Sequence[tuple[str, str, Attribute]] = [
        *zip(roles, parameters, inputs, strict=False),
        *(("the result", result, kind) for kind in outputs),
    ]
    # The host's `long` and `int64_t` are one type, so only the text tells which was meant.
    spellings = dict(zip(roles, found[1].split(",") if found else (), strict=False))
    for role, own, kind in pairs:
        given = _letter(kind)
        message = f"{role} of {defined} is {_spelled(own)}, and the design declares {kind}; {remedy}"
        if not _share_registers(own, given):
            refuse(declared, message)
        if own == "q" and given in "bhi" and _WIDE.search(spellings.get(role, "")):
            doubt(declared, message)
        # Any array may be taken as bytes, and bytes as any array.
        if own.isupper() and own != given and {own, given}.isdisjoint("BV"):
            doubt(declared, message)


def _letter(kind: Attribute) -> str:
    if isinstance(kind, MemRefType):
        return _letter(kind.element_type).upper().replace("?", "V")
    if (dtype := numpy_type(kind)) is None:
        return "?"
    return _INTEGERS[dtype.itemsize] if dtype.kind in "iub" else _FLOATS.get(dtype.name, "?")


def _share_registers(own: str, given: str) -> bool:
    """Narrow integers all take one register. So may the host's `long`, which has 32 bits on a core."""
    both = {own, given}
    return len(both) == 1 or "?" in both or (own + given).isupper() or (own in "bhiq" and given in "bhi")


def _spelled(letter: str) -> str:
    if letter in "vV":
        return "void" if letter == "v" else "a pointer"
    name = _NAMES[letter.lower()]
    return f"a pointer to {name}s" if letter.isupper() else f"{'an' if name[0] == '8' else 'a'} {name}"
