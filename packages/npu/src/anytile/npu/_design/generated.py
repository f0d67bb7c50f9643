"""Reads a generated design. Those of many sizes differ only in their sequence, so the rest is read once."""

import dataclasses
import functools
import re

from anytile.npu._design import elaborate
from anytile.npu._design.netlist import Design
from anytile.npu._design.read import read_sequence
from anytile.npu._design.transfers import check_sequence
from anytile.npu._mlir import aie
from anytile.npu._mlir.text import parse_module

_HEADING = re.compile(r"module \{\n  aie\.device\(\w+\) \{\n")
_SEQUENCE = re.compile(r"    aie\.runtime_sequence\(.*\n(?:      .*\n)*    \}\n  \}\n\}\n")
_VALUE = re.compile(r"%[\w$.-]+")


def read_generated(text: str) -> Design:
    heading, start = _HEADING.match(text), text.rfind("    aie.runtime_sequence")
    array, sequence = text[:start], text[start:]
    # A `postprocess` may have rearranged the text, or made the sequence use a lock or a buffer.
    is_apart = set(_VALUE.findall(array)).isdisjoint(_VALUE.findall(sequence))
    if not (heading and _SEQUENCE.fullmatch(sequence) and is_apart and "runtime_sequence" not in array):
        return elaborate(parse_module(text))
    design = dataclasses.replace(_array(array), arguments=[])
    module = parse_module(heading[0] + "\n" * array.count("\n", heading.end()) + sequence)
    read_sequence(design, next(op for op in module.walk() if isinstance(op, aie.SequenceOp)))
    check_sequence(design)
    return design


@functools.lru_cache(32)
def _array(text: str) -> Design:
    return elaborate(parse_module(text + "  }\n}\n"))
