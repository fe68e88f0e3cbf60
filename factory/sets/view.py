"""A picked set, under the names of a catalog."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from factory.errors import Damaged
from factory.sets.reading import read_set
from factory.store.database import Database, identifier
from factory.store.local import LocalStore
from factory.store.schema import FAILURES, JOURNAL, SCREEN_SCORES

_TYPES = JOURNAL.columns | SCREEN_SCORES | {"recognized_fraction": "DOUBLE", "n_responses": "INTEGER"}


@dataclass(frozen=True)
class SetView:
    folder: Path

    def read[Returned](self, work: Callable[[Database], Returned]) -> Returned:
        _, rows = read_set(self.folder)
        types = _TYPES | {name: "VARCHAR" for name in rows[0] if name.startswith("label_")}

        def typed(name: str) -> str:
            text = f"nullif({identifier(name)}, '')"
            number = f"replace({text}, ',', '.')" if types[name] == "DOUBLE" else text  # as a spreadsheet may save it
            return f"try_cast({number} AS {types[name]}) AS {identifier(name)}"

        with Database(LocalStore(self.folder)) as database:
            database.create("cells", dict.fromkeys(types, "VARCHAR"), rows)
            database.execute(f"CREATE TABLE stimuli AS SELECT {', '.join(map(typed, types))} FROM cells")
            database.create("failures", FAILURES.columns, [])
            return work(database)

    def png(self, key: str, sha256: str | None = None) -> bytes:
        """The hash is the master's, and so says nothing of this file."""
        try:
            return (self.folder / key).read_bytes()
        except OSError:
            raise Damaged(key, "missing") from None
