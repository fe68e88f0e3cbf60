"""The real scheduler with stand-in GPUs, on a clock that jumps from one event to the next."""

import math
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import factory
from factory.execution.plan.jobs import Jobs
from factory.execution.ray.pool import with_spares
from factory.execution.schedule import scheduler
from factory.execution.schedule.ledger import Ledger
from factory.execution.schedule.pool import Capacity, Pool, WorkerHandle
from factory.execution.summary import Summary
from factory.execution.worker.messages import LARGEST_BATCH, Heartbeat, Outcome
from factory.synthesis.devices.kinds import GPU


class Costs(NamedTuple):
    """In seconds. Only `fixed` and `each` need the GPU."""

    fixed: float
    each: float
    preparing_each: float = 0
    storing_each: float = 0


class _StandIn(WorkerHandle):
    device, can_be_killed = GPU, False

    def __init__(self, cluster, starts_at):
        self.cluster, self.ready, self.free_at, self.sizes = cluster, cluster.at(starts_at, None), 0.0, []

    def make(self, batch, supplies):
        cluster, count, costs = self.cluster, len(batch.members), self.cluster.costs
        busy, before, after = costs.fixed + count * costs.each, count * costs.preparing_each, count * costs.storing_each
        self.free_at = max(self.free_at, cluster.now() + before) + busy
        self.sizes.append(count)
        cluster.busy_seconds += busy
        outcome = Outcome([member.job for member in batch.members], {}, before + busy + after, cluster.at_once)
        return cluster.at(self.free_at + after, outcome)

    def heartbeat(self):
        return Heartbeat()

    def stop(self):
        pass


@dataclass
class Cluster(Pool):
    """Workers beyond its `gpus` wait. An autoscaler gives each a node after `node_seconds`, up to `most_gpus`."""

    gpus: int
    costs: Costs
    most_gpus: int = 0
    node_seconds: float = 300
    at_once: int = LARGEST_BATCH
    counts_the_driver: bool = False  # whether the scheduler's real CPU time passes on the clock
    busy_seconds: float = 0
    workers: list = field(default_factory=list)
    arrivals: list = field(default_factory=list)  # of the autoscaler's nodes
    _jumped: float = 0
    _events: dict = field(default_factory=dict)

    def now(self):
        return self._jumped + self.counts_the_driver * time.thread_time()

    def at(self, moment, result):
        self._events[future := Future()] = moment, result
        return future

    def capacity(self):
        room = self.gpus + sum(moment <= self.now() for moment in self.arrivals)
        return Capacity(GPU, room, with_spares(GPU, room))

    def spawn(self):
        number, starts_at = len(self.workers), math.inf
        if number < self.gpus:
            starts_at = self.now() + 0.1 * number / self.gpus
        elif number < self.most_gpus:
            self.arrivals.append(starts_at := self.now() + self.node_seconds)
        self.workers.append(_StandIn(self, starts_at))
        return self.workers[-1]

    def _wait(self, futures, timeout, until):
        soonest = min((self._events[future][0] for future in futures), default=math.inf)
        self._jumped += max(0, min(soonest - self.now(), timeout)) + 1e-9
        done = [future for future in futures if self._events[future][0] <= self.now()]
        for future in done:
            future.set_result(self._events.pop(future)[1])
        return SimpleNamespace(done=done)

    def run(self, manifest):
        """Returns the seconds that it took."""
        plan = factory.plan(manifest, cluster=True)
        ledger, began = Ledger(Jobs(plan), Summary("", plan.total, 0)), self.now()
        with patch.multiple(scheduler, wait=self._wait, time=SimpleNamespace(monotonic=self.now)):
            scheduler.Scheduler(ledger, self, lambda progress: None).run()
        assert ledger.summary.made == plan.total
        return self.now() - began
