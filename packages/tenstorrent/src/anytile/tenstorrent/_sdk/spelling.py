"""What the simulator says, for a host that is not anytile's Python."""

import dataclasses
import functools
import re
import sys

from anytile import Report
from anytile.backend.sim import report_text
from anytile.tenstorrent.metal import Program

# The simulator's remedies name Python's options. These are the same ones, as a C++ host spells them.
_SPELLINGS = {
    r"pass fp32_dst=True": "set .fp32_dest_acc_en",
    r"fp32_dst=(\w+) and dst_full_sync=(\w+)": r"fp32_dest_acc_en=\1 and dst_full_sync_en=\2",
    r"program\.circular_buffer\(.*\)": "CreateCircularBuffer",
    r"program\.semaphore\(\)": "CreateSemaphore",
    r"add it to args=": "add it to SetRuntimeArgs",
    r"add it to common_args=": "add it to SetCommonRuntimeArgs",
    r"device\.noc_coords\(core\)": "worker_core_from_logical_core(core)",
    r"a buffer's \.address": "a buffer's address()",
    r"that buffer's accessor_args": "that buffer's TensorAccessorArgs",
    r"a buffer's accessor_args": "what the host's TensorAccessorArgs put",
    r"page_size and dtype": "page size and DataFormat",
    r"pass processor=(\d)": r"give DataMovementProcessor::RISCV_\1",
    r"pass noc=(\d)": r"give NOC::NOC_\1",
    r"(, or|; use) runtime='vendor'": "",
    r"use fp32_dst=False": "clear .fp32_dest_acc_en",
}


def in_cpp(message: str) -> str:
    return functools.reduce(lambda text, rule: re.sub(rule[0], rule[1], text), _SPELLINGS.items(), message)


def show(report: Report, program: Program) -> None:
    names = dict.fromkeys(kernel.name for kernel in program._kernels)
    print(report_text(dataclasses.replace(report, title=", ".join(names))), file=sys.stderr)
