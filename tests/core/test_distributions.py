"""The ten families, their checks, and the streams that they draw from."""

import math
import re

import numpy as np
import pytest
import simpy
from core.scenes import SEED, Run, play, refusal, scene, stream
from desflow import (
    DistributionConfig,
    ModelError,
    Sampler,
    SimParameter,
    SimulationContext,
    SimulationRegistry,
)
from desflow.core.distributions import DISTRIBUTIONS


def lognormal(g, mean, std):
    mu = math.log(mean**2 / math.hypot(mean, std))
    return g.lognormal(mu, math.sqrt(math.log(1 + std**2 / mean**2)))


def truncated_normal(g, mean, std, low):
    a = (low - mean) / std
    rate = (a + math.sqrt(a * a + 4)) / 2
    while True:
        z = g.standard_normal() if a < 0.5 else a + g.exponential(1 / rate)
        if z >= a if a < 0.5 else g.random() <= math.exp(-((z - rate) ** 2) / 2):
            return low + std * (z - a)


def empirical(g, values=(), weights=(), edges=(), counts=()):
    if edges:
        place = g.choice(len(counts), p=np.divide(counts, sum(counts)))
        return g.uniform(edges[place], edges[place + 1])
    if weights:
        return values[g.choice(len(values), p=np.divide(weights, sum(weights)))]
    return values[g.integers(len(values))]


# One draw of each family, by single NumPy calls.
ONE_DRAW = {
    "exponential": lambda g, rate: g.exponential(1 / rate),
    "normal": lambda g, mean, std: g.normal(mean, std),
    "truncated_normal": truncated_normal,
    "lognormal": lognormal,
    "constant": lambda g, value: value,
    "uniform": lambda g, low, high: g.uniform(low, high),
    "triangular": lambda g, low, mode, high: g.triangular(low, mode, high),
    "gamma": lambda g, shape, scale: g.gamma(shape, scale),
    "weibull": lambda g, shape, scale: scale * g.weibull(shape),
    "empirical": empirical,
}

# A family, its parameters as a blueprint writes them and in seconds, and its mean.
SAMPLES = [
    ("exponential", "rate: 0.5", {"rate": 0.5}, 2),
    ("exponential", "rate: 36/h", {"rate": 0.01}, 100),
    ("normal", "mean: 3 s, std: 0.5 s", {"mean": 3.0, "std": 0.5}, 3),
    ("truncated_normal", "mean: 1 s, std: 1 s", {"mean": 1, "std": 1, "low": 0}, 1.2876),
    ("truncated_normal", "mean: 1, std: 1, low: 0.2 s", {"mean": 1, "std": 1, "low": 0.2}, 1.3676),
    ("truncated_normal", "mean: 1, std: 1, low: 9", {"mean": 1, "std": 1, "low": 9}, 9.1214),
    ("lognormal", "mean: 4 s, std: 3 s", {"mean": 4.0, "std": 3.0}, 4),
    ("lognormal", "mean: 5 min, std: 3 min", {"mean": 300, "std": 180}, 300),
    ("constant", "value: 0.5 s", {"value": 0.5}, 0.5),
    ("uniform", "low: 1 s, high: 2 s", {"low": 1.0, "high": 2.0}, 1.5),
    (
        "triangular",
        "low: 1, mode: 1250 ms, high: 2.25",
        {"low": 1, "mode": 1.25, "high": 2.25},
        1.5,
    ),
    ("gamma", "shape: 3, scale: 0.5 s", {"shape": 3, "scale": 0.5}, 1.5),
    ("weibull", "shape: 1.5, scale: 1 h", {"shape": 1.5, "scale": 3600}, 3249.88),
    ("empirical", "values: [1.2 s, 1.5, 1.5, 2.1, 3 s]", {"values": [1.2, 1.5, 1.5, 2.1, 3]}, 1.86),
    ("empirical", "values: [1, 3], weights: [3, 1]", {"values": [1, 3], "weights": [3, 1]}, 1.5),
    (
        "empirical",
        "edges: [0, 1 s, 2 s, 4 s], counts: [10, 30, 5]",
        {"edges": [0, 1, 2, 4], "counts": [10, 30, 5]},
        65 / 45,
    ),
]
each_sample = pytest.mark.parametrize(("dist", "text", "parameters", "mean"), SAMPLES)


def registered(config, sim_id="Shop"):
    registry = SimulationRegistry(simpy.Environment())
    registry.register_sim_parameter(SimParameter(sim_id=sim_id, service={"work": config}))
    return registry


def expected(generator, dist, parameters, count):
    return [max(ONE_DRAW[dist](generator, **parameters), 0.00001) for _ in range(count)]


def test_the_families_are_declared_in_one_place():
    assert set(ONE_DRAW) <= set(DISTRIBUTIONS)


@each_sample
def test_a_blueprint_and_the_builder_draw_the_documented_numbers(dist, text, parameters, mean):
    blueprint = scene(
        f"""
        services: {{work: {{dist: {dist}, {text}}}}}
        arrivals: {{jobs: {{dist: {dist}, {text}, spawn: a}}}}
        tasks: {{a: {{service: work}}}}
        """
    )
    builder = SimulationContext("Other.name", factor=0, random_seed=SEED)
    builder.add_service("work", dist=dist, **parameters).add_task("a", service="work")
    builder.add_arrival("jobs", dist=dist, spawn="a", **parameters)
    starts = np.cumsum(expected(stream("arrival.jobs"), dist, parameters, 30))
    ends = starts + expected(stream("service.work"), dist, parameters, 30)
    for app in (blueprint, builder):
        run = Run(app, ends.max() + 1)
        for status, times in (("started", starts), ("finished", ends)):
            found = {event["instance"]: event["sim_ts"] for event in run.having(status)}
            assert [found[n] for n in range(30)] == pytest.approx(times, abs=0.00051)


@each_sample
def test_draws_have_the_mean_and_variance_of_their_family(dist, text, parameters, mean):
    config, sampler = DistributionConfig(dist=dist, **parameters), Sampler(seed=1)
    registered(config)
    draws = np.array([sampler.sample(config) for _ in range(30_000)])
    assert config.family.moments() == pytest.approx((mean, draws.var()), rel=0.08)
    assert config.family.moments()[0] == pytest.approx(mean, rel=1e-4)
    assert draws.mean() == pytest.approx(mean, rel=0.02)
    assert draws.min() >= parameters.get("low", 0)


@each_sample
def test_draws_made_in_blocks_equal_single_draws_across_changes(dist, text, parameters, mean):
    config, sampler = DistributionConfig(dist=dist, **parameters), Sampler(seed=SEED)
    registry, generator, now = registered(config), stream("service.work"), dict(parameters)
    for turn, count in enumerate([1, 0, 4, 3, 20, 21, 700, 2, 5000, 9]):
        drawn = [sampler.sample(config) for _ in range(count)]
        assert drawn == pytest.approx(expected(generator, dist, now, count), rel=1e-12)
        if paths := registry.paths():
            name = paths[turn % len(paths)].rpartition(".")[2]
            now[name] *= 0.7 if name == "low" else 1.1
            registry.update(f"Shop.service.work.{name}", now[name])


def test_taking_a_streams_generator_continues_that_stream():
    config, sampler = DistributionConfig(dist="uniform", low=1, high=2), Sampler(seed=SEED)
    registered(config)
    drawn = [sampler.sample(config) for _ in range(7)]
    own = sampler.generator("service.work")
    for _ in range(9):
        drawn += [own.uniform(1, 2), sampler.sample(config)]
    assert drawn == stream("service.work").uniform(1, 2, 25).tolist()


@each_sample
def test_with_no_generator_every_draw_is_the_mean(dist, text, parameters, mean):
    if dist == "truncated_normal":
        mean = max(parameters["mean"], parameters["low"])
    assert Sampler().sample(DistributionConfig(dist, **parameters)) == pytest.approx(mean, rel=1e-4)
    assert Sampler().generator("anything") is None


@pytest.mark.parametrize("dist", ["normal", "lognormal", "truncated_normal"])
def test_std_defaults_to_zero_which_gives_the_mean(dist):
    config, sampler = DistributionConfig(dist=dist, mean=0.3), Sampler(seed=SEED)
    registered(config)
    assert {sampler.sample(config) for _ in range(9)} == {0.3}
    generator = stream("service.work")
    generator.standard_normal(0 if dist == "truncated_normal" else 9)
    assert sampler.generator("service.work").random() == generator.random()


def test_a_constant_uses_no_random_number():
    sampler = Sampler(rng=np.random.default_rng(3))
    assert sampler.sample(DistributionConfig(dist="constant", value=0.5)) == 0.5
    assert sampler.rng.random() == np.random.default_rng(3).random()


def test_no_time_is_below_the_floor_which_raises_the_mean_of_a_wide_normal():
    wide, sampler = DistributionConfig(dist="normal", mean=1, std=1), Sampler(seed=1)
    registered(wide)
    draws = np.array([sampler.sample(wide) for _ in range(50_000)])
    assert (draws.min(), draws.mean()) == (0.00001, pytest.approx(1.08, abs=0.015))
    assert (draws == 0.00001).mean() == pytest.approx(0.159, abs=0.005)
    nothing = DistributionConfig(dist="constant", value=0)
    assert sampler.sample(nothing) == Sampler().sample(nothing) == 0.00001


def test_a_registered_distribution_draws_from_the_stream_named_by_its_path():
    gap = DistributionConfig(dist="exponential", rate=0.5)
    assert Sampler(seed=42).sample(gap) == np.random.default_rng(42).exponential(2.0)
    registry = SimulationRegistry(simpy.Environment())
    registry.register_sim_parameter(SimParameter(sim_id="Shop", arrival={"orders": gap}))
    assert gap.stream == "arrival.orders"
    first = stream("arrival.orders", 42).exponential(2.0)
    assert Sampler(seed=42).generator("arrival.orders").exponential(2.0) == first
    assert Sampler(seed=42).sample(gap) == first
    assert Sampler(rng=np.random.default_rng(42)).sample(gap) == first


def test_tasks_that_share_a_service_share_its_stream():
    text = """
        services: {work: {dist: uniform, low: 1, high: 2}}
        tasks: {a: {service: work, next: b}, b: {service: work}}
        """
    ends = [event["sim_ts"] for event in play(text, a=[0]).having("finished")]
    assert ends == pytest.approx(stream("service.work").uniform(1, 2, 2).cumsum(), abs=1e-3)


def shop(sim_id="Shop", **options):
    app = SimulationContext(sim_id=sim_id, factor=0.0, **options)
    app.add_service("packing", dist="normal", mean=3.0, std=0.5).add_task("pack", service="packing")
    return app.add_arrival("orders", dist="exponential", rate=0.5, spawn="pack")


def times(app, **options):
    return [event["sim_ts"] for event in Run(app, 60, **options).having("finished", "pack")]


def test_only_the_seed_decides_the_draws():
    usual = times(shop(random_seed=42))
    more = shop(random_seed=42).add_arrival("calls", "exponential", rate=1, spawn="answer")
    assert times(more.add_task("answer")) == usual
    assert times(shop("Shop.north.2", random_seed=42)) == usual
    assert times(shop(random_seed=1), seed=42) == usual
    assert times(shop(random_seed=0)) == times(shop(random_seed=0)) != usual


def test_a_run_with_no_seed_logs_the_one_that_repeats_it(caplog):
    first = times(shop())
    message = (
        r"No random_seed was given, so this run uses (\d+)\. Pass random_seed=\1 to repeat it\."
    )
    assert times(shop(random_seed=int(re.fullmatch(message, caplog.messages[0])[1]))) == first


@pytest.mark.parametrize(
    ("dist", "parameters", "message"),
    [
        ("normal", {"mean": 3.0, "std": -1.0}, "^normal std must be 0 or more, got -1.0$"),
        ("normal", {"mean": 3.0, "rate": 2.0}, "^normal does not take rate; it takes mean, std$"),
        (
            "triangular",
            {"low": 1.0, "mode": 3.0, "high": 2.0},
            "^triangular needs low <= mode <= high, got low 1.0, mode 3.0, high 2.0$",
        ),
        ("triangular", {"low": 1, "mode": 1, "high": 1}, "low < high"),
        ("triangular", {"low": 1, "high": 2}, "needs mode"),
        ("exponential", {}, "needs rate"),
        ("exponential", {"rate": 0}, "rate must be above 0"),
        ("exponential", {"rate": "2 s"}, "rate"),
        ("exponential", {"rate": True}, "rate"),
        ("normal", {"mean": "nan"}, "mean"),
        ("normal", {"mean": "inf"}, "mean"),
        ("lognormal", {"mean": 0}, "mean must be above 0"),
        ("lognormal", {"mean": 1, "std": -1}, "std must be 0 or more"),
        ("truncated_normal", {"mean": 1, "low": 2}, "mean >= low"),
        ("constant", {"value": -1}, "value must be 0 or more"),
        ("uniform", {"low": 2, "high": 2}, "low < high"),
        ("gamma", {"shape": 0, "scale": 1}, "shape must be above 0"),
        ("gamma", {"shape": "2 s", "scale": 1}, "shape"),
        ("weibull", {"shape": 1, "scale": 0}, "scale must be above 0"),
        ("empirical", {}, "either values"),
        ("empirical", {"values": 3}, "list"),
        ("empirical", {"values": [1], "edges": [0, 1], "counts": [1]}, "either values"),
        ("empirical", {"values": [1, 2], "weights": [1]}, "one weight per value"),
        ("empirical", {"values": [1, 2], "weights": [0, 0]}, "more than 0"),
        ("empirical", {"edges": [0, 1, 2], "counts": [2, -1]}, "0 or more"),
        ("empirical", {"edges": [0, 1], "counts": [1, 1]}, "one count per bin"),
        ("empirical", {"edges": [1, 1], "counts": [1]}, "edges must increase"),
        ("expnential", {"rate": 1}, "exponential"),
    ],
)
def test_a_bad_distribution_is_refused_in_the_same_words_everywhere(dist, parameters, message):
    with pytest.raises(ValueError, match=message) as caught:
        DistributionConfig(dist=dist, **parameters)
    words = str(caught.value)
    for add in (SimulationContext("S").add_service, SimulationContext("S").add_arrival):
        with pytest.raises(ModelError, match=re.escape(words)):
            add("work", dist=dist, **parameters)
    refused = refusal(f"services:\n  work: { {'dist': dist, **parameters} }")
    assert words in refused
    assert "model.yaml:2:" in refused
