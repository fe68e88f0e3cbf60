"""A step of the pyramid models is a few hundred operators on a GPU, and the CPU kernels compute the same."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from factory.synthesis import kernels
from factory.synthesis.devices.backend import Backend
from factory.synthesis.optimize.lbfgs import Lbfgs
from factory.synthesis.registry import MODELS
from tests.support import built, read_gray


class Operators(TorchDispatchMode):
    """Counts all but the views, which launch nothing. A tensor from the host would be a copy to the device."""

    count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.count += not operator.is_view
        tensors = [one for one in arguments if isinstance(one, torch.Tensor)]
        assert all(one.is_meta or not one.dim() for one in tensors), operator
        return operator(*arguments, **(options or {}))


def operators_by_stage(monkeypatch, name, **given):
    """The meta device has shapes but no values, so any read would raise."""
    setting, counts = MODELS[name].read(given), []

    def one_step(backend, problem, iterations, progress=None, budgets=None):
        optimizer = Lbfgs(problem, iterations, budgets)
        with Operators() as operators:
            optimizer.step()
        counts.append(operators.count)
        return optimizer.result()

    monkeypatch.setattr(Backend, "minimize", one_step)
    model, images = built(setting, setting.size, device="meta"), torch.empty(2, 1, *setting.size, device="meta")
    with torch.no_grad():
        targets = (
            built(setting, setting.size).analyze(torch.rand(images.shape)) if name == "ps" else model.analyze(images)
        )
        model.synthesize(images, {key: value.to("meta") for key, value in targets.items()}, lambda share: None)
    return counts


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("ps", 500), ("fast-fs-texform", 600), ("fs-texform", 600)])
def test_every_stage_has_few_operators_in_a_step(monkeypatch, name, most):
    counts = operators_by_stage(monkeypatch, name)
    assert len(counts) == 3 and max(counts) <= most, counts


@pytest.mark.slow
def test_more_windows_take_no_more_operators(monkeypatch):
    few, many = (operators_by_stage(monkeypatch, "fast-fs-texform", size=128, scale=scale) for scale in (0.5, 0.1))
    assert few == many


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("fs-texform", {"size": 128, "scales": 2}),  # its windows leave columns out
        ("fast-fs-texform", {"size": "80x112", "scales": 2, "neighborhood": 9, "orientations": 5}),
        ("ps", {"size": "48x80", "scales": 1, "neighborhood": 21}),
    ],
)
def test_the_kernels_take_the_steps_of_plain_pytorch(name, given):
    setting = MODELS[name].read(given | {"iterations": 3, "match": "none"})
    source = read_gray("ps/gravel.png").float()[None, None, : setting.size.height, : setting.size.width]
    noise = torch.randn(source.shape, generator=torch.Generator().manual_seed(0))

    def descend():
        model = built(setting, setting.size)
        return model.synthesize(noise, model.analyze(source), lambda share: None)

    descent = descend()
    with kernels.switched_off():
        expected = descend()
    assert descent.losses[0].tolist() == pytest.approx(expected.losses[0].tolist(), rel=1e-3)
    assert (descent.images - expected.images).abs().max() < 1e-3


def test_the_distances_gradient_is_its_slope():
    """It is written by hand for both paths, so comparing them would not show a fault."""
    random = torch.Generator().manual_seed(0)
    for name in "ps", "fast-fs-texform":
        model = built(MODELS[name].read({"size": 64, "scales": 2, "neighborhood": 5}))
        targets = model.analyze(read_gray("ps/gravel.png").float()[None, None, :64, :64])
        images = (0.5 + 0.1 * torch.randn(1, 1, 64, 64, generator=random)).requires_grad_()
        (gradient,) = torch.autograd.grad(model.loss(images, targets), images)
        step = 0.01 * gradient / gradient.norm()
        change = (model.loss(images + step, targets) - model.loss(images - step, targets)) / 2
        assert change.item() == pytest.approx((gradient * step).sum().item(), rel=0.01)
