import json
from dataclasses import replace

import pytest

from anytile import Report
from anytile._report.sequence import in_sequence
from anytile.backend.sim import ActorReport, CardModel, LinkReport

CARD = CardModel(2e9, 4, launch_seconds=1e-4, design_change_seconds=3e-3, host_bytes_per_second=1e10)
REPORT = Report(
    cycles=10**6,
    actors={"core": ActorReport(500_000, 500_000)},
    link=LinkReport("DRAM", 4 * 10**6, 16),
    arithmetic_cycles=2 * 10**6,
    card=CARD,
)


def test_the_prediction_adds_the_card_s_costs_to_the_cycles():
    assert REPORT.predicted_seconds == pytest.approx(5e-4 + 1e-4)
    both = replace(in_sequence([REPORT, replace(REPORT, design_changes=1)]), host_bytes=10**7)
    assert both.predicted_seconds == pytest.approx(1e-3 + 2e-4 + 3e-3 + 1e-3)
    assert both.roofline == REPORT.roofline == 0.5
    assert "Predicted: 600 us (500 us on the chip, 100 us for launches). No measurement" in str(REPORT)
    assert str(REPORT).isascii()


@pytest.mark.parametrize(
    ("changes", "bound_by"),
    [
        ({}, "waiting"),
        ({"launches": 6}, "launches"),
        ({"design_changes": 1}, "changes of design"),
        ({"host_bytes": 10**7}, "the host's link"),
        ({"link": LinkReport("DRAM", 15 * 10**6, 16)}, "DRAM"),
        ({"arithmetic_cycles": 39 * 10**5}, "arithmetic"),
        ({"actors": {"core": ActorReport(900_000, 100_000)}}, "core"),
        ({"cycles": None}, None),
    ],
)
def test_what_binds_a_call(changes, bound_by):
    report = replace(REPORT, **changes)
    assert report.bound_by == json.loads(report.to_json())["bound_by"] == bound_by
