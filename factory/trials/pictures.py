"""Reads a set's pictures, and copies them into a trial folder."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from factory.errors import Problems
from factory.inputs.pictures.files import decode_png, encode_png
from factory.inputs.pictures.pixels import Samples
from factory.store.folders import write_file
from factory.store.storage.base import in_threads

_BIT_DEPTH_OFFSET = 24  # the byte of a PNG file that holds its bit depth


class Picture(NamedTuple):
    file: Path  # in the set
    blind_path: str  # for its copy; the name is a hash of the pixels, which tells observers nothing
    height: int
    width: int
    bits: int


def read_pixels(file: Path) -> Samples:
    """Returns (channels, height, width) in 16 bits, whatever the file has."""
    problems = Problems()
    with problems.collect(str(file)):
        pixels = decode_png(file.read_bytes())
    problems.raise_any()
    return pixels


def describe_pictures(set_folder: Path, paths: Sequence[str]) -> dict[str, Picture]:
    """Returns the pictures by their paths in the set."""
    files = [set_folder / path for path in paths]
    return dict(zip(paths, in_threads(_describe, files), strict=True))


def _describe(file: Path) -> Picture:
    pixels = read_pixels(file)
    _, height, width = pixels.shape
    digest = hashlib.sha256(f"{pixels.shape}".encode() + pixels.tobytes()).hexdigest()
    with file.open("rb") as stream:
        stream.seek(_BIT_DEPTH_OFFSET)
        (bit_depth,) = stream.read(1)
    return Picture(file, f"images/{digest[:20]}.png", height, width, bits=max(bit_depth, 8))


def copy_pictures(folder: Path, pictures: dict[str, Picture], *, for_runner: bool) -> None:
    """Copies each picture to its key, which is a path in `folder`.

    A runner gets 8 bits: that is what its screen shows, and PsychoPy would draw 16-bit gray as white.
    """

    def copy(path: str) -> None:
        file = pictures[path].file
        png = encode_png(read_pixels(file), 8) if for_runner else file.read_bytes()
        write_file(folder / path, png)

    # They are written in the order of their new names, so that not even the files' dates group them by source.
    list(in_threads(copy, sorted(pictures)))
