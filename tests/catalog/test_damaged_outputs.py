"""What commands do with an output that has lost a part: they show no damaged value, and destroy nothing."""

import json
import random
import shutil

import pytest

import factory
from factory.store.records import log_files, publishing
from factory.store.schema import JOURNAL
from factory.store.storage.local import LocalStore
from harness.studies import assert_sound, rows, write_manifest
from tests.catalog.outputs import copy_of_study
from tests.support import contents

pytestmark = pytest.mark.slow

CONV1 = {"model": "conv1", "size": 32, "iterations": 3, "network": "vgg16"}


@pytest.fixture
def out(tmp_path):
    return copy_of_study("format2", tmp_path) / "out"


def test_pruning_never_takes_the_images_of_lost_records(out):
    images = contents(out / "images")
    shutil.rmtree(out / "journal")
    assert "journal has lost rows" in factory.verify(out, prune=True).not_pruned_because
    (out / "catalog.parquet").unlink()
    for _ in range(2):
        assert factory.verify(out, repair=True, prune=True).not_pruned_because
    assert contents(out / "images") == images


def test_images_that_turn_up_again_get_their_rows_back(out):
    query = "SELECT * EXCLUDE (generation) FROM stimuli ORDER BY id"
    before = rows(out, query)
    (out / "images").rename(out.parent / "elsewhere")
    factory.verify(out, repair=True)
    (out.parent / "elsewhere").rename(out / "images")
    assert not factory.verify(out, prune=True).is_whole
    assert factory.verify(out, repair=True).is_whole
    assert rows(out, query) == before


def test_a_run_recovers_rows_from_the_catalog(tmp_path):
    out = tmp_path / "out"
    factory.run(write_manifest(tmp_path))
    before = rows(out)
    (journal,) = out.glob("journal/*")
    journal.write_bytes(journal.read_bytes()[:500])
    with pytest.raises(factory.Damaged, match=journal.name):
        factory.run(write_manifest(tmp_path, seeds=3))

    journal.unlink()
    assert factory.run(write_manifest(tmp_path, seeds=3)).made == 2
    assert_sound(out, 6)
    (out / "catalog.parquet").unlink()
    assert rows(out, "FROM stimuli WHERE seed < 2 ORDER BY source, seed") == before


def test_a_retracted_stimulus_is_made_again_after_the_journal_is_lost(tmp_path):
    out = tmp_path / "out"
    manifest = write_manifest(tmp_path)
    factory.run(manifest)
    (out / rows(out)[0]["image"]).unlink()
    factory.verify(out, repair=True)
    shutil.rmtree(out / "journal")
    assert factory.run(manifest).made == 1
    assert_sound(out, 4)


def test_a_run_rebuilds_a_catalog_that_nothing_can_read(tmp_path, cli):
    manifest = write_manifest(tmp_path)
    factory.run(manifest)
    with (tmp_path / "out/catalog.parquet").open("r+b") as file:
        file.write(bytes(4096))
    assert "catalog.parquet is damaged" in cli("verify", "out", status=1)
    assert factory.run(manifest).made == 0
    assert_sound(tmp_path / "out", 4)


def test_no_flipped_bit_of_the_journal_reaches_a_query_or_the_catalog(out):
    published = (out / "catalog.parquet").read_bytes()
    (journal,) = out.glob("journal/*")
    whole = journal.read_bytes()
    for position in random.Random(0).sample(range(len(whole)), 10):
        damaged = bytearray(whole)
        damaged[position] ^= 4
        journal.write_bytes(damaged)
        with pytest.raises(factory.Damaged):
            rows(out)

    log_files.append(LocalStore(out), JOURNAL, [{"id": "new", "generation": 0}])
    with pytest.raises(factory.Damaged):
        publishing.publish(LocalStore(out))
    assert (out / "catalog.parquet").read_bytes() == published
    assert journal.exists()


def test_a_large_damaged_file_is_never_merged_published_or_picked_from(out, monkeypatch):
    monkeypatch.setattr(log_files, "LARGE_BYTES", 100)
    (journal,) = out.glob("journal/*")
    whole = journal.read_bytes()
    journal.write_bytes(whole.replace(b"x86_64", b"x87_64"))
    assert journal.read_bytes() != whole
    with pytest.raises(factory.Damaged):
        factory.pick(out, out.parent / "set")
    (out / "catalog.parquet").unlink()
    with pytest.raises(factory.Damaged):
        publishing.publish(LocalStore(out))


def test_losing_the_inputs_costs_only_time(tmp_path):
    manifest = write_manifest(tmp_path, models=[CONV1])
    factory.run(manifest)
    shutil.rmtree(tmp_path / "out/inputs")
    assert factory.status(manifest).made == 4
    assert factory.run(manifest).made == 0
    for path in (tmp_path / "out/inputs").iterdir():
        path.write_bytes(b"")
    assert factory.status(manifest).made == 4
    assert factory.run(manifest).made == 0


@pytest.mark.parametrize("text", [None, "", "[]", '{"format": "2"}', '{"kind": "outpuu", "format": 2}'])
def test_rows_show_without_a_whole_marker(out, text):
    before = rows(out)
    manifest = out.parent / "manifest.yaml"
    marker = out / "stimulus-factory.json"
    if text is None:
        marker.unlink()
    else:
        marker.write_text(text)
    assert rows(out) == before
    assert factory.status(manifest).made == len(before)
    assert factory.verify(manifest).faults[0].startswith("stimulus-factory.json is")
    factory.verify(out, repair=True)
    assert json.loads(marker.read_text()) == {"kind": "output", "format": 2}


def test_status_passes_over_activity_files_that_cannot_be_read(out):
    (out / "active").mkdir(exist_ok=True)
    for index, text in enumerate(["", "{", "[]", "{}"]):
        (out / f"active/run-{index}.json").write_text(text)
    assert factory.status(out).runs == []
