"""Checks every row against its image, retracts the damaged ones, and removes images that no row names."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from factory.errors import Damaged
from factory.experiment.target import Location, Target, open_target
from factory.store import catalog, logs
from factory.store.activity import STALE_SECONDS, Notice
from factory.store.base import Store, in_threads
from factory.store.database import Database, Row
from factory.store.local import PARTIAL
from factory.store.schema import RETRACTIONS, is_image_key


class _Stored(NamedTuple):
    id: str
    generation: int
    image: str
    image_sha256: str
    original: str


@dataclass
class Verification:
    checked: int
    damaged: list[Row] = field(default_factory=list)  # id, generation, image_sha256 and reason
    orphans: int = 0
    repaired: bool = False
    pruned: int = 0
    not_pruned_because: str | None = None


def verify(target: Location, repair: bool = False, prune: bool = False) -> Verification:
    """`repair` takes damaged stimuli out of the catalog, so that the next run makes them again."""
    opened = open_target(target)
    rows = opened.read(
        lambda database: database.execute(f"SELECT {', '.join(_Stored._fields)} FROM stimuli").fetchall()
    )
    result = Verification(len(rows), _damaged(opened, rows))
    if repair and catalog.is_output(opened.store):
        logs.append(opened.store, RETRACTIONS, [row | {"recorded_at": datetime.now(UTC)} for row in result.damaged])
        catalog.publish(opened.store)
        result.repaired = True
    with Notice(opened.store, "prune") if prune else nullcontext() as notice:
        if notice and notice.others("run"):
            notice, result.not_pruned_because = None, (
                f"a run is writing to this output, or was killed less than {STALE_SECONDS // 60} minutes ago"
            )  # fmt: skip
        orphans = _orphans(opened.store)
        result.orphans = len(orphans)
        if notice:
            result.pruned = sum(1 for _ in in_threads(opened.store.delete, orphans))
            _remove_unfinished_writes(opened.store, opened.store.entry(notice.key).modified)
    return result


def _damaged(target: Target, rows: list[tuple[object, ...]]) -> list[Row]:
    def fault(key: str, sha256: str | None = None) -> str | None:
        try:
            target.png(key, sha256)
        except Damaged as error:
            return f"{error.key} is {error.state}"
        return None

    fault_of_original = cache(fault)

    def check(row: _Stored) -> Row | None:
        reason = fault(row.image, row.image_sha256) or fault_of_original(row.original)
        return (
            {"id": row.id, "generation": row.generation, "image_sha256": row.image_sha256, "reason": reason}
            if reason
            else None
        )

    return list(filter(None, in_threads(check, map(_Stored._make, rows))))


def _orphans(store: Store) -> list[str]:
    """Always of the whole output. The images are listed first, so one that is committed meanwhile is no orphan."""
    stored = [
        entry.key for folder in ("images", "originals") for entry in store.entries(folder) if is_image_key(entry.key)
    ]

    def unnamed(database: Database) -> list[str]:
        database.create("stored", {"key": "VARCHAR"}, ({"key": key} for key in stored))
        named = "SELECT image FROM made UNION ALL SELECT DISTINCT original FROM made"
        return [row["key"] for row in database.rows(f"FROM stored EXCEPT ({named})")]

    return catalog.read(store, unnamed)


def _remove_unfinished_writes(store: Store, now: float) -> None:
    for entry in list(store.entries(PARTIAL)):
        if now - entry.modified > STALE_SECONDS:
            store.delete(entry.key)
