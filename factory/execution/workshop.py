"""Keeps weights, models and sources warm from one batch to the next."""

from collections.abc import Callable, Hashable
from typing import Any

from safetensors.torch import load

from factory.execution.recent import Recent
from factory.inputs.images import Picture
from factory.inputs.preparation import prepare
from factory.synthesis import devices, engine
from factory.synthesis.models.base import Context, Model
from factory.synthesis.parameters import Setting, Size


class Workshop:
    def __init__(self, device: str) -> None:
        self.device = devices.choose_device(device)
        devices.try_out(self.device)
        self._weightless = Context(self.device, {})
        self._contexts: Recent[Context] = Recent(1)
        self._models: Recent[Model[Any]] = Recent(1)
        self._sources: Recent[engine.Source] = Recent(1)

    def source(self, key: Hashable, setting: Setting, picture: Callable[[], Picture]) -> engine.Source:
        def build() -> engine.Source:
            read = picture()
            return engine.Source(prepare(read, setting.preparation()), read.digest())

        return self._sources.get((key, setting.white, setting.preparation()), build)

    def model(self, setting: Setting, frame: Size, weights_key: str | None, weights: Callable[[], bytes]) -> Model[Any]:
        def build() -> Model[Any]:
            if weights_key is None:
                return engine.build_model(setting, frame, self._weightless)
            context = self._contexts.get(weights_key, lambda: Context(self.device, load(weights())))
            return engine.build_model(setting, frame, context)

        return self._models.get((setting, frame, weights_key), build)
