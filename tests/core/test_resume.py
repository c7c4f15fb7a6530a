import json
import random
import shutil
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml
from desflow import DesflowError, SimulationContext
from services.server import wait_until
from support import Collector, collect, desflow, lines

MODEL = """\
simulation: {sim_id: S, factor: 0.002, logical_start_time: -1d}
resources: {desk: {max_cap: 3}}
services: {work: {dist: exponential, rate: 1.25}}
arrivals: {jobs: {dist: exponential, rate: 1, spawn: serve}}
tasks: {serve: {service: work, resource: desk, id_field: n}}
ingress:
  - source: local
    schedule:
      - [0.1, S.arrival.jobs.rate, 2]
      - [0.15, S.service.work.rate, -1]
      - [0.2, S.resources.desk.current_cap, 3]
egress: [{sink: jsonl, path: out.jsonl, flat: false}]
run: {until: 600}
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def queue(rate=1, **sink):
    app = SimulationContext("S", factor=0, logical_start_time=datetime.now(UTC) - timedelta(days=1))
    app.add_resource("desk").add_service("work", "exponential", rate=1.25)
    app.add_arrival("jobs", "exponential", rate=rate, spawn="serve")
    app.add_task("serve", service="work", resource="desk", id_field="n")
    return app.add_egress("jsonl", **{"path": "out.jsonl", "flat": False} | sink)


def stop_at(app, time, until=1000):
    app.start(until, resume=True).advance(time)
    app.close()


def written():
    return lines(Path("out.jsonl").read_text())


def replayed(app):
    sink = Collector()
    app.run(replay="latest", egress=[sink])
    return sink.records


def state_file(name):
    (path,) = Path(".desflow").glob(f"*/{name}")
    return path


def test_a_run_goes_on_with_its_seed_and_start_time():
    for time in (100, 50, 700):
        stop_at(queue(), time)
    queue().run(1000, resume=True)
    assert written() == replayed(queue())
    assert [record["seq"] for record in written()] == list(range(len(written())))
    assert written()[-1]["sim_ts"] > 990


def test_a_finished_run_is_left_alone_unless_until_is_later():
    queue().run(100, resume=True)
    first = written()
    queue().run(100, resume=True)
    assert written() == first
    queue().run(200, resume=True)
    assert written()[: len(first)] == first != written() == replayed(queue())


@pytest.mark.parametrize("damage", [lambda text: text + b'{"stream_ty', lambda text: text[:-20]])
def test_a_torn_last_line_is_repaired(damage):
    stop_at(queue(), 100)
    Path("out.jsonl").write_bytes(damage(Path("out.jsonl").read_bytes()))
    queue().run(1000, resume=True)
    assert written() == replayed(queue())


def test_a_sink_with_no_position_gets_what_it_lacks():
    first, second = Collector(), Collector()
    stop_at(queue().add_egress(first), 100)
    queue().add_egress(second).run(1000, resume=True)
    assert first.records + second.records == written()


def test_disorder_is_safe_under_resume():
    late = {"share": 0.2, "by": {"dist": "exponential", "rate": 0.01}}
    disorder = {"late": late, "duplicate": 0.1, "drop": 0.1}

    def model():
        return queue(disorder=disorder).add_egress("jsonl", path="labels.jsonl", when="labels")

    for time in (100, 100, 400):
        stop_at(model(), time)
    model().run(1000, resume=True)
    expected = {record["seq"]: 1 for record in replayed(model())}
    for row in lines(Path("labels.jsonl").read_text()):
        expected[row["label"]["seq"]] += {"late": 0, "duplicate": 1, "drop": -1}[
            row["label"]["disorder"]
        ]
    assert sorted(r["seq"] for r in written()) == [
        n for n, times in expected.items() for _ in range(times)
    ]


def test_a_changed_model_or_seed_is_refused_but_a_changed_option_is_not():
    stop_at(queue(), 100)
    with pytest.raises(DesflowError, match=r"the model has changed .* in: arrivals"):
        queue(rate=2).run(1000, resume=True)
    with pytest.raises(DesflowError, match="began with the seed"):
        queue().run(1000, resume=True, seed=5)
    queue(path="elsewhere.jsonl").run(1000, resume=True)
    assert lines(Path("elsewhere.jsonl").read_text()) == replayed(queue())


def test_a_state_folder_in_use_is_refused():
    running = queue().start(1000, state=".desflow")
    with pytest.raises(DesflowError, match="in use by another process"):
        queue().run(1000, resume=True)
    assert json.loads(desflow("runs", "--json", cwd=".").stdout)[0]["status"] == "running"
    running.close()


@pytest.mark.parametrize("departs", ["value", "key", "time", "count"])
def test_a_replay_that_departs_is_refused_before_anything_is_written(departs):
    def model(path, draw):
        def process(context):
            for _ in range(50 - 10 * (draw > 0.5) * (departs == "count")):
                yield context.env.timeout(draw if departs == "time" else 1)
                context.env.publish_event(draw * (departs == "key"), draw * (departs == "value"))

        return SimulationContext("S", factor=0).add_process(process).add_egress("jsonl", path=path)

    stop_at(model("out.jsonl", 0.25), 100)
    with pytest.raises(DesflowError, match="the replay departs from the original run"):
        model("new.jsonl", 0.75).run(1000, resume=True)
    assert not Path("new.jsonl").exists()


@pytest.mark.parametrize("name", ["journal", "checkpoint"])
def test_damaged_state_is_an_error_and_never_wrong_output(name):
    stop_at(queue(), 100)
    path, rng, before = state_file(name), random.Random(1), written()
    whole = path.read_bytes()
    places = rng.sample(range(len(whole.rstrip())), 15)
    for damaged in [
        b"",
        whole[:40],
        *(whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in places),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(DesflowError, match="state is damaged"):
            queue().run(1000, resume=True)
    assert written() == before


def test_state_that_cannot_be_written_is_an_error_before_any_output():
    Path("file").touch()
    with pytest.raises(DesflowError, match="cannot keep the run's state"):
        queue().run(10, state="file/state")
    assert not Path("out.jsonl").exists()


def test_the_state_holds_no_option_of_a_connector():
    queue(path="tulip-secret.jsonl").add_variable("token", "tulip-secret").run(10, resume=True)
    assert not [
        p for p in Path(".desflow").rglob("*") if p.is_file() and b"tulip" in p.read_bytes()
    ]


def test_a_live_run_fills_the_time_that_it_was_down():
    def model():
        app = SimulationContext("S", factor=1).add_task("t")
        return app.add_arrival("a", "constant", value=0.01, spawn="t").add_egress(
            "jsonl", path="out.jsonl"
        )

    stop_at(model(), 0.1, None)
    threading.Event().wait(1)
    app = model().start(resume=True)
    runner = threading.Thread(target=app.finish)
    runner.start()
    wait_until(lambda: app.env.now > 1.5, "the run to catch up")
    behind = datetime.now(UTC) - app.control.progress().logical_time
    app.control.stop()
    runner.join()
    assert abs(behind.total_seconds()) < 0.9
    assert [row["instance"] for row in written()] == list(range(len(written())))


def test_a_steered_run_is_replayed_exactly_and_exported_as_a_scenario():
    Path("m.yaml").write_text(MODEL)
    assert desflow("run", "m.yaml", cwd=".").returncode == 0
    (run,) = json.loads(desflow("runs", "--json", cwd=".").stdout)
    assert (run["status"], run["blueprint"], run["changes"]) == ("finished", "m.yaml", 3)
    assert run["run_id"] in desflow("runs", cwd=".").stdout
    assert lines(desflow("replay", run["run_id"], cwd=".").stdout) == written()
    desflow("replay", "latest", "--sink", "{sink: jsonl, path: again.jsonl, flat: false}", cwd=".")
    assert Path("again.jsonl").read_text() == Path("out.jsonl").read_text()

    scenario = desflow("replay", "latest", "--scenario", cwd=".").stdout
    assert [step["value"] for step in yaml.safe_load(scenario)["scenario"]] == [2, 3]
    Path("scripted.yaml").write_text(MODEL + scenario)
    app = SimulationContext.from_yaml("scripted.yaml")
    app.data["egress"] = []
    again = collect(
        app,
        seed=run["seed"],
        ingress=False,
        paced=False,
        created=datetime.fromisoformat(run["created"]),
    )
    assert again.records == written()


def test_state_of_format_1_still_resumes():
    shutil.copytree(Path(__file__).parent / "state-format-1", ".", dirs_exist_ok=True)
    before = written()
    SimulationContext.from_yaml("m.yaml").run(resume=True, state="state")
    sink = Collector()
    SimulationContext.from_yaml("m.yaml").run(replay="latest", state="state", egress=[sink])
    assert written()[: len(before)] == before != written() == sink.records


def test_records_that_an_error_kept_from_a_sink_arrive_on_resume():
    def model(mended):
        def wanted(record):
            return 1 / (mended or record["seq"] != 50)

        app = queue(when=wanted, batch_size=20)
        return app.add_egress("jsonl", path="second.jsonl", flat=False)

    with pytest.raises(DesflowError, match="ZeroDivisionError"):
        model(mended=False).run(100, resume=True)
    model(mended=True).run(100, resume=True)
    assert written() == lines(Path("second.jsonl").read_text()) == replayed(model(True))


def test_a_draining_run_keeps_the_until_that_it_was_given():
    Path("m.yaml").write_text(
        MODEL.replace("0.002", "0").split("ingress")[0]
        + "egress: [{sink: jsonl, path: out.jsonl, flat: false}]\nrun: {until: 600, drain: true}"
    )
    stop_at(SimulationContext.from_yaml("m.yaml"), 20, until=50)
    SimulationContext.from_yaml("m.yaml").run(resume=True)
    assert written() == replayed(SimulationContext.from_yaml("m.yaml"))
    assert written()[-1]["sim_ts"] < 300


def test_other_sinks_cannot_finish_a_run_in_place_of_its_own():
    stop_at(queue(), 100)
    with pytest.raises(DesflowError, match="in: egress"):
        queue().run(1000, resume=True, egress=[Collector()])


def test_a_run_that_is_often_resumed_still_journals_checkpoints(monkeypatch):
    monkeypatch.setattr("desflow.connectors.checkpoints._EVERY", 100)
    for time in range(20, 200, 20):
        stop_at(queue(), time)
    assert state_file("journal").read_text().count('"checkpoint"') == len(written()) // 100 > 2


def test_an_abandoned_run_does_not_overwrite_a_later_one():
    def app():
        built = SimulationContext("S", factor=0).add_task("t").add_egress("parquet", path="lake")
        return built.add_arrival("a", "constant", value=1, spawn="t")

    abandoned = app().start(1000, state=".desflow", overwrite=True)
    abandoned.advance(100)
    abandoned.close()
    app().run(50, state=".desflow", overwrite=True)
    files = sorted(Path("lake").glob("*.parquet"))
    with pytest.raises(DesflowError, match="--overwrite"):
        app().run(resume=True)
    assert sorted(Path("lake").glob("*.parquet")) == files


def test_a_paced_run_can_be_resumed_flat_out():
    def model():
        return SimulationContext("S", factor=1).add_egress("jsonl", path="out.jsonl")

    stop_at(model(), 0.01)
    app = model().start(1000, resume=True, paced=False)
    assert app.env.factor == 0
    app.finish()


def test_the_state_takes_numpy_numbers_and_names_what_it_cannot_keep():
    queue().run(10, state=".desflow", overrides={"arrival.jobs.rate": np.int64(2)})
    assert written() == replayed(queue())
    app = queue(path="other.jsonl").add_ingress("local", schedule=[(0, "S.x", timedelta(1))])
    with pytest.raises(DesflowError, match=r"cannot keep datetime\.timedelta"):
        app.run(state=".desflow")


def test_a_live_replay_that_falls_silent_is_refused_and_does_not_wait():
    def model(count):
        def process(context):
            for number in range(count):
                yield context.env.timeout(1)
                context.env.publish_event("k", number)

        app = SimulationContext("S", factor=0.001).add_process(process)
        return app.add_ingress("local").add_egress("jsonl", path="out.jsonl")

    stop_at(model(5), 10, None)
    with pytest.raises(DesflowError, match="the replay departs from the original run"):
        model(3).run(resume=True)
