import dataclasses
import json

from dataflow import EVENT, WORK, ZONE, Program, send, take

from anytile._backend.device import TileInfo
from anytile._protocols import TileKind
from anytile._report.sequence import in_sequence

MARKING = [(ZONE, 1), (WORK, 10), (ZONE, 2), (WORK, 20), (ZONE, 0), (EVENT,), *send("q"), (WORK, 5)]


def test_a_report_has_waits_zones_and_events(worker, tmp_path):
    report = Program({"q": 1}, [("source", MARKING), ("sink", take("q"))]).run(worker)
    assert report.actors["sink"].waits == {"q empty": 30}
    assert report.actors["source"].timeline.marks == (("outer", 0, 35), ("inner", 10, 30), ("tick", 30, None))
    rows = [line.split() for line in str(report).splitlines()]
    assert ["sink", "0", "30", "q", "empty", "100%"] in rows and ["inner", "1", "20"] in rows
    assert "inner, for 20 cycles" in report._repr_svg_()

    in_sequence([report, report]).save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(each["ts"], each["dur"]) for each in events if each["name"] == "inner"] == [(10, 20), (45, 20)]
    assert [each["ts"] for each in events if each["ph"] == "i"] == [30, 65]


def test_a_report_gives_each_tiles_memory_at_its_fullest(worker):
    report = Program({}, [("core", [(WORK, 1)])]).run(worker)
    small = dataclasses.replace(report, memory={(0, 0): {"stack": 1024}})
    large = dataclasses.replace(report, memory={(0, 0): {"stack": 1024, "in": 4096}})
    both = dataclasses.replace(in_sequence([large, small]), tiles=[TileInfo(0, 0, TileKind.COMPUTE, 65536)])
    assert str(both).endswith("(0, 0)  5 KiB of 64 KiB  in 4 KiB, stack 1 KiB")
