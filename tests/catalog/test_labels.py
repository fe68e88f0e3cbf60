"""A label lasts as long as the table that it came from has it."""

import pytest

import factory
from factory.store import files
from factory.store.opening import open_store
from factory.store.schema import LABELS
from harness.studies import assert_sound, rows, write_manifest
from tests.support import contents, problems

pytestmark = pytest.mark.slow


def labels(target):
    """Those of p0.png."""
    row = rows(target)[0]
    return {name.removeprefix("label_"): value for name, value in row.items() if name.startswith("label_") and value}


def with_table(folder, name, heading, *cells, others=()):
    lines = [f"path,{heading}", *(f"photos/p{index}.png,{cell}" for index, cell in enumerate(cells) if cell)]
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
    files.append(open_store(str(out)), LABELS, [as_in_0_2_0])
    factory.run(with_table(tmp_path, "a.csv", "size", "big"))
    assert labels(out) == {"kind": "cat", "size": "big"}
    factory.run(with_table(tmp_path, "a.csv", "real size", "big"))
    assert labels(out) == {"kind": "cat", "real_size": "big"}
