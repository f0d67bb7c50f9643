"""XRT's Python module, as far as hosts of NPU designs use it."""

import enum
import functools
import types
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from anytile.npu._sdk.card import SCRATCHPAD_BYTES, Address, Context, check_room_for_context, open_card
from anytile.npu._sdk.products import Bundle

__all__ = [
    "bo",
    "device",
    "elf",
    "ert_cmd_state",
    "ext",
    "hw_context",
    "kernel",
    "run",
    "xclBOSyncDirection",
    "xclbin",
]

xclBOSyncDirection = enum.IntEnum(
    "xclBOSyncDirection", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE", start=0
)
ert_cmd_state = enum.IntEnum(
    "ert_cmd_state", {"ERT_CMD_STATE_NEW": 1, "ERT_CMD_STATE_COMPLETED": 4, "ERT_CMD_STATE_TIMEOUT": 8}
)

_OPCODE = 3
_card = functools.cache(open_card)
_contexts = weakref.WeakSet[Context]()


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


class elf(xclbin):
    """A full ELF: one design, with its instructions."""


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
        self._is_full = isinstance(uuid, elf)
        if not self._is_full and uuid not in card._registered:
            raise RuntimeError("the xclbin is not registered; call device.register_xclbin first")
        check_room_for_context(_card(), len(_contexts))
        self._context = Context(_card(), uuid._kernels)
        _contexts.add(self._context)


class bo:
    """The card has its own copy, so a missing `sync` shows."""

    normal, cacheable, host_only = 0, 1 << 24, 1 << 29

    def __init__(self, card: device, size: int, flags: int, group: int) -> None:
        self._host, self._card = np.zeros(size, np.uint8), np.zeros(size, np.uint8)
        self._flags = flags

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


class kernel:
    def __init__(self, context: hw_context, name: str) -> None:
        self._context, self._is_full = context._context, context._is_full
        self._name = next(iter(self._context.kernels)) if self._is_full else name
        if self._name not in self._context.kernels:
            raise RuntimeError(f"the xclbin has no kernel {name}; it has {', '.join(self._context.kernels)}")

    def group_id(self, argument: int) -> int:
        return 0

    def __call__(self, *arguments: bo | int) -> "run":
        started = run(self)
        started._arguments = dict(enumerate(arguments))
        started.start()
        return started


ext = types.SimpleNamespace(kernel=kernel, bo=lambda card, size: bo(card, size, bo.host_only, 0))


def _instructions(opcode: Any = None, words: Any = None, count: Any = None) -> Bundle:
    if opcode != _OPCODE or not isinstance(words, bo) or not isinstance(count, int | np.integer):
        raise RuntimeError(f"a kernel takes the opcode {_OPCODE}, and then its instructions and their count")
    if not words._flags & bo.cacheable:
        raise RuntimeError("the firmware reads instructions only from a buffer with the flag bo.cacheable")
    return Bundle.sent(words._card[: 4 * int(count)].tobytes())


class run:
    """One that hangs or faults raises as it starts."""

    def __init__(self, function: kernel) -> None:
        self._kernel, self._scratchpad = function, bo(device(), SCRATCHPAD_BYTES, bo.host_only, 0)
        self._arguments: dict[int, bo | int] = {}
        self._has_finished = False

    def set_arg(self, index: int, value: bo | int) -> None:
        self._arguments[index] = value

    def get_ctrl_scratchpad_bo(self) -> bo:
        return self._scratchpad

    def start(self) -> None:
        context, name = self._kernel._context, self._kernel._name
        given = [self._arguments.get(index) for index in range(1 + max(self._arguments, default=-1))]
        program, self._has_finished = context.kernels[name], False
        if not self._kernel._is_full:
            program, given = _instructions(*given[:3]), given[3:]
        values = [Address(n._card) if isinstance(n, bo) else None if n is None else int(n) for n in given]
        context.run(name, program, values, self._scratchpad._card.tobytes())
        self._has_finished = True

    def wait(self, timeout: int = 0) -> ert_cmd_state:
        if not self._has_finished:
            raise RuntimeError("the run was not started, or its start failed")
        return ert_cmd_state(4)

    wait2 = wait

    def state(self) -> ert_cmd_state:
        return ert_cmd_state(4 if self._has_finished else 1)
