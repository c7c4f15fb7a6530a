"""Replications: their intervals, their precision, and their sameness wherever they run."""

import json
import random
from math import exp, factorial

import numpy as np
import pytest
from desflow import DesflowError, ModelError, SimulationContext, SimulationError
from desflow.study import replicate
from scipy import stats
from support import Collector, desflow, load

QUEUE = """
simulation: {sim_id: Q, random_seed: 1, warmup: 30}
resources: {desk: {current_cap: 3}}
services: {work: {dist: exponential, rate: 0.5}}
arrivals: {people: {dist: exponential, rate: 1, spawn: serve}}
tasks: {serve: {service: work, resource: desk}}
measures: {prompt: {service_level: serve, within: 1}}
run: {until: 200}
"""
WAIT = "tasks.serve.wait_mean"


def drawing(function):
    """A model whose only result is the level that `function(context)` picks in each run."""

    def process(context):
        context.env.registry.update("D.containers.c.level", function(context))
        yield context.env.timeout(1)

    return SimulationContext("D", random_seed=3).add_container("c").add_process(process)


def test_intervals_cover_erlang_c_about_95_times_in_100(tmp_path):
    load_, servers = 2, 3
    tail = load_**servers / factorial(servers) * servers / (servers - load_)
    queues = tail / (tail + sum(load_**n / factorial(n) for n in range(servers)))
    truths = {WAIT: queues / 0.5, "measures.prompt": 1 - queues * exp(-0.5)}
    app = load(tmp_path, QUEUE)
    studies = [replicate(app, 8, seed=seed, until=800) for seed in range(200)]
    for name, truth in truths.items():
        covered = sum(study[name].low <= truth <= study[name].high for study in studies)
        assert 178 <= covered <= 198, name


@pytest.mark.parametrize("count", [2, 3, 4, 11, 60])
def test_the_interval_is_students(count):
    drawn = []
    app = drawing(
        lambda context: drawn.append(context.sampler.generator("x").random()) or drawn[-1]
    )
    found = replicate(app, count)["containers.c.level"]
    expected = stats.t.interval(0.95, count - 1, np.mean(drawn), stats.sem(drawn))
    assert len(set(drawn)) == count
    assert found == pytest.approx((np.mean(drawn), *expected), rel=1e-9)


def test_the_command_prints_the_same_for_any_number_of_workers(tmp_path):
    load(tmp_path, QUEUE)
    asked = "run", "model.yaml", "--precision", "25%", "--measure", WAIT, "--json"
    one, three = (desflow(*asked, "--workers", n, cwd=tmp_path) for n in (1, 3))
    assert (one.returncode, one.stdout, one.stderr) == (0, three.stdout, three.stderr)
    assert list(json.loads(one.stdout)) == [WAIT]
    assert list(json.loads(one.stdout)[WAIT]) == ["mean", "low", "high"]


def test_a_study_has_no_sinks_and_leaves_no_files(tmp_path):
    (tmp_path / "model.yaml").write_text(QUEUE + "sink: {sink: jsonl, path: out.jsonl}")
    done = desflow("run", "model.yaml", "--replications", 3, cwd=tmp_path)
    assert "3 replications from seed 1" in done.stderr
    assert any(line.split()[0] == WAIT for line in done.stdout.splitlines())
    assert [path.name for path in tmp_path.iterdir()] == ["model.yaml"]


def test_a_context_is_left_as_it_was(tmp_path):
    sink = Collector()
    app = load(tmp_path, QUEUE).add_egress(sink)
    replicate(app, 2, until=50)
    assert not sink.records
    app.run(paced=False)
    assert sink.events[-1]["sim_ts"] > 150


def test_precision_stops_once_the_interval_is_narrow_enough(tmp_path):
    app = load(tmp_path, QUEUE)
    loose, tight = (replicate(app, precision=p, measures=WAIT) for p in ("50%", "12%"))
    assert loose.count == 20 < tight.count
    assert 0.09 < tight[WAIT].high / tight[WAIT].mean - 1 <= 0.12
    assert tight[WAIT] == replicate(app, tight.count, workers=2)[WAIT]
    absolute = replicate(app, precision=0.03, measures="prompt")["measures.prompt"]
    assert absolute.high - absolute.mean <= 0.03


def test_a_precision_that_is_not_reached_fails_and_still_prints(tmp_path):
    load(tmp_path, QUEUE)
    options = "--precision", "0.1%", "--measure", WAIT, "--replications", 25
    done = desflow("run", "model.yaml", *options, cwd=tmp_path)
    assert done.returncode == 1
    assert WAIT in done.stdout
    assert "25 replications" in done.stderr
    assert "did not reach" in done.stderr


def test_a_count_that_is_left_out_is_zero_and_a_time_is_not(tmp_path):
    app = load(
        tmp_path,
        """
        simulation: {sim_id: R, random_seed: 1}
        services: {work: {dist: constant, value: 0.5}}
        arrivals: {one: {dist: constant, value: 10, spawn: toss}}
        tasks:
          toss: {next: {weights: {good: 1, bad: 1}}}
          good: {service: work}
          bad: {fail: "t > 0"}
        run: {until: 15}
        """,
    )
    found = replicate(app, 40)
    assert 0.2 < found["tasks.bad.failed"].mean < 0.8
    assert found["tasks.bad.failed"].mean + found["tasks.good.finished"].mean == 1
    assert found["tasks.good.service_mean"].mean == 0.5
    assert replicate(app, 2, measures="tasks.good.reneged")["tasks.good.reneged"] == (0, 0, 0)


def test_one_replication_has_no_interval(tmp_path):
    assert replicate(load(tmp_path, QUEUE), 1)[WAIT][1:] == (None, None)


def test_global_generators_are_seeded_for_each_run_and_put_back():
    app, before = drawing(lambda _: random.random() + np.random.random()), random.getstate()
    alone, shared = (replicate(app, 6, workers=n)["containers.c.level"] for n in (1, 2))
    assert alone == shared
    assert alone.low < alone.high
    assert random.getstate() == before


def test_one_run_cannot_change_the_next_ones_data():
    def hoard(context):
        kept = context.env.registry.get("D.variables.kept").value
        kept.append(1)
        return len(kept)

    assert replicate(drawing(hoard).add_variable("kept", []), 3)["containers.c.level"] == (1, 1, 1)


def test_an_error_in_a_worker_names_the_line_and_a_seed_that_repeats_it(tmp_path):
    (tmp_path / "shaky.py").write_text(
        "def go(context):\n"
        "    yield context.env.timeout(1 / int(context.sampler.generator('x').integers(4)))\n"
    )
    load(
        tmp_path,
        "simulation: {sim_id: E, factor: 0, random_seed: 1}\nprocesses: [!python shaky.go]",
    )
    with pytest.raises(SimulationError, match=r"shaky.py:2, in go: ZeroDivisionError") as caught:
        replicate(tmp_path / "model.yaml", 30, workers=2)
    with pytest.raises(ZeroDivisionError):
        SimulationContext.from_yaml(tmp_path / "model.yaml").run(
            seed=int(str(caught.value).split()[-1])
        )


def test_workers_that_are_spawned_as_on_macos_give_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("desflow.study.places._FORKS", False)
    app = load(tmp_path, QUEUE)
    assert replicate(app, 4, workers=2) == replicate(app, 4)


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(DesflowError, match="worker process died"):
        replicate(drawing(lambda _: __import__("os")._exit(9)), 4, workers=2)


def test_a_warning_is_given_once_for_all_runs(tmp_path, caplog):
    text = QUEUE.replace("current_cap: 3", "current_cap: 0").replace("200}", "40, drain: true}")
    replicate(load(tmp_path, text), 4, workers=2)
    assert caplog.text.count("can never finish") == 1


def test_a_drawn_seed_is_reported_and_repeats_the_study(tmp_path, caplog):
    app = load(tmp_path, QUEUE.replace("random_seed: 1, ", ""))
    first = replicate(app, 3)
    assert caplog.text.count(str(first.seed)) == 1
    assert replicate(app, 3, seed=first.seed) == first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "2%"}, "needs --measure"),
        ({"precision": "tight", "measures": WAIT}, "such as 2%"),
        ({"replications": 2, "measures": "tasks.serve.wait_men"}, f"did you mean '{WAIT}'"),
        ({"replications": 10**9}, "from 1 to"),
        ({"replications": 2, "overrides": {"resources.dsk.current_cap": 1}}, "did you mean"),
        ({"replications": 2, "workers": 2, "cluster": "unused://"}, "does not go with"),
        ({"replications": 2, "until": 30}, "warm-up"),
    ],
)
def test_refusals(tmp_path, options, message):
    with pytest.raises(DesflowError, match=message):
        replicate(load(tmp_path, QUEUE), **options)


def test_a_model_with_no_end_is_refused(tmp_path):
    with pytest.raises(ModelError, match="never ends"):
        replicate(load(tmp_path, QUEUE.replace("run: {until: 200}", "")), 2)
