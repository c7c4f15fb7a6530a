"""What a task publishes, and where an entity goes next."""

import pytest
from core.scenes import Run, play, scene, stream
from desflow import TaskFailed
from support import Collector


@pytest.mark.parametrize(
    ("task", "story"),
    [
        ("{}", "1 finished"),
        ("{put: {container: c}}", "1 finished"),
        ("{service: s2}", "1 started, 3 finished"),
        ("{service: s2, resource: r}", "1 queued, 1 started, 3 finished"),
        ("{get: {container: c}}", "1 queued, 1 started, 1 finished"),
        ("{wait: {timeout: 2}}", "1 queued, 3 started, 3 finished"),
    ],
)
def test_the_records_of_a_task_depend_on_its_keys(task, story):
    text = f"resources: {{r: {{}}}}\ncontainers: {{c: {{level: 1}}}}\ntasks: {{a: {task}}}"
    assert play(text, a=[1]).story("a-1") == f"a: {story}"


def test_the_fields_of_an_event_and_their_order():
    run = play(
        """
        simulation: {sim_id: S, factor: 0, random_seed: 1, logical_start_time: "2026-01-01T00:00Z"}
        tasks: {a: {service: s2, payload: {event: done}}, b: {wait: {timeout: 9}}}
        """,
        a=[0.6954],
        b=[5],
    )
    started, finished, queued, *_ = run.events
    assert [pair for pair in finished.items() if pair[0] != "seq"] == [
        ("stream_type", "event"),
        ("sim_ts", 2.695),
        ("timestamp", "2026-01-01T00:00:02.695+00:00"),
        ("key", "a-1"),
        ("task", "a"),
        ("instance", 0),
        ("value", {"event": "done"}),
    ]
    assert list(started["value"].items()) == [("path_id", "S.service.s2"), ("status", "started")]
    assert queued["value"] == {"status": "queued"}
    assert [event["seq"] for event in run.events] == [0, 1, 2, 3, 4]


def test_a_payload_gains_its_id_item_and_attributes_in_that_order():
    run = play(
        """
        stores: {shelf: {items: [bolt]}}
        tasks:
          a:
            attributes: [size, absent]
            item_field: part
            id_field: n
            get: {store: shelf}
            payload: {event: done, far: .inf}
        """,
        a=[{"time": 0, "size": "L"}],
    )
    assert list(run.values()[0].items()) == [
        *[("event", "done"), ("far", None), ("n", 0)],
        *[("part", "bolt"), ("size", "L"), ("absent", None)],
    ]


def test_arrivals_number_their_entities_and_copy_their_attributes():
    run = play(
        """
        arrivals:
          cars: {dist: constant, value: 2, spawn: a, attributes: {seen: false}}
          vans: {dist: constant, value: 3, spawn: a}
          idle: {dist: constant, value: 1}
        tasks: {a: {attributes: [seen], set: {seen: true}, next: b}, b: {attributes: [seen]}}
        run: {until: 5}
        """
    )
    assert run.when("finished", "a") == "cars-1 at 2, vans-1 at 3, cars-2 at 4"
    assert [value["seen"] for value in run.values()] == [False, True, None, True, False, True]


def test_a_second_visit_is_a_new_instance_and_next_sees_what_was_set():
    run = play(
        """
        tasks:
          a:
            service: s1
            set: {visits: {expr: attr.visits + 1}}
            next: {when: [{condition: attr.visits < 3, task: a}]}
        """,
        a=[{"time": 0, "visits": 0}],
    )
    assert [event["instance"] for event in run.having("finished")] == [0, 1, 2]


def test_the_first_true_condition_wins_and_else_the_default():
    run = play(
        """
        tasks:
          a:
            attributes: [time]
            next:
              when: [{condition: payload.time > 1, task: x}, {condition: attr.time > 0, task: y}]
              default: z
          x: {}
          y: {}
          z: {}
        """,
        a=[0, 1, 2],
    )
    assert [event["task"] for event in run.events[1::2]] == ["z", "y", "x"]


def test_weights_choose_by_one_draw_for_each_success():
    run = play(
        """
        tasks:
          a: {fail: attr.time % 5 == 0, next: {weights: {x: 1, never: 0, y: 3}}}
          x: {}
          y: {}
          never: {}
        """,
        a=range(100),
    )
    draws = stream("route.a").random(80)
    chosen = [event["task"] for event in run.events if event["task"] != "a"]
    assert chosen == ["x" if draw < 0.25 else "y" for draw in draws]


def test_a_long_chain_of_steps_that_take_no_time_does_not_recurse():
    text = "tasks: {a: {next: {when: [{condition: process.instance < 5000, task: a}]}}}"
    assert len(play(text, a=[0]).events) == 5001


# Failure


@pytest.mark.parametrize(("key", "reason"), [("", "payload.n == 0"), ("fail_reason: wet", "wet")])
def test_a_failure_frees_the_unit_and_skips_what_follows_a_success(key, reason):
    text = f"""
        resources: {{r: {{}}}}
        tasks:
          a:
            {{service: s2, resource: r, id_field: n, fail: payload.n == 0, next: b,
             spawn: b, {key}}}
          b: {{}}
        """
    run = play(text, a=[0, 0])
    assert run.story("a-1") == "a: 0 queued, 0 started, 2 failed"
    assert run.values("failed") == [
        {"path_id": "S.service.s2", "status": "failed", "reason": reason}
    ]
    assert run.when("finished", "b") == "b-1 at 4, a-2 at 4"


def test_the_task_after_a_failure_reads_its_status():
    text = """
        tasks:
          a: {fail: 'True', fail_reason: wet, on_fail: b}
          b: {payload: {why: {expr: payload.reason}}}
        run: {on_unhandled_failure: stop}
        """
    assert play(text, a=[0]).values() == [{"why": "wet"}]


def test_an_unhandled_failure_can_abort_the_run_after_its_record():
    app = scene("tasks: {a: {fail: t > 0}}\nrun: {on_unhandled_failure: stop}", a=[0, 1, 2])
    sink = Collector()
    with pytest.raises(TaskFailed, match=r"'a' failed for a-2 .*t > 0"):
        app.add_egress(sink).run()
    assert [event["value"].get("status") for event in sink.events] == [None, "failed"]


# Spawning and interrupting


def test_a_spawned_entity_has_its_own_key_and_knows_only_its_parent():
    run = play(
        """
        tasks:
          a: {payload: {n: 4}, spawn: {task: now}}
          now: {attributes: [parent, time], spawn: {task: later, after: 1 min}, payload: {n: 5}}
          later: {attributes: [parent], payload: {got: {expr: payload.n}}}
        """,
        a=[1, 2],
    )
    assert run.when("finished", "later") == "later-1 at 61, later-2 at 62"
    assert run.values(task="now")[1] == {"n": 5, "parent": "a-2", "time": None}
    assert run.values(task="later")[0] == {"got": 5, "parent": "now-1"}


def test_an_interrupt_reaches_the_other_instances_waiting_or_working_oldest_first():
    run = play(
        """
        resources: {r: {current_cap: 2}}
        tasks:
          a:
            service: s5
            resource: r
            interrupt: {task: a, where: attr.time != 3, cause: {code: 9}}
            on_interrupt: abandon
        """,
        a=[0, 1, 2, 3, 4],
    )
    assert run.when("interrupted") == "a-2 at 5, a-3 at 5, a-5 at 5"
    assert run.when("started") == "a-1 at 0, a-2 at 1, a-4 at 5"
    assert run.values("interrupted")[0]["cause"] == {"code": 9}


def test_interrupting_a_whole_queue_keeps_its_order_and_starts_nobody():
    text = """
        resources: {r: {}}
        tasks: {a: {service: s5, resource: r}}
        scenario: [{at: 3, interrupt: {task: a}}]
        """
    run = play(text, a=[0, 1, 2])
    assert run.story("a-1") == "a: 0 queued, 0 started, 3 interrupted, 3 resumed, 5 finished"
    assert run.story("a-2") == "a: 1 queued, 3 interrupted, 5 started, 10 finished"
    assert run.story("a-3") == "a: 2 queued, 3 interrupted, 10 started, 15 finished"
    assert [value["cause"] for value in run.values("interrupted")] == [None] * 3


@pytest.mark.parametrize(
    ("target", "task"),
    [
        ("service", "{service: s9}"),
        ("resource.r", "{service: s1, resource: r}"),
        ("get.c", "{get: {container: c}}"),
        ("put.c", "{put: {container: c}}"),
        ("signal.bell", "{wait: {signal: bell}}"),
        ("task.child", "{wait: {task: child}}"),
        ("timeout", "{wait: {timeout: 9}}"),
        ("condition", "{wait: {condition: level.c > 0}}"),
    ],
)
def test_where_can_read_what_an_instance_awaits(target, task):
    text = f"""
        signals: [bell]
        resources: {{r: {{current_cap: 0}}}}
        containers: {{c: {{current_cap: 0}}}}
        tasks: {{a: {task}, child: {{service: s9}}}}
        scenario:
          - {{at: 1, interrupt: {{task: a, where: 'process.target != "{target}"'}}}}
          - at: 2
            interrupt: {{task: a, where: 'process.target == "{target}" and process.name == "a"'}}
        """
    assert play(text, a=[0]).when("interrupted") == "a-1 at 2"


# One instant


def test_scenario_steps_come_first_and_then_timers_in_the_order_they_were_set():
    run = play(
        """
        variables: {x: 0}
        tasks:
          a: {service: s5, set: {x: {expr: 'registry["S.variables.x"]'}}, next: tell}
          b: {service: s3, next: tell}
          tell: {attributes: [x]}
        scenario:
          - {at: 5, path: S.variables.x, value: 1}
          - {at: 4, path: S.variables.x, value: 9}
          - {at: 5, path: S.variables.x, value: 2}
        """,
        b=[2],
        a=[0],
    )
    assert run.when("finished", "tell") == "a-1 at 5, b-1 at 5"
    assert run.values(task="tell")[0] == {"x": 2}


def test_a_step_at_the_start_leaves_the_first_gap_as_it_was_drawn():
    run = play(
        """
        arrivals: {cars: {dist: constant, value: 4, spawn: a}}
        tasks: {a: {}}
        scenario: [{at: 0, path: S.arrival.cars.value, value: 1}]
        run: {until: 6}
        """
    )
    assert run.when("finished") == "cars-1 at 4, cars-2 at 5"


def test_the_order_of_what_follows_a_success():
    run = play(
        """
        signals: [bell]
        resources: {r: {}}
        tasks:
          a: {service: s5, resource: r, signal: bell, interrupt: {task: hit}, spawn: new, next: on}
          watches: {wait: {condition: signal.bell.count > 0}, service: s9}
          listens: {wait: {signal: bell}, service: s9}
          queues: {resource: r, service: s9}
          hit: {service: s9, on_interrupt: abandon}
          new: {service: s9}
          on: {service: s9}
        """,
        a=[0],
        **{task: [1] for task in ("watches", "listens", "queues", "hit")},
    )
    tasks = [event["task"] for event in run.events if event["sim_ts"] == 5]
    assert tasks == ["a", "hit", "new", "on", "queues", "listens", "watches"]


@pytest.mark.parametrize(
    ("resource", "rank", "second"),
    [
        ("{}", "", "a-2"),
        ("{queue: lifo}", "", "a-1"),
        ("{queue: priority}", "", "a-2"),
        ("{queue: priority}", "priority: -1", "a-1"),
        ("{queue: priority, preempt: true}", "priority: -1", "a-1"),
    ],
)
def test_the_next_task_competes_for_the_unit_that_was_just_freed(resource, rank, second):
    text = f"""
        resources: {{r: {resource}}}
        tasks: {{a: {{service: s5, resource: r, next: b}}, b: {{service: s5, resource: r, {rank}}}}}
        """
    run = play(text, a=[0, 1])
    assert [event["key"] for event in run.having("started") if event["sim_ts"] == 5] == [second]


def test_routing_sees_a_freed_unit_before_it_is_handed_on_and_a_condition_after():
    run = play(
        """
        resources: {r: {}}
        tasks:
          a:
            service: s5
            resource: r
            next: {when: [{condition: users.r == 0 and queue.r == 1, task: saw}]}
          saw: {}
          idle: {wait: {condition: users.r == 0}}
        """,
        a=[0, 1],
        idle=[2],
    )
    assert run.when("finished", "saw") == "a-1 at 5"
    assert run.when("finished", "idle") == "idle-1 at 10"


def test_a_step_with_a_record_publishes_a_label_with_the_value_as_stored():
    app = scene(
        """
        resources: {r: {max_cap: 4}}
        scenario:
          - {at: 1, path: S.resources.r.current_cap, value: "3", record: {shift: day}}
          - {at: 2, record: {note: hello}}
          - {at: 3, path: S.resources.r.current_cap, value: 1}
        """
    )
    labels = Collector()
    assert Run(app.add_egress(labels, when="labels")).records == []
    fields = ("stream_type", "sim_ts", "path", "old", "new", "label")
    assert [tuple(map(record.get, fields)) for record in labels.records] == [
        ("label", 1, "S.resources.r.current_cap", 1, 3, {"shift": "day"}),
        ("label", 2, None, None, None, {"note": "hello"}),
    ]
