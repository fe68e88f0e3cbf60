"""A hung worker is replaced and a slow one is not. These tests run on a clock that gains 10 s at each tick."""

import itertools
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from factory.execution.schedule import scheduler
from factory.execution.worker.messages import Heartbeat
from harness.studies import write_manifest
from tests.execution.scripted_pool import ScriptedPool, first_worker_returns, success

BATCH_SECONDS = 600


@pytest.fixture
def replacement_time(tmp_path, monkeypatch):
    """This function gives the only worker a batch of ten minutes, and returns the time of its replacement, or None."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def run_with(heartbeat):
        late_answer = Future()
        pool = ScriptedPool(first_worker_returns(late_answer), size=1, heartbeat=heartbeat)
        ticks_with_replacement = []

        def advance_clock(progress):
            if len(pool.workers) > 1:
                ticks_with_replacement.append(clock.now)
            if clock.now == BATCH_SECONDS:
                late_answer.set_result(success(pool.workers[0].batches[0]))
            clock.now += 10

        resources = {"worker_patience": 100, "store_patience": 300}
        manifest = write_manifest(tmp_path, pictures=1, seeds=1, resources=resources)
        assert pool.run(manifest, advance_clock).summary.made == 1
        return min(ticks_with_replacement, default=None)

    return run_with


def test_a_worker_whose_heartbeat_stands_still_is_replaced_after_worker_patience(replacement_time):
    assert 100 < replacement_time(lambda: Heartbeat(beats=7)) <= 140


def test_a_worker_that_is_storing_also_gets_store_patience(replacement_time):
    assert 400 < replacement_time(lambda: Heartbeat(beats=7, storing=True)) <= 440


def test_a_worker_whose_heartbeat_rises_is_never_replaced(replacement_time):
    ticks = itertools.count()
    assert replacement_time(lambda: Heartbeat(beats=next(ticks) // 9)) is None  # That is one beat in 90 s.
