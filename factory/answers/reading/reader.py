"""The one reader of people's answers, for `screen` and for `results`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from factory.answers.reading.cells import read_comparable
from factory.answers.reading.file_trials import FileTrials, read_trials
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.layouts.registry import header_signs, layout_of
from factory.answers.reading.options import Options
from factory.answers.reading.row_reader import NO_SCORE
from factory.answers.reading.stimuli import STIMULUS_ID
from factory.answers.reading.swept_parameters import add_swept_columns
from factory.answers.reading.trial_folders import TrialFolders
from factory.answers.reading.where import meets_condition
from factory.answers.records import Session, Trial, trials_of
from factory.errors import BadInput, Problems
from factory.inputs.tables import TableRow, column_name, read_table_file
from factory.wording import counted

_MOST_FILES_NAMED = 5


@dataclass
class Reading:
    """The trials of all files, before copies are merged, and what the user is told about how they were read."""

    trial_folders: TrialFolders
    sessions: list[Session] = field(default_factory=list)
    swept_columns: list[str] = field(default_factory=list)
    n_files: Counter[tuple[str, str]] = field(default_factory=Counter)  # by their layout and the columns used
    files_without_trials: list[Path] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # the number of rows that are no trials, by the reason
    n_against_key: int = 0

    def trials(self) -> list[Trial]:
        return trials_of(self.sessions)

    def add(self, file: FileTrials) -> None:
        self.sessions += file.sessions
        self.passed_over += file.passed_over
        self.n_against_key += file.n_against_key
        if file.sessions:
            self.n_files[file.layout.name, file.columns_used] += 1
        else:
            self.files_without_trials.append(file.layout.path)

    def remarks(self, n_trials: int) -> list[str]:
        """Says what was read. `n_trials` is the number that is left once copies are merged."""
        observers = counted(len({session.observer for session in self.sessions}), "observer")
        files = counted(self.n_files.total(), "file")
        return [f"Read {counted(n_trials, 'trial')} of {observers} from {files}.", *self.details()]

    def details(self) -> Iterator[str]:
        """Says how the files were read, and what was passed over."""
        for (layout, columns_used), count in self.n_files.items():
            yield f"Read {counted(count, 'file')} as {layout}: {columns_used}."
        for experiment, key in self.trial_folders.keys.items():
            yield f"Experiment {experiment} is the trial folder {key.folder}."
        if self.passed_over:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.passed_over.most_common())
            yield f"Passed over {counted(self.passed_over.total(), 'row')} ({reasons})."
        if self.files_without_trials:
            names = ", ".join(str(path) for path in self.files_without_trials[:_MOST_FILES_NAMED])
            if len(self.files_without_trials) > _MOST_FILES_NAMED:
                names += ", and more"
            yield f"Found no trials in {counted(len(self.files_without_trials), 'file')}: {names}."
        if self.n_against_key:
            yield f"In {counted(self.n_against_key, 'trial')}, the file's own score contradicts trials.csv, and stands."


def read_answers(paths: Sequence[Path], options: Options) -> Reading:
    """Reads the trials of all the files, and reports their problems together. Typed answers have no score yet."""
    reading = Reading(TrialFolders(options.trial_folders))
    layouts = _open_files(paths, options, reading)
    runners_rows = [row.cells for layout in layouts if layout.is_from_runner for row in layout.rows]
    reading.swept_columns = add_swept_columns(runners_rows)
    chosen_rows = _choose_rows(layouts, options.where, reading)

    files = []
    problems = Problems()
    for layout, rows in zip(layouts, chosen_rows, strict=True):
        with problems.collect(str(layout.path)):
            files.append(read_trials(layout, rows))
    problems.raise_any()

    _drop_false_timeouts(files)
    for file in files:
        reading.add(file)
    if not reading.sessions:
        raise BadInput(" ".join(["there are no scored trials.", *reading.details()]))
    if options.expected_column:
        _score_choices(reading.trials())
    return reading


def _open_files(paths: Sequence[Path], options: Options, reading: Reading) -> list[Layout]:
    layouts = []
    problems = Problems()
    for path in paths:
        with problems.collect(str(path)):
            rows = _read_table(path, options)
            if rows:
                layout = layout_of(rows)(path, rows, options)
                layout.fill_in_cells(reading.trial_folders)
                layouts.append(layout)
            else:
                reading.files_without_trials.append(path)
    problems.raise_any()
    return layouts


def _read_table(path: Path, options: Options) -> list[TableRow]:
    named_by_user = options.stimulus_column, options.score_column, options.participant_column
    headings = [column_name(name) for name in named_by_user if name] + header_signs()
    try:
        return read_table_file(path, headings, allow_repeats=True)
    except BadInput as error:
        if str(error).startswith("has no column"):
            raise BadInput(f"{error}; name its columns with {', '.join(options.flags)}") from None
        raise


def _choose_rows(layouts: Sequence[Layout], condition: str | None, reading: Reading) -> list[list[TableRow]]:
    """Returns the rows of each file that meet the condition. It sees all files as one table."""
    if not condition or not layouts:
        return [layout.rows for layout in layouts]
    all_rows = [row.cells for layout in layouts for row in layout.rows]
    verdicts = meets_condition(all_rows, condition)
    if not all(verdicts):
        reading.passed_over["--where"] = verdicts.count(False)

    remaining_verdicts = iter(verdicts)
    chosen_rows = []
    for layout in layouts:
        own_verdicts = islice(remaining_verdicts, len(layout.rows))
        chosen_rows.append([row for row, is_chosen in zip(layout.rows, own_verdicts, strict=True) if is_chosen])
    return chosen_rows


def _drop_false_timeouts(files: Sequence[FileTrials]) -> None:
    """A fixation cross looks like a trial that ran out of time, but it has no id, and nobody has ever answered it."""
    timeouts = {trial for file in files for trial in file.possible_timeouts}
    if not timeouts:
        return
    trials = trials_of(session for file in files for session in file.sessions)
    answered = {trial.stimulus for trial in trials if trial not in timeouts}
    screens = {trial for trial in timeouts if trial.stimulus not in answered and not STIMULUS_ID.search(trial.stimulus)}
    for file in files:
        for session in file.sessions:
            n_before = len(session.trials)
            session.trials = [trial for trial in session.trials if trial not in screens]
            file.passed_over[NO_SCORE] += n_before - len(session.trials)
        file.sessions = [session for session in file.sessions if session.trials]


def _score_choices(trials: Sequence[Trial]) -> None:
    """For `--expected`: a response that is the right answer to any trial was a choice. Any other stays typed text."""
    choices = {read_comparable(trial.accepted_names) for trial in trials if trial.accepted_names}
    for trial in trials:
        if trial.typed_answer is None:
            continue
        response = read_comparable(trial.typed_answer)
        if response in choices:
            trial.correct = response == read_comparable(trial.accepted_names)
            trial.typed_answer = None
            trial.was_typed = False
