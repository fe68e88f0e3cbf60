"""Writes a set's images: resized, equated and windowed in light, encoded for the display, and rounded once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from factory.catalog.view import CatalogView
from factory.inputs.pictures.files import WHITE, Samples, decode_png, encode_png, quantize
from factory.inputs.pictures.levels import is_at_limit_for_noise
from factory.inputs.pictures.preparation import resize
from factory.sets.aperture import aperture
from factory.sets.equating import Shaper
from factory.sets.luminance import (
    Gray,
    Planes,
    Profile,
    Target,
    choose_target,
    clipping_limit,
    luminance,
    profile,
    with_colors_of,
    with_mean_and_sd,
)
from factory.sets.proof import Measures, measure
from factory.sets.treatment import Treatment
from factory.store.base import in_threads
from factory.store.folders import write_file
from factory.synthesis.settings.base import BACKGROUND
from factory.synthesis.settings.parameters import Size


class SetImage(NamedTuple):
    key: str
    sha256: str | None  # an original's name is its hash
    path: str
    is_object: bool
    is_linear: bool


@dataclass
class Written:
    """What came of the images. The dictionaries go by path."""

    master_sizes: dict[str, Size] = field(default_factory=dict)
    sizes: dict[str, Size] = field(default_factory=dict)
    measured: dict[str, Measures] = field(default_factory=dict)  # if they were equated, windowed or resized
    lowered: set[str] = field(default_factory=set)  # the originals whose contrast was lowered for their noise
    target: Target | None = None
    background: float | None = None  # the light around the window, or an equated set's mean


class ImageWriter:
    """Each pass reads the masters anew, so that a set need not fit in memory."""

    def __init__(self, view: CatalogView, images: Sequence[SetImage], folder: Path, how: Treatment) -> None:
        self._view = view
        self._images = images
        self._folder = folder
        self._how = how
        self._written = Written()

    def write(self) -> Written:
        if self._how.equate:
            with TemporaryDirectory(dir=self._folder) as scratch:
                self._write_equated(self._how.equate, Path(scratch))
        elif self._how.aperture:
            self._write_windowed()
        else:
            self._for_each(self._write_plain)
        return self._written

    def _for_each[Result](self, work: Callable[[SetImage], Result]) -> list[Result]:
        return list(in_threads(work, self._images))

    def _write_plain(self, image: SetImage) -> None:
        how = self._how
        if how.size or how.curve_of_master(image.is_linear) != how.display:
            self._write_light(image, self._light(image))
            return
        png = self._view.png(image.key, image.sha256)
        samples = decode_png(png)
        self._written.sizes[image.path] = self._note_master(image, samples)
        write_file(self._folder / image.path, png if how.bits == 16 else encode_png(samples, how.bits))

    def _write_windowed(self) -> None:
        def surrounding_light(image: SetImage) -> float:
            if image.is_object:
                return float(self._how.curve_of_master(image.is_linear).light_of(BACKGROUND / 255))
            gray = luminance(self._light(image))
            return float(np.average(gray, weights=self._window(gray)))

        background = float(np.mean(self._for_each(surrounding_light)))
        self._written.background = background

        def write(image: SetImage) -> None:
            light = self._light(image)
            self._write_light(image, background + self._window(light[0]) * (light - background))

        self._for_each(write)

    def _write_equated(self, kind: str, scratch: Path) -> None:
        def gray_of(image: SetImage) -> Gray:
            return luminance(self._light(image))

        shaper = None
        if kind != "luminance":
            has_objects = any(image.is_object for image in self._images)
            shaper = Shaper(kind, self._how.display, in_threads(gray_of, self._images), has_objects)

        def shaped_file(image: SetImage) -> Path:
            return scratch / f"{Path(image.key).name}.npy"

        def shape_and_profile(image: SetImage) -> Profile:
            gray = gray_of(image)
            if shaper:
                gray = shaper(gray)
                np.save(shaped_file(image), gray.astype(np.float32))  # reading it back is quicker than shaping again
            return profile(image.path, gray, self._window(gray), clipping_limit(self._how))

        target = choose_target(self._for_each(shape_and_profile), self._how)
        self._written.target = target
        self._written.background = target.mean

        def write(image: SetImage) -> None:
            light = self._light(image)
            gray = np.load(shaped_file(image)).astype(np.float64) if shaper else luminance(light)
            window = self._window(gray)
            self._write_light(image, with_colors_of(light, with_mean_and_sd(gray, window, target), window))

        self._for_each(write)

    def _window(self, gray: Gray) -> Gray:
        return aperture(*gray.shape) if self._how.aperture else np.ones_like(gray)

    def _note_master(self, image: SetImage, samples: Samples) -> Size:
        """Notes what the methods text tells of it, and returns its size."""
        size = Size(*samples.shape[1:])
        self._written.master_sizes[image.path] = size
        is_original = image.sha256 is None
        if is_original and is_at_limit_for_noise(samples / WHITE):
            self._written.lowered.add(image.path)
        return size

    def _light(self, image: SetImage) -> Planes:
        """At its final size."""
        samples = decode_png(self._view.png(image.key, image.sha256))
        size = self._note_master(image, samples)
        values = samples / WHITE
        if self._how.size:
            zoom = self._how.size / max(size)
            size = Size(max(1, round(zoom * size.height)), max(1, round(zoom * size.width)))
            values = np.stack([resize(plane, size) for plane in values])
        return self._how.curve_of_master(image.is_linear).light_of(values)

    def _write_light(self, image: SetImage, light: Planes) -> None:
        how = self._how
        steps = 2**how.bits - 1
        levels = np.rint(steps * how.display.levels_for(light)) / steps
        write_file(self._folder / image.path, encode_png(quantize(levels), how.bits))
        self._written.sizes[image.path] = Size(*levels.shape[1:])
        if how.changes_pictures:
            self._written.measured[image.path] = measure(levels, how)
