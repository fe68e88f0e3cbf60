"""The networks' pre-screen: how much each stimulus resembles its original, to a classifier and to an embedding."""

import itertools
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from factory.catalog.view import IS_LINEAR, CatalogView, define_chosen, nothing_chosen
from factory.store.records import log_files, publishing
from factory.store.schema import CLASSIFIED
from factory.store.sql.database import Database, Row
from factory.store.storage.base import in_threads

_STIMULI_PER_COMMIT = 256


class Classified(NamedTuple):
    n_new: int
    n_known: int  # these had their scores already


def classify(view: CatalogView, where: str | None, on_progress: Callable[[int, int], None]) -> Classified:
    """Scores those stimuli that pass `where` and have no scores yet, and stores the scores."""

    def chosen_rows(database: Database) -> list[Row]:
        define_chosen(database, f"id, image, image_sha256, original, likeness, {IS_LINEAR} AS is_linear", where)
        return database.rows("FROM chosen ORDER BY original")  # so the networks look at each original once

    rows = view.read(chosen_rows)
    if not rows:
        raise nothing_chosen(where)
    new_rows = [row for row in rows if row["likeness"] is None]
    if new_rows:
        publishing.open_for_writing(view.store)
        _score_and_store(view, new_rows, on_progress)
    return Classified(len(new_rows), len(rows) - len(new_rows))


def _score_and_store(view: CatalogView, rows: list[Row], on_progress: Callable[[int, int], None]) -> None:
    from factory.catalog.network_scores import NetworkScorer  # it loads PyTorch

    scorer = NetworkScorer(read_original=view.png)
    n_done = 0
    for batch in itertools.batched(rows, _STIMULI_PER_COMMIT, strict=False):
        pngs = in_threads(lambda row: view.png(row["image"], row["image_sha256"]), batch)
        scored_rows = []
        for row, png in zip(batch, pngs, strict=True):
            scores = scorer.scores(png, row["original"], is_linear=row["is_linear"])
            scored_rows.append(row | scores | {"recorded_at": datetime.now(UTC)})
            n_done += 1
            on_progress(n_done, len(rows))
        log_files.append(view.store, CLASSIFIED, scored_rows)
