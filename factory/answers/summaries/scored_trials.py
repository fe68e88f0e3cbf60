"""From trials to the tables of `factory results`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np

from factory.answers.reading.cells import read_level, read_number
from factory.answers.reading.columns import CONDITIONS
from factory.answers.reading.trial_folders import KEY_COLUMNS, PROCEDURE_COLUMNS
from factory.answers.records import Sitting, Trial, counted
from factory.answers.summaries.intervals import estimate
from factory.answers.summaries.tidy import Factor, Tidy, natural_order
from factory.errors import BadInput, unknown
from factory.inputs.tables import column_name
from factory.store.database import Row

MAX_GROUPS = 20_000
EARLY_MS = 150  # nobody can judge a picture and press a key sooner
# Trials that differ in one of these are never pooled unasked.
_KEPT_APART = ("task", "against", "duration_ms", *PROCEDURE_COLUMNS)
# Those of a runner's file that cannot name an observer.
_OF_RUNNERS = (
    *("experiment", "task", "trial", "list", "response", "rt", "duration_ms", "shown_ms", "shown_a_ms", "shown_b_ms"),
    *("shown_px", "shown_degrees", "shown_gap_degrees", "interruptions", *PROCEDURE_COLUMNS),
)
_MOST_NAMED = 5


class ScoredTrials:
    """Observers become o1, o2 and so on, in the order in which they appear."""

    def __init__(self, sittings: Sequence[Sitting], swept: Sequence[str]) -> None:
        self._sittings = sittings
        self._swept = swept
        self.trials = [trial for sitting in sittings for trial in sitting.trials]
        self.are_from_runners = all(sitting.origin.is_from_runner for sitting in sittings)
        codes = dict.fromkeys(sitting.observer for sitting in sittings)
        self._numbers = {code: f"o{number}" for number, code in enumerate(codes, 1)}
        self._participant_columns = {name for sitting in sittings for name in sitting.origin.participant_columns}
        names = dict.fromkeys(name for trial in self.trials for name in trial.cells)
        names.pop("answer", None)  # what people type may name them
        self.columns = list(dict.fromkeys(["observer", "source", *names]))

    def values(self, column: str) -> list[str]:
        """One for each trial."""
        if column == "observer" or column in self._participant_columns:
            return [self._numbers[sitting.observer] for sitting in self._sittings for _ in sitting.trials]
        if column == "source":
            return [trial.stimulus for trial in self.trials]
        return [read_level(trial.cells.get(column, "")) for trial in self.trials]

    def tidy(self, columns: Sequence[str]) -> Tidy:
        """A typed answer that awaits review counts as wrong, as most of them are."""
        factors = {
            name: Factor.of(self.values(name), self._variant_order() if name == "variant" else None)
            for name in dict.fromkeys(["observer", "source", *columns])
        }
        return Tidy(factors, np.array([bool(trial.correct) for trial in self.trials]))

    def _variant_order(self) -> Callable[[str], Hashable]:
        """A default is missing from a variant's name, so a sweep is ordered by its values."""
        swept = {
            read_level(trial.cells.get("variant", "")): [trial.cells.get(name, "") for name in self._swept]
            for trial in self.trials
        }

        def order(variant: str) -> Hashable:
            stem = re.sub(r"_\w+=.*", "", variant)
            return tuple(map(natural_order, [stem, *swept[variant], variant]))

        return order

    def named_column(self, name: str) -> str:
        wanted = column_name(name)
        candidates = [wanted, f"label_{wanted}", f"param_{wanted}"]
        if wanted == "participant":
            candidates.append("observer")
        for candidate in candidates:
            if candidate in self.columns:
                return candidate
        raise BadInput(f"--by: {unknown('column', name, self.columns)}")

    def usual_columns(self) -> list[str]:
        condition = [name for name in CONDITIONS if name in self.columns][:1]
        apart = [name for name in _KEPT_APART if self._varies_within(name, [])]
        if self.are_from_runners and self._varies_within("experiment", apart + condition):
            apart.append("experiment")
        return apart + condition

    def pooled_columns(self, by: Sequence[str]) -> list[str]:
        """Those that are usually kept apart, and that grouping `by` these pools."""
        names = [*_KEPT_APART, "experiment"] if self.are_from_runners else _KEPT_APART
        return [name for name in names if name not in by and self._varies_within(name, by)]

    def _varies_within(self, column: str, groups: Sequence[str]) -> bool:
        if column not in self.columns:
            return False
        combinations = set(zip(self.values(column), *map(self.values, groups), strict=True))
        return len(combinations) > len({combination[1:] for combination in combinations})

    def passed_on(self, by: Sequence[str]) -> dict[str, Sequence[object]]:
        """The columns of responses.csv. Of someone else's table, any column not asked for may name the observers."""
        table: dict[str, Sequence[object]] = {name: self.values(name) for name in ("observer", "source", *by)}
        table["correct"] = [int(bool(trial.correct)) for trial in self.trials]
        if any(trial.correct is None for trial in self.trials):
            table["unsettled"] = [int(trial.correct is None) for trial in self.trials]
        for name in self.columns if self.are_from_runners else ():
            is_harmless = name in (*KEY_COLUMNS, *_OF_RUNNERS, *self._swept) or name.startswith("label_")
            if is_harmless and name != "params" and name not in table:
                table[name] = self.values(name)
        return table

    def summary(self, tidy: Tidy, by: Sequence[str]) -> list[Row]:
        groups = list(tidy.groups(by))
        if len(groups) > MAX_GROUPS:
            raise BadInput(f"--by gives {len(groups):,} groups, over the limit of {MAX_GROUPS:,}; name fewer columns")
        is_unsettled = np.array([trial.correct is None for trial in self.trials])
        has_doubts = is_unsettled.any()
        rows = []
        for values, trials in groups:
            found = estimate(tidy.observer.codes[trials], tidy.source.codes[trials], tidy.correct[trials])
            row: Row = dict(zip(by, values, strict=True)) | found._asdict()
            if has_doubts:
                row["n_unsettled"] = int(is_unsettled[trials].sum())
            rows.append(row)
        return rows

    def observers(self) -> list[Row]:
        """Only a runner's times are known to be milliseconds from the stimulus's onset."""
        own: dict[str, list[Trial]] = defaultdict(list)
        n_early: Counter[str] = Counter()
        for sitting in self._sittings:
            own[sitting.observer] += sitting.trials
            if sitting.origin.is_from_runner:
                n_early[sitting.observer] += sum(map(_is_early, sitting.trials))
        return [
            {
                "observer": self._numbers[code],
                "n_trials": len(trials),
                "proportion_correct": sum(bool(trial.correct) for trial in trials) / len(trials),
                "n_unanswered": sum(trial.is_unanswered for trial in trials),
                "n_early": n_early.get(code),
            }
            for code, trials in own.items()
        ]

    def remarks_on(self, observers: Sequence[Row]) -> Iterator[str]:
        """They name files, which the tables must not."""
        first_files = {self._numbers[sitting.observer]: sitting.origin.path for sitting in reversed(self._sittings)}
        sentences = {
            "n_unanswered": "Counted {} without a response as wrong",
            "n_early": f"Scored {{}} with a response within {EARLY_MS} ms like any other",
        }
        for column, sentence in sentences.items():
            affected = sorted((row for row in observers if row[column]), key=lambda row: -row[column])
            if affected:
                total = counted(sum(row[column] for row in affected), "trial")
                most = ", ".join(
                    f"{row['observer']} ({row[column]:,} of {row['n_trials']:,}, in {first_files[row['observer']]})"
                    for row in affected[:_MOST_NAMED]
                )
                yield f"{sentence.format(total)}. Most are of {most}; observers.csv has all."


def _is_early(trial: Trial) -> bool:
    rt = read_number(trial.rt)
    return rt is not None and rt < EARLY_MS
