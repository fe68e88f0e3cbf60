"""A picture becomes the original that a model analyzes: a cropped texture, or an object on gray."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import color, data, transform

from factory.inputs.pictures.files import decode
from factory.inputs.pictures.pixels import Picture
from factory.inputs.pictures.preparation import check, prepare
from factory.synthesis.models.freeman_simoncelli.setting import FastFs, Fs
from factory.synthesis.models.gram.setting import Conv1
from factory.synthesis.settings.base import Preparation
from factory.synthesis.settings.parameters import Size
from harness.studies import texture
from tests.support import problems

# The test object is an ellipse of fur, with a white middle.
Y, X = np.mgrid[:300, :400]
RADIUS = np.hypot((Y - 140) / 100, (X - 220) / 130)
OPACITY = gaussian_filter((RADIUS < 1) * 1.0, 0.7)[..., None]
WHITE_PART = 1 - RADIUS[..., None] ** 2  # shaded, as a flat patch of the background's white is a hole
COLOR = np.where((RADIUS < 0.3)[..., None], WHITE_PART, 0.1 + 0.7 * data.chelsea()[:300, :400] / 255)
ONE_OBJECT = FastFs.read({"size": 256}).preparation()


def levels(picture, preparation=ONE_OBJECT):
    """Returns the prepared original in gray levels of 255."""
    return prepare(picture, preparation)[0] / 257


def object_on(background, jpeg):
    pixels = np.rint(255 * (OPACITY * COLOR + (1 - OPACITY) * np.array(background))).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG" if jpeg else "PNG", quality=85)
    return decode(file.getvalue())


CUT_OUT = Picture.from_array(np.dstack([COLOR, OPACITY]))


def test_a_texture_is_gray_cropped_centrally_and_resized():
    expected = transform.resize(color.rgb2gray(data.coffee())[:, 100:500], (256, 256), order=3, anti_aliasing=True)
    assert np.abs(levels(Picture.from_array(data.coffee()), Conv1().preparation()) - 255 * expected).max() < 0.01


def test_a_tall_picture_loses_as_much_at_the_top_as_at_the_bottom():
    pixels = texture(0, (96, 32))
    original = prepare(Picture.from_array(pixels), Preparation("texture", Size(32, 32)))
    assert (original[0] / 257 == pixels[32:64]).all()


def test_a_texture_is_flat_if_its_central_crop_is():
    pixels = texture(0, (32, 96))
    pixels[:, 32:64] = 128
    check(Picture.from_array(pixels), [Preparation("texture", Size(32, 96))])
    assert "is flat" in problems(check, Picture.from_array(pixels), [Preparation("texture", Size(32, 32))])


def test_an_object_is_centered_on_gray_at_its_size():
    frame = levels(CUT_OUT)
    rows = np.flatnonzero((frame != 130).any(axis=1))
    columns = np.flatnonzero((frame != 130).any(axis=0))
    assert len(columns) == round(0.8 * 256)
    assert abs(rows.mean() - 127.5) <= 0.5
    assert abs(columns.mean() - 127.5) <= 0.5


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize("background", [(1, 1, 1), (0, 1, 0), (0.1, 0.7, 0.25), (130 / 255,) * 3, (0, 0, 0)])
def test_a_uniform_background_gives_what_transparency_gives(background, jpeg):
    frame = levels(object_on(background, jpeg))
    expected = levels(CUT_OUT)
    outline = gaussian_filter((expected == 130) * 1.0, 2) > 0.1
    assert np.abs(frame - expected).mean() < 2.5
    assert frame[128, 128] > 250, "the white part stays"
    assert np.percentile(frame[outline], 99.9) < np.percentile(expected[outline], 99.9) + 15, "no bright fringe"
    assert (frame[:20] == 130).all()


def test_a_picture_with_no_background_is_taken_whole():
    lawn = np.dstack([data.grass() // 4, 150 + data.grass() // 3, data.grass() // 5])
    for pixels in data.coffee(), lawn:
        frame = levels(Picture.from_array(pixels))
        assert (frame != 130).mean() == pytest.approx(0.64 * pixels.shape[0] / pixels.shape[1], abs=0.01)


def test_longs_frame_has_two_matched_objects_and_a_cross():
    frame = levels(CUT_OUT, Fs().preparation())
    assert (frame[:, 10:190] == frame[:, 450:630]).all()
    assert (frame[:, :10] == 130).all()
    assert (frame[:, 190:310] == 130).all()
    assert frame[320, 320] == 0
    inside = np.hypot((np.arange(640)[:, None] - 319.5) / 68, (np.arange(640) - 539.5) / 89) < 1
    assert frame[inside].mean() == pytest.approx(130, abs=1)
    assert frame[inside].std() == pytest.approx(20, abs=1)
    assert Fs().crop(Fs().size) == (slice(223, 416), slice(443, 636))
    assert Fs(side="left").crop(Fs().size) == (slice(223, 416), slice(3, 196))
