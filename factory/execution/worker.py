"""Makes batches and commits them. The same class serves in a Ray actor and in the driver's own process."""

import hashlib
import json
import platform
import socket
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from safetensors.torch import load

from factory.errors import BadInput, Stopped, SynthesisFailed, WorkerLost
from factory.execution.lru import LruCache
from factory.execution.messages import LARGEST_BATCH, Batch, Heartbeat, Member, Outcome, WorkerSetup
from factory.execution.node_check import code_version
from factory.execution.warm_cache import WarmCache
from factory.inputs.images import Samples, decode, encode_png
from factory.store import files, originals
from factory.store.base import in_threads
from factory.store.opening import open_store
from factory.store.schema import JOURNAL, image_key
from factory.synthesis import engine, fingerprint
from factory.synthesis.api import Context
from factory.synthesis.backend import Backend, cpu_threads, is_broken, is_out_of_memory, open_backend
from factory.synthesis.parameters import Size
from factory.synthesis.setting import Setting

Fetch = Callable[[str], bytes]
Made = tuple[Member, engine.Stimulus]


@cache
def _versions() -> str:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "scikit-image")}
    return json.dumps({"stimulus-factory": code_version(), "python": platform.python_version(), **libraries})


class Worker:
    def __init__(self, setup: WorkerSetup) -> None:
        self._setup = setup
        self._cache = WarmCache(open_backend(setup.device))
        self._confirmed: set[tuple[Setting, str]] = set()
        self._store = open_store(setup.output)
        self._store.patience = setup.store_patience
        self._limits: dict[tuple[Setting, Size], int] = {}
        self._originals: LruCache[str] = LruCache(LARGEST_BATCH)
        self.heartbeat, self._stopped = Heartbeat(), False

    def make(self, batch: Batch, fetch: Fetch) -> Outcome:
        started, outcome = time.perf_counter(), Outcome()
        self._beat(0)
        with cpu_threads(self._setup.threads):
            made = self._synthesize(batch, fetch, outcome)
            provenance: dict[str, Any] = self._cache.backend.describe(has_convolutions=bool(batch.files))
            provenance |= {"host": socket.gethostname(), "versions": _versions()}
        self._beat(1, storing=True)
        kept: list[dict[str, Any]] = [{"original": self._store_original(stimulus.original)} for _, stimulus in made]
        rows = [row | more | provenance for row, more in zip(in_threads(self._store_image, made), kept, strict=True)]
        # Members may have been synthesized apart, and at unequal cost. The rest of the time is shared out evenly.
        rest = max(0, time.perf_counter() - started - sum(row["synthesis_seconds"] for row in rows))
        finished = datetime.now(UTC)
        for row in rows:
            row |= {"total_seconds": row["synthesis_seconds"] + rest / len(batch.members), "finished_at": finished}
        files.append(self._store, JOURNAL, rows)
        self._beat(0)
        outcome.made, outcome.seconds = [member.job for member, _ in made], time.perf_counter() - started
        return outcome

    def stop(self) -> None:
        """From another thread: gives up at the next step, and waits for no store."""
        self._stopped, self._store.patience = True, 0

    def _beat(self, share: float, storing: bool = False) -> None:
        if self._stopped:
            raise Stopped
        self.heartbeat = Heartbeat(self.heartbeat.beats + 1, share, storing)

    def _synthesize(self, batch: Batch, fetch: Fetch, outcome: Outcome) -> list[Made]:
        """An error in a group is retried in halves, until it belongs to one stimulus."""
        if (batch.setting, batch.frame) not in self._limits:
            self._limits[batch.setting, batch.frame] = self._fitting(batch.setting.memory(batch.frame))
        waiting, made, most = list(batch.members), [], self._limits[batch.setting, batch.frame]
        while waiting:
            group, done = waiting[:most], len(batch.members) - len(waiting)
            try:
                results = self._make_some(batch, group, fetch, done)
            except Stopped:
                raise
            except Exception as error:
                if is_broken(error):
                    raise WorkerLost(_explained(error)) from None
                if len(group) > 1:
                    most = len(group) // 2
                    if is_out_of_memory(error):
                        self._limits[batch.setting, batch.frame] = most
                    continue
                results = [SynthesisFailed(_explained(error))]
            for member, result in zip(group, results, strict=True):
                if isinstance(result, SynthesisFailed):
                    outcome.failed[member.job] = str(result)
                else:
                    made.append((member, result))
            del waiting[: len(group)]
        return made

    def _make_some(
        self, batch: Batch, group: list[Member], fetch: Fetch, done: int
    ) -> list[engine.Stimulus | SynthesisFailed]:
        def source(member: Member) -> engine.PreparedSource:
            sha256 = member.row["source_sha256"]
            return self._cache.source(sha256, batch.setting, lambda: decode(fetch(sha256), batch.setting.white))

        expected = group[0].row["module_fingerprint"]
        if expected and (batch.setting, expected) not in self._confirmed:
            otherwise = f"responds otherwise on {socket.gethostname()} than on the driver; give it the same files there"
            fingerprint.confirm(batch.setting, Context(Backend(), load(fetch(batch.files))), expected, otherwise)
            self._confirmed.add((batch.setting, expected))
        model = self._cache.model(batch.setting, batch.frame, batch.files, fetch)
        members = [(source(member), member.row["seed"]) for member in group]
        return engine.make(model, members, lambda share: self._beat((done + share * len(group)) / len(batch.members)))

    def _fitting(self, bytes_each: int) -> int:
        fitting = self._cache.backend.batch_limit(bytes_each, self._setup.gpu_share)
        return self._setup.batch_size or min(LARGEST_BATCH, fitting)

    def _store_image(self, made: Made) -> dict[str, Any]:
        member, stimulus = made
        png = encode_png(stimulus.pixels)
        sha256 = hashlib.sha256(png).hexdigest()
        key = image_key(member.row["id"], sha256)
        self._store.put(key, png)
        return member.row | stimulus.measures | {"image": key, "image_sha256": sha256}

    def _store_original(self, original: Samples) -> str:
        digest = original.shape, hashlib.sha256(original.tobytes()).digest()
        return self._originals.get(digest, lambda: originals.keep(self._store, encode_png(original)))


def _explained(error: Exception) -> str:
    if is_out_of_memory(error):
        return "out of memory, even alone; use a smaller size, fewer workers or a larger machine"
    return str(error) if isinstance(error, BadInput) else f"{type(error).__name__}: {error}"[:500]
