"""`factory screen`: adds recognizability to the catalog, from people's answers or from the networks' pre-screen."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from factory.answers.merging.merger import Merger, check_repeat, merge_sessions
from factory.answers.merging.stored import StoredAnswers, answer_columns
from factory.answers.reading.columns import accepted_names_column, no_accepted_names
from factory.answers.reading.files import AnswerFiles, find_files
from factory.answers.reading.options import Options
from factory.answers.reading.reader import Reading, read_answers
from factory.answers.records import Trial, trials_of
from factory.answers.scoring.scorer import AnswerScorer
from factory.catalog.classifying import classify
from factory.catalog.view import CatalogView, open_view
from factory.errors import BadInput, Problems
from factory.store.folders import Location
from factory.store.records import log_files, publishing
from factory.store.records.recovery import RECOVERED
from factory.store.schema import RESPONSES
from factory.store.sql.database import Database, Row, identifier
from factory.wording import counted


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
    """Adds people's `responses` to the catalog. Without them, it adds what two networks make of each stimulus.

    `where` chooses among the rows of the `responses`, or else among the stimuli that the networks look at.
    `participant` is for a file that names none. `repeat` says what a second version of a participant's answers is: a
    new `session`, or a `correction`. Typed answers are scored against the label `names`, and those that are not
    plainly right go to the file `doubts`.
    """
    if not responses and any([participant, repeat, names, doubts, id_column, score_column, participant_column]):
        raise BadInput("every option but --where is for reading answers; name their files with --responses")
    check_repeat(repeat)
    view = open_view(target)
    if not responses:
        screened = Screened(*classify(view, where, on_progress))
        publishing.publish(view.store)
        return screened

    answer_files = find_files(responses, doubts)
    if participant and len(answer_files.tables) > 1:
        raise BadInput("--participant is for one file; import them one at a time, or add a column `participant`")
    options = Options(
        for_catalog=True,
        participant_column=participant_column,
        stimulus_column=id_column,
        score_column=score_column,
        participant=participant,
        where=where,
        names=names,
    )
    screened, remarks = _import_answers(view, answer_files, options, repeat)
    publishing.publish(view.store)
    for remark in remarks:
        on_remark(remark)
    return screened


def _import_answers(
    view: CatalogView, answer_files: AnswerFiles, options: Options, repeat: str | None
) -> tuple[Screened, list[str]]:
    """Stores the new answers, and also returns remarks for the user. With any problem, it stores nothing."""
    reading = read_answers(answer_files.tables, options)
    _replace_ids_by_images(view, reading)
    scorer = _score_typed_answers(view, reading, answer_files, options.names)
    stored = _load_stored_answers(view, reading, repeat)
    merger = merge_sessions(reading.sessions, repeat, stored.sessions_of_same_observers(reading.sessions))

    trials = trials_of(merger.sessions) + [trial for trial in merger.seen_again if trial.stored_row]
    remarks = [*reading.remarks(len(trials)), *merger.remarks()]
    n_unanswered = sum(trial.is_unanswered for trial in trials)
    if n_unanswered:
        remarks.append(f"Counted {counted(n_unanswered, 'trial')} that ran out of time as not recognized.")
    if scorer:
        remarks += scorer.list_for_review(trials, "Their stimuli have no recognized_fraction until they are settled.")
    return _store_answers(view, stored, merger), remarks


class _KnownImages(NamedTuple):
    by_id: dict[str, str]  # the hash of each answered id's image, whether or not it is still in the catalog
    in_catalog: set[str]  # the hashes of the answered images that are


def _replace_ids_by_images(view: CatalogView, reading: Reading) -> None:
    """Makes each trial's `stimulus` the hash of its image, and moves the id that was there to `id`.

    The image must be that of a stimulus in the catalog, but the id need not be. A renamed picture gives the same
    images under new ids, while the files of answers keep the old ones.
    """
    images = _look_up_images(view, reading.trials())
    problems = Problems()
    for session in reading.sessions:
        for trial in session.trials:
            trial.id = trial.stimulus
            image = _image_hash_in_file(trial) or images.by_id.get(trial.id, "")
            if image in images.in_catalog:
                trial.stimulus = image
            else:
                problems.add(f"{session.origin.path}: line {trial.line}: {_why_unknown(trial.id, image, images)}")
    problems.raise_any()


def _image_hash_in_file(trial: Trial) -> str:
    return trial.cells.get("image_sha256", "").lower().lstrip("'")


def _look_up_images(view: CatalogView, trials: Sequence[Trial]) -> _KnownImages:
    answered = {(trial.stimulus, _image_hash_in_file(trial)) for trial in trials}

    def query(database: Database) -> _KnownImages:
        rows = ({"id": stimulus_id, "image_sha256": image} for stimulus_id, image in answered)
        database.create("answered", {"id": "VARCHAR", "image_sha256": "VARCHAR"}, rows)
        database.execute("""
            CREATE TABLE ever_made AS
            SELECT id, image_sha256 FROM journal_log SEMI JOIN answered USING (id)""")
        in_catalog = database.execute("""
            SELECT image_sha256 FROM stimuli
            SEMI JOIN (FROM ever_made UNION ALL FROM answered) USING (image_sha256)""").fetchall()
        by_id = dict(database.execute("FROM ever_made").fetchall())
        return _KnownImages(by_id, {image for (image,) in in_catalog})

    # Publishing would find any damage too, but only after the answers were stored.
    return view.read(query, checked=True)


def _why_unknown(stimulus_id: str, image: str, images: _KnownImages) -> str:
    if stimulus_id not in images.by_id:
        return f"no stimulus here has the id {stimulus_id!r}; is this the right target?"
    if image != images.by_id[stimulus_id]:
        return f"{stimulus_id} has been remade since it was shown; delete the row"
    return (
        f"no stimulus here has the id {stimulus_id!r} or its image, as it has been removed or has left the manifest; "
        "if its picture was renamed, run the manifest first"
    )


def _create_shown_table(database: Database, reading: Reading) -> None:
    """Creates the table `shown`, with the hashes of the answered images."""
    images = {trial.stimulus for trial in reading.trials()}
    database.create("shown", {"image_sha256": "VARCHAR"}, ({"image_sha256": image} for image in images))


def _score_typed_answers(
    view: CatalogView, reading: Reading, answer_files: AnswerFiles, names: str | None
) -> AnswerScorer | None:
    """Scores them against the accepted names in the catalog. Returns None if nothing was typed."""
    typed_trials = [trial for trial in reading.trials() if trial.was_typed]
    if not typed_trials:
        return None

    def query(database: Database) -> tuple[list[Row], list[str]]:
        label = identifier(_names_label(database, names, reading, typed_trials[0]))
        _create_shown_table(database, reading)
        stimuli = database.rows(f"""
            SELECT id, image_sha256, source, {label} AS names
            FROM stimuli SEMI JOIN shown USING (image_sha256) ORDER BY finished_at, id""")
        all_labels = database.value(f"SELECT list(DISTINCT {label}) FILTER ({label} IS NOT NULL) FROM stimuli")
        return stimuli, all_labels or []

    stimuli, all_labels = view.read(query)
    by_id_and_image = {(row["id"], row["image_sha256"]): row for row in stimuli}
    latest_by_image = {row["image_sha256"]: row for row in stimuli}  # for a picture that has been renamed since
    scorer = AnswerScorer(answer_files, all_labels)
    problems = Problems()
    for trial in typed_trials:
        stimulus = by_id_and_image.get((trial.id, trial.stimulus), latest_by_image[trial.stimulus])
        if stimulus["names"]:
            trial.accepted_names = stimulus["names"]
            scorer.score(trial)
        else:
            problems.add(f"{stimulus['source']} has no accepted names; add them to the table of images")
    problems.raise_any()
    return scorer


def _names_label(database: Database, names: str | None, reading: Reading, first_typed: Trial) -> str:
    """Returns the catalog's column of accepted names. Without one, the error points to the first typed answer."""
    labels = [name for name in database.columns("FROM stimuli") if name.startswith("label_")]
    try:
        label = accepted_names_column(labels, names)
        if label is None:
            raise no_accepted_names()
    except BadInput as error:
        path = next(session.origin.path for session in reading.sessions if first_typed in session.trials)
        raise BadInput(f"{path}: line {first_typed.line}: {error}") from None
    return label


def _load_stored_answers(view: CatalogView, reading: Reading, repeat: str | None) -> StoredAnswers:
    """Returns the stored answers to the same images, under any id."""

    def query(database: Database) -> list[Row]:
        _create_shown_table(database, reading)
        return database.rows("""
            SELECT * EXCLUDE (recorded_at) FROM responses_log
            SEMI JOIN shown USING (image_sha256) ORDER BY recorded_at, line, response""")

    rows = view.read(query)
    if repeat != "session" and any(row["response"].startswith(RECOVERED) for row in rows):
        raise BadInput(
            "these stimuli have answers that were recovered without their participants, so a copy would count twice; "
            "if this file was never imported, give --repeat session"
        )
    return StoredAnswers(rows)


def _store_answers(view: CatalogView, stored: StoredAnswers, merger: Merger) -> Screened:
    """Stores the new answers, and a new version of each stored one that has changed. A doubt is stored uncounted."""
    rows = [row for session in merger.sessions for row in stored.new_rows(session)]
    n_known = 0
    for trial in merger.seen_again:
        if trial.stored_row is None:
            continue
        row = trial.stored_row | answer_columns(trial)
        if any(row[name] != trial.stored_row[name] for name in ("recognized", "wording", "rt")):
            rows.append(row)
        elif row["recognized"] is not None:
            n_known += 1
    if rows:
        publishing.open_for_writing(view.store)
        now = datetime.now(UTC)
        log_files.append(view.store, RESPONSES, [row | {"recorded_at": now} for row in rows])
    n_added = sum(row["recognized"] is not None for row in rows)
    return Screened(n_added, n_known)
