"""How many stimuli to send a worker at once."""

import math
from typing import NamedTuple

from factory.synthesis.devices.kinds import DeviceKind


class Pace(NamedTuple):
    """Of one worker, for one kind of stimulus."""

    seconds_each: float
    at_once: int = 1


class Workload(NamedTuple):
    waiting: int
    of_this_variant: int  # among those
    by_cost: float  # all that wait, counted in stimuli of this variant
    sent: int  # batches so far, to all workers
    workers: int
    held_back: int  # batches that are to be left for others


def batch_size(device: DeviceKind, pace: Pace, work: Workload, largest: int) -> int:
    """Zero if what waits is to be left for others."""
    most = min(largest, max(pace.at_once, int(device.batch_seconds / pace.seconds_each)))
    if not device.batches_pay:  # then they can shrink towards the end, so that the workers finish together
        return min(most, math.ceil(work.waiting / work.workers))
    if most > pace.at_once:
        most -= most % pace.at_once
    # Every batch has a fixed cost. So the work goes out in the fewest equal ones that give each worker as many.
    batches = math.ceil(round(work.by_cost, 6) / most) or 1
    batches += -(work.sent + batches) % work.workers
    if batches <= work.held_back:
        return 0
    of_this_variant = max(math.ceil(work.of_this_variant / most), round(batches * work.of_this_variant / work.by_cost))
    return math.ceil(work.of_this_variant / of_this_variant)
