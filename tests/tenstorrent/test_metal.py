"""The host's side: devices, buffers, programs, and what they refuse."""

import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import TenstorrentDevice, metal

CORE = (0, 0)
EMPTY = "void kernel_main() {}"
STORE = """
void kernel_main() {
  *reinterpret_cast<uint32_t*>(get_write_ptr(0)) = VALUE;
  noc_async_write(get_write_ptr(0), get_noc_addr_from_bank_id<true>(0, get_arg_val<uint32_t>(0)), 4);
  noc_async_write_barrier();
}"""


def storing(word, kernel, **options):
    program = metal.Program()
    program.circular_buffer(CORE, 0, pages=1, dtype=np.uint32)
    program.writer(kernel, CORE, args=[word.address], **options)
    return program


@pytest.mark.parametrize(
    ("model", "grid", "first", "last", "l1", "banks", "dram_base"),
    [
        ("wormhole", (8, 8), (18, 18), (25, 25), 1_499_136, 12, 0x100040),
        ("blackhole", (13, 10), (1, 2), (15, 11), 1_572_864, 8, 0x100080),
    ],
)
def test_the_chips(model, grid, first, last, l1, banks, dram_base):
    with at.device(f"tenstorrent:{model}") as device:
        assert isinstance(device, TenstorrentDevice)
        assert device.grid == grid
        with pytest.raises(ValueError, match="outside the .* compute grid"):
            device.noc_coords(grid)
        assert (device.noc_coords(CORE), device.noc_coords((grid[0] - 1, grid[1] - 1))) == (first, last)
        assert [tile.memory for tile in device.tiles if tile.kind is at.TileKind.COMPUTE] == [l1] * grid[
            0
        ] * grid[1]
        assert sum(tile.kind is at.TileKind.MEMORY for tile in device.tiles) == banks
        buffer = device.empty(1024, bfloat16)
        assert (buffer.address, buffer.accessor_args) == (dram_base, [2, 2048])


def test_addresses_are_reused_and_gaps_are_joined():
    with at.device("tenstorrent") as device:
        buffers = [device.empty(13 * 1024, bfloat16) for _ in range(4)]
        first = int(buffers[0].address)
        assert [buffer.address - first for buffer in buffers] == [0, 4096, 8192, 12288]
        del buffers[2], buffers[0], buffers[0]
        gc.collect()
        assert device.empty(6 * 12 * 1024, bfloat16).address == first
        assert device.empty(1024, bfloat16, memory="l1").address == 1_499_136 - 2048


@pytest.mark.parametrize("shape", [(), (0,), (5,), (32, 64), (3, 33, 70), (2, 0, 7)])
@pytest.mark.parametrize("dtype", [bfloat16, np.int32, np.uint8])
def test_the_tile_layout_keeps_any_array(wormhole, rng, shape, dtype):
    array = np.array(rng.integers(100, size=shape[::-1]), dtype).T
    buffer = wormhole.buffer(array, layout="tile")
    np.testing.assert_array_equal(buffer.numpy(), array, strict=True)
    copy = pickle.loads(pickle.dumps(buffer))
    assert copy.pages == buffer.pages
    np.testing.assert_array_equal(copy, array)


def test_native_kernels_take_tiled_and_l1_buffers(wormhole):
    x = np.arange(40 * 50).reshape(40, 50).astype(bfloat16)
    tiled = wormhole.buffer(x, layout="tile")
    wormhole.kernel("vecadd")(tiled, wormhole.buffer(x, memory="l1", page_size=64), out=tiled)
    np.testing.assert_array_equal(tiled.numpy(), x + x)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"memory": "l1_sharded"},
            ValueError,
            "memory must be 'dram' or 'l1', .* for a sharded buffer, pass shards=",
        ),
        ({"layout": "faces"}, ValueError, "layout must be 'row_major' or 'tile', got 'faces'"),
        ({"page_size": 3}, ValueError, "page_size is in bytes, so must be a multiple of 2, got 3"),
        ({"page_size": 0}, ValueError, "page_size must be at least 1"),
        ({"shard_spec": 1}, TypeError, "takes no option shard_spec="),
        (
            {"memory": "l1", "page_size": 1 << 21},
            at.ResourceError,
            "2,097,152 bytes in each of 64 banks.* smaller pages",
        ),
    ],
)
def test_bad_buffers(wormhole, options, error, message):
    with pytest.raises(error, match=message):
        wormhole.empty(1024, bfloat16, **options)


def twice(call):
    return lambda program: [call(program) for _ in range(2)]


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (
            lambda p: p.reader(EMPTY, (8, 0)),
            at.ResourceError,
            r"core \(8, 0\) is outside the 8 x 8 .*test_metal.py:\d+",
        ),
        (lambda p: p.reader(EMPTY, []), ValueError, "the list of cores is empty"),
        (lambda p: p.reader(EMPTY, [CORE, CORE]), ValueError, r"core \(0, 0\) is listed twice"),
        (lambda p: p.reader(EMPTY, 3), TypeError, r"cores must be an \(x, y\) of integers"),
        (lambda p: p.reader("read.cpp", CORE), TypeError, r"to name a file, pass Path\('read.cpp'\)"),
        (lambda p: p.reader(Path("absent.cpp"), CORE), at.CompileError, "cannot read absent.cpp"),
        (
            lambda p: p.reader(EMPTY, CORE, args=[0.5]),
            TypeError,
            "args must hold integers, got 0.5; pass a float's bits",
        ),
        (lambda p: p.reader(EMPTY, CORE, args=[1 << 32]), ValueError, "args must hold 32-bit integers"),
        (lambda p: p.reader(EMPTY, CORE, args={(1, 1): []}), ValueError, "not one of the kernel's cores"),
        (
            lambda p: p.reader(EMPTY, CORE, args=range(4095)),
            at.ResourceError,
            "at most 4094 run-time arguments",
        ),
        (lambda p: p.reader(EMPTY, CORE, defines={"A": "1\n#error"}), ValueError, "must be one line"),
        (lambda p: p.reader(EMPTY, CORE, named_args={'a"': 1}), ValueError, r"must be C\+\+ identifiers"),
        (lambda p: p.reader(EMPTY, CORE, fp32_dst=True), TypeError, "there is no option 'fp32_dst'"),
        (lambda p: p.compute(EMPTY, CORE, fidelity="HiFi5"), ValueError, "fidelity must be one of LoFi"),
        (twice(lambda p: p.reader(EMPTY, CORE)), ValueError, "already has a reader on processor 1"),
        (twice(lambda p: p.compute(EMPTY, CORE)), ValueError, "a core runs only one"),
        (
            lambda p: [p.reader(EMPTY, CORE), p.writer(EMPTY, CORE, noc=0)],
            ValueError,
            "two kernels that share a NoC",
        ),
        (
            twice(lambda p: p.circular_buffer(CORE, 0, pages=1, dtype=bfloat16)),
            ValueError,
            "already has index 0",
        ),
        (
            lambda p: p.circular_buffer(CORE, 32, pages=1, dtype=bfloat16),
            at.ResourceError,
            "at most 31, got 32",
        ),
        (
            lambda p: p.circular_buffer(CORE, 0, pages=0, dtype=bfloat16),
            ValueError,
            "pages must be at least 1",
        ),
        (
            lambda p: p.circular_buffer(CORE, 0, pages=1, dtype=float),
            TypeError,
            "must be one of bfloat16, .* got float64",
        ),
        (lambda p: [p.semaphore(CORE) for _ in range(17)], at.ResourceError, "a core has 16 semaphores"),
        (lambda p: None, ValueError, "the program has no kernels"),
        (
            lambda p: [p.reader(EMPTY, CORE), p.circular_buffer((1, 0), 3, pages=1, dtype=bfloat16)],
            ValueError,
            r"no core that has cb3 runs a kernel.*test_metal.py:\d+",
        ),
        (
            lambda p: p.circular_buffer(CORE, 0, pages=65_536, page_size=16, dtype=np.uint8),
            at.ResourceError,
            "at most 65,535, got 65,536",
        ),
    ],
)
def test_bad_programs(wormhole, build, error, message):
    program = metal.Program()
    with pytest.raises(error, match=message):
        build(program)
        wormhole.run(program)


def test_circular_buffers_may_not_reach_an_l1_buffer(wormhole):
    held = wormhole.empty(1 << 19, bfloat16, memory="l1", page_size=1 << 20)
    program = metal.Program()
    program.circular_buffer(CORE, 0, pages=200, dtype=bfloat16)
    program.reader(EMPTY, CORE)
    with pytest.raises(
        at.ResourceError, match=f"have {held.address - 105_824:,} left by the firmware and L1 buffers"
    ):
        wormhole.run(program)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "void kernel_main() { ema_init(); }",
            "uses ema_init, which is neither its own nor in the simulator's subset",
        ),
        ('#include "api/socket_api.h"\n', "uses api/socket_api.h, which is neither"),
        ('#include "tt_metal/fabric/hw/inc/tt_fabric_api.h"', "uses the fabric or Ethernet"),
        (
            "void kernel_main() { TTI_SFPNOP; }",
            "uses TTI_SFPNOP, but the simulator has few raw Tensix instructions",
        ),
        ("void kernel_main() { get_compile_time_arg_val(0); }", "past the end of compile_args"),
        ("void main_kernel() {}", r"has no entry point; define `void kernel_main\(\)`"),
        (
            "void helper(); void kernel_main() { helper(); }",
            "uses `helper`, which is declared but not defined",
        ),
    ],
)
def test_what_the_simulator_lacks_is_named(wormhole, source, message):
    program = metal.Program()
    program.compute(source, CORE)
    with pytest.raises(at.CompileError, match=message):
        wormhole.run(program)


def test_files_as_people_save_them_and_edits_to_their_headers(wormhole, tmp_path):
    folder = tmp_path / 'noyaux "prêts"'
    folder.mkdir()
    (folder / "store.CPP").write_bytes(('\ufeff#include "value.h"' + STORE).replace("\n", "\r\n").encode())
    word = wormhole.empty(1, np.uint32)
    for value in (1, 2):
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        wormhole.run(storing(word, folder / "store.CPP"))
        assert word.numpy() == [value]


def test_a_program_follows_edits_to_its_kernel_and_outlives_the_file(wormhole, tmp_path):
    word, path = wormhole.empty(1, np.uint32), tmp_path / "store.cpp"
    path.write_text("#define VALUE 1" + STORE)
    program = storing(word, path)
    kernel = wormhole.kernel(program)
    kernel()
    assert word.numpy() == [1]
    for value, run in [(2, kernel), (1, kernel), (2, lambda: wormhole.run(program))]:
        path.write_text(f"#define VALUE {value}" + STORE)
        run()
        assert word.numpy() == [value]
    path.unlink()
    kernel()
    assert word.numpy() == [1]


def test_defines_named_arguments_and_the_standard_library(wormhole):
    word = wormhole.empty(1, np.uint32)
    value = 'std::max(get_named_compile_time_arg_val("width"), get_compile_time_arg_val(0))'
    wormhole.run(storing(word, STORE, defines={"VALUE": value}, named_args={"width": -2}, compile_args=[5]))
    assert word.numpy() == [2**32 - 2]


def test_a_header_may_lean_on_the_standard_library_too(wormhole, tmp_path):
    (tmp_path / "value.h").write_text("constexpr uint32_t VALUE = std::get<1>(std::array{3u, 4u});\n")
    word = wormhole.empty(1, np.uint32)
    wormhole.run(storing(word, '#include "value.h"' + STORE, include_dirs=[tmp_path]))
    assert word.numpy() == [4]


def test_a_program_is_a_kernel_with_no_inputs(wormhole):
    word = wormhole.empty(1, np.uint32)
    program = storing(word, STORE)
    kernel = wormhole.kernel(program, postprocess=lambda name, text: text.replace("VALUE", "7"))
    program.compute("this came too late;", CORE)
    assert kernel() == ()
    assert word.numpy() == [7]
    assert set(kernel.sources()) == {"writer.cpp", "host.cpp", "CMakeLists.txt", "Makefile"}
    with pytest.raises(TypeError, match="takes no inputs, got 1"):
        kernel(word)


def test_indices_that_share_memory(wormhole):
    word = wormhole.empty(1, np.uint32)
    program = metal.Program()
    program.circular_buffer(CORE, (0, 24), pages=2, dtype=np.uint32)
    program.writer(STORE, CORE, args=[word.address], defines={"VALUE": "get_write_ptr(24)"})
    assert set(wormhole.run(program).channels) == {"cb0", "cb24"}
    assert word.numpy() == [105_824]


@pytest.mark.parametrize(
    "options",
    [
        lambda address: {"args": [address]},
        lambda address: {"args": {CORE: np.array([address])}},
        lambda address: {"common_args": [address + 64]},
        lambda address: {"named_args": {"source": address}},
        lambda address: {"defines": {"SOURCE": f"{address:#x}u"}},
    ],
)
def test_a_program_holds_the_buffers_that_it_names(options):
    wormhole = at.device("tenstorrent")
    address = wormhole.empty(1024, bfloat16).address
    program = metal.Program()
    program.reader(EMPTY, CORE, **options(address))
    address = int(address)
    kernel = wormhole.kernel(program)
    del program
    gc.collect()
    assert wormhole.empty(1024, bfloat16).address != address
    del kernel
    gc.collect()
    assert wormhole.empty(1024, bfloat16).address == address
    wormhole.close()


def test_a_pickled_program_has_numbers_and_no_buffers(wormhole):
    word = wormhole.empty(1 << 20, np.uint32)
    stored = pickle.dumps((storing(word, STORE, defines={"VALUE": 7}), word.address))
    assert len(stored) < 10_000
    program, address = pickle.loads(stored)
    wormhole.run(program)
    assert (word.numpy()[0], address) == (7, word.address)


def test_a_limit_on_address_space():
    script = """if True:
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        import ml_dtypes, numpy as np, anytile as at
        x = np.ones(8, ml_dtypes.bfloat16)
        assert (at.device("tenstorrent").kernel("vecadd")(x, x).numpy() == 2).all()"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
