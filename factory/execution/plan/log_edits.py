"""The rows that bring an output's logs up to date with a manifest that was edited since the last run."""

from datetime import UTC, datetime

from factory.errors import Problems
from factory.inputs.study.building import Study, within_study
from factory.inputs.study.labels import label_edits
from factory.inputs.study.variants import Variant
from factory.store.schema import FAILURES, LABELS, VARIANTS, Log
from factory.store.sql.database import Database, Row, literal

LogEdits = list[tuple[Log, list[Row]]]  # each log, with the rows to append to it


def find_log_edits(database: Database, study: Study, *, remake: bool) -> LogEdits:
    """Finds changed labels, changed names of variants, and failures that no longer matter. Nothing is written."""
    edits = [(LABELS, label_edits(database))]
    _refuse_reused_names(database, study)
    edits.append((VARIANTS, _name_edits(database)))
    # Until a remake is complete, the old failures are the sign that the old revision was tried to the end.
    if not remake:
        edits.append((FAILURES, _closed_failures(database, study)))
    return edits


def _name_edits(database: Database) -> list[Row]:
    """Returns a row for each variant whose name is new or has changed."""
    return database.rows("""
        SELECT model, revision, params, v.variant, coalesce(edit + 1, 0) AS edit
        FROM study_variants v LEFT JOIN variants_log l USING (model, revision, params)
        WHERE v.variant IS DISTINCT FROM l.variant""")


def _refuse_reused_names(database: Database, study: Study) -> None:
    """A name may pass to another setting only if the old setting has no stimuli, or this manifest renames it too."""
    database.execute("""
        CREATE TABLE reused_names AS
        FROM names SEMI JOIN study_variants USING (variant) ANTI JOIN study_variants USING (model, revision, params)""")
    if not database.has_rows("FROM reused_names"):
        return
    variants_by_name = {variant.name: variant for variant in study.variants}
    problems = Problems()
    for stored in database.rows("FROM reused_names SEMI JOIN made USING (model, revision, params)"):
        if not _differs_only_in_revision(variants_by_name[stored["variant"]], stored):
            problems.add(
                f"models: in this output the name {stored['variant']!r} already stands for {stored['model']} with "
                f"{stored['params']}; choose another name, which makes nothing anew, or another output"
            )
    problems.raise_any()


def _differs_only_in_revision(variant: Variant, stored: Row) -> bool:
    """Tells whether the stored setting is what the same lines of the manifest mean at another revision."""
    if stored["model"] != variant.setting.model or stored["revision"] == variant.revision:
        return False
    if not variant.entry.name:
        return True  # An automatic name spells out its parameters, so equal names come from equal lines.
    return variant.at_revision(stored["revision"]).recipe["params"] == stored["params"]


def _closed_failures(database: Database, study: Study) -> list[Row]:
    """Returns a row without an error for each earlier failure of this manifest that it no longer asks for."""
    still_asked_for = within_study("unmade", "id")
    rows = database.rows(f"""
        SELECT * EXCLUDE (error, failed_at) FROM unmade ANTI JOIN ({still_asked_for}) USING (id)
        WHERE manifest = {literal(study.manifest.name)}""")
    return [row | {"failed_at": datetime.now(UTC)} for row in rows]
