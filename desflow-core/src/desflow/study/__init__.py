"""Answering questions with a model: replications, experiments, copies, `explain` and `fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from desflow.study.copies import Copy as Copy
    from desflow.study.copies import run_copies as run_copies
    from desflow.study.designs import Design as Design
    from desflow.study.estimates import Estimate as Estimate
    from desflow.study.experiments import experiment as experiment
    from desflow.study.explaining import Explanation as Explanation
    from desflow.study.explaining import explain as explain
    from desflow.study.findings import Findings as Findings
    from desflow.study.fitting import Fit as Fit
    from desflow.study.fitting import fit as fit
    from desflow.study.fitting import fit_times as fit_times
    from desflow.study.replications import Replications as Replications
    from desflow.study.replications import replicate as replicate

# Each name is imported when it is first used, so that a study loads only what it needs.
_HOMES = {
    "Copy": "copies",
    "run_copies": "copies",
    "Design": "designs",
    "Estimate": "estimates",
    "experiment": "experiments",
    "Explanation": "explaining",
    "explain": "explaining",
    "Findings": "findings",
    "Fit": "fitting",
    "fit": "fitting",
    "fit_times": "fitting",
    "Replications": "replications",
    "replicate": "replications",
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'desflow.study' has no attribute '{name}'")
        return getattr(import_module(f"desflow.study.{_HOMES[name]}"), name)
