"""A second run makes only what the output lacks, whatever was edited or interrupted before it."""

import contextlib
import os
import shutil
import signal
import time
from unittest.mock import Mock

import pytest

import factory
from factory.execution.plan.jobs import Jobs
from factory.execution.worker import committing
from factory.inputs.pictures import files as picture_files
from factory.store.activity import STALE_SECONDS
from factory.store.storage.local import LocalStore
from factory.synthesis import engine
from harness.studies import TINY, assert_sound, rows, save, start_run, texture, wait_for_commit, write_manifest
from tests.support import posix_only, problems


@pytest.mark.slow
def test_only_what_is_new_is_made(tmp_path):
    assert factory.run(write_manifest(tmp_path)).made == 4
    first_rows = rows(tmp_path / "out")
    assert factory.run(write_manifest(tmp_path)).made == 0

    larger = write_manifest(tmp_path, pictures=3, seeds=3, models=[TINY, TINY | {"name": "other", "scales": 1}])
    assert factory.run(larger).made == 18 - 4
    all_rows = rows(tmp_path / "out")
    assert all(row in all_rows for row in first_rows)
    assert len(factory.read_catalog(write_manifest(tmp_path, seeds=1))) == 3
    assert_sound(tmp_path / "out", 18)


def test_resuming_reads_no_unchanged_source_and_notices_a_changed_one(tmp_path, monkeypatch):
    get = LocalStore.get
    keys_read = []

    def get_and_record(store, key):
        keys_read.append(key)
        return get(store, key)

    manifest = write_manifest(tmp_path)
    factory.run(manifest)
    monkeypatch.setattr(LocalStore, "get", get_and_record)
    assert factory.plan(write_manifest(tmp_path, seeds=3)).left == 2
    assert [key for key in keys_read if "photos" in key] == []

    photo = tmp_path / "photos/p0.png"
    before = photo.stat()
    save(photo, texture(9))
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert factory.run(write_manifest(tmp_path)).made == 2
    assert len(rows(manifest)) == 4
    assert len(rows(tmp_path / "out")) == 6


def test_sources_are_checked_once_with_progress(tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path, pictures=3, seeds=1)
    reports = []
    factory.plan(manifest, on_check=lambda done, total: reports.append((done, total)))
    assert reports == [(1, 3), (2, 3), (3, 3)]
    assert not (tmp_path / "out").exists()

    monkeypatch.setattr(picture_files, "decode", None)  # Decoding any picture again would now fail.
    assert factory.plan(manifest).left == 3


def test_moving_the_folder_or_editing_a_label_or_name_makes_nothing(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/t.csv").write_text("path,Kind\nphotos/p0.png,cat\nphotos/p1.png,dog")
    factory.run(write_manifest(tmp_path / "a", images=["t.csv"]))

    moved = shutil.copytree(tmp_path / "a", tmp_path / "b")
    (moved / "t.csv").write_text("path,Kind\nphotos/p0.png,it's a lynx\nphotos/p1.png,dog")
    renamed = [TINY | {"name": "renamed"}]
    assert factory.run(write_manifest(moved, images=["t.csv"], models=renamed)).made == 0
    factory.run(write_manifest(moved, models=renamed))  # A manifest without the table leaves the labels alone.
    catalog = assert_sound(moved / "out", 4)
    assert set(catalog["label_kind"]) == {"it's a lynx", "dog"}
    assert set(catalog["variant"]) == {"renamed"}


def test_a_name_never_stands_for_two_settings(tmp_path):
    factory.run(write_manifest(tmp_path))
    assert "'tiny' already stands for" in problems(factory.run, write_manifest(tmp_path, models=[TINY | {"scales": 1}]))


def test_a_later_format_is_refused(tmp_path):
    factory.run(write_manifest(tmp_path))
    (tmp_path / "out/stimulus-factory.json").write_text('{"format": 99}')
    assert "upgrade" in problems(factory.status, tmp_path / "out")


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 143), ("SIGHUP", 143), ("SIGINT", 130)])
def test_an_interrupted_run_resumes_and_makes_nothing_twice(tmp_path, name, status):
    slow_models = [TINY | {"size": 64, "iterations": 150}]
    manifest = write_manifest(tmp_path, pictures=1, models=slow_models, seeds=500)
    process = start_run(manifest, "--workers", "1")
    wait_for_commit(tmp_path / "out", process)
    assert factory.status(tmp_path / "out").runs[0]["to_make"] == 500

    process.send_signal(getattr(signal, name))
    assert process.wait(30) == status
    assert "Traceback" not in process.stdout.read()
    done = rows(manifest)
    if name != "SIGKILL":
        assert_sound(tmp_path / "out", len(done))

    one_more = write_manifest(tmp_path, pictures=1, models=slow_models, seeds=len(done) + 1)
    assert factory.run(one_more).made == 1
    assert rows(manifest)[:-1] == done
    assert_sound(tmp_path / "out", len(done) + 1)


def test_a_run_says_that_it_waits_for_a_killed_prune(tmp_path):
    activity_file = tmp_path / "out/active/prune-killed.json"
    activity_file.parent.mkdir(parents=True)
    activity_file.write_text("{}")
    waited_for = []

    def let_the_file_go_stale(progress):
        if progress.waiting_for:
            waited_for.append(progress.waiting_for)
            long_ago = time.time() - STALE_SECONDS - 60
            os.utime(activity_file, (long_ago, long_ago))

    assert factory.run(write_manifest(tmp_path), on_progress=let_the_file_go_stale).complete
    assert "verify --prune" in waited_for[0]
    assert "15 min, or delete active/prune-killed.json" in waited_for[0]


def test_a_source_that_has_failed_is_tried_again_last(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "make", Mock(side_effect=RuntimeError("no good")))
    assert factory.run(write_manifest(tmp_path, pictures=3, images=["photos/p0.png"], seeds=1)).failed == 1
    jobs = Jobs(factory.plan(write_manifest(tmp_path, seeds=1)))
    order = [jobs.source(job).file.name for job in range(len(jobs))]
    assert order == ["photos/p1.png", "photos/p2.png", "photos/p0.png"]


def test_a_worker_that_dies_between_an_image_and_its_row_loses_and_doubles_nothing(tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path, 1, seeds=1)
    with monkeypatch.context() as patch:
        patch.setattr(committing, "log_files", Mock(append=Mock(side_effect=factory.StoreUnavailable("killed"))))
        with contextlib.suppress(factory.StoreUnavailable):
            factory.run(manifest)
    images = list((tmp_path / "out/images").rglob("*.png"))
    assert len(images) == 1
    assert not rows(manifest)

    assert factory.run(manifest).made == 1
    assert list((tmp_path / "out/images").rglob("*.png")) == images
    assert_sound(tmp_path / "out", 1)
