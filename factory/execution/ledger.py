"""A run's account of its jobs: what each one is, and how it ended."""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from factory.execution.planning import Plan
from factory.inputs.sources import Source
from factory.inputs.variants import Variant
from factory.store.schema import stimulus_id
from factory.synthesis.parameters import Size


class Progress(NamedTuple):
    to_make: int
    made: int
    failed: int
    share: float  # of the estimated work, counting the batches under way
    workers: int
    per_minute: float | None
    seconds_left: float | None
    waiting_for: str | None = None  # while no work can be done


@dataclass
class Summary:
    """How a run ended."""

    output: str
    total: int
    already_done: int
    made: int = 0
    failed: int = 0
    reasons: dict[str, list[str]] = field(default_factory=dict)  # each error, with the sources and variants that met it
    stopped: str | None = None  # why some stimuli were never tried
    seconds: float = 0
    remarks: list[str] = field(default_factory=list)  # such as a node that was left out

    @property
    def left(self) -> int:
        return self.total - self.already_done - self.made

    @property
    def complete(self) -> bool:
        return not self.left and not self.stopped


class Ledger:
    def __init__(self, plan: Plan, summary: Summary) -> None:
        self.study, self.summary, self._jobs = plan.study, summary, plan.jobs
        self.settled = np.zeros(plan.left, bool)
        self.attempts: Counter[int] = Counter()
        self.unwritten_failures: list[dict[str, Any]] = []
        self.groups, self._retracted = plan.groups, plan.retracted
        self.total_cost = sum(self._cost(*pair) * count for pair, count in plan.groups.items())
        self._settled_cost = 0.0
        self.started: float | None = None

    def _place(self, job: int) -> tuple[int, int]:
        return int(self._jobs["variant_index"][job]), int(self._jobs["source_index"][job])

    def variant(self, job: int) -> Variant:
        return self.study.variants[self._place(job)[0]]

    def source(self, job: int) -> Source:
        return self.study.sources[self._place(job)[1]]

    def frame(self, job: int) -> Size:
        return self.study.frame(*self._place(job))

    def _cost(self, variant: int, source: int) -> float:
        return self.study.variants[variant].setting.seconds(self.study.frame(variant, source))

    def cost(self, job: int) -> float:
        """Rough seconds on one core."""
        return self._cost(*self._place(job))

    def row(self, job: int) -> dict[str, Any]:
        variant = self.variant(job)
        row = self.source(job).identity | variant.recipe | {"variant": variant.name}
        row["cutout_doubt"] = self.source(job).doubt if variant.setting.prepare == "object" else None
        row["seed"] = int(self._jobs["seed"][job])
        row["id"] = stimulus_id(row)
        return row | {"generation": self._retracted.get(row["id"], -1) + 1}

    def settle(self, job: int, error: str | None) -> None:
        self.settled[job] = True
        self._settled_cost += self.cost(job)
        if error is None:
            self.summary.made += 1
            return
        self.summary.failed += 1
        row = self.row(job)
        victims, name = self.summary.reasons.setdefault(error, []), f"{row['source']} ({row['variant']})"
        if name not in victims[-8:]:
            victims.append(name)
        details = {"error": error, "attempts": max(1, self.attempts[job]), "failed_at": datetime.now(UTC)}
        self.unwritten_failures.append(row | details)

    def progress(self, cost_under_way: float, workers: int) -> Progress:
        share = min(1.0, (self._settled_cost + cost_under_way) / self.total_cost)
        elapsed = time.monotonic() - self.started if self.started else 0
        per_minute = seconds_left = None
        if share > 0 and elapsed > 1:
            seconds_left = elapsed * (1 - share) / share
            per_minute = 60 * (self.summary.made or share * len(self.settled)) / elapsed
        return Progress(
            len(self.settled), self.summary.made, self.summary.failed, share, workers, per_minute, seconds_left
        )
