"""A function's sources, with what runs them through ttnn alone."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import resources
from typing import Any

from anytile.backend import Plan, TracedKernel, host_files
from anytile.backend.ir import Function

_DRIVER_FILES = ("driver.py", "binding.py", "host.py")
_MAKEFILE = """\
# ttnn compiles the kernels as it launches them, so there is nothing to build. Once the arguments are saved
# with np.save, as input0.npy and so on, `make` runs them. run.py takes files of any name.
PYTHON ?= python3
DEVICE ?= 0
number = "$$("$(PYTHON)" -c 'import numpy; print(numpy.load("$1").item())')"

.PHONY: all clean
all: $(if $(wildcard input*.npy),result0.npy)

result0.npy: {prerequisites}
\tDEVICE=$(DEVICE) "$(PYTHON)" run.py -o {results} --force -- {arguments}

clean:
\trm -rf generated {results}
"""


class ExportingKernel(TracedKernel):
    def plan_of(self, function: Function, inputs: Sequence[Any], strides: tuple[Any, ...]) -> Plan:
        plan = super().plan_of(function, inputs, strides)
        if any(strides):
            return plan  # these kernels are for views, and run.py takes row-major arrays

        def generate() -> Mapping[str, str]:
            sources = {**plan.generate(), **host_files(self.schedule_of(function), inputs)}
            return sources | {"Makefile": _makefile(sources)}

        # The host's files hold every constant as text, and no launch needs them.
        return replace(plan, generate=generate, load_unchanged=lambda: plan.load(plan.generate()))


@functools.cache
def driver_files() -> Mapping[str, str]:
    folder = resources.files("anytile.tenstorrent._vendor")
    return {name: folder.joinpath(name).read_text(encoding="utf-8") for name in _DRIVER_FILES}


def _makefile(sources: Mapping[str, str]) -> str:
    program = json.loads(sources["program.json"])
    files = {f"input{number}.npy": name in program["arrays"] for number, name in enumerate(program["inputs"])}
    return _MAKEFILE.format(
        prerequisites=" ".join([*files, *sources]),
        results=" ".join(f"result{number}.npy" for number in range(len(program["results"]))),
        arguments=" ".join(
            file if is_array else f"$(call number,{file})" for file, is_array in files.items()
        ),
    )
