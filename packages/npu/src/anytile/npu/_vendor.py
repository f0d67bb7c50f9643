"""The `vendor` runtime: AMD's tools build a design through its Makefile, and XRT runs it on the card."""

import hashlib
import math
import os
import shutil
import subprocess
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anytile._dtypes import Array
from anytile._errors import CompileError, DeviceUnavailable, KernelFault
from anytile._jit import cached_folder, compile_library, load_library, missing_compiler
from anytile._jit.files import write_sources
from anytile.npu._makefile import INSTRUCTIONS, XCLBIN
from anytile.npu._project import Unit, outside_headers

_DECLARATIONS = """
uintptr_t anytile_xrt_open(unsigned index, char* error, size_t room);
int anytile_xrt_select(uintptr_t card, const char* name, const char* xclbin, size_t xclbin_bytes,
                       const char* words, size_t word_bytes, char* error, size_t room);
int anytile_xrt_run(uintptr_t card, int count, const uintptr_t* arrays, const size_t* bytes,
                    const bool* drained, unsigned timeout_ms, char* error, size_t room);
void anytile_xrt_close(uintptr_t card);
"""

_COMPLETED = 4
_STATES = {5: "ERROR", 6: "ABORT", 8: "TIMEOUT"}
_DIAGNOSTIC_LINES = 60


def unavailable_reason() -> str | None:
    """What is not installed, and how to fix that. Whether there is a card shows when one is opened."""
    if not shutil.which("aiecc"):
        return "aiecc is not on the PATH; install AMD's mlir-aie, and source its env_setup.sh"
    if not _peano().is_file():
        return "Peano was not found; install llvm-aie, and set PEANO_INSTALL_DIR to its folder"
    if not shutil.which("make"):
        return "make is not on the PATH; install it (on Debian or Ubuntu: sudo apt install make)"
    if _xrt_folders() is None:
        return (
            "XRT's headers were not found; install XRT with the XDNA driver, and set XILINX_XRT to its folder"
        )
    return missing_compiler()


class Card:
    """One NPU. Launches on it take turns."""

    def __init__(self, index: int) -> None:
        if reason := unavailable_reason():
            raise DeviceUnavailable(reason)
        self._index = index
        self._host = _compile_host()
        self._lock = threading.Lock()
        self._card = self._host.anytile_xrt_open(index, *(error := _ErrorText()).arguments)
        if not self._card:
            raise DeviceUnavailable(
                f"XRT cannot open NPU {index}: {error}; `xrt-smi examine` lists the cards that it sees"
            )
        self._close = weakref.finalize(self, self._host.anytile_xrt_close, self._card)
        self._close.atexit = False  # a thread may still be in a launch, and the driver frees the contexts

    def load(self, sources: Mapping[str, str], units: Iterable[Unit] = ()) -> "LoadedDesign":
        """Build a design from its files, unless the cache has it. `units` are what its Makefile compiles."""
        aiecc = Path(shutil.which("aiecc") or "")
        versions = [(str(tool), tool.stat().st_size, tool.stat().st_mtime_ns) for tool in (aiecc, _peano())]
        headers = Path(os.environ.get("MLIR_AIE_INSTALL_DIR") or aiecc.parents[1], "include").absolute()
        flags = [flag for unit in units for flag in unit.flags]

        def build(folder: Path) -> list[Path]:
            _make(sources, folder)
            return outside_headers(sources.values(), flags, headers)

        key = [dict(sources), versions, str(headers)]
        folder = cached_folder(key, build, doing="running aiecc")
        xclbin, words = ((folder / name).read_bytes() for name in (XCLBIN, INSTRUCTIONS))
        return LoadedDesign(self, hashlib.sha256(xclbin + words).hexdigest(), xclbin, words)

    def run(
        self, design: "LoadedDesign", arrays: Sequence[Array], drained: Sequence[bool], timeout: float
    ) -> bool:
        addresses = [array.ctypes.data for array in arrays]
        sizes = [array.nbytes for array in arrays]
        milliseconds = math.ceil(min(timeout * 1000, 2**31 - 1))
        binaries = design.xclbin, len(design.xclbin), design.words, len(design.words)
        error = _ErrorText()
        with self._lock:
            if not self._close.alive:
                raise DeviceUnavailable(f"NPU {self._index} was closed before the launch; open it again")
            reloaded = self._host.anytile_xrt_select(
                self._card, design.name.encode(), *binaries, *error.arguments
            )
            if reloaded < 0:
                raise DeviceUnavailable(
                    f"XRT cannot load the design on NPU {self._index}: {error}; "
                    "check that the device spec names the card's generation, npu1 or npu2"
                )
            state = self._host.anytile_xrt_run(
                self._card, len(arrays), addresses, sizes, list(drained), milliseconds, *error.arguments
            )
        if state == _COMPLETED:
            return bool(reloaded)
        if state < 0:
            raise KernelFault(f"XRT could not launch the design: {error}")
        raise KernelFault(
            f"the NPU ended the launch in state {_STATES.get(state, state)}, and does not say why; "
            'run the design with runtime="sim", which explains a hang'
        )

    def close(self) -> None:
        with self._lock:
            self._close()


@dataclass(frozen=True)
class LoadedDesign:
    """It holds the binaries themselves, as the cache may drop their folder, or build it again."""

    card: Card
    name: str
    xclbin: bytes = field(repr=False)
    words: bytes = field(repr=False)

    def run(self, arrays: Sequence[Array], drained: Sequence[bool], timeout: float) -> bool:
        """Launch on the sequence's arguments, which are contiguous. The `drained` ones are written to.

        True if the design had been taken off the card since its last launch, to make room for others.
        """
        return self.card.run(self, arrays, drained, timeout)


class _ErrorText:
    """Room for the host to say what went wrong."""

    def __init__(self) -> None:
        import cffi

        self._text = bytearray(1024)
        self.arguments = cffi.FFI().from_buffer(self._text), len(self._text)

    def __str__(self) -> str:
        return self._text.partition(b"\0")[0].decode(errors="replace")


def _peano() -> Path:
    return Path(os.environ.get("PEANO_INSTALL_DIR") or os.devnull, "bin", "clang++")


def _xrt_folders() -> tuple[Path, Path] | None:
    """XRT's folders of headers and of libraries. Debian puts the headers one level down."""
    chosen = os.environ.get("XILINX_XRT")
    for root in [Path(chosen).absolute()] if chosen else [Path("/opt/xilinx/xrt"), Path("/usr")]:
        for headers in (root / "include", root / "include" / "xrt"):
            if (headers / "xrt" / "xrt_device.h").is_file():
                return headers, root / "lib"
    return None


def _compile_host() -> Any:
    folders = _xrt_folders()
    assert folders is not None
    headers, libraries = folders
    library = compile_library(
        {"xrt_host.cpp": Path(__file__).with_name("_xrt_host.cpp").read_text()},
        name="the XRT host",
        include_dirs=[headers],
        link_flags=[f"-L{libraries}", "-Xlinker", f"-rpath={libraries}", "-lxrt_coreutil", "-luuid"],
    )
    return load_library(library, _DECLARATIONS)


def _make(sources: Mapping[str, str], folder: Path) -> None:
    write_sources(sources, folder)
    result = subprocess.run(
        ["make", f"PEANO_INSTALL_DIR={str(_peano().absolute().parents[1]).replace('$', '$$')}"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if result.returncode != 0 or not all((folder / name).is_file() for name in (XCLBIN, INSTRUCTIONS)):
        output = result.stdout.decode(errors="replace").splitlines()[-_DIAGNOSTIC_LINES:]
        raise CompileError("\n".join([f"AMD's tools did not build {XCLBIN} and {INSTRUCTIONS}:", *output]))
