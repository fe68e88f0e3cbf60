"""Tells a participant's second session from a copy of the first, so that each answer counts exactly once.

A sitting is one participant's one pass over some stimuli. The nth answer of a participant to a stimulus is stored
under a hash of those three things, and a corrected copy takes the places of the sitting that it repeats.
"""

import hashlib
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, takewhile

from factory.errors import BadInput
from factory.experiment.responses import Answer
from factory.store.database import Row

Pair = tuple[Row, Row]  # an incoming answer, and a stored one of the same participant to the same stimulus


@dataclass
class Placed:
    new: list[Row] = field(default_factory=list)
    rescored: list[Row] = field(default_factory=list)  # they replace stored rows, of scores or of doubts
    known: int = 0  # scores that were there already
    corrected: int = 0  # stored scores that were replaced by another score
    reopened: int = 0  # stored scores that were replaced by a doubt
    later_sessions: int = 0  # sittings of participants who had answered the same stimuli in another file

    def add(self, other: Placed) -> None:
        self.new += other.new
        self.rescored += other.rescored
        self.known += other.known
        self.corrected += other.corrected
        self.reopened += other.reopened
        self.later_sessions += other.later_sessions

    def add_repeated(self, row: Row, old: Row) -> None:
        """Takes an answer that is stored already, as `old`."""
        was_scored = old["recognized"] is not None
        if not _differs(row, old) and row["recognized"] == old["recognized"]:
            if was_scored:
                self.known += 1
            return
        self.rescored.append(row)
        if was_scored and row["recognized"] is None:
            self.reopened += 1
        elif was_scored:
            self.corrected += 1


def _hash(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:24]


def has_answered(participant: str, stimulus_id: str, stored: Mapping[str, Row]) -> bool:
    return _hash(participant, stimulus_id, 1) in stored


def place(answers: Sequence[Answer], file_name: str, stored: Mapping[str, Row], repeat: str | None) -> Placed:
    """`stored` is by `response`. `repeat` may be `session` or `correction`, and then overrules the evidence."""
    placed = Placed()
    used: set[str] = set()  # the responses that this file's earlier answers have taken
    for sitting in _sittings(answers):
        sitting_hash = _hash(file_name, sitting[0], len(stored))
        rows = [_row(answer, file_name, sitting_hash) for answer in sitting]
        earlier = _earlier_sittings(rows, stored, used)
        copied = _copied(earlier, repeat)
        if earlier and not copied:
            placed.later_sessions += 1

        repeated: dict[str, Row] = {}  # by id, the stored answer in the most similar sitting
        for pairs in sorted(copied, key=lambda pairs: (_changed(pairs) / len(pairs), -len(pairs))):
            for row, old in pairs:
                repeated.setdefault(row["id"], old)
        for row in rows:
            if row["id"] in repeated:
                old = repeated[row["id"]]
                row |= {"response": old["response"], "sitting": old["sitting"]}
                placed.add_repeated(row, old)
            else:
                row["response"] = next(one for one in _responses(row) if one not in stored and one not in used)
                placed.new.append(row)
            used.add(row["response"])
    return placed


def _sittings(answers: Sequence[Answer]) -> list[list[Answer]]:
    """Where a participant answers a stimulus again in one session, that belongs to a second pass."""
    sittings = defaultdict(list)
    times_seen = Counter[tuple[object, ...]]()
    for answer in answers:
        session = answer.participant, answer.session, answer.date
        times_seen[*session, answer.id] += 1
        sittings[*session, times_seen[*session, answer.id]].append(answer)
    return list(sittings.values())


def _responses(row: Row) -> Iterator[str]:
    """The keys of this participant's first, second and later answers to this stimulus."""
    return (_hash(row["participant"], row["id"], n) for n in count(1))


def _earlier_sittings(rows: Sequence[Row], stored: Mapping[str, Row], used: set[str]) -> list[list[Pair]]:
    """Each stored sitting in which the participant answered any of these stimuli."""
    earlier: dict[object, list[Pair]] = defaultdict(list)
    for row in rows:
        taken = takewhile(lambda response: response in stored or response in used, _responses(row))
        for n, response in enumerate(taken):
            if response not in used:
                sitting = stored[response]["sitting"] or n  # format 1 recorded none
                earlier[sitting].append((row, stored[response]))
    return list(earlier.values())


def _row(answer: Answer, file_name: str, sitting: str) -> Row:
    was_typed = answer.typed is not None
    return answer._asdict() | {
        "session": answer.session and _hash(answer.session),
        "date": answer.date and _hash(answer.date),
        "file": _hash(file_name),
        "observer": _hash(answer.participant),
        "sitting": sitting,
        "was_typed": was_typed,
        "wording": _hash(answer.participant, answer.typed) if was_typed else None,
    }


def _differs(row: Row, old: Row) -> bool:
    """Whether the two look like different answers. A doubt has no score, so what was typed stands in for it."""
    if row["recognized"] is not None and old["recognized"] is not None:
        return row["recognized"] != old["recognized"]
    return bool(row["wording"] and old["wording"]) and row["wording"] != old["wording"]


def _changed(pairs: Sequence[Pair]) -> int:
    return sum(_differs(row, old) for row, old in pairs)


def _same_but_for_rounding(digits: str, others: str) -> bool:
    return abs(float(f"0.{digits}") - float(f"0.{others}")) <= 0.51 * 10 ** -min(len(digits), len(others), 6)


def _agree(pairs: Sequence[Pair], column: str) -> bool | None:
    """Whether most do. None if one side lacks the column."""
    same = _same_but_for_rounding if column == "timing" else operator.eq
    both = [same(row[column], old[column]) for row, old in pairs if None not in (row[column], old[column])]
    return 2 * sum(both) > len(both) if both else None


def _is_copy(pairs: Sequence[Pair], repeat: str | None) -> bool | None:
    """None where it cannot be told. Scoring changes no session, date, trial number or response time."""
    marks = {column: _agree(pairs, column) for column in ("session", "date", "timing", "trial")}
    same_file = bool(_agree(pairs, "file"))
    if False in marks.values():
        return False
    if repeat == "session":
        return same_file and not _changed(pairs)  # the same command once more
    if repeat or marks["session"] or marks["date"] or marks["timing"] or not _changed(pairs):
        return True
    lines, changed = [old["line"] or 0 for _, old in pairs], _changed(pairs)
    same_order, few_changed = lines == sorted(lines), changed <= max(1, len(pairs) / 4)
    if same_file + same_order + few_changed >= 2:
        return True
    return False if 2 * changed >= len(pairs) or not (same_order or few_changed) else None


def _copied(earlier: list[list[Pair]], repeat: str | None) -> list[list[Pair]]:
    verdicts = [_is_copy(pairs, repeat) for pairs in earlier]
    if None in verdicts and not any(verdicts):
        pairs = earlier[verdicts.index(None)]
        raise BadInput(
            f"line {pairs[0][0]['line']}: {pairs[0][0]['participant']} has answered {len(pairs):,} of these before, "
            f"with {_changed(pairs):,} other scores, and no session, date or response time tells whether this is "
            "another session or a corrected copy; give --repeat session or --repeat correction"
        )
    return list(compress(earlier, verdicts)) or (earlier if repeat == "correction" else [])
