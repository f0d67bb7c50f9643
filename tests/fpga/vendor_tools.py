"""Stands in for v++, emconfigutil and aoc: it takes their documented options, and checks what they name.

Each call is noted in `calls`, beside this file. A product is JSON that says what was asked for, unless there
is a file `binary` to copy. With a file `unlicensed` there, a tool fails half way through its product.
"""

import argparse
import json
import re
import sys
from pathlib import Path

HERE = Path(__file__).parent
U250_BANKS = 4


def vitis(parser, arguments):
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--compile", action="store_true")
    mode.add_argument("--link", action="store_true")
    parser.add_argument("--target", choices=["hw", "hw_emu", "sw_emu"], required=True)
    parser.add_argument("--platform", required=True)
    parser.add_argument("--kernel")
    parser.add_argument("--connectivity.nk", dest="units")
    parser.add_argument("--connectivity.sp", dest="banks", action="append", default=[])
    options = parser.parse_args(arguments)
    settings = {"target": options.target, "platform": options.platform}
    source = options.input.read_text()
    if options.compile:
        assert options.output.suffix == ".xo" and f'extern "C" void {options.kernel}(' in source
        ports = re.findall(r"INTERFACE m_axi port=(\w+)", source)
        return options.output, settings | {"kernel": options.kernel, "ports": ports}

    compiled = json.loads(source)
    assert options.output.suffix == ".xclbin" and settings.items() <= compiled.items()
    kernel, count, unit = options.units.split(":")
    assert (kernel, count) == (compiled["kernel"], "1")
    banks = dict(re.fullmatch(rf"{unit}\.(\w+):DDR\[(\d+)\]", bank).groups() for bank in options.banks)
    assert all(port in compiled["ports"] and int(bank) < U250_BANKS for port, bank in banks.items())
    return options.output, settings | {"banks": {port: int(bank) for port, bank in banks.items()}}


def aoc(parser, arguments):
    parser.add_argument("-board", required=True)
    parser.add_argument("-rtl", action="store_true")
    parser.add_argument("-report", action="store_true")
    options = parser.parse_args(arguments)
    assert options.input.suffix == ".cl" and options.input.is_file()
    assert options.output.suffix == (".aocr" if options.rtl else ".aocx")
    return options.output, {"board": options.board}


def main(tool, *arguments):
    with (HERE / "calls").open("a") as calls:
        print(json.dumps([tool, *arguments]), file=calls)
    parser = argparse.ArgumentParser(tool, allow_abbrev=False)
    if tool == "emconfigutil":
        parser.add_argument("--platform", required=True)
        output, product = Path("emconfig.json"), vars(parser.parse_args(arguments))
    else:
        parser.add_argument("input", type=Path)
        parser.add_argument("-I")
        parser.add_argument("-o", dest="output", type=Path, required=True)
        output, product = {"v++": vitis, "aoc": aoc}[tool](parser, arguments)
    output.write_text("")
    if (HERE / "unlicensed").exists():
        sys.exit("ERROR: no licence")
    is_copy = output.suffix in (".xclbin", ".aocx") and (HERE / "binary").exists()
    output.write_bytes((HERE / "binary").read_bytes() if is_copy else json.dumps(product).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
