"""The comparison of a device with plain PyTorch passes a right device, and notices a wrong one."""

import contextlib
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import factory
from factory.execution.worker import worker
from factory.synthesis import comparison, kernels
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.optimize import ranking
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.registry import MODELS
from harness.studies import TINY, assert_sound, write_manifest
from tests.synthesis.pretend_gpu import FRAME, PretendGpu, context_for, small_setting


def spoil_ffts(monkeypatch):
    """Only where the kernels are allowed, which the CPU's side of a check does not."""
    apply = FilterBank.apply
    monkeypatch.setattr(FilterBank, "apply", lambda bank, x: apply(bank, x.mT if kernels.can_take(x) else x))


def test_a_wrong_device_writes_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "open_backend", PretendGpu)
    assert factory.run(write_manifest(tmp_path, seeds=1)).complete
    spoil_ffts(monkeypatch)
    summary = factory.run(write_manifest(tmp_path, seeds=3))
    assert "computes ps wrongly" in summary.stopped and summary.made == summary.failed == 0
    assert_sound(tmp_path / "out", 2)


@pytest.mark.slow
def test_check_passes_every_model_here_and_fails_a_wrong_device(monkeypatch, cli):
    given = {"size": 64, "network": "vgg16", "iterations": 3, "scales": 2, "neighborhood": 5}
    results = factory.check(**given)
    assert [one.model for one in results] == [name for name in MODELS if name != "custom"]
    assert all(one.passed and one.per_hour > 0 and one.gradient_error < 0.01 for one in results)
    assert "ps     float32" in cli("check", "ps")
    assert "no model of its own" in cli("check", "custom", status=2)
    spoil_ffts(monkeypatch)
    ((*_, passed, _, per_hour),) = factory.check("ps", **given)
    assert not passed and per_hour is None


class Tf32(TorchDispatchMode):
    """Convolutions keep 10 bits of their inputs, as cuDNN's do by default."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        def rounded(tensor):
            return ((tensor.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

        if "convolution" in operator.name():
            arguments = tree_map_only(torch.Tensor, rounded, arguments)
        return operator(*arguments, **options or {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "more"), [("conv5", {}), ("conv5", {"pooling": "max"}), ("powerspec", {}), ("neurofovea-texform", {})]
)
def test_tf32_is_well_within_the_checks_limits(monkeypatch, name, more):
    def in_tf32(compute, model):
        with contextlib.nullcontext() if model.context.backend.is_cpu else Tf32():
            return compute(model)

    setting = small_setting(name, **more)
    for part in "_losses_and_gradients", "_short_descent":
        monkeypatch.setattr(comparison, part, partial(in_tf32, getattr(comparison, part)))
    with kernels.switched_off():
        found = comparison.compare(setting, FRAME, context_for(setting, PretendGpu()))
    assert found.gradient > 0 and comparison.Disagreement(*(2 * error for error in found)).is_small


@pytest.mark.parametrize("wrong", ["loss", "gradient", "descent"])
def test_any_one_error_fails_the_check_at_the_limits_that_the_manual_gives(wrong):
    limits = comparison.Disagreement(loss=0.03, gradient=0.2, descent=0.3)
    assert limits.is_small
    assert not limits._replace(**{wrong: 1.01 * getattr(limits, wrong)}).is_small
    assert not limits._replace(**{wrong: float("nan")}).is_small


def test_the_check_notices_a_wrong_histogram_stage(monkeypatch):
    """The loss and its gradient sort nothing, so only the descent can show it."""
    in_order = ranking.stable_sort

    def ordered_wrongly(values):
        ascending, order = in_order(values)
        return ascending, order.roll(order.shape[-1] // 3, -1) if kernels.can_take(values) else order

    monkeypatch.setattr(ranking, "stable_sort", ordered_wrongly)
    found = comparison.compare(small_setting("ps"), FRAME, Context(PretendGpu()))
    assert found._replace(descent=0).is_small and not found.is_small


def test_each_setting_that_takes_other_code_is_checked_once(tmp_path, monkeypatch):
    checked = []
    monkeypatch.setattr(worker, "open_backend", PretendGpu)
    monkeypatch.setattr(comparison, "refuse_if_wrong", lambda setting, *_: checked.append(setting))
    sweep = TINY | {"color": [False, True], "iterations": [2, 3], "naturalness": [0.3, 0.6, 1]}
    assert factory.run(write_manifest(tmp_path, 1, models=[sweep], seeds=1)).made == 12
    paths = sorted((setting.color, setting.naturalness == 1) for setting in checked)
    assert paths == [(False, False), (False, True), (True, False), (True, True)]


@pytest.mark.parametrize(
    ("products", "convolutions", "has_tf32", "expected"),
    [("ieee", "tf32", True, "tf32"), ("tf32", "ieee", True, "tf32"), ("ieee", "ieee", True, "float32")]
    + [("tf32", "tf32", False, "float32")],
)
def test_the_precision_is_what_the_gpu_used(request, monkeypatch, products, convolutions, has_tf32, expected):
    for switch, value in (torch.backends.cuda.matmul, products), (torch.backends.cudnn.conv, convolutions):
        request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
        switch.fp32_precision = value
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "GPU")
    monkeypatch.setattr(torch.cuda, "is_tf32_supported", lambda: has_tf32)
    assert Backend("cuda").describe(has_convolutions=True)["precision"] == expected
