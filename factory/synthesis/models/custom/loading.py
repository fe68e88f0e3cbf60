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
from factory.synthesis.devices.backend import is_device_fault, is_out_of_memory
from factory.synthesis.models.custom.setting import Custom
from factory.synthesis.settings.parameters import Size

_FRAME_ARGUMENT = "image_shape"  # plenoptic's word; a function with this argument is given (height, width)
_RESERVED_KEYS = {"model", "name", *Custom.parameters()}
_LONGEST_MESSAGE = 300  # characters of an error that the lab's code raised


def code_as_tensor(conversion: Conversion) -> dict[str, torch.Tensor]:
    """The bytes of the lab's file as a tensor, so that code travels to the workers as weights do."""
    return {"code": torch.tensor(bytearray(conversion.path.read_bytes()), dtype=torch.uint8)}


def build_module(setting: Custom, weights: Weights, frame: Size) -> torch.nn.Module:
    """Runs the code in `weights`, and calls the function that the setting names."""
    if not setting.code:
        raise BadInput("has no `code`; write it like {model: custom, code: mylab.py:build}")
    code = weights["code"].numpy().tobytes()
    with reporting_errors(f"{setting.code} failed", setting.location), _importing_beside(setting):
        # The code and the function are seeded apart, because an import draws its random numbers only the first time.
        with _seeded():
            namespace = _run_file(setting, code) if setting.is_file else _import_installed(setting, code)
        function = getattr(namespace, setting.function, None)
        if not callable(function):
            raise BadInput(f"{setting.file_or_module} has no function {setting.function}")
        with _seeded():
            module = function(**_arguments_for(function, setting, frame))
    if not isinstance(module, torch.nn.Module):
        raise BadInput(f"{setting.code} returns {type(module).__name__}; it must return a torch.nn.Module")
    return module


@contextmanager
def reporting_errors(problem: str, code_file: Path | None) -> Iterator[None]:
    """Turns whatever the lab's code raises into a `BadInput` that starts with `problem`, and gives the line."""
    try:
        yield
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error) or is_device_fault(error):
            raise  # these are the device's faults, and the worker handles them
        calls = traceback.extract_tb(error.__traceback__)
        lines = [call.lineno for call in calls if call.filename == str(code_file)]
        where = f" at line {lines[-1]}" if lines else ""
        message = " ".join(str(error).split())[:_LONGEST_MESSAGE]
        raise BadInput(f"{problem}{where}: {type(error).__name__}: {message}") from None


@contextmanager
def _seeded() -> Iterator[None]:
    """Seeds Python, NumPy and PyTorch for a while, so that random weights are the same in every worker and run."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def _importing_beside(setting: Custom) -> Iterator[None]:
    """Lets the lab's file import the files beside it, as a script can."""
    search_path = sys.path.copy()
    if setting.is_file and setting.location:
        sys.path.append(str(setting.location.parent))  # last, so that none of those files can displace a library
    try:
        yield
    finally:
        sys.path[:] = search_path


def _run_file(setting: Custom, code: bytes) -> ModuleType:
    """Runs the driver's copy of the file, which need not exist on this machine."""
    module = ModuleType(f"custom_{hashlib.sha256(code).hexdigest()[:16]}")
    module.__file__ = str(setting.location)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    exec(compile(code, module.__file__, "exec"), vars(module))
    return module


def _import_installed(setting: Custom, drivers_code: bytes) -> ModuleType:
    name = setting.file_or_module
    module = importlib.import_module(name)
    if not module.__file__ or Path(module.__file__).read_bytes() != drivers_code:
        raise BadInput(f"{name} is another version here than on the driver; install the same everywhere")
    return module


def _arguments_for(function: Callable[..., object], setting: Custom, frame: Size) -> dict[str, Any]:
    """The setting's arguments, checked against the function's signature."""
    parameters = inspect.signature(function).parameters
    # A manifest's keys have lost their capitals, so the function's own spelling is looked up.
    spellings = {}
    takes_any_keyword = False
    for name, parameter in parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            takes_any_keyword = True
        else:
            spellings[name.lower()] = name

    reserved = _RESERVED_KEYS & spellings.keys()
    if reserved:
        raise BadInput(
            f"{setting.function} has an argument {min(reserved)!r}, but that key is the factory's own; rename it"
        )

    arguments = {spellings.get(key, key): value for key, value in json.loads(setting.arguments).items()}
    unknown_names = [name for name in arguments if name not in parameters]
    if unknown_names and not takes_any_keyword:
        known_names = [*spellings, *Custom.parameters()]
        raise BadInput(*(unknown("parameter", name, known_names) for name in unknown_names))

    if _FRAME_ARGUMENT in spellings:
        return {_FRAME_ARGUMENT: tuple(frame)} | arguments
    return arguments
