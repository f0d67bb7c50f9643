"""Gathers the files of a kernel, and builds them."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

import cffi

from anytile._errors import CompileError
from anytile._ir.block import BlockKernel
from anytile._jit import compile_library, load_library, resource
from anytile._passes.render import c_type
from anytile.cpu import _codegen

_MATMUL = "matmul.cpp"
_HOST = "host.cpp"
_FLAGS = (
    "-fno-exceptions",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fvisibility-inlines-hidden",
    "-fwrapv",
    "-Wno-psabi",
)

_MATMUL_UNIT = """\
#include "patches.hpp"

template void anytile::cpu::multiply(const Launch&, const Product<{element}>&);
"""

_MAKEFILE = """\
# The library exports `run`, which launch.hpp describes, and host.cpp's `launch`.
CXXFLAGS ?= -O2 -march=native

lib{name}.so: {units} $(wildcard *.hpp anytile/*.hpp)
\t$(CXX) $(CXXFLAGS) -std=c++20 -ffp-contract=off {flags} -I. -pthread -fPIC -shared {units} -o $@
"""


@functools.lru_cache(256)
def sources(kernel: BlockKernel) -> Mapping[str, str]:
    """All that a compiler needs."""
    routine = kernel.library and kernel.library.name
    if routine in ("exp", "vecadd"):
        files = {f"{routine}.cpp": shipped(f"{routine}.cpp")}
    else:
        files = {"kernel.cpp": _codegen.generate(kernel)}
        if kernel.library:
            element = c_type(kernel.signature.arrays[kernel.library.arrays[0]].dtype)
            files[_MATMUL] = _MATMUL_UNIT.format(element=element)
    return project(kernel.signature.name, files)


def project(name: str, units: Mapping[str, str]) -> Mapping[str, str]:
    """With the headers that they include, a host and a Makefile."""
    files = {**units, _HOST: shipped(_HOST)}
    makefile = _MAKEFILE.format(name=name, units=" ".join(files), flags=" ".join(_FLAGS))
    pending = list(files.values())
    while pending:
        for header in re.findall(r'^#include "(.+)"', pending.pop(), re.MULTILINE):
            if header not in files:
                files[header] = shipped(header)
                pending.append(files[header])
    return files | {"Makefile": makefile}


def build(name: str, files: Mapping[str, str]) -> tuple[object, int]:
    """The loaded library, and the address of its entry."""
    main = next(iter(files))
    linked: list[Path] = []
    if _MATMUL in files:
        # A library of its own, so that a new epilogue compiles as quickly as any other kernel.
        shared = {file: text for file, text in files.items() if file not in (main, "Makefile")}
        linked.append(compile_library(shared, name="matmul", units=[_MATMUL], flags=_FLAGS))
    path = compile_library(files, name=name, units=[main], flags=_FLAGS, link_flags=[*map(str, linked)])
    library = load_library(path, "void run(const void*);")
    if not hasattr(library, "run"):
        raise CompileError(f'{name} has no extern "C" function `run`; postprocess must keep it in {main}')
    return library, int(_caster().cast("uintptr_t", library.run))


@functools.cache
def shipped(name: str) -> str:
    folder = resource("include" if name.startswith("anytile/") else "kernels/cpu")
    return (folder / name).read_text(encoding="utf-8")


@functools.cache
def _caster() -> cffi.FFI:
    return cffi.FFI()
