import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import desflow as package
import jsonschema
import pytest
import yaml
from desflow import SimulationContext
from services.server import wait_until
from support import desflow, lines

EXAMPLES = Path(package.__file__).parent / "examples"
BLUEPRINTS = [path for path in sorted(EXAMPLES.glob("*.yaml")) if "_" not in path.name]
MODEL = """\
simulation: {sim_id: Post, factor: 0, random_seed: 1, logical_start_time: 2026-01-01T00:00:00Z}
resources: {clerk: {}}
services: {serving: {dist: exponential, rate: 1.25}}
arrivals: {customers: {dist: exponential, rate: 1, spawn: serve}}
tasks: {serve: {service: serving, resource: clerk, payload: {event: served}}}
egress: [{sink: jsonl, path: out/events.jsonl}]
run: {until: 100}
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "m.yaml").write_text(MODEL)
    return lambda *flags: desflow("run", "m.yaml", *flags, cwd=tmp_path)


def launch(folder, text, *flags, **options):
    (folder / "m.yaml").write_text(text)
    command = [sys.executable, "-m", "desflow", "run", "m.yaml", *flags]
    return subprocess.Popen(command, cwd=folder, **({"stderr": subprocess.PIPE} | options))


def test_a_run_ends_with_statistics_and_deliveries_on_stderr(run, tmp_path):
    done = run()
    written = lines((tmp_path / "out/events.jsonl").read_text())
    assert (done.returncode, done.stdout) == (0, "")
    assert "wait_mean" in done.stderr
    assert f"{len(written)} records produced, {len(written)} delivered" in done.stderr
    assert [row["seq"] for row in written] == list(range(len(written)))


def test_a_second_run_needs_overwrite(run, tmp_path):
    run()
    before = (tmp_path / "out/events.jsonl").read_text()
    refused = run("--seed", 2)
    assert refused.returncode == 1
    assert "--overwrite" in refused.stderr
    assert (tmp_path / "out/events.jsonl").read_text() == before
    assert len(json.loads(desflow("runs", "--json", cwd=tmp_path).stdout)) == 1
    assert run("--overwrite").returncode == 0
    assert (tmp_path / "out/events.jsonl").read_text() == before


def test_stdout_and_sample_replace_the_sinks_and_write_nothing(run, tmp_path):
    whole = lines(run("--stdout").stdout)
    assert lines(run("--sample", 4).stdout) == whole[:4]
    assert [path.name for path in tmp_path.iterdir()] == ["m.yaml"]


def test_seed_until_and_set(run):
    base = lines(run("--stdout").stdout)
    assert lines(run("--stdout", "--seed", 2).stdout) != base
    assert lines(run("--stdout", "--until", "0.5 min").stdout) == [
        r for r in base if r["sim_ts"] < 30
    ]
    changed = run(
        "--json",
        "--set",
        "resources.clerk.current_cap=3",
        "--set",
        "Post.arrival.customers.rate=120/min",
    )
    readings = json.loads(changed.stdout)
    assert readings["resources.clerk.capacity"] == 3
    assert 160 < readings["flows.customers.started"] < 240


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--set", "arrival.customers.rat=1"], "did you mean 'Post.arrival.customers.rate'"),
        (["--set", "arrival.customers.rate=-1"], "rate must be above 0"),
        (["--set", "rate"], "PATH=VALUE"),
        (["--until", "soon"], "a duration such as"),
    ],
)
def test_a_bad_flag_is_explained_and_nothing_is_written(run, tmp_path, flags, said):
    done = run(*flags)
    assert done.returncode != 0
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.yaml"]


def test_the_logged_command_repeats_an_unseeded_run(tmp_path):
    (tmp_path / "m.yaml").write_text(MODEL.replace("random_seed: 1, ", ""))
    first = desflow("run", "m.yaml", "--stdout", cwd=tmp_path)
    _, *arguments = first.stderr.split("`")[1].split()
    assert desflow(*arguments, cwd=tmp_path).stdout == first.stdout != ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("factor", ["0", "0.01"])
def test_a_signal_drains_first(tmp_path, number, factor):
    text = MODEL.replace("run: {until: 100}", "").replace("factor: 0", f"factor: {factor}")
    process, path = launch(tmp_path, text), tmp_path / "out/events.jsonl"
    wait_until(lambda: path.exists() and path.stat().st_size, "output")
    process.send_signal(number)
    said = process.communicate()[1].decode()
    count = path.read_bytes().count(b"\n")
    assert process.returncode == 0
    assert f"{count} records produced, {count} delivered" in said


def test_a_closed_stdout_ends_the_run_quietly(tmp_path):
    process = launch(tmp_path, MODEL.replace("100}", "1 y}"), "--stdout", stdout=subprocess.PIPE)
    assert json.loads(process.stdout.readline())["seq"] == 0
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_fails_the_run_with_the_count(tmp_path):
    (tmp_path / "m.yaml").write_text(MODEL.replace("out/events.jsonl", "/dev/full"))
    done = desflow("run", "m.yaml", cwd=tmp_path)
    assert done.returncode == 1
    assert "No space left" in done.stderr
    assert "records were not delivered" in done.stderr


def test_a_terminal_shows_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    text = MODEL.replace("factor: 0", "factor: 1")
    process = launch(tmp_path, text, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    seen = b""
    while b"2026-01-01 00:00" not in seen:
        seen += os.read(screen, 4096)
    process.terminate()
    assert b"%" in seen
    assert process.wait() == 0


def test_an_error_in_a_process_names_the_users_line(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def go(context):\n    yield context.env.timeout(1)\n    1 / 0\n"
    )
    (tmp_path / "m.yaml").write_text(MODEL + "processes: [!python mine.go]")
    done = desflow("run", "m.yaml", cwd=tmp_path)
    assert done.returncode == 1
    assert "mine.py:3, in go: ZeroDivisionError" in done.stderr
    assert "Traceback" not in done.stderr


def test_check_lists_the_paths_and_runs_nothing(tmp_path):
    (tmp_path / "m.yaml").write_text(MODEL)
    done = desflow("check", "m.yaml", cwd=tmp_path)
    assert ["Post.service.serving.rate", "1.25"] in map(str.split, done.stdout.splitlines())
    assert [path.name for path in tmp_path.iterdir()] == ["m.yaml"]


def test_plugins_lists_each_with_its_package(tmp_path):
    found = json.loads(desflow("plugins", "--json", cwd=tmp_path).stdout)
    assert {
        "kind": "sink",
        "name": "parquet",
        "package": "desflow-parquet",
        "status": "ok",
    } in found
    assert sum(each["kind"] == "distribution" for each in found) == 10


def test_a_run_imports_only_the_connectors_that_it_names(run, tmp_path):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    imported = desflow("run", "m.yaml", cwd=tmp_path, env=environment).stderr.split()
    assert "numpy" in imported
    assert {"pyarrow", "aiokafka", "redis", "psycopg", "scipy", "starlette"}.isdisjoint(imported)


def test_the_schema_takes_every_example_and_refuses_a_typo(tmp_path):
    validator = jsonschema.Draft202012Validator(json.loads(desflow("schema", cwd=tmp_path).stdout))
    validator.check_schema(validator.schema)
    cases = Path(__file__).parent.glob("conformance/*/blueprint.yaml")
    for path in [*BLUEPRINTS, *cases]:
        data = SimulationContext.from_yaml(path).data
        validator.validate(json.loads(json.dumps(_text_keys(data), default=str)))
    assert not validator.is_valid(yaml.safe_load(MODEL.replace("resource:", "resorce:")))


def _text_keys(data):
    if isinstance(data, dict):
        return {str(key): _text_keys(value) for key, value in data.items()}
    return [_text_keys(item) for item in data] if isinstance(data, list) else data


@pytest.mark.parametrize("name", [path.stem for path in BLUEPRINTS])
def test_an_example_is_copied_out_and_runs(tmp_path, name):
    assert desflow("examples", name, cwd=tmp_path).returncode == 0
    assert len(lines(desflow("run", f"{name}.yaml", "--sample", 3, cwd=tmp_path).stdout)) == 3


def test_examples_are_listed_and_never_replace_an_edited_copy(tmp_path):
    assert "the smallest useful model" in desflow("examples", cwd=tmp_path).stdout
    (tmp_path / "queue.yaml").write_text("mine")
    assert desflow("examples", "queue", cwd=tmp_path).returncode == 1
    assert (tmp_path / "queue.yaml").read_text() == "mine"


def test_the_unrelated_namesake_is_noticed(tmp_path):
    (tmp_path / "desflow-0.25.0.dist-info").mkdir()
    (tmp_path / "desflow-0.25.0.dist-info/METADATA").write_text("Name: desflow\nVersion: 0.25.0\n")
    done = desflow("plugins", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 1
    assert "desflow 0.25.0 is installed beside desflow-core" in done.stderr
