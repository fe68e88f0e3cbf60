"""What the user asks `pick` to select."""

from dataclasses import dataclass, replace
from typing import Self

from factory.errors import BadInput, unknown
from factory.sets.selection.marks import Mark


@dataclass(frozen=True, kw_only=True)
class Rule:
    where: str | None  # SQL for the stimuli that may be picked
    marks: tuple[Mark, ...]  # from --choice
    best: int | None  # how many to keep of each group
    by: str | None  # SQL for the score; the lowest is the best
    per: tuple[str, ...]  # the columns that make a group
    balance: tuple[str, ...]  # the columns whose values get equal numbers

    def with_full_column_names(self, columns: list[str]) -> Self:
        """Adds the prefix `label_` where the user has left it out, and refuses a name that is not in `columns`."""

        def full_name(name: str) -> str:
            if name in columns:
                return name
            if f"label_{name}" in columns:
                return f"label_{name}"
            raise BadInput(unknown("column", name, columns))

        return replace(self, per=tuple(map(full_name, self.per)), balance=tuple(map(full_name, self.balance)))
