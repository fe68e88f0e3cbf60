import csv
import io
import struct
import zlib

import numpy as np
import png
import pytest
from PIL import Image

from factory.inputs.images import Picture, decode, decode_png, encode_png
from tests.reference import DATA
from tests.support import problems, texture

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
    levels = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    assert (np.rint(read_with_pypng(encode_png(levels))[..., 0] * 65535) == levels).all()
    assert (decode_png(encode_png(levels)) == levels).all()
    assert (np.asarray(Image.open(io.BytesIO(encode_png(levels, 8)))) == np.rint(levels / 257)).all()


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
