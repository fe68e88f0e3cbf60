"""The kinds of device, as far as a driver must know them. It loads without PyTorch, unlike `backend.py`."""

import shutil
from pathlib import Path
from typing import NamedTuple


class DeviceKind(NamedTuple):
    name: str  # in a manifest, and for PyTorch
    resource: str  # for Ray
    batch_seconds: float  # the most that a kill loses, unless one stimulus takes longer
    first_pace: float  # seconds for each estimated second of one core, until some have been timed


CPU = DeviceKind("cpu", "CPU", 5, 1)
GPU = DeviceKind("cuda", "GPU", 90, 1 / 100)
AUTO = "auto"
KINDS = {kind.name: kind for kind in (CPU, GPU)}


def may_use_gpu(name: str) -> bool:
    """PyTorch has the last word, but takes seconds to load. Without a driver it need not be asked."""
    has_driver = shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()
    return name == GPU.name or (name == AUTO and bool(has_driver))
