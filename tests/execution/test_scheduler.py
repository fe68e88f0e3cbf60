"""The scheduler's decisions, with scripted workers."""

import threading
from concurrent.futures import Future

import pytest

import factory
from factory.errors import NodeUnusable, WorkerLost
from factory.execution.plan.jobs import Jobs
from factory.execution.running import publication_pause
from factory.execution.schedule import scheduler
from factory.execution.schedule.ledger import Ledger
from factory.execution.schedule.pool import Capacity, Pool, WorkerHandle
from factory.execution.summary import Summary
from factory.execution.worker.messages import Heartbeat, Outcome
from factory.synthesis.devices.kinds import KINDS
from harness.stand_in_gpus import Cluster, Costs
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
        return Capacity(KINDS[self.device], self.size, self.size)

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


@pytest.mark.parametrize("device", KINDS)
def test_a_stimulus_that_kills_its_worker_fails_alone(schedule, device):
    def script(slot, batch):
        return finished(WorkerLost("segfault")) if any(member.job == 5 for member in batch.members) else made(batch)

    ledger = schedule(ScriptedPool(script, device=device), seeds=5)
    (failure,) = ledger.unwritten_failures
    assert ledger.summary.made == 19 and failure["attempts"] == 3 and "segfault" in failure["error"]


def test_a_hung_worker_is_replaced(schedule):
    pool = ScriptedPool(lambda slot, batch: made(batch) if slot.number else Future(), size=1)
    assert schedule(pool, resources={"worker_patience": 1}).summary.made == 8
    assert len(pool.slots) == 2


def test_a_slow_workers_last_batch_is_repeated_elsewhere(schedule, monkeypatch):
    monkeypatch.setattr(scheduler, "_BACKUP_AFTER_SECONDS", 0.05)
    pool = ScriptedPool(lambda slot, batch: made(batch) if slot.number else Future(), heartbeat=Heartbeat(1, 0.001, 0))
    assert schedule(pool).summary.made == 8
    assert pool.slots[1].batches[-1].members == pool.slots[0].batches[0].members


def test_a_stimulus_that_two_workers_hold_counts_once_in_the_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_TICK_SECONDS", 0.005)
    monkeypatch.setattr(scheduler, "_BACKUP_AFTER_SECONDS", 0.05)
    answer = Future()
    shares = []

    def script(slot, batch):
        return answer if batch.members[0].job == 0 else made(batch)

    def on_tick(progress):
        holders = sum(batch.members[0].job == 0 for slot in pool.slots for batch in slot.batches)
        if holders == 2 and not answer.done():
            shares.append(progress.share)
            answer.set_result(Outcome([0], seconds=1))

    pool = ScriptedPool(script, heartbeat=Heartbeat(1, 0.01, 0))
    plan = factory.plan(write_manifest(tmp_path, pictures=1, seeds=2))
    scheduler.Scheduler(Ledger(Jobs(plan), Summary("", plan.total, 0)), pool, on_tick).run()
    # One of the two stimuli is made, and both workers are a hundredth of the way through the other.
    assert shares == [pytest.approx(1.01 / 2)]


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


def test_a_lost_gpus_batches_are_not_made_one_by_one(schedule):
    pool = ScriptedPool(lambda slot, batch: made(batch) if slot.number else finished(WorkerLost("gone")), 1, "cuda")
    assert schedule(pool, seeds=32).summary.made == 128
    assert [len(batch.members) for batch in pool.slots[1].batches] == [32] * 4


def test_the_jobs_of_a_wrong_device_go_to_another(schedule):
    wrong = NodeUnusable("node a: computes wrongly", "a")
    pool = ScriptedPool(lambda slot, batch: made(batch) if slot.number else finished(wrong), device="cuda")
    pool.leave_out = lambda unusable, device: None
    summary = schedule(pool, seeds=50).summary
    assert summary.made == 200 and summary.remarks == ["left out node a: computes wrongly"]


def texforms(folder, seeds, **sweeps):
    return write_manifest(folder, 10, seeds=seeds, models=[{"model": "fast-fs-texform", "prepare": "texture"} | sweeps])


@pytest.mark.parametrize(
    ("gpus", "at_once", "sizes"),
    [(1, 64, [[50, 50]]), (4, 64, [[25]] * 4), (2, 20, [[50]] * 2), (3, 64, [[34], [33], [33]])],
)
def test_gpus_get_few_even_batches(tmp_path, gpus, at_once, sizes):
    cluster = Cluster(gpus, Costs(13, 0.1), at_once=at_once)
    cluster.run(texforms(tmp_path, 10))
    assert [worker.sizes for worker in cluster.workers if worker.sizes] == sizes


@pytest.mark.slow
@pytest.mark.parametrize("gpus", [4, 64])
@pytest.mark.parametrize("costs", [Costs(13, 0.05), Costs(1.7, 0.4, 0.02, 0.01), Costs(120, 1, 0.02, 0.01)])
@pytest.mark.parametrize("scales", [[0.5], [0.3, 0.4, 0.5, 0.6]])
def test_gpus_are_kept_busy(tmp_path, gpus, costs, scales):
    cluster = Cluster(gpus, costs)
    seconds = cluster.run(texforms(tmp_path, 1000 // len(scales), scale=scales))
    assert cluster.busy_seconds / (gpus * seconds) > 0.9
    assert sum(len(worker.sizes) for worker in cluster.workers) < 1.3 * 10_000 / 64  # and not with small batches


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "most", "nodes", "rounds"), [(1000, 16, 16, 1), (9000, 64, 64, 2), (10, 16, 2, 1)])
def test_an_autoscaler_is_asked_for_many_nodes_at_once_if_there_is_work(tmp_path, seeds, most, nodes, rounds):
    cluster = Cluster(0, Costs(13, 0.1), most_gpus=most, node_seconds=100)
    cluster.run(texforms(tmp_path, seeds))
    assert len(cluster.arrivals) == nodes and max(cluster.arrivals) < 100 * rounds + 10
