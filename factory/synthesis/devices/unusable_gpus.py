"""Notices a GPU that the installed PyTorch cannot use, as a run would otherwise fall back on the CPU in silence."""

import os
import re
import subprocess

import torch

_HIDING_VALUES = ("", "-1", "NoDevFiles")  # of CUDA_VISIBLE_DEVICES; the last one is Slurm's
_ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)(\d)")  # as in sm_86, sm_90a or compute_120
_WAY_OUT = (
    "install a build that fits with `uv pip install --reinstall --torch-backend=auto torch torchvision`, or choose one "
    "at pytorch.org (GPUs as old as the V100 need one for CUDA 12.6)"
)


def unusable_gpu_message() -> str | None:
    """Names the GPU, the cause and the way out. It is None if every GPU works, or if there is none."""
    if not torch.cuda.is_available():
        gpu = _gpu_listed_by_driver()
        if gpu is None:
            return None
        if torch.version.cuda:
            return _message(gpu, f"needs a driver for CUDA {torch.version.cuda}")
        return _message(gpu, "was built without CUDA")

    if not torch.version.cuda:  # a build for ROCm, which numbers its architectures otherwise
        return None
    for index in range(torch.cuda.device_count()):
        if not _has_kernels_for(*torch.cuda.get_device_capability(index)):
            return _message(torch.cuda.get_device_name(index), "has no kernels for it")
    return None


def _message(gpu: str, cause: str) -> str:
    return f"a GPU is there ({gpu}) but unusable, as PyTorch {torch.__version__} {cause}; {_WAY_OUT}"


def _gpu_listed_by_driver() -> str | None:
    """The first GPU that NVIDIA's driver lists, with the driver's version. It is None if GPUs are hidden on purpose."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in _HIDING_VALUES:
        return None
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    return lines[0].replace(", ", ", driver ") if lines else None


def _has_kernels_for(major: int, minor: int) -> bool:
    """Whether PyTorch was built for a GPU of this compute capability. PyTorch itself only warns if it was not."""
    for form, built_major, built_minor in _ARCHITECTURE.findall(" ".join(torch.cuda.get_arch_list())):
        if (int(built_major), int(built_minor)) > (major, minor):
            continue
        # PTX (compute) runs on any later GPU, and machine code (sm) only on later ones of its own generation.
        if form == "compute" or int(built_major) == major:
            return True
    return False
