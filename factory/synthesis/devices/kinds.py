"""The kinds of device, as far as a driver must know them. It loads without PyTorch, unlike `backend.py`."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from factory.errors import BadInput, unknown


class DeviceKind(NamedTuple):
    name: str  # in a manifest, and for PyTorch
    resource: str  # for Ray
    batch_seconds: float  # the most that a kill loses, unless what is made at once takes longer
    first_pace: float  # seconds for each estimated second of one core, until some have been timed
    batches_pay: bool  # a large batch costs little more than a small one
    batches_held: int  # by one worker; a second is prepared or stored while the first is on the device


CPU = DeviceKind("cpu", "CPU", 5, 1, False, 1)
GPU = DeviceKind("cuda", "GPU", 90, 1 / 100, True, 2)
AUTO = "auto"
KINDS = {kind.name: kind for kind in (CPU, GPU)}


class Tuning(NamedTuple):
    """Ways to make a GPU faster that no real one has yet shown to keep the quality. A CPU ignores them."""

    cuda_graphs: bool = False
    half_precision: bool = False


def read_device(text: str) -> str:
    if text.lower() == "mps":
        raise BadInput("mps is not supported, as Apple's GPUs lack the float64 that weights and scores need; use cpu")
    if text.lower() not in (AUTO, *KINDS):
        raise BadInput(unknown("device", text, (AUTO, *KINDS)))
    return text.lower()


def may_use_gpu(name: str) -> bool:
    """PyTorch has the last word, but takes seconds to load. Without a driver it need not be asked."""
    has_driver = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()
    return name == GPU.name or (name == AUTO and bool(has_driver))


def gpu_by_its_driver() -> str | None:
    """The first that NVIDIA's driver lists, with the driver's version; unless GPUs are hidden on purpose."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):  # the last is Slurm's word
        return None
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    with suppress(OSError, subprocess.SubprocessError, IndexError):
        listed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout
        return listed.splitlines()[0].replace(", ", ", driver ")
    return None
