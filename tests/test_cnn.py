import pytest
import torch
from torch.nn import functional

from factory.synthesis.networks.convolution import Convolution
from factory.synthesis.registry import MODELS
from harness import plain
from tests.support import built, read_gray

STATISTICS = {"conv1": 2080, "conv2": 10336, "conv3": 43232, "conv4": 174560, "conv5": 305888, "powerspec": 176640}


def relative(found, expected):
    return float((found - expected).norm() / expected.norm())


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
    weight, bias, reflect = torch.randn(16 * outputs, 16 * inputs, 3, 3), torch.randn(16 * outputs), seed % 2 == 1
    images = torch.randn(batch, 16 * inputs, height, width, requires_grad=True)
    padded = functional.pad(images, (1, 1, 1, 1), "reflect" if reflect else "constant")
    expected, layer = functional.conv2d(padded, weight, bias), Convolution(weight, bias, relu=False)
    assert relative(layer(images.detach(), reflect), expected.detach()) < 2e-5
    pull = torch.randn_like(expected)
    gradients = [torch.autograd.grad(result, images, pull)[0] for result in (layer(images, reflect), expected)]
    assert relative(*gradients) < 2e-5
