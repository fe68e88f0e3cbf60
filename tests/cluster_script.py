"""For `test_ray`, in a process of its own: pretend GPUs, and the checks that come before any work."""

import os
import socket
import sys
from pathlib import Path

import ray

import factory
from factory.cache import writable_folder
from factory.execution import placement, ray_pool
from tests.servers import ray_cluster
from tests.support import problems, rows, write_manifest


class PretendGpu(ray_pool.Actor):
    def start(self, setup):
        assert setup.device == "cuda"
        place = f"{ray.get_runtime_context().get_node_id()} {ray.get_gpu_ids()}"
        socket.gethostname = lambda: place
        super().start(setup._replace(device="cpu"))


class Enough(Exception):
    pass


def main(folder):
    os.environ["FACTORY_CACHE"] = str(writable_folder())
    models = [{"model": "conv1", "network": "vgg16", "size": 32, "iterations": 2}]
    manifest = write_manifest(folder, 2, models=models, seeds=50_000)
    with ray_cluster({"num_cpus": 0, "num_gpus": 2}) as cluster:
        version, placement.code_version = placement.code_version, lambda: "0.0.1"
        assert "not 0.0.1; install the same" in problems(factory.run, manifest, address=cluster.address)
        placement.code_version = version

        setup, placement.WorkerSetup = (
            placement.WorkerSetup,
            lambda **given: setup(**given | {"output": str(folder / "unshared")}),
        )
        assert "cannot see the output" in problems(factory.run, manifest, address=cluster.address)
        placement.WorkerSetup = setup
        assert not rows(manifest)

        ray_pool.RayPool.actor, added = PretendGpu, []

        def grow(progress):
            if progress.made and not added:
                added.append(cluster.add_node(num_cpus=0, num_gpus=1))
            if progress.workers == 3 and len(rows(manifest, "SELECT DISTINCT host FROM stimuli")) == 3:
                raise Enough

        try:
            factory.run(manifest, address=cluster.address, on_progress=grow)
        except Enough:
            return
    raise AssertionError("the third GPU was never used")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
