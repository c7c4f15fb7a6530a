from collections import Counter
from datetime import datetime
from pathlib import Path

import desflow
import duckdb
import numpy as np
import pytest
from desflow import ModelError, SimulationContext
from support import Collector, collect, lines, story

HOUR, DAY = 3600, 86400
MONDAY = "2026-03-02T00:00:00+00:00"


def model(start=MONDAY, **settings):
    return SimulationContext("S", factor=0, random_seed=1, logical_start_time=start, **settings)


def arrivals(until, *, app=None, dist="exponential", **keys):
    app = (app or model()).add_task("t").add_arrival("a", dist, spawn="t", **keys)
    return collect(app, until).events


def by_hour(events):
    return Counter(int(event["timestamp"][11:13]) for event in events)


def payloads(payload, count=4000, app=None, **arrival):
    app = (app or model()).add_arrival("a", "constant", value=1, spawn="t", **arrival)
    return [
        event["value"] for event in collect(app.add_task("t", payload=payload), count + 0.5).events
    ]


def capacities(app, until):
    """Each change of the resource `r`, as the local time and the new capacity."""
    app.start(until)
    changes = []

    def note(path, old, new):
        if path.endswith("current_cap"):
            changes.append((f"{app.env.clock.local(app.env.now):%a %H:%M}", new))

    app.env.registry.listeners.append(note)
    app.finish()
    return changes


def test_a_slow_rate_follows_a_step_in_its_profile_at_once():
    events = arrivals(4000 * DAY, rate="0.0015/min", profile={"hours": {0: 1, 9: 10 / 3, 10: 1}})
    assert by_hour(events)[9] / 4000 == pytest.approx(0.3, abs=0.03)


def test_nothing_arrives_in_a_zero_period_and_the_full_rate_follows():
    events = arrivals(200 * DAY, rate="100/h", profile={"hours": {0: 0, 9: 1, 10: 0}})
    daily = list(Counter(event["timestamp"][:10] for event in events).values())
    assert by_hour(events).keys() == {9}
    assert np.mean(daily) == pytest.approx(100, abs=2.5)
    assert np.var(daily) == pytest.approx(100, rel=0.3)


def test_multipliers_multiply_and_rescale_time_for_other_families():
    profile = {
        "hours": {6: 2, "18:30": 0},
        "weekdays": {"sat-sun": 0.5},
        "dates": {"2026-03-08": 4},
    }
    events = arrivals(7 * DAY, dist="constant", value=HOUR - 0.001, profile=profile)
    daily = Counter(event["timestamp"][:10] for event in events)
    assert list(daily.values()) == [25, 25, 25, 25, 25, 12, 50]


def test_a_live_rate_scales_the_profile():
    app = model().add_step("1 d", "S.arrival.a.rate", "3000/h")
    events = arrivals(2 * DAY, app=app, rate="1000/h", profile={"hours": {0: 0, 8: 2, 9: 0}})
    daily = Counter(event["timestamp"][:10] for event in events)
    assert list(daily.values()) == pytest.approx([2000, 6000], rel=0.06)


@pytest.mark.parametrize("start", ["2026-03-28T00:00:00", "2026-10-24T00:00:00"])
def test_profiles_and_shifts_keep_local_time_across_daylight_saving(start):
    events = arrivals(
        2 * DAY - HOUR,
        app=model(start, timezone="Europe/Oslo"),
        rate=0.1,
        profile={"hours": {6: 1, 7: 0}},
    )
    assert by_hour(events).keys() == {6}
    assert len({event["timestamp"][-6:] for event in events}) == 2
    app = model(start, timezone="Europe/Oslo").add_resource(
        "r", shifts={"day": {"hours": "06:00-14:00", "cap": 2}}
    )
    assert capacities(app, 2 * DAY) == [
        ("Sat 06:00", 2),
        ("Sat 14:00", 0),
        ("Sun 06:00", 2),
        ("Sun 14:00", 0),
    ]


def test_shifts_add_up_and_may_cross_midnight():
    shifts = {
        "early": {"days": "mon", "hours": "05:00-14:00", "cap": 3},
        "night": {"days": "sun, mon", "hours": "22:00-06:00", "cap": 1},
    }
    app = model().add_resource("r", shifts=shifts)
    assert app.compile_parameters().resources["r"].max_cap == 4
    assert capacities(app, 3 * DAY) == [
        ("Mon 05:00", 4),
        ("Mon 06:00", 3),
        ("Mon 14:00", 0),
        ("Mon 22:00", 1),
        ("Tue 06:00", 0),
    ]


def test_a_live_capacity_holds_until_the_next_boundary_and_a_shifts_cap_stays():
    app = model().add_resource("r", shifts={"late": {"hours": "20:00-04:00", "cap": 2}})
    app.add_step("21 h", "S.resources.r.current_cap", 1).add_step(
        "45 h", "S.resources.r.shifts.late.cap", 5
    )
    assert capacities(app, 3 * DAY)[1:] == [
        ("Mon 20:00", 2),
        ("Mon 21:00", 1),
        ("Tue 04:00", 0),
        ("Tue 20:00", 2),
        ("Tue 21:00", 5),
        ("Wed 04:00", 0),
        ("Wed 20:00", 5),
    ]
    assert app.get_resource("r").capacity == 5


def test_a_queue_holds_while_no_shift_is_on_and_then_drains():
    app = model().add_resource("r", shifts={"day": {"hours": "08:00-16:00", "cap": 1}})
    app.add_service("s", "constant", value=60).add_task("t", service="s", resource="r")
    app.add_arrival("a", "constant", value=HOUR, spawn="t")
    finished = [
        time
        for time, *_, status in story(collect(app, "3.5 h", drain=True))
        if status == "finished"
    ]
    assert finished == [8 * HOUR + 60, 8 * HOUR + 120, 8 * HOUR + 180]


def test_each_kind_of_field():
    values = payloads(
        {
            "drawn": {"dist": "normal", "mean": 0, "std": 2, "round": 1},
            "whole": {"dist": "uniform", "low": 1, "high": 5, "round": 0},
            "deep": [{"country": {"choice": {"US": 6, "DE": 4}}}],
            "twice": {"expr": "max(2 * attr.half, 0)"},
            "size": {"expr": "'big' if random() < 0.25 else 'small'"},
            "kept": {"literal": {"choice": "mine"}},
            "name": {"fake": "full_name"},
        },
        attributes={"n": {"choice": [4]}, "half": {"expr": "attr.n / 2"}},
    )
    drawn = [value["drawn"] for value in values]
    assert min(drawn) < -4
    assert all(round(each, 1) == each for each in drawn)
    assert {repr(value["whole"]) for value in values} == set("12345")
    assert np.mean([v["deep"] == [{"country": "US"}] for v in values]) == pytest.approx(
        0.6, abs=0.03
    )
    assert np.mean([v["size"] == "big" for v in values]) == pytest.approx(0.25, abs=0.03)
    assert {(value["twice"], value["kept"]["choice"]) for value in values} == {(4, "mine")}
    assert len({value["name"] for value in values}) > 3900


def test_adding_a_field_changes_no_other_draw():
    fields = {
        "a": {"dist": "normal", "mean": 0, "std": 1},
        "b": {"fake": "uuid"},
        "c": {"expr": "random()"},
    }
    more = {"z": fields["a"], "y": fields["b"], "x": fields["c"]} | fields
    assert [{name: value[name] for name in fields} for value in payloads(more, 50)] == payloads(
        fields, 50
    )


def test_a_scenario_plants_drift_in_fields():
    app = model().add_step(100.5, "S.tasks.t.payload.x.mean", 9)
    app.add_step(100.5, "S.arrival.a.attributes.kind.new", 1).add_step(
        100.5, "S.arrival.a.attributes.kind.old", 0
    )
    payload = {"x": {"dist": "normal", "mean": 1}, "kind": {"expr": "attr.kind"}}
    values = payloads(payload, 200, app, attributes={"kind": {"choice": {"old": 1, "new": 0}}})
    assert values == [{"x": 1, "kind": "old"}] * 100 + [{"x": 9, "kind": "new"}] * 100


def test_set_takes_random_and_computed_fields():
    app = model().add_arrival("a", "constant", value=1, spawn="t", attributes={"n": 0})
    again = {"when": [{"condition": "attr.n < 3", "task": "t"}]}
    app.add_task("t", attributes=["n"], set={"n": {"expr": "attr.n + 1"}}, next=again)
    assert [event["value"]["n"] for event in collect(app, 2.5).events] == [0, 1, 2] * 2


@pytest.mark.parametrize("skew", [0, 1])
def test_members_keep_their_fields_join_by_id_and_are_picked_by_skew(skew):
    fields = {"name": {"fake": "full_name"}, "country": {"choice": {"US": 6, "DE": 4}}}
    members = Collector()
    app = (
        model().add_population("people", 10, skew, fields).add_egress(members, population="people")
    )
    picked = [value["who"] for value in payloads({"who": {"pick": "people"}}, 8000, app)]
    table = {record["value"]["id"]: record["value"] for record in members.records}
    assert list(table) == list(range(1, 11))
    assert all(member == table[member["id"]] for member in picked)
    weights, counts = 1 / np.arange(1, 11) ** skew, Counter(member["id"] for member in picked)
    assert [counts[n] / 8000 for n in table] == pytest.approx(weights / weights.sum(), abs=0.015)


def test_tasks_gives_a_sink_only_their_finishing_records(tmp_path):
    app = (
        model()
        .add_service("s", "constant", value=1)
        .add_arrival("a", "constant", value=2, spawn="t")
    )
    app.add_task("t", service="s", id_field="n", fail="process.instance == 1", next="u").add_task(
        "u"
    )
    app.with_stats().add_egress("jsonl", path=tmp_path / "t", tasks=["t"], telemetry=True).run(8)
    assert [(row["task"], row["n"]) for row in lines((tmp_path / "t").read_text())] == [
        ("t", 0),
        ("t", 2),
    ]


def disordered(batch_size):
    late = {"share": 0.1, "by": {"dist": "exponential", "rate": 0.05}}
    messy, labels = Collector(), Collector()
    app = model().add_task("t", id_field="n").add_arrival("a", "exponential", rate=1, spawn="t")
    app.add_egress(labels, when="labels").with_batching(batch_size)
    app.add_egress(messy, disorder={"late": late, "duplicate": 0.05, "drop": 0.02})
    return collect(app, 5000).records, messy.records, [record["label"] for record in labels.records]


def test_disorder_does_what_its_labels_say():
    clean, messy, labels = disordered(None)
    done = {label["seq"]: label for label in labels}
    shares = Counter(label["disorder"] for label in labels)
    assert [shares[name] / len(clean) for name in ("late", "duplicate", "drop")] == pytest.approx(
        [0.1, 0.05, 0.02], rel=0.25
    )
    expected = []
    for record in clean:
        label = done.get(record["seq"], {})
        leaves = round(record["sim_ts"] + label.get("by", 0), 3)
        copies = {"duplicate": 2, "drop": 0}.get(label.get("disorder"), 1)
        expected += [((leaves, "by" not in label, record["seq"]), record)] * copies
    assert messy == [record for _, record in sorted(expected, key=lambda pair: pair[0])]


def test_disorder_is_the_same_for_any_batch_size():
    assert disordered(7) == disordered(None)


@pytest.mark.parametrize(
    ("add", "said"),
    [
        (
            lambda app: app.add_arrival("a", "exponential", rate=1, profile={"hours": {0: 0}}),
            "0 at all times",
        ),
        (
            lambda app: app.add_arrival("a", "exponential", rate=1, profile={"hours": {25: 1}}),
            "an hour from 0",
        ),
        (
            lambda app: app.add_arrival("a", "constant", value=1, profile={"weekdays": {"sab": 1}}),
            "unknown day",
        ),
        (lambda app: app.add_resource("r", shifts={"a": {"hours": "6", "cap": 1}}), "06:00-14:00"),
        (lambda app: app.add_resource("r", 2, shifts={"a": {"cap": 1}}), "leave current_cap out"),
        (lambda app: app.add_task("t", payload={"a": {"fake": "nme"}}), "no field 'nme'"),
        (lambda app: app.add_task("t", payload={"a": {"pick": "x", "b": 1}}), "literal"),
        (lambda app: app.add_task("t", payload={"a": {"pick": "x"}}), "not in `populations`"),
        (lambda app: app.add_population("p", 1, fields={"a": {"pick": "p"}}), "circle"),
        (lambda app: app.add_egress("console", disorder={"drop": 2}), "write 2% as 0.02"),
    ],
)
def test_mistakes_are_explained(add, said):
    with pytest.raises(ModelError, match=said):
        add(model()).run(1)


def test_the_shop_example_joins_up_and_has_its_evening_peak(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path(desflow.__file__).parent / "examples/shop.yaml"
    SimulationContext.from_yaml(path).run()
    assert len(path.read_text().splitlines()) < 70
    orders = duckdb.sql(
        "select epoch_ms(timestamp), country from 'lake/orders/**/*.parquet' o"
        " left join 'lake/customers/*.parquet' c on o.customer_id = c.id"
    ).fetchall()
    zone = SimulationContext.from_yaml(path).model().simulation.timezone
    hours = Counter(datetime.fromtimestamp(time / 1000, zone).hour for time, _ in orders)
    assert {country for _, country in orders} == {"DE", "AT", "CH", "NL"}
    assert hours[20] == pytest.approx(360 * 1.8 * 7.6, rel=0.05)
