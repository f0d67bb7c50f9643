"""Moves the flip-flops that follow a DSP or a block RAM into the block's own output register.

    python3 pack_registers.py SYNTHESIZED.json PACKED.json

Yosys does not use these registers on the ECP5. Without them a block's delay, and the wires to and from its
row of the chip, must all fit in one clock.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

Cell = dict[str, Any]
Net = int | str  # a constant is "0" or "1"


class Register(NamedTuple):
    outputs: str | tuple[str, ...]
    """How the names of its pins begin."""
    clock: str
    enable: str
    reset: str
    settings: dict[str, str]
    """The parameters that turn it on."""


def registers(cell: Cell) -> Iterator[Register]:
    """Those that a cell has, and does not use."""
    parameters = cell["parameters"]
    if cell["type"] == "MULT18X18D" and not parameters:
        yield Register("P", "CLK0", "CE0", "RST0", {"REG_OUTPUT_CLK": "CLK0", "GSR": "DISABLED"})
    elif cell["type"] == "DP16KD":
        # At 36 bits wide, port B reads through the pins of both.
        is_wide = int(parameters.get("DATA_WIDTH_B", "0"), 2) == 36
        for sides in ("AB",) if is_wide else ("A", "B"):
            port, modes = sides[-1], [f"REGMODE_{side}" for side in sides]
            is_rising = parameters.get(f"CLK{port}MUX") != "INV"
            if is_rising and all(parameters.get(mode) == "NOREG" for mode in modes):
                outputs = tuple(f"DO{side}" for side in sides)
                yield Register(
                    outputs, f"CLK{port}", f"OCE{port}", f"RST{port}", dict.fromkeys(modes, "OUTREG")
                )


def controls(cell: Cell) -> tuple[Net, Net] | None:
    """The clock and enable of a flip-flop that starts at zero, and has no reset and no inverted input."""
    settings = {name: value.strip() for name, value in cell["parameters"].items()}
    pins = cell["connections"]
    if cell["type"] != "TRELLIS_FF" or pins.get("LSR") != ["0"] or settings.get("CEMUX") not in ("CE", "1"):
        return None
    if [settings.get(name) for name in ("CLKMUX", "LSRMUX", "REGSET")] != ["CLK", "LSR", "RESET"]:
        return None
    return pins["CLK"][0], pins["CE"][0] if settings["CEMUX"] == "CE" else "1"


def pack(module: dict[str, Any]) -> None:
    cells: dict[str, Cell] = module["cells"]
    readers: dict[Net, list[tuple[str, str]]] = defaultdict(list)
    for name, cell in cells.items():
        for pin, nets in cell["connections"].items():
            for net in nets if cell["port_directions"][pin] != "output" else ():
                readers[net].append((name, pin))
    for name, port in module["ports"].items():
        for net in port["bits"]:
            readers[net].append((name, "a port"))

    for cell, register in [(block, each) for block in cells.values() for each in registers(block)]:
        pins = cell["connections"]
        used = {
            pin: readers[nets[0]]
            for pin, nets in pins.items()
            if pin.startswith(register.outputs) and nets and readers[nets[0]]
        }
        if any(len(loads) != 1 or loads[0][1] != "DI" for loads in used.values()):
            continue
        flip_flops = {pin: loads[0][0] for pin, loads in used.items()}
        shared = {controls(cells[name]) for name in flip_flops.values()}
        if len(shared) != 1 or not (found := shared.pop()):
            continue
        wanted = {register.clock: [found[0]], register.reset: ["0"]}
        if any(pins.get(pin, nets) != nets for pin, nets in wanted.items()):
            continue
        wanted[register.enable] = [found[1]]
        pins |= wanted | {pin: cells.pop(name)["connections"]["Q"] for pin, name in flip_flops.items()}
        cell["port_directions"] |= dict.fromkeys(wanted, "input")
        cell["parameters"] |= register.settings


def main(source: str, destination: str) -> None:
    netlist = json.loads(Path(source).read_bytes())
    for module in netlist["modules"].values():
        if "top" in module["attributes"]:
            pack(module)
    Path(destination).write_text(json.dumps(netlist))


if __name__ == "__main__":
    main(*sys.argv[1:])
