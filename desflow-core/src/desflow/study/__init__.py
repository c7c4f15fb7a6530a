"""Answering questions with a model: replications, experiments, copies, `explain` and `fit`."""

lazy from desflow.study.copies import Copy, run_copies
lazy from desflow.study.designs import Design
lazy from desflow.study.estimates import Estimate
lazy from desflow.study.experiments import experiment
lazy from desflow.study.explaining import Explanation, explain
lazy from desflow.study.findings import Findings
lazy from desflow.study.fitting import Fit, fit, fit_times
lazy from desflow.study.replications import Replications, replicate

__all__ = [
    "Copy",
    "Design",
    "Estimate",
    "Explanation",
    "Findings",
    "Fit",
    "Replications",
    "experiment",
    "explain",
    "fit",
    "fit_times",
    "replicate",
    "run_copies",
]
