"""`aie.utils.trace`. There are no hardware events here: a trace is the simulator's timeline."""

import functools
import json
import shutil
import tempfile
import weakref
from collections import Counter
from pathlib import Path
from typing import NoReturn

from anytile import Report
from anytile.backend.support import user_line
from anytile.npu._program import ResolvedProgram
from anytile.npu._source import PathLike
from anytile.npu.iron._arguments import refuse, whole_number

__all__ = ["TraceConfig", "print_cycles_summary"]


class TraceConfig:
    """Given to an `iron.jit` design, it keeps the timeline of the last launch."""

    def __init__(
        self,
        trace_size: int,
        trace_file: str = "trace.txt",
        reuse_output_buffer: bool = False,
        enable_ctrl_pkts: bool = False,
        last_tensor_shape: object = None,
        last_tensor_dtype: object = None,
        *,
        ddr_id: int = 4,
    ) -> None:
        self.trace_size, self.trace_file = whole_number(trace_size, "TraceConfig: trace_size"), trace_file
        self.reuse_output_buffer, self.enable_ctrl_pkts, self.ddr_id = (
            reuse_output_buffer,
            enable_ctrl_pkts,
            ddr_id,
        )
        self.last_tensor_shape, self.last_tensor_dtype = last_tensor_shape, last_tensor_dtype
        self._launch: tuple[ResolvedProgram, Report] | None = None

    @functools.cached_property
    def _folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="anytile-trace-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    @property
    def physical_mlir_path(self) -> str | None:
        """A temporary file with the MLIR of the last launch."""
        if self._launch is None:
            return None
        (path := Path(self._folder, "aie.mlir")).write_text(self._launch[0].text, encoding="utf-8")
        return str(path)

    def trace_to_json(self, mlir_file: object = None, output_name: PathLike = "trace.json") -> None:
        if self._launch is None:
            raise ValueError(f"trace_to_json: no design has run with this TraceConfig{user_line()}")
        self._launch[1].save_trace(output_name)

    def read_trace(self) -> NoReturn:
        refuse("reading the words of a hardware trace", "use trace_to_json, or `anytile iron --profile`")


def print_cycles_summary(json_path: PathLike) -> None:
    """The busy cycles of each actor in a file from `trace_to_json`."""
    events = json.loads(Path(json_path).read_text(encoding="utf-8"))["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    busy = Counter[str]()
    for event in events:
        if event.get("cat") == "busy":
            busy[names[event["tid"]]] += event["dur"]
    for name, cycles in busy.items():
        print(f"{name}: busy for {cycles:,} modelled cycles")


def configure_trace(*settings: object, **named_settings: object) -> None:
    """Accepted and unused."""


start_trace = configure_packet_tracing_flow = configure_packet_tracing_aie2 = configure_trace
configure_simple_tracing_aie2 = gen_trace_done_aie2 = configure_trace
