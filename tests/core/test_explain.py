import json
from math import inf
from statistics import mean

import pytest
from desflow import DesflowError
from desflow.study.explaining import Range, explain
from pytest import approx
from support import desflow, load

HEAD = "simulation: {sim_id: s, factor: 0, logical_start_time: 2026-03-02T00:00:00+00:00}\n"
SERVICES = """
services:
  quick: {dist: exponential, rate: 1}
  slow: {dist: exponential, rate: 0.4}
  even: {dist: uniform, low: 0.5, high: 1.5}
  wide: {dist: normal, mean: 0.5, std: 1}
"""
ARRIVAL = "arrivals: {job: {dist: exponential, rate: 0.5, spawn: a}}\n"


@pytest.fixture
def model(tmp_path):
    def make(resources, tasks, more=ARRIVAL):
        text = f"{HEAD}{SERVICES}resources: {{{resources}}}\ntasks: {{{tasks}}}\n{more}"
        return load(tmp_path, text)

    return make


def exactly(value):
    return Range(approx(value), approx(value))


def test_the_textbook_queue(tmp_path):
    (tmp_path / "m.yaml").write_text(
        f"{HEAD}{ARRIVAL}resources: {{till: }}\n"
        "services: {pay: {dist: exponential, rate: 0.625}}\n"
        "tasks: {a: {service: pay, resource: till}}"
    )
    result = json.loads(desflow("explain", "m.yaml", "--json", cwd=tmp_path).stdout)
    till = result["resources"]["till"]
    assert till["peak"] == approx({"low": 0.8, "high": 0.8}) and result["bottleneck"] == ["till"]
    assert till["wait"] == approx({"mean": 6.4, "chance": 0.8, "formula": "M/M/1"})
    text = desflow("explain", "m.yaml", cwd=tmp_path).stdout
    assert (
        "● job\n↓ a  [till]" in text and "6.40 s; 80% wait" in text and "Bottleneck: till" in text
    )


@pytest.mark.parametrize(
    ("resources", "tasks", "formulas"),
    [
        (
            "x: , y: {current_cap: 2}",
            "a: {service: quick, resource: x, next: b}, b: {service: slow, resource: y,"
            " fail: random() < 0.15, on_fail: a}",
            ["M/M/1", "M/M/2"],
        ),
        (
            "x: , y: {queue: lifo}",
            "a: {service: quick, resource: x, next: walk}, walk: {service: even, next: {weights:"
            " {b: 3, c: 1}}}, b: {service: even, resource: y}, c: {service: slow, resource: y}",
            ["M/M/1", "M/G/1"],
        ),
        ("x: ", "a: {service: wide, resource: x}", ["M/G/1"]),
    ],
)
def test_rates_loads_and_waits_agree_with_a_run(model, resources, tasks, formulas):
    app = model(resources, tasks)
    found = explain(app)
    app.run(150_000, seed=1)
    measured = app.env.stats.readings()
    assert [each.wait.formula for each in found.resources.values()] == formulas
    for name, each in found.resources.items():
        users = [task for task, spec in app.model().tasks.items() if name in spec.resource]
        rate = sum(found.tasks[task].per_hour.low for task in users) / 3600
        assert measured[f"resources.{name}.utilization_avg"] == approx(100 * each.peak.high, 0.02)
        assert measured[f"resources.{name}.queue_length_avg"] == approx(rate * each.wait.mean, 0.08)


PLAIN = "a: {service: quick, resource: x}"
THEN = "b: {service: quick, resource: x}"


@pytest.mark.parametrize(
    ("resources", "tasks", "more", "why"),
    [
        ("x: {current_cap: 2}", "a: {service: even, resource: x}", ARRIVAL, "several units"),
        ("x: ", "a: {service: slow, resource: x}", ARRIVAL, "100% or more"),
        ("x: {queue_limit: 3}", PLAIN, ARRIVAL, "queue_limit"),
        ("x: {queue: priority}", PLAIN, ARRIVAL, "priority"),
        ("x: ", "a: {service: quick, resource: x, patience: 0}", ARRIVAL, "`patience`"),
        ("x: ", PLAIN, "arrivals: {j: {dist: constant, value: 2, spawn: a}}", "not exponential"),
        ("x: , y: ", f"a: {{service: even, resource: y, next: b}}, {THEN}", ARRIVAL, "Poisson"),
        ("x: , y: ", f"a: {{service: slow, resource: y, next: b}}, {THEN}", ARRIVAL, "upstream"),
        ("x: ", f"a: {{spawn: b, next: b}}, {THEN}", ARRIVAL, "started by 'a'"),
        (
            "x: ",
            f"a: {{next: {{when: [{{condition: t < 9, task: b}}]}}}}, {THEN}",
            ARRIVAL,
            "depends on the run",
        ),
        (
            "x: ",
            "a: {service: even, resource: x, fail: random() < 0.1, on_fail: a}",
            ARRIVAL,
            "comes back",
        ),
        (
            "x: ",
            PLAIN,
            ARRIVAL + "scenario: [{at: 9, path: s.service.quick.rate, value: 2}]",
            "changes over time",
        ),
    ],
)
def test_no_wait_is_given_where_no_formula_holds(model, resources, tasks, more, why):
    x = explain(model(resources, tasks, more)).resources["x"]
    assert x.wait is None and why in x.why_no_wait


def test_the_peak_counts_profiles_shifts_steps_and_breakdowns(model):
    app = model(
        "x: {shifts: {day: {hours: 08:00-17:00, cap: 4}, late: {hours: 12:00-20:00, cap: 1}},"
        " breakdown: {time_to_failure: {dist: constant, value: 90}, repair: {dist: constant,"
        " value: 10}}}",
        PLAIN,
        "arrivals: {job: {dist: exponential, rate: 0.1, spawn: a,"
        " profile: {hours: {8: 10, 17: 3, 20: 0}, weekdays: {wed: 2}}}}\n"
        "scenario: [{at: 2d, path: s.service.quick.rate, value: 0.8}]\nrun: {until: 3d}",
    )
    x = explain(app).resources["x"]
    assert x.peak == exactly(0.6 / 0.8 / 0.9) and x.units == 1
    assert (x.peak_time, x.peak_timestamp) == (65 * 3600, "2026-03-04T17:00:00+00:00")
    app.run(seed=1)
    assert app.env.stats.readings()["resources.x.utilization_avg"] == approx(100 * x.mean.low, 0.02)


def test_a_distant_date_and_closed_hours(model):
    found = explain(
        model(
            "x: {shifts: {day: {hours: 06:00-18:00, cap: 2}}}",
            PLAIN,
            "arrivals: {j: {dist: exponential, rate: 0.5, spawn: a,"
            " profile: {dates: {2026-11-27: 3}}}}",
        )
    )
    assert found.resources["x"].peak == exactly(0.75)
    assert found.resources["x"].peak_timestamp.startswith("2026-11-27T06")
    assert found.resources["x"].mean.low == approx(0.5, 0.02) and "no units" in found.notes[0]


def test_an_unknown_way_gives_a_range_that_holds_the_run(model):
    app = model(
        "x: , y: , z: {current_cap: 9}",
        "a: {next: {when: [{condition: queue.x < 2, task: b}], default: c}},"
        " b: {service: quick, resource: x, next: d}, c: {service: slow, resource: y, next: d},"
        " d: {service: quick, resource: z}",
    )
    found = explain(app)
    assert found.tasks["b"].per_hour == Range(0, approx(1800))
    assert found.tasks["d"].per_hour == exactly(1800)
    assert found.bottleneck == ["z", "x", "y"]
    assert found.diagram.splitlines() == [
        "● job",
        "↓ a",
        "├─ if queue.x < 2 → b  [x]",
        "│  ↓ d  [z]",
        "└─ else → c  [y]",
        "   ↓ d (above)",
    ]
    app.run(20_000, seed=1)
    for name, each in found.resources.items():
        busy = app.env.stats.readings()[f"resources.{name}.utilization_avg"] / 100
        assert each.mean.low * 0.95 <= busy <= each.mean.high * 1.05


@pytest.mark.parametrize(
    ("way", "visits"),
    [
        ("next: {weights: {a: 9999, b: 1}}", exactly(1800 * 10_000)),
        ("next: a", Range(inf, inf)),
        ("next: {weights: {a: 1, b: 2}}, spawn: a", Range(inf, inf)),
        ("next: {when: [{condition: t < 5, task: a}]}", Range(approx(1800), inf)),
    ],
)
def test_loops(model, way, visits):
    found = explain(model("x: ", f"a: {{service: quick, resource: x, {way}}}, b: "))
    assert found.tasks["a"].per_hour == visits and found.bottleneck == ["x"]
    json.dumps(found.as_dict(), allow_nan=False)


def test_a_unit_held_while_waiting_for_another_gives_a_least_load(model):
    found = explain(model("x: , y: ", "a: {service: quick, resource: [x, y]}"))
    assert [each.peak for each in found.resources.values()] == [Range(0.5, inf), exactly(0.5)]


@pytest.mark.parametrize(("bin", "most"), [("", 0.5), ("current_cap: 3", inf)])
def test_only_a_store_with_a_limit_can_hold_a_task_up(model, bin, most):
    task = "a: {service: quick, resource: x, put: {store: bin}}"
    found = explain(model("x: ", task, f"{ARRIVAL}stores: {{bin: {{{bin}}}}}"))
    assert found.resources["x"].peak == Range(0.5, most) and "[x, put in bin]" in found.diagram


def test_a_replay_is_counted_by_the_hour(model, tmp_path):
    times = [*range(0, 3600, 10), *range(3600, 7200, 2)]
    (tmp_path / "t.csv").write_text("time\n" + "\n".join(map(str, times)))
    x = explain(model("x: ", PLAIN, "arrivals: {j: {replay: {path: t.csv}, spawn: a}}")).resources[
        "x"
    ]
    assert (x.peak, x.peak_time, x.mean) == (exactly(0.5), 3600, exactly(mean([0.1, 0.5])))
    with pytest.raises(DesflowError, match=r"model\.yaml:\d+.*none\.csv"):
        explain(model("x: ", PLAIN, "arrivals: {j: {replay: {path: none.csv}, spawn: a}}"))


def test_python_is_not_run_and_not_guessed_at(model):
    found = explain(model("x: ", PLAIN).add_process(lambda context: 1 / 0))
    assert found.resources["x"].peak == Range(0.5, inf) and found.resources["x"].wait is None
    assert "Python" in found.notes[0]


def test_an_empty_model(tmp_path):
    found = explain(load(tmp_path, HEAD))
    assert (found.diagram, found.tasks, found.resources, found.bottleneck) == ("", {}, {}, [])
