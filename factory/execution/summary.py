"""What a run tells its caller, while it works and when it ends."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

_SECONDS_IN = {"d": 86400, "h": 3600, "min": 60}


class RunProgress(NamedTuple):
    to_make: int  # how many stimuli were missing when the run began
    made: int
    failed: int
    share: float  # of `to_make`, from 0 to 1; a stimulus that is under way counts in part
    workers: int  # that have started
    per_minute: float | None  # None until the speed has been measured, as is `seconds_left`
    seconds_left: float | None
    waiting_for: str | None = None  # what is missing, while no work can be done
    compiling: bool = False  # whether the CPU's kernels are being compiled, which happens once after installing


@dataclass
class Summary:
    """How a run ended."""

    output: str
    total: int
    already_done: int
    made: int = 0
    failed: int = 0
    reasons: dict[str, list[str]] = field(default_factory=dict)  # each error, with the sources and variants that met it
    stopped: str | None = None  # why some stimuli were never tried, or why the catalog is not published
    seconds: float = 0
    remarks: list[str] = field(default_factory=list)  # such as that a node was left out

    @property
    def left(self) -> int:
        """How many stimuli the output still lacks, including those that failed."""
        return self.total - self.already_done - self.made

    @property
    def complete(self) -> bool:
        return not self.left and not self.stopped


def duration(seconds: float) -> str:
    """Writes a time in the largest unit of which it has at least two, such as "90 s" or "2.5 h"."""
    for unit, length in _SECONDS_IN.items():
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def describe_progress(progress: dict[str, Any]) -> str:
    """Writes the fields of a `RunProgress` as one line. They are a dict, as `status` reads them from a JSON file."""
    parts = [f"{progress['made']:,} of {progress['to_make']:,} made"]
    if progress["failed"]:
        parts.append(f"{progress['failed']:,} failed")

    if progress.get("compiling"):
        parts.append("compiling for this processor (only the first run does)")
    elif progress["per_minute"] is not None and progress["seconds_left"] is not None:
        parts.append(f"{progress['per_minute']:,.1f} a minute")
        parts.append(f"{duration(progress['seconds_left'])} left")

    if progress["workers"] == 0:
        parts.append(f"waiting for {progress.get('waiting_for') or 'workers'}")
    elif progress["workers"] == 1:
        parts.append("1 worker")
    else:
        parts.append(f"{progress['workers']} workers")
    return ", ".join(parts)
