"""Compiles the kernels of a ttnn wheel, with the simulator's headers.

    python tests/tenstorrent/upstream/kernels.py SITE_PACKAGES/ttnn [--keep FILE] [NAME...]

Only their hosts know their arguments, so these are made up: every compile-time one is 2, the named bindings
are those that the text mentions, and there are no defines. So code behind a define is not seen, and a kernel
whose only errors are failed assertions, or values that are not constant, is counted apart.
"""

import argparse
import json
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
FOLDERS = [
    "",
    "ttnn",
    "ttnn/cpp",
    "tt_metal",
    "tt_metal/hw/inc",
    "tt_metal/api",
    "tt_metal/hostdevcommon/api",
]
COMPILED = ("compile", "compile, but may call what is not simulated")
INCLUDE = re.compile(r'#include "(.*)"')


def prelude(role):
    program = metal.Program()
    program.circular_buffer((0, 0), tuple(range(32)), pages=1, dtype=bfloat16)
    getattr(program, role)("", (0, 0), compile_args=[2] * 200)
    own = compiler._prelude(compiler._Unit.of(program._kernels[0], program, WORMHOLE), ["MATH"])
    return f"#include <{headers.STANDARD}>\n{own}{GENERATED}"


def bindings(path):
    text = path.read_text(errors="replace")
    beside = [path.parent / name for name in INCLUDE.findall(text)]
    text += "".join(each.read_text(errors="replace") for each in beside if each.is_file())
    return "".join(
        f"namespace {space} {{ {form.format(name)} }}\n"
        for space, form in BINDINGS.items()
        for name in sorted(set(re.findall(rf"(?<![\w:]){space}::(\w+)", text)))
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


def role_of(path, root):
    names = [str(path.relative_to(root)), *INCLUDE.findall(path.read_text(errors="replace"))]
    return "compute" if any(re.search(r"compute/|compute\w*\.[ch]pp", name) for name in names) else "reader"


def check(command, path):
    """A verdict, and the errors that the made-up arguments do not explain."""
    result = subprocess.run(
        [*command, "-S", "-o", "-", "-x", "c++", "-"],
        input=f'{bindings(path)}#include "{path}"\n',
        text=True,
        capture_output=True,
        timeout=300,
    )
    if result.returncode == 0:
        return COMPILED["tensix11unsimulated" in result.stdout], []
    errors = re.findall(r".*error: .*", result.stderr)
    real = [error for error in errors if not OF_THE_ARGUMENTS.search(error)]
    return "fail" if real or not errors else "need arguments", list(dict.fromkeys(real or errors))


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
    command = ["g++", "-std=c++20", "-w", "-fpermissive", "-fms-extensions", "-fno-exceptions"]
    command += [f"-I{each}" for each in folders]
    results = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for role in ("reader", "compute"):
            Path(folder, f"{role}.h").write_text(prelude(role))
            subprocess.run([*command, "-x", "c++-header", f"{folder}/{role}.h"], check=True)
        for path in kernels_of(root):
            name = str(path.relative_to(root))
            wanted = not options.names or any(each in name for each in options.names)
            if not wanted or results.get(name, [None])[0] in COMPILED:
                continue
            verdict, errors = results[name] = check(
                [*command, f"-include{folder}/{role_of(path, root)}.h"], path
            )
            print(
                f"{verdict}: {path.name}", *(each.partition("error: ")[2] for each in errors[:3]), flush=True
            )
            if options.keep:
                options.keep.write_text(json.dumps(results))
    counts = Counter(verdict for verdict, _ in results.values())
    print(f"of {counts.total()}:", "; ".join(f"{n} {verdict}" for verdict, n in counts.items()))


if __name__ == "__main__":
    main()
