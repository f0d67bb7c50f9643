"""Shards, circular buffers that lie on them, block floats and small tiles."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import metal

CORES = [(1, 0), (0, 0), (2, 3), (0, 1)]
SHARDINGS = {
    "height": ("tile", "l1", metal.Shards(CORES, (32, 96))),
    "width": ("tile", "l1", metal.Shards(CORES[:3], (128, 32))),
    "ragged blocks, two on a core": ("tile", "l1", metal.Shards(CORES[:3], (96, 64))),
    "rows": ("row_major", "l1", metal.Shards(CORES, (64, 48))),
    "DRAM": ("tile", "dram", metal.Shards([(5, 0), (2, 0), (11, 0)], (96, 64))),
}
# The accessor's arguments are common ones here, so that one build serves every sharding.
COPY = """
void kernel_main() {
  const uint32_t base = get_arg_val<uint32_t>(0), size = get_arg_val<uint32_t>(3);
  const auto l1 = TensorAccessor(TensorAccessorArgs<0>(0), base, size);
  const auto dram = TensorAccessor(TensorAccessorArgs<2>(0), base, size);
  const InterleavedAddrGen<true> plain{get_arg_val<uint32_t>(1), size};
  const auto copy = [&](const auto& sharded) {
    for (uint32_t shard = 0; shard < sharded.dspec().num_shards(); ++shard) {
      for (const auto& page : sharded.shard_pages(shard)) {
        const uint64_t other = plain.get_noc_addr(page.page_id());
        const bool gathers = get_arg_val<uint32_t>(4);
        noc_async_read(gathers ? page.noc_addr() : other, get_write_ptr(0), plain.page_size);
        noc_async_read_barrier();
        noc_async_write(get_write_ptr(0), gathers ? other : page.noc_addr(), plain.page_size);
        noc_async_write_barrier();
      }
    }
  };
  get_arg_val<uint32_t>(2) ? copy(dram) : copy(l1);
}"""
ADD_IN_PLACE = """
void kernel_main() {
  compute_kernel_hw_startup(0, 1, 2);
  add_init(0, 1);
  for (uint32_t tile = 0; tile < get_arg_val<uint32_t>(0); ++tile) {
    acquire_dst();
    add_tiles(0, 1, tile, tile, 0);
    pack_tile(0, 2);
    release_dst();
  }
}"""


@pytest.mark.parametrize("name", SHARDINGS)
@pytest.mark.parametrize("gathers", [True, False])
def test_kernels_and_the_host_agree_on_where_pages_are(wormhole, name, gathers):
    layout, memory, shards = SHARDINGS[name]
    x = np.arange(128 * 96, dtype=np.uint16).reshape(128, 96)
    sharded = wormhole.buffer(x * gathers, layout=layout, memory=memory, shards=shards)
    plain = wormhole.buffer(x * (not gathers), layout=layout, page_size=sharded.page_size)
    program = metal.Program()
    program.circular_buffer((0, 0), 0, pages=1, dtype=np.uint16)
    program.reader(
        COPY,
        (0, 0),
        args=[sharded.address, plain.address, memory == "dram", plain.page_size, gathers],
        common_args=sharded.accessor_args[2:],
        compile_args=[0x7D, 0, 0x7F, 0],
    )
    wormhole.run(program)
    np.testing.assert_array_equal((plain if gathers else sharded).numpy(), x)


def test_a_shard_is_on_its_own_core(wormhole):
    x = wormhole.buffer(np.zeros((4, 8), np.uint32), memory="l1", shards=metal.Shards(CORES, (2, 4)))
    source = """void kernel_main() {
      const auto self = TensorAccessor(TensorAccessorArgs<0>(), get_arg_val<uint32_t>(0));
      auto* words = reinterpret_cast<uint32_t*>(get_arg_val<uint32_t>(0));
      for (int i = 0; i < 8; ++i) words[i] = 10 * get_absolute_logical_x() + get_absolute_logical_y();
      words[7] = self.is_local_page(7);
    }"""
    program = metal.Program()
    program.reader(source, CORES, args=[x.address], compile_args=x.accessor_args)
    wormhole.run(program)
    wanted = np.kron([[10, 0], [23, 1]], np.ones((2, 4), int))
    wanted[1::2, 3::4] = [[0, 0], [0, 1]]
    np.testing.assert_array_equal(x.numpy(), wanted)


def add(device, a, b, out, cores=CORES, **options):
    program = metal.Program()
    for index, buffer in enumerate([a, b, out]):
        made = buffer._options
        dtype, tile = made["format"] or buffer.dtype, made["tile"] or (32, 32)
        program.circular_buffer(cores, index, pages=a.pages // len(cores), dtype=dtype, tile=tile, on=buffer)
    program.compute(ADD_IN_PLACE, cores, args=[a.pages // len(cores)], **options)
    device.run(program)
    return out


def resident(device, array, **options):
    shards = metal.Shards(CORES, (array.shape[0] // 2, array.shape[1] // 2))
    return device.buffer(array, layout="tile", memory="l1", shards=shards, **options)


@pytest.mark.parametrize("tile", [(32, 32), (16, 32), (32, 16), (2, 32)])
def test_programs_pass_results_on_in_l1(wormhole, rng, tile):
    x = rng.integers(-30, 30, (64, 128)).astype(bfloat16)
    a, b, c = (resident(wormhole, each, tile=tile) for each in (x, x * 0, x * 0))
    assert a.page_size == 2 * tile[0] * tile[1]
    np.testing.assert_array_equal(add(wormhole, a, add(wormhole, a, a, b), c).numpy(), 3 * x)


@pytest.mark.filterwarnings("ignore:an input is missing")
def test_what_lies_outside_a_buffers_pages_stays_in_l1(wormhole):
    scratch, seen = (wormhole.empty(4, np.uint32, memory="l1", page_size=16) for _ in range(2))
    source = """void kernel_main() {
      auto* word = reinterpret_cast<uint32_t*>(get_arg_val<uint32_t>(0));
      noc_inline_dw_write(get_noc_addr(18, 18, get_arg_val<uint32_t>(1)), *word += 5);
      noc_async_write_barrier();
    }"""
    program = metal.Program()
    program.reader(source, (3, 3), args=[scratch.address, seen.address])
    for wanted in (4, 9):  # from the poison, which is -1
        wormhole.run(program)
        assert seen.numpy()[0] == wanted


@pytest.mark.parametrize(
    ("format", "row", "stored"),
    [
        ("bfp8", [64, 2.5, -3.5, 0.4, 127.9], [64, 2, -4, 0, 127]),
        ("bfp4", [4, 2.5, -3.5, 0.4, 7.9], [4, 2, -4, 0, 7]),
    ],
)
def test_the_host_rounds_block_floats_to_even_and_saturates(wormhole, format, row, stored):
    x = np.zeros((1, 32), np.float32)
    x[0, :5], x[0, 16] = row, 0.375  # the next face has an exponent of its own
    buffer = wormhole.buffer(x, layout="tile", format=format)
    assert buffer.page_size == {"bfp8": 1088, "bfp4": 576}[format]
    for copy in (buffer, pickle.loads(pickle.dumps(buffer))):
        assert (list(copy.numpy()[0, :5]), copy.numpy()[0, 16], copy.page_size) == (
            stored,
            0.375,
            buffer.page_size,
        )


@pytest.mark.parametrize(
    ("format", "precise", "wanted"),
    [
        ("bfp8", False, [64, 3, -3, 33, 2]),  # 32.25 is rounded twice
        ("bfp8", True, [64, 3, -3, 32, 2]),
        ("bfp4", False, [64, 0, 0, 32, 0]),
    ],
)
def test_the_packer_rounds_block_floats_away_from_zero(wormhole, format, precise, wanted):
    x = np.zeros((64, 64), bfloat16)
    x[0, :5] = [64, 2.5, -2.5, 32.25, 2.25]
    a, zero = resident(wormhole, x), resident(wormhole, x * 0, format="bfp4")
    out = add(wormhole, a, zero, resident(wormhole, x * 0, format=format), precise_bfp8=precise)
    assert list(out.numpy()[0, :5]) == wanted


def test_kernels_unpack_block_floats(wormhole, rng):
    x = rng.normal(size=(64, 64)).astype(np.float32)
    a, b = resident(wormhole, x, format="bfp8"), resident(wormhole, x, format="bfp4")
    out = add(wormhole, a, b, resident(wormhole, x * 0), fp32_dst=True)
    np.testing.assert_array_equal(out.numpy(), a.numpy() + b.numpy())
    assert 0 < abs(a.numpy() - x).max() <= 2**-5 < abs(b.numpy() - x).max() <= 1


def test_a_traced_function_takes_any_of_them(wormhole, rng):
    x = rng.integers(-3, 4, (64, 64)).astype(bfloat16)
    a, b = resident(wormhole, x, format="bfp8"), wormhole.buffer(x, layout="tile", tile=(16, 32))
    wanted = x.astype(np.float32) @ x.astype(np.float32)
    np.testing.assert_array_equal(wormhole.kernel(lambda a, b: a @ b)(a, b).numpy(), wanted.astype(bfloat16))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "bfp8"}, "pass layout='tile' too"),
        ({"layout": "tile", "format": "bfp2"}, "format must be 'bfp8' or 'bfp4'"),
        ({"layout": "tile", "tile": (3, 32)}, "with 1, 2, 4, 8, 16 or 32 rows"),
        ({"layout": "tile", "shards": metal.Shards((0, 0), (16, 32))}, "whole 32x32 tiles"),
        ({"shards": metal.Shards((0, 0), (1, 48))}, "rows of 64 do not divide"),
        ({"shards": metal.Shards((0, 1), (1, 64))}, r"cannot go to \(0, 1\): the DRAM banks"),
        ({"shards": metal.Shards((0, 0), (1, 64)), "page_size": 128}, "leave page_size out"),
    ],
)
def test_a_wrong_layout(wormhole, options, message):
    with pytest.raises(ValueError, match=message):
        wormhole.empty((64, 64), bfloat16, **options)


def test_a_circular_buffer_must_fit_the_buffer_that_it_lies_on(wormhole, blackhole):
    program, shard = metal.Program(), resident(wormhole, np.zeros((64, 64), bfloat16))
    with pytest.raises(at.ResourceError, match="ends at byte 4,096 .* has 2,048 on each core"):
        program.circular_buffer(CORES, 0, pages=2, dtype=bfloat16, on=shard)
    with pytest.raises(TypeError, match="memory='l1'"):
        program.circular_buffer(CORES, 0, pages=1, dtype=bfloat16, on=wormhole.empty(8, bfloat16))
    program.circular_buffer(CORES, 0, pages=1, dtype=bfloat16, on=shard)
    with pytest.warns(RuntimeWarning, match=r"cb1 lies on a buffer that has no shard on core \(7, 7\)"):
        metal.Program().circular_buffer([*CORES, (7, 7)], 1, pages=1, dtype=bfloat16, on=shard)
    program.reader("void kernel_main() {}", CORES)
    with pytest.raises(ValueError, match="a buffer that this device does not have"):
        blackhole.run(program)


@pytest.mark.parametrize(
    ("shape", "layout"), [((64, 96), "tile"), ((40, 33), "tile"), ((6, 10), "row_major")]
)
def test_a_buffer_knows_whether_it_holds_an_arrays_bits(wormhole, rng, shape, layout):
    array = rng.normal(size=shape).astype(bfloat16)
    array[0, :2] = np.nan, 0
    buffer = wormhole.buffer(array, layout=layout)
    assert buffer.holds(array)
    assert buffer.holds(np.asfortranarray(array))
    for place in 1, array.size - 1, *rng.integers(array.size, size=20):
        other = array.copy()
        other.reshape(-1).view(np.uint16)[place] ^= 0x8000
        assert not buffer.holds(other)


def test_a_program_that_has_run_keeps_no_buffer(wormhole):
    program, buffer = metal.Program(), wormhole.empty(1024, bfloat16, memory="l1")
    program.reader("void kernel_main() {}", [(0, 0)], args=[buffer.address])
    alive = weakref.ref(buffer)
    gc.disable()
    try:
        wormhole.run(program)
        del program, buffer
        assert alive() is None
    finally:
        gc.enable()
