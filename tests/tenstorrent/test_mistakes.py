"""Mistakes that a card lets pass: unwritten values, races, wrong pointers and wrong accessors."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import metal

pytestmark = pytest.mark.filterwarnings("error")

CORE, PEER = (0, 0), (1, 0)
PAGES = 16
X = (np.arange(PAGES * 1024) % 199).astype(bfloat16)
HELPERS = """
    #include <cstring>
    uint32_t arg(int index) { return get_arg_val<uint32_t>(index); }
    volatile uint32_t* word(uint32_t address) { return reinterpret_cast<volatile uint32_t*>(address); }
    #define PAGES for (uint32_t page = 0; page < 16; ++page)
    #define READ(...) PAGES { cb_reserve_back(0, 1); __VA_ARGS__; \\
      noc_async_read_barrier(); cb_push_back(0, 1); }
    #define WRITE(...) PAGES { cb_wait_front(16, 1); __VA_ARGS__; \\
      noc_async_write_barrier(); cb_pop_front(16, 1); }
    #define FETCH(page, to) noc_async_read_page(page, x, to); noc_async_read_barrier();
    #define SEND(page, from) noc_async_write_page(page, y, from);
    #define SIGNAL noc_semaphore_inc(peer(get_semaphore(0)), 1); noc_async_full_barrier();
    #define AWAIT noc_semaphore_wait(word(get_semaphore(0)), 1);"""
AROUND = """const InterleavedAddrGen<true> x{arg(0), 2048}, y{arg(1), 2048};
const uint32_t scratch = get_write_ptr(2);
const auto peer = [](uint32_t address) { return get_noc_addr(37 - my_x[0], my_y[0], address); };
CASES"""
MOVERS = {
    "nothing": "",
    "read": "READ(noc_async_read_page(page, x, get_write_ptr(0)))",
    "write": "WRITE(SEND(page, get_read_ptr(16)))  // here",
    "read_nothing": "READ()",
    "read_half": "READ(noc_async_read(x.get_noc_addr(page), get_write_ptr(0), 1024))",
    "write_half": "WRITE(noc_async_write(get_read_ptr(16), y.get_noc_addr(page), 1024))",
    "read_the_result": "READ(noc_async_read_page(page, y, get_write_ptr(0)))",
    "write_nothing": "WRITE()  // here",
    "write_too_much": "WRITE(noc_async_write(get_read_ptr(16) + 1024, y.get_noc_addr(page), 2048))  // here",
    "read_to_the_front": "READ(noc_async_read_page(page, x, get_read_ptr(0)))  // here",
    "write_from_the_back": "WRITE(SEND(page, get_write_ptr(16)))  // here",
    "small_pages": "noc_async_read_page(1, InterleavedAddrGen<true>{arg(0), 1024}, scratch);  // here",
    "other_memory": "noc_async_read_page(1, InterleavedAddrGen<false>{arg(0), 2048}, scratch);  // here",
    "fetch_page_one": "FETCH(1, scratch)  // here",
    "count_without_zeroing": """for (int i = 0; i < 512; ++i) word(scratch)[i] = word(scratch)[i] + 1;
        SEND(0, scratch) noc_async_write_barrier();  // here""",
    "copy_scratch": """memcpy((void*)(scratch + 2048), (void*)scratch, 2048);
        SEND(0, scratch + 2048) noc_async_write_barrier();  // here""",
    "store": "*word(scratch) = 1;  // here",
    "store_too": "*word(scratch) = 2;  // here",
    "fill_then_flag": "FETCH(0, scratch) word(scratch)[512] = 7;",
    "poll_then_send": "while (word(scratch)[512] != 7) {} SEND(0, scratch) noc_async_write_barrier();",
    "give": "FETCH(0, scratch) noc_async_write(scratch, peer(scratch), 2048); SIGNAL  // here",
    "take": "AWAIT SEND(0, scratch) noc_async_write_barrier();",
    "take_early": "FETCH(1, scratch) AWAIT  // here",
    "send_first": "FETCH(0, scratch) SEND(0, scratch) noc_async_write_barrier();  // here",
    "send_second": "FETCH(1, scratch) SEND(0, scratch) noc_async_write_barrier();  // here",
    "send_and_signal": "FETCH(0, scratch) SEND(0, scratch) SIGNAL  // here",
    "send_wait_and_signal": "FETCH(0, scratch) SEND(0, scratch) noc_async_write_barrier(); SIGNAL",
    "read_back": "AWAIT noc_async_read_page(0, y, scratch); noc_async_read_barrier();  // here",
    "clear": "noc_semaphore_set(word(get_semaphore(0)), 0);",
    "signal": "SIGNAL",
    "late_store": """for (int i = 0; i < 20000; ++i) word(scratch)[1 + i % 512] = i;
        *word(scratch) = 1;""",
    "allocate": "*word(scratch) = reinterpret_cast<uintptr_t>(new int[arg(0)]);  // here",
    "zones": """{ DeviceZoneScopedN("fetch"); FETCH(0, scratch) } DeviceTimestampedData("done", 1);""",
}
COMPUTE = {
    "copy": "copy_tile(0, 0, 0);",
    "copy_elsewhere": "copy_tile(0, 0, 1);",
    "add_another_tile": "copy_tile(0, 0, 0); add_binary_tile_init();\nadd_binary_tile(0, 2, 0);  // here",
    "fill": "copy_tile(0, 0, 0); fill_tile_init(); fill_tile(0, 3);",
}
LOOP = """init_sfpu(0, 16);
for (int page = 0; page < 16; ++page) {
  cb_wait_front(0, 1); tile_regs_acquire();
  CASES
  tile_regs_commit(); cb_pop_front(0, 1); cb_reserve_back(16, 1);
  tile_regs_wait(); pack_tile(0, 16); tile_regs_release(); cb_push_back(16, 1);
}"""


@pytest.fixture(scope="module")
def movers(cases):
    return cases(MOVERS, before=HELPERS, around=AROUND)


@pytest.fixture(scope="module")
def computes(cases):
    return cases(COMPUTE, around=LOOP)


@pytest.fixture(scope="module")
def run(wormhole, movers, computes):
    def run(reader, writer="nothing", compute=None, *, apart=False, device=wormhole, **options):
        x, y = device.buffer(X.reshape(PAGES, -1), **options), device.empty(X.shape, bfloat16)
        program = metal.Program()
        for index in (0, 2, 16):
            program.circular_buffer([CORE, PEER], index, pages=2, dtype=bfloat16)
        program.semaphore([CORE, PEER])
        for add, name, core in (
            (program.reader, reader, CORE),
            (program.writer, writer, PEER if apart else CORE),
        ):
            add(movers.source, core, args=[x.address, y.address], common_args=movers.pick(name))
        if compute:
            program.compute(computes.source, CORE, common_args=computes.pick(compute))
        return device.run(program), y.numpy()

    return run


@pytest.fixture(scope="module", params=[None, 1, 2])
def shuffled(request):
    with at.device("tenstorrent", schedule_seed=request.param) as device:
        yield device


@pytest.mark.parametrize(
    ("kernels", "message"),
    [
        (("read_nothing", "write", "copy"), r"garbage .* from cb0 at \(0, 0\), .* read it at compute.cpp:8"),
        (("read", "write", "copy_elsewhere"), "garbage .* from Dst tile 0, .* at compute.cpp:2[0-9]"),
        (("read", "write", "add_another_tile"), "garbage .* from Dst tile 2"),
        (("nothing", "count_without_zeroing"), r"garbage .* from cb2 .* at writer.cpp:\d+"),
        (("nothing", "copy_scratch"), "garbage .* from cb2"),
        (("read", "write_nothing", "copy"), "pops the pages of cb16 without reading any"),
        (("read", "write_too_much", "copy"), "page 1 of cb16, .*call cb_wait_front first"),
        (("read", "write_from_the_back", "copy"), "the write pointer of cb16 for reading.*call get_read_ptr"),
        (("nothing", "small_pages"), "page size of 1024 bytes on the buffer .* whose pages have 2048"),
        (("nothing", "other_memory"), "an accessor for L1 on the buffer .* which is in DRAM"),
        (("nothing", "allocate"), "allocates from the heap"),
    ],
    ids=lambda each: "+".join(each) if isinstance(each, tuple) else "",
)
def test_a_mistake_is_named_with_its_line(run, movers, kernels, message):
    with pytest.raises(at.KernelFault, match=message) as caught:
        run(*kernels)
    assert str(caught.value).endswith(f".cpp:{movers.marked_line(kernels[1])}")


def test_the_read_pointer_is_not_for_writing(run, movers, shuffled):
    line = movers.marked_line("read_to_the_front")
    with pytest.raises(at.KernelFault, match=f"(?s)the read pointer of cb0 for writing.*reader.cpp:{line}$"):
        run("read_to_the_front", "write", "copy", device=shuffled)


def test_an_interleaved_accessor_does_not_fit_shards(run):
    with pytest.raises(at.KernelFault, match="an interleaved accessor .* whose layout is sharded"):
        run("fetch_page_one", shards=metal.Shards([(0, 0), (1, 0)], (8, 1024)))


def test_garbage_that_reaches_no_result_is_no_mistake(run):
    assert (run("read_nothing", "write", "fill")[1] == 3).all()
    halves = run("read_half", "write_half", "copy")[1].reshape(-1, 2, 512)
    np.testing.assert_array_equal(halves[:, 0], X.reshape(-1, 2, 512)[:, 0])


def test_an_input_that_the_host_never_wrote(run):
    with pytest.warns(RuntimeWarning, match="an input is missing: the DRAM buffer .* when reader .* read it"):
        run("read_the_result", "write", "copy")


def test_garbage_in_part_of_a_page_may_be_padding(run):
    with pytest.warns(RuntimeWarning, match="some garbage .* safe only in padding: it comes from cb0"):
        run("read_half", "write", "copy")


@pytest.mark.parametrize(
    ("reader", "writer", "apart", "memory"),
    [
        ("store", "store_too", False, r"cb2 at \(0, 0\)"),
        ("give", "take_early", True, r"cb2 at \(1, 0\)"),
        ("send_first", "send_second", True, "the DRAM buffer"),
        ("send_and_signal", "read_back", True, "the DRAM buffer"),
    ],
)
def test_a_race_names_both_lines_under_any_schedule(run, movers, shuffled, reader, writer, apart, memory):
    with pytest.raises(at.KernelFault, match=f"races: .* of {memory}") as caught:
        run(reader, writer, apart=apart, device=shuffled)
    for role, name in ("reader", reader), ("writer", writer):
        assert f"{role}.cpp:{movers.marked_line(name)}" in str(caught.value)


def test_a_semaphore_and_a_barrier_give_order(run, shuffled):
    for kernels in ("give", "take"), ("send_wait_and_signal", "read_back"):
        np.testing.assert_array_equal(run(*kernels, apart=True, device=shuffled)[1][:1024], X[:1024])


def test_two_writes_of_the_same_bytes_only_warn(run):
    with pytest.warns(RuntimeWarning, match="a race: .*'s NoC .* the DRAM buffer"):
        np.testing.assert_array_equal(run("send_first", "send_first", apart=True)[1][:1024], X[:1024])


def test_clearing_a_semaphore_may_lose_a_signal(run, shuffled):
    with pytest.warns(RuntimeWarning, match=r"a race: .* semaphore 0 at \(0, 0\)"):
        run("clear", "signal", apart=True, device=shuffled)


def test_polling_a_flag_gives_order(run):
    np.testing.assert_array_equal(run("poll_then_send", "fill_then_flag")[1][:1024], X[:1024])


def test_all_checks_go_on_to_the_end_of_a_long_launch(run):
    run("late_store", "store_too")
    with at.device("tenstorrent", check="all") as device, pytest.raises(at.KernelFault, match="races"):
        run("late_store", "store_too", device=device)


def test_the_compilers_warning_and_a_missing_return(wormhole):
    program = metal.Program()
    source = """uint32_t half(uint32_t n) { if (n > 1) return n / 2; }
        void kernel_main() { riscv_wait(half(get_arg_val<int>(0))); }"""
    program.reader(source, CORE, args=[1])
    with (
        pytest.warns(RuntimeWarning, match="reader.cpp:1: .*non-void"),
        pytest.raises(at.KernelFault, match="(?s)falls off the end.*reader.cpp:1"),
    ):
        wormhole.run(program)


def test_a_report_has_zones_waits_and_memory(run):
    report, _ = run("zones")
    reader = report.actors["reader"]
    zone, event = reader.timeline.marks
    assert (zone.name, event.name, event.end) == ("fetch", "done", None)
    assert zone.end - zone.start > reader.waits["read barrier"] > 0
    assert (
        report.memory[CORE].items() >= {"firmware": 105_824, "cb0": 4096, "cb2": 4096, "cb16": 4096}.items()
    )
