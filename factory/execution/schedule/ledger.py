"""Keeps account of a run's jobs, and works out its progress. A job is settled once it is made or has failed."""

import time
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from factory.execution.plan.jobs import Jobs
from factory.execution.summary import RunProgress, Summary
from factory.store.sql.database import Row

_LEAST_MEASURED_SECONDS = 2  # before a speed is shown
# The seeds of a source fail close together, so a look at the last few names keeps a source from being listed twice.
_RECENT_NAMES = 8


class UnderWay(NamedTuple):
    """What the workers have done so far of the batches that they hold."""

    stimuli: float = 0  # one that is half made counts 0.5
    cost: float = 0  # the same, with each weighted by `Jobs.cost`
    workers: int = 0  # that have started
    compiling: bool = False


_NOTHING_UNDER_WAY = UnderWay()


class Ledger:
    def __init__(self, jobs: Jobs, summary: Summary) -> None:
        self.jobs = jobs
        self.summary = summary
        self.settled = np.zeros(len(jobs), bool)
        self.settled_cost = 0.0
        self.deaths: Counter[int] = Counter()  # by job, how many workers have died while they held nothing else
        self.unwritten_failures: list[Row] = []  # `Upkeep` moves them to the output
        self._speedometer = _Speedometer()

    def unsettled(self, jobs: list[int]) -> list[int]:
        return [job for job in jobs if not self.settled[job]]

    def settle(self, job: int, error: str | None) -> None:
        """An `error` of None means that the job is made."""
        self.settled[job] = True
        self.settled_cost += self.jobs.cost(job)
        if error is None:
            self.summary.made += 1
        else:
            self._record_failure(job, error)

    def _record_failure(self, job: int, error: str) -> None:
        row = self.jobs.row(job)
        row["error"] = error
        row["attempts"] = max(1, self.deaths[job])
        row["failed_at"] = datetime.now(UTC)
        row["manifest"] = self.jobs.study.manifest.name
        self.unwritten_failures.append(row)

        self.summary.failed += 1
        names = self.summary.reasons.setdefault(error, [])
        name = f"{row['source']} ({row['variant']})"
        if name not in names[-_RECENT_NAMES:]:
            names.append(name)

    def add_remark(self, remark: str) -> None:
        if remark not in self.summary.remarks:
            self.summary.remarks.append(remark)

    def progress(self, under_way: UnderWay = _NOTHING_UNDER_WAY) -> RunProgress:
        """The share follows the count of stimuli. The time left follows their costs, in which models differ widely."""
        stimuli_done = self.summary.made + self.summary.failed + under_way.stimuli
        cost_done = self.settled_cost + under_way.cost
        if cost_done > 0 and not under_way.compiling:
            self._speedometer.record(_Reading(time.monotonic(), cost_done, stimuli_done))
        else:
            self._speedometer.pause()  # Starting and compiling would make the rest of the run look far too long.
        return RunProgress(
            to_make=len(self.jobs),
            made=self.summary.made,
            failed=self.summary.failed,
            share=min(1.0, stimuli_done / len(self.jobs)),
            workers=under_way.workers,
            per_minute=self._speedometer.stimuli_per_minute(),
            seconds_left=self._speedometer.seconds_for(max(0.0, self.jobs.total_cost - cost_done)),
            compiling=under_way.compiling,
        )


class _Reading(NamedTuple):
    time: float
    cost_done: float
    stimuli_done: float


class _Speedometer:
    """Adds up the time and the work between successive readings, unless there was a pause between them."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._cost = 0.0
        self._stimuli = 0.0
        self._last: _Reading | None = None

    def record(self, reading: _Reading) -> None:
        if self._last:
            self._seconds += reading.time - self._last.time
            self._cost += reading.cost_done - self._last.cost_done
            self._stimuli += reading.stimuli_done - self._last.stimuli_done
        self._last = reading

    def pause(self) -> None:
        self._last = None

    def stimuli_per_minute(self) -> float | None:
        return 60 * self._stimuli / self._seconds if self._has_measured_enough() else None

    def seconds_for(self, cost: float) -> float | None:
        return cost * self._seconds / self._cost if self._has_measured_enough() else None

    def _has_measured_enough(self) -> bool:
        return self._seconds > _LEAST_MEASURED_SECONDS and self._cost > 0
