"""Compiling, the cache, and writing files."""

from anytile._files import replacing, write_whole
from anytile._jit import (
    SIMULATOR_FLAGS,
    KernelChecks,
    Origins,
    activity,
    cached_folder,
    compile_library,
    engine_link_flags,
    fingerprint,
    load_library,
    missing_compiler,
    possible_includes,
    read_source,
    resource,
    within_entry,
)
from anytile._jit.cache import digest
from anytile._jit.compiler import BASE_FLAGS, host_compiler, host_cpu
from anytile._jit.files import write_sources
from anytile._jit.includes import listed_files, search_folders
from anytile._jit.scalar_work import Work, count_scalar_work
from anytile._options import is_debugging

__all__ = [
    "BASE_FLAGS",
    "SIMULATOR_FLAGS",
    "KernelChecks",
    "Origins",
    "Work",
    "activity",
    "cached_folder",
    "compile_library",
    "count_scalar_work",
    "digest",
    "engine_link_flags",
    "fingerprint",
    "host_compiler",
    "host_cpu",
    "is_debugging",
    "listed_files",
    "load_library",
    "missing_compiler",
    "possible_includes",
    "read_source",
    "replacing",
    "resource",
    "search_folders",
    "within_entry",
    "write_sources",
    "write_whole",
]
