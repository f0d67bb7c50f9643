"""Correct data-movement kernels: interleaving, semaphores, multicast, printing, and the cycles they take."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import metal

pytestmark = pytest.mark.filterwarnings("error")

CORE = (0, 0)
PAGES = 30
HELPERS = """
    #include "api/dataflow/dataflow_api.h"
    #include "api/dataflow/noc.h"
    #include "api/debug/dprint.h"
    #include "api/tensor/noc_traits.h"
    uint32_t arg(int index) { return get_arg_val<uint32_t>(index); }
    volatile tt_l1_ptr uint32_t* word(uint32_t address) { return (volatile tt_l1_ptr uint32_t*)address; }
    uint32_t launches = 0;"""
ACCESSORS = """
constexpr auto from_args = TensorAccessorArgs<0>();
const auto from = TensorAccessor(from_args, arg(0));
const auto to = TensorAccessor(TensorAccessorArgs<from_args.next_compile_time_args_offset()>(), arg(1));
const uint32_t pages = arg(2), scratch = get_write_ptr(0), size = from.get_aligned_page_size();
CASES"""

# Each copies every page of one buffer to another.
COPIES = {
    "pages": """for (uint32_t page = 0; page < pages; ++page) {
          noc_async_read_page(page, from, scratch); noc_async_read_barrier();
          noc_async_write_page(page, to, scratch); noc_async_writes_flushed();
        }""",
    "older_generators": """const InterleavedAddrGenFast<true> in = {
            .bank_base_address = arg(0), .page_size = size, .data_format = get_dataformat(0)};
        const InterleavedPow2AddrGen<true> out = {.bank_base_address = arg(1), .log_base_2_of_page_size = 11};
        for (uint32_t page = 0; page < pages; ++page) {
          noc_async_read_tile(page, in, scratch); noc_async_read_barrier();
          noc_async_write(scratch, get_noc_addr(page, out), size); noc_async_write_barrier();
        }""",
    "bank_by_bank": """for (uint32_t bank = 0; bank < NUM_DRAM_BANKS; ++bank) {
          const uint32_t held = (pages - bank + NUM_DRAM_BANKS - 1) / NUM_DRAM_BANKS;
          noc_async_read(get_noc_addr_from_bank_id<true>(bank, arg(0)), scratch, held * size);
          noc_async_read_barrier();
          for (uint32_t i = 0; i < held; ++i) {
            noc_async_write_page(i * NUM_DRAM_BANKS + bank, to, scratch + i * size);
          }
          noc_async_write_barrier();
        }""",
    "objects": """Noc noc; CircularBuffer cb(0);
        for (uint32_t page = 0; page < pages; ++page) {
          cb.reserve_back(1);
          noc.async_read(from, cb, size, {.page_id = page}, {.offset_bytes = 0}); noc.async_read_barrier();
          cb.push_back(1); cb.wait_front(1);
          noc.async_write(cb, to, size, {}, {.page_id = page}); noc.async_write_barrier();
          cb.pop_front(1);
        }""",
    "transaction_ids": """Noc noc; CoreLocalMem<uint32_t> halves[] = {scratch, scratch + size};
        constexpr auto tagged = NocOptions::TXN_ID;
        noc.async_read<tagged>(from, halves[0], size, {}, {}, {.trid = 0});
        for (const auto& page : to.pages(0, pages)) {
          const uint32_t now = page.page_id() % 2, next = page.page_id() + 1;
          if (next < pages) noc.async_read<tagged>(from, halves[1 - now], size, {next}, {},
              {.trid = 1 - now});
          noc.async_read_barrier<tagged>({.trid = now});
          noc.async_write(halves[now], page, size, {}, {}); noc.async_writes_flushed();
        }""",
    "by_pointer": """for (uint32_t page = 0; page < pages; ++page) {
          noc_async_read_one_packet_set_state(from.get_noc_addr(page), size);
          noc_async_read_one_packet_with_state(from.get_noc_addr(page), scratch); noc_async_read_barrier();
          for (uint32_t i = 0; i < size / 4; ++i) word(scratch + size)[i] = word(scratch)[i];
          noc_async_write_page(page, to, reinterpret_cast<uint32_t>(word(scratch + size)));
          noc_async_write_barrier();
        }""",
}
# Arguments from the fourth on: the first core's x and y, then the last one's, then this core's rank.
OTHERS = {
    "send": """for (uint32_t page = 0; page < pages; ++page) {
          noc_async_read_page(page, from, scratch + page % 2 * size); noc_async_read_barrier();
          noc_semaphore_wait(word(get_semaphore(0)), arg(7)); noc_semaphore_set(word(get_semaphore(0)), 0);
          const uint64_t all = get_noc_multicast_addr(arg(3), arg(4), arg(5), arg(6), 0);
          noc_async_write_multicast(scratch + page % 2 * size, all | scratch, size, arg(7));
          noc_semaphore_set(word(get_semaphore(1)), VALID);
          noc_semaphore_set_multicast(get_semaphore(1), all | get_semaphore(1), arg(7));
        }""",
    "receive": """Noc noc; Semaphore ready(0); volatile uint32_t* arrived = word(get_semaphore(1));
        for (uint32_t page = 0; page < pages; ++page) {
          *arrived = INVALID;
          ready.up(noc, arg(3), arg(4), 1);
          while (*arrived != VALID) {}
          noc_async_write_page(arg(7) * pages + page, to, scratch); noc_async_write_barrier();
        }""",
    "statics": """launches += 1 + get_absolute_logical_x();
        *word(scratch) = launches; noc_async_write_page(get_absolute_logical_x(), to, scratch);
        noc_async_write_barrier();""",
    "print": r"""DPRINT("{} {:#06x} {:.2f} {:>3} {{}}\n", -3, 255u, 0.5f, "ab");
        DPRINT << "core " << uint32_t(my_x[0]) << ' ' << HEX() << 255 << " " << BF16(0x3fc0) << ENDL();
        noc_async_read_page(0, from, scratch); noc_async_read_barrier();
        DPRINT << TSLICE(0, 0, SliceRange{0, 1, 1, 14, 18, 1}, TSLICE_INPUT_CB, TSLICE_WR_PTR);""",
    "produce": """for (uint32_t page = arg(3); page < arg(3) + pages; ++page) {
          cb_reserve_back(0, 1); noc_async_read_page(page, from, get_write_ptr(0));
          noc_async_read_barrier(); cb_push_back(0, 1);
        }""",
    "consume": """for (uint32_t page = arg(3); page < arg(3) + pages; ++page) {
          cb_wait_front(0, 1); noc_async_write_page(page, to, get_read_ptr(0));
          noc_async_write_barrier(); cb_pop_front(0, 1);
        }""",
}


@pytest.fixture(scope="module")
def add(cases):
    kernel = cases(COPIES | OTHERS, before=HELPERS, around=ACCESSORS + "\nnoc_async_write_barrier();")

    def add(role, name, source, target, args):
        """`args` maps each core to its arguments from the third on."""
        role(
            kernel.source,
            list(args),
            compile_args=[*source.accessor_args, *target.accessor_args],
            args={core: [source.address, target.address, *rest] for core, rest in args.items()},
            common_args=kernel.pick(name),
        )

    return add


@pytest.fixture
def values(rng):
    return rng.normal(size=PAGES * 1024).astype(bfloat16)


def program_on(cores, pages=4):
    program = metal.Program()
    program.circular_buffer(cores, 0, pages=pages, dtype=bfloat16)
    return program


def copied(device, add, name, source, target):
    program = program_on(CORE)
    add(program.reader, name, source, target, {CORE: [source.pages]})
    device.run(program)
    return target.numpy()


@pytest.mark.parametrize("name", COPIES)
def test_each_way_to_address_a_page(wormhole, add, values, name):
    got = copied(wormhole, add, name, wormhole.buffer(values), wormhole.empty(values.shape, bfloat16))
    np.testing.assert_array_equal(got, values)


def test_blackhole_interleaves_over_its_own_banks(blackhole, add, values):
    got = copied(
        blackhole, add, "bank_by_bank", blackhole.buffer(values), blackhole.empty(values.shape, bfloat16)
    )
    np.testing.assert_array_equal(got, values)


def test_l1_buffers_and_pages_that_need_padding(wormhole, add, values):
    source = wormhole.buffer(values[:7003], memory="l1", page_size=90)
    target = wormhole.empty(7003, bfloat16, memory="l1", page_size=90)
    assert source.accessor_args == [0, 96]
    np.testing.assert_array_equal(copied(wormhole, add, "pages", source, target), values[:7003])


def test_a_tile_is_four_faces(wormhole, add):
    matrix = np.arange(1024, dtype=np.uint16).reshape(32, 32)
    stored = copied(
        wormhole, add, "pages", wormhole.buffer(matrix, layout="tile"), wormhole.empty(1024, np.uint16)
    )
    row, column = np.indices((32, 32))
    np.testing.assert_array_equal(
        stored[256 * (row // 16 * 2 + column // 16) + 16 * (row % 16) + column % 16], matrix
    )


@pytest.mark.parametrize(("model", "seed"), [("wormhole", None), ("wormhole", 3), ("blackhole", 4)])
def test_the_multicast_handshake(add, values, model, seed):
    # On Blackhole this rectangle spans the columns in the middle that have no workers.
    cores = [(x, y) for x in range(5, 8) for y in range(2)]
    with at.device(f"tenstorrent:{model}", schedule_seed=seed) as device:
        source, target = device.buffer(values), device.empty((5, values.size), bfloat16)
        corners = [PAGES, *device.noc_coords(cores[0]), *device.noc_coords(cores[-1])]
        program = program_on(cores)
        assert [program.semaphore(cores), program.semaphore(cores)] == [0, 1]
        add(program.reader, "send", source, target, {cores[0]: [*corners, 5]})
        add(
            program.reader,
            "receive",
            source,
            target,
            {core: [*corners, n] for n, core in enumerate(cores[1:])},
        )
        device.run(program)
    np.testing.assert_array_equal(target.numpy(), np.tile(values, (5, 1)))


def test_each_core_and_each_launch_has_fresh_statics(wormhole, add):
    counts = wormhole.empty((3, 512), np.uint32, page_size=2048)
    cores = [(x, 0) for x in range(3)]
    program = program_on(cores)
    add(program.reader, "statics", counts, counts, {core: [0] for core in cores})
    for _ in range(2):
        wormhole.run(program)
        assert list(counts.numpy()[:, 0]) == [1, 2, 3]


def test_dprint_in_both_styles(wormhole, add, capsys):
    tile = wormhole.buffer(np.tile(np.arange(32), (32, 1)).astype(bfloat16), layout="tile")
    copied(wormhole, add, "print", tile, tile)
    assert capsys.readouterr().out.splitlines() == [
        "(0, 0) reader: -3 0x00ff 0.50  ab {}",
        "(0, 0) reader: core 18 ff 1.5",
        "(0, 0) reader: 14 15 16 17",
    ]


@pytest.fixture(scope="module")
def timed_copy(wormhole, add):
    def run(cores, depth, pages=2048):
        source, target = (wormhole.buffer(np.zeros(pages * 1024, bfloat16)) for _ in range(2))
        share = pages // cores
        args = {(n % 8, n // 8): [share, n * share] for n in range(cores)}
        program = program_on(list(args), depth)
        add(program.reader, "produce", source, target, args)
        add(program.writer, "consume", source, target, args)
        return wormhole.run(program)

    return run


def test_double_buffering_beats_single(timed_copy):
    single, double = timed_copy(1, depth=1), timed_copy(1, depth=2)
    assert single.modelled
    assert double.cycles < 0.6 * single.cycles
    assert (single.channels["cb0"].depth, double.channels["cb0"].depth) == (1, 2)


def test_cores_help_until_bandwidth_runs_out(timed_copy):
    cycles = {cores: timed_copy(cores, depth=2).cycles for cores in (1, 8, 32, 64)}
    measured = 2 * 2048 * 2048 / 201  # bytes a cycle, when a Wormhole's 64 cores copy a page at a time
    assert cycles[8] < cycles[1] / 7
    assert cycles[64] == pytest.approx(measured, rel=0.1)
    assert cycles[64] > 0.75 * cycles[32]  # the further rows of cores bring links, but no banks


def test_a_report_is_the_same_every_time(timed_copy):
    first, second = (timed_copy(16, depth=2) for _ in range(2))
    assert (first.cycles, first.actors, first.channels) == (second.cycles, second.actors, second.channels)


@pytest.mark.parametrize(("model", "measured"), [("wormhole", 184), ("blackhole", 260)])
def test_native_vecadd_reaches_the_rate_at_which_a_card_reads_interleaved_pages(request, model, measured):
    device = request.getfixturevalue(model)
    x = device.buffer(np.ones(1 << 22, bfloat16))
    report = device.kernel("vecadd").profile(x, x)
    assert measured < report.link.nbytes / report.cycles < report.link.bytes_per_cycle
