"""What an expression may say, and what happens when one cannot be evaluated."""

import pytest
from core.scenes import play, refusal
from desflow import SimulationError

WORLD = """
    signals: [bell]
    variables: {limit: 4, table: {x: 9}}
    resources: {r: {}}
    containers: {tank: {level: 2.5}}
    stores: {shelf: {items: [{size: S}, {size: L}, {size: L}]}, tags: {items: [red, 7]}}
    """


@pytest.mark.parametrize(
    "expression",
    [
        "1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 10 - 2 - 3 == 5 and 10 - (2 - 3) == 11",
        "7 / 2 == 3.5 and 7 // 2 == 3 and -7 % 3 == 2 and +1 == - -1 and 2 * 3 - 1 == 5",
        "1 < 2 <= 2 != 3 and not 1 < 3 < 2",
        "(False or 5) == 5 and (True if t == 3 else 1 / 0)",
        "True or attr.missing",
        "attr.size == 'L' and 'S' != attr.size and attr['size'] == \"L\"",
        "payload.n == 5 and payload.inner.deep == 6",
        "level.tank == 2.5 and level.shelf == 3 and getters.tank + putters.shelf == 0",
        "users.r == 0 and queue.r == 0",
        "count(shelf) == 3 and count(shelf, item.size == attr.size) == 2",
        "'red' in items(tags) and 8 not in items(tags) and attr.size in items(shelf, item.size)",
        "registry['S.variables.limit'] == 4 and registry['S.variables.table'].x == 9",
        "signal.bell.count == 1 and signal.bell.ok and signal.bell.value.n == 5",
        "process.name == 'a' and process.instance == 0",
        "attr.size != '); raise SystemExit #'",
    ],
)
def test_an_expression_means_what_it_does_in_python(expression):
    text = f"""{WORLD}
    tasks:
      a:
        payload: {{n: 5, inner: {{deep: 6}}}}
        signal: bell
        next:
          when:
            - task: held
              condition: >
                {expression}
      held: {{}}
    """
    assert play(text, a=[{"time": 3, "size": "L"}]).when("finished", "held") == "a-1 at 3"


def test_payload_is_the_tasks_own_in_fail_and_next_and_the_previous_one_elsewhere():
    run = play(
        """
        containers: {tank: {}}
        stores: {shelf: {items: [{n: 30}]}}
        tasks:
          a: {payload: {n: 1}, next: b}
          b:
            payload: {n: 2}
            get: {store: shelf, filter: item.n > payload.n}
            put: {container: tank, amount: payload.n + item.n}
            fail: payload.n != 2 or item.n != 30
            next: {when: [{condition: payload.n == 2 and item.n == 30, task: c}]}
          c: {}
        """,
        a=[0],
    )
    assert (run.when("finished", "c"), run.stats["containers.tank.level"]) == ("a-1 at 0", 31)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("2 ** 3", "not allowed"),
        ("None", "not allowed"),
        ("true", "True"),
        ("[1, 2]", "not allowed"),
        ("1 in [1, 2]", "items(store)"),
        ("'a' in attr.x", "items(store)"),
        ("items(shelf)", "not allowed"),
        ("'text'", "may only be compared"),
        ("attr.x < 'a'", "may only be compared"),
        ("'a' * 9 == attr.x", "may only be compared"),
        ("attr.x is 1", "not allowed"),
        ("1 << 2", "not allowed"),
        ("len(attr.x)", "not allowed"),
        ("__import__('os')", "not allowed"),
        ("attr.x.upper()", "not allowed"),
        ("(lambda: 1)", "not allowed"),
        ("f'{t}' == 'a'", "not allowed"),
        ("attr.x = 1", "compare with =="),
        ("1 +", "cannot read"),
        ("attr", "not something that `attr` has"),
        ("atr.x", "did you mean 'attr'"),
        ("level.tnak", "did you mean 'tank'"),
        ("users.tank", "not in `resources`"),
        ("count(tank)", "not in `stores`"),
        ("signal.horn.count", "not in `signals`"),
        ("process.age", "not something that `process` has"),
        ("registry['S.variables.limits']", "did you mean 'S.variables.limit'"),
        ("wait.x.done", "no branch 'x'"),
        ("item.size == 1", "needs a `get` from a store"),
        pytest.param("(" * 300 + "1" + ")" * 300, "", id="deep"),
        pytest.param("1+" * 6000 + "1", "at most", id="long"),
    ],
)
def test_what_is_not_on_the_allowed_list_is_refused_at_load(expression, words):
    message = refusal(f"{WORLD}tasks:\n      a:\n        fail: >\n          {expression}")
    assert "model.yaml:8: tasks.a.fail" in message
    assert words in message


@pytest.mark.parametrize(
    "text",
    [
        *[f"run: {{stop: {{condition: {name}.x}}}}" for name in ("payload", "attr", "item")],
        "run: {stop: {condition: wait.x.done}}",
        "tasks: {a: {service: s1, resource: r, wait: {timeout: 1}, balk: wait.timeout.done}}",
        "tasks: {a: {wait: {timeout: 1}, patience: wait.timeout.value}}",
        "tasks: {a: {wait: {condition: wait.condition.done}}}",
    ],
)
def test_a_name_cannot_be_read_before_it_has_a_value(text):
    assert "cannot be read here" in refusal(WORLD + text)


@pytest.mark.parametrize(
    ("keys", "place", "why"),
    [
        ("fail: attr.weight > 1", "fail", "no field 'weight'"),
        ("fail: 1 / (t - 3) > 9", "fail", "division by zero"),
        ("fail: attr.size > 1", "fail", "not supported between"),
        ("balk: payload.n", "balk", "has no value here"),
        ("priority: attr.size", "priority", "expected a number, got 'L'"),
        ("patience: attr.size", "patience", "expected a number, got 'L'"),
        ("wait: {condition: attr.weight}", "wait.condition", "no field 'weight'"),
        ("get: {store: shelf, filter: item.n == 1}", "get.filter", "no field 'n'"),
        ("get: {store: shelf, filter: item.size == attr.n}", "get.filter", "no field 'n'"),
        ("next: {when: [{condition: payload.n, task: a}]}", "next.when", "no field 'n'"),
        ("set: {x: {expr: attr.weight}}", "set.x", "no field 'weight'"),
    ],
)
def test_an_error_at_run_time_names_the_task_the_entity_and_the_line(keys, place, why):
    text = f"""
        resources: {{r: {{queue: priority}}}}
        stores: {{shelf: {{items: [{{size: L}}]}}}}
        tasks:
          a:
            service: s1
            resource: r
            {keys}
        """
    with pytest.raises(SimulationError) as caught:
        play(text, a=[{"time": 2, "size": "L"}])
    for words in (f"model.yaml:7: tasks.a.{place}", "for a-1", why):
        assert words in str(caught.value)
