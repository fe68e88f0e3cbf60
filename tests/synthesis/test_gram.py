"""`gram`: any layers, on a grid."""

import numpy as np
import pytest
import timm
import torch
from skimage import data

import factory
from factory.synthesis.models.gram.cells import receptive_field
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.networks.vgg_weights import IMAGENET_MEAN, IMAGENET_SD
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.network import layer_names
from harness.studies import rows, write_manifest
from harness.weights import weights_of
from tests.support import built, problems, read_gray


def gram(**given):
    return MODELS["gram"].read({"network": "vgg16"} | given)


def relative(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize("name", ["conv1", "conv3", "conv5"])
def test_a_preset_is_gram_with_its_layers(vgg16, name):
    preset, (source, image) = MODELS[name](network="vgg16"), torch.rand(2, 1, 1, 64, 64)
    models = [built(one, weights=vgg16) for one in (preset, gram(layers="+".join(preset.matched_layers())))]
    assert len({model.loss(image, model.analyze(source)).item() for model in models}) == 1


@pytest.mark.slow
def test_every_layer_is_the_hubs_but_for_each_filters_scale(vgg16):
    weights, image = weights_of(gram(layers="pool5")), read_gray("ps/gravel.png").float()[None, None, :64, :96]
    assert all(relative(weights[key], value) < 1e-4 for key, value in vgg16.items())
    found = dict(Vgg(weights, torch.device("cpu")).walk(image, "max"))
    assert list(found) == layer_names("vgg16")
    features, names = (image - IMAGENET_MEAN[:, None, None]) / IMAGENET_SD[:, None, None], iter(found)
    for layer in timm.create_model("vgg16.tv_in1k", pretrained=True).features.requires_grad_(False):
        features = layer(features)
        if not isinstance(layer, torch.nn.Conv2d):
            ours = found[next(names)]
            gains = ours.sum((2, 3), keepdim=True) / features.sum((2, 3), keepdim=True).clamp_min(1e-9)
            assert relative(ours, gains * features) < 1e-3


def test_receptive_fields_have_their_known_sizes():
    fields = {name: receptive_field("vgg16", name) for name in ("relu1_1", "pool1", "pool2", "pool4", "pool5")}
    assert [stride + 2 * margin for stride, margin in fields.values()] == [3, 6, 16, 100, 212]


@pytest.mark.parametrize(("grid", "shape"), [(2, (64, 64)), (3, (50, 70))])
def test_a_grid_is_the_definition_written_out(vgg16, grid, shape):
    setting, network = gram(layers="relu1_1+pool2", grid=grid), Vgg(vgg16, torch.device("cpu"))

    def profile(side, cell):
        pixels, ramp = np.arange(side) + 0.5, 20 * side / 256
        edges = [at * side / grid + offset for at in (cell, cell + 1) for offset in (-ramp / 2, ramp / 2)]
        return np.interp(pixels, edges, [cell == 0, 1, 1, cell == grid - 1])

    def matrices(image):
        found = []
        for layer, features in zip(
            ("relu1_1", "pool2"), network.features(image, ["relu1_1", "pool2"], "average"), strict=True
        ):
            stride, margin = receptive_field("vgg16", layer)
            for row, column in np.ndindex(grid, grid):
                mask = torch.from_numpy(np.outer(profile(shape[0], row), profile(shape[1], column)))[None]
                weights = torch.nn.functional.avg_pool2d(
                    mask, stride + 2 * margin, stride, margin, count_include_pad=False
                )
                maps = (features[0] * weights).flatten(1)
                found.append(maps @ maps.T / weights.square().sum())
        return found

    source = read_gray("ps/brick.png").float()[None, None, : shape[0], : shape[1]]
    ours, theirs = (torch.rand(1, 1, *shape, generator=torch.Generator().manual_seed(0)).requires_grad_() for _ in "ab")
    model = built(setting, shape, vgg16)
    found = model.loss(ours, model.analyze(source))[0]
    pairs = zip(matrices(theirs), matrices(source), strict=True)
    expected = 1e9 * sum((one - other).square().mean() / 4 for one, other in pairs) / grid**2
    (found + expected).backward()
    assert found.item() == pytest.approx(expected.item(), rel=1e-4) and relative(ours.grad, theirs.grad) < 1e-4


def test_a_grid_keeps_the_layout_that_one_cell_loses():
    source = np.hstack([data.gravel()[:64, :32] // 2, 128 + data.brick()[:64, :32] // 2])
    options = {"network": "vgg16", "layers": "relu1_1+pool1", "size": 64, "iterations": 60}
    images = [factory.synthesize(source, "gram", grid=grid, **options).image for grid in (1, 2)]
    whole, halves = (np.corrcoef(image.ravel(), source.ravel())[0, 1] for image in images)
    assert halves > 0.7 > 0.5 > abs(whole)


def test_layers_are_one_setting_however_they_are_written(tmp_path):
    entry = {"model": "gram", "network": "vgg16", "size": 32, "iterations": 2, "grid": [1, 2]}
    assert factory.run(write_manifest(tmp_path, 1, seeds=1, models=[entry | {"layers": "Pool1 + relu1_1"}])).made == 2
    assert factory.plan(write_manifest(tmp_path, 1, seeds=1, models=[entry | {"layers": "relu1_1+pool1"}])).left == 0
    assert all("layers=relu1_1+pool1" in row["variant"] for row in rows(tmp_path / "out"))
    factory.pick(tmp_path / "out", tmp_path / "set")
    assert "Jagadeesh & Gardner, 2022" in (tmp_path / "set/methods.md").read_text()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"layers": "conv3_1"}, "write relu3_1"),
        ({"layers": "relu1_1, pool1"}, "join them with +"),
        ({"layers": "pool6"}, "unknown layer"),
        ({"layers": "relu1_1+"}, "unknown layer"),
        ({"layers": "relu3_4"}, "vgg16 has no layer relu3_4"),
        ({"layers": "pool5", "size": 32}, "at least 64"),
        ({"grid": 0}, "from 1 to 8"),
    ],
)
def test_what_cannot_be_made_is_refused(given, cause):
    assert cause in problems(gram, **given)
