"""Compiles the kernels of a ttnn wheel, with the simulator's headers.

    python tests/tenstorrent/upstream/kernels.py SITE_PACKAGES/ttnn [--keep FILE] [NAME...]

Only their hosts know their arguments, so these are made up. The named bindings are those that the text
mentions. A kernel that lacks macros gets values that a host might give, and one that refuses its compile-time
arguments is tried with others. So code behind most defines is not seen.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from ml_dtypes import bfloat16

from anytile.backend.build import host_compiler, resource
from anytile.tenstorrent import metal
from anytile.tenstorrent._models import WORMHOLE
from anytile.tenstorrent._simulator import compiler, headers

BINDINGS = {
    "args": "constexpr experimental::CtaVal<uint32_t> {name}{{guess({number})}};",
    "dfb": "constexpr DFBBindingToken {name}{{{number} % 32}};",
    "sem": "constexpr SemaphoreBindingToken {name}{{2}};",
    "tensor": "constexpr tensor_accessor::TensorBindingToken<0, 0> {name}{{}};",
    "scratch": "constexpr ScratchpadBindingToken {name}{{0, 64}};",
}
NOT_BINDINGS = {"AccessPattern", "get_token_if_present"}
GENERATED = """
#define get_named_compile_time_arg_val(name) guess(number_of(name))
#define get_ct_arg guessed
constexpr uint32_t guess(uint32_t n);
constexpr uint32_t number_of(const char* name) { return *name ? (*name + 7 * number_of(name + 1)) % 31 : 0; }
template <uint32_t n> constexpr uint32_t guessed() { return guess(n); }
uint32_t get_vararg(uint32_t), get_common_vararg(uint32_t);
namespace dfb { template <internal::TemplateString> constexpr auto get_token_if_present() {
  return static_cast<const DFBBindingToken<>*>(nullptr); } }
namespace tensor { template <internal::TemplateString> constexpr auto get_token_if_present() {
  return static_cast<const tensor_accessor::NullTensorBindingToken*>(nullptr); } }
"""
GUESSES = ("2", "n % 31 + 1", "1", "32", "0")  # for compile-time argument n
# What hosts define. A kernel gets a group if its errors name a key of it.
DEFINES = [
    {"REDUCE_OP": "ckernel::PoolType::MAX", "REDUCE_DIM": "ckernel::ReduceDim::REDUCE_ROW"},
    {"TERNARY_SFPU_OP_INIT": "where_tile_init", "TERNARY_SFPU_OP_FUNC": "where_tile<DataFormat::Float16_b>"},
    {
        **{f"PROCESS_{side}_ACTIVATIONS(i)": "" for side in ("LHS", "RHS", "POST")},
        "BINARY_OP": "add_tiles",
        "BINARY_OP_TYPE": "EltwiseBinaryType::ELWADD",
        "BCAST_INPUT": "1",
        "BINARY_SFPU_INIT": "add_binary_tile_init();",
        "BINARY_SFPU_OP": "add_binary_tile",
    },
    {"cb_bcast": None, "SRC_BCAST": "1"},
    {
        "CHAIN_BCAST_OP": "compute_kernel_lib::BinaryFpuOp::Add",
        "CHAIN_BCAST_DIM": "compute_kernel_lib::BroadcastDim::Row",
    },
    {
        "BCAST_LLKOP": "EltwiseBinaryType::ELWADD",
        "BCAST_DIM": "BroadcastType::ROW",
        "BCAST_OP": "add_tiles_bcast",
    },
    {"ELTWISE_OP": "add_tiles", "ELTWISE_OP_TYPE": "EltwiseBinaryType::ELWADD"},
    {"EXP_APPROX": "0", "EXP_APPROX_MODE": "0"},
    {f"{name}_GRANULARITY": "1" for name in ("STATS", "SUB_EXP", "MUL_BCAST", "DHT", "REDUCE")},
    {f"{name}_DATA_FORMAT": "DataFormat::Int32" for name in ("ADDCMUL", "COPY_DEST")},
    {
        f"FILL_TILE_WITH_FIRST_{part.upper()}{layout}{side}": f"fill_tile_with_first_{part}{kind}"
        for part in ("row", "column")
        for layout, kind in (("", "_bfloat16"), ("_RM", "_rm"))
        for side in ("", "_B")
    },
    {"TYPECAST_LLK_INIT": "typecast_tile_init<5, 0>", "TYPECAST_LLK": "typecast_tile<5, 0>"},
    {"SFPU_OP_CHAIN_0": "exp_tile_init(); exp_tile(0);"},
    {"RELOAD_IMPL": "0"},
]
OF_THE_ARGUMENTS = re.compile(
    r"static assertion|constant expression|non-constant|division by zero|is not a constant|GCC unroll"
)
FOLDERS = [
    "",
    "ttnn",
    "ttnn/cpp",
    "tt_metal",
    "tt_metal/hw/inc",
    "tt_metal/api",
    "tt_metal/hostdevcommon/api",
    "tt_metal/hw/inc/internal/tt-1xx/wormhole",
    "tt_metal/tt-llk/common",
]
COMPILED = ("compile", "compile, but may call what is not simulated")
INCLUDE = re.compile(r'#include "(.*)"')


def prelude(role):
    program = metal.Program()
    program.circular_buffer((0, 0), tuple(range(32)), pages=1, dtype=bfloat16)
    getattr(program, role)("", (0, 0), compile_args=[2] * 200)
    own = compiler._prelude(compiler._Unit.of(program._kernels[0], program, WORMHOLE, False), ["MATH"])
    return f"#include <{headers.STANDARD}>\n{own}{GENERATED}"


def text_around(path):
    text = path.read_text(errors="replace")
    beside = [path.parent / name for name in INCLUDE.findall(text)]
    return text + "".join(each.read_text(errors="replace") for each in beside if each.is_file())


def bindings(text):
    return "".join(
        f"namespace {space} {{ {form.format(name=name, number=number)} }}\n"
        for space, form in BINDINGS.items()
        for number, name in enumerate(
            sorted(set(re.findall(rf"(?<![\w:]){space}::(\w+)", text)) - NOT_BINDINGS)
        )
    )


def kernels_of(root):
    """All but those for Quasar and those that mention the fabric."""
    return [
        path
        for path in sorted((root / "ttnn/cpp/ttnn/operations").rglob("*.cpp"))
        if "quasar" not in str(path.relative_to(root))
        and re.search(r"kernel_main|TT_KERNEL", text := path.read_text(errors="replace"))
        and "kernels" in str(path.parent.relative_to(root))
        and "fabric" not in text
    ]


def role_of(path):
    names = [str(path).rpartition("/operations/")[2], *INCLUDE.findall(path.read_text(errors="replace"))]
    return (
        "compute"
        if any(re.search(r"compute/|compute\w*\.[ch]pp|/(moreh_)?\w+_kernel.cpp", name) for name in names)
        else "reader"
    )


def compiled(flags, source):
    """The assembly, or else the errors."""
    command = [*host_compiler(), *flags, "-S", "-o", "-", "-x", "c++", "-"]
    done = subprocess.run(
        command, input=source, text=True, capture_output=True, timeout=300, env=os.environ | {"LC_ALL": "C"}
    )
    return done.stdout if done.returncode == 0 else None, list(
        dict.fromkeys(re.findall(r".*error: .*", done.stderr))
    )


def check(flags, header, path):
    """A verdict, and the first errors that the made-up arguments do not explain."""
    text, defines, guesses, first = text_around(path), {}, list(GUESSES), None
    start = f"#include <{headers.PRINTING}>\n" * ("PRINT" in text) + f"#include <{headers.SFPI}>\n" * bool(
        role_of(path) == "compute" and compiler._USES_SFPI.search(text)
    )
    while guesses:
        macros = "".join(f"#define {name} {value}\n" for name, value in defines.items() if value is not None)
        guess = f"constexpr uint32_t guess(uint32_t n) {{ return {guesses[0]}; }}\n"
        source = f'{start}{guess}{macros}{bindings(text)}#include "{path}"\n'
        # A precompiled header cannot take the macros that it reads.
        whole = f"{''.join(compiler._READ_BY_HEADERS.findall(macros))}{header.read_text()}{source}"
        assembly, errors = (
            compiled(flags, whole)
            if "REDUCE_OP" in defines
            else compiled([*flags, f"-include{header}"], source)
        )
        if any(compiler.UNROLL_REFUSED in error for error in errors):
            assembly, errors = compiled(flags, compiler.without_unrolling(whole, flags))
        if assembly is not None:
            return COMPILED["tensix11unsimulated" in assembly], []
        named = set(re.findall(r"\w+", " ".join(error.partition("error: ")[2] for error in errors)))
        more = [group for group in DEFINES if group.keys() - defines and named & {*group}]
        if more:
            defines |= {name: value for group in more for name, value in group.items()}
            continue
        first = first or errors
        if any("internal compiler error" in error for error in errors):
            return "crash the compiler", errors
        if not any(map(OF_THE_ARGUMENTS.search, errors)):
            break
        guesses.pop(0)
    real = [error for error in first if not OF_THE_ARGUMENTS.search(error)]
    return "fail" if real or not first else "need arguments", real or first


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ttnn", type=Path)
    parser.add_argument("names", nargs="*", help="take only the kernels with one of these in their path")
    parser.add_argument(
        "--keep", type=Path, help="a file of results; what compiled before is not tried again"
    )
    options = parser.parse_intermixed_args()
    root = options.ttnn.absolute()
    folders = [*headers.include_folders(), resource("include"), *(root / each for each in FOLDERS)]
    flags = ["-std=c++20", "-w", "-fpermissive", "-fms-extensions", "-fno-exceptions"]
    flags += [f"-I{each}" for each in folders]
    results = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for role in ("reader", "compute"):
            Path(folder, f"{role}.h").write_text(prelude(role))
            subprocess.run([*host_compiler(), *flags, "-x", "c++-header", f"{folder}/{role}.h"], check=True)
        for path in kernels_of(root):
            name = str(path.relative_to(root))
            wanted = not options.names or any(each in name for each in options.names)
            if not wanted or results.get(name, [None])[0] in COMPILED:
                continue
            verdict, errors = results[name] = check(flags, Path(folder, f"{role_of(path)}.h"), path)
            print(
                f"{verdict}: {path.name}", *(each.partition("error: ")[2] for each in errors[:3]), flush=True
            )
            if options.keep:
                options.keep.write_text(json.dumps(results))
    counts = Counter(verdict for verdict, _ in results.values())
    print(f"of {counts.total()}:", "; ".join(f"{n} {verdict}" for verdict, n in counts.items()))


if __name__ == "__main__":
    main()
