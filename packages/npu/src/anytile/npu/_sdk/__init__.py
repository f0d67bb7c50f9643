"""`anytile sdk npu`: stand-ins for aiecc, Peano, XRT and `aie.iron`, whose card is the simulator.

`tools` are the compilers, and `products` what they write. A host's XRT library, from xrt.cpp, runs `server`.
"""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from anytile import DeviceUnavailable
from anytile.backend import DeviceSpec
from anytile.backend.build import cached_folder, compile_library, resource, write_sources
from anytile.backend.sim import check_schedule_seed
from anytile.npu._models import SDK_SETTINGS
from anytile.npu._target import TARGETS, AIEArch

_AIE_MODULE = """\
# A command finds this on its path. It makes way for the real stand-in.
import gc
import sys

gc.disable()  # as in __main__.py
from anytile.npu import iron
from anytile.npu._sdk.card import open_card, settings

gc.freeze()
gc.enable()
del sys.modules["aie"]
iron.install(open_card() if settings() else None)
"""

_HERE = Path(__file__).parent
_TOOLS = {
    "bin/aiecc": "aiecc",
    "bin/aiecc.py": "aiecc",
    "bin/llvm-objcopy": "objcopy",
    "peano/bin/clang++": "peano",
    "peano/bin/clang": "peano",
    "libexec/server": "server",
}
_HEADERS = (
    *(f"xrt/xrt_{name}.h" for name in ("aie", "bo", "device", "hw_context", "kernel", "uuid")),
    *(
        f"{folder}/xrt_{name}.h"
        for folder in ("xrt/experimental", "experimental")
        for name in ("elf", "ext", "kernel", "module", "xclbin")
    ),
)
_TABLES = [f"aie_runtime_lib/{arch}/lut_based_ops.cpp" for arch in ("AIE2", "AIE2P")]
"""Makefiles compile these from mlir-aie's installation."""
_CMAKE_PACKAGE = """\
get_filename_component(_xrt "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(XRT_INCLUDE_DIRS "${_xrt}/include")
set(XRT_LINK_DIRS "${_xrt}/lib")
set(XRT_COREUTIL_LIBRARIES xrt_coreutil)
if(NOT TARGET XRT::xrt_coreutil)
  add_library(XRT::xrt_coreutil INTERFACE IMPORTED)
  target_include_directories(XRT::xrt_coreutil INTERFACE "${XRT_INCLUDE_DIRS}")
  target_link_directories(XRT::xrt_coreutil INTERFACE "${XRT_LINK_DIRS}")
  target_link_libraries(XRT::xrt_coreutil INTERFACE xrt_coreutil)
endif()
"""


@contextmanager
def environment(spec: DeviceSpec, *, profile: bool) -> Iterator[Mapping[str, str | Sequence[Path]]]:
    target = TARGETS[spec.model]
    if not target.is_npu:
        raise DeviceUnavailable(f"anytile sdk: nothing runs on {spec.name}; use npu:npu1 or npu:npu2")
    for name in spec.options.keys() - {"schedule_seed"}:
        raise TypeError(f"device {spec.name} has no option {name}; it takes schedule_seed")
    seed = check_schedule_seed(spec.options.get("schedule_seed"))
    root = _installed()
    card = {"spec": spec.name, "timeout": spec.timeout, "seed": seed, "checks_all": spec.checks_all}
    yield {
        SDK_SETTINGS: json.dumps(card | {"profile": profile, "root": str(root)}),
        "ANYTILE_NPU_SERVER": str(root / "libexec/server"),
        "NPU2": "1" if target.arch is AIEArch.AIE2p else "0",
        "PEANO_INSTALL_DIR": str(root / "peano"),
        "XILINX_XRT": str(root),
        "PATH": [root / "bin"],
        "PYTHONPATH": [root / "python"],
        "CPATH": [root / "include"],
        "LIBRARY_PATH": [root / "lib"],
        "LD_LIBRARY_PATH": [root / "lib"],
        "CMAKE_PREFIX_PATH": [root],
    }


def _installed() -> Path:
    """It is in the cache, as a build folder remembers where XRT was from one command to the next."""
    header, source = ((_HERE / name).read_text() for name in ("xrt.h", "xrt.cpp"))
    python = shlex.quote(sys.executable)
    scripts = {
        **{name: f'#!/bin/sh\nexec {python} -P -m {__name__} {tool} "$@"\n' for name, tool in _TOOLS.items()},
        **dict.fromkeys(("bin/python", "bin/python3"), f'#!/bin/sh\nexec {python} "$@"\n'),
    }
    files = {
        **scripts,
        **dict.fromkeys((f"include/{name}" for name in _HEADERS), "#include <xrt/simulated.h>\n"),
        "include/xrt/simulated.h": header,
        **dict.fromkeys(_TABLES, resource("npu/include/lut_based_ops.cpp").read_text()),
        "share/cmake/XRT/xrt-config.cmake": _CMAKE_PACKAGE,
        "python/aie.py": _AIE_MODULE,
        "python/pyxrt.py": f"from {__name__}.pyxrt import *\n",
    }

    def write(folder: Path) -> list[Path]:
        write_sources(files, folder)
        for name in scripts:
            (folder / name).chmod(0o755)
        library = compile_library({"xrt.cpp": source}, name="the simulator's XRT")
        (folder / "lib").mkdir()
        (folder / "lib/libxrt_coreutil.so").write_bytes(library.read_bytes())
        return []

    return cached_folder(["npu sdk", files, source], write, doing="installing the simulated SDK")
