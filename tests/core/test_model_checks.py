"""Models that are refused before they run, and the defaults of those that are not."""

import math

import pytest
from core.scenes import refusal, scene
from desflow import ModelError, SimulationContext

PARTS = """
    signals: [bell]
    resources: {r: {}, q: {}, ranked: {queue: priority}}
    containers: {tank: {}}
    stores: {shelf: {}, pile: {priority: true}}
    """


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("servce: s1", "did you mean 'service'"),
        ("service: nothing", "'nothing' is not in `services`"),
        ("resource: r", "`resource` needs `service`"),
        ("service: s1, resource: rr", "did you mean 'r'"),
        ("service: s1, resource: [r, r]", "listed twice"),
        ("service: s1, resource: r, keep: [q]", "not among this task's resources"),
        ("service: s1, resource: [ranked, r], priority: 1", "'r' queue: priority"),
        ("service: s1, priority: 1", "`priority` needs `resource`"),
        ("balk: t > 1", "`balk` needs `resource`"),
        ("on_balk: b", "`on_balk` needs `resource`"),
        ("service: s1, patience: 0", "`patience` needs"),
        ("wait: {timeout: 1}, patience: -1", "0 or more"),
        ("wait: {timeout: 1}, patience: 5 minuts", "5 minuts"),
        ("wait: {timeout: 1}, patience: {dist: normal}", "normal needs mean"),
        ("wait: {timeout: 1}, on_renege: b", "`on_renege` needs `patience`"),
        ("wait: {timeout: 1}, patience: 1, on_renege: c", "'c' is not in `tasks`"),
        ("fail_reason: wet", "`fail_reason` needs `fail`"),
        ("on_fail: b", "`on_fail` needs `fail`"),
        ("on_interrupt: ignore", "resume"),
        ("on_interrupt_next: b", "needs `on_interrupt: abandon`"),
        ("get: {}", "exactly one of `container` and `store`"),
        ("get: {store: tank}", "not in `stores`"),
        ("get: {store: shelf, amount: 2}", "does not go with a store"),
        ("get: {container: tank, amount: 0}", "above 0"),
        ("get: {container: tank, filter: t > 1}", "does not go with a container"),
        ("get: {store: pile, filter: item.x}", "a priority store takes no filter"),
        ("put: {store: shelf, priority: 1}", "priority: true"),
        ("item_field: x", "needs a `get` from a store"),
        ("payload: [1]", "expected a mapping"),
        ("signal: horn", "not in `signals`"),
        ("wait: {}", "exactly one of"),
        ("wait: {signal: bell, timeout: 1}", "exactly one of"),
        ("wait: {timeout: -1}", "wait.timeout"),
        ("wait: {all: {x: {timeout: 1}, y: {any: {x: {signal: bell}}}}}", "the same name"),
        ("spawn: {task: b, after: 0}", "spawn.after"),
        ("interrupt: {where: t > 1}", "missing key 'task'"),
        ("next: c", "'c' is not in `tasks`"),
        ("next: {weights: {a: 0, b: 0}}", "more than 0"),
        ("next: {weights: {a: -1, b: 2}}", "next.weights.a"),
        ("next: {weights: {b: 1}, default: a}", "`next` takes"),
    ],
)
def test_a_task_that_breaks_a_rule_is_refused_with_its_line(task, words):
    message = refusal(f"{PARTS}tasks:\n      a: {{{task}}}\n      b: {{}}")
    assert "model.yaml:6: tasks.a" in message
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("simulation: {factor: 0}", "sim_id"),
        ("simulation: {sim_id: S, factor: -1}", "factor"),
        ("simulation: {sim_id: S, timezone: Europe/Olso}", "Europe/Oslo"),
        ("simulation: {sim_id: S, logical_start_time: yesterday}", "ISO datetime"),
        ("simulation: {sim_id: S, initial_time: 9}\nrun: {until: 9}", "after the start"),
        ("resorces: {}", "did you mean 'resources'"),
        ("resources: {r: {current_cap: 1.5}}", "whole number"),
        ("resources: {r: {current_cap: 3, max_cap: 2}}", "above max_cap"),
        ("resources: {r: {queue: random}}", "fifo"),
        ("resources: {r: {preempt: true}}", "needs queue: priority"),
        ("resources: {r: {queue_limit: -1}}", "queue_limit"),
        ("resources: {r: {breakdown: {repair: {dist: constant, value: 1}}}}", "time_to_failure"),
        ("containers: {c: {max_cap: 1, level: 2}}", "level must be from 0 to the capacity"),
        ("stores: {x: {}}\ncontainers: {x: {}}", "cannot share a name"),
        ("stores: {x: {current_cap: 1, items: [a, b]}}", "do not fit"),
        ("stores: {x: {priority: true, items: [a]}}", "[priority, item] pairs"),
        ("arrivals: {a: {}}", "exactly one of `dist` and `replay`"),
        ("arrivals: {a: {dist: constant, value: 1, replay: {path: x.csv}}}", "exactly one of"),
        ("arrivals: {a: {dist: constant, value: 1, spawn: b}}", "'b' is not in `tasks`"),
        ("arrivals: {a: {dist: constant, value: 1}}\ntasks: {a: {spawn: a}}", "shares its name"),
        ("processes: [walk]", "!python"),
        ("telemetry: [{interval: 0, function: !python os.getpid}]", "interval"),
        ("stats: most", "typical"),
        ("stats: {interval: 5}", "level"),
        ("run: {drain: true}", "`drain` needs `until`"),
        ("run: {stop: {}}", "exactly one of `signal` and `condition`"),
        ("run: {on_unhandled_failure: retry}", "continue"),
    ],
)
def test_a_section_that_breaks_a_rule_is_refused(text, words):
    assert words in refusal(text)


@pytest.mark.parametrize(
    "other",
    ["b: {service: s1, resource: [q, r]}", "b: {service: s1, resource: q, keep: q, next: c}"],
)
def test_two_tasks_cannot_take_a_pair_of_resources_in_opposite_orders(other):
    tasks = f"a: {{service: s1, resource: [r, q]}}, {other}, c: {{service: s1, resource: r}}"
    assert "block each other for ever" in refusal(f"{PARTS}tasks: {{{tasks}}}")


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("once", "signals: {bell: {once: true}}"),
        ("on", "signals: {bell: {on: {condition: t > 1}}}"),
        ("on", "tasks: {a: {on: bell}}"),
        ("subscribe", "tasks: {a: {subscribe: bell}}"),
        ("running", "tasks: {a: {wait: {running: a}}}"),
        ("at_least", "tasks: {a: {wait: {at_least: {n: 1}}}}"),
        ("request", "tasks: {a: {wait: {any: {x: {request: r}}}}}"),
        ("get", "tasks: {a: {wait: {get: {store: s}}}}"),
        ("put", "tasks: {a: {wait: {put: {store: s}}}}"),
        ("wait", "stores: {s: {}}\ntasks: {a: {get: {store: s, wait: false}}}"),
        ("wait", "stores: {s: {}}\ntasks: {a: {put: {store: s, wait: false}}}"),
        ("type", "resources: {r: {type: !python simpy.Resource}}"),
        ("type", "stores: {s: {type: !python simpy.Store}}"),
        ("type", "containers: {c: {type: !python simpy.Container}}"),
        ("environment", "simulation: {sim_id: S, environment: !python simpy.Environment}"),
    ],
)
def test_a_key_that_a_python_process_covers_is_refused_by_name(key, text):
    assert f"`{key}` is not supported; a Python process covers it" in refusal(text)


@pytest.mark.parametrize(
    ("key", "call"),
    [
        ("environment", lambda app: SimulationContext("S", environment=object)),
        ("type", lambda app: app.add_resource("r", type=object)),
        ("type", lambda app: app.add_store("s", type=object)),
        ("type", lambda app: app.add_container("c", type=object)),
        ("once", lambda app: app.add_signal("bell", once=True)),
        ("on", lambda app: app.add_signal("bell", on="x")),
        ("on", lambda app: app.task(on="bell")(lambda task_id: {})),
        ("subscribe", lambda app: app.task(subscribe="bell")(lambda task_id: {})),
    ],
)
def test_the_builder_refuses_those_keys_too(key, call):
    with pytest.raises(ModelError, match=f"`{key}` is not supported"):
        call(SimulationContext("S"))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("egress: [{type: Iceberg, config: {}}]", "iceberg"),
        (
            "egress: [{type: Kafka, config: {bootstrap_servers: x, default_serializer: avro}}]",
            "avro",
        ),
    ],
)
def test_iceberg_and_avro_are_refused_as_not_available(text, name):
    message = refusal(text).lower()
    assert name in message
    assert "not available" in message


@pytest.mark.parametrize(
    ("section", "given", "capacities"),
    [
        ("resources", "", (1, 1)),
        ("resources", "current_cap: 3", (3, 3)),
        ("resources", "max_cap: 3", (1, 3)),
        ("containers", "", (math.inf, math.inf)),
        ("containers", "current_cap: 2.5", (2.5, 2.5)),
        ("stores", "", (math.inf, math.inf)),
        ("stores", "max_cap: 3", (3, 3)),
    ],
)
def test_the_default_capacities(section, given, capacities):
    config = getattr(scene(f"{section}: {{x: {{{given}}}}}").compile_parameters(), section)["x"]
    assert (config.current_cap, config.max_cap) == capacities
