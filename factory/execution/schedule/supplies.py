"""What the driver sends with a batch: the model's files, and the sources, prepared if any worker has done that."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from factory.execution.lru import LruCache
from factory.execution.plan.jobs import Jobs
from factory.execution.worker.messages import Prepared
from factory.inputs.study.model_files import FoundFiles, converted

_KEPT_BYTES = 2**30  # 1,300 frames of 640 px, or 8,000 of 256 px


class Supplies:
    """`share` puts bytes where the workers can fetch them."""

    def __init__(self, jobs: Jobs, share: Callable[[bytes], Any]) -> None:
        self._jobs, self._share = jobs, share
        self._sources: LruCache[Any] = LruCache(64)
        self._files: LruCache[Any] = LruCache(4)
        # Variants pass over the sources in turn, so the oldest frame is the next to be needed, and none is displaced.
        self._prepared: dict[Hashable, Prepared] = {}
        self._bytes = 0
        self._ways = [(variant.setting.white, variant.setting.preparation()) for variant in jobs.study.variants]
        self._uses: Counter[Hashable] = Counter()
        for place, count in jobs.plan.groups.items():
            self._uses[self._key(*place)] += count

    def _key(self, variant: int, source: int) -> Hashable:
        return self._jobs.study.sources[source].sha256, self._ways[variant]

    def files(self, files: FoundFiles) -> Any:
        return self._files.get(files, lambda: self._share(converted(files)))

    def source(self, job: int) -> Any:
        source = self._jobs.source(job)
        return self._sources.get(source.sha256, lambda: self._share(source.read()))

    def prepared(self, job: int) -> Prepared | None:
        return self._prepared.get(self._key(*self._jobs.place(job)))

    @property
    def has_room(self) -> bool:
        return self._bytes < _KEPT_BYTES

    def note_settled(self, job: int, prepared: Prepared | None) -> None:
        """A frame is kept for as long as some job needs it."""
        key = self._key(*self._jobs.place(job))
        self._uses[key] -= 1
        if not self._uses[key] and key in self._prepared:
            self._bytes -= self._prepared.pop(key)[0].nbytes
        elif self._uses[key] and prepared and key not in self._prepared and self.has_room:
            frame, digest = prepared
            self._prepared[key] = frame.copy(), digest  # Ray's own array would pin its small object store
            self._bytes += frame.nbytes
