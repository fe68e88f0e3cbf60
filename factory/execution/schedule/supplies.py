"""Packs a batch with all that its worker needs. Only the driver reads the sources and the model's files."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

from factory.errors import BadInput
from factory.execution.plan.jobs import Jobs
from factory.execution.plan.remaining import Group
from factory.execution.schedule.pool import SharedFile
from factory.execution.worker.messages import Batch, Member, PreparedFrame
from factory.inputs.study.model_files import converted

_MOST_BYTES_OF_FRAMES = 2**30  # for prepared frames: 1,300 of 640 px, or 8,000 of 256 px
_KEPT_SOURCE_FILES = 64
_KEPT_MODEL_FILES = 4


class PackedBatch(NamedTuple):
    batch: Batch
    files: dict[str, SharedFile]  # sources by their hash, and the model's files by their name
    unreadable: dict[int, str]  # the jobs that are left out of the batch, each with its error


class Supplies:
    """Keeps the files that were sent lately, and the frames that workers have prepared.

    Preparing a source is slow, so its frame is sent in place of its file for as long as other jobs need it.
    """

    def __init__(self, jobs: Jobs, share: Callable[[bytes], SharedFile]) -> None:
        self._jobs = jobs
        sources = jobs.study.sources
        self._shared_source = lru_cache(_KEPT_SOURCE_FILES)(lambda index: share(sources[index].read()))
        self._shared_model_files = lru_cache(_KEPT_MODEL_FILES)(lambda files: share(converted(files)))

        self._preparations = [(variant.setting.white, variant.setting.preparation()) for variant in jobs.study.variants]
        self._frames: dict[Hashable, PreparedFrame] = {}
        self._bytes_of_frames = 0
        self._jobs_left_by_frame: Counter[Hashable] = Counter()
        for group, count in jobs.plan.groups.items():
            self._jobs_left_by_frame[self._frame_key(group)] += count

    def pack(self, jobs: list[int]) -> PackedBatch:
        """The jobs must be of one variant and one frame size."""
        members = []
        prepared = {}
        files = {}
        unreadable = {}
        for job in jobs:
            group = self._jobs.group(job)
            sha256 = self._jobs.source(job).sha256
            frame = self._frames.get(self._frame_key(group))
            try:
                if frame:
                    prepared[sha256] = frame
                else:
                    files[sha256] = self._shared_source(group.source_index)
            except BadInput as error:
                unreadable[job] = f"the source {error}"
            else:
                members.append(Member(job, self._jobs.row(job)))

        variant = self._jobs.variant(jobs[0])
        files_name = variant.files.converted_name
        if members and variant.files:
            files[files_name] = self._shared_model_files(variant.files)
        batch = Batch(
            setting=variant.setting,
            frame=self._jobs.frame(jobs[0]),
            files_name=files_name,
            members=members,
            prepared=prepared,
            wants_prepared=self._can_keep_more(),
        )
        return PackedBatch(batch, files, unreadable)

    def record_settled(self, job: int, prepared: PreparedFrame | None) -> None:
        """Keeps the frame that the job's worker has prepared if other jobs need it, and drops one that none needs."""
        key = self._frame_key(self._jobs.group(job))
        self._jobs_left_by_frame[key] -= 1
        if self._jobs_left_by_frame[key] == 0:
            self._drop(key)
        elif prepared and key not in self._frames and self._can_keep_more():
            # Ray's own array would pin its small object store, so a copy is kept.
            self._frames[key] = prepared._replace(frame=prepared.frame.copy())
            self._bytes_of_frames += prepared.frame.nbytes

    def _drop(self, key: Hashable) -> None:
        if key in self._frames:
            self._bytes_of_frames -= self._frames.pop(key).frame.nbytes

    def _can_keep_more(self) -> bool:
        """No frame gives way to a newer one. Variants pass over the sources in turn, so the oldest is needed next."""
        return self._bytes_of_frames < _MOST_BYTES_OF_FRAMES

    def _frame_key(self, group: Group) -> Hashable:
        """The key is the same for all groups whose sources have the same bytes and are prepared alike."""
        return self._jobs.study.sources[group.source_index].sha256, self._preparations[group.variant_index]
