"""Chooses how many stimuli to send a worker in one batch.

A batch is stored only when all of it is made, so it is what a run loses when a worker dies. The size therefore has a
ceiling: as many stimuli as the worker makes in the device's `batch_seconds`, which is 5 s on a CPU and 90 s on a GPU,
and no more than `LARGEST_BATCH`. The worker's pace is at first a guess, and then that of its last batch of the same
variant. Below the ceiling:

- A CPU is no faster with a large batch, so its batches shrink near the end, and the workers finish together.
- A GPU takes almost as long for a small batch as for a large one. So the work is cut into as few batches as will give
  every GPU the same number, and those batches are of equal size.

A worker may get fewer than the size chosen here, because a batch has only one variant and one frame size.

A batch is not the same as a chunk, which is what the worker synthesizes together: as many stimuli as a GPU's memory
holds, or one on a CPU. The manifest's `batch_size` sets the size of a chunk, and the catalog's column records it.
A worker that runs out of memory halves its chunks of that setting for the rest of the run; see `worker/worker.py`.
"""

import math
from typing import NamedTuple

from factory.synthesis.settings.devices import DeviceKind


class Pace(NamedTuple):
    """How fast one worker makes the stimuli of one variant. `WorkerState.pace` says where it comes from."""

    seconds_each: float
    at_once: int = 1  # the size of its chunks


class Workload(NamedTuple):
    """The work that has not been sent yet, and who there is to do it. "This variant" is that of the next batch."""

    jobs: int  # of all variants
    jobs_of_this_variant: int
    equivalent_jobs: float  # all jobs, weighted by their cost: one that costs twice as much as this variant's counts 2
    batches_sent: int  # so far, to all workers
    workers: int  # that have started or are about to
    batches_reserved: int  # for idle workers, if the one that asks is busy and wants a second batch


def choose_batch_size(device: DeviceKind, pace: Pace, work: Workload, largest_batch: int) -> int:
    """Returns how many jobs to send, up to `largest_batch`. Zero means that they are better left for other workers."""
    made_in_time = int(device.batch_seconds / pace.seconds_each)
    # A whole chunk is always allowed, however long it takes.
    ceiling = min(largest_batch, max(made_in_time, pace.at_once))
    if device.gains_from_batches:
        return _even_size_for_gpus(_whole_chunks(ceiling, pace.at_once), work)
    fair_share = math.ceil(work.jobs / work.workers)
    return min(ceiling, fair_share)


def _whole_chunks(size: int, at_once: int) -> int:
    """Rounds a size down to a multiple of the chunk's, so that no chunk is part empty."""
    if size <= at_once:
        return size
    return size // at_once * at_once


def _even_size_for_gpus(ceiling: int, work: Workload) -> int:
    """For example, 100 jobs under a ceiling of 64 become 50 + 50 for one GPU, and 34 + 33 + 33 for three."""
    batches_left = _batches_left(ceiling, work)
    if batches_left <= work.batches_reserved:
        return 0
    # This variant gets its share of those batches by cost, or more if its batches would otherwise pass the ceiling.
    by_cost = round(batches_left * work.jobs_of_this_variant / work.equivalent_jobs)
    by_ceiling = math.ceil(work.jobs_of_this_variant / ceiling)
    return math.ceil(work.jobs_of_this_variant / max(by_cost, by_ceiling))


def _batches_left(ceiling: int, work: Workload) -> int:
    """Returns the fewest batches that hold all the work, and bring the run's total to a multiple of the workers."""
    equivalent_jobs = round(work.equivalent_jobs, 6)  # A rounding error in the costs must not add a batch.
    fewest = math.ceil(equivalent_jobs / ceiling)
    batches_per_worker = math.ceil((work.batches_sent + fewest) / work.workers)
    return batches_per_worker * work.workers - work.batches_sent
