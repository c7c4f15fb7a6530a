"""The dashboard's HTTP API, and what guards it."""

import os
import re
import signal
import socket
import subprocess
import sys
from itertools import islice
from textwrap import dedent

import numpy as np
import pytest
from desflow import DesflowError, SimulationContext
from desflow.actors import Actor, ResourceState, SelfMonitoringContainer, State
from desflow.dashboard import Dashboard
from desflow.dashboard.history import RECENT, History
from services import runs
from services.dashboard import RATE, SHOP, TILLS, Client, messages, running, serving
from services.server import listening, wait_until
from support import Collector, collect, load


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with serving(load(tmp_path_factory.mktemp("shop"), SHOP).add_egress(Collector())) as client:
        yield client


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/"),
        ("GET", "/?token=wrong%C3%A9"),
        ("GET", "/files/wrong/main.js"),
        ("GET", "/api/events"),
        ("GET", "/nothing"),
        ("PUT", f"/api/parameters/{TILLS}"),
    ],
)
@pytest.mark.parametrize("authorization", [None, "Bearer wrong"])
def test_every_request_needs_the_token(shop, method, path, authorization):
    status, answer = shop.ask(method, path, '{"value": 9}', authorization=authorization)
    assert status == 401
    assert shop.token not in str(answer)


def test_other_hosts_and_origins_are_refused(shop):
    def status(**headers):
        return shop.ask("GET", "/api/state", **headers)[0]

    assert shop.host == "127.0.0.1"
    assert status(host="localhost:9000", origin="http://localhost:9000") == 200
    assert status(host="[::1]:9000") == 200
    for host in ("elsewhere.example", f"localhost.example:{shop.port}", "192.0.2.1"):
        assert status(host=host) == 403
    for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert status(origin=origin) == 403


def test_only_the_pages_own_files_are_served(shop):
    with shop.open("GET", f"/?token={shop.token}", authorization=None) as page:
        assert "default-src 'self'" in page.getheader("content-security-policy")
        assert page.getheader("set-cookie") is None
    for name in ("..%2Fguard.py", "guard.py", ".."):
        assert shop.ask("GET", f"/files/{shop.token}/{name}")[0] == 404


def test_a_change_is_converted_applied_and_streamed(shop):
    assert shop.get("parameters")["Shop.variables.limit"] == "inf"
    with shop.open("GET", "/api/events") as stream:
        assert shop.set(RATE, "720/h") == (200, {"path": RATE, "value": 0.2})
        changes = next(data for name, data in messages(stream) if name == "changes" and data)
    assert [(c["path"], c["old"], c["new"]) for c in changes] == [(RATE, 0.1, 0.2)]
    assert shop.get("parameters")[RATE] == 0.2


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        (f"parameters/{RATE}", '{"value": -1}', 422, "rate"),
        (f"parameters/{TILLS}", '{"value": null}', 422, "expected a number"),
        (f"parameters/{TILLS}s", '{"value": 1}', 404, f"did you mean '{TILLS}'"),
        (f"parameters/{TILLS}", "3", 400, '{"value": 3}'),
        (f"parameters/{TILLS}", '{"value": NaN}', 400, "expected JSON"),
        ("parameters/Shop.variables.banner", f'{{"value": {"[" * 900}{"]" * 900}}}', 422, "JSON"),
        (f"parameters/{TILLS}", " " * 1_000_001, 413, "at most"),
        ("run", '{"factor": -1, "paused": true}', 422, "0 or more"),
        ("run", '{"paused": "no"}', 422, "true or false"),
        ("run", '{"speed": 2}', 400, "factor"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_reason(shop, route, body, status, words):
    answer = shop.ask("PUT", f"/api/{route}", body)
    assert answer[0] == status
    assert words in answer[1]["error"]
    assert shop.get("state")["status"] == "running"


def test_state_has_the_sinks_and_records_the_latest_events(shop):
    state = shop.until("state", lambda state: state["sinks"][0]["delivered"] > 200)
    assert state["parts"]["resources.tills"]["capacity"] == 1
    events = shop.until("records", lambda events: len(events) == 30)
    assert [each["seq"] for each in events] == list(range(events[0]["seq"], events[0]["seq"] + 30))
    assert '{"bags":2}' in [each["value"] for each in events]


def test_charts_agree_with_queueing_theory_across_a_warm_up(tmp_path):
    model = SHOP.replace("factor: 0.02", "factor: 0, warmup: 20000").replace("0.1,", "0.25,")
    with serving(load(tmp_path, model)) as client:
        client.until("state", lambda state: state["sim_ts"] > 200_000)
        client.until("charts", lambda charts: len(charts["times"]) > 20)
        charts = client.get("charts?span=whole&focus=tasks.pay")
    theory = {"utilization": 0.5, "throughput": 0.25, "wait": 2}
    for chart, expected in theory.items():
        (line,) = charts[chart].values()
        assert np.nanmedian(np.array(line, float)) == pytest.approx(expected, rel=0.15)
        assert np.nanmin(np.array(line, float)) >= 0


def test_a_backfill_shows_its_scenario_and_then_charts_the_live_part(tmp_path):
    model = SHOP.replace("factor: 0.02", "factor: 0, logical_start_time: -1d, go_live_at: now")
    model += f"    scenario: [{{at: 1h, path: {TILLS}, value: 2}}]\n"
    app = load(tmp_path, model)
    with Dashboard() as page:
        client = Client(page.attach(app.start(taps=[page.tap])))
        assert client.get("state").items() >= {"backfilling": True, "share": 0}.items()
        with running(app):
            client.until("charts", lambda charts: charts["times"][0] >= 86_400)
            assert client.get("charts?span=whole")["times"][0] == 0
            assert client.get("state").items() >= {"backfilling": False, "factor": 1}.items()
            (change,) = client.get("changes")
            assert change == {"sim_ts": 3600, "path": TILLS, "old": 1, "new": 2, "unit": None}


def test_history_stays_small_and_keeps_its_averages():
    history = History()
    for time in range(20_000):
        late = {("tasks.b", "finished"): time - 9_000} if time > 9_000 else {}
        history.add(time, {("tasks.a", "finished"): 3 * time} | late)
    assert len(history.table.times) <= 640
    assert history.recent().times.tolist() == list(range(20_000 - RECENT, 20_000))
    whole = history.whole()
    assert (whole.times[0], whole.times[-1]) == (0, 19_999)
    assert np.diff(whole.times).max() < 500
    assert whole.overall("tasks.a", "finished") == 3
    assert whole.rolling("tasks.b", "finished", None, "finished")[-1] == 1


def test_a_stuck_client_holds_up_neither_the_run_nor_its_end(tmp_path):
    model = SHOP.replace("factor: 0.02", "factor: 0, logical_start_time: 2026-01-05T08:00:00")
    sink = Collector()
    app = load(tmp_path, model).add_egress(sink)
    with socket.socket() as stuck, Dashboard() as page:
        client = Client(page.attach(app.start(20_000, taps=[page.tap])))
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect((client.host, client.port))
        request = f"GET /files/{client.token}/plotly.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
        stuck.sendall(request.encode() * 4)
        assert stuck.recv(12) == b"HTTP/1.1 200"
        app.finish()
    assert sink.records == collect(load(tmp_path, model), 20_000).records
    assert not listening(client.port)


def test_a_closed_stream_is_no_longer_served(tmp_path):
    class Spy:
        reads = 0

        def model_dump(self, mode):
            self.reads += 1
            return "the same"

    def pass_time():
        with client.open("GET", "/api/events?views=state") as stream:
            assert len(list(islice(messages(stream), 4))) == 4
        return spy.reads

    app, spy = load(tmp_path, SHOP), Spy()
    with serving(app) as client:
        app.env.registry.add("Shop.variables.spy", spy)
        with client.open("GET", "/api/events?views=parameters") as stream:
            next(messages(stream))
        assert pass_time() == pass_time() > 0


def test_what_python_code_adds_during_the_run_appears():
    app = SimulationContext("Lab", factor=0.01, random_seed=1)
    app.add_resource("bench", current_cap=1)

    def work(context):
        registry = context.env.registry
        registry.add("Lab.variables.odd", object())
        while True:
            with context.get_resource("bench").request() as turn:
                yield turn
                yield context.env.timeout(1)
            registry.add("Lab.variables.a/b c", 1)
            context.env.publish_event("sample", {"text": "x" * 10_000}, task="assay")

    for _ in range(3):
        app.add_process(work)
    with serving(app) as client:
        client.until("state", lambda state: state["bottleneck"] == "resources.bench")
        graph = client.until("graph", lambda graph: len(graph["nodes"]) == 2)
        assert [node["id"] for node in graph["nodes"]] == ["resources.bench", "tasks.assay"]
        assert client.get("parameters")["Lab.variables.odd"] == "<object>"
        assert client.set("Lab.variables.a/b c", 2)[0] == 200
        assert client.get("controls?search=A/B lab".replace(" ", "+"))["matches"] == 1
        assert len(client.get("records")[-1]["value"]) < 400


def test_an_actors_paths_and_parts_come_and_go():
    class Truck(Actor):
        parked = State(default=False, live=True)
        tank = ResourceState(default=SelfMonitoringContainer, default_kwargs={"init": 5})

    def drive(context):
        yield context.env.timeout(5)
        truck = Truck(name="t1")
        while not truck.parked:
            yield context.env.timeout(1)
        truck.retire()

    app = SimulationContext("Yard", factor=0.01, random_seed=1).add_process(drive)
    with serving(app) as client:
        client.until("graph", lambda graph: "t1.tank" in str(graph))
        assert client.get("charts")["level"]["actors.t1.tank"][-1] == 5
        assert client.set("Yard.actors.t1.parked", True)[0] == 200
        client.until("graph", lambda graph: "t1.tank" not in str(graph))
        assert client.get("parameters") == client.get("charts")["level"] == {}


def test_a_model_with_nothing_to_do_waits_and_the_stream_tells_of_the_end(tmp_path):
    app = load(tmp_path, "{simulation: {sim_id: Idle, factor: 0}, variables: {n: 1}}")
    with Dashboard() as page:
        client = Client(page.attach(app.start(taps=[page.tap])))
        with running(app):
            client.set("Idle.variables.n", 2)
            client.until("parameters", lambda values: values["Idle.variables.n"] == 2)
        with client.open("GET", "/api/events?views=state") as stream:
            page.__exit__()
            *_, (_, state), (last, _) = messages(stream)
    assert (state["status"], last) == ("stopped", "end")


def test_a_change_from_the_dashboard_is_replayed(tmp_path):
    blueprint = dedent(SHOP) + "sink: {sink: jsonl, path: out.jsonl}\n"
    with runs.running(tmp_path, blueprint, "--dashboard") as process:
        link = wait_until(
            lambda: re.search(r"Dashboard: (\S+)\n", (tmp_path / "stderr.txt").read_text()),
            "a link",
        )
        client = Client(link[1])
        client.set(RATE, 2)
        client.until("state", lambda state: state["bottleneck"] == "resources.tills")
        client.pace(paused=True)
        client.until("state", lambda state: state["status"] == "paused")
        client.set(TILLS, 12)
        client.pace(paused=False, factor=0.005)
        client.until("state", lambda s: not s["parts"]["resources.tills"]["queue_length"])
        process.terminate()
        assert process.wait(60) == 0

    def events(name):
        rows = runs.json_lines((tmp_path / name).read_text())
        return [row for row in rows if row["stream_type"] == "event"]

    runs.desflow(tmp_path, "replay", "latest", "--sink", "{sink: jsonl, path: again.jsonl}")
    assert events("again.jsonl") == events("out.jsonl") != []
    scenario = runs.desflow(tmp_path, "replay", "latest", "--scenario")
    assert re.findall(r"path: ([\w.]+)", scenario) == [RATE, TILLS]
    assert not any(client.token in f.read_text() for f in tmp_path.glob(".desflow/*/journal"))


def test_the_builder_runs_with_a_dashboard(tmp_path, capsys):
    app = load(tmp_path, SHOP)
    Dashboard().run(app, 100, paced=False)
    assert app.env.now == 100
    assert capsys.readouterr().err.startswith("Dashboard: http://127.0.0.1:")


def test_a_bad_or_busy_address_is_refused(shop):
    for address in ("8000", "localhost", "localhost:70000"):
        with pytest.raises(DesflowError, match="HOST:PORT"):
            Dashboard(address)
    with pytest.raises(DesflowError, match="cannot listen"), Dashboard(f"127.0.0.1:{shop.port}"):
        pass


def test_a_missing_extra_is_named(tmp_path):
    load(tmp_path, SHOP)
    code = "import sys; sys.modules['uvicorn'] = None; from desflow.cli import main; main()"
    command = [sys.executable, "-c", code, "run", "model.yaml", "--dashboard"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs uvicorn; install desflow-core's `dashboard` extra" in done.stderr


def test_a_finished_run_lingers_at_a_terminal(tmp_path):
    load(tmp_path, SHOP)
    code = """
        import signal
        from desflow import SimulationContext
        from desflow.dashboard import Dashboard

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        app = SimulationContext.from_yaml("model.yaml")
        with Dashboard() as page:
            print(page.attach(app.start(100, paced=False, taps=[page.tap])), flush=True)
            app.finish()
            page.linger()
    """
    command = [sys.executable, "-c", dedent(code)]
    ours, theirs = os.openpty()
    ends = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, **ends) as process:
        os.close(theirs)
        try:
            client = Client(process.stdout.readline().strip())
            assert b"until Ctrl+C" in os.read(ours, 1000)
            assert client.get("state")["status"] == "finished"
            assert client.set(TILLS, 2) == (409, {"error": "the run has ended"})
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
