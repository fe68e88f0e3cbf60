"""A CPU that the product takes for a GPU, so that it makes batches and is compared with the reference."""

from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.devices import Tuning
from factory.synthesis.settings.parameters import Size
from harness.weights import weights_of

FRAME = Size(64, 64)


class PretendGpu(Backend):
    def __init__(self, *_, **tuning):
        super().__init__()
        self.is_cpu, self.tuning = False, Tuning(**tuning)

    def batch_limit(self, bytes_each, share):
        return 64

    def describe(self, *_):
        return {"device": "pretend", "precision": "float32"}


def small_setting(name, **more):
    wanted = {"size": 64, "network": "vgg16", "iterations": 12, "scales": 2, "neighborhood": 5} | more
    return MODELS[name].read({key: value for key, value in wanted.items() if key in MODELS[name].parameters()})


def context_for(setting, device):
    return Context(device, weights_of(setting) if setting.files() else {})
