"""What must hold in any model, tried on seeded random ones."""

from collections import Counter, defaultdict

import pytest
import yaml
from core.generated import FEATURES, blueprint
from core.scenes import Run, scene, status
from support import Collector

SEEDS = range(120)
ENDS = {"finished", "failed", "balked", "reneged"}
# What may follow each record of an instance.
LOSSES = {"interrupted", "preempted", "balked", "reneged", "failed"}
FOLLOWERS = {
    None: {"queued", "started", "finished", "failed", "balked", "interrupted", "preempted"},
    "queued": {"started", *LOSSES},
    "started": {"finished", "failed", "interrupted", "preempted"},
    "resumed": {"finished", "failed", "interrupted", "preempted"},
    "interrupted": {"started", "resumed", *LOSSES},
    "preempted": {"started", "resumed", *LOSSES},
}


def generate(seed):
    model = blueprint(seed, FEATURES if seed % 4 == 0 else None)
    model["simulation"].pop("warmup", None)
    return model, scene(yaml.safe_dump(model, sort_keys=False))


def stories(events):
    found = defaultdict(list)
    for event in events:
        if event["task"] is not None:
            found[event["task"], event["instance"]].append(status(event))
    return found


def step_through(app):
    """Run it, checking the holders after every step."""
    resources = {name: app.get_resource(name) for name in app.data["resources"]}
    before = dict.fromkeys(resources, 0)
    while app.peek() < 1000:
        app.step()
        for name, resource in resources.items():
            # Use may be over the capacity after a cut, but then it can only fall.
            assert 0 <= resource.in_use <= max(resource.capacity, before[name])
            assert app.env.halted or not resource.queue or resource.in_use >= resource.capacity
            before[name] = resource.in_use
        if "containers" in app.data:
            assert 0 <= app.get_container("tank").level <= 15
        if "stores" in app.data:
            assert 0 <= app.get_store("shelf").level <= 4
    app.close()


@pytest.mark.parametrize("seed", SEEDS)
def test_entities_are_conserved_and_holders_stay_within_capacity(seed):
    (model, app), sink = generate(seed), Collector()
    step_through(app.add_egress(sink).start())
    stats, told = app.env.stats.readings(), stories(sink.events)

    times = [record["sim_ts"] for record in sink.records]
    assert times == sorted(times)
    unended, counts = Counter(), Counter()
    for (task, _), story in told.items():
        for before, after in zip([None, *story], story, strict=False):
            assert after in FOLLOWERS[before], (task, story)
        abandoned = model["tasks"][task].get("on_interrupt") == "abandon" and story[-1] in LOSSES
        unended[task] += not (abandoned or story[-1] in ENDS)
        counts.update((task, each) for each in story if each not in ("queued", "started"))
    for (task, outcome), count in counts.items():
        assert stats[f"tasks.{task}.{outcome}"] == count
    for task in model["tasks"]:
        assert stats.get(f"tasks.{task}.in_progress", unended[task]) == unended[task]
    for name in model["resources"]:
        assert 0 <= stats[f"resources.{name}.utilization_avg"] <= 100


@pytest.mark.parametrize("seed", SEEDS)
def test_every_unit_and_item_is_accounted_for_once_the_model_is_empty(seed):
    model, _ = generate(seed)
    # Nothing waits for ever here, so a drain must leave the model empty.
    model["run"] = {"until": 150, "drain": True}
    model.pop("scenario", None)
    for store in model.get("stores", {}).values():
        store |= {"current_cap": 10**6, "max_cap": 10**6}
    for container in model.get("containers", {}).values():
        container["current_cap"] = 10**6
    for task in model["tasks"].values():
        if task.keys() & {"wait", "resource", "get"}:
            task.setdefault("patience", 20)
    run = Run(scene(yaml.safe_dump(model, sort_keys=False)))

    held = (".in_use", ".queue_length", "_waiting", ".in_progress", ".in_system")
    assert not {name: value for name, value in run.stats.items() if name.endswith(held) and value}
    stored = 0
    for (task, _), story in stories(run.events).items():
        stored += "store" in model["tasks"][task].get("put", {}) and "finished" in story
        stored -= "store" in model["tasks"][task].get("get", {}) and "started" in story
    assert run.stats.get("stores.shelf.level", 0) == stored


@pytest.mark.parametrize("seed", SEEDS[:30])
def test_batch_sizes_pauses_and_watching_python_change_no_record(seed):
    def records(batch_size, *pauses, watched=False):
        (_, app), sink = generate(seed), Collector()
        if watched:
            app.telemetry_loop(1000)(lambda context: None)
        app.add_egress(sink, batch_size=batch_size).start()
        for time in pauses:
            app.advance(time)
        app.finish()
        return sink.records

    whole = records(None)
    assert records(1, 20, 77.7) == whole
    assert records(7, watched=True) == whole
