"""Stored images, as a screen or a pretrained network expects them."""

from factory.inputs.pictures import srgb
from factory.inputs.pictures.files import WHITE, Samples, decode_png, quantize


def decode_for_screen(png: bytes, is_linear: bool) -> Samples:
    """A master that holds light would look far too dark as it is."""
    samples = decode_png(png)
    return quantize(srgb.from_light(samples / WHITE)) if is_linear else samples
