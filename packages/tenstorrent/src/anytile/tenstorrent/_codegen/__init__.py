"""Turns a block kernel into a reader, a compute kernel and a writer, and shares its grid among the cores."""

from anytile.tenstorrent._codegen.blocks import NATIVE_TARGET, TARGET, arranged, attention, target_for
from anytile.tenstorrent._codegen.magnitudes import magnitudes_kernel
from anytile.tenstorrent._codegen.sources import Options, generate

__all__ = [
    "NATIVE_TARGET",
    "TARGET",
    "Options",
    "arranged",
    "attention",
    "generate",
    "magnitudes_kernel",
    "target_for",
]
