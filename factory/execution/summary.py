"""What a run tells its caller, while it works and when it ends."""

from dataclasses import dataclass, field
from typing import NamedTuple


class RunProgress(NamedTuple):
    to_make: int
    made: int
    failed: int
    share: float  # of the estimated work, counting the batches under way
    workers: int
    per_minute: float | None
    seconds_left: float | None
    waiting_for: str | None = None  # while no work can be done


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
