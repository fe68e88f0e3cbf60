"""The contract that every model keeps."""

from itertools import product

import numpy as np
import pytest
import torch
from skimage import data

import factory
from factory.synthesis import engine
from factory.synthesis.optimize.lbfgs import Lbfgs, Problem
from factory.synthesis.registry import MODELS
from factory.synthesis.targets import bounds
from harness.studies import texture
from tests.support import built
from tests.synthesis.small import small


def brief(name, **parameters):
    """At this size, layers deeper than pool1 have too few units to settle in 20 iterations."""
    return small(name, iterations=20, layers="relu1_1+pool1") | parameters


def brief_model(name, weights, device="cpu", **parameters):
    return built(MODELS[name].read(brief(name, **parameters)), weights=weights, device=device)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_seeds_repeat_and_differ_and_the_loss_falls(name):
    first, again, other = (factory.synthesize(data.coffee(), name, seed, **brief(name)) for seed in (0, 0, 1))
    assert (first.image == again.image).all()
    assert np.abs(first.image - other.image).mean() > 0.005
    assert first.image.shape == ((19, 19) if name == "fs-texform" else (64, 64))
    if "iterations" in MODELS[name].parameters():
        assert first.scores["loss_before_matching"] < first.scores["loss_initial"] / 2
        assert first.scores["iterations"] == first.scores["loss_curve_iterations"][-1] == 20


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ps", "fast-fs-texform", "fs-texform", "conv2", "powerspec", "neurofovea-texform"])
def test_awkward_pictures_give_a_finite_result(name):
    y, x = np.mgrid[:64, :64]
    dot_x = 54 if name == "fs-texform" else 30  # inside the crop
    pictures = {
        "fine checks": (y + x) % 2 > 0,
        "coarse checks": (y // 8 + x // 8) % 2 > 0,
        "stripes": x % 16 < 8,
        "edge": x > 52,
        "dot": (y == 30) & (x == dot_x),
        "blobs": texture(0, (64, 64)) > 128,
        "text": data.text()[:64, :64],
    }
    for kind, picture in pictures.items():
        image, scores = factory.synthesize(picture, name, **brief(name, prepare="none"))
        assert np.isfinite(image).all(), kind
        assert image.std() > 0, kind
        assert all(np.isfinite(value) for value in scores.values() if isinstance(value, float)), kind


def test_noise_belongs_to_the_pixels_the_model_and_the_seed():
    frame = np.zeros((1, 64, 64), np.uint16)
    draws = [
        engine.white_noise(engine.PreparedSource(frame, digest), model, seed).flatten()
        for digest, model, seed in product((b"a", b"b"), ("ps", "conv1"), (0, 1))
    ]
    assert (torch.corrcoef(torch.stack(draws)) - torch.eye(8)).abs().max() < 0.06
    assert draws[0][:2].tolist() == pytest.approx([-0.7740634, 0.9767647])  # a change would alter every stimulus


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ps", "conv1"])
def test_a_texture_keeps_nothing_of_its_sources_layout(name):
    source = data.camera()[100:228, 200:328]
    parameters = small(name, size=128, iterations=30)
    mean_image = np.mean([factory.synthesize(source, name, seed, **parameters).image for seed in range(6)], 0)
    assert abs(np.corrcoef(mean_image.ravel(), source.ravel())[0, 1]) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv2", "ps", "fast-fs-texform"])
def test_a_batch_gives_each_member_its_own_result_and_a_bad_one_fails_alone(vgg16, name):
    model = brief_model(name, vgg16, iterations=3, match="none")
    gains = {"full contrast": 257, "black": 0, "dark": 100}
    sources = [
        engine.PreparedSource(texture(number, (64, 64))[None].astype(np.uint16) * gain, bytes([number]))
        for number, gain in enumerate(gains.values())
    ]
    together = engine.make(model, [(source, 0) for source in sources])
    assert "flat" in str(together[1])
    for member in 0, 2:
        (alone,) = engine.make(model, [(sources[member], 0)])
        assert np.abs(alone.pixels.astype(int) - together[member].pixels).mean() < 10


@pytest.mark.parametrize("name", ["conv2", "powerspec", "ps", "fast-fs-texform", "fs-texform"])
def test_a_nan_stays_with_its_member(vgg16, name):
    model = brief_model(name, vgg16)
    images = torch.rand(3, 1, 64, 64, generator=torch.Generator().manual_seed(0))
    targets = model.analyze(images.flip(0))
    images[0] = torch.nan
    losses = model.loss(images.requires_grad_(), targets)
    (gradients,) = torch.autograd.grad(losses.sum(), images)
    assert losses.isnan().tolist() == [True, False, False]
    assert gradients[1:].isfinite().all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conv5", "gram", "powerspec", "ps", "fast-fs-texform"])
def test_a_step_mixes_no_devices_and_reads_nothing_back(vgg16, name):
    """The meta device has shapes but no values, so any read would raise."""
    cpu_targets = brief_model(name, vgg16).analyze(torch.rand(2, 1, 64, 64))
    targets = {key: values.to("meta") for key, values in cpu_targets.items()}
    model = brief_model(name, vgg16, device="meta")
    start = torch.empty(2, 1, 64, 64, device="meta")
    optimizer = Lbfgs(Problem(lambda images: model.loss(images, targets), start, bounds(targets)), 5)
    optimizer.step()
    assert optimizer.result().images.is_meta
