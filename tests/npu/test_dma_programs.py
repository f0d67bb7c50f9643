"""Flows, packets, locks and descriptors that are written by hand, and the state that outlives a launch."""

import io
import multiprocessing

import numpy as np
import pytest
from ml_dtypes import bfloat16
from xdsl.printer import Printer

import anytile as at
from anytile.npu._mlir import text
from anytile.npu._simulator import contexts

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(1, 17, dtype=np.int32)
KIND = "memref<16xi32>"
HOST = "aie.shim_dma_allocation @in(%shim, MM2S, 0)\naie.shim_dma_allocation @out(%shim, S2MM, 0)"
THROUGH_MEMORY = "aie.flow(%shim, DMA : 0, %mem, DMA : 0)\naie.flow(%mem, DMA : 0, %shim, DMA : 0)"


def parts(name, tile, kind=KIND, free=1):
    return f"""
        %{name} = aie.buffer({tile}) {{sym_name = "{name}"}} : {kind}
        %{name}_free = aie.lock({tile}) {{init = {free} : i32, sym_name = "{name}_free"}}
        %{name}_full = aie.lock({tile}) {{sym_name = "{name}_full"}}"""


def link(direction, name, pattern="", options="", kind=KIND):
    taken, given = ("free", "full") if direction == "S2MM" else ("full", "free")
    return f"""
        aie.use_lock(%{name}_{taken}, AcquireGreaterEqual, 1)
        aie.dma_bd(%{name} : {kind} {pattern}) {options} // {direction} of {name}
        aie.use_lock(%{name}_{given}, Release, 1)"""


def channel(direction, number, *links, options=""):
    return f"aie.dma({direction}, {number}) {options} [{', '.join(f'{{{each}{chr(10)}}}' for each in links)}]"


def program(tile, *channels):
    name = "aie.memtile_dma" if tile == "%mem" else "aie.mem"
    return "\n".join([f"{name}({tile}) {{", *channels, "aie.end\n}"])


def packet_flow(number, source, *sinks, options=""):
    ends = [f"aie.packet_source<{source}>", *(f"aie.packet_dest<{sink}>" for sink in sinks)]
    return f"aie.packet_flow({number}) {{ {' '.join(ends)} }} {options}"


def header(number):
    return f"{{packet = #aie.packet_info<pkt_type = 0, pkt_id = {number}>}}"


def relay(m, *more, flows=THROUGH_MEMORY, out=None, result="16xi32", device="npu1_1col", free=1):
    out = out or channel("MM2S", 0, link("MM2S", "b"))
    return m.file(
        *(HOST, flows, parts("b", "%mem", free=free), *more),
        program("%mem", channel("S2MM", 0, link("S2MM", "b")), out),
        m.sequence({"in": "16xi32"}, {"out": result}),
        device=device,
    )


def hang(npu, design, *inputs):
    with pytest.raises(at.DeadlockError) as caught:
        npu.kernel(design)(*inputs)
    return str(caught.value)


@pytest.mark.parametrize(
    ("pattern", "want"),
    [
        ("offset = 0 len = 16 sizes = [4, 4] strides = [1, 4]", X.reshape(4, 4).T),
        (", 0, 16, [<size = 4, stride = 1>, <size = 4, stride = 4>]", X.reshape(4, 4).T),
        ("offset = 1 len = 5 sizes = [3, 2] strides = [7, 1]", [2, 3, 9, 10, 16]),
        (
            "len = 6 sizes = [3] strides = [1] pad [<const_pad_before = 1, const_pad_after = 2>]",
            [0, 1, 2, 3, 0, 0],
        ),
    ],
)
def test_a_descriptor_walks_its_pattern(npu, mlir, pattern, want):
    design = relay(mlir, out=channel("MM2S", 0, link("MM2S", "b", pattern)), result=f"{np.size(want)}xi32")
    assert npu.kernel(design)(X).numpy().tolist() == np.ravel(want).tolist()


def test_a_chain_of_blocks_repeats_iterates_and_stops(npu, mlir):
    def design(count):
        return mlir.file(
            *(HOST, THROUGH_MEMORY),
            f"""%b = aie.buffer(%mem) : {KIND} = dense<{X.tolist()}>
            aie.memtile_dma(%mem) {{
              aie.dma_start(MM2S, 0, ^first, ^end, repeat_count = 2)
            ^second:
              aie.dma_bd(%b : {KIND} offset = 15 len = 1)
              aie.next_bd ^end
            ^first:
              aie.dma_bd(%b : {KIND} len = 2)
                {{iteration = #aie.bd_iteration<size = 2, stride = 4, current = 1>}}
              aie.next_bd ^second
            ^end:
              aie.end
            }}""",
            mlir.sequence({}, {"out": f"{count}xi32"}),
        )

    assert npu.kernel(design(9))().numpy().tolist() == [5, 6, 16, 1, 2, 16, 5, 6, 16]
    assert "MM2S 0 of memory tile (0, 1) has run its chain 3 times, and stopped" in hang(npu, design(10))


def test_the_generic_form_and_our_own_print_mean_the_same(npu, mlir):
    written = relay(
        mlir,
        mlir.fifo("unused", "%core2 dimensionsToStream [<size = 4, stride = 1>]", "%core5"),
        flows=packet_flow(3, "%mem, DMA : 0", "%shim, DMA : 0") + THROUGH_MEMORY.splitlines()[0],
        out=channel("MM2S", 0, link("MM2S", "b", "sizes = [4, 4] strides = [1, 4]", header(3))),
    )
    module = text.parse_module(written.read_text())
    Printer(stream := io.StringIO(), print_generic_format=True).print_op(module)
    assert '"aie.packet_flow"() <{ID = 3 : i8}>' in stream.getvalue()
    assert text.print_module(text.parse_module(stream.getvalue())) == text.print_module(module)
    for printed in (stream.getvalue(), text.print_module(module)):
        assert np.array_equal(npu.kernel(mlir.write("printed.mlir", printed))(X), X.reshape(4, 4).T.ravel())


def test_a_property_of_the_wrong_type_is_named(npu, mlir):
    with pytest.raises(at.CompileError, match=r'aie.lock is not valid: init must be an integer, not "1"'):
        npu.kernel(relay(mlir, '%bad = aie.lock(%mem) {init = "1"}'))


def parting_and_merging(mlir):
    halves = [link("MM2S", "b", f"offset = {8 * n} len = 8", header(n + 1)) for n in range(2)]
    halves[0] = halves[0].replace("Release, 1", "Release, 0")
    halves[1] = halves[1].replace("Equal, 1", "Equal, 0")
    flows, cores, half = [THROUGH_MEMORY.splitlines()[0]], [], "memref<8xi32>"
    for number, tile in enumerate(("%core2", "%core4"), 1):
        flows += [packet_flow(number, "%mem, DMA : 0", f"{tile}, DMA : 0")]
        flows += [
            packet_flow(number + 4, f"{tile}, DMA : 1", "%shim, DMA : 0", options="{keep_pkt_header = true}")
        ]
        receive = channel("S2MM", 0, link("S2MM", f"h{number}", kind=half))
        send = channel("MM2S", 1, link("MM2S", f"h{number}", "", header(number + 4), half))
        cores += [parts(f"h{number}", tile, half), program(tile, receive, send)]
    return relay(mlir, *cores, flows="\n".join(flows), out=channel("MM2S", 0, *halves), result="2x9xi32")


@pytest.mark.parametrize("seed", [None, 1, 2, 3])
def test_packets_part_and_merge_whole(mlir, seed):
    design = parting_and_merging(mlir)
    with at.device("npu", schedule_seed=seed) as dev:
        packets = {row[0] % 2**32: row[1:] for row in dev.kernel(design)(X).numpy().tolist()}
    # A header has the id, the sender's row from bit 16, and odd parity.
    assert packets == {0x0002_0005: X[:8].tolist(), 0x0004_0006: X[8:].tolist()}


def working(cycles):
    return f"""%work = arith.constant {cycles // 2} : index
        scf.for %i = %c0 to %work step %c1 {{
          %twice = arith.addi %i, %i : index
        }}"""


def taking_turns(m):
    """Three cores do unequal work under one lock."""
    locked = "aie.use_lock(%turn, AcquireGreaterEqual, 1)\n{}\naie.use_lock(%turn, Release, 1)".format
    return m.file(
        '%turn = aie.lock(%core3) {init = 1 : i32, sym_name = "turn"}',
        m.fifo("in", "%shim", "%core2"),
        m.fifo("out", "%core2", "%shim"),
        m.core("%core3", locked(working(70)), rounds="%c16"),
        m.core("%core4", locked(working(110)), rounds="%c8"),
        m.core(
            *("%core2", m.take("%x", "in"), m.make("%y", "out")),
            *(locked(m.add("%y", "%x")), m.done("in"), m.send("out")),
        ),
        m.sequence({"in": "16xi32"}, {"out": "16xi32"}),
    )


def polling(m):
    """One core spins until another has worked for 3,000 cycles."""
    flag = "%flag[%c0] : memref<1xi32>"
    spin = f"""scf.while : () -> () {{
      %seen = memref.load {flag}
      %unset = arith.cmpi ne, %seen, %one : i32
      scf.condition(%unset)
    }} do {{
      scf.yield
    }}"""
    one = "%one = arith.constant 1 : i32"
    return m.through_core(
        *(one, spin, m.add("%y", "%x")),
        declare="%flag = aie.buffer(%core3) : memref<1xi32> = dense<0>\n"
        + m.core("%core3", working(3000), one, f"memref.store %one, {flag}", rounds="%c1"),
        total="16xi32",
    )


def word_by_word(m):
    """A slow core reads its own stream, which holds only a few words."""
    stream = "{{aie_stream = {} : i32, aie_stream_port = 0 : i32}}".format
    return m.file(
        m.fifo("in", "%shim", "%core2", options=stream(1)),
        m.fifo("out", "%core2", "%shim", options=stream(0)),
        m.core(
            *("%core2", "%port = arith.constant 0 : i32", "%v = aie.get_stream(%port : i32) : i32"),
            *(working(20), "aie.put_stream(%port : i32, %v : i32)"),
        ),
        m.sequence({"in": "16xi32"}, {"out": "16xi32"}),
    )


def test_cycles_are_the_same_under_every_schedule(mlir):
    designs = parting_and_merging, taking_turns, polling, word_by_word
    paths = [mlir.write(f"{each.__name__}.mlir", each(mlir).read_text()) for each in designs]
    x, found = np.ones(2**17, bfloat16), []
    for seed in None, 1, 2, 3:
        with at.device("npu", schedule_seed=seed) as dev, pytest.warns(RuntimeWarning, match="a race"):
            reports = [dev.kernel(path).profile(X) for path in paths] + [dev.kernel("vecadd").profile(x, x)]
        found.append([(each.cycles, [(a.busy, a.stalled) for a in each.actors.values()]) for each in reports])
    assert found == [found[0]] * 4
    assert 3000 < reports[2].cycles < 4000, "polling ends when the flag is set"


def test_a_packet_that_no_flow_takes(npu, mlir):
    flows = packet_flow(3, "%mem, DMA : 0", "%shim, DMA : 0") + THROUGH_MEMORY.splitlines()[0]
    design = relay(mlir, flows=flows, out=channel("MM2S", 0, link("MM2S", "b", "", header(4))))
    with pytest.raises(at.KernelFault, match="sends a packet with the id 4, and no packet flow") as caught:
        npu.kernel(design)(X)
    assert mlir.line(design, "// MM2S of b") in str(caught.value)


def test_a_hang_names_the_lock_the_descriptor_and_the_holder(npu, mlir):
    message = hang(npu, design := relay(mlir, free=0), X)
    assert "These wait for each other, in a cycle:" in message
    assert (
        "MM2S 0 of memory tile (0, 1) waits at descriptor 1 for lock b_full to reach 1, and it is 0; that is "
        f"up to MM2S 0 of shim (0, 0)\n    at {mlir.line(design, '// MM2S of b')}"
    ) in message
    assert "sends to S2MM 0 of memory tile (0, 1), which waits at descriptor 0 for lock b_free" in message

    design = mlir.through_core(
        "aie.use_lock(%mutex, AcquireGreaterEqual, 1)",
        declare="%mutex = aie.lock(%core2, 5) {init = 1 : i32}",
        total="8xi32",
    )
    assert (
        "waits for lock 5 of core (0, 2) to reach 1, and it is 0; core (0, 2) took it last "
        f"({mlir.line(design, 'use_lock')}); nothing releases it"
    ) in hang(npu, design, X[:8])
    assert "and no flow leads to that channel" in hang(
        npu, relay(mlir, flows=THROUGH_MEMORY.split("\n")[0]), X
    )


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("aie.flow(%core2, DMA : 0, %mem, DMA : 0)", "two circuits end at S2MM 0 of memory tile"),
        (packet_flow(1, "%mem, DMA : 0", "%core2, DMA : 0"), "has both a circuit and packets"),
        (packet_flow(1, "%mem, DMA : 1", "%core2, TileControl : 0"), "control packets are not supported"),
        ("aie.flow(%core2, DMA : 2, %mem, DMA : 1)", "has 2 DMA ports each way, so there is no port 2"),
        (program("%core2", channel("MM2S", 0, link("MM2S", "b"))), r"cannot reach b_full on memory tile"),
        (program("%mem", channel("MM2S", 0, link("MM2S", "b"))), "MM2S 0 of memory tile .* is started here"),
        (program("%mem", channel("MM2S", 1, link("MM2S", "b", "offset = 1 len = 16"))), "reach element 16"),
        (program("%mem", channel("MM2S", 1, link("MM2S", "b", "", "{bd_id = 3 : i32}"))), "of 24 to 47"),
        (
            program("%mem", channel("MM2S", 1, link("MM2S", "b", "len = 5 sizes = [3, 2] strides = [8, 1]"))),
            "reach element 16",
        ),
        (
            program("%mem", channel("MM2S", 1, link("MM2S", "b", "", "{pad_value = 1 : i32}"))),
            "would ignore a descriptor's pad_value",
        ),
        (
            program("%mem", channel("S2MM", 1, link("S2MM", "b"), options="{pad_value = 1 : i32}")),
            "only a memory tile's output channels pad",
        ),
        (
            program("%mem", channel("S2MM", 1, link("S2MM", "b"), options="{out_of_order}")),
            "out_of_order of aie.dma is not supported",
        ),
        ('aie.core(%core2) { aie.end } {elf_file = "a.elf"}', "elf_file of aie.core is not supported"),
        ("aie.shim_dma_allocation @fast(%shim, MM2S, 1) {plio = true}", "plio is not supported"),
        ("aie.cascade_flow(%core2, %core3)", "a cascade leads to the next core east or south"),
    ],
)
def test_what_the_chip_would_not_load(npu, mlir, part, message):
    with pytest.raises((at.CompileError, at.ResourceError), match=rf"design.mlir:\d+: .*{message}"):
        npu.kernel(relay(mlir, part))


def test_streams_go_round_a_full_link_or_are_refused(npu, mlir):
    """Four streams go down from one switchbox to the next, so a fifth needs another column."""
    flows = [f"aie.flow(%core{3 + n // 2}, DMA : {n % 2}, %mem, DMA : {n + 1})" for n in range(5)]
    npu.kernel(relay(mlir, *flows[:4]))
    npu.kernel(relay(mlir, *flows, device="npu1_2col"))
    with pytest.raises(at.ResourceError, match=r"cannot be routed: 5 need the link .* which carries 4"):
        npu.kernel(relay(mlir, *flows))


def test_packets_share_a_stream_unless_they_have_one_id(npu, mlir):
    def down(*ids):
        circuits = [
            f"aie.flow(%core{4 + n // 2}, DMA : {n % 2}, %mem, DMA : {n + 1})" for n in range(5 - len(ids))
        ]
        packets = [packet_flow(id, f"%core3, DMA : {n}", f"%mem, DMA : {5 - n}") for n, id in enumerate(ids)]
        return relay(mlir, *circuits, *packets)

    npu.kernel(down(1, 2))
    for ids in [(1, 1), (1,)]:
        with pytest.raises(at.ResourceError, match=r"cannot be routed: 5 need the link .*packet flow 1"):
            npu.kernel(down(*ids))


def test_fifos_in_packets_share_a_stream(npu, mlir):
    def down(options):
        fifos = [mlir.fifo(f"f{n}", f"%core{3 + n // 2}", "%mem", options=options) for n in range(5)]
        return mlir.file(*fifos, mlir.sequence({}, {}))

    npu.kernel(down("{packet}"))
    with pytest.raises(at.ResourceError, match="cannot be routed"):
        npu.kernel(down(""))


def test_a_shims_channel_may_give_its_column(npu, mlir):
    former = 'memref.global "public" @in : memref<16xi32>\naie.shim_dma_allocation @in(MM2S, 0, 0)'
    design = relay(mlir)
    design.write_text(design.read_text().replace(HOST.splitlines()[0], former))
    assert np.array_equal((kernel := npu.kernel(design))(X), X)
    assert "@in(%shim, MM2S, 0)" in kernel.sources(X)["aie.mlir"]


def send(pattern, options=""):
    return channel("MM2S", 0, f"aie.dma_bd(%table : {KIND} {pattern})", options=f"{{loop = false{options}}}")


def from_table(m, *channels, first=""):
    table = f"%table = aie.buffer(%mem) : {KIND} = dense<{X.tolist()}>\n%never = aie.lock(%mem)"
    sequence = m.sequence({}, {"out": "8xi32"}, first=first)
    return m.file(HOST, THROUGH_MEMORY, table, program("%mem", *channels), sequence)


def test_a_channel_runs_its_starts_in_turn(npu, mlir):
    tasks = send("offset = 8 len = 2"), send("len = 3", ", repeat_count = 1 : i32")
    assert npu.kernel(from_table(mlir, *tasks))().numpy().tolist() == [9, 10, 1, 2, 3, 1, 2, 3]
    with pytest.raises(at.ResourceError, match="queues 4 tasks behind its first"):
        npu.kernel(from_table(mlir, *3 * tasks))


def test_a_reset_drops_a_channels_tasks(npu, mlir):
    stuck = channel(
        "MM2S",
        0,
        f"""aie.use_lock(%never, AcquireGreaterEqual, 1)
        aie.dma_bd(%table : {KIND})
        aie.use_lock(%never, Release, 1)""",
    )
    again = f"""%t = aiex.dma_configure_task(%mem, MM2S, 0) {{
        aie.dma_bd(%table : {KIND} offset = 8 len = 8)
        aie.end
        }}
        aiex.dma_start_task(%t)"""
    assert "to reach 1" in hang(npu, from_table(mlir, stuck, first=again))
    reset = from_table(mlir, stuck, first=f"aiex.dma_channel_reset(%mem, MM2S, 0)\n{again}")
    assert np.array_equal(npu.kernel(reset)(), X[8:])


def test_a_descriptor_may_use_a_memory_that_has_no_buffers(npu, mlir):
    def through(address, device="npu1_1col"):
        fields = f"column = 0, row = 1, buffer_length = 16, buffer_offset = {address // 4}, valid_bd = 1"
        steps = f"""
            aiex.npu.writebd {{{fields}, bd_id = 0, lock_rel_id = 64, lock_rel_val = 1}}
            aiex.npu.writebd {{{fields}, bd_id = 1, lock_acq_enable = 1,
                lock_acq_id = 64, lock_acq_val = 127}}
            aiex.npu.push_queue(0, 1, S2MM:0) {{bd_id = 0, issue_token = false, repeat_count = 0}}
            aiex.npu.push_queue(0, 1, MM2S:0) {{bd_id = 1, issue_token = false, repeat_count = 0}}"""
        sequence = mlir.sequence({"in": "16xi32"}, {"out": "16xi32"}, first=steps)
        return mlir.file(HOST, THROUGH_MEMORY, sequence, device=device)

    assert np.array_equal(npu.kernel(through(0x80040))(X), X)
    with pytest.warns(RuntimeWarning, match="the memory tile west of the design"):
        assert np.array_equal(npu.kernel(through(0))(X), X)
    with at.device("npu:npu2") as dev, pytest.raises(at.KernelFault, match=r"memory tile \(-1, 1\)"):
        dev.kernel(through(0, "npu2_1col"))(X)


@pytest.mark.parametrize("cascade", ["aie.cascade_flow(%core3, %core2)", "// it leads south anyway"])
def test_cores_use_their_own_streams_and_the_cascade(npu, mlir, cascade):
    source = mlir.write(
        "streams.cc",
        """#include <aie_api/aie.hpp>
        extern "C" void first() {
          alignas(64) int words[16];
          for (int& word : words) word = get_ss_int();
          put_mcd(v16int32(aie::load_v<16>(words)));
        }
        extern "C" void second(int* y) {
          aie::store_v(y, aie::add(aie::vector<int, 16>(get_scd_v16int32()), 100));
        }""",
    )
    stream = "{{aie_stream = {} : i32, aie_stream_port = 0 : i32}}".format
    m, port = mlir, "%port = arith.constant 0 : i32"
    each = "scf.for %i = %c0 to %c16 step %c1 {{\n{}\n}}".format
    design = m.file(
        f"func.func private @first()\nfunc.func private @second({KIND})",
        f"%y = aie.buffer(%core2) : {KIND}\n{cascade}",
        "aie.flow(%core2, Core : 0, %core5, Core : 0)",
        m.fifo("in", "%shim", "%core3", options=stream(1)),
        m.fifo("out", "%core5", "%shim", options=stream(0)),
        m.core("%core3", "func.call @first() : () -> ()"),
        m.core(
            *("%core2", port, f"func.call @second(%y) : ({KIND}) -> ()"),
            each(f"%v = memref.load %y[%i] : {KIND}\naie.put_stream(%port : i32, %v : i32)"),
        ),
        m.core(
            *("%core5", port, "%v = aie.get_stream(%port : i32) : i32"),
            "%w = arith.subi %port, %v : i32\naie.put_stream(%port : i32, %w : i32)",
        ),
        m.sequence({"in": "160xi32"}, {"out": "160xi32"}),
    )
    x = np.arange(160, dtype=np.int32)
    kernel = npu.kernel(design, link=source)
    for _ in range(2):
        assert np.array_equal(kernel(x), -x - 100)


def test_a_sequence_gives_a_memory_tile_its_tasks(npu, mlir):
    def task(name, direction, pattern):
        body = link(direction, "b", pattern) + "\naie.end"
        return (
            f"{name} = aiex.dma_configure_task(%mem, {direction}, 0) {{{body}}}\naiex.dma_start_task({name})"
        )

    first = task("%t", "S2MM", "") + "\n" + task("%u", "MM2S", "sizes = [2, 8] strides = [1, 2]")
    design = mlir.file(
        HOST,
        THROUGH_MEMORY,
        parts("b", "%mem"),
        mlir.sequence({"in": "16xi32"}, {"out": "16xi32"}, first=first),
    )
    assert np.array_equal(npu.kernel(design)(X), X.reshape(8, 2).T.ravel())


def by_registers(m, *more):
    """Descriptor 3 of the shim drains, and descriptor 1 of core (0, 2) sends every other word."""
    fields = "column = 0, valid_bd = 1, buffer_length = 4"
    return m.file(
        "aie.flow(%core2, DMA : 0, %shim, DMA : 1)",
        f'%b = aie.buffer(%core2) {{sym_name = "b", address = 4096 : i32}} : {KIND} = dense<0>',
        "%go = aie.lock(%core2, 2)",
        'memref.global "private" @words : memref<3xi32> = dense<[7, 8, 9]>',
        "aie.runtime_sequence(%y: memref<8xi32>) {",
        *more,
        f"""%words = memref.get_global @words : memref<3xi32>
        aiex.npu.writebd {{{fields}, row = 2, bd_id = 1, buffer_offset = 4100, d0_stride = 1,
                           lock_acq_enable = 1, lock_acq_id = 2, lock_acq_val = -1}}
        aiex.npu.write32 {{column = 0, row = 2, address = 0x1de14, value = 1}}
        aiex.npu.writebd {{{fields}, row = 0, bd_id = 3}}
        aiex.npu.address_patch {{addr = 0x1d064, arg_idx = 0, arg_plus = 8}}
        aiex.npu.push_queue(0, 0, S2MM:1) {{bd_id = 3, issue_token = true, repeat_count = 0}}
        aiex.npu.blockwrite(%words) {{buffer = @b, address = 1}} : memref<3xi32>
        aiex.npu.write32 {{address = 0x201014, value = 0x1234}}
        aiex.npu.maskwrite32 {{buffer = @b, address = 5, value = 0xffff, mask = 0xf0}}
        aiex.npu.maskwrite32 {{column = 0, row = 2, address = 4124, value = -1, mask = 6}}
        aiex.npu.write32 {{column = 0, row = 2, address = 0x1f020, value = 1}}
        aiex.npu.sync {{column = 0, row = 0, direction = 0, channel = 1}}
        }}""",
    )


def test_a_sequence_writes_memory_locks_descriptors_and_queues(npu, mlir):
    kernel = npu.kernel(by_registers(mlir))
    assert kernel(np.full(8, -1, np.int32)).numpy().tolist() == [-1, -1, 7, 9, 0x12F4, 6, -1, -1]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        ("row = 2, address = 0x3f000, value = 1", "writes the register 0x3f000 of core .* not simulated"),
        ("row = 2, address = 0x1de10, value = 0x110", "sets the bits 0x10 .* compression"),
        ("row = 2, address = 0x8000, value = 1", "where there is no buffer"),
        ("row = 2, address = 0x1de14, value = 5", "descriptor 5 of core .* has not been written"),
        ("row = 2, address = 0x1de04, value = 5", "S2MM 0 of core .* no FIFO or flow has that channel"),
    ],
)
def test_a_register_write_that_means_nothing_here(npu, mlir, write, message):
    with pytest.raises(at.KernelFault, match=message):
        npu.kernel(by_registers(mlir, f"aiex.npu.write32 {{column = 0, {write}}}"))(X[:8])


def running_sum(m):
    total = "%total = aie.buffer(%core2) : memref<4xi32> = dense<0>"
    return m.through_core(m.add("%total", "%total", "%x"), m.add("%y", "%total"), declare=total)


def test_each_kernel_keeps_its_own_state(npu, mlir):
    one, other = (npu.kernel(running_sum(mlir)) for _ in range(2))
    firsts = [kernel(X[:4]).numpy()[0] for kernel in (one, one, other, one, other)]
    assert firsts == [1, 2, 1, 3, 2]


def test_a_forked_child_starts_afresh_and_says_so(npu, mlir):
    kernel = npu.kernel(running_sum(mlir))
    kernel(X[:4])

    def in_child():
        with pytest.warns(RuntimeWarning, match="starts afresh, as .* stayed in the parent"):
            assert kernel(X[:4]).numpy()[0] == 1

    (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
    child.join()
    assert (child.exitcode, kernel(X[:4]).numpy()[0]) == (0, 2)


def test_a_core_that_has_ended_does_not_serve_a_second_launch(npu, mlir):
    m = mlir
    ends = m.fifo("in", "%shim", "%core2"), m.fifo("out", "%core2", "%shim")
    once = m.relay("%core2", ["in"], "out", rounds="%c1")
    kernel = npu.kernel(m.file(*ends, once, m.sequence({"in": "4xi32"}, {"out": "4xi32"})))
    kernel(X[:4])
    with pytest.raises(at.DeadlockError, match=r"core \(0, 2\), which has finished") as caught:
        kernel(X[:4])
    assert caught.value.__notes__ == ["What earlier launches left in the design is lost."]
    assert np.array_equal(kernel(X[:4]), X[:4])


def test_an_unfinished_fill_goes_on_without_the_callers_array(npu, mlir):
    m = mlir
    ends = m.fifo("in", "%shim", "%core2", 1), m.fifo("out", "%core2", "%shim", 1)
    kernel = npu.kernel(
        m.file(*ends, m.relay("%core2", ["in"], "out"), m.sequence({"in": "16xi32"}, {"out": "4xi32"}))
    )
    x = npu.buffer(X)
    results = []
    for _ in range(4):
        with pytest.warns(RuntimeWarning, match="the fill of in unfinished|left in"):
            results.append(kernel(x).numpy())
        x.write(0 * X)
    assert np.array_equal(np.concatenate(results), X)


def test_a_device_keeps_only_so_many_designs(mlir, monkeypatch):
    monkeypatch.setattr(contexts, "MOST_CONTEXTS", 2)
    with at.device("npu") as dev:
        first, second, third = (dev.kernel(running_sum(mlir)) for _ in range(3))
        for kernel in (first, second, first, third):
            kernel(X[:4])
        del kernel, third
        with pytest.warns(RuntimeWarning, match="starts afresh, as a device keeps the 2 that ran last"):
            assert second(X[:4]).numpy()[0] == 1
        assert first(X[:4]).numpy()[0] == 3


def test_printed_names_stay_apart_and_an_affine_loop_runs(npu, mlir):
    names = "\n".join(f"%v_0{end} = arith.constant 7 : i32" for end in ("_5", "_6", "_1_1"))
    loop = "affine.for %i = 1 to 4 step 2 {\nmemref.store %v_0_1_1, %y[%i] : memref<4xi32>\n}"
    design = mlir.through_core(names, mlir.add("%y", "%x"), loop)
    design.write_text(text.print_module(text.parse_module(design.read_text())))
    assert npu.kernel(design)(X[:4]).numpy().tolist() == [1, 7, 3, 7]
