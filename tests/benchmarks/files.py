"""Runs that write files, or only gather statistics."""

from functools import partial

import pyarrow.parquet as pq
import yaml

from benchmarks import models
from benchmarks.sides import (
    OTHERS,
    OURS,
    PEER,
    ROOT,
    UPSTAGE,
    best,
    peak_memory,
    rates,
    scratch,
    timed,
)


def count(folder):
    """The records in all the files that a run wrote."""
    rows = sum(
        pq.read_metadata(path).num_rows for path in folder.rglob("*.parquet") if path.is_file()
    )
    for path in folder.rglob("*.jsonl"):
        with path.open("rb") as file:
            rows += sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 24), b""))
    return rows


def writing(model, *sinks):
    paths = [f"out{n}/events.{sink.lower()}" for n, sink in enumerate(sinks)]
    entries = [
        {"type": s, "config": {"default_path": p}} for s, p in zip(sinks, paths, strict=True)
    ]
    return model | {"egress": entries}


def records(folder, until):
    return count(folder)


def customers(folder, until):
    return until


def blueprint(side, model, work=records):
    def trial(folder, size):
        command = side.command(folder, model | {"run": {"until": size}})
        return timed(command, folder), work(folder, size)

    return trial


def program(side, name, *arguments, work=records):
    def trial(folder, size):
        command = side.program(f"programs/{name}.py", *arguments, size)
        return timed(command, folder), work(folder, size)

    return trial


def self_timed(side, name, *arguments):
    """For a program that prints its own seconds, and takes the work as its last argument."""

    def trial(folder, size):
        timed(side.program(name, *arguments, size), folder)
        return float((folder / "stdout").read_text().split()[-1]), size

    return trial


def beside_peer(model, size, peer_size):
    return (blueprint(OURS, model), size), (blueprint(PEER, model), peer_size)


def core():
    for name, stages in (("M/M/1", 1), ("Five stages", 5)):
        model, size = models.line(stages), 20_000 // stages
        ours, peer = rates(*beside_peer(writing(model, "Parquet"), 30 * size, size))
        yield f"{name} to Parquet", "records/s", ours, "desflow 0.25.0", peer, 15
        ours, peer, by_hand = rates(
            *beside_peer(writing(model, "Jsonl"), 30 * size, size),
            (program(OURS, "by_hand", stages, "jsonl"), 8 * size),
        )
        yield f"{name} to Jsonl", "records/s", ours, "desflow 0.25.0", peer, 12
        yield f"{name} to Jsonl", "records/s", ours, "SimPy and orjson", by_hand, 2.5
        ours, by_hand = rates(
            (blueprint(OURS, model, customers), 60 * size),
            (program(OURS, "by_hand", stages, "stats", work=customers), 12 * size),
        )
        yield f"{name}, statistics only", "customers/s", ours, "SimPy", by_hand, 4


def memory():
    for sink in ("Parquet", "Jsonl"):
        for millions in (1, 30):
            model = writing(models.queue(), sink) | {"run": {"until": millions * 1_000_000 // 3}}
            with scratch() as folder:
                peak = peak_memory(OURS.command(folder, model), folder)
            yield f"{millions} million records to {sink}", "MB at most", peak, None, None, None


def language():
    for name, case, size in (
        ("Emergency department", "27-emergency-department", 3_000_000),
        ("Fulfilment warehouse", "28-fulfilment-warehouse", 1_000_000),
    ):
        ours, peer = rates(*beside_peer(writing(models.recorded(case), "Jsonl"), 15 * size, size))
        yield f"{name} to Jsonl", "records/s", ours, "desflow 0.25.0", peer, 8
    shop = yaml.safe_load((ROOT / "desflow-core/src/desflow/examples/shop.yaml").read_text())
    ours, peer = rates(
        (blueprint(OURS, shop), 200 * 86400),
        (blueprint(PEER, writing(models.queue(), "Parquet")), 20_000),
    )
    yield "The shop example to Parquet", "records/s", ours, "desflow 0.25.0, M/M/1", peer, 10


def shapes():
    """Each at two sizes, to show that the cost of a record stays flat."""
    cases = {
        "3 tasks": (models.line(3), 5_000, 15_000),
        "200 tasks": (models.line(200), 300, 1_000),
        "5,000 units": (models.line(1, units=5000), 15_000, 50_000),
        "A queue growing to a million": (models.line(1, load=100), 40_000, 101_000),
        "Heavy reneging": (models.line(1, load=10, patience=50), 15_000, 50_000),
        "Nested payloads": (models.nested(), 12_000, 40_000),
        "A filter store of 100,000 items": (models.filter_store(), 15, 30_000),
        "1,000 live changes a second": (models.steered(), 15_000, 50_000),
    }
    for name, (bare, peer_size, size) in cases.items():
        both = name in ("Nested payloads", "200 tasks")
        for sink in ("Jsonl", "Parquet") if both else ("Jsonl",):
            model = writing(bare, sink)
            small, large, peer = rates(
                (blueprint(OURS, model), size), *beside_peer(model, 10 * size, peer_size)
            )
            yield f"{name} to {sink}", "records/s", large, "desflow 0.25.0", peer, 8
            yield f"{name} to {sink}", "records/s", large, "itself, a tenth the size", small, None
    model = writing(models.queue(), "Jsonl", "Parquet", "Jsonl")
    ours, peer = rates(*beside_peer(model, 300_000, 10_000))
    yield "Three sinks at once", "records/s", ours, "desflow 0.25.0", peer, 8


def python():
    for name, script, target in (("Builder", "builder", 5), ("Plain SimPy", "plain", 3)):
        ours, peer = rates((program(OURS, script), 150_000), (program(PEER, script), 30_000))
        yield f"{name} to Jsonl", "records/s", ours, "desflow 0.25.0", peer, target
    model = writing(models.queue(), "Jsonl")
    (ours, _), (peer, _) = best(*(partial(blueprint(s, model), size=10) for s in (OURS, PEER)))
    yield "Start of a small run", "runs/s", 1 / ours, "desflow 0.25.0", 1 / peer, 2


def actors():
    for name, work, size in (
        ("Recorded state changes", "states", 200_000),
        ("Checkout", "checkout", 5_000),
    ):
        ours, peer = rates(
            (self_timed(OURS, "actor_work.py", "desflow", work), size),
            (self_timed(UPSTAGE, "actor_work.py", "upstage", work), size),
        )
        yield name, "a second", ours, "upstage-des 0.4.0", peer, 2


def studies():
    def study(side, workers):
        def trial(folder, size):
            model = models.queue() | {"run": {"until": 10_000}}
            flags = ["--replications", size, "--workers", workers]
            return timed(side.command(folder, model, *flags), folder), size

        return trial, (200 if side is OURS else 8) * workers

    one, peer_one, two, peer_two = rates(*(study(s, n) for n in (1, 2) for s in (OURS, PEER)))
    yield "Replications, 1 worker", "runs/s", one, "desflow 0.25.0", peer_one, 12
    yield "Replications, 2 workers", "runs/s", two, "desflow 0.25.0", peer_two, 12
    yield "Replications, 2 workers", "runs/s", two, "itself, 1 worker", one, 1.7


def engines():
    ours, ciw, cimba = rates(
        (blueprint(OURS, models.queue(), customers), 1_200_000),
        (self_timed(OTHERS, "programs/engines.py", "ciw"), 50_000),
        (self_timed(OTHERS, "programs/engines.py", "cimba"), 5_000_000),
    )
    yield "M/M/1, statistics only", "customers/s", ours, "Ciw 3.2.7", ciw, None
    yield "M/M/1, statistics only", "customers/s", ours, "cimba 0.9.6, warm", cimba, None


def state():
    kept, bare = rates(
        *((self_timed(OURS, "programs/keeping.py", mode), 1_000_000) for mode in ("state", "none"))
    )
    yield "Keeping state", "customers/s", kept, "itself, keeping none", bare, 0.97
    model = writing(models.queue(), "Jsonl") | {"run": {"until": 3_340_000}}
    with scratch() as folder:
        command = OURS.command(folder, model)
        first = 1e7 / timed(command, folder)
        again = 1e7 / timed([*command, "--resume", "--until", 3_340_001], folder)
    yield "Resuming 10 million records", "records/s", again, "itself, writing them", first, 1
