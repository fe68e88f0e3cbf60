"""How well a run uses its workers, and what a batch costs the driver. It needs two quiet cores, and Linux.

python -m benchmarks.scaling      (about 2 minutes; needs `minio` on the PATH)
"""

import os
import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import factory
from benchmarks.common import header, row
from benchmarks.stores import scratch_and_minio
from factory.execution.schedule import scheduler
from harness.studies import TINY, rows, write_manifest

ONE_SECOND_MODEL = {"model": "ps", "iterations": 45}
SEEDS_PER_WORKER = 20

# The stimuli of a batch are committed together, and so have the same `finished_at`.
BATCHES = """
    SELECT epoch(finished_at) AS ended, count(*) AS stimuli, sum(synthesis_seconds) AS synthesis_seconds
    FROM stimuli GROUP BY finished_at ORDER BY ended"""


class Throughput(NamedTuple):
    stimuli_per_second: float
    share_outside_synthesis: float  # of the workers' time


def steady_throughput(manifest: Path, workers: int) -> Throughput:
    """Runs the manifest, and measures all but each worker's first batch."""
    factory.run(manifest, workers=workers)
    batches = rows(manifest, BATCHES)
    later_batches = batches[workers:]
    # The workers take turns, so a batch starts when the one that is `workers` places before it has ended.
    pairs = zip(batches, later_batches, strict=False)
    worker_seconds = sum(batch["ended"] - previous["ended"] for previous, batch in pairs)
    stimuli = sum(batch["stimuli"] for batch in later_batches)
    synthesis_seconds = sum(batch["synthesis_seconds"] for batch in later_batches)
    return Throughput(workers * stimuli / worker_seconds, 1 - synthesis_seconds / worker_seconds)


def driver_seconds_per_batch(manifest: Path) -> float:
    """Returns the driver's CPU seconds for each batch, with its upkeep, from the first finished batch to the last."""
    cpu_seconds = []
    made = []

    def record(progress):
        if progress.made:
            cpu_seconds.append(time.process_time())
            made.append(progress.made)

    factory.run(manifest, workers=2, on_progress=record)
    seconds_per_stimulus = (cpu_seconds[-1] - cpu_seconds[0]) / (made[-1] - made[0])
    batches = rows(manifest, BATCHES)
    stimuli_per_batch = sum(batch["stimuli"] for batch in batches) / len(batches)
    return seconds_per_stimulus * stimuli_per_batch


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    with scratch_and_minio() as (folder, _, bucket):
        header("Workers and cores", "Store", "Stimuli a second", "Outside synthesis, %")
        for workers, store, output in (1, "disk", "one"), (2, "disk", "two"), (2, "MinIO", bucket):
            os.sched_setaffinity(0, cores[:workers])
            seeds = SEEDS_PER_WORKER * workers
            manifest = write_manifest(
                folder, pictures=0, images=["sample:gravel"], models=[ONE_SECOND_MODEL], seeds=seeds, output=output
            )
            throughput = steady_throughput(manifest, workers)
            row(workers, store, throughput.stimuli_per_second, 100 * throughput.share_outside_synthesis)

        manifest = write_manifest(folder, pictures=4, models=[TINY | {"iterations": 1}], seeds=150, output="many")
        with patch.object(scheduler, "LARGEST_BATCH", 1):
            seconds = driver_seconds_per_batch(manifest)
        print(f"\nThe driver spends {1000 * seconds:.1f} ms of CPU on each batch.")


if __name__ == "__main__":
    main()
