"""Tells a participant's second session from a copy of the first, so that each answer counts exactly once.

A sitting is one participant's one pass over some stimuli. The nth answer of a participant to a stimulus is stored
under a hash of those three things, and a corrected copy takes the places of the sitting that it repeats.
"""

import hashlib
import operator
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, count, takewhile
from typing import NamedTuple

from factory.errors import BadInput
from factory.experiment.responses import Answer
from factory.store.database import Row

Pair = tuple[Row, Row]  # an incoming answer, and a stored one of the same participant to the same stimulus


class Placed(NamedTuple):
    new: list[Row]
    rescored: list[Row]
    known: int
    later_sessions: int  # sittings of participants who had answered the same stimuli in another file


def _hash(*parts: object) -> str:
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:24]


def place(answers: Sequence[Answer], file_name: str, stored: Mapping[str, Row], repeat: str | None) -> Placed:
    """`stored` is by `response`. `repeat` may be `session` or `correction`, and then overrules the evidence."""
    sittings, seen = defaultdict(list), Counter[tuple[object, ...]]()
    for answer in answers:
        key = answer.participant, answer.session, answer.date
        seen[*key, answer.id] += 1
        sittings[*key, seen[*key, answer.id]].append(answer)

    new, rescored, known, later, used = [], [], 0, 0, set[str]()
    for (participant, *_), some in sittings.items():
        rows = [_row(answer, file_name, _hash(file_name, some[0], len(stored))) for answer in some]
        earlier: dict[object, list[Pair]] = defaultdict(list)
        for row in rows:
            places = (_hash(participant, row["id"], n) for n in count(1))
            for n, response in enumerate(takewhile(lambda place: place in stored or place in used, places)):
                if response not in used:
                    earlier[stored[response]["sitting"] or n].append((row, stored[response]))
        copied = _copied(list(earlier.values()), repeat)
        later += bool(earlier and not copied)
        repeated: dict[str, Row] = {}
        for pairs in sorted(copied, key=lambda pairs: (_changed(pairs) / len(pairs), -len(pairs))):
            repeated = {row["id"]: old for row, old in pairs} | repeated
        for row in rows:
            if old := repeated.get(row["id"]):
                row |= {"response": old["response"], "sitting": old["sitting"]}
                known += row["recognized"] == old["recognized"]
                rescored += [row] * (row["recognized"] != old["recognized"])
            else:
                places = (_hash(participant, row["id"], n) for n in count(1))
                row["response"] = next(place for place in places if place not in stored and place not in used)
                new.append(row)
            used.add(row["response"])
    return Placed(new, rescored, known, later)


def _row(answer: Answer, file_name: str, sitting: str) -> Row:
    marks = {name: value and _hash(value) for name, value in (("session", answer.session), ("date", answer.date))}
    hashes = {"file": _hash(file_name), "observer": _hash(answer.participant)}
    return answer._asdict() | marks | hashes | {"sitting": sitting, "was_typed": answer.typed is not None}


def _changed(pairs: Sequence[Pair]) -> int:
    return sum(row["recognized"] != old["recognized"] for row, old in pairs)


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
