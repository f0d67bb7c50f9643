"""Compiles a kernel's Verilog, through CXXRTL, into a library that the stream driver can clock.

Each operator's file becomes a library of its own, which the kernel holds as a CXXRTL black box. Kernels
share those through the cache, so a new one compiles only its wiring.
"""

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from anytile import CompileError
from anytile.backend.build import cached_folder, compile_library, resource, write_sources
from anytile.fpga import _tools
from anytile.fpga._codegen.rtl.design import Design

# The runtime's headers parse much faster as C++14, and -O2 doubles the wait for little speed.
_FLAGS = ("-std=c++14", "-O1", "-fvisibility=hidden", "-DNDEBUG", "-w")
# The kernel sees a black box's result change only at a clock edge.
_ASSERT_REGISTERED = "flatten; select -assert-none o:* %cie* i:* %i"
_MEMBER = re.compile(r"^\t(/\*\w+\*/ )?(?:value|wire)<(\d+)> p_(\w+);$", re.MULTILINE)


class Operator(NamedTuple):
    module: str
    ports: dict[str, int]
    library: Path


def compile_model(design: Design, sources: Mapping[str, str], *, waveform: bool) -> Path:
    modules = [f"anytile_{name}" for name in design.operators]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        operators = list(pool.map(lambda module: _compile_operator(module, sources), modules))

    file = f"{design.top}.v"
    inside = {f"{module}.v" for module in modules}
    files = {
        name: text for name, text in sources.items() if name.endswith((".v", ".vh")) and name not in inside
    }
    files["operators.v"] = "".join(map(_black_box, operators))
    model = _translate(design.top, files, "setattr -set keep 1 w:probe_*", debug_level=4 if waveform else 0)
    ports = _ports(model)
    for name, width in design.ports.items():
        if ports.get(name) != width:
            found = f"has {ports[name]}" if name in ports else "is missing"
            raise CompileError(
                f"{file}: port {name} must have {width} bits for the simulator to drive it, but it {found}; "
                "keep the kernel's ports as they were generated"
            )
    signals = [name for _, _, name in _members(model) if name in design.ports or name.startswith("probe_")]
    lines = [
        *(["#define ANYTILE_WAVEFORM"] if waveform else []),
        '#include "model.h"',
        "#include <anytile_rtl/cxxrtl_model.hpp>",
        *(
            f"ANYTILE_BLACK_BOX({_mangle(op.module)}, {op.module}_create)"
            for op in operators
            if f"struct bb_{_mangle(op.module)} " in model
        ),
        f"ANYTILE_KERNEL({_mangle(design.top)}, anytile_create_model,",
        *(f'  {{"{name}", chunks(top.{_mangle(name)})}},' for name in signals),
        ")",
    ]
    return _compile(design.top, model, lines, [str(op.library) for op in operators])


def _compile_operator(module: str, sources: Mapping[str, str]) -> Operator:
    files = {name: text for name, text in sources.items() if re.fullmatch(rf"{module}(\.v|-\d+\.mem)", name)}
    try:
        model = _translate(module, files, _ASSERT_REGISTERED, debug_level=0)
    except CompileError as error:
        if "selection is not empty" not in str(error):
            raise
        raise CompileError(
            f"{module}.v: an operator's y must come from registers, but an input reaches it within a clock; "
            "put that logic before the last register, or in the kernel's file"
        ) from None
    ports = _ports(model)
    if ports.keys() | {"b"} != {"clk", "enable", "a", "b", "y"} or max(ports.values()) > 64:
        raise CompileError(
            f"{module}.v: an operator's ports are clk, enable, a, perhaps b, and y, of up to 64 bits, not "
            f"{', '.join(f'{name}[{bits}]' for name, bits in ports.items())}; keep them as they are"
        )
    lines = [
        '#include "model.h"',
        "#include <anytile_rtl/cxxrtl_model.hpp>",
        f"ANYTILE_OPERATOR({_mangle(module)}, {module}_create)",
    ]
    return Operator(module, ports, _compile(module, model, lines, []))


def _translate(top: str, files: Mapping[str, str], extra_command: str, *, debug_level: int) -> str:
    """CXXRTL's C++ for the Verilog in `files`."""
    commands = [
        *(f"read_verilog {name}" for name in files if name.endswith(".v")),
        f"hierarchy -check -top {top}",
        "proc",
        extra_command,
        "flatten",
        "opt_dff",
        "opt_clean" if debug_level else "opt_clean -purge",
        "select =*",  # black boxes too
        f"write_cxxrtl -g{debug_level} model.h",
    ]

    def build(folder: Path) -> list[Path]:
        write_sources(files, folder)
        return _tools.yosys(*commands, folder=folder, subject=f"{top}.v")

    key = ["cxxrtl", dict(files), commands, _tools.versions()]
    return (cached_folder(key, build, doing=f"translating {top}.v") / "model.h").read_text(errors="replace")


def _compile(name: str, model: str, lines: list[str], libraries: list[str]) -> Path:
    return compile_library(
        {"model.h": model, "model.cpp": "\n".join([*lines, ""])},
        name=f"the simulation of {name}",
        flags=_FLAGS,
        prelude="cxxrtl/cxxrtl.h",
        include_dirs=[_tools.cxxrtl_include_folder(), resource("fpga/include")],
        link_flags=libraries,
    )


def _black_box(operator: Operator) -> str:
    kinds = {"clk": '(* cxxrtl_edge = "p" *) input', "y": "(* cxxrtl_sync *) output"}
    ports = (f"{kinds.get(name, 'input')} [{bits - 1}:0] {name}" for name, bits in operator.ports.items())
    return f"(* cxxrtl_blackbox *) module {operator.module}({', '.join(ports)}); endmodule\n"


def _members(model: str) -> list[tuple[bool, int, str]]:
    """The top module's reachable signals: whether each is a port, its width and its name."""
    top = model[model.index("\nstruct p_") :]
    return [(bool(port), int(bits), name.replace("__", "_")) for port, bits, name in _MEMBER.findall(top)]


def _ports(model: str) -> dict[str, int]:
    return {name: bits for is_port, bits, name in _members(model) if is_port}


def _mangle(name: str) -> str:
    return "p_" + name.replace("_", "__")
