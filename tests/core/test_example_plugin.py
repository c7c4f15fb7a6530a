"""The plugin of docs/plugins.md, installed in a folder that only this file's commands can see."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from services.runs import desflow
from support import with_example_plugin

EXAMPLE = Path(__file__).parents[2] / "docs/example-plugin"
BUILDER = """
import desflow

app = desflow.SimulationContext("shop", factor=0, random_seed=1)
app.add_resource("packer", current_cap=2)
app.add_service("packing", dist="pareto", low=60, shape=2.5)
app.add_arrival("order", dist="exponential", rate=30 / 3600, spawn="pack")
app.add_egress("sqlite", path="built.db")

@app.task("packing", "packer")
def pack(task_id):
    return {}

app.run(until=4 * 3600)
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return with_example_plugin(tmp_path_factory.mktemp("site"))


def python(folder, env, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def stored(path):
    with closing(sqlite3.connect(path)) as db:
        return [json.loads(text) for (text,) in db.execute("SELECT record FROM records")]


def services(records):
    """When each finished service began, and how long it took."""
    began = {}
    for record in filter(lambda record: record["stream_type"] == "event", records):
        if record["value"].get("status") == "started":
            began[record["key"]] = record["sim_ts"]
        elif "status" not in record["value"]:
            yield began[record["key"]], round(record["sim_ts"] - began[record["key"]], 3)


@pytest.mark.parametrize(
    "name", ["pyproject.toml", "desflow_example.py", "test_desflow_example.py", "shop.yaml"]
)
def test_the_guide_shows_the_package_as_it_is(name):
    assert (EXAMPLE / name).read_text() in (EXAMPLE.parent / "plugins.md").read_text()


def test_it_passes_the_contracts_under_plain_pytest(env, tmp_path):
    (tmp_path / "test_it.py").write_text((EXAMPLE / "test_desflow_example.py").read_text())
    plain = env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    assert " passed" in python(tmp_path, plain, "-m", "pytest", "-q", "--basetemp", tmp_path / "t")


def test_a_blueprint_and_the_builder_tell_the_same_story(env, tmp_path):
    desflow(tmp_path, "run", EXAMPLE / "shop.yaml", "--state", tmp_path / "state", env=env)
    python(tmp_path, env, "-c", BUILDER)
    times, built = (list(services(stored(tmp_path / name))) for name in ("desflow.db", "built.db"))
    assert 60 <= min(took for began, took in times if began < 4 * 3600) < 65
    assert 120 <= min(took for began, took in times if began >= 4 * 3600) < 130
    assert len(built) > 50
    assert built == times[: len(built)]


def test_the_schema_has_the_family_and_the_sink(env, tmp_path):
    for name in ('"pareto"', '"sqlite"'):
        assert name in desflow(tmp_path, "schema", env=env)
    assert '"pareto"' not in desflow(tmp_path, "schema")


def test_a_live_change_reaches_the_family_and_a_bad_one_does_not(env, tmp_path):
    (tmp_path / "live.yaml").write_text("""
simulation: {sim_id: shop, random_seed: 1}
services:
  packing: {dist: pareto, low: 1 ms, shape: 1000}
arrivals:
  order: {dist: constant, value: 10 ms, spawn: pack}
tasks:
  pack: {service: packing}
egress: [{sink: sqlite}]
ingress:
  - source: local
    schedule: [[0.3, shop.service.packing.low, 50 ms], [0.4, shop.service.packing.low, -1]]
run: {until: 2}
""")
    desflow(tmp_path, "run", "live.yaml", env=env)
    times = [took for _, took in services(stored(tmp_path / "desflow.db"))]
    assert times[0] == pytest.approx(0.001, abs=0.001)
    assert times[-1] == pytest.approx(0.05, abs=0.002)
