"""What a kind of trial must declare, so that the shared code can write its folder, its runners and its methods text.

To add a kind of trial, such as `yesno`, follow the example of `abx`:

1. `tasks/yesno.py` has a subclass of `Task`, and a function `yesno_trials` that draws the trials and hands them to
   `write_experiment`.
2. `runners/web/yesno.js` shows one trial in a browser, and `runners/psychopy_files/lab_yesno.py` does so in PsychoPy.
   Both are found by the task's name. `web/trial.js` and `psychopy_files/lab_trial.py` say what they must define.
3. `factory/__init__.pyi` exports the function, and `commands/trial_commands.py` gives it a command.
4. For `factory results`, it needs an entry in `answers/reading/tasks.py`.
5. docs/experiments.md describes the command and its options, and docs/python.md lists the function.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from factory.store.sql.database import Row
from factory.trials.procedure import Procedure
from factory.wording import counted

if TYPE_CHECKING:
    from factory.trials.experiment import Experiment


class Task(ABC):
    name: str  # as in the command, the runners' files and the column `task` of the data
    keys: str  # one line that reminds observers how to answer
    options: tuple[str, ...] = ()  # those of `procedure.TASK_OPTIONS` that apply
    practice_trials = 0  # the default of --practice
    is_scored = True  # whether a runner knows the right answers, and so shows the proportion correct at each break
    picture_noun = "Pictures"  # what the methods text calls the things that are shown
    needs_pixels = False  # whether the web page must read the pictures' pixels, and not merely draw them
    # If it is set, `lists/` is written even with a runner, and its tables have only these columns.
    blind_columns: tuple[str, ...] | None = None

    def read_procedure(self, runner: str | None, options: dict[str, object]) -> Procedure | None:
        """Reads the user's options for a runner. Returns None if no runner is asked for."""
        return Procedure.read(self.name, runner, options, task_options=self.options, practice=self.practice_trials)

    # What the runners and the observers are told.

    @abstractmethod
    def instructions(self, procedure: Procedure) -> list[str]:
        """The paragraphs that observers read before the first trial."""

    def block_heading(self, procedure: Procedure, block: int | None, n_trials: int) -> str:
        """The sentence that announces a block of real trials."""
        trials = counted(n_trials, "trial")
        if len(procedure.duration_ms) > 1:
            return f"Next is part {block} of {len(procedure.duration_ms)} of the real task, with {trials}."
        return f"Next is the real task, with {trials}."

    def reminders(self, row: Row) -> list[str]:
        """The paragraphs that observers read before a run of trials. `row` is one of those trials."""
        return []

    @abstractmethod
    def trial_ms(self, procedure: Procedure, row: Row) -> int:
        """About how long a trial takes, with its answer. Observers are told the sum."""

    def runner_settings(self, experiment: Experiment, procedure: Procedure) -> Row:
        """What this task's code in the runners needs, beyond the settings that all tasks get."""
        return {}

    # What the methods text says.

    @abstractmethod
    def task_sentences(self, experiment: Experiment) -> list[str]:
        """Says what observers saw, and what they had to report."""

    @abstractmethod
    def timing_sentences(self, procedure: Procedure) -> list[str]:
        """Says how a trial ran in time."""

    def practice_sentences(self, procedure: Procedure) -> list[str]:
        if not procedure.practice:
            return ["There was no practice."]
        return [f"Before each block, observers practiced for {counted(procedure.practice, 'trial')} at its duration."]

    def closing_sections(self, experiment: Experiment) -> list[str]:
        """Any further headings and paragraphs, such as references, in Markdown."""
        return []
