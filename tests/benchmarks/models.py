"""Models in the language that both implementations read. Most have one arrival a second."""

import yaml

from benchmarks.sides import ROOT


def _model(**sections):
    return {"simulation": {"sim_id": "B", "factor": 0, "random_seed": 1}, **sections}


def _exponential(rate, **keys):
    return {"dist": "exponential", "rate": rate, **keys}


def line(stages, units=1, load=0.8, **task):
    """Stages in a row, each with its own resource."""
    return _model(
        resources={f"r{n}": {"current_cap": units} for n in range(stages)},
        services={f"s{n}": _exponential(1 / load / units) for n in range(stages)},
        arrivals={"jobs": _exponential(1, spawn="t0")},
        tasks={
            f"t{n}": {"service": f"s{n}", "resource": f"r{n}", "payload": {"event": "done"}}
            | ({"next": f"t{n + 1}"} if n + 1 < stages else {})
            | task
            for n in range(stages)
        },
    )


def queue():
    return line(1)


def nested():
    order = {
        "shop": {"id": 7, "city": "Oslo"},
        "lines": [{"sku": "A", "n": 2}, {"sku": "B", "n": 1}],
    }
    model = line(1, payload=order, id_field="order", attributes=["customer"])
    model["arrivals"]["jobs"]["attributes"] = {"customer": {"tier": "gold", "tags": ["a", "b"]}}
    return model


def filter_store():
    """100,000 items that nobody wants come in the first second, and lie ahead of the others."""
    get = {"store": "yard", "filter": "item.size == attr.size"}
    return _model(
        stores={"yard": {}},
        services={"load": _exponential(1)},
        arrivals={
            "scrap": {
                "dist": "constant",
                "value": 0.00001,
                "spawn": "put",
                "attributes": {"size": 0},
            },
            "goods": _exponential(1.1, spawn="put", attributes={"size": 1}),
            "lorries": _exponential(1, spawn="take", attributes={"size": 1}),
        },
        tasks={
            "put": {"put": {"store": "yard"}, "payload": {}, "attributes": ["size"]},
            "take": {"get": get, "service": "load", "payload": {}},
        },
        scenario=[{"at": 1, "path": "B.arrival.scrap.value", "value": 1000000}],
    )


def steered():
    """A thousand changes a second, for as long as any run of it lasts."""
    schedule = [[n / 1000, "B.service.s0.rate", 1.25 + n % 7 / 100] for n in range(8000)]
    return queue() | {"ingress": [{"type": "Local", "config": {"schedule": schedule}}]}


def recorded(name):
    model = yaml.safe_load((ROOT / "tests/core/conformance" / name / "blueprint.yaml").read_text())
    return model | {"run": {}}
