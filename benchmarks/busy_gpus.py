"""How busy the scheduler keeps stand-in GPUs over 10,000 stimuli. The clock is simulated, but the driver's time counts.

python -m benchmarks.busy_gpus      (a few seconds)
"""

import tempfile
from pathlib import Path

from benchmarks.common import header, row
from harness.stand_in_gpus import Cluster, Costs
from harness.studies import write_manifest

CASES = [
    Costs(gpu_per_batch=13, gpu_per_member=0.05),
    Costs(gpu_per_batch=1.7, gpu_per_member=0.4, preparing_per_member=0.02, storing_per_member=0.01),
    Costs(gpu_per_batch=0.5, gpu_per_member=1, preparing_per_member=0.005, storing_per_member=0.002),
    Costs(gpu_per_batch=0.05, gpu_per_member=0.025, preparing_per_member=0.01, storing_per_member=0.005),
]


def percent_busy(manifest: Path, gpus: int, costs: Costs) -> float:
    cluster = Cluster(gpus, costs, counts_the_driver=True)
    seconds = cluster.run(manifest)
    return 100 * cluster.busy_seconds / (gpus * seconds)


def main() -> None:
    header("A batch, s", "Each member, s", "Preparing, s", "Storing, s", "4 GPUs busy, %", "64 GPUs busy, %")
    with tempfile.TemporaryDirectory() as folder:
        models = [{"model": "fast-fs-texform", "prepare": "texture", "scale": [0.4, 0.5]}]
        manifest = write_manifest(Path(folder), pictures=500, models=models, seeds=10)
        for costs in CASES:
            row(*costs, percent_busy(manifest, 4, costs), percent_busy(manifest, 64, costs))


if __name__ == "__main__":
    main()
