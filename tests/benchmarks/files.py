"""Runs that write files, or only gather statistics."""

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


def blueprint(side, model, work=lambda folder, until: count(folder)):
    def trial(folder, until):
        command = side.command(folder, model | {"run": {"until": until}})
        return timed(command, folder), work(folder, until)

    return trial


def program(side, name, *arguments, work=lambda folder, until: count(folder)):
    def trial(folder, until):
        return timed(side.program(f"programs/{name}.py", *arguments, until), folder), work(
            folder, until
        )

    return trial


def customers(folder, until):
    return until


def self_timed(side, name, *arguments):
    """Work a second for a program that prints its own seconds. The last argument is the work."""

    def trial(folder, size):
        timed(side.program(name, *arguments), folder)
        return float((folder / "stdout").read_text().split()[-1]), size

    seconds, size = best(trial, arguments[-1])
    return size / seconds


def core():
    for name, stages in (("M/M/1", 1), ("Five stages", 5)):
        model, size = models.line(stages), 20_000 // stages
        for sink, target in (("Parquet", 15), ("Jsonl", 12)):
            (ours,) = rates(blueprint(OURS, writing(model, sink)), 30 * size)
            (peer,) = rates(blueprint(PEER, writing(model, sink)), size)
            yield f"{name} to {sink}", "records/s", ours, "desflow 0.25.0", peer, target
        (by_hand,) = rates(program(OURS, "by_hand", stages, "jsonl"), 6 * size)
        yield f"{name} to Jsonl", "records/s", ours, "SimPy and orjson", by_hand, 2.5
        (ours,) = rates(blueprint(OURS, model, customers), 60 * size)
        (by_hand,) = rates(program(OURS, "by_hand", stages, "stats", work=customers), 12 * size)
        yield f"{name}, statistics only", "customers/s", ours, "SimPy", by_hand, 4


def memory():
    for sink in ("Parquet", "Jsonl"):
        for millions in (1, 30):
            model = writing(models.queue(), sink) | {"run": {"until": millions * 1_000_000 // 3}}
            with scratch() as folder:
                peak = peak_memory(OURS.command(folder, model), folder)
            yield f"{millions} million records to {sink}", "MB at most", peak, None, None, None


def language():
    for name in ("27-emergency-department", "28-fulfilment-warehouse"):
        model, size = (
            writing(models.recorded(name), "Jsonl"),
            3_000_000 if "27" in name else 1_000_000,
        )
        (ours,), (peer,) = (
            rates(blueprint(OURS, model), 15 * size),
            rates(blueprint(PEER, model), size),
        )
        yield (
            f"{name[3:].replace('-', ' ').capitalize()} to Jsonl",
            "records/s",
            ours,
            "desflow 0.25.0",
            peer,
            8,
        )
    shop = yaml.safe_load((ROOT / "desflow-core/src/desflow/examples/shop.yaml").read_text())
    (ours,) = rates(blueprint(OURS, shop), 200 * 86400)
    (peer,) = rates(blueprint(PEER, writing(models.queue(), "Parquet")), 20_000)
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
    for name, (model, peer_size, size) in cases.items():
        for sink in (
            ("Jsonl", "Parquet") if name in ("Nested payloads", "200 tasks") else ("Jsonl",)
        ):
            small, large = rates(blueprint(OURS, writing(model, sink)), size, 10 * size)
            (peer,) = rates(blueprint(PEER, writing(model, sink)), peer_size)
            yield f"{name} to {sink}", "records/s", large, "desflow 0.25.0", peer, 8
            yield f"{name} to {sink}", "records/s", large, "itself, a tenth the size", small, None
    model = writing(models.queue(), "Jsonl", "Parquet", "Jsonl")
    (ours,), (peer,) = rates(blueprint(OURS, model), 300_000), rates(blueprint(PEER, model), 10_000)
    yield "Three sinks at once", "records/s", ours, "desflow 0.25.0", peer, 8


def python():
    for name, script, target in (("Builder", "builder", 5), ("Plain SimPy", "plain", 3)):
        (ours,), (peer,) = (
            rates(program(OURS, script), 150_000),
            rates(program(PEER, script), 20_000),
        )
        yield f"{name} to Jsonl", "records/s", ours, "desflow 0.25.0", peer, target
    model = writing(models.queue(), "Jsonl")
    ours, peer = (
        min(best(blueprint(side, model), 10)[0] for _ in range(3)) for side in (OURS, PEER)
    )
    yield "Start of a small run", "runs/s", 1 / ours, "desflow 0.25.0", 1 / peer, 2


def actors():
    for name, work, size in (
        ("Recorded state changes", "states", 200_000),
        ("Checkout", "checkout", 5_000),
    ):
        ours = self_timed(OURS, "actor_work.py", "desflow", work, size)
        peer = self_timed(UPSTAGE, "actor_work.py", "upstage", work, size)
        yield name, "a second", ours, "upstage-des 0.4.0", peer, 2


def studies():
    def study(side, workers):
        def trial(folder, runs):
            model = models.queue() | {"run": {"until": 10_000}}
            flags = ["--replications", runs, "--workers", workers]
            return timed(side.command(folder, model, *flags), folder), runs

        return rates(trial, (200 if side is OURS else 8) * workers)[0]

    one, two = study(OURS, 1), study(OURS, 2)
    yield "Replications, 1 worker", "runs/s", one, "desflow 0.25.0", study(PEER, 1), 12
    yield "Replications, 2 workers", "runs/s", two, "desflow 0.25.0", study(PEER, 2), 12
    yield "Replications, 2 workers", "runs/s", two, "itself, 1 worker", one, 1.7


def engines():
    (ours,) = rates(blueprint(OURS, models.queue(), customers), 1_200_000)
    for name, engine, size in (
        ("Ciw 3.2.7", "ciw", 50_000),
        ("cimba 0.9.6, warm", "cimba", 5_000_000),
    ):
        other = self_timed(OTHERS, "programs/engines.py", engine, size)
        yield "M/M/1, statistics only", "customers/s", ours, name, other, None


def state():
    model = writing(models.queue(), "Jsonl")
    kept, bare = (
        self_timed(OURS, "programs/keeping.py", mode, 1_000_000) for mode in ("state", "none")
    )
    yield "Keeping state", "customers/s", kept, "itself, keeping none", bare, 0.97
    with scratch() as folder:
        command = OURS.command(folder, model | {"run": {"until": 3_340_000}})
        first, again = (
            timed(command, folder),
            timed([*command, "--resume", "--until", 3_340_001], folder),
        )
    yield (
        "Resuming 10 million records",
        "records/s",
        1e7 / again,
        "itself, writing them",
        1e7 / first,
        1,
    )
