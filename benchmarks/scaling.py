"""How well a run uses its workers, and what a batch costs the driver. It needs two quiet cores, and Linux.

python -m benchmarks.scaling      (about 2 minutes; needs `minio` on the PATH)
"""

import os
import time

import factory
from benchmarks.common import header, row
from benchmarks.stores import scratch_and_minio
from factory.execution.schedule import scheduler
from harness.studies import TINY, rows, write_manifest

ONE_SECOND = {"model": "ps", "iterations": 45}
SEEDS = 20  # for each worker


def steady(manifest, workers: int) -> tuple[float, float]:
    """Stimuli a second, and the share of the workers' time spent outside synthesis, after their first batches."""
    factory.run(manifest, workers=workers)
    batches = rows(manifest, """SELECT epoch(max(finished_at)) ended, count(*) n, sum(synthesis_seconds) busy
                                FROM stimuli GROUP BY finished_at ORDER BY ended""")  # fmt: skip
    # Each worker's batches follow one another, so a batch starts when the one `workers` before it has ended.
    spans = [(new["ended"] - old["ended"], new) for old, new in zip(batches, batches[workers:], strict=False)]
    worker_seconds = sum(span for span, _ in spans)
    return workers * sum(new["n"] for _, new in spans) / worker_seconds, 1 - sum(
        new["busy"] for _, new in spans
    ) / worker_seconds


def driver_cost(manifest) -> float:
    """The driver's CPU seconds for each batch, upkeep included, from the first finished batch to the last."""
    marks = []
    factory.run(
        manifest,
        workers=2,
        on_progress=lambda progress: progress.made and marks.append((time.process_time(), progress.made)),
    )
    (batches,) = rows(manifest, "SELECT count(DISTINCT finished_at) n, count(*) made FROM stimuli")
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1]) * batches["made"] / batches["n"]


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    with scratch_and_minio() as (folder, _, bucket):
        header("Workers and cores", "Store", "Stimuli a second", "Outside synthesis, %")
        for workers, name, output in (1, "disk", "one"), (2, "disk", "two"), (2, "MinIO", bucket):
            os.sched_setaffinity(0, cores[:workers])
            manifest = write_manifest(
                folder, 0, images=["sample:gravel"], models=[ONE_SECOND], seeds=SEEDS * workers, output=output
            )
            rate, overhead = steady(manifest, workers)
            row(workers, name, rate, 100 * overhead)

        scheduler.LARGEST_BATCH = 1
        seconds = driver_cost(write_manifest(folder, 4, models=[TINY | {"iterations": 1}], seeds=150, output="many"))
        print(f"\nThe driver spends {1000 * seconds:.1f} ms of CPU on each batch.")


if __name__ == "__main__":
    main()
