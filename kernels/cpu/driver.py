"""The CPU, as run.py drives it."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]


class Driver:
    def allocate(self, nbytes: int) -> Bytes:
        return np.empty(nbytes, np.uint8)

    def write(self, handle: Bytes, data: Bytes) -> None:
        handle[:] = data

    def read(self, handle: Bytes, into: Bytes) -> None:
        into[:] = handle

    def launch(
        self,
        folder: Path,
        launch: Mapping[str, Any],
        arrays: Sequence[tuple[Bytes, int]],
        scalars: Sequence[float],
    ) -> None:
        if not (library := next(folder.glob("lib*.so"), None)):
            raise FileNotFoundError(f"{folder} has no library; run make first")
        addresses = np.array([handle.ctypes.data + offset for handle, offset in arrays], np.uintp)
        words = b"".join(
            struct.pack("f4x" if isinstance(number, float) else "q", number) for number in scalars
        )
        entry = ctypes.CDLL(str(library)).launch
        entry.restype = ctypes.c_bool
        grid = np.uintp(launch["grid"])
        if not entry(addresses.tobytes(), words, grid.tobytes(), ctypes.c_size_t(launch["elements"])):
            raise MemoryError("the kernel has too little working memory")

    def close(self) -> None:
        pass
