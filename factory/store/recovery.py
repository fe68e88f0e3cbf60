"""Finds the rows that the logs have lost and the catalog, or `removed/`, still holds."""

from functools import partial

import duckdb

from factory.store import logs, published
from factory.store.database import Database, identifier, literal
from factory.store.published import Published
from factory.store.schema import (
    ANSWER_COUNTS,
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

RECOVERED = "recovered"  # begins the `response` of an answer of which only the score is known


def find_lost(database: Database, catalog: Published, empty: list[Log]) -> list[Log]:
    """Adds those rows to the logs' views, keeps them in tables `<view>_lost`, and returns the logs that had any.

    `catalog` was found before the logs were listed, so it cannot be the newer. A note is recovered only if it is
    `empty`, as its spare is the better copy.
    """
    queries = partial(_queries, database, empty=empty, has_checksum=catalog.format != 1)
    try:
        suspected = any(map(database.has_rows, queries(database.in_ranges(catalog.entry)).values()))
    except duckdb.Error, UnicodeDecodeError, FileNotFoundError:
        suspected = True
    # A flipped bit would look like a lost row, so nothing is taken from a catalog that is not whole.
    path = published.fetch_if_whole(database, catalog) if suspected else None
    if not published.is_unchanged(database.store, catalog):
        raise logs.Replaced
    lost = []
    for log, query in queries(str(path)).items() if path else ():
        database.execute(f"CREATE TABLE {log.view}_lost AS {query}")
        if database.has_rows(f"FROM {log.view}_lost"):
            logs.add_rows(database, log, f"FROM {log.view}_lost")
            lost.append(log)
    return lost


def find_lost_removals(database: Database) -> list[Log]:
    """Like `find_lost`, for an output that has no retractions left."""
    entries = logs.listing(database.store, [REMOVALS.folder], database.hidden)
    if not entries:
        return []
    logs.define(database, REMOVALS, entries)
    database.execute(f"CREATE TABLE {RETRACTIONS.view}_lost AS FROM {REMOVALS.view}")
    logs.add_rows(database, RETRACTIONS, f"FROM {RETRACTIONS.view}_lost")
    return [RETRACTIONS]


def _queries(database: Database, path: str, empty: list[Log], has_checksum: bool) -> dict[Log, str]:
    catalog = f"read_parquet({literal(path)})"
    columns = database.columns(f"FROM {catalog}")
    labels = [name for name in columns if name.startswith("label_")]
    joined = {*labels, *SCREEN_SCORES, "recognized_fraction", *ANSWER_COUNTS}
    own = ", ".join(identifier(name) for name in columns if name not in joined)
    pairs = ", ".join(f"{literal(name.removeprefix('label_'))}, {identifier(name)}" for name in labels)
    scores = ", ".join(name for name in SCREEN_SCORES if name in columns)
    outranked = "j.generation > c.generation OR (j.generation = c.generation AND j.finished_at <= c.finished_at)"
    # Rows with the same image share their answers. In the catalogs of 0.2.0 and before, each id had its own.
    tallied_by = "image_sha256" if "n_unsettled" in columns else "id"
    tallies = f"""SELECT DISTINCT ON ({tallied_by}) id, image_sha256, finished_at, recognized_fraction, n_responses
                  FROM {catalog} WHERE recognized_fraction IS NOT NULL ORDER BY id"""
    notes = {
        LABELS: f"""SELECT DISTINCT source, source_sha256, '' AS headings, 0 AS edit,
                    json_merge_patch('{{}}', json_object({pairs}))::VARCHAR AS labels
                    FROM {catalog} WHERE labels != '{{}}'""",
        VARIANTS: f"""SELECT model, revision, params, min(variant) AS variant, 0 AS edit
                      FROM {catalog} GROUP BY model, revision, params""",
        CLASSIFIED: f"""SELECT id, image_sha256, {scores}, finished_at AS recorded_at
                        FROM {catalog} WHERE classifier IS NOT NULL""",
        RESPONSES: f"""SELECT id, image_sha256, '{RECOVERED} ' || n AS response, finished_at AS recorded_at,
                       n < round(recognized_fraction * n_responses) AS recognized
                       FROM (SELECT *, unnest(range(n_responses)) AS n FROM ({tallies}))""",
    }
    rows = f"""SELECT {own} FROM {catalog} SEMI JOIN (
                   SELECT id FROM {catalog} c ANTI JOIN {JOURNAL.view} j ON j.id = c.id AND ({outranked})
               ) USING (id) WHERE {has_checksum} OR image = {IMAGE_KEY_SQL}"""
    return {JOURNAL: rows} | {log: query for log, query in notes.items() if log in empty}
