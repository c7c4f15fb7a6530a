"""Waiting for signals, timeouts, conditions and child flows."""

import pytest
from core.scenes import play


def test_a_firing_wakes_all_who_wait_and_is_not_remembered():
    run = play(
        """
        signals: [bell]
        tasks:
          ring: {signal: bell, id_field: n}
          a:
            wait: {signal: bell}
            payload:
              heard: {expr: wait.bell.value.n}
              count: {expr: signal.bell.count}
              ok: {expr: signal.bell.ok and wait.bell.ok}
          early: {payload: {last: {expr: signal.bell.value}, ok: {expr: signal.bell.ok}}}
        """,
        early=[0],
        ring=[1, 4],
        a=[2, 3, 5],
    )
    assert run.when("finished", "a") == "a-1 at 4, a-2 at 4"
    assert run.values(task="a")[0] == {"heard": 1, "count": 2, "ok": True}
    assert run.values(task="early") == [{"last": None, "ok": None}]


def test_a_failure_fires_the_signal_as_failed_and_fails_its_waiters():
    run = play(
        """
        signals: [bell]
        tasks:
          ring: {signal: bell, fail: 'True', fail_reason: cracked}
          a: {wait: {any: {x: {signal: bell}, y: {timeout: 9}}}, on_fail: b}
          b: {payload: {ok: {expr: signal.bell.ok}}}
        """,
        a=[0],
        ring=[1],
    )
    assert run.story("a-1") == "a: 0 queued, 1 failed; b: 1 finished"
    assert run.values("failed", "a") == [{"status": "failed", "reason": "cracked"}]
    assert run.values(task="b") == [{"ok": False}]


@pytest.mark.parametrize(
    ("wait", "name", "value"),
    [
        ("{timeout: 2 s}", "timeout", None),
        ("{timeout: {after: 2, value: late}}", "timeout", "late"),
        ("{condition: t >= 2}", "condition", True),
        ("{task: child}", "child", {"last": True}),
    ],
)
def test_the_name_and_value_of_a_lone_branch(wait, name, value):
    text = f"""
        tasks:
          a: {{wait: {wait}, payload: {{value: {{expr: wait.{name}.value}}}}}}
          child: {{service: s1, next: end}}
          end: {{service: s1, payload: {{last: true}}}}
        """
    run = play(text, a=[0])
    assert (run.when("finished", "a"), run.values(task="a")) == ("a-1 at 2", [{"value": value}])


def test_groups_nest_and_branches_stay_as_they_stood_when_the_wait_ended():
    run = play(
        """
        tasks:
          a:
            wait:
              all:
                first: {any: {quick: {timeout: {after: 1, value: q}}, slow: {timeout: 5}}}
                second: {timeout: 3}
            service: s9
            set:
              done: [{expr: wait.quick.done}, {expr: wait.slow.done}, {expr: wait.first.done}]
              first: {expr: wait.first.value}
            next: b
          b: {attributes: [done, first]}
        """,
        a=[0],
    )
    assert run.when("started") == "a-1 at 3"
    assert run.values(task="b") == [{"done": [True, False, True], "first": {"quick": "q"}}]


def test_a_child_flow_is_the_same_entity_and_runs_on_if_it_loses():
    run = play(
        """
        tasks:
          a: {wait: {any: {x: {task: child}, y: {timeout: 2}}}, next: b}
          child: {service: s5, set: {mark: 1}}
          b: {wait: {timeout: 9}, attributes: [mark]}
        """,
        a=[0],
    )
    assert run.when("finished") == "a-1 at 2, a-1 at 5, a-1 at 11"
    assert run.values(task="b") == [{"mark": 1}]
    assert run.stats["flows.a.started"] == run.stats["flows.a.finished"] == 1


@pytest.mark.parametrize(
    ("child", "time", "reason"),
    [
        ("fail: 'True', fail_reason: wet", 9, "wet"),
        ("resource: shut, balk: 'True'", 0, "balked"),
        ("resource: shut, patience: 2", 2, "reneged"),
        ("on_interrupt: abandon", 5, "interrupted: fire"),
    ],
)
def test_a_child_flow_that_does_not_succeed_fails_its_waiter(child, time, reason):
    text = f"""
        resources: {{shut: {{current_cap: 0}}}}
        tasks: {{a: {{wait: {{task: child}}}}, child: {{service: s9, {child}}}}}
        scenario: [{{at: 5, interrupt: {{task: child, cause: fire}}}}]
        """
    run = play(text, a=[0])
    assert run.when("failed", "a") == f"a-1 at {time}"
    assert run.values("failed", "a")[0]["reason"] == reason


@pytest.mark.parametrize(
    ("condition", "time"),
    [
        ("True", 0),
        ("level.tank >= 1", 3),
        ("count(shelf, item.n == 1) > 0", 4),
        ("1 in items(shelf, item.n)", 4),
        ("users.r == 1", 5),
        ("queue.r == 1", 6),
        ("getters.dry > 0", 7),
        ("putters.dry > 0", 8),
        ("signal.bell.count == 1", 9),
        ('registry["S.variables.open"]', 10),
        ('registry["S.containers.tank.level"] > 0', 3),
        ("t >= 20.5", 20.5),
        ("t > 20.5", 20.5),
        ("t == 30", 30),
        ("40 <= t < 41", 40),
        ("t >= attr.time + 50", 50),
        ("t - attr.time >= 50", 50),
        ("t / 60 > 2", 120),
        ("level.tank > 0 and t >= 60", 60),
    ],
)
def test_a_condition_comes_true_at_the_change_or_the_time_that_makes_it(condition, time):
    text = f"""
        signals: [bell]
        variables: {{open: false}}
        resources: {{r: {{}}}}
        containers: {{tank: {{}}, dry: {{current_cap: 0}}}}
        stores: {{shelf: {{}}}}
        tasks:
          a: {{wait: {{condition: '{condition}'}}}}
          fill: {{put: {{container: tank}}}}
          stock: {{put: {{store: shelf}}, payload: {{n: 1}}}}
          use: {{service: s9, resource: r}}
          draw: {{get: {{container: dry}}}}
          pour: {{put: {{container: dry}}}}
          ring: {{signal: bell}}
        scenario: [{{at: 10, path: S.variables.open, value: true}}]
        """
    run = play(text, a=[0], fill=[3], stock=[4], use=[5, 6], draw=[7], pour=[8], ring=[9])
    assert run.when("finished", "a") == f"a-1 at {time}"


def test_all_who_wait_for_one_time_go_on_at_it_although_the_first_has_left():
    text = """
        variables: {opening: 30}
        tasks: {a: {wait: {condition: 't >= registry["S.variables.opening"]'}, patience: 19}}
        scenario: [{at: 5, path: S.variables.opening, value: 20}]
        """
    run = play(text, a=[0, 2, 3])
    assert (run.when("finished"), run.app.env.now) == ("a-2 at 20, a-3 at 20", 20)


def test_a_condition_sees_what_a_child_flow_sets():
    text = """
        tasks:
          a: {wait: {any: {x: {task: child}, y: {condition: attr.time < 0}}}}
          child: {service: s2, set: {time: -1}, next: rest}
          rest: {service: s9}
        """
    assert play(text, a=[0]).when("finished", "a") == "a-1 at 2"


def test_a_condition_is_read_for_each_entity():
    run = play(
        """
        containers: {tank: {}}
        tasks: {a: {wait: {condition: level.tank >= attr.n}}, fill: {put: {container: tank}}}
        """,
        a=[{"time": 0, "n": 2}, {"time": 0, "n": 1}],
        fill=[1, 2],
    )
    assert run.when("finished", "a") == "a-2 at 1, a-1 at 2"


@pytest.mark.parametrize(("policy", "end"), [("resume", 10), ("restart", 14)])
def test_an_interrupted_timeout_goes_on_under_resume_and_begins_again_under_restart(policy, end):
    text = f"""
        tasks: {{a: {{wait: {{timeout: 10}}, on_interrupt: {policy}}}}}
        scenario: [{{at: 4, interrupt: {{task: a}}}}]
        """
    story = play(text, a=[0]).story("a-1")
    assert story == f"a: 0 queued, 4 interrupted, {end} started, {end} finished"


def test_a_finished_wait_is_not_redone_after_an_interrupt():
    text = """
        tasks: {a: {wait: {timeout: 2}, service: s5, on_interrupt: restart}}
        scenario: [{at: 4, interrupt: {task: a}}]
        """
    story = play(text, a=[0]).story("a-1")
    assert story == "a: 0 queued, 2 started, 4 interrupted, 4 resumed, 9 finished"


def test_a_timeout_that_lost_does_not_keep_the_run_going():
    text = "tasks: {a: {wait: {any: {x: {timeout: 1}, y: {timeout: 99}}}, patience: 500}}"
    assert play(text, a=[0]).app.env.now == 1
