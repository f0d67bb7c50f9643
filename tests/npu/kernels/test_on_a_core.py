"""What the headers do only inside a design: faults, and modes that outlast a call."""

import numpy as np
import pytest

import anytile as at

DESIGN = """
module {
  aie.device(DEVICE) {
    %shim = aie.tile(0, 0)
    %pe = aie.tile(0, 2)
    aie.objectfifo @in(%shim, {%pe}, 2 : i32) : !aie.objectfifo<memref<64xi32>>
    aie.objectfifo @out(%pe, {%shim}, 2 : i32) : !aie.objectfifo<memref<64xi32>>
    func.func private @prepare(memref<64xi32>) attributes {link_with = "prepare.o"}
    func.func private @work(memref<64xi32>, memref<64xi32>) attributes {link_with = "work.o"}
    %core = aie.core(%pe) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %launch = %zero to %forever step %one {
        %x = aie.objectfifo.acquire @in(Consume, 1) : memref<64xi32>
        %y = aie.objectfifo.acquire @out(Produce, 1) : memref<64xi32>
        func.call @prepare(%x) : (memref<64xi32>) -> ()
        func.call @work(%x, %y) : (memref<64xi32>, memref<64xi32>) -> ()
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.end
    }
    aie.runtime_sequence(%a: memref<64xi32>, %b: memref<64xi32>) {
      %fill = aiex.dma_configure_task_for @in {
        aie.dma_bd(%a : memref<64xi32> offset = 0 len = 64 sizes = [1, 1, 1, 64] strides = [0, 0, 0, 1])
        aie.end
      }
      aiex.dma_start_task(%fill)
      %drain = aiex.dma_configure_task_for @out {
        aie.dma_bd(%b : memref<64xi32> offset = 0 len = 64 sizes = [1, 1, 1, 64] strides = [0, 0, 0, 1])
        aie.end
      } {issue_token = true}
      aiex.dma_start_task(%drain)
      aiex.dma_await_task(%drain)
    }
  }
}
"""

PREPARE = 'extern "C" void prepare(int32* x) { if (x[2]) aie::set_rounding(aie::rounding_mode::ceil); }'

# x[0] picks what to do, with the number in x[1]. Case n is on line n + 3.
WORK = """extern "C" void work(int32* x, int32* y) {
  auto v = aie::load_v<16>(x); const int n = x[1]; switch (x[0]) {
  case 0: aie::store_v(y, aie::downshift(v, 1)); break;
  case 1: aie::store_v(y, aie::load_v<16>(x + n)); break;
  case 2: aie::store_v(y + n, v); break;
  case 3: *aie::begin_vector<16>(y + n) = v; break;
  case 4: y[0] = v[n]; break;
  case 5: aie::store_v(y, v.extract<8>(n)); break;
  case 6: aie::store_v(y, aie::shuffle_up(v, n)); break;
  case 7: aie::store_v(y, aie::transpose(v, n, 4)); break;
  case 8: aie::store_v(y, aie::filter_even(v, n)); break;
  case 9: y[0] = aie::lut<4, int32>(8, x + n, x).entries; break;
  case 10: put_mcd(v); break;
  case 11: y[0] = aie::tile::current().global_id().row; break;
} }
"""


def open_core(folder, model):
    files = {"design.mlir": DESIGN.replace("DEVICE", model), "prepare.cc": PREPARE, "work.cc": WORK}
    for name, text in files.items():
        (folder / name).write_text(text)
    with at.device(f"npu:{model}") as dev:
        kernel = dev.kernel(folder / "design.mlir", link=[folder / "prepare.cc", folder / "work.cc"])
        yield lambda *numbers: kernel(np.resize(np.int32([*numbers, 0, 0]), 64)).numpy()


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    yield from open_core(tmp_path_factory.mktemp("npu1"), "npu1")


@pytest.fixture(scope="module")
def wide_core(tmp_path_factory):
    yield from open_core(tmp_path_factory.mktemp("npu2"), "npu2")


def test_a_mode_set_by_one_source_file_holds_in_another(core):
    assert core(0, 5, 0)[1] == 2
    assert core(0, 5, 1)[1] == 3
    assert core(0, 5, 0)[1] == 3, "and in the next launch"


def test_a_kernel_knows_its_tile(core):
    assert core(11)[0] == 2


@pytest.mark.parametrize(
    ("case", "number", "message"),
    [
        (1, 3, "vector load needs an address that is a multiple of 32 bytes, but this one is 12 past"),
        (2, 4, "Use aie::store_unaligned_v"),
        (3, 1, "vector store needs an address"),
        (4, 16, "subscript must be one of its lanes, but it is 16"),
        (5, 2, "extract: the index must name a piece of the vector, but it is 2"),
        (6, 17, "distance must be at most the vector's lanes, but it is 17"),
        (7, 2, "rows times columns must be the vector's lanes, but it is 8"),
        (8, 3, "chunk size must be a power of two"),
        (9, 1, "declare the tables alignas"),
        (10, 0, "no cascade flow begins here"),
    ],
)
def test_a_mistake_is_a_fault_at_its_line(core, case, number, message):
    with pytest.raises(at.KernelFault, match=message) as caught:
        core(case, number)
    assert f"work.cc:{case + 3}" in str(caught.value)


@pytest.mark.slow
def test_aie2p_needs_twice_the_alignment(core, wide_core):
    assert core(1, 8)[1] == 8
    with pytest.raises(at.KernelFault, match="multiple of 64 bytes"):
        wide_core(1, 8)
