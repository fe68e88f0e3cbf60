"""Gives up on a source whose seeds keep failing, and on a variant whose sources do. The next run tries them again."""

from collections import Counter
from typing import NamedTuple

from factory.execution.plan.remaining import Group

_FAILURES_IN_A_ROW = 20
_SOURCES_TO_BLAME_A_VARIANT = 5  # the fewest that those failures must be spread over


class Abandoned(NamedTuple):
    variant_index: int
    source_index: int | None  # None stands for all sources


class FailureStreaks:
    def __init__(self) -> None:
        # For each variant, how often each source has failed since the variant's last success.
        self._streaks: dict[int, Counter[int]] = {}
        self.abandoned: dict[Abandoned, str] = {}  # each with its last error

    def record(self, group: Group, error: str | None) -> None:
        """Notes how one job of the group has ended. An `error` of None is a success."""
        if error is None:
            self._streaks.pop(group.variant_index, None)
            return
        failures = self._streaks.setdefault(group.variant_index, Counter())
        failures[group.source_index] += 1
        if failures[group.source_index] >= _FAILURES_IN_A_ROW:
            self.abandoned[Abandoned(*group)] = error
        if failures.total() >= _FAILURES_IN_A_ROW and len(failures) >= _SOURCES_TO_BLAME_A_VARIANT:
            self.abandoned[Abandoned(group.variant_index, None)] = error

    def is_abandoned(self, group: Group) -> bool:
        return Abandoned(group.variant_index, None) in self.abandoned or Abandoned(*group) in self.abandoned
