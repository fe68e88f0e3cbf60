"""What can be imitated of Windows: its locked files, its file times, and its lack of POSIX calls."""

import os
import shutil

import pytest

import factory
from factory.execution import upkeep
from factory.store.storage import local
from harness.studies import ROOT, assert_sound, write_manifest
from tests.execution.subprocesses import run_python
from tests.support import posix_only

# The libraries are loaded first, because they look at the real system to choose which calls they use.
REMOVE_POSIX_CALLS = """
    import os, signal, sys, subprocess, multiprocessing, asyncio
    import boto3, duckdb, numba, platformdirs, psutil, pyarrow.parquet, pytest, ray, scipy.ndimage, torch, torch._dynamo
    for name in "SIGHUP", "SIGKILL", "SIGUSR1", "SIGQUIT", "SIGSTOP":
        delattr(signal, name)
    for name in "sched_getaffinity", "getuid", "geteuid", "fork", "wait4", "killpg", "setsid":
        delattr(os, name)
    sys.modules.update(resource=None, fcntl=None, pwd=None)
"""


@pytest.fixture
def refusals_left(monkeypatch):
    """A dict that says, by a part of a file's path, how many more attempts to replace or delete that file will fail."""
    counts = {}

    def with_refusals(operation):
        def refuse_or_call(*paths, **options):
            target = str(paths[-1])
            for part in counts:
                if part in target and counts[part] > 0:
                    counts[part] -= 1
                    raise PermissionError(13, "The file is being used by another process", target)
            return operation(*paths, **options)

        return refuse_or_call

    monkeypatch.setattr(os, "replace", with_refusals(os.replace))
    monkeypatch.setattr(os, "unlink", with_refusals(os.unlink))
    monkeypatch.setattr(local, "_LOCK_PAUSES", (0, 0, 0))
    return counts


def test_a_file_that_is_open_elsewhere_is_tried_again(tmp_path, refusals_left):
    refusals_left.update({"catalog.parquet": 3, "part-": 3, "index.html": 3})
    assert factory.run(write_manifest(tmp_path)).complete
    assert_sound(tmp_path / "out", 4)
    for _ in range(2):
        factory.report(tmp_path / "out", tmp_path / "report")
    assert not any(refusals_left.values())


def test_a_catalog_that_stays_locked_does_not_end_the_run(tmp_path, refusals_left, monkeypatch):
    factory.run(write_manifest(tmp_path, seeds=1))
    monkeypatch.setattr(upkeep, "_ROUND_SECONDS", 0.01)
    monkeypatch.setattr(upkeep, "_SHORTEST_PAUSE_SECONDS", 0)
    refusals_left["catalog.parquet"] = 10**6
    manifest = write_manifest(tmp_path, seeds=3)
    summary = factory.run(manifest)
    assert (summary.made, summary.left) == (4, 0)
    assert "catalog.parquet is open in another program" in summary.stopped

    refusals_left.clear()
    assert factory.run(manifest).complete
    assert_sound(tmp_path / "out", 6)


def test_on_windows_an_edit_that_keeps_size_and_time_is_noticed(tmp_path, monkeypatch):
    def entry_whose_stamp_never_changes(key, status):
        return local.StoredFile(key, status.st_size, status.st_mtime, "same")

    monkeypatch.setattr(local, "IS_WINDOWS", True)
    monkeypatch.setattr(local, "_entry", entry_whose_stamp_never_changes)
    manifest = write_manifest(tmp_path)
    factory.run(manifest)
    shutil.copy(tmp_path / "photos/p0.png", tmp_path / "photos/p1.png")
    assert factory.run(manifest).made == 2


@pytest.mark.slow
@posix_only
def test_a_run_needs_no_posix_signal_or_call(tmp_path):
    write_manifest(tmp_path, pictures=1, seeds=1)
    script = """
    from factory import machine
    from factory.commands.app import main
    machine._MEMBERSHIP = machine._CGROUPS = machine.Path("nowhere")
    sys.argv = ["factory", "run", "manifest.yaml"]
    main()
    """
    assert "Made 1" in run_python(REMOVE_POSIX_CALLS + script, tmp_path)


@pytest.mark.slow
@posix_only
def test_the_tests_collect_without_posix_signals_or_calls():
    script = '    sys.exit(pytest.main(["--collect-only", "-q", "-n", "0", "-p", "no:cacheprovider"]))'
    assert "tests collected" in run_python(REMOVE_POSIX_CALLS + script, ROOT)
