"""What the driver and its workers tell each other. Importing this loads neither PyTorch nor Ray."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.devices import Tuning
from factory.synthesis.settings.parameters import Size

if TYPE_CHECKING:
    from factory.inputs.pictures.pixels import Samples

# The most stimuli that are sent in one batch or synthesized together, unless the manifest's `batch_size` is larger.
LARGEST_BATCH = 64


class WorkerSetup(NamedTuple):
    """What a worker is told when it starts."""

    output: str
    activity_key: str  # a file that the driver has just written to the output, which the worker must be able to see
    version: str  # the driver's `code_version`, which must also be the worker's
    device: str  # auto, cpu or cuda; the pool settles `auto` before a worker starts
    tuning: Tuning  # the manifest's options for the backend, such as `cuda_graphs`
    threads: int  # for PyTorch
    gpu_share: float  # the share of one GPU's memory that the worker may use
    batch_size: int | None  # the size of a chunk, which is synthesized together; None leaves that to the device
    store_patience: float  # seconds for which an outage of the store is waited out
    kernels_are_wanted: bool = True  # A node on a cluster does not see the driver's FACTORY_KERNELS.

    @property
    def workers_per_gpu(self) -> int:
        return int(1 / self.gpu_share + 1e-6)  # A rounding error must not cost a worker.


class PreparedFrame(NamedTuple):
    """The same as `engine.PreparedSource`, which the driver could not receive without loading PyTorch."""

    frame: Samples  # (channels, height, width)
    pixels_digest: bytes


class Member(NamedTuple):
    """One stimulus of a batch."""

    job: int  # its index in the plan's list of jobs
    row: dict[str, Any]  # the catalog's columns that are known before it is made


class Batch(NamedTuple):
    """Stimuli of one setting and one frame size, which a worker makes and then commits together."""

    setting: Setting
    frame: Size
    files_name: str  # the name under which the worker can fetch the model's converted files; empty if it has none
    members: list[Member]
    prepared: dict[str, PreparedFrame]  # by the source's hash; the worker fetches and prepares the other sources
    wants_prepared: bool  # whether the worker should send back the frames that it prepares, for later batches


@dataclass
class Outcome:
    """How a batch ended. Each of its jobs is in either `made` or `failed`."""

    made: list[int] = field(default_factory=list)  # the jobs that are committed
    failed: dict[int, str] = field(default_factory=dict)  # the other jobs, each with its error
    seconds: float = 0  # for the whole batch, without any wait for the device
    at_once: int = 1  # the size of a full chunk: how many such stimuli the device synthesizes together
    prepared: dict[str, PreparedFrame] = field(default_factory=dict)  # by the source's hash


class Heartbeat(NamedTuple):
    """A worker's sign of life, for which the driver asks about twice a second."""

    beats: int = 0  # rises with each source that is prepared, each step of a descent, and each commit that begins
    share: float = 0  # how much is done of the batch that has the device, from 0 to 1
    first_job: int | None = None  # tells which batch that is
    storing: bool = False  # whether a batch is being committed, which may have to wait for the store
    compiling: bool = False  # whether the CPU's kernels are being compiled
