"""The scheduler's decisions, with scripted workers."""

import threading
from concurrent.futures import Future

import pytest

from factory.errors import NodeUnusable, WorkerLost
from factory.execution.schedule import watchdog
from factory.execution.worker.messages import Heartbeat, Outcome
from factory.synthesis.settings.devices import CPU, GPU
from harness.studies import TINY, save, texture, write_manifest
from tests.execution.scripted_pool import ScriptedPool, answer, first_worker_returns, jobs_of, success


def test_each_job_goes_out_once_with_seeds_and_models_together(tmp_path):
    models = [TINY, TINY | {"name": "costly", "iterations": 9}]
    pool = ScriptedPool()
    assert pool.run(write_manifest(tmp_path, pictures=8, seeds=20, models=models)).summary.made == 320

    jobs = []
    groups_visited = 0
    for worker in pool.workers:
        members = [member for batch in worker.batches for member in batch.members]
        assert members[0].row["variant"] == "costly"
        assert len(worker.batches[-1].members) < 5
        jobs += [member.job for member in members]
        groups_visited += len({(member.row["variant"], member.row["source"]) for member in members})
    assert sorted(jobs) == list(range(320))
    # Of the 16 groups, only the last are shared between the two workers.
    assert groups_visited <= 16 + 2


@pytest.mark.parametrize("device", [CPU, GPU], ids=["cpu", "cuda"])
def test_a_stimulus_that_kills_its_worker_fails_alone(tmp_path, device):
    def die_of_job_5(worker, batch):
        return answer(WorkerLost("segfault") if 5 in jobs_of(batch) else success(batch))

    ledger = ScriptedPool(die_of_job_5, device=device).run(write_manifest(tmp_path, pictures=4, seeds=5))
    assert ledger.summary.made == 19
    (failure,) = ledger.unwritten_failures
    assert failure["attempts"] == 3
    assert "segfault" in failure["error"]


def test_a_hung_worker_is_replaced(tmp_path):
    pool = ScriptedPool(first_worker_returns(Future()), size=1)
    assert pool.run(write_manifest(tmp_path, pictures=4, resources={"worker_patience": 1})).summary.made == 8
    assert len(pool.workers) == 2


def test_a_slow_workers_last_batch_is_repeated_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "_REPEAT_MARGIN_SECONDS", 0.05)
    pool = ScriptedPool(first_worker_returns(Future()), heartbeat=lambda: Heartbeat(beats=1, share=0.001, first_job=0))
    assert pool.run(write_manifest(tmp_path, pictures=4)).summary.made == 8
    slow, fast = pool.workers
    assert fast.batches[-1].members == slow.batches[0].members


def test_a_stimulus_that_two_workers_hold_counts_once(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "_REPEAT_MARGIN_SECONDS", 0.05)
    answers_for_job_0 = []
    shares = []

    def hold_job_0(worker, batch):
        if jobs_of(batch) != [0]:
            return answer(success(batch))
        answers_for_job_0.append(Future())
        return answers_for_job_0[-1]

    def finish_once_both_hold_it(progress):
        if len(answers_for_job_0) == 2 and not shares:
            shares.append(progress.share)
            for future in answers_for_job_0:
                future.set_result(Outcome(made=[0], seconds=1))

    pool = ScriptedPool(hold_job_0, heartbeat=lambda: Heartbeat(beats=1, share=0.01, first_job=0))
    summary = pool.run(write_manifest(tmp_path, pictures=1, seeds=2), finish_once_both_hold_it).summary
    assert summary.made == 2
    # One of the two stimuli is made, and both workers are a hundredth of the way through the other.
    assert shares == [pytest.approx(1.01 / 2)]


def test_idle_workers_are_let_go_before_the_end(tmp_path):
    late_answer = Future()
    alive_at_the_end = []

    def finish(batch):
        alive_at_the_end.extend(worker for worker in pool.workers if not worker.is_stopped)
        late_answer.set_result(success(batch))

    def first_worker_takes_a_second(worker, batch):
        if worker.number > 0:
            return answer(success(batch))
        threading.Timer(1, finish, [batch]).start()
        return late_answer

    pool = ScriptedPool(first_worker_takes_a_second, size=6)
    pool.run(write_manifest(tmp_path, pictures=4, seeds=3))
    assert len(pool.workers) == 6
    assert len(alive_at_the_end) == 2  # the busy one, and one in reserve


def test_a_variant_that_always_fails_is_given_up_and_the_rest_is_made(tmp_path):
    def fail_broken_variant(worker, batch):
        if batch.members[0].row["variant"] == "broken":
            return answer(Outcome(failed=dict.fromkeys(jobs_of(batch), "no good")))
        return answer(success(batch))

    models = [TINY, TINY | {"name": "broken", "scales": 1}]
    summary = ScriptedPool(fail_broken_variant).run(write_manifest(tmp_path, 30, seeds=100, models=models)).summary
    assert summary.made == 3000
    assert 20 <= summary.failed < 600
    assert "broken: no good" in summary.stopped


def test_workers_that_never_start_end_the_run(tmp_path):
    with pytest.raises(WorkerLost, match="no worker will start.*ImportError"):
        ScriptedPool(start_error=WorkerLost("ImportError")).run(write_manifest(tmp_path, pictures=4))


def test_a_lost_gpus_batches_are_not_made_one_by_one(tmp_path):
    pool = ScriptedPool(first_worker_returns(answer(WorkerLost("gone"))), size=1, device=GPU)
    assert pool.run(write_manifest(tmp_path, pictures=4, seeds=32)).summary.made == 128
    assert [len(batch.members) for batch in pool.workers[1].batches] == [32] * 4


def test_the_jobs_of_a_wrong_device_go_to_another(tmp_path):
    wrong = NodeUnusable("node a: computes wrongly", node="a")
    pool = ScriptedPool(first_worker_returns(answer(wrong)), device=GPU)
    pool.leave_out = lambda unusable, device: None
    summary = pool.run(write_manifest(tmp_path, pictures=4, seeds=50)).summary
    assert summary.made == 200
    assert summary.remarks == ["left out node a: computes wrongly"]


def test_failures_between_successes_are_no_reason_to_give_up(tmp_path):
    def fail_odd_jobs(worker, batch):
        made = [job for job in jobs_of(batch) if job % 2 == 0]
        failed = {job: "no good" for job in jobs_of(batch) if job % 2 == 1}
        return answer(Outcome(made, failed, seconds=len(batch.members)))

    summary = ScriptedPool(fail_odd_jobs, size=1).run(write_manifest(tmp_path, pictures=1, seeds=200)).summary
    assert (summary.made, summary.failed, summary.stopped) == (100, 100, None)


def test_a_source_that_changes_during_the_run_fails_and_is_not_sent(tmp_path):
    pool = ScriptedPool()
    manifest = write_manifest(tmp_path, pictures=2, seeds=2)
    summary = pool.run(manifest, on_progress=lambda progress: save(tmp_path / "photos/p1.png", texture(9))).summary
    assert (summary.made, summary.failed) == (2, 2)
    ((reason, names),) = summary.reasons.items()
    assert reason.startswith("the source has changed")
    assert names == ["photos/p1.png (tiny)"]
    members = [member for worker in pool.workers for batch in worker.batches for member in batch.members]
    assert {member.row["source"] for member in members} == {"photos/p0.png"}
