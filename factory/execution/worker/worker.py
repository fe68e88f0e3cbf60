"""Makes batches and commits them. The same class serves in a Ray actor and in the driver's own process."""

import math
import socket
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from safetensors.torch import load
from torch import Tensor

from factory.errors import BadInput, NodeUnusable, Stopped, SynthesisFailed, WorkerLost, WrongDevice
from factory.execution.worker.committing import Committer, Made
from factory.execution.worker.messages import LARGEST_BATCH, Batch, Heartbeat, Member, Outcome, WorkerSetup
from factory.execution.worker.warm_cache import WarmCache
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.preparation import prepare
from factory.machine import allotted_cores
from factory.store.base import in_threads
from factory.store.opening import open_store
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend, cpu_threads, is_broken, is_out_of_memory, open_backend
from factory.synthesis.kernels import compilation
from factory.synthesis.quality import fingerprint
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

Fetch = Callable[[str], bytes]
_PREPARING_THREADS = 4  # beside a GPU; each may hold a whole photograph


class _ReadyMember(NamedTuple):
    member: Member
    source: engine.PreparedSource
    noise: Tensor


class Worker:
    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._cache = WarmCache(open_backend(setup.device, setup.tuning))
        self._store = open_store(setup.output)
        self._store.patience = setup.store_patience
        self._committer = Committer(self._store)
        self._confirmed: set[tuple[Setting, str]] = set()
        self._limits: dict[tuple[Setting, Size], int] = {}
        self._device_is_taken = threading.Lock()
        self._on_device: tuple[float, int | None] = 0, None  # the share that is done of a batch, and its first job
        self._storing: set[int] = set()
        self._beats, self._stopped = 0, False

    @property
    def heartbeat(self) -> Heartbeat:
        return Heartbeat(self._beats, *self._on_device, bool(self._storing), compilation.ACTIVITY.is_compiling())

    def make(self, batch: Batch, fetch: Fetch) -> Outcome:
        """Two threads may call it at once. One then prepares or stores while the other has the device."""
        started, outcome = time.perf_counter(), Outcome()
        ready = self._prepare(batch, fetch, outcome)
        waiting_since = time.perf_counter()
        with self._device_is_taken, cpu_threads(self._setup.threads):
            started += time.perf_counter() - waiting_since
            made = self._synthesize(batch, ready, fetch, outcome)
        self._storing.add(batch.members[0].job)
        try:
            self._beat()
            self._committer.commit(made, started, len(batch.members))
        finally:
            self._storing.remove(batch.members[0].job)
        outcome.seconds = time.perf_counter() - started
        return outcome

    def stop(self) -> None:
        """From another thread: gives up at the next step, and waits for no store."""
        self._stopped, self._store.patience = True, 0

    def _beat(self) -> None:
        if self._stopped:
            raise Stopped
        self._beats += 1

    def _prepare(self, batch: Batch, fetch: Fetch, outcome: Outcome) -> list[_ReadyMember]:
        setting, threads = batch.setting, 1 if self._cache.backend.is_cpu else min(_PREPARING_THREADS, allotted_cores())

        def prepared(sha256: str) -> engine.PreparedSource | str:
            self._beat()
            if sha256 in batch.prepared:
                return engine.PreparedSource(*batch.prepared[sha256])
            try:
                picture = decode(fetch(sha256), setting.white)
                source = engine.PreparedSource(prepare(picture, setting.preparation()), picture.digest())
            except Exception as error:
                return _explained(error)
            if batch.wants_prepared:
                outcome.prepared[sha256] = source.frame, source.pixels_digest  # the driver need not load PyTorch
            return source

        def ready(member: Member) -> _ReadyMember | None:
            if isinstance(source := sources[member.row["source_sha256"]], str):
                outcome.failed[member.job] = source
                return None
            noise = engine.white_noise(source, setting.model, member.row["seed"], setting.output_frame(batch.frame))
            return _ReadyMember(member, source, noise)

        hashes = list(dict.fromkeys(member.row["source_sha256"] for member in batch.members))
        sources = dict(zip(hashes, in_threads(prepared, hashes, threads), strict=True))
        return list(filter(None, in_threads(ready, batch.members, threads)))

    def _synthesize(self, batch: Batch, ready: list[_ReadyMember], fetch: Fetch, outcome: Outcome) -> list[Made]:
        """An error in a group is retried in halves, until it belongs to one stimulus."""
        kind, waiting, made, most = (batch.setting, batch.frame), ready[:], [], len(ready)
        while waiting:
            group = waiting[:most]
            try:
                most = min(most, self._at_once(*kind))
                group = waiting[: math.ceil(len(waiting) / math.ceil(len(waiting) / most))]
                results, columns = self._make_some(batch, group, fetch, len(batch.members) - len(waiting))
            except Stopped:
                raise
            except WrongDevice as error:
                raise NodeUnusable(f"node {socket.gethostname()}: {error}", "") from None
            except Exception as error:
                if is_broken(error):
                    raise WorkerLost(_explained(error)) from None
                if len(group) > 1:
                    most = len(group) // 2
                    if is_out_of_memory(error):
                        self._limits[kind] = most
                    continue
                results, columns = [SynthesisFailed(_explained(error))], {}
            for (member, _, _), result in zip(group, results, strict=True):
                if isinstance(result, SynthesisFailed):
                    outcome.failed[member.job] = str(result)
                else:
                    outcome.made.append(member.job)
                    made.append((member.row | columns, result))
            del waiting[: len(group)]
        outcome.at_once = self._limits.get(kind, 1)
        return made

    def _at_once(self, setting: Setting, frame: Size) -> int:
        if (setting, frame) not in self._limits:
            fitting = self._cache.backend.batch_limit(setting.memory(frame), self._setup.gpu_share)
            self._limits[setting, frame] = self._setup.batch_size or min(LARGEST_BATCH, fitting)
        return self._limits[setting, frame]

    def _make_some(
        self, batch: Batch, group: list[_ReadyMember], fetch: Fetch, done: int
    ) -> tuple[list[engine.Stimulus | SynthesisFailed], dict[str, str]]:
        """The results, and the columns that say how they were computed."""

        def progress(share: float) -> None:
            self._on_device = (done + share * len(group)) / len(batch.members), batch.members[0].job
            self._beat()

        progress(0)
        expected = batch.members[0].row["module_fingerprint"]
        if expected and (batch.setting, expected) not in self._confirmed:
            otherwise = f"responds otherwise on {socket.gethostname()} than on the driver; give it the same files there"
            fingerprint.confirm(batch.setting, Context(Backend(), load(fetch(batch.files))), expected, otherwise)
            self._confirmed.add((batch.setting, expected))
        model = self._cache.model(batch.setting, batch.frame, batch.files, fetch)
        members = [(one.source, one.member.row["seed"]) for one in group]
        results = engine.make(model, members, progress, [one.noise for one in group])
        progress(1)
        return results, self._cache.backend.describe(model.has_convolutions, model.takes_half_precision)


def _explained(error: Exception) -> str:
    if is_out_of_memory(error):
        return "out of memory, even alone; use a smaller size, fewer workers or a larger machine"
    return str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"[:500]
