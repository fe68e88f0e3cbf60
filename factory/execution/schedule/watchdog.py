"""Tells a hung worker from a slow one.

How long a batch takes says nothing, because one stimulus may need a second or an hour. What counts is the worker's
heartbeat, a counter that `Worker._beat` raises at every step of a descent. The scheduler reads it at each of its ticks.

- A worker is hung if that counter has stood still for the manifest's `worker_patience`, while it has a batch. The
  scheduler kills it, and its batches are tried again as if it had died. Building a model is one long step, so the
  patience must cover that. A worker in the driver's own process cannot be killed, and is waited for.
- A worker whose counter still rises is at worst slow, and is never killed. Once no other work is left, an idle worker
  repeats its batch if it would finish far sooner. The first result counts.

A worker that has died needs no watching, as its batches raise `WorkerLost`.
"""

from factory.execution.schedule.worker_state import SentBatch, WorkerState
from factory.inputs.manifest.resources import Resources

# A batch is repeated only if it is this old, and if the repeat would finish with this much to spare.
_REPEAT_MARGIN_SECONDS = 30


def allowed_silence(worker: WorkerState, resources: Resources) -> float:
    """Returns the seconds for which the heartbeat may stand still. While it stores, a worker may wait out an outage."""
    if worker.heartbeat.storing:
        return resources.worker_patience + resources.store_patience
    return resources.worker_patience


def is_hung(worker: WorkerState, resources: Resources, now: float) -> bool:
    return now - worker.silent_since > allowed_silence(worker, resources)


def is_worth_repeating(batch: SentBatch, share_done: float, seconds_elsewhere: float, now: float) -> bool:
    """Tells whether a slow worker still needs over twice as long for a batch as another would for all of it."""
    seconds_so_far = now - batch.sent_at
    if share_done <= 0 or seconds_so_far <= _REPEAT_MARGIN_SECONDS:
        return False  # It is too early to tell its speed.
    seconds_left = seconds_so_far * (1 - share_done) / share_done
    return seconds_left > 2 * seconds_elsewhere + _REPEAT_MARGIN_SECONDS
