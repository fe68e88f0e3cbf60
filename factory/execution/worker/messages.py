"""What the driver and its workers tell each other. Importing it loads neither PyTorch nor Ray."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from factory.synthesis.devices.kinds import Tuning
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

LARGEST_BATCH = 64  # unless the manifest sets one
Prepared = tuple[Any, bytes]  # the fields of `engine.PreparedSource`


class Member(NamedTuple):
    job: int  # its place in the plan
    row: dict[str, Any]  # the catalog's columns that are known beforehand


class Batch(NamedTuple):
    """Stimuli of one setting and one frame size. Sources that are not `prepared` are fetched by their hashes."""

    setting: Setting
    frame: Size
    files: str  # the name of the model's converted files, if it has any
    members: list[Member]
    prepared: dict[str, Prepared]  # by hash
    wants_prepared: bool  # whether the driver would keep the others for later batches


@dataclass
class Outcome:
    made: list[int] = field(default_factory=list)  # committed
    failed: dict[int, str] = field(default_factory=dict)
    seconds: float = 0  # without any wait for the device
    at_once: int = 1  # how many such stimuli the device takes
    prepared: dict[str, Prepared] = field(default_factory=dict)


class Heartbeat(NamedTuple):
    beats: int = 0  # rises whenever the worker gets anywhere
    share: float = 0  # of the batch on the device
    job: int | None = None  # that batch's first
    storing: bool = False
    compiling: bool = False


class WorkerSetup(NamedTuple):
    output: str
    activity_key: str  # a key that the driver has just written there
    version: str
    device: str  # as in a manifest
    tuning: Tuning
    threads: int
    gpu_share: float
    batch_size: int | None
    store_patience: float
