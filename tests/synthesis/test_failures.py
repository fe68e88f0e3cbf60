"""A stimulus is what its model's name says it is, or else it is a failure or a concern, with a reason."""

import json

import numpy as np
import pytest
import torch
from scipy import stats
from skimage import data

import factory
from factory.errors import SynthesisFailed
from factory.synthesis.quality.faults import Attempt, general_fault
from factory.synthesis.registry import MODELS
from harness.studies import TINY, rows, save, write_manifest
from tests.support import problems
from tests.synthesis.small import small, small_model
from tests.synthesis.sources import GRAVEL, HIGH_CONTRAST


def sound_attempt():
    """An attempt with no fault."""
    picture = torch.from_numpy(GRAVEL / 255).float()[None]
    losses = torch.tensor([100.0, 1.0])
    return Attempt(
        stimulus=picture,
        unmatched=picture,
        original=picture,
        palette=picture,
        losses=losses,
        all_losses=losses,
        stored_loss=1.0,
        model_scores={},
    )


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"unmatched": torch.full((1, 64, 64), 0.5)}, "came out blank"),  # matching has made it look sound
        ({"unmatched": torch.full((1, 64, 64), torch.nan)}, "the image is not finite"),
        ({"losses": torch.tensor([100.0, torch.nan])}, "the loss or the image is not finite"),
        ({"losses": torch.tensor([100.0, 100.0])}, "never moved"),
        ({"all_losses": torch.tensor([100.0, 1.0, torch.inf])}, "once the histogram is held"),
        ({"stored_loss": torch.nan}, "the matched image is not finite"),
    ],
)
def test_a_fault_that_any_model_can_have_is_named(changes, reason):
    setting = MODELS["ps"]()
    assert general_fault(setting, sound_attempt()) is None
    assert reason in general_fault(setting, sound_attempt()._replace(**changes))


def test_a_contrast_that_cannot_be_matched_is_a_failure():
    two_tones = HIGH_CONTRAST["two tones"][:64, :64]
    source = np.dstack([two_tones, 0.9 * two_tones, np.roll(two_tones, 1, 0)]).astype(np.uint8)
    with pytest.raises(SynthesisFailed, match="mean and SD cannot be matched"):
        factory.synthesize(source, "ps", match="contrast", iterations=8, color=True, **small("ps"))


@pytest.mark.parametrize("model", ["ps", "fs-metamer", "phase-scrambled"])
def test_a_picture_with_one_odd_pixel_is_flat(model):
    source = np.full((512, 512), 128, np.uint8)
    source[200, 300] = 129
    assert "is flat" in problems(factory.synthesize, source, model)


def test_a_picture_that_shrinks_to_a_flat_one_is_a_failure():
    source = (128 + 4 * np.random.default_rng(0).normal(size=(1024, 1024))).astype(np.uint8)
    with pytest.raises(SynthesisFailed, match="flat"):
        factory.synthesize(source, "ps", iterations=2, **small("ps"))


def test_a_descent_that_ends_far_from_the_statistics_is_a_failure_unless_it_was_cut_short():
    def ending_at(loss):
        losses = torch.tensor([100.0, loss])
        return sound_attempt()._replace(losses=losses, all_losses=losses, stored_loss=loss)

    assert "not reached" in small_model("ps").fault(ending_at(40))
    assert small_model("ps").fault(ending_at(1)) is None
    assert small_model("ps", iterations=100).fault(ending_at(40)) is None


class Rough(torch.nn.Module):
    """Its responses follow the pixels, but also wrinkle so finely that no descent gets far."""

    def __init__(self, roughness):
        super().__init__()
        self.roughness = roughness

    def forward(self, images):
        pooled = torch.nn.functional.avg_pool2d(images, 2)
        return pooled + self.roughness * torch.sin(3000 * pooled)


def test_a_labs_model_gets_the_correlation_of_its_responses():
    made = factory.synthesize(GRAVEL, Rough(0), size=64, iterations=1, match="histogram")
    responses = (Rough(0)(torch.from_numpy(image)[None, None]).numpy().ravel() for image in (made.image, made.original))
    assert made.scores["response_correlation"] == pytest.approx(stats.pearsonr(*responses).statistic, abs=1e-4)


def test_a_labs_model_that_was_not_matched_is_a_failure():
    with pytest.raises(SynthesisFailed, match=r"no metamer.* correlate at only -?0\.\d\d"):
        factory.synthesize(GRAVEL, Rough(0.02), size=64, iterations=20)


@pytest.mark.slow
def test_a_texture_that_the_network_cannot_reach_is_a_failure():
    ramp = np.tile(np.linspace(0, 1, 64), (64, 1))
    with pytest.raises(SynthesisFailed, match="statistics were not reached"):
        factory.synthesize(ramp, "gram", layers="relu4_1", size=64, network="vgg16", iterations=100, recipe="paper")


@pytest.mark.slow
def test_the_report_lists_weak_matches_and_metamers_that_are_copies(tmp_path, cli):
    save(tmp_path / "photos/scene.png", data.moon())
    copy = {"model": "fs-metamer", "name": "copy", "size": 192, "scale": 0.25, "scales": 3, "iterations": 40}
    manifest = write_manifest(tmp_path, 0, models=[copy, TINY | {"iterations": 1}], seeds=1)
    assert "needs size" in cli("plan", manifest)
    factory.run(manifest, workers=1)
    ids = {row["variant"]: row["id"] for row in rows(manifest)}
    page = factory.report(manifest, tmp_path / "report").read_text("utf-8")
    concerns, _ = json.JSONDecoder().raw_decode(page.partition('"concerns":')[2].lstrip())
    listed = {concern["title"]: [example["id"] for example in concern["examples"]] for concern in concerns}
    assert listed["Likely copies"] == [ids["copy"]]
    assert listed["Weak matches"] == [ids["tiny"]]
