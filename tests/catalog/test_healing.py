"""Any one part of an output can be lost or damaged: `verify` says so, and `--repair` gives back what it can."""

import io
import json
import random
import shutil
from functools import cache
from pathlib import PurePosixPath

import pyarrow as pa
import pytest
from pyarrow import parquet

import factory
from factory.store import catalog, files, logs
from factory.store.opening import open_store
from factory.store.schema import JOURNAL, LOGS, RETRACTIONS
from harness.studies import TINY, assert_sound, rows, save, texture, write_manifest
from tests.support import DATA, contents, problems

pytestmark = pytest.mark.slow

CONV1 = {"model": "conv1", "size": 32, "iterations": 3, "network": "vgg16"}
WHOLE = DATA / "format2/out"
EVERYTHING = "SELECT * EXCLUDE (finished_at), epoch(finished_at) FROM stimuli ORDER BY id"


def records(store):
    """Each answer, label and failure, which the catalog only sums up."""

    def listed(database):
        for log in (some := [log for log in LOGS if log.has_spare and log is not RETRACTIONS]):
            logs.load(database, log)
        return {text for log in some for (text,) in database.execute(f"SELECT t::VARCHAR FROM {log.view} t").fetchall()}

    return logs.reading(store, listed)


@pytest.fixture
def study(tmp_path):
    """Format 2, with something in every log."""
    return shutil.copytree(DATA / "format2", tmp_path / "study")


def harms(whole, chance):
    """For each file and each folder, a description and the changes, in which None deletes."""
    for key, data in sorted(whole.items()):
        at = chance.randrange(len(data))
        flipped = data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]
        kinds = {"cut": data[:at], "zeroed": bytes(min(4096, len(data))) + data[4096:], "empty": b""}
        kinds |= {} if key.endswith(".json") else {f"flipped at {at}": flipped}
        kind = chance.choice(sorted(kinds))
        yield f"{key} deleted", {key: None}
        yield f"{key} {kind}", {key: kinds[kind]}
    for folder in sorted({str(parent) for key in whole for parent in PurePosixPath(key).parents[:-1]}):
        yield f"{folder}/ deleted", {key: None for key in whole if key.startswith(f"{folder}/")}


@cache
def unharmed():
    return rows(WHOLE, EVERYTHING), records(open_store(str(WHOLE)))


def check_healing(location, whole, changes):
    store = open_store(location)
    before, noted = unharmed()
    for key, data in (whole | changes).items():
        if data is not None:
            store.put(key, data)
    harmed = contents(location)

    found = factory.verify(location)
    only_time = all(key.startswith("inputs/") and data is None for key, data in changes.items())
    assert "costs only time" in " ".join(found.remarks) if only_time else not found.is_whole
    assert contents(location) == harmed

    factory.verify(location, repair=True, prune=True)
    assert factory.verify(location).is_whole
    kept = [row for row in before if row["image"] not in changes]
    assert rows(location, EVERYTHING) == kept
    assert_sound(location, len(kept))
    after = contents(location)
    pictures = {key: data for key, data in whole.items() if key.endswith(".png")}
    assert {key for key, data in pictures.items() if after.get(key) != data} <= {r["image"] for r in before} & {
        *changes
    }
    assert noted <= records(store)
    damaged = [data for key, data in changes.items() if data is not None and not key.endswith(".png")]
    assert all(data in after.values() for data in damaged)  # set aside, not destroyed


@pytest.mark.parametrize("part", range(4))
def test_each_part_in_turn_on_disk(tmp_path, part):
    whole = contents(WHOLE)
    for number, (what, changes) in list(enumerate(harms(whole, random.Random(0))))[part::4]:
        print(what)
        check_healing(str(tmp_path / str(number)), whole, changes)


@pytest.mark.parametrize("part", range(2))
def test_each_kind_of_part_in_turn_on_s3(any_bucket, part):
    """A file of each folder at the top, and each of those folders."""
    whole, chance = contents(WHOLE), random.Random(1)
    every = list(harms(whole, chance))
    chance.shuffle(every)
    some = {(what.split()[0].partition("/")[0], what.endswith("/ deleted")): (what, harm) for what, harm in every}
    for number, (what, changes) in list(enumerate(some.values()))[part::2]:
        print(what)
        check_healing(f"{any_bucket}/{number}", whole, changes)


@pytest.mark.parametrize("lost", ["journal", "notes", "notes/labels", "notes/responses", "notes/classified"])
def test_format_1_has_no_spares_and_heals_from_its_catalog(tmp_path, lost):
    out = shutil.copytree(DATA / "format1", tmp_path / "study") / "out"
    before = rows(out, EVERYTHING)
    shutil.rmtree(out / lost)
    assert rows(out, EVERYTHING) == before
    assert "that catalog.parquet still holds" in factory.verify(out).faults[0]
    assert factory.verify(out, repair=True, prune=True).is_whole and factory.verify(out).is_whole
    (out / "catalog.parquet").unlink()
    assert rows(out, EVERYTHING) == before


@pytest.mark.parametrize("column", ["seed", "loss_after_matching"])
def test_format_1_has_no_checksums_and_is_held_against_its_catalog(tmp_path, column):
    out = shutil.copytree(DATA / "format1", tmp_path / "study") / "out"
    before, published, (path,) = rows(out, EVERYTHING), (out / "catalog.parquet").read_bytes(), out.glob("journal/*")
    table = parquet.read_table(path)
    changed = pa.array([value + 8 for value in table[column].to_pylist()], table[column].type)
    parquet.write_table(table.set_column(table.column_names.index(column), column, changed), path)
    assert not factory.verify(out).is_whole
    with pytest.raises(factory.Damaged):
        factory.run(out.parent / "manifest.yaml", remake=True)
    factory.verify(out, repair=True)
    if column == "seed":  # the id shows which of the two is right
        assert rows(out, EVERYTHING) == before
    else:
        assert published in contents(out / "damaged").values()


@pytest.mark.parametrize("target", ["out", "manifest.yaml"])
def test_an_original_with_no_spare_is_prepared_again(tmp_path, target):
    study = shutil.copytree(DATA / "format1", tmp_path / "study")
    before, whole = rows(study / "out", EVERYTHING), contents(study / "out/originals")
    shutil.rmtree(study / "out/originals")
    assert factory.verify(study / target, repair=True, prune=True).is_whole
    assert contents(study / "out/originals") == whole and rows(study / "out", EVERYTHING) == before


def test_stimuli_stay_even_if_their_original_cannot_be_had(tmp_path):
    out = shutil.copytree(DATA / "format1/out", tmp_path / "out")
    shutil.rmtree(out / "originals")
    found = factory.verify(out, repair=True, prune=True)
    assert "give the manifest" in found.unmended[0] and len(rows(out)) == len(contents(out / "images")) == 3


def test_pruning_never_takes_the_images_of_lost_records(study):
    out, images = study / "out", contents(study / "out/images")
    shutil.rmtree(out / "journal")
    assert "journal has lost rows" in factory.verify(out, prune=True).not_pruned_because
    (out / "catalog.parquet").unlink()
    for _ in range(2):
        assert factory.verify(out, repair=True, prune=True).not_pruned_because
    assert contents(out / "images") == images


def test_images_that_turn_up_again_get_their_rows_back(study):
    out, before = study / "out", rows(study / "out", "SELECT * EXCLUDE (generation) FROM stimuli ORDER BY id")
    (out / "images").rename(study / "elsewhere")
    factory.verify(out, repair=True)
    (study / "elsewhere").rename(out / "images")
    assert not factory.verify(out, prune=True).is_whole
    assert factory.verify(out, repair=True).is_whole
    assert rows(out, "SELECT * EXCLUDE (generation) FROM stimuli ORDER BY id") == before


def test_a_run_recovers_rows_from_the_catalog(tmp_path):
    factory.run(write_manifest(tmp_path))
    before, (merged,) = rows(tmp_path / "out"), (tmp_path / "out/journal").iterdir()
    merged.write_bytes(merged.read_bytes()[:500])
    with pytest.raises(factory.Damaged, match=merged.name):
        factory.run(write_manifest(tmp_path, seeds=3))
    merged.unlink()
    assert factory.run(write_manifest(tmp_path, seeds=3)).made == 2
    assert_sound(tmp_path / "out", 6)
    (tmp_path / "out/catalog.parquet").unlink()
    assert rows(tmp_path / "out", "FROM stimuli WHERE seed < 2 ORDER BY source, seed") == before


def test_a_retracted_stimulus_is_made_again_after_the_journal_is_lost(tmp_path):
    manifest, out = write_manifest(tmp_path), tmp_path / "out"
    factory.run(manifest)
    (out / rows(out)[0]["image"]).unlink()
    factory.verify(out, repair=True)
    shutil.rmtree(out / "journal")
    assert factory.run(manifest).made == 1
    assert_sound(out, 4)


def test_a_run_rebuilds_a_catalog_that_nothing_can_read(tmp_path, cli):
    factory.run(write_manifest(tmp_path))
    with (tmp_path / "out/catalog.parquet").open("r+b") as file:
        file.write(bytes(4096))
    assert "catalog.parquet is damaged" in cli("verify", "out", status=1)
    assert factory.run(tmp_path / "manifest.yaml").made == 0
    assert_sound(tmp_path / "out", 4)


def test_no_flipped_bit_of_the_journal_reaches_a_query_or_the_catalog(study):
    out, chance = study / "out", random.Random(0)
    (path,), published = out.glob("journal/*"), (out / "catalog.parquet").read_bytes()
    whole = path.read_bytes()
    for at in chance.sample(range(len(whole)), 10):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(factory.Damaged):
            rows(out)
    files.append(open_store(str(out)), JOURNAL, [{"id": "new", "generation": 0}])
    with pytest.raises(factory.Damaged):
        catalog.publish(open_store(str(out)))
    assert (out / "catalog.parquet").read_bytes() == published and path.exists()


def test_a_large_damaged_file_is_never_merged_published_or_picked_from(study, monkeypatch):
    monkeypatch.setattr(logs, "SMALL", 100)
    (path,) = (study / "out").glob("journal/*")
    data = path.read_bytes()
    path.write_bytes(data.replace(b"x86_64", b"x87_64"))
    assert path.read_bytes() != data
    with pytest.raises(factory.Damaged):
        factory.pick(study / "out", study / "set")
    (study / "out/catalog.parquet").unlink()
    with pytest.raises(factory.Damaged):
        catalog.publish(open_store(str(study / "out")))


def test_columns_that_only_some_files_have_are_kept(tmp_path):
    factory.run(write_manifest(tmp_path))
    store, (merged,) = open_store(str(tmp_path / "out")), (tmp_path / "out/journal").iterdir()
    for name in "a", "z":  # listed before and after the other
        table = parquet.read_table(merged)[:1].drop_columns("ms_ssim").append_column(f"new_{name}", [[1.5]])
        parquet.write_table(table.set_column(0, "id", [[name]]), sink := io.BytesIO())
        store.put(f"journal/{'part' if name == 'a' else 'seg'}-{name}.parquet", sink.getvalue())
    for _ in range(2):
        catalog.publish(store)
        (journal,) = (tmp_path / "out/journal").iterdir()
        for table in parquet.read_table(journal), parquet.read_table(tmp_path / "out/catalog.parquet"):
            assert (len(table), table["new_a"].null_count, table["new_z"].null_count) == (6, 5, 5)
        journal.unlink()  # the second round has them from the catalog


def test_losing_the_inputs_costs_only_time(tmp_path):
    manifest = write_manifest(tmp_path, models=[CONV1])
    factory.run(manifest)
    shutil.rmtree(tmp_path / "out/inputs")
    assert factory.status(manifest).made == 4 and factory.run(manifest).made == 0
    for path in (tmp_path / "out/inputs").iterdir():
        path.write_bytes(b"")
    assert factory.status(manifest).made == 4 and factory.run(manifest).made == 0


@pytest.mark.parametrize("marker", [None, "", "[]", '{"format": "2"}', '{"kind": "outpuu", "format": 2}'])
def test_rows_show_without_a_whole_marker(study, marker):
    before, path = rows(study / "out"), study / "out/stimulus-factory.json"
    path.unlink() if marker is None else path.write_text(marker)
    assert rows(study / "out") == before and factory.status(study / "manifest.yaml").made == len(before)
    assert factory.verify(study / "manifest.yaml").faults[0].startswith("stimulus-factory.json is")
    factory.verify(study / "out", repair=True)
    assert json.loads(path.read_text()) == {"kind": "output", "format": 2}


def test_a_strangers_catalog_is_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    parquet.write_table(pa.table({"mine": [1]}), tmp_path / "out/catalog.parquet")
    assert "not the factory's" in problems(factory.run, write_manifest(tmp_path))


def test_notices_that_cannot_be_read_are_passed_over(study):
    (study / "out/active").mkdir(exist_ok=True)
    for index, text in enumerate(["", "{", "[]", "{}"]):
        (study / f"out/active/run-{index}.json").write_text(text)
    assert factory.status(study / "out").runs == []


def test_two_tables_add_their_columns_and_an_emptied_cell_takes_its_label_away(tmp_path):
    def labels(name, text):
        (tmp_path / name).write_text(text)
        factory.run(write_manifest(tmp_path, 1, images=[name], seeds=1))
        (row,) = assert_sound(tmp_path / "out", 1).to_dict("records")
        return {key[6:]: value for key, value in row.items() if key.startswith("label_")}

    labels("a.csv", "path,animacy\nphotos/p0.png,animal")
    assert labels("b.csv", "path,size\nphotos/p0.png,big") == {"animacy": "animal", "size": "big"}
    published = (tmp_path / "out/catalog.parquet").stat()
    assert labels("a.csv", "path,animacy\nphotos/p0.png,animal") == {"animacy": "animal", "size": "big"}
    assert (tmp_path / "out/catalog.parquet").stat().st_mtime_ns == published.st_mtime_ns
    assert labels("c.csv", "path,size,animacy\nphotos/p0.png,small,") == {"size": "small"}
    assert labels("b.csv", "path,size\nphotos/p0.png,big") == {"size": "big"}


def run_together(monkeypatch, *manifests):
    """As if each had planned before any had written."""
    for manifest, planned in [(manifest, factory.plan(manifest)) for manifest in manifests]:
        with monkeypatch.context() as patch:
            patch.setattr("factory.execution.running.plan", lambda *_, planned=planned: planned)
            assert factory.run(manifest).complete


def test_two_runs_that_start_together_keep_both_tables_and_never_pool_one_name(tmp_path, monkeypatch):
    save(tmp_path / "p.png", texture(0))
    for name, scales in ("a", 1), ("b", 2):
        (tmp_path / f"{name}.csv").write_text(f"path,{name}\np.png,yes")
        manifest = write_manifest(tmp_path, 0, images=[f"{name}.csv"], models=[TINY | {"scales": scales}])
        manifest.rename(tmp_path / f"{name}.yaml")
    run_together(monkeypatch, tmp_path / "a.yaml", tmp_path / "b.yaml")
    table = assert_sound(tmp_path / "out", 4)
    assert set(table["label_a"]) == set(table["label_b"]) == {"yes"}
    assert table.groupby("variant")["params"].nunique().tolist() == [1, 1]

    assert factory.run(tmp_path / "a.yaml").made == 0
    assert "choose another name" in problems(factory.run, tmp_path / "b.yaml")
    (tmp_path / "b.yaml").write_text((tmp_path / "b.yaml").read_text().replace("tiny", "other"))
    assert factory.run(tmp_path / "b.yaml").made == 0
    assert set(assert_sound(tmp_path / "out", 4)["variant"]) == {"tiny", "other"}


def test_a_catalog_with_300_labels_counts_as_current(tmp_path, monkeypatch):
    monkeypatch.setattr("factory.store.published._TAIL", 1024)
    headings = [f"feature {index}" for index in range(300)]
    (tmp_path / "t.csv").write_text(",".join(["path", *headings]) + "\n" + ",".join(["photos/p0.png", *headings]))
    manifest, store = write_manifest(tmp_path, 1, images=["t.csv"]), open_store(str(tmp_path / "out"))
    factory.run(manifest)
    first = store.entry("catalog.parquet")
    factory.run(manifest)
    assert store.entry("catalog.parquet") == first
    assert set(assert_sound(tmp_path / "out", 2)["label_feature_299"]) == {"feature 299"}
