"""Watching and steering a run from another thread."""

from itertools import cycle

import pytest
from services.dashboard import RATE, SHOP, TILLS, running
from services.server import wait_until
from support import Collector, collect, load


def settle(control):
    """Wait until the run has taken all that was sent to it."""
    for _ in range(2):
        control.ask(int).result(60)


def test_pause_resume_and_speed_change_no_record(tmp_path):
    model = SHOP.replace("factor: 0.02", "factor: 0.02, logical_start_time: 2026-01-05T08:00:00")
    model = model.replace("rate: 0.1", "rate: 0.45") + "    stats: {level: all, interval: 50}\n"
    expected = collect(load(tmp_path, model), 3000, paced=False).records
    sink = Collector()
    app = load(tmp_path, model).add_egress(sink).start(3000)
    control, factors = app.control, cycle([0.001, 0.01, 0.0005, 1])
    with running(app) as run:
        for _ in range(12):
            control.set_factor(next(factors))
            control.pause()
            settle(control)
            reached = control.now()
            control.resume()
            wait_until(lambda: control.now() > reached, "the clock")  # noqa: B023
        control.set_factor(0)
        run.result(60)
    numbered = [[r for r in each if r["seq"] is not None] for each in (sink.records, expected)]
    assert numbered[0] == numbered[1]
    assert len(numbered[0]) > 5000


def test_a_paused_run_stands_still_and_takes_changes(tmp_path):
    app = load(tmp_path, SHOP).start()
    control = app.control
    with running(app):
        wait_until(lambda: control.now() > 1, "the clock")
        control.pause()
        settle(control)
        before = control.progress()
        assert control.set(TILLS, "3") == 3
        wait_until(lambda: control.parameters()[TILLS] == 3, "the change")
        after = control.progress()
        assert (after.paused, after.lag) == (True, 0)
        assert after.now == pytest.approx(before.now)


def test_the_clock_moves_between_events(tmp_path):
    app = load(tmp_path, "simulation: {sim_id: Idle, factor: 0.1}").start("1d")
    with running(app):
        wait_until(lambda: app.control.now() > 0.5, "the clock")
        assert app.env.now == 0
        assert 0 < app.control.progress().share < 0.1


@pytest.mark.parametrize(
    ("path", "value", "error", "words"),
    [
        (RATE, -1, ValueError, "rate"),
        (TILLS, "many", ValueError, "expected a number"),
        (RATE + "s", 1, KeyError, f"did you mean '{RATE}'"),
        ("Shop.variables.banner", {1}, ValueError, "cannot be written as JSON"),
    ],
)
def test_a_bad_change_is_refused_at_once(tmp_path, path, value, error, words):
    app = load(tmp_path, SHOP).start(10, paced=False)
    before = app.control.parameters()
    with pytest.raises(error, match=words):
        app.control.set(path, value)
    app.finish()
    assert app.control.parameters() == before


def test_a_question_that_raises_leaves_the_run_going(tmp_path):
    app = load(tmp_path, SHOP).start()
    with running(app):
        with pytest.raises(ZeroDivisionError):
            app.control.ask(lambda: 1 / 0).result(60)
        assert app.control.ask(lambda: app.get_resource("tills").capacity).result(60) == 1
