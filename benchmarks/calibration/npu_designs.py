"""The designs of the NPU's replays. Each has the FIFOs, tiles and transfers of the one that was measured."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from anytile.npu.iron import Buffer, ExternalFunction, ObjectFifo, Program, Runtime, TaskGroup, Worker
from anytile.npu.iron.controlflow import range_
from anytile.npu.iron.device import NPU1, NPU2, Tile
from anytile.npu.iron.taplib import TensorAccessPattern

_DEVICES = {"npu1": NPU1, "npu2": NPU2}
_ROWS = 4
_IN_BLOCKS = "AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"


def _array(length: int, dtype: Any = bfloat16) -> Any:
    return np.ndarray[(length,), np.dtype[dtype]]  # type: ignore[misc]


def _function(name: str, arg_types: Sequence[Any], macros: Mapping[str, object]) -> ExternalFunction:
    flags = [f"-D{macro}={value}" for macro, value in macros.items()]
    source = Path(__file__).with_name("npu_kernels.cc")
    return ExternalFunction(name, source_file=str(source), arg_types=list(arg_types), compile_flags=flags)


def _pattern(length: int, offset: int, *loops: tuple[int, int]) -> TensorAccessPattern:
    sizes, strides = zip(*[(1, 0)] * (4 - len(loops)), *loops, strict=True)
    return TensorAccessPattern((length,), offset, list(sizes), list(strides))


def _share(length: int, part: int, parts: int) -> TensorAccessPattern:
    return _pattern(length, part * length // parts, (length // parts, 1))


def _to_blocks(rows: int, columns: int, height: int, width: int) -> list[tuple[int, int]]:
    return [(rows // height, height * columns), (columns // width, width), (height, columns), (width, 1)]


def _from_blocks(rows: int, columns: int, height: int, width: int) -> list[tuple[int, int]]:
    return [
        (rows // height, height * columns),
        (height, width),
        (columns // width, height * width),
        (width, 1),
    ]


def _product_macros(
    chip: str, tile: Sequence[int], factor: str, total: str, *, in_blocks: bool = False, turned: str = ""
) -> dict[str, object]:
    is_narrow = factor == "int8"
    height = 8 if chip == "npu2" and (is_narrow or in_blocks) else 4
    width = 8 if chip == "npu2" or is_narrow else 4
    macros: dict[str, object] = dict(zip(("TILE_M", "TILE_K", "TILE_N"), tile, strict=True))
    macros |= {"R": height, "T": width, "FACTOR": factor, "SUM": total}
    return (
        macros
        | {"TURNS_B": int("B" in turned), "TURNS_C": int("C" in turned)}
        | ({_IN_BLOCKS: 1} if in_blocks else {})
    )


def _one_call(chip: str, function: ExternalFunction, kinds: Sequence[Any], *scalars: int) -> Program:
    """One core calls a function once. Its last array is the result."""
    *inlets, outlet = (ObjectFifo(kind, depth=1) for kind in kinds)

    def core(function: Any, *ends: Any) -> None:
        function(*(end.acquire(1) for end in ends), *scalars)
        for end in ends:
            end.release(1)

    def sequence(*arrays: Any) -> None:
        for inlet, array in zip(inlets, arrays, strict=False):
            inlet.prod().fill(array)
        outlet.cons().drain(arrays[-1], wait=True)

    worker = Worker(core, [function, *(inlet.cons() for inlet in inlets), outlet.prod()])
    return Program(_DEVICES[chip](), Runtime(sequence, list(kinds)), [worker])


def scale(function: str, length: int, factor: int) -> Program:
    kinds = [_array(length, np.int16)] * 2
    return _one_call(
        "npu1", _function(function, [*kinds, np.int32, np.int32], {"SCALE": 1}), kinds, factor, length
    )


def add(chip: str, function: str, length: int, columns: int, tile: int = 2048) -> Program:
    kind = _array(tile)
    kernel = _function(function, [kind, kind, kind, np.int32], {"STREAMING": 1})
    fifos = [[ObjectFifo(kind, name=f"{name}{column}") for name in "abc"] for column in range(columns)]

    def core(a: Any, b: Any, c: Any, kernel: Any) -> None:
        kernel(a.acquire(1), b.acquire(1), c.acquire(1), tile)
        for end in a, b, c:
            end.release(1)

    def sequence(x: Any, y: Any, z: Any) -> None:
        for column, (a, b, c) in enumerate(fifos):
            a.prod().fill(x, _share(length, column, columns))
            b.prod().fill(y, _share(length, column, columns))
            c.cons().drain(z, _share(length, column, columns), wait=True)

    workers = [
        Worker(core, [a.cons(), b.cons(), c.prod(), kernel], Tile(n, 2)) for n, (a, b, c) in enumerate(fifos)
    ]
    return Program(_DEVICES[chip](), Runtime(sequence, [_array(length)] * 3), workers)


def copy(length: int, streams: int = 16) -> Program:
    """Through the memory tiles of npu2."""
    inlets = [ObjectFifo(_array(1024, np.int32), name=f"in{n}") for n in range(streams)]
    outlets = [inlet.cons().forward(Tile(n // 2, 1)) for n, inlet in enumerate(inlets)]

    def sequence(x: Any, y: Any) -> None:
        for n, (inlet, outlet) in enumerate(zip(inlets, outlets, strict=True)):
            inlet.prod().fill(x, _share(length, n, streams))
            outlet.cons().drain(y, _share(length, n, streams), wait=True)

    return Program(NPU2(), Runtime(sequence, [_array(length, np.int32)] * 2))


def gemv(chip: str, m: int, k: int, columns: int) -> Program:
    """A column's one core holds the vector, and takes its share of the matrix a row at a time."""
    row, share = _array(k), _array(m // columns)
    dot = _function("dot", [row, row, share, np.int32, np.int32], {"STREAMING": 1})
    fifos = [
        (
            ObjectFifo(row, name=f"a{n}"),
            ObjectFifo(row, name=f"x{n}", depth=1),
            ObjectFifo(share, name=f"y{n}"),
        )
        for n in range(columns)
    ]

    def core(a: Any, x: Any, y: Any, dot: Any) -> None:
        vector, results = x.acquire(1), y.acquire(1)
        for place in range_(m // columns):
            dot(a.acquire(1), vector, results, place, k)
            a.release(1)
        x.release(1)
        y.release(1)

    def sequence(matrix: Any, vector: Any, result: Any) -> None:
        for column, (a, x, y) in enumerate(fifos):
            x.prod().fill(vector)
            a.prod().fill(matrix, _share(m * k, column, columns))
            y.cons().drain(result, _share(m, column, columns), wait=True)

    workers = [
        Worker(core, [a.cons(), x.cons(), y.prod(), dot], Tile(n, 2)) for n, (a, x, y) in enumerate(fifos)
    ]
    return Program(_DEVICES[chip](), Runtime(sequence, [_array(m * k), row, _array(m)]), workers)


def gemm(chip: str, shape: Sequence[int], tile: Sequence[int], columns: int, turned: str) -> Program:
    """A tile of A goes to a row of cores, and one of B to a column. `turned` names the column-major."""
    (height, depth, width), (m, k, n) = shape, tile
    macros = _product_macros(chip, tile, "bfloat16", "float", turned=turned)
    r, t = int(str(macros["R"])), int(str(macros["T"]))
    left, right, sums, result = _array(m * k), _array(k * n), _array(m * n, np.float32), _array(m * n)
    functions = [
        _function("clear", [sums], macros),
        _function("multiply", [left, right, sums], macros),
        _function("narrow", [sums, result], macros),
    ]
    shims = min(columns, _ROWS)
    stacked, homes = _ROWS // shims, range(0, columns, columns // shims)
    a_in = [ObjectFifo(_array(stacked * m * k), name=f"a{shim}") for shim in range(shims)]
    a_rows = [
        part
        for home, fifo in zip(homes, a_in, strict=True)
        for part in fifo.cons().split(
            [*range(0, stacked * m * k, m * k)],
            Tile(home, 1),
            obj_types=[left] * stacked,
            dims_to_stream=[_to_blocks(m, k, r, 8)] * stacked,
        )
    ]
    b_in = [ObjectFifo(right, name=f"b{column}") for column in range(columns)]
    b_blocks = _to_blocks(n, k, t, 8) if "B" in turned else _to_blocks(k, n, 8, t)
    b_columns = [
        fifo.cons().forward(Tile(column, 1), dims_to_stream=b_blocks) for column, fifo in enumerate(b_in)
    ]
    c_rows = _from_blocks(n, m, t, r) if "C" in turned else _from_blocks(m, n, r, t)
    c_out = [
        ObjectFifo(_array(_ROWS * m * n), name=f"c{column}", dims_to_stream=c_rows)
        for column in range(columns)
    ]
    c_parts = [
        fifo.prod().join(
            [*range(0, _ROWS * m * n, m * n)], Tile(column, 1), obj_types=[result] * _ROWS, depths=[1] * _ROWS
        )
        for column, fifo in enumerate(c_out)
    ]

    def core(a: Any, b: Any, c: Any, sums: Any, clear: Any, multiply: Any, narrow: Any) -> None:
        clear(sums)
        for _ in range_(depth // k):
            multiply(a.acquire(1), b.acquire(1), sums)
            a.release(1)
            b.release(1)
        narrow(sums, c.acquire(1))
        c.release(1)

    turns, steps = width // (n * columns), (depth // k, k)

    def start_band(top: int, group: TaskGroup, a: Any, b: Any, c: Any) -> None:
        for column in range(columns):
            first = column * n
            if "C" in turned:
                tiles = first * height + top, (turns, n * columns * height), (_ROWS, m), (n, height), (m, 1)
            else:
                tiles = top * width + first, (1, 0), (turns, n * columns), (_ROWS * m, width), (n, 1)
            c_out[column].cons(tile=Tile(column, 0)).drain(
                c, _pattern(height * width, *tiles), wait=True, group=group
            )
            if column < shims:
                tiles = (top + column * stacked * m) * depth, (turns, 0), steps, (stacked * m, depth), (k, 1)
                a_in[column].prod(tile=Tile(homes[column], 0)).fill(
                    a, _pattern(height * depth, *tiles), group=group
                )
            if "B" in turned:
                tiles = first * depth, (turns, n * columns * depth), steps, (n, depth), (k, 1)
            else:
                tiles = first, (turns, n * columns), (depth // k, k * width), (k, width), (n, 1)
            b_in[column].prod(tile=Tile(column, 0)).fill(b, _pattern(depth * width, *tiles), group=group)

    def sequence(*arrays: Any) -> None:
        tops, at_once = range(0, height, _ROWS * m), 1 if "C" in turned else 2
        for start in range(0, len(tops), at_once):
            group = TaskGroup()
            for top in tops[start : start + at_once]:
                start_band(top, group, *arrays)
            group.finish()

    workers = [
        Worker(
            core,
            [
                a_rows[row].cons(),
                b_columns[column].cons(),
                c_parts[column][row].prod(),
                Buffer(sums),
                *functions,
            ],
            Tile(column, 2 + row),
        )
        for column in range(columns)
        for row in range(_ROWS)
    ]
    arrays = [_array(height * depth), _array(depth * width), _array(height * width)]
    return Program(_DEVICES[chip](), Runtime(sequence, arrays), workers)


def one_product(chip: str, tile: Sequence[int], dtype: Any) -> Program:
    """Of matrices that are in blocks already. On npu2, bfloat16 is multiplied as bfp16."""
    (m, k, n), name = tile, np.dtype(dtype).name
    macros = _product_macros(chip, tile, name, name, in_blocks=chip == "npu2" and name != "int8")
    kinds = [_array(m * k, dtype), _array(k * n, dtype), _array(m * n, dtype)]
    return _one_call(chip, _function("multiply_afresh", kinds, macros), kinds)


def attention(length: int) -> Program:
    """Each of npu2's columns scores, weighs and gathers on three cores, and all get the same keys."""
    side, pipelines, half = 64, 8, 4
    block, state = _array(side * side), _array(4 * side)
    macros = _product_macros("npu2", [side] * 3, "bfloat16", "bfloat16", in_blocks=True) | {"ATTENTION": 1}
    where = [np.int32] * 3
    score = _function("score", [block, block, block, *where], macros)
    weigh = _function("weigh", [block, block, state, state, *where], macros)
    gather = _function("gather", [block, block, state, block, *where], macros)
    blocks, rows = _to_blocks(side, side, 8, 8), _from_blocks(side, side, 8, 8)
    offsets = [*range(0, half * side * side, side * side)]
    q_in = [ObjectFifo(_array(half * side * side), name=f"q{n}") for n in range(2)]
    o_out = [ObjectFifo(_array(half * side * side), name=f"o{n}", dims_to_stream=rows) for n in range(2)]
    k_in, v_in = ObjectFifo(block, name="k"), ObjectFifo(block, name="v")
    keys, values = (
        fifo.cons().forward(Tile(n, 1), dims_to_stream=blocks) for n, fifo in enumerate((k_in, v_in), 3)
    )
    queries = [
        part
        for n, fifo in enumerate(q_in, 6)
        for part in fifo.cons().split(
            offsets, Tile(n, 1), obj_types=[block] * half, dims_to_stream=[blocks] * half
        )
    ]
    results = [
        part
        for n, fifo in enumerate(o_out)
        for part in fifo.prod().join(offsets, Tile(n, 1), obj_types=[block] * half)
    ]
    rounds, steps = length // side // pipelines, length // side

    def stage(function: Any, pipeline: int, kept: Sequence[Any], stepping: Sequence[Any], order: Any) -> None:
        for turn in range_(rounds):
            held = [end.acquire(1) for end in kept]
            for step in range_(steps):
                function(*order(*held, *(end.acquire(1) for end in stepping)), turn, pipeline, step)
                for end in stepping:
                    end.release(1)
            for end in kept:
                end.release(1)

    def scoring(function: Any, pipeline: int, q: Any, *ends: Any) -> None:
        stage(function, pipeline, [q], ends, lambda q, k, s: (q, k, s))

    def weighing(function: Any, pipeline: int, running: Any, *ends: Any) -> None:
        stage(function, pipeline, [], ends, lambda s, p, handed: (s, p, running, handed))

    def gathering(function: Any, pipeline: int, o: Any, *ends: Any) -> None:
        stage(function, pipeline, [o], ends, lambda o, p, v, handed: (p, v, handed, o))

    workers = []
    for n in range(pipelines):
        s, p, handed = (
            ObjectFifo(block, name=f"s{n}"),
            ObjectFifo(block, name=f"p{n}"),
            ObjectFifo(state, name=f"handed{n}"),
        )
        s_rows, p_blocks = (
            s.cons().forward(Tile(n, 1), dims_to_stream=rows),
            p.cons().forward(Tile(n, 1), dims_to_stream=blocks),
        )
        running = Buffer(state, initial_value=np.zeros(4 * side, bfloat16))
        workers += [
            Worker(scoring, [score, n, queries[n].cons(), keys.cons(), s.prod()], Tile(n, 2)),
            Worker(weighing, [weigh, n, running, s_rows.cons(), p.prod(), handed.prod()], Tile(n, 3)),
            Worker(
                gathering,
                [gather, n, results[n].prod(), p_blocks.cons(), values.cons(), handed.cons()],
                Tile(n, 4),
            ),
        ]

    def sequence(q: Any, k: Any, v: Any, o: Any) -> None:
        for turn in range(rounds):
            group = TaskGroup()
            k_in.prod().fill(k, group=group)
            v_in.prod().fill(v, group=group)
            for n in range(2):
                part = _share(length * side, 2 * turn + n, 2 * rounds)
                q_in[n].prod().fill(q, part, group=group)
                o_out[n].cons().drain(o, part, wait=True, group=group)
            group.finish()

    return Program(NPU2(), Runtime(sequence, [_array(length * side)] * 4), workers)
