"""XRT's Python module, as far as hosts of NPU designs use it."""

import enum
import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from anytile.npu._sdk.card import Address, Context, open_card
from anytile.npu._sdk.products import Bundle

__all__ = ["bo", "device", "ert_cmd_state", "hw_context", "kernel", "xclBOSyncDirection", "xclbin"]

xclBOSyncDirection = enum.IntEnum(
    "xclBOSyncDirection", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE", start=0
)
ert_cmd_state = enum.IntEnum("ert_cmd_state", {"ERT_CMD_STATE_COMPLETED": 4, "ERT_CMD_STATE_TIMEOUT": 8})

_OPCODE = 3
_card = functools.cache(open_card)


class _Named(NamedTuple):
    name: str

    def get_name(self) -> str:
        return self.name


class xclbin:
    def __init__(self, path: str) -> None:
        self._kernels = Bundle.kernels(Path(path).read_bytes(), path)

    def get_kernels(self) -> list[_Named]:
        return [_Named(name) for name in self._kernels]

    def get_uuid(self) -> "xclbin":
        return self


class device:
    def __init__(self, index: int = 0) -> None:
        if index != 0:
            raise RuntimeError(f"there is no device {index}; the simulator is device 0")
        self._registered: list[xclbin] = []

    def register_xclbin(self, file: xclbin) -> xclbin:
        self._registered.append(file)
        return file


class hw_context:
    def __init__(self, card: device, uuid: xclbin) -> None:
        if uuid not in card._registered:
            raise RuntimeError("the xclbin is not registered; call device.register_xclbin first")
        self._context = Context(_card(), uuid._kernels)


class bo:
    """The card has its own copy, so a missing `sync` shows."""

    normal, cacheable, host_only = 0, 1 << 24, 1 << 29

    def __init__(self, card: device, size: int, flags: int, group: int) -> None:
        self._host, self._card = np.zeros(size, np.uint8), np.zeros(size, np.uint8)

    def size(self) -> int:
        return self._host.size

    def map(self) -> memoryview:
        return self._host.data

    def write(self, data: Any, offset: int) -> None:
        given = np.frombuffer(data.tobytes() if isinstance(data, np.ndarray) else data, np.uint8)
        self._part(self._host, given.size, offset)[:] = given

    def read(self, size: int, offset: int) -> Any:
        return self._part(self._host, size, offset).view(np.int8).copy()

    def sync(self, direction: int, size: int | None = None, offset: int = 0) -> None:
        count = self.size() - offset if size is None else size
        source, target = (self._card, self._host) if direction else (self._host, self._card)
        self._part(target, count, offset)[:] = self._part(source, count, offset)

    def _part(self, memory: Any, size: int, offset: int) -> Any:
        if not 0 <= offset <= offset + size <= self.size():
            raise RuntimeError(f"{size} bytes from {offset} are outside a buffer of {self.size()}")
        return memory[offset : offset + size]


class _Run:
    """One that hangs or faults raises as it starts."""

    def wait(self, timeout: int = 0) -> ert_cmd_state:
        return ert_cmd_state(4)

    state = wait


class kernel:
    def __init__(self, context: hw_context, name: str) -> None:
        self._name, self._context = name, context._context
        if name not in self._context.kernels:
            raise RuntimeError(f"the xclbin has no kernel {name}; it has {', '.join(self._context.kernels)}")

    def group_id(self, argument: int) -> int:
        return 0

    def __call__(self, opcode: int, instructions: bo, words: int, *arguments: bo | int) -> _Run:
        if opcode != _OPCODE:
            raise RuntimeError(f"the opcode of a design's instructions is {_OPCODE}, not {opcode}")
        program = Bundle.instructions(instructions._card.tobytes(), "argument 1")
        self._context.run(
            self._name, program, [Address(n._card) if isinstance(n, bo) else int(n) for n in arguments]
        )
        return _Run()
