"""Whole scripts: the examples, `anytile iron`, and the modules under `aie`."""

import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from ml_dtypes import bfloat16

import anytile as at
from anytile._cli import main
from anytile.npu import iron
from anytile.npu.iron import _install

EXAMPLES = Path(__file__).parents[3] / "examples/npu"
NAMES = ["vector_exp", "vecadd", "transpose", "sliding_window", "reduction", "matmul"]

PRINTS_MLIR = """
import numpy as np
from aie.iron import Kernel, ObjectFifo, Program, Runtime, Worker
from aie.iron.device import NPU1Col1
from aie.iron.placers import SequentialPlacer
from ml_dtypes import bfloat16

tile, whole = (np.ndarray[(n,), np.dtype[bfloat16]] for n in (1024, 4096))
x, y = ObjectFifo(tile), ObjectFifo(tile)

def step(source, result, exp):
    exp(source.acquire(1), result.acquire(1))
    source.release(1)
    result.release(1)

rt = Runtime()
with rt.sequence(whole, whole) as (a, b):
    rt.start(Worker(step, [x.cons(), y.prod(), Kernel("exp_bf16_1024", "kernels.a", [tile, tile])]))
    rt.fill(x.prod(), a)
    rt.drain(y.cons(), b, wait=True)
print(Program(NPU1Col1(), rt).resolve_program(SequentialPlacer()))
"""

HAS_A_MAIN = """
import argparse
import numpy as np
import aie.iron as iron
from aie.utils.benchmark import run_iters
from aie.utils.hostruntime.argparse import add_benchmark_args, add_compile_args, add_trace_arg
from aie.utils.hostruntime.argparse import device_from_args
from aie.utils.hostruntime.cli import run_design_cli
from aie.utils.trace import TraceConfig
from aie.utils.verify import assert_close_with_benchmark
from beside import FACTOR

@iron.jit(aiecc_flags=["--dynamic-objFifos"], trace_config=TraceConfig(8192))
def scale(x: iron.In, y: iron.Out, *, size: iron.CompileTime[int], trace_size: iron.CompileTime[int] = 0):
    vector = np.ndarray[(size,), np.dtype[np.int32]]
    return iron.algorithms.transform(lambda v: v * FACTOR, vector, trace_size=trace_size)

def check(opts):
    x, y = iron.arange(64, dtype=np.int32), iron.zeros(64, dtype=np.int32)
    bench = run_iters(scale, x, y, size=64, warmup=opts.warmup, iters=opts.iters)
    print(iron.get_current_device())
    assert_close_with_benchmark(y, x.numpy() * opts.expect, bench=bench, ops=64, fail_msg="not scaled")

parser = argparse.ArgumentParser()
add_compile_args(parser, with_emit_mlir=True)
add_benchmark_args(parser)
add_trace_arg(parser)
parser.add_argument("--expect", type=int, default=3)
opts = parser.parse_args()
run_design_cli(scale, opts, compile_kwargs={"size": 64}, run_and_verify=check, device=device_from_args)
"""


@pytest.fixture
def command(tmp_path):
    """Runs a script that was saved on Windows, in a folder with an awkward name."""
    (folder := tmp_path / "mes modèles").mkdir()
    (folder / "beside.py").write_text("FACTOR = 3\n")

    def run(text, *arguments, options=()):
        (script := folder / "design.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return CliRunner().invoke(main, ["iron", *options, str(script), *arguments])

    return run


@pytest.mark.parametrize("name", NAMES)
def test_examples(name, capsys):
    """Each one compares its result with NumPy's."""
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith("matches NumPy\n")


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_examples_on_npu2(name):
    result = CliRunner().invoke(main, ["iron", "--device", "npu:npu2", str(EXAMPLES / f"{name}.py")])
    assert (result.exit_code, result.stdout.endswith("matches NumPy\n")) == (0, True), result.output


def test_printed_mlir_computes(npu, tmp_path):
    (script := tmp_path / "design.py").write_text(PRINTS_MLIR)
    launch = [sys.executable, "-c", "from anytile._cli import main; main()", "iron", script]
    (path := tmp_path / "aie.mlir").write_bytes(
        subprocess.run(launch, capture_output=True, check=True).stdout
    )
    x = np.linspace(-9, 9, 4096).astype(bfloat16)
    with pytest.warns(UserWarning, match="exp_bf16_1024 is not in link="):
        y = npu.kernel(path)(x)
    np.testing.assert_array_equal(y.numpy(), np.exp(x.astype(np.float64)).astype(bfloat16))


def test_a_script_with_a_main(command):
    result = command(HAS_A_MAIN, "-i", "2", options=["--device", "NPU2", "--profile"])
    assert result.exit_code == 0, result.output
    for part in ("NPU2Col1()\n", "(modelled)\n", "PASS!\nscale on npu:npu2: ", "cycles"):
        assert part in result.stdout
    assert "aie.device(npu2_1col)" in command(HAS_A_MAIN, "--emit-mlir", "-d", "npu2").stdout
    failed = command(HAS_A_MAIN, "--expect", "4")
    assert (failed.exit_code, "FAIL! not scaled" in failed.output) == (1, True)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("import aie.compiler.aiecc", [], "design.py:1: ModuleNotFoundError: aie.compiler is not supported"),
        (
            "from aie.utils.trace import parse_trace\nparse_trace()",
            [],
            "aie.utils.trace.parse_trace is not supported",
        ),
        (
            "from aie.iron import set_tensor_class\nset_tensor_class()",
            [],
            "aie.iron.set_tensor_class is not supported",
        ),
        ("from aie.dialects.aie import *\nflow(1, 2)", [], "design.py:2: flow(1, 2)"),
        (
            "from aie.utils import DefaultNPURuntime as r, NPUKernel\nr.load(NPUKernel(__file__, __file__))",
            [],
            "is no xclbin of the simulator's; build it again under `anytile sdk npu`",
        ),
        ("", ["--device", "fpga"], "IRON designs run on an NPU, such as npu or npu:npu2, not on 'fpga'"),
    ],
)
def test_what_is_not_supported_is_named(command, text, options, message):
    result = command(text, options=options)
    assert (result.exit_code, message in result.output) == (2 if options else 1, True), result.output


def test_every_module_imports():
    import aie.iron
    from aie.iron.algorithms.transform import transform
    from aie.iron.device.tile import Tile
    from aie.iron.jit import jit

    assert (aie.iron, aie.iron.jit, aie.iron.device.Tile) == (iron, jit, Tile)
    assert aie.iron.algorithms.transform is transform
    for name in _install._SOURCES:
        module = importlib.import_module(name)
        assert all(hasattr(module, offered) for offered in module.__all__)


def test_verification():
    from aie.utils.verify import assert_pass, count_mismatches, nearly_equal

    np.testing.assert_array_equal(
        nearly_equal([1, 1, 0, np.nan], [1.2, 1.4, 0, np.nan]), [True, False, True, False]
    )
    assert count_mismatches([1, 5, np.inf, 9], [1, 1, np.inf, 1]) == (1, 2)
    assert count_mismatches([1, 5, np.inf, 9], [1, 1, np.inf, 1], stop_at_nonfinite=False) == (2, 4)
    with pytest.raises(SystemExit, match="FAIL!"):
        assert_pass([np.nan, np.nan], [1, 2], rtol=0.1)


def test_helpers(array):
    from aie.helpers.util import np_ndarray_type_get_dtype, np_ndarray_type_get_shape
    from aie.utils import config

    assert (np_ndarray_type_get_shape(array(2, 3)), np_ndarray_type_get_dtype(array(2, dtype=bfloat16))) == (
        (2, 3),
        bfloat16,
    )
    assert (Path(config.cxx_header_path()) / "aie_api/aie.hpp").is_file()
    assert iron.dtype_to_str(iron.str_to_dtype("bf16")) == "bf16"


def test_a_trace_is_the_modelled_timeline(array, tmp_path, capsys):
    from aie.utils.trace import TraceConfig
    from aie.utils.trace.utils import print_cycles_summary

    @iron.jit
    def traced(x: iron.InOut, *, trace_config: iron.CompileTime[object] = None):
        return iron.algorithms.for_each(
            lambda value: value + 1, array(64), trace_size=trace_config.trace_size
        )

    config = TraceConfig(8192, ddr_id=-1)
    with pytest.raises(ValueError, match="no design has run with this TraceConfig"):
        config.trace_to_json()
    _, result = traced(iron.zeros(64, dtype=np.int32), trace_config=config)
    assert "aie.device(npu1)" in Path(config.physical_mlir_path).read_text()
    config.trace_to_json(config.physical_mlir_path, output_name=tmp_path / "trace.json")
    print_cycles_summary(tmp_path / "trace.json")
    busy = result.report.actors["core (0, 2)"].busy
    assert f"core (0, 2): busy for {busy:,} modelled cycles" in capsys.readouterr().out
    with pytest.raises(at.CompileError, match="the words of a hardware trace is not supported"):
        config.read_trace()


def test_the_command_line_outlasts_install(command):
    script = "from anytile.npu import iron\niron.install()\nprint(iron.get_current_device())"
    assert command(script, options=["--device", "npu:npu2_3col"]).stdout == "NPU2Col3()\n"


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("device", "create_class"),
        ("runtime.runtime", "ActiveSequence"),
    ],
)
def test_an_unsupported_name_imports_and_is_refused_when_used(module, name):
    found = getattr(importlib.import_module(f"aie.iron.{module}"), name)
    with pytest.raises(at.CompileError, match=f"{name} is not supported"):
        found()


def test_trace_settings_are_those_that_upstream_has():
    from aie.utils.trace import TraceConfig
    from aie.utils.trace.events import CoreEvent, MemTileEvent, MemTilePortEvent, PortEvent

    assert MemTilePortEvent(MemTileEvent.PORT_RUNNING_7, "DMA", 0).code.name == "PORT_RUNNING_7"
    with pytest.raises(AttributeError, match="no event INSTR_VECTORS; did you mean INSTR_VECTOR"):
        _ = CoreEvent.INSTR_VECTORS
    with pytest.raises(AttributeError, match="MemTileEvent has no event LOCK_STALL"):
        _ = MemTileEvent.LOCK_STALL
    with pytest.raises(ValueError, match="PortEvent takes an event such as"):
        PortEvent(CoreEvent.LOCK_STALL, "DMA", 0)
    with pytest.raises(TypeError, match="trace_path"):
        TraceConfig(8192, trace_path="trace.txt")


def test_a_script_saved_as_utf16(tmp_path):
    (script := tmp_path / "design.py").write_text("print(1)\n", "utf-16")
    result = CliRunner().invoke(main, ["iron", str(script)])
    assert result.exit_code == 1 and "UTF-16" in result.output
