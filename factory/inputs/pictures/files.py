"""Decodes image files, and encodes PNG files."""

import io
import re
from typing import NamedTuple

import numpy as np
import pyvips
from numpy.typing import NDArray
from PIL import Image

from factory.errors import BadInput
from factory.inputs.pictures.pixels import WHITE, Picture, Samples

MAX_PIXELS = 160_000_000

_FORMATS = "PNG, JPEG, TIFF, GIF, WebP, BMP or PGM"
_RASTER_LOADERS = ("png", "jpeg", "uhdr", "tiff", "gif", "webp", "heif")  # libvips also draws SVG, for example
_BMP_OR_PGM = re.compile(rb"BM|P[1-6]\s")
# These patterns match the first bytes of formats that cannot be read, so that the message can name the format.
_UNREADABLE_FORMATS = {
    "a HEIC photograph": rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "a camera's raw file": rb"....ftypcrx |II\*\0.{4}CR|FUJIFILMCCD|IIRO|IIU\0",
    "a JPEG XL picture": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "a JPEG 2000 picture": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
}


class _Contents(NamedTuple):
    samples: NDArray  # (height, width) or (height, width, channels), in the file's own type
    color_profile: bytes | None = None


def decode(data: bytes, white: float | None = None, with_profile: bool = True) -> Picture:
    """Reads an image file by its content, and turns it upright. Its color profile is applied, and no other gamma."""
    if not data:
        raise BadInput("the file is empty; copy it again")
    try:
        contents = _read_with_pillow(data) if _BMP_OR_PGM.match(data) else _read_with_vips(data)
        profile = contents.color_profile if with_profile else None
        return Picture.from_array(contents.samples, white, profile)
    except BadInput:  # it is a ValueError, which the last clause would take for damage
        raise
    except Image.DecompressionBombError:
        raise BadInput(f"is over the limit of {MAX_PIXELS // 10**6} megapixels; reduce it first") from None
    except (pyvips.Error, OSError, ValueError, SyntaxError) as error:
        raise BadInput(_why_unreadable(data, error)) from None


def _why_unreadable(data: bytes, error: Exception) -> str:
    for description, first_bytes in _UNREADABLE_FORMATS.items():
        if re.match(first_bytes, data, re.DOTALL):
            return f"is {description}, which cannot be read; export it as JPEG, PNG or TIFF"
    if "known format" in str(error):
        return f"is not an image that can be read; save it as {_FORMATS}"
    cause = str(error).strip().splitlines()[-1].strip()
    return f"the file is incomplete or damaged ({cause}); copy or export it again"


def _read_with_vips(data: bytes) -> _Contents:
    image = _open_with_vips(data)
    try:
        loader = image.get("vips-loader")
        if not loader.startswith(_RASTER_LOADERS):
            raise BadInput(f"is not a picture made of pixels; save it as {_FORMATS}")
        if loader.startswith("tiff"):
            page = _only_page_of_tiff(data)
            if page > 0:
                image.invalidate()
                image = _open_with_vips(data, page=page)
        else:
            n_frames = _frames_of_png(data) if loader.startswith("png") else image.get_n_pages()
            if n_frames > 1:
                raise BadInput(f"has {n_frames} frames; save the one you mean by itself")
        _check_pixel_count(image.height, image.width)
        return _upright_contents(image)
    finally:
        image.invalidate()  # or libvips's cache would keep the file's bytes alive


def _open_with_vips(data: bytes, **options: int) -> pyvips.Image:
    # With fail_on="truncated", half of a TIFF file would pass.
    return pyvips.Image.new_from_buffer(data, "", fail_on="error", **options)


def _upright_contents(image: pyvips.Image) -> _Contents:
    upright = image.autorot()
    profile = None
    if image.interpretation in ("cmyk", "lab", "labs", "labq"):
        upright = upright.colourspace("srgb")
    elif image.get_typeof("icc-profile-data"):
        profile = image.get("icc-profile-data")
    return _Contents(upright.numpy().reshape(upright.height, upright.width, upright.bands), profile)


def _only_page_of_tiff(data: bytes) -> int:
    """Returns the index of the one page that is no thumbnail or coarser copy, as scanners and microscopes add.

    libvips does not show the tag that marks a page as reduced.
    """
    from tifffile import TiffFile

    with TiffFile(io.BytesIO(data)) as file:
        full_pages = [index for index, page in enumerate(file.pages) if not page.aspage().is_reduced]
    if not full_pages:
        raise BadInput("holds only a preview that can be read, as a camera's raw file does; export it as PNG or TIFF")
    if len(full_pages) > 1:
        raise BadInput(f"has {len(full_pages)} pages; save the one you mean by itself")
    return full_pages[0]


def _frames_of_png(data: bytes) -> int:
    """libvips reads an animated PNG as its first frame. The chunk `acTL`, before the pixels, has the true count."""
    header = data.partition(b"IDAT")[0]
    animation = re.search(rb"acTL(....)", header, re.DOTALL)
    return int.from_bytes(animation[1]) if animation else 1


def _read_with_pillow(data: bytes) -> _Contents:
    """Reads PGM and BMP, for which the wheel of libvips has no loader."""
    with Image.open(io.BytesIO(data)) as image:
        _check_pixel_count(image.height, image.width)
        if image.mode == "I":  # a PGM of over 8 bits, which Pillow has stretched to 16
            return _Contents(np.asarray(image).astype(np.uint16))
        return _Contents(np.asarray(image.convert("RGBA")))


def _check_pixel_count(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise BadInput(f"is {height}x{width}, over the limit of {MAX_PIXELS // 10**6} megapixels; reduce it first")


def encode_png(samples: Samples, bits: int = 16) -> bytes:
    """Encodes (1 or 3, height, width) samples with 8 or 16 bits."""
    pixels = samples.transpose(1, 2, 0)
    is_gray = len(samples) == 1
    if bits == 8:
        pixels = np.rint(pixels / (WHITE // 255)).astype(np.uint8)
        interpretation = "b-w" if is_gray else "srgb"
    else:
        interpretation = "grey16" if is_gray else "rgb16"
    image = pyvips.Image.new_from_array(pixels, interpretation=interpretation)
    # The low bytes of a stimulus are noise, so harder compression gains nothing.
    return image.pngsave_buffer(bitdepth=bits, keep="none", compression=1, filter="sub")


def decode_png(data: bytes) -> Samples:
    """Reads what `encode_png` wrote, as (channels, height, width). Three equal channels come back as one."""
    return decode(data, WHITE).color.transpose(2, 0, 1)
