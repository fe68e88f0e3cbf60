"""Keeps a model's files, the model and a source from one batch to the next."""

from collections.abc import Callable, Hashable
from typing import Any

from safetensors.torch import load

from factory.execution.lru import LruCache
from factory.inputs.images import Picture
from factory.inputs.preparation import prepare
from factory.synthesis import engine
from factory.synthesis.api import Context, Model
from factory.synthesis.backend import Backend
from factory.synthesis.parameters import Size
from factory.synthesis.setting import Setting


class WarmCache:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._contexts: LruCache[Context] = LruCache(1)
        self._models: LruCache[Model[Any]] = LruCache(1)
        self._sources: LruCache[engine.PreparedSource] = LruCache(1)

    def source(self, key: Hashable, setting: Setting, picture: Callable[[], Picture]) -> engine.PreparedSource:
        def build() -> engine.PreparedSource:
            read = picture()
            return engine.PreparedSource(prepare(read, setting.preparation()), read.digest())

        return self._sources.get((key, setting.white, setting.preparation()), build)

    def model(self, setting: Setting, frame: Size, files: str, fetch: Callable[[str], bytes]) -> Model[Any]:
        """`fetch` gives the converted `files` by their name."""

        def build() -> Model[Any]:
            if not files:
                return engine.build_model(setting, frame, Context(self.backend))
            context = self._contexts.get(files, lambda: Context(self.backend, load(fetch(files))))
            return engine.build_model(setting, frame, context)

        return self._models.get((setting, frame, files), build)
