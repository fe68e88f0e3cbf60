"""The scores of a stimulus, against plenoptic and scikit-image."""

import numpy as np
import pytest
import torch
from skimage.feature import match_template

from factory.synthesis.quality.cross_correlation import CROP_SIDES, crop_corners
from factory.synthesis.quality.ms_ssim import ms_ssim
from factory.synthesis.quality.scores import Scorer
from tests.support import read_gray


def scored(image, original):
    scorer = Scorer(original.float()[None, None])
    return scorer(image.float()[None, None], torch.tensor([0]), [np.random.RandomState(0)])[0]


@pytest.mark.parametrize("shape", [(256, 256), (193, 193), (177, 250)])
@pytest.mark.parametrize("name", ["fs/fast256_synth50.png", "ps/brick.png"])
def test_ms_ssim_agrees_with_plenoptic(name, shape):
    from plenoptic.metric import ms_ssim as oracle

    height, width = shape
    image = read_gray(name)[None, :height, :width]
    original = read_gray("fs/coffee_256.png")[None, :height, :width]
    expected = oracle(image[None], original[None]).item()
    assert ms_ssim(image, original) == pytest.approx([expected], abs=1e-4)


@pytest.mark.parametrize(
    ("image_file", "original_file"),
    [("ps/brick_synth50.png", "ps/brick.png"), ("fs/fast256_synth50.png", "fs/coffee_256.png")],
)
def test_cross_correlation_agrees_with_scikit_image(image_file, original_file):
    image = read_gray(image_file)[:200]
    original = read_gray(original_file)[:200]
    scores = scored(image, original)
    random = np.random.RandomState(0)
    for side in CROP_SIDES:
        corners = crop_corners(image.shape, side, random)
        crops = [image[top : top + side, left : left + side].numpy() for top, left in corners]
        expected = np.mean([match_template(original.numpy(), crop).max() for crop in crops if np.ptp(crop)])
        assert len(crops) == 11
        assert scores[f"xcorr_{side}"] == pytest.approx(expected, abs=1e-4)

        top, left = corners[0]
        own = match_template(original.numpy(), original[top : top + side, left : left + side].numpy())
        own[top - 16 : top + 17, left - 16 : left + 17] = -1
        assert scores[f"self_xcorr_{side}"] == pytest.approx(own.max(), abs=1e-4)


def test_a_copy_scores_one_and_what_is_undefined_is_null():
    original = read_gray("ps/gravel.png")[:64, :64]
    scores = scored(original, original)
    assert scores["xcorr_32"] == pytest.approx(1, abs=1e-5)
    assert [scores[name] for name in ("ms_ssim", "xcorr_128", "self_xcorr_64", "self_xcorr_32")] == [None] * 4
    assert scored(0 * original, original)["xcorr_32"] is None


def test_a_batch_gets_each_members_own_scores_from_as_many_operators_as_one():
    originals = torch.stack([read_gray("ps/brick.png"), read_gray("ps/grass.png")]).float()[:, None]
    black = torch.zeros_like(originals[0, 0])
    images = torch.stack([read_gray("ps/grass_synth50.png"), read_gray("ps/brick_synth50.png"), black]).float()[:, None]
    original_index = torch.tensor([1, 0, 1])

    def scores_and_operator_count(batch_size):
        randoms = [np.random.RandomState(0) for _ in range(batch_size)]
        with torch.profiler.profile() as profile:
            scores = Scorer(originals)(images[:batch_size], original_index[:batch_size], randoms)
        return scores, len([event for event in profile.events() if event.cpu_parent is None])

    _, count_for_one = scores_and_operator_count(1)
    batch_scores, count_for_three = scores_and_operator_count(3)
    assert count_for_one == count_for_three
    for scores, image, original in zip(batch_scores, images, originals[original_index], strict=True):
        assert scores == pytest.approx(scored(image[0], original[0]), abs=1e-5)
