"""Each case tells the story that was recorded for it. See conformance/README.md."""

import gzip
import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import pytest
from desflow import SimulationContext
from support import Collector

CASES = sorted(path.parent for path in Path(__file__).parent.glob("conformance/*/blueprint.yaml"))
MILLISECOND = 0.00101


def by_subject(records):
    """The events of each task instance, and each reading's last value at each time."""
    events, readings = defaultdict(list), {}
    for record in records:
        if record["stream_type"] == "event":
            events[record["key"], record["task"], record["instance"]].append(record)
        elif record["stream_type"] == "telemetry":
            readings[record["path_id"], round(record["sim_ts"], 1)] = record
    return events, readings


def roughly(value):
    if isinstance(value, dict):
        return {name: roughly(field) for name, field in value.items()}
    return pytest.approx(value, rel=1e-6, abs=1e-6) if isinstance(value, float) else value


def assert_alike(ours, recorded):
    our_time, its_time = (datetime.fromisoformat(each["timestamp"]) for each in (ours, recorded))
    assert ours["value"] == roughly(recorded["value"]), ours
    assert abs(ours["sim_ts"] - recorded["sim_ts"]) <= MILLISECOND, ours
    assert abs((our_time - its_time).total_seconds()) <= MILLISECOND, ours
    assert our_time.utcoffset() == its_time.utcoffset()


def test_the_cases_are_all_there():
    assert len(CASES) == 27


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_tells_its_recorded_story(case):
    sink = Collector()
    SimulationContext.from_yaml(case / "blueprint.yaml").run(egress=[sink])
    with gzip.open(case / "expected.jsonl.gz", "rt", encoding="utf-8") as lines:
        recorded_events, recorded_readings = by_subject(map(json.loads, lines))
    events, readings = by_subject(sink.records)

    times = [record["sim_ts"] for record in sink.records]
    assert times == sorted(times)
    assert events.keys() == recorded_events.keys()
    for instance, story in recorded_events.items():
        for ours, recorded in zip(events[instance], story, strict=True):
            assert_alike(ours, recorded)
    for (name, time), recorded in recorded_readings.items():
        if not name.endswith(".utilization_avg"):
            assert_alike(readings[name, time], recorded)
