"""Runs the exported function on files:  make && python run.py INPUT... -o RESULT.npy

An input is a .npy file or a number. It needs NumPy, ml_dtypes and the vendor's runtime. `program.json` lists
the arrays and the launches, each `constant*.base64` has the bytes of one, and `driver.py` has the class
`Driver`, which does these on the device:

    allocate(nbytes)                   returns a handle
    write(handle, data)                from an array of bytes
    read(handle, into)                 into one
    launch(folder, launch, arrays, scalars)
                                       `launch` is from `program.json`; an array is (handle, byte offset)
    close()
"""

import argparse
import base64
import contextlib
import importlib
import io
import json
import math
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
PADDING = 4096  # a device may move whole blocks


def element_type(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


class Memory:
    """An array that stays on the device."""

    def __init__(self, driver: Any, nbytes: int) -> None:
        self.driver, self.nbytes = driver, (nbytes // PADDING + 1) * PADDING
        self.handle = driver.allocate(self.nbytes)

    def read(self) -> NDArray[np.uint8]:
        self.driver.read(self.handle, data := np.empty(self.nbytes, np.uint8))
        return data

    def write(self, array: NDArray[Any]) -> None:
        data = np.zeros(self.nbytes, np.uint8)
        data[: array.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self.driver.write(self.handle, data)


def repack(shape: Sequence[int], source: Memory, read: Any, destination: Memory, written: Any) -> None:
    def elements(data: NDArray[np.uint8], access: Mapping[str, Any]) -> NDArray[Any]:
        dtype = element_type(access["type"])
        strides = [step * dtype.itemsize for step in access["steps"]]
        return np.ndarray(shape, dtype, data, access["offset"] * dtype.itemsize, strides)

    elements(data := destination.read(), written)[...] = elements(source.read(), read)
    destination.write(data)


def evaluate(steps: Sequence[Any], inputs: Mapping[str, Any]) -> Any:
    values: list[Any] = []
    for step in steps:
        if isinstance(step, list):
            values.append(getattr(np, step[0])(*(values[operand] for operand in step[1:])))
        else:
            values.append(inputs[step] if isinstance(step, str) else step)
    return values[-1]


def run(driver: Any, program: Mapping[str, Any], inputs: Mapping[str, Any]) -> list[NDArray[Any]]:
    memories = {}
    for name, array in program["arrays"].items():
        memories[name] = Memory(driver, math.prod(array["shape"]) * element_type(array["type"]).itemsize)
        if (source := program["starts_as"].get(name, name)) in inputs:
            memories[name].write(inputs[source])
        elif name.startswith("constant"):
            memories[name].write(
                np.frombuffer(base64.b64decode((HERE / f"{name}.base64").read_bytes()), np.uint8)
            )

    for launch in program["launches"]:
        pointers, packed_results = [], []
        for access in launch["arrays"]:
            memory, size = memories[access["array"]], element_type(access["type"]).itemsize
            if original := access.get("stands_for"):  # the device cannot use the array as it lies
                whole, memory = memory, Memory(driver, access["span"] * size)
                if access["is_written"]:
                    packed_results.append((access["shape"], memory, access, whole, original))
                else:
                    repack(access["shape"], whole, original, memory, access)
            pointers.append((memory.handle, access["offset"] * size, memory))
        scalars = [
            np.array(evaluate(each["value"], inputs), each["type"]).item() for each in launch["scalars"]
        ]
        driver.launch(HERE / launch["folder"], launch, [pointer[:2] for pointer in pointers], scalars)
        for result in packed_results:
            repack(*result)
        for name in program["checks"].keys() & {access["array"] for access in launch["arrays"]}:
            if memories[name].read()[: element_type(program["arrays"][name]["type"]).itemsize].any():
                raise ValueError(program["checks"][name])

    arrays = [(memories[name], program["arrays"][name]) for name in program["results"]]
    return [
        np.ndarray(array["shape"], element_type(array["type"]), memory.read()) for memory, array in arrays
    ]


def is_number(argument: str) -> bool:
    try:
        float(argument)
    except ValueError:
        return False
    return True


def read_input(argument: str, array: Mapping[str, Any] | None, is_integer: bool) -> Any:
    if array is None:
        try:
            return int(argument) if is_integer else float(argument)
        except ValueError:
            wanted = "an integer" if is_integer else "a number"
            raise ValueError(f"{argument.strip()} stands where this was exported for {wanted}") from None
    with Path(argument).open("rb") as file:
        try:
            values, dtype = np.lib.format.read_array(file), element_type(array["type"])
        except ValueError as error:
            raise ValueError(f"{argument} is not a whole .npy file of numbers: {error}") from None
    if values.dtype == "V2":  # how np.save stores bfloat16
        values = values.view(ml_dtypes.bfloat16)
    if (list(values.shape), values.dtype.newbyteorder("=")) != (array["shape"], dtype):
        raise ValueError(
            f"{argument} holds {values.dtype}{list(values.shape)}, and this was exported for "
            f"{dtype}{array['shape']}"
        )
    return values.astype(dtype)


def main() -> None:
    program = json.loads((HERE / "program.json").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description=f"Run {program['name']}.")
    parser.add_argument(
        "inputs", nargs=len(program["inputs"]), metavar="INPUT", help="a .npy file or a number"
    )
    parser.add_argument(
        "-o", dest="results", action="append", type=Path, required=True, help="once for each result"
    )
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    # The space keeps -1e-3 and -inf from being taken for options.
    options = parser.parse_args([f" {a}" if a[:1] == "-" and is_number(a) else a for a in sys.argv[1:]])
    try:
        if len(options.results) != len(program["results"]):
            raise ValueError(f"give -o once for each result, of which there are {len(program['results'])}")
        if len({path.resolve() for path in options.results}) < len(options.results):
            raise ValueError("-o names one file twice")
        if not options.force and (taken := [path for path in options.results if path.exists()]):
            raise ValueError(f"{taken[0]} exists; pass --force to replace it")
        named = zip(program["inputs"], options.inputs, strict=True)
        inputs = {
            name: read_input(argument, program["arrays"].get(name), name in program["integers"])
            for name, argument in named
        }
        for name, value in program["fixed"].items():
            if inputs[name] != value:
                raise ValueError(f"{name} is an index or a size, and this was exported for {value}")
        with contextlib.closing(importlib.import_module("driver").Driver()) as driver:
            results = run(driver, program, inputs)
        with contextlib.ExitStack() as stack:  # no file changes unless all can
            written = {}
            for path, result in zip(options.results, results, strict=True):
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=path.resolve().parent))
                np.save(data := io.BytesIO(), result)  # to a file, it would ignore a failure to flush
                written[path] = Path(folder, "result.npy")
                written[path].write_bytes(data.getbuffer())
            for path, scratch in written.items():
                scratch.replace(path.resolve())
    except (OSError, OverflowError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
