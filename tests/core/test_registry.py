"""Registry paths, live updates, and what follows them."""

import logging
import math

import pytest
import simpy
from core.scenes import Run, play, refusal, scene
from desflow import (
    BreakdownConfig,
    CapacityConfig,
    ContainerConfig,
    DistributionConfig,
    DynamicContainer,
    DynamicRealtimeEnvironment,
    DynamicResource,
    DynamicStore,
    LocalIngress,
    Sampler,
    SimParameter,
    SimulationContext,
    SimulationRegistry,
)


def environment(**parts):
    env = DynamicRealtimeEnvironment(factor=0)
    env.registry.register_sim_parameter(SimParameter(sim_id="Shop", **parts))
    return env


def test_the_paths_of_a_configuration_can_be_checked_before_the_run():
    uniform = {"dist": "uniform", "low": 1, "high": 2}
    app = SimulationContext("S", factor=0, random_seed=1)
    app.add_arrival("a", "exponential", rate=1).add_arrival_replay("trace", [{"time": 1}])
    app.add_service("n", "normal", mean=1).add_service("e", "empirical", values=[1])
    app.add_service("t", "triangular", low=1, mode=2, high=3).add_service("c", "constant", value=1)
    app.add_resource("r").add_store("s").add_container("c").add_variable("v", 1)
    app.add_breakdown("r", DistributionConfig("weibull", shape=1, scale=9), uniform)
    registry = SimulationRegistry(simpy.Environment())
    registry.register_sim_parameter(app.compile_parameters())
    leaves = {
        "arrival.a": "rate",
        "service.n": "mean std",
        "service.t": "low mode high",
        "service.c": "value",
        "breakdown.r.time_to_failure": "shape scale",
        "breakdown.r.repair": "low high",
        "resources.r": "current_cap max_cap",
        "stores.s": "current_cap max_cap",
        "containers.c": "current_cap max_cap level",
        "variables": "v",
    }
    paths = {f"S.{part}.{leaf}" for part, names in leaves.items() for leaf in names.split()}
    assert set(registry.paths()) == paths
    app.run(1)
    assert set(app.env.registry.paths()) == paths


@pytest.mark.parametrize(
    ("held", "sent", "stored"),
    [
        (1, "5", 5),
        (1, 2.5, 2),
        (1, "-3", -3),
        (1.0, 2, 2.0),
        (1.0, "2.5", 2.5),
        (True, "false", False),
        (False, "True", True),
        (True, 0, False),
        ("a", 5, "5"),
        (None, "x", "x"),
        ([1], [2, 3], [2, 3]),
        ({"a": 1}, {"b": 2}, {"b": 2}),
    ],
)
def test_a_new_value_is_converted_to_the_type_held(held, sent, stored):
    variables = {"v": held}
    registry = environment(variables=variables).registry
    registry.update("Shop.variables.v", sent)
    assert repr(registry.get("Shop.variables.v").value) == repr(variables["v"]) == repr(stored)


def test_cutting_a_fraction_off_is_logged(caplog):
    environment(variables={"v": 1}).registry.update("Shop.variables.v", 2.5)
    assert "2.5 became 2" in caplog.text


@pytest.mark.parametrize(
    ("held", "sent"),
    [
        *[(1, "many"), (1, None), (1, [2]), (1, math.inf), (1, math.nan), (1.0, math.nan)],
        *[(1.0, "inf"), (True, "maybe"), ([1], 2), ({"a": 1}, "text"), ("a", None)],
    ],
)
def test_a_value_that_cannot_be_converted_is_logged_and_ignored(caplog, held, sent):
    registry = environment(variables={"v": held}).registry
    registry.update("Shop.variables.v", sent)
    assert registry.get("Shop.variables.v").value == held
    assert [record.levelno for record in caplog.records] == [logging.ERROR]


def test_a_value_outside_its_range_is_refused_and_the_old_one_stays(caplog):
    packing = DistributionConfig(dist="normal", mean=3.0, std=0.5)
    registry = environment(service={"packing": packing}).registry
    registry.update("Shop.service.packing.std", -1.0)
    assert registry.get("Shop.service.packing.std").value == packing.std == 0.5
    assert caplog.messages == [
        "Invalid value for 'Shop.service.packing.std': normal std must be 0 or more, got -1.0."
        " Update ignored."
    ]


@pytest.mark.parametrize("leaf", ["packing.rate", "packing.dist", "loading.values", "none.mean"])
def test_an_unknown_path_is_a_warning(caplog, leaf):
    packing = DistributionConfig(dist="normal", mean=3.0)
    loading = DistributionConfig(dist="empirical", values=[1])
    registry = environment(service={"packing": packing, "loading": loading}).registry
    registry.update(f"Shop.service.{leaf}", 1)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert f"Shop.service.{leaf}" in caplog.text
    with pytest.raises(KeyError):
        registry.get(f"Shop.service.{leaf}")


def test_an_update_reaches_the_configuration_object_and_the_next_draw():
    work, repair = (DistributionConfig(dist="constant", value=1) for _ in range(2))
    lathe, breakdown = CapacityConfig(1, 5), BreakdownConfig(work, repair, "finish")
    registry = environment(resources={"lathe": lathe}, breakdowns={"lathe": breakdown}).registry
    sampler = Sampler(seed=1)
    assert sampler.sample(repair) == 1
    registry.update("Shop.breakdown.lathe.repair.value", 2.5)
    registry.update("Shop.resources.lathe.current_cap", 3)
    assert (repair.value, sampler.sample(repair), lathe.current_cap) == (2.5, 2.5, 3)
    assert registry.get_config("Shop.resources.lathe") is lathe
    repair.value = 4
    assert sampler.sample(repair) == 4


def test_every_waiter_wakes_at_a_change_and_none_at_an_equal_value():
    env, woken = environment(variables={"v": 1}), []

    def wait(name):
        while True:
            yield env.registry.get("Shop.variables.v").wait_for_change()
            woken.append((name, env.now, env.registry.get("Shop.variables.v").value))

    def change():
        for value in (1, "1", 2, 2, 3):
            yield env.timeout(1)
            env.registry.update("Shop.variables.v", value)

    for process in (wait("x"), wait("y"), change()):
        env.process(process)
    env.run()
    assert woken == [("x", 3, 2), ("y", 3, 2), ("x", 5, 3), ("y", 5, 3)]


@pytest.mark.parametrize(
    ("holder", "section", "config", "of_2_5"),
    [
        (DynamicResource, "resources", CapacityConfig, 2),
        (DynamicStore, "stores", CapacityConfig, 2),
        (DynamicContainer, "containers", ContainerConfig, 2.5),
        (DynamicContainer, "containers", CapacityConfig, 2.5),
    ],
)
def test_a_holder_follows_current_cap_between_zero_and_max_cap(holder, section, config, of_2_5):
    env = environment(**{section: {"x": config(current_cap=1, max_cap=5)}})
    held, path = holder(env, "Shop", "x"), f"Shop.{section}.x"
    for key, value, capacity in [
        *[("current_cap", 2.5, of_2_5), ("current_cap", 0, 0), ("current_cap", -3, 0)],
        *[("current_cap", 9, 5), ("max_cap", 7, 7), ("max_cap", math.inf, 9), ("max_cap", 3, 3)],
    ]:
        env.registry.update(f"{path}.{key}", value)
        assert held.capacity == capacity
    assert env.registry.get(f"{path}.current_cap").value == 9


def test_a_change_leaves_drawn_times_alone_and_applies_from_the_next_draw():
    run = play(
        """
        resources: {r: {}}
        services: {work: {dist: constant, value: 10}}
        arrivals: {jobs: {dist: constant, value: 4, spawn: a}}
        tasks: {a: {service: work, resource: r}}
        scenario:
          - {at: 9, path: S.service.work.value, value: 1 min}
          - {at: 9, path: S.arrival.jobs.value, value: 30 s}
        run: {until: 75}
        """
    )
    assert (
        run.when("queued") == "jobs-1 at 4, jobs-2 at 8, jobs-3 at 12, jobs-4 at 42, jobs-5 at 72"
    )
    assert run.when("finished") == "jobs-1 at 14, jobs-2 at 74"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("path: S.resources.lath.current_cap, value: 3", "S.resources.lathe.current_cap"),
        ("path: S.resources.lathe.current_cap, value: many", "many"),
        ("path: S.service.work.std, value: -1", "std must be 0 or more"),
        ("path: S.service.work.std", "go together"),
        ("value: 1", "go together"),
        ("", "a step needs"),
        ("interrupt: {task: nobody}", "nobody"),
    ],
)
def test_a_scenario_is_checked_at_load(step, words):
    message = refusal(
        f"""
        resources: {{lathe: {{}}}}
        services: {{work: {{dist: normal, mean: 1}}}}
        scenario:
          - {{at: 10, {step}}}
        """
    )
    assert "model.yaml:4:" in message
    assert words in message


def test_a_scenario_is_checked_in_time_order():
    text = """
        services: {work: {dist: uniform, low: 1, high: 2}}
        scenario:
          - {at: 2, path: S.service.work.low, value: 5}
          - {at: %d, path: S.service.work.high, value: 9}
        """
    assert play(text % 1).app.env.registry.get("S.service.work.low").value == 5
    assert "low < high" in refusal(text % 3)


def test_a_scenario_and_a_source_write_to_one_registry_and_the_later_write_wins(caplog):
    app = scene(
        """
        simulation: {sim_id: S, factor: 0.5, random_seed: 1}
        variables: {v: 0}
        scenario: [{at: 0, path: S.variables.v, value: 1}]
        run: {until: 120, stop: {condition: 'registry["S.variables.v"] == 2'}}
        """
    )
    schedule = [(0.05, "S.variables.unknown", 1), (0.1, "S.variables.v", 2)]
    Run(app.add_ingress(LocalIngress(schedule=schedule)))
    assert 0 < app.env.now < 120
    assert "S.variables.unknown" in caplog.text


def test_a_source_wakes_a_process_in_plain_simpy_code():
    env = DynamicRealtimeEnvironment(factor=1.0)
    env.registry.register_sim_parameter(SimParameter("Shop", variables={"open": False}))
    env.setup_ingress([LocalIngress(schedule=[(0.05, "Shop.variables.open", "true")])])
    try:
        assert env.run(until=env.registry.get("Shop.variables.open").wait_for_change()) is True
    finally:
        env.teardown()
