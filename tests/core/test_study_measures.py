"""The managers' measures, on models small enough to work out by hand."""

import pytest
from desflow import DesflowError, ModelError, SimulationContext, SimulationError
from desflow.study import replicate
from support import load


def desk(times, *, kinds="a" * 9, warmup=0, resource=(), **task):
    """One desk that takes 100 s over each caller, from ten to nine."""
    app = SimulationContext("D", 0, 1, "2027-03-01T08:50:00", warmup=warmup)
    app.add_resource("desk", **dict(resource)).add_service("talk", "constant", value=100)
    rows = [{"time": time, "kind": kind} for time, kind in zip(times, kinds, strict=False)]
    app.add_arrival_replay("calls", rows, spawn="answer")
    return app.add_task("answer", service="talk", resource="desk", **task)


def means(app, until=None, **measure):
    found = replicate(app.with_measures(m=measure), 2, until=until, measures="m")
    return {name[len("measures.m.") :]: round(each.mean, 6) for name, each in found.items()}


def test_service_level_counts_those_who_gave_up_against_it():
    # Waits: 0, exactly 20, gave up, 0.
    app = desk([0, 80, 90, 700], kinds="aabb", patience=50)
    assert means(app, service_level="answer", within=20, by=["hour", "kind"]) == {
        "": 0.75,
        "hour=08": 0.666667,
        "hour=09": 1,
        "kind=a": 1,
        "kind=b": 0.5,
    }


@pytest.mark.parametrize("task", [{}, {"patience": "1d"}])
def test_those_still_waiting_at_the_end_count_against_it(task):
    assert means(desk([0, 1, 2, 3], **task), 50, service_level="answer", within=20) == {"": 0.25}


def test_abandonment_counts_balks_and_reneges_by_the_hour_of_arrival():
    app = desk([550, 590, 595, 900], patience=30, resource={"queue_limit": 1})
    assert means(app, abandonment="answer", by="hour") == {
        "": 0.5,
        "hour=08": 0.666667,
        "hour=09": 0,
    }


def test_time_in_system_is_of_those_who_finish():
    app = desk([0, 60, 61], kinds="abc", patience=50)
    assert means(app, time_in_system="calls", by="kind") == {"": 120, "kind=a": 100, "kind=b": 140}


@pytest.mark.parametrize("task", [{}, {"patience": "1d"}])
def test_those_still_inside_can_raise_time_in_system_and_never_lower_it(task):
    assert means(desk([0, 0, 0, 185], **task), 190, time_in_system="calls") == {"": 160}


def test_the_warm_up_leaves_out_those_who_came_during_it():
    def app():
        return desk([0, 10, 500], warmup=50)

    assert means(app(), 1850, service_level="answer", within=5) == {"": 1}
    assert means(app(), 1850, time_in_system="calls") == {"": 100}
    assert means(app(), 1850, staff_hours="desk") == {"": 0.5}


def test_staff_hours_follow_the_roster_and_by_attribute_the_work():
    shifts = {"a": {"hours": "08:00-09:30", "cap": 2}, "b": {"hours": "09:00-10:00", "cap": 1}}
    app = desk([0, 0, 4190], kinds="xyy", resource={"shifts": shifts})
    assert means(app, "3h", staff_hours="desk", by=["hour", "kind"]) == {
        "": 2.333333,
        "hour=08": 0.333333,
        "hour=09": 2,
        "kind=x": round(100 / 3600, 6),
        "kind=y": round(200 / 3600, 6),
    }


def test_hours_are_local_across_a_clock_change():
    app = SimulationContext("Z", 0, 1, "2027-03-28T00:00:00", timezone="Europe/London")
    found = means(app.add_resource("desk"), "2h", staff_hours="desk", by="hour")
    assert found == {"": 2, "hour=00": 1, "hour=02": 1}


def test_a_busy_run_weighs_more_and_a_perfect_score_keeps_its_doubt():
    sizes = iter([1, 9])

    def crowd(context):
        yield context.env.all_of([context.call("answer") for _ in range(next(sizes))])

    measure = {"service_level": "answer", "within": 1}
    found = replicate(desk([]).add_process(crowd).with_measures(m=measure), 2)
    assert found["measures.m"].mean == 0.2
    assert replicate(desk([0]).with_measures(m=measure), 3)["measures.m"].low < 0.5


def test_asking_for_a_group_that_never_occurs_is_an_error():
    app = desk([0]).with_measures(m={"abandonment": "answer", "by": "hour"})
    with pytest.raises(DesflowError, match=r"did you mean 'measures\.m\.hour=08'"):
        replicate(app, precision="1%", measures="m.hour=8")


def test_an_attribute_with_too_many_values_is_refused():
    app = desk(range(1001), kinds=range(1001))
    with pytest.raises(SimulationError, match="more than 1000 values"):
        means(app, abandonment="answer", by="kind")


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        ("{service_level: answr, within: 5}", "did you mean 'answer'"),
        ("{service_level: answer}", "go together"),
        ("{abandonment: answer, staff_hours: desk}", "exactly one of"),
        ("{time_in_system: call}", "did you mean 'calls'"),
        ("{abandonment: answer, by: skil}", "did you mean 'skill'"),
    ],
)
def test_a_wrong_measure_is_refused_with_its_line(tmp_path, measure, message):
    text = f"""\
        simulation: {{sim_id: D}}
        resources: {{desk: {{}}}}
        services: {{talk: {{dist: constant, value: 1}}}}
        arrivals: {{calls: {{dist: constant, value: 1, spawn: answer, attributes: {{skill: x}}}}}}
        tasks: {{answer: {{service: talk, resource: desk}}}}
        measures:
          m: {measure}
        """
    with pytest.raises(ModelError, match=f"model.yaml:7: measures.m.*{message}"):
        load(tmp_path, text)
