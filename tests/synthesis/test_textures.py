"""What lands on disk for the texture models: both recipes, periodic sources, and failures."""

import numpy as np
import pytest
import torch
from skimage import data

import factory
from factory.errors import SynthesisFailed
from factory.inputs.pictures.preparation import prepare_sample
from factory.synthesis import engine
from factory.synthesis.devices.backend import Backend
from factory.synthesis.matching.palette import match
from factory.synthesis.matching.sorting import ordered
from factory.synthesis.models.portilla_simoncelli.floors import periodic_floors
from factory.synthesis.optimize import ranking
from factory.synthesis.optimize.lbfgs import Lbfgs
from factory.synthesis.optimize.recipes import from_gray_noise
from factory.synthesis.pyramid.components import Components
from factory.synthesis.pyramid.pooled_statistics import by_map, component_variances
from factory.synthesis.quality.faults import Attempt
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from harness import plain
from harness.measures import ring_powers
from harness.studies import texture
from tests.support import built

CPU, FRAME = torch.device("cpu"), Size(64, 64)
Y, X = np.mgrid[:64, :64]
GRAVEL = data.gravel()[:64, :64]
SATURATED = (2.5 * (GRAVEL - GRAVEL.mean()) + 128).clip(0, 255).astype(np.uint8)
TWO_TONE = np.where(texture(0, (64, 64)) > 128, 200, 30).astype(np.uint8)


def small(name, **more):
    own = {"scales": 2, "neighborhood": 5} if name == "ps" else {"network": "vgg16"}
    return {"size": 64} | own | more


def both(picture, name, **more):
    more = {"match": "histogram"} | more
    return [factory.synthesize(picture, name, **small(name, recipe=recipe, **more)) for recipe in ("paper", "refined")]


def build(name, weights, device="cpu", **more):
    return built(MODELS[name].read(small(name, **more)), FRAME, weights, device)


def source_of(picture):
    return engine.PreparedSource(picture[None].astype(np.uint16) * 257, picture.tobytes())


def correlation_at_best_shift(image, original):
    first, second = (np.fft.fft2((one - one.mean()) / one.std()) for one in (image, original))
    return np.fft.ifft2(first * second.conj()).real.max() / image.size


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
    paper, refined = both(picture, name, iterations=iterations, size=len(picture))
    assert np.allclose(np.sort(255 * refined.image, None), np.sort(picture, None), atol=1e-9)
    assert refined.scores["loss_after_matching"] < paper.scores["loss_after_matching"] / 10
    assert np.abs(np.log(ring_powers(refined.image) / ring_powers(paper.image))).max() < np.log(1.5)
    assert refined.scores["loss_initial"] == paper.scores["loss_initial"]
    assert refined.scores["iterations"] <= refined.scores["loss_curve_iterations"][-1] == iterations


@pytest.mark.slow
def test_the_edges_of_a_two_tone_picture_are_not_dithered():
    paper, refined = both(TWO_TONE, "conv1", iterations=200)
    assert refined.scores["loss_after_matching"] < paper.scores["loss_after_matching"]
    assert ring_powers(refined.image)[-1] < 1.5 * ring_powers(paper.image)[-1]


def test_the_losses_are_the_models_own(vgg16):
    model, source = build("conv2", vgg16, iterations=12), torch.from_numpy(SATURATED / 255).float()
    exact = plain.GramLoss(model.setting, vgg16, source)
    with torch.no_grad():
        noise = engine.white_noise(source_of(SATURATED), "conv2", 0)[None]
        descent = model.synthesize(noise, model.analyze(source[None, None]), lambda share: None)
    (made,) = engine.make(model, [(source_of(SATURATED), 0)])
    for column, image in ("before", descent.free.images[0]), ("after", engine.as_tensor(made.pixels, CPU)):
        assert made.measures[f"loss_{column}_matching"] == pytest.approx(exact(image[0]).item(), rel=2e-3)


def test_the_papers_recipe_is_one_plain_descent_and_one_matching(vgg16):
    model, source = build("conv2", vgg16, iterations=10, recipe="paper"), source_of(GRAVEL)
    original, noise = engine.as_tensor(source.frame, CPU)[None], engine.white_noise(source, "conv2", 0)[None]
    targets = model.analyze(original)
    descent = Backend().minimize(from_gray_noise(lambda images: model.loss(images, targets), noise, targets), 10)
    (made,) = engine.make(model, [(source, 0)])
    assert (engine.as_tensor(made.pixels, CPU) == match("histogram", descent.images, original, noise)[0]).all()


def test_only_a_descent_that_keeps_the_histogram_takes_fewer_steps_of_ps():
    given = [{}, {"recipe": "paper"}, {"match": "none"}, {"recipe": "paper", "iterations": 150}]
    assert [MODELS["ps"].read(one).iterations for one in given] == [200, 700, 700, 150]


@pytest.mark.parametrize("method", ["none", "contrast"])
@pytest.mark.parametrize("name", ["conv1", "ps"])
def test_the_histogram_reaches_no_stimulus_that_is_not_to_have_it(name, method):
    paper, refined = both(TWO_TONE, name, iterations=8, match=method)
    assert (paper.image == refined.image).all()


@pytest.mark.parametrize("iterations", [1, 2, 3])
@pytest.mark.parametrize("name", ["conv1", "ps"])
def test_the_shortest_runs_are_rows(name, iterations):
    for picture in GRAVEL, TWO_TONE, (np.hypot(X - 9, Y - 20) < 3).astype(np.uint8) * 255:
        image, scores = factory.synthesize(picture, name, **small(name, iterations=iterations))
        assert np.allclose(np.sort(255 * image, None), np.sort(picture, None), atol=1e-9)
        assert 1 <= scores["iterations"] <= iterations


@pytest.mark.parametrize("name", ["conv1", "ps"])
def test_members_of_a_batch_take_up_the_histogram_each_at_its_own_step(vgg16, name):
    model = build(name, vgg16, iterations=6)
    sources = [source_of(picture) for picture in (GRAVEL, 0 * GRAVEL, TWO_TONE)]
    together = engine.make(model, [(source, 0) for source in sources])
    assert "flat" in str(together[1])
    for member in 0, 2:
        (alone,) = engine.make(model, [(sources[member], 0)])
        assert together[member].measures["loss_curve"] == pytest.approx(alone.measures["loss_curve"], rel=0.01)
        assert np.abs(alone.pixels.astype(int) - together[member].pixels).mean() < 65


@pytest.mark.parametrize("name", ["conv2", "ps"])
def test_every_stage_has_steps_that_read_nothing_back(vgg16, name, monkeypatch):
    """The meta device has shapes but no values, so any read would raise."""
    meta, stages = "meta", []
    targets = {key: value.to(meta) for key, value in build(name, vgg16).analyze(torch.rand(2, 1, *FRAME)).items()}

    def one_step(backend, problem, iterations, progress=None, budgets=None):
        optimizer = Lbfgs(problem, iterations, budgets)
        stages.append(optimizer.step())
        return optimizer.result()

    monkeypatch.setattr(Backend, "minimize", one_step)
    descent = build(name, vgg16, meta).synthesize(torch.empty(2, 1, *FRAME, device=meta), targets, lambda share: None)
    assert descent.images.is_meta and len(stages) == (3 if name == "ps" else 2)


def test_the_gradient_through_the_ranks_predicts_the_change():
    random = torch.Generator().manual_seed(0)
    keys, step, pull = torch.randn(3, 1, 1, 128, 128, generator=random)
    levels = torch.rand(1, 1, 128 * 128, generator=random).square().sort().values
    step, pull = 0.05 * (step + keys), pull + step + 3 * keys  # what goes with the keys changes no rank
    by_rank = ranking.ByRank(levels)
    (gradient,) = torch.autograd.grad(by_rank(keys.requires_grad_()), keys, pull)
    change = (pull * (by_rank(keys + step) - by_rank(keys - step))).sum() / 2
    assert (gradient * step).sum().item() == pytest.approx(change.item(), rel=0.05)


def test_the_fast_sort_is_the_stable_sort():
    values = torch.randn(2, 3, 500, generator=torch.Generator().manual_seed(0)).round(decimals=1)  # with 0 and -0
    values[0, 0, :4] = torch.tensor([torch.inf, -torch.inf, 1e-42, -1e-42])
    for some in values, values.mT:
        assert all(map(torch.equal, ordered(some), some.sort(stable=True), strict=True))


def test_only_rounding_is_spread():
    rounded, tones = (torch.from_numpy(picture).float() for picture in (SATURATED, TWO_TONE // 2 + 60 * (X > 30)))
    levels = ranking.spread_levels(rounded)
    assert (levels.diff() >= 0).all() and len(levels.unique()) > 10 * len(rounded.unique())
    assert levels.mean() == pytest.approx(rounded.mean()) and (levels == 0).sum() == (rounded == 0).sum()
    assert (ranking.spread_levels(tones) == tones.flatten().sort().values).all()


PERIODIC = {
    "sawtooth": (2 * X + Y) % 32 / 32,
    "sine": 0.5 + 0.4 * np.sin(2 * np.pi * X / 8),
    "oblique stripes": (X + Y) % 16 < 8,
    "checkerboard": (X // 8 + Y // 8) % 2 > 0,
    "dots": np.hypot(X % 16 - 8, Y % 16 - 8) < 3.5,
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", PERIODIC)
def test_ps_keeps_a_periodic_pattern(kind):
    image, _ = factory.synthesize(PERIODIC[kind], "ps", size=64, scales=3, neighborhood=7, iterations=80)
    assert correlation_at_best_shift(image, PERIODIC[kind].astype(float)) > 0.8


@pytest.mark.slow
def test_a_pattern_too_fine_for_ps_is_a_failure():
    with pytest.raises(SynthesisFailed, match="pattern was lost"):
        factory.synthesize(X % 2 > 0, "ps", **small("ps"))


def test_a_descent_that_ends_far_from_the_statistics_is_a_failure_unless_it_was_cut_short():
    picture = torch.from_numpy(GRAVEL / 255).float()[None]

    def ending_at(loss):
        losses = torch.tensor([100.0, loss])
        return Attempt(picture, picture, picture, picture, losses, losses, loss, {})

    assert "not reached" in build("ps", {}).fault(ending_at(40))
    assert build("ps", {}).fault(ending_at(1)) is None
    assert build("ps", {}, iterations=100).fault(ending_at(40)) is None


def test_a_photographs_shading_does_not_make_its_coarse_bands_count_as_empty():
    model = built(MODELS["ps"](), (256, 256))
    source = torch.from_numpy(prepare_sample("immunohistochemistry", model.setting.preparation()))[None]
    statistics = by_map(model._pooled(source, Components({})))
    assert all(
        floor < 0.1 * statistics[key].variance[..., :4].mean()
        for key, floor in periodic_floors(component_variances(statistics)).items()
    )
