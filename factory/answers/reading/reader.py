"""The one reader of people's answers, for `screen` and for `results`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from factory.answers.reading import swept_parameters, where
from factory.answers.reading.cells import read_code, read_level
from factory.answers.reading.file_trials import NO_SCORE, STIMULUS_ID, FileReader, FileTrials
from factory.answers.reading.layouts.layout import Layout, Runner, layout_of
from factory.answers.reading.trial_folders import Keys
from factory.answers.records import Options, Sitting, Trial, counted
from factory.errors import BadInput, Problems
from factory.inputs.tables import TableRow, column_name, read_table_file

# One of these marks the header, below any title.
_HEADINGS = (
    *("participant", "correct", "id", "recognized", "is_correct", "task", "image", "stimulus", "stimulus_id"),
    *("subject", "subj", "observer", "participant_id", "participant_private_id", "stim_file", "trial_type"),
)
_MOST_LISTED = 5


@dataclass
class Reading:
    """The trials of all files, before those that repeat others are merged."""

    sittings: list[Sitting] = field(default_factory=list)
    keys: Keys = field(default_factory=lambda: Keys([]))
    swept: list[str] = field(default_factory=list)  # the columns of swept parameters
    files: Counter[tuple[str, str]] = field(default_factory=Counter)  # by their layout and the columns used
    files_without_trials: list[Path] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # rows, by the reason
    n_against_key: int = 0

    def trials(self) -> Iterator[Trial]:
        return (trial for sitting in self.sittings for trial in sitting.trials)

    def account(self, n_trials: int) -> Iterator[str]:
        """Says what was read. `n_trials` counts each trial once."""
        observers = counted(len({sitting.observer for sitting in self.sittings}), "observer")
        yield f"Read {counted(n_trials, 'trial')} of {observers} from {counted(self.files.total(), 'file')}."
        for (layout, used), count in self.files.items():
            yield f"Read {counted(count, 'file')} as {layout}: {used}."
        for experiment, key in self.keys.found.items():
            yield f"Experiment {experiment} is the trial folder {key.folder}."
        if self.passed_over:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in self.passed_over.most_common())
            yield f"Passed over {counted(self.passed_over.total(), 'row')} ({reasons})."
        if self.files_without_trials:
            names = ", ".join(map(str, self.files_without_trials[:_MOST_LISTED]))
            more = ", and more" if len(self.files_without_trials) > _MOST_LISTED else ""
            yield f"Found no trials in {counted(len(self.files_without_trials), 'file')}: {names}{more}."
        if self.n_against_key:
            yield f"In {counted(self.n_against_key, 'trial')}, the file's own score contradicts trials.csv, and stands."


def read_answers(paths: Sequence[Path], options: Options) -> Reading:
    """Reports the problems of all files together."""
    reading = Reading(keys=Keys(options.trial_folders))
    layouts = _opened(paths, options, reading)
    reading.swept = swept_parameters.add_swept(
        [row.cells for layout in layouts if isinstance(layout, Runner) for row in layout.rows]
    )
    problems = Problems()
    found = []
    for layout, rows in zip(layouts, _chosen_rows(layouts, options.where, reading), strict=True):
        with problems.collect(str(layout.path)):
            found.append((layout, FileReader(layout, rows).read()))
    problems.raise_any()

    _drop_silent_screens([of_file for _, of_file in found])
    for layout, of_file in found:
        reading.sittings += of_file.sittings
        reading.passed_over += of_file.passed_over
        reading.n_against_key += of_file.n_against_key
        if of_file.sittings:
            reading.files[layout.name, of_file.used] += 1
        else:
            reading.files_without_trials.append(layout.path)
    if not reading.sittings:
        raise BadInput(" ".join(["there are no scored trials.", *list(reading.account(0))[1:]]))
    if options.expected_column:
        _score_choices(reading)
    return reading


def _opened(paths: Sequence[Path], options: Options, reading: Reading) -> list[Layout]:
    named = options.stimulus_column, options.score_column, options.participant_column
    headings = [*(column_name(name) for name in named if name), *_HEADINGS]
    problems = Problems()
    layouts = []
    for path in paths:
        with problems.collect(str(path)):
            rows = _rows_of(path, headings, options)
            if not rows:
                reading.files_without_trials.append(path)
                continue
            layouts.append(layout_of(path, rows, options))
            layouts[-1].complete(reading.keys)
    problems.raise_any()
    return layouts


def _rows_of(path: Path, headings: Sequence[str], options: Options) -> list[TableRow]:
    try:
        return read_table_file(path, headings, twins=True)
    except BadInput as error:
        if not str(error).startswith("has no column"):
            raise
        flags = ", ".join(options.flag(role) for role in ("stimulus", "score", "participant"))
        raise BadInput(f"{error}; name its columns with {flags}") from None


def _chosen_rows(layouts: Sequence[Layout], condition: str | None, reading: Reading) -> list[list[TableRow]]:
    if not condition or not layouts:
        return [layout.rows for layout in layouts]
    is_chosen = where.fulfilled(condition, [row.cells for layout in layouts for row in layout.rows])
    reading.passed_over += Counter({"--where": is_chosen.count(False)})
    chosen, start = [], 0
    for layout in layouts:
        chosen.append(list(compress(layout.rows, is_chosen[start : start + len(layout.rows)])))
        start += len(layout.rows)
    return chosen


def _drop_silent_screens(files: Sequence[FileTrials]) -> None:
    """A fixation cross looks like a trial that ran out of time, but nobody ever has a score for it."""
    silent = {trial for of_file in files for trial in of_file.silent}
    if not silent:
        return
    trials = (trial for of_file in files for sitting in of_file.sittings for trial in sitting.trials)
    answered = {trial.stimulus for trial in trials if trial not in silent}
    screens = {trial for trial in silent if trial.stimulus not in answered and not STIMULUS_ID.search(trial.stimulus)}
    for of_file in files:
        for sitting in of_file.sittings:
            kept = [trial for trial in sitting.trials if trial not in screens]
            of_file.passed_over[NO_SCORE] += len(sitting.trials) - len(kept)
            sitting.trials = kept
        of_file.sittings = [sitting for sitting in of_file.sittings if sitting.trials]


def _score_choices(reading: Reading) -> None:
    """A response that is the right answer to any trial was a choice among those. Any other is free text."""
    choices = {read_code(read_level(trial.names)) for trial in reading.trials() if trial.names}
    for trial in reading.trials():
        if trial.typed is not None and (response := read_code(read_level(trial.typed))) in choices:
            trial.correct = response == read_code(read_level(trial.names))
            trial.typed = None
            trial.was_typed = False
