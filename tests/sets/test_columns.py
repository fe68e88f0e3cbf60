"""A set explains each of its columns to those who get it without the manual."""

from factory.sets.folder.columns import column_meanings
from factory.sets.treatment import Treatment
from factory.store.schema import JOURNAL


def test_every_column_of_the_journal_that_a_set_has_is_explained():
    columns = set(JOURNAL.columns) - {"loss_curve", "loss_curve_iterations"}
    meanings = column_meanings([*columns, "unheard_of"], Treatment())
    assert [row["column"] for row in meanings if "later release" in row["meaning"]] == ["unheard_of"]
