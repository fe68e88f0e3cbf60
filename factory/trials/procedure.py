"""How a task is presented. The defaults for oddity are those of Wallis et al. (2017)."""

import re
from dataclasses import Field, dataclass, fields
from typing import Any, Self

from factory.errors import BadInput, Problems, unknown
from factory.synthesis.parameters import parameter, read_number, read_value

_ONLY_ODDITY = ("duration_ms", "gap_degrees")
_ONLY_JSPSYCH = ("save_url", "local_jspsych")
_DEGREES = {"oddity": 3.1, "naming": 10.0}


@dataclass(frozen=True)
class Procedure:
    runner: str = parameter("", "The program that shows it", choices=("jspsych", "psychopy"))
    degrees: float = parameter(0.0, "The width of a patch or a picture", between=(0.1, 40))
    gap_degrees: float = parameter(3.0, "From fixation to the nearest edge of a patch", between=(0.5, 40))
    duration_ms: int = parameter(200, "For which the patches are shown", between=(10, 60_000))
    distance_cm: float = parameter(60.0, "From the eyes to the screen", between=(10, 1000))
    screen_cm: float | None = parameter(None, "The screen's width", read=read_number, between=(5, 1000))
    save_url: str | None = parameter(None, "To which the data are posted")
    local_jspsych: bool = parameter(False, "Whether jsPsych comes from the folder's own node_modules")

    @classmethod
    def read(cls, task: str, runner: str | None, options: dict[str, Any]) -> Self | None:
        """None without a runner. Options that are None keep their defaults."""
        given = {name: value for name, value in options.items() if value is not None and value is not False}
        declared: dict[str, Field[Any]] = {field.name: field for field in fields(cls)}
        problems, values = Problems(), dict[str, Any](degrees=_DEGREES[task])
        for name, value in (({"runner": runner} if runner else {}) | given).items():
            with problems.collect(f"--{name.replace('_', '-')}"):
                if name not in declared:
                    raise BadInput(unknown("option", name, declared))
                if not runner or (name in _ONLY_JSPSYCH and runner.lower() != "jspsych"):
                    raise BadInput(f"goes with --runner{' jspsych' * (name in _ONLY_JSPSYCH)}")
                if name in _ONLY_ODDITY and task != "oddity":
                    raise BadInput("is for the oddity task")
                values[name] = read_value(declared[name], value)
                if name == "save_url" and not re.fullmatch(r"https?://\S+|[^\s:]+", values[name]):
                    raise BadInput("must be an http or https address, or a path on the experiment's own host")
        problems.raise_any()
        if not runner:
            return None
        procedure = cls(**values)
        # The patches' centers are a triangle's corners, and so the root of 3 times their eccentricity apart.
        if task == "oddity" and 3**0.5 * (procedure.gap_degrees + procedure.degrees / 2) < procedure.degrees:
            raise BadInput("patches this wide would overlap; raise --gap-degrees, or lower --degrees")
        return procedure

    @property
    def site(self) -> str:
        """The part of a trial folder that observers may get, as the start of a path. The key stays outside it."""
        return "site/" if self.runner == "jspsych" else ""
