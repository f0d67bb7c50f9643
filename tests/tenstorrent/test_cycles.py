"""The cycle model: what it charges for, and that no schedule changes it."""

import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import metal

pytestmark = pytest.mark.filterwarnings("error")

HELPERS = """
    #include "api/dataflow/dataflow_api.h"
    uint32_t arg(int index) { return get_arg_val<uint32_t>(index); }
    volatile uint32_t* word(uint32_t address) { return (volatile uint32_t*)address; }
    uint64_t at(uint32_t core, uint32_t address) { return get_noc_addr(18 + core, 18, address); }"""
AROUND = """const uint32_t me = arg(0), count = arg(1), scratch = get_write_ptr(0), signal = get_semaphore(0);
const uint32_t dram = get_common_arg_val<uint32_t>(1), flag = get_common_arg_val<uint32_t>(2);
const InterleavedAddrGen<true> pages{dram, 2048};
CASES
noc_async_full_barrier();"""
LATE = 20_000

# In each, core 0 waits for something that happens after LATE cycles.
WAITS = {
    "semaphore": f"""if (me == 0) noc_semaphore_wait_min(word(signal), 2);
        else {{ riscv_wait(me * {LATE // 2}); noc_semaphore_inc(at(0, signal), 1); }}""",
    "polled_semaphore": f"""if (me == 0) while (*word(signal) == 0) {{}}
        if (me == 1) {{ riscv_wait({LATE}); noc_semaphore_inc(at(0, signal), 1); }}""",
    "polled_word": f"""if (me == 0) while (*word(flag) == 0) {{}}
        if (me == 1) {{ riscv_wait({LATE}); noc_inline_dw_write(at(0, flag), 1); }}""",
    "word_of_a_peer": f"""if (me == 0) do {{
          noc_async_read(at(1, flag), scratch, 16); noc_async_read_barrier();
        }} while (*word(scratch) == 0);
        if (me == 1) {{ riscv_wait({LATE}); *word(flag) = 1; }}""",
    "word_of_its_own_core": f"""if (me == 0) while (*word(flag) == 0) {{}}
        if (me == 64) {{ riscv_wait({LATE}); *word(flag) = 1; }}""",
    "word_in_dram": f"""if (me == 0) do {{
          noc_async_read(pages.get_noc_addr(0), scratch, 32); noc_async_read_barrier();
        }} while (*word(scratch) == 0);
        if (me == 1) {{
          riscv_wait({LATE}); *word(flag) = 1; noc_async_write(flag, pages.get_noc_addr(0), 32);
        }}""",
    "pages": f"""if (me == 0) {{ while (!cb_pages_available_at_front(1, 1)) {{}} cb_pop_front(1, 1); }}
        if (me == 64) {{ riscv_wait({LATE}); cb_reserve_back(1, 1); cb_push_back(1, 1); }}""",
}
WORK = {
    "interleaved": "for (uint32_t n = 0; n < count; ++n) noc_async_read_page((me + n) % 12, pages, scratch);",
    "one_bank": "for (uint32_t n = 0; n < count; ++n) noc_async_read_page(0, pages, scratch);",
    "short_runs": """for (uint32_t n = 0; n < count; ++n)
          noc_async_read(pages.get_noc_addr(n % 12), scratch, 64);""",
    "multicasts": """const uint64_t square = get_noc_multicast_addr(18, 18, 22, 22, flag);
        for (uint32_t n = 0; n < count; ++n)
          noc_async_write_multicast(flag, square, 64, 24, arg(2) && n + 1 < count);""",
    "divisions": """uint32_t x = me;
        for (uint32_t n = 1; n <= count; ++n) x += count / n;
        *word(flag) = x;""",
    "sums": """uint32_t x = me;
        for (uint32_t n = 1; n <= count; ++n) x += n;
        *word(flag) = x;""",
}


@pytest.fixture(scope="module")
def run(cases):
    kernel = cases(WAITS | WORK, before=HELPERS, around=AROUND)

    def run(device, name, cores=1, count=0, option=0):
        """The readers are numbered from 0. In a wait, core 0 also has a writer, which is number 64."""
        places = [(n % 8, n // 8) for n in range(cores)]
        dram = device.buffer(np.zeros(12 * 512, np.uint32), page_size=2048)
        flags = device.buffer(np.zeros(64 * 16, np.uint32), memory="l1", page_size=64)
        program = metal.Program()
        for index in (0, 1):
            program.circular_buffer(places, index, pages=1, dtype=bfloat16)
        program.semaphore(places)
        common = [*kernel.pick(name), dram.address, flags.address]
        args = {core: [n, count, option] for n, core in enumerate(places)}
        program.reader(kernel.source, places, common_args=common, args=args)
        if name in ("word_of_its_own_core", "pages"):
            program.writer(kernel.source, places[0], common_args=common, args=[64, 0, 0])
        return device.run(program)

    return run


@pytest.fixture(scope="module")
def shuffled():
    with at.device("tenstorrent", schedule_seed=1) as one, at.device("tenstorrent", schedule_seed=2) as two:
        yield one, two


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_ends_just_after_its_cause_under_every_schedule(wormhole, shuffled, run, name):
    if name in ("word_of_a_peer", "word_in_dram"):  # the checks take no copy of a flag for the flag
        warnings.filterwarnings("ignore", "a race")
    report, *others = (run(device, name, cores=4) for device in (wormhole, *shuffled))
    waiter = next(
        actor for label, actor in report.actors.items() if "reader" in label and actor.tile == (0, 0)
    )
    assert LATE < waiter.busy + waiter.stalled < LATE + 800
    assert all(other.actors == report.actors for other in others)


def test_contention_is_the_same_under_every_schedule(wormhole, shuffled, run):
    report, *others = (run(device, "interleaved", cores=64, count=16) for device in (wormhole, *shuffled))
    assert all(other.actors == report.actors for other in others)


def test_a_native_kernel_is_the_same_under_every_schedule(wormhole, shuffled):
    x = np.ones(1 << 18, bfloat16)
    report, *others = (device.kernel("vecadd").profile(x, x) for device in (wormhole, *shuffled))
    assert all(other.actors == report.actors for other in others)


@pytest.mark.parametrize(
    ("name", "cores", "count", "option", "measured"),
    [
        ("interleaved", 1, 1, 0, 467),
        ("interleaved", 1, 64, 0, 4610),
        ("short_runs", 1, 64, 0, 2783),
        ("interleaved", 64, 64, 0, 45601),
        ("one_bank", 1, 64, 0, 6267),
        ("multicasts", 1, 64, 0, 11945),
        ("multicasts", 1, 64, 1, 1955),
    ],
)
def test_transfers_take_what_tenstorrent_measured(wormhole, run, name, cores, count, option, measured):
    """The figures are from tt-low-level-documentation."""
    assert run(wormhole, name, cores, count, option).cycles == pytest.approx(measured, rel=0.15)


def test_scalar_work_takes_time(wormhole, run):
    sums, divisions = (run(wormhole, name, count=100_000) for name in ("sums", "divisions"))
    assert 200_000 < sums.cycles < 500_000
    assert 6 * 100_000 < divisions.cycles - sums.cycles < 33 * 100_000
    assert not divisions.notes


def test_a_report_names_the_work_that_it_cannot_see(wormhole):
    program = metal.Program()
    program.reader("void kernel_main() { volatile float x = 1; x = x * 3; }", (0, 0))
    assert "floats of reader.cpp" in wormhole.run(program).notes[0]


BLOCK = """
#include "api/compute/common.h"
#include "api/compute/matmul.h"
void kernel_main() {
  compute_kernel_hw_startup(0, 0, 0);
  matmul_block_init(0, 0, false, 4, 2, 1);
  tile_regs_acquire();
  for (uint32_t round = 0; round < 50; ++round) {
    if (get_arg_val<uint32_t>(0)) matmul_block(0, 0, 0, 0, 0, false, 4, 2, 1);
    else for (uint32_t tile = 0; tile < 8; ++tile) matmul_tiles(0, 0, 0, 0, tile);
  }
  tile_regs_commit(); tile_regs_wait(); tile_regs_release();
}"""


def test_a_product_is_bound_by_its_fidelity_or_by_unpacking(wormhole):
    x = wormhole.buffer(
        np.ones((32, 128), bfloat16), layout="tile", memory="l1", shards=metal.Shards((0, 0), (32, 128))
    )

    def a_tile(fidelity, in_blocks):
        program = metal.Program()
        program.circular_buffer((0, 0), 0, pages=4, dtype=bfloat16, on=x)
        program.compute(BLOCK, (0, 0), fidelity=fidelity, args=[in_blocks])
        report = wormhole.run(program)
        assert report.predicted["on the chip"] == report.cycles / 1e9 < report.predicted_seconds
        return report.arithmetic_cycles // 400, report.cycles // 400

    assert a_tile("HiFi4", 1) == (64, 64)
    assert a_tile("HiFi2", 1) == (32, 42)
    assert a_tile("HiFi2", 0) == (32, 68)
