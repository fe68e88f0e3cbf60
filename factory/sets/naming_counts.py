"""What is known of people's answers to the stimuli from which a set is picked."""

from typing import NamedTuple

from factory.store.database import Database


class Tally(NamedTuple):
    stimuli: int
    answers: int
    named: int  # the answers that named the object


class Naming(NamedTuple):
    observers: int | None  # the answers that release 0.1.0 imported do not say whose they are
    has_typed_answers: bool
    candidates: Tally
    picked: Tally


def naming_task(database: Database) -> Naming | None:
    """It needs the table `picked`. A stimulus counts only once all its doubtful answers are settled."""
    database.execute("""
        CREATE TABLE scored AS SELECT *, image_sha256 IN (SELECT image_sha256 FROM stimuli SEMI JOIN picked USING (id))
            AS is_picked
        FROM responses_log SEMI JOIN (FROM stimuli WHERE recognized_fraction IS NOT NULL) USING (image_sha256)""")

    def tally(condition: str) -> Tally:
        counts = "count(DISTINCT image_sha256), count(*), count(*) FILTER (recognized)"
        return Tally(*database.execute(f"SELECT {counts} FROM scored WHERE {condition}").fetchall()[0])

    candidates = tally("true")
    if not candidates.answers:
        return None
    observers = database.value("SELECT if(count(observer) = count(*), count(DISTINCT observer), NULL) FROM scored")
    return Naming(observers, database.has_rows("FROM scored WHERE was_typed"), candidates, tally("is_picked"))
