"""Builds models for one device, after comparing it with plain PyTorch, and keeps the last model for the next batch."""

from collections.abc import Callable, Hashable
from typing import Any

from safetensors.torch import load

from factory.execution.worker.kernel_check import refuse_wrong_kernels
from factory.synthesis import comparison, engine
from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import Backend
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

Fetch = Callable[[str], bytes]  # returns a source's file by its hash, or a model's converted files by their name


class _LastValue[Value]:
    """A cache of one value. `functools.lru_cache` would build the next before it drops the last, and hold two."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Value] = {}

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self._values:
            self._values.clear()
            self._values[key] = build()
        return self._values[key]


class WarmCache:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._last_context: _LastValue[Context] = _LastValue()
        self._last_model: _LastValue[Model[Any]] = _LastValue()
        self._compared: set[Hashable] = set()

    def model(self, setting: Setting, frame: Size, files_name: str, fetch: Fetch) -> Model[Any]:
        """Returns the last model if it is the same, and otherwise builds it."""

        def build() -> Model[Any]:
            return self.build_model(setting, frame, self._context(files_name, fetch), files_name)

        return self._last_model.get((setting, frame, files_name), build)

    def build_model(self, setting: Setting, frame: Size, context: Context, files_name: str = "") -> Model[Any]:
        """Builds a model without keeping it. This raises `WrongDevice` if the device computes it wrongly."""
        if self.backend.is_cpu:
            refuse_wrong_kernels(setting, frame, context)
        else:
            self._compare_with_cpu(setting, frame, context, files_name)
        return engine.build_model(setting, frame, context)

    def _compare_with_cpu(self, setting: Setting, frame: Size, context: Context, files_name: str) -> None:
        """Settings that run the same built-in code with the same weights are compared once, a lab's code every time."""
        code_and_weights = (comparison.code_path(setting), files_name)
        if setting.runs_users_code or code_and_weights not in self._compared:
            comparison.refuse_if_wrong(setting, frame, context)
            self._compared.add(code_and_weights)

    def _context(self, files_name: str, fetch: Fetch) -> Context:
        """Variants often share their weights, so these are kept apart from the model."""
        if not files_name:
            return Context(self.backend)
        return self._last_context.get(files_name, lambda: Context(self.backend, load(fetch(files_name))))
