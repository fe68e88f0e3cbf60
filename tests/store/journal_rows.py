"""Rows for a journal that no synthesis has made."""

from datetime import UTC, datetime, timedelta

from factory.store.records import tables


def journal_row(stimulus_id, writer=0, minute=0, **columns):
    """`image_sha256` holds the number of the writer, so that a test can tell whose row has won."""
    finished_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
    return {"id": stimulus_id, "image_sha256": str(writer), "generation": 0, "finished_at": finished_at} | columns


def winning_rows(store):
    return tables.read(store, lambda database: database.rows("SELECT id, image_sha256 FROM made ORDER BY id"))
