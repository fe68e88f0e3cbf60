"""An output of format 1 has no spares and no checksums, so it heals from its catalog and its sources."""

import shutil

import pyarrow as pa
import pytest
from pyarrow import parquet

import factory
from harness.studies import rows
from tests.catalog.outputs import copy_of_study, whole_rows
from tests.support import DATA, contents

pytestmark = pytest.mark.slow


@pytest.fixture
def out(tmp_path):
    return copy_of_study("format1", tmp_path) / "out"


@pytest.mark.parametrize("lost", ["journal", "notes/labels", "notes/variants", "notes/classified"])
def test_a_lost_log_is_rebuilt_from_the_catalog(out, lost):
    before = whole_rows(out)
    shutil.rmtree(out / lost)
    assert whole_rows(out) == before
    assert "that catalog.parquet still holds" in factory.verify(out).faults[0]
    assert factory.verify(out, repair=True, prune=True).is_whole
    assert factory.verify(out).is_whole
    (out / "catalog.parquet").unlink()
    assert whole_rows(out) == before


@pytest.mark.parametrize("column", ["seed", "loss_after_matching"])
def test_a_changed_value_in_the_journal_is_noticed_by_the_catalog(out, column):
    before = whole_rows(out)
    published = (out / "catalog.parquet").read_bytes()
    (journal,) = out.glob("journal/*")
    table = parquet.read_table(journal)
    changed = pa.array([value + 8 for value in table[column].to_pylist()], table[column].type)
    parquet.write_table(table.set_column(table.column_names.index(column), column, changed), journal)

    assert not factory.verify(out).is_whole
    with pytest.raises(factory.Damaged):
        factory.run(out.parent / "manifest.yaml", remake=True)
    factory.verify(out, repair=True)
    if column == "seed":  # the id shows which of the two is right
        assert whole_rows(out) == before
    else:
        assert published in contents(out / "damaged").values()


@pytest.mark.parametrize("target", ["out", "manifest.yaml"])
def test_a_lost_original_is_prepared_again(out, target):
    rows_before = whole_rows(out)
    originals_before = contents(out / "originals")
    shutil.rmtree(out / "originals")
    assert factory.verify(out.parent / target, repair=True, prune=True).is_whole
    assert contents(out / "originals") == originals_before
    assert whole_rows(out) == rows_before


def test_stimuli_stay_even_if_their_original_cannot_be_had(tmp_path):
    out = shutil.copytree(DATA / "format1/out", tmp_path / "out")  # without the sources
    shutil.rmtree(out / "originals")
    verification = factory.verify(out, repair=True, prune=True)
    assert "give the manifest" in verification.unmended[0]
    assert len(rows(out)) == len(contents(out / "images")) == 3
