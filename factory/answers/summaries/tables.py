"""The tables that `factory results` always writes: summary.csv, observers.csv and responses.csv."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from factory.answers.reading.cells import read_number
from factory.answers.reading.tasks import FORCED_CHOICE_TASKS
from factory.answers.reading.trial_folders import KEY_COLUMNS, PROCEDURE_COLUMNS
from factory.answers.records import Trial
from factory.answers.summaries.intervals import Estimate, estimate_group
from factory.answers.summaries.scored_trials import ScoredTrials
from factory.answers.summaries.tidy import TidyTrials
from factory.errors import BadInput
from factory.store.sql.database import Row
from factory.wording import counted

_MOST_GROUPS = 20_000
_EARLY_MS = 150  # nobody can judge a picture and press a key sooner
_MOST_OBSERVERS_NAMED = 5
# The columns of a runner's file that go into responses.csv, as they cannot name an observer.
_ANONYMOUS_RUNNER_COLUMNS = (
    "experiment",
    "task",
    "trial",
    "list",
    "response",
    "rt",
    "duration_ms",
    "shown_ms",
    "shown_px",
    "shown_degrees",
    "interruptions",
    *(name for task in FORCED_CHOICE_TASKS.values() for name in task.runner_columns),
)


def summary_table(scored: ScoredTrials, tidy: TidyTrials, by: Sequence[str]) -> list[Row]:
    """Returns a row for each combination of levels, with the proportion correct and its interval."""
    for name in by:
        if name in Estimate._fields:
            raise BadInput(f"--by: summary.csv has a column {name!r} of its own; rename that column in your files")
    groups = list(tidy.groups(by))
    if len(groups) > _MOST_GROUPS:
        raise BadInput(f"--by gives {len(groups):,} groups, over the limit of {_MOST_GROUPS:,}; name fewer columns")
    is_unsettled = np.array([trial.correct is None for trial in scored.trials])
    has_unsettled = is_unsettled.any()
    rows = []
    for levels, indices in groups:
        row: Row = dict(zip(by, levels, strict=True))
        row |= estimate_group(tidy, indices)._asdict()
        if has_unsettled:
            row["n_unsettled"] = int(is_unsettled[indices].sum())
        rows.append(row)
    return rows


def responses_table(scored: ScoredTrials, by: Sequence[str]) -> dict[str, Sequence[object]]:
    """Returns a table by its columns, with a row for each trial.

    Of another program's files it has only the columns that were asked for, since any other may name the observers.
    """
    table: dict[str, Sequence[object]] = {name: scored.values(name) for name in ("observer", "source", *by)}
    table["correct"] = [1 if trial.correct else 0 for trial in scored.trials]
    if any(trial.correct is None for trial in scored.trials):
        table["unsettled"] = [1 if trial.correct is None else 0 for trial in scored.trials]
    if scored.are_from_runners:
        anonymous = {*_ANONYMOUS_RUNNER_COLUMNS, *KEY_COLUMNS, *PROCEDURE_COLUMNS, *scored.swept_columns}
        anonymous.remove("params")  # it is long, and the swept parameters have their own columns
        for name in scored.columns:
            if name not in table and (name in anonymous or name.startswith("label_")):
                table[name] = scored.values(name)
    return table


def observers_table(scored: ScoredTrials) -> list[Row]:
    trials_of_observer: dict[str, list[Trial]] = defaultdict(list)
    n_early: Counter[str] = Counter()
    for session in scored.sessions:
        trials_of_observer[session.observer] += session.trials
        # Only a runner's times are known to be milliseconds from the stimulus's onset.
        if session.origin.is_from_runner:
            n_early[session.observer] += sum(_is_early(trial) for trial in session.trials)
    return [
        {
            "observer": scored.pseudonyms[observer],
            "n_trials": len(trials),
            "proportion_correct": sum(trial.correct is True for trial in trials) / len(trials),
            "n_unanswered": sum(trial.is_unanswered for trial in trials),
            "n_early": n_early.get(observer),  # None for an observer without a runner's file
        }
        for observer, trials in trials_of_observer.items()
    ]


def _is_early(trial: Trial) -> bool:
    rt_ms = read_number(trial.rt)
    return rt_ms is not None and rt_ms < _EARLY_MS


def remarks_on_observers(scored: ScoredTrials, observers: Sequence[Row]) -> Iterator[str]:
    """Says who has missing or early responses. `observers` is their table."""
    n_unanswered = sum(row["n_unanswered"] for row in observers)
    if n_unanswered:
        most = _most_affected(scored, observers, "n_unanswered")
        yield f"Counted {counted(n_unanswered, 'trial')} without a response as wrong. {most}"
    n_early = sum(row["n_early"] or 0 for row in observers)
    if n_early:
        most = _most_affected(scored, observers, "n_early")
        yield f"Scored {counted(n_early, 'trial')} with a response within {_EARLY_MS} ms like any other. {most}"


def _most_affected(scored: ScoredTrials, observers: Sequence[Row], column: str) -> str:
    """The sentence names each observer's first file, which the tables must not, as a file's name may be a person's."""
    first_file: dict[str, str] = {}
    for session in scored.sessions:
        first_file.setdefault(scored.pseudonyms[session.observer], str(session.origin.path))
    affected = sorted((row for row in observers if row[column]), key=lambda row: -row[column])
    listed = ", ".join(
        f"{row['observer']} ({row[column]:,} of {row['n_trials']:,}, in {first_file[row['observer']]})"
        for row in affected[:_MOST_OBSERVERS_NAMED]
    )
    return f"Those with the most: {listed}. See observers.csv for all."
