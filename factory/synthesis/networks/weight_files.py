"""Reads a file of weights without running any code in it."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from factory.errors import BadInput


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """A classifier's head is left out."""
    try:
        if path.suffix.lower() not in (".pth", ".pt", ".bin"):
            with safe_open(path, "pt") as tensors:
                wanted = [key for key in tensors.keys() if not key.startswith(("pre_logits", "head"))]  # noqa: SIM118
                return {key: tensors.get_tensor(key) for key in wanted}
        state = torch.load(path, "cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError):
        state = None
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise BadInput(f"{path} is incomplete, or is neither safetensors nor a .pth file of plain tensors")
    return state
