"""The times and attributes of replayed rows."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from desflow import SimulationContext
from desflow.core.clock import Clock
from desflow.flow.replay import replay_rows
from desflow.model.replay import Replay
from support import collect

CLOCK = Clock(datetime(2026, 10, 25, tzinfo=ZoneInfo("Europe/Oslo")))


@pytest.fixture
def replay(tmp_path):
    def replay(content, start=0, **options):
        path = content
        if isinstance(content, str):
            (tmp_path / (path := "trace.txt")).write_text(content)
        elif isinstance(content, dict):
            pq.write_table(pa.table(content), tmp_path / (path := "trace.parquet"))
        return list(replay_rows(Replay(path=path, **options), tmp_path, CLOCK, start))

    return replay


def times(rows):
    return [time for time, _ in rows]


@pytest.mark.parametrize(("unit", "time"), [("ms", 10.5), ("s", 510), ("min", 30010)])
def test_offsets_count_from_the_initial_time(replay, unit, time):
    assert times(replay("time\n0\n500\n500\n", start=10, unit=unit)) == [10, time, time]


@pytest.mark.parametrize(
    "content",
    [
        "at,n,who\n1,2.5,P1\n",
        {"at": [1], "n": [2.5], "who": ["P1"]},
        [{"at": 1, "n": 2.5, "who": "P1"}],
    ],
)
def test_fields(replay, content):
    assert replay(content, time="at") == [(1, {"at": 1, "n": 2.5, "who": "P1"})]
    assert replay(content, time="at", fields=["who"]) == [(1, {"who": "P1"})]
    with pytest.raises(ValueError, match="no column 'whom'; did you mean 'who'"):
        replay(content, time="at", fields=["whom"])


def test_timestamps_follow_the_zone_when_clocks_go_back(replay):
    content = "time\n2026-10-25 02:30\n2026-10-25T02:10:00\n2026-10-25T02:00:00Z\n"
    assert times(replay(content, unit="timestamp")) == [9000, 11400, 14400]


def test_a_date_that_is_not_iso_needs_its_format(replay):
    with pytest.raises(ValueError, match=r"line 2: .*time_format"):
        replay("time\n25/10/2026 0:30\n", unit="timestamp")
    rows = replay("time\n25/10/2026 0:30\n", unit="timestamp", time_format="%d/%m/%Y %H:%M")
    assert times(rows) == [1800]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("time\n2\n\n1\n", {"on_invalid": "skip"}, "line 4: 1 is earlier than the row before"),
        ("time\n-1\n", {}, "line 2: -1 is before the start"),
        ("time\n2026-10-24\n", {"unit": "timestamp"}, "line 2: .*set logical_start_time"),
        ("time\n2026-10-25\n", {}, "line 2: .*set unit: timestamp"),
        ("time,a\n1,x\n,y\n", {}, "line 3: .*empty.*on_invalid: skip"),
        ({"time": [1, float("nan")]}, {}, "trace.parquet, row 2: "),
        ([{"time": 1}, 2], {}, "row 2: expected a dict"),
    ],
)
def test_a_bad_row_is_named(replay, content, options, message):
    with pytest.raises(ValueError, match=message):
        replay(content, **options)


def test_skipped_rows_are_counted(replay, caplog):
    assert times(replay("time\n1\n" + "soon\n" * 9 + "2\n", on_invalid="skip")) == [1, 2]
    assert "line 3" in caplog.text
    assert "Skipped 9 rows" in caplog.text


@pytest.mark.parametrize("name", ["none.csv", "none.parquet", "text.parquet", "."])
def test_an_unreadable_file_fails_at_the_first_row(tmp_path, name):
    (tmp_path / "text.parquet").write_text("time\n1\n")
    with pytest.raises(ValueError, match=tmp_path.name):
        next(replay_rows(Replay(path=name), tmp_path, CLOCK, 0))


def test_parquet_types(replay):
    moment = datetime(2026, 10, 24, 23, tzinfo=UTC)
    table = {
        "Time": pa.array([moment], pa.timestamp("ns", "UTC")),
        "fee": [Decimal("1.50")],
        "took": [timedelta(minutes=2)],
        "zip": ["01234"],
    }
    attributes = {"time": moment.isoformat(), "fee": 1.5, "took": 120, "zip": "01234"}
    assert replay(table, unit="timestamp") == [(3600, attributes)]


def test_a_folder_of_parquet_files_is_one_trace(tmp_path):
    for number in (2, 1):
        pq.write_table(pa.table({"time": [number]}), tmp_path / f"{number}.parquet")
    assert times(replay_rows(Replay(path=tmp_path), tmp_path, CLOCK, 0)) == [1, 2]


def test_a_task_finds_a_column_whatever_its_letter_case(tmp_path):
    (tmp_path / "book.csv").write_text("Time,Patient Name,Fee\n1,A,5\n")
    app = SimulationContext("S", factor=0, random_seed=1)
    app.add_arrival_replay("book", tmp_path / "book.csv", spawn="see")
    app.add_task("see", payload={"due": {"expr": "attr.fee * 2"}}, attributes=["patient_name"])
    assert collect(app).events[0]["value"] == {"due": 10, "patient_name": "A"}
