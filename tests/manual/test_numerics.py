"""The tables of docs/numerics.md hold. Run this file as a script to measure the worst errors again."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile._dtypes import BFLOAT16, FLOAT32
from anytile.testing import reference
from anytile.testing._values import UNARY_PRIMITIVES, all_normal, sweep

PAGE = Path(__file__).parents[2] / "docs/numerics.md"
TABLES = ["bfloat16", "float32"]  # their headings, in the order of `worst_errors`
SPECS = ["cpu", "npu", "tenstorrent", "fpga", "fpga:u250"]


def column(heading, spec):
    """Maps the first cell of each row of the table under a heading to the cell for a device."""
    section = PAGE.read_text().partition(f"## {heading}\n")[2].partition("\n#")[0]
    header, _, *rows = (
        [c.strip(" `") for c in row.split("|")] for row in re.findall(r"(?m)^\|(.*)\|$", section)
    )
    return {row[0]: row[header.index(spec)] for row in rows}


def worst_errors(dev, function):
    """From the exact value: in ULPs for bfloat16, and relative for float32."""
    for dtype in (BFLOAT16, FLOAT32):
        x = sweep(dtype)
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.float64))
            promised = all_normal(x, exact, reference(function, x))
            got, exact = dev.kernel(function)(x).numpy()[promised].astype(np.float64), exact[promised]
        unit = np.ldexp(1.0, np.frexp(exact)[1] - 8) if dtype == BFLOAT16 else np.abs(exact)
        yield np.max(np.abs(got - exact) / unit)


@pytest.mark.parametrize("name", UNARY_PRIMITIVES)
@pytest.mark.parametrize("spec", SPECS)
def test_worst_errors(spec, name):
    stated = [float(column(heading, spec)[name]) for heading in TABLES]
    with at.device(spec) as dev:
        for measured, figure in zip(worst_errors(dev, UNARY_PRIMITIVES[name]), stated, strict=True):
            assert measured <= figure


def special_result(dev, expression):
    kernel, operands = re.fullmatch(r"(\w+)\((.*)\)", expression).groups()
    result = float(
        dev.kernel(kernel)(*(np.array([float(x)], bfloat16) for x in operands.split(","))).numpy()[0]
    )
    return f"{result:.2g}"


@pytest.mark.parametrize("spec", SPECS)
def test_special_values(spec):
    stated = column("Special values", spec)
    with at.device(spec) as dev:
        assert stated and {expression: special_result(dev, expression) for expression in stated} == stated


def rounded_up(ulps, relative):
    step = 10.0 ** math.floor(math.log10(relative)) if relative else 1
    digit = f"{math.ceil(relative / step) * step:.0e}".replace("e-0", "e-") if relative else "0"
    return f"{math.ceil(ulps * 100) / 100:g}", digit


if __name__ == "__main__":
    devices = list(map(at.device, SPECS))
    rows = {
        name: [rounded_up(*worst_errors(dev, function)) for dev in devices]
        for name, function in UNARY_PRIMITIVES.items()
    }
    for table, heading in enumerate(TABLES):
        print(f"\n### {heading}\n")
        for name, cells in rows.items():
            print(f"| `{name}` |", " | ".join(cell[table] for cell in cells), "|")
