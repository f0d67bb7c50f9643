"""Seeded programs of all that can be traced, against NumPy."""

import pytest
from random_programs import refusals

import anytile as at


@pytest.mark.slow
def test_a_program_is_right():
    with at.device("fpga:u250") as device:
        assert refusals(device, range(12)) == 0
