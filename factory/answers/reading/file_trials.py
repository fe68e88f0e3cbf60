"""Turns the rows of one file into trials, by the rule of its layout."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from factory.answers.reading import columns
from factory.answers.reading.cells import digest, is_missing, read_code, read_date, read_score, read_typed
from factory.answers.reading.layouts.layout import Gorilla, JsPsych, Layout, Runner
from factory.answers.records import Origin, Sitting, Trial
from factory.answers.scoring.doubts import names_column
from factory.catalog.csv_files import unguarded
from factory.errors import BadInput, Problems
from factory.inputs.tables import TableRow

STIMULUS_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])")
_RANDOM_SESSION = re.compile(r"s[0-9a-z]{12}")
_OF_DISCRIMINATION = {"oddball", "oddball_position", "odd_position", "image_3", "x_matches"}
NO_SCORE = "no score"


@dataclass
class FileTrials:
    sittings: list[Sitting] = field(default_factory=list)
    used: str = ""  # which columns
    passed_over: Counter[str] = field(default_factory=Counter)
    # jsPsych's rows with neither a response nor a score. They are trials only if their stimulus is one.
    silent: list[Trial] = field(default_factory=list)
    n_against_key: int = 0  # scores that someone has added to a runner's file, and that trials.csv contradicts


class FileReader:
    def __init__(self, layout: Layout, rows: Sequence[TableRow]) -> None:
        """`rows` are those that `--where` has left."""
        self._layout = layout
        self._options = layout.options
        self._rows = layout.trial_rows(rows)
        self._result = FileTrials(passed_over=Counter(layout.passed_over.values()))

    def read(self) -> FileTrials:
        if not self._rows:
            return self._result
        self._refuse_other_tasks()
        stimuli = self._stimuli_by_id() if self._options.for_catalog else self._stimuli_by_source()
        shown = [row for row in self._rows if row.line in stimuli]
        self._find_columns(shown or self._rows)
        if isinstance(self._layout, Gorilla):
            self._layout.refuse_several_responses(set(stimuli))

        problems = Problems()
        observers = {row.line: self._observer(row.cells) for row in shown}
        self._answered = self._answered_pictures() if isinstance(self._layout, JsPsych) else set()
        sittings: dict[tuple[str, ...], Sitting] = {}
        for line, cells in self._rows:
            try:
                if line not in stimuli:
                    self._pass_over_without_stimulus(cells)
                elif trial := self._trial(TableRow(line, cells), stimuli[line], observers[line]):
                    key = observers[line], cells.get(self._session, ""), cells.get(self._date, "")
                    if key not in sittings:
                        sittings[key] = self._new_sitting(*key)
                    sittings[key].trials.append(trial)
            except BadInput as error:
                problems.add(f"line {line}: {error}")
        problems.raise_any()
        self._result.sittings = _joined(list(sittings.values()))
        return self._result

    def _refuse_other_tasks(self) -> None:
        is_discrimination = self._rows[0].cells.keys() & _OF_DISCRIMINATION or any(
            cells.get("task") in Runner.CHOICES for _, cells in self._rows
        )
        if self._options.for_catalog and is_discrimination:
            raise BadInput(
                "is from an oddity or abx task, which does not show what people recognize; use `factory results`"
            )

    def _stimuli_by_source(self) -> dict[int, str]:
        named, flag = self._options.stimulus_column, self._options.flag("stimulus")
        self._stimulus = columns.find_columns(self._rows, columns.SOURCE, named, flag, str)
        sources = {line: columns.value_of(cells, self._stimulus) for line, cells in self._rows}
        if self._layout.has_other_rows:
            return {line: unguarded(source) for line, source in sources.items() if not is_missing(source)}
        return {line: unguarded(source) for line, source in sources.items() if source}

    def _stimuli_by_id(self) -> dict[int, str]:
        """An id may be part of a path, or of HTML."""
        if named := self._options.stimulus_column:
            names = columns.named_columns(self._rows, named, "--id-column")
        else:
            names = [name for name in columns.ID if name in self._rows[0].cells]
        # A column `id` may be the observer's, or count the rows.
        with_ids = [name for name in names if any(STIMULUS_ID.search(cells[name].lower()) for _, cells in self._rows)]
        self._stimulus = with_ids or names
        found = {}
        for line, cells in self._rows:
            column = next((name for name in self._stimulus if cells[name]), None)
            if column is None:
                continue
            ids = set(STIMULUS_ID.findall(cells[column].lower()))
            if len(ids) > 1:
                raise BadInput(f"line {line}: {column} names {len(ids)} stimuli; a naming task shows one at a time")
            if ids:
                found[line] = ids.pop()
            elif column in ("id", "image") and not is_missing(cells[column]):
                found[line] = PureWindowsPath(cells[column]).stem.lower()  # no stimulus has it, which will be said
        if not found:
            raise BadInput("has no rows with a stimulus's id; --id-column names the column that holds it, or its image")
        return found

    def _find_columns(self, rows: Sequence[TableRow]) -> None:
        options, layout = self._options, self._layout
        self._participant = columns.find_columns(
            self._rows, columns.PARTICIPANT, options.participant_column, options.flag("participant"), read_code
        )
        self._session = columns.first_column(rows, columns.SESSION)
        self._date = columns.first_column(rows, columns.DATE)
        self._score: list[str] = []
        self._expected = self._response = self._typed = self._names = ""
        if options.expected_column and options.response_column:
            self._expected = columns.named_columns(rows, options.expected_column, "--expected")[0]
            self._response = columns.named_columns(rows, options.response_column, "--response")[0]
        else:
            self._score = self._score_columns(rows)
            self._typed = layout.typed_column(rows)
        if self._typed and not options.for_catalog:
            self._names = names_column(
                rows[0].cells, options.names, is_needed=isinstance(layout, Runner) and not self._score
            )
            self._typed = self._typed if self._names else ""
        self._refuse_missing_columns()

        places = layout.place_columns(rows)
        self._origin = Origin(
            layout.path, digest(layout.path.name), places, self._score, self._participant, isinstance(layout, Runner)
        )
        self._result.used = self._described_columns()

    def _score_columns(self, rows: Sequence[TableRow]) -> list[str]:
        named = self._options.score_column
        for pattern in () if named else columns.SCORE:
            if columns.filled(rows, pattern):
                break
            if blank := columns.matching(rows, pattern):
                return blank[:1]  # it is still to be scored, and no lesser column may stand in
        return columns.find_columns(rows, columns.SCORE, named, self._options.flag("score"), read_score)

    def _refuse_missing_columns(self) -> None:
        options, problems = self._options, Problems()
        has_key = isinstance(self._layout, Runner) and not options.for_catalog
        if not (self._score or self._typed or self._expected or has_key):
            if options.for_catalog:
                problems.add(
                    "has no column `answer` with what was typed, nor `recognized` with 1 where that named the object "
                    "and 0 elsewhere; add one, or give --score-column"
                )
            else:
                problems.add(
                    "has no column `correct`; name another with --score, or name the right answer and the given one "
                    "with --expected COLUMN --response COLUMN"
                )
        if not self._participant and not options.participant:
            way_out = "--participant-column, or say whose it is with --participant"
            problems.add(
                f"has no column `participant`; name another with {way_out if options.for_catalog else '--participant'}"
            )
        if not self._stimulus:
            problems.add("has no column `source`; name another with --item")
        problems.raise_any()

    def _described_columns(self) -> str:
        scored_by = list(self._score)
        if self._expected:
            scored_by.append(f"{self._response} against {self._expected}")
        if self._typed:
            scored_by.append(f"what is typed under {self._typed}")
        elif isinstance(self._layout, Runner):
            scored_by.append("response against trials.csv")
        roles = {
            "observer": self._participant or ["--participant"],
            "stimulus": self._stimulus,
            "score": scored_by,
            "session": [name for name in (self._session, self._date) if name],
        }
        return "; ".join(f"the {role} from {' and '.join(names)}" for role, names in roles.items() if names)

    def _observer(self, cells: dict[str, str]) -> str:
        code = columns.value_of(cells, self._participant) or self._options.participant or ""
        # The catalog holds hashes of codes that still have a spreadsheet's guard.
        return read_code(code if self._options.for_catalog else unguarded(code))

    def _has_answer(self, cells: dict[str, str]) -> bool:
        given = columns.value_of(cells, self._score), cells.get(self._typed, ""), cells.get(self._response, "")
        return not all(map(is_missing, given))

    def _answered_pictures(self) -> set[tuple[str, str]]:
        """By observer, in the whole file. A picture whose answer `--where` has left out did not run out of time."""
        answered = set()
        for _, cells in self._layout.rows:
            if self._has_answer(cells):
                shown = columns.value_of(cells, self._stimulus)
                stimuli = STIMULUS_ID.findall(shown.lower()) if self._options.for_catalog else [unguarded(shown)]
                answered |= {(self._observer(cells), stimulus) for stimulus in stimuli}
        return answered

    def _pass_over_without_stimulus(self, cells: dict[str, str]) -> None:
        if self._has_answer(cells) and not (self._layout.has_other_rows or self._options.for_catalog):
            raise BadInput(f"{self._stimulus[0]} is empty; fill it in, or leave such rows out with --where")
        self._result.passed_over["no stimulus"] += 1

    def _trial(self, row: TableRow, stimulus: str, observer: str) -> Trial | None:
        line, cells = row
        layout = self._layout
        trial = Trial(line, stimulus, cells, rt=layout.rt(cells, self._score))
        score = columns.value_of(cells, self._score)
        by_key = layout.score_by_key(cells) if isinstance(layout, Runner) else None
        if not is_missing(score) and not self._is_left_to_names(score):
            trial.correct = read_score(score)
            if trial.correct is None:
                raise BadInput(f"{self._score[0]} is {score!r}; score it as 1 or 0, or leave the row out with --where")
            if by_key is not None and by_key != trial.correct:
                self._result.n_against_key += 1
        elif by_key is not None:
            trial.correct = by_key
        elif isinstance(layout, JsPsych) and not self._has_answer(cells):
            if not self._take_silent(trial, observer, score):
                return None
        elif self._expected and not is_missing(cells[self._expected]):
            self._take_response(trial)
        elif self._typed:
            trial.typed = read_typed(cells[self._typed])
            trial.names = cells.get(self._names, "")
        elif self._options.for_catalog and not score:
            raise BadInput(f"{self._score[0]} is ''; score it as 1 or 0, or write NA to leave it out")
        else:
            self._result.passed_over[NO_SCORE] += 1
            return None

        if not observer:
            raise BadInput(f"{self._participant[0]} is empty; fill it in, or leave such rows out with --where")
        if trial.correct is False and layout.is_unanswered(cells, self._score):
            trial.is_unanswered = True
        if self._typed:
            trial.wording = digest(observer, read_code(unguarded(read_typed(cells[self._typed]))))
        trial.was_typed = trial.typed is not None
        return trial

    def _is_left_to_names(self, score: str) -> bool:
        """Gorilla scores any text as 0 unless it is the very one in its spreadsheet."""
        is_gorillas_own = isinstance(self._layout, Gorilla) and self._score == ["correct"]
        return is_gorillas_own and bool(self._typed) and read_score(score) is False

    def _take_silent(self, trial: Trial, observer: str, score: str) -> bool:
        """For a row of jsPsych with no score and nothing typed. Returns whether it may be a trial."""
        cells = trial.cells
        if (observer, trial.stimulus) in self._answered and score != "null":
            self._result.passed_over["pictures that are answered in another row"] += 1
            return False
        if not is_missing(cells.get("response", "")) and not self._typed:
            if self._options.for_catalog:
                raise BadInput("has a response and no score; score it as 1 or 0, or leave the row out with --where")
            self._result.passed_over[NO_SCORE] += 1
            return False
        trial.correct = False
        trial.is_unanswered = self._typed != "answer"  # an empty box is an answer
        self._result.silent.append(trial)
        return True

    def _take_response(self, trial: Trial) -> None:
        """Whether it was a choice or free text shows only once all files are read."""
        response = trial.cells[self._response]
        if is_missing(response):
            trial.correct = False
            trial.is_unanswered = True
        else:
            trial.typed = read_typed(response)
            trial.names = unguarded(trial.cells[self._expected])

    def _new_sitting(self, observer: str, session: str, date: str) -> Sitting:
        parts = read_date(date)
        marks = {"session": read_code(session), **(parts._asdict() if parts else {})}
        is_unique = self._origin.is_from_runner and bool(_RANDOM_SESSION.fullmatch(session))
        hashes = {name: digest(value) for name, value in marks.items() if value}
        return Sitting(self._origin, observer, hashes, is_unique=is_unique)


def _joined(sittings: Sequence[Sitting]) -> list[Sitting]:
    """Two spellings of one session, or two seconds of one minute, are one sitting."""
    joined: dict[object, Sitting] = {}
    for sitting in sittings:
        first = joined.setdefault((sitting.observer, *sitting.marks.items()), sitting)
        if first is not sitting:
            first.trials += sitting.trials
    return list(joined.values())
