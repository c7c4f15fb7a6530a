"""Studies on a real Dask scheduler with two workers."""

import json
import os
import signal

import pytest
from desflow import SimulationContext, SimulationError
from desflow.study import experiment, replicate, run_copies
from services.dask import Scheduler, Worker
from services.runs import json_lines, running
from services.server import wait_until
from support import desflow, load

MODEL = """
simulation: {sim_id: Q, factor: 0, random_seed: 1, logical_start_time: 2027-03-01T09:00:00}
resources: {desk: {current_cap: 3}}
services: {work: {dist: exponential, rate: 0.5}}
arrivals:
  people: {dist: exponential, rate: "${STUDY_RATE:-1}", spawn: serve}
  booked: {replay: {path: ../booked.csv}, spawn: serve}
tasks: {serve: {service: work, resource: desk}}
processes: [!python rules.slow_down]
run: {until: 200}
"""
RULES = """
def slow_down(context):
    yield context.env.timeout(100)
    from shop_parts import rates
    context.env.registry.update("Q.service.work.rate", rates.later())
"""
RATES = """
from pathlib import Path
def later():
    return float(Path(__file__).with_name("rate.txt").read_text())
"""


@pytest.fixture(scope="module")
def servers():
    with Scheduler() as scheduler, Worker(scheduler) as first, Worker(scheduler) as second:
        yield scheduler, first, second


@pytest.fixture
def cluster(servers):
    for each in servers:
        each.start()
    return servers[0].address


@pytest.fixture
def project(tmp_path):
    files = {
        "booked.csv": "time\n5\n6\n7\n",
        "shop/model.yaml": MODEL,
        "shop/rules.py": RULES,
        "shop/shop_parts/__init__.py": "",
        "shop/shop_parts/rates.py": RATES,
        "shop/shop_parts/rate.txt": "0.4",
        "shop/private.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "shop"


def test_modules_data_and_variables_travel_and_an_edit_is_seen(cluster, project):
    def wait(*where):
        asked = "run", "model.yaml", "--replications", 6, "--json", *where
        done = desflow(*asked, cwd=project, env=os.environ | {"STUDY_RATE": "0.8"})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    first = wait("--cluster", cluster)
    assert first == wait("--workers", 1)
    assert first["flows.booked.started"]["mean"] == 3
    (project / "shop_parts/rates.py").write_text("def later():\n    return 5\n")
    faster = wait("--cluster", cluster)["tasks.serve.service_mean"]
    assert faster["high"] < first["tasks.serve.service_mean"]["low"]


def test_only_what_the_model_names_is_sent_and_errors_come_back(cluster, project):
    (project / "rules.py").write_text(
        "import os\n"
        "def slow_down(context):\n"
        "    yield context.env.timeout(1)\n"
        "    raise LookupError([n for n in os.listdir(os.path.dirname(__file__)) if '.' in n])\n"
    )
    with pytest.raises(
        SimulationError, match=r"rules.py:4, in slow_down: LookupError: \['rules.py'\]"
    ):
        replicate(project / "model.yaml", 2, cluster=cluster)


def test_an_experiment_on_a_python_model_that_has_run_before(cluster):
    app = SimulationContext("P", factor=0, random_seed=2).add_resource("desk")
    app.add_service("work", "exponential", rate=1).add_arrival("people", "exponential", rate=0.8)

    @app.task("work", "desk")
    def serve(task_id):
        return {}

    @app.arrival_loop("people")
    def come(context):
        while True:
            app.spawn(serve(entity=(yield app.wait_for_arrival("people"))))

    app.run(10)
    app.with_experiment(sweep={"resources.desk.current_cap": [1, 2]}, replications=4)
    there, here = experiment(app, until=50, cluster=cluster), experiment(app, until=50)
    assert there.as_dict() == here.as_dict()


def gated(project, extra=""):
    """The first run to get half way waits there for ever, and leaves its process's id."""
    mark = project / "waiting"
    (project / "rules.py").write_text(
        "import os, time\n"
        "def slow_down(context):\n"
        "    yield context.env.timeout(100)\n"
        "    try:\n"
        f"        os.symlink(str(os.getpid()), {str(mark)!r})\n"
        "    except FileExistsError:\n"
        "        return\n"
        "    time.sleep(170)\n"
    )
    return MODEL + extra, mark


def kill_the_waiting_worker(servers, mark):
    wait_until(mark.is_symlink, "a run to get half way")
    [victim] = [each for each in servers if each.process.pid == int(mark.readlink().name)]
    victim.kill()


def test_a_study_outlives_a_worker(servers, cluster, project):
    text, mark = gated(project)
    asked = "--replications", "40", "--json"
    with running(project, text, *asked, "--cluster", cluster, stdout=-1) as study:
        kill_the_waiting_worker(servers, mark)
        printed, _ = study.communicate(timeout=90)
    assert study.returncode == 0
    assert json.loads(printed) == replicate(project / "model.yaml", 40).as_dict()


def test_copies_outlive_a_worker_and_repeat_no_record(servers, cluster, project, monkeypatch):
    text, mark = gated(project, "sink: {sink: jsonl, path: out/events.jsonl, batch_size: 10}")

    def stored():
        return {path.parent.name: path.read_text() for path in project.glob("out/*/events.jsonl")}

    with running(project, text, "--copies", "3", "--cluster", cluster) as study:
        kill_the_waiting_worker(servers, mark)
        assert study.wait(90) == 0
    survived = stored()
    assert len(list(project.glob(".desflow/copies/*/*/*/journal"))) == 3
    monkeypatch.chdir(project)
    run_copies("model.yaml", 3, overwrite=True)
    assert sorted(survived) == ["copy=0", "copy=1", "copy=2"]
    assert survived == stored()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_live_copies_end_with_their_command(cluster, tmp_path, number):
    text = """
        simulation: {sim_id: L, factor: 1}
        arrivals: {tick: {dist: constant, value: 0.01, spawn: note}}
        tasks: {note: {}}
        sink: {sink: jsonl, path: out.jsonl}
        """
    load(tmp_path, text)
    paths = [tmp_path / f"copy={n}/out.jsonl" for n in (0, 1)]
    with running(tmp_path, text, "--copies", "2", "--cluster", cluster) as study:
        wait_until(lambda: all(path.exists() for path in paths), "both copies to write")
        study.send_signal(number)
        study.wait(60)
    if number == signal.SIGTERM:
        count = sum(len(json_lines(path.read_text())) for path in paths)
        assert (
            f"{count} records produced, {count} delivered" in (tmp_path / "stderr.txt").read_text()
        )
    assert replicate(tmp_path / "model.yaml", 4, until=1, cluster=cluster).count == 4


def test_losing_the_scheduler_is_a_plain_error(servers, cluster, project):
    text, mark = gated(project)
    with running(project, text, "--replications", "40", "--cluster", cluster) as study:
        wait_until(mark.is_symlink, "a run to get half way")
        for each in servers:
            each.kill()
        assert study.wait(90) == 1
    assert (project / "stderr.txt").read_text().startswith(f"Error: the cluster at {cluster}")
