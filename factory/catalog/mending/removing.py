"""`factory remove`: takes stimuli out of an output for good."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from factory.catalog.mending import removals
from factory.catalog.mending.orphans import RUN_UNDER_WAY
from factory.catalog.view import define_chosen, open_view
from factory.errors import BadInput
from factory.store import activity
from factory.store.folders import Location
from factory.store.records import log_files, publishing
from factory.store.schema import REMOVED, RETRACTIONS
from factory.store.sql.database import Database, Row
from factory.store.storage.base import Store, delete_all


@dataclass
class Removal:
    rows: list[Row]  # the stimuli, with id, source, variant, seed and n_responses among their columns
    is_done: bool  # whether they were removed, and not only listed
    finished_earlier: bool = False  # whether there were none, but an earlier removal was cut short and is now finished

    @property
    def answered(self) -> list[Row]:
        return [row for row in self.rows if _is_answered(row)]


def remove(target: Location, where: str, yes: bool = False, with_answers: bool = False) -> Removal:
    """Removes the stimuli that pass the SQL condition `where`. Without `yes`, it only lists them.

    Stimuli that people have answered need `with_answers` too. Their answers and images stay in the output, and the
    answers count again if the same image is made again. With `yes`, it also finishes any removal that was cut short.
    """
    if not where.strip():
        raise BadInput("--where is empty; to remove everything, say --where true")
    view = open_view(target)
    store = view.store
    rows = view.read(lambda database: _chosen_rows(database, where), checked=yes)
    removal = Removal(rows, is_done=False)
    if not yes:
        return removal
    if not rows:
        removal.finished_earlier = _finish_earlier_removal(store)
        return removal
    if removal.answered and not with_answers:
        raise BadInput(
            f"people have answered {len(removal.answered):,} of these {len(rows):,} stimuli, so nothing was "
            'removed; add "AND n_responses + n_unsettled = 0" to --where, or give --with-answers'
        )

    publishing.open_for_writing(store)
    with _keeping_runs_out(store):
        _retract(store, rows)  # this is the commit; the steps after it can be repeated
        _publish_removals(store)
        delete_all(store, removals.undeleted_images(store))
    removal.is_done = True
    return removal


def _chosen_rows(database: Database, where: str) -> list[Row]:
    columns = "id, source, variant, seed, n_responses, n_unsettled, image, image_sha256, generation"
    define_chosen(database, columns, where)
    return database.rows("FROM chosen ORDER BY source, variant, seed")


def _is_answered(row: Row) -> bool:
    return row["n_responses"] + row["n_unsettled"] > 0


def _retract(store: Store, rows: list[Row]) -> None:
    now = datetime.now(UTC)
    retractions = [row | {"reason": REMOVED, "keeps_image": _is_answered(row), "recorded_at": now} for row in rows]
    log_files.append(store, RETRACTIONS, retractions)


def _publish_removals(store: Store) -> None:
    """This must come before any image is deleted, so that the catalog never names an image that is gone."""
    removals.complete_copies(store)
    publishing.publish(store)


def _finish_earlier_removal(store: Store) -> bool:
    """Finishes a removal that was cut short, and returns whether there was one."""
    if not removals.any_recorded(store):
        return False
    was_unpublished = not publishing.is_current(store)
    _publish_removals(store)
    if not removals.undeleted_images(store):
        return was_unpublished
    with _keeping_runs_out(store):
        delete_all(store, removals.undeleted_images(store))  # listed again, as a run may have remade some until now
    return True


@contextmanager
def _keeping_runs_out(store: Store) -> Iterator[None]:
    """Refuses if a run is under way, and makes new runs wait. One could remake an image that is about to be deleted."""
    with activity.pruning(store) as pruning:
        if pruning.others("run"):
            raise BadInput(f"{RUN_UNDER_WAY}; try again later")
        yield
