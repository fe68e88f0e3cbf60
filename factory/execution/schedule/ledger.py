"""A run's account of how its jobs have ended."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from factory.execution.plan.jobs import Jobs
from factory.execution.summary import RunProgress, Summary

_LEAST_MEASURED_SECONDS = 2


class UnderWay(NamedTuple):
    """What the workers have done of the batches that they hold."""

    stimuli: float = 0
    cost: float = 0
    workers: int = 0
    compiling: bool = False


class _Speedometer:
    """Measures only while the work goes steadily. Starting and compiling would make the rest look far too long."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._cost = 0.0
        self._stimuli = 0.0
        self._last_reading: tuple[float, float, float] | None = None

    def note(self, cost_done: float, count_done: float, is_steady: bool) -> None:
        now = time.monotonic()
        if is_steady and self._last_reading:
            then, cost_then, count_then = self._last_reading
            self._seconds += now - then
            self._cost += cost_done - cost_then
            self._stimuli += count_done - count_then
        self._last_reading = (now, cost_done, count_done) if is_steady else None

    def _is_known(self) -> bool:
        return self._seconds > _LEAST_MEASURED_SECONDS and self._cost > 0

    def stimuli_per_minute(self) -> float | None:
        return 60 * self._stimuli / self._seconds if self._is_known() else None

    def seconds_for(self, cost: float) -> float | None:
        return cost * self._seconds / self._cost if self._is_known() else None


class Ledger:
    def __init__(self, jobs: Jobs, summary: Summary) -> None:
        self.jobs, self.summary = jobs, summary
        self.settled = np.zeros(jobs.plan.left, bool)
        self.attempts: Counter[int] = Counter()
        self.unwritten_failures: list[dict[str, Any]] = []
        self.settled_cost = 0.0
        self._speed = _Speedometer()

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

    def progress(self, under_way: UnderWay = UnderWay()) -> RunProgress:  # noqa: B008 (it is immutable)
        """The share follows the count. The time left follows the costs, as one model may take far longer."""
        to_make = len(self.settled)
        count_done = self.summary.made + self.summary.failed + under_way.stimuli
        cost_done = self.settled_cost + under_way.cost
        self._speed.note(cost_done, count_done, is_steady=cost_done > 0 and not under_way.compiling)
        return RunProgress(
            to_make=to_make,
            made=self.summary.made,
            failed=self.summary.failed,
            share=min(1.0, count_done / to_make),
            workers=under_way.workers,
            per_minute=self._speed.stimuli_per_minute(),
            seconds_left=self._speed.seconds_for(max(0.0, self.jobs.total_cost - cost_done)),
            compiling=under_way.compiling,
        )
