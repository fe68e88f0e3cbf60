"""Counts each trial once.

A trial is known by its observer, its session and its place in that session. Two files are compared on what both say
of these. Where they then agree, one is a copy. Where they differ, that is a conflict, and the user must settle it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from factory.answers.reading.cells import are_same, is_missing, read_code, read_level, read_number
from factory.answers.records import Sitting, Trial, counted
from factory.errors import BadInput, Problems

_SEARCH_REACH = 16
Roles = tuple[str, ...]


class Pair(NamedTuple):
    """Two versions of one trial."""

    new: Trial
    old: Trial
    difference: str | None


class _Versions:
    """Pairs the trials of two sittings of one observer. It keeps what it has looked up for the next pair."""

    def __init__(self) -> None:
        self._by_place: dict[tuple[Sitting, Roles], dict[tuple[str, ...], list[Trial]]] = {}
        self._stimuli: dict[Sitting, set[str]] = {}

    def forget(self, sitting: Sitting, roles: Iterable[Roles]) -> None:
        self._stimuli.pop(sitting, None)
        for some in roles:
            self._by_place.pop((sitting, some), None)

    def by_place(self, sitting: Sitting, roles: Roles) -> dict[tuple[str, ...], list[Trial]]:
        """Where trials are not numbered, their stimulus stands in for the number."""
        if (sitting, roles) not in self._by_place:
            columns = [sitting.origin.places[role] for role in roles]
            found = defaultdict(list)
            for trial in sitting.trials:
                place = tuple(read_code(read_level(trial.cells[name])) for name in columns)
                found[place if "trial" in roles else (*place, trial.stimulus)].append(trial)
            self._by_place[sitting, roles] = dict(found)
        return self._by_place[sitting, roles]

    def _stimuli_of(self, sitting: Sitting) -> set[str]:
        if sitting not in self._stimuli:
            self._stimuli[sitting] = {trial.stimulus for trial in sitting.trials}
        return self._stimuli[sitting]

    def pairs(self, new: Sitting, old: Sitting, taken: set[Trial]) -> Iterator[Pair]:
        """Among equal trials, those that are not `taken` yet come first."""
        if self._stimuli_of(new).isdisjoint(self._stimuli_of(old)):
            return
        roles = shared_roles(new, old)
        news, olds = self.by_place(new, roles), self.by_place(old, roles)
        ignored = {*new.origin.score_columns, *old.origin.score_columns}
        for place in min(news, olds, key=len):
            if place in news and place in olds:
                untaken_first = sorted(news[place], key=lambda trial: trial in taken)
                yield from _paired(untaken_first, olds[place], ignored)


def shared_roles(new: Sitting, old: Sitting) -> Roles:
    return tuple(sorted(new.origin.places.keys() & old.origin.places.keys()))


def _paired(news: list[Trial], olds: list[Trial], ignored: set[str]) -> Iterator[Pair]:
    """Trials in one place, such as the repeats of a stimulus. A copy may be sorted otherwise, or lack some."""
    if len(news) == len(olds) == 1:
        yield Pair(news[0], olds[0], _difference(news[0], olds[0], ignored))
        return

    shared = sorted((news[0].cells.keys() & olds[0].cells.keys()) - ignored)

    def by_answer(trial: Trial) -> tuple[bool, float, list[str]]:
        cells = [read_code(trial.cells.get(name, "")) for name in shared]
        return bool(trial.correct), float(read_number(trial.rt) or 0), cells

    # In this order a trial's copy is near it, so the search can be short however many trials there are.
    waiting = sorted(olds, key=by_answer)
    unmatched = []
    for new in sorted(news, key=by_answer):
        middle = bisect_left(waiting, by_answer(new), key=by_answer)
        near = range(max(0, middle - _SEARCH_REACH), min(len(waiting), middle + _SEARCH_REACH))
        found = next((index for index in near if _difference(new, waiting[index], ignored) is None), None)
        if found is None:
            unmatched.append(new)
        else:
            yield Pair(new, waiting.pop(found), None)
    for new, old in zip(unmatched, waiting, strict=False):
        yield Pair(new, old, _difference(new, old, ignored))


def _difference(new: Trial, old: Trial, ignored: set[str]) -> str | None:
    if old.stored is None:
        for name, cell in new.cells.items():
            other = old.cells.get(name, cell)
            if cell != other and name not in ignored and not are_same(cell, other):
                return f"{name} is {cell[:40]!r} here and {other[:40]!r} there"
    if new.stimulus != old.stimulus:
        return "the stimulus is another"
    if new.wording and old.wording and new.wording != old.wording:
        return "what was typed differs"
    # The same typed answer gets another score when a person settles it, or when its names are corrected.
    is_rescored = new.was_typed and old.was_typed and (new.is_reviewed or old.wording is not None)
    if None not in (new.correct, old.correct) and new.correct != old.correct and not is_rescored:
        return f"the score is {new.correct:d} here and {old.correct:d} there"
    if not is_missing(new.rt) and not is_missing(old.rt) and not are_same(new.rt, old.rt):
        return f"the response time is {new.rt} here and {old.rt} there"
    return None


class _Earlier:
    """Finds an observer's sittings whose marks do not contradict given ones, without going through the others."""

    def __init__(self) -> None:
        self._by_names: dict[Roles, list[Sitting]] = defaultdict(list)
        self._indexes: dict[tuple[Roles, Roles], dict[tuple[str, ...], list[Sitting]]] = {}

    def add(self, sitting: Sitting) -> None:
        names = tuple(sitting.marks)
        self._by_names[names].append(sitting)
        for (indexed_names, shared), index in self._indexes.items():
            if indexed_names == names:
                index[_marks(sitting, shared)].append(sitting)

    def like(self, sitting: Sitting) -> Iterator[Sitting]:
        for names, sittings in self._by_names.items():
            shared = tuple(name for name in names if name in sitting.marks)
            if (names, shared) not in self._indexes:
                index = self._indexes[names, shared] = defaultdict(list)
                for earlier in sittings:
                    index[_marks(earlier, shared)].append(earlier)
            yield from self._indexes[names, shared].get(_marks(sitting, shared), ())


def _marks(sitting: Sitting, names: Roles) -> tuple[str, ...]:
    return tuple(sitting.marks[name] for name in names)


def check_repeat(repeat: str | None) -> None:
    if repeat not in (None, "session", "correction"):
        raise BadInput(f"--repeat must be session or correction, not {repeat!r}")


def merged(sittings: Iterable[Sitting], repeat: str | None, stored: Iterable[Sitting] = ()) -> Merger:
    """Reports all conflicts together."""
    merger = Merger(repeat, stored)
    problems = Problems()
    for sitting in sittings:
        with problems.collect(str(sitting.origin.path)):
            merger.add(sitting)
    problems.raise_any()
    return merger


class Merger:
    """`repeat` settles conflicts: the later version is another `session`, or a `correction` that replaces the first."""

    def __init__(self, repeat: str | None, stored: Iterable[Sitting] = ()) -> None:
        self._repeat = repeat
        self._versions = _Versions()
        self._earlier: dict[str, _Earlier] = defaultdict(_Earlier)
        self._by_session: dict[str, Sitting] = {}
        self.sittings: list[Sitting] = []  # with only their new trials
        self.seen_again: dict[Trial, None] = {}  # the earlier trials that a later file has too
        self.n_repeats = 0  # among the files, and not of stored answers
        self.n_later_sessions = 0
        self.corrections: dict[Trial, Sitting] = {}  # the trials that were replaced, and by whose version
        for sitting in stored:
            self._earlier[sitting.observer].add(sitting)

    def add(self, sitting: Sitting) -> None:
        sitting = self._without_own_repeats(sitting)
        self._refuse_second_owner(sitting)
        taken: set[Trial] = set()
        disagreeing = []
        candidates = self._earlier[sitting.observer].like(sitting)
        # Of two sessions with the same answers, a file is the copy of the one that has its name.
        for earlier in sorted(candidates, key=lambda earlier: earlier.origin.name_digest != sitting.origin.name_digest):
            if earlier.origin is sitting.origin:
                continue
            pairs = self._if_agreeing(sitting, earlier, taken)
            if pairs is None or (pairs and self._is_said_to_be_new(sitting, earlier, pairs)):
                disagreeing.append(earlier)
            else:
                self._take(pairs, taken, sitting)
        if disagreeing and len(taken) < len(sitting.trials):
            self._settle(sitting, disagreeing, taken)

        new = [trial for trial in sitting.trials if trial not in taken]
        if new:
            kept = Sitting(sitting.origin, sitting.observer, sitting.marks, new, sitting.is_unique)
            self.sittings.append(kept)
            self._earlier[sitting.observer].add(kept)

    def remarks(self) -> Iterator[str]:
        if self.n_repeats:
            yield f"Counted {counted(self.n_repeats, 'repeated row')} once, as the same trial is there twice."
        if self.n_later_sessions:
            yield f"Took {counted(self.n_later_sessions, 'sitting')} with repeated stimuli as another session."
        if self.corrections:
            paths = dict.fromkeys(str(sitting.origin.path) for sitting in self.corrections.values())
            yield f"Replaced {counted(len(self.corrections), 'earlier answer')} by the version in {', '.join(paths)}."

    def _without_own_repeats(self, sitting: Sitting) -> Sitting:
        """A host may get a row twice. In other files than a runner's, only a number and a time can show that."""
        places = sitting.origin.places
        if "trial" not in places:
            return sitting
        roles = tuple(sorted(places))
        repeats = set()
        for first, *later in self._versions.by_place(sitting, roles).values():
            for trial in later:
                difference = _difference(trial, first, set())
                if difference and sitting.origin.is_from_runner:
                    raise BadInput(
                        f"line {trial.line} has the same trial as line {first.line}, but {difference}; "
                        "delete the row that is wrong"
                    )
                if not difference and (sitting.origin.is_from_runner or not is_missing(trial.rt)):
                    repeats.add(trial)
        self._versions.forget(sitting, [roles])
        self.n_repeats += len(repeats)
        kept = [trial for trial in sitting.trials if trial not in repeats]
        return Sitting(sitting.origin, sitting.observer, sitting.marks, kept, sitting.is_unique)

    def _refuse_second_owner(self, sitting: Sitting) -> None:
        if not sitting.is_unique:
            return
        first = self._by_session.setdefault(sitting.marks["session"], sitting)
        if first.observer != sitting.observer:
            raise BadInput(
                f"has the same session as {first.origin.path}, but the participant is {sitting.observer!r} here and "
                f"{first.observer!r} there; remove the file that is out of date"
            )

    def _if_agreeing(self, sitting: Sitting, earlier: Sitting, taken: set[Trial]) -> list[Pair] | None:
        pairs = []
        for pair in self._versions.pairs(sitting, earlier, taken):
            if pair.difference:
                return None
            pairs.append(pair)
        return pairs

    def _is_said_to_be_new(self, sitting: Sitting, earlier: Sitting, pairs: list[Pair]) -> bool:
        """Two sessions can have the same scores. They cannot have the same file, or the same response times."""
        if self._repeat != "session" or sitting.is_unique:
            return False
        is_timed = any(not is_missing(pair.new.rt) and not is_missing(pair.old.rt) for pair in pairs)
        return not is_timed and sitting.origin.name_digest != earlier.origin.name_digest

    def _take(self, pairs: Iterable[Pair], taken: set[Trial], sitting: Sitting) -> None:
        for new, old, difference in pairs:
            if new in taken:
                continue
            taken.add(new)
            if old.stored is None or old in self.seen_again:
                self.n_repeats += 0 if difference else 1
            self.seen_again[old] = None
            if difference:
                self.corrections[old] = sitting
            _update(old, new, is_correction=difference is not None)

    def _settle(self, sitting: Sitting, disagreeing: list[Sitting], taken: set[Trial]) -> None:
        if self._repeat == "session" and not sitting.is_unique:
            self.n_later_sessions += 1
            return
        compared = ((earlier, list(self._versions.pairs(sitting, earlier, taken))) for earlier in disagreeing)
        open_ones = ((earlier, pairs) for earlier, pairs in compared if any(pair.new not in taken for pair in pairs))
        if self._repeat == "correction":
            for _, pairs in sorted(open_ones, key=lambda one: _share_that_differs(one[1])):
                # An image's answers stay with that image, so a stored answer cannot pass to another.
                self._take([pair for pair in pairs if not _changes_image(pair)], taken, sitting)
        elif first := next(open_ones, None):
            raise BadInput(_conflict(sitting, *first))


def _changes_image(pair: Pair) -> bool:
    return pair.old.stored is not None and pair.old.stimulus != pair.new.stimulus


def _share_that_differs(pairs: list[Pair]) -> float:
    return sum(pair.difference is not None for pair in pairs) / len(pairs)


def _update(old: Trial, new: Trial, is_correction: bool) -> None:
    """A copy may add columns, or a score. A doubt takes no score away, and a rule does not overrule a person."""
    is_scored_by_hand = old.correct is not None and not old.was_typed
    if is_correction or (new.correct is not None and not is_scored_by_hand):
        old.correct = new.correct
        old.is_unanswered = new.is_unanswered
        old.was_typed = new.was_typed
    if is_correction or old.was_typed:
        old.typed = new.typed if is_correction or new.typed is not None else old.typed
        old.names = new.names or old.names
    if is_correction:
        old.stimulus = new.stimulus
        old.id = new.id
        old.wording = new.wording
        old.rt = new.rt
        if old.stored is None:
            old.cells.update(new.cells)
    elif old.stored is None:
        old.cells.update({name: cell for name, cell in new.cells.items() if name not in old.cells})


def _conflict(sitting: Sitting, earlier: Sitting, pairs: list[Pair]) -> str:
    differing = [pair for pair in pairs if pair.difference]
    new, old, difference = differing[0]
    there = f"line {old.line} of {earlier.origin.path}" if earlier.origin.path else "an answer that is stored"
    ways_out = [
        "remove the file that is out of date" if earlier.origin.path else "give --repeat correction to replace it"
    ]
    if not sitting.is_unique:
        ways_out.append("give --repeat session if this is another session")
    return (
        f"line {new.line} has the same trial of {sitting.observer!r} as {there}, but {difference} "
        f"(they differ in {len(differing):,} of {counted(len(pairs), 'shared trial')}); {', or '.join(ways_out)}"
    )
