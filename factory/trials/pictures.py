"""Reads a set's pictures, and copies them into a trial folder."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from factory.errors import Problems
from factory.inputs.pictures.files import Samples, decode_png, encode_png
from factory.store.base import in_threads
from factory.store.folders import write_file
from factory.synthesis.registry import MODELS

MEAN_GRAY = 128
_BIT_DEPTH_AT = 24  # in a PNG file


class Picture(NamedTuple):
    name: str  # for its copy: a hash of the pixels, which tells observers nothing
    height: int
    width: int
    bits: int


def read_pixels(folder: Path, path: str) -> Samples:
    problems = Problems()
    with problems.collect(str(folder / path)):
        pixels = decode_png((folder / path).read_bytes())
    problems.raise_any()
    return pixels


def describe_pictures(folder: Path, paths: Iterable[str]) -> dict[str, Picture]:
    """By their paths in the set."""

    def describe(path: str) -> Picture:
        pixels = read_pixels(folder, path)
        _, height, width = pixels.shape
        digest = hashlib.sha256(f"{pixels.shape}".encode() + pixels.tobytes()).hexdigest()
        with (folder / path).open("rb") as file:
            bits = file.read(_BIT_DEPTH_AT + 1)[_BIT_DEPTH_AT]
        return Picture(f"{digest[:20]}.png", height, width, 16 if bits == 16 else 8)

    unique = sorted(set(paths))
    return dict(zip(unique, in_threads(describe, unique), strict=True))


def copy_pictures(sources: Path, folder: Path, paths: dict[str, str], for_runner: bool) -> None:
    """`paths` leads from each copy's path in `folder` to its path in `sources`.

    A runner gets 8 bits: that is what its screen shows, and PsychoPy would draw 16-bit gray as white.
    """

    def copy(path: str) -> None:
        if for_runner:
            write_file(folder / path, encode_png(read_pixels(sources, paths[path]), 8))
        else:
            write_file(folder / path, (sources / paths[path]).read_bytes())

    # In the order of the new names, so that not even the files' dates group them by source.
    list(in_threads(copy, sorted(paths)))


def is_scene_metamer(model: str) -> bool:
    return model in MODELS and MODELS[model].kind == "metamer"
