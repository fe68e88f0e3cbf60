"""Adds recognizability to the catalog: from people's answers, or as a model's pre-screen from a classifier."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, Problems
from factory.experiment import sittings
from factory.experiment.catalog_view import CatalogView, Location, open_view, users_sql
from factory.experiment.responses import Answer, Columns, read_responses
from factory.store import catalog, files
from factory.store.base import in_threads
from factory.store.database import Database, Row
from factory.store.recovery import RECOVERED
from factory.store.schema import CLASSIFIED, RESPONSES

_COMMIT_EVERY = 256


class Screened(NamedTuple):
    added: int  # stimuli classified, or responses that are new or scored anew
    known: int  # those that were there already


def screen(
    target: Location,
    responses: Location | None = None,
    participant: str | None = None,
    where: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    repeat: str | None = None,
    id_column: str | None = None,
    score_column: str | None = None,
    participant_column: str | None = None,
    on_remark: Callable[[str], None] = lambda remark: None,
) -> Screened:
    """`participant` is for a file that names none. `where` narrows what the classifier looks at.

    `repeat` says what answers are that a participant has given before: a new `session`, or a `correction`.
    """
    columns = Columns(id_column, score_column, participant_column)
    if (where and responses) or (not responses and (participant or repeat or any(columns))):
        raise BadInput("--participant, --repeat and the columns' options go with --responses, and --where without it")
    if repeat not in (None, "session", "correction"):
        raise BadInput(f"--repeat must be session or correction, not {repeat!r}")
    view = open_view(target)
    if responses:
        problems = Problems()
        with problems.collect(str(responses)):
            answers = read_responses(Path(responses), participant, columns)
            result = _import(view, answers, Path(responses).name, repeat, on_remark)
        problems.raise_any()
    else:
        result = _classify(view, where, on_progress)
    catalog.publish(view.store)
    return result


def _import(
    view: CatalogView, answers: list[Answer], file_name: str, repeat: str | None, on_remark: Callable[[str], None]
) -> Screened:
    def known(database: Database) -> tuple[dict[str, str], list[Row]]:
        database.create("answered", {"id": "VARCHAR"}, ({"id": one} for one in {answer.id for answer in answers}))
        database.execute("CREATE TABLE shown AS SELECT id, image_sha256 FROM stimuli SEMI JOIN answered USING (id)")
        stored = database.rows(
            "SELECT * EXCLUDE (recorded_at) FROM responses_log SEMI JOIN shown USING (id, image_sha256)"
        )
        return dict(database.execute("FROM shown").fetchall()), stored

    (images, stored), problems = view.read(known), Problems()
    for answer in answers:
        if answer.id not in images:
            problems.add(f"line {answer.line}: no stimulus here has the id {answer.id!r}; is this the right target?")
        elif answer.image_sha256 not in ("", images[answer.id]):
            problems.add(f"line {answer.line}: {answer.id} has been remade since it was shown; delete the row")
    problems.raise_any()
    if repeat != "session" and any(row["response"].startswith(RECOVERED) for row in stored):
        raise BadInput("these stimuli have answers that were recovered without their participants, so a copy would "
                       "count twice; if this file was never imported, give --repeat session")  # fmt: skip
    placed = sittings.place(answers, file_name, {row["response"]: row for row in stored}, repeat)
    if rows := placed.new + placed.rescored:
        catalog.open_for_writing(view.store)
        now = datetime.now(UTC)
        files.append(view.store, RESPONSES, [r | {"image_sha256": images[r["id"]], "recorded_at": now} for r in rows])
    if placed.later_sessions:
        on_remark(f"{placed.later_sessions:,} of the participants had answered these stimuli before. This counts as "
                  "another session, beside the earlier one.")  # fmt: skip
    if placed.rescored:
        on_remark(f"This counts as a corrected copy: {len(placed.rescored):,} earlier scores were replaced. If it is "
                  "another session, import the earlier file again with --repeat correction, then this one with "
                  "--repeat session.")  # fmt: skip
    if timeouts := sum(answer.timed_out for answer in answers):
        on_remark(f"{timeouts:,} trials ran out of time, and count as not recognized.")
    return Screened(len(rows), placed.known)


def _classify(view: CatalogView, where: str | None, on_progress: Callable[[int, int], None]) -> Screened:
    def chosen(database: Database) -> list[Row]:
        with users_sql(database, "--where"):
            return database.rows(f"""SELECT id, image, image_sha256, original, likeness FROM stimuli
                                     WHERE ({where or "true"}\n) ORDER BY original""")

    rows = view.read(chosen)
    if not rows:
        raise BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")
    new = [row for row in rows if row["likeness"] is None]
    if new:
        catalog.open_for_writing(view.store)
        _classify_rows(view, new, on_progress)
    return Screened(len(new), len(rows) - len(new))


def _classify_rows(view: CatalogView, rows: list[Row], on_progress: Callable[[int, int], None]) -> None:
    import torch
    from safetensors.torch import load_file

    from factory.inputs.images import decode_png
    from factory.inputs.model_files import download
    from factory.synthesis.backend import open_backend
    from factory.synthesis.engine import as_tensor
    from factory.synthesis.networks.observer import CLASSIFIER, EMBEDDER, Observer, likeness

    device = open_backend().device
    way_out = "screen once where huggingface.co can be reached and copy its cache, or use --responses"
    observer = Observer(load_file(download(CLASSIFIER, way_out)), load_file(download(EMBEDDER, way_out)), device)

    def seen(png: bytes) -> tuple[torch.Tensor, torch.Tensor]:
        image = as_tensor(decode_png(png), device)
        return observer.probabilities(image), observer.embedding(image)

    @lru_cache(1)
    def seen_original(key: str) -> tuple[torch.Tensor, torch.Tensor]:
        return seen(view.png(key))

    for first in range(0, len(rows), _COMMIT_EVERY):
        some, found = rows[first : first + _COMMIT_EVERY], []
        for row, png in zip(
            some, in_threads(lambda row: view.png(row["image"], row["image_sha256"]), some), strict=True
        ):
            (chances, embedding), (original_chances, original_embedding) = seen(png), seen_original(row["original"])
            own = chances[original_chances.argmax()]
            scores = {
                "classifier_rank": int((chances > own).sum()) + 1,
                "classifier_probability": float(own),
                "likeness": likeness(embedding, original_embedding),
            }
            found.append(row | scores | {"classifier": CLASSIFIER, "recorded_at": datetime.now(UTC)})
            on_progress(first + len(found), len(rows))
        files.append(view.store, CLASSIFIED, found)
