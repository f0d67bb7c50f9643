"""Seeded programs of all that can be traced, against NumPy."""

import pytest
from random_programs import refusals

import anytile as at


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "first"), [("npu:npu1", 0), ("npu:npu2", 12)])
def test_a_program_is_right_or_refused_for_its_types(spec, first):
    with at.device(spec) as device:
        assert refusals(device, range(first, first + 12)) <= 4
