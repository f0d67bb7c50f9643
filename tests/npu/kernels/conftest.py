"""Calls AIE kernels directly, with no design around them."""

import ctypes

import numpy as np
import pytest

from anytile._jit import compile_library, engine_link_flags, resource
from anytile.npu._simulator.host_flags import defer_macros, host_flags


class Library:
    def __init__(self, text, arch="aie2", flags=()):
        flags, macros = defer_macros(flags)
        path = compile_library(
            {"test.cc": text, **macros},
            name="test",
            flags=[*host_flags(arch), "-Wall", "-Wextra", "-Werror", *flags],
            include_dirs=[resource("kernels/npu")],
            link_flags=engine_link_flags(),
        )
        ctypes.CDLL(str(resource("libanytile_engine.so")))
        self.symbols = ctypes.CDLL(str(path))

    def __call__(self, symbol, *arguments, result=-1):
        """Call on aligned copies of the arrays, and give one of those: by default, the last."""
        copies = [aligned(x) if isinstance(x, np.ndarray) else x for x in arguments]
        function = getattr(self.symbols, symbol)
        function(*(ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else x for x in copies))
        return [x for x in copies if isinstance(x, np.ndarray)][result]


def aligned(array):
    room = np.zeros(array.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.fixture(scope="session")
def build():
    return Library


@pytest.fixture
def rng():
    return np.random.default_rng(0)
