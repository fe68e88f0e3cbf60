"""The tables `stimuli` and `failures`, joined from an output's logs, and their publication as one Parquet file."""

import hashlib
import json
import random
import time
from collections.abc import Callable
from contextlib import suppress

from factory.errors import BadInput
from factory.store import logs
from factory.store.base import Entry, Result, Store, in_threads
from factory.store.database import Database, Row, identifier, literal
from factory.store.schema import CATALOG, FAILURES, FORMAT, JOURNAL, LOGS, MARKER, NOTES, Log


def is_output(store: Store) -> bool:
    """Whether anything was ever run here. An output of a later format is refused."""
    try:
        marker = json.loads(store.get(MARKER))
    except FileNotFoundError:
        return False
    except (json.JSONDecodeError, UnicodeDecodeError):
        raise BadInput(f"{store.location}/{MARKER} is damaged; delete it and run again") from None
    if "format" not in marker:
        raise BadInput(f"{store.location} holds a {marker.get('kind')}, not the output of a run; name another location")
    if marker["format"] > FORMAT:
        raise BadInput(
            f"{store.location} has format {marker['format']}, from a later release; upgrade stimulus-factory"
        )
    return True


def initialize(store: Store) -> None:
    if not is_output(store):
        store.put(MARKER, json.dumps({"kind": "output", "format": FORMAT}).encode())


def _view(log: Log) -> str:
    return log.folder.rpartition("/")[2] + "_log"


def _listing(store: Store) -> list[Entry]:
    return sorted(entry for some in in_threads(lambda f: logs.files(store, f), ["journal", "notes"]) for entry in some)


def load(database: Database, log: Log) -> str:
    """Defines a view of one log, and returns its name."""
    logs.define(database, _view(log), log, logs.files(database.store, log.folder))
    return _view(log)


def load_stimuli(database: Database) -> list[Entry]:
    """Defines a view `<name>_log` for the journal and each kind of note, and `made`: the rows that stand."""
    entries = _listing(database.store)
    for log in JOURNAL, *NOTES:
        logs.define(database, _view(log), log, [entry for entry in entries if entry.key.startswith(f"{log.folder}/")])
    standing = "ANTI JOIN retractions_log r ON r.id = j.id AND r.generation >= j.generation"
    database.execute(
        f"CREATE VIEW made AS FROM journal_log j {standing if _has_rows(database, 'retractions_log') else ''}"
    )
    return entries


def _has_rows(database: Database, view: str) -> bool:
    return database.value(f"SELECT EXISTS (FROM {view})")


def define_stimuli(
    database: Database, made: str = "made", labels: str = "labels_log", names: str = "variants_log"
) -> None:
    """Defines `stimuli`. A join with nothing to add is left out, as it would read the keys of every row."""
    keys = database.value(
        f"SELECT list(DISTINCT key ORDER BY key) FROM (SELECT unnest(json_keys(labels)) key FROM {labels})"
    )
    columns, joins = ["m.* REPLACE (coalesce(v.variant, m.variant) AS variant)"], [f"{names} v USING (model, params)"]
    if keys:
        pointers = {f"label_{key}": "/" + key.replace("~", "~0").replace("/", "~1") for key in keys}
        spread = ", ".join(f"labels ->> {literal(pointer)} AS {identifier(name)}" for name, pointer in pointers.items())
        database.execute(f"CREATE TABLE label_columns AS SELECT source, source_sha256, {spread} FROM {labels}")
        columns += [f"l.{identifier(name)}" for name in pointers]
        joins.append("label_columns l USING (source, source_sha256)")
    if _has_rows(database, "classified_log"):
        columns += ["c.classifier", "c.classifier_rank", "c.classifier_probability"]
        joins.append("classified_log c USING (id, generation, image_sha256)")
    else:
        columns += ["NULL::VARCHAR classifier", "NULL::INTEGER classifier_rank", "NULL::DOUBLE classifier_probability"]
    if _has_rows(database, "responses_log"):
        columns += ["r.recognized_fraction", "coalesce(r.n, 0)::INTEGER n_responses"]
        joins.append("""(SELECT id, generation, image_sha256, avg(recognized::INTEGER) recognized_fraction, count(*) n
                         FROM responses_log GROUP BY ALL) r USING (id, generation, image_sha256)""")
    else:
        columns += ["NULL::DOUBLE recognized_fraction", "0::INTEGER n_responses"]
    database.execute(
        f"CREATE VIEW stimuli AS SELECT {', '.join(columns)} FROM {' LEFT JOIN '.join([f'{made} m', *joins])}"
    )


def load_failures(database: Database) -> None:
    """Defines `unmade`: the latest failure of each stimulus that has not been made since."""
    view = load(database, FAILURES)
    database.execute(
        f"CREATE VIEW unmade AS FROM {view} {'ANTI JOIN made USING (id)' if _has_rows(database, view) else ''}"
    )


def read(store: Store, work: Callable[[Database], Result]) -> Result:
    """Calls `work` with `made` and the notes defined."""

    def loaded(database: Database) -> Result:
        load_stimuli(database)
        return work(database)

    return logs.reading(store, loaded)


def rows_of(store: Store, log: Log) -> list[Row]:
    return logs.reading(store, lambda database: database.rows(f"FROM {load(database, log)}"))


def _digest(entries: list[Entry]) -> str:
    return hashlib.sha256(" ".join(entry.key for entry in entries).encode()).hexdigest()


def _is_current(store: Store) -> bool:
    """Whether the catalog that is there now was written from the files that are there now."""
    with suppress(FileNotFoundError):
        size = store.entry(CATALOG).size
        footer = store.get_range(CATALOG, max(0, size - 1024), size) if size else b""
        return _digest(_listing(store)).encode() in footer
    return False


def _write(database: Database) -> None:
    entries = load_stimuli(database)
    define_stimuli(database)
    metadata = {"stimulus_factory_format": FORMAT, "stimulus_factory_logs": _digest(entries)}
    database.store.put_file(CATALOG, logs.export(database, "FROM stimuli", metadata))


def merge(store: Store) -> None:
    for log in LOGS:
        if sum(1 for _ in store.entries(log.folder)) > 1:
            logs.merge(store, log)


def publish(store: Store, seconds: float = 60) -> None:
    """Brings the catalog up to date, and checks afterwards that it has not overwritten a newer one.

    While others keep committing it gives up after `seconds`, as they will publish in their turn.
    """
    deadline = time.monotonic() + seconds
    merge(store)
    while not _is_current(store):
        logs.reading(store, _write)
        if time.monotonic() >= deadline or _is_current(store):
            return
        time.sleep(random.uniform(0, 0.3))
