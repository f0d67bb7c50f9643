"""C++ hosts and ttnn under `anytile sdk`, and the projects that programs export."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import _stack, metal

CASES = Path(__file__).parent / "hosts/cases.cpp"
EXAMPLES = Path(__file__).parents[2] / "examples/tenstorrent"


def sdk(*command, options=("tenstorrent",), cwd=EXAMPLES):
    command = [sys.executable, "-m", "anytile", "sdk", *options, "--", *command]
    return subprocess.run(command, cwd=cwd, text=True, capture_output=True, timeout=600)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    path = tmp_path_factory.mktemp("sdk") / "host"
    built = sdk("c++", "-std=c++20", "-Wall", "-Wextra", "-Werror", CASES, "-ltt_metal", "-o", path)
    assert built.returncode == 0, built.stderr
    return path


@pytest.fixture(scope="module")
def printed(host):
    result = sdk(host, "all")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("warning: SetRuntimeArgs names core") == 1
    return result.stdout


def test_the_example_with_a_report(host):
    result = sdk(host, "example", options=["tenstorrent:blackhole", "--profile"])
    assert (result.returncode, result.stdout) == (0, "204800 of 204800 sums are right, on 130 cores\n")
    assert "modelled cycles" in result.stderr


def test_shards_stay_in_l1_while_a_program_is_changed(printed):
    assert "caught" not in printed


def test_the_helpers(printed):
    assert printed.splitlines()[1:6] == [
        "0.1 1e+20   2.2|7   |0x00ff {} true **a** (x=0,y=0)",
        "12 {[(x=0,y=0) - (x=0,y=3)], [(x=1,y=0) - (x=1,y=0)]} "
        "{[(x=1,y=1) - (x=1,y=3)], [(x=2,y=0) - (x=2,y=3)]} 3 2",
        "{[(x=2,y=0) - (x=2,y=1)], [(x=0,y=2) - (x=2,y=3)]}",
        *["0x100040"] * 2,  # the first buffer was freed
    ]


def test_a_refusal_is_an_exception(printed):
    line = next(n for n, text in enumerate(CASES.read_text().splitlines(), 1) if text.endswith("// here"))
    for message in [
        "ResourceError: cannot allocate .* of L1",
        "cannot have a mesh of 8 chips: the simulator has one chip",
        rf"core \(8, 0\) is outside the 8 x 8 compute grid.*cases.cpp:{line}\)",
        "CompileError: reader.cpp uses no_such_call",
        'there is no kernel file "missing.cpp"',
        r"GetRuntimeArgs names core \(x=1,y=0\), but the kernel from .*cases.cpp",
        "common run-time arguments are set once",
        "the device has been closed",
    ]:
        assert re.search(message, printed), printed


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hang", r"DeadlockError: (.|\n)*cb0 = 3"),
        ("fault", r"KernelFault: reader at \(0, 0\).*add it to SetRuntimeArgs"),
    ],
)
def test_a_hang_or_a_fault_ends_a_host_that_catches_everything(host, name, message):
    result = sdk(host, name)
    assert (result.returncode, result.stdout) == (1, "opened\n")
    assert re.search(message, result.stderr), result.stderr


def test_a_host_outside_the_sdk_says_what_it_needs(host):
    libraries = sdk("printenv", "LD_LIBRARY_PATH").stdout.strip()
    result = subprocess.run(
        [host, "all"], env=os.environ | {"LD_LIBRARY_PATH": libraries}, capture_output=True
    )
    assert result.returncode == 1
    assert b"run it with `anytile sdk tenstorrent" in result.stderr


def test_an_exported_program_builds_and_gives_the_same_bytes(wormhole, tmp_path, rng):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "gain.h").write_text(
        'constexpr float gain = GAIN + sizeof(TEXT) + get_named_compile_time_arg_val("n");'
    )
    (tmp_path / "kernels/host.cpp").write_text("""#include "../gain.h"
        void kernel_main() {
          init_sfpu(0, 16); binop_with_scalar_tile_init();
          cb_reserve_back(16, 1); acquire_dst(); copy_tile(0, 0, 0);
          mul_unary_tile(0, __builtin_bit_cast(uint32_t, gain + get_common_arg_val<int>(0)));
          pack_tile(0, 16); release_dst(); cb_push_back(16, 1);
        }""")
    cores, values = [(2, 1), (0, 0)], rng.integers(-9, 9, (32, 32)).astype(bfloat16)
    small = {"layout": "tile", "tile": (16, 32)}
    gap = wormhole.empty(5000, np.uint8)
    x = wormhole.buffer(values, memory="l1", shards=metal.Shards(cores, (16, 32)), **small)
    y = wormhole.empty((32, 32), np.float32, **small)
    stranger = at.device("tenstorrent").empty(1 << 24, np.uint8)  # its addresses are among y's
    assert stranger.address <= y.address
    program = metal.Program()
    program.circular_buffer(cores, 0, pages=1, dtype=bfloat16, tile=(16, 32), on=x)
    program.circular_buffer(cores, 16, pages=1, dtype=np.float32, tile=(16, 32))
    program.semaphore(cores, 3)
    defines = {"GAIN": 2, "TEXT": r'"\"é?"'}
    program.compute(
        tmp_path / "kernels/host.cpp",
        cores,
        fp32_dst=True,
        defines=defines,
        named_args={"n": 4},
        common_args=[-1],
    )
    args = {core: [y.address, page, 1] for page, core in enumerate(cores)}
    program.writer(EXAMPLES / "kernels/write_tiles.cpp", cores, args=args, compile_args=y.accessor_args)
    wormhole.run(program)
    np.testing.assert_array_equal(y.numpy(), 10 * values.astype(np.float32))
    del gap

    project = tmp_path / "a projéct"
    for name, text in wormhole.kernel(program).sources().items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    (tmp_path / "gain.h").unlink()
    x._region.data.tofile(project / "buffer1.bin")
    result = sdk("make", "run", cwd=project)
    assert result.returncode == 0, result.stdout + result.stderr
    assert (project / "result0.bin").read_bytes() == y._region.data.tobytes()


def test_other_uses_of_ccache_pass_through(tmp_path, monkeypatch):
    (tmp_path / "ccache").write_text('#!/bin/sh\necho "the real one: $*"')
    (tmp_path / "ccache").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert sdk("ccache", "cc", "-c", "a.c").stdout == "the real one: cc -c a.c\n"


TTNN = """
import sys, numpy as np, ttnn
device, x = ttnn.open_device(device_id=0), np.load(sys.argv[1])
a = ttnn.Tensor(x.ravel().tolist(), list(x.shape), ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
shards = ttnn.create_sharded_memory_config(x.shape, ttnn.CoreGrid(x=2, y=1), ttnn.ShardStrategy.HEIGHT)
results = ttnn.exp(a), ttnn.matmul(a, a), ttnn.to_memory_config(a, shards)
np.save(sys.argv[1], [each.cpu().to_list() for each in results])
ttnn.close_device(device)
"""


@pytest.mark.vendor
def test_a_real_ttnn(tmp_path, rng):
    x, file = rng.integers(-1, 2, (64, 64)).astype(float), tmp_path / "values.npy"
    np.save(file, x)
    result = sdk(_stack.interpreter(), "-c", TTNN, file, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    powers, product, sharded = np.load(file)
    np.testing.assert_allclose(powers, np.exp(x), rtol=2**-6)
    np.testing.assert_array_equal(product, x @ x)
    np.testing.assert_array_equal(sharded, x)
