"""IRON's classes for flows, locks and DMA programs."""

from itertools import pairwise

import numpy as np
import pytest

import anytile as at
from anytile.npu import iron
from anytile.npu._mlir import text
from anytile.npu.iron import _chains
from anytile.npu.iron._chains import DMAChannelDir
from anytile.npu.iron._dialects import aiex
from anytile.npu.iron.controlflow import range_
from anytile.npu.iron.device import NPU1Col1, NPU1Col2, Tile

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(16, dtype=np.int32)
VECTOR = np.ndarray[(16,), np.dtype[np.int32]]


def doubling(releases=True):
    """The host sends packet 7 to a core, which doubles it and sends it back transposed."""
    shim, tile = Tile(0, 0), Tile(0, 3)
    data = iron.Buffer(VECTOR, name="data")
    free, full, done = (iron.Lock(tile, init=n == "free", name=n) for n in ("free", "full", "done"))

    def double(data, full, done):
        full.acquire()
        for i in range_(16):
            data[i] = data[i] * 2
        if releases:
            done.release()

    def sequence(x, y):
        fill = aiex.dma_configure_task(shim.op, DMAChannelDir.MM2S, 1)
        with _chains.bds(fill) as block, block[0]:
            aiex.shim_dma_bd(x.op, packet=(0, 7))
            _chains.EndOp()
        drain = aiex.shim_dma_single_bd_task("out", y, issue_token=True)
        aiex.dma_start_task(fill, drain)
        aiex.dma_await_task(drain)

    receive = iron.Bd(data, acquires=[iron.Acquire(free)], releases=[iron.Release(full)])
    send = iron.Bd(data, 0, 16, [iron.Acquire(done)], [iron.Release(free)], sizes=[4, 4], strides=[1, 4])
    channels = (
        iron.DmaChannel(DMAChannelDir.S2MM, 0, [receive]),
        iron.DmaChannel(DMAChannelDir.MM2S, 1, [send]),
    )
    runtime = iron.Runtime(sequence, [VECTOR, VECTOR])
    runtime.add_flow(iron.PacketFlow(7, shim, tile, src_channel=1))
    runtime.add_flow(iron.Flow(tile, shim, src_channel=1, shim_symbol="out"))
    runtime.add_tile_dma(iron.TileDma(tile, channels))
    return iron.Program(NPU1Col1(), runtime, [iron.Worker(double, [data, full, done], tile)]), send


def test_a_design_of_flows_runs_and_prints(npu, tmp_path):
    program, _ = doubling()
    (printed := tmp_path / "aie.mlir").write_text(str(program.resolve_program()))
    assert text.print_module(text.parse_module(printed.read_text())).count("aie.dma_start(") == 2
    for kernel in (npu.kernel(program), npu.kernel(printed)):
        for x in (X, X + 5):
            assert np.array_equal(kernel(x), 2 * x.reshape(4, 4).T.ravel())


def test_a_hang_points_at_the_python_of_its_descriptor(npu):
    program, send = doubling(releases=False)
    with pytest.raises(at.DeadlockError) as caught:
        npu.kernel(program)(X)
    assert send._site.file == __file__
    assert f"for lock done to reach 1, and it is 0; nothing releases it\n    at {send._site}" in str(
        caught.value
    )


@pytest.mark.parametrize("keeps", [False, True])
def test_a_core_gets_a_packets_header_only_if_the_flow_keeps_it(npu, keeps):
    shim, tile, count = Tile(0, 0), Tile(0, 2), 16 + keeps
    results = iron.ObjectFifo(result := np.ndarray[(count,), np.dtype[np.int32]])

    def read(results):
        words = results.acquire(1)
        for i in range_(count):
            words[i] = _chains.get_stream(np.int32, np.int32(0))
        results.release(1)

    def sequence(x, y):
        aiex.npu_dma_memcpy_nd("in", 5, x, sizes=[1, 1, 1, 16], packet=(0, 7))
        results.cons().drain(y, wait=True)

    runtime, port = iron.Runtime(sequence, [VECTOR, result]), _chains.WireBundle.Core
    runtime.add_flow(iron.PacketFlow(7, shim, tile, dst_port=port, keep_pkt_header=keeps, shim_symbol="in"))
    program = iron.Program(NPU1Col1(), runtime, [iron.Worker(read, [results.prod()], tile)])
    assert npu.kernel(program)(X).numpy().tolist() == [7] * keeps + X.tolist()


def test_the_placer_lines_up_a_cascade(npu):
    source = """#include <aie_api/aie.hpp>
        extern "C" void head(int* x) { put_mcd(v16int32(aie::load_v<16>(x))); }
        extern "C" void step() { put_mcd(v16int32(aie::add(aie::vector<int, 16>(get_scd_v16int32()), 1))); }
        extern "C" void tail(int* y) { aie::store_v(y, aie::vector<int, 16>(get_scd_v16int32())); }"""
    head = iron.ExternalFunction("head", source_string=source, arg_types=[VECTOR])
    inward, outward = iron.ObjectFifo(VECTOR), iron.ObjectFifo(VECTOR)

    def end(fifo, kernel):
        kernel(fifo.acquire(1))
        fifo.release(1)

    def sequence(x, y):
        inward.prod().fill(x)
        outward.cons().drain(y, wait=True)

    workers = [
        iron.Worker(end, [inward.cons(), head]),
        *(iron.Worker(lambda step: step(), [head.sibling("step", [])]) for _ in range(3)),
        iron.Worker(end, [outward.prod(), head.sibling("tail", [VECTOR])]),
    ]
    for before, after in pairwise(workers):
        iron.CascadeFlow(before, after)
    program = iron.Program(NPU1Col2(), iron.Runtime(sequence, [VECTOR, VECTOR]), workers)
    assert np.array_equal(npu.kernel(program)(X), X + 3)
