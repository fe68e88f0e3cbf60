"""What the engine records of a stimulus, measured again from its pixels."""

import numpy as np
import pytest
import torch
from skimage import data
from skimage.color import rgb2gray
from skimage.feature import match_template

import factory
from factory.inputs.pictures.pixels import Picture
from factory.synthesis import noise
from factory.synthesis.quality.cross_correlation import crop_corners
from tests.synthesis.sources import GRAVEL


def test_the_stop_reason_tells_a_stalled_descent_from_a_finished_one():
    block_means = torch.nn.AvgPool2d(8)  # a few steps match these as closely as rounding allows
    finished = factory.synthesize(GRAVEL, block_means, size=64, iterations=1).scores
    assert finished["stop_reason"] == "iterations"
    assert finished["iterations"] == 1

    stalled = factory.synthesize(GRAVEL, block_means, size=64, iterations=200).scores
    assert stalled["stop_reason"] == "stalled"
    assert stalled["iterations"] < 200

    assert factory.synthesize(GRAVEL, "phase-scrambled", size=64).scores["stop_reason"] == "feedforward"


def test_each_seed_draws_its_own_crops_for_the_cross_correlation():
    made = factory.synthesize(GRAVEL, "phase-scrambled", seed=5, size=64)
    random = noise.generator(Picture.from_array(GRAVEL).digest(), "phase-scrambled", 5, "scores")
    crops = [made.image[top : top + 32, left : left + 32] for top, left in crop_corners((64, 64), 32, random)]
    expected = np.mean([match_template(made.original, crop).max() for crop in crops])
    assert made.scores["xcorr_32"] == pytest.approx(expected, abs=1e-4)


def test_a_color_stimulus_is_scored_by_its_luminance():
    image, scores = factory.synthesize(data.coffee(), "phase-scrambled", size=64, color=True)
    assert scores["mean_luminance"] == pytest.approx(rgb2gray(image).mean(), abs=1e-5)
    assert scores["rms_contrast"] == pytest.approx(rgb2gray(image).std(), abs=1e-5)
