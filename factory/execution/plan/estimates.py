"""Estimates the time, disk and memory that a study's remaining stimuli will take on this machine."""

import socket
import time
from collections import Counter
from typing import NamedTuple

from factory.execution.plan import memory, user_code
from factory.execution.plan.remaining import Group
from factory.inputs.study.building import Study, within_study
from factory.store.records import tables
from factory.store.sql.database import Database
from factory.synthesis.settings.parameters import Size

# `_slowness` times some FFTs. They took this long on the core on which the models' rough costs were measured.
_REFERENCE_FFT_SECONDS = 0.0114
_RUN_START_SECONDS = 4
_RAY_START_SECONDS = 8

_PNG_BYTES_PER_SAMPLE = 1.8
_BYTES_PER_ROW = 2000  # in the journal and the catalog together
# An original is stored twice. These are its sizes in all, relative to one stimulus. A plain background compresses well.
_ORIGINAL_SIZE = 2
_OBJECT_ORIGINAL_SIZE = 0.8


class Estimate(NamedTuple):
    seconds: float | None  # on the clock; None if this machine's GPUs have not yet made enough of some variant
    workers: int
    disk_bytes: int
    memory_bytes: int  # of all CPU workers together, or of one GPU worker
    seconds_each: dict[str, float | None]  # by variant, for one stimulus on one worker


class _Kind(NamedTuple):
    """Stimuli of one variant and one frame size, which take equally long."""

    variant_index: int
    frame: Size


def estimate(study: Study, groups: dict[Group, int], local_gpus: int) -> Estimate:
    """`groups` says how many stimuli are left in each group."""
    if not groups:
        return Estimate(seconds=0, workers=0, disk_bytes=0, memory_bytes=0, seconds_each={})
    counts: Counter[_Kind] = Counter()
    for group, count in groups.items():
        counts[_Kind(group.variant_index, study.frame(*group))] += count

    seconds_each = _seconds_each(study, counts, on_gpus=local_gpus > 0)
    known = {kind: seconds for kind, seconds in seconds_each.items() if seconds is not None}
    seconds_of_work = sum(seconds * counts[kind] for kind, seconds in known.items())

    worker_bytes = memory.largest_need(study, groups).worker_bytes
    workers = study.manifest.resources.workers or local_gpus
    if not workers:
        workers = memory.default_cpu_workers(worker_bytes, seconds_of_work)
    workers = min(workers, counts.total())

    clock_seconds = None
    if len(known) == len(counts):
        clock_seconds = _clock_seconds(seconds_of_work, max(known.values()), workers)
    return Estimate(
        seconds=clock_seconds,
        workers=workers,
        disk_bytes=_disk_bytes(study, groups),
        memory_bytes=worker_bytes if local_gpus else worker_bytes * workers,
        seconds_each={study.variants[kind.variant_index].name: seconds for kind, seconds in seconds_each.items()},
    )


def _clock_seconds(seconds_of_work: float, slowest_stimulus: float, workers: int) -> float:
    start = _RUN_START_SECONDS
    if workers > 1:
        start += _RAY_START_SECONDS
    return start + max(slowest_stimulus, seconds_of_work / workers)


def _seconds_each(study: Study, counts: Counter[_Kind], *, on_gpus: bool) -> dict[_Kind, float | None]:
    """Times that this machine has measured come first. Without them, a CPU's time is guessed and a GPU's is unknown."""
    has_stimuli = counts.total() < study.total
    measured = _measured_seconds(study, on_gpus=on_gpus) if has_stimuli else {}
    slowness = _slowness()
    seconds: dict[_Kind, float | None] = {}
    for kind in counts:
        variant = study.variants[kind.variant_index]
        if kind.variant_index in measured:
            seconds[kind] = measured[kind.variant_index]
        elif on_gpus:
            seconds[kind] = None
        elif variant.setting.runs_users_code:
            seconds[kind] = user_code.estimate_seconds(variant, kind.frame)
        else:
            seconds[kind] = slowness * variant.setting.seconds(kind.frame)
    return seconds


def _measured_seconds(study: Study, *, on_gpus: bool) -> dict[int, float]:
    """Returns, by variant index, the median seconds of the stimuli that this machine has made on such a device."""

    def read_medians(database: Database) -> dict[int, float]:
        study.define(database)
        database.create("here", {"host": "VARCHAR"}, [{"host": socket.gethostname()}])
        made_here = within_study("(FROM made SEMI JOIN here USING (host))", "variant_index, total_seconds, device")
        # It takes three for the median to ignore a run's first stimulus, which also pays for building the model.
        medians = database.execute(f"""
            SELECT variant_index, median(total_seconds) FROM ({made_here})
            WHERE starts_with(device, 'cpu') = {not on_gpus}
            GROUP BY ALL HAVING count(*) >= 3""")
        return dict(medians.fetchall())

    return tables.read(study.store, read_medians)


def _slowness() -> float:
    """Measures how many times slower a core of this machine is than the reference core.

    It times FFTs, because they use one thread whatever the libraries' settings are, which matrix products do not.
    """
    import numpy as np

    values = np.zeros((8, 256), complex)  # With a large array, this would time the allocator.
    times = []
    for _ in range(3):
        began = time.thread_time()
        for _ in range(1000):
            np.fft.fft(values, out=values)
        times.append(time.thread_time() - began)
    return max(min(times), 1e-3) / _REFERENCE_FFT_SECONDS


def _disk_bytes(study: Study, groups: dict[Group, int]) -> int:
    """Adds up the stimuli, their rows, and one original for each source and way of preparing it."""
    total = 0.0
    counted_originals = set()
    for group, count in groups.items():
        setting = study.variants[group.variant_index].setting
        rows, columns = setting.crop(setting.output_frame(study.frame(*group)))
        image_bytes = (
            _PNG_BYTES_PER_SAMPLE * setting.channels * (rows.stop - rows.start) * (columns.stop - columns.start)
        )
        total += count * (image_bytes + _BYTES_PER_ROW)

        original = (group.source_index, setting.preparation())
        if original not in counted_originals:
            counted_originals.add(original)
            total += image_bytes * (_OBJECT_ORIGINAL_SIZE if setting.prepare == "object" else _ORIGINAL_SIZE)
    return round(total)
