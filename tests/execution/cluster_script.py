"""Runs on Ray clusters with pretend GPUs. `test_ray.py` starts this in a process of its own."""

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
from factory.execution.ray.actor import Actor, ActorHandle
from factory.execution.ray.pool import RayPool
from factory.execution.schedule import scheduler
from factory.execution.worker.messages import WorkerSetup
from harness.servers import ray_cluster
from harness.studies import rows, write_manifest
from tests.support import problems


class PretendGpu(Actor):
    """It computes on the CPU, and gives its node and GPU as its host name. On a broken node it looks for real CUDA."""

    def start(self, setup):
        assert setup.device == "cuda"
        context = ray.get_runtime_context()
        if "broken" in context.get_node_labels():
            socket.gethostname = lambda: "gpu-7"
            return super().start(setup)
        host = f"{context.get_node_id()} {ray.get_gpu_ids()}"
        socket.gethostname = lambda: host
        return super().start(setup._replace(device="cpu"))


class KilledGpu(PretendGpu):
    def make(self, batch, files):
        os.kill(os.getpid(), signal.SIGKILL)  # The system does this when memory runs out.


class FaultyGpu(PretendGpu):
    """In the first of these workers everything fails, as it does after a CUDA fault. The next one works."""

    def start(self, setup):
        import torch

        from factory.synthesis import engine

        marker = Path(setup.output).with_name("faulted")
        if not marker.exists():
            marker.touch()
            engine.make = Mock(side_effect=torch.AcceleratorError("CUDA error: an illegal memory access"))
        return super().start(setup)


class SeenEnough(Exception):
    """Ends a run from its `on_progress`."""


def check_a_fault_of_the_only_gpu(folder):
    with (
        patch("factory.execution.plan.planning.may_use_gpu", return_value=True),
        patch("factory.synthesis.devices.backend.gpu_count", return_value=1),
        patch.object(RayPool, "actor", FaultyGpu),
    ):
        summary = factory.run(write_manifest(folder, pictures=2, seeds=5))
    assert summary.complete
    assert (folder / "faulted").exists()


def check_a_cluster_whose_only_gpu_is_unusable(folder):
    """Ray counts a GPU there, as it does on a Mac, and PyTorch sees none."""
    only_gpus = write_manifest(folder / "cuda", pictures=1, resources={"device": "cuda"})
    any_device = write_manifest(folder / "auto", pictures=1)
    with ray_cluster({"num_cpus": 1, "num_gpus": 1}) as cluster:
        assert "no node with a usable GPU" in factory.run(only_gpus, address=cluster.address).stopped
        with patch.dict(os.environ, FACTORY_KERNELS="off"):  # The nodes were started without it.
            summary = factory.run(any_device, address=cluster.address)
    assert summary.complete
    assert all(row["device"].startswith("cpu") for row in rows(any_device))
    assert all("kernels: off" in row["device"] for row in rows(any_device))
    assert "PyTorch sees no CUDA GPU" in summary.remarks[0]
    assert "the CPUs did the work" in summary.remarks[1]


def check_that_unfit_nodes_are_refused_before_any_work(manifest, cluster):
    with patch.object(placement, "code_version", return_value="0.0.1"):
        assert "not 0.0.1; install the same" in problems(factory.run, manifest, address=cluster.address)

    def setup_with_another_output(**fields):
        return WorkerSetup(**fields)._replace(output=str(manifest.with_name("unshared")))

    with patch.object(placement, "WorkerSetup", setup_with_another_output):
        assert "cannot see the output" in problems(factory.run, manifest, address=cluster.address)
    assert not rows(manifest)


def check_the_wait_for_memory(folder, cluster):
    """This runs as a job of `ray job submit`, which is given no address."""

    def stop_once_waiting(progress):
        if progress.waiting_for:
            raise SeenEnough(progress.waiting_for)

    small_node = cluster.add_node(num_cpus=1, memory=2**31)
    huge = {"model": "conv5", "network": "vgg16", "size": 4096}
    manifest = write_manifest(folder, pictures=1, models=[huge], resources={"device": "cpu"})
    with (
        patch.dict(os.environ, RAY_ADDRESS=cluster.address, RAY_JOB_CONFIG_JSON_ENV_VAR="{}"),
        pytest.raises(SeenEnough, match=r"a node with 5\d\.\d GB of memory \(the largest has 2.0 GB\)"),
    ):
        factory.run(manifest, on_progress=stop_once_waiting)
    cluster.remove_node(small_node)


def check_a_killed_worker(folder, cluster):
    with patch.object(RayPool, "actor", KilledGpu), patch.object(scheduler, "ATTEMPTS", 1):
        (reason,) = factory.run(write_manifest(folder, pictures=1, seeds=1), address=cluster.address).reasons
    assert re.fullmatch(r"its worker died \(killed on node .*, most likely for lack of memory; .*\)", reason), reason


def check_that_a_broken_node_is_named_and_left_out(folder, cluster):
    broken_node = cluster.add_node(num_cpus=0, num_gpus=1, labels={"broken": "yes"})
    make = ActorHandle.make

    def send_slowly(handle, batch, files):
        if not leave_out.called:
            time.sleep(0.5)  # The run must last until the broken node has answered.
        return make(handle, batch, files)

    with (
        patch.object(RayPool, "leave_out", autospec=True, side_effect=RayPool.leave_out) as leave_out,
        patch.object(ActorHandle, "make", send_slowly),
        patch.object(scheduler, "LARGEST_BATCH", 1),
    ):
        summary = factory.run(write_manifest(folder, pictures=2, seeds=20), address=cluster.address)
    assert summary.complete
    (remark,) = summary.remarks
    assert remark.startswith("left out node gpu-7: PyTorch sees no CUDA GPU")
    cluster.remove_node(broken_node)


def check_that_a_node_that_joins_gets_work(manifest, cluster):
    added_nodes = []

    def add_a_node_and_wait_for_its_stimuli(progress):
        if progress.made and not added_nodes:
            added_nodes.append(cluster.add_node(num_cpus=0, num_gpus=1))
        if progress.workers == 3 and len(rows(manifest, "SELECT DISTINCT host FROM stimuli")) == 3:
            raise SeenEnough

    with pytest.raises(SeenEnough):
        factory.run(manifest, address=cluster.address, on_progress=add_a_node_and_wait_for_its_stimuli)


def main(folder):
    os.environ["FACTORY_CACHE"] = str(writable_folder())  # The clusters' scratch home would have an empty cache.
    check_a_fault_of_the_only_gpu(folder / "fault")
    check_a_cluster_whose_only_gpu_is_unusable(folder)

    models = [{"model": "conv1", "network": "vgg16", "size": 32, "iterations": 2}]
    endless_manifest = write_manifest(folder, pictures=2, models=models, seeds=50_000)
    with ray_cluster({"num_cpus": 0, "num_gpus": 2}) as cluster, patch.object(RayPool, "actor", PretendGpu):
        check_that_unfit_nodes_are_refused_before_any_work(endless_manifest, cluster)
        check_the_wait_for_memory(folder / "huge", cluster)
        check_a_killed_worker(folder / "killed", cluster)
        check_that_a_broken_node_is_named_and_left_out(folder / "broken", cluster)
        check_that_a_node_that_joins_gets_work(endless_manifest, cluster)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
