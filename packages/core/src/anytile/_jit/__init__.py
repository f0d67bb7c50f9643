"""One way to compile: C++ in, a cached shared library out."""

from anytile._jit.activity import activity
from anytile._jit.cache import cached_folder, fingerprint
from anytile._jit.compiler import (
    SIMULATOR_FLAGS,
    compile_library,
    engine_link_flags,
    load_library,
    missing_compiler,
)
from anytile._jit.files import read_source, resource
from anytile._jit.includes import possible_includes
from anytile._jit.kernels import KernelChecks
from anytile._jit.locks import hold
from anytile._jit.origins import Origins
from anytile._jit.store import within_entry

__all__ = [
    "SIMULATOR_FLAGS",
    "KernelChecks",
    "Origins",
    "activity",
    "cached_folder",
    "compile_library",
    "engine_link_flags",
    "fingerprint",
    "hold",
    "load_library",
    "missing_compiler",
    "possible_includes",
    "read_source",
    "resource",
    "within_entry",
]
