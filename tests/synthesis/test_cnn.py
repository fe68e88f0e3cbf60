import itertools
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import factory
from factory.synthesis import kernels
from factory.synthesis.devices.backend import cpu_threads
from factory.synthesis.models.gram.matrices import GramDistance
from factory.synthesis.networks.convolution import Convolution
from factory.synthesis.registry import MODELS
from harness import plain
from tests.support import built, read_gray

PADDINGS = "zeros", "reflect", "circular"
STATISTICS = {"conv1": 2080, "conv2": 10336, "conv3": 43232, "conv4": 174560, "conv5": 305888, "powerspec": 176640}


def relative(found, expected):
    return float((found - expected).norm() / expected.norm())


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
    setting, source = MODELS[name](network="vgg16", pooling=pooling), read_gray("ps/gravel.png")[:50, :70]
    image = torch.rand(50, 70, generator=torch.Generator().manual_seed(0))
    model = built(setting, (50, 70), vgg16)
    targets = model.analyze(source[None, None].float())
    groups = model.statistics(source[None, None].float())
    assert sum(groups[layer].numel() for layer in setting.matched_layers()) == STATISTICS[name]

    ours, exact = image.clone().requires_grad_(), image.double().requires_grad_()
    found = model.loss(ours[None, None], targets)[0]
    expected = plain.GramLoss(setting, {key: value.double() for key, value in vgg16.items()}, source)(exact)
    (found + expected).backward()
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)
    assert relative(ours.grad, exact.grad) < 1e-4


@pytest.mark.parametrize("seed", range(12))
def test_convolution_agrees_with_pytorch_on_any_shape(seed):
    torch.manual_seed(seed)
    batch, inputs, outputs = torch.randint(1, 4, (3,)).tolist()
    height, width = torch.randint(2, 40, (2,)).tolist()
    weight, bias, padding = torch.randn(16 * outputs, 16 * inputs, 3, 3), torch.randn(16 * outputs), PADDINGS[seed % 3]
    images = torch.randn(batch, 16 * inputs, height, width, requires_grad=True)
    padded = functional.pad(images, (1, 1, 1, 1), padding.replace("zeros", "constant"))
    expected, layer = functional.conv2d(padded, weight, bias), Convolution(weight, bias, relu=False)
    assert relative(layer(images.detach(), padding), expected.detach()) < 2e-5
    pull = torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, images, pull)[0] for result in (layer(images, padding), expected)]
    assert relative(*gradients) < 2e-5


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("inputs", [1, 2, 4, 16, 48])
@pytest.mark.parametrize("seed", range(4))
def test_a_layer_with_its_relu_and_pooling_agrees_with_pytorch_on_any_shape(inputs, seed):
    torch.manual_seed(10 * inputs + seed)
    outputs, (height, width) = 16 * (seed + 1), torch.randint(2, 30, (2,)).tolist()
    # Whole numbers and a half, so that no rounding can take a sum across the ReLU's corner.
    weight, bias = torch.randint(-2, 3, (outputs, inputs, 3, 3)).float(), torch.randint(-2, 3, (outputs,)) + 0.5
    images, layer = torch.randint(-2, 3, (2, inputs, height, width)).float().requires_grad_(), Convolution(weight, bias)
    for padding, pooled in itertools.product(PADDINGS, (False, True)):
        padded = functional.pad(images, (1, 1, 1, 1), padding.replace("zeros", "constant"))
        expected = functional.avg_pool2d(functional.conv2d(padded, weight, bias).relu(), 2 if pooled else 1)
        assert relative(layer(images.detach(), padding, pooled), expected.detach()) < 2e-5
        pull, found = torch.randn_like(expected), layer(images, padding, pooled)
        assert relative(*(torch.autograd.grad(result, images, pull)[0] for result in (found, expected))) < 2e-5


@pytest.mark.parametrize("shape", [(1, 16, 1, 1), (2, 48, 5, 7), (3, 64, 47, 91), (1, 512, 3, 33), (2, 20, 9, 9)])
def test_the_gram_distance_agrees_with_pytorch_on_any_shape(shape):
    torch.manual_seed(0)
    features, target = torch.randn(shape, requires_grad=True), torch.rand(shape[0], shape[1], shape[1])
    target, rows, pull = target + target.mT, features.double().flatten(2), torch.rand(shape[0])
    found = GramDistance.apply(features, target)
    expected = (rows @ rows.mT / rows.shape[2] - target).square().mean((1, 2))
    assert relative(found.detach(), expected.detach()) < 1e-6
    assert relative(*(torch.autograd.grad(result, features, pull)[0] for result in (found, expected))) < 1e-5


@pytest.mark.slow
def test_the_kernels_agree_with_pytorch_in_the_shape_for_other_processors(tmp_path):
    """Without AVX-512 the blocks of a product have other sizes."""
    command = sys.executable, "-m", "pytest", "-q", "-n0", __file__, "-k", "on_any_shape and not no_kernels"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "FACTORY_CACHE": str(tmp_path)}
    ended = subprocess.run(command, env=os.environ | generic, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout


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
        assert found.dtype == torch.float32 and 0 < relative(found, exact) < tolerance


@pytest.mark.parametrize("name", STATISTICS)
def test_only_a_descent_that_keeps_the_histogram_is_shorter_than_the_papers(name):
    published, read = 2000 if name == "powerspec" else 1000, MODELS[name].read
    assert read({}) == MODELS[name]() and read({}).iterations < published
    for given in {"recipe": "Paper"}, {"match": "none"}, {"match": "contrast"}:
        assert read(given).iterations == published
        assert read(given | {"iterations": 7}).iterations == 7
    assert MODELS[name].defaults(1)["iterations"] == published


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "is_same"), [("paper", True), ("refined", False)])
def test_only_the_refined_powerspec_has_a_history_of_its_own(monkeypatch, recipe, is_same):
    given = {"network": "vgg16", "size": 32, "iterations": 8, "recipe": recipe}
    usual = factory.synthesize("sample:gravel", "powerspec", **given).image
    monkeypatch.setattr("factory.synthesis.models.gram.model._SPECTRUM_HISTORY", 1)
    assert (factory.synthesize("sample:gravel", "powerspec", **given).image == usual).all() == is_same
