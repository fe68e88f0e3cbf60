"""What the driver and its workers tell each other. Importing it loads neither PyTorch nor Ray."""

import hashlib
import socket
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from factory import __version__
from factory.errors import BadInput, StoreUnavailable
from factory.store.base import open_store
from factory.synthesis.parameters import Setting, Size

LARGEST_BATCH = 64  # unless the manifest sets one


class Member(NamedTuple):
    job: int  # its place in the plan
    row: dict[str, Any]  # the catalog's columns that are known beforehand


class Batch(NamedTuple):
    """Stimuli of one setting and one frame size. Sources and weights are fetched by their hashes."""

    setting: Setting
    frame: Size
    weights: str | None
    members: list[Member]


@dataclass
class Outcome:
    made: list[int] = field(default_factory=list)  # committed
    failed: dict[int, str] = field(default_factory=dict)
    seconds: float = 0


class Pulse(NamedTuple):
    beats: int = 0  # rises whenever the worker gets anywhere
    share: float = 0  # of the present batch
    storing: bool = False


class WorkerSetup(NamedTuple):
    output: str
    notice: str  # a key that the driver has just written there
    version: str
    device: str
    threads: int
    gpu_share: float
    batch_size: int | None
    store_patience: float


@cache
def code_version() -> str:
    """The release, and a digest that tells two checkouts of it apart."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text("utf-8").encode())
    return f"{__version__}+{digest.hexdigest()[:8]}"


def check_node(output: str, notice: str, version: str) -> None:
    host = socket.gethostname()
    if code_version() != version:
        raise BadInput(
            f"node {host} has stimulus-factory {code_version()}, not {version}; install the same on every node"
        )
    try:
        visible = open_store(output).exists(notice)
    except (BadInput, StoreUnavailable) as error:
        raise type(error)(f"node {host}: {error}") from None
    if not visible:
        raise BadInput(
            f"node {host} cannot see the output {output}; use a shared file system, or S3 with the same AWS settings"
        )
