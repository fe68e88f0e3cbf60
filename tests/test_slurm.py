"""`cluster/slurm.sh` as it is shipped, under a real Slurm controller with two nodes."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest

from harness.slurm import NODES, slurm_cluster, why_unavailable
from harness.studies import ROOT, assert_sound, rows, write_manifest
from tests.support import linux_only

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm"), linux_only]

SCRIPT = ROOT / "cluster/slurm.sh"
SMALL_JOB = ("--cpus-per-task=1", "--mem=8G")
# It needs no compiled kernels, so the tests spend their time on Slurm and Ray.
MODEL = {"model": "phase-scrambled", "size": 128}
# A study with this many seeds is still running whenever a test disturbs it.
ENDLESS = 100_000


@pytest.fixture
def cluster():
    if reason := why_unavailable():
        pytest.skip(reason)
    with slurm_cluster() as cluster:
        yield cluster


def write_study(folder, seeds, **keys):
    write_manifest(folder, pictures=1, models=[MODEL], seeds=seeds, **keys)


def submit(cluster, folder, *options, gpus=0, **keys):
    return cluster.submit(folder, *SMALL_JOB, f"--gpus-per-node={gpus}", *options, SCRIPT, "manifest.yaml", **keys)


def committed(folder):
    """The hash of each stimulus that the workers have committed so far, by its seed."""
    if not any((folder / "out/journal").glob("*.parquet")):
        return {}
    return {row["seed"]: row["image_sha256"] for row in rows(folder / "out", "SELECT seed, image_sha256 FROM stimuli")}


def hosts(folder):
    if not committed(folder):
        return set()
    return {row["host"] for row in rows(folder / "out", "SELECT DISTINCT host FROM stimuli")}


def published_seeds(folder):
    return set(pd.read_parquet(folder / "out/catalog.parquet")["seed"])


def start_endless_job(cluster, folder):
    """Returns once both nodes have made stimuli. The queue is then closed, so that a requeued job waits in it."""
    write_study(folder, ENDLESS)
    job = submit(cluster, folder)
    job.wait_until(lambda: hosts(folder) == set(NODES))
    cluster.close_queue()
    return job


def assert_second_attempt_completes(cluster, job, folder):
    """Shortens the study of a requeued job, and lets it run. What the first attempt made must not be made again."""
    first_attempt = pd.DataFrame(rows(folder / "out")).set_index("seed")
    missing = sorted(set(range(ENDLESS)) - set(first_attempt.index))[:10]
    seeds = sorted([*first_attempt.index.tolist(), *missing])
    write_study(folder, seeds)
    cluster.open_queue()
    job.wait_for_state("COMPLETED")

    assert job.field("Restarts") == "1"
    catalog = assert_sound(folder / "out", len(seeds)).set_index("seed")
    assert sorted(catalog.index) == seeds
    assert catalog["image_sha256"][first_attempt.index].equals(first_attempt["image_sha256"])
    assert re.search(rf"Made 10 in .*; {len(first_attempt):,} were already done; 0 failed", job.log())


def test_a_whole_run_logs_only_its_progress_and_its_result(cluster, tmp_path):
    write_study(tmp_path, seeds=20)
    job = submit(cluster, tmp_path)
    job.wait_for_state("COMPLETED")

    assert_sound(tmp_path / "out", 20)
    start, *progress, result, catalog = job.log().splitlines()
    assert start.endswith("Starting Ray on node[1-2] (attempt 1).")
    assert progress
    assert [line for line in progress if not re.match(r"\d\d:\d\d:\d\d +\d+% ", line)] == []
    assert re.fullmatch(r"Made 20 in .*; 0 were already done; 0 failed\.", result)
    assert catalog == f"Catalog: {tmp_path}/out/catalog.parquet"


def test_a_job_that_is_out_of_time_publishes_and_requeues_itself(cluster, tmp_path):
    job = start_endless_job(cluster, tmp_path)
    made_before = set(committed(tmp_path))
    # The script asks for its warning 90 seconds before the end. Slurm looks at the clock every 30 seconds.
    job.update("EndTime=now+115")
    job.wait_for_state("PENDING")

    assert "The time limit is near" in job.log()
    assert made_before <= published_seeds(tmp_path)
    job.update("TimeLimit=60")
    assert_second_attempt_completes(cluster, job, tmp_path)


def test_a_preempted_job_publishes_and_resumes(cluster, tmp_path):
    job = start_endless_job(cluster, tmp_path)
    made_before = set(committed(tmp_path))
    urgent = cluster.submit(tmp_path, "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    urgent.wait_for_state("COMPLETED")
    job.wait_for_state("PENDING")

    assert "DUE TO PREEMPTION" in job.log()
    assert "Interrupted. What was finished is kept" in job.log()
    assert made_before <= published_seeds(tmp_path)
    assert_second_attempt_completes(cluster, job, tmp_path)


def test_a_job_that_loses_its_head_node_resumes(cluster, tmp_path):
    job = start_endless_job(cluster, tmp_path)
    made_before = committed(tmp_path)
    lost_node = job.field("BatchHost")
    cluster.lose_node(lost_node)
    job.wait_for_state("PENDING")

    assert made_before.items() <= committed(tmp_path).items()
    cluster.restore_node(lost_node)
    assert_second_attempt_completes(cluster, job, tmp_path)


def test_two_jobs_share_a_node_and_one_ends_without_harm_to_the_other(cluster, tmp_path):
    long_study = tmp_path / "long"
    short_study = tmp_path / "short"
    write_study(long_study, ENDLESS)
    write_study(short_study, seeds=20)
    long_job = submit(cluster, long_study, "--nodes=1", "--nodelist=node1")
    long_job.wait_until(lambda: committed(long_study))
    short_job = submit(cluster, short_study, "--nodes=1", "--nodelist=node1")
    short_job.wait_for_state("COMPLETED")
    assert_sound(short_study / "out", 20)

    made_by_then = len(committed(long_study))
    long_job.wait_until(lambda: len(committed(long_study)) > made_by_then)
    made_before = set(committed(long_study))
    long_job.cancel()
    assert long_job.field("Restarts") == "0"
    assert made_before <= published_seeds(long_study)


FACTORY_WITH_STAND_IN_GPUS = '''\
#!{python}
"""The `factory` command. Its GPU workers compute on the CPU, and sign their rows with the devices they were given."""

import os
import socket

from factory.commands.app import main
from factory.execution import ray_pool


class StandInGpu(ray_pool.Actor):
    def start(self, setup):
        signature = socket.gethostname() + " GPU " + os.environ["CUDA_VISIBLE_DEVICES"]
        socket.gethostname = lambda: signature
        return super().start(setup._replace(device="cpu"))


ray_pool.RayPool.actor = StandInGpu
main()
'''


def install_factory_with_stand_in_gpus(folder):
    folder.mkdir()
    (folder / "ray").symlink_to(Path(sys.executable).with_name("ray"))
    command = folder / "factory"
    command.write_text(FACTORY_WITH_STAND_IN_GPUS.format(python=sys.executable))
    command.chmod(0o755)
    return command


def test_each_allotted_gpu_gets_one_worker_and_no_other_gpu_is_touched(cluster, tmp_path):
    # Of each node's four GPUs, another job holds number 0, and ours leaves number 3 free.
    other_job = cluster.submit(tmp_path, *SMALL_JOB, "--nodes=2", "--gpus-per-node=1", "--wrap=sleep infinity")
    other_job.wait_for_state("RUNNING")
    write_study(tmp_path, ENDLESS, resources={"device": "cuda"})
    job = submit(cluster, tmp_path, gpus=2, factory=install_factory_with_stand_in_gpus(tmp_path / "bin"))
    job.wait_until(lambda: len(hosts(tmp_path)) >= 4 and "4 workers" in job.log())
    job.cancel()

    assert hosts(tmp_path) == {"node1 GPU 1", "node1 GPU 2", "node2 GPU 1", "node2 GPU 2"}
    assert max(int(count) for count in re.findall(r"(\d+) workers", job.log())) == 4
