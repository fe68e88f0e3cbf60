"""Reads a stored stimulus, its 16-bit master, for a screen or a pretrained network."""

from factory.inputs.pictures import srgb
from factory.inputs.pictures.files import decode_png
from factory.inputs.pictures.pixels import WHITE, Samples, quantize


def decode_for_screen(png: bytes, is_linear: bool) -> Samples:
    """Returns (channels, height, width) in sRGB. A linear master holds light, and would look far too dark as it is."""
    samples = decode_png(png)
    if is_linear:
        return quantize(srgb.from_light(samples / WHITE))
    return samples
