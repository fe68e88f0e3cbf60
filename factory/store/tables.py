"""The tables `stimuli` and `failures`, joined from an output's logs."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from factory.store import logs, published, recovery
from factory.store.base import Store, StoredFile
from factory.store.database import Database, identifier, literal
from factory.store.schema import ANSWER_COUNTS, CATALOG, FAILURES, JOURNAL, NOTES, RETRACTIONS, SCREEN_SCORES, Log

BEHIND_CATALOG = JOURNAL.folder, "notes"  # the folders that the catalog is written from
# Answers belong to an image's bytes, whatever its id. A doubt is more often right than other answers are, so the
# share among the rest would be too low, and it stays unknown until every doubt is settled.
_TALLIES = """
    SELECT image_sha256, count(recognized) AS n_responses, count(*) - count(recognized) AS n_unsettled,
           if(n_unsettled = 0, avg(recognized::INTEGER), NULL) AS recognized_fraction
    FROM responses_log GROUP BY image_sha256"""


class Loaded(NamedTuple):
    entries: list[StoredFile]
    is_published: bool
    lost: list[Log]  # those with rows that only the catalog or `removed/` still holds


def read[Returned](
    store: Store, work: Callable[[Database], Returned], checked: bool = False, hidden: Collection[str] = ()
) -> Returned:
    """Calls `work` with what `load` defines."""

    def loaded(database: Database) -> Returned:
        load(database)
        return work(database)

    return logs.reading(store, loaded, checked, hidden)


def load(database: Database) -> Loaded:
    """Defines the views of the journal and the notes; `made`, the rows that stand; and `labels` and `names`."""
    catalog = None if CATALOG in database.hidden else published.find(database.store)
    entries = logs.listing(database.store, BEHIND_CATALOG, database.hidden)
    for log in JOURNAL, *NOTES:
        logs.define(database, log, logs.of_log(log, entries))
    is_published, lost = bool(catalog and catalog.is_from(entries)), []
    if catalog and not is_published:
        lost = recovery.find_lost(database, catalog, [log for log in NOTES if not logs.of_log(log, entries)])
    if not is_published and not logs.of_log(RETRACTIONS, entries):
        lost += recovery.find_lost_removals(database)
    standing = "ANTI JOIN retractions_log r ON r.id = j.id AND r.generation >= j.generation"
    database.execute(f"""
        CREATE VIEW made AS FROM journal_log j {standing * database.has_rows("FROM retractions_log")};
        CREATE VIEW labels AS
        SELECT source, source_sha256, max(edit) AS edit, {_patched("labels")} AS labels, {_patched("tables")} AS tables
        FROM labels_log GROUP BY source, source_sha256""")
    _define_names(database)
    return Loaded(entries, is_published, lost)


def _patched(column: str) -> str:
    """SQL that applies one source's JSON merge patches in the order of their edits."""
    patches = f"list(coalesce(labels_log.{column}, '{{}}') ORDER BY edit, labels_log.labels)"
    return f"list_reduce({patches}, lambda a, b: json_merge_patch(a, b)::VARCHAR, '{{}}')"


def _define_names(database: Database) -> None:
    """Two runs that start together can give one name to two settings. The first to finish a stimulus keeps it."""
    database.execute("CREATE TABLE names AS SELECT model, revision, params, variant FROM variants_log")
    rivals = """a.variant = b.variant AND (a.model != b.model OR (a.revision = b.revision AND a.params != b.params))"""
    if database.has_rows(f"FROM names a JOIN names b ON {rivals}"):
        database.execute(f"""
            CREATE TABLE holders AS SELECT model, revision, params, n.variant, min(finished_at) AS since
            FROM made JOIN names n USING (model, revision, params) GROUP BY ALL;
            UPDATE names SET variant = variant || '~' || md5(model || params)[:6] WHERE (model, revision, params) IN (
                SELECT (a.model, a.revision, a.params) FROM holders a
                SEMI JOIN holders b ON {rivals} AND (b.since, b.model, b.params) < (a.since, a.model, a.params))""")


def define_stimuli(database: Database, made: str = "made", labels: str = "labels", names: str = "names") -> None:
    """Defines `stimuli`. A join with nothing to add is left out, as it would read the keys of every row."""
    columns = ["m.* REPLACE (coalesce(v.variant, m.variant) AS variant)"]
    joins = [f"{names} v USING (model, revision, params)"]
    keys = f"SELECT list(DISTINCT key ORDER BY key) FROM (SELECT unnest(json_keys(labels)) key FROM {labels})"
    if pointers := {f"label_{k}": "/" + k.replace("~", "~0").replace("/", "~1") for k in database.value(keys) or ()}:
        # One call parses each source's labels once, however many there are.
        values = f"json_extract_string(labels, [{', '.join(map(literal, pointers.values()))}])"
        spread = ", ".join(f"cells[{place}] AS {identifier(name)}" for place, name in enumerate(pointers, 1))
        database.execute(f"""CREATE TABLE label_columns AS SELECT source, source_sha256, {spread}
                             FROM (SELECT source, source_sha256, {values} AS cells FROM {labels})""")
        columns += [f"l.{identifier(name)}" for name in pointers]
        joins.append("label_columns l USING (source, source_sha256)")
    if database.has_rows("FROM classified_log"):
        columns += [f"c.{name}" for name in SCREEN_SCORES]
        joins.append("(SELECT DISTINCT ON (image_sha256) * FROM classified_log ORDER BY recorded_at DESC, id) c "
                     "USING (image_sha256)")  # fmt: skip
    else:
        columns += [f"NULL::{kind} {name}" for name, kind in SCREEN_SCORES.items()]
    if database.has_rows("FROM responses_log"):
        columns += ["r.recognized_fraction", *(f"coalesce(r.{name}, 0)::INTEGER {name}" for name in ANSWER_COUNTS)]
        joins.append(f"({_TALLIES}) r USING (image_sha256)")
    else:
        columns += ["NULL::DOUBLE recognized_fraction", *(f"0::INTEGER {name}" for name in ANSWER_COUNTS)]
    database.execute(
        f"CREATE VIEW stimuli AS SELECT {', '.join(columns)} FROM {' LEFT JOIN '.join([f'{made} m', *joins])}"
    )


def load_failures(database: Database) -> None:
    """Defines `unmade`: the latest failure of each stimulus that has not been made since."""
    logs.load(database, FAILURES)
    since = "ANTI JOIN made USING (id)" * database.has_rows("FROM failures_log")
    database.execute(f"CREATE VIEW unmade AS FROM failures_log {since} WHERE error IS NOT NULL")
