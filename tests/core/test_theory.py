"""Long seeded runs agree with queueing theory."""

from math import factorial

import pytest
from core.scenes import scene


def measure(text, until):
    app = scene(text)
    app.run(until)
    return app.env.stats.readings()


def near(value, within=0.05):
    return pytest.approx(value, rel=within)


def station(rate, service, resource="{}"):
    return f"""
        resources: {{r: {resource}}}
        services: {{work: {service}}}
        arrivals: {{jobs: {{dist: exponential, rate: {rate}, spawn: a}}}}
        tasks: {{a: {{service: work, resource: r}}}}
        """


def erlang_b(servers, load):
    terms = [load**n / factorial(n) for n in range(servers + 1)]
    return terms[-1] / sum(terms)


def mean_wait(servers, rate, service_rate):
    """Of an M/M/c queue, by Erlang's C formula."""
    blocked, use = erlang_b(servers, rate / service_rate), rate / service_rate / servers
    return blocked / (1 - use * (1 - blocked)) / (servers * service_rate - rate)


def test_one_server():
    stats = measure(station(0.5, "{dist: exponential, rate: 0.625}"), 800_000)
    assert stats["resources.r.utilization_avg"] == near(80, 0.01)
    assert stats["tasks.a.wait_mean"] == near(6.4)
    assert stats["tasks.a.wait_p95"] == near(22.18)  # P(wait > x) = 0.8 exp(-x / 8)
    assert stats["resources.r.queue_length_avg"] == near(3.2)


@pytest.mark.parametrize("queue", ["fifo", "lifo"])
def test_several_servers_in_either_order(queue):
    resource = f"{{current_cap: 3, queue: {queue}}}"
    stats = measure(station(2, "{dist: exponential, rate: 1}", resource), 70_000)
    assert stats["tasks.a.wait_mean"] == near(mean_wait(3, 2, 1))
    assert stats["resources.r.utilization_avg"] == near(200 / 3, 0.01)


@pytest.mark.parametrize(
    ("service", "second_moment"),
    [
        ("{dist: constant, value: 1}", 1),
        ("{dist: uniform, low: 0, high: 2}", 4 / 3),
        ("{dist: lognormal, mean: 1, std: 0.8}", 1.64),
    ],
)
def test_general_service_times(service, second_moment):
    stats = measure(station(0.6, service), 200_000)
    assert stats["tasks.a.wait_mean"] == near(0.6 * second_moment / (2 * 0.4))


def test_a_loss_system():
    resource = "{current_cap: 4, queue_limit: 0}"
    stats = measure(station(3, "{dist: gamma, shape: 2, scale: 0.5}", resource), 20_000)
    assert stats["tasks.a.balked"] / stats["flows.jobs.started"] == near(erlang_b(4, 3), 0.03)


PRIORITIES = """
    resources: {{r: {{queue: priority, preempt: {}}}}}
    services: {{work: {{dist: exponential, rate: 1}}}}
    arrivals:
      first: {{dist: exponential, rate: 0.3, spawn: high}}
      second: {{dist: exponential, rate: 0.3, spawn: low}}
    tasks:
      high: {{service: work, resource: r, priority: 0}}
      low: {{service: work, resource: r, priority: 1}}
    """


def test_priorities_without_preemption():
    stats = measure(PRIORITIES.format("false"), 150_000)
    assert stats["tasks.high.wait_mean"] == near(0.6 / 0.7)
    assert stats["tasks.low.wait_mean"] == near(0.6 / 0.7 / 0.4)


def test_priorities_with_preemption():
    stats = measure(PRIORITIES.format("true"), 150_000)
    assert stats["tasks.high.wait_mean"] == near(mean_wait(1, 0.3, 1))
    assert stats["tasks.low.wait_mean"] == near(1 / 0.7 / 0.4 - 1)
    assert stats["tasks.low.service_mean"] == near(1, 0.02)


def test_a_jackson_network():
    stats = measure(
        """
        resources: {x: {}, y: {current_cap: 2}, z: {}}
        services:
          fast: {dist: exponential, rate: 2}
          slow: {dist: exponential, rate: 0.5}
          even: {dist: exponential, rate: 1}
        arrivals: {jobs: {dist: exponential, rate: 0.9, spawn: a}}
        tasks:
          a: {service: fast, resource: x, next: {weights: {b: 1, c: 1}}}
          b: {service: slow, resource: y, next: {weights: {a: 1, out: 1}}}
          c: {service: even, resource: z}
          out: {}
        """,
        150_000,
    )
    # The traffic equations give 1.2 a second at the first station, and 0.6 at each of the others.
    assert stats["tasks.a.wait_mean"] == near(mean_wait(1, 1.2, 2))
    assert stats["tasks.b.wait_mean"] == near(mean_wait(2, 0.6, 0.5))
    assert stats["tasks.c.wait_mean"] == near(mean_wait(1, 0.6, 1))
