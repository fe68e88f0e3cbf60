"""Objects with known masks, put on white and then treated as pictures from the web are."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data

from factory.inputs.pictures.cutout.separating import cut_out
from factory.inputs.pictures.pixels import Picture
from factory.inputs.pictures.preparation import doubt, prepare
from factory.synthesis.settings.base import Preparation
from factory.synthesis.settings.parameters import Size

Y, X = np.mgrid[:280, :280]
RADIUS = np.hypot(Y - 140, X - 140)
FUR = 0.05 + 0.75 * data.chelsea()[:280, 100:380] / 255
BODY = np.hypot((Y - 140) / 90, (X - 115) / 70) < 1
HANDLE = np.abs(np.hypot(Y - 140, X - 195) - 42) < 7
JUG = BODY | HANDLE
SPOKES = (RADIUS < 105) & (np.abs(np.sin(4 * np.arctan2(Y - 140, X - 140))) * RADIUS < 10)
WHEEL = SPOKES | (np.abs(RADIUS - 105) < 6)
TREATMENTS = ["none", "jpeg", "resized"]


def gray(levels):
    """Returns a whole RGB picture of these grays."""
    return np.broadcast_to(levels, Y.shape)[..., None] * np.ones(3)


def photograph(mask, color, treatment="none", behind=1.0):
    """Paints the mask in `color` on the gray `behind`. A treatment is JPEG, at the full or at a smaller size."""
    opacity = ndimage.gaussian_filter(mask * 1.0, 0.6)[..., None]
    image = Image.fromarray(np.rint(255 * (opacity * color + (1 - opacity) * gray(behind))).astype(np.uint8))
    if treatment != "none":
        file = io.BytesIO()
        image.resize((200, 200) if treatment == "resized" else image.size).save(file, "JPEG", quality=75)
        image = Image.open(file).resize(image.size)
    return Picture.from_array(np.asarray(image))


def assert_clean(picture, mask):
    cutout = cut_out(picture)
    brighter = 255 * cutout.opacity * (cutout.gray - 130 / 255)
    assert (brighter[~ndimage.binary_dilation(mask)] > 60).sum() <= 0.001 * mask.sum(), "background is left"
    assert (cutout.opacity[ndimage.binary_erosion(mask, iterations=3)] < 0.5).mean() < 0.003, "a part is lost"


@pytest.mark.parametrize("treatment", TREATMENTS)
@pytest.mark.parametrize("mask", [JUG, WHEEL, (RADIUS < 110) & (RADIUS > 25)], ids=["jug", "wheel", "ring"])
@pytest.mark.parametrize("color", [FUR, np.array([0.8, 0.05, 0.1])], ids=["fur", "red"])
def test_holes_and_edges_keep_no_white(mask, color, treatment):
    picture = photograph(mask, color, treatment)
    assert_clean(picture, mask)
    assert doubt(picture) is None


@pytest.mark.parametrize("treatment", TREATMENTS)
def test_a_pale_object_stays_whole_and_loses_its_hole(treatment):
    assert_clean(photograph(JUG, gray(0.94 - 0.06 * Y / 280), treatment), JUG)


@pytest.mark.parametrize("treatment", TREATMENTS)
def test_a_burnt_out_highlight_is_no_hole(treatment):
    shine = (0.45 + 0.7 * np.exp(-(np.hypot(Y - 120, X - 105) ** 2) / 1200)).clip(0, 1)
    assert_clean(photograph(JUG, gray(shine), treatment), JUG)


@pytest.mark.parametrize("treatment", TREATMENTS)
def test_a_white_label_stays_and_is_doubted(treatment):
    label = (np.abs(Y - 140) < 25) & (np.abs(X - 115) < 30)
    picture = photograph(JUG, np.where(label[..., None], 0.96, FUR), treatment)
    assert_clean(picture, JUG)
    assert "could be holes" in doubt(picture)


def test_a_frames_gaps_go_even_if_only_the_outside_was_whitened():
    picture = photograph(WHEEL, FUR, "jpeg", behind=np.where(RADIUS < 105, 0.95, 1))
    assert_clean(picture, WHEEL)
    assert "could be holes" in doubt(picture)


@pytest.mark.parametrize("treatment", TREATMENTS)
def test_a_soft_shadow_goes_and_is_doubted(treatment):
    shadow = 1 - 0.35 * ndimage.gaussian_filter(np.roll(BODY, (14, 10), (0, 1)) * 1.0, 7)
    picture = photograph(BODY, FUR * [1, 0.6, 0.3], treatment, behind=shadow)
    assert_clean(picture, BODY)
    assert "shadow" in doubt(picture)


def test_a_scene_is_doubted_and_transparency_is_not():
    assert "taken whole" in doubt(Picture.from_array(data.coffee()))
    assert doubt(Picture.from_array(np.dstack([gray(1.0), JUG]))) is None


@pytest.mark.parametrize(
    "mask",
    [RADIUS < 1, X == 140, ((X + Y) % 2 == 1) & (RADIUS < 99), (X < 140) & (Y < 140)],
    ids=["dot", "line", "checkerboard", "corner"],
)
@pytest.mark.parametrize("level", [0, 0.97])
def test_awkward_shapes_give_a_finite_cutout(mask, level):
    cutout = cut_out(Picture.from_array(np.where(mask, level, 1.0)))
    assert np.isfinite(cutout.gray).all()
    assert 0 <= cutout.opacity.min() <= cutout.opacity.max() <= 1
    assert cutout.opacity[mask].mean() > 0.5


def test_a_large_picture_is_cut_alike_and_keeps_its_detail():
    small = Image.fromarray(np.uint8(photograph(JUG, FUR, "jpeg").color // 257))
    pixels = np.array(small.resize((1680, 1680)))
    pixels[800:880:2, 650:730] = 0
    picture = Picture.from_array(pixels)
    cutout = cut_out(picture)
    assert np.abs(cutout.opacity[3::6, 3::6] - JUG).mean() < 0.015
    assert (cutout.opacity * (cutout.gray - 0.5))[3::6, 3::6][~ndimage.binary_dilation(JUG)].max() < 0.2
    assert (cutout.gray[800:880, 650:730] == picture.luminance()[800:880, 650:730]).all()


@pytest.mark.slow
@pytest.mark.parametrize("background", [(255, 255, 255, 255), (20, 230, 30, 255), (0, 0, 0, 0)])
@pytest.mark.parametrize(("radius", "shrunk"), [(1000, True), (300, False)])
def test_a_large_picture_is_shrunk_only_as_far_as_its_object_allows(monkeypatch, background, radius, shrunk):
    y, x = np.ogrid[:2200, :3100]
    pattern = 120 + 60 * np.sin(x / radius * 40) * np.sin(y / radius * 40)
    opaque_pattern = np.dstack([pattern, pattern, pattern, np.full_like(pattern, 255)])
    disk = np.hypot(y - 1100, x - 1500) < radius
    picture = Picture.from_array(np.where(disk[..., None], opaque_pattern, background).astype(np.uint8))
    preparation = Preparation("object", Size(640, 640))
    assert (cut_out(picture).gray.shape != picture.size) == shrunk
    quick = prepare(picture, preparation) / 257
    monkeypatch.setattr("factory.inputs.pictures.cutout.separating._OVERSAMPLING", 99)
    assert np.abs(quick - prepare(picture, preparation) / 257).mean() < 1
