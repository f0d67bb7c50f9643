"""Writes the runtime sequence, which starts the tasks in order.

It waits only for an earlier task of the FIFO that has no room for the next, or for all tasks at the ends of a
loop. Everything that such a task depends on has been started by then, so no wait can deadlock.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from anytile import ResourceError
from anytile.backend.dtypes import DType
from anytile.backend.ir import Affine, Counter
from anytile.npu._codegen.mapping import Layout
from anytile.npu._codegen.memory import round_up
from anytile.npu._codegen.transfers import SCALARS, SPARE, Descriptor, Item, Loop, Task, Transfers
from anytile.npu._codegen.writer import DesignWriter, Number, Transfer, memref
from anytile.npu._packing import SPARE_BYTES, packing
from anytile.npu._target import WORD

_QUEUE_DEPTH = 4
"""The tasks that a shim's channel can have waiting."""
_MOST_DESCRIPTORS = 1 << 19
"""aiecc unrolls a sequence's loops, a task takes about 120 bytes, and the driver has 64 MiB for them."""
_MOST_ELEMENTS = (1 << 31) - 1
_WORDS = np.dtype(np.int32)


def write_sequence(out: DesignWriter, layout: Layout, spans: Sequence[int], code_bytes: int = 0) -> None:
    """If there is code, each column gets it first."""
    signature = layout.kernel.signature
    arrays = signature.arrays
    if max(spans) >= _MOST_ELEMENTS:
        raise ResourceError(
            f"{signature.name}: the NPU takes up to {_MOST_ELEMENTS - 1:,} elements, not {max(spans):,}; "
            "call it on fewer rows at a time"
        )
    sizes = [round_up(span * each.dtype.itemsize, WORD) for span, each in zip(spans, arrays, strict=True)]
    inlet, code = layout.channels[0], Descriptor(SPARE, Affine(SPARE_BYTES), ((code_bytes, 1),))
    items: list[Item] = [
        Task(f"{inlet.name}{copy}", inlet.descriptors, (code,)) for copy in layout.copies(inlet) if code_bytes
    ]
    items += Transfers(layout, sizes).items()
    if (count := _count(items)) > _MOST_DESCRIPTORS:
        raise ResourceError(
            f"these arrays would take {count:,} transfers, and the NPU's driver has room for about "
            f"{_MOST_DESCRIPTORS:,} in a launch; call the kernel on fewer rows or matrices at a time"
        )

    starts, packed_bytes = packing(len(signature.scalars) - len(layout.indices.known), sizes)
    arguments = {
        each.name: (size, each.dtype) for each, size in list(zip(arrays, sizes, strict=True))[len(starts) :]
    }
    arguments |= {"packed": (packed_bytes, _WORDS)} if packed_bytes else {}
    arguments["spare"] = SPARE_BYTES + code_bytes, _WORDS
    homes = {number: (each.name, 0) for number, each in enumerate(arrays)} | {SPARE: ("spare", 0)}
    homes |= {number: ("packed", start) for number, start in (*enumerate(starts), (SCALARS, 0))}
    types = {name: memref(size // dtype.itemsize, dtype) for name, (size, dtype) in arguments.items()}
    with out.sequence(types):
        _Sequence(out, homes, {name: dtype for name, (_, dtype) in arguments.items()}).write(items)


def _count(items: list[Item]) -> int:
    return sum(
        len(item.chain) if isinstance(item, Task) else item.counter.count * _count(item.body)
        for item in items
    )


def _can_chain(a: Task, b: Task) -> bool:
    """With room for another such task to start while it runs."""
    return a.fifo == b.fifo and a.runs == b.runs == 1 and 2 * (len(a.chain) + len(b.chain)) <= a.budget


class _Sequence:
    def __init__(
        self, out: DesignWriter, homes: Mapping[int, tuple[str, int]], types: Mapping[str, DType]
    ) -> None:
        self._out, self._homes, self._types = out, homes, types
        self._counters: dict[Counter, Number] = {}

    def write(self, items: list[Item]) -> None:
        tasks: list[Task] = []
        for item in items:
            if isinstance(item, Loop):
                self._run(tasks)
                tasks = []
                with self._out.loop(0, item.counter.count) as index:
                    self._counters[item.counter] = self._out.to_i32(index)
                    self.write(item.body)
            elif tasks and _can_chain(tasks[-1], item):
                tasks[-1] = replace(item, chain=(*tasks[-1].chain, *item.chain))
            else:
                tasks.append(item)
        self._run(tasks)

    def _run(self, tasks: list[Task]) -> None:
        """A task needs to know if it will be awaited. The ones before it on its FIFO are then just freed."""
        queues: dict[str, list[int]] = defaultdict(list)
        waits: list[list[list[int]]] = []
        for number, task in enumerate(tasks):
            queue, over = queues[task.fifo], list[int]()
            while (
                len(queue) >= _QUEUE_DEPTH or sum(len(tasks[n].chain) for n in (*queue, number)) > task.budget
            ):
                over.append(queue.pop(0))
            queue.append(number)
            waits.append([over] if over else [])
        waits.append(sorted(queues.values(), key=lambda queue: tasks[queue[0]].fifo.startswith("out")))

        awaited, names = {over[-1] for each in waits for over in each}, list[str]()
        for number, before in enumerate(waits):
            for *freed, last in before:
                self._out.finish(names[last], [names[n] for n in freed])
            if number < len(tasks):
                chain = [self._transfer(each, tasks[number].runs) for each in tasks[number].chain]
                names.append(self._out.start(tasks[number].fifo, chain, token=number in awaited))

    def _transfer(self, descriptor: Descriptor, runs: int) -> Transfer:
        name, start = self._homes[descriptor.array]
        itemsize, (*outer, (run, _)) = self._types[name].itemsize, descriptor.dims
        loops = [(runs, descriptor.step), *[(1, 0)] * (2 - len(outer)), *outer]
        dims = (*((size, stride // itemsize) for size, stride in loops), (run // itemsize, 1))
        return Transfer(name, self._offset(descriptor.offset + start, itemsize), dims)

    def _offset(self, offset: Affine, itemsize: int) -> Number:
        total: Number = offset.constant // itemsize
        for counter, step in offset.terms.items():
            term = self._out.arith("muli", self._counters[counter], step // itemsize)
            total = self._out.arith("addi", term, total) if total else term
        return total
