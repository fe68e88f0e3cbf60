"""Orphans: images from interrupted or duplicate attempts, which no record names."""

from collections.abc import Collection

from factory.store import catalog, tables
from factory.store.activity import STALE_SECONDS, pruning
from factory.store.base import Store, in_threads
from factory.store.database import Database
from factory.store.local import PARTIAL
from factory.store.schema import IMAGE_KEY_SQL, SPARE, is_image_key


def find_orphans(store: Store, hidden: Collection[str] = (), checked: bool = False) -> list[str]:
    """Always of the whole output. The images are listed first, so one that is committed meanwhile is no orphan."""
    folders = "images", "originals", f"{SPARE}originals"
    stored = [entry.key for folder in folders for entry in store.entries(folder) if is_image_key(entry.key)]

    def unnamed(database: Database) -> list[str]:
        database.create("stored", {"key": "VARCHAR"}, ({"key": key} for key in stored))
        named = f"""SELECT image FROM journal_log UNION ALL SELECT {IMAGE_KEY_SQL} FROM responses_log UNION ALL
                    SELECT unnest([original, '{SPARE}' || original]) FROM (SELECT DISTINCT original FROM journal_log)"""
        return [row["key"] for row in database.rows(f"FROM stored EXCEPT ({named})")]

    return tables.read(store, unnamed, checked, hidden)


def remove_orphans(store: Store) -> tuple[int, str | None]:
    """How many were deleted, and otherwise why none."""
    with pruning(store) as activity:
        if activity.others("run"):
            return 0, f"a run is writing to this output, or was killed less than {STALE_SECONDS // 60} minutes ago"
        catalog.publish(store)  # an older catalog may name an image that has been displaced since
        orphans = find_orphans(store, checked=True)
        if orphans and not tables.read(store, lambda database: database.has_rows("FROM journal_log")):
            return 0, "there are images but no rows at all, which looks like lost records"
        list(in_threads(store.delete, orphans))
        now = store.entry(activity.key).modified
        for entry in list(store.entries(PARTIAL)):
            if now - entry.modified > STALE_SECONDS:
                store.delete(entry.key)
    return len(orphans), None
