"""`factory results`: proportions correct, a tidy table, the figures and any fit, from files of trials."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from factory.answers.figures import drawing
from factory.answers.figures.accuracy import MOST_POINTS, AccuracyFigures
from factory.answers.figures.loss import loss_figure
from factory.answers.fits.fit import Fit, FitRequest
from factory.answers.fits.mixed.posterior import MixedFit
from factory.answers.fits.registry import FITS
from factory.answers.merging.merger import check_repeat, merge_sessions
from factory.answers.reading.files import AnswerFiles, find_files
from factory.answers.reading.options import Options
from factory.answers.reading.reader import read_answers
from factory.answers.reading.tasks import FORCED_CHOICE_TASKS
from factory.answers.records import Trial
from factory.answers.scoring.scorer import AnswerScorer
from factory.answers.summaries.grouping import grouping_columns, remarks_on_pooling
from factory.answers.summaries.scored_trials import ScoredTrials
from factory.answers.summaries.tables import observers_table, remarks_on_observers, responses_table, summary_table
from factory.answers.summaries.tidy import TidyTrials
from factory.catalog.arguments import listed_names, listed_paths
from factory.catalog.csv_files import write_table
from factory.errors import BadInput, Problems
from factory.inputs.tables import column_name
from factory.store.folders import Location, new_folder, read_marker, update_marker
from factory.store.schema import MARKER
from factory.store.sql.database import Row

_FEWEST_DRAWS = 25
_MOST_DRAWS = 10_000
# Release 0.2.0 did not note which files it had written. Of those, only these may not be written again.
_OPTIONAL_FILES_OF_0_2_0 = ["accuracy_by_loss.png", "accuracy_by_loss.pdf"]


@dataclass
class Results:
    folder: Path
    summary: list[Row]  # as in summary.csv
    remarks: list[str]
    files: list[str] = field(default_factory=list)  # the names of all that were written
    fit: dict[str, list[Row]] = field(default_factory=dict)  # its tables, by their files' names without `.csv`
    converged: bool | None = None  # None without a fit


@dataclass
class _Analysis:
    """All that the tables and the figures are made from."""

    scored: ScoredTrials
    by: list[str]
    tidy: TidyTrials
    chance: float | None
    summary: list[Row]
    observers: list[Row]
    fit: Fit | None = None


def results(
    files: Location | Sequence[Location],
    to: Location,
    by: str | Sequence[str] | None = None,
    participant: str | None = None,
    item: str | None = None,
    *,
    score: str | None = None,
    expected: str | None = None,
    response: str | None = None,
    where: str | None = None,
    repeat: str | None = None,
    chance: float | None = None,
    trials: Location | Sequence[Location] | None = None,
    names: str | None = None,
    doubts: Location | None = None,
    fit: str | None = None,
    draws: int | None = None,
    on_progress: Callable[[float, str], None] = lambda share, text: None,
) -> Results:
    """Writes the tables and figures of people's answers to the folder `to`, in place of any earlier results there.

    `files` are a runner's, or any tables of scored trials, or folders of them. `participant`, `item`, `score`,
    `expected` and `response` name columns, and `where` chooses rows. `trials` names the trial folders, if they are not
    near the files. `fit` may be `mixed`, whose chains then take `draws` each.
    """
    by = listed_names(by)
    options = Options(
        participant_column=participant,
        stimulus_column=item,
        score_column=score,
        expected_column=expected,
        response_column=response,
        where=where,
        by=[column_name(name) for name in by],
        trial_folders=listed_paths(trials),
        names=names,
    )
    _check_options(options, chance, fit, draws)
    check_repeat(repeat)
    answer_files = find_files(files, doubts)
    final_folder = Path(to).expanduser()
    earlier_files = read_marker(final_folder).get("files", _OPTIONAL_FILES_OF_0_2_0)

    with new_folder(to, "results", replace=True) as folder:
        scored, remarks = _read_and_score(answer_files, options, repeat)
        analysis = _summarize(scored, by, chance)
        remarks += remarks_on_pooling(scored, analysis.by)
        remarks += remarks_on_observers(scored, analysis.observers)
        if fit:
            analysis.fit = FITS[fit].fit(FitRequest(analysis.tidy, analysis.by, analysis.chance, draws, on_progress))
            remarks += analysis.fit.remarks
        _write_tables(analysis, folder)
        remarks += _draw_figures(analysis, folder)
        written_files = sorted(path.name for path in folder.iterdir() if path.name != MARKER)
        update_marker(folder, files=written_files)

    # A fit or a figure of earlier data must not pass for one of these.
    for path in final_folder.iterdir():
        if path.name in earlier_files and path.name not in written_files:
            path.unlink()

    outcome = Results(Path(to), analysis.summary, remarks, written_files)
    if analysis.fit:
        outcome.fit = analysis.fit.tables
        outcome.converged = analysis.fit.converged
    return outcome


def _check_options(options: Options, chance: float | None, fit: str | None, draws: int | None) -> None:
    problems = Problems()
    if chance is not None and not 0 <= chance < 1:
        problems.add(f"--chance must be a proportion, such as 0.5, not {chance}")
    if bool(options.expected_column) != bool(options.response_column):
        problems.add("--expected and --response go together: the right answer's column, and the given one's")
    if options.expected_column and options.score_column:
        problems.add("give either --score, or --expected with --response")
    if fit is not None and fit not in FITS:
        problems.add(f"--fit must be {' or '.join(FITS)}, not {fit!r}")
    if draws is not None and not fit:
        problems.add("--draws sets the length of a fit's chains; give --fit too")
    if draws is not None and not _FEWEST_DRAWS <= draws <= _MOST_DRAWS:
        problems.add(f"--draws must be from {_FEWEST_DRAWS} to {_MOST_DRAWS:,}, not {draws}")
    problems.raise_any()
    if fit:
        FITS[fit].check_installed()


def _read_and_score(answer_files: AnswerFiles, options: Options, repeat: str | None) -> tuple[ScoredTrials, list[str]]:
    """Returns each trial once, and remarks on how the files were read."""
    reading = read_answers(answer_files.tables, options)
    scorer = _score_typed_answers(reading.trials(), answer_files)
    merger = merge_sessions(reading.sessions, repeat)
    scored = ScoredTrials(merger.sessions, reading.swept_columns)
    remarks = [*reading.remarks(len(scored.trials)), *merger.remarks()]
    if scorer:
        remarks += scorer.list_for_review(scored.trials, "They count as wrong until they are settled; see n_unsettled.")
    return scored, remarks


def _score_typed_answers(trials: Sequence[Trial], answer_files: AnswerFiles) -> AnswerScorer | None:
    """Scores them against the accepted names in their rows. Returns None if nothing was typed."""
    typed_trials = [trial for trial in trials if trial.was_typed]
    if not typed_trials:
        return None
    nameless_sources = sorted({trial.stimulus for trial in typed_trials if not trial.accepted_names})
    if nameless_sources:
        raise BadInput(*(f"{source} has no accepted names; add them to trials.csv" for source in nameless_sources))
    scorer = AnswerScorer(answer_files, {trial.accepted_names for trial in typed_trials})
    for trial in typed_trials:
        scorer.score(trial)
    return scorer


def _summarize(scored: ScoredTrials, by: Sequence[str], chance: float | None) -> _Analysis:
    columns = grouping_columns(scored, by)
    for_figures = ["oddball"] if "oddball" in scored.columns else []
    tidy = scored.tidy(columns + for_figures)
    return _Analysis(
        scored,
        by=columns,
        tidy=tidy,
        chance=_chance_of_task(scored.trials) if chance is None else chance,
        summary=summary_table(scored, tidy, columns),
        observers=observers_table(scored),
    )


def _chance_of_task(trials: Sequence[Trial]) -> float | None:
    """Returns the chance level if all trials are of one forced-choice task."""
    for name, task in FORCED_CHOICE_TASKS.items():
        if all(trial.cells.get("task") == name and task.key_column in trial.cells for trial in trials):
            return 1 / task.n_choices
    # A table that was made from trials.csv has no column `task`, but its other columns tell.
    if all(trial.cells.get("oddball") for trial in trials):
        return 1 / 3
    if all(trial.cells.get("x_matches") for trial in trials):
        return 1 / 2
    return None


def _write_tables(analysis: _Analysis, folder: Path) -> None:
    tables = {"summary": analysis.summary, "observers": analysis.observers}
    if analysis.fit:
        tables |= analysis.fit.tables
    for name, rows in tables.items():
        _write_csv(folder / f"{name}.csv", rows[0].keys(), (row.values() for row in rows))
    responses = responses_table(analysis.scored, analysis.by)
    _write_csv(folder / "responses.csv", responses.keys(), zip(*responses.values(), strict=True))


def _write_csv(path: Path, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_table(file, columns, rows)


def _draw_figures(analysis: _Analysis, folder: Path) -> list[str]:
    """Returns remarks on what the figures leave out."""
    mixed_fit = analysis.fit if isinstance(analysis.fit, MixedFit) else None
    accuracy = AccuracyFigures(analysis.tidy, analysis.by, analysis.chance, mixed_fit)
    for name, figure in accuracy.figures(analysis.summary):
        drawing.save(figure, folder / name)
    by_loss = loss_figure(analysis.scored, analysis.chance)
    if by_loss:
        drawing.save(by_loss, folder / "accuracy_by_loss")

    if len(analysis.summary) > MOST_POINTS:
        return [f"The figure `accuracy` shows the first {MOST_POINTS} of the {len(analysis.summary):,} rows."]
    return []
