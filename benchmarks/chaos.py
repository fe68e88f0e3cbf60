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

STIMULI = 60
NODE = {"num_cpus": 1, "memory": 2**31, "object_store_memory": 2**27}


class Faults:
    """Each takes the running driver, and returns the drivers that must then finish."""

    def __init__(self, cluster, minio) -> None:
        self.cluster, self.minio = cluster, minio

    def _busy_worker(self) -> psutil.Process:
        while True:
            for child in psutil.Process().children(recursive=True):
                if (
                    child.status() != psutil.STATUS_ZOMBIE
                    and "ray::Actor" in " ".join(child.cmdline())
                    and child.cpu_percent(0.1) > 5
                ):
                    return child

    def worker_killed(self, driver, start):
        self._busy_worker().kill()
        return [driver]

    def node_killed(self, driver, start):
        self.cluster.remove_node(next(iter(self.cluster.worker_nodes)), allow_graceful=False)
        return [driver]

    def node_added(self, driver, start):
        self.cluster.add_node(**NODE)
        return [driver]

    def worker_frozen(self, driver, start):
        self._busy_worker().suspend()
        return [driver]

    def driver_killed(self, driver, start):
        driver.kill()
        return [start()]

    def minio_stopped_for_30_s(self, driver, start):
        self.minio.stop()
        time.sleep(30)
        self.minio.start()
        return [driver]

    def two_drivers(self, driver, start):
        return [driver, start()]

    def cluster_and_driver_terminated(self, driver, start):
        """As when Slurm pre-empts a job. The catalog must be out within its grace."""
        for node in self.cluster.list_all_nodes():
            for processes in node.all_processes.values():
                processes[0].process.terminate()
        time.sleep(3)
        driver.terminate()
        began = time.monotonic()
        status = driver.wait(30)
        print(f"The driver ended with status {status} after {time.monotonic() - began:.0f} s.")
        return [start(address=None)]


def main(only: str = "") -> None:
    os.environ["FACTORY_CACHE"] = str(writable_folder())
    header("Fault", "Rows", "Damaged", "Stimuli made, by each driver's count", "Orphaned images")
    with scratch_and_minio() as (folder, minio, bucket), ray_cluster(NODE, NODE) as cluster:
        faults = Faults(cluster, minio)
        for name in [name for name in vars(Faults) if not name.startswith("_") and re.search(only, name)]:
            output = f"{bucket}/{name}"
            resources = {"worker_patience": 20} | ({"workers": 1} if name == "two_drivers" else {})
            manifest = write_manifest(
                folder,
                3,
                models=[TINY | {"size": 128, "iterations": 25}],
                seeds=STIMULI // 3,
                output=output,
                resources=resources,
            )

            def start(manifest=manifest, address=cluster.address):
                return start_run(manifest, *(["--address", address] if address else ["--workers", "1"]))

            wait_for_commit(output, first := start())
            texts = [
                (driver.communicate(timeout=300)[0], driver.returncode)
                for driver in getattr(faults, name)(first, start)
            ]
            assert all(status == 0 for _, status in texts), texts
            counts = [text.rpartition("Made ")[2].split()[0] for text, _ in texts]
            found = factory.verify(output)
            assert not found.damaged
            row(
                name.replace("_", " "),
                len(assert_sound(output, STIMULI)),
                len(found.damaged),
                " and ".join(counts),
                found.orphans,
            )


if __name__ == "__main__":
    typer.run(main)
