"""A block kernel as scalar C++."""

from typing import ClassVar

from anytile.backend import BlockKernel, Primitive, Renderer, Target, c_type

TARGET = Target(block=(4, 64), dot_block=(8, 8, 32))

ENTRY = "void run(void** arrays, void** scalars, const long* id)"

MAKEFILE = """\
kernel.so: kernel.cpp
\t$(CXX) -std=c++20 -O2 -fwrapv -ffp-contract=off -shared -fPIC -I$(ANYTILE_INCLUDE) -o $@ $<
"""


class AcmeRenderer(Renderer):
    """The chip has no reciprocal, so it divides."""

    operations: ClassVar = {**Renderer.operations, Primitive.RECIPROCAL: "1.0f / {}"}


def kernel_source(kernel: BlockKernel) -> str:
    """One program of the grid."""
    signature = kernel.signature
    lines = [
        f"auto* {each.name} = static_cast<{c_type(each.dtype)}*>(arrays[{number}]);"
        for number, each in enumerate(signature.arrays)
    ]
    lines += [
        f"const auto {each.name} = *static_cast<{c_type(each.dtype)}*>(scalars[{number}]);"
        for number, each in enumerate(signature.scalars)
    ]
    body = "\n  ".join([*lines, *AcmeRenderer(kernel).body()])
    function = f'extern "C" {ENTRY} {{\n  {body}\n}}'
    return f'#include "anytile/scalar.hpp"\n\nnamespace anytile {{\n\n{function}\n\n}}\n'
