"""Counts people's answers in a naming task, for the methods text of a set."""

from typing import NamedTuple

from factory.store.sql.database import Database


class Tally(NamedTuple):
    stimuli: int
    answers: int
    recognized: int  # the answers that named the object

    @property
    def percent_recognized(self) -> float:
        return 100 * self.recognized / self.answers


class NamingCounts(NamedTuple):
    observers: int | None  # None if release 0.1.0 imported some answers, as it did not record whose they were
    has_typed_answers: bool
    made: Tally  # over all stimuli that there were to pick from
    picked: Tally


def count_naming_answers(database: Database) -> NamingCounts | None:
    """Returns None if no stimulus has answers. A stimulus counts only once all its doubtful answers are settled.

    The table `picked` must exist.
    """
    database.execute("""
        CREATE TABLE scored AS
        SELECT *, image_sha256 IN (SELECT image_sha256 FROM stimuli SEMI JOIN picked USING (id)) AS is_picked
        FROM responses_log
        SEMI JOIN (FROM stimuli WHERE recognized_fraction IS NOT NULL) USING (image_sha256)""")
    made = _tally(database, "true")
    if not made.answers:
        return None
    return NamingCounts(
        observers=database.value("SELECT if(count(observer) = count(*), count(DISTINCT observer), NULL) FROM scored"),
        has_typed_answers=database.has_rows("FROM scored WHERE was_typed"),
        made=made,
        picked=_tally(database, "is_picked"),
    )


def _tally(database: Database, condition: str) -> Tally:
    (counts,) = database.rows(f"""
        SELECT count(DISTINCT image_sha256) AS stimuli, count(*) AS answers, count(*) FILTER (recognized) AS recognized
        FROM scored WHERE {condition}""")
    return Tally(**counts)
