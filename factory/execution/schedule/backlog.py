"""The jobs that have not been sent to a worker yet, and which worker gets which.

The seeds of one variant and source, a group, are best made by one worker, which then analyzes the source only once.
So each worker has a queue of its own, with what is left of one group. When that is empty, it takes the next group.
When no group is left, it steals half of the longest queue.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from factory.execution.plan.jobs import Jobs
from factory.execution.plan.remaining import Group


class Backlog:
    """The jobs of a group follow one another in the plan, so a queue is a `range`. A worker serves only as a key."""

    def __init__(self, jobs: Jobs, is_abandoned: Callable[[Group], bool]) -> None:
        self._jobs = jobs
        self._is_abandoned = is_abandoned
        variants = jobs.arrays.variant_indices
        sources = jobs.arrays.source_indices
        self.waiting = len(jobs)
        self._waiting_by_variant = np.bincount(variants)

        starts_new_group = (variants[1:] != variants[:-1]) | (sources[1:] != sources[:-1])
        self._group_bounds = np.concatenate([[0], np.flatnonzero(starts_new_group) + 1, [len(jobs)]])
        self._groups_begun = 0
        self._queues: dict[Hashable, range] = {}
        self._released_queues: deque[range] = deque()
        self._suspects: deque[list[int]] = deque()

    @property
    def has_suspects(self) -> bool:
        """Suspects are batches that were on a worker when it died. They go out before any other job."""
        return bool(self._suspects)

    def waiting_of_same_variant(self, job: int) -> int:
        return int(self._waiting_by_variant[self._jobs.arrays.variant_indices[job]])

    def next_job(self, worker: Hashable) -> int | None:
        """Returns the job with which `take` would begin, or None if none is left. Abandoned groups are dropped."""
        if self._suspects:
            return self._suspects[0][0]
        while queue := self._refilled_queue(worker):
            if not self._is_abandoned(self._jobs.group(queue[0])):
                return queue[0]
            del self._queues[worker]
            self._change_waiting(queue[0], -len(queue))
        return None

    def take(self, worker: Hashable, count: int) -> list[int]:
        """Removes up to `count` jobs of one variant and frame size. A suspect batch keeps the size that it has."""
        jobs = self._suspects.popleft() if self._suspects else self._take_from_queues(worker, count)
        if jobs:
            self._change_waiting(jobs[0], -len(jobs))
        return jobs

    def release_queue(self, worker: Hashable) -> None:
        """Hands the rest of the worker's group to whichever worker next needs jobs."""
        queue = self._queues.pop(worker, None)
        if queue:
            self._released_queues.appendleft(queue)

    def add_suspects(self, batches: Iterable[list[int]]) -> None:
        for jobs in batches:
            if jobs:
                self._suspects.append(jobs)
                self._change_waiting(jobs[0], len(jobs))

    def _change_waiting(self, job: int, change: int) -> None:
        """Changes the count of all waiting jobs, and that of this job's variant."""
        self.waiting += change
        self._waiting_by_variant[self._jobs.arrays.variant_indices[job]] += change

    def _take_from_queues(self, worker: Hashable, count: int) -> list[int]:
        jobs: list[int] = []
        while len(jobs) < count:
            job = self.next_job(worker)
            if job is None or (jobs and not self._can_share_batch(job, jobs[0])):
                break
            queue = self._queues[worker]
            missing = count - len(jobs)
            jobs += queue[:missing]
            self._queues[worker] = queue[missing:]
        return jobs

    def _can_share_batch(self, job: int, other: int) -> bool:
        variants = self._jobs.arrays.variant_indices
        return variants[job] == variants[other] and self._jobs.frame(job) == self._jobs.frame(other)

    def _refilled_queue(self, worker: Hashable) -> range:
        """Returns the worker's queue, which is empty only if no queue has any job left."""
        if not self._queues.get(worker):
            self._queues[worker] = self._new_queue()
        return self._queues[worker]

    def _new_queue(self) -> range:
        if self._released_queues:
            return self._released_queues.popleft()
        if self._groups_begun < len(self._group_bounds) - 1:
            start, end = self._group_bounds[self._groups_begun : self._groups_begun + 2].tolist()
            self._groups_begun += 1
            return range(start, end)
        return self._steal_from_longest_queue()

    def _steal_from_longest_queue(self) -> range:
        """Takes its later half, or its last job."""
        if not self._queues:
            return range(0)
        owner = max(self._queues, key=lambda worker: len(self._queues[worker]))
        queue = self._queues[owner]
        middle = len(queue) // 2
        self._queues[owner] = queue[:middle]
        return queue[middle:]
