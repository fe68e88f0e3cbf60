"""A label lasts as long as the table that it came from has it."""

import pytest

import factory
from factory.store.records import log_files
from factory.store.schema import LABELS
from factory.store.storage.local import LocalStore
from harness.studies import TINY, assert_sound, rows, save, texture, write_manifest
from tests.support import contents, problems

pytestmark = pytest.mark.slow


def labels(target):
    """Returns the labels of p0.png."""
    row = rows(target)[0]
    return {name.removeprefix("label_"): value for name, value in row.items() if name.startswith("label_") and value}


def with_table(folder, name, heading, *cells, others=()):
    """Writes a manifest with a table of one column. It has a cell for each picture, and None leaves that row out."""
    lines = [f"path,{heading}"]
    lines += [f"photos/p{index}.png,{cell}" for index, cell in enumerate(cells) if cell]
    (folder / name).write_text("\n".join(lines))
    return write_manifest(folder, images=[name, *others], seeds=1)


def test_a_renamed_column_leaves_no_stale_label(tmp_path):
    out = tmp_path / "out"
    factory.run(with_table(tmp_path, "a.csv", "size", "big", "big"))
    factory.run(with_table(tmp_path, "b.csv", "animacy", "animal", "object"))
    manifest = with_table(tmp_path, "a.csv", "real size", "small", "big")
    assert labels(manifest) == {"real_size": "small", "animacy": "animal"}  # even before the run
    assert "label_size" in problems(factory.pick, manifest, tmp_path / "set", balance="label_size")

    assert factory.run(manifest).made == 0
    assert labels(out) == {"real_size": "small", "animacy": "animal"}
    assert "label_size" not in assert_sound(out, 2)
    written = contents(out)
    factory.run(manifest)
    assert contents(out) == written

    factory.run(with_table(tmp_path, "a.csv", "real size", "tiny", "big"))
    assert labels(out) == {"real_size": "tiny", "animacy": "animal"}
    factory.run(with_table(tmp_path, "a.csv", "size", "huge", "big"))
    assert labels(out) == {"size": "huge", "animacy": "animal"}


def test_a_picture_that_leaves_its_table_loses_the_tables_labels(tmp_path):
    factory.run(with_table(tmp_path, "a.csv", "size", "big", "big", others=["photos"]))
    factory.run(with_table(tmp_path, "a.csv", "size", None, "big", others=["photos"]))
    assert [row["label_size"] for row in rows(tmp_path / "out")] == [None, "big"]


def test_a_label_of_an_earlier_release_stays_until_a_table_has_had_it(tmp_path):
    out = tmp_path / "out"
    factory.run(write_manifest(tmp_path, seeds=1))
    source = {name: rows(out)[0][name] for name in ("source", "source_sha256")}
    as_in_0_2_0 = source | {"headings": "kind size", "labels": '{"kind": "cat", "size": "big"}', "edit": 0}
    log_files.append(LocalStore(out), LABELS, [as_in_0_2_0])
    factory.run(with_table(tmp_path, "a.csv", "size", "big"))
    assert labels(out) == {"kind": "cat", "size": "big"}
    factory.run(with_table(tmp_path, "a.csv", "real size", "big"))
    assert labels(out) == {"kind": "cat", "real_size": "big"}


def test_two_tables_add_their_columns_and_an_emptied_cell_takes_its_label_away(tmp_path):
    def published_labels_after(table, text):
        (tmp_path / table).write_text(text)
        factory.run(write_manifest(tmp_path, 1, images=[table], seeds=1))
        (row,) = assert_sound(tmp_path / "out", 1).to_dict("records")
        return {name.removeprefix("label_"): value for name, value in row.items() if name.startswith("label_")}

    catalog = tmp_path / "out/catalog.parquet"
    both = {"animacy": "animal", "size": "big"}
    published_labels_after("a.csv", "path,animacy\nphotos/p0.png,animal")
    assert published_labels_after("b.csv", "path,size\nphotos/p0.png,big") == both
    published_at = catalog.stat().st_mtime_ns
    assert published_labels_after("a.csv", "path,animacy\nphotos/p0.png,animal") == both
    assert catalog.stat().st_mtime_ns == published_at
    assert published_labels_after("c.csv", "path,size,animacy\nphotos/p0.png,small,") == {"size": "small"}
    assert published_labels_after("b.csv", "path,size\nphotos/p0.png,big") == {"size": "big"}


def run_together(monkeypatch, *manifests):
    """Runs the manifests as if each had made its plan before any had written."""
    plans = [factory.plan(manifest) for manifest in manifests]
    for manifest, plan in zip(manifests, plans, strict=True):
        with monkeypatch.context() as patch:
            patch.setattr("factory.execution.running.plan", lambda *_, plan=plan, **__: plan)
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
