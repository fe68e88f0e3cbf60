"""Reads a file of weights without running any code in it."""

import pickle
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from factory.errors import BadInput

_PYTORCH_SUFFIXES = (".pth", ".pt", ".bin")
_CLASSIFIER_PREFIXES = ("pre_logits", "head")  # most of a VGG's bytes, which no model uses
# A damaged file can make either reader raise any of these.
_READING_ERRORS = (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError)


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """The tensors of a safetensors file or of a PyTorch state dict, by their keys."""
    problem = BadInput(f"{path} is incomplete, or is neither safetensors nor a .pth file of plain tensors")
    try:
        if path.suffix.lower() in _PYTORCH_SUFFIXES:
            state = torch.load(path, map_location="cpu", weights_only=True)
        else:
            state = _read_safetensors(path)
    except _READING_ERRORS:
        raise problem from None
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise problem
    return state


def _read_safetensors(path: Path) -> dict[str, torch.Tensor]:
    """Reads all but the layers of a classifier."""
    with safe_open(path, "pt") as file:
        keys = file.keys()
        return {key: file.get_tensor(key) for key in keys if not key.startswith(_CLASSIFIER_PREFIXES)}
