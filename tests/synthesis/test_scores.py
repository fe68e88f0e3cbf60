import numpy as np
import pytest
import torch
from skimage.feature import match_template

from factory.synthesis.matching.palette import match
from factory.synthesis.quality.scores import CROP_SIDES, Scorer, crop_corners, ms_ssim
from tests.support import read_gray


def scored(image, original):
    scorer = Scorer(original.float()[None, None])
    return scorer(image.float()[None, None], torch.tensor([0]), [np.random.RandomState(0)])[0]


@pytest.mark.parametrize("shape", [(256, 256), (193, 193), (177, 250)])
@pytest.mark.parametrize("name", ["fs/fast256_synth50.png", "ps/brick.png"])
def test_ms_ssim_agrees_with_plenoptic(name, shape):
    from plenoptic.metric import ms_ssim as oracle

    image, original = (read_gray(file)[: shape[0], : shape[1]] for file in (name, "fs/coffee_256.png"))
    assert ms_ssim(image, original) == pytest.approx(oracle(image[None, None], original[None, None]).item(), abs=1e-4)


@pytest.mark.parametrize(
    ("image", "original"), [("ps/brick_synth50.png", "ps/brick.png"), ("fs/fast256_synth50.png", "fs/coffee_256.png")]
)
def test_cross_correlation_agrees_with_scikit_image(image, original):
    image, original = read_gray(image)[:200], read_gray(original)[:200]
    scores, random = scored(image, original), np.random.RandomState(0)
    for side in CROP_SIDES:
        corners = crop_corners(image.shape, side, random)
        crops = [image[top : top + side, left : left + side].numpy() for top, left in corners]
        expected = np.mean([match_template(original.numpy(), crop).max() for crop in crops if np.ptp(crop)])
        assert len(crops) == 11 and scores[f"xcorr_{side}"] == pytest.approx(expected, abs=1e-4)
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
    originals = torch.stack([read_gray(f"ps/{name}.png") for name in ("brick", "grass")]).float()[:, None]
    images = torch.stack([read_gray(f"ps/{name}_synth50.png") for name in ("grass", "brick", "gravel")]).float()[
        :, None
    ]
    images[2], which, counts = 0, torch.tensor([1, 0, 1]), []
    for count in 1, 3:
        randoms = [np.random.RandomState(0) for _ in range(count)]
        with torch.profiler.profile() as profile:
            found = Scorer(originals)(images[:count], which[:count], randoms)
        counts.append(sum(event.cpu_parent is None for event in profile.events()))
    assert counts[0] == counts[1]
    for scores, image, original in zip(found, images, originals[which], strict=True):
        assert scores == pytest.approx(scored(image[0], original[0]), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_histogram_matching_is_exact_and_keeps_the_order(seed):
    torch.manual_seed(seed)
    shape = (2, 1, *torch.randint(8, 50, (2,)).tolist())
    originals, images = torch.randint(2 + 7000 * seed, shape) / 65535, torch.randn(shape).clamp(0, 1)
    matched = match("histogram", images, originals, torch.randn(shape))
    assert torch.equal(matched.flatten(1).sort().values, originals.flatten(1).sort().values)
    for before, after in zip(images.flatten(1), matched.flatten(1), strict=True):
        assert not ((before[:, None] < before) & (after[:, None] > after)).any()


def test_ties_draw_no_gradient():
    torch.manual_seed(0)
    matched = match("histogram", torch.zeros(1, 1, 64, 64), torch.rand(1, 1, 64, 64), torch.randn(1, 1, 64, 64))
    assert abs(matched[0, 0, :32].mean() - matched[0, 0, 32:].mean()) < 0.03
