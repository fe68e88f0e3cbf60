"""The two recipes of the texture models: the published one, and the one that holds the histogram."""

import numpy as np
import pytest
import torch
from skimage import data

import factory
from factory.synthesis import engine
from factory.synthesis.devices.backend import Backend, ignore_progress
from factory.synthesis.matching.palette import match
from factory.synthesis.optimize.lbfgs import Lbfgs
from factory.synthesis.optimize.recipes import from_gray_noise
from factory.synthesis.registry import MODELS
from harness import plain
from harness.measures import ring_powers
from tests.synthesis.small import prepared, small, small_model
from tests.synthesis.sources import GRAVEL, SATURATED, TWO_TONE

CPU = torch.device("cpu")


def both_recipes(picture, name, **parameters):
    parameters = small(name, match="histogram") | parameters
    return [factory.synthesize(picture, name, recipe=recipe, **parameters) for recipe in ("paper", "refined")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "picture", "iterations"),
    [
        ("conv1", GRAVEL, 150),
        ("conv1", SATURATED, 150),
        ("conv2", data.gravel()[::4, ::4], 300),  # it needs more pixels than it has statistics
        ("ps", SATURATED, 120),
    ],
)
def test_refined_stores_the_histogram_and_the_statistics_in_the_same_kind_of_picture(name, picture, iterations):
    paper, refined = both_recipes(picture, name, iterations=iterations, size=len(picture))
    assert np.allclose(np.sort(255 * refined.image, None), np.sort(picture, None), atol=1e-9)
    assert refined.scores["loss_after_matching"] < paper.scores["loss_after_matching"] / 10
    assert np.abs(np.log(ring_powers(refined.image) / ring_powers(paper.image))).max() < np.log(1.5)
    assert refined.scores["loss_initial"] == paper.scores["loss_initial"]
    assert refined.scores["iterations"] <= refined.scores["loss_curve_iterations"][-1] == iterations


@pytest.mark.slow
def test_the_edges_of_a_two_tone_picture_are_not_dithered():
    paper, refined = both_recipes(TWO_TONE, "conv1", iterations=200)
    assert refined.scores["loss_after_matching"] < paper.scores["loss_after_matching"]
    assert ring_powers(refined.image)[-1] < 1.5 * ring_powers(paper.image)[-1]


def test_the_losses_are_the_models_own(vgg16):
    model = small_model("conv2", vgg16, iterations=12)
    source = torch.from_numpy(SATURATED / 255).float()
    plain_loss = plain.GramLoss(model.setting, vgg16, source)
    noise = engine.white_noise(prepared(SATURATED), "conv2", 0)[None]
    with torch.no_grad():
        descent = model.synthesize(noise, model.analyze(source[None, None]), ignore_progress)

    (stimulus,) = engine.make(model, [(prepared(SATURATED), 0)])
    before = plain_loss(descent.free.images[0, 0]).item()
    after = plain_loss(engine.as_tensor(stimulus.pixels, CPU)[0]).item()
    assert stimulus.measures["loss_before_matching"] == pytest.approx(before, rel=2e-3)
    assert stimulus.measures["loss_after_matching"] == pytest.approx(after, rel=2e-3)


def test_the_papers_recipe_is_one_plain_descent_and_one_matching(vgg16):
    model = small_model("conv2", vgg16, iterations=10, recipe="paper")
    source = prepared(GRAVEL)
    original = engine.as_tensor(source.frame, CPU)[None]
    noise = engine.white_noise(source, "conv2", 0)[None]
    targets = model.analyze(original)
    descent = Backend().minimize(from_gray_noise(lambda images: model.loss(images, targets), noise, targets), 10)
    (made,) = engine.make(model, [(source, 0)])
    assert (engine.as_tensor(made.pixels, CPU) == match("histogram", descent.images, original, noise)[0]).all()


def test_only_a_descent_that_keeps_the_histogram_takes_fewer_steps_of_ps():
    read = MODELS["ps"].read
    assert read({}).iterations == 200
    assert read({"recipe": "paper"}).iterations == 700
    assert read({"match": "none"}).iterations == 700
    assert read({"recipe": "paper", "iterations": 150}).iterations == 150


@pytest.mark.parametrize("method", ["none", "contrast"])
@pytest.mark.parametrize("name", ["conv1", "ps"])
def test_the_histogram_reaches_no_stimulus_that_is_not_to_have_it(name, method):
    paper, refined = both_recipes(TWO_TONE, name, iterations=8, match=method)
    assert (paper.image == refined.image).all()


@pytest.mark.parametrize("iterations", [1, 2, 3])
@pytest.mark.parametrize("name", ["conv1", "ps"])
def test_even_the_shortest_runs_give_stimuli_with_the_histogram(name, iterations):
    y, x = np.mgrid[:64, :64]
    dot = np.where(np.hypot(x - 9, y - 20) < 3, 255, 0).astype(np.uint8)
    for picture in GRAVEL, TWO_TONE, dot:
        image, scores = factory.synthesize(picture, name, **small(name, iterations=iterations))
        assert np.allclose(np.sort(255 * image, None), np.sort(picture, None), atol=1e-9)
        assert 1 <= scores["iterations"] <= iterations


@pytest.mark.parametrize("name", ["conv1", "ps"])
def test_members_of_a_batch_take_up_the_histogram_each_at_its_own_step(vgg16, name):
    model = small_model(name, vgg16, iterations=6)
    sources = [prepared(picture) for picture in (GRAVEL, 0 * GRAVEL, TWO_TONE)]
    together = engine.make(model, [(source, 0) for source in sources])
    assert "flat" in str(together[1])
    for member in 0, 2:
        (alone,) = engine.make(model, [(sources[member], 0)])
        assert together[member].measures["loss_curve"] == pytest.approx(alone.measures["loss_curve"], rel=0.01)
        assert np.abs(alone.pixels.astype(int) - together[member].pixels).mean() < 65


@pytest.mark.parametrize("name", ["conv2", "ps"])
def test_every_stage_has_steps_that_read_nothing_back(vgg16, name, monkeypatch):
    """The meta device has shapes but no values, so any read would raise."""
    cpu_targets = small_model(name, vgg16).analyze(torch.rand(2, 1, 64, 64))
    targets = {key: values.to("meta") for key, values in cpu_targets.items()}
    stages = []

    def one_step(backend, problem, iterations, progress=None, budgets=None):
        stages.append(problem)
        optimizer = Lbfgs(problem, iterations, budgets)
        optimizer.step()
        return optimizer.result()

    monkeypatch.setattr(Backend, "minimize", one_step)
    noise = torch.empty(2, 1, 64, 64, device="meta")
    descent = small_model(name, vgg16, device="meta").synthesize(noise, targets, ignore_progress)
    assert descent.images.is_meta
    assert len(stages) == (3 if name == "ps" else 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ps", "conv1"])
def test_the_loss_before_matching_is_that_of_a_descent_that_never_matches(name):
    """The refined recipe descends freely for two thirds of its iterations."""
    refined = factory.synthesize(GRAVEL, name, **small(name, iterations=150)).scores
    once = factory.synthesize(GRAVEL, name, **small(name, iterations=100, recipe="paper", match="histogram")).scores
    unmatched = factory.synthesize(GRAVEL, name, **small(name, iterations=100, match="none")).scores
    assert once["loss_before_matching"] == pytest.approx(unmatched["loss_after_matching"], rel=0.02)
    assert refined["loss_before_matching"] == pytest.approx(unmatched["loss_after_matching"], rel=0.1)
    assert once["loss_after_matching"] > 1.2 * once["loss_before_matching"]
    assert refined["loss_after_matching"] != pytest.approx(refined["loss_before_matching"], rel=0.05)


def test_ps_is_not_matched_under_the_papers_recipe_unless_that_is_asked_for():
    def has_histogram(**parameters):
        made = factory.synthesize(GRAVEL, "ps", recipe="paper", iterations=5, **small("ps"), **parameters)
        return (np.sort(made.image, None) == np.sort(made.original, None)).all()

    assert not has_histogram()
    assert has_histogram(match="histogram")
