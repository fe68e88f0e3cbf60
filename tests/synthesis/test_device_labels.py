"""The whole path of a GPU, from its check to the scores, on a stand-in that tells the host from the device.

These need only what `test_gpu.py` needs.
"""

import os
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from factory.synthesis import comparison, engine
from factory.synthesis.api import Context
from factory.synthesis.devices import cuda_graphs
from factory.synthesis.devices.backend import Backend
from factory.synthesis.optimize.lbfgs import Lbfgs
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from harness.weights import weights_file
from tests.data import lab
from tests.support import read_gray
from tests.synthesis.labeled_device import DEVICE, labeled_device

CHECKED_SIDE = 64  # in place of the check's own limit, at which a CPU would take minutes
OTHER_CODE = [
    ("ps", {"color": True}),
    ("ps", {"mix_with": "second", "naturalness": 0.5, "output_size": "96x128"}),
    ("ps", {"omit": "marginals+autocorrelations"}),
    ("conv2", {"mix_with": "second", "tile": True, "pooling": "max", "match": "contrast"}),
    ("gram", {"layers": "relu1_2+pool2", "grid": 2}),
    ("fast-fs-texform", {"color": True, "match": "contrast"}),
    ("phase-scrambled", {"match": "histogram"}),
    ("custom", {"color": True, "match": "histogram"}),
]


@cache
def network_weights():
    return load_file(os.environ.get("FACTORY_TEST_WEIGHTS") or weights_file(MODELS["neurofovea-texform"]()))


def photograph(channels, side):
    gray = torch.nn.functional.interpolate(read_gray("fs/coffee_640.png")[None, None], side, mode="area")[0].float()
    return 0.2 + 0.6 * torch.cat([gray, gray.sqrt(), (gray + gray.flip(2)) / 2][:channels])


def read_setting(name, **wanted):
    return MODELS[name].read({key: value for key, value in wanted.items() if key in MODELS[name].parameters()})


def context_for(setting):
    weights = network_weights() | {"mix_with": photograph(setting.channels, setting.size.width).mT}
    return Context(Backend(str(DEVICE)), weights, lab.build() if setting.runs_users_code else None)


def make(setting, context, seeds):
    pixels = (photograph(setting.channels, setting.size.width).numpy() * 65535).astype(np.uint16)
    members = [(engine.PreparedSource(pixels, b"coffee"), seed) for seed in range(seeds)]
    return engine.make(engine.build_model(setting, setting.size, context), members)


@pytest.mark.slow
@pytest.mark.parametrize("side", [CHECKED_SIDE, 96])
@pytest.mark.parametrize(("name", "more"), [*((name, {}) for name in MODELS), *OTHER_CODE], ids=str)
def test_no_model_mixes_devices_or_waits_inside_a_step(monkeypatch, name, more, side):
    monkeypatch.setattr(comparison, "_LARGEST_SIDE", CHECKED_SIDE)
    monkeypatch.setattr(comparison, "_LARGEST_SIDE_OF_DESCENT", CHECKED_SIDE)
    setting = read_setting(name, size=side, network="vgg16", iterations=4, scales=2, neighborhood=5, **more)
    step, waits_in_steps = Lbfgs.step, []

    def watched_step(optimizer):
        before = len(labels.waits)
        step(optimizer)
        waits_in_steps.append(labels.waits[before:])

    monkeypatch.setattr(Lbfgs, "step", watched_step)
    context = context_for(setting)
    with labeled_device() as labels:
        comparison.refuse_if_wrong(setting, Size(side, side), context)
        made = make(setting, context, seeds=2)
    assert all(isinstance(result, engine.Stimulus) for result in made), made
    assert labels.peak_bytes > 0
    assert bool(waits_in_steps) == hasattr(setting, "iterations")
    assert not any(waits_in_steps)


WAITING = {
    "a value": lambda images: images.sum().item(),
    "a list": lambda images: images.tolist(),
    "a constant": lambda images: images - torch.as_tensor([0.4], device=images.device),
    "a transfer": lambda images: images - torch.ones(3).to(images.device),
    "a mask": lambda images: images[images > 0],
    "the host's indices": lambda images: images[torch.arange(2)],
}


@pytest.mark.parametrize("work", WAITING.values(), ids=WAITING)
def test_the_stand_in_and_the_guard_of_a_graph_both_notice_a_wait(work):
    with labeled_device() as labels, cuda_graphs.HostWatch() as watch:
        images = torch.ones(3, device=DEVICE).mul(2)[torch.arange(3, device=DEVICE)]
        assert not labels.waits and not watch.needs_host
        work(images)
    assert labels.waits and watch.needs_host


def test_the_stand_in_refuses_mixed_devices():
    with labeled_device(), pytest.raises(RuntimeError, match="both the host and the device"):
        torch.ones(3, device=DEVICE) + torch.ones(3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "more"),
    [("fs-metamer", {"size": 128}), ("fast-fs-texform", {"size": 192}), ("ps", {"size": 192}), ("conv2", {"size": 64})],
    ids=str,
)
def test_the_estimate_of_memory_holds_for_each_further_member_of_a_batch(name, more):
    setting = read_setting(name, network="vgg16", iterations=3, **more)

    def peak_bytes(seeds):
        with labeled_device() as labels:
            make(setting, context_for(setting), seeds)
        return labels.peak_bytes

    needed = peak_bytes(2) - peak_bytes(1)
    assert 0 < needed < setting.memory(setting.size)
