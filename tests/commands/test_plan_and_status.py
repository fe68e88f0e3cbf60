"""What `factory plan` estimates, and what `factory status` counts."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import factory
from factory.errors import SynthesisFailed
from factory.store.records import log_files
from factory.store.schema import JOURNAL
from factory.store.storage.local import LocalStore
from factory.synthesis import engine
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import LAB_CODE


@pytest.mark.slow
def test_plan_estimates_the_disk_and_learns_the_time_from_the_output(tmp_path, cli):
    models = [TINY | {"size": 128, "color": True}, {"model": "custom", "code": LAB_CODE, "size": 64, "iterations": 3}]
    manifest = write_manifest(tmp_path, models=models, resources={"workers": 1})
    costs = factory.plan(manifest).estimate()
    assert costs.workers == 1
    assert all(seconds > 0 for seconds in costs.seconds_each.values())
    factory.run(manifest)
    assert 0.5 < costs.disk_bytes / sum(path.stat().st_size for path in (tmp_path / "out").rglob("*.p*")) < 2
    more = factory.plan(write_manifest(tmp_path, models=models, seeds=1000)).estimate()
    measured = np.median([row["total_seconds"] for row in rows(manifest) if row["model"] == "ps"])
    assert more.seconds_each["tiny"] == pytest.approx(measured)
    assert more.seconds > 1996 * measured / more.workers
    assert "of memory and" in cli("plan", manifest)


def test_the_rate_counts_only_the_time_in_which_something_was_made(tmp_path):
    factory.run(write_manifest(tmp_path, 1, seeds=1))
    (row,) = rows(tmp_path / "out")
    later = datetime.now(UTC) + timedelta(hours=1)
    # Each is an end, a duration and a host: two workers side by side for 2 s, a pause, and a batch of four in 4 s.
    spans = [(2, 2, "a"), (2, 2, "b"), *[(300, 1, "a")] * 4]
    made = [
        row | {"id": str(index), "finished_at": later + timedelta(seconds=end), "total_seconds": seconds, "host": host}
        for index, (end, seconds, host) in enumerate(spans)
    ]
    log_files.append(LocalStore(tmp_path / "out"), JOURNAL, made)
    assert factory.status(tmp_path / "out").per_minute == pytest.approx(60)


def test_failures_that_no_longer_apply_are_dropped(tmp_path, monkeypatch):
    out = tmp_path / "out"
    make = engine.make
    monkeypatch.setattr(engine, "make", lambda model, *rest: [SynthesisFailed("no")])
    manifest = write_manifest(tmp_path, 3, seeds=1)
    factory.run(manifest)
    other = shutil.copy(manifest, tmp_path / "other.yaml")
    monkeypatch.setattr(engine, "make", make)
    other.write_text(other.read_text().replace('["photos"]', '["photos/p0.png"]'))
    save(tmp_path / "photos/p0.png", texture(9))
    factory.run(other)  # the edited picture works, and the other two are not this manifest's concern
    assert factory.status(out).failed == 2
    factory.run(write_manifest(tmp_path, seeds=1, exclude=["p1.png", "p2.png"]))
    assert factory.status(out).failed == 0
    assert not factory.status(out).errors
