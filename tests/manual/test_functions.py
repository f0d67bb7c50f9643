"""The tables of docs/functions.md hold. Run this file as a script to print them again."""

import itertools
import re
from pathlib import Path

import pytest
from array_api import OTHERS, STANDARD, inputs

import anytile as at
from anytile.testing import assert_ulp, reference

PAGE = Path(__file__).parents[2] / "docs/functions.md"
SPECS = ["cpu", "npu", "tenstorrent", "fpga:u250"]
USES = dict(sorted((STANDARD | OTHERS).items()))
BUNDLE = 6  # to a kernel, as compiling takes most of the time


def refused(dev):
    names = []
    for name, use in USES.items():
        try:
            dev.kernel(use).sources(*inputs())
        except at.CompileError as error:
            assert "array_api.py:" in str(error), name
            names.append(name)
    return names


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def row(spec, names):
    return f"| `{spec}` | {len(STANDARD.keys() - names)} | {listed(names)} |"


@pytest.mark.parametrize("spec", SPECS)
def test_what_each_device_takes(spec):
    with at.device(spec) as dev:
        names = refused(dev)
        assert row(spec, names) in PAGE.read_text()
        taken = iter(name for name in USES if name not in names)
        while bundle := [USES[name] for name in itertools.islice(taken, BUNDLE)]:

            def together(*arrays, bundle=tuple(bundle)):
                results = (use(*arrays) for use in bundle)
                return [
                    x
                    for result in results
                    for x in (result if isinstance(result, tuple | list) else [result])
                ]

            assert_ulp(
                dev.kernel(lambda x, y, i, j: together(x, y, i, j))(*inputs()),
                reference(together, *inputs()),
                1,
            )


def test_the_page_lists_the_standards_functions():
    section = PAGE.read_text().partition("## The standard's functions")[2].partition("\n#")[0]
    assert set(re.findall(r"`(\w+)`", section)) >= STANDARD.keys()


if __name__ == "__main__":
    for spec in SPECS:
        print(row(spec, refused(at.device(spec))))
