"""What an exported function has beside its sources, so that it runs with no help from anytile."""

import base64
import json
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import numpy as np

from anytile._backend.schedule import Schedule
from anytile._dtypes import is_float
from anytile._ir.function import Function, Operation, dependencies
from anytile._ir.primitives import Primitive
from anytile._passes.binding import Binding
from anytile._passes.group import Access, Place, Role
from anytile._trace.tracing import ArraySpec, Fixed, InputSpec


def host_files(schedule: Schedule, inputs: Sequence[InputSpec]) -> Mapping[str, str]:
    """Nothing, for a device that has no driver to export."""
    if not (driver := schedule.device.exported_driver()):
        return {}
    function = schedule.function
    results = [function.nodes[position] for position in function.results]
    arrays = {Place(Role.ARGUMENT, n): spec for n, spec in enumerate(inputs) if isinstance(spec, ArraySpec)}
    arrays |= {Place(Role.RESULT, n): ArraySpec(node.shape, node.dtype) for n, node in enumerate(results)}
    launches, constants = [], {}
    for folder, launch in zip(schedule.folders, schedule.launches, strict=True):
        launches.append({"folder": folder or ".", **_launch(function, launch.binding), **launch.for_driver()})
        for place in {access.place for access in launch.binding.arrays} - arrays.keys():
            node = function.nodes[place.number]
            arrays[place] = ArraySpec(node.shape, node.dtype)
            if place.role is Role.CONSTANT:
                constants[f"{_name(place)}.base64"] = base64.encodebytes(node.detail.array.tobytes()).decode()
    updated = enumerate(function.updated, len(results) - len(function.updated))
    program = {
        "name": function.name,
        "inputs": [_name(Place(Role.ARGUMENT, n)) for n in range(len(inputs))],
        "integers": [_name(Place(Role.ARGUMENT, n)) for n, spec in enumerate(inputs) if _is_integer(spec)],
        "fixed": {
            _name(Place(Role.ARGUMENT, n)): int(x.value) for n, x in enumerate(inputs) if isinstance(x, Fixed)
        },
        "results": [_name(Place(Role.RESULT, n)) for n in range(len(results))],
        "starts_as": {
            _name(Place(Role.RESULT, result)): _name(Place(Role.ARGUMENT, argument))
            for result, argument in updated
            if argument in schedule.patched
        },
        "arrays": {
            _name(place): {"shape": shape, "type": dtype.name}
            for place, (shape, dtype) in sorted(arrays.items())
        },
        "checks": {
            _name(Place(Role.TEMPORARY, check.position)): check.message.partition("\n")[0]
            for check in function.checks
        },
        "launches": launches,
    }
    runner = resources.files(__name__).joinpath("run.py").read_text(encoding="utf-8")
    return {**driver, **constants, "run.py": runner, "program.json": json.dumps(program, indent=1) + "\n"}


def _is_integer(spec: InputSpec) -> bool:
    return isinstance(spec, Fixed) or (
        isinstance(spec, type) and issubclass(spec, int | np.integer | np.bool_)
    )


def _launch(function: Function, binding: Binding) -> dict[str, Any]:
    def described(access: Access) -> dict[str, Any]:
        return {"type": access.dtype.name, "offset": access.offset, "steps": access.steps}

    arrays = [
        {
            "name": parameter.name,
            "array": _name(access.place),
            "is_written": parameter.is_written,
            "shape": binding.group.shape_of(access),
            "span": binding.group.span(access),
            **described(access),
            **({"stands_for": described(access.stands_for)} if access.stands_for else {}),
        }
        for access, parameter in zip(binding.arrays, binding.signature.arrays, strict=True)
    ]
    values = [
        *(_formula(function, position) for position in binding.host_nodes),
        *([index] for index in binding.geometry.indices.values()),
    ]
    scalars = [
        {"name": each.name, "type": each.dtype.name, "value": value}
        for each, value in zip(binding.signature.scalars, values, strict=True)
    ]
    geometry = binding.geometry
    return {
        "grid": geometry.grid,
        "elements": geometry.elements,
        "arrays": arrays,
        "scalars": scalars,
    }


def _formula(function: Function, position: int) -> list[Any]:
    """Steps, of which each is a number, an input's name, or a ufunc's name and the steps that it takes."""
    needed, steps = dependencies(function.nodes, [position]), list[Any]()
    for node in (function.nodes[each] for each in needed):
        if node.op is Operation.SCALAR:
            steps.append(_name(Place(Role.ARGUMENT, node.detail)))
        elif node.op in (Operation.CONSTANT, Operation.SIZE):
            steps.append(float(node.constant) if is_float(node.dtype) else node.constant.item())
        else:
            ufunc = node.op.value if isinstance(node.op, Primitive) else "asarray"
            steps.append([ufunc, *map(needed.index, node.operands)])
    return steps


def _name(place: Place) -> str:
    return f"{place.role.name.lower()}{place.number}"
