"""What AMD's compiler refuses although the simulator could run it."""

import pytest

import anytile as at
from anytile.npu._design import pin_tiles
from anytile.npu._mlir import text

pytestmark = pytest.mark.filterwarnings("error")

EMPTY_SEQUENCE = "aie.runtime_sequence() {\n}"


def dims(*pairs):
    return "[" + ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in pairs) + "]"


def padding(*pairs, more=""):
    listed = ", ".join(f"<const_pad_before = {before}, const_pad_after = {after}>" for before, after in pairs)
    return f"{{padDimensions = #aie<bd_pad_layout_array[{listed}]>{more}}}"


def join(m, tile="%mem", layout="", first=None, offsets=(0, 4)):
    parts = m.fifo("a", "%shim", first or tile), m.fifo("b", "%shim", tile)
    whole = m.fifo("f", f"{tile} {layout}", "%shim", kind="8xi32")
    return *parts, whole, f"aie.objectfifo.link [@a, @b] -> [@f]({list(offsets)} [])"


def split(m, layout="", options=""):
    parts = m.fifo("a", "%mem", "%shim", options=options), m.fifo("b", "%mem", "%shim")
    return (
        m.fifo("f", "%shim", f"%mem {layout}", kind="8xi32"),
        *parts,
        "aie.objectfifo.link [@f] -> [@a, @b]([] [0, 4])",
    )


def sent(m, *pairs, kind="16xi32", options=""):
    return (m.fifo("f", f"%mem dimensionsToStream {dims(*pairs)}", "%shim", kind=kind, options=options),)


def forwarded(m, depth, options=""):
    fifos = m.fifo("a", "%shim", "%mem", depth), m.fifo("f", "%mem", "%shim", depth, options=options)
    return *fifos, "aie.objectfifo.link [@a] -> [@f]([] [])"


def used(m, *body, before=""):
    core = m.core("%core2", *body).replace("scf.for", f"{before}\nscf.for", 1)
    return m.fifo("f", "%shim", "%core2"), core


def buffers(m, *addresses, size=8):
    lines = (
        f'%b{n} = aie.buffer(%core2) {{sym_name = "b{n}", address = {address} : i32}} : memref<{size}xi32>'
        for n, address in enumerate(addresses)
    )
    return *lines, m.core("%core2")


MISTAKES = {
    "each part of a join apart, and the shortest has 4": lambda m: join(
        m, layout=f"dimensionsToStream {dims((4, 1), (2, 4))}"
    ),
    "each part of a join apart, and the shortest has 2": lambda m: join(
        m, layout=f"dimensionsToStream {dims((2, 1), (2, 2))}", offsets=(0, 6)
    ),
    "each part of a split apart": lambda m: split(m, f"dimensionsFromStream {dims((4, 1), (2, 4))}"),
    "only a memory tile can join": lambda m: join(m, "%core2"),
    "must be the first consumer of FIFO a": lambda m: join(m, first="%core2, %mem"),
    "has the repeat counts [2, 1]": lambda m: split(m, options="{repeat_count = 2 : i32}"),
    "FIFO b is in two links": lambda m: (
        *(m.fifo("a", "%shim", "%mem"), m.fifo("b", "%mem", "%core2"), m.fifo("c", "%core2", "%shim")),
        *("aie.objectfifo.link [@a] -> [@b]([] [])", "aie.objectfifo.link [@b] -> [@c]([] [])"),
    ),
    "ends on a shim, so give that end's layout": lambda m: (
        m.fifo("f", "%mem", f"%shim dimensionsFromStream {dims((2, 1), (2, 2))}"),
    ),
    "each stride must be 1 to 16": lambda m: sent(m, (1, 0), (16, 1)),
    "there are 5 dimensions": lambda m: sent(m, (1, 16), (2, 8), (2, 4), (2, 2), (2, 1)),
    "one pair for each of its dims_to_stream": lambda m: sent(m, (2, 4), (4, 1), options=padding((1, 1))),
    "sends 18 elements with its padding": lambda m: sent(m, (16, 1), options=padding((1, 1))),
    "not by whole 4-byte words": lambda m: sent(m, (8, 1), kind="16xi8", options=padding((2, 2))),
    "aiecc would ignore pad_value": lambda m: sent(
        m, (8, 1), options=padding((4, 4), more=", pad_value = 1")
    ),
    "a pad value, but no dimensions to pad": lambda m: sent(m, (16, 1), options="{padValue = 1 : i32}"),
    "has the iter_count 257": lambda m: forwarded(m, 2, "{iter_count = 257 : i32}"),
    "needs an end on a memory tile": lambda m: (m.fifo("f", "%shim", "%core2", options="{iter_count = 2}"),),
    "1 initial objects, and needs 2": lambda m: (
        m.fifo("f", "%mem", "%core2", rest="= [dense<0> : memref<4xi32>]"),
    ),
    "each is dense": lambda m: (m.fifo("f", "%mem", "%core2", 1, rest="= [[1, 2, 3, 4]]"),),
    "no whole number of memref<3xi32>": lambda m: (
        m.fifo("f", "%mem", "%core2", rest="-> !aie.objectfifo<memref<3xi32>>"),
    ),
    "has the name of a function": lambda m: ("func.func private @f()", m.fifo("f", "%mem", "%core2")),
    "26 buffer descriptors on its even channels, and has 24": lambda m: forwarded(m, 13),
    "channel 6 of memory tile (0, 1), which has 0 to 5": lambda m: forwarded(
        m, 2, "{prod_dma_channel = 6 : i32}"
    ),
    "input channel 1 of core (0, 2), and so does a": lambda m: (
        m.fifo(name, "%shim", "%core2", options="{cons_dma_channels = array<i32: 1>}") for name in "ab"
    ),
    "releases 1 more of FIFO f than it acquires": lambda m: used(
        m, m.done("f"), before=m.take("%x, %y", "f")
    ),
    "over all its branches": lambda m: used(
        m,
        m.take("%x", "f"),
        "%first = arith.cmpi eq, %round, %c0 : index",
        f"scf.if %first {{ {m.done('f')} }} else {{ {m.done('f')} }}",
    ),
    "is used in a function": lambda m: (
        f"func.func @step() {{\n{m.take('%x', 'f')}\nreturn\n}}",
        *used(m, "func.call @step() : () -> ()"),
    ),
    "is lock 16 of core (0, 2), which has 0 to 15": lambda m: ("%a = aie.lock(%core2, 16)",),
    "is lock 3 of core (0, 2), and so is": lambda m: ("%a = aie.lock(%core2, 3)", "%b = aie.lock(%core2, 3)"),
    "inside the stack, which ends at 0x400": lambda m: buffers(m, 0x200),
    "inside b0, which ends at 0x440": lambda m: buffers(m, 0x400, 0x420, size=16),
    "must be a multiple of 32": lambda m: buffers(m, 0x404),
    "are not all within the tile's 65,536": lambda m: buffers(m, 0xFFE0, size=16),
    "do not fit around those with an address": lambda m: (
        *buffers(m, 0x8000),
        m.fifo("f", "%shim", "%core2", 1, "10000xi32"),
    ),
    "do not fit its banks of 16,384 bytes": lambda m: (
        '%t = aie.tile(0, 2) {allocation_scheme = "bank-aware"}',
        m.fifo("f", "%shim", "%t", 1, "5000xi32"),
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_design_that_aiecc_refuses(npu, mlir, message):
    design = mlir.file(*MISTAKES[message](mlir), EMPTY_SEQUENCE)
    with pytest.raises((at.CompileError, at.ResourceError)) as caught:
        npu.kernel(design)
    assert message in str(caught.value)
    assert str(caught.value).startswith(f"{design}:")


@pytest.mark.parametrize(
    "parts",
    [
        lambda m: forwarded(m, 12),
        lambda m: forwarded(m, 24, "{prod_dma_channel = 1 : i32}"),
        lambda m: split(m, f"dimensionsFromStream {dims((2, 1), (2, 2))}"),
        lambda m: buffers(m, 0x400, 0x420),
        lambda m: (*buffers(m, 0x4000), m.fifo("f", "%shim", "%core2", 1, "10000xi32")),
        lambda m: used(m, m.take("%x", "f"), m.done("f"), before=m.take("%y, %z", "f")),
    ],
)
def test_the_nearest_designs_that_it_takes(npu, mlir, parts):
    npu.kernel(mlir.file(*parts(mlir), EMPTY_SEQUENCE))


def test_a_size_that_only_later_versions_take(npu, mlir):
    npu.kernel(mlir.file(*sent(mlir, (512, 1), (2, 512), kind="1024xi32"), EMPTY_SEQUENCE))
    with pytest.warns(RuntimeWarning, match="refuses a size above 512"):
        npu.kernel(mlir.file(*sent(mlir, (513, 1), (2, 513), kind="1026xi32"), EMPTY_SEQUENCE))


def test_a_sequence_has_at_most_sixteen_arguments(npu, mlir):
    def design(count):
        arguments = ", ".join(f"%x{n}: memref<1xi32>" for n in range(count))
        return mlir.file(f"aie.runtime_sequence({arguments}) {{\n}}")

    npu.kernel(design(16))
    with pytest.raises(at.ResourceError, match="the sequence has 17 arguments, and aiecc takes 16"):
        npu.kernel(design(17))


def test_pinned_tiles_at_one_place_become_one(mlir):
    shims = [f"%s{n} = aie.logical_tile<ShimNOCTile>(?, ?)" for n in range(2)]
    fifos = mlir.fifo("a", "%s0", "%core2"), mlir.fifo("b", "%core2", "%s1")
    module = text.parse_module(mlir.file(*shims, *fifos).read_text())
    pin_tiles(module)
    printed = text.print_module(module)
    assert "logical_tile" not in printed and printed.count("aie.tile(0, 0)") == 1
    assert text.print_module(text.parse_module(printed)) == printed
