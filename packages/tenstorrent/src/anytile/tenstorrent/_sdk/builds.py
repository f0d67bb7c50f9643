"""What ttnn meant to compile, from the command that recorder.cpp saved and the files that ttnn generated."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from anytile import CompileError
from anytile.backend.build import read_source
from anytile.tenstorrent._program import (
    BLOCK_FLOATS,
    FACE_SIDE,
    ComputeConfig,
    Format,
    KernelSpec,
    TileShape,
    data_format,
    format_of_code,
    origin,
)

_GENERATED = re.compile(r'#include "(\w+_generated\.h)"')
_SOURCE = re.compile(r'#include "(/.*)"')
_DEFINE = re.compile(r"^#define (\w+(?:\([^)]*\))?) ?(.*)$", re.MULTILINE)
_TABLE = re.compile(r"(\w+)\[\d+\] = \{([^}]*)\}")
_SCRATCHPAD = re.compile(r"ScratchpadBindingToken \w+\{(\d+)u, (\d+)u")
# The simulator has its own of these, or they would differ between builds that are the same.
_BUILD_MACROS = re.compile(
    r"ARCH_|COMPILE_FOR_|UCK_CHLKC_|KERNEL_|FULL_KERNEL_NAME|NUM_(DRAM|L1)_BANKS|NAMESPACE|PROCESSOR_INDEX"
)
_FIDELITIES = {"0": "LoFi", "2": "HiFi2", "3": "HiFi3", "4": "HiFi4"}
_FLOAT32 = 0
# In these tables RawUInt16 is Float16 and RawUInt8 is Lf8, which no tensor has. 255 is no format.
_RAW_FORMATS = {1: "uint16", 10: "uint8", 255: "uint8"}


class Build(NamedTuple):
    kernel: KernelSpec
    """With no cores or run-time arguments."""
    tables: dict[str, list[int]]
    l1_banks: int
    scratchpads: list[tuple[int, int]]
    """For each, the common argument that has its address, and its size."""

    def tiles(self, index: int) -> tuple[Format, TileShape]:
        """Those of a circular buffer."""
        code, columns, face_rows, faces = (
            self.tables[f"unpack_{name}"][index]
            for name in ("src_format", "tile_c_dim", "tile_face_r_dim", "tile_num_faces")
        )
        origin.set(self.kernel.origin)
        # Pooling has the unpacker and the packer take fewer faces than a tile has, or shorter ones.
        if face_rows == 1:  # a scaler, of which only the top counts
            faces = min(faces, 2)
        columns = min(columns, faces * FACE_SIDE)
        rows = faces * face_rows * FACE_SIDE // columns
        if face_rows != min(rows, FACE_SIDE):
            raise CompileError(
                f"{self.kernel.name} gives cb{index} {faces} faces of {face_rows} rows, but the simulator "
                "has short faces only side by side"
            )
        return data_format("ttnn", _RAW_FORMATS.get(code) or format_of_code(code)), (rows, columns)


def read_build(folder: Path, processor: int | None) -> Build:
    """`folder` is one RISC-V's. For a compute kernel that is the unpack thread, and `processor` is None."""
    command = os.fsdecode(next(folder.glob("*.o")).read_bytes()).split("\0")
    macros = {
        name: value if sign else "1"
        for name, sign, value in (word[2:].partition("=") for word in command if word.startswith("-D"))
    }
    generated = folder.parent

    def text_of(name: str) -> str:
        return read_source(generated / name) if (generated / name).exists() else ""

    def inlined(include: re.Match[str]) -> str:
        return "" if include[1] == "defines_generated.h" else text_of(include[1]).replace("#pragma once", "")

    text = text_of("chlkc_unpack.cpp" if processor is None else "kernel_includes.hpp")
    text = _GENERATED.sub(inlined, text.removeprefix("#define TRISC_UNPACK\n"))
    source = _SOURCE.search(text)
    descriptors = text_of("chlkc_descriptors.h")
    tables = {name: list(map(int, re.findall(r"\d+", items))) for name, items in _TABLE.findall(descriptors)}
    folders = [(folder / word[2:]).resolve() for word in command if word.startswith("-I")]
    folders = [each for each in folders if each.is_dir() and not each.is_relative_to(generated.resolve())]
    metalium = [each for each in folders if _is_metaliums(each)]
    package = next(each.parents[2] for each in metalium if each.match("tt_metal/hw/inc"))
    others = [each for each in folders if each not in metalium]
    named = re.findall(r'\{"(.*?)",(\d+)\}', text_of("named_ct_arg_map_generated.h"))
    kernel = KernelSpec(
        role="compute" if processor is None else "writer" if macros["NOC_INDEX"] == "1" else "reader",
        name=Path(source[1]).name if source else "kernel.cpp",
        text=f"#include <array>\n{text}",  # Metalium's firmware has the standard headers
        path=None,
        cores=(),
        args={},
        common_args=(),
        compile_args=tuple(map(int, re.findall(r"\d+", macros.get("KERNEL_COMPILE_TIME_ARGS", "")))),
        named_args={name: int(value) for name, value in named},
        defines={name: value for name, value in macros.items() if not _BUILD_MACROS.match(name)}
        | dict(_DEFINE.findall(text_of("defines_generated.h"))),
        include_dirs=tuple(each for each in others if not each.is_relative_to(package)),
        origin=source[1] if source else "a kernel that was given as text",
        noc=int(macros.get("NOC_INDEX", 0)),
        processor=processor,
        compute=_compute_config(descriptors, tables) if processor is None else ComputeConfig(),
        metalium_dirs=tuple(metalium),
        ttnn_dirs=tuple(each for each in others if each.is_relative_to(package)),
    )
    scratchpads = [(int(argument), int(size)) for argument, size in _SCRATCHPAD.findall(text)]
    return Build(kernel, tables, int(macros["NUM_L1_BANKS"]), scratchpads)


def _is_metaliums(folder: Path) -> bool:
    return "tt_metal" in folder.parts or "sfpi" in folder.parts


def _compute_config(descriptors: str, tables: dict[str, list[int]]) -> ComputeConfig:
    formats = list(zip(tables["unpack_src_format"], tables["unpack_dst_format"], strict=True))
    packed = zip(tables["pack_src_format"], tables["pack_dst_format"], strict=True)
    block_floats = [each.code for each in BLOCK_FLOATS.values()]
    return ComputeConfig(
        fp32_dst="DST_ACCUM_MODE = true" in descriptors,
        unpack_to_dst=tuple(index for index, pair in enumerate(formats) if pair == (_FLOAT32, _FLOAT32)),
        dst_full_sync="SyncFull" in descriptors,
        fidelity=_FIDELITIES[re.findall(r"MathFidelity>\((\d)\)", descriptors)[0]],
        approx="APPROX = true" in descriptors,
        precise_bfp8=any(after in block_floats and before not in block_floats for before, after in packed),
    )
