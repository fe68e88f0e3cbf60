"""Keeps a model and its files from one batch to the next."""

from collections.abc import Callable, Hashable
from typing import Any

from safetensors.torch import load

from factory.execution.lru import LruCache
from factory.synthesis import engine
from factory.synthesis.api import Context, Model
from factory.synthesis.devices import comparison as device_check
from factory.synthesis.devices.backend import Backend
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size


class WarmCache:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._contexts: LruCache[Context] = LruCache(1)
        self._models: LruCache[Model[Any]] = LruCache(1)
        self._checked: set[Hashable] = set()

    def model(self, setting: Setting, frame: Size, files: str, fetch: Callable[[str], bytes]) -> Model[Any]:
        """`fetch` gives the converted `files` by their name."""

        def build() -> Model[Any]:
            context = self._contexts.get(files, lambda: Context(self.backend, load(fetch(files)))) if files else None
            return self.checked_model(setting, frame, context or Context(self.backend), files)

        return self._models.get((setting, frame, files), build)

    def checked_model(self, setting: Setting, frame: Size, context: Context, files: str = "") -> Model[Any]:
        """A device other than the CPU must first show that it computes this model rightly."""
        code_path = device_check.code_path(setting), files
        if not self.backend.is_cpu and (setting.runs_users_code or code_path not in self._checked):
            device_check.refuse_if_wrong(setting, frame, context)
            self._checked.add(code_path)
        return engine.build_model(setting, frame, context)
