"""Adds recognizability to the catalog: from people's answers, or as a model's pre-screen from a classifier."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from factory.answers.merging.merger import Merger, check_repeat, merged
from factory.answers.merging.stored import StoredAnswers, answer_columns
from factory.answers.reading.files import AnswerFiles, find_files
from factory.answers.reading.reader import Reading, read_answers
from factory.answers.records import Options, counted
from factory.answers.scoring.doubts import AnswerScorer, names_column
from factory.catalog.classifying import classify
from factory.catalog.view import CatalogView, open_view
from factory.errors import BadInput, Problems
from factory.store import catalog, files
from factory.store.database import Database, Row, identifier
from factory.store.folders import Location
from factory.store.recovery import RECOVERED
from factory.store.schema import RESPONSES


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
    """`where` chooses among the rows of the `responses`, or else among the stimuli that the classifier looks at.

    `participant` is for a file that names none. `repeat` says what a second version of a participant's answers is: a
    new `session`, or a `correction`. Typed answers are scored against the label `names`, and those that are not
    plainly right go to the file `doubts`.
    """
    if not responses and any([participant, repeat, names, doubts, id_column, score_column, participant_column]):
        raise BadInput("all options but --where go with --responses")
    check_repeat(repeat)
    view = open_view(target)
    if not responses:
        result = Screened(*classify(view, where, on_progress))
        catalog.publish(view.store)
        return result

    found = find_files(responses, doubts)
    if participant and len(found.tables) > 1:
        raise BadInput("--participant is for one file; import them one at a time, or add a column `participant`")
    options = Options(
        for_catalog=True,
        participant_column=participant_column,
        stimulus_column=id_column,
        score_column=score_column,
        participant=participant,
        where=where,
    )
    reading = read_answers(found.tables, options)
    _identify_images(view, reading)
    scorer = _score_typed(view, reading, found, names)
    stored = _stored_answers(view, reading, repeat)
    merger = merged(reading.sittings, repeat, stored.sittings_like(reading.sittings))

    trials = [trial for sitting in merger.sittings for trial in sitting.trials]
    trials += [trial for trial in merger.seen_again if trial.stored]
    remarks = [*reading.account(len(trials)), *merger.remarks()]
    if n_unanswered := sum(trial.is_unanswered for trial in trials):
        remarks.append(f"Counted {counted(n_unanswered, 'trial')} that ran out of time as not recognized.")
    if scorer:
        remarks += scorer.list_for_review(trials, "Their stimuli have no recognized_fraction until they are settled.")
    result = _store(view, stored, merger)
    catalog.publish(view.store)
    for remark in remarks:
        on_remark(remark)
    return result


def _identify_images(view: CatalogView, reading: Reading) -> None:
    """Names each trial's stimulus by the hash of its image, which must be that of one of the target's stimuli.

    Its id need not be. A renamed picture gives the same images under new ids, while the files keep the old ones.
    """

    def written_hash(cells: dict[str, str]) -> str:
        return cells.get("image_sha256", "").lower().lstrip("'")

    named = {(trial.stimulus, written_hash(trial.cells)) for trial in reading.trials()}

    def read(database: Database) -> tuple[dict[str, str], set[str]]:
        columns = {"id": "VARCHAR", "image_sha256": "VARCHAR"}
        database.create("answered", columns, ({"id": one, "image_sha256": image} for one, image in named))
        database.execute("CREATE TABLE ever AS SELECT id, image_sha256 FROM journal_log SEMI JOIN answered USING (id)")
        current = database.execute("""
            SELECT image_sha256 FROM stimuli
            SEMI JOIN (FROM ever UNION ALL FROM answered) USING (image_sha256)""").fetchall()
        return dict(database.execute("FROM ever").fetchall()), {image for (image,) in current}

    # Publishing would find any damage too, but only after the answers were stored.
    image_of_id, current_images = view.read(read, checked=True)
    problems = Problems()
    for sitting in reading.sittings:
        for trial in sitting.trials:
            trial.id = trial.stimulus
            image = written_hash(trial.cells) or image_of_id.get(trial.id)
            if image is not None and image in current_images:
                trial.stimulus = image
                continue
            place = f"{sitting.origin.path}: line {trial.line}"
            if trial.id not in image_of_id:
                problems.add(f"{place}: no stimulus here has the id {trial.id!r}; is this the right target?")
            elif image != image_of_id[trial.id]:
                problems.add(f"{place}: {trial.id} has been remade since it was shown; delete the row")
            else:
                problems.add(
                    f"{place}: no stimulus here has the id {trial.id!r} or its image, as it has been removed or has "
                    "left the manifest; if its picture was renamed, run the manifest first"
                )
    problems.raise_any()


def _define_shown(database: Database, reading: Reading) -> None:
    """Defines `shown`, the hashes of the answered images."""
    images = {trial.stimulus for trial in reading.trials()}
    database.create("shown", {"image_sha256": "VARCHAR"}, ({"image_sha256": image} for image in images))


def _score_typed(view: CatalogView, reading: Reading, found: AnswerFiles, names: str | None) -> AnswerScorer | None:
    typed = [(sitting, trial) for sitting in reading.sittings for trial in sitting.trials if trial.was_typed]
    if not typed:
        return None

    def read(database: Database) -> tuple[list[Row], list[str]]:
        problems = Problems()
        first_sitting, first_trial = typed[0]
        with problems.collect(f"{first_sitting.origin.path}: line {first_trial.line}"):
            labels = [name for name in database.columns("FROM stimuli") if name.startswith("label_")]
            label = identifier(names_column(labels, names))
        problems.raise_any()
        _define_shown(database, reading)
        shown = database.rows(f"""SELECT id, image_sha256, source, {label} AS names
                                  FROM stimuli SEMI JOIN shown USING (image_sha256) ORDER BY finished_at, id""")
        return shown, database.value(f"SELECT list(DISTINCT {label}) FILTER ({label} IS NOT NULL) FROM stimuli") or []

    shown, everyones_names = view.read(read)
    by_id = {(row["id"], row["image_sha256"]): row for row in shown}
    latest_by_image = {row["image_sha256"]: row for row in shown}
    scorer = AnswerScorer(found, everyones_names)
    problems = Problems()
    for _, trial in typed:
        stimulus = by_id.get((trial.id, trial.stimulus)) or latest_by_image[trial.stimulus]
        if stimulus["names"]:
            trial.names = stimulus["names"]
            scorer.score(trial)
        else:
            problems.add(f"{stimulus['source']} has no accepted names; add them to the table of images")
    problems.raise_any()
    return scorer


def _stored_answers(view: CatalogView, reading: Reading, repeat: str | None) -> StoredAnswers:
    """Those to the same images, under any id."""

    def read(database: Database) -> list[Row]:
        _define_shown(database, reading)
        return database.rows("""SELECT * EXCLUDE (recorded_at) FROM responses_log
                                SEMI JOIN shown USING (image_sha256) ORDER BY recorded_at, line, response""")

    rows = view.read(read)
    if repeat != "session" and any(row["response"].startswith(RECOVERED) for row in rows):
        raise BadInput(
            "these stimuli have answers that were recovered without their participants, so a copy would count twice; "
            "if this file was never imported, give --repeat session"
        )
    return StoredAnswers(rows)


def _store(view: CatalogView, stored: StoredAnswers, merger: Merger) -> Screened:
    rows = [row for sitting in merger.sittings for row in stored.new_rows(sitting)]
    n_known = 0
    for row, is_changed in _seen_again(merger):
        if is_changed:
            rows.append(row)
        elif row["recognized"] is not None:
            n_known += 1
    if rows:
        catalog.open_for_writing(view.store)
        now = datetime.now(UTC)
        files.append(view.store, RESPONSES, [row | {"recorded_at": now} for row in rows])
    return Screened(sum(row["recognized"] is not None for row in rows), n_known)


def _seen_again(merger: Merger) -> Iterator[tuple[Row, bool]]:
    """Each stored answer that the files have too, as it is now, and whether that is a change."""
    for trial in merger.seen_again:
        if trial.stored:
            now = answer_columns(trial)
            is_changed = any(now[name] != trial.stored[name] for name in ("recognized", "wording", "rt"))
            yield trial.stored | now, is_changed
