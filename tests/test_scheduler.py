"""The scheduler's decisions, with scripted workers."""

import threading
from concurrent.futures import Future

import pytest

import factory
from factory.errors import WorkerLost
from factory.execution import scheduler
from factory.execution.jobs import Jobs
from factory.execution.ledger import Ledger
from factory.execution.messages import Heartbeat, Outcome
from factory.execution.pool import Pool, WorkerHandle
from factory.execution.running import publication_pause
from factory.execution.summary import Summary
from factory.synthesis.devices import KINDS
from harness.studies import TINY, write_manifest


def finished(result):
    future = Future()
    (future.set_exception if isinstance(result, Exception) else future.set_result)(result)
    return future


def made(batch):
    return finished(Outcome([member.job for member in batch.members], seconds=len(batch.members)))


class ScriptedHandle(WorkerHandle):
    def __init__(self, pool):
        self.pool, self.device, self.number, self.stopped, self.batches = (
            pool,
            KINDS[pool.device],
            len(pool.slots),
            False,
            [],
        )
        self.ready = finished(pool.start)

    def make(self, batch, supplies):
        self.batches.append(batch)
        return self.pool.script(self, batch)

    def heartbeat(self):
        return self.pool.heartbeat

    def stop(self):
        self.stopped = True


class ScriptedPool(Pool):
    def __init__(self, script, size=2, device="cpu", start=None, heartbeat=None):
        self.script, self.size, self.device, self.start, self.slots = script, size, device, start, []
        self.heartbeat = heartbeat or Heartbeat()

    def capacity(self):
        return KINDS[self.device], self.size

    def spawn(self):
        self.slots.append(ScriptedHandle(self))
        return self.slots[-1]


@pytest.fixture
def schedule(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_TICK_SECONDS", 0.005)

    def call(pool, pictures=4, **keys):
        plan = factory.plan(write_manifest(tmp_path, pictures, **keys))
        ledger = Ledger(Jobs(plan), Summary("", plan.total, 0))
        scheduler.Scheduler(ledger, pool, lambda progress: None).run()
        assert all(slot.stopped for slot in pool.slots)
        return ledger

    return call


def test_each_job_goes_out_once_with_seeds_and_models_together(schedule):
    pool = ScriptedPool(lambda slot, batch: made(batch))
    assert schedule(pool, 8, seeds=20, models=[TINY, TINY | {"name": "costly", "iterations": 9}]).summary.made == 320
    assert len({member.job for slot in pool.slots for batch in slot.batches for member in batch.members}) == 320
    visits = 0
    for slot in pool.slots:
        order = [(member.row["variant"], member.row["source"]) for batch in slot.batches for member in batch.members]
        assert order[0][0] == "costly" and len(slot.batches[-1].members) < 5
        visits += len(set(order))
    assert visits <= 16 + 2


def test_a_stimulus_that_kills_its_worker_fails_alone(schedule):
    def script(slot, batch):
        return finished(WorkerLost("segfault")) if any(member.job == 5 for member in batch.members) else made(batch)

    ledger = schedule(ScriptedPool(script), seeds=5)
    (failure,) = ledger.unwritten_failures
    assert ledger.summary.made == 19 and failure["attempts"] == 3 and "segfault" in failure["error"]


def test_a_hung_worker_is_replaced(schedule):
    pool = ScriptedPool(lambda slot, batch: made(batch) if slot.number else Future(), size=1)
    assert schedule(pool, resources={"worker_patience": 1}).summary.made == 8
    assert len(pool.slots) == 2


def test_a_slow_workers_last_batch_is_repeated_elsewhere(schedule, monkeypatch):
    monkeypatch.setattr(scheduler, "_BACKUP_AFTER_SECONDS", 0.05)
    pool = ScriptedPool(lambda slot, batch: made(batch) if slot.number else Future(), heartbeat=Heartbeat(1, 0.001))
    assert schedule(pool).summary.made == 8
    assert pool.slots[1].batches[-1].members == pool.slots[0].batches[0].members


def test_idle_workers_are_let_go_before_the_end(schedule):
    last, alive = Future(), []

    def script(slot, batch):
        if slot.number:
            return made(batch)
        threading.Timer(
            1, lambda: (alive.extend(s for s in pool.slots if not s.stopped), last.set_result(made(batch).result()))
        ).start()
        return last

    pool = ScriptedPool(script, size=6)
    schedule(pool, seeds=3)
    assert len(pool.slots) == 6 and len(alive) == 2


def test_a_variant_that_always_fails_is_given_up_and_the_rest_is_made(schedule):
    def script(slot, batch):
        broken = batch.members[0].row["variant"] == "broken"
        return finished(Outcome(failed={member.job: "no good" for member in batch.members})) if broken else made(batch)

    summary = schedule(
        ScriptedPool(script), 30, seeds=100, models=[TINY, TINY | {"name": "broken", "scales": 1}]
    ).summary
    assert summary.made == 3000 and 20 <= summary.failed < 600
    assert "broken: no good" in summary.stopped


def test_workers_that_never_start_end_the_run(schedule):
    with pytest.raises(WorkerLost, match="no worker will start.*ImportError"):
        schedule(ScriptedPool(None, start=WorkerLost("ImportError")))


def test_a_long_run_publishes_ever_less_often():
    elapsed, count = 0, 0
    while elapsed < 86400:
        elapsed, count = elapsed + publication_pause(elapsed, 0.1), count + 1
    assert count < 50 and publication_pause(10, 0.1) == 15 and publication_pause(10, 5) == 100
