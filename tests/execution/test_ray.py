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


def busy_workers(parent):
    return [
        child
        for child in parent.children(recursive=True)
        if child.is_running() and "ray::Actor" in " ".join(child.cmdline())
    ]


def test_a_private_ray_keeps_to_loopback_survives_a_killed_worker_and_leaves_nothing(tmp_path, monkeypatch):
    for name in "factory", "torch":  # a user's own scripts, which the workers must not take for the packages
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    manifest = write_manifest(tmp_path, 2, models=[TINY | {"iterations": 200}], seeds=6)
    process = start_run(manifest, "--workers", "2")
    wait_for_commit(tmp_path / "out", process)
    driver = psutil.Process(process.pid)
    family = [driver, *driver.children(recursive=True)]
    ends = [end.ip for one in family for link in one.net_connections("inet") for end in (link.laddr, link.raddr) if end]
    assert ends and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in ends)
    busy_workers(driver)[0].kill()
    assert process.wait(240) == 0, process.stdout.read()
    assert_sound(tmp_path / "out", 12)
    assert not [one for one in psutil.wait_procs(family[1:], 20)[1] if one.status() != psutil.STATUS_ZOMBIE]

    factory.run(write_manifest(tmp_path, models=[TINY | {"iterations": 200}], seeds=1, output="here"))
    same = "SELECT id, image_sha256 FROM stimuli WHERE seed = 0 ORDER BY id"
    assert rows(tmp_path / "here", same) == rows(tmp_path / "out", same)


def test_on_a_cluster(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.execution.cluster_script", tmp_path],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    catalog = assert_sound(tmp_path / "out", len(rows(tmp_path / "out")))
    # Each worker's host is its node and its pretend GPU. The last node joined during the run.
    assert catalog["host"].nunique() == 3 and catalog["host"].str.split().str[0].nunique() == 2
