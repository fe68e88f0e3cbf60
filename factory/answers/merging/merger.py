"""Counts each trial once.

A trial is known by its observer, its session and its position in that session. Two files are compared on what both say
of these. Where they then agree, one is a copy. Where they differ, that is a conflict, which the user must settle with
`--repeat`: the later version is another `session`, or a `correction` that replaces the earlier one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from factory.answers.merging.differences import are_both_timed, describe_difference
from factory.answers.merging.pairing import Pair, TrialPairer, trials_by_position
from factory.answers.merging.session_index import SessionIndex
from factory.answers.reading.cells import is_missing
from factory.answers.records import Session, Trial
from factory.errors import BadInput, Problems
from factory.wording import counted


def check_repeat(repeat: str | None) -> None:
    if repeat not in (None, "session", "correction"):
        raise BadInput(f"--repeat must be session or correction, not {repeat!r}")


def merge_sessions(sessions: Iterable[Session], repeat: str | None, stored: Iterable[Session] = ()) -> Merger:
    """Merges the sessions with each other and with those that are `stored`, and reports all conflicts together."""
    merger = Merger(repeat, stored)
    problems = Problems()
    for session in sessions:
        with problems.collect(str(session.origin.path)):
            merger.add(session)
    problems.raise_any()
    return merger


class _Conflict(NamedTuple):
    earlier: Session
    pairs: list[Pair]  # all trials that the two sessions share

    @property
    def differing(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.difference]


class Merger:
    """Takes the sessions in turn. The first version of a trial is the one that is kept, and later ones update it."""

    def __init__(self, repeat: str | None, stored: Iterable[Session]) -> None:
        self.sessions: list[Session] = []  # each with only the trials that no earlier session had
        self.seen_again: dict[Trial, None] = {}  # the earlier trials that a later file has too, as an ordered set

        self._repeat = repeat
        self._pairer = TrialPairer()
        self._earlier_of_observer: dict[str, SessionIndex] = defaultdict(SessionIndex)
        self._by_random_code: dict[str, Session] = {}
        self._n_repeated_rows = 0  # among the files; a row that repeats a stored answer is not counted
        self._n_further_sessions = 0
        self._corrected_by: dict[Trial, Session] = {}
        for session in stored:
            self._earlier_of_observer[session.observer].add(session)

    def add(self, session: Session) -> None:
        session = self._without_own_repeats(session)
        self._refuse_second_participant(session)

        matched: set[Trial] = set()  # those of `session.trials` that have an earlier version
        disagreeing = []
        for earlier in self._possible_versions_of(session):
            pairs = self._pairs_if_copy(session, earlier, matched)
            if pairs is None:
                disagreeing.append(earlier)
            else:
                self._merge_pairs(pairs, session, matched)
        if disagreeing and len(matched) < len(session.trials):
            self._settle_conflicts(session, disagreeing, matched)

        new_trials = [trial for trial in session.trials if trial not in matched]
        if new_trials:
            new_part = replace(session, trials=new_trials)
            self.sessions.append(new_part)
            self._earlier_of_observer[session.observer].add(new_part)

    def remarks(self) -> Iterator[str]:
        if self._n_repeated_rows:
            yield f"Counted {counted(self._n_repeated_rows, 'repeated row')} once, as the same trial is there twice."
        if self._n_further_sessions:
            sessions = counted(self._n_further_sessions, "session")
            yield f"Counted {sessions} with repeated trials as new, as --repeat session asks."
        if self._corrected_by:
            answers = counted(len(self._corrected_by), "earlier answer")
            paths = dict.fromkeys(str(session.origin.path) for session in self._corrected_by.values())
            yield f"Replaced {answers} by the version in {', '.join(paths)}."

    def _without_own_repeats(self, session: Session) -> Session:
        """Drops the rows that one file has twice, as it does when a server was sent a row again."""
        origin = session.origin
        if "trial" not in origin.position_columns:
            return session
        repeats = set()
        for first, *others in trials_by_position(session, tuple(origin.position_columns)).values():
            for trial in others:
                difference = describe_difference(trial, first)
                if difference and origin.is_from_runner:
                    raise BadInput(
                        f"line {trial.line} has the same trial as line {first.line}, but {difference}; "
                        "delete the row that is wrong"
                    )
                # Another program may number its trials anew in each block, so there the response times must agree too.
                if not difference and (origin.is_from_runner or not is_missing(trial.rt)):
                    repeats.add(trial)
        self._n_repeated_rows += len(repeats)
        return replace(session, trials=[trial for trial in session.trials if trial not in repeats])

    def _refuse_second_participant(self, session: Session) -> None:
        """Two files with the same random code are one session, so they must have the same participant."""
        if not session.has_random_code:
            return
        first = self._by_random_code.setdefault(session.identifiers["session"], session)
        if first.observer != session.observer:
            raise BadInput(
                f"has the same session as {first.origin.path}, but the participant is {session.observer!r} here and "
                f"{first.observer!r} there; remove the file that is out of date"
            )

    def _possible_versions_of(self, session: Session) -> list[Session]:
        compatible = self._earlier_of_observer[session.observer].compatible_with(session)
        of_other_files = [earlier for earlier in compatible if earlier.origin is not session.origin]
        # Of two sessions with the same answers, a file is the copy of the one that has its name, so those come first.
        return sorted(of_other_files, key=lambda earlier: not _have_same_file_name(session, earlier))

    def _pairs_if_copy(self, session: Session, earlier: Session, matched: set[Trial]) -> list[Pair] | None:
        """Returns the trials that both sessions have, which may be none, or None unless they are copies."""
        pairs = []
        for pair in self._pairer.pairs(session, earlier, matched):
            if pair.difference:
                return None
            pairs.append(pair)
        if pairs and self._may_be_further_session(session):
            # Two sessions can have the same scores. They cannot have the same file, or the same response times.
            is_timed = any(are_both_timed(pair.new, pair.old) for pair in pairs)
            if not is_timed and not _have_same_file_name(session, earlier):
                return None
        return pairs

    def _may_be_further_session(self, session: Session) -> bool:
        return self._repeat == "session" and not session.has_random_code

    def _merge_pairs(self, pairs: Iterable[Pair], session: Session, matched: set[Trial]) -> None:
        """Updates the old trial of each pair, and adds the new one to `matched`."""
        for new, old, difference in pairs:
            if new in matched:
                continue
            matched.add(new)
            if difference:
                self._corrected_by[old] = session
                _apply_correction(old, new)
            else:
                if old.stored_row is None or old in self.seen_again:
                    self._n_repeated_rows += 1
                _complete_from_copy(old, new)
            self.seen_again[old] = None

    def _settle_conflicts(self, session: Session, disagreeing: Sequence[Session], matched: set[Trial]) -> None:
        if self._may_be_further_session(session):
            self._n_further_sessions += 1
            return
        conflicts = []
        for earlier in disagreeing:
            pairs = list(self._pairer.pairs(session, earlier, matched))
            if all(pair.new in matched for pair in pairs):
                continue  # these trials have turned out to be copies of another session's
            conflict = _Conflict(earlier, pairs)
            if self._repeat != "correction":
                raise _conflict_error(session, conflict)
            conflicts.append(conflict)

        # A correction is meant for the session that it is most like.
        conflicts.sort(key=lambda conflict: len(conflict.differing) / len(conflict.pairs))
        for conflict in conflicts:
            # An image's answers stay with that image, so a stored answer cannot pass to another.
            pairs = [pair for pair in conflict.pairs if not _changes_stored_image(pair)]
            self._merge_pairs(pairs, session, matched)


def _have_same_file_name(session: Session, other: Session) -> bool:
    return session.origin.name_hash == other.origin.name_hash


def _changes_stored_image(pair: Pair) -> bool:
    return pair.old.stored_row is not None and pair.old.stimulus != pair.new.stimulus


def _apply_correction(old: Trial, new: Trial) -> None:
    _take_score(old, new)
    old.stimulus = new.stimulus
    old.id = new.id
    old.rt = new.rt
    old.typed_answer = new.typed_answer
    old.typed_hash = new.typed_hash
    old.accepted_names = new.accepted_names or old.accepted_names
    if old.stored_row is None:
        old.cells.update(new.cells)


def _complete_from_copy(old: Trial, new: Trial) -> None:
    """A copy may add columns or a score. It takes no score away, and changes none that a column of scores gave."""
    has_score_from_file = old.correct is not None and not old.was_typed
    if new.correct is not None and not has_score_from_file:
        _take_score(old, new)
    if old.was_typed:
        if new.typed_answer is not None:
            old.typed_answer = new.typed_answer
        old.accepted_names = new.accepted_names or old.accepted_names
    if old.stored_row is None:
        for name, cell in new.cells.items():
            old.cells.setdefault(name, cell)


def _take_score(old: Trial, new: Trial) -> None:
    old.correct = new.correct
    old.is_unanswered = new.is_unanswered
    old.was_typed = new.was_typed


def _conflict_error(session: Session, conflict: _Conflict) -> BadInput:
    new, old, difference = conflict.differing[0]
    earlier_path = conflict.earlier.origin.path
    if earlier_path:
        earlier_version = f"line {old.line} of {earlier_path}"
        way_out = "remove the file that is out of date"
    else:
        earlier_version = "an answer that is stored"
        way_out = "give --repeat correction to replace it"
    if not session.has_random_code:
        way_out += ", or give --repeat session if this is another session"
    extent = f"they differ in {len(conflict.differing):,} of {counted(len(conflict.pairs), 'shared trial')}"
    return BadInput(
        f"line {new.line} has the same trial of {session.observer!r} as {earlier_version}, but {difference} "
        f"({extent}); {way_out}"
    )
