"""Takes stimuli out of an output for good."""

from dataclasses import dataclass
from datetime import UTC, datetime

from factory.catalog.view import open_view, users_sql
from factory.errors import BadInput
from factory.store import catalog, files
from factory.store.activity import STALE_SECONDS, ActivityFile
from factory.store.base import in_threads
from factory.store.database import Database, Row
from factory.store.folders import Location
from factory.store.schema import REMOVED, RETRACTIONS


@dataclass
class Removal:
    rows: list[Row]  # id, source, variant, seed and n_responses, among others
    is_done: bool

    @property
    def answered(self) -> list[Row]:
        return [row for row in self.rows if row["n_responses"]]


def remove(target: Location, where: str, yes: bool = False, with_answers: bool = False) -> Removal:
    """Without `yes`, it only lists them. Those that people have answered need `with_answers` too.

    Their answers and their images stay in the output, and the answers count again if the same image is made again.
    """
    if not where.strip():
        raise BadInput("--where is empty; to remove everything, say --where true")
    view = open_view(target)

    def chosen(database: Database) -> list[Row]:
        with users_sql(database, "--where"):
            return database.rows(f"""SELECT id, source, variant, seed, n_responses, image, image_sha256, generation
                                     FROM stimuli WHERE ({where}\n) ORDER BY source, variant, seed""")

    found = Removal(view.read(chosen, checked=yes), False)
    if not yes or not found.rows:
        return found
    if found.answered and not with_answers:
        raise BadInput(
            f"people have answered {len(found.answered):,} of these {len(found.rows):,} stimuli, so nothing was "
            'removed; add "AND n_responses = 0" to --where, or give --with-answers'
        )
    catalog.open_for_writing(view.store)
    # A run could make one of them again, under the key that is about to be deleted.
    with ActivityFile(view.store, "prune") as activity:
        if activity.others("run"):
            raise BadInput(
                f"a run is writing to this output, or was killed less than {STALE_SECONDS // 60} minutes ago"
            )
        now = datetime.now(UTC)
        files.append(view.store, RETRACTIONS, [row | {"reason": REMOVED, "recorded_at": now} for row in found.rows])
        catalog.publish(view.store)  # first, so that no catalog names an image that is gone
        list(in_threads(view.store.delete, [row["image"] for row in found.rows if not row["n_responses"]]))
    return Removal(found.rows, True)
