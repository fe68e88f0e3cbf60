"""Adds recognizability to the catalog: from people's answers, or as a model's pre-screen from a classifier."""

import operator
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from factory.catalog.classifying import classify
from factory.catalog.view import CatalogView, open_view
from factory.errors import BadInput, Problems
from factory.experiment import sittings
from factory.experiment.answer_files import answer_files
from factory.experiment.marking import Marker, doubts_file, names_label
from factory.experiment.responses import Answer, Columns, read_responses
from factory.store import catalog, files
from factory.store.database import Database, Row, identifier
from factory.store.folders import Location
from factory.store.recovery import RECOVERED
from factory.store.schema import RESPONSES

ByFile = dict[Path, list[Answer]]


class Screened(NamedTuple):
    added: int  # stimuli classified, or responses that are new or scored anew
    known: int  # those that were there already


def screen(
    target: Location,
    responses: Location | Sequence[Location] | None = None,
    participant: str | None = None,
    where: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    repeat: str | None = None,
    id_column: str | None = None,
    score_column: str | None = None,
    participant_column: str | None = None,
    names: str | None = None,
    doubts: Location | None = None,
    on_remark: Callable[[str], None] = lambda remark: None,
) -> Screened:
    """`participant` is for a file that names none. `where` narrows what the classifier looks at.

    `repeat` says what answers are that a participant has given before: a new `session`, or a `correction`.
    Typed answers are scored against the label `names`, and the doubtful ones go to the file `doubts`.
    """
    columns = Columns(id_column, score_column, participant_column)
    if (where and responses) or (not responses and (participant or repeat or names or doubts or any(columns))):
        raise BadInput("--where goes without --responses, and all other options with it")
    if repeat not in (None, "session", "correction"):
        raise BadInput(f"--repeat must be session or correction, not {repeat!r}")
    view = open_view(target)
    if responses:
        problems, by_file = Problems(), {}
        for path in answer_files(responses):
            with problems.collect(str(path)):
                by_file[path] = read_responses(path, participant, columns)
        problems.raise_any()
        if participant and len(by_file) > 1:
            raise BadInput("--participant is for one file; import them one at a time, or add a column `participant`")
        images, stored = _known(view, by_file)
        if any(answer.typed is not None for answers in by_file.values() for answer in answers):
            by_file = _marked(view, by_file, names, doubts_file(doubts, list(by_file)), on_remark)
        result = _import(view, by_file, images, stored, repeat, on_remark)
    else:
        result = Screened(*classify(view, where, on_progress))
    catalog.publish(view.store)
    return result


def _known(view: CatalogView, by_file: ByFile) -> tuple[dict[str, str], list[Row]]:
    """The hash of each answered stimulus's image, and the answers to them that are stored."""

    def read(database: Database) -> tuple[dict[str, str], list[Row]]:
        ids = {answer.id for answers in by_file.values() for answer in answers}
        database.create("answered", {"id": "VARCHAR"}, ({"id": one} for one in ids))
        database.execute("CREATE TABLE shown AS SELECT id, image_sha256 FROM stimuli SEMI JOIN answered USING (id)")
        stored = database.rows(
            "SELECT * EXCLUDE (recorded_at) FROM responses_log SEMI JOIN shown USING (id, image_sha256)"
        )
        return dict(database.execute("FROM shown").fetchall()), stored

    (images, stored), problems = view.read(read), Problems()
    for path, answers in by_file.items():
        for answer in answers:
            place = f"{path}: line {answer.line}"
            if answer.id not in images:
                problems.add(f"{place}: no stimulus here has the id {answer.id!r}; is this the right target?")
            elif answer.image_sha256 not in ("", images[answer.id]):
                problems.add(f"{place}: {answer.id} has been remade since it was shown; delete the row")
    problems.raise_any()
    return images, stored


def _marked(
    view: CatalogView, by_file: ByFile, names: str | None, doubts: Path, on_remark: Callable[[str], None]
) -> ByFile:
    """With the typed answers scored, and without the doubtful ones."""
    typed = {
        answer.id: f"{path}: line {answer.line}"
        for path, some in by_file.items()
        for answer in some
        if answer.typed is not None
    }

    def read(database: Database) -> tuple[list[Row], list[str]]:
        problems = Problems()
        with problems.collect(next(iter(typed.values()))):
            label = identifier(names_label(database.columns("FROM stimuli"), names))
        problems.raise_any()
        database.create("typed", {"id": "VARCHAR"}, ({"id": one} for one in typed))
        own = database.rows(f"SELECT id, source, {label} AS names FROM stimuli SEMI JOIN typed USING (id)")
        return own, database.value(f"SELECT list(DISTINCT {label}) FILTER ({label} IS NOT NULL) FROM stimuli") or []

    own, everyones = view.read(read)
    if nameless := sorted({row["source"] for row in own if not row["names"]}):
        raise BadInput(*(f"{source} has no accepted names; add them to the table of images" for source in nameless))
    marker, labels = Marker(doubts, everyones), {row["id"]: row["names"] for row in own}

    def marked(answer: Answer) -> Answer:
        return answer if answer.typed is None else answer._replace(recognized=marker(answer.typed, labels[answer.id]))

    result = {path: [one for one in map(marked, some) if one.recognized is not None] for path, some in by_file.items()}
    if remark := marker.save():
        on_remark(remark)
    return result


def _import(
    view: CatalogView,
    by_file: ByFile,
    images: dict[str, str],
    stored: list[Row],
    repeat: str | None,
    on_remark: Callable[[str], None],
) -> Screened:
    if repeat != "session" and any(row["response"].startswith(RECOVERED) for row in stored):
        raise BadInput("these stimuli have answers that were recovered without their participants, so a copy would "
                       "count twice; if this file was never imported, give --repeat session")  # fmt: skip
    problems, by_response, placed = Problems(), {row["response"]: row for row in stored}, sittings.Placed([], [], 0, 0)
    for path, answers in by_file.items():
        with problems.collect(str(path)):
            more = sittings.place(answers, path.name, by_response, repeat)
            by_response |= {row["response"]: row for row in more.new + more.rescored}
            placed = sittings.Placed._make(map(operator.iadd, placed, more, strict=True))
    problems.raise_any()
    if rows := [by_response[one] for one in dict.fromkeys(row["response"] for row in placed.new + placed.rescored)]:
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
    if timeouts := sum(answer.timed_out for answers in by_file.values() for answer in answers):
        on_remark(f"{timeouts:,} trials ran out of time, and count as not recognized.")
    return Screened(len(rows), placed.known)
