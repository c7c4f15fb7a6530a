"""Experiments: what they recommend, refuse, write and keep."""

import csv
import json
import os
import signal
import subprocess
import sys

import pytest
from desflow import DesflowError, ModelError
from desflow.study import experiment, replicate
from services.server import wait_until
from support import desflow, load

STAFF = "resources.desk.current_cap"
# By Erlang C, 3, 4 and 5 desks start 73%, 94% and 99% within a second.
QUEUE = """\
simulation: {sim_id: Q, random_seed: 1, warmup: 20, logical_start_time: 2027-03-01T08:58:00}
resources: {desk: {current_cap: 3}}
services: {work: {dist: exponential, rate: 0.5}}
arrivals: {people: {dist: exponential, rate: 1, spawn: serve}}
tasks: {serve: {service: work, resource: desk}}
variables: {note: plain}
run: {until: 240}
measures:
  prompt: {service_level: serve, within: 1, by: hour}
  staff: {staff_hours: desk}
experiment:
  sweep: {resources.desk.current_cap: 3..6}
  bounds: {measure: prompt, at_least: 85%, every: hour}
  minimize: staff
  replications: 10
  max_replications: 40
"""


def test_it_recommends_the_cheapest_design_that_meets_the_bounds(tmp_path):
    found = experiment(load(tmp_path, QUEUE))
    assert found.recommended.values == {STAFF: 4}
    assert [design.verdict for design in found.designs] == ["fails", "meets", "meets", "meets"]
    assert (found.recommended.replications, found.designs[-1].replications) == (40, 10)
    assert found.as_dict() == experiment(tmp_path / "model.yaml", workers=3).as_dict()


def test_a_bound_on_every_hour_is_not_met_by_the_average(tmp_path):
    app = load(tmp_path, QUEUE).add_step(at=120, path="Q.arrival.people.rate", value=1.4)
    whole = experiment(app, bounds={"measure": "prompt", "at_least": 0.8})
    hourly = experiment(app, bounds={"measure": "prompt", "at_least": 0.8, "every": "hour"})
    assert (whole.recommended.values[STAFF], hourly.recommended.values[STAFF]) == (4, 5)
    assert hourly.designs[1].checks[0].name == "measures.prompt.hour=09"


def test_a_design_on_the_bound_is_not_recommended_and_is_named(tmp_path):
    found = experiment(load(tmp_path, QUEUE), bounds={"measure": "prompt", "at_least": 0.936})
    assert found.recommended.values == {STAFF: 5}
    assert [(d.values[STAFF], d.verdict, d.replications) for d in found.rivals] == [
        (4, "unclear", 40)
    ]


def test_designs_share_their_random_numbers(tmp_path):
    app = load(tmp_path, QUEUE)
    found = experiment(app, sweep={"service.work.rate": [0.5, 0.51]}, bounds=[], minimize=None)
    own, faster = found.designs
    assert found.baseline is own
    assert found.difference(faster, "flows.people.started") == (0, 0, 0)
    wait = "tasks.serve.wait_mean"
    gain, alone = found.difference(faster, wait), found.estimate(own, wait)
    assert gain.high < 0
    assert gain.high - gain.low < (alone.high - alone.low) / 4
    assert alone == replicate(app, 10)[wait]


def test_an_objective_may_be_random_and_maximized(tmp_path):
    designs = [{STAFF: 3, "service.work.rate": 0.4}, {STAFF: 5}]
    app = load(tmp_path, QUEUE.replace("minimize: staff", "maximize: prompt"))
    found = experiment(app, sweep={}, designs=designs, bounds=[])
    assert found.recommended.values == {STAFF: 5, "service.work.rate": 0.5}


def test_a_bound_on_utilization_is_in_percent(tmp_path):
    bound = {"measure": "resources.desk.utilization_avg", "at_most": "45%"}
    assert experiment(load(tmp_path, QUEUE), bounds=bound).recommended.values == {STAFF: 5}


def test_the_command_says_when_no_design_will_do(tmp_path):
    load(tmp_path, QUEUE)
    done = desflow("experiment", "model.yaml", "--sweep", f"{STAFF}=2,3", cwd=tmp_path)
    assert "No design meets the bounds" in done.stdout
    assert "The closest is desk 3" in done.stdout


SHIFTS = "{shifts: {day: {cap: 3}}}"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "run:",
            f"scenario: [{{at: 60, path: Q.{STAFF}, value: 2}}]\nrun:",
            ":13: .*scenario would",
        ),
        ("{current_cap: 3}", SHIFTS, ":12: .*roster would overwrite.*shifts.day.cap"),
        ("{current_cap: 3}", "{current_cap: 3, max_cap: 5}", ":12: .*max_cap"),
        ("desk.current_cap:", "dsk.current_cap:", ":12: .*did you mean"),
        ("3..6", "[3, 3.5]", ":12: .*whole numbers"),
        ("3..6", "6..3", ":12: .*must rise"),
        ("3..6", "1..999, variables.note: 1..999", ":12: .*998001 designs"),
        ("3..6", "[3, 3]", "there twice"),
        ("85%", "85", ":13: .*share above 0 and below 1"),
        ("measure: prompt", "measure: staff", ":13: .*by: hour"),
        ("minimize: staff", "minimize: staf", ":14: .*did you mean 'staff'"),
    ],
)
def test_refusals(tmp_path, old, new, message):
    (tmp_path / "model.yaml").write_text(QUEUE.replace(old, new))
    with pytest.raises(ModelError, match=message):
        experiment(tmp_path / "model.yaml")


def test_the_table_is_tidy_and_holds_no_formula(tmp_path):
    notes = ["=1+1", "@SUM(A1)", "-2+3", 'café, "two"\nlines']
    app = load(tmp_path, QUEUE)
    options = {"replications": 2, "max_replications": 2, "out": tmp_path}
    found = experiment(app, sweep={"variables.note": notes, STAFF: [3, 5]}, **options)
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["variables.note"] for row in rows} == {f"'{n}" for n in notes[:3]} | {notes[3]}
    by_key = {(row["design"], row["measure"], row["by"], row["group"]): row for row in rows}
    assert len(by_key) == len(rows)
    row, design = by_key["1", "measures.prompt", "hour", "09"], found.designs[0]
    assert float(row["mean"]) == found.estimate(design, "prompt.hour=09").mean
    assert float(row["difference_low"]) == found.difference(design, "prompt.hour=09").low


def test_another_file_of_the_same_name_is_not_replaced(tmp_path):
    app = load(tmp_path, QUEUE)
    experiment(app, out=tmp_path, max_replications=10).write(tmp_path)
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(DesflowError, match="not an experiment's"):
        experiment(app, out=tmp_path, progress=pytest.fail)
    assert (tmp_path / "results.csv").read_text() == "mine"


def interrupt(app, state):
    def stop(done, planned):
        if done >= 45:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        experiment(app, state=state, progress=stop)


def test_an_interrupted_experiment_makes_only_the_runs_that_are_left(tmp_path):
    started = []
    app = load(tmp_path, QUEUE.replace("random_seed: 1, ", ""))
    app.telemetry_loop("1d")(lambda context: started.append(context.simulation.seed))
    interrupt(app, tmp_path)
    found = experiment(app, state=tmp_path)
    assert len(started) == sum(design.replications for design in found.designs) + 1
    assert found.as_dict() == experiment(app, seed=found.seed).as_dict()
    assert not list(tmp_path.glob("experiments/*.runs"))


@pytest.mark.parametrize("change", ["model", "code", "damage"])
def test_kept_runs_that_no_longer_hold_are_dropped(tmp_path, change):
    app, rate = load(tmp_path, QUEUE), [1]
    app.telemetry_loop("1d")(lambda c: c.env.registry.update("Q.arrival.people.rate", rate[0]))
    interrupt(app, tmp_path)
    if change == "model":
        app.add_step(at=100, path="Q.service.work.rate", value=0.6)
    elif change == "code":
        rate[0] = 0.9
    else:
        [kept] = tmp_path.glob("experiments/*.runs")
        kept.write_bytes(kept.read_bytes().replace(b"outcome", b"outcomb", 5))
    assert experiment(app, state=tmp_path).as_dict() == experiment(app).as_dict()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_command_goes_on_after_a_signal(tmp_path, number):
    (tmp_path / "gated.py").write_text(
        "import os, time\n"
        "def gate(context):\n"
        "    while context.get_resource('desk').capacity == 6 and 'GATED' in os.environ:\n"
        f"        open({str(tmp_path / 'reached')!r}, 'w').close()\n"
        "        time.sleep(0.01)\n"
    )
    app = load(tmp_path, QUEUE + "telemetry: [{interval: 1d, function: !python gated.gate}]")
    asked = "experiment", "model.yaml", "--workers", "2", "--json"
    command = [sys.executable, "-m", "desflow", *asked]
    gated = os.environ | {"GATED": "yes"}
    with subprocess.Popen(command, cwd=tmp_path, env=gated, stdout=subprocess.PIPE) as first:
        try:
            wait_until((tmp_path / "reached").exists, "the last design")
        finally:
            first.send_signal(number)
        first.communicate(timeout=60)  # which ends only when no worker holds the pipe
    assert first.returncode
    second = desflow(*asked, cwd=tmp_path)
    assert "Going on from the" in second.stderr
    app.data.pop("telemetry")
    assert json.loads(second.stdout) == experiment(app).as_dict()
