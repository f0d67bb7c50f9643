"""Reads a generated design. Many sizes differ only in their sequence and tables, so the rest is read once."""

import dataclasses
import functools
import re

import numpy as np

from anytile.npu._design import elaborate
from anytile.npu._design.netlist import Design
from anytile.npu._design.read import read_sequence
from anytile.npu._design.transfers import check_sequence
from anytile.npu._mlir import aie
from anytile.npu._mlir.text import parse_module

_HEADING = re.compile(r"module \{\n  aie\.device\(\w+\) \{\n")
_SEQUENCE = re.compile(r"    aie\.runtime_sequence\(.*\n(?:      .*\n)*    \}\n  \}\n\}\n")
_TABLE = re.compile(r'(sym_name = "(\w+)"\} : memref<(\d+)xi32>) = dense<\[(\d{1,9}(?:, \d{1,9})*)\]>\n')
_VALUE = re.compile(r"%[\w$.-]+")


def read_generated(text: str) -> Design:
    heading, start = _HEADING.match(text), text.rfind("    aie.runtime_sequence")
    array, sequence = text[:start], text[start:]
    # A `postprocess` may have rearranged the text, or made the sequence use a lock or a buffer.
    is_apart = set(_VALUE.findall(array)).isdisjoint(_VALUE.findall(sequence))
    if not (heading and _SEQUENCE.fullmatch(sequence) and is_apart and "runtime_sequence" not in array):
        return dataclasses.replace(elaborate(parse_module(text)), is_generated=True)
    tables: dict[str, bytes] = {}

    def set_aside(table: re.Match[str]) -> str:
        if len(numbers := table[4].split(",")) != int(table[3]):
            return table[0]
        tables[table[2]] = np.array(numbers, np.int32).tobytes()
        return f"{table[1]}\n"

    design = _array(_TABLE.sub(set_aside, array))
    buffers = {
        value: dataclasses.replace(each, initial=tables.get(each.name, each.initial))
        for value, each in design.buffers.items()
    }
    design = dataclasses.replace(design, arguments=[], buffers=buffers, is_generated=True)
    module = parse_module(heading[0] + "\n" * array.count("\n", heading.end()) + sequence)
    read_sequence(design, next(op for op in module.walk() if isinstance(op, aie.SequenceOp)))
    check_sequence(design)
    return design


@functools.lru_cache(32)
def _array(text: str) -> Design:
    return elaborate(parse_module(text + "  }\n}\n"))
