"""What a run tells its caller, while it works and when it ends."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class RunProgress(NamedTuple):
    to_make: int
    made: int
    failed: int
    share: float  # of the stimuli, where one that is under way counts in part
    workers: int
    per_minute: float | None
    seconds_left: float | None
    waiting_for: str | None = None  # while no work can be done
    compiling: bool = False  # the CPU's kernels, which happens once after installing


@dataclass
class Summary:
    """How a run ended."""

    output: str
    total: int
    already_done: int
    made: int = 0
    failed: int = 0
    reasons: dict[str, list[str]] = field(default_factory=dict)  # each error, with the sources and variants that met it
    stopped: str | None = None  # why some stimuli were never tried
    seconds: float = 0
    remarks: list[str] = field(default_factory=list)  # such as a node that was left out

    @property
    def left(self) -> int:
        return self.total - self.already_done - self.made

    @property
    def complete(self) -> bool:
        return not self.left and not self.stopped


def duration(seconds: float) -> str:
    for unit, length in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def describe_progress(progress: dict[str, Any]) -> str:
    """From the fields of `RunProgress`."""
    parts = [f"{progress['made']:,} of {progress['to_make']:,} made"]
    if progress["failed"]:
        parts.append(f"{progress['failed']:,} failed")
    if progress.get("compiling"):
        parts.append("compiling for this processor (only the first run does)")
    elif progress["per_minute"] is not None and progress["seconds_left"] is not None:
        parts += [f"{progress['per_minute']:,.1f} a minute", f"{duration(progress['seconds_left'])} left"]
    workers, awaited = progress["workers"], progress.get("waiting_for") or "workers"
    parts.append(f"{workers} worker{'s' * (workers != 1)}" if workers else f"waiting for {awaited}")
    return ", ".join(parts)
