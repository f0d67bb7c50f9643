"""A design as a Kernel: its MLIR, its C++ and its arguments."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.npu import NpuDevice, Source
from anytile.npu._mlir import text

X = np.arange(4, dtype=np.int32)

SCALE = """
#include <stdint.h>
#include "parts/factor.h"
extern "C" void NAME(int32_t* x, int32_t* y) { for (int i = 0; i < 4; ++i) y[i] = FACTOR * x[i] + bias; }
"""


@pytest.fixture
def scale(mlir):
    mlir.write("mes noyaux é/parts/factor.h", '#include "bias.h"\n')
    mlir.write("mes noyaux é/parts/bias.h", "constexpr int bias = 1;\n")
    return mlir.write("mes noyaux é/scale.cc", "\ufeff" + SCALE.replace("\n", "\r\n"))


@pytest.fixture
def tripled(npu, mlir, scale):
    def kernel(symbol="triple", **options):
        defines = {"NAME": "triple", "FACTOR": 3, "N": 4, "T": "int"}  # the headers use N and T too
        return npu.kernel(mlir.calling(symbol), link=[scale], defines=defines, **options)

    return kernel


def test_the_oldest_syntax_runs_and_is_printed_in_the_current_one(npu, mlir, scale):
    view, kind = "!aie.objectfifosubview<memref<4xi32>>", "memref<4xi32>"
    written = f"""
        module {{
          aie.device(npu1_4col) {{
            %shim = aie.tile(0, 0)
            %pe = aie.tile(0, 2)
            func.func private @triple({kind}, {kind})
            aie.objectfifo @x(%shim, {{%pe}}, 2 : i32) : !aie.objectfifo<{kind}>
            aie.objectfifo @y(%pe, {{%shim}}, 2 : i32) : !aie.objectfifo<{kind}>
            %core = aie.core(%pe) {{
              %0 = aie.objectfifo.acquire @x(Consume, 1) : {view}
              %1 = aie.objectfifo.subview.access %0[0] : {view} -> {kind}
              %2 = aie.objectfifo.acquire @y(Produce, 1) : {view}
              %3 = aie.objectfifo.subview.access %2[0] : {view} -> {kind}
              func.call @triple(%1, %3) : ({kind}, {kind}) -> ()
              aie.objectfifo.release @x(Consume, 1)
              aie.objectfifo.release @y(Produce, 1)
              aie.end
            }} {{link_with = "old.o"}}
            aiex.runtime_sequence(%a: {kind}, %b: {kind}) {{
              %0 = aiex.dma_configure_task_for @x {{
                aie.dma_bd(%a : {kind}, 0, 4, [<size = 1, stride = 0>, <size = 4, stride = 1>])
                aie.end
              }}
              aiex.dma_start_task(%0)
              aiex.npu.dma_memcpy_nd(0, 0, %b[0, 0, 0, 0][1, 1, 1, 4][0, 0, 0, 1])
                {{id = 1 : i64, metadata = @y}} : {kind}
              aiex.npu.dma_wait {{symbol = @y}}
            }}
          }}
        }}"""
    printed = text.print_module(text.parse_module(written))
    assert "aie.runtime_sequence(" in printed
    assert "offset = 0 len = 4 sizes = [1, 4] strides = [0, 1])" in printed
    assert text.print_module(text.parse_module(printed)) == printed
    for version in (written, printed):
        path = mlir.write("OLD.MLIR", "\ufeff" + version.replace("\n", "\r\n"))
        kernel = npu.kernel(path, link=scale, defines={"NAME": "triple", "FACTOR": 3})
        assert np.array_equal(kernel(X), 3 * X + 1)
        assert "-DNAME=triple -DFACTOR=3 -c scale.cc -o old.o" in kernel.sources(X)["Makefile"]


def test_threads_parse_side_by_side(mlir):
    written = mlir.through_core(*[mlir.add("%y", "%x")] * 20).read_text()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            printed = set(pool.map(lambda _: text.print_module(text.parse_module(written)), range(12)))
    finally:
        sys.setswitchinterval(interval)
    assert printed == {text.print_module(text.parse_module(written))}


def test_trace_settings_and_debug_locations_are_accepted(npu, mlir):
    design = mlir.through_core(
        "aie.event(0)",
        "%never = arith.divsi %c1, %round : index loc(#loc7)",
        declare='aie.trace @t(%core2) {\n  aie.trace.packet id=1 type=core\n  aie.trace.event<"TRUE">\n}',
        first="aie.trace.host_config buffer_size = 8192\naie.trace.start_config @t",
    )
    design.write_text(design.read_text() + '#loc7 = loc("script.py":41:0)\n')
    with pytest.raises(at.KernelFault, match=r"by zero\n  at script\.py:41"):
        npu.kernel(design)(X)


def test_sources_are_a_whole_project_and_postprocess_decides_what_runs(tripled):
    assert set(tripled().sources(X)) == {"aie.mlir", "scale.cc", "parts/factor.h", "parts/bias.h", "Makefile"}
    edited = tripled(postprocess=lambda name, text: text.replace("bias = 1", "bias = 5"))
    assert np.array_equal(edited(X), 3 * X + 5)
    unfilled = tripled(
        postprocess=lambda name, text: text.replace("aiex.dma_start_task", "aiex.dma_free_task", 1)
    )
    with pytest.raises(at.DeadlockError, match=r"at aie\.mlir:"):
        unfilled(X)


def test_a_symbol_may_have_the_hash_that_amds_jit_puts_first(tripled):
    assert np.array_equal(tripled('"0badcafe_triple"')(X), 3 * X + 1)


def test_one_file_links_twice_with_its_own_macros(npu, mlir, scale):
    types = "(memref<4xi32>, memref<4xi32>)"
    design = mlir.through_core(
        f"func.call @triple(%x, %x) : {types} -> ()",
        f"func.call @negate(%x, %y) : {types} -> ()",
        declare=f"func.func private @triple{types}\nfunc.func private @negate{types}",
    )
    link = [
        Source(scale, defines={"NAME": "triple"}, flags=["-mllvm", "--peano-only", "-DFACTOR=3"]),
        Source(scale, defines={"FACTOR": -1}, rename={"negate": "NAME"}),
    ]
    assert np.array_equal(npu.kernel(design, link=link)(X), -3 * X)


def test_files_may_call_each_other_and_include_from_folders(npu, mlir):
    header = mlir.write("headers/helper.h", "int helper(int);\n")
    user = '#include <helper.h>\nextern "C" void use(int* x, int* y) {'
    user += " for (int i = 0; i < 4; ++i) y[i] = helper(x[i]); }"
    link = [mlir.write("a/kernel.cc", user), mlir.write("b/kernel.cc", "int helper(int x) { return x * x; }")]
    design, options = mlir.calling("use"), {"include_dirs": [header.parent]}
    assert np.array_equal(npu.kernel(design, link=link, **options)(X), X * X)
    with pytest.raises(at.CompileError, match=r"kernel\.cc does not link: undefined symbol: .*helper"):
        npu.kernel(design, link=link[:1], **options)(X)


def test_scalars_cross_into_cpp_and_each_core_has_its_own_statics_and_rounding(npu, mlir):
    m = mlir
    source = """
        #include <aie_api/aie.hpp>
        extern "C" void choose() { aie::set_rounding(aie::rounding_mode::conv_even); }
        extern "C" float step(int8_t small, float real, bfloat16 half, int64_t wide, float* y) {
          static int calls;
          aie::accum<accfloat, 16> sum;
          sum.from_vector(aie::broadcast<float, 16>(1.006f));
          y[0] = ++calls;
          y[1] = sum.to_vector<bfloat16>().get(0);
          y[2] = small + (wide >> 32);
          return real * float(half);
        }"""
    signature = "(i8, f32, bf16, i64, memref<4xf32>) -> f32"
    constants = {"s": "-3 : i8", "r": "1.5 : f32", "h": "2.5 : bf16", "w": f"{10 << 32} : i64"}

    def core(tile, fifo, *first):
        return m.core(
            tile,
            *(f"%{name} = arith.constant {value}" for name, value in constants.items()),
            *(*first, m.make("%y", fifo, "4xf32"), f"%v = func.call @step(%s, %r, %h, %w, %y) : {signature}"),
            *("memref.store %v, %y[%c3] : memref<4xf32>", m.send(fifo)),
        )

    design = m.file(
        f"func.func private @choose()\nfunc.func private @step{signature}",
        m.fifo("floor", "%core2", "%shim", kind="4xf32"),
        m.fifo("nearest", "%core3", "%shim", kind="4xf32"),
        core("%core2", "floor"),
        core("%core3", "nearest", "func.call @choose() : () -> ()"),
        m.sequence({}, dict.fromkeys(("floor", "nearest"), "3x4xf32")),
    )
    kernel = npu.kernel(design, link=[m.write("step.cc", source)])
    for calls in ((1, 2, 3), (4, 5, 6)):
        floor, nearest = (result.numpy().tolist() for result in kernel())
        assert floor == [[call, 1.0, 7, 3.75] for call in calls]
        assert nearest == [[call, 1.0078125, 7, 3.75] for call in calls]


def test_a_stock_kernel_stands_in_with_a_warning(npu, mlir):
    x = np.linspace(-4, 4, 1024).astype(bfloat16)
    with pytest.warns(
        UserWarning, match=r"exp_bf16_1024 is not in link=, so anytile's own exp\.cc stands in"
    ):
        got = npu.kernel(mlir.calling("exp_bf16_1024", "1024xbf16"))(x)
    assert np.array_equal(got, np.exp(x.astype(np.float64)).astype(bfloat16))


def test_missing_and_broken_cpp(npu, mlir, tripled):
    with pytest.raises(
        at.CompileError, match=r"design\.mlir:\d+: the kernel absent has no source; pass the file"
    ):
        npu.kernel(mlir.calling("absent"))(X)
    with pytest.raises(at.CompileError, match=r"the kernel absent is not in scale\.cc"):
        tripled("absent")(X)
    with pytest.raises(at.CompileError, match=r"(?s)bad\.cc does not compile.*bad\.cc:1"):
        npu.kernel(mlir.calling("f"), link=[mlir.write("bad.cc", "#error no")])(X)
    with pytest.raises(at.CompileError, match=r"cannot read .*nowhere\.cc"):
        npu.kernel(mlir.calling("f"), link=["nowhere.cc"])


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"defines": {"A B": 1}}, ValueError, "not a name that a macro can have"),
        ({"defines": {"A": "1\n-include x"}}, ValueError, "must be on one line"),
        ({"defines": ["-DA"]}, TypeError, "defines must map names to values"),
        ({"link": [3]}, TypeError, "the path of a C\\+\\+ file or an npu.Source, not 3"),
        ({"lanes": 2}, TypeError, "takes no option lanes=; its options are link, defines, include_dirs"),
    ],
)
def test_wrong_options(npu, mlir, options, kind, message):
    with pytest.raises(kind, match=message):
        npu.kernel(mlir.through_core(), **options)


def test_arguments_are_matched_by_type_and_count(npu, mlir):
    kernel = npu.kernel(mlir.through_core(mlir.add("%y", "%x")))
    assert np.array_equal(kernel(X.reshape(2, 2).T), [0, 2, 1, 3])
    out = np.zeros((2, 2), np.uint32)
    assert kernel(X.astype(np.uint32), out=out) is out
    assert np.array_equal(out.ravel(), X)
    with pytest.raises(TypeError, match="design takes 1 input, not 2"):
        kernel(X, X)
    with pytest.raises(TypeError, match="input 1 must be int32, as the sequence declares, not float32"):
        kernel(X.astype(np.float32))
    with pytest.raises(ValueError, match="input 1 must have 4 elements, as the sequence declares, not 3"):
        kernel(X[:3])


def test_a_design_pickles_by_description(tripled):
    assert np.array_equal(pickle.loads(pickle.dumps(tripled()))(X), 3 * X + 1)


@pytest.mark.parametrize(
    ("model", "cores", "memories", "shims"),
    [("npu1", 16, 4, 4), ("npu2_3col", 12, 3, 3), ("xcvc1902", 400, 0, 50), ("xcve2802", 304, 76, 38)],
)
def test_each_model_describes_its_tiles(model, cores, memories, shims):
    with at.device(f"npu:{model}") as dev:
        assert isinstance(dev, NpuDevice)
        assert [sum(tile.kind is kind for tile in dev.tiles) for kind in at.TileKind] == [
            cores,
            memories,
            shims,
        ]


def test_nothing_runs_on_a_versal():
    with pytest.raises(at.DeviceUnavailable, match="the simulator is for npu:npu1 and npu:npu2"):
        at.device("npu:xcve2802").kernel("exp")
