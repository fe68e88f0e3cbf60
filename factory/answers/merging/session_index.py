"""Finds the earlier sessions of which a new one could be another version."""

from collections import defaultdict
from collections.abc import Iterator

from factory.answers.records import Session

Names = tuple[str, ...]  # of identifiers, such as ("session", "day")
Values = tuple[str, ...]


class SessionIndex:
    """Holds one observer's sessions. A lab may run thousands under one code, so a search must not visit them all.

    Files differ in which identifiers they have, and two sessions are compared on those that both have. So the sessions
    are grouped by the identifiers that they have, and each group gets an index for every subset that is asked for.
    """

    def __init__(self) -> None:
        self._groups: dict[Names, list[Session]] = defaultdict(list)
        self._indexes: dict[Names, dict[Names, dict[Values, list[Session]]]] = defaultdict(dict)  # by group and subset

    def add(self, session: Session) -> None:
        names = tuple(session.identifiers)
        self._groups[names].append(session)
        for subset, index in self._indexes[names].items():
            index[_values(session, subset)].append(session)

    def compatible_with(self, session: Session) -> Iterator[Session]:
        """Yields the sessions whose code, day and time do not contradict this one's."""
        for names in self._groups:
            shared = tuple(name for name in names if name in session.identifiers)
            yield from self._index(names, shared).get(_values(session, shared), [])

    def _index(self, names: Names, subset: Names) -> dict[Values, list[Session]]:
        if subset not in self._indexes[names]:
            index = defaultdict(list)
            for session in self._groups[names]:
                index[_values(session, subset)].append(session)
            self._indexes[names][subset] = index
        return self._indexes[names][subset]


def _values(session: Session, names: Names) -> Values:
    return tuple(session.identifiers[name] for name in names)
