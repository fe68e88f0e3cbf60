"""All trials of a study as one table, in which the observers are anonymous."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from factory.answers.reading.cells import read_level
from factory.answers.records import Session, trials_of
from factory.answers.summaries.tidy import Factor, SortKey, TidyTrials, natural_order


class ScoredTrials:
    """It has the columns `observer` and `source`, and those of all the files."""

    def __init__(self, sessions: Sequence[Session], swept_columns: Sequence[str]) -> None:
        self.sessions = sessions
        self.swept_columns = swept_columns
        self.trials = trials_of(sessions)
        self.are_from_runners = all(session.origin.is_from_runner for session in sessions)

        # Observers become o1, o2 and so on, in the order in which they appear.
        codes = dict.fromkeys(session.observer for session in sessions)
        self.pseudonyms = {code: f"o{number}" for number, code in enumerate(codes, 1)}
        self._participant_columns = {name for session in sessions for name in session.origin.participant_columns}

        file_columns = dict.fromkeys(name for trial in self.trials for name in trial.cells)
        file_columns.pop("answer", None)  # what people type may name them
        self.columns = list(dict.fromkeys(["observer", "source", *file_columns]))

    def values(self, column: str) -> list[str]:
        """Returns each trial's value. It is empty where the trial's file lacks the column."""
        if column == "observer" or column in self._participant_columns:
            return [self.pseudonyms[session.observer] for session in self.sessions for _ in session.trials]
        if column == "source":
            return [trial.stimulus for trial in self.trials]
        return [read_level(trial.cells.get(column, "")) for trial in self.trials]

    def tidy(self, columns: Sequence[str]) -> TidyTrials:
        """Returns the observer, the source, these columns and the score as arrays."""
        factors = {}
        for name in dict.fromkeys(["observer", "source", *columns]):
            order = self._variant_order() if name == "variant" else natural_order
            factors[name] = Factor.of(self.values(name), order)
        # A typed answer that awaits review counts as wrong, as most of them are.
        correct = np.array([trial.correct is True for trial in self.trials])
        return TidyTrials(factors, correct)

    def _variant_order(self) -> Callable[[str], SortKey]:
        """Orders the variants of a sweep by their parameters, since a variant's name leaves out a default."""
        swept_values = {}
        for trial in self.trials:
            variant = read_level(trial.cells.get("variant", ""))
            swept_values[variant] = [trial.cells.get(name, "") for name in self.swept_columns]

        def order(variant: str) -> SortKey:
            without_parameters = re.sub(r"_\w+=.*", "", variant)
            return tuple(natural_order(text) for text in (without_parameters, *swept_values[variant], variant))

        return order
