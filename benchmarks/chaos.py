"""A Ray cluster of three nodes on loopback, writing to MinIO, must end whole after each kind of fault.

python -m benchmarks.chaos [--only frozen]      (about 12 minutes; needs `minio` on the PATH)
"""

import os
import re
import time

import psutil
import typer

import factory
from benchmarks.common import header, row
from benchmarks.stores import scratch_and_minio
from factory.cache import writable_folder
from harness.servers import ray_cluster
from harness.studies import TINY, assert_sound, start_run, wait_for_commit, write_manifest

PICTURES = 3
SEEDS = 20
MODEL = TINY | {"size": 128, "iterations": 25}
NODE = {"num_cpus": 1, "memory": 2**31, "object_store_memory": 2**27}


class Run:
    """A run on the cluster, for a fault to disturb. `drivers` are the processes that must then finish it."""

    def __init__(self, manifest, cluster, minio) -> None:
        self.manifest = manifest
        self.cluster = cluster
        self.minio = minio
        self.drivers = [self.start_driver()]

    def start_driver(self):
        return start_run(self.manifest, "--address", self.cluster.address)

    def finish(self) -> list[str]:
        """Waits for the drivers, and returns how many stimuli each says that it has made."""
        counts = []
        for driver in self.drivers:
            printed, _ = driver.communicate(timeout=300)
            assert driver.returncode == 0, printed
            counts.append(re.findall(r"Made (\S+)", printed)[-1])
        return counts


def busy_worker() -> psutil.Process:
    """Waits until one of the workers of this process's own cluster is computing, and returns it."""
    while True:
        for child in psutil.Process().children(recursive=True):
            is_worker = child.status() != psutil.STATUS_ZOMBIE and "ray::Actor" in " ".join(child.cmdline())
            if is_worker and child.cpu_percent(0.1) > 5:
                return child


def worker_killed(run: Run) -> None:
    busy_worker().kill()


def node_killed(run: Run) -> None:
    run.cluster.remove_node(next(iter(run.cluster.worker_nodes)), allow_graceful=False)


def node_added(run: Run) -> None:
    run.cluster.add_node(**NODE)


def worker_frozen(run: Run) -> None:
    busy_worker().suspend()


def driver_killed(run: Run) -> None:
    run.drivers.pop().kill()
    run.drivers.append(run.start_driver())


def minio_stopped_for_30_s(run: Run) -> None:
    run.minio.stop()
    time.sleep(30)
    run.minio.start()


def two_drivers(run: Run) -> None:
    run.drivers.append(run.start_driver())


def cluster_and_driver_terminated(run: Run) -> None:
    """This is what Slurm does to a job that it pre-empts. The driver must end within Slurm's 30 s of grace."""
    for node in run.cluster.list_all_nodes():
        for processes in node.all_processes.values():
            processes[0].process.terminate()
    time.sleep(3)
    driver = run.drivers.pop()
    driver.terminate()
    began = time.monotonic()
    status = driver.wait(30)
    print(f"The driver ended with status {status} after {time.monotonic() - began:.0f} s.")
    run.drivers.append(start_run(run.manifest, "--workers", "1"))


# They share one cluster, so the fault that ends it comes last.
FAULTS = [
    worker_killed,
    node_killed,
    node_added,
    worker_frozen,
    driver_killed,
    minio_stopped_for_30_s,
    two_drivers,
    cluster_and_driver_terminated,
]


def main(only: str = "") -> None:
    os.environ["FACTORY_CACHE"] = str(writable_folder())  # The cluster's scratch home would have an empty cache.
    header("Fault", "Rows", "Damaged", "Stimuli made, by each driver's count", "Orphaned images")
    with scratch_and_minio() as (folder, minio, bucket), ray_cluster(NODE, NODE) as cluster:
        for fault in FAULTS:
            if not re.search(only, fault.__name__):
                continue
            output = f"{bucket}/{fault.__name__}"
            resources = {"worker_patience": 20}
            if fault is two_drivers:
                resources["workers"] = 1  # This leaves a node for the second driver.
            manifest = write_manifest(folder, PICTURES, models=[MODEL], seeds=SEEDS, output=output, resources=resources)

            run = Run(manifest, cluster, minio)
            wait_for_commit(output, run.drivers[0])
            fault(run)
            counts = run.finish()

            verdict = factory.verify(output)
            assert not verdict.damaged
            catalog = assert_sound(output, PICTURES * SEEDS)
            name = fault.__name__.replace("_", " ")
            row(name, len(catalog), len(verdict.damaged), " and ".join(counts), verdict.orphans)


if __name__ == "__main__":
    typer.run(main)
