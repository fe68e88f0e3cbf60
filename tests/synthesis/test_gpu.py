"""These need only PyTorch, NumPy and Pillow. FACTORY_TEST_WEIGHTS may name a converted file, where there is no hub."""

import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from factory.synthesis import comparison, engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.optimize.lbfgs import Lbfgs, Problem
from factory.synthesis.quality.scores import Scorer
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.devices import Tuning
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import bounds
from harness.weights import weights_file
from tests.support import read_gray

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
FRAME = Size(256, 256)


@pytest.fixture(scope="module")
def contexts():
    weights = load_file(os.environ.get("FACTORY_TEST_WEIGHTS") or weights_file(MODELS["neurofovea-texform"]()))
    return [Context(Backend(device), weights) for device in ("cpu", "cuda")]


def build(name, context, match="none"):
    wanted = {"size": 256, "network": "vgg16", "iterations": 30, "match": match}
    return engine.build_model(
        MODELS[name].read({k: v for k, v in wanted.items() if k in MODELS[name].parameters()}), FRAME, context
    )


@pytest.mark.parametrize(
    ("name", "match"),
    [*((name, "none") for name in MODELS if name != "custom"), ("conv2", "histogram"), ("ps", "histogram")],
)
def test_a_batch_on_the_gpu_is_as_good_as_the_cpu(contexts, name, match):
    source = engine.PreparedSource(
        (read_gray("fs/coffee_256.png")[None].numpy() * 65535).round().astype(np.uint16), b"coffee"
    )
    losses = [
        np.median(
            [
                made.measures["loss_after_matching"]
                for made in engine.make(build(name, context, match), [(source, seed) for seed in range(3)])
            ]
        )
        for context in contexts
    ]
    assert losses[1] < 1.5 * losses[0]


@pytest.mark.parametrize("name", ["conv5", "powerspec", "ps", "fast-fs-texform"])
def test_the_gradient_is_the_cpus_and_a_step_never_waits(contexts, name):
    source, start, gradients = read_gray("ps/gravel.png").float()[None, None], torch.rand(1, 1, *FRAME), []
    for context in contexts:
        model, images = build(name, context), start.to(context.device, copy=True).requires_grad_()
        targets = model.analyze(source.to(context.device))
        gradients.append(torch.autograd.grad(model.loss(images, targets).sum(), images)[0].cpu())
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()  # TF32 keeps 10 bits

    optimizer = Lbfgs(Problem(lambda trial: model.loss(trial, targets), start.cuda(), bounds(targets)), 5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_scores_are_the_cpus():
    image, original = read_gray("ps/brick_synth50.png").float(), read_gray("ps/brick.png").float()
    on_cpu, on_gpu = (
        Scorer(original[None, None].to(device))(
            image[None, None].to(device), torch.tensor([0], device=device), [np.random.RandomState(0)]
        )[0]
        for device in ("cpu", "cuda")
    )
    assert on_gpu == pytest.approx(on_cpu, abs=1e-4)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "custom"])
@pytest.mark.parametrize("tuning", [Tuning(), Tuning(half_precision=True)])
def test_the_check_passes(contexts, name, tuning):
    context = Context(Backend("cuda", tuning), contexts[1].weights)
    assert comparison.compare(build(name, context).setting, FRAME, context).is_small


@pytest.mark.parametrize("name", ["conv5", "powerspec", "ps", "fast-fs-texform"])
def test_a_graph_descends_as_the_plain_steps_do(contexts, name):
    source = engine.PreparedSource((read_gray("ps/gravel.png")[None].numpy() * 65535).astype(np.uint16), b"gravel")
    plain, graphed = (
        engine.make(build(name, context, "histogram"), [(source, 0), (source, 1)])[0].measures["loss_after_matching"]
        for context in (contexts[1], Context(Backend("cuda", Tuning(cuda_graphs=True)), contexts[1].weights))
    )
    assert graphed == pytest.approx(plain, rel=0.3)
