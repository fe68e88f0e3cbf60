"""A worker with a GPU, as far as a CPU can stand in for one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch

import factory
from factory.execution.direct import checking
from factory.execution.plan import planning
from factory.execution.plan.jobs import Jobs
from factory.execution.worker import committing, worker
from factory.execution.worker.messages import Batch, Member, WorkerSetup
from factory.synthesis import engine
from factory.synthesis.devices import backend
from factory.synthesis.settings import devices
from factory.synthesis.settings.devices import Tuning
from harness.studies import TINY, assert_sound, rows, write_manifest
from tests.synthesis.pretend_gpu import PretendGpu


@pytest.mark.slow
@pytest.mark.parametrize(
    "message",
    [
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuFFT error: CUFFT_INTERNAL_ERROR",
        "GET was unable to find an engine to execute this computation",
    ],
)
def test_a_librarys_own_words_for_a_lack_of_memory_halve_the_batch(monkeypatch, message):
    make, room = engine.make, 5

    def make_within_room(model, members, *rest):
        if len(members) > room:
            raise RuntimeError(message)
        return make(model, members, *rest)

    monkeypatch.setattr(checking, "open_backend", PretendGpu)
    monkeypatch.setattr(engine, "make", make_within_room)
    given = {"size": 32, "iterations": 3, "scales": 2, "neighborhood": 3}
    assert factory.check("ps", **given)[0].batch_size == 4
    room = 0
    with pytest.raises(factory.SynthesisFailed, match="ps ran out of memory, even alone"):
        factory.check("ps", **given)


def test_one_batch_is_prepared_and_another_stored_while_a_third_has_the_device(tmp_path, monkeypatch):
    plan = factory.plan(write_manifest(tmp_path, 3, seeds=1))
    jobs, events = Jobs(plan), {name: threading.Event() for name in ("second prepared", "second on the device")}
    one = worker.Worker(WorkerSetup(str(tmp_path / "out"), "", "", "cpu", Tuning(), 1, 1, None, 0))
    batches = [
        Batch(jobs.variant(job).setting, jobs.frame(job), "", [Member(job, jobs.row(job))], {}, False) for job in (0, 1)
    ]
    files = {source.sha256: source.read() for source in plan.study.sources}
    prepare, make, commit, calls = worker.prepare, engine.make, committing.Committer.commit, []

    def preparing(*given):
        if calls:
            events["second prepared"].set()
        return prepare(*given)

    def making(*given):
        calls.append(None)
        if len(calls) == 1:
            calls.append(threads.submit(one.make, batches[1], files.get))
            assert events["second prepared"].wait(60) and not events["second on the device"].is_set()
        else:
            events["second on the device"].set()
        return make(*given)

    monkeypatch.setattr(worker, "prepare", preparing)
    monkeypatch.setattr(engine, "make", making)
    monkeypatch.setattr(
        committing.Committer, "commit", lambda *given: events["second on the device"].wait(60) and commit(*given)
    )
    with ThreadPoolExecutor(1) as threads:
        assert one.make(batches[0], files.get).made == [0] and calls[1].result().made == [1]
    assert len(list((tmp_path / "out/images").rglob("*.png"))) == 2


@pytest.mark.slow
def test_a_source_is_prepared_once_for_all_variants_that_prepare_alike(tmp_path, monkeypatch):
    prepare, calls = worker.prepare, []
    monkeypatch.setattr(worker, "prepare", lambda picture, how: calls.append(how.size) or prepare(picture, how))
    monkeypatch.setitem(devices.KINDS, "cpu", devices.CPU._replace(batch_seconds=0))
    manifest = write_manifest(tmp_path, 3, models=[TINY | {"scales": [1, 2], "iterations": [2, 3], "size": [32, 48]}])
    assert factory.run(manifest).made == 48 and sorted(calls) == [(32, 32)] * 3 + [(48, 48)] * 3

    monkeypatch.setattr("factory.execution.schedule.supplies._MOST_BYTES_OF_FRAMES", 0)
    assert factory.run(manifest, tmp_path / "again").made == 48 and len(calls) == 6 + 48
    same = "SELECT id, image_sha256, original FROM stimuli ORDER BY id"
    assert rows(tmp_path / "out", same) == rows(tmp_path / "again", same)


@pytest.mark.slow
def test_without_ray_a_fault_of_the_only_gpu_ends_the_run_with_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "may_use_gpu", lambda device: True)
    monkeypatch.setattr(backend, "gpu_count", lambda *given: 1)
    monkeypatch.setattr(worker, "open_backend", PretendGpu)
    monkeypatch.setattr("factory.execution.ray.session.private", Mock(side_effect=factory.BadInput("no Ray")))
    assert factory.run(write_manifest(tmp_path, seeds=50)).complete
    assert sorted(set(assert_sound(tmp_path / "out", 100)["batch_size"])) == [50]
    monkeypatch.setattr(engine, "make", Mock(side_effect=torch.AcceleratorError("CUDA error: illegal access")))
    assert "the GPU has failed" in factory.run(write_manifest(tmp_path, seeds=51)).stopped
