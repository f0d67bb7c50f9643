"""The step between Yosys and nextpnr, on netlists of a block and the flip-flops after it."""

import copy

import pytest

from anytile.kernels.fpga.ecp5.pack_registers import pack

CLOCK, ENABLE = 2, 3


def cell(kind, parameters, inputs, outputs):
    return {
        "type": kind,
        "parameters": parameters,
        "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
        "connections": {pin: [net] for pin, net in (inputs | outputs).items()},
    }


def flip_flop(source, parameters=(), **pins):
    usual = {"CEMUX": "CE", "CLKMUX": "CLK", "LSRMUX": "LSR", "REGSET": "RESET"}
    inputs = {"CLK": CLOCK, "CE": ENABLE, "LSR": "0", "DI": source}
    return cell("TRELLIS_FF", usual | dict(parameters), inputs | pins, {"Q": source + 10})


def multiplier():
    return cell("MULT18X18D", {}, {}, {"P0": 10, "P1": 11, "P2": 12})


def wide_ram(clock=CLOCK):
    parameters = {"DATA_WIDTH_B": f"{36:032b}", "REGMODE_A": "NOREG", "REGMODE_B": "NOREG"}
    return cell("DP16KD", parameters, {"CLKB": clock, "OCEB": "1", "RSTB": "0"}, {"DOA0": 10, "DOB0": 11})


def module(block, second=None, ports=(20, 21), **others):
    cells = {"block": block, "first": flip_flop(10), "second": second or flip_flop(11), **others}
    return {"cells": cells, "ports": {"y": {"bits": list(ports)}}}


@pytest.mark.parametrize(
    ("block", "parameters", "pins"),
    [
        (multiplier(), {"REG_OUTPUT_CLK": "CLK0"}, {"P0": 20, "P1": 21, "CLK0": CLOCK, "CE0": ENABLE}),
        (
            wide_ram(),
            {"REGMODE_A": "OUTREG", "REGMODE_B": "OUTREG"},
            {"DOA0": 20, "DOB0": 21, "OCEB": ENABLE},
        ),
    ],
)
def test_the_block_takes_the_place_of_its_flip_flops(block, parameters, pins):
    pack(packed := module(block))
    assert list(packed["cells"]) == ["block"]
    assert parameters.items() <= block["parameters"].items()
    assert {pin: block["connections"][pin][0] for pin in pins} == pins


@pytest.mark.parametrize(
    "netlist",
    [
        module(multiplier(), flip_flop(11, CE=4)),
        module(multiplier(), flip_flop(11, LSR=4)),
        module(multiplier(), flip_flop(11, {"CEMUX": "INV"})),
        module(multiplier(), flip_flop(11, {"REGSET": "SET"})),
        module(multiplier(), logic=cell("LUT4", {}, {"A": 12}, {})),
        module(multiplier(), logic=cell("LUT4", {}, {"A": 11}, {})),
        module(multiplier(), ports=(20, 21, 11)),
        module(wide_ram(), flip_flop(11, CE=4)),
        module(wide_ram(clock=5)),
    ],
)
def test_what_one_register_cannot_do_is_left(netlist):
    before = copy.deepcopy(netlist)
    pack(netlist)
    assert netlist == before
