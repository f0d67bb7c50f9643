"""`iron.jit`, its tensors, and the functions that cores call."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from anytile.npu import iron
from anytile.npu.iron import CompileTime, ExternalFunction, In, Kernel, algorithms
from anytile.npu.iron.device import NPU1Col2, NPU2Col1

X = np.arange(128, dtype=np.int32)
SOURCE = """
#include "step.h"
static int calls;
extern "C" void tick() { calls += STEP; }
extern "C" void offset(const int* x, int* y, int count) {
  for (int i = 0; i < count; ++i) y[i] = x[i] * FACTOR + calls;
}
"""


@pytest.fixture
def adding(array):
    built = []

    @iron.jit(amount=1)
    def add(x: In, y: "iron.Out", *, amount: CompileTime[int], size: "CompileTime[int]" = 128):
        built.append(amount)
        return algorithms.transform(lambda value: value + amount, array(size))

    add.built = built
    return add


def test_compile_time_values_are_bound_in_three_ways(npu, adding):
    x, y = iron.tensor(X), iron.zeros(128, dtype=np.int32)
    for design, given, amount in [
        (adding, {}, 1),
        (adding, {"amount": 2}, 2),
        (adding.specialize(amount=3), {}, 3),
    ] * 2:
        _, result = design(x, y, **given)
        np.testing.assert_array_equal(y.numpy(), X + amount)
        assert result.is_success() and result.npu_time == result.report.cycles > 0
    assert adding.built == [1, 2, 3]
    np.testing.assert_array_equal(npu.kernel(adding.specialize(amount=9))(X).numpy(), X + 9)
    assert "memref<32xi32>" in adding.as_mlir(size=32)


def test_a_launch_takes_its_cycles_at_the_models_clock(adding):
    iron.install("npu:npu2")
    _, result = adding(X, np.zeros_like(X))
    assert result.npu_time == round(result.report.cycles / 1.8)


def test_compile_gives_the_files_that_make_the_binaries(adding):
    design, makefile = adding.compile()
    assert "aie.device(npu1" in design.read_text() and design.name in makefile.read_text()


def test_a_design_runs_on_a_device_of_its_generation(adding):
    iron.install()
    assert type(iron.get_current_device()).__name__ == "NPU1"
    iron.set_current_device(NPU2Col1())
    kernel, _ = adding(X, y := np.zeros(128, np.uint32))
    assert kernel.device.name == "npu:npu2"
    np.testing.assert_array_equal(y, X + 1)


def test_the_earlier_form_reads_its_tensors():
    design = iron.jit(is_placed=False)(algorithms.transform_binary)
    for size in (16, 64):
        a, b, c = iron.arange(size, dtype=np.float32), iron.ones(size), iron.zeros(size)
        design(lambda x, y: x * x - y, a, b, c, tile_size=8)
        np.testing.assert_array_equal(c.numpy(), np.arange(size) ** 2 - 1)


@pytest.mark.parametrize("channels", [1, 2])
def test_parallel_algorithms(npu, array, channels):
    iron.set_current_device(NPU1Col2())
    one = algorithms.transform_parallel(lambda x: x * 3, array(128), num_channels=channels)
    assert str(one).count("aie.core(") == 2 * channels
    np.testing.assert_array_equal(npu.kernel(one)(X).numpy(), X * 3)
    two = algorithms.transform_parallel_binary(lambda x, y: x - y, array(128))
    np.testing.assert_array_equal(npu.kernel(two)(X, X[::-1]).numpy(), X - X[::-1])


def test_the_first_form_takes_no_parameters(array):
    iron.jit(lambda: algorithms.transform(lambda x: x + x, array(128)))(X, y := iron.zeros_like(X))
    np.testing.assert_array_equal(y, 2 * X)


def test_a_kernel_of_upstreams_tree_has_a_stand_in(npu, array, tmp_path):
    with pytest.warns(UserWarning, match="does not exist, so anytile's own reduce.cc stands in"):
        least = ExternalFunction(
            "reduce_min_vector",
            None,
            tmp_path / "aie_kernels/reduce_min.cc",
            None,
            [array(128), array(1), np.int32],
        )
    assert npu.kernel(algorithms.reduce(least, array(128), array(1)))(X - 5).numpy() == -5


def test_for_each_works_in_place():
    x = iron.tensor(X.reshape(8, 16))
    iron.jit(algorithms.for_each)(lambda value: -value, x)
    np.testing.assert_array_equal(x.numpy().ravel(), -X)


def test_row_loops(npu, array, stream):
    x, between, y = (iron.ObjectFifo(array(1), depth=4) for _ in range(3))

    def window(above, row, below, out, weights, border):
        out[0] = above[0] + 10 * row[0] + 100 * below[0] + 1000 * border

    def negate(row, out, weights):
        out[0] = -row[0]

    workers = [
        iron.Worker(
            lambda i, o: algorithms.sliding_3row(i, o, n_out_rows=4, do_kernel=window),
            [x.cons(), between.prod()],
        ),
        iron.Worker(
            lambda i, o: algorithms.row_at_a_time(i, o, n_rows=4, do_kernel=negate),
            [between.cons(), y.prod()],
        ),
    ]
    got = npu.kernel(stream([x], [y], workers, count=4))(X[1:5]).numpy()
    np.testing.assert_array_equal(got, [-211, -1321, -1432, -2443])


def test_external_functions(npu, array, one_core, tmp_path):
    """One file is built in two ways. A Kernel that names an object file shares its static data."""
    (folder := tmp_path / "mes en-têtes").mkdir()
    (folder / "step.h").write_text("#define STEP 100\n")
    (path := tmp_path / "offset.cc").write_text(SOURCE)
    common = {"arg_types": [array(8), array(8), np.int32], "include_dirs": [folder]}
    double = ExternalFunction(
        "offset", "a.o", path, compile_flags=["-DFACTOR=2"], symbol_prefix="a", **common
    )
    triple = ExternalFunction("offset", source_string=SOURCE, compile_flags=["-DFACTOR=3"], **common)

    def body(x, y, double, triple, tick):
        tick()
        double(x, y, 8)
        triple(y, y, np.int64(4))

    program = one_core(body, double, triple, Kernel("a_tick", "a.o"), source=array(2, 4))
    for design in (program, iron.jit(lambda: program.resolve_program())):
        np.testing.assert_array_equal(
            npu.kernel(design)(X[:8]).numpy(), (2 * X[:8] + 100) * np.repeat([3, 1], 4)
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x, y: (x,), "f is declared with 2 arguments, but given 1"),
        (lambda x, y: (x, y), "argument 2 of f must have the type i16, not memref<8xi32>"),
        (lambda x, y: (x, x[0]), "must have the type i16, not i32; convert it with aie.dialects.arith"),
        (lambda x, y: (X, 1), "argument 1 of f must be a number or an object of the design"),
    ],
)
def test_wrong_calls_name_the_line(array, one_core, arguments, message):
    kernel = Kernel("f", bin_name="f.o", arg_types=[array(8), np.int16])
    with pytest.raises(TypeError, match=rf"(?s){message}.*test_jit\.py:\d+"):
        one_core(lambda x, y: kernel(*arguments(x, y))).resolve_program()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda add: add.specialize(amuont=1),
            TypeError,
            "no compile-time parameter 'amuont'; it has amount, size",
        ),
        (lambda add: add(X), TypeError, "add needs a tensor for argument 2 of its sequence"),
        (lambda add: add(X, X, X), TypeError, "add: too many positional arguments"),
        (lambda add: add(X[:64], X.copy()), ValueError, "must have 128 elements"),
        (lambda add: add(X.astype(np.float32), X.copy()), TypeError, "must be int32"),
        (
            lambda add: add(X, X.copy(), size=100),
            ValueError,
            "100 elements are not a multiple of the tile size 16",
        ),
        (
            lambda add: iron.jit(lambda: 3)(),
            TypeError,
            r"must return Program\(...\).resolve_program\(\), not 3",
        ),
    ],
)
def test_wrong_launches(adding, call, error, message):
    with pytest.raises(error, match=message):
        call(adding)


def test_a_design_from_a_file(adding, tmp_path):
    (path := tmp_path / "add.mlir").write_text(adding.as_mlir(None, None))
    iron.jit(path)(X, y := iron.zeros_like(X))
    np.testing.assert_array_equal(y, X + 1)


def test_tensors():
    assert (iron.tensor((2, 3)).shape, iron.tensor((2, 3)).dtype, iron.tensor([1, 2]).numel()) == (
        (2, 3),
        np.uint32,
        2,
    )
    assert [each.dtype for each in (iron.zeros(2), iron.arange(2), iron.arange(2.0))] == [
        np.float32,
        np.int64,
        np.float32,
    ]
    np.testing.assert_array_equal(iron.arange(1, 9, 2, shape=(2, 2)), [[1, 3], [5, 7]])
    np.testing.assert_array_equal(iron.full((2,), 7, out=iron.ones(2)).to("cpu"), [7, 7])
    assert 0.99 < float(iron.rand(4096, dtype=bfloat16).numpy().max()) < 1
    assert set(iron.randint(3, 6, (200,), dtype=np.int8)) == {3, 4, 5}
    copied = iron.tensor(X)
    copied[0] = 9
    assert (X[0], copied[0], len(copied), copied.fill_(2)[5]) == (0, 9, 128, 2)
    with pytest.raises(ValueError, match='"npu" or "cpu", not \'cuda\''):
        iron.zeros(2, device="cuda")


def test_source_files_serve_a_kernel(npu, array, one_core, tmp_path):
    (tmp_path / "step.h").write_text("#define STEP 0\n")
    (path := tmp_path / "offset.cc").write_text(SOURCE)
    offset = Kernel("offset", "offset.o", [array(8), array(8), np.int32])
    design = iron.jit(
        lambda: one_core(lambda x, y: offset(x, y, 8)), source_files=[path], compile_flags=["-DFACTOR=5"]
    )
    np.testing.assert_array_equal(npu.kernel(design)(X[:8]).numpy(), 5 * X[:8])


def test_one_function_built_in_two_ways(npu, array, one_core):
    def body(x, y):
        y[:] = x
        for place in (1, 2):
            text, flags = 'extern "C" void mark(int* y) { y[PLACE] = -PLACE; }', [f"-DPLACE={place}"]
            ExternalFunction("mark", source_string=text, arg_types=[array(8)], compile_flags=flags)(y)

    np.testing.assert_array_equal(npu.kernel(one_core(body))(X[:8]).numpy(), [0, -1, -2, 3, 4, 5, 6, 7])
