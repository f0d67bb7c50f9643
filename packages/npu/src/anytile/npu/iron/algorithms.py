"""Whole designs from one function, and the row loops of image kernels.

`func` is an ExternalFunction, which gets whole tiles, or a Python function of elements. The arrays are
given by one type, or in the earlier way as the tensors themselves, inputs first.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anytile.backend.support import user_line
from anytile.npu.iron._arguments import whole_number
from anytile.npu.iron._host import get_current_device
from anytile.npu.iron._tensor import Tensor
from anytile.npu.iron.controlflow import range_
from anytile.npu.iron.dataflow import ObjectFifo, ObjectFifoHandle
from anytile.npu.iron.dtype import array_of, dtype_of, is_array_type, shape_of
from anytile.npu.iron.kernel import Kernel
from anytile.npu.iron.program import Module, Program
from anytile.npu.iron.runtime import Runtime
from anytile.npu.iron.worker import Worker

__all__ = [
    "for_each",
    "reduce",
    "row_at_a_time",
    "row_at_a_time_tiled",
    "row_at_a_time_with_skip",
    "sliding_3row",
    "transform",
    "transform_binary",
    "transform_parallel",
    "transform_parallel_binary",
]


def _type_of(given: Any) -> Any:
    """The array type that a type or a tensor stands for, and None for anything else."""
    if isinstance(given, Tensor | np.ndarray):
        return array_of(given.shape, given.dtype)
    return given if is_array_type(given) else None


def _map(
    name: str,
    func: Callable[..., Any],
    given: Sequence[Any],
    *,
    inputs: int,
    tile_size: int,
    cores: int = 1,
    in_place: bool = False,
    pass_size: bool = True,
) -> Module:
    spelled = 1 if in_place or is_array_type(given[0]) else inputs + 1
    types, params = [_type_of(each) for each in given[:spelled]], given[spelled:]
    if len(types) < spelled or None in types or len(set(types)) > 1:
        raise ValueError(
            f"{name} takes an array type, or {spelled} tensors of one shape and type{user_line()}"
        )
    size, dtype = math.prod(shape_of(types[0])), dtype_of(types[0])
    if size % (whole_number(tile_size, f"{name}: tile_size") * cores):
        raise ValueError(
            f"{name}: {size} elements are not a multiple of the tile size {tile_size}"
            f"{f' times {cores} cores' if cores > 1 else ''}{user_line()}"
        )
    if isinstance(func, Kernel) and func.tile_size() != tile_size:
        raise ValueError(
            f"{name}: tile_size is {tile_size}, but {func.name} takes {func.tile_size()}{user_line()}"
        )
    if params and not isinstance(func, Kernel):
        raise TypeError(f"{name}: only an ExternalFunction takes further parameters{user_line()}")

    share, tile = size // cores, array_of((tile_size,), dtype)
    suffixes = [f"_{core}" if cores > 1 else "" for core in range(cores)]
    sources = [[ObjectFifo(tile, name=f"in{n}{suffix}") for n in range(inputs)] for suffix in suffixes]
    results = [ObjectFifo(tile, name=f"out{suffix}") for suffix in suffixes]
    tables = {
        n: ObjectFifo(kind, name=f"param{n}") for n, each in enumerate(params) if (kind := _type_of(each))
    }

    def core(ins: list[ObjectFifoHandle], out: ObjectFifoHandle, shared: list[ObjectFifoHandle]) -> None:
        held = {n: end.acquire(1) for n, end in zip(tables, shared, strict=True)}
        for _ in range_(share // tile_size):
            tiles, result = [end.acquire(1) for end in ins], out.acquire(1)
            if isinstance(func, Kernel):
                extra = [held.get(n, param) for n, param in enumerate(params)]
                func(*tiles, result, *extra, *[tile_size] * pass_size)
            else:
                for i in range_(tile_size):
                    result[i] = func(*(each[i] for each in tiles))
            for end in (*ins, out):
                end.release(1)
        for end in shared:
            end.release(1)

    def sequence(*arrays: Any) -> None:
        for fifo, array in zip(tables.values(), arrays[len(arrays) - len(tables) :], strict=True):
            fifo.prod().fill(array)
        for n, (fifos, result) in enumerate(zip(sources, results, strict=True)):
            for fifo, array in zip(fifos, arrays, strict=False):
                fifo.prod().fill(array, offset=n * share, sizes=[share])
            result.cons().drain(arrays[0 if in_place else inputs], wait=True, offset=n * share, sizes=[share])

    workers = [
        Worker(
            core, [[fifo.cons() for fifo in fifos], result.prod(), [fifo.cons() for fifo in tables.values()]]
        )
        for fifos, result in zip(sources, results, strict=True)
    ]
    arguments = [array_of((size,), dtype)] * (inputs + (not in_place)) + [f.obj_type for f in tables.values()]
    return Program(get_current_device(), Runtime(sequence, arguments), workers).resolve_program()


def _cores(num_channels: int) -> int:
    if num_channels not in (1, 2):
        raise ValueError(
            f"num_channels is 1 or 2, as a shim has two each way, not {num_channels}{user_line()}"
        )
    return get_current_device().cols * num_channels


def for_each(
    func: Callable[..., Any], tensor_ty: Any, *params: Any, tile_size: int = 16, trace_size: int = 0
) -> Module:
    """Change one array in place, on one core."""
    return _map("for_each", func, (tensor_ty, *params), inputs=1, tile_size=tile_size, in_place=True)


def transform(
    func: Callable[..., Any], tensor_ty: Any, *params: Any, tile_size: int = 16, trace_size: int = 0
) -> Module:
    """One input to one output, on one core. Arrays among `params` follow the output in the launch."""
    return _map("transform", func, (tensor_ty, *params), inputs=1, tile_size=tile_size)


def transform_binary(
    func: Callable[..., Any], tensor_ty: Any, *params: Any, tile_size: int = 16, trace_size: int = 0
) -> Module:
    """Two inputs to one output, on one core."""
    return _map("transform_binary", func, (tensor_ty, *params), inputs=2, tile_size=tile_size)


def transform_parallel(
    func: Callable[..., Any],
    tensor_ty: Any,
    *params: Any,
    tile_size: int = 16,
    trace_size: int = 0,
    num_channels: int = 1,
    pass_size_to_kernel: bool = True,
) -> Module:
    """As `transform`, on `num_channels` cores for each column."""
    spread = {"tile_size": tile_size, "cores": _cores(num_channels)}
    return _map(
        "transform_parallel",
        func,
        (tensor_ty, *params),
        inputs=1,
        pass_size=pass_size_to_kernel,
        in_place=False,
        **spread,
    )


def transform_parallel_binary(
    func: Callable[..., Any],
    tensor_ty: Any,
    *params: Any,
    tile_size: int = 16,
    trace_size: int = 0,
    num_channels: int = 1,
    pass_size_to_kernel: bool = True,
) -> Module:
    """As `transform_binary`, on `num_channels` cores for each column."""
    spread = {"tile_size": tile_size, "cores": _cores(num_channels)}
    return _map(
        "transform_parallel_binary",
        func,
        (tensor_ty, *params),
        inputs=2,
        pass_size=pass_size_to_kernel,
        in_place=False,
        **spread,
    )


def reduce(func: Kernel, input_ty: Any, output_ty: Any, *, trace_size: int = 0) -> Module:
    """One call of `func(input, output, count)` on the whole input."""
    if not isinstance(func, Kernel):
        raise TypeError(f"reduce takes an ExternalFunction, such as kernels.reduce_add(), not {func!r}")
    source, result = ObjectFifo(_type_of(input_ty), name="in"), ObjectFifo(_type_of(output_ty), name="out")

    def core(whole: ObjectFifoHandle, out: ObjectFifoHandle) -> None:
        func(whole.acquire(1), out.acquire(1), math.prod(source.shape))
        whole.release(1)
        out.release(1)

    def sequence(whole: Any, out: Any) -> None:
        source.prod().fill(whole)
        result.cons().drain(out, wait=True)

    worker = Worker(core, [source.cons(), result.prod()])
    runtime = Runtime(sequence, [source.obj_type, result.obj_type])
    return Program(get_current_device(), runtime, [worker]).resolve_program()


# Their names for a few weeks in 2026, when the plain ones took tensors.
for_each_typed, reduce_typed = for_each, reduce
transform_typed, transform_binary_typed = transform, transform_binary
transform_parallel_typed, transform_parallel_binary_typed = transform_parallel, transform_parallel_binary


def _rows(
    ends: Sequence[ObjectFifoHandle],
    count: int,
    do_kernel: Callable[..., object],
    of_wts: ObjectFifoHandle | None,
) -> None:
    weights = of_wts.acquire(1) if of_wts else None
    for _ in range_(count):
        do_kernel(*(end.acquire(1) for end in ends), weights)
        for end in ends:
            end.release(1)
    if of_wts:
        of_wts.release(1)


def row_at_a_time(
    of_in: ObjectFifoHandle,
    of_out: ObjectFifoHandle,
    *,
    n_rows: int,
    do_kernel: Callable[..., object],
    of_wts: ObjectFifoHandle | None = None,
) -> None:
    """In a Worker, call `do_kernel(row, out, weights)` for each row."""
    _rows((of_in, of_out), n_rows, do_kernel, of_wts)


def row_at_a_time_tiled(
    of_in: ObjectFifoHandle,
    of_out: ObjectFifoHandle,
    *,
    n_rows: int,
    n_tiles_per_row: int,
    do_kernel: Callable[..., object],
    of_wts: ObjectFifoHandle | None = None,
) -> None:
    """In a Worker, call `do_kernel(tile, out, weights)` for each tile of each row."""
    _rows((of_in, of_out), n_rows * n_tiles_per_row, do_kernel, of_wts)


def row_at_a_time_with_skip(
    of_in: ObjectFifoHandle,
    of_out: ObjectFifoHandle,
    of_skip: ObjectFifoHandle,
    *,
    n_rows: int,
    do_kernel: Callable[..., object],
    of_wts: ObjectFifoHandle | None = None,
) -> None:
    """In a Worker, call `do_kernel(row, out, skip, weights)` for each row."""
    _rows((of_in, of_out, of_skip), n_rows, do_kernel, of_wts)


def sliding_3row(
    of_in: ObjectFifoHandle,
    of_out: ObjectFifoHandle,
    *,
    n_out_rows: int,
    do_kernel: Callable[..., object],
    of_wts: ObjectFifoHandle | None = None,
) -> None:
    """In a Worker, call `do_kernel(above, row, below, out, weights, border)` for each row.

    The first and last rows stand in for their missing neighbours. `border` is 0 for the first row, 2 for
    the last, and 1 between.
    """
    weights = of_wts.acquire(1) if of_wts else None

    def step(border: int, picks: tuple[int, int, int]) -> None:
        window = of_in.acquire(max(picks) + 1)
        do_kernel(*(window[pick] for pick in picks), of_out.acquire(1), weights, border)
        of_out.release(1)

    step(0, (0, 0, 1))
    for _ in range_(n_out_rows - 2):
        step(1, (0, 1, 2))
        of_in.release(1)
    step(2, (0, 1, 1))
    of_in.release(2)
    if of_wts:
        of_wts.release(1)
