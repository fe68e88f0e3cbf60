"""Image files to pixels, and back to PNG."""

import hashlib
import io
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyvips
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from factory.errors import BadInput
from factory.inputs.pictures import profiles
from factory.synthesis.settings.base import LUMINANCE
from factory.synthesis.settings.parameters import Size

MAX_PIXELS = 160_000_000
WHITE = 65535
Samples = NDArray[np.uint16]

_FORMATS = "PNG, JPEG, TIFF, GIF, WebP, BMP or PGM"
_RASTER_LOADERS = ("png", "jpeg", "uhdr", "tiff", "gif", "webp", "heif")
_NEVER_READ = {  # by how the file starts
    rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)": "a HEIC photograph",
    rb"....ftypcrx |II\*\0.{4}CR|FUJIFILMCCD|IIRO|IIU\0": "a camera's raw file",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "a JPEG XL picture",
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": "a JPEG 2000 picture",
}
_DIM = 2**14  # what 14 bits hold

# libvips's own threads would call into Python to log their progress. If such a thread ends while Ray forks, the child
# inherits a held lock of cffi's, and the run hangs. So those messages go to a C function that ignores them.
pyvips.glib_lib.g_log_set_handler(
    b"VIPS",
    pyvips.GLogLevelFlags.LEVEL_INFO | pyvips.GLogLevelFlags.LEVEL_DEBUG,
    pyvips.ffi.cast("GLogFunc", pyvips.ffi.addressof(pyvips.vips_lib, "vips_cache_get_max")),
    pyvips.ffi.NULL,
)


@dataclass(frozen=True)
class Picture:
    """One form for equal pixels, however they were saved: 16 bits, with color and alpha only where they vary."""

    color: Samples  # (height, width, 1 or 3)
    alpha: Samples | None

    @classmethod
    def from_array(cls, array: ArrayLike, white: float | None = None, profile: bytes | None = None) -> Picture:
        """From (height, width) or (height, width, 1 to 4) samples: bool, uint8, uint16, or floats in 0..1.

        `white` is for samples of over 8 bits that have another range, and `profile` for colors that are not sRGB.
        """
        samples = np.atleast_3d(np.asarray(array))
        if np.ndim(array) not in (2, 3) or not 1 <= samples.shape[2] <= 4 or not samples.size:
            raise BadInput(f"has shape {np.shape(array)}; expected height x width, with up to four channels last")
        color, alpha = (samples, None) if samples.shape[2] % 2 else (samples[..., :-1], samples[..., -1])
        color = _with_white(color, white)
        if profile:
            color = profiles.to_srgb(color, profile)
        if alpha is not None:
            alpha = _with_white(alpha, white) if white and 1 < alpha.max() <= white else _as_16_bits(alpha)
            color, alpha = color * (alpha > 0)[..., None], None if alpha.min() == WHITE else alpha
        if color.shape[2] == 3 and (color[..., 0] == color[..., 1]).all() and (color[..., 0] == color[..., 2]).all():
            color = color[..., :1]
        return cls(color, alpha)

    @property
    def size(self) -> Size:
        return Size(*self.color.shape[:2])

    def digest(self) -> bytes:
        hashed = hashlib.sha256(repr(self.color.shape).encode())
        for plane in (self.color,) if self.alpha is None else (self.color, self.alpha):
            hashed.update(np.ascontiguousarray(plane, "<u2").data)
        return hashed.digest()

    def shrunk(self, factor: int) -> Picture:
        """Each block of that side becomes its mean, in which transparent pixels have no color."""
        if self.alpha is None:
            return Picture(np.atleast_3d(pyvips.Image.new_from_array(self.color).shrink(factor, factor).numpy()), None)
        image = pyvips.Image.new_from_array(np.dstack([self.color, self.alpha])).premultiply(max_alpha=WHITE)
        samples = quantize(image.shrink(factor, factor).unpremultiply(max_alpha=WHITE).numpy() / WHITE)
        return Picture(samples[..., :-1], samples[..., -1])

    def luminance(self) -> NDArray[np.float32]:
        """Gray in 0..1, ignoring transparency."""
        weights = LUMINANCE if self.color.shape[2] == 3 else (1.0,)
        gray = np.zeros(self.color.shape[:2], np.float32)
        for channel, weight in enumerate(weights):  # scikit-image would need a float64 copy of each
            gray += self.color[..., channel] / np.float32(WHITE / weight)
        return gray

    def planes(self, color: bool) -> NDArray[np.float32]:
        """(channels, height, width) in 0..1, with transparency flattened onto 0.5."""
        if not color:
            return self.gray()[None]
        planes = np.broadcast_to(as_floats(self.color).transpose(2, 0, 1), (3, *self.size))
        return planes if self.alpha is None else np.add(0.5, (planes - 0.5) * as_floats(self.alpha), dtype=np.float32)

    def gray(self) -> NDArray[np.float32]:
        """Gray in 0..1, with transparency flattened onto 0.5."""
        if self.alpha is None:
            return self.luminance()
        return np.add(0.5, (self.luminance() - 0.5) * as_floats(self.alpha), dtype=np.float32)


def _with_white(array: NDArray[Any], white: float | None) -> Samples:
    """Cameras write 10 to 14 bits into 16-bit files, and such a picture would pass for a nearly black one."""
    if array.itemsize == 1 or array.dtype.kind not in "uif":
        return _as_16_bits(array)
    darkest, lightest = array.min(), array.max()
    if white is None or (array.dtype.kind == "f" and lightest < 1 + 1e-4):
        if array.dtype.kind == "u" and array.itemsize == 2 and darkest < lightest < _DIM:
            bits = max(8, (int(lightest).bit_length() + 1) // 2 * 2)
            raise BadInput(
                f"has 16 bits but no value above {lightest}, as from a {bits}-bit camera, so its white is unknown; "
                f"set white: {2**bits - 1} under `defaults`, or white: {WHITE} if it really is that dark"
            )
        return _as_16_bits(array)
    if not 0 <= darkest <= lightest <= white:
        raise BadInput(f"has values from {darkest:g} to {lightest:g}, beyond 0 to white: {white:g}; raise `white`")
    return array if white == WHITE and array.dtype == np.uint16 else quantize(array / white)


def _as_16_bits(array: NDArray[Any]) -> Samples:
    if array.dtype.kind == "f":
        if array.size and not (array.min() > -1e-4 and array.max() < 1 + 1e-4):
            raise BadInput(
                f"has floating-point values from {array.min():g} to {array.max():g}, so its white is unknown; "
                "scale them to 0..1, or set `white`"
            )
        return quantize(array)
    if array.dtype.kind == "b" or (array.dtype.kind == "u" and array.itemsize <= 2):
        return array.astype(np.uint16) * np.uint16(WHITE if array.dtype.kind == "b" else 257 ** (2 - array.itemsize))
    raise BadInput(f"has {array.dtype} samples, so its white is unknown; use 8 or 16 bits unsigned, or set `white`")


def as_floats(samples: Samples) -> NDArray[np.float32]:
    return np.divide(samples, WHITE, dtype=np.float32)


def quantize(image: NDArray[Any]) -> Samples:
    return np.rint(image.astype(np.float64).clip(0, 1) * WHITE).astype(np.uint16)


def decode(data: bytes, white: float | None = None, with_profile: bool = True) -> Picture:
    """Goes by content, not by name. A picture's own color profile is applied, and no other gamma."""
    if not data:
        raise BadInput("the file is empty; copy it again")
    try:
        samples, profile = _with_pillow(data) if re.match(rb"BM|P[1-6]\s", data) else _with_vips(data)
        return Picture.from_array(samples, white, profile if with_profile else None)
    except BadInput:
        raise
    except Image.DecompressionBombError:
        raise BadInput(f"is over the limit of {MAX_PIXELS // 10**6} megapixels; reduce it first") from None
    except (pyvips.Error, OSError, ValueError, SyntaxError) as error:
        for start, kind in _NEVER_READ.items():
            if re.match(start, data, re.DOTALL):
                raise BadInput(f"is {kind}, which cannot be read; export it as JPEG, PNG or TIFF") from None
        if "known format" in str(error):
            raise BadInput(f"is not an image that can be read; save it as {_FORMATS}") from None
        cause = str(error).strip().splitlines()[-1].strip()
        raise BadInput(f"the file is incomplete or damaged ({cause}); copy or export it again") from None


def _check_pixels(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise BadInput(f"is {height}x{width}, over the limit of {MAX_PIXELS // 10**6} megapixels; reduce it first")


def _with_vips(data: bytes) -> tuple[NDArray[Any], bytes | None]:
    """The samples, and their color profile."""
    image = pyvips.Image.new_from_buffer(data, "", fail_on="error")  # "truncated" lets half a TIFF through
    loader, pages = image.get("vips-loader"), image.get_n_pages()
    if not loader.startswith(_RASTER_LOADERS):
        raise BadInput(f"is not a picture made of pixels; save it as {_FORMATS}")
    if "tiff" in loader:
        full = _full_pages(data)
        if (pages := len(full)) == 1 and full[0]:
            image.invalidate()
            image = pyvips.Image.new_from_buffer(data, "", fail_on="error", page=full[0])
    elif "png" in loader and (animation := re.search(rb"acTL(....)", data.partition(b"IDAT")[0], re.DOTALL)):
        pages = int.from_bytes(animation[1])
    try:
        _check_pixels(image.height, image.width)
        if pages > 1:
            raise BadInput(f"has {pages} {'pages' if 'tiff' in loader else 'frames'}; save the one you mean by itself")
        upright = image.autorot()
        profile = image.get("icc-profile-data") if image.get_typeof("icc-profile-data") else None
        if image.interpretation in ("cmyk", "lab", "labs", "labq"):
            upright, profile = upright.colourspace("srgb"), None
        return upright.numpy().reshape(upright.height, upright.width, upright.bands), profile
    finally:
        image.invalidate()  # or libvips's cache would keep the file's bytes alive


def _full_pages(data: bytes) -> list[int]:
    """Scanners and microscopes add thumbnails and coarser copies, and mark them as reduced."""
    from tifffile import TiffFile

    with TiffFile(io.BytesIO(data)) as file:
        full = [index for index, page in enumerate(file.pages) if not page.aspage().is_reduced]
    if not full:
        raise BadInput("holds only a preview that can be read, as a camera's raw file does; export it as PNG or TIFF")
    return full


def _with_pillow(data: bytes) -> tuple[NDArray[Any], None]:
    """PGM and BMP, which the libvips wheel lacks."""
    with Image.open(io.BytesIO(data)) as image:
        _check_pixels(image.height, image.width)
        if image.mode == "I":  # deep PGM, already stretched to 16 bits
            return np.asarray(image).astype(np.uint16), None
        return np.asarray(image.convert("RGBA")), None


def encode_png(samples: Samples, bits: int = 16) -> bytes:
    """From (channels, height, width) samples: gray, or red, green and blue."""
    pixels, is_gray = samples.transpose(1, 2, 0), len(samples) == 1
    if bits == 8:
        pixels = np.rint(pixels / 257).astype(np.uint8)
    gray, color = ("b-w", "srgb") if bits == 8 else ("grey16", "rgb16")
    image = pyvips.Image.new_from_array(pixels, interpretation=gray if is_gray else color)
    # The low bytes of a stimulus are noise, so harder compression gains nothing.
    return image.pngsave_buffer(bitdepth=bits, keep="none", compression=1, filter="sub")


def decode_png(data: bytes) -> Samples:
    """What `encode_png` wrote, as (channels, height, width)."""
    return decode(data, WHITE).color.transpose(2, 0, 1)
