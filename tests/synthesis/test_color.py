"""`color: true`, from the source to the trials."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial import KDTree
from skimage import data

import factory
from factory.inputs.pictures.files import Picture, decode, decode_png
from factory.inputs.pictures.preparation import prepare
from factory.synthesis import kernels
from factory.synthesis.matching.colors import ColorDistribution
from factory.synthesis.matching.palette import match
from factory.synthesis.registry import MODELS
from harness.studies import assert_sound, rows, save, texture, write_manifest
from tests.support import LAB_CODE, built, problems

SMALL = {"size": 64, "network": "vgg16", "iterations": 30, "scales": 2, "neighborhood": 5, "color": True}
IN_COLOR = [name for name in MODELS if name != "neurofovea-texform"]
OPPONENT = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[3], [2], [6]])
STAIN = data.immunohistochemistry()[128:256:2, 128:256:2]
TWO_COLORS = np.where(texture(0, (64, 64))[..., None] > 128, [200, 30, 40], [10, 60, 220]).astype(np.uint8)


def small(name, **more):
    return {
        key: value for key, value in (SMALL | {"code": LAB_CODE}).items() if key in MODELS[name].parameters()
    } | more


def as_batch(picture):
    return torch.from_numpy(picture / 255).float().permute(2, 0, 1)[None]


def opponent_error(image, original):
    """The largest mean distance between two histograms, of 255."""
    first, second = (np.sort(OPPONENT @ one.reshape(-1, 3).T) for one in (255 * image, original))
    return np.abs(first - second).mean(1).max()


@pytest.mark.parametrize("model", ["conv1", "fs-texform"])
@pytest.mark.parametrize("picture", [data.coffee(), data.camera(), np.dstack([STAIN, texture(1, (64, 64))])])
def test_the_luminance_of_a_color_original_is_the_gray_original(model, picture):
    gray, color = (
        prepare(Picture.from_array(picture), MODELS[model](color=one).preparation()) for one in (False, True)
    )
    assert color.shape == (3, *gray.shape[1:])
    assert np.abs(np.tensordot([0.2125, 0.7154, 0.0721], color, 1) - gray[0]).mean() < 0.3 * 257


@pytest.mark.parametrize("background", [(20, 230, 30), (255, 255, 255), (40, 60, 230)])
def test_an_object_keeps_its_hue_and_none_of_its_background(background):
    y, x = np.mgrid[:300, :300]
    pixels = np.where((np.hypot(y - 150, x - 140) < 110)[..., None], (170, 90, 60), background).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    frame = prepare(decode(file.getvalue()), MODELS["diffeomorphic"](color=True).preparation()) / 257
    red, green, blue = frame
    assert np.abs(frame[:, 320, 320] - [170, 90, 60]).max() < 4 and (frame[:, 0, 0] == 130).all()
    assert (green - np.maximum(red, blue)).max() < 6 and (blue - np.maximum(red, green)).max() < 6  # of 170


@pytest.mark.parametrize(
    "picture", [STAIN, data.astronaut()[::8, ::8], TWO_COLORS, np.dstack([texture(0, (64, 64))] * 3)]
)
def test_matching_gives_the_joint_distribution_and_no_colors_of_its_own(picture):
    noise = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    matched = match("histogram", (0.5 + noise / 3).clamp(0, 1), as_batch(picture), noise)[0].permute(1, 2, 0).numpy()
    assert np.allclose(np.sort(255 * matched.reshape(-1, 3), 0), np.sort(picture.reshape(-1, 3), 0), atol=1e-3)
    assert opponent_error(matched, picture) < 1.5
    strays, _ = KDTree(picture.reshape(-1, 3)).query(255 * matched.reshape(-1, 3))
    assert strays.max() < 0.01 if len(np.unique(picture.reshape(-1, 3), axis=0)) < 257 else np.median(strays) < 6


def test_contrast_in_color_is_the_mean_and_the_covariance():
    noise = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    original = as_batch(STAIN) / 2 + 0.2
    found, expected = (one[0].flatten(1) for one in (match("contrast", noise, original, noise), original))
    assert torch.allclose(found.mean(1), expected.mean(1), atol=1e-4) and torch.allclose(
        found.cov(), expected.cov(), atol=1e-5
    )
    assert torch.allclose(match("contrast", original, original, noise), original, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_COLOR)
@pytest.mark.parametrize("picture", [texture(0, (64, 64)), TWO_COLORS], ids=["gray", "two colors"])
def test_sources_whose_colors_lie_on_a_line_work(name, picture):
    made = factory.synthesize(picture, name, **small(name, prepare="none"))
    image = made.image
    assert image.shape[2] == 3 and image.std() > 0.02
    if name != "custom":  # its module here is blind to most of color
        colors = made.original.reshape(-1, 3)
        across = np.linalg.svd(colors - colors.mean(0), full_matrices=False).Vh[1:]
        assert np.abs((image.reshape(-1, 3) - colors.mean(0)) @ across.T).mean() < 6 / 255


@pytest.mark.slow
@pytest.mark.parametrize("picture", [STAIN, texture(0, (64, 64))], ids=["color", "gray"])
def test_refined_keeps_the_statistics_with_the_colors(picture):
    paper, refined = (
        factory.synthesize(picture, "conv1", **small("conv1", iterations=150, recipe=one))
        for one in ("paper", "refined")
    )
    assert refined.scores["loss_after_matching"] < paper.scores["loss_after_matching"] / 10
    assert opponent_error(refined.image, np.broadcast_to(np.atleast_3d(picture), (64, 64, 3))) < 1.5


@pytest.mark.slow
def test_color_goes_from_a_run_to_the_trials_and_gray_ids_stay(tmp_path):
    for index in range(3):
        save(tmp_path / f"photos/{index}.png", np.roll(STAIN, 9 * index, 0))
    entry = {"model": "conv1", "network": "vgg16", "size": 64, "iterations": 5}
    factory.run(write_manifest(tmp_path, 0, models=[entry], seeds=1))
    manifest = write_manifest(tmp_path, 0, models=[entry | {"color": [False, True]}], seeds=1)
    assert factory.run(manifest).made == 3
    assert_sound(tmp_path / "out", 6)
    row = rows(manifest, "FROM stimuli WHERE params ->> 'color' ORDER BY source")[0]
    stored = decode_png((tmp_path / "out" / row["image"]).read_bytes())
    again, scores = factory.synthesize(STAIN, "conv1", color=True, **{k: v for k, v in entry.items() if k != "model"})
    assert (np.rint(65535 * again) == stored.transpose(1, 2, 0)).all() and scores["xcorr_32"] == row["xcorr_32"] > 0

    picked = factory.pick(manifest, tmp_path / "set", "params ->> 'color'")
    text = (tmp_path / "set/methods.md").read_text()
    assert "joint distribution" in text and "sliced Wasserstein" in text and "converted to gray" not in text
    trial = factory.oddity_trials(picked.folder, tmp_path / "trials", repeats=1, observers=1)[0]
    patch = np.asarray(Image.open(tmp_path / "trials" / trial["image_1"]))
    assert patch.shape == (32, 32, 3) and (patch[0, 0] == 128).all() and np.ptp(patch.astype(int), axis=2).max() > 20
    assert factory.report(manifest, tmp_path / "report").exists() and factory.verify(manifest).is_whole
    assert factory.statistics(tmp_path / "out", tmp_path / "s.parquet") == 12


def test_neurofovea_says_why_it_is_gray():
    assert "give the published pair" in problems(factory.synthesize, STAIN, "neurofovea-texform", color=True)


def test_a_stimulus_is_measured_in_its_originals_components():
    """In its own, a picture with exchanged channels would have the same statistics."""
    model, original = built(MODELS["ps"].read(small("ps"))), as_batch(STAIN)
    right, exchanged = (
        model.statistics_beside(one, original)["highpass_variance"] for one in (original, original.roll(1, 1))
    )
    assert (exchanged / right).max() > 2
    assert torch.allclose(model.statistics(original.roll(1, 1))["highpass_variance"], right, rtol=1e-3)


def test_the_kernels_distance_between_colors_is_that_of_sorting():
    images = as_batch(np.roll(STAIN, 1, 2)).add(
        torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0)) / 20
    )

    def measured():
        distance = ColorDistribution(as_batch(STAIN)).distance(images.requires_grad_())
        return distance, *torch.autograd.grad(distance, images)

    with kernels.switched_off():
        expected = measured()
    assert all((one - other).norm() < 2e-3 * other.norm() for one, other in zip(measured(), expected, strict=True))


def test_color_ps_stores_the_statistics_and_the_colors():
    image, scores = factory.synthesize(STAIN, "ps", **small("ps", iterations=80))
    assert scores["loss_after_matching"] < 0.01 * scores["loss_initial"] and opponent_error(image, STAIN) < 1.5


@pytest.mark.slow
def test_a_dark_saturated_picture_does_not_stall_its_texform():
    """Clipping single channels would feed the weak components, which the loss magnifies."""
    given = {"size": 192, "scales": 3, "iterations": 60}
    gray, color = (factory.synthesize("sample:rocket", "fast-fs-texform", color=one, **given) for one in (False, True))
    assert color.scores["evaluations"] < 1.2 * color.scores["iterations"]
    assert color.scores["loss_after_matching"] < 6 * gray.scores["loss_after_matching"]
    assert color.original.min() - 1e-4 <= color.image.min() and color.image.max() <= color.original.max() + 1e-4
