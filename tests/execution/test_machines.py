"""Shared machines, containers, and what can be imitated of Windows and macOS."""

import os
import shutil
import subprocess
import sys
import textwrap
import time

import pytest

import factory
from factory import cache, machine
from factory.execution import placement
from factory.execution.ray import session as ray_session
from factory.inputs.pictures import files as images
from factory.store import local
from factory.store.activity import STALE_SECONDS
from harness.studies import COMMAND, ROOT, assert_sound, write_manifest
from tests.support import linux_only, posix_only, problems

GB = 2**30


def python(script, folder, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def lay_out(membership, limits):
        if membership:
            (tmp_path / "cgroup").write_text(membership)
        for name, text in limits.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    return lay_out


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": GB, "cpu.max": "350000 100000"}),
        (
            "0::/slurm/job/step",
            {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": GB, "slurm/cpu.max": "3 1"},
        ),
        (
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
        (None, {"memory/memory.limit_in_bytes": GB, "cpu.max": "3 1"}),  # no /proc
    ],
)
def test_limits_of_any_control_group_count(cgroups, membership, limits):
    cgroups(membership, limits)
    assert (machine.allotted_cores(), machine.allotted_memory()) == (3, GB)


@pytest.mark.parametrize(("text", "cores"), [("2(x2)", 2), ("8,4", 8), ("", 64), ("0", 64), ("many", 64)])
def test_slurms_counts_in_every_form(cgroups, monkeypatch, text, cores):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", text)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert machine.allotted_cores() == cores and machine.allotted_memory() > GB


@pytest.mark.parametrize(("variable", "threads"), [("", 1), ("1", 1), ("3", 3), ("64", 8)])
def test_a_worker_has_one_thread_unless_more_are_asked_for(tmp_path, monkeypatch, variable, threads):
    def stop(setup):
        raise factory.BadInput(f"{setup.threads} threads")

    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    monkeypatch.setattr(placement, "allotted_cores", lambda: 8)
    monkeypatch.setattr(placement, "InProcess", stop)
    assert (
        problems(factory.run, write_manifest(tmp_path, resources={"device": "cpu"}), workers=1) == f"{threads} threads"
    )


def test_plan_refuses_what_this_machine_cannot_hold(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4096")
    huge = {"model": "conv5", "network": "vgg16", "size": 4096}
    manifest = write_manifest(tmp_path, models=[huge], resources={"device": "cpu"})
    assert "4096x4096 px needs about 58.8 GB of memory, and this machine allows 4.0 GB" in problems(
        factory.plan, manifest
    )
    assert "needs about" in problems(factory.run, manifest) and not (tmp_path / "out").exists()
    assert factory.plan(manifest, cluster=True).left == 4


def test_the_cache_follows_the_variable_then_the_platform_and_is_never_read_only(tmp_path, monkeypatch):
    monkeypatch.setenv("FACTORY_CACHE", str(tmp_path / "mine"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache.writable_folder() == tmp_path / "mine"
    (tmp_path / "mine/filled").write_text("beforehand")
    with monkeypatch.context() as patch:
        patch.setattr(cache, "can_write", lambda folder: False)
        patch.setattr("tempfile.tempdir", str(tmp_path))
        assert cache.cached("filled") == tmp_path / "mine/filled"
        assert cache.cached("new").parent.name.startswith("stimulus-factory-")
    monkeypatch.delenv("FACTORY_CACHE")
    assert sys.platform != "linux" or cache.writable_folder() == tmp_path / "xdg/stimulus-factory"


@pytest.mark.slow
@linux_only
def test_a_read_only_install_and_home(tmp_path):
    """Root may write anywhere, but not below a file."""
    install = shutil.copytree(
        ROOT / "factory", tmp_path / "install/factory", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in list(install.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "temporary").mkdir()
    write_manifest(tmp_path, 1, seeds=1)
    script = "import factory; assert 'install' in factory.__file__ and factory.run('manifest.yaml').complete"
    nowhere = dict.fromkeys(["FACTORY_CACHE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "")
    python(
        script, tmp_path, PYTHONPATH=install.parent, HOME=tmp_path / "home", TMPDIR=tmp_path / "temporary", **nowhere
    )
    assert list((tmp_path / "temporary").glob("stimulus-factory-*/kernels/*/*/*.nbi"))


@pytest.mark.slow
@linux_only
def test_a_callers_process_is_left_as_it_was_found(tmp_path):
    write_manifest(tmp_path, 1, seeds=1)
    script = """
        import csv, os, signal, numba, numpy, psutil, pyvips, torch, factory

        def state():
            handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]
            settings = torch.get_num_threads(), numba.config.CACHE_DIR, pyvips.cache_get_max(), csv.field_size_limit()
            return dict(os.environ), os.getcwd(), handlers, settings

        before = state()
        factory.run("manifest.yaml"), factory.synthesize("sample:gravel", "ps", iterations=1)
        assert state() == before
        block = numpy.ones(2**25)
        held = psutil.Process().memory_info().rss
        del block
        assert held - psutil.Process().memory_info().rss > 2**27
    """
    python(script, tmp_path)


@linux_only
def test_a_limit_on_address_space_is_named(tmp_path):
    command = ["bash", "-c", 'ulimit -v 2000000 && exec "$@"', "-", *COMMAND, "run", write_manifest(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in done.stderr and (done.returncode == 0 or "`ulimit -v` allows 1.9 GB" in done.stderr)


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch, capsys):
    from factory.commands import app

    def full(*_):
        raise OSError(28, "No space left on device")

    factory.run(write_manifest(tmp_path))
    monkeypatch.setattr("factory.store.base.Store.download", full)
    monkeypatch.setattr(app, "ending_signals", list)
    monkeypatch.setattr(sys, "argv", ["factory", "status", str(tmp_path / "out")])
    with pytest.raises(SystemExit, match="1"):
        app.main()
    (line,) = capsys.readouterr().err.splitlines()
    assert "is full" in line and "TMPDIR" in line


def test_a_worker_that_is_killed_gets_its_likely_cause_in_plain_text():
    from ray.exceptions import OutOfMemoryError

    from factory.execution.ray.pool import explain_death

    for error in OutOfMemoryError("low"), RuntimeError("The process is killed by SIGKILL by OOM killer"):
        assert explain_death(error, "n1").startswith("killed on node n1, most likely for lack of memory")
    assert (
        explain_death(ValueError("\x1b[36mray::start()\x1b[39m\n\x1b[1mthe cause\x1b[0m"), None)
        == "ValueError: the cause"
    )


def test_a_ray_that_cannot_be_confined_is_not_started(monkeypatch):
    monkeypatch.delattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER")
    assert "cannot be confined" in problems(ray_session.loopback_only().__enter__)


def test_only_a_submitted_job_joins_a_cluster_unasked(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:6379")
    assert ray_session.address_of_job() is None
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert ray_session.address_of_job() == "127.0.0.1:6379"


def test_a_run_says_that_it_waits_for_a_killed_prune(tmp_path):
    notice, heard = tmp_path / "out/active/prune-killed.json", []
    notice.parent.mkdir(parents=True)
    notice.write_text("{}")

    def listen(progress):
        if progress.waiting_for:
            heard.append(progress.waiting_for)
            os.utime(notice, (time.time() - STALE_SECONDS - 60,) * 2)

    assert factory.run(write_manifest(tmp_path), on_progress=listen).complete
    assert "verify --prune" in heard[0] and "15 min, or delete active/prune-killed.json" in heard[0]


def test_sources_are_checked_once_with_progress(tmp_path, monkeypatch):
    manifest, heard = write_manifest(tmp_path, 3, seeds=1), []
    factory.plan(manifest, on_check=lambda *counts: heard.append(counts))
    assert heard == [(1, 3), (2, 3), (3, 3)] and not (tmp_path / "out").exists()
    monkeypatch.setattr(images, "decode", None)
    assert factory.plan(manifest).left == 3


@pytest.fixture
def locked(monkeypatch):
    """Like Windows, refuses to replace or delete a file while `locked[name]` counts down."""
    counts = {}

    def refusing(call):
        def refuse(*paths, **options):
            name = next((name for name in counts if name in str(paths[-1])), None)
            if name and counts[name] > 0:
                counts[name] -= 1
                raise PermissionError(13, "The file is being used by another process", str(paths[-1]))
            return call(*paths, **options)

        return refuse

    monkeypatch.setattr(os, "replace", refusing(os.replace))
    monkeypatch.setattr(os, "unlink", refusing(os.unlink))
    monkeypatch.setattr(local, "_LOCK_PAUSES", (0, 0, 0))
    return counts


def test_a_file_that_is_open_elsewhere_is_tried_again(tmp_path, locked):
    locked.update({"catalog.parquet": 3, "part-": 3, "index.html": 3})
    assert factory.run(write_manifest(tmp_path)).complete
    assert_sound(tmp_path / "out", 4)
    for _ in range(2):
        factory.report(tmp_path / "out", tmp_path / "report")
    assert not any(locked.values())


def test_a_catalog_that_stays_locked_does_not_end_the_run(tmp_path, locked, monkeypatch):
    factory.run(write_manifest(tmp_path, seeds=1))
    monkeypatch.setattr("factory.execution.running._MERGE_SECONDS", 0.01)
    monkeypatch.setattr("factory.execution.running._PUBLISH_SECONDS", 0)
    locked.update({"catalog.parquet": 10**6, "journal/seg-": 0})
    summary = factory.run(write_manifest(tmp_path, seeds=3))
    assert (summary.made, summary.left) == (4, 0) and "catalog.parquet is open in another program" in summary.stopped
    locked.clear()
    assert factory.run(tmp_path / "manifest.yaml").complete
    assert_sound(tmp_path / "out", 6)


def test_on_windows_an_edit_that_keeps_size_and_time_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "IS_WINDOWS", True)
    monkeypatch.setattr(
        local, "_entry", lambda key, status: local.StoredFile(key, status.st_size, status.st_mtime, "same")
    )
    factory.run(write_manifest(tmp_path))
    shutil.copy(tmp_path / "photos/p0.png", tmp_path / "photos/p1.png")
    assert factory.run(tmp_path / "manifest.yaml").made == 2


# Libraries are loaded first, as they pick their own ways by the real system.
LIKE_WINDOWS = """
    import os, signal, sys, subprocess, multiprocessing, asyncio
    import boto3, duckdb, numba, platformdirs, psutil, pyarrow.parquet, pytest, ray, scipy.ndimage, torch, torch._dynamo
    for name in "SIGHUP", "SIGKILL", "SIGUSR1", "SIGQUIT", "SIGSTOP":
        delattr(signal, name)
    for name in "sched_getaffinity", "getuid", "geteuid", "fork", "wait4", "killpg", "setsid":
        delattr(os, name)
    sys.modules.update(resource=None, fcntl=None, pwd=None)
"""


@pytest.mark.slow
@posix_only
def test_a_run_needs_no_posix_signal_or_call(tmp_path):
    write_manifest(tmp_path, 1, seeds=1)
    script = """
    from factory import machine
    from factory.commands.app import main
    machine._MEMBERSHIP = machine._CGROUPS = machine.Path("nowhere")
    sys.argv = ["factory", "run", "manifest.yaml"]
    main()
    """
    assert "Made 1" in python(LIKE_WINDOWS + script, tmp_path)


@pytest.mark.slow
@posix_only
def test_the_tests_collect_without_them():
    script = '    sys.exit(pytest.main(["--collect-only", "-q", "-n", "0", "-p", "no:cacheprovider"]))'
    assert "tests collected" in python(LIKE_WINDOWS + script, ROOT)
