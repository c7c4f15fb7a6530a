"""Stores and containers, as tasks use them."""

import pytest
from core.scenes import play
from desflow import SimulationError


def amounts(*pairs):
    return [{"time": time, "n": amount} for time, amount in pairs]


TANK = """
    containers: {tank: {current_cap: 10, max_cap: 30, level: 4}}
    tasks:
      take: {get: {container: tank, amount: attr.n}, patience: 20}
      fill: {put: {container: tank, amount: attr.n}, on_interrupt: abandon}
    """


def test_a_get_that_does_not_fit_blocks_those_behind_it():
    run = play(TANK, take=amounts((0, 6), (1, 1)), fill=amounts((2, 1), (3, 2)))
    assert run.when("finished", "take") == "take-1 at 3, take-2 at 3"
    assert run.stats["containers.tank.level"] == 0


def test_a_put_that_does_not_fit_blocks_those_behind_it():
    run = play(TANK, fill=amounts((0, 7), (1, 1)), take=amounts((2, 1), (3, 1)))
    assert run.when("finished", "fill") == "fill-1 at 2, fill-2 at 3"


def test_when_a_waiting_get_leaves_those_behind_it_are_served():
    run = play(TANK, take=amounts((0, 6), (1, 1)))
    assert (run.when("reneged"), run.when("finished")) == ("take-1 at 20", "take-2 at 20")


def test_when_a_waiting_put_leaves_those_behind_it_are_served():
    step = "scenario: [{at: 5, interrupt: {task: fill, where: attr.n > 1}}]"
    run = play(TANK + step, fill=amounts((0, 7), (1, 1)))
    assert run.when("finished") == "fill-2 at 5"
    assert run.stats["containers.tank.level"] == 5


def test_amounts_keep_their_fractions():
    step = "scenario: [{at: 1, path: S.containers.tank.current_cap, value: 10.75}]"
    run = play(TANK + step, take=amounts((0, 0.25)), fill=amounts((0, 7)))
    assert run.when("finished", "fill") == "fill-1 at 1"
    assert run.app.env.registry.get("S.containers.tank.level").value == 10.75


def test_tenths_that_add_up_to_the_level_all_fit():
    run = play(
        """
        containers: {from: {level: 0.3}, to: {current_cap: 0.3}}
        tasks: {a: {get: {container: from, amount: 0.1}, put: {container: to, amount: 0.1}}}
        """,
        a=[0, 1, 2, 3],
    )
    assert run.when("finished") == "a-1 at 0, a-2 at 1, a-3 at 2"
    assert (run.stats["containers.from.level"], run.stats["containers.to.level"]) == (0, 0.3)


def test_writing_the_level_sets_it_and_serves_waiters():
    step = "scenario: [{at: 5, path: S.containers.tank.level, value: 8.5}]"
    run = play(TANK + step, take=amounts((0, 6)))
    assert run.when("finished") == "take-1 at 5"
    assert run.app.env.registry.get("S.containers.tank.level").value == 2.5


def test_a_container_keeps_its_excess_when_it_shrinks():
    step = "scenario: [{at: 1, path: S.containers.tank.current_cap, value: 2}]"
    run = play(TANK + step, fill=amounts((2, 1)), take=amounts((3, 2), (4, 1)))
    assert run.when("finished") == "take-1 at 3, take-2 at 4, fill-1 at 4"


@pytest.mark.parametrize("amount", [0, -1, "many"])
def test_an_amount_must_be_a_number_above_zero(amount):
    with pytest.raises(SimulationError, match=r"tasks\.take\.get\.amount.*take-1"):
        play(TANK, take=amounts((0, amount)))


def test_the_default_amount_is_one_and_the_default_capacity_unlimited():
    text = "containers: {c: {}}\ntasks: {a: {put: {container: c}}}"
    stats = play(text, a=[0, 1, 2]).stats
    assert (stats["containers.c.level"], stats["containers.c.capacity"]) == (3, None)


def test_a_store_gives_its_starting_items_and_then_payloads_oldest_first():
    run = play(
        """
        stores: {shelf: {items: [old]}}
        tasks:
          make: {put: {store: shelf}, payload: {kind: new}, id_field: n}
          use: {get: {store: shelf}, item_field: used}
        """,
        make=[0, 1],
        use=[2, 2, 2, 2],
    )
    new = [{"kind": "new", "n": n} for n in (0, 1)]
    assert [value["used"] for value in run.values(task="use")] == ["old", *new]
    assert run.stats["stores.shelf.getters_waiting"] == 1


def test_a_priority_store_gives_the_lowest_value_and_then_the_oldest():
    run = play(
        """
        stores: {shelf: {priority: true, items: [[2, {n: first}]]}}
        tasks:
          make: {put: {store: shelf, priority: attr.n}, attributes: [n, time]}
          plain: {put: {store: shelf}, payload: {n: zero}}
          use: {get: {store: shelf}, item_field: used}
        """,
        make=amounts((0, 2), (1, 1), (2, 1)),
        plain=[3],
        use=[5] * 5,
    )
    used = [tuple(value["used"].values()) for value in run.values(task="use")]
    assert used == [("zero",), (1, 1), (1, 2), ("first",), (2, 0)]


@pytest.mark.parametrize(
    "test", ["item.n == attr.n", "attr.n == item.n and item.time >= 0", "not item.n != attr.n"]
)
def test_a_filter_takes_the_oldest_match_and_blocks_no_later_get(test):
    text = f"""
        stores: {{shelf: {{}}}}
        tasks:
          make: {{put: {{store: shelf}}, attributes: [n, time]}}
          use: {{get: {{store: shelf, filter: {test}}}, item_field: used}}
        """
    run = play(
        text,
        make=amounts((0, 1), (1, 2), (2, 2), (7, 3), (8, 3)),
        use=amounts((3, 3), (4, 2), (5, 3), (6, 1)),
    )
    assert run.when("finished", "use") == "use-2 at 4, use-4 at 6, use-1 at 7, use-3 at 8"
    assert [value["used"]["time"] for value in run.values(task="use")] == [1, 0, 7, 8]


def test_a_blocked_put_holds_the_unit_and_outlasts_patience():
    run = play(
        """
        resources: {r: {}}
        stores: {shelf: {current_cap: 1, items: [old]}}
        tasks:
          make: {service: s1, resource: r, put: {store: shelf}, patience: 2}
          other: {service: s1, resource: r}
          use: {get: {store: shelf}}
        """,
        make=[0],
        other=[0.5],
        use=[9],
    )
    assert run.story("make-1") == "make: 0 queued, 0 started, 9 finished"
    assert run.when("started", "other") == "other-1 at 9"
    assert run.stats["tasks.make.service_max"] == 9


def test_a_store_follows_its_capacity_from_zero_and_keeps_its_excess():
    run = play(
        """
        stores: {shelf: {current_cap: 0, max_cap: 2}}
        tasks: {make: {put: {store: shelf}}, use: {get: {store: shelf}}}
        scenario:
          - {at: 2, path: S.stores.shelf.current_cap, value: 5}
          - {at: 3, path: S.stores.shelf.current_cap, value: 1}
        """,
        make=[0, 0, 0],
        use=[4, 5],
    )
    assert run.when("finished", "make") == "make-1 at 2, make-2 at 2, make-3 at 5"


def test_a_task_that_fails_does_not_put():
    text = "stores: {shelf: {}}\ntasks: {a: {put: {store: shelf}, fail: attr.time == 1}}"
    run = play(text, a=[0, 1])
    assert (run.when("failed"), run.stats["stores.shelf.level"]) == ("a-2 at 1", 1)


def test_an_interrupted_put_is_made_once_and_the_work_is_not_redone():
    run = play(
        """
        stores: {shelf: {current_cap: 1, items: [old]}}
        tasks: {make: {service: s2, put: {store: shelf}}, use: {get: {store: shelf}}}
        scenario: [{at: 5, interrupt: {task: make}}]
        """,
        make=[0],
        use=[6, 7, 8],
    )
    assert run.story("make-1") == "make: 0 started, 5 interrupted, 5 resumed, 6 finished"
    assert run.when("finished", "use") == "use-1 at 6, use-2 at 7"
