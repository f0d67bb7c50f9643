"""Numbers that a host sets before each launch, for cores to read or transfers to add to their offsets."""

import struct
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from anytile.backend.support import user_line
from anytile.npu._mlir import aiex
from anytile.npu._sdk import pyxrt
from anytile.npu._source import PathLike
from anytile.npu.iron._recording import Recording, current
from anytile.npu.iron._values import wrap
from anytile.npu.iron.dtype import mlir_type

__all__ = ["ParameterScratchpad", "ScratchpadParameter", "sync_parameters"]


class ScratchpadParameter:
    def __init__(self, name: str, dtype: DTypeLike) -> None:
        self.name, self.dtype, self._type = name, dtype, mlir_type(dtype)

    def _declare(self, recording: Recording) -> str:
        recording.once(
            self, lambda: recording.declare(aiex.ScratchpadOp(sym_name=self.name, value_type=self._type))
        )
        return self.name

    def read(self) -> Any:
        recording = current("ScratchpadParameter.read", "core")
        op = aiex.ReadScratchpadOp(results=[self._type], parameter=self._declare(recording))
        return wrap(recording.emit(op).result)


def offset_name(parameter: object) -> str | None:
    if isinstance(parameter, ScratchpadParameter):
        return parameter._declare(current("a transfer", "sequence"))
    if not isinstance(parameter, str | None):
        raise TypeError(
            f"offset_parameter= is a ScratchpadParameter or its name, not {parameter!r}{user_line()}"
        )
    return parameter


def sync_parameters() -> None:
    current("sync_parameters", "sequence").emit(aiex.SyncScratchpadOp())


class ParameterScratchpad:
    """The host's side. `params_path` is what `aiecc --get-scratchpad-parameters` wrote."""

    def __init__(self, run: pyxrt.run, params_path: PathLike) -> None:
        self._buffer = run.get_ctrl_scratchpad_bo()
        self._words = self._buffer.map().cast("I")
        rows = (line.split() for line in Path(params_path).read_text(encoding="utf-8").splitlines()[1:])
        self._places = {name: (int(index), 2 * (kind == "core")) for name, index, _, kind in rows}

    def _place(self, name: str) -> tuple[int, int]:
        """Its word, and how far its value is shifted there."""
        if name not in self._places:
            raise ValueError(
                f"there is no parameter {name!r}; there are {', '.join(self._places)}{user_line()}"
            )
        return self._places[name]

    def write(self, name: str, value: Any) -> None:
        index, shift = self._place(name)
        if not isinstance(value, int):
            data = struct.pack("<f", value) if isinstance(value, float) else value.tobytes()
            value = int.from_bytes(data[:4], "little")
        self._words[index] = (value << shift) % (1 << 32)

    def read(self, name: str) -> int:
        """Its word, as it lies in the scratchpad."""
        return self._words[self._place(name)[0]]

    def sync(self) -> None:
        self._buffer.sync(pyxrt.xclBOSyncDirection(0))
