"""The real scheduler with stand-in GPUs, on a simulated clock that jumps from one event to the next."""

import math
import time
from concurrent.futures import Future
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
from factory.synthesis.settings.devices import GPU


class Costs(NamedTuple):
    """The seconds that a batch takes. Preparing and storing do not occupy the GPU."""

    gpu_per_batch: float
    gpu_per_member: float
    preparing_per_member: float = 0
    storing_per_member: float = 0


class _Event(NamedTuple):
    time: float
    result: object


class _Clock:
    """With `counts_the_driver`, the CPU time that the scheduler really uses passes on this clock too."""

    def __init__(self, *, counts_the_driver):
        self._counts_the_driver = counts_the_driver
        self._skipped_seconds = 0.0
        self._events = {}

    def now(self):
        if self._counts_the_driver:
            return self._skipped_seconds + time.thread_time()
        return self._skipped_seconds

    def future_at(self, moment, result=None):
        """Returns a future that gets this result at that moment."""
        future = Future()
        self._events[future] = _Event(moment, result)
        return future

    def wait(self, futures, timeout, return_when):
        """Stands in for `concurrent.futures.wait`, and skips ahead to the first event or to the time-out."""
        first_event = min((self._events[future].time for future in futures), default=math.inf)
        seconds = max(0, min(first_event - self.now(), timeout))
        self._skipped_seconds += seconds + 1e-9  # A rounding error must not leave the clock just short of the event.
        done = [future for future in futures if self._events[future].time <= self.now()]
        for future in done:
            future.set_result(self._events.pop(future).result)
        return SimpleNamespace(done=done)


class _StandInGpu(WorkerHandle):
    device = GPU
    can_be_killed = False  # It has no heartbeat.

    def __init__(self, cluster, starts_at):
        self._cluster = cluster
        self._gpu_free_at = 0.0
        self.ready = cluster.clock.future_at(starts_at)
        self.batch_sizes = []

    def make(self, batch, files):
        cluster = self._cluster
        size = len(batch.members)
        preparing = size * cluster.costs.preparing_per_member
        on_gpu = cluster.costs.gpu_per_batch + size * cluster.costs.gpu_per_member
        storing = size * cluster.costs.storing_per_member

        gets_gpu_at = max(self._gpu_free_at, cluster.clock.now() + preparing)
        self._gpu_free_at = gets_gpu_at + on_gpu
        self.batch_sizes.append(size)
        cluster.busy_seconds += on_gpu
        jobs = [member.job for member in batch.members]
        outcome = Outcome(made=jobs, seconds=preparing + on_gpu + storing, at_once=cluster.at_once)
        return cluster.clock.future_at(self._gpu_free_at + storing, outcome)

    def heartbeat(self):
        return Heartbeat()

    def stop(self):
        pass


class Cluster(Pool):
    """A cluster that begins with `gpus` GPUs, each of which synthesizes `at_once` stimuli together.

    Further workers wait. An autoscaler gives each a node after `node_seconds`, until there are `most_gpus` in all.
    """

    def __init__(self, gpus, costs, *, most_gpus=0, node_seconds=300, at_once=LARGEST_BATCH, counts_the_driver=False):
        self._gpus = gpus
        self._most_gpus = most_gpus
        self._node_seconds = node_seconds
        self.costs = costs
        self.at_once = at_once
        self.clock = _Clock(counts_the_driver=counts_the_driver)
        self.workers = []
        self.node_arrivals = []  # the times at which the autoscaler's nodes join
        self.busy_seconds = 0.0  # of all GPUs together

    def capacity(self):
        added_gpus = sum(1 for arrival in self.node_arrivals if arrival <= self.clock.now())
        slots = self._gpus + added_gpus
        return Capacity(GPU, slots, wanted=with_spares(GPU, slots))

    def spawn(self):
        number = len(self.workers)
        if number < self._gpus:
            starts_at = self.clock.now() + 0.1 * number / self._gpus  # Real workers start one by one too.
        elif number < self._most_gpus:
            starts_at = self.clock.now() + self._node_seconds
            self.node_arrivals.append(starts_at)
        else:
            starts_at = math.inf
        worker = _StandInGpu(self, starts_at)
        self.workers.append(worker)
        return worker

    def run(self, manifest):
        """Schedules the whole manifest, and returns the simulated seconds that this took."""
        plan = factory.plan(manifest, cluster=True)
        ledger = Ledger(Jobs(plan), Summary("", plan.total, already_done=0))
        began = self.clock.now()
        with patch.multiple(scheduler, wait=self.clock.wait, time=SimpleNamespace(monotonic=self.clock.now)):
            scheduler.Scheduler(ledger, self, lambda progress: None).run()
        assert ledger.summary.made == plan.total
        return self.clock.now() - began
