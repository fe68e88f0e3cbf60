"""Real Ray, on loopback. `benchmarks/chaos.py` has the faults that take minutes."""

import ipaddress
import subprocess
import sys

import psutil
import pytest

import factory
from harness.studies import ROOT, TINY, assert_sound, rows, start_run, wait_for_commit, write_manifest
from tests.support import linux_only

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ray"), linux_only]


def is_worker(process):
    return process.is_running() and "ray::Actor" in " ".join(process.cmdline())


def socket_addresses(processes):
    """Returns the IP addresses at both ends of all their sockets."""
    addresses = set()
    for process in processes:
        for connection in process.net_connections("inet"):
            for end in connection.laddr, connection.raddr:
                if end:
                    addresses.add(ipaddress.ip_address(end.ip.removeprefix("::ffff:")))
    return addresses


def test_a_private_ray_keeps_to_loopback_survives_a_killed_worker_and_leaves_nothing(tmp_path, monkeypatch):
    # The workers must not take a user's own scripts for these packages.
    for name in "factory", "torch":
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    models = [TINY | {"iterations": 200}]
    process = start_run(write_manifest(tmp_path, pictures=2, models=models, seeds=6), "--workers", "2")
    wait_for_commit(tmp_path / "out", process)

    driver = psutil.Process(process.pid)
    children = driver.children(recursive=True)
    addresses = socket_addresses([driver, *children])
    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []

    next(child for child in children if is_worker(child)).kill()
    assert process.wait(240) == 0, process.stdout.read()
    assert_sound(tmp_path / "out", 12)
    _, survivors = psutil.wait_procs(children, timeout=20)
    assert [child for child in survivors if child.status() != psutil.STATUS_ZOMBIE] == []

    # Ray's workers have made the same bytes as this process does.
    factory.run(write_manifest(tmp_path, models=models, seeds=1, output="here"))
    images_of_seed_0 = "SELECT id, image_sha256 FROM stimuli WHERE seed = 0 ORDER BY id"
    assert rows(tmp_path / "here", images_of_seed_0) == rows(tmp_path / "out", images_of_seed_0)


def test_on_a_cluster(tmp_path):
    command = [sys.executable, "-m", "tests.execution.cluster_script", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr

    # In that script, a worker's host is its node's id and its pretend GPU. The last node joined during the run.
    hosts = set(assert_sound(tmp_path / "out", len(rows(tmp_path / "out")))["host"])
    nodes = {host.split()[0] for host in hosts}
    assert (len(hosts), len(nodes)) == (3, 2)
