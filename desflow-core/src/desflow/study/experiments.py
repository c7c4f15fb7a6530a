"""Comparing designs on common random numbers, and recommending one."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from desflow.context.declaring import Time
from desflow.model.problems import ModelError
from desflow.study import outputs
from desflow.study.designs import Design, Judge, make_designs
from desflow.study.findings import Findings
from desflow.study.ledger import Ledger, open_ledger
from desflow.study.places import open_pool
from desflow.study.pool import Pool, Progress
from desflow.study.replications import MOST_REPLICATIONS
from desflow.study.runs import Run, Source, prepare

logger = logging.getLogger("desflow")


def experiment(
    source: Source,
    *,
    seed: int | None = None,
    until: Time | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = 1,
    cluster: str | None = None,
    out: str | Path | None = None,
    state: str | Path | None = None,
    progress: Progress | None = None,
    **keys: Any,
) -> Findings:
    """Run a model's `experiment` section, with `keys` such as `sweep` in place of its own.

    `out` is a folder for results.csv and report.html. With a `state` folder, an experiment that
    was interrupted goes on from its finished runs.
    """
    subject, model = prepare(source, seed, until, overrides, experiment=keys)
    plan = model.experiment
    if plan is None or not (plan.sweep or plan.designs or plan.bounds):
        raise ModelError(
            "there is nothing to compare; add an `experiment` section with `sweep`, or pass such as"
            " --sweep resources.staff.current_cap=4..8"
        )
    designs = make_designs(model, plan, subject.overrides, subject.context.root)
    if (planned := len(designs) * plan.replications) > MOST_REPLICATIONS:
        raise ModelError(f"this makes {planned} runs, and the most is {MOST_REPLICATIONS}")
    if out is not None:
        outputs.make_ready(Path(out))
    judge = Judge(model, plan, designs)
    with open_ledger(state, subject, model) as ledger:
        subject.announce_seed()
        with open_pool(subject, workers, cluster, planned) as pool:
            runs = [*_runs(design, plan.replications) for design in designs]
            _verify(ledger, pool, runs)
            while runs:
                _make(runs, designs, pool, ledger, progress)
                for index in {run.design for run in runs}:
                    judge.check(designs[index])
                further = [(d, min(2 * d.replications, plan.most)) for d in judge.contenders()]
                runs = [run for design, count in further for run in _runs(design, count)]
        leader = judge.leader()
        rivals = judge.rivals(leader)
        found = Findings(
            model, plan, subject.seed, subject.overrides, judge.ranked(), leader, rivals
        )
        if out is not None:
            found.write(out)
    return found


def _runs(design: Design, count: int) -> list[Run]:
    numbers = range(design.replications, count)
    return [Run(n, design.number - 1, design.values, traced=True) for n in numbers]


def _verify(ledger: Ledger, pool: Pool, runs: list[Run]) -> None:
    """Make one kept run again, since no fingerprint sees all that a model's code may read."""
    for run in [run for run in runs if run in ledger][:1]:
        [[(_, outcome)]] = pool.replicate([run], None)
        pool.made = 0
        if ledger.agrees(run, outcome):
            logger.info("Going on from the %d runs of an interrupted experiment.", len(ledger))
        else:
            ledger.forget("no longer give the same results")


def _make(
    runs: list[Run], designs: list[Design], pool: Pool, ledger: Ledger, progress: Progress | None
) -> None:
    new = []
    for run in runs:
        if run in ledger:
            designs[run.design].add(run.number, ledger.take(run))
            pool.made += 1
        else:
            new.append(run)
    for finished in pool.replicate(new, progress):
        ledger.keep(finished)
        for run, outcome in finished:
            designs[run.design].add(run.number, outcome)
