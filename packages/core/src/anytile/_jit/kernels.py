"""What a simulator's build adds to a kernel: warnings, checks and a form for the debugger.

cpp/engine/instrumentation.cpp has the functions that the checks call.
"""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import anytile
from anytile._jit.store import within_entry
from anytile._options import is_debugging

# Those of -Wall that point at a mistake. A kernel is full of the others' findings, and is none the worse.
_WARNINGS = (
    "-Wall",
    "-Wempty-body",
    *(f"-Wno-unused-{what}" for what in ("variable", "but-set-variable", "function", "label")),
    *(f"-Wno-{what}" for what in ("unused-local-typedefs", "sign-compare", "unknown-pragmas", "comment")),
    *(f"-Wno-{what}" for what in ("reorder", "missing-braces", "volatile", "class-memaccess")),
)
_BLOCK_CALLS = ("memcpy", "memmove", "memset")
_ALLOCATORS = ("malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "memalign")
_OPERATORS_NEW = tuple(
    new + form for new in ("_Znwm", "_Znam") for form in ("", "St11align_val_t", "RKSt9nothrow_t")
)
# Naming the usual libraries keeps the sanitizers' own out.
_LIBRARIES = ("-nodefaultlibs", "-lstdc++", "-lm", "-lgcc_s", "-lgcc", "-lc")
_WARNING = re.compile(r"^(.+?):(\d+):(?:\d+:)? warning: (.*)", re.MULTILINE)
_MAX_WARNINGS = 10

_shown: set[tuple[str, ...]] = set()


@dataclass(frozen=True)
class KernelChecks:
    """For `compile_library`, of code that runs on the engine. The library must be linked with that."""

    is_users: bool = True
    """Whether to show the compiler's warnings on its files, and stop a function that falls off its end."""
    has_heap: bool = False
    """If not, `new` and `malloc` are faults."""
    watch_memory: bool = False
    """Whether its loads and stores call `sim::on_access`, which makes it several times slower."""
    watch_subscripts: bool = False
    """Whether an index outside an array calls the sanitizer's handler, which the vendor must link."""
    vendors_files: str = ""
    """A pattern for the names of headers that are not the user's own, though a project has copies of them."""

    def flags(self, compiler: Sequence[str]) -> list[str]:
        is_clang = any("clang" in Path(word).name + Path(word).resolve().name for word in compiler)
        flags = []
        if self.is_users:
            flags += [*_WARNINGS, "-fsanitize=return"]
        if not self.has_heap:
            flags += [f"-fno-builtin-{name}" for name in _ALLOCATORS]
        if self.watch_memory:
            flags += ["-fsanitize=thread", "-U_FORTIFY_SOURCE"]
            flags += [f"-fno-builtin-{name}" for name in _BLOCK_CALLS]
            if is_clang:  # which would leave out the read in `x += 1`
                flags += ["-mllvm", "-tsan-instrument-read-before-write"]
        if self.watch_subscripts:  # Clang's `bounds` also traps
            flags += ["-fsanitize=array-bounds" if is_clang else "-fsanitize=bounds"]
        return flags

    def last_flags(self) -> list[str]:
        """These override the vendor's and the user's."""
        return ["-O0", "-g"] if is_debugging() else []

    def link_flags(self) -> list[str]:
        wrapped = ["__ubsan_handle_missing_return"]
        if not self.has_heap:
            wrapped += [*_ALLOCATORS, *_OPERATORS_NEW]
        if self.watch_memory:
            wrapped += _BLOCK_CALLS
        return [*(f"-Wl,--wrap={name}" for name in wrapped), *_LIBRARIES]


def own_warnings(output: str, installed_dirs: Sequence[Path], vendors_files: str) -> list[tuple[str, ...]]:
    """The file, line and text of each warning in a compiler's output that is about a file of the user's."""
    others = [Path(folder).absolute() for folder in ("/usr", *anytile.__path__)]
    others += [folder.absolute() for folder in installed_dirs]

    def is_own(file: str) -> bool:
        if re.fullmatch(vendors_files, Path(file).name):
            return False
        if not os.path.isabs(file):  # noqa: PTH117
            return not file.startswith(("<", "anytile"))
        return within_entry(file) is None and not any(map(Path(file).is_relative_to, others))

    # A kernel for a 32-bit core casts between pointers and words, which only the host objects to.
    found = [each for each in _WARNING.findall(output) if not re.search(r"\bcast (from|to)\b", each[2])]
    return [each for each in dict.fromkeys(found) if is_own(each[0])][:_MAX_WARNINGS]


def show_once(found: Sequence[Sequence[str]]) -> None:
    """Each is shown once in a process, whether its library was compiled or came from the cache."""
    for file, line, text in found:
        if (file, line, text) not in _shown:
            _shown.add((file, line, text))
            warnings.warn_explicit(
                f"{file}:{line}: {text}", RuntimeWarning, file, int(line), module="anytile"
            )
