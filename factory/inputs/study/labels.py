"""Works out how a study's tables of images change the labels that its output has stored.

Labels are JSON objects. A change is a JSON merge patch (RFC 7396), in which null takes a label away.
"""

import json

from factory.inputs.manifest.source_files import SourceFile
from factory.store.records import marker
from factory.store.sql.database import Database, Row

# This query gives each source's labels as they are `stored`, and as `labels` once the study's tables are laid over
# them. Whatever came from one of these tables is taken away first, so that it stays only if the table still has it.
STUDY_LABELS = """
    SELECT source, source_sha256, edit,
           coalesce(l.labels, '{}') AS stored,
           coalesce(l.tables, '{}') AS stored_tables,
           map_from_entries([
               (entry.key, NULL::VARCHAR) FOR entry IN map_entries(stored_tables::JSON::MAP(VARCHAR, VARCHAR))
               IF list_contains(table_names, entry.value)
           ]) AS taken_away,
           map_concat(taken_away, s.labels::JSON::MAP(VARCHAR, VARCHAR)) AS patch,
           map_concat(taken_away, s.tables::JSON::MAP(VARCHAR, VARCHAR)) AS tables_patch,
           json_merge_patch(stored, to_json(patch))::VARCHAR AS labels
    FROM study_sources s LEFT JOIN labels l USING (source, source_sha256),
         (SELECT list(name) AS table_names FROM study_tables)"""


def label_patches(file: SourceFile) -> dict[str, str]:
    """Returns the columns `labels` and `tables` of `study_sources`. An empty cell takes its label away."""
    labels = file.labels or {}
    patch = {name: value if value else None for name, value in sorted(labels.items())}
    return {"labels": json.dumps(patch, ensure_ascii=False), "tables": json.dumps(file.label_tables)}


def label_edits(database: Database) -> list[Row]:
    """Returns the rows that bring the log of labels up to date with the study's tables."""
    is_changed = "NOT (json_contains(stored, l.labels) AND json_contains(l.labels, stored))"
    # Any write converts an output of format 1, which is too much merely to note the table that a label is from.
    if marker.stored_format(database.store) != 1:
        is_changed += " OR NOT json_contains(stored_tables, json_merge_patch(stored_tables, to_json(tables_patch)))"
    return database.rows(f"""
        SELECT source, source_sha256, coalesce(edit + 1, 0) AS edit,
               array_to_string(list_sort(map_keys(patch)), ' ') AS headings,
               to_json(patch)::VARCHAR AS labels,
               to_json(tables_patch)::VARCHAR AS tables
        FROM ({STUDY_LABELS}) l WHERE {is_changed}""")
