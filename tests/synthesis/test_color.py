"""`color: true`, from the source to the trials."""

import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial import KDTree
from skimage import data

import factory
from factory.inputs.pictures.files import decode, decode_png
from factory.inputs.pictures.pixels import Picture
from factory.inputs.pictures.preparation import prepare
from factory.synthesis import kernels
from factory.synthesis.matching.colors import ColorDistribution
from factory.synthesis.matching.palette import match
from factory.synthesis.registry import MODELS
from harness.studies import assert_sound, rows, save, texture, write_manifest
from tests.support import problems
from tests.synthesis.small import small, small_model

GRAY_ONLY = ("neurofovea-texform", "luminance-metamer", "energy-metamer")
IN_COLOR = [name for name in MODELS if name not in GRAY_ONLY]
OPPONENT = np.array([[1, 1, 1], [1, -1, 0], [1, 1, -2]]) / np.sqrt([[3], [2], [6]])
STAIN = data.immunohistochemistry()[128:256:2, 128:256:2]
TWO_COLORS = np.where(texture(0, (64, 64))[..., None] > 128, [200, 30, 40], [10, 60, 220]).astype(np.uint8)


def in_color(name, **parameters):
    return small(name, iterations=30, color=True) | parameters


def as_batch(picture):
    return torch.from_numpy(picture / 255).float().permute(2, 0, 1)[None]


def opponent_error(image, original):
    """The mean distance between their histograms, in gray levels of 255, along the worst opponent axis."""
    first = np.sort(OPPONENT @ (255 * image).reshape(-1, 3).T)
    second = np.sort(OPPONENT @ original.reshape(-1, 3).T)
    return np.abs(first - second).mean(1).max()


@pytest.mark.parametrize("model", ["conv1", "fs-texform"])
@pytest.mark.parametrize("picture", [data.coffee(), data.camera(), np.dstack([STAIN, texture(1, (64, 64))])])
def test_the_luminance_of_a_color_original_is_the_gray_original(model, picture):
    gray = prepare(Picture.from_array(picture), MODELS[model](color=False).preparation())
    color = prepare(Picture.from_array(picture), MODELS[model](color=True).preparation())
    assert color.shape == (3, *gray.shape[1:])
    assert np.abs(np.tensordot([0.2125, 0.7154, 0.0721], color, 1) - gray[0]).mean() < 0.3 * 257


@pytest.mark.parametrize("background", [(20, 230, 30), (255, 255, 255), (40, 60, 230)])
def test_an_object_keeps_its_hue_and_none_of_its_background(background):
    y, x = np.mgrid[:300, :300]
    pixels = np.where((np.hypot(y - 150, x - 140) < 110)[..., None], (170, 90, 60), background).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=85)
    frame = prepare(decode(file.getvalue()), MODELS["diffeomorphic"](color=True).preparation()) / 257
    red, green, blue = frame
    assert np.abs(frame[:, 320, 320] - [170, 90, 60]).max() < 4
    assert (frame[:, 0, 0] == 130).all()
    assert (green - np.maximum(red, blue)).max() < 6
    assert (blue - np.maximum(red, green)).max() < 6


@pytest.mark.parametrize(
    "picture", [STAIN, data.astronaut()[::8, ::8], TWO_COLORS, np.dstack([texture(0, (64, 64))] * 3)]
)
def test_matching_gives_the_joint_distribution_and_no_colors_of_its_own(picture):
    noise = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    matched = match("histogram", (0.5 + noise / 3).clamp(0, 1), as_batch(picture), noise)[0].permute(1, 2, 0).numpy()
    assert np.allclose(np.sort(255 * matched.reshape(-1, 3), 0), np.sort(picture.reshape(-1, 3), 0), atol=1e-3)
    assert opponent_error(matched, picture) < 1.5
    colors = np.unique(picture.reshape(-1, 3), axis=0)
    distances_to_nearest_color, _ = KDTree(colors).query(255 * matched.reshape(-1, 3))
    if len(colors) <= 256:
        assert distances_to_nearest_color.max() < 0.01
    else:
        assert np.median(distances_to_nearest_color) < 6


def test_contrast_in_color_is_the_mean_and_the_covariance():
    noise = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    original = as_batch(STAIN) / 2 + 0.2
    matched = match("contrast", noise, original, noise)[0].flatten(1)
    expected = original[0].flatten(1)
    assert torch.allclose(matched.mean(1), expected.mean(1), atol=1e-4)
    assert torch.allclose(matched.cov(), expected.cov(), atol=1e-5)
    assert torch.allclose(match("contrast", original, original, noise), original, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_COLOR)
@pytest.mark.parametrize("picture", [texture(0, (64, 64)), TWO_COLORS], ids=["gray", "two colors"])
def test_sources_whose_colors_lie_on_a_line_work(name, picture):
    made = factory.synthesize(picture, name, **in_color(name, prepare="none"))
    image = made.image
    assert image.shape[2] == 3
    assert image.std() > 0.02
    if name != "custom":  # its module here is blind to most of color
        colors = made.original.reshape(-1, 3)
        off_the_line = np.linalg.svd(colors - colors.mean(0), full_matrices=False).Vh[1:]
        assert np.abs((image.reshape(-1, 3) - colors.mean(0)) @ off_the_line.T).mean() < 6 / 255


@pytest.mark.slow
@pytest.mark.parametrize("picture", [STAIN, texture(0, (64, 64))], ids=["color", "gray"])
def test_refined_keeps_the_statistics_with_the_colors(picture):
    paper, refined = (
        factory.synthesize(picture, "conv1", **in_color("conv1", iterations=150, recipe=recipe))
        for recipe in ("paper", "refined")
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
    again, scores = factory.synthesize(STAIN, "conv1", color=True, network="vgg16", size=64, iterations=5)
    assert (np.rint(65535 * again) == stored.transpose(1, 2, 0)).all()
    assert scores["xcorr_32"] == row["xcorr_32"] > 0

    picked = factory.pick(manifest, tmp_path / "set", "params ->> 'color'")
    text = (tmp_path / "set/methods.md").read_text()
    assert "joint distribution" in text
    assert "sliced Wasserstein" in text
    assert "converted to gray" not in text
    trial = factory.oddity_trials(picked.folder, tmp_path / "trials", repeats=1, observers=1)[0]
    patch = np.asarray(Image.open(tmp_path / "trials" / trial["image_1"]))
    assert patch.shape == (32, 32, 3)
    assert (patch[0, 0] == 128).all()
    assert np.ptp(patch.astype(int), axis=2).max() > 20
    assert factory.report(manifest, tmp_path / "report").exists()
    assert factory.verify(manifest).is_whole
    assert factory.statistics(tmp_path / "out", tmp_path / "s.parquet") == 12


def test_neurofovea_says_why_it_is_gray():
    assert "give the published pair" in problems(factory.synthesize, STAIN, "neurofovea-texform", color=True)


def test_a_stimulus_is_measured_in_its_originals_components():
    """In its own, a picture with exchanged channels would have the same statistics."""
    model = small_model("ps", color=True)
    original = as_batch(STAIN)
    right = model.statistics_beside(original, original)["highpass_variance"]
    exchanged = model.statistics_beside(original.roll(1, 1), original)["highpass_variance"]
    assert (exchanged / right).max() > 2
    assert torch.allclose(model.statistics(original.roll(1, 1))["highpass_variance"], right, rtol=1e-3)


def test_the_kernels_distance_between_colors_is_that_of_sorting():
    noise = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    images = as_batch(np.roll(STAIN, 1, 2)) + noise / 20

    def distance_and_gradient():
        distance = ColorDistribution(as_batch(STAIN)).distance(images.requires_grad_())
        return distance, *torch.autograd.grad(distance, images)

    with kernels.switched_off():
        by_sorting = distance_and_gradient()
    for actual, expected in zip(distance_and_gradient(), by_sorting, strict=True):
        assert (actual - expected).norm() < 2e-3 * expected.norm()


def test_color_ps_stores_the_statistics_and_the_colors():
    image, scores = factory.synthesize(STAIN, "ps", **in_color("ps", iterations=80))
    assert scores["loss_after_matching"] < 0.01 * scores["loss_initial"]
    assert opponent_error(image, STAIN) < 1.5


@pytest.mark.slow
def test_a_dark_saturated_picture_does_not_stall_its_texform():
    """Clipping single channels would feed the weak components, which the loss magnifies."""
    parameters = {"size": 192, "scales": 3, "iterations": 60}
    gray = factory.synthesize("sample:rocket", "fast-fs-texform", color=False, **parameters)
    color = factory.synthesize("sample:rocket", "fast-fs-texform", color=True, **parameters)
    assert color.scores["evaluations"] < 1.2 * color.scores["iterations"]
    assert color.scores["loss_after_matching"] < 6 * gray.scores["loss_after_matching"]
    assert color.original.min() - 1e-4 <= color.image.min()
    assert color.image.max() <= color.original.max() + 1e-4
