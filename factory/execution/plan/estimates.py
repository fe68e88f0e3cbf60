"""What the rest of a plan will cost on this machine."""

import socket
import time
from typing import NamedTuple

from factory.execution.plan import user_code
from factory.execution.plan.memory import most_needed, workers_that_fit
from factory.execution.plan.planning import Plan
from factory.inputs.study.building import within_study
from factory.store import tables
from factory.store.database import Database
from factory.synthesis.settings.parameters import Size

_PROBE_SECONDS = 0.0114  # on the core on which the models' own rough costs were taken
_START_SECONDS, _RAY_SECONDS = 4, 8
_BYTES_PER_SAMPLE, _BYTES_PER_ROW = 1.8, 2000  # a row is in the journal and in the catalog


class Estimate(NamedTuple):
    seconds: float | None  # on the clock; unknown for GPUs that have made none of some variant yet
    workers: int
    disk_bytes: int
    memory_bytes: int  # of all workers together; for GPUs, of one stimulus
    seconds_each: dict[str, float | None]  # by variant, for one worker


def _slowness() -> float:
    """Of one core, by an FFT. Unlike a matrix product, that takes one thread whatever the libraries' settings."""
    import numpy as np

    values, times = np.zeros((8, 256), complex), []
    for _ in range(3):
        began = time.thread_time()
        for _ in range(1000):
            np.fft.fft(values, out=values)  # a large array would time the allocator
        times.append(time.thread_time() - began)
    return max(min(times), 1e-3) / _PROBE_SECONDS


def _measured(plan: Plan) -> dict[int, float]:
    """By variant, the seconds of those that this machine has made, on the kind of device that it would use now."""

    def medians(database: Database) -> dict[int, float]:
        plan.study.define(database)
        database.create("here", {"host": "VARCHAR"}, [{"host": socket.gethostname()}])
        rows = within_study("(FROM made SEMI JOIN here USING (host))", "variant_index, total_seconds, device")
        kind = f"starts_with(device, 'cpu') = {not plan.local_gpus}"
        # The first stimulus of a run also pays for building the model.
        enough = (
            f"SELECT variant_index, median(total_seconds) FROM ({rows}) WHERE {kind} GROUP BY ALL HAVING count(*) > 2"
        )
        return dict(database.execute(enough).fetchall())

    return tables.read(plan.study.store, medians) if plan.left < plan.total else {}


def estimate(plan: Plan) -> Estimate:
    study, resources = plan.study, plan.study.manifest.resources
    if not plan.left:
        return Estimate(0, 0, 0, 0, {})
    measured, slowness = _measured(plan), _slowness()
    by_frame: dict[tuple[int, Size], int] = {}
    originals, disk = set(), 0.0
    for (index, source), count in plan.groups.items():
        setting, frame = study.variants[index].setting, study.frame(index, source)
        by_frame[index, frame] = by_frame.get((index, frame), 0) + count
        rows, columns = setting.crop(setting.output_frame(frame))
        image = _BYTES_PER_SAMPLE * setting.channels * (rows.stop - rows.start) * (columns.stop - columns.start)
        is_new = (source, setting.preparation()) not in originals
        originals.add((source, setting.preparation()))
        disk += count * (image + _BYTES_PER_ROW) + is_new * image * (0.8 if setting.prepare == "object" else 2)

    def each(index: int, frame: Size) -> float | None:
        variant = study.variants[index]
        if index in measured or plan.local_gpus:
            return measured.get(index)
        return (
            user_code.seconds(variant, frame)
            if variant.setting.runs_users_code
            else slowness * variant.setting.seconds(frame)
        )

    seconds = {key: each(*key) for key in by_frame}
    by_name = {study.variants[index].name: value for (index, _), value in seconds.items()}
    work = sum((seconds[key] or 0) * count for key, count in by_frame.items())
    needed, _ = most_needed(study, plan.groups, resources.batch_size)
    workers = min(plan.left, resources.workers or plan.local_gpus or workers_that_fit(needed, work))
    if None in seconds.values():
        return Estimate(None, workers, round(disk), needed, by_name)
    longest = max(value or 0 for value in seconds.values())
    clock = _START_SECONDS + _RAY_SECONDS * (workers > 1) + max(longest, work / workers)
    return Estimate(clock, workers, round(disk), needed * (1 if plan.local_gpus else workers), by_name)
