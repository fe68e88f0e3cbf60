"""A run keeps to the cores and the memory that a shared machine or a container allows."""

import os
import subprocess
import sys

import pytest

import factory
from factory import machine
from factory.commands import app
from factory.execution import placement
from harness.studies import COMMAND, write_manifest
from tests.support import linux_only, problems

GB = 2**30

# Each of these allows 3 cores and 1 GB. They have the text of /proc/self/cgroup, and the files under /sys/fs/cgroup.
CONTROL_GROUPS = {
    "version 2": ("0::/", {"memory.max": GB, "cpu.max": "350000 100000"}),
    "version 2, limited by its parents": (
        "0::/slurm/job/step",
        {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": GB, "slurm/cpu.max": "3 1"},
    ),
    "version 1": (
        "5:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n1:name=systemd:/",
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/slurm/job/memory.limit_in_bytes": GB,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100,
            "cpu/slurm/cpu.cfs_quota_us": 300,
            "cpu/slurm/cpu.cfs_period_us": 100,
        },
    ),
    "without proc": (None, {"memory/memory.limit_in_bytes": GB, "cpu.max": "3 1"}),
}


@pytest.fixture
def machine_of_64_cores(tmp_path, monkeypatch):
    """Its control groups are whatever the test writes into `tmp_path`."""
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)


@pytest.mark.parametrize("case", CONTROL_GROUPS)
def test_limits_of_any_control_group_count(tmp_path, machine_of_64_cores, case):
    membership, limits = CONTROL_GROUPS[case]
    if membership:
        (tmp_path / "cgroup").write_text(membership)
    for name, limit in limits.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(limit))
    assert machine.allotted_cores() == 3
    assert machine.allotted_memory() == GB


@pytest.mark.parametrize(("text", "cores"), [("2(x2)", 2), ("8,4", 8), ("", 64), ("0", 64), ("many", 64)])
def test_slurms_counts_in_every_form(machine_of_64_cores, monkeypatch, text, cores):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", text)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert machine.allotted_cores() == cores
    assert machine.allotted_memory() > GB


@pytest.mark.parametrize(("variable", "threads"), [("", 1), ("1", 1), ("3", 3), ("64", 8)])
def test_a_worker_has_one_thread_unless_more_are_asked_for(tmp_path, monkeypatch, variable, threads):
    def stop_and_tell_threads(setup):
        raise factory.BadInput(f"{setup.threads} threads")

    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    monkeypatch.setattr(placement, "allotted_cores", lambda: 8)
    monkeypatch.setattr(placement, "InProcessPool", stop_and_tell_threads)
    manifest = write_manifest(tmp_path, resources={"device": "cpu"})
    assert problems(factory.run, manifest, workers=1) == f"{threads} threads"


def test_plan_refuses_what_this_machine_cannot_hold(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4096")
    huge = {"model": "conv5", "network": "vgg16", "size": 4096}
    manifest = write_manifest(tmp_path, models=[huge], resources={"device": "cpu"})
    message = problems(factory.plan, manifest)
    assert "4096x4096 px needs about 58.8 GB of memory, and this machine allows 4.0 GB" in message
    assert "needs about" in problems(factory.run, manifest)
    assert not (tmp_path / "out").exists()
    assert factory.plan(manifest, cluster=True).left == 4


@linux_only
def test_a_limit_on_address_space_is_named(tmp_path):
    command = ["bash", "-c", 'ulimit -v 2000000 && exec "$@"', "-", *COMMAND, "run", write_manifest(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    if done.returncode != 0:
        assert "`ulimit -v` allows 1.9 GB" in done.stderr


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch, capsys):
    def download_to_a_full_disk(*_):
        raise OSError(28, "No space left on device")

    factory.run(write_manifest(tmp_path))
    monkeypatch.setattr("factory.store.storage.base.Store.download", download_to_a_full_disk)
    monkeypatch.setattr(app, "ending_signals", lambda: [])  # The test's own process keeps its signal handlers.
    monkeypatch.setattr(sys, "argv", ["factory", "status", str(tmp_path / "out")])
    with pytest.raises(SystemExit, match="1"):
        app.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert "is full" in line
    assert "TMPDIR" in line
