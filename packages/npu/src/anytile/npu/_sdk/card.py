"""The simulator as a card, which loads an xclbin and runs instructions on arrays that are only addresses."""

import dataclasses
import json
import math
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

import anytile
from anytile import CompileError, Report, ResourceError
from anytile.backend import Pointer
from anytile.backend.sim import report_text
from anytile.npu._design import elaborate
from anytile.npu._design.netlist import Argument, Parameter
from anytile.npu._device import NpuDevice
from anytile.npu._mlir import aie
from anytile.npu._models import SDK_SETTINGS
from anytile.npu._runtimes import Launcher, Value
from anytile.npu._sdk.products import Bundle
from anytile.npu._target import AIEArch

SCRATCHPAD_BYTES = 128
_PAGE_BYTES = 4096
_HARDWARE_CONTEXTS = {AIEArch.AIE2: 6, AIEArch.AIE2p: 16}


class Address(NamedTuple):
    """An offset into some bytes, which a launch changes in place."""

    memory: NDArray[np.uint8]
    offset: int = 0


class _Loaded(NamedTuple):
    arguments: list[Argument]
    parameters: list[Parameter]
    launch: Launcher


def settings() -> dict[str, Any]:
    """Those of the `anytile sdk` that this process runs under, if any."""
    return dict(json.loads(os.environ.get(SDK_SETTINGS, "{}")))


def open_card() -> NpuDevice:
    given = settings()
    check = "all" if given["checks_all"] else None
    card = anytile.device(given["spec"], timeout=given["timeout"], check=check, schedule_seed=given["seed"])
    assert isinstance(card, NpuDevice)
    return card


def check_room_for_context(card: NpuDevice, taken: int) -> None:
    if taken >= _HARDWARE_CONTEXTS[card.target.arch]:
        raise ResourceError(f"all {taken} hardware contexts are taken; drop one first")


def _load(card: NpuDevice, module: ModuleOp, bundle: Bundle) -> _Loaded:
    declared = (design := elaborate(module)).arguments
    # A host's buffer may be longer or shorter than the sequence declares, as long as the transfers fit.
    design.arguments = [
        each if each.shape is None else dataclasses.replace(each, shape=(0,), may_be_longer=True)
        for each in declared
    ]
    launch = card.launcher(design, bundle.files, bundle.candidates)
    return _Loaded(declared[: len(declared) - len(design.parameters)], design.parameters, launch)


def _spare_bytes(position: int, declared: Argument, given: Address) -> int:
    """A buffer on a card is whole pages, which hides a host's mistake in its size."""
    wanted, room = math.prod(declared.shape or ()) * declared.dtype.itemsize, given.memory.size - given.offset
    if wanted <= room or not (declared.filled or declared.drained):
        return 0
    warnings.warn(
        f"argument {position + 1} of the sequence has {wanted:,} bytes, and the host's buffer has {room:,}; "
        "a transfer may reach no further than the end of its last page",
        RuntimeWarning,
        stacklevel=1,
    )
    return -given.memory.size % _PAGE_BYTES


class Context:
    """A loaded xclbin, which keeps its state from one run to the next."""

    def __init__(self, card: NpuDevice, kernels: Mapping[str, Bundle]) -> None:
        self._card, self.kernels = card, kernels
        self._running: tuple[str, Bundle] | None = None
        self._loaded: _Loaded

    def run(
        self,
        kernel: str,
        instructions: Bundle,
        arguments: Sequence[Address | int | None],
        scratchpad: bytes = b"",
    ) -> Report:
        wanted, parameters, launch = self._load(kernel, instructions)
        memories = {id(each.memory): each.memory for each in arguments if isinstance(each, Address)}
        padded = dict(memories)
        for position, (declared, given) in enumerate(zip(wanted, arguments, strict=False)):
            if isinstance(given, Address) and (spare := _spare_bytes(position, declared, given)):
                padded[id(given.memory)] = np.pad(given.memory, (0, spare))
        buffers = {key: self._card.buffer(memory) for key, memory in padded.items()}
        values: list[Value] = []
        drained = set()
        for position, declared in enumerate(wanted):
            given = arguments[position] if position < len(arguments) else None
            if declared.shape is None and isinstance(given, int):
                half = 1 << (8 * declared.dtype.itemsize - 1)
                values.append((given + half) % (2 * half) - half)
            elif declared.shape is not None and isinstance(given, Address):
                values.append(Pointer(buffers[id(given.memory)], given.offset))
                drained |= {id(given.memory)} if declared.drained else set()
            elif declared.filled or declared.drained:
                kind = "an integer" if declared.shape is None else "a buffer"
                raise CompileError(
                    f"argument {position + 1} of the sequence is {kind}, and the host gave none"
                )
            else:
                values.append(None)
        words = np.frombuffer(scratchpad.ljust(SCRATCHPAD_BYTES, b"\0"), np.int32)
        values += [
            int(word if each.is_offset else word >> 2) for each, word in zip(parameters, words, strict=False)
        ]
        report = launch(values, True)
        assert report is not None
        for key in drained:
            memories[key][:] = buffers[key].numpy()[: memories[key].size]
        if report and settings().get("profile"):
            print(report_text(report), file=sys.stderr)
        return report

    def _load(self, kernel: str, instructions: Bundle) -> _Loaded:
        """Each kernel has a design of its own, which takes the place of the last one's, as on a card."""
        if self._running == (kernel, instructions):
            return self._loaded
        own = self.kernels[kernel]
        module = own.module()
        if instructions.mlir != own.mlir:
            _graft(instructions.module(), module)
        if self._running is not None and self._running[0] == kernel:
            warnings.warn(
                "other instructions run on this xclbin than before, and the simulator loads it afresh "
                "for them; a card would keep what the earlier ones left",
                RuntimeWarning,
                stacklevel=1,
            )
        self._loaded = _load(self._card, module, own)
        self._running = kernel, instructions
        return self._loaded


def _graft(donor: ModuleOp, module: ModuleOp) -> None:
    """Give a design the sequence of another, whose cores alone may differ."""

    def parts(whole: ModuleOp) -> tuple[list[Operation], list[aie.SequenceOp]]:
        ops = [op for each in whole.walk() if isinstance(each, aie.DeviceOp) for op in each.body.ops]
        wiring = [op for op in ops if not isinstance(op, aie.CoreOp | aie.SequenceOp | func.FuncOp)]
        return wiring, [op for op in ops if isinstance(op, aie.SequenceOp)]

    (theirs, given), (ours, replaced) = parts(donor), parts(module)
    values: dict[Any, Any] = {given[0].parent: replaced[0].parent}  # comparing adds the pairs of results
    is_alike = (a.is_structurally_equivalent(b, values) for a, b in zip(theirs, ours, strict=True))
    if len(theirs) != len(ours) or not all(is_alike):
        raise CompileError("the instructions are of another design than the xclbin; build both again")
    Rewriter.replace_op(replaced[0], given[0].clone(values))
