"""Transfers, locks and addresses that a card treats otherwise than their text suggests."""

import numpy as np
import pytest

import anytile as at
from anytile.npu import iron

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(64, dtype=np.int32)
TOKEN = "{issue_token = true}"
ARRAYS = "%x: memref<64xi32>, %y: memref<64xi32>"


def copying(m, *steps, arguments=ARRAYS, kind="4xi32", options=""):
    return m.file(
        m.fifo("in", "%shim", "%mem", kind=kind),
        m.fifo("out", "%mem", "%shim", kind=kind, options=options),
        "aie.objectfifo.link [@in] -> [@out]([] [])",
        "\n".join([f"aie.runtime_sequence({arguments}) {{", *steps, "}"]),
    )


def fill(m, pattern="", kind="64xi32"):
    return m.task("in", "%x", kind, pattern)[1]


def drain(m, pattern="", kind="64xi32"):
    name, started = m.task("out", "%y", kind, pattern, TOKEN)
    return f"{started}\naiex.dma_await_task({name})"


def copy_nd(array, offset, length, number, kind="64xi32", more=""):
    options = f"id = {number}, metadata = {'@in' if array == '%x' else '@out'}{more}"
    pattern = f"[0, 0, 0, {offset}][1, 1, 1, {length}][0, 0, 0, 1]"
    return f"aiex.npu.dma_memcpy_nd({array}{pattern}) {{{options}}} : memref<{kind}>"


def test_an_argument_is_only_an_address(npu, mlir):
    steps = fill(mlir, "offset = 0 len = 64", "8xi32"), drain(mlir, "offset = 0 len = 64", "8xi32")
    with pytest.warns(
        RuntimeWarning, match=r"element 63 of argument [12], for which the sequence declares 8"
    ):
        kernel = npu.kernel(copying(mlir, *steps, arguments=ARRAYS.replace("64", "8")))
    assert np.array_equal(kernel(X), X)
    with pytest.raises(ValueError, match="64"):
        kernel(X[:8])
    assert np.array_equal(kernel(np.r_[X, X], out=np.full(70, -1, np.int32)), np.r_[X, [-1] * 6])
    for part in (np.s_[10:80], np.s_[::2]):
        whole, expected = npu.buffer(np.full(140, 7, np.uint32)), np.full(140, 7)
        kernel(X, out=whole[part])
        expected[part][:64] = X
        assert np.array_equal(whole.numpy(), expected)


def test_a_computed_transfer_is_bounded_by_the_array_that_is_passed(npu, mlir):
    steps = fill(mlir, "offset = %at len = 64"), drain(mlir)
    design, x = copying(mlir, *steps, arguments=ARRAYS + ", %at: i32"), np.arange(80, dtype=np.int32)
    assert np.array_equal(npu.kernel(design)(x, 16), x[16:])
    with pytest.raises(at.KernelFault, match="of argument 1 of the sequence, which has 320"):
        npu.kernel(design)(x, 17)
    with pytest.raises(ValueError, match="has 64 elements, and the tensor has 80"):
        iron.jit(design)(x, np.zeros_like(X), 0)


@pytest.mark.parametrize(("sizes", "strides"), [((2, 1024), (1100, 1)), ((1031, 1), (2, 1))])
def test_aiecc_splits_an_oversized_pattern(npu, mlir, sizes, strides):
    x, count = np.arange(2200, dtype=np.int32), sizes[0] * sizes[1]
    steps = (
        fill(mlir, f"sizes = {list(sizes)} strides = {list(strides)}", "2200xi32"),
        drain(mlir, "", f"{count}xi32"),
    )
    with pytest.warns(RuntimeWarning, match="mlir-aie of August 2026 splits it up"):
        kernel = npu.kernel(
            copying(mlir, *steps, arguments=f"%x: memref<2200xi32>, %y: memref<{count}xi32>", kind="1xi32")
        )
    assert np.array_equal(kernel(x), np.lib.stride_tricks.as_strided(x, sizes, 4 * np.array(strides)).ravel())


def test_a_fill_that_ends_inside_an_object(npu, mlir):
    with pytest.raises(at.DeadlockError, match="left an object partly filled, with 8 of its 16 bytes"):
        npu.kernel(copying(mlir, fill(mlir, "len = 62"), drain(mlir, "len = 62")))(X)
    with pytest.warns(RuntimeWarning, match="the fills of in end inside an object, after 8 of its 16 bytes"):
        npu.kernel(copying(mlir, fill(mlir, "len = 62"), drain(mlir, "len = 60")))(X)
    halves = fill(mlir, "len = 62"), fill(mlir, "offset = 62 len = 2")
    assert np.array_equal(npu.kernel(copying(mlir, *halves, drain(mlir)))(X), X)


def test_a_drain_that_ends_inside_an_object(npu, mlir):
    with pytest.warns(RuntimeWarning) as caught:
        npu.kernel(copying(mlir, fill(mlir), drain(mlir, "len = 63")))(X)
    assert "the drains of out end inside an object, after 12 of its 16 bytes" in str(caught[0].message)


def test_a_token_is_of_the_oldest_drain(npu, mlir):
    _, first = mlir.task("out", "%y", "64xi32", "len = 60", TOKEN)
    delay = (
        "scf.for %i = %c0 to %c16 step %c1 {\naiex.npu.rtp_write(@rtp, 0, 0)\n"
        + "%v = arith.addi %i, %i : index\n}"
    )
    design = copying(mlir, fill(mlir), first, drain(mlir, "offset = 60 len = 4"), delay)
    buffer = '%rtp = aie.buffer(%core2) {sym_name = "rtp"} : memref<1xi32>'
    design.write_text(design.read_text().replace("aie.runtime_sequence", f"{buffer}\naie.runtime_sequence"))
    with pytest.warns(RuntimeWarning, match="nothing waits for the last drain of out"):
        npu.kernel(design)(X)


def test_a_descriptor_that_is_written_while_its_transfer_waits(npu, mlir):
    def design(numbers):
        fills = (copy_nd("%x", 16 * part, 16, number) for part, number in enumerate(numbers))
        return copying(mlir, *fills, copy_nd("%y", 0, 64, 15), "aiex.npu.dma_wait {symbol = @out}")

    assert np.array_equal(npu.kernel(design([0, 0, 1, 2]))(X), X), "the first is loaded at once"
    with pytest.warns(
        RuntimeWarning, match="fill of in was still in flight when its descriptor, number 1 of"
    ):
        npu.kernel(design([0, 1, 1, 2]))(X)
    tasks = [mlir.task("in", "%x", "64xi32", f"offset = {16 * part} len = 16") for part in range(4)]
    freed = (f"{started}\naiex.dma_free_task({name})" for name, started in tasks)
    with pytest.warns(RuntimeWarning, match="still in flight"):
        npu.kernel(copying(mlir, *freed, drain(mlir)))(X)


def test_a_channel_queues_four_tasks(npu, mlir):
    def design(count):
        fills = (fill(mlir, f"offset = {4 * part} len = 4") for part in range(count))
        return copying(mlir, *fills, drain(mlir, f"len = {4 * count}"))

    npu.kernel(design(5))(X)
    with pytest.warns(RuntimeWarning, match="more than 4 fills of in were waiting in the queue"):
        npu.kernel(design(14))(X)


def test_a_task_starts_again_while_its_descriptor_lasts(npu, mlir):
    name, started = mlir.task("out", "%y", "64xi32", "len = 32", TOKEN)
    wait, again = f"aiex.dma_await_task({name})", f"aiex.dma_start_task({name})"
    got = npu.kernel(copying(mlir, fill(mlir), started, wait, again, wait))(X)
    assert np.array_equal(got.numpy()[:32], X[32:])
    with pytest.raises(at.KernelFault, match="after freeing it, and its descriptor has gone to another"):
        npu.kernel(copying(mlir, fill(mlir), started, wait, fill(mlir), again, wait))(X)


def test_what_aiecc_refuses_in_a_sequence(npu, mlir):
    name, started = mlir.task("in", "%x", "64xi32")
    for steps, message in [
        ((started, *[f"aiex.dma_free_task({name})"] * 2), "is freed already"),
        ((copy_nd("%x", 0, 64, 16),), "uses descriptor 16"),
        ((copy_nd("%x", 0, 64, 0, more=", burst_length = 512"),), "burst_length is 512"),
        ((copy_nd("%y", 0, 4, 0, "4xi64"),), "elements of at most 4 bytes"),
    ]:
        with pytest.raises((at.CompileError, at.ResourceError), match=message):
            npu.kernel(copying(mlir, *steps, arguments="%x: memref<64xi32>, %y: memref<4xi64>"))


def test_computed_numbers_are_checked_as_the_transfer_starts(npu, mlir):
    pattern = "offset = %at len = %length sizes = [%size, %size, 4] strides = [%stride, %stride, 1]"
    arguments = ARRAYS + ", %at: i64, %length: i64, %size: i64, %stride: i64"
    kernel = npu.kernel(copying(mlir, fill(mlir, pattern), drain(mlir, "len = 16"), arguments=arguments))
    assert np.array_equal(kernel(X, 0, 16, 2, 4).numpy()[:16], X[np.r_[0:8, 4:12]])
    for numbers, message in [
        ((0, 16, 2, 0), "the size 2 and stride 0, which no descriptor holds"),
        ((0, 16, 2, 2**21), "which no descriptor holds"),
        ((0, 16, 2**40, 4), "which no descriptor holds"),
        ((0, 16, 2**15, 2**31), "which no descriptor holds"),
        ((2**61 - 2**10, 16, 2, 2**10), "of argument 1 of the sequence, which has 256"),
        ((0, 12, 2, 4), "the length 12, and sizes that make 16"),
    ]:
        with pytest.raises(at.KernelFault, match=message):
            kernel(X, *numbers)


def test_a_memory_tile_stops_after_its_iter_count(npu, mlir):
    def design(count):
        return copying(mlir, fill(mlir), drain(mlir), options=f"{{iter_count = {count} : i32}}")

    assert np.array_equal(npu.kernel(design(8))(X), X)
    with pytest.raises(at.DeadlockError, match="7 times, and stopped, as its iter_count says"):
        npu.kernel(design(7))(X)


def test_a_sync_names_a_pinned_channel(npu, mlir):
    wait = "aiex.npu.sync {channel = 1 : i32, column = 0 : i32, direction = 0 : i32, row = 0 : i32}"
    steps = fill(mlir), copy_nd("%y", 0, 64, 5), wait
    assert np.array_equal(
        npu.kernel(copying(mlir, *steps, options="{cons_dma_channels = array<i32: 1>}"))(X), X
    )


def test_a_lock_holds_63(npu, mlir):
    def kernel(step):
        return npu.kernel(
            mlir.through_core(
                step, mlir.add("%y", "%x"), declare='%l = aie.lock(%core2) {init = 1 : i32, sym_name = "l"}'
            )
        )

    with pytest.warns(
        RuntimeWarning, match=r"core \(0, 2\) releases lock l past the 0 to 63 that a lock holds"
    ):
        kernel("aie.use_lock(%l, Release, 63)")(X[:4])
    kernel("aie.use_lock(%l, Release, 62)")(X[:4])
    with pytest.raises(at.KernelFault, match="uses lock l with the value 64"):
        kernel("aie.use_lock(%l, AcquireGreaterEqual, 64)")(X[:4])


def test_aiecc_aligns_buffers_for_npu1s_vectors_only(mlir):
    source = mlir.write(
        "copy.cc",
        "#include <aie_api/aie.hpp>\n"
        'extern "C" void copy(int* x, int* y) {\n'
        "  for (int i = 0; i < COUNT; i += 8) aie::store_v(y + i, aie::load_v<8>(x + i));\n}",
    )

    def run(device, count, stack):
        design = mlir.calling("copy", f"{count}xi32")
        written = design.read_text().replace("npu1_1col", "npu2_1col")
        design.write_text(written.replace("aie.end\n}", f"aie.end\n}} {{stack_size = {stack} : i32}}", 1))
        device.kernel(design, link=source, defines={"COUNT": count})(X[:count])

    with at.device("npu:npu2") as npu2:
        run(npu2, 24, 1024)
        with pytest.warns(RuntimeWarning, match="gives an object of in to a kernel that uses vectors"):
            run(npu2, 16, 1056)
