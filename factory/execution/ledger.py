"""A run's account of how its jobs have ended."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import numpy as np

from factory.execution.jobs import Jobs
from factory.execution.summary import RunProgress, Summary


class Ledger:
    def __init__(self, jobs: Jobs, summary: Summary) -> None:
        self.jobs, self.summary = jobs, summary
        self.settled = np.zeros(jobs.plan.left, bool)
        self.attempts: Counter[int] = Counter()
        self.unwritten_failures: list[dict[str, Any]] = []
        self.settled_cost = 0.0
        self.started: float | None = None

    def settle(self, job: int, error: str | None) -> None:
        self.settled[job] = True
        self.settled_cost += self.jobs.cost(job)
        if error is None:
            self.summary.made += 1
            return
        self.summary.failed += 1
        row = self.jobs.row(job)
        victims, name = self.summary.reasons.setdefault(error, []), f"{row['source']} ({row['variant']})"
        if name not in victims[-8:]:
            victims.append(name)
        details = {"error": error, "attempts": max(1, self.attempts[job]), "failed_at": datetime.now(UTC)}
        self.unwritten_failures.append(row | details | {"manifest": self.jobs.study.manifest.name})

    def progress(self, cost_under_way: float, workers: int) -> RunProgress:
        share = min(1.0, (self.settled_cost + cost_under_way) / self.jobs.total_cost)
        elapsed = time.monotonic() - self.started if self.started else 0
        per_minute = seconds_left = None
        if share > 0 and elapsed > 1:
            seconds_left = elapsed * (1 - share) / share
            per_minute = 60 * (self.summary.made or share * len(self.settled)) / elapsed
        return RunProgress(
            len(self.settled), self.summary.made, self.summary.failed, share, workers, per_minute, seconds_left
        )
