"""Adds recognizability to the catalog: from people's answers, or as a model's pre-screen from a classifier."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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
        by_file = _with_images(view, by_file)
        if any(answer.typed is not None for answers in by_file.values() for answer in answers):
            by_file = _marked(view, by_file, names, doubts_file(doubts, list(by_file)), on_remark)
        result = _import(view, by_file, repeat, on_remark)
    else:
        result = Screened(*classify(view, where, on_progress))
    catalog.publish(view.store)
    return result


def _with_images(view: CatalogView, by_file: ByFile) -> ByFile:
    """Gives each answer the hash of the image that was shown, which must be that of one of the target's stimuli.

    Its id need not be. A renamed picture gives the same images under new ids, while the files keep the old ones.
    """
    named = {(answer.id, answer.image_sha256) for answers in by_file.values() for answer in answers}

    def read(database: Database) -> tuple[dict[str, str], set[str]]:
        columns = {"id": "VARCHAR", "image_sha256": "VARCHAR"}
        database.create("answered", columns, ({"id": one, "image_sha256": image} for one, image in named))
        database.execute("CREATE TABLE ever AS SELECT id, image_sha256 FROM journal_log SEMI JOIN answered USING (id)")
        current = database.execute("""
            SELECT image_sha256 FROM stimuli
            SEMI JOIN (FROM ever UNION ALL FROM answered) USING (image_sha256)""").fetchall()
        return dict(database.execute("FROM ever").fetchall()), {image for (image,) in current}

    image_of_id, current_images = view.read(read)
    problems = Problems()
    identified: ByFile = defaultdict(list)
    for path, answers in by_file.items():
        for answer in answers:
            place = f"{path}: line {answer.line}"
            image = answer.image_sha256 or image_of_id.get(answer.id)
            if image is not None and image in current_images:
                identified[path].append(answer._replace(image_sha256=image))
            elif answer.id not in image_of_id:
                problems.add(f"{place}: no stimulus here has the id {answer.id!r}; is this the right target?")
            elif image != image_of_id[answer.id]:
                problems.add(f"{place}: {answer.id} has been remade since it was shown; delete the row")
            else:
                problems.add(
                    f"{place}: no stimulus here has the id {answer.id!r} or its image, as it has been removed or has "
                    "left the manifest; if its picture was renamed, run the manifest first"
                )
    problems.raise_any()
    return identified


def _define_shown(database: Database, by_file: ByFile) -> None:
    """Defines `shown`, the hashes of the answered images."""
    images = {answer.image_sha256 for answers in by_file.values() for answer in answers}
    database.create("shown", {"image_sha256": "VARCHAR"}, ({"image_sha256": image} for image in images))


def _marked(
    view: CatalogView, by_file: ByFile, names: str | None, doubts: Path, on_remark: Callable[[str], None]
) -> ByFile:
    """With the typed answers scored. The doubtful ones stay without a score."""
    typed = [(path, answer) for path, answers in by_file.items() for answer in answers if answer.typed is not None]

    def read(database: Database) -> tuple[list[Row], list[str]]:
        problems = Problems()
        first_path, first_answer = typed[0]
        with problems.collect(f"{first_path}: line {first_answer.line}"):
            label = identifier(names_label(database.columns("FROM stimuli"), names))
        problems.raise_any()
        _define_shown(database, by_file)
        shown = database.rows(f"""SELECT id, image_sha256, source, {label} AS names
                                  FROM stimuli SEMI JOIN shown USING (image_sha256) ORDER BY finished_at, id""")
        return shown, database.value(f"SELECT list(DISTINCT {label}) FILTER ({label} IS NOT NULL) FROM stimuli") or []

    shown, everyones_names = view.read(read)
    by_id = {(row["id"], row["image_sha256"]): row for row in shown}
    latest_by_image = {row["image_sha256"]: row for row in shown}

    def stimulus_of(answer: Answer) -> Row:
        return by_id.get((answer.id, answer.image_sha256)) or latest_by_image[answer.image_sha256]

    if nameless := sorted({stimulus_of(answer)["source"] for _, answer in typed if not stimulus_of(answer)["names"]}):
        raise BadInput(*(f"{source} has no accepted names; add them to the table of images" for source in nameless))
    marker = Marker(doubts, everyones_names)

    def marked(answer: Answer) -> Answer:
        if answer.typed is None:
            return answer
        return answer._replace(recognized=marker(answer.typed, stimulus_of(answer)["names"]))

    result = {path: list(map(marked, answers)) for path, answers in by_file.items()}
    if remark := marker.save():
        on_remark(remark)
    return result


def _stored_answers(view: CatalogView, by_file: ByFile) -> list[Row]:
    """Those to the same images, under any id."""

    def read(database: Database) -> list[Row]:
        _define_shown(database, by_file)
        return database.rows("SELECT * EXCLUDE (recorded_at) FROM responses_log SEMI JOIN shown USING (image_sha256)")

    return view.read(read)


class _StoredAnswers:
    """The answers that are stored, and those that this command's earlier files will add."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.by_response: dict[str, Row] = {}
        self._ids_by_image: dict[str, set[str]] = defaultdict(set)
        self.add(rows)

    def add(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self.by_response[row["response"]] = row
            self._ids_by_image[row["image_sha256"]].add(row["id"])

    def under_stored_id(self, answer: Answer) -> Answer:
        """Gives it the id under which its participant has answered that image before, so that a copy is found."""
        for stimulus_id in answer.id, *sorted(self._ids_by_image[answer.image_sha256]):
            if sittings.has_answered(answer.participant, stimulus_id, self.by_response):
                return answer._replace(id=stimulus_id)
        return answer


def _import(view: CatalogView, by_file: ByFile, repeat: str | None, on_remark: Callable[[str], None]) -> Screened:
    stored = _StoredAnswers(_stored_answers(view, by_file))
    if repeat != "session" and any(response.startswith(RECOVERED) for response in stored.by_response):
        raise BadInput("these stimuli have answers that were recovered without their participants, so a copy would "
                       "count twice; if this file was never imported, give --repeat session")  # fmt: skip
    problems = Problems()
    placed = sittings.Placed()
    for path, answers in by_file.items():
        with problems.collect(str(path)):
            of_file = sittings.place(list(map(stored.under_stored_id, answers)), path.name, stored.by_response, repeat)
            stored.add(of_file.new + of_file.rescored)
            placed.add(of_file)
    problems.raise_any()

    changed = dict.fromkeys(row["response"] for row in placed.new + placed.rescored)
    rows = [stored.by_response[response] for response in changed]
    if rows:
        catalog.open_for_writing(view.store)
        now = datetime.now(UTC)
        files.append(view.store, RESPONSES, [row | {"recorded_at": now} for row in rows])
    for remark in _remarks(placed, by_file):
        on_remark(remark)
    return Screened(sum(row["recognized"] is not None for row in rows), placed.known)


def _remarks(placed: sittings.Placed, by_file: ByFile) -> Iterator[str]:
    if placed.later_sessions:
        yield (
            f"{placed.later_sessions:,} of the participants had answered these stimuli before. This counts as "
            "another session, beside the earlier one."
        )
    if placed.corrected:
        yield (
            f"This counts as a corrected copy: {placed.corrected:,} earlier scores were replaced. If it is "
            "another session, import the earlier file again with --repeat correction, then this one with "
            "--repeat session."
        )
    if placed.reopened:
        yield (
            f"{placed.reopened:,} answers that had a score are doubtful now. If they were settled in another file of "
            "doubts, give the command again, and name that file with --doubts."
        )
    if timeouts := sum(answer.timed_out for answers in by_file.values() for answer in answers):
        yield f"{timeouts:,} trials ran out of time, and count as not recognized."
