"""Takes the rows that a log has lost from the other place that still holds them.

Publishing overwrites the catalog with what the logs hold. Without this module, a lost log would therefore take the last
copy of its rows with it:

- The journal has no spare. Its rows would have to be made again, and a GPU does not give the same pixels twice.
- The notes have spares, but not in format 1. The catalog then has the only copy of their labels, names and scores.
- Without the retractions, the stimuli that a user has removed would come back. `removed/` has a copy of those.

Only stored values are recovered. People's answers cannot be, as the catalog holds their counts and not the answers.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from factory.store.records import logs, published
from factory.store.records.published import PublishedCatalog
from factory.store.schema import (
    ANSWER_TALLIES,
    CLASSIFIED,
    IMAGE_KEY_SQL,
    JOURNAL,
    LABELS,
    REMOVALS,
    RESPONSES,
    RETRACTIONS,
    SCREEN_SCORES,
    VARIANTS,
    Log,
)
from factory.store.sql.database import UNREADABLE, Database, identifier, literal

# Release 0.2.0 replaced lost answers with rows that it made up from the catalog's counts, and outputs may still hold
# them. Their `response` begins with this word.
RECOVERED = "recovered"


class LostAnswers(NamedTuple):
    n_stimuli: int  # how many had answers
    catalog_copy: Path  # a scratch copy of the catalog, which counts those answers


@dataclass
class Losses:
    # The logs that have lost rows. Those rows are back in their views, but are not stored again yet.
    recovered: list[Log] = field(default_factory=list)
    answers: LostAnswers | None = None


def recovered_table(log: Log) -> str:
    """Returns the name of the table that holds the rows which were recovered for a log."""
    return f"{log.view}_recovered"


def recover_from_catalog(database: Database, catalog: PublishedCatalog, empty_notes: list[Log]) -> Losses:
    """Adds the rows that only the catalog holds to the logs' views.

    The catalog must have been found before the logs were listed, so that it cannot be newer than they are. Of the
    notes, only those that have no files left are recovered, as a spare is the better copy.
    """
    # A flipped bit would look like a lost row, so nothing is taken from a catalog that is not whole. That check reads
    # the whole file, which the quick look saves whenever the catalog is merely behind the logs.
    copy = None
    if _may_hold_lost_rows(database, catalog, empty_notes):
        copy = published.fetch_if_whole(database, catalog)
    if not published.is_unchanged(database.store, catalog):
        raise logs.CatalogReplaced
    if copy is None:
        return Losses()

    losses = Losses()
    for log, query in _queries_for_lost_rows(database, catalog, str(copy), empty_notes).items():
        if log is RESPONSES:
            n_answered = database.value(f"SELECT count(*) FROM ({query})")
            if n_answered:
                losses.answers = LostAnswers(n_answered, copy)
        elif _recover(database, log, query):
            losses.recovered.append(log)
    return losses


def recover_removals(database: Database) -> bool:
    """Adds the rows of `removed/` to the view of the retractions, and returns whether there were any."""
    entries = logs.list_files(database.store, [REMOVALS.folder], database.hidden)
    if not entries:
        return False
    logs.define_view(database, REMOVALS, entries)
    return _recover(database, RETRACTIONS, f"FROM {REMOVALS.view}")


def _recover(database: Database, log: Log, query: str) -> bool:
    """Adds a query's rows to the log's view, and returns whether there were any."""
    table = recovered_table(log)
    database.execute(f"CREATE TABLE {table} AS {query}")
    if not database.has_rows(f"FROM {table}"):
        return False
    logs.add_to_view(database, log, table)
    return True


def _may_hold_lost_rows(database: Database, catalog: PublishedCatalog, empty_notes: list[Log]) -> bool:
    """Takes a quick look, which reads only a few of the catalog's columns and checks none of them."""
    try:
        queries = _queries_for_lost_rows(database, catalog, database.ranged_path(catalog.entry), empty_notes)
        return any(database.has_rows(query) for query in queries.values())
    except (*UNREADABLE, FileNotFoundError):
        return True


def _queries_for_lost_rows(
    database: Database, catalog: PublishedCatalog, path: str, empty_notes: list[Log]
) -> dict[Log, str]:
    """Returns SQL for the rows that each log has lost. For the answers, it gives the stimuli that had some."""
    table = f"read_parquet({literal(path)})"
    columns = database.columns(f"FROM {table}")  # an earlier release may have written it, with fewer columns
    queries = {JOURNAL: _lost_journal_rows(table, columns, is_format_1=catalog.format == 1)}
    if LABELS in empty_notes:
        queries[LABELS] = _labels(table, columns)
    if VARIANTS in empty_notes:
        queries[VARIANTS] = _variant_names(table)
    if CLASSIFIED in empty_notes:
        queries[CLASSIFIED] = _screen_scores(table, columns)
    if RESPONSES in empty_notes:
        queries[RESPONSES] = _answered_stimuli(table, columns)
    return queries


def _lost_journal_rows(table: str, columns: list[str], *, is_format_1: bool) -> str:
    """Returns SQL for the catalog's rows for which the journal has neither the same row nor one that beats it."""
    from_notes = {*_label_columns(columns), *SCREEN_SCORES, *ANSWER_TALLIES}
    journal_columns = [identifier(name) for name in columns if name not in from_notes]
    lost_ids = f"""
        SELECT id FROM {table} AS published
        ANTI JOIN {JOURNAL.view} AS stored ON stored.id = published.id AND (
            stored.generation > published.generation
            OR (stored.generation = published.generation AND stored.finished_at <= published.finished_at))"""
    query = f"SELECT {', '.join(journal_columns)} FROM {table} SEMI JOIN ({lost_ids}) USING (id)"
    if is_format_1:  # that catalog has no checksum, and a flipped bit in an id would make a new stimulus
        query += f" WHERE image = {IMAGE_KEY_SQL}"
    return query


def _label_columns(columns: list[str]) -> list[str]:
    return [name for name in columns if name.startswith("label_")]


def _labels(table: str, columns: list[str]) -> str:
    pairs = [f"{literal(name.removeprefix('label_'))}, {identifier(name)}" for name in _label_columns(columns)]
    # Applying the labels as a patch drops those that are null.
    return f"""
        SELECT DISTINCT source, source_sha256, '' AS headings, 0 AS edit,
               json_merge_patch('{{}}', json_object({", ".join(pairs)}))::VARCHAR AS labels
        FROM {table} WHERE labels != '{{}}'"""


def _variant_names(table: str) -> str:
    return f"""
        SELECT model, revision, params, min(variant) AS variant, 0 AS edit
        FROM {table} GROUP BY model, revision, params"""


def _screen_scores(table: str, columns: list[str]) -> str:
    """The catalog does not say when the scores were recorded, so that stays null, and any later score wins."""
    scores = [name for name in SCREEN_SCORES if name in columns]
    return f"""
        SELECT id, image_sha256, {", ".join(scores)}, NULL::TIMESTAMPTZ AS recorded_at
        FROM {table} WHERE classifier IS NOT NULL"""


def _answered_stimuli(table: str, columns: list[str]) -> str:
    n_answers = "n_responses + n_unsettled" if "n_unsettled" in columns else "n_responses"
    return f"SELECT id FROM {table} WHERE {n_answers} > 0"
