"""What ttnn's kernels use beyond the documented API: named bindings, tables, mailboxes and the LLK."""

import numpy as np
from ml_dtypes import bfloat16

from anytile.tenstorrent import metal

CORE = (0, 0)
# The first part is what ttnn generates.
READER = """
#include "api/dataflow/noc.h"
#include "experimental/kernel_args.h"
namespace args { constexpr experimental::RtaArg<uint32_t> page{4}; }
namespace dfb { constexpr DFBBindingToken in{0}; }
namespace tensor { constexpr tensor_accessor::TensorBindingToken<0, 4> x{}; }

static_assert(unpack_src_format[dfb::in] == 5 && unpack_tile_r_dim[16] == 16 && pack_tile_size[16] == 1024);

void kernel_main() {
  DataflowBuffer in(dfb::in);
  const noc_traits_t<DataflowBuffer>::dst_args_type at{};
  in.reserve_back(1);
  Noc().async_read(TensorAccessor(tensor::x), in, in.get_tile_size(), {.page_id = get_arg(args::page)}, at);
  Noc().async_read_barrier();
  in.push_back(1);
  for (auto thread : {ckernel::UnpackThreadId, ckernel::MathThreadId, ckernel::PackThreadId})
    ckernel::mailbox_write(thread, 3);
}"""
COMPUTE = """
void kernel_main() {
  compute_kernel_hw_startup(0, 0, 16);
  MATH((llk_math_eltwise_binary_init<ELWADD, BroadcastType::ROW, MATH_FIDELITY>(0, 0, true)));
  UNPACK((llk_unpack_AB_init<BroadcastType::ROW>(0, 0)));
  cb_wait_front(0, 1);
  acquire_dst();
  for (uint32_t left = mailbox_read(BriscThreadId); left > 0; --left) add_tiles_bcast_rows(0, 0, 0, 0, 0);
  pack_tile(0, 16);
  release_dst();
}"""


def test_kernels_in_ttnns_style(wormhole, rng):
    values = rng.integers(-9, 9, (64, 32)).astype(bfloat16)
    x = wormhole.buffer(values, layout="tile")
    y = wormhole.empty((16, 32), bfloat16, layout="tile", tile=(16, 32), memory="l1")
    program = metal.Program()
    program.circular_buffer(CORE, 0, pages=1, dtype=bfloat16)
    program.circular_buffer(CORE, 16, pages=1, dtype=bfloat16, tile=(16, 32), on=y)
    program.reader(
        READER, CORE, processor=0, args=[0, 1], common_args=[0, x.address], compile_args=x.accessor_args
    )
    program.compute(COMPUTE, CORE)
    wormhole.run(program)
    np.testing.assert_array_equal(y.numpy(), 3 * (values[32:48] + values[32]))
