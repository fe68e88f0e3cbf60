"""Proportions correct, a tidy table, the figures and any fit, from files of trials."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from factory.answers.figures.accuracy import AccuracyFigures
from factory.answers.figures.loss import LOSSES, draw_by_loss
from factory.answers.fits.mixed.fitting import Fit, check_installed, fit_mixed
from factory.answers.merging.merger import check_repeat, merged
from factory.answers.reading.files import AnswerFiles, find_files
from factory.answers.reading.reader import Reading, read_answers
from factory.answers.records import Options
from factory.answers.scoring.doubts import AnswerScorer
from factory.answers.summaries.scored_trials import ScoredTrials
from factory.catalog.arguments import listed_names, listed_paths
from factory.catalog.csv_files import write_table
from factory.errors import BadInput, Problems
from factory.inputs.tables import column_name
from factory.store.database import Row
from factory.store.folders import Location, facts_of, new_folder, note_facts
from factory.store.schema import MARKER

_FEWEST_DRAWS, _MOST_DRAWS = 25, 10_000
_UNLISTED_FILES = ["accuracy_by_loss.png", "accuracy_by_loss.pdf"]  # release 0.2.0 did not note what it had written


@dataclass
class Results:
    folder: Path
    summary: list[Row]  # as in summary.csv
    remarks: list[str]
    files: list[str] = field(default_factory=list)  # the names of all that were written
    fit: dict[str, list[Row]] = field(default_factory=dict)  # its tables, by their files' names without `.csv`
    converged: bool | None = None  # None without a fit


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
    """`files` are a runner's, or any tables of scored trials, or folders of them. Earlier results in `to` are replaced.

    `participant`, `item`, `score`, `expected` and `response` name columns, and `where` chooses rows. `trials` names the
    trial folders, if they are not near the files. `fit` may be `mixed`, whose chains then take `draws` each.
    """
    options = Options(
        participant_column=participant,
        stimulus_column=item,
        score_column=score,
        expected_column=expected,
        response_column=response,
        where=where,
        by=[column_name(name) for name in listed_names(by)],
        trial_folders=listed_paths(trials),
        names=names,
    )
    _check(options, chance, fit, draws)
    check_repeat(repeat)
    found = find_files(files, doubts)
    earlier_files = facts_of(Path(to).expanduser()).get("files", _UNLISTED_FILES)
    outcome = Results(Path(to), [], [])
    with new_folder(to, "results", replace=True) as folder:
        scored = _scored_trials(found, options, repeat, outcome.remarks)
        columns = [scored.named_column(name) for name in listed_names(by)] or scored.usual_columns()
        columns = list(dict.fromkeys(columns))
        if pooled := scored.pooled_columns(columns):
            outcome.remarks.append(f"These rows pool trials that differ in {' and '.join(pooled)}; --by can part them.")
        tidy = scored.tidy([*columns, *(name for name in ["oddball"] if name in scored.columns)])
        outcome.summary = scored.summary(tidy, columns)
        observers = scored.observers()
        outcome.remarks += scored.remarks_on(observers)
        if chance is None:
            chance = _chance_of(scored)

        fitted: Fit | None = None
        if fit:
            fitted = fit_mixed(tidy, columns, chance, draws, on_progress)
            outcome.fit = fitted.tables
            outcome.converged = fitted.converged
            outcome.remarks += fitted.remarks

        for name, rows in {"summary": outcome.summary, "observers": observers, **outcome.fit}.items():
            _write(folder / f"{name}.csv", rows[0], (row.values() for row in rows))
        responses = scored.passed_on(columns)
        _write(folder / "responses.csv", responses, zip(*responses.values(), strict=True))
        outcome.remarks += AccuracyFigures(tidy, columns, chance, fitted).draw_all(outcome.summary, folder)
        if scored.are_from_runners and "variant" in scored.columns and set(LOSSES) & set(scored.columns):
            draw_by_loss(scored, chance, folder / "accuracy_by_loss")
        outcome.files = sorted(path.name for path in folder.iterdir() if path.name != MARKER)
        note_facts(folder, files=outcome.files)

    # A fit or a figure of earlier data must not pass for one of these.
    for path in Path(to).expanduser().iterdir():
        if path.name in earlier_files and path.name not in outcome.files:
            path.unlink()
    return outcome


def _check(options: Options, chance: float | None, fit: str | None, draws: int | None) -> None:
    problems = Problems()
    if chance is not None and not 0 <= chance < 1:
        problems.add(f"--chance must be a proportion, such as 0.5, not {chance}")
    if bool(options.expected_column) != bool(options.response_column):
        problems.add("--expected and --response go together: the right answer's column, and the given one's")
    if options.expected_column and options.score_column:
        problems.add("give either --score, or --expected with --response")
    if fit not in (None, "mixed"):
        problems.add(f"--fit must be mixed, not {fit!r}")
    if draws is not None and not fit:
        problems.add("--draws goes with --fit")
    if draws is not None and not _FEWEST_DRAWS <= draws <= _MOST_DRAWS:
        problems.add(f"--draws must be from {_FEWEST_DRAWS} to {_MOST_DRAWS:,}, not {draws}")
    problems.raise_any()
    if fit:
        check_installed()


def _scored_trials(found: AnswerFiles, options: Options, repeat: str | None, remarks: list[str]) -> ScoredTrials:
    reading = read_answers(found.tables, options)
    scorer = _score_typed(reading, found)
    merger = merged(reading.sittings, repeat)
    scored = ScoredTrials(merger.sittings, reading.swept)
    remarks += reading.account(len(scored.trials))
    remarks += merger.remarks()
    if scorer:
        remarks += scorer.list_for_review(scored.trials, "They count as wrong until they are settled; see n_unsettled.")
    return scored


def _score_typed(reading: Reading, found: AnswerFiles) -> AnswerScorer | None:
    typed = [trial for trial in reading.trials() if trial.was_typed]
    if not typed:
        return None
    if nameless := sorted({trial.stimulus for trial in typed if not trial.names}):
        raise BadInput(*(f"{source} has no accepted names; add them to trials.csv" for source in nameless))
    scorer = AnswerScorer(found, {trial.names for trial in typed})
    for trial in typed:
        scorer.score(trial)
    return scorer


def _chance_of(scored: ScoredTrials) -> float | None:
    for column, chance in ("oddball", 1 / 3), ("x_matches", 1 / 2):
        if all(trial.cells.get(column) for trial in scored.trials):
            return chance
    return None


def _write(path: Path, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_table(file, columns, rows)
