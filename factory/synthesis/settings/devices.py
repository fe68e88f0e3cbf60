"""The kinds of device, as far as a driver must know them. Unlike `backend.py`, this loads without PyTorch."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, unknown
from factory.synthesis.settings.parameters import read_boolean

KERNELS_SWITCH = "FACTORY_KERNELS"  # This environment variable turns the CPU's compiled kernels off.


class DeviceKind(NamedTuple):
    """What the scheduler knows of a kind of device."""

    name: str  # in a manifest, and for PyTorch
    resource: str  # for Ray
    batch_seconds: float  # the longest that a batch should take, which is the most work that a killed worker loses
    first_guess_of_pace: float  # the seconds that it is guessed to take for one CPU second of work, until some is timed
    gains_from_batches: bool  # whether a large batch costs little more than a small one
    batches_per_worker: int  # held at once; one is prepared or stored while the other is on the device


CPU = DeviceKind(
    name="cpu", resource="CPU", batch_seconds=5, first_guess_of_pace=1, gains_from_batches=False, batches_per_worker=1
)
GPU = DeviceKind(
    name="cuda",
    resource="GPU",
    batch_seconds=90,
    first_guess_of_pace=1 / 100,
    gains_from_batches=True,
    batches_per_worker=2,
)
KINDS = {kind.name: kind for kind in (CPU, GPU)}
AUTO = "auto"  # a GPU if there is one, or else the CPU


class Tuning(NamedTuple):
    """Ways to make a GPU faster. They are off until a real GPU has shown that they keep the quality.

    A CPU ignores them.
    """

    cuda_graphs: bool = False
    half_precision: bool = False


def kernels_are_wanted() -> bool:
    """Whether the user lets a CPU use the compiled kernels, as is the default."""
    value = os.environ.get(KERNELS_SWITCH, "").strip()
    if not value:
        return True
    try:
        return read_boolean(value)
    except BadInput:
        raise BadInput(f"{KERNELS_SWITCH} is {value!r}; set it to on or off") from None


def read_device(text: str) -> str:
    """Checks a user's name for a device, and returns it in lower case."""
    name = text.lower()
    if name == "mps":
        raise BadInput("mps is not supported, as Apple's GPUs lack the float64 that weights and scores need; use cpu")
    if name not in (AUTO, *KINDS):
        raise BadInput(unknown("device", text, (AUTO, *KINDS)))
    return name


def may_use_gpu(name: str) -> bool:
    """Whether this name for a device could give a GPU here. If not, PyTorch need not be loaded to find out."""
    if name != AUTO:
        return name == GPU.name
    return shutil.which("nvidia-smi") is not None or Path("/dev/nvidiactl").exists()
