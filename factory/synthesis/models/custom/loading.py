"""Runs a lab's code to get its module."""

import hashlib
import importlib
import inspect
import json
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from factory.errors import BadInput, unknown
from factory.synthesis.api import Conversion, Weights
from factory.synthesis.devices.backend import is_broken, is_out_of_memory
from factory.synthesis.models.custom.setting import Custom
from factory.synthesis.settings.parameters import Size

_FRAME_ARGUMENT = "image_shape"  # plenoptic's word for it
_TAKEN = {"model", "name", *Custom.parameters()}


def as_tensor(conversion: Conversion) -> dict[str, torch.Tensor]:
    """So that code travels to the workers as weights do."""
    return {"code": torch.tensor(bytearray(conversion.path.read_bytes()), dtype=torch.uint8)}


@contextmanager
def blaming(what: str, location: Path | None) -> Iterator[None]:
    """Turns whatever the lab's code raises into a message with its line."""
    try:
        yield
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error) or is_broken(error):
            raise
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(location)]
        where = f" at line {lines[-1]}" if lines else ""
        raise BadInput(f"{what}{where}: {type(error).__name__}: {' '.join(str(error).split())[:300]}") from None


@contextmanager
def _seeded() -> Iterator[None]:
    """Weights that are drawn at random must be the same in every worker, and in every run."""
    before = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        for seed in random.seed, np.random.seed, torch.default_generator.manual_seed:
            seed(0)
        try:
            yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])


@contextmanager
def _importing_from(folder: Path | None) -> Iterator[None]:
    """As a script may import the files beside it. They come last, so that none can displace a library."""
    before = sys.path[:]
    sys.path += [str(folder)] if folder else []
    try:
        yield
    finally:
        sys.path[:] = before


def _run_code(setting: Custom, code: bytes) -> ModuleType:
    if not setting.is_file:
        module = importlib.import_module(setting.place)
        if Path(module.__file__ or "").read_bytes() != code:
            raise BadInput(f"{setting.place} is another version here than on the driver; install the same everywhere")
        return module
    module = ModuleType(f"custom_{hashlib.sha256(code).hexdigest()[:16]}")
    module.__file__ = str(setting.location)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    exec(compile(code, module.__file__, "exec"), vars(module))
    return module


def _arguments(function: Callable[..., object], setting: Custom, frame: Size) -> dict[str, Any]:
    """A manifest's keys have lost their capitals, so those come from the function."""
    signature = inspect.signature(function)
    names = {name.lower(): name for name, one in signature.parameters.items() if one.kind != one.VAR_KEYWORD}
    if taken := sorted(_TAKEN & names.keys()):
        raise BadInput(f"{setting.function} has an argument {taken[0]!r}, but that key is the factory's own; rename it")
    given = {names.get(name, name): value for name, value in json.loads(setting.arguments).items()}
    takes_any = len(names) < len(signature.parameters)
    if not takes_any and (strange := [name for name in given if name not in signature.parameters]):
        raise BadInput(*(unknown("parameter", name, [*names, *Custom.parameters()]) for name in strange))
    return ({_FRAME_ARGUMENT: tuple(frame)} if _FRAME_ARGUMENT in names else {}) | given


def build_module(setting: Custom, weights: Weights, frame: Size) -> torch.nn.Module:
    if not setting.code:
        raise BadInput("has no `code`; write it like {model: custom, code: mylab.py:build}")
    folder = setting.location.parent if setting.location and setting.is_file else None
    with blaming(f"{setting.code} failed", setting.location), _importing_from(folder):
        # Seeded apart, as an import that draws numbers does so only the first time.
        with _seeded():
            namespace = _run_code(setting, weights["code"].numpy().tobytes())
        if not callable(function := getattr(namespace, setting.function, None)):
            raise BadInput(f"{setting.place} has no function {setting.function}")
        with _seeded():
            module = function(**_arguments(function, setting, frame))
    if not isinstance(module, torch.nn.Module):
        raise BadInput(f"{setting.code} returns {type(module).__name__}; it must return a torch.nn.Module")
    return module
