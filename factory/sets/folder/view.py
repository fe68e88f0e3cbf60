"""Lets the report and the statistics query a picked set as they query an output."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from factory.errors import Damaged
from factory.sets.folder.reading import read_set
from factory.store.schema import FAILURES, JOURNAL, SCREEN_SCORES
from factory.store.sql.database import Database, identifier
from factory.store.storage.local import LocalStore

_COLUMN_TYPES = JOURNAL.columns | SCREEN_SCORES | {"recognized_fraction": "DOUBLE", "n_responses": "INTEGER"}


@dataclass(frozen=True)
class SetView:
    """Has the methods `read` and `png` of a `CatalogView`."""

    folder: Path

    def read[Returned](self, work: Callable[[Database], Returned]) -> Returned:
        """Calls `work` on a database with the set's rows as `stimuli`, and with an empty table `failures`."""
        rows = read_set(self.folder).rows
        labels = {name: "VARCHAR" for name in rows[0] if name.startswith("label_")}
        types = _COLUMN_TYPES | labels
        typed_columns = ", ".join(_cast_from_text(name, sql_type) for name, sql_type in types.items())

        with Database(LocalStore(self.folder)) as database:
            database.create("as_text", dict.fromkeys(types, "VARCHAR"), rows)
            database.execute(f"CREATE TABLE stimuli AS SELECT {typed_columns} FROM as_text")
            database.create("failures", FAILURES.columns, [])
            return work(database)

    def png(self, key: str, sha256: str | None = None) -> bytes:
        """Reads one of the set's files. `sha256` is ignored, as it is the hash of the master and not of this file."""
        try:
            return (self.folder / key).read_bytes()
        except OSError:
            raise Damaged(key, "missing") from None


def _cast_from_text(column: str, sql_type: str) -> str:
    text = f"nullif({identifier(column)}, '')"
    if sql_type == "DOUBLE":
        text = f"replace({text}, ',', '.')"  # a spreadsheet may have saved it with a decimal comma
    return f"try_cast({text} AS {sql_type}) AS {identifier(column)}"
