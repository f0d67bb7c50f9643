import warnings

import numpy as np
import pytest

import anytile as at
from anytile.npu import iron
from anytile.npu.iron import Buffer, ObjectFifo, Program, Runtime, Worker
from anytile.npu.iron.controlflow import range_
from anytile.npu.iron.dataflow import ObjectFifoLink
from anytile.npu.iron.device import NPU1, NPU2, XCVC1902, AnyComputeTile, Tile

X = np.arange(24, dtype=np.int32)


def scale(source, result, factor=1):
    x, y = source.acquire(1), result.acquire(1)
    for i in range_(len(y)):
        y[i] = x[i] * factor
    source.release(1)
    result.release(1)


def test_broadcast_and_join(npu, array, stream):
    x, y = ObjectFifo(array(4), name="x"), ObjectFifo(array(12), name="y")
    parts = y.prod().join(np.arange(3) * 4, obj_types=[array(4)] * 3)
    (workers,) = Worker.grid(1, 3, lambda _, n: Worker(scale, [x.cons(depth=2 + n), parts[n].prod(), n + 1]))
    program = stream([x], [y], workers, count=6)
    assert "[2 : i32, 2 : i32, 3 : i32, 4 : i32]" in str(program.resolve_program())
    kernel = npu.kernel(program)
    np.testing.assert_array_equal(kernel(X).numpy(), (X.reshape(6, 1, 4) * [[1], [2], [3]]).ravel())
    assert set(kernel.profile(X).channels) >= {"x", "y", "y_join0", "y_join2"}


def test_uneven_split(npu, array, stream):
    x = ObjectFifo(array(6))
    parts = x.cons().split([0, 2], obj_types=[array(2), array(4)], depths=[1, 3], names=["head", "tail"])
    head, tail = npu.kernel(stream([x], parts, count=4))(X)
    np.testing.assert_array_equal(
        np.hstack([head.numpy().reshape(4, 2), tail.numpy().reshape(4, 4)]).ravel(), X
    )


@pytest.mark.parametrize(
    ("options", "size", "count", "want"),
    [
        ({"dims_to_stream": [(6, 1), (4, 6)]}, 24, 1, X.reshape(4, 6).T),
        ({"tile": AnyComputeTile}, 24, 1, X),
        ({"repeat_count": 3, "depth": 1}, 24, 3, np.tile(X, 3)),
        (
            {"dims_to_stream": [(4, 6), (6, 1)], "pad_dimensions": [(1, 0), (0, 2)]},
            40,
            1,
            np.pad(X.reshape(4, 6), [(1, 0), (0, 2)]),
        ),
    ],
)
def test_forward(npu, array, stream, options, size, count, want):
    x = ObjectFifo(array(24), name="x")
    y = x.cons().forward(obj_type=array(size), **options)
    assert y.name == "x_fwd"
    np.testing.assert_array_equal(npu.kernel(stream([x], [y], count=[1, count]))(X).numpy(), want.ravel())


@pytest.mark.parametrize(("dtype", "word"), [(np.int32, -3), (np.int16, -0x20003), (np.int8, -0x2020203)])
def test_a_pad_value_is_printed_as_the_word_that_aiecc_reads(npu, array, stream, dtype, word):
    x = ObjectFifo(array(24, dtype=dtype))
    y = x.cons().forward(
        obj_type=array(32, dtype=dtype), dims_to_stream=[(24, 1)], pad_dimensions=[(4, 4)], pad_value=-3
    )
    with pytest.raises(at.ResourceError, match="npu1 pads only with zeros"):
        npu.kernel(stream([x], [y]))
    program = stream([x], [y], device=NPU2).resolve_program()
    assert f"padValue = {word} : i32" in str(program)
    with at.device("npu:npu2") as npu2:
        np.testing.assert_array_equal(npu2.kernel(program)(X.astype(dtype)), np.pad(X, 4, constant_values=-3))


def test_a_design_that_only_the_placers_search_fits_is_printed_with_a_warning(npu, array, stream):
    def program(tiles):
        parts, y = [ObjectFifo(array(1)) for _ in range(4)], ObjectFifo(array(1))
        producers = [
            iron.Worker(None, [part.prod()], tile) for part, tile in zip(parts, tiles[1:], strict=True)
        ]
        gatherer = iron.Worker(None, [y.prod(), *(part.cons() for part in parts)], tiles[0])
        return stream([], [y], [*producers, gatherer]).resolve_program()

    with pytest.warns(
        RuntimeWarning, match=r"fits only because anytile's placer .* core \(\d, \d\) at .*\.py:"
    ):
        str(program([AnyComputeTile] * 5))
    with pytest.warns(RuntimeWarning, match="fits only because"):
        iron.jit(lambda: program([AnyComputeTile] * 5)).compile()
    with warnings.catch_warnings(action="error"):
        str(program([Tile(0, 3), Tile(0, 2), Tile(0, 4), Tile(1, 2), Tile(1, 3)]))


def test_a_consumer_writes_in_its_own_order(npu, array, stream):
    x, y = ObjectFifo(array(24)), ObjectFifo(array(24))
    ObjectFifoLink(x.cons(dims_from_stream=[(4, 1), (6, 4)]), y.prod())
    np.testing.assert_array_equal(npu.kernel(stream([x], [y]))(X).numpy(), X.reshape(4, 6).T.ravel())


def test_initial_values_and_smaller_consumers(npu, array, stream):
    table = ObjectFifo(array(24), depth=1, init_values=[X], consumer_obj_type=array(8))
    y = ObjectFifo(array(8))
    workers = [Worker(None, [table.prod()]), Worker(scale, [table.cons(), y.prod(), 2])]
    np.testing.assert_array_equal(npu.kernel(stream([], [y], workers, count=3))().numpy(), 2 * X)


def test_a_buffer_on_a_neighbour(npu, array, stream):
    table, x, y = Buffer(initial_value=X[5:6], tile=Tile(0, 3)), ObjectFifo(array(24)), ObjectFifo(array(24))
    worker = Worker(lambda x, y, table: scale(x, y, table[0]), [x.cons(), y.prod(), table], Tile(0, 2))
    np.testing.assert_array_equal(npu.kernel(stream([x], [y], [worker]))(X).numpy(), 5 * X)


def test_names_stay_text(npu, array, stream, tmp_path):
    x = ObjectFifo(array(24), name='a "b"\n@é) // \\')
    (path := tmp_path / "design.mlir").write_text(
        str(stream([x], [x.cons().forward()]).resolve_program()), "utf-8"
    )
    kernel = npu.kernel(path)
    np.testing.assert_array_equal(kernel(X).numpy(), X)
    assert x.name in kernel.profile(X).channels


def test_versal_designs_print(array):
    fifo = ObjectFifo(array(4), name="plain", plio=True)
    workers = [
        Worker(None, [fifo.prod(channel=1)], Tile(7, 1)),
        Worker(None, [fifo.cons()], while_true=False),
    ]
    text = str(Program(XCVC1902(), Runtime(lambda: None), workers).resolve_program("second"))
    for part in (
        "aie.device(xcvc1902) @second",
        "<CoreTile>(7, 1)",
        "<CoreTile>(?, ?)",
        "prod_dma_channel = 1",
    ):
        assert part in text


def test_a_deadlock_names_the_line_and_the_depths(npu, array, stream):
    def build(depth):
        x, late, y = (ObjectFifo(array(2), name=name) for name in ("x", "late", "y"))

        def delay(source, result):
            rows, out = source.acquire(4), result.acquire(1)
            out[0], out[1] = rows[3][0], rows[3][1]
            source.release(4)
            result.release(1)

        def combine(slow, direct, result):
            slow.acquire(1)  # stuck here
            for _ in range_(4):
                scale(direct, result)
            slow.release(1)

        first = Worker(delay, [x.cons(depth=4), late.prod()])
        return stream(
            [x], [y], [first, Worker(combine, [late.cons(), x.cons(depth=depth), y.prod()])], count=12
        )

    with pytest.raises(at.DeadlockError, match=r"test_dataflow\.py:\d+") as caught:
        npu.kernel(build(1))(X)
    np.testing.assert_array_equal(npu.kernel(build(caught.value.depths["x"][2]))(X).numpy(), X)


def test_a_design_that_does_not_fit_names_its_fifos(npu, array, one_core):
    with pytest.raises(at.ResourceError, match=r"(?s)conftest\.py:\d+.*\bx\b"):
        npu.kernel(one_core(lambda x, y: None, source=array(128, 128, dtype=np.int16)))


def shared_buffer(fifo):
    buffer = Buffer(fifo.obj_type, name="b")
    return [Worker(None, [buffer]) for _ in range(2)]


@pytest.mark.parametrize(
    ("workers", "message"),
    [
        (lambda f: [Worker(None, [f])], r"a Worker takes f.prod\(\) or .cons\(\), not the ObjectFifo"),
        (
            lambda f: [Worker(None, [f.prod()]) for _ in range(2)],
            "is taken by the Worker at .*; a FIFO has one producer",
        ),
        (lambda f: [Worker(None, [f.prod()])], "FIFO f has no consumer"),
        (lambda f: [Worker(None, [f.cons()])], "FIFO f has no producer"),
        (lambda f: [Worker(None, [f.cons()]), Worker(None, [f.prod()])][1:], "nothing starts it"),
        (
            lambda f: [Worker(lambda end: end.acquire(3), [f.cons()])],
            "has a depth of 2, so it cannot acquire 3 objects",
        ),
        (lambda f: [Worker(lambda: f.cons().acquire(1))], "must be among the fn_args of this Worker"),
        (
            lambda f: [Worker(None, tile=Tile(0, 1))],
            r"a Worker runs on a compute tile, and Tile\(0, 1\) is not one",
        ),
        (lambda f: [Worker(None, tile=Tile(4, 2))], "out of range for npu1"),
        (lambda f: f.prod().split([0]), r"split needs f.cons\(\), not f.prod\(\)"),
        (lambda f: f.cons().split([0, 2], names=["a"]), "2 offsets need a name each, but there are 1"),
        (lambda f: ObjectFifo(f.obj_type, depth=0), "depth must be at least 1, not 0"),
        (shared_buffer, r"two Workers share b, so it needs Buffer\(tile=...\)"),
    ],
)
def test_mistakes_name_the_line(array, workers, message):
    with pytest.raises(ValueError, match=message) as caught:
        Program(NPU1(), Runtime(lambda: None), workers(ObjectFifo(array(4), name="f"))).resolve_program()
    assert "test_dataflow.py:" in str(caught.value)
