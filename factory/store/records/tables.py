"""Joins an output's logs into the tables that commands query.

`load`, and therefore `read`, defines these:

    journal_log, labels_log, …   the winning rows of the journal and of each of the notes
    made                         the journal's rows that have not been retracted
    labels                       each source's current labels, as JSON
    names                        each variant's current name

On top of them, `define_stimuli` defines `stimuli`, which is the catalog, and `load_failures` defines `unmade`.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from factory.store.records import logs, published, recovery
from factory.store.records.recovery import Losses
from factory.store.schema import CATALOG, FAILURES, JOURNAL, NOTES, RETRACTIONS, SCREEN_SCORES
from factory.store.sql.database import Database, identifier, literal
from factory.store.storage.base import Store, StoredFile


class Loaded(NamedTuple):
    log_files: list[StoredFile]  # the files that were read
    is_published: bool  # whether the catalog was written from just these files
    losses: Losses


class _Join(NamedTuple):
    """Some columns of `stimuli`, and the table that is joined for them, if any is needed."""

    columns: list[str]
    table: str | None = None


def read[Returned](
    store: Store, work: Callable[[Database], Returned], *, checked: bool = False, hidden: Collection[str] = ()
) -> Returned:
    """Calls `work` with a database in which `load` has defined its tables. `Database` explains the options."""

    def load_and_work(database: Database) -> Returned:
        load(database)
        return work(database)

    return logs.read_with_retries(store, load_and_work, checked=checked, hidden=hidden)


def files_behind_catalog(database: Database) -> list[StoredFile]:
    """Lists the files of the journal and the notes."""
    return logs.list_files(database.store, [JOURNAL.folder, "notes"], database.hidden)


def load(database: Database) -> Loaded:
    # The catalog is found before the logs are listed. Otherwise it could be newer, and its new rows would seem lost.
    catalog = None if CATALOG in database.hidden else published.find(database)
    log_files = files_behind_catalog(database)
    for log in JOURNAL, *NOTES:
        logs.define_view(database, log, logs.files_of(log, log_files))

    is_published = catalog is not None and catalog.was_written_from(log_files)
    losses = Losses()
    if not is_published:
        empty_notes = [log for log in NOTES if not logs.files_of(log, log_files)]
        if catalog:
            losses = recovery.recover_from_catalog(database, catalog, empty_notes)
        if RETRACTIONS in empty_notes and recovery.recover_removals(database):
            losses.recovered.append(RETRACTIONS)

    _define_made(database)
    _define_labels(database)
    _define_names(database)
    return Loaded(log_files, is_published, losses)


# Even a join with an empty table reads the keys of every row. So each join below is made only if it has rows to add.


def _define_made(database: Database) -> None:
    query = "FROM journal_log AS j"
    if database.has_rows("FROM retractions_log"):
        query += " ANTI JOIN retractions_log AS r ON r.id = j.id AND r.generation >= j.generation"
    database.execute(f"CREATE VIEW made AS {query}")


def _define_labels(database: Database) -> None:
    def all_patches_applied(column: str) -> str:
        patches = f"list(coalesce(labels_log.{column}, '{{}}') ORDER BY edit, labels_log.labels)"
        return f"list_reduce({patches}, lambda so_far, patch: json_merge_patch(so_far, patch)::VARCHAR, '{{}}')"

    database.execute(f"""
        CREATE VIEW labels AS
        SELECT source, source_sha256, max(edit) AS edit,
               {all_patches_applied("labels")} AS labels,
               {all_patches_applied("tables")} AS tables
        FROM labels_log GROUP BY source, source_sha256""")


def _define_names(database: Database) -> None:
    """Defines `names`, in which no name stands for two settings.

    Two runs that start together can give one name to two settings. The setting that first finished a stimulus keeps
    the name, and the other gets `~` and a hash after it.
    """
    database.execute("CREATE TABLE names AS SELECT model, revision, params, variant FROM variants_log")
    # Two revisions of one model may share a name.
    clash = "a.variant = b.variant AND (a.model != b.model OR (a.revision = b.revision AND a.params != b.params))"
    if not database.has_rows(f"FROM names AS a JOIN names AS b ON {clash}"):
        return
    database.execute("""
        CREATE TABLE first_uses AS
        SELECT model, revision, params, names.variant, min(finished_at) AS used_at
        FROM made JOIN names USING (model, revision, params) GROUP BY ALL""")
    database.execute(f"""
        UPDATE names SET variant = variant || '~' || md5(model || params)[:6]
        WHERE (model, revision, params) IN (
            SELECT (a.model, a.revision, a.params) FROM first_uses AS a
            SEMI JOIN first_uses AS b
            ON {clash} AND (b.used_at, b.model, b.params) < (a.used_at, a.model, a.params))""")


def define_stimuli(database: Database, made: str = "made", labels: str = "labels", names: str = "names") -> None:
    """Defines `stimuli`: the rows of `made`, with their current names, labels, pre-screen and answers.

    The arguments name other tables to use in place of those three, such as a manifest's.
    """
    columns = ["m.* REPLACE (coalesce(n.variant, m.variant) AS variant)"]
    tables = [f"{made} AS m", f"{names} AS n USING (model, revision, params)"]
    for join in _join_labels(database, labels), _join_screen_scores(database), _join_answers(database):
        columns += join.columns
        if join.table:
            tables.append(join.table)
    database.execute(f"CREATE VIEW stimuli AS SELECT {', '.join(columns)} FROM {' LEFT JOIN '.join(tables)}")


def _join_labels(database: Database, labels: str) -> _Join:
    """Defines `label_columns`, with a column `label_…` for each label, unless there are no labels."""
    label_names = database.values(f"SELECT DISTINCT unnest(json_keys(labels)) AS name FROM {labels} ORDER BY name")
    if not label_names:
        return _Join([])
    pointers = [literal(_json_pointer(name)) for name in label_names]
    columns = [identifier(f"label_{name}") for name in label_names]
    cells = [f"cells[{number}] AS {column}" for number, column in enumerate(columns, start=1)]
    # With a list of pointers, each source's JSON is parsed once, however many labels it has.
    database.execute(f"""
        CREATE TABLE label_columns AS
        SELECT source, source_sha256, {", ".join(cells)}
        FROM (SELECT source, source_sha256, json_extract_string(labels, [{", ".join(pointers)}]) AS cells
              FROM {labels})""")
    return _Join([f"label_columns.{column}" for column in columns], "label_columns USING (source, source_sha256)")


def _json_pointer(name: str) -> str:
    """Returns the pointer to a member of a JSON object, escaped as in RFC 6901."""
    return "/" + name.replace("~", "~0").replace("/", "~1")


def _join_screen_scores(database: Database) -> _Join:
    if not database.has_rows("FROM classified_log"):
        return _Join([f"NULL::{sql_type} AS {name}" for name, sql_type in SCREEN_SCORES.items()])
    latest = "SELECT DISTINCT ON (image_sha256) * FROM classified_log ORDER BY recorded_at DESC, id"
    return _Join([f"scores.{name}" for name in SCREEN_SCORES], f"({latest}) AS scores USING (image_sha256)")


def _join_answers(database: Database) -> _Join:
    if not database.has_rows("FROM responses_log"):
        return _Join(["NULL::DOUBLE AS recognized_fraction", "0::INTEGER AS n_responses", "0::INTEGER AS n_unsettled"])
    # Doubtful answers are right more often than others, so the share among the settled ones would be too low. It
    # therefore stays null until every doubt is settled.
    tallies = """
        SELECT image_sha256,
               count(recognized) AS n_responses,
               count(*) - count(recognized) AS n_unsettled,
               if(n_unsettled = 0, avg(recognized::INTEGER), NULL) AS recognized_fraction
        FROM responses_log GROUP BY image_sha256"""
    columns = [
        "tallies.recognized_fraction",
        "coalesce(tallies.n_responses, 0)::INTEGER AS n_responses",
        "coalesce(tallies.n_unsettled, 0)::INTEGER AS n_unsettled",
    ]
    return _Join(columns, f"({tallies}) AS tallies USING (image_sha256)")


def load_failures(database: Database) -> None:
    """Defines `unmade`: the latest failure of each stimulus that has not been made since."""
    logs.load(database, FAILURES)
    rows = "failures_log"
    if database.has_rows("FROM failures_log"):
        rows += " ANTI JOIN made USING (id)"
    database.execute(f"CREATE VIEW unmade AS FROM {rows} WHERE error IS NOT NULL")
