"""A user's design, run by its own testbench."""

import dataclasses
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from anytile import KernelFault, Report
from anytile.backend.build import resource
from anytile.backend.sim import Worker, checks_all
from anytile.fpga._flows.hls import U250
from anytile.fpga._simulator.hls import build
from anytile.fpga._simulator.hls.launch import VALUE, Argument, Job, Simulator

# A library's static destructors run as they would at the end of a program: they may close its files.
_START = f"""
# 1 "anytile's call of main"
extern "C" {{
extern void* __dso_handle;
void __cxa_finalize(void*);
int testbench_main(int, char**) asm("main");
void __wrap_exit(int status) {{
  __cxa_finalize(&__dso_handle);
  ::anytile::hls::finish(status);
}}
}}
{build.ENTRY} {{
  char** words = new char*[count + 1]();
  for (int n = 0; n < count; ++n) words[n] = static_cast<char*>(arguments[n].data);
  __wrap_exit(testbench_main(count, words));
}}
"""


class Testbench:
    def __init__(self, project: build.Project, arguments: Sequence[str], timeout: float) -> None:
        self._top = project.top
        self._simulator = Simulator(Worker(timeout, checks_all=checks_all()), None, U250)
        self._simulator.worker.start()
        words = [os.fsencode(word) for word in (project.top, *arguments)]
        argv = tuple(Argument("", VALUE, word, len(word)) for word in words)
        self._job = Job("main", _compile(project, self._simulator.worker.checks_all), argv, is_private=True)

    def run(self, depths: Mapping[str, int] | None, *, profile: bool) -> tuple[int, Report | None]:
        """The testbench's status, with `depths` in place of the declared ones."""
        job = dataclasses.replace(self._job, depths=depths or {}, may_shrink=depths is not None)
        try:
            ending, report = self._simulator.run(job, profile=profile)
        except KernelFault as error:
            raise KernelFault(
                str(error).replace("open the device with a larger timeout=", "raise --timeout")
            ) from None
        if not ending.calls:
            warnings.warn(f"the testbench never called {self._top}", RuntimeWarning, stacklevel=2)
        # As a process's status has eight bits, `return errors` could pass with 256 of them.
        status = ending.status % 256 or int(ending.status != 0)
        return status, report and dataclasses.replace(report, title=self._top)

    def least_depths(self) -> dict[str, int]:
        return self._simulator.least_depths(self._job)

    def close(self) -> None:
        self._simulator.worker.close()


def _compile(project: build.Project, is_checked: bool) -> Path:
    units = build.enacted_testbench(project, is_checked)
    # Beside main, the compiler would object to a second declaration of it.
    runtime = '#include "' + str(resource("fpga/include/anytile_hls/runtime.hpp")) + '"'
    checks = build.users_checks(is_checked)
    return build.link(project.top, [*units, runtime + _START], project.flags, checks, ["-Wl,--wrap=exit"])
