"""Named memory on a tile, which also holds a core's run-time parameters."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import builtin
from xdsl.ir import SSAValue

from anytile.backend.support import user_line
from anytile.npu._mlir import aie, aiex
from anytile.npu._target import AIETileType
from anytile.npu.iron._arguments import formerly, whole_number
from anytile.npu.iron._recording import Recording, current, here
from anytile.npu.iron._values import ArrayLike, operand
from anytile.npu.iron.dataflow import ObjectFifoEndpoint
from anytile.npu.iron.device import Tile
from anytile.npu.iron.dtype import array_of, dtype_of, memref_of

__all__ = ["Buffer", "GlobalBuffer", "LocalBuffer"]


class Buffer(ArrayLike):
    """Memory on `tile`, or else on the core that uses it. With `use_write_rtp` the sequence may write it."""

    _numbers = itertools.count()

    @formerly(placement="tile")
    def __init__(
        self,
        type: Any = None,
        initial_value: NDArray[Any] | None = None,
        name: str | None = None,
        tile: Tile | None = None,
        use_write_rtp: bool = False,
        address: int | None = None,
    ) -> None:
        initial = None if initial_value is None else np.array(initial_value)
        if type is None and initial is None:
            raise ValueError(f"a Buffer needs a type, an initial value, or both{user_line()}")
        self._type = memref_of(
            array_of(initial.shape, initial.dtype) if type is None and initial is not None else type
        )
        if initial is not None and initial.size not in (1, math.prod(self.shape)):
            raise ValueError(
                f"a Buffer of {self.shape} cannot start as an array of {initial.shape}{user_line()}"
            )
        self._initial = None if initial is None else np.resize(initial, self.shape)
        self.name = name or f"buf_{next(self._numbers)}"
        self._tile = None if tile is None else tile._for_role(AIETileType.CoreTile)
        self._owner: ObjectFifoEndpoint | None = None
        self._is_parameter = use_write_rtp
        self._address = None if address is None else whole_number(address, "Buffer: address", least=0)
        self._site = here()

    def __repr__(self) -> str:
        return f"Buffer({self._type}, name={self.name!r})"

    @property
    def type(self) -> builtin.MemRefType:
        return self._type

    @property
    def dtype(self) -> Any:
        return dtype_of(self._type)

    @property
    def tile(self) -> Tile | None:
        return self._tile or (self._owner.tile if self._owner else None)

    def place(self, tile: Tile) -> None:
        self._tile = tile

    def _give_to(self, worker: ObjectFifoEndpoint) -> None:
        if self._tile is None and self._owner not in (None, worker):
            raise ValueError(f"two Workers share {self.name}, so it needs Buffer(tile=...){user_line()}")
        self._owner = self._owner or worker

    def _declare(self, recording: Recording, on: SSAValue | None = None) -> aie.BufferOp:
        def make() -> aie.BufferOp:
            tile = on or recording.core if self.tile is None else recording.tile(self.tile, self._site)
            if tile is None:
                raise ValueError(f"{self.name} is on no tile: put it in a Worker's fn_args{user_line()}")
            name = recording.symbol(self.name)
            op = aie.BufferOp(tile, self._type, self._initial, sym_name=name, address=self._address)
            return recording.declare(op, self._site)

        return recording.once(self, make)

    @property
    def value(self) -> SSAValue:
        return self._declare(current(f"reading or passing {self.name}", "core")).result

    def __setitem__(self, key: Any, value: Any) -> None:
        recording = current(f"writing {self.name}")
        if recording.body == "core":
            super().__setitem__(key, value)
            return
        if not self._is_parameter:
            raise ValueError(f"a sequence can write {self.name} only with use_write_rtp=True{user_line()}")
        words = math.prod(self.shape) * np.dtype(self.dtype).itemsize // 4
        if whole_number(key, "the index of a run-time parameter", least=0) >= words:
            raise IndexError(f"{self.name} has {words} 32-bit words, so there is no word {key}{user_line()}")
        word = operand(value, builtin.i32, "a run-time parameter")
        recording.emit(aiex.ParameterOp(buffer=self._declare(recording).sym_name, index=int(key), value=word))


GlobalBuffer = Buffer
LocalBuffer = Buffer
