"""How the host's compiler builds a kernel that was written for an AIE core."""

import re
from collections.abc import Iterable

from anytile.backend.build import SIMULATOR_FLAGS, resource

_ARCH_VERSIONS = {"aie2": 20, "aie2p": 21}
_MACROS_FILE = ".macros.h"
_USER_MACRO = re.compile(r"-D(?!AIE_API_|_)([^=\n]+)(?:=([^\n]*))?")

CHECK_FLAGS = ("-fsanitize=shift-exponent",)
"""aie_host/checks.hpp has the sanitizer's one handler."""


def host_flags(arch: str) -> list[str]:
    """The flags for a core of `arch`, "aie2" or "aie2p". The user's own go after them."""
    headers = resource("npu/include")
    version = _ARCH_VERSIONS[arch]
    return [
        *SIMULATOR_FLAGS,
        # What Peano and mlir-aie's Makefiles define. The prelude has the rest.
        "-D__AIENGINE__=1",
        f"-D__AIE_ARCH__={version}",
        f"-D__AIEARCH__={version}",
        "-DNDEBUG",
        "-fwrapv",
        "-fno-math-errno",
        # GCC otherwise refuses `always_inline` on a function that is not also `inline`.
        "-fno-semantic-interposition",
        # Two libraries may use one name for different things, and must not be given each other's.
        "-Wl,-Bsymbolic",
        "-Wno-psabi",
        "-Wno-attributes",
        f"-I{headers}",
        # From a folder inside the headers, "../aie_kernel_utils.h" is found wherever the kernel is kept.
        f"-idirafter{headers / 'aie_api'}",
        "-include",
        str(headers / "aie_host" / "prelude.hpp"),
    ]


def defer_macros(flags: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """The user's flags with their macros moved to a file, and that file.

    It is read after the prelude, whose own names a macro such as `-DN=64` would otherwise replace, and
    before any file that the user's own `-include` names.
    """
    kept, lines = [], []
    for flag in flags:
        if macro := _USER_MACRO.fullmatch(flag):
            # The blank line keeps a final backslash from joining the next macro on.
            lines.append(f"#define {macro[1]} {'1' if macro[2] is None else macro[2]}\n\n")
        elif flag.startswith("-U") and len(flag) > 2:
            lines.append(f"#undef {flag[2:]}\n\n")
        else:
            kept.append(flag)
    return ["-include", _MACROS_FILE, *kept], {_MACROS_FILE: "".join(lines)}
