"""A pool whose workers answer as a test tells them to, and make nothing."""

from concurrent.futures import Future
from unittest.mock import patch

import factory
from factory.execution.plan.jobs import Jobs
from factory.execution.schedule import scheduler
from factory.execution.schedule.ledger import Ledger
from factory.execution.schedule.pool import Capacity, Pool, WorkerHandle
from factory.execution.summary import Summary
from factory.execution.worker.messages import Heartbeat, Outcome
from factory.synthesis.settings.devices import CPU


def answer(result):
    """Returns a future that is already done. If the result is an exception, the future raises it."""
    future = Future()
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
    return future


def jobs_of(batch):
    return [member.job for member in batch.members]


def success(batch):
    """Returns the outcome of a batch whose stimuli were all made, in one second each."""
    return Outcome(made=jobs_of(batch), seconds=len(batch.members))


def always_succeed(worker, batch):
    return answer(success(batch))


def first_worker_returns(future):
    """Returns a script in which the first worker answers every batch with this future, and all others succeed."""

    def script(worker, batch):
        return future if worker.number == 0 else answer(success(batch))

    return script


class ScriptedWorker(WorkerHandle):
    def __init__(self, pool):
        self._pool = pool
        self.device = pool.device
        self.ready = answer(pool.start_error)
        self.number = len(pool.workers)
        self.batches = []
        self.is_stopped = False

    def make(self, batch, files):
        self.batches.append(batch)
        return self._pool.script(self, batch)

    def heartbeat(self):
        return self._pool.heartbeat()

    def stop(self):
        self.is_stopped = True


class ScriptedPool(Pool):
    """`script(worker, batch)` returns the future of each batch, and `heartbeat()` any worker's heartbeat."""

    def __init__(self, script=always_succeed, *, size=2, device=CPU, start_error=None, heartbeat=Heartbeat):
        self.script = script
        self.size = size
        self.device = device
        self.start_error = start_error
        self.heartbeat = heartbeat
        self.workers = []  # all that were ever spawned

    def capacity(self):
        return Capacity(self.device, slots=self.size, wanted=self.size)

    def spawn(self):
        self.workers.append(ScriptedWorker(self))
        return self.workers[-1]

    def run(self, manifest, on_progress=lambda progress: None):
        """Lets the real scheduler, with short ticks, work through the manifest. Returns its ledger."""
        plan = factory.plan(manifest)
        ledger = Ledger(Jobs(plan), Summary("", plan.total, already_done=0))
        with patch.object(scheduler, "_TICK_SECONDS", 0.005):
            scheduler.Scheduler(ledger, self, on_progress).run()
        assert all(worker.is_stopped for worker in self.workers)
        return ledger
