"""Which models there are. Nothing here imports PyTorch, so planning is instant."""

from factory.errors import BadInput, unknown
from factory.synthesis.parameters import Setting
from factory.synthesis.settings.texforms import FastFs, Fs, NeuroFovea
from factory.synthesis.settings.textures import Conv1, Conv2, Conv3, Conv4, Conv5, PortillaSimoncelli, Powerspec

_DECLARED = Conv1, Conv2, Conv3, Conv4, Conv5, Powerspec, PortillaSimoncelli, Fs, FastFs, NeuroFovea
MODELS: dict[str, type[Setting]] = {model.model: model for model in _DECLARED}


def declaration(name: str) -> type[Setting]:
    if name.lower() not in MODELS:
        raise BadInput(unknown("model", name, MODELS))
    return MODELS[name.lower()]
