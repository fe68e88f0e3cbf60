"""A change to what a model produces, or to a default, raises its revision."""

import json
import shutil
from dataclasses import replace
from functools import partial

import pytest
import torch

from factory.execution.worker.warm_cache import WarmCache
from factory.inputs.manifest.reading import ModelEntry
from factory.inputs.study.variants import Variant
from factory.synthesis import engine, kernels
from factory.synthesis.devices.backend import Backend
from factory.synthesis.models.portilla_simoncelli import model as portilla_simoncelli
from factory.synthesis.optimize import lbfgs
from factory.synthesis.registry import MODELS
from tests import golden

WAY_OUT = "if that is meant, raise the revision, say so in `changes`, and run `python -m tests.golden`"


@pytest.mark.slow
@pytest.mark.parametrize("case", golden.CASES)
def test_it_is_made_as_it_was(case):
    assert golden.difference(case, golden.CASES[case][1]()) is None, WAY_OUT


@pytest.mark.slow
@pytest.mark.parametrize("case", golden.CASES)
def test_no_case_depends_on_how_a_processor_rounds(case, monkeypatch):
    """With PyTorch's plain operators in place of the kernels, and with the noise changed in its last bits."""
    white_noise, random = engine.white_noise, torch.Generator().manual_seed(0)

    def rounded_otherwise(*given):
        noise = white_noise(*given)
        return noise * (1 + 2e-7 * torch.randn(noise.shape, generator=random))

    monkeypatch.setattr(engine, "white_noise", rounded_otherwise)
    with kernels.switched_off():
        assert golden.difference(case, golden.CASES[case][1]()) is None


@pytest.mark.parametrize("model", MODELS.values())
def test_the_defaults_of_every_released_revision_are_still_known(model):
    variant, released = (
        Variant(ModelEntry(model(), None, ()), None, model.revision, None),
        golden.released().get(model.model, {}),
    )
    assert {number: json.loads(variant.at_revision(int(number)).recipe["params"]) for number in released} == released
    assert model.revision <= max(map(int, released), default=0) + 1  # once between releases
    assert {change.revision for change in model.changes} == set(range(2, model.revision + 1))


def test_small_edits_are_noticed(monkeypatch):
    weighting = portilla_simoncelli._WEIGHTING
    monkeypatch.setattr(portilla_simoncelli, "_WEIGHTING", replace(weighting, parents=1.1 * weighting.parents))
    monkeypatch.setattr(golden, "Problem", partial(lbfgs.Problem, history=lbfgs.HISTORY - 1))
    monkeypatch.setattr("factory.execution.direct.one_stimulus._warm_cache", lambda device: WarmCache(Backend()))
    assert all(golden.difference(case, golden.CASES[case][1]()) for case in ("ps", "optimizer"))


def test_a_released_revision_is_not_recorded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(golden, "FOLDER", shutil.copytree(golden.FOLDER, tmp_path / "golden"))
    _, make = golden.CASES["optimizer"]
    monkeypatch.setattr(golden, "CASES", {"optimizer": (["ps"], lambda: make() | {"image": -make()["image"]})})
    monkeypatch.setattr(golden, "released", lambda: {"ps": {str(MODELS["ps"].revision): {}}})
    assert golden.record() == ["optimizer has changed; first raise the revision of ps"]
    monkeypatch.setattr(golden, "released", dict)
    assert golden.record() == [] and golden.difference("optimizer", make())
