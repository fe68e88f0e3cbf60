"""What the driver and its workers tell each other. Importing it loads neither PyTorch nor Ray."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from factory.synthesis.parameters import Size
from factory.synthesis.setting import Setting

LARGEST_BATCH = 64  # unless the manifest sets one


class Member(NamedTuple):
    job: int  # its place in the plan
    row: dict[str, Any]  # the catalog's columns that are known beforehand


class Batch(NamedTuple):
    """Stimuli of one setting and one frame size. Sources are fetched by their hashes."""

    setting: Setting
    frame: Size
    files: str  # the name of the model's converted files, if it has any
    members: list[Member]


@dataclass
class Outcome:
    made: list[int] = field(default_factory=list)  # committed
    failed: dict[int, str] = field(default_factory=dict)
    seconds: float = 0


class Heartbeat(NamedTuple):
    beats: int = 0  # rises whenever the worker gets anywhere
    share: float = 0  # of the present batch
    storing: bool = False


class WorkerSetup(NamedTuple):
    output: str
    activity_key: str  # a key that the driver has just written there
    version: str
    device: str  # as in a manifest
    threads: int
    gpu_share: float
    batch_size: int | None
    store_patience: float
