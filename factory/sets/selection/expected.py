"""The groups that a user can expect in a set, whether or not any of their stimuli has passed."""

from collections.abc import Sequence
from dataclasses import dataclass

from factory.store.schema import RECIPE, SOURCE
from factory.store.sql.database import identifier

# These columns and the labels are the same for all seeds of one source and variant.
SHARED_BY_SEEDS = (*SOURCE, *RECIPE, "variant")


def is_shared_by_seeds(column: str) -> bool:
    return column in SHARED_BY_SEEDS or column.startswith("label_")


def column_list(columns: Sequence[str]) -> str:
    """The names as SQL, with commas between them."""
    return ", ".join(map(identifier, columns))


@dataclass(frozen=True)
class ExpectedGroups:
    """Tells a group that was left out on purpose from one whose stimuli all happened to score badly.

    The user's condition is tested on rows that have only the group's columns, and NULL in all others. SQL then gives
    false only if the condition rejects the group whatever its scores are, as `source != 'cat.png'` does.
    """

    condition: str  # SQL, from --where and --choice
    columns: list[str]  # all columns of the table `stimuli`
    has_study: bool  # a manifest also tells of the groups of which nothing has been made yet

    def sql(self, group_columns: Sequence[str]) -> str:
        """A query with a row for each expected combination of these columns' values. It ends in its WHERE clause."""
        table = "stimuli"
        if self.has_study and all(map(is_shared_by_seeds, group_columns)):
            table = "study_sources"
            if any(name.startswith("label_") for name in self.columns):
                table += " LEFT JOIN label_columns USING (source, source_sha256)"
            table += " CROSS JOIN study_variants"
        groups = f"SELECT DISTINCT {column_list(group_columns)} FROM {table}"
        with_null_scores = f"(FROM stimuli LIMIT 0) UNION ALL BY NAME ({groups})"
        return f"FROM ({with_null_scores}) stimuli WHERE {self.condition} IS NOT false"
