"""The CNN textures: their loss against the published formula, and their steps in each precision."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import factory
from factory.synthesis import kernels
from factory.synthesis.devices.backend import cpu_threads
from factory.synthesis.registry import MODELS
from harness import plain
from tests.support import built, read_gray, relative_error

STATISTICS = {"conv1": 2080, "conv2": 10336, "conv3": 43232, "conv4": 174560, "conv5": 305888, "powerspec": 176640}
DEFAULT_ITERATIONS = {"conv1": 500, "conv2": 400, "conv3": 400, "conv4": 400, "conv5": 400, "powerspec": 800}


@pytest.fixture(params=[nullcontext, kernels.switched_off], ids=["kernels", "no_kernels"])
def either_path(request):
    with request.param():
        yield


def step(model, images, targets):
    images = images.detach().requires_grad_()
    losses = model.loss(images, targets)
    return losses.detach(), torch.autograd.grad(losses.sum(), images)[0]


@pytest.mark.slow
@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("name", "pooling"), [*((name, "average") for name in STATISTICS), ("conv3", "max")])
def test_loss_gradient_and_number_of_statistics(vgg16, name, pooling):
    setting = MODELS[name](network="vgg16", pooling=pooling)
    model = built(setting, (50, 70), vgg16)
    source = read_gray("ps/gravel.png")[:50, :70]
    groups = model.statistics(source[None, None].float())
    assert sum(groups[layer].numel() for layer in setting.matched_layers()) == STATISTICS[name]

    image = torch.rand(50, 70, generator=torch.Generator().manual_seed(0))
    loss, gradient = step(model, image[None, None], model.analyze(source[None, None].float()))
    exact_weights = {key: value.double() for key, value in vgg16.items()}
    exact_image = image.double().requires_grad_()
    exact_loss = plain.GramLoss(setting, exact_weights, source)(exact_image)
    (exact_gradient,) = torch.autograd.grad(exact_loss, exact_image)
    assert loss.item() == pytest.approx(exact_loss.item(), rel=1e-4)
    assert relative_error(gradient[0, 0], exact_gradient) < 1e-4


def test_the_presets_have_the_layers_of_wallis_et_al():
    """The oracle above takes its layers from the setting, so they are pinned here."""
    first_of_blocks = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
    for depth in range(1, 6):
        assert MODELS[f"conv{depth}"]().matched_layers() == first_of_blocks[:depth]
    assert MODELS["powerspec"]().matched_layers() == ("relu1_1", "pool1", "pool2", "pool3", "pool4")
    assert MODELS["powerspec"]().beta == 1e5


def test_the_statistics_are_the_upper_triangles_of_the_gram_matrices(vgg16):
    setting = MODELS["conv2"](network="vgg16")
    source = read_gray("ps/gravel.png")[:32, :48].float()
    groups = built(setting, (32, 48), vgg16).statistics(source[None, None])
    matrices = plain.GramLoss(setting, vgg16, source).targets
    for layer, matrix in zip(("relu1_1", "relu2_1"), matrices, strict=True):
        upper_triangle = matrix[torch.ones_like(matrix, dtype=torch.bool).triu()]
        assert relative_error(groups[layer].flatten(), upper_triangle) < 1e-5


@pytest.mark.parametrize("grid", [1, 2])
def test_a_step_does_not_depend_on_the_threads_or_the_batch(vgg16, grid):
    model = built(MODELS["gram"](network="vgg16", grid=grid), (70, 90), vgg16)
    images = torch.rand(2, 1, 70, 90, generator=torch.Generator().manual_seed(0))
    targets = model.analyze(images.flip(0).square())
    with cpu_threads(1):
        expected = step(model, images, targets)
        alone = step(model, images[1:], {name: value[1:] for name, value in targets.items()})
    with cpu_threads(3):
        assert all(map(torch.equal, step(model, images, targets), expected, strict=True))
    assert torch.equal(alone[1], expected[1][1:])


class Tf32(TorchDispatchMode):
    """Rounds the factors of every convolution that may use TF32, as a GPU would."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        aten = torch.ops.aten
        factors = {aten.convolution.default: 2, aten.convolution_backward.default: 3}.get(operator, 0)
        if operator is aten._convolution.default and arguments[-1]:
            factors = 2
        rounded = [((one.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for one in arguments[:factors]]
        return operator(*rounded, *arguments[factors:], **options or {})


PRECISIONS = {"tf32": Tf32, "bfloat16": lambda: torch.autocast("cpu", torch.bfloat16)}


@kernels.switched_off()
def steps_under(precision, name, weights):
    """In float32 and in that precision, for a source of full contrast."""
    source = (4 * read_gray("ps/gravel.png")[None, None, :32, :32].float() - 1.5).clamp(0, 1)
    images = torch.rand(source.shape, generator=torch.Generator().manual_seed(0))
    model = built(MODELS[name](network="vgg16"), (32, 32), weights)
    exact = step(model, images, model.analyze(source))
    with PRECISIONS[precision]():
        return exact, step(model, images, model.analyze(source))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_first_layer_and_its_gram_matrix_stay_float32(vgg16, precision):
    assert all(map(torch.equal, *steps_under(precision, "conv1", vgg16), strict=True))


@pytest.mark.parametrize("name", ["conv5", "powerspec"])
@pytest.mark.parametrize(("precision", "tolerance"), [("tf32", 0.02), ("bfloat16", 0.1)])
def test_deeper_layers_in_low_precision_give_a_sound_float32_step(vgg16, name, precision, tolerance):
    for exact, found in zip(*steps_under(precision, name, vgg16), strict=True):
        assert found.dtype == torch.float32 and 0 < relative_error(found, exact) < tolerance


@pytest.mark.parametrize("name", STATISTICS)
def test_only_a_descent_that_keeps_the_histogram_is_shorter_than_the_papers(name):
    published = 2000 if name == "powerspec" else 1000
    model = MODELS[name]
    assert model.read({}) == model()
    assert model().iterations == DEFAULT_ITERATIONS[name] < published
    for given in {"recipe": "Paper"}, {"match": "none"}, {"match": "contrast"}:
        assert model.read(given).iterations == published
        assert model.read(given | {"iterations": 7}).iterations == 7
    assert model.defaults(1)["iterations"] == published


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "is_same"), [("paper", True), ("refined", False)])
def test_only_the_refined_powerspec_has_a_history_of_its_own(monkeypatch, recipe, is_same):
    given = {"network": "vgg16", "size": 32, "iterations": 8, "recipe": recipe}
    usual = factory.synthesize("sample:gravel", "powerspec", **given).image
    monkeypatch.setattr("factory.synthesis.models.gram.model._SPECTRUM_HISTORY", 1)
    assert (factory.synthesize("sample:gravel", "powerspec", **given).image == usual).all() == is_same
