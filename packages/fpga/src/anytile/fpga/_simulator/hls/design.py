"""A user's own HLS design as a kernel, whose top function is called on arrays."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from anytile import Report
from anytile.backend import ArraySpec, BaseKernel, Executable, HostBuffer, Plan, native_order, writable_array
from anytile.backend.build import (
    Origins,
    load_library,
    possible_includes,
    read_source,
    within_entry,
    write_sources,
)
from anytile.backend.dtypes import BFLOAT16, Array, DType
from anytile.backend.support import count_text
from anytile.fpga._simulator.hls import build, syntax
from anytile.fpga._simulator.hls.launch import INPUT, UPDATE, VALUE, Argument, Job, Simulator
from anytile.fpga._simulator.hls.pragmas import enact
from anytile.fpga._simulator.hls.program import Access, Program

if TYPE_CHECKING:
    from anytile.backend import BaseDevice

_CALL = """
# 1 "anytile's call of {top}"
{entry} {{ ::anytile::hls::call(&{top}, arguments); return 0; }}
extern "C" __attribute__((visibility("default"))) const void* anytile_ports() {{
  return ::anytile::hls::describe(&{top});
}}
extern "C" __attribute__((visibility("default"))) long anytile_least_size(int parameter) {{
  {using}
  const long sizes[] = {{{sizes}}};
  return sizes[parameter];
}}
"""
# As in anytile_hls/ports.hpp.
_PORTS = """
typedef struct { char passing, kind; int bytes; } Port;
const Port* anytile_ports(void);
long anytile_least_size(int parameter);
"""
_BEAT_BYTES = 64


class Parameter(NamedTuple):
    name: str
    declaration: str
    is_written: bool
    least_size: int
    """From the bounds of an array, as in `int a[4][8]`."""
    passing: str
    kind: str
    nbytes: int

    @property
    def dtype(self) -> DType | None:
        """What the simulator takes for it. None stands for any bytes."""
        return None if self.kind == "V" else np.dtype(f"{self.kind.lower()}{self.nbytes}")


class DesignKernel(BaseKernel):
    """The results are the parameters that the design writes, and the inputs are the others, in order."""

    def __init__(self, device: BaseDevice, project: build.Project, simulator: Simulator) -> None:
        super().__init__(device, project.top)
        self._simulator = simulator
        self._on_disk = dataclasses.replace(
            project,
            files=tuple(map(_normal, project.files)),
            include_dirs=tuple(map(_normal, project.include_dirs)),
        )
        self._results: tuple[ArraySpec, ...] = ()
        self._compiled = functools.lru_cache(1)(self._compile)
        self._read(project)

    def sources(self, /, *inputs: object, **named: object) -> dict[str, str]:
        return BaseKernel.sources(self._giving(None), *inputs, **named)

    def run_profiled(self, inputs: Sequence[object], out: Any = None) -> tuple[Any, Report]:
        return BaseKernel.run_profiled(self._giving(out), inputs, out)

    def __call__(self, *inputs: object, out: Any = None, **named: object) -> Any:
        return BaseKernel.__call__(self._giving(out), *inputs, out=out, **named)

    def profile(self, *inputs: object, out: Any = None, **named: object) -> Report:
        if named:
            self.by_keyword(inputs, named)
        return self.run_profiled(inputs, out)[1]

    def plan(self, inputs: tuple[ArraySpec | None, ...]) -> Plan:
        def load(sources: Mapping[str, str]) -> Executable:
            library, parameters = self._compiled(tuple(sources.items()))
            return _Call(
                self.name, self._simulator, library, parameters, self._assign(parameters, len(inputs))
            )

        return Plan(self._results, lambda: self._sources, load, partial=True)

    def _read(self, project: build.Project) -> None:
        self._sources, self._project, self._origins, self._folder = _gather(project)
        self._calls: dict[tuple[ArraySpec, ...], DesignKernel] = {}

    def _giving(self, out: Any) -> DesignKernel:
        """A plan fixes its results, so there is a copy of this kernel for each kind of `out=`."""
        if self._origins.have_changed() and self._origins.remain():
            self._read(self._on_disk)
        given = out if isinstance(out, tuple | list) else () if out is None else (out,)
        arrays = [y if isinstance(y, HostBuffer) else writable_array(y, f"{self.name}: out=") for y in given]
        results = tuple(ArraySpec(y.shape, native_order(y.dtype)) for y in arrays)
        if results not in self._calls:
            call = object.__new__(DesignKernel)
            vars(call).update(vars(self), _results=results, _specialisations={})
            self._calls = {**dict(list(self._calls.items())[-255:]), results: call}
        return self._calls[results]

    def _assign(self, parameters: Sequence[Parameter], inputs: int) -> list[bool]:
        """Whether each parameter is a result."""
        written = [p.is_written and p.passing != "v" for p in parameters]
        if (sum(written), len(written) - sum(written)) == (len(self._results), inputs):
            return written
        # A design may only seem to write an array, as when it takes a pointer into it.
        results = [n for n, is_written in enumerate(written) if is_written][::-1][: len(self._results)]
        if results and len(results) == len(self._results) == len(parameters) - inputs:
            return [n in results for n in range(len(parameters))]
        taken, given = (
            ", ".join(p.name for p, is_written in zip(parameters, written, strict=True) if is_written == side)
            for side in (False, True)
        )
        raise TypeError(
            f"{self.name} takes ({taken}) as inputs and ({given}) as out=, but got "
            f"{count_text(inputs, 'input')} and {count_text(len(self._results), 'array')} as out="
        )

    def _compile(self, sources: tuple[tuple[str, str], ...]) -> tuple[Path, list[Parameter]]:
        project = self._project
        self._simulator.worker.start()
        with tempfile.TemporaryDirectory() as folder:
            write_sources(dict(sources), Path(folder))
            program = Program(project.preprocess(Path(folder), "ports.hpp"))
        home, function = project.top_function(program)
        if syntax.text_of(function.child_by_field_name("type")) != "void":
            raise home.error(
                function.start_byte,
                f"a kernel's top function returns void; give {self.name} a pointer for its result",
            )
        declared = syntax.parameters(function)
        using = f"using namespace {space};" if (space := project.top.rpartition("::")[0]) else ""
        sizes = "".join(f"{_least_size(each)}, " for each in declared) + "0"
        call = _CALL.format(top=project.top, entry=build.ENTRY, using=using, sizes=sizes)
        checks_all = self._simulator.worker.checks_all
        texts = [build.for_debugger(text, self._folder) for text in enact(program, project.top, checks_all)]
        units = [text + call * (unit is home) for text, (unit, _) in zip(texts, program.units, strict=True)]
        library = build.link(self.name, units, project.flags, build.users_checks(checks_all))
        ports = self._simulator.worker.call(_describe, library, len(declared))
        return library, [
            Parameter(
                each.name,
                syntax.text_of(each.declaration),
                bool(program.parameter_access(function, each) & Access.WRITES),
                *port,
            )
            for each, port in zip(declared, ports, strict=True)
        ]


@dataclass(frozen=True)
class _Call:
    """Implements `Executable`."""

    name: str
    simulator: Simulator
    library: Path
    parameters: Sequence[Parameter]
    is_result: Sequence[bool]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool) -> Report | None:
        operands = iter(inputs), iter(outputs)
        arguments, converted = [], []
        for parameter, is_result in zip(self.parameters, self.is_result, strict=True):
            operand = next(operands[is_result])
            if not isinstance(operand, HostBuffer) or parameter.passing == "v":
                data = self._scalar(parameter, operand).tobytes()
                arguments.append(Argument(parameter.name, VALUE, data, len(data)))
                continue
            self._check(parameter, operand)
            buffer = operand
            if parameter.dtype is not None and parameter.dtype != operand.dtype:
                buffer = operand.device.allocate(operand.shape, parameter.dtype)
                buffer.store(operand.view().astype(parameter.dtype))
                converted += [(parameter, operand, buffer)] * is_result
            memory = buffer.memory if is_result else buffer.memory.read_only()
            kind = UPDATE if is_result else INPUT
            arguments.append(Argument(parameter.name, kind, memory, buffer.nbytes, 0, parameter.nbytes))
        report = self.simulator.run(Job(self.name, self.library, tuple(arguments)), profile=profile)[1]
        for parameter, output, buffer in converted:
            values = buffer.view()
            if (
                output.dtype.kind in "biu"
                and (values.astype(output.dtype).astype(values.dtype) != values).any()
            ):
                raise self._refusal(
                    parameter, f"an array that can hold its results, which {output.dtype} cannot"
                )
        for _, output, buffer in converted:
            output.store(buffer.view().astype(output.dtype))
        return report

    def _scalar(self, parameter: Parameter, operand: HostBuffer | float) -> Array:
        value = operand.view().item() if isinstance(operand, HostBuffer) and not operand.shape else operand
        if isinstance(value, HostBuffer):
            if parameter.kind == "V" and value.nbytes == parameter.nbytes:
                return value.view()
            raise self._refusal(parameter, f"a number, not an array of shape {value.shape}")
        dtype = parameter.dtype
        if dtype is None or parameter.passing == "s" or parameter.least_size > 1:
            raise self._refusal(parameter, f"an array, not {value!r}")
        if parameter.kind == "I" and 2**63 <= value < 2**64:  # it travels as the same bits
            value -= 2**64
        if dtype.kind in "iu" and not (
            value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
        ):
            raise self._refusal(parameter, f"a whole number that fits it, not {value!r}")
        return np.array(value, dtype)

    def _check(self, parameter: Parameter, array: HostBuffer) -> None:
        dtype, count = array.dtype, math.prod(array.shape)
        if parameter.kind == "V":
            # Buffers are padded, so the last word of a port may be partial.
            if array.nbytes % parameter.nbytes and _BEAT_BYTES % parameter.nbytes:
                raise self._refusal(
                    parameter, f"a multiple of {parameter.nbytes} bytes, not {array.nbytes:,}"
                )
            count = -(-array.nbytes // parameter.nbytes)
        elif parameter.kind == "I" and dtype.kind not in "biu":
            raise self._refusal(
                parameter, f"integers, not {dtype}; to pass the bits, use .view('u{dtype.itemsize}')"
            )
        elif parameter.kind == "F" and dtype.kind not in "biuf" and dtype != BFLOAT16:
            raise self._refusal(parameter, f"real numbers, not {dtype}")
        elif parameter.kind.islower() and dtype != parameter.dtype:
            raise self._refusal(
                parameter, f"{parameter.dtype}, not {dtype}; cast it with .astype(np.{parameter.dtype})"
            )
        if count < parameter.least_size:
            raise ValueError(
                f"{self.name}: `{parameter.declaration}` has {parameter.least_size:,} elements, "
                f"but its array has {count:,}"
            )

    def _refusal(self, parameter: Parameter, wanted: str) -> TypeError:
        return TypeError(f"{self.name}: `{parameter.declaration}` takes {wanted}")


def _gather(project: build.Project) -> tuple[dict[str, str], build.Project, Origins, Path]:
    """The design's files as they are now, the project in terms of their names, and the folder of those."""
    read = [file for unit in project.preprocess(Path()) for file in unit.files if within_entry(file) is None]
    paths = list(dict.fromkeys(map(_normal, read)))
    root = Path(os.path.commonpath([path.parent for path in paths]))
    folders = list(map(_normal, project.include_dirs))
    inside = [each.relative_to(root) for each in folders if each.is_relative_to(root)]
    relative = dataclasses.replace(
        project,
        files=tuple(_normal(file).relative_to(root) for file in project.files),
        include_dirs=(*inside, *folders),
    )
    origins = Origins(map(_normal, project.files), possible_includes([], folders, paths))
    return {str(path.relative_to(root)): read_source(path) for path in paths}, relative, origins, root


def _normal(path: str | Path) -> Path:
    """Absolute, with no `..`. A link stays one, as its neighbours may be included."""
    return Path(os.path.normpath(Path(path).absolute()))


def _least_size(parameter: syntax.Variable) -> str:
    """As C++, since a bound may be any constant."""
    arrays = [layer for layer in syntax.layers(parameter.declarator) if layer.type == "array_declarator"]
    bounds = [syntax.text_of(array.child_by_field_name("size")) or "1" for array in arrays]
    return " * ".join(f"long({bound})" for bound in bounds) or "0"


def _describe(library: Path, count: int) -> list[tuple[int, str, str, int]]:
    """Runs in the worker."""
    loaded = load_library(library, _PORTS)
    ports = loaded.anytile_ports()
    return [
        (loaded.anytile_least_size(n), ports[n].passing.decode(), ports[n].kind.decode(), ports[n].bytes)
        for n in range(count)
    ]
