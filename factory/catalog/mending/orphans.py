"""Finds and deletes orphans: images from interrupted or duplicate attempts, which no record names."""

from collections.abc import Collection
from typing import NamedTuple

from factory.store import activity
from factory.store.activity import STALE_SECONDS
from factory.store.records import publishing, tables
from factory.store.schema import IMAGE_KEY_SQL, SPARE, is_image_key
from factory.store.sql.database import Database
from factory.store.storage.base import Store, delete_all
from factory.store.storage.local import PARTIAL

RUN_UNDER_WAY = f"a run is writing to this output, or was killed less than {STALE_SECONDS // 60} minutes ago"


class Pruned(NamedTuple):
    n_deleted: int
    refused_because: str | None = None


def find_orphans(store: Store, *, checked: bool = False, hidden: Collection[str] = ()) -> list[str]:
    """Returns the keys of the orphans in the whole output."""
    # The images are listed before the rows are read, so that one which is committed meanwhile is no orphan.
    stored = []
    for folder in "images", "originals", f"{SPARE}originals":
        stored += [entry.key for entry in store.entries(folder) if is_image_key(entry.key)]

    def not_named(database: Database) -> list[str]:
        database.create("stored", {"key": "VARCHAR"}, ({"key": key} for key in stored))
        named = f"""
            SELECT image FROM journal_log
            UNION ALL
            SELECT {IMAGE_KEY_SQL} FROM responses_log
            UNION ALL
            SELECT unnest([original, '{SPARE}' || original]) FROM (SELECT DISTINCT original FROM journal_log)"""
        return database.values(f"FROM stored EXCEPT ({named})")

    return tables.read(store, not_named, checked=checked, hidden=hidden)


def prune_orphans(store: Store) -> Pruned:
    """Deletes the orphans, and the half-written files that killed processes have left."""
    with activity.pruning(store) as pruning:
        if pruning.others("run"):
            return Pruned(0, RUN_UNDER_WAY)
        publishing.publish(store)  # an older catalog may name an image that has been displaced since
        orphans = find_orphans(store, checked=True)
        if orphans and not tables.read(store, lambda database: database.has_rows("FROM journal_log")):
            return Pruned(0, "there are images but no rows at all, which looks like lost records")
        delete_all(store, orphans)

        now = pruning.store_time()
        delete_all(store, [entry.key for entry in store.entries(PARTIAL) if now - entry.modified > STALE_SECONDS])
    return Pruned(len(orphans))
