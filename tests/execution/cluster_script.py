"""For `test_ray`, in a process of its own: pretend GPUs, and the checks that come before any work."""

import os
import re
import signal
import socket
import sys
import time
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
import ray

import factory
from factory.cache import writable_folder
from factory.execution import placement
from factory.execution.ray import pool as ray_pool
from harness.servers import ray_cluster
from harness.studies import rows, write_manifest
from tests.support import problems


class PretendGpu(ray_pool.Actor):
    def start(self, setup):
        assert setup.device == "cuda"
        place = f"{ray.get_runtime_context().get_node_id()} {ray.get_gpu_ids()}"
        socket.gethostname = lambda: place
        if "broken" in ray.get_runtime_context().get_node_labels():
            socket.gethostname = lambda: "gpu-7"
            return super().start(setup)  # there is no CUDA here
        return super().start(setup._replace(device="cpu"))


class Enough(Exception):
    pass


def check_the_wait_for_memory(folder, cluster):
    """As a submitted job, which is given no address."""

    def listen(progress):
        if progress.waiting_for:
            raise Enough(progress.waiting_for)

    node = cluster.add_node(num_cpus=1, memory=2**31)
    huge = {"model": "conv5", "network": "vgg16", "size": 4096}
    manifest = write_manifest(folder / "huge", 1, models=[huge], resources={"device": "cpu"})
    with patch.dict(os.environ, RAY_ADDRESS=cluster.address, RAY_JOB_CONFIG_JSON_ENV_VAR="{}"):  # noqa: SIM117
        with pytest.raises(Enough, match=r"a node with 5\d\.\d GB of memory \(the largest has 2.0 GB\)"):
            factory.run(manifest, on_progress=listen)
    cluster.remove_node(node)


class Killed(PretendGpu):
    def make(self, batch, supplies):
        os.kill(os.getpid(), signal.SIGKILL)  # as the system does when memory runs out


def check_a_killed_worker(folder, cluster):
    with patch.object(ray_pool.RayPool, "actor", Killed), patch("factory.execution.schedule.scheduler.ATTEMPTS", 1):
        (reason,) = factory.run(write_manifest(folder / "killed", 1, seeds=1), address=cluster.address).reasons
    assert re.fullmatch(r"its worker died \(killed on node .*, most likely for lack of memory; .*\)", reason), reason


def check_a_broken_node(folder, cluster):
    """It is named and left out, and the others do the work."""
    node, left_out = cluster.add_node(num_cpus=0, num_gpus=1, labels={"broken": "yes"}), []
    leave_out, make = ray_pool.RayPool.leave_out, ray_pool._ActorHandle.make

    def slowly(slot, batch, supplies):
        time.sleep(0 if left_out else 0.5)  # so that the run lasts until the broken node has answered
        return make(slot, batch, supplies)

    with (
        patch.object(ray_pool.RayPool, "leave_out", lambda *given: left_out.append(leave_out(*given))),
        patch.object(ray_pool._ActorHandle, "make", slowly),
        patch("factory.execution.schedule.scheduler.LARGEST_BATCH", 1),
    ):
        summary = factory.run(write_manifest(folder / "broken", 2, seeds=20), address=cluster.address)
    assert summary.complete and len(summary.remarks) == 1
    assert summary.remarks[0].startswith("left out node gpu-7: PyTorch sees no CUDA GPU")
    cluster.remove_node(node)


def check_a_cluster_whose_only_gpu_is_unusable(folder):
    """Ray counts a GPU there, as it does on a Mac, and PyTorch sees none."""
    with ray_cluster({"num_cpus": 1, "num_gpus": 1}) as cluster:
        insisting = write_manifest(folder / "cuda", 1, resources={"device": "cuda"})
        assert "no node with a usable GPU" in factory.run(insisting, address=cluster.address).stopped
        summary = factory.run(manifest := write_manifest(folder / "auto", 1), address=cluster.address)
    assert summary.complete and all(row["device"].startswith("cpu") for row in rows(manifest))
    assert "PyTorch sees no CUDA GPU" in summary.remarks[0] and "the CPUs did the work" in summary.remarks[1]


class Faulty(PretendGpu):
    """After its first fault, everything in that process fails, as with CUDA."""

    def start(self, setup):
        import torch

        from factory.synthesis import engine

        if not (marker := Path(setup.output).with_name("faulted")).exists():
            marker.touch()
            engine.make = Mock(side_effect=torch.AcceleratorError("CUDA error: an illegal memory access"))
        return super().start(setup)


def check_a_fault_of_the_only_gpu(folder):
    with (
        patch("factory.execution.plan.planning.may_use_gpu", lambda device: True),
        patch("factory.synthesis.devices.backend.gpu_count", lambda *given: 1),
        patch.object(ray_pool.RayPool, "actor", Faulty),
    ):
        summary = factory.run(write_manifest(folder / "fault", 2, seeds=5))
    assert summary.complete and (folder / "fault/faulted").exists()


def main(folder):
    os.environ["FACTORY_CACHE"] = str(writable_folder())
    check_a_fault_of_the_only_gpu(folder)
    check_a_cluster_whose_only_gpu_is_unusable(folder)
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
        check_the_wait_for_memory(folder, cluster)
        check_a_killed_worker(folder, cluster)
        check_a_broken_node(folder, cluster)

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
