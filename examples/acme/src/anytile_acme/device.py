from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cffi
import numpy as np

import anytile as at
from anytile import backend
from anytile_acme import codegen

_ffi = cffi.FFI()
_driver = backend.load_library(
    Path(__file__).with_name("libacme_driver.so"),
    "void dispatch(void* program, void** arrays, void** scalars, const long* grid, int rank);",
)


class AcmeDevice(backend.BaseDevice):
    in_process = True

    def __init__(self, spec: backend.DeviceSpec) -> None:
        tiles = [backend.TileInfo(0, 0, at.TileKind.COMPUTE, memory=0)]
        super().__init__(spec, tiles, codegen.TARGET, capacity=2**30)

    def generate(self, kernel: backend.BlockKernel, options: Any) -> Mapping[str, str]:
        return {"kernel.cpp": codegen.kernel_source(kernel), "Makefile": codegen.MAKEFILE}

    def load(
        self, sources: Mapping[str, str], signature: backend.Signature, options: Any
    ) -> backend.Launcher:
        path = backend.compile_library(sources, name=signature.name, flags=["-fwrapv"])
        library = backend.load_library(path, f"{codegen.ENTRY};")

        def launch(arguments: backend.Arguments) -> None:
            arrays = [_ffi.cast("void*", array.address) for array in arguments.arrays]
            typed = zip(arguments.scalars, signature.scalars, strict=True)
            scalars = [_ffi.from_buffer(np.array([number], each.dtype)) for number, each in typed]
            _driver.dispatch(library.run, arrays, scalars, arguments.grid, signature.grid_rank)

        return launch
