"""Compares the CPU's kernels with plain PyTorch before a model's first stimulus, once for each machine.

A GPU is compared in every run. A CPU's runs are often much shorter, so its success is noted in the cache.
"""

import hashlib
import socket
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from factory.cache import cached
from factory.synthesis import comparison, kernels
from factory.synthesis.api import Context
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size


def refuse_wrong_kernels(setting: Setting, frame: Size, context: Context) -> None:
    """Raises `WrongDevice` if the kernels compute this model wrongly."""
    if not kernels.are_on() or setting.runs_users_code:  # No kernel stands in for a part of a lab's module.
        return
    note = _note_of_success(setting)
    if not note.exists():
        comparison.refuse_if_wrong(setting, frame, context)
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()


def _note_of_success(setting: Setting) -> Path:
    """Its name depends on the machine, as several may share the cache, on the code, and on the setting's choices.

    Numbers and sizes are left out. They choose no other kernels, and each value of a sweep would be compared anew.
    """
    choices = {name: value for name, value in setting.named_values().items() if isinstance(value, str | bool)}
    machine = [socket.gethostname(), torch.backends.cpu.get_cpu_capability()]
    digest = hashlib.sha256(repr([machine, _code_versions(), choices]).encode()).hexdigest()
    return cached(f"compared/{setting.model}-{digest[:16]}")


@cache
def _code_versions() -> list[str]:
    """They take reading files, and a worker asks for them with every model that it builds."""
    return [kernels.source_digest(), version("numba"), torch.__version__]
