"""Puts the kernels of a ttnn wheel through the compiler's front end, with the simulator's headers.

    python tests/tenstorrent/upstream/kernels.py SITE_PACKAGES/ttnn [--every N]

Only their hosts know their arguments, so these are made up: every compile-time one is 2, the named bindings
are those that the text mentions, and there are no defines. So code behind a define is not seen, and a kernel
whose only errors are failed assertions, or values that are not constant, is counted apart.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from ml_dtypes import bfloat16

from anytile.backend.build import resource
from anytile.tenstorrent import metal
from anytile.tenstorrent._models import WORMHOLE
from anytile.tenstorrent._simulator import compiler, headers

BINDINGS = {
    "args": "constexpr experimental::CtaVal<uint32_t> {}{{2}};",
    "dfb": "constexpr DFBBindingToken {}{{2}};",
    "sem": "constexpr SemaphoreBindingToken {}{{2}};",
    "tensor": "constexpr tensor_accessor::TensorBindingToken<0, 0> {}{{}};",
    "scratch": "constexpr ScratchpadBindingToken {}{{0, 64}};",
}
GENERATED = """
#define get_named_compile_time_arg_val(name) 2u
uint32_t get_vararg(uint32_t), get_common_vararg(uint32_t);
"""
OF_THE_ARGUMENTS = re.compile(
    r"static assertion|constant expression|non-constant|division by zero|is not a constant"
)
INCLUDE = re.compile(r'#include "(.*)"')


def prelude(role):
    program = metal.Program()
    program.circular_buffer((0, 0), tuple(range(32)), pages=1, dtype=bfloat16)
    getattr(program, role)("", (0, 0), compile_args=[2] * 200)
    standard = "".join(f"#include <{name}>\n" for name in compiler._STANDARD_HEADERS)
    own = compiler._prelude(program._kernels[0], program, WORMHOLE, ["MATH"])
    return f"{standard}#define ANYTILE_STANDARD_HEADERS\n{own}{GENERATED}"


def bindings(path):
    text = path.read_text(errors="replace")
    beside = [path.parent / name for name in INCLUDE.findall(text)]
    text += "".join(each.read_text(errors="replace") for each in beside if each.is_file())
    return "".join(
        f"namespace {space} {{ {form.format(name)} }}\n"
        for space, form in BINDINGS.items()
        for name in sorted(set(re.findall(rf"(?<![\w:]){space}::(\w+)", text)))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ttnn", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth kernel")
    options = parser.parse_args()
    root = options.ttnn.absolute()
    kernels = [
        path
        for path in sorted((root / "ttnn/cpp/ttnn/operations").rglob("*.cpp"))
        if "quasar" not in str(path.relative_to(root))
        and re.search(r"kernel_main|TT_KERNEL", text := path.read_text(errors="replace"))
        and "kernels" in str(path.parent.relative_to(root))
        and "fabric" not in text
    ]
    inside = [
        "",
        "ttnn",
        "ttnn/cpp",
        "tt_metal",
        "tt_metal/hw/inc",
        "tt_metal/api",
        "tt_metal/hostdevcommon/api",
    ]
    folders = [*headers.include_folders(), resource("include"), *(root / each for each in inside)]
    command = [
        "g++",
        "-std=c++20",
        "-w",
        "-fpermissive",
        "-fms-extensions",
        *(f"-I{each}" for each in folders),
    ]
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for role in ("reader", "compute"):
            Path(folder, f"{role}.h").write_text(prelude(role))
            subprocess.run([*command, "-x", "c++-header", f"{folder}/{role}.h"], check=True)
        for path in kernels[:: options.every]:
            names = [str(path.relative_to(root)), *INCLUDE.findall(path.read_text(errors="replace"))]
            computes = any(re.search(r"compute/|compute\w*\.[ch]pp", name) for name in names)
            check = [
                "-fsyntax-only",
                "-include",
                f"{folder}/{'compute' if computes else 'reader'}.h",
                "-x",
                "c++",
                "-",
            ]
            result = subprocess.run(
                [*command, *check],
                input=f'{bindings(path)}#include "{path}"\n',
                text=True,
                capture_output=True,
            )
            errors = re.findall(r"error: (.*)", result.stderr)
            real = [error for error in errors if not OF_THE_ARGUMENTS.search(error)]
            verdict = (
                "compile" if result.returncode == 0 else "fail" if real or not errors else "need arguments"
            )
            counts[verdict] += 1
            print(f"{verdict:14} {path.name} {'; '.join(list(dict.fromkeys(real))[:3])}", flush=True)
    print(
        f"of {counts.total()} among {len(kernels)}:",
        ", ".join(f"{n} {verdict}" for verdict, n in counts.items()),
    )


if __name__ == "__main__":
    main()
