"""Pairs each trial of a session with its version in another file."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from factory.answers.merging.differences import describe_difference
from factory.answers.reading.cells import read_code, read_comparable, read_number
from factory.answers.records import Session, Trial

Roles = tuple[str, ...]  # keys of `Origin.position_columns`
Position = tuple[str, ...]  # a trial's values in those columns
_NEIGHBORS_SEARCHED = 16  # on each side


class Pair(NamedTuple):
    """Two versions of one trial."""

    new: Trial
    old: Trial
    difference: str | None  # None if the new one is a copy


def trials_by_position(session: Session, roles: Roles) -> dict[Position, list[Trial]]:
    """Where trials are not numbered, their stimulus stands in for the number, so its repeats share one position."""
    columns = [session.origin.position_columns[role] for role in roles]
    trials = defaultdict(list)
    for trial in session.trials:
        position = tuple(read_comparable(trial.cells[name]) for name in columns)
        if "trial" not in roles:
            position += (trial.stimulus,)
        trials[position].append(trial)
    return dict(trials)


class TrialPairer:
    """It remembers what it has looked up in each session, as one session may be compared with thousands."""

    def __init__(self) -> None:
        self._positions: dict[tuple[Session, Roles], dict[Position, list[Trial]]] = {}
        self._stimuli: dict[Session, set[str]] = {}

    def pairs(self, new: Session, old: Session, matched: Collection[Trial]) -> Iterator[Pair]:
        """Yields the trials that both sessions have. Among equal new trials, those not yet `matched` come first."""
        if self._stimuli_of(new).isdisjoint(self._stimuli_of(old)):
            return
        shared_roles = tuple(sorted(new.origin.position_columns.keys() & old.origin.position_columns.keys()))
        new_trials = self._positions_of(new, shared_roles)
        old_trials = self._positions_of(old, shared_roles)
        # The scores are compared by their meaning, whichever columns they come from.
        score_columns = {*new.origin.score_columns, *old.origin.score_columns}
        for position in min(new_trials, old_trials, key=len):
            if position in new_trials and position in old_trials:
                unmatched_first = sorted(new_trials[position], key=lambda trial: trial in matched)
                yield from _pair_at_one_position(unmatched_first, old_trials[position], score_columns)

    def _positions_of(self, session: Session, roles: Roles) -> dict[Position, list[Trial]]:
        if (session, roles) not in self._positions:
            self._positions[session, roles] = trials_by_position(session, roles)
        return self._positions[session, roles]

    def _stimuli_of(self, session: Session) -> set[str]:
        if session not in self._stimuli:
            self._stimuli[session] = {trial.stimulus for trial in session.trials}
        return self._stimuli[session]


def _pair_at_one_position(
    new_trials: Sequence[Trial], old_trials: Sequence[Trial], ignored_columns: set[str]
) -> Iterator[Pair]:
    """Pairs the copies first, and then what is left. A copied file may have another order, or lack some rows."""
    if len(new_trials) == 1 and len(old_trials) == 1:
        yield Pair(new_trials[0], old_trials[0], describe_difference(new_trials[0], old_trials[0], ignored_columns))
        return

    shared_columns = sorted((new_trials[0].cells.keys() & old_trials[0].cells.keys()) - ignored_columns)

    def by_content(trial: Trial) -> tuple[bool, float, list[str]]:
        """In this order a trial's copy is near it, so the search can be short however many trials there are."""
        cells = [read_code(trial.cells.get(name, "")) for name in shared_columns]
        return bool(trial.correct), float(read_number(trial.rt) or 0), cells

    unpaired_old = sorted(old_trials, key=by_content)
    unpaired_new = []
    for new in sorted(new_trials, key=by_content):
        middle = bisect_left(unpaired_old, by_content(new), key=by_content)
        start = max(0, middle - _NEIGHBORS_SEARCHED)
        stop = min(len(unpaired_old), middle + _NEIGHBORS_SEARCHED)
        for index in range(start, stop):
            if describe_difference(new, unpaired_old[index], ignored_columns) is None:
                yield Pair(new, unpaired_old.pop(index), difference=None)
                break
        else:
            unpaired_new.append(new)
    for new, old in zip(unpaired_new, unpaired_old, strict=False):
        yield Pair(new, old, describe_difference(new, old, ignored_columns))
