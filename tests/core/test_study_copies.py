"""Copies: independent sites, each an ordinary run."""

import json
import os
import signal

import pytest
from desflow import DesflowError
from desflow.study import run_copies
from services.runs import json_lines, running
from services.server import wait_until
from support import desflow, load

SHOP = """
simulation: {sim_id: S, factor: 0, random_seed: 4, logical_start_time: 2027-03-01T09:00:00}
arrivals: {order: {dist: exponential, rate: 100, spawn: note}}
tasks: {note: {}}
sink: {sink: jsonl, path: out/events.jsonl}
run: {until: 3}
"""


def stored(folder):
    paths = sorted(folder.glob("out/copy=*/events.jsonl"))
    return {path.parent.name: json_lines(path.read_text()) for path in paths}


def test_each_copy_is_an_ordinary_run_with_its_own_seed_id_keys_and_folder(tmp_path):
    load(tmp_path, SHOP)
    done = desflow("run", "model.yaml", "--copies", 3, "--workers", 2, "--json", cwd=tmp_path)
    copies, sites = json.loads(done.stdout), stored(tmp_path)
    assert list(sites) == ["copy=0", "copy=1", "copy=2"]
    assert len({c["seed"] for c in copies}) == len({c["run_id"] for c in copies}) == 3
    count = sum(map(len, sites.values()))
    assert f"{count} records produced, {count} delivered" in done.stderr
    desflow("run", "model.yaml", "--seed", copies[2]["seed"], cwd=tmp_path)
    alone = json_lines((tmp_path / "out/events.jsonl").read_text())
    assert sites["copy=2"] == [each | {"key": f"copy2-{each['key']}"} for each in alone]


def test_earlier_output_is_replaced_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = load(tmp_path, SHOP)
    run_copies(app, 3, workers=1)
    first = stored(tmp_path)
    with pytest.raises(DesflowError, match="--overwrite"):
        run_copies(app, 3)
    assert [copy.sinks for copy in run_copies(app, 3, resume=True)] == [[], [], []]
    run_copies(app, 3, workers=3, overwrite=True)
    assert stored(tmp_path) == first


@pytest.mark.parametrize("how", ["ctrl+c", "kill"])
def test_stopped_copies_resume_with_no_gap_and_no_repeat(tmp_path, how):
    live = SHOP.replace("factor: 0, random_seed: 4", "factor: 1").replace("run: {until: 3}", "")
    with running(tmp_path, live, "--copies", "3", start_new_session=True, stdout=-1) as study:
        wait_until(lambda: sum(map(bool, stored(tmp_path).values())) == 3, "every copy to write")
        if how == "kill":
            study.kill()
        else:
            os.killpg(study.pid, signal.SIGINT)
        study.communicate(timeout=60)  # which ends only when no worker holds the pipe
    assert study.returncode == (-9 if how == "kill" else 0)
    before = stored(tmp_path)
    until = max(records[-1]["sim_ts"] for records in before.values()) + 2
    done = desflow("run", "model.yaml", "--copies", 3, "--resume", "--until", until, cwd=tmp_path)
    assert "3 of 3 copies finished" in done.stderr
    for n, (name, records) in enumerate(stored(tmp_path).items()):
        assert records[: len(before[name])] == before[name] != records
        assert [r["key"] for r in records] == [
            f"copy{n}-order-{k + 1}" for k in range(len(records))
        ]


def test_paced_copies_that_cannot_all_run_at_once_are_refused(tmp_path):
    app = load(tmp_path, SHOP.replace("factor: 0", "factor: 1"))
    with pytest.raises(DesflowError, match="must all run at once"):
        run_copies(app, 3, workers=2, state=tmp_path)


@pytest.mark.parametrize("sink", ["jsonl", "parquet"])
def test_fewer_copies_leave_nothing_of_an_earlier_run(tmp_path, monkeypatch, sink):
    monkeypatch.chdir(tmp_path)
    app = load(tmp_path, "simulation: {sim_id: S, factor: 0, random_seed: 1}\nrun: {until: 3}")
    app.add_arrival("a", "constant", value=1, spawn="t").add_task("t")
    app.add_egress(sink, path="out/events")
    run_copies(app, 3, workers=1)
    run_copies(app, 2, workers=1, overwrite=True)
    files = [path for path in tmp_path.glob("out/**/*") if path.is_file()]
    assert {path.parent.name for path in files} == {"copy=0", "copy=1"}
