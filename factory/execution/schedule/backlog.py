"""The jobs that are left, and who gets which. A job is its index in the plan."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence

import numpy as np

from factory.execution.plan.planning import Plan

_HOPELESS_RUN = 20  # failures in a row
_HOPELESS_SOURCES = 5


class Backlog:
    """Jobs come in groups, one for each variant and source. A worker keeps a group until it is done or split."""

    def __init__(self, plan: Plan) -> None:
        self.variants, self.sources = plan.jobs["variant_index"], plan.jobs["source_index"]
        self._study = plan.study
        changes = np.flatnonzero(np.diff(self.variants) | np.diff(self.sources)) + 1
        self._ends, self._cursor = np.append(changes, len(self.variants)), 0
        self._lanes: dict[Hashable, range] = {}
        self._returned: deque[range] = deque()
        self._suspects: deque[list[int]] = deque()
        self._failing: dict[int, Counter[int]] = {}  # for each variant, the sources of its present run of failures
        self.abandoned: dict[tuple[int, int | None], str] = {}  # (variant, source or all): the last error
        self.waiting = len(self.variants)
        self.waiting_by_variant = np.bincount(self.variants)

    @property
    def has_suspects(self) -> bool:
        """They come first, and a worker must hold nothing beside them."""
        return bool(self._suspects)

    def _count(self, job: int, change: int) -> None:
        self.waiting += change
        self.waiting_by_variant[self.variants[job]] += change

    def next_job(self, worker: Hashable) -> int | None:
        """What `take` would begin with."""
        if self._suspects:
            return self._suspects[0][0]
        while lane := self._lane(worker):
            variant, source = self._group(lane[0])
            if (variant, None) not in self.abandoned and (variant, source) not in self.abandoned:
                return lane[0]
            self._count(lane[0], -len(self._lanes.pop(worker)))
        return None

    def take(self, worker: Hashable, count: int) -> list[int]:
        """Up to `count` jobs of one variant and frame size. Suspects go as they were given back."""
        jobs = self._suspects.popleft() if self._suspects else self._from_lanes(worker, count)
        if jobs:
            self._count(jobs[0], -len(jobs))
        return jobs

    def _from_lanes(self, worker: Hashable, count: int) -> list[int]:
        jobs: list[int] = []
        while len(jobs) < count and (job := self.next_job(worker)) is not None:
            if jobs and self._kind(job) != self._kind(jobs[0]):
                break
            lane, room = self._lanes[worker], count - len(jobs)
            jobs, self._lanes[worker] = [*jobs, *lane[:room]], lane[room:]
        return jobs

    def _group(self, job: int) -> tuple[int, int]:
        return int(self.variants[job]), int(self.sources[job])

    def _kind(self, job: int) -> Hashable:
        return self.variants[job], self._study.frame(*self._group(job))

    def _lane(self, worker: Hashable) -> range:
        if not self._lanes.get(worker):
            self._lanes[worker] = self._returned.popleft() if self._returned else self._fresh() or self._stolen()
        return self._lanes[worker]

    def _fresh(self) -> range:
        start = self._cursor
        if start < len(self.variants):
            self._cursor = int(self._ends[np.searchsorted(self._ends, start, "right")])
        return range(start, self._cursor)

    def _stolen(self) -> range:
        """The later half of the longest lane."""
        owner = max(self._lanes, key=lambda worker: len(self._lanes[worker]), default=None)
        lane = self._lanes.get(owner, range(0))
        self._lanes[owner] = lane[: len(lane) // 2]
        return lane[len(lane) // 2 :]

    def release(self, worker: Hashable, suspects: Sequence[list[int]] = ()) -> None:
        """The worker gives up its group. If it has died, any of the batches of `suspects` may have killed it."""
        if lane := self._lanes.pop(worker, None):
            self._returned.appendleft(lane)
        for jobs in filter(None, suspects):
            self._suspects.append(jobs)
            self._count(jobs[0], len(jobs))

    def note(self, job: int, error: str | None) -> None:
        """Gives up on a source whose seeds keep failing, and on a variant whose sources do."""
        variant, source = self._group(job)
        if error is None:
            self._failing.pop(variant, None)
            return
        failing = self._failing.setdefault(variant, Counter())
        failing[source] += 1
        if failing[source] >= _HOPELESS_RUN:
            self.abandoned[variant, source] = error
        if failing.total() >= _HOPELESS_RUN and len(failing) >= _HOPELESS_SOURCES:
            self.abandoned[variant, None] = error
