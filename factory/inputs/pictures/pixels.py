"""A picture in memory, as 16-bit samples."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pyvips
from numpy.typing import ArrayLike, NDArray

from factory.errors import BadInput
from factory.inputs.pictures import profiles
from factory.synthesis.settings.base import LUMINANCE
from factory.synthesis.settings.parameters import Size

WHITE = 65535
Samples = NDArray[np.uint16]  # from 0 to WHITE
Floats = NDArray[np.float32]  # from 0 to 1

_8_TO_16_BITS = WHITE // 255
_LEAST_WHITE_OF_16_BITS = 2**14  # a file that stays below this may be from a camera with 14 bits or fewer
_ROUNDING_ERROR = 1e-4  # by which floats may lie outside 0..1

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
    """Equal pixels give an equal `Picture`, however they were saved.

    A gray picture has one channel even if its file had three, and an opaque one has no alpha.
    """

    color: Samples  # (height, width, 1 or 3)
    alpha: Samples | None  # (height, width)

    @classmethod
    def from_array(cls, array: ArrayLike, white: float | None = None, profile: bytes | None = None) -> Picture:
        """Takes (height, width) or (height, width, 1 to 4) samples: bool, uint8, uint16, or floats in 0..1.

        `white` is for samples of over 8 bits that have another range, and `profile` for colors that are not sRGB.
        """
        color, alpha = _split_off_alpha(np.asarray(array))
        color = _to_16_bits(color, white)
        if profile:
            color = profiles.to_srgb(color, profile)
        if alpha is not None:
            alpha = _alpha_to_16_bits(alpha, white)
            # Programs leave different colors under transparent pixels.
            color = np.where(alpha[..., None] > 0, color, 0)
            if alpha.min() == WHITE:
                alpha = None
        if _has_three_equal_channels(color):
            color = color[..., :1]
        return cls(color, alpha)

    @property
    def size(self) -> Size:
        return Size(*self.color.shape[:2])

    @property
    def has_color(self) -> bool:
        return self.color.shape[2] == 3

    def digest(self) -> bytes:
        """Returns a hash of the pixels, which seeds the noise of this picture's stimuli."""
        hasher = hashlib.sha256(repr(self.color.shape).encode())
        hasher.update(np.ascontiguousarray(self.color, "<u2").data)
        if self.alpha is not None:
            hasher.update(np.ascontiguousarray(self.alpha, "<u2").data)
        return hasher.digest()

    def shrunk(self, factor: int) -> Picture:
        """Replaces each block of `factor` x `factor` pixels by its mean, in which colors are weighted by alpha."""
        if self.alpha is None:
            image = pyvips.Image.new_from_array(self.color).shrink(factor, factor)
            return Picture(np.atleast_3d(image.numpy()), alpha=None)
        image = pyvips.Image.new_from_array(np.dstack([self.color, self.alpha]))
        image = image.premultiply(max_alpha=WHITE).shrink(factor, factor).unpremultiply(max_alpha=WHITE)
        samples = quantize(image.numpy() / WHITE)
        return Picture(color=samples[..., :-1], alpha=samples[..., -1])

    def luminance(self) -> Floats:
        """Returns (height, width) grays in 0..1, ignoring transparency."""
        weights = LUMINANCE if self.has_color else (1.0,)
        gray = np.zeros(self.size, np.float32)
        # scikit-image's rgb2gray would first make a float64 copy of the whole picture.
        for channel, weight in enumerate(weights):
            gray += self.color[..., channel] / np.float32(WHITE / weight)
        return gray

    def rgb(self) -> Floats:
        """Returns (3, height, width) in 0..1, ignoring transparency."""
        return np.broadcast_to(as_floats(self.color).transpose(2, 0, 1), (3, *self.size))

    def gray(self) -> Floats:
        """Returns (height, width) grays in 0..1, with mid-gray behind any transparency."""
        return self._on_mid_gray(self.luminance())

    def planes(self, color: bool) -> Floats:
        """Returns (3, height, width) in color, or else (1, height, width), with mid-gray behind any transparency."""
        if color:
            return self._on_mid_gray(self.rgb())
        return self.gray()[None]

    def _on_mid_gray(self, image: Floats) -> Floats:
        if self.alpha is None:
            return image
        return np.add(0.5, (image - 0.5) * as_floats(self.alpha), dtype=np.float32)


def as_floats(samples: Samples) -> Floats:
    return np.divide(samples, WHITE, dtype=np.float32)


def quantize(image: NDArray) -> Samples:
    """Clips an image to 0..1, and rounds it to 16 bits."""
    return np.rint(image.astype(np.float64).clip(0, 1) * WHITE).astype(np.uint16)


def _split_off_alpha(array: NDArray) -> tuple[NDArray, NDArray | None]:
    samples = np.atleast_3d(array)
    n_channels = samples.shape[2]
    if array.ndim not in (2, 3) or n_channels > 4 or not array.size:
        raise BadInput(f"has shape {array.shape}; expected height x width, with up to four channels last")
    if n_channels in (2, 4):
        return samples[..., :-1], samples[..., -1]
    return samples, None


def _has_three_equal_channels(color: Samples) -> bool:
    if color.shape[2] != 3:
        return False
    red, green, blue = color.transpose(2, 0, 1)
    return np.array_equal(red, green) and np.array_equal(red, blue)


def _to_16_bits(array: NDArray, white: float | None) -> Samples:
    """Stretches 0..`white` to 16 bits. `white` does not apply to 8 bits, nor to floats that lie in 0..1."""
    is_deep_number = array.dtype.kind in "uif" and array.itemsize > 1
    if not is_deep_number:
        return _stretch_range_of_dtype(array)
    darkest = array.min()
    lightest = array.max()
    is_unit_float = array.dtype.kind == "f" and lightest < 1 + _ROUNDING_ERROR
    if white is None or is_unit_float:
        if _is_uint16(array) and darkest < lightest < _LEAST_WHITE_OF_16_BITS:
            raise _too_dark_for_16_bits(int(lightest))
        return _stretch_range_of_dtype(array)
    if not 0 <= darkest <= lightest <= white:
        raise BadInput(f"has values from {darkest:g} to {lightest:g}, beyond 0 to white: {white:g}; raise `white`")
    if white == WHITE and array.dtype == np.uint16:
        return array
    return quantize(array / white)


def _too_dark_for_16_bits(lightest: int) -> BadInput:
    """Cameras write 10 to 14 bits into 16-bit files, and such a picture would pass for a nearly black one."""
    camera_bits = min(bits for bits in (8, 10, 12, 14) if lightest < 2**bits)
    return BadInput(
        f"has 16 bits but no value above {lightest}, as from a {camera_bits}-bit camera, so its white is unknown; "
        f"set white: {2**camera_bits - 1} under `defaults`, or white: {WHITE} if it really is that dark"
    )


def _alpha_to_16_bits(alpha: NDArray, white: float | None) -> Samples:
    """Alpha may have the range of the colors, or the whole range of its type."""
    if white and 1 < alpha.max() <= white:
        return _to_16_bits(alpha, white)
    return _stretch_range_of_dtype(alpha)


def _stretch_range_of_dtype(array: NDArray) -> Samples:
    """Takes True, 255, 65535 or 1.0 as white, by the array's type."""
    if array.dtype == np.bool_:
        return array.astype(np.uint16) * np.uint16(WHITE)
    if array.dtype == np.uint8:
        return array.astype(np.uint16) * np.uint16(_8_TO_16_BITS)
    if _is_uint16(array):
        return array.astype(np.uint16)
    if array.dtype.kind != "f":
        raise BadInput(f"has {array.dtype} samples, so its white is unknown; use 8 or 16 bits unsigned, or set `white`")
    is_in_range = array.min() > -_ROUNDING_ERROR and array.max() < 1 + _ROUNDING_ERROR  # false for NaN too
    if not is_in_range:
        raise BadInput(
            f"has floating-point values from {array.min():g} to {array.max():g}, so its white is unknown; "
            "scale them to 0..1, or set `white`"
        )
    return quantize(array)


def _is_uint16(array: NDArray) -> bool:
    """Unlike a comparison with `np.uint16`, this holds for either byte order."""
    return array.dtype.kind == "u" and array.itemsize == 2
