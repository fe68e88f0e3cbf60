"""Takes stimuli out of an output for good."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from factory.catalog.view import open_view, users_sql
from factory.errors import BadInput
from factory.store import catalog, files, removals
from factory.store.activity import STALE_SECONDS, pruning
from factory.store.base import Store, in_threads
from factory.store.database import Database, Row
from factory.store.folders import Location
from factory.store.schema import REMOVED, RETRACTIONS


@dataclass
class Removal:
    rows: list[Row]  # id, source, variant, seed and n_responses, among others
    is_done: bool
    finished_earlier: bool = False  # whether it found only the rest of a removal that was cut short

    @property
    def answered(self) -> list[Row]:
        return [row for row in self.rows if row["n_responses"] or row["n_unsettled"]]


def remove(target: Location, where: str, yes: bool = False, with_answers: bool = False) -> Removal:
    """Without `yes`, it only lists them. Those that people have answered need `with_answers` too.

    Their answers and their images stay in the output, and the answers count again if the same image is made again.
    With `yes`, it also finishes any removal that was cut short.
    """
    if not where.strip():
        raise BadInput("--where is empty; to remove everything, say --where true")
    view = open_view(target)

    def chosen(database: Database) -> list[Row]:
        with users_sql(database, "--where"):
            return database.rows(f"""SELECT id, source, variant, seed, n_responses, n_unsettled,
                                            image, image_sha256, generation
                                     FROM stimuli WHERE ({where}\n) ORDER BY source, variant, seed""")

    found = Removal(view.read(chosen, checked=yes), False)
    if not yes:
        return found
    if not found.rows:
        return Removal([], False, finished_earlier=_finish_earlier(view.store))
    if found.answered and not with_answers:
        raise BadInput(
            f"people have answered {len(found.answered):,} of these {len(found.rows):,} stimuli, so nothing was "
            'removed; add "AND n_responses + n_unsettled = 0" to --where, or give --with-answers'
        )
    catalog.open_for_writing(view.store)
    with _without_runs(view.store):
        reason = {"reason": REMOVED, "recorded_at": datetime.now(UTC)}
        answered = {row["id"] for row in found.answered}
        retractions = [row | reason | {"keeps_image": row["id"] in answered} for row in found.rows]
        files.append(view.store, RETRACTIONS, retractions)  # this is the commit; the rest can be done again
        _publish_removals(view.store)
        _delete_images(view.store)
    return Removal(found.rows, True)


def _finish_earlier(store: Store) -> bool:
    """Returns whether anything was left to do."""
    if not removals.exist(store):
        return False
    was_unfinished = not catalog.is_current(store)
    _publish_removals(store)
    if removals.undeleted_images(store):
        was_unfinished = True
        with _without_runs(store):
            _delete_images(store)
    return was_unfinished


@contextmanager
def _without_runs(store: Store) -> Iterator[None]:
    """A run could make a removed stimulus again, under the key that is about to be deleted."""
    with pruning(store) as activity:
        if activity.others("run"):
            raise BadInput(
                f"a run is writing to this output, or was killed less than {STALE_SECONDS // 60} minutes ago"
            )
        yield


def _publish_removals(store: Store) -> None:
    """This comes before any image is deleted, so that no catalog names an image that is gone."""
    removals.complete_copies(store)
    catalog.publish(store)


def _delete_images(store: Store) -> None:
    list(in_threads(store.delete, removals.undeleted_images(store)))
