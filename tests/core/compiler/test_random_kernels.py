"""Seeded block kernels of every kind of instruction: the renderers and the split, against the interpreter."""

import ctypes

import numpy as np
import pytest

from anytile._passes.split import split
from anytile.backend import Renderer, c_type, compile_library
from anytile.testing import Conformance
from anytile.testing._drawing import Drawing
from anytile.testing._interpreter import interpret


def seeds(quick, more):
    return [*range(quick), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, more))]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8, 24))  # the conformance suite has the first
def test_on_the_cpu(cpu, seed):
    drawing = Drawing(cpu, seed, Conformance.block_shapes)
    drawing.check(drawing.load())


@pytest.mark.parametrize("seed", seeds(3, 16))
def test_the_plain_renderer(cpu, seed):
    drawing = Drawing(cpu, seed, Conformance.block_shapes)
    arrays = "".join(f"{c_type(each.dtype)}* {each.name}, " for each in drawing.kernel.signature.arrays)
    head = f'extern "C" void run({arrays}Int64 rounds, const Int64* id)'
    source = "\n".join(
        [
            '#include "anytile/scalar.hpp"',
            f"namespace anytile {{ {head} {{",
            *Renderer(drawing.kernel).body(),
            "}}",
        ]
    )
    library = ctypes.CDLL(str(compile_library({"kernel.cpp": source}, name="drawn")))

    def launch(arguments):
        addresses = [ctypes.c_void_p(array.address) for array in arguments.arrays]
        for place in np.ndindex(arguments.grid):
            library.run(*addresses, ctypes.c_int64(*arguments.scalars), np.int64(place).tobytes())

    drawing.check(launch)


@pytest.mark.parametrize("seed", range(12))
def test_the_split(cpu, seed):
    drawing = Drawing(cpu, seed, Conformance.block_shapes)
    parts = split(drawing.kernel, reader_fills=seed % 2)
    assert not any(value.shape for part in parts[::2] for each in part.body.walk() for value in each.results)
    drawing.check(lambda arguments: interpret(parts, arguments))
