"""`anytile sdk npu`: a Makefile, its compilers and its hosts, on the simulator."""

import subprocess
import sys

import numpy as np
import pytest

from anytile.npu import Source

X = np.arange(4, dtype=np.int32)

KERNEL = """extern "C" void tally(int* x, int* y) {
  static int calls;
  ++calls;
  for (int i = 0; i < 4; ++i) y[i] = FACTOR * x[i] + calls;
}
"""
HOST = """
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>
#include <cstdio>

int main(int count, char** words) {
  xrt::device device(0);
  xrt::xclbin xclbin(std::string("final.xclbin"));
  device.register_xclbin(xclbin);
  xrt::kernel kernel(xrt::hw_context(device, xclbin.get_uuid()), xclbin.get_kernels()[0].get_name());
  std::ifstream file(words[1], std::ios::binary);
  const std::string code{std::istreambuf_iterator<char>(file), {}};
  xrt::bo instructions(device, code.size(), XCL_BO_FLAGS_CACHEABLE, kernel.group_id(1));
  xrt::bo both(device, 64, XRT_BO_FLAGS_HOST_ONLY, kernel.group_id(3));
  instructions.write(code.data());
  instructions.sync(XCL_BO_SYNC_BO_TO_DEVICE);
  int* data = both.map<int*>();
  for (int round = 0; round < 3; ++round) {
    data[3] = round + 1;
    if (round != 1) both.sync(XCL_BO_SYNC_BO_TO_DEVICE);
    try {
      kernel(3, instructions, code.size() / 4, both, xrt::bo(both, 16, 32)).wait();
    } catch (const std::runtime_error& error) {
      return std::puts(error.what()), 2;
    }
    both.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
    std::printf("%d ", data[11]);
  }
}
"""
PYTHON_HOSTS = """
import sys, numpy as np, pyxrt
import aie.iron as iron
from aie.utils import DefaultNPURuntime, NPUKernel

x, y = iron.arange(4, dtype=np.int32), iron.zeros(4, dtype=np.int32)
kernel = NPUKernel("final.xclbin", "insts.bin")
print([DefaultNPURuntime.run_test(kernel, [x, y], {1: 10 * x.numpy() + 1}) for _ in range(2)])

device, xclbin, code = pyxrt.device(0), pyxrt.xclbin("final.xclbin"), open("insts.bin", "rb").read()
device.register_xclbin(xclbin)
run = pyxrt.kernel(pyxrt.hw_context(device, xclbin.get_uuid()), "MLIR_AIE")
kinds = (len(code), pyxrt.bo.cacheable), (16, pyxrt.bo.host_only), (16, pyxrt.bo.host_only)
buffers = [pyxrt.bo(device, size, flags, 0) for size, flags in kinds]
for buffer, data in zip(buffers, (code, x.numpy())):
    buffer.write(data, 0)
    buffer.sync(pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)
run(3, buffers[0], len(code) // 4, *buffers[1:]).wait()
buffers[2].sync(pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE)
print(buffers[2].read(16, 0).view(np.int32).tolist())
for mistake in (
    lambda: run(3, buffers[0], 8, *buffers[1:]),
    lambda: run(3, buffers[1], 4, *buffers[1:]),
    lambda: pyxrt.run(run).wait(),
    lambda: [pyxrt.hw_context(device, xclbin.get_uuid()) for _ in range(6)],
):
    try:
        mistake()
    except Exception as error:
        print(error, file=sys.stderr)

from aie.utils.xrt import execute, setup_aie
app = setup_aie("final.xclbin", "insts.bin", 4, np.int32, None, None, 2, np.int32)
print(execute(app, x.numpy()).tolist())

from aie.utils.config import root_path
open(f"{root_path()}/aie_runtime_lib/AIE2/lut_based_ops.cpp").close()
print("found")
"""


def sdk(folder, script, spec="npu"):
    command = [sys.executable, "-m", "anytile", "sdk", spec, "--", "sh", "-ec", script]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def project(tmp_path_factory, npu, mlir_in):
    """An export, built by its own Makefile, with a host that C++11 is enough for."""
    m = mlir_in(tmp_path_factory.mktemp("sources"))
    source = Source(m.write("tally.cc", KERNEL), defines={"FACTOR": 10}, rename={"tallied": "tally"})
    folder = tmp_path_factory.mktemp("an export é")
    for name, text in npu.kernel(m.calling("tallied"), link=source).sources(X).items():
        (folder / name).write_text(text)
    (folder / "host.cpp").write_text(HOST)
    built = sdk(folder, "make; c++ -std=c++11 -Wall -Werror host.cpp -lxrt_coreutil -o host")
    assert built.returncode == 0, built.stderr
    return folder


def test_a_host_runs_an_export_and_the_card_sees_only_what_was_synced(project):
    assert sdk(project, "./host insts.bin").stdout == "11 12 33 "
    for product in ("final.xclbin", "insts.bin"):
        assert b"for the NPU simulator, not for a card" in (project / product).read_bytes()[:64]


def test_pythons_hosts_run_it_too(project):
    (project / "hosts.py").write_text(PYTHON_HOSTS)
    ran = sdk(project, "python3 hosts.py")
    assert ran.stdout == "[0, 1]\n[1, 11, 21, 31]\n[3, 13]\nfound\n"
    assert "argument 2 of the sequence has 16 bytes, and the host's buffer has 8" in ran.stderr
    for complaint in ("count of words", "bo.cacheable", "was not started", "all 6 hardware contexts"):
        assert complaint in ran.stderr


def test_peano_keeps_the_flags_that_matter_and_tells_make_of_headers(tmp_path):
    (folder := tmp_path / "my $ headers").mkdir()
    for name in ("first", "second"):
        (folder / f"{name}.h").write_text(f"#if ONE\n#define {name} 1\n#endif\n")
    (tmp_path / "k.cc").write_text("static_assert(first == second && char(-1) > 0);\n")
    (tmp_path / "Makefile").write_text("k.o:\n\t@echo stale\n-include k.d\n")
    peano = '"$PEANO_INSTALL_DIR/bin/clang++" --target=aie2-none-unknown-elf -c k.cc'
    flags = "-MMD -MP -DONE -funsigned-char -idirafter 'my $ headers' -include first.h -imacros second.h"
    ran = sdk(tmp_path, f"{peano} {flags}; make -q; touch -d tomorrow my*/second.h; make; {peano} @flags")
    assert "stale" in ran.stdout, ran.stderr
    assert "@flags is not simulated" in ran.stderr


def test_a_hang_is_explained_and_ends_the_host(project, tmp_path):
    short = (project / "aie.mlir").read_text().replace("9223372036854775807", "2")
    (tmp_path / "short.mlir").write_text(short)
    build = "aiecc --get-xclbin --get-npu-insts --npu-insts-name=insts.bin short.mlir"
    ran = sdk(tmp_path, f"cp '{project}/kernels.a' .; {build}; '{project}/host' insts.bin")
    assert (ran.returncode, ran.stdout) == (1, "11 12 ")
    assert "that is up to core (0, 2), which has finished" in ran.stderr
    assert f"{tmp_path}/short.mlir:" in ran.stderr
    mixed = sdk(project, f"./host '{tmp_path}/insts.bin'")
    assert (mixed.returncode, "the instructions are of another design" in mixed.stdout) == (2, True)


def test_the_stand_ins_refuse_what_they_cannot_do(project, tmp_path):
    (tmp_path / "aie.mlir").write_text((project / "aie.mlir").read_text())
    script = (
        "aiecc aie.mlir || true; aiecc --get-ctrlpkt aie.mlir || true; echo x > kernels.a; aiecc aie.mlir"
    )
    missing, option, foreign = sdk(tmp_path, script).stderr.splitlines()
    assert "tallied is linked with kernels.a, which is not in" in missing
    assert "--get-ctrlpkt is not simulated" in option
    assert "kernels.a is no object of the simulator's" in foreign
    assert (
        "the design is for npu1_1col, and the device is npu2"
        in sdk(project, "./host insts.bin", "npu:npu2").stdout
    )
