"""Texture and texform stimuli for vision science. Each name is imported on first use, so that start-up is instant."""

import importlib
from typing import TYPE_CHECKING, Any

from factory.errors import BadInput, Damaged, StoreUnavailable, SynthesisFailed

if TYPE_CHECKING:
    from factory.execution.planning import plan
    from factory.execution.running import run
    from factory.execution.single import synthesize
    from factory.experiment.comparing import compare
    from factory.experiment.naming import naming_trials
    from factory.experiment.oddity import oddity_trials
    from factory.experiment.picking import pick
    from factory.experiment.querying import query, read_catalog, status
    from factory.experiment.reporting import report
    from factory.experiment.screening import screen
    from factory.experiment.verifying import verify

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "Damaged",
    "StoreUnavailable",
    "SynthesisFailed",
    "compare",
    "naming_trials",
    "oddity_trials",
    "pick",
    "plan",
    "query",
    "read_catalog",
    "report",
    "run",
    "screen",
    "status",
    "synthesize",
    "verify",
]
_MODULES = {
    "plan": "execution.planning",
    "run": "execution.running",
    "synthesize": "execution.single",
    "compare": "experiment.comparing",
    "naming_trials": "experiment.naming",
    "oddity_trials": "experiment.oddity",
    "pick": "experiment.picking",
    "query": "experiment.querying",
    "read_catalog": "experiment.querying",
    "status": "experiment.querying",
    "report": "experiment.reporting",
    "screen": "experiment.screening",
    "verify": "experiment.verifying",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'factory' has no attribute {name!r}")
    return getattr(importlib.import_module(f"factory.{_MODULES[name]}"), name)
