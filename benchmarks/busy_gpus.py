"""How busy the scheduler keeps stand-in GPUs over 10,000 stimuli. The clock is simulated, but the driver's time counts.

python -m benchmarks.busy_gpus      (a few seconds)
"""

import tempfile
from pathlib import Path

from benchmarks.common import header, row
from harness.stand_in_gpus import Cluster, Costs
from harness.studies import write_manifest

CASES = Costs(13, 0.05), Costs(1.7, 0.4, 0.02, 0.01), Costs(0.5, 1, 0.005, 0.002), Costs(0.05, 0.025, 0.01, 0.005)


def main() -> None:
    header("A batch, s", "Each member, s", "Preparing, s", "Storing, s", "4 GPUs busy, %", "64 GPUs busy, %")
    with tempfile.TemporaryDirectory() as folder:
        models = [{"model": "fast-fs-texform", "prepare": "texture", "scale": [0.4, 0.5]}]
        manifest = write_manifest(Path(folder), 500, models=models, seeds=10)
        for costs in CASES:
            shares = []
            for gpus in 4, 64:
                cluster = Cluster(gpus, costs, counts_the_driver=True)
                seconds = cluster.run(manifest)
                shares.append(100 * cluster.busy_seconds / (gpus * seconds))
            row(*costs, *shares)


if __name__ == "__main__":
    main()
