"""A ULX3S, as an export's run.py drives it, through pySerial. FPGA_PORT names its serial port.

Each launch is a bitstream of its own, which is loaded unless the board holds it. Arrays wait on the host.
"""

import os
import re
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import host
from .protocol import Link, NoAnswer
from .serial_port import SerialPort
from .words import Fault, Port, Traffic

Bytes: TypeAlias = NDArray[np.uint8]


class Driver:
    def __init__(self) -> None:
        if not (path := os.environ.get("FPGA_PORT")):
            raise ValueError("set FPGA_PORT to the board's serial port, such as /dev/ttyUSB0")
        self._port = SerialPort(path)

    def allocate(self, nbytes: int) -> Bytes:
        return np.zeros(nbytes, np.uint8)

    def write(self, handle: Bytes, data: Bytes) -> None:
        handle[:] = data

    def read(self, handle: Bytes, into: Bytes) -> None:
        into[:] = handle

    def launch(
        self,
        folder: Path,
        launch: Mapping[str, Any],
        arrays: Sequence[tuple[Bytes, int]],
        scalars: Sequence[float],
    ) -> None:
        if not (bitstream := folder / f"{launch['top']}.bit").exists():
            raise FileNotFoundError(f"there is no {bitstream}; run make first")
        (digits,) = re.findall(r"'h(\w+)", (folder / launch["id_file"]).read_text())
        traffic = _traffic(launch, arrays, scalars)

        def run() -> None:
            link = Link(self._port, len(traffic.inputs) + len(traffic.outputs), number=secrets.randbits(32))
            with self._port:
                host.launch(link, traffic, launch["top"], int(digits, 16))

        try:
            try:
                run()
            except (host.OtherDesign, NoAnswer):
                subprocess.run([*launch["loader"], bitstream], check=True)
                run()
        except (host.OtherDesign, NoAnswer, subprocess.CalledProcessError) as error:
            raise OSError(
                f"{bitstream} does not run on {self._port.path} ({error}); check the cable"
            ) from None
        except (host.Stall, Fault) as error:
            raise OSError(error) from None

    def close(self) -> None:
        pass


def _traffic(
    launch: Mapping[str, Any], arrays: Sequence[tuple[Bytes, int]], scalars: Sequence[float]
) -> Traffic:
    numbers = {each["name"]: x for each, x in zip(launch["scalars"], scalars, strict=True)}
    inputs, outputs = list[Port](), list[Port]()
    for array, (memory, offset) in zip(launch["arrays"], arrays, strict=True):
        name, dtype = (
            array["name"],
            np.dtype(ml_dtypes.bfloat16 if array["type"] == "bfloat16" else array["type"]),
        )
        if axes := launch["axes"].get(name):
            port = Port(name, SimpleNamespace(bytes=memory), offset, dtype.itemsize, axes)
            (outputs if array["is_written"] else inputs).append(port)
        else:
            numbers[name] = memory[offset:][: dtype.itemsize].view(dtype)[0]
    in_order = sorted(numbers, key=lambda name: int(name.removeprefix("in")))
    return Traffic(
        inputs, outputs, [(name, int(np.float32(numbers[name]).view(np.uint32))) for name in in_order]
    )
