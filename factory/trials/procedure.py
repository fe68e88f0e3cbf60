"""How a runner presents a task. The defaults are those of Wallis et al. (2017)."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from factory.errors import BadInput, Problems, unknown
from factory.synthesis.settings.parameters import parameter, read_integer, read_number, read_value

PAUSE_MS = 400  # between two trials
AFTER_BREAK_MS = 1000  # of fixation, before the first trial after any screen of text
TRIALS_BETWEEN_BREAKS = 72

# These options apply only to a task that lists them in its `options`. All others apply to every task.
TASK_OPTIONS = ("duration_ms", "practice", "gap_degrees", "response_ms", "language")
_JSPSYCH_OPTIONS = ("host", "save_url", "datapipe_id", "completion_url", "local_jspsych")
_SHORTEST_MS = 10
_LONGEST_MS = 60_000
_MAX_BLOCKS = 8


def _read_durations(text: str) -> tuple[int, ...]:
    durations = tuple(read_integer(part.strip()) for part in text.split(","))
    for duration in durations:
        if not _SHORTEST_MS <= duration <= _LONGEST_MS:
            raise BadInput(f"{duration} is out of range; it must be from {_SHORTEST_MS} to {_LONGEST_MS}")
    if len(set(durations)) < len(durations):
        raise BadInput("names a duration twice; for more trials, raise --repeats")
    if len(durations) > _MAX_BLOCKS:
        raise BadInput(f"names {len(durations)} durations; the limit is {_MAX_BLOCKS}")
    return durations


def _read_save_url(text: str) -> str:
    if not re.fullmatch(r"https?://\S+|[^\s:]+", text):
        raise BadInput("must be an http or https address, or a path on the experiment's own host")
    return text


def _read_completion_url(text: str) -> str:
    if not re.fullmatch(r"https?://\S+", text):
        raise BadInput("must be a whole http or https address, as Prolific gives it, and not only the code")
    return text


def _read_datapipe_id(text: str) -> str:
    if not re.fullmatch(r"[\w-]+", text, re.ASCII):
        raise BadInput("must be the experiment's ID from DataPipe's dashboard, which has only letters and digits")
    return text


def _read_language(text: str) -> str:
    if not 1 <= len(text) <= 40:
        raise BadInput("must be the name of a language, such as German")
    return text


@dataclass(frozen=True)
class Procedure:
    """The user's options for a runner. The runners get them as settings, and they enter an experiment's name."""

    task: str
    runner: str = parameter("", "The program that shows it", choices=("jspsych", "psychopy"))
    degrees: float | None = parameter(None, "The width to resample to", read=read_number, between=(0.1, 120))
    gap_degrees: float = parameter(3.0, "From fixation to the nearest edge of a patch", between=(0.5, 40))
    duration_ms: tuple[int, ...] = parameter((200,), "Of the pictures; each gets a block", read=_read_durations)
    response_ms: int = parameter(1200, "For an answer, after the patches are gone", between=(200, _LONGEST_MS))
    practice: int = parameter(0, "Trials in each round of practice", between=(0, 1000))
    language: str = parameter("English", "In which observers name the objects", read=_read_language)
    distance_cm: float = parameter(60.0, "From the eyes to the screen", between=(10, 1000))
    screen_cm: float | None = parameter(None, "The screen's width", read=read_number, between=(5, 1000))
    host: str | None = parameter(None, "What receives the data", choices=("datapipe", "jatos", "php", "json", "form"))
    save_url: str | None = parameter(None, "To which the data are posted", read=_read_save_url)
    datapipe_id: str | None = parameter(None, "The experiment's ID at DataPipe", read=_read_datapipe_id)
    completion_url: str | None = parameter(None, "Where observers go at the end", read=_read_completion_url)
    local_jspsych: bool = parameter(False, "Whether jsPsych comes from the site's own node_modules")

    @classmethod
    def read(
        cls, task: str, runner: str | None, options: dict[str, object], *, task_options: Collection[str], practice: int
    ) -> Self | None:
        """Returns None if there is no runner. `practice` is the task's own default for that option."""
        declared = {field.name: field for field in fields(cls) if field.name != "task"}
        values: dict[str, Any] = {"practice": practice}
        problems = Problems()
        for name, value in _options_in_use(runner, options).items():
            with problems.collect(f"--{name.replace('_', '-')}"):
                if name not in declared:
                    raise BadInput(unknown("option", name, declared))
                if name in _JSPSYCH_OPTIONS and str(runner).lower() != "jspsych":
                    raise BadInput("goes with --runner jspsych")
                if not runner:
                    raise BadInput("goes with --runner")
                if name in TASK_OPTIONS and name not in task_options:
                    raise BadInput(f"does not apply to {task} trials; leave it out")
                values[name] = read_value(declared[name], value)
        problems.raise_any()
        if not runner:
            return None
        return cls(task, **values)._with_host()

    def _with_host(self) -> Self:
        """Infers the host from an address or an ID, and refuses options that do not go with it."""
        host = self.host
        if not host and self.datapipe_id:
            host = "datapipe"
        if not host and self.save_url:
            host = "json"

        if host == "datapipe" and not self.datapipe_id:
            raise BadInput("--host datapipe needs --datapipe-id, the experiment's ID from DataPipe's dashboard")
        if host != "datapipe" and self.datapipe_id:
            raise BadInput(f"--datapipe-id does not go with --host {host}")
        if host in ("json", "form") and not self.save_url:
            raise BadInput(f"--host {host} needs --save-url, the address to which the data are posted")
        if host in ("datapipe", "jatos") and self.save_url:
            raise BadInput(f"--save-url does not go with --host {host}, which saves the data itself")
        if host == "jatos" and self.local_jspsych:
            raise BadInput("--local-jspsych does not go with --host jatos, as the study is packed without jsPsych")
        if host == "php" and not self.save_url:
            return replace(self, host=host, save_url="save.php")
        return replace(self, host=host)


def _options_in_use(runner: str | None, options: dict[str, object]) -> dict[str, object]:
    """Leaves out the options that are None or False, which keep their defaults, and joins a list of durations."""
    in_use = {name: value for name, value in options.items() if value is not None and value is not False}
    durations = in_use.get("duration_ms")
    if isinstance(durations, list | tuple):
        in_use["duration_ms"] = ",".join(map(str, durations))
    if runner:
        in_use["runner"] = runner
    return in_use


def runner_folder(procedure: Procedure | None) -> str:
    """The start of the paths in a trial folder from which pictures are shown.

    A website has a folder of its own, so that it can be published without the trials.csv beside it.
    """
    if procedure and procedure.runner == "jspsych":
        return "site/"
    return ""
