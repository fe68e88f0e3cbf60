"""Image files give their exact pixels, or a message that names the cause."""

import csv
import io
import struct
import threading
import zlib

import numpy as np
import png
import pytest
import tifffile
from PIL import Image

import factory
from factory.inputs.pictures.files import decode, decode_png, encode_png
from factory.inputs.pictures.pixels import Picture
from harness.studies import TINY, rows, texture, write_manifest
from tests.support import DATA, problems

CASES = list(csv.DictReader((DATA / "inputs/cases.csv").read_text("utf-8").splitlines()))


FULL = 0  # these two are values of TIFF's tag NewSubfileType
REDUCED = 1
CAUSES = {
    "float32_0_255.tif": "0..1",
    "multipage.tif": "3 pages",
    "animated.gif": "3 frames",
    "truncated.jpg": "incomplete",
    "empty.png": "empty",
}


def read_with_pypng(data):
    """Returns (height, width, channels) in 0..1, by another library than the one under test."""
    width, height, lines, about = png.Reader(bytes=data).asDirect()
    return np.array(list(lines)).reshape(height, width, -1) / (2 ** about["bitdepth"] - 1)


@pytest.mark.parametrize("case", [case for case in CASES if case["expected"] != "skip"], ids=lambda case: case["file"])
def test_ordinary_files_give_their_pixels_or_a_cause(case):
    data = (DATA / "inputs" / case["file"]).read_bytes()
    if case["expected"] == "refuse":
        assert CAUSES[case["file"].removeprefix("images/")] in problems(decode, data)
        return
    picture = decode(data)
    expected = read_with_pypng((DATA / "inputs" / case["expected"]).read_bytes())
    alpha = 1 if picture.alpha is None else picture.alpha[..., None] / 65535
    assert picture.size == expected.shape[:2]
    on_mid_gray = 0.5 + (picture.color / 65535 - 0.5) * alpha
    assert np.abs(on_mid_gray - expected).max() <= float(case["tolerance"])


def test_every_16_bit_level_survives():
    levels = np.arange(65536, dtype=np.uint16).reshape(1, 256, 256)
    assert (np.rint(read_with_pypng(encode_png(levels))[..., 0] * 65535) == levels).all()
    assert (decode_png(encode_png(levels)) == levels).all()
    assert (np.asarray(Image.open(io.BytesIO(encode_png(levels, 8)))) == np.rint(levels / 257)).all()


@pytest.mark.parametrize("bits", [8, 16])
def test_color_keeps_its_channels(bits):
    levels = np.random.default_rng(0).integers(2**bits, size=(3, 20, 30)).astype(np.uint16)
    if bits == 8:
        levels *= 257
    data = encode_png(levels, bits)
    assert (np.rint(read_with_pypng(data)[..., :3] * 65535) == levels.transpose(1, 2, 0)).all()
    assert (decode_png(data) == levels).all()


def test_equal_pixels_have_one_digest_in_any_container():
    gray = texture(0)
    forms = (
        gray,
        gray.astype(np.uint16) * 257,
        gray / 255,
        np.dstack([gray] * 3),
        np.dstack([gray] * 3 + [np.full_like(gray, 255)]),
    )
    assert len({Picture.from_array(form).digest() for form in forms}) == 1
    assert Picture.from_array(gray.T).digest() != Picture.from_array(gray).digest()


def test_other_transparency_gives_another_digest():
    gray = texture(0)
    digests = {Picture.from_array(np.dstack([gray, np.full_like(gray, alpha)])).digest() for alpha in (100, 200, 255)}
    assert len(digests) == 3


@pytest.mark.parametrize("channel", [0, 1, 2])
def test_a_picture_is_in_color_if_any_one_channel_differs(channel):
    pixels = np.dstack([texture(0)] * 3)
    pixels[..., channel] = texture(1)
    assert (Picture.from_array(pixels).color // 257 == pixels).all()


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
    """Returns a TIFF file. Each page is pixels, and TIFF's mark for a full or a reduced image."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for pixels, mark in pages:
            writer.write(pixels, subfiletype=mark)
    return file.getvalue()


def test_a_tiffs_thumbnails_are_passed_over():
    full = (texture(0), FULL)
    small = (texture(0)[::4, ::4], REDUCED)
    for pages in (full, small), (small, full), (full, small, small):
        assert decode(tiff(*pages)).digest() == Picture.from_array(texture(0)).digest()
    assert "2 pages" in problems(decode, tiff(full, small, full))
    assert "only a preview" in problems(decode, tiff(small))


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_cameras_bits_in_a_16_bit_file_need_their_white(bits):
    white = 2**bits - 1
    data = tiff((np.rint(texture(0) / 255 * white).astype(np.uint16), FULL))
    assert f"white: {white}" in problems(decode, data)
    assert np.abs(decode(data, white).gray() - texture(0) / 255).max() < 0.51 / white
    assert decode(data, 65535).gray().max() < 0.25
    assert "raise `white`" in problems(decode, data, white / 4)


def test_white_in_a_manifest_leaves_8_bit_files_alone(tmp_path):
    write_manifest(tmp_path, 1)
    (tmp_path / "photos/deep.tif").write_bytes(tiff((texture(0).astype(np.uint16) * 16, FULL)))
    assert "deep.tif: has 16 bits but no value above" in problems(factory.run, tmp_path / "manifest.yaml")
    factory.run(write_manifest(tmp_path, 1, defaults={"white": 255 * 16}, models=[TINY], seeds=1))
    assert len({(row["original"], row["image_sha256"]) for row in rows(tmp_path / "out")}) == 1


@pytest.mark.parametrize("start", [b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", b"\xff\x0a", b"\0\0\0\x18ftypcrx "])
def test_a_format_that_cannot_be_read_is_named(start):
    assert "export it as JPEG" in problems(decode, start + bytes(200))


def test_no_thread_of_libvips_enters_python(caplog):
    """One that had could hang the fork by which Ray starts."""
    caplog.set_level(1)
    pixels = np.arange(256 * 256, dtype=np.uint16).reshape(1, 256, 256)
    assert (decode_png(encode_png(pixels)) == pixels).all()
    assert {record.threadName for record in caplog.records} == {threading.current_thread().name}
