"""How a run ends: `until`, `stop`, `drain`, and the limits."""

import pytest
from core.scenes import Run, play, scene
from desflow import SimulationError

STEADY = """
    signals: [bell]
    resources: {r: {}}
    containers: {done: {}}
    arrivals: {cars: {dist: constant, value: 2, spawn: a}}
    tasks: {a: {service: s3, resource: r, put: {container: done}, signal: bell}}
    """


def test_nothing_that_is_due_at_exactly_until_happens():
    run = play(STEADY + "run: {until: 8}")
    assert (run.when("finished"), run.events[-1]["sim_ts"]) == ("cars-1 at 5", 6)
    assert run.app.env.now == 8


def test_without_until_a_run_with_a_sink_ends_when_nothing_is_left():
    run = play("tasks: {a: {service: s3}}\nstats: {level: basic, interval: 2}", a=[0, 4])
    assert run.app.env.now == 7
    assert run.readings("S.stats.tasks.a.finished") == [(4, 1), (6, 1), (7, 2)]


@pytest.mark.parametrize(
    ("stop", "end"),
    [
        ("{signal: bell}", 5),
        ("{condition: level.done >= 2}", 8),
        ("{condition: queue.r >= 2}", 10),
        ("{condition: t >= 6.5}", 6.5),
        ("{condition: 'True'}", 0),
        ("{condition: 'False'}", 99),
    ],
)
def test_a_stop_ends_the_run_earlier(stop, end):
    run = play(STEADY + f"run: {{until: 99, stop: {stop}}}")
    assert run.app.env.now == end


@pytest.mark.parametrize("stop", ["{signal: bell}", "{condition: level.done >= 1}"])
def test_a_stop_comes_after_the_success_that_causes_it_and_before_the_next_job_starts(stop):
    run = play(STEADY + f"run: {{stop: {stop}}}")
    assert (run.when("started"), run.when("finished")) == ("cars-1 at 2", "cars-1 at 5")


@pytest.mark.parametrize(("drain", "end", "finished"), [("true", 11, 3), ("{limit: 2}", 10, 2)])
def test_a_drain_stops_arrivals_and_lets_entities_leave(drain, end, finished):
    run = play(STEADY + f"run: {{until: 8, drain: {drain}}}")
    assert (run.app.env.now, len(run.having("finished"))) == (end, finished)
    assert len(run.having("queued")) == 3


def test_a_drain_of_an_empty_model_ends_at_until():
    assert play("tasks: {a: {}}\nrun: {until: 5, drain: true}", a=[1, 9]).app.env.now == 5


def test_steps_breakdowns_and_statistics_go_on_during_a_drain_but_do_not_prolong_it():
    run = play(
        """
        resources:
          r:
            current_cap: 0
            max_cap: 1
            breakdown:
              time_to_failure: {dist: constant, value: 12}
              repair: {dist: constant, value: 2}
        tasks: {a: {service: s5, resource: r}}
        scenario:
          - {at: 10, path: S.resources.r.current_cap, value: 1}
          - {at: 99, path: S.resources.r.current_cap, value: 0}
        stats: {level: minimal, interval: 13}
        run: {until: 2, drain: true}
        """,
        a=[0],
    )
    assert (run.when("finished"), run.app.env.now) == ("a-1 at 17", 17)
    assert run.readings("S.stats.resources.r.down") == [(13, 1), (17, 0)]


def test_a_drain_waits_for_delayed_spawns_and_child_flows():
    text = """
        tasks:
          a: {spawn: {task: b, after: 20}}
          b: {wait: {any: {x: {task: c}, y: {timeout: 1}}}}
          c: {service: s9}
        run: {until: 5, drain: true}
        """
    assert play(text, a=[1]).when("finished") == "a-1 at 1, b-1 at 22, b-1 at 30"


def test_a_drain_ends_and_names_the_entities_that_can_never_finish(caplog):
    run = play(
        """
        signals: [bell]
        resources:
          shut:
            current_cap: 0
            breakdown:
              time_to_failure: {dist: constant, value: 7}
              repair: {dist: constant, value: 1}
              work: finish
        tasks: {a: {wait: {signal: bell}}, b: {service: s1, resource: shut}}
        stats: basic
        run: {until: 5, drain: true}
        """,
        a=[1],
        b=[2],
    )
    assert run.app.env.now == 5
    assert "a-1 (awaiting signal.bell in 'a')" in caplog.text
    assert "b-1 (awaiting resource.shut" in caplog.text


OVERLOADED = """
    simulation: {sim_id: S, factor: 0, random_seed: 1, max_entities: 20000}
    signals: [bell]
    resources: {till: {current_cap: 0}}
    stores: {shelf: {current_cap: 0}}
    arrivals: {cars: {dist: constant, value: 1, spawn: a}}
    """


@pytest.mark.parametrize(
    ("task", "queue"),
    [
        ("{service: s1, resource: till}", "for the resource 'till'"),
        ("{get: {store: shelf}}", "to get from 'shelf'"),
        ("{put: {store: shelf}}", "to put in 'shelf'"),
        ("{wait: {signal: bell}}", "at the wait of the task 'a'"),
    ],
)
def test_a_growing_queue_is_named_once_before_the_entity_limit_ends_the_run(caplog, task, queue):
    app = scene(OVERLOADED + f"tasks: {{a: {task}}}")
    with pytest.raises(SimulationError, match=f"more than 20000 entities.*{queue}.*max_entities"):
        app.run()
    (warning,) = caplog.messages
    assert f"The queue {queue} has grown" in warning


def test_entities_that_pile_up_in_service_are_found_too():
    with pytest.raises(SimulationError, match=r"more than 20000 entities.*the task 'a'"):
        scene(OVERLOADED + "tasks: {a: {service: s99999999}}").run()


def test_a_stable_model_gets_no_warning(caplog):
    scene(OVERLOADED + "tasks: {a: {service: s1, resource: till, patience: 50}}").run(30000)
    assert caplog.messages == []


@pytest.mark.parametrize(
    "task",
    [
        "{next: a}",
        "{set: {x: 1}, next: a}",
        "{spawn: a}",
        "{wait: {timeout: 0}, next: a}",
        "{wait: {task: a}}",
        "{fail: 'True', on_fail: a}",
        "{get: {container: c}, put: {container: c}, next: a}",
    ],
)
def test_a_loop_that_takes_no_time_is_stopped_and_its_task_named(task):
    text = f"""
        simulation: {{sim_id: S, factor: 0, random_seed: 1, max_steps: 500}}
        containers: {{c: {{level: 1}}}}
        tasks: {{a: {task}, enter: {{next: a}}}}
        """
    with pytest.raises(SimulationError, match=r"the task 'a' .*no time.*max_steps"):
        Run(scene(text, enter=[3]))


def test_a_process_that_never_lets_time_pass_is_named():
    def spin(context):
        while True:
            yield context.env.timeout(0)

    app = scene("simulation: {sim_id: S, factor: 0, random_seed: 1, max_steps: 500}")
    with pytest.raises(SimulationError, match="process 'spin'"):
        app.add_process(spin).run()
