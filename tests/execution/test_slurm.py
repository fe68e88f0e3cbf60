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
    """The rows that the workers have committed so far, by their seed."""
    if not any((folder / "out/journal").glob("*.parquet")):
        return {}
    return {row["seed"]: row for row in rows(folder / "out", "SELECT seed, host, finished_at FROM stimuli")}


def hosts(folder, since=()):
    """The hosts that have made a stimulus, leaving out the seeds in `since`."""
    return {row["host"] for seed, row in committed(folder).items() if seed not in since}


def published_seeds(folder):
    return set(pd.read_parquet(folder / "out/catalog.parquet")["seed"])


def latest_attempt(job):
    return job.log().rpartition("Starting Ray")[2]


def logged_count(job):
    """How many stimuli the latest attempt has made, according to its last progress line."""
    counts = re.findall(r"% ([\d,]+) of [\d,]+ made", latest_attempt(job))
    return int(counts[-1].replace(",", "")) if counts else 0


def assert_kept_after_sigterm(job, folder, earlier_rows):
    """Slurm ends Ray along with the driver. Now and then Ray stops the driver first, which the log must then say."""
    assert earlier_rows.items() <= committed(folder).items()
    if "The run was cut off" not in latest_attempt(job):
        assert "Interrupted. What was finished is kept" in latest_attempt(job)
        assert set(earlier_rows) <= published_seeds(folder)


def let_both_nodes_work(cluster, job, folder):
    """Starts the job's next attempt. The queue is then closed, so that the job waits in it once it is requeued."""
    earlier = committed(folder)
    cluster.open_queue()
    job.wait_until(lambda: logged_count(job) > 0 and hosts(folder, since=earlier) == set(NODES))
    cluster.close_queue()


def bring_time_limit_near(job):
    """The script asks for its warning 90 seconds before the end. Slurm looks at the clock every 30 seconds."""
    job.update("EndTime=now+115")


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


def test_a_job_outlasts_its_time_limit_a_preemption_and_a_lost_node(cluster, tmp_path):
    """One job meets all three, because every start of Ray takes 20 seconds."""
    write_study(tmp_path, ENDLESS)
    job = submit(cluster, tmp_path)

    # At the time limit, the job publishes the catalog and requeues itself.
    let_both_nodes_work(cluster, job, tmp_path)
    bring_time_limit_near(job)
    job.wait_for_state("PENDING")
    assert "Interrupted. What was finished is kept" in job.log()
    assert "The job goes back into the queue." in job.log()
    assert len(published_seeds(tmp_path)) >= logged_count(job)
    after_time_limit = committed(tmp_path)
    job.update("TimeLimit=60")

    # When it is pre-empted, Slurm requeues it.
    let_both_nodes_work(cluster, job, tmp_path)
    before_preemption = committed(tmp_path)
    urgent = cluster.submit(tmp_path, "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    urgent.wait_for_state("COMPLETED")
    job.wait_for_state("PENDING")
    assert "DUE TO PREEMPTION" in job.log()
    assert_kept_after_sigterm(job, tmp_path, before_preemption)

    # The lost node is the one with the script, the driver and Ray's head, so nothing can publish.
    let_both_nodes_work(cluster, job, tmp_path)
    before_loss = committed(tmp_path)
    lost_node = job.field("BatchHost")
    cluster.lose_node(lost_node)
    job.wait_for_state("PENDING")
    cluster.restore_node(lost_node)

    # The study is cut down to ten more stimuli, so that the fourth attempt ends.
    after_loss = committed(tmp_path)
    missing = sorted(set(range(ENDLESS)) - set(after_loss))[:10]
    seeds = sorted([*after_loss, *missing])
    write_study(tmp_path, seeds)
    cluster.open_queue()
    job.wait_for_state("COMPLETED")

    assert job.field("Restarts") == "3"
    assert re.search(rf"Made 10 in .*; {len(after_loss):,} were already done; 0 failed", job.log())
    catalog = assert_sound(tmp_path / "out", len(seeds))
    assert sorted(catalog["seed"]) == seeds
    # A row that had been lost and made again would have a later time.
    finish_times = dict(zip(catalog["seed"], catalog["finished_at"], strict=True))
    for earlier_rows in after_time_limit, before_preemption, before_loss:
        assert [seed for seed, row in earlier_rows.items() if finish_times[seed] != row["finished_at"]] == []


def test_a_job_that_makes_nothing_is_not_requeued(cluster, tmp_path):
    write_study(tmp_path, seeds=1, resources={"device": "cuda"})
    # An earlier attempt's progress must not count for this one.
    (tmp_path / "slurm-1.out").write_text("09:00:00  50% 1 of 2 made, 1 worker\n")
    job = submit(cluster, tmp_path, "--nodes=1", gpus=0)
    job.wait_until(lambda: "waiting for a node with a GPU" in job.log())
    cluster.close_queue()
    bring_time_limit_near(job)
    job.wait_for_state("FAILED")

    assert job.field("Restarts") == "0"
    assert "09:00:00" in job.log()
    assert "This attempt made nothing" in job.log()


def test_two_jobs_share_a_node_and_one_ends_without_harm_to_the_other(cluster, tmp_path):
    long_study = tmp_path / "long"
    short_study = tmp_path / "short"
    write_study(long_study, ENDLESS)
    write_study(short_study, seeds=20)
    # They start at the same moment, and so compete for ports.
    cluster.close_queue()
    long_job = submit(cluster, long_study, "--nodes=1", "--nodelist=node1")
    short_job = submit(cluster, short_study, "--nodes=1", "--nodelist=node1")
    cluster.open_queue()
    short_job.wait_for_state("COMPLETED")
    assert_sound(short_study / "out", 20)

    made_by_then = len(committed(long_study))
    long_job.wait_until(lambda: len(committed(long_study)) > made_by_then)
    made_before = committed(long_study)
    long_job.cancel()
    assert long_job.field("Restarts") == "0"
    assert_kept_after_sigterm(long_job, long_study, made_before)


FACTORY_WITH_STAND_IN_GPUS = '''\
#!{python}
"""The `factory` command. Its GPU workers compute on the CPU, and sign their rows with the devices they were given."""

import os
import socket

from factory.commands.app import main
from factory.execution.ray.actor import Actor
from factory.execution.ray.pool import RayPool


class StandInGpu(Actor):
    def start(self, setup):
        signature = socket.gethostname() + " GPU " + os.environ["CUDA_VISIBLE_DEVICES"]
        socket.gethostname = lambda: signature
        return super().start(setup._replace(device="cpu"))


RayPool.actor = StandInGpu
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
