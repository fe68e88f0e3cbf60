"""A picture's own color profile is applied, unless it is sRGB."""

import io
import struct

import numpy as np
import pytest
import pyvips
from PIL import Image, ImageCms
from skimage import data as samples

from factory.inputs.pictures.files import decode
from factory.inputs.pictures.pixels import Picture
from harness.studies import texture


@pytest.mark.parametrize("ending", [".png", ".tif", ".webp[lossless]"])
def test_an_rgb_pictures_own_profile_is_applied(ending):
    photograph = pyvips.Image.new_from_array(samples.coffee(), interpretation="srgb")
    as_p3 = photograph.icc_transform("p3", input_profile="srgb").write_to_buffer(ending)
    plain = decode(photograph.write_to_buffer(ending))
    untagged = np.asarray(Image.open(io.BytesIO(as_p3)))
    assert 255 * np.abs(Picture.from_array(untagged).gray() - plain.gray()).max() > 5
    assert 255 * np.abs(decode(as_p3).gray() - plain.gray()).max() < 2


def test_a_jpegs_profile_is_applied_as_pillow_applies_it():
    photograph = pyvips.Image.new_from_array(samples.coffee(), interpretation="srgb")
    data = photograph.icc_transform("p3", input_profile="srgb").write_to_buffer(".jpg")
    image = Image.open(io.BytesIO(data))
    expected = ImageCms.profileToProfile(image, io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB"))
    assert 255 * np.abs(decode(data).gray() - Picture.from_array(np.asarray(expected)).gray()).max() < 2


def power_law_profile(space, gamma):
    """A minimal display profile of ICC version 2, with sRGB's primaries."""

    def xyz(*values):
        return struct.pack(">4s4x3i", b"XYZ ", *(round(value * 65536) for value in values))

    curve = struct.pack(">4s4xIH2x", b"curv", 1, round(gamma * 256))
    white = xyz(0.9642, 1, 0.8249)
    if space == b"RGB ":
        tags = {b"wtpt": white, b"rTRC": curve, b"gTRC": curve, b"bTRC": curve}
        tags[b"rXYZ"] = xyz(0.4361, 0.2225, 0.0139)
        tags[b"gXYZ"] = xyz(0.3851, 0.7169, 0.0971)
        tags[b"bXYZ"] = xyz(0.1430, 0.0606, 0.7139)
    else:
        tags = {b"wtpt": white, b"kTRC": curve}

    # A header of 128 bytes is followed by the number of tags, 12 bytes for each tag, and then their data.
    table = struct.pack(">I", len(tags))
    offset = 128 + 4 + 12 * len(tags)
    for name, data in tags.items():
        table += struct.pack(">4sII", name, offset, len(data))
        offset += len(data)
    header = struct.pack(">I4xI4s4s4s12x4s28x", offset, 0x02100000, b"mntr", space, b"XYZ ", b"acsp") + white[8:]
    return header.ljust(128, b"\0") + table + b"".join(tags.values())


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("gamma", [1, 1.75, 2.25])
def test_a_gray_picture_and_its_rgb_twin_are_the_gray_that_their_profiles_say(kind, gamma):
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16))
    light = (np.asarray(ramp) / 255) ** gamma
    expected = 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    grays = [255 * Picture.from_array(ramp.convert("RGBA"), profile=power_law_profile(b"GRAY", gamma)).gray()]
    for mode, space in ("L", b"GRAY"), ("LA", b"GRAY"), ("RGB", b"RGB "):
        file = io.BytesIO()
        ramp.convert(mode).save(file, kind, icc_profile=power_law_profile(space, gamma))
        grays.append(255 * decode(file.getvalue()).gray())
    assert np.ptp(grays, axis=0).max() < 0.2
    errors = np.abs(np.array(grays) - expected)
    assert errors[:, expected > 64].max() < 0.25
    assert errors.max() < 2  # the color engine interpolates in a table, which is coarse for the darkest grays


def test_pictures_with_the_curve_of_srgb_keep_their_very_values():
    p3 = pyvips.Image.black(1, 1, bands=3).icc_transform("p3", input_profile="srgb").get("icc-profile-data")
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for pixels, profile in (samples.coffee(), srgb), (texture(0), p3):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "TIFF", icc_profile=profile)
        assert decode(file.getvalue()).digest() == Picture.from_array(pixels).digest()
