"""The journal's files are merged and published as one catalog."""

import random
import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

import factory
from factory.errors import Damaged
from factory.store.records import log_files, publishing
from factory.store.schema import CATALOG, CLASSIFIED, JOURNAL, LABELS
from factory.store.storage.local import LocalStore
from harness.studies import assert_sound, write_manifest
from tests.store.journal_rows import journal_row, winning_rows
from tests.support import problems


def test_a_large_file_is_left_alone_by_a_small_merge_and_the_right_rows_win(tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "LARGE_BYTES", 50_000)
    store = LocalStore(tmp_path)
    chance = random.Random(0)
    for part in range(2):
        rows = [journal_row(f"{part}-{n}", minute=5, host=chance.randbytes(40).hex()) for n in range(3000)]
        log_files.append(store, JOURNAL, rows)
    publishing.publish(store)
    (segment,) = log_files.list_folder(store, "journal")

    earlier = journal_row("0-7", writer=1, minute=1)
    later = journal_row("0-8", writer=1, minute=9)
    next_generation = journal_row("0-9", writer=1, minute=9, generation=1)
    new = journal_row("new", writer=1)
    for row in earlier, later, next_generation, new:
        log_files.append(store, JOURNAL, [row])
    publishing.publish(store)

    journal = log_files.list_folder(store, "journal")
    assert len(journal) == 2
    assert segment in journal
    published = parquet.read_table(tmp_path / CATALOG)
    assert len(published) == 6001
    assert published.schema.metadata[b"stimulus_factory_format"] == b"2"
    winners = [row["id"] for row in published.to_pylist() if row["image_sha256"] == "1"]
    assert sorted(winners) == ["0-7", "0-9", "new"]


def test_a_deleted_catalog_is_published_again_and_a_current_one_is_left(tmp_path):
    store = LocalStore(tmp_path)
    log_files.append(store, JOURNAL, [journal_row("a", source="s", source_sha256="h")])
    log_files.append(store, LABELS, [{"source": "s", "source_sha256": "h", "labels": '{"größe": "1"}', "edit": 0}])
    publishing.publish(store)
    first = store.entry(CATALOG)
    publishing.publish(store)
    assert store.entry(CATALOG) == first
    store.delete(CATALOG)
    publishing.publish(store)
    assert parquet.read_table(tmp_path / CATALOG)["label_größe"].to_pylist() == ["1"]


def test_a_damaged_journal_file_is_named(tmp_path):
    LocalStore(tmp_path).put("journal/part-1.parquet", b"not parquet at all")
    with pytest.raises(Damaged, match="journal/part-1.parquet is damaged; run `factory verify --repair`"):
        winning_rows(LocalStore(tmp_path))


def test_a_column_that_is_added_to_the_schema_is_published_and_is_null_in_older_rows(tmp_path, monkeypatch):
    store = LocalStore(tmp_path)
    log_files.append(store, JOURNAL, [journal_row("older")])
    publishing.publish(store)
    monkeypatch.setitem(JOURNAL.columns, "skewness", "DOUBLE")
    assert factory.read_catalog(tmp_path)["skewness"].to_pylist() == [None]
    log_files.append(store, JOURNAL, [journal_row("newer", skewness=0.5)])
    publishing.publish(store)
    assert parquet.read_table(tmp_path / CATALOG).sort_by("id")["skewness"].to_pylist() == [0.5, None]


@pytest.mark.slow
def test_columns_that_only_some_files_have_are_kept(tmp_path):
    out = tmp_path / "out"
    factory.run(write_manifest(tmp_path))
    (journal,) = out.glob("journal/*")
    one_row = parquet.read_table(journal)[:1].drop_columns("ms_ssim")
    for kind, name in ("part", "a"), ("seg", "z"):  # one is listed before the run's file, and one after it
        table = one_row.append_column(f"new_{name}", [[1.5]]).set_column(0, "id", [[name]])
        parquet.write_table(table, out / f"journal/{kind}-{name}.parquet")

    for _ in range(2):
        publishing.publish(LocalStore(out))
        (journal,) = out.glob("journal/*")
        for table in parquet.read_table(journal), parquet.read_table(out / CATALOG):
            assert (len(table), table["new_a"].null_count, table["new_z"].null_count) == (6, 5, 5)
        journal.unlink()  # the second round has them from the catalog


@pytest.mark.slow
def test_a_catalog_with_300_labels_counts_as_current(tmp_path):
    features = ",".join(f"feature {index}" for index in range(300))
    (tmp_path / "t.csv").write_text(f"path,{features}\nphotos/p0.png,{features}")
    manifest = write_manifest(tmp_path, 1, images=["t.csv"])
    store = LocalStore(tmp_path / "out")
    factory.run(manifest)
    first = store.entry(CATALOG)
    factory.run(manifest)
    assert store.entry(CATALOG) == first
    assert set(assert_sound(tmp_path / "out", 2)["label_feature_299"]) == {"feature 299"}


@pytest.mark.slow
def test_a_strangers_catalog_is_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    parquet.write_table(pa.table({"mine": [1]}), tmp_path / "out/catalog.parquet")
    assert "not the factory's" in problems(factory.run, write_manifest(tmp_path))


def test_a_lost_row_comes_back_from_the_catalog_even_where_a_losing_row_is_left(tmp_path):
    store = LocalStore(tmp_path)
    log_files.append(store, JOURNAL, [journal_row("remade", writer=1, generation=1), journal_row("raced", writer=1)])
    publishing.publish(store)
    shutil.rmtree(tmp_path / "journal")
    log_files.append(store, JOURNAL, [journal_row("remade", writer=0), journal_row("raced", writer=0, minute=5)])
    assert [row["image_sha256"] for row in winning_rows(store)] == ["1", "1"]


def test_an_image_has_its_latest_pre_screen_under_every_id(tmp_path):
    store = LocalStore(tmp_path)
    log_files.append(store, JOURNAL, [journal_row("old name"), journal_row("new name")])  # both have the image "0"
    for stimulus_id, year, likeness in ("old name", 2026, 0.25), ("new name", 2027, 0.5):
        recorded_at = datetime(year, 1, 1, tzinfo=UTC)
        scores = {"id": stimulus_id, "image_sha256": "0", "likeness": likeness, "recorded_at": recorded_at}
        log_files.append(store, CLASSIFIED, [scores])
    assert factory.read_catalog(tmp_path)["likeness"].to_pylist() == [0.5, 0.5]
