"""Instantiates the templates of kernels/sparse for the formats and types at hand, and calls them."""

import functools
import os
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from anytile._dtypes import Array, DType
from anytile._errors import ResourceError
from anytile._jit import compile_library, load_library, resource
from anytile.cpu import _native
from anytile.sparse._format import Format
from anytile.sparse._storage import VALUE_TYPES, Storage, address

Argument: TypeAlias = Storage | Array | int | None
_Kind: TypeAlias = tuple[Format, DType] | DType | str

_MAX_PARTS = 1024  # as in tensor.hpp
_ENTRIES_PER_PART = 1 << 14
_PARTS_PER_THREAD = 4

_SOURCE = """\
#include "{header}"

using namespace anytile::sparse;

extern "C" Index run(const anytile::Pool* pool, Index parts, const Index* arguments) {{
  return {function}(*pool, parts,
{arguments});
}}
"""


def call(header: str, function: str, *arguments: Argument, parts: int) -> int:
    """`function` is a name with any explicit template arguments. An array arrives as a pointer."""
    kinds: list[_Kind] = []
    words = []
    for argument in arguments:
        if isinstance(argument, Storage):
            if 0 in argument.shape:
                return 0  # there are no entries, but walking the other axes could take for ever
            kinds.append((argument.format, argument.values.dtype))
            words.append(address(argument.layout))
        elif isinstance(argument, np.ndarray):
            kinds.append(argument.dtype)
            words.append(address(argument))
        else:
            kinds.append("void*" if argument is None else "Index")
            words.append(argument or 0)
    result = _instantiate(header, function, tuple(kinds))(_native.default_pool(), parts, words)
    if result < 0:
        raise ResourceError("a sparse operation ran out of working memory; split its operands by rows")
    return result


def parts_for(entries: int, per_thread: int = _PARTS_PER_THREAD) -> int:
    """How many pieces to cut a job into. Several for each thread even out rows of unequal length."""
    if entries < 2 * _ENTRIES_PER_PART:
        return 1
    return min(entries // _ENTRIES_PER_PART, per_thread * len(os.sched_getaffinity(0)), _MAX_PARTS)


def _argument(kind: _Kind, word: str) -> str:
    if isinstance(kind, str):
        return f"reinterpret_cast<{kind}>({word})"
    if isinstance(kind, np.dtype):
        return f"reinterpret_cast<{VALUE_TYPES[kind]}*>({word})"
    format, dtype = kind
    indices = f"__INT{format.position_bits}_TYPE__, __INT{format.coordinate_bits}_TYPE__"
    levels = ", ".join(f"Level{{{k}, {axis}}}" for k, axis in zip(format.levels, format.order, strict=True))
    return f"*reinterpret_cast<Tensor<{indices}, {VALUE_TYPES[dtype]}, {levels}>*>({word})"


@functools.cache
def _instantiate(header: str, function: str, kinds: tuple[_Kind, ...]) -> Callable[..., int]:
    arguments = ",\n".join(f"      {_argument(kind, f'arguments[{n}]')}" for n, kind in enumerate(kinds))
    path = compile_library(
        {"sparse.cpp": _SOURCE.format(header=header, function=function, arguments=arguments)},
        name=f"the sparse kernel {function}",
        flags=("-fno-exceptions", "-fno-rtti", "-fopenmp-simd", "-fwrapv", "-falign-loops=32", "-Wno-psabi"),
        include_dirs=[resource("kernels/sparse")],
    )
    library = load_library(path, "long long run(uintptr_t pool, long long parts, long long* arguments);")
    return lambda *arguments: int(library.run(*arguments))
