"""The built-in statistics and their levels."""

import numpy as np
import pytest
from core.scenes import Run, play, scene, stream
from desflow.core.tally import EXACT_UP_TO

BUSY = """
    resources:
      r:
        breakdown:
          time_to_failure: {dist: constant, value: 99}
          repair: {dist: constant, value: 1}
    stores: {shelf: {}}
    tasks: {a: {service: s4, resource: r, put: {store: shelf}}, unused: {service: s4}}
    run: {until: 10}
    """
LEVELS = {
    "none": {},
    "minimal": {
        **{"resources.r.capacity": 1, "resources.r.in_use": 1, "resources.r.queue_length": 0},
        **{"resources.r.utilization": 100, "resources.r.down": 0, "tasks.a.in_progress": 1},
        **{"stores.shelf.capacity": None, "stores.shelf.level": 2},
        **{"stores.shelf.getters_waiting": 0, "stores.shelf.putters_waiting": 0},
    },
    "basic": {
        **{"resources.r.utilization_avg": 90, "resources.r.queue_length_avg": 0.9},
        **{"resources.r.downtime": 0, "resources.r.failures": 0, "stores.shelf.level_avg": 0.6},
        **{"tasks.a.finished": 2, "flows.a.started": 3},
        **{"flows.a.in_system": 1, "flows.a.finished": 2},
    },
    "typical": {
        **{"tasks.a.wait_mean": 3, "tasks.a.wait_max": 6},
        **{"tasks.a.service_mean": 4, "tasks.a.service_max": 4},
    },
    "all": {
        **{"tasks.a.wait_p50": 3, "tasks.a.wait_p95": 5.7, "tasks.a.wait_p99": 5.94},
        **{"tasks.a.service_p50": 4, "tasks.a.service_p95": 4, "tasks.a.service_p99": 4},
    },
}


@pytest.mark.parametrize("level", LEVELS)
def test_each_level_adds_its_names_and_is_published_once_at_the_end(level):
    run = play(BUSY + f"stats: {level}", a=[1, 2, 3])
    names = list(LEVELS)[: list(LEVELS).index(level) + 1]
    expected = {f"S.stats.{k}": v for name in names for k, v in LEVELS[name].items()}
    published = [record for record in run.records if record["stream_type"] == "telemetry"]
    assert {record["path_id"]: record["value"] for record in published} == pytest.approx(expected)
    assert [record["sim_ts"] for record in published] == [10] * len(expected)


def test_statistics_are_gathered_although_none_are_published():
    run = play(BUSY, a=[1, 2, 3])
    assert run.records == run.events
    assert run.stats == pytest.approx({k: v for level in LEVELS.values() for k, v in level.items()})


def test_utilization_is_busy_time_over_available_time():
    run = play(
        """
        resources: {r: {current_cap: 2}}
        tasks:
          a: {service: s180, resource: r}
          b: {service: s60, resource: r}
          c: {service: s240, resource: r}
        scenario: [{at: 10 min, path: S.resources.r.current_cap, value: 1}]
        run: {until: 15 min}
        """,
        a=[0],
        b=[0],
        c=[600],
    )
    assert run.stats["resources.r.utilization_avg"] == pytest.approx(32)


def test_utilization_never_passes_100_and_is_0_with_no_capacity():
    run = play(
        """
        resources: {r: {current_cap: 2}}
        tasks: {a: {service: s9, resource: r}}
        scenario:
          - {at: 1, path: S.resources.r.current_cap, value: 1}
          - {at: 6, path: S.resources.r.current_cap, value: 0}
        stats: {level: basic, interval: 4}
        run: {until: 12}
        """,
        a=[0, 0],
    )
    assert run.readings("S.stats.resources.r.utilization") == [(4, 100), (8, 0), (12, 0)]
    assert run.readings("S.stats.resources.r.utilization_avg") == [(4, 100), (8, 100), (12, 100)]


def test_an_interrupted_spell_counts_as_waiting_and_not_as_service():
    run = play(
        """
        resources: {r: {queue: priority, preempt: true}}
        tasks: {a: {service: s10, resource: r, priority: 1}, urgent: {service: s3, resource: r}}
        """,
        urgent=[0, 5, 9],
        a=[1],
    )
    names = ["wait_mean", "wait_max", "wait_p50", "service_mean", "preempted", "resumed"]
    assert [run.stats[f"tasks.a.{name}"] for name in names] == [8, 8, 8, 10, 2, 2]


def test_only_a_success_or_a_failure_counts_as_the_end_of_a_flow():
    run = play(
        """
        resources: {r: {queue_limit: 1}}
        tasks: {a: {service: s5, resource: r, patience: 1, fail: attr.time == 9}}
        """,
        a=[0, 0, 0, 9],
    )
    flows = {name: value for name, value in run.stats.items() if name.startswith("flows.a.")}
    assert list(flows.values()) == [4, 0, 1, 1]
    assert [name.rpartition(".")[2] for name in flows] == [
        "started",
        "in_system",
        "finished",
        "failed",
    ]
    assert [run.stats[f"tasks.a.{name}"] for name in ("balked", "reneged", "failed")] == [1, 1, 1]


def test_the_warm_up_zeroes_counts_and_downtime_and_carries_over_what_is_under_way():
    run = play(
        """
        simulation: {sim_id: S, factor: 0, random_seed: 1, warmup: 10}
        resources:
          r:
            queue_limit: 1
            breakdown:
              time_to_failure: {dist: constant, value: 8}
              repair: {dist: constant, value: 4}
        tasks: {a: {service: s5, resource: r}}
        run: {until: 14}
        """,
        a=[0, 9, 9],
    )
    expected = {
        **{"resources.r.downtime": 2, "resources.r.failures": 0},
        **{"resources.r.utilization_avg": 100, "resources.r.queue_length_avg": 0.5},
        **{"tasks.a.in_progress": 1, "tasks.a.finished": 0, "tasks.a.wait_mean": 3},
        **{"flows.a.started": 0, "flows.a.in_system": 1, "flows.a.finished": 0},
        **{"tasks.a.balked": None, "tasks.a.service_mean": None},
    }
    assert {name: run.stats.get(name) for name in expected} == expected


@pytest.mark.parametrize(("count", "within"), [(EXACT_UP_TO, 1e-6), (3 * EXACT_UP_TO, 0.01)])
def test_percentiles_are_exact_at_first_and_then_within_one_percent(count, within):
    app = scene(
        """
        services: {work: {dist: gamma, shape: 2, scale: 3}}
        arrivals: {jobs: {dist: constant, value: 1, spawn: a}}
        tasks: {a: {service: work}}
        """
    )
    app.run(count + 0.5, drain=True)
    stats, times = app.env.stats.readings(), stream("service.work").gamma(2, 3, count)
    found = [stats[f"tasks.a.service_p{percent}"] for percent in (50, 95, 99)]
    assert found == pytest.approx(np.percentile(times, [50, 95, 99]), rel=within)
    assert stats["tasks.a.service_mean"] == pytest.approx(times.mean())
    assert stats["tasks.a.service_max"] == pytest.approx(times.max())


def test_the_builder_publishes_basic_statistics_every_ten_seconds_by_default():
    run = Run(scene("resources: {r: {}}").with_stats(), 25)
    assert run.readings("S.stats.resources.r.queue_length_avg") == [(10, 0), (20, 0), (25, 0)]
