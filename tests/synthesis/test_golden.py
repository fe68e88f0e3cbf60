"""A change to what a model produces, or to a default, raises its revision."""

import json
import shutil
from dataclasses import replace
from functools import partial

import pytest
import torch

from factory.execution.worker.warm_cache import WarmCache
from factory.inputs.manifest.sweeps import ModelEntry
from factory.inputs.study.variants import Variant
from factory.synthesis import engine, kernels
from factory.synthesis.devices.backend import Backend
from factory.synthesis.models.portilla_simoncelli import model as portilla_simoncelli
from factory.synthesis.optimize import lbfgs, recipes
from factory.synthesis.registry import MODELS
from tests import golden

WAY_OUT = "if that is meant, raise the revision if it is released, add a `Change`, and run `python -m tests.golden`"


def difference(name):
    case = golden.CASES[name]
    return case.difference(case.make())


@pytest.mark.slow
@pytest.mark.parametrize("name", golden.CASES)
def test_it_is_made_as_it_was(name):
    assert golden.CASES[name].path.exists(), "it is not recorded yet; run `python -m tests.golden`"
    assert difference(name) is None, WAY_OUT


@pytest.mark.slow
@pytest.mark.parametrize("name", golden.CASES)
def test_no_case_depends_on_how_a_processor_rounds(name, monkeypatch):
    """With PyTorch's plain operators in place of the kernels, and with the noise changed in its last bits."""
    white_noise = engine.white_noise
    random = torch.Generator().manual_seed(0)

    def rounded_otherwise(*arguments):
        noise = white_noise(*arguments)
        return noise * (1 + 2e-7 * torch.randn(noise.shape, generator=random))

    monkeypatch.setattr(engine, "white_noise", rounded_otherwise)
    with kernels.switched_off():
        assert difference(name) is None


@pytest.mark.parametrize("model", MODELS.values())
def test_the_defaults_of_every_released_revision_are_still_known(model):
    variant = Variant(ModelEntry(model(), None, ()), None, model.revision, None)
    released = golden.released().get(model.model, {})
    for revision, params in released.items():
        assert json.loads(variant.at_revision(int(revision)).recipe["params"]) == params

    last_released = max(map(int, released), default=0)
    assert model.revision <= last_released + 1, "a revision rises only once between releases"
    assert {change.revision for change in model.changes} == set(range(2, model.revision + 1))


def test_a_small_change_of_a_weight_is_noticed(monkeypatch):
    weighting = portilla_simoncelli._WEIGHTING
    monkeypatch.setattr(portilla_simoncelli, "_WEIGHTING", replace(weighting, parents=1.1 * weighting.parents))
    # A cached model would still have the old weight.
    monkeypatch.setattr("factory.execution.direct.one_stimulus._warm_cache", lambda device: WarmCache(Backend()))
    assert difference("ps")


def test_a_shorter_history_of_the_optimizer_is_noticed(monkeypatch):
    monkeypatch.setattr(golden, "Problem", partial(lbfgs.Problem, history=lbfgs.HISTORY - 1))
    assert difference("optimizer")


def test_a_stage_that_ends_one_step_later_is_noticed(monkeypatch):
    monkeypatch.setattr(recipes, "_STAGE_ENDS_WITH_FIXED_WEIGHT", (0.155, 1))
    assert difference("ps color stages") == "in stage 2, steps is 31, not 30"


def test_a_released_revision_is_not_recorded_again(tmp_path, monkeypatch):
    true_case = golden.CASES["optimizer"]
    true_result = true_case.make()
    changed_result = true_result | {"image": -true_result["image"]}
    changed_case = replace(true_case, models=["ps"], make=lambda: changed_result)
    monkeypatch.setattr(golden, "FOLDER", shutil.copytree(golden.FOLDER, tmp_path / "golden"))
    monkeypatch.setattr(golden, "CASES", {"optimizer": changed_case})

    monkeypatch.setattr(golden, "released", lambda: {"ps": {str(MODELS["ps"].revision): {}}})
    assert golden.record() == ["optimizer has changed; first raise the revision of ps"]
    assert true_case.difference(true_result) is None

    monkeypatch.setattr(golden, "released", lambda: {})
    assert golden.record() == []
    assert true_case.difference(true_result)
