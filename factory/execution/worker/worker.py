"""Makes batches and commits them. The same class serves in a Ray actor and in the driver's own process."""

import math
import socket
import threading
import time
from typing import NamedTuple

from safetensors.torch import load
from torch import Tensor

from factory.errors import BadInput, NodeUnusable, Stopped, SynthesisFailed, WorkerLost, WrongDevice
from factory.execution.worker.committing import Committer, FinishedStimulus
from factory.execution.worker.messages import (
    LARGEST_BATCH,
    Batch,
    Heartbeat,
    Member,
    Outcome,
    PreparedFrame,
    WorkerSetup,
)
from factory.execution.worker.warm_cache import Fetch, WarmCache
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.preparation import prepare
from factory.machine import allotted_cores
from factory.store.storage.base import in_threads
from factory.store.storage.opening import open_store
from factory.synthesis import engine, fingerprint, kernels
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend, cpu_threads, is_device_fault, is_out_of_memory, open_backend
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

# A GPU worker prepares its sources in several threads, but only a few, as each may hold a whole photograph.
_MOST_PREPARING_THREADS = 4
_LONGEST_ERROR = 500  # characters


class _ReadyMember(NamedTuple):
    """A member of a batch, with all that the CPU can do for it before it gets the device."""

    member: Member
    source: engine.PreparedSource
    noise: Tensor


class Worker:
    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._backend = open_backend(setup.device, setup.tuning)
        self._models = WarmCache(self._backend)
        self._store = open_store(setup.output)
        self._store.patience = setup.store_patience
        self._committer = Committer(self._store)
        self._device_lock = threading.Lock()
        self._at_once: dict[tuple[Setting, Size], int] = {}  # how many stimuli of each kind are synthesized together
        self._confirmed_fingerprints: set[tuple[Setting, str]] = set()
        self._is_stopped = False

        # Other threads read these for the heartbeat. A batch is known there by its first job.
        self._beats = 0
        self._device_progress: tuple[float, int | None] = (0, None)  # the share that is done, and of which batch
        self._batches_being_stored: set[int] = set()

    @property
    def heartbeat(self) -> Heartbeat:
        share, first_job = self._device_progress
        return Heartbeat(
            beats=self._beats,
            share=share,
            first_job=first_job,
            storing=bool(self._batches_being_stored),
            compiling=kernels.is_compiling(),
        )

    def make(self, batch: Batch, fetch: Fetch) -> Outcome:
        """Prepares, synthesizes and commits a batch. A stimulus that fails is noted in the outcome, and the rest go on.

        Two threads may call this at once. One then prepares or commits its batch while the other has the device.
        """
        started = time.perf_counter()
        outcome = Outcome()
        ready = self._prepare_members(batch, fetch, outcome)
        waiting_since = time.perf_counter()
        with self._device_lock, cpu_threads(self._setup.threads):
            started += time.perf_counter() - waiting_since  # The wait for the device is not this batch's time.
            finished = self._synthesize(batch, ready, fetch, outcome)
        self._commit(batch, finished, started)
        outcome.seconds = time.perf_counter() - started
        return outcome

    def stop(self) -> None:
        """Called from another thread, this makes `make` give up at its next step and wait for no store."""
        self._is_stopped = True
        self._store.patience = 0

    def _beat(self) -> None:
        """Shows the driver's watchdog that this worker has not hung. It is also where a stopped worker gives up."""
        if self._is_stopped:
            raise Stopped
        self._beats += 1

    def _prepare_members(self, batch: Batch, fetch: Fetch, outcome: Outcome) -> list[_ReadyMember]:
        """Prepares each source once, and draws each member's noise. Members whose source fails go into the outcome."""
        threads = 1 if self._backend.is_cpu else min(_MOST_PREPARING_THREADS, allotted_cores())
        hashes = list(dict.fromkeys(member.row["source_sha256"] for member in batch.members))
        results = in_threads(lambda sha256: self._prepare_source(batch, sha256, fetch), hashes, threads)
        sources = dict(zip(hashes, results, strict=True))

        usable: list[tuple[Member, engine.PreparedSource]] = []
        for member in batch.members:
            sha256 = member.row["source_sha256"]
            source = sources[sha256]
            if isinstance(source, SynthesisFailed):
                outcome.failed[member.job] = str(source)
                continue
            usable.append((member, source))
            if batch.wants_prepared and sha256 not in batch.prepared:
                outcome.prepared[sha256] = PreparedFrame(source.frame, source.pixels_digest)
        return list(in_threads(lambda pair: _with_noise(batch, *pair), usable, threads))

    def _prepare_source(self, batch: Batch, sha256: str, fetch: Fetch) -> engine.PreparedSource | SynthesisFailed:
        self._beat()
        if sha256 in batch.prepared:
            return engine.PreparedSource(*batch.prepared[sha256])
        try:
            picture = decode(fetch(sha256), batch.setting.white)
            return engine.PreparedSource(prepare(picture, batch.setting.preparation()), picture.digest())
        except Exception as error:
            return SynthesisFailed(_describe_error(error))

    def _synthesize(
        self, batch: Batch, ready: list[_ReadyMember], fetch: Fetch, outcome: Outcome
    ) -> list[FinishedStimulus]:
        """Synthesizes the members in chunks of equal size, each as large as the device can take.

        After an error the chunks are halved, until the error belongs to one stimulus.
        """
        kind = (batch.setting, batch.frame)
        finished = []
        waiting = ready
        largest_chunk = len(ready)
        while waiting:
            chunk = waiting[:largest_chunk]  # It takes the blame if even asking the device for its memory fails.
            try:
                largest_chunk = min(largest_chunk, self._most_at_once(batch))
                chunk = waiting[: _even_chunk_size(len(waiting), largest_chunk)]
                results = self._synthesize_chunk(batch, chunk, fetch, members_done=len(batch.members) - len(waiting))
            except Exception as error:
                _raise_if_worker_must_end(error)
                if len(chunk) > 1:
                    largest_chunk = len(chunk) // 2
                    if is_out_of_memory(error):
                        self._at_once[kind] = largest_chunk  # Later batches would not fit either.
                    continue
                results = [SynthesisFailed(_describe_error(error))]

            jobs = [ready_member.member.job for ready_member in chunk]
            for job, result in zip(jobs, results, strict=True):
                if isinstance(result, SynthesisFailed):
                    outcome.failed[job] = str(result)
                else:
                    outcome.made.append(job)
                    finished.append(result)
            waiting = waiting[len(chunk) :]
        outcome.at_once = self._at_once.get(kind, 1)
        return finished

    def _most_at_once(self, batch: Batch) -> int:
        """Returns the manifest's `batch_size`, or else as many as the device's memory holds. A CPU takes one."""
        kind = (batch.setting, batch.frame)
        if kind not in self._at_once:
            fitting = self._backend.batch_limit(batch.setting.memory(batch.frame), self._setup.gpu_share)
            self._at_once[kind] = self._setup.batch_size or min(LARGEST_BATCH, fitting)
        return self._at_once[kind]

    def _synthesize_chunk(
        self, batch: Batch, chunk: list[_ReadyMember], fetch: Fetch, members_done: int
    ) -> list[FinishedStimulus | SynthesisFailed]:
        def report_progress(share_of_chunk: float) -> None:
            share_of_batch = (members_done + share_of_chunk * len(chunk)) / len(batch.members)
            self._device_progress = (share_of_batch, batch.members[0].job)
            self._beat()

        report_progress(0)
        self._confirm_fingerprint(batch, fetch)
        model = self._models.model(batch.setting, batch.frame, batch.files_name, fetch)
        sources_and_seeds = [(ready.source, ready.member.row["seed"]) for ready in chunk]
        results = engine.make(model, sources_and_seeds, report_progress, [ready.noise for ready in chunk])
        report_progress(1)

        device_columns = self._backend.describe(model.has_convolutions, model.takes_half_precision)
        with_rows: list[FinishedStimulus | SynthesisFailed] = []
        for ready, result in zip(chunk, results, strict=True):
            if isinstance(result, SynthesisFailed):
                with_rows.append(result)
            else:
                with_rows.append(FinishedStimulus(ready.member.row | device_columns, result))
        return with_rows

    def _confirm_fingerprint(self, batch: Batch, fetch: Fetch) -> None:
        """A lab's model may load files of its own, so it must show once that it responds here as on the driver."""
        expected = batch.members[0].row["module_fingerprint"]
        if not expected or (batch.setting, expected) in self._confirmed_fingerprints:
            return
        on_cpu = Context(Backend(), load(fetch(batch.files_name)))
        complaint = f"responds otherwise on {socket.gethostname()} than on the driver; give it the same files there"
        fingerprint.confirm(batch.setting, on_cpu, expected, complaint)
        self._confirmed_fingerprints.add((batch.setting, expected))

    def _commit(self, batch: Batch, finished: list[FinishedStimulus], started: float) -> None:
        first_job = batch.members[0].job
        self._batches_being_stored.add(first_job)
        try:
            self._beat()
            self._committer.commit(finished, started, len(batch.members))
        finally:
            self._batches_being_stored.remove(first_job)


def _with_noise(batch: Batch, member: Member, source: engine.PreparedSource) -> _ReadyMember:
    setting = batch.setting
    noise = engine.white_noise(source, setting.model, member.row["seed"], setting.output_frame(batch.frame))
    return _ReadyMember(member, source, noise)


def _even_chunk_size(count: int, largest: int) -> int:
    """Returns the size that divides `count` most evenly into the fewest chunks: 50 for 100, if the largest is 64."""
    chunks = math.ceil(count / largest)
    return math.ceil(count / chunks)


def _raise_if_worker_must_end(error: Exception) -> None:
    """Raises the errors for which no stimulus is to blame."""
    if isinstance(error, Stopped):
        raise error
    if isinstance(error, WrongDevice):
        # Only Ray knows the node's id, so the actor fills it in.
        raise NodeUnusable(f"node {socket.gethostname()}: {error}", node="") from None
    if is_device_fault(error):
        raise WorkerLost(_describe_error(error)) from None


def _describe_error(error: Exception) -> str:
    if is_out_of_memory(error):
        return "out of memory, even alone; use a smaller size, fewer workers or a larger machine"
    if isinstance(error, BadInput):
        return str(error)
    return f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
