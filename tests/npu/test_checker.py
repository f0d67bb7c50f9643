"""What is refused before anything runs, and where the placer puts things."""

import numpy as np
import pytest

import anytile as at

EMPTY_SEQUENCE = "aie.runtime_sequence() {\n}"


def refusal(npu, design, kind=at.ResourceError):
    with pytest.raises(kind) as caught:
        npu.kernel(design)
    return str(caught.value)


def test_data_memory_counts_the_stack(npu, mlir):
    m = mlir
    parts = m.fifo("in", "%shim", "%core2", kind="128x128xi16"), m.core("%core2"), EMPTY_SEQUENCE
    design = m.file(*parts)
    assert refusal(npu, design) == (
        f"{m.line(design, '%core2 =')}: core (0, 2) needs 66,560 bytes of data memory and has 65,536: "
        "1,024 for the stack, 65,536 for in (2 x 32,768). Use smaller objects or shallower FIFOs."
    )
    fitting = m.fifo("in", "%shim", "%core2", kind="126x128xi16")
    npu.kernel(m.file(fitting, m.core("%core2"), EMPTY_SEQUENCE))
    deeper_stack = m.core("%core2", options="{stack_size = 1056 : i32}")
    assert "needs 65,568 bytes" in refusal(npu, m.file(fitting, deeper_stack, EMPTY_SEQUENCE))


def test_a_memory_tile_spills_only_to_neighbours_that_it_has(npu, mlir):
    parts = mlir.fifo("in", "%shim", "%mem", 3, "65536xi32"), EMPTY_SEQUENCE
    assert "memory tile (0, 1) needs 786,432 bytes" in refusal(npu, mlir.file(*parts))
    npu.kernel(mlir.file(*parts, device="npu1_2col"))


def test_the_largest_objects_spill_first_and_push_out_smaller_ones(npu, mlir):
    def design(small):
        tiles = (f"%m{col} = aie.tile({col}, 1)\n%s{col} = aie.tile({col}, 0)" for col in (1, 2))
        fifos = (
            mlir.fifo(f"f{n}", f"%s{n}", f"%m{n}", kind=f"{size}xi8") for n, size in ((1, small), (2, 400000))
        )
        return mlir.file(*tiles, *fifos, EMPTY_SEQUENCE, device="npu1_3col")

    npu.kernel(design(260000))
    assert "memory tile (1, 1) needs" in refusal(npu, design(270000))


def test_a_core_has_two_dma_inputs_but_a_neighbour_needs_none(npu, mlir):
    m = mlir
    two = m.fifo("a", "%shim", "%core2"), m.fifo("b", "%mem", "%core2"), EMPTY_SEQUENCE
    message = refusal(npu, m.file(*two, m.fifo("c", "%core4", "%core2")))
    assert "core (0, 2) needs 3 DMA input channels and has 2: a, b, c." in message
    npu.kernel(m.file(*two, m.fifo("c", "%core3", "%core2")))
    refusal(npu, m.file(*two, m.fifo("c", "%core3", "%core2", options="{via_DMA = true}")))


@pytest.mark.parametrize(
    ("producer", "count", "message"),
    [
        ("%shim", 3, "shim (0, 0) needs 3 DMA output channels and has 2"),
        ("%mem", 7, "(0, 1) needs 7 DMA output"),
    ],
)
def test_output_channels_run_out(npu, mlir, producer, count, message):
    fifos = [mlir.fifo(f"f{n}", producer, f"%core{2 + n % 4}") for n in range(count)]
    assert message in refusal(npu, mlir.file(*fifos, EMPTY_SEQUENCE))


def test_descriptors_and_locks_run_out(npu, mlir):
    m = mlir
    deep = m.file(
        m.fifo("a", "%shim", "%core2", [2, 9]), m.fifo("b", "%core2", "%shim", [8, 2]), EMPTY_SEQUENCE
    )
    assert "core (0, 2) needs 17 buffer descriptors and has 16: 9 for a, 8 for b." in refusal(npu, deep)
    many = m.file(*(m.fifo(f"f{n}", "%core2", "%core3") for n in range(9)), EMPTY_SEQUENCE)
    assert "core (0, 2) needs 18 locks and has 16: 2 for f0," in refusal(npu, many)


def fills(m, kind, *patterns, free=False):
    tasks = [m.task("in", "%x", kind, pattern) for pattern in patterns]
    steps = [text + f"\naiex.dma_free_task({name})" * free for name, text in tasks]
    return m.file(
        m.fifo("in", "%shim", "%core2"),
        "\n".join([f"aie.runtime_sequence(%x: memref<{kind}>) {{", *steps, "}"]),
    )


def test_unfreed_transfers_use_up_the_shims_descriptors(npu, mlir):
    assert "shim (0, 0) needs 17 buffer descriptors and has 16" in refusal(
        npu, fills(mlir, "4xi32", *[""] * 17)
    )
    npu.kernel(fills(mlir, "4xi32", *[""] * 16))
    npu.kernel(fills(mlir, "4xi32", *[""] * 17, free=True))


@pytest.mark.parametrize(
    ("element", "offset", "sizes", "strides", "rule"),
    [
        ("i32", 0, [2, 1031], [2048, 1], "size 0 is 1,031 words, and the limit is 1,023"),
        ("i32", 0, [2, 2, 1024], [8192, 2048, 1], "size 0 is 1,024 words, and the limit is 1,023"),
        ("i32", 0, [2, 1023], [2048, 1], None),
        ("i16", 0, [2, 2046], [4096, 1], None),
        ("i32", 0, [2, 4096], [4096, 1], None),
        ("i32", 0, [2, 1024, 4], [16384, 8, 1], "size 1 is 1,024, and the limit is 1,023"),
        ("i32", 0, [2000, 2, 4], [64, 8, 1], None),
        ("i32", 0, [65, 1, 1, 4], [8, 0, 0, 1], "size 3 is 65, and the limit is 64"),
        ("i32", 0, [2, 4], [0, 1], "stride 1 must be positive"),
        ("i32", 0, [2, 4], [2**20 + 1, 1], "stride 1 is 1,048,577 words, and the limit is 1,048,576"),
        ("i32", 0, [0, 4], [4, 1], "every size must be positive"),
        ("bf16", 0, [4, 4], [1, 4], "cannot step over or transpose 2-byte elements"),
        ("i64", 0, [4], [2], "the innermost stride of 8-byte elements must be 1"),
        ("bf16", 1, [4], [1], "the offset must be a whole number of 4-byte words, and it is 2 bytes"),
        ("i8", 0, [6], [1], "the length must be a whole number of 4-byte words, and it is 6 bytes"),
        ("i8", 0, [2, 4], [6, 1], "stride 1 must be a whole number of 4-byte words, and it is 6 bytes"),
        ("i8", 0, [2, 2], [8, 1], "the innermost run must be a whole number of 4-byte words"),
    ],
)
def test_the_limits_of_a_shims_descriptor(npu, mlir, element, offset, sizes, strides, rule):
    design = fills(mlir, f"4000000x{element}", f"offset = {offset} sizes = {sizes} strides = {strides}")
    if rule is None:
        npu.kernel(design)
        return
    message = refusal(npu, design)
    assert message.startswith(
        f"{mlir.line(design, 'dma_bd')}: the transfer on in at shim (0, 0) has sizes {sizes}"
    )
    assert rule in message


@pytest.mark.parametrize(
    ("tile", "dims", "rule"),
    [
        ("%core2", [(2, 512), (2, 8), (2, 64), (128, 1)], "there are 4 dimensions, and the limit is 3"),
        ("%core2", [(2, 256), (2, 512), (256, 1)], "size 0 is 256 words, and the limit is 255"),
        ("%mem", [(2, 1024), (512, 1)], "reach element 1,535 of an object of 1,024"),
    ],
)
def test_the_limits_of_a_fifos_layout(npu, mlir, tile, dims, rule):
    layout = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dims)
    fifo = mlir.fifo("out", f"{tile} dimensionsToStream [{layout}]", "%shim", kind="1024xi32")
    assert rule in refusal(npu, mlir.file(fifo, EMPTY_SEQUENCE))


def test_a_core_reaches_only_its_neighbours_buffers(npu, mlir):
    def design(tile):
        return mlir.through_core(
            mlir.add("%y", "%b"), declare=f'%b = aie.buffer({tile}) {{sym_name = "b"}} : memref<4xi32>'
        )

    assert "core (0, 2) cannot reach b on core (0, 4)" in refusal(npu, design("%core4"))
    npu.kernel(design("%core3"))


def test_local_arrays_must_fit_the_stack(npu, mlir):
    design = mlir.through_core("%local = memref.alloca() : memref<304xi32>")
    with pytest.raises(at.ResourceError, match="keeps 1,216 bytes of arrays on a stack of 1,024"):
        npu.kernel(design)(np.zeros(4, np.int32))


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("aie.switchbox(%core2) {}", "the operation aie.switchbox is not supported"),
        (
            "aie.objectfifo.link [@in] -> [@missing]([] [])",
            "names the FIFO 'missing', but the FIFOs are in, out",
        ),
        (
            "aie.objectfifo.link [@out] -> [@in]([] [])",
            "needs a memory tile or a core where all its inputs end",
        ),
        (
            "aie.objectfifo @in(%mem, {%core3}, 2) : !aie.objectfifo<memref<4xi32>>",
            "two FIFOs are named 'in'",
        ),
        (
            "aie.objectfifo @f(%mem, {%core3}, [2]) : !aie.objectfifo<memref<4xi32>>",
            "one for each of its 2 ends",
        ),
        (
            "aie.objectfifo @f(%mem, {%core3}, 2) : !aie.objectfifo<memref<?xi32>>",
            "a memref of a fixed shape",
        ),
        ("aie.core(%core3) { aie.objectfifo.release @in(Consume, 1) aie.end", "cannot read MLIR"),
        ("aie.core(%mem) { aie.end }", "only a core runs code"),
        (
            "aie.core(%core3) { %x = aie.objectfifo.acquire @in(Consume, 1) : memref<4xi32> aie.end }",
            "but it is not one",
        ),
        ("aie.core(%core3) { func.call @f() : () -> () aie.end }", "could not be found"),
        ("aie.core(%core3) {" + " scf.execute_region {" * 60, "nest more than 48 deep"),
    ],
)
def test_mistakes_in_the_mlir_are_located(npu, mlir, part, message):
    design = mlir.through_core(declare=part)
    found = refusal(npu, design, at.CompileError)
    assert message in found
    assert found.startswith(f"{design}:")


def test_a_design_must_suit_the_device(npu, mlir):
    assert 'is for npu2, and the device is npu1; open "npu:npu2"' in refusal(
        npu, mlir.file(EMPTY_SEQUENCE, device="npu2"), at.CompileError
    )
    assert "tile (1, 2) is outside npu1_1col" in refusal(npu, mlir.file("%far = aie.tile(1, 2)"))
    assert "no runtime sequence" in refusal(npu, mlir.file(), at.CompileError)
    with at.device("npu:npu1_2col") as narrow:
        wide = mlir.file("%far = aie.tile(2, 2)", EMPTY_SEQUENCE, device="npu1_4col")
        assert "takes 3 columns, and npu1_2col has 2" in refusal(narrow, wide)


def unplaced(m, cores, *parts, device="npu1"):
    tiles = [f"%{name} = aie.logical_tile<CoreTile>(?, ?)" for name in cores]
    tiles += [f"%s{n} = aie.logical_tile<ShimNOCTile>(?, ?)" for n in range(4)]
    return m.write("unplaced.mlir", "\n".join([f"aie.device({device}) {{", *tiles, *parts, "}"]))


def test_the_placer_spreads_shims_and_makes_neighbours_of_cores_that_need_it(npu, mlir):
    m = mlir
    design = unplaced(
        m,
        ["first", "idle", "also_idle", "last"],
        *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 4)),
        *(
            m.fifo(name, f"%s{n}", tile)
            for n, (name, tile) in enumerate({"a": "%first", "b": "%last", "c": "%last"}.items())
        ),
        m.fifo("near", "%first", "%last"),
        m.fifo("out", "%last", "%s3"),
        m.relay("%first", ["a"], "near", rounds="%c1"),
        m.relay("%last", ["near", "b", "c"], "out", rounds="%c1"),
        m.sequence(dict.fromkeys("abc", "4xi32"), {"out": "4xi32"}),
    )
    x = np.arange(4, dtype=np.int32)
    assert np.array_equal(npu.kernel(design)(x, 10 * x, 100 * x), 111 * x)


def test_too_many_cores(npu, mlir):
    design = unplaced(mlir, [f"core{n}" for n in range(5)], device="npu1_1col")
    assert "the design needs 5 cores, and npu1_1col has 4" in refusal(npu, design)
