"""Resources: the order of a queue, limits, patience, several units, preemption and breakdowns."""

import pytest
from core.scenes import play, stream

RANKED = [{"time": time, "rank": rank} for time, rank in enumerate([5, 2, 1, 2])]


def breaks(after, repair, work="interrupt"):
    return (
        f"{{time_to_failure: {{dist: constant, value: {after}}},"
        f" repair: {{dist: constant, value: {repair}}}, work: {work}}}"
    )


@pytest.mark.parametrize(
    ("resource", "extra", "order"),
    [
        ("{}", "", "a-1 at 0, a-2 at 5, a-3 at 10, a-4 at 15"),
        ("{queue: lifo}", "", "a-1 at 0, a-4 at 5, a-3 at 10, a-2 at 15"),
        ("{queue: priority}", "priority: attr.rank", "a-1 at 0, a-3 at 5, a-2 at 10, a-4 at 15"),
        ("{current_cap: 2}", "", "a-1 at 0, a-2 at 1, a-3 at 5, a-4 at 6"),
        ("{current_cap: .inf}", "", "a-1 at 0, a-2 at 1, a-3 at 2, a-4 at 3"),
        ("{current_cap: 0}", "", ""),
    ],
)
def test_the_order_of_a_queue(resource, extra, order):
    text = f"resources: {{r: {resource}}}\ntasks: {{a: {{service: s5, resource: r, {extra}}}}}"
    assert play(text, a=RANKED).when("started") == order


def test_priority_is_evaluated_once_after_the_wait():
    run = play(
        """
        resources: {r: {queue: priority}}
        tasks:
          a: {service: s10, resource: r, wait: {timeout: 3}, priority: -t}
          b: {service: s10, resource: r, priority: -4.5}
        """,
        a=[0, 1, 2],
        b=[6],
    )
    assert run.when("started") == "a-1 at 3, a-3 at 13, b-1 at 23, a-2 at 33"


def test_growth_serves_waiters_at_once_and_shrinking_interrupts_nobody():
    run = play(
        """
        resources: {r: {max_cap: 3}}
        tasks: {a: {service: s10, resource: r}}
        scenario:
          - {at: 2, path: S.resources.r.current_cap, value: 3}
          - {at: 3, path: S.resources.r.current_cap, value: 1}
        """,
        a=[0, 0, 0, 0],
    )
    assert run.when("started") == "a-1 at 0, a-2 at 2, a-3 at 2, a-4 at 12"
    assert run.when("finished") == "a-1 at 10, a-2 at 12, a-3 at 12, a-4 at 22"


def test_a_spell_with_no_units_holds_the_queue_and_then_drains_it():
    run = play(
        """
        resources: {r: {}}
        tasks: {a: {service: s1, resource: r}}
        scenario:
          - {at: 1, path: S.resources.r.current_cap, value: 0}
          - {at: 9, path: S.resources.r.current_cap, value: 1}
        """,
        a=[1, 2, 3],
    )
    assert run.when("finished") == "a-1 at 10, a-2 at 11, a-3 at 12"


# Turning away, and giving up


def test_a_request_that_finds_the_queue_at_its_limit_balks_without_being_queued():
    text = "resources: {r: {queue_limit: 1}}\ntasks: {a: {service: s5, resource: r}}"
    run = play(text, a=[0, 1, 2, 6])
    assert run.story("a-3") == "a: 2 balked"
    assert run.values("balked") == [
        {"path_id": "S.service.s5", "status": "balked", "resource": "r"}
    ]
    assert [event["instance"] for event in run.having("finished")] == [0, 1, 3]


def test_with_no_room_to_queue_a_task_is_served_only_if_a_unit_is_free():
    text = "resources: {r: {queue_limit: 0}}\ntasks: {a: {service: s5, resource: r}}"
    run = play(text, a=[0, 1, 6])
    assert (run.when("started"), run.when("balked")) == ("a-1 at 0, a-3 at 6", "a-2 at 1")


def test_a_full_queue_after_a_wait_or_a_first_unit_ends_the_flow_and_frees_that_unit():
    run = play(
        """
        resources: {first: {}, r: {current_cap: 0, queue_limit: 0}}
        tasks:
          a: {service: s5, resource: r, wait: {timeout: 2}}
          b: {service: s5, resource: [first, r]}
        """,
        a=[0],
        b=[1],
    )
    assert run.story("a-1") == "a: 0 queued, 2 balked"
    assert run.story("b-1") == "b: 1 queued, 1 balked"
    assert run.stats["resources.first.in_use"] == 0


def test_a_balk_expression_turns_an_entity_away_and_on_balk_takes_it_elsewhere():
    run = play(
        """
        resources: {r: {}}
        tasks:
          a: {service: s5, resource: r, balk: users.r > 0, on_balk: other, next: never}
          other: {payload: {why: {expr: payload.status}}}
          never: {}
        """,
        a=[0, 1],
    )
    assert run.story("a-2") == "a: 1 balked; other: 1 finished"
    assert run.values("balked") == [{"path_id": "S.service.s5", "status": "balked"}]
    assert run.values(task="other") == [{"why": "balked"}]


def test_on_balk_also_follows_a_full_queue():
    text = """
        resources: {r: {queue_limit: 0}}
        tasks: {a: {service: s5, resource: r, on_balk: other}, other: {service: s1}}
        """
    assert play(text, a=[0, 1]).story("a-2") == "a: 1 balked; other: 1 started, 2 finished"


@pytest.mark.parametrize("patience", ["3", "3 s", "attr.time + 2", "{dist: constant, value: 3}"])
def test_an_entity_reneges_when_its_patience_runs_out(patience):
    text = f"""
        resources: {{r: {{}}}}
        tasks:
          a: {{service: s9, resource: r, patience: {patience}, on_renege: complain}}
          complain: {{}}
        """
    run = play(text, a=[0, 1])
    assert run.story("a-1") == "a: 0 queued, 0 started, 9 finished"
    assert run.story("a-2") == "a: 1 queued, 4 reneged; complain: 4 finished"


def test_patience_is_drawn_from_a_stream_of_its_own_and_follows_the_registry():
    run = play(
        """
        resources: {r: {current_cap: 0}}
        tasks: {a: {service: s1, resource: r, patience: {dist: exponential, rate: 2}}}
        scenario: [{at: 150, path: S.tasks.a.patience.rate, value: 1}]
        """,
        a=[0, 100, 200],
    )
    draw = stream("tasks.a.patience").exponential
    expected = [draw(0.5), 100 + draw(0.5), 200 + draw(1)]
    assert [each["sim_ts"] for each in run.having("reneged")] == pytest.approx(expected, abs=1e-3)


def test_no_patience_at_all_is_enough_when_nothing_is_in_the_way():
    text = """
        resources: {r: {queue: lifo}}
        containers: {tank: {level: 9}}
        tasks: {a: {service: s5, resource: r, get: {container: tank}, patience: 0}}
        """
    run = play(text, a=[0, 1])
    assert (run.when("finished"), run.when("reneged")) == ("a-1 at 5", "a-2 at 1")


def test_one_allowance_covers_the_wait_the_units_and_the_get():
    run = play(
        """
        resources: {r: {}}
        stores: {empty: {}}
        tasks:
          a: {service: s4, resource: r}
          b: {service: s1, wait: {timeout: 2}, resource: r, get: {store: empty}, patience: 7}
        """,
        a=[0, 5],
        b=[0],
    )
    assert run.story("b-1") == "b: 0 queued, 7 reneged"
    assert run.story("a-2") == "a: 5 queued, 7 started, 11 finished"


def test_service_does_not_use_up_patience_but_queueing_again_does():
    run = play(
        """
        resources: {r: {queue: priority, preempt: true}}
        tasks:
          urgent: {service: s3, resource: r, priority: 0}
          a: {service: s50, resource: r, priority: 1, patience: 5}
        """,
        urgent=[0, 20],
        a=[0],
    )
    assert run.story("a-1") == "a: 0 queued, 3 started, 20 preempted, 22 reneged"


@pytest.mark.parametrize("queue", ["fifo", "lifo", "priority"])
@pytest.mark.parametrize("times", [[0, 0, 0, 9], [0, 2, 3, 9]])
def test_no_unit_leaks_when_patience_ends_at_the_instant_of_a_grant(queue, times):
    text = f"""
        resources: {{r: {{queue: {queue}}}}}
        tasks: {{a: {{service: s3, resource: r, patience: {3 - times[1]}}}}}
        """
    run = play(text, a=times)
    assert len(run.having("finished")) + len(run.having("reneged")) == 4
    assert run.story("a-4") == "a: 9 queued, 9 started, 12 finished"
    assert run.stats["resources.r.in_use"] == run.stats["flows.a.in_system"] == 0


# Several units, and kept ones


def test_earlier_units_are_held_while_later_ones_are_awaited():
    run = play(
        """
        resources: {room: {}, doctor: {}}
        tasks:
          a: {service: s5, resource: doctor}
          b: {service: s2, resource: [room, doctor]}
          c: {service: s1, resource: room}
        """,
        a=[0],
        b=[1],
        c=[2],
    )
    assert run.when("started") == "a-1 at 0, b-1 at 5, c-1 at 7"


def test_a_kept_unit_goes_back_when_the_next_task_starts():
    run = play(
        """
        resources: {theatre: {}, bed: {}}
        tasks:
          a: {service: s1, resource: theatre, keep: [theatre], next: recover}
          recover: {service: s10, resource: bed}
        """,
        a=[0, 0, 0],
    )
    assert run.when("started", "a") == "a-1 at 0, a-2 at 1, a-3 at 11"


@pytest.mark.parametrize(
    ("ending", "follower", "freed"),
    [
        ("", "{}", 1),
        ("next: b", "{}", 1),
        ("next: {when: [{condition: 'False', task: b}]}", "{}", 1),
        ("fail: 'True'", "{}", 1),
        ("fail: 'True', on_fail: b", "{wait: {timeout: 2}}", 3),
        ("next: b", "{service: s1, resource: shut, balk: 'True'}", 1),
        ("next: b", "{service: s1, resource: shut, patience: 3}", 4),
        ("next: b", "{wait: {task: broken}}", 1),
        ("next: b", "{wait: {timeout: 99}, on_interrupt: abandon}", 6),
        ("next: b", "{wait: {timeout: 99}}", 6),
    ],
)
def test_a_kept_unit_goes_back_however_the_flow_ends(ending, follower, freed):
    text = f"""
        resources: {{r: {{}}, shut: {{current_cap: 0}}}}
        tasks:
          a: {{service: s1, resource: r, keep: r, {ending}}}
          b: {follower}
          broken: {{fail: 'True'}}
          later: {{service: s1, resource: r}}
        scenario: [{{at: 6, interrupt: {{task: b}}}}]
        """
    run = play(text, a=[0], later=[0.5])
    assert run.when("started", "later") == f"later-1 at {freed}"
    assert run.stats["resources.r.in_use"] == 0


def test_a_next_task_that_lists_the_kept_resource_uses_the_unit_that_it_holds():
    run = play(
        """
        resources: {r: {queue_limit: 1}}
        tasks:
          a: {service: s1, resource: r, keep: r, next: b}
          b: {service: s2, resource: r}
        """,
        a=[0, 0],
    )
    assert run.when("finished", "b") == "a-1 at 3, a-2 at 6"


# Preemption


def preempted(policy, capacity=1, manners="", **arrivals):
    text = f"""
        resources: {{r: {{queue: priority, preempt: true, current_cap: {capacity}}}}}
        services: {{work: {{dist: constant, value: 10}}}}
        tasks:
          a: {{service: work, resource: r, priority: attr.rank, {policy}}}
          urgent: {{service: s3, resource: r, priority: 0, {manners}}}
          tidy: {{payload: {{by: {{expr: payload.preempted_by}}}}}}
        scenario: [{{at: 2, path: S.service.work.value, value: 20}}]
        """
    return play(text, **{"a": [{"time": 1, "rank": 1}], "urgent": [5]} | arrivals)


@pytest.mark.parametrize(
    ("policy", "rest"),
    [
        ("", ", 8 resumed, 14 finished"),
        ("on_interrupt: restart", ", 8 resumed, 28 finished"),
        ("on_interrupt: abandon", ""),
        ("on_interrupt: abandon, on_interrupt_next: tidy", "; tidy: 5 finished"),
    ],
)
def test_what_a_preempted_instance_does(policy, rest):
    run = preempted(policy)
    assert run.story("a-1") == f"a: 1 queued, 1 started, 5 preempted{rest}"
    assert list(run.values("preempted")[0].items()) == [
        ("path_id", "S.service.work"),
        ("status", "preempted"),
        ("resource", "r"),
        ("preempted_by", "urgent-1"),
        ("usage_since", 1),
    ]
    assert run.values(task="tidy") == [{"by": "urgent-1"}] * ("tidy" in policy)


def test_the_holder_with_the_highest_value_goes_and_of_equals_the_latest():
    holders = [{"time": 1, "rank": rank} for rank in (2, 2, 1)]
    run = preempted("", 3, a=holders, urgent=[5, 6, 7])
    assert run.when("preempted") == "a-2 at 5, a-1 at 6, a-3 at 7"


def test_an_equal_priority_or_a_task_with_preempt_false_displaces_nobody():
    assert preempted("", a=[{"time": 1, "rank": 0}]).when("started", "urgent") == "urgent-1 at 11"
    assert preempted("", manners="preempt: false").when("started", "urgent") == "urgent-1 at 11"


def test_a_preempted_job_queues_anew_behind_its_equals():
    run = preempted("", a=[{"time": 1, "rank": 1}, {"time": 1.5, "rank": 1}])
    assert run.when("finished", "a") == "a-2 at 28, a-1 at 34"


def test_nobody_is_displaced_while_use_exceeds_capacity():
    run = play(
        """
        resources: {r: {queue: priority, preempt: true, current_cap: 2}}
        tasks:
          a: {service: s10, resource: r, priority: 1}
          urgent: {service: s1, resource: r, priority: 0}
        scenario: [{at: 4, path: S.resources.r.current_cap, value: 1}]
        """,
        a=[0, 3],
        urgent=[5],
    )
    assert run.when("preempted") == "a-2 at 10"


def test_a_preempted_instance_gives_back_all_its_units_but_not_what_it_got():
    run = play(
        """
        resources: {x: {queue: priority}, y: {queue: priority, preempt: true}}
        containers: {tank: {level: 5}}
        tasks:
          a: {service: s10, resource: [x, y], priority: 1, get: {container: tank, amount: 2}}
          urgent: {service: s3, resource: y}
          other: {service: s1, resource: x}
        """,
        a=[0],
        other=[1],
        urgent=[4],
    )
    assert run.when("started", "other") == "other-1 at 4"
    assert run.story("a-1") == "a: 0 queued, 0 started, 4 preempted, 7 resumed, 13 finished"
    assert run.stats["containers.tank.level"] == 3


# Breakdowns


@pytest.mark.parametrize(
    ("work", "story"),
    [
        ("interrupt", "a: 1 queued, 1 started, 7 interrupted, 10 resumed, 12 finished"),
        ("finish", "a: 1 queued, 1 started, 9 finished"),
    ],
)
def test_a_breakdown_takes_all_units_out(work, story):
    text = f"""
        resources: {{r: {{current_cap: 2, breakdown: {breaks(7, 3, work)}}}}}
        tasks: {{a: {{service: s8, resource: r}}}}
        stats: {{level: basic, interval: 8}}
        run: {{until: 16}}
        """
    run = play(text, a=[1, 8.5])
    assert run.story("a-1") == story
    assert run.story("a-2") == "a: 8.5 queued, 10 started"
    assert run.story("r") == "None: 7 down, 10 repaired"
    assert run.values("down") == [{"status": "down", "reason": "failure"}]
    assert run.having("down")[0]["instance"] is None
    assert run.readings("S.stats.resources.r.capacity") == [(8, 0), (16, 2)]
    assert run.readings("S.stats.resources.r.down") == [(8, 1), (16, 0)]
    assert run.readings("S.stats.resources.r.downtime") == [(8, 1), (16, 3)]
    if work == "interrupt":
        down, interrupted = (event["value"] for event in run.events if event["sim_ts"] == 7)
        assert (down["status"], interrupted["cause"]) == ("down", "breakdown")


def test_the_failure_clock_runs_while_idle_on_its_own_streams():
    run = play(
        """
        resources:
          r:
            breakdown:
              time_to_failure: {dist: uniform, low: 5, high: 9}
              repair: {dist: uniform, low: 1, high: 2}
        run: {until: 100}
        """
    )
    up, down = stream("breakdown.r.time_to_failure"), stream("breakdown.r.repair")
    time = 0
    for index, event in enumerate(run.events):
        time += down.uniform(1, 2) if index % 2 else up.uniform(5, 9)
        assert event["sim_ts"] == pytest.approx(time, abs=1e-3)
    assert len(run.events) > 15


@pytest.mark.parametrize("queue", ["fifo", "lifo", "priority"])
def test_a_job_stopped_by_a_breakdown_keeps_its_place_and_never_balks(queue):
    text = f"""
        resources: {{r: {{queue: {queue}, queue_limit: 2, breakdown: {breaks(20, 5)}}}}}
        tasks: {{a: {{service: s4, resource: r}}}}
        """
    run = play(text, a=[18, 19, 19.5])
    assert run.story("a-1") == "a: 18 queued, 18 started, 20 interrupted, 25 resumed, 27 finished"
    assert len(run.having("finished")) == 3


def test_a_capacity_change_during_a_repair_holds_after_it():
    text = f"""
        resources: {{r: {{max_cap: 2, breakdown: {breaks(20, 5)}}}}}
        tasks: {{a: {{service: s4, resource: r}}}}
        scenario: [{{at: 22, path: S.resources.r.current_cap, value: 2}}]
        """
    assert play(text, a=[21, 21]).when("started") == "a-1 at 25, a-2 at 25"
