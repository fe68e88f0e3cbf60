import csv
import io
import struct
import threading
import zlib

import numpy as np
import png
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms
from skimage import data as samples

import factory
from factory.inputs.pictures.files import Picture, decode, decode_png, encode_png
from harness.studies import TINY, rows, texture, write_manifest
from tests.support import DATA, problems

CASES = list(csv.DictReader((DATA / "inputs/cases.csv").read_text("utf-8").splitlines()))
CAUSES = {
    "float32_0_255.tif": "0..1",
    "multipage.tif": "3 pages",
    "animated.gif": "3 frames",
    "truncated.jpg": "incomplete",
    "empty.png": "empty",
}


def read_with_pypng(data):
    width, height, lines, about = png.Reader(bytes=data).asDirect()
    return np.array(list(lines)).reshape(height, width, -1) / (2 ** about["bitdepth"] - 1)


@pytest.mark.parametrize("case", [case for case in CASES if case["expected"] != "skip"], ids=lambda case: case["file"])
def test_ordinary_files_give_their_pixels_or_a_cause(case):
    data = (DATA / "inputs" / case["file"]).read_bytes()
    if case["expected"] == "refuse":
        assert CAUSES[case["file"].removeprefix("images/")] in problems(decode, data)
        return
    picture, expected = decode(data), read_with_pypng((DATA / "inputs" / case["expected"]).read_bytes())
    alpha = 1 if picture.alpha is None else picture.alpha[..., None] / 65535
    assert picture.size == expected.shape[:2]
    assert np.abs(0.5 + (picture.color / 65535 - 0.5) * alpha - expected).max() <= float(case["tolerance"])


def test_every_16_bit_level_survives():
    levels = np.arange(65536, dtype=np.uint16).reshape(1, 256, 256)
    assert (np.rint(read_with_pypng(encode_png(levels))[..., 0] * 65535) == levels).all()
    assert (decode_png(encode_png(levels)) == levels).all()
    assert (np.asarray(Image.open(io.BytesIO(encode_png(levels, 8)))) == np.rint(levels / 257)).all()


@pytest.mark.parametrize("bits", [8, 16])
def test_color_keeps_its_channels(bits):
    levels = np.random.default_rng(0).integers(2**bits, size=(3, 20, 30)).astype(np.uint16) * (257 if bits == 8 else 1)
    png = encode_png(levels, bits)
    assert (np.rint(read_with_pypng(png)[..., :3] * 65535) == levels.transpose(1, 2, 0)).all()
    assert (decode_png(png) == levels).all()


def test_equal_pixels_have_one_digest_in_any_container():
    gray = texture(0)
    forms = (
        gray,
        gray.astype(np.uint16) * 257,
        gray / 255,
        np.dstack([gray] * 3),
        np.dstack([gray] * 3 + [gray * 0 + 255]),
    )
    assert len({Picture.from_array(form).digest() for form in forms}) == 1
    assert Picture.from_array(gray.T).digest() != Picture.from_array(gray).digest()


def test_gray_is_scikit_images():
    from skimage import color, data

    assert np.abs(Picture.from_array(data.coffee()).gray() - color.rgb2gray(data.coffee())).max() < 1e-6


def test_a_gigapixel_image_is_refused_by_its_header():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 40_000, 40_000, 8, 0, 0, 0, 0))
    huge = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(99))) + chunk(b"IEND", b"")
    assert "limit" in problems(decode, huge)
    assert "limit" in problems(decode, b"P5\n40000 40000\n255\n")


@pytest.mark.parametrize(
    "name", ["grey8.png", "baseline.jpg", "grey8.tif", "lzw.tiff", "still.gif", "grey8.pgm", "rgb8.bmp", "lossy.webp"]
)
def test_half_a_file_is_refused(name):
    data = (DATA / "inputs/images" / name).read_bytes()
    assert "incomplete" in problems(decode, data[: len(data) // 2])


@pytest.mark.parametrize(
    "array", [np.zeros((3, 40, 40)), np.zeros(9), np.full((20, 20), np.nan), np.zeros((20, 20), int)]
)
def test_an_ambiguous_array_is_refused(array):
    assert "has" in problems(Picture.from_array, array)


def test_an_animated_png_is_refused():
    file = io.BytesIO()
    Image.fromarray(texture(0)).save(file, "PNG", save_all=True, append_images=[Image.fromarray(texture(1))])
    assert "2 frames" in problems(decode, file.getvalue())


def tiff(*pages):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for pixels, is_reduced in pages:
            writer.write(pixels, subfiletype=int(is_reduced))
    return file.getvalue()


def test_a_tiffs_thumbnails_are_passed_over():
    full, small = (texture(0), False), (texture(0)[::4, ::4], True)
    for pages in (full, small), (small, full), (full, small, small):
        assert decode(tiff(*pages)).digest() == Picture.from_array(texture(0)).digest()
    assert "2 pages" in problems(decode, tiff(full, small, full))
    assert "only a preview" in problems(decode, tiff(small))


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_cameras_bits_in_a_16_bit_file_need_their_white(bits):
    white = 2**bits - 1
    data = tiff((np.rint(texture(0) / 255 * white).astype(np.uint16), False))
    assert f"white: {white}" in problems(decode, data)
    assert np.abs(decode(data, white).gray() - texture(0) / 255).max() < 0.51 / white
    assert decode(data, 65535).gray().max() < 0.25
    assert "raise `white`" in problems(decode, data, white / 4)


def test_white_in_a_manifest_leaves_8_bit_files_alone(tmp_path):
    write_manifest(tmp_path, 1)
    (tmp_path / "photos/deep.tif").write_bytes(tiff((texture(0).astype(np.uint16) * 16, False)))
    assert "deep.tif: has 16 bits but no value above" in problems(factory.run, tmp_path / "manifest.yaml")
    factory.run(write_manifest(tmp_path, 1, defaults={"white": 255 * 16}, models=[TINY], seeds=1))
    assert len({(row["original"], row["image_sha256"]) for row in rows(tmp_path / "out")}) == 1


@pytest.mark.parametrize("ending", [".png", ".tif", ".webp[lossless]"])
def test_an_rgb_pictures_own_profile_is_applied(ending):
    photograph = pyvips.Image.new_from_array(samples.coffee(), interpretation="srgb")
    as_p3 = photograph.icc_transform("p3", input_profile="srgb").write_to_buffer(ending)
    plain, untagged = decode(photograph.write_to_buffer(ending)), np.asarray(Image.open(io.BytesIO(as_p3)))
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

    curve, white = struct.pack(">4s4xIH2x", b"curv", 1, round(gamma * 256)), xyz(0.9642, 1, 0.8249)
    tags = {b"wtpt": white, b"kTRC": curve}
    if space == b"RGB ":
        primaries = xyz(0.4361, 0.2225, 0.0139), xyz(0.3851, 0.7169, 0.0971), xyz(0.1430, 0.0606, 0.7139)
        tags = {b"wtpt": white, b"rTRC": curve, b"gTRC": curve, b"bTRC": curve}
        tags |= dict(zip([b"rXYZ", b"gXYZ", b"bXYZ"], primaries, strict=True))
    table, offset = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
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
        ramp.convert(mode).save(file := io.BytesIO(), kind, icc_profile=power_law_profile(space, gamma))
        grays.append(255 * decode(file.getvalue()).gray())
    assert np.ptp(grays, axis=0).max() < 0.2
    errors = np.abs(np.array(grays) - expected)
    assert errors[:, expected > 64].max() < 0.25
    assert errors.max() < 2  # the color engine interpolates in a table, which is coarse for the darkest grays


def test_pictures_with_the_curve_of_srgb_keep_their_very_values():
    p3 = pyvips.Image.black(1, 1, bands=3).icc_transform("p3", input_profile="srgb").get("icc-profile-data")
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for pixels, profile in (samples.coffee(), srgb), (texture(0), p3):
        Image.fromarray(pixels).save(file := io.BytesIO(), "TIFF", icc_profile=profile)
        assert decode(file.getvalue()).digest() == Picture.from_array(pixels).digest()


@pytest.mark.parametrize("start", [b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", b"\xff\x0a", b"\0\0\0\x18ftypcrx "])
def test_a_format_that_cannot_be_read_is_named(start):
    assert "export it as JPEG" in problems(decode, start + bytes(200))


def test_no_thread_of_libvips_enters_python(caplog):
    """One that had could hang the fork by which Ray starts."""
    caplog.set_level(1)
    pixels = np.arange(256 * 256, dtype=np.uint16).reshape(1, 256, 256)
    assert (decode_png(encode_png(pixels)) == pixels).all()
    assert {record.threadName for record in caplog.records} == {threading.current_thread().name}
