"""Writes a set's images: resized, equated and windowed in light, encoded for the display, and rounded once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from factory.catalog.view import CatalogView
from factory.inputs.pictures.files import decode_png, encode_png
from factory.inputs.pictures.levels import is_at_limit_for_noise
from factory.inputs.pictures.pixels import WHITE, Samples, quantize
from factory.inputs.pictures.preparation import resize
from factory.sets.aperture import aperture
from factory.sets.equating.luminance import (
    Gray,
    LightStatistics,
    Planes,
    Target,
    choose_target,
    light_statistics,
    luminance,
    with_colors_of,
    with_mean_and_sd,
)
from factory.sets.equating.measuring import Measurement, measure
from factory.sets.equating.shaping import SetAverage
from factory.sets.treatment import Treatment
from factory.store.folders import write_file
from factory.store.storage.base import in_threads
from factory.synthesis.settings.base import BACKGROUND
from factory.synthesis.settings.parameters import Size


class SetImage(NamedTuple):
    """A stimulus or an original that is to be written."""

    key: str  # of its master in the output
    sha256: str | None  # of a stimulus's master; an original has none here, as its key holds its hash
    path: str  # in the set
    is_object: bool
    is_linear: bool

    @property
    def is_original(self) -> bool:
        return self.sha256 is None


class ImageFile(NamedTuple):
    """What the tables and the methods text tell of one image that has been written."""

    master_size: Size
    size: Size
    has_lowered_contrast: bool  # true of an original whose contrast was lowered so that its noise would not clip
    measurement: Measurement | None  # None unless the image was equated, windowed or resized


@dataclass(frozen=True)
class WrittenImages:
    files: dict[str, ImageFile]  # by their paths in the set
    target: Target | None = None  # of equating
    background: float | None = None  # the light around the window, or an equated set's mean light

    def measurements(self) -> dict[str, Measurement]:
        return {path: file.measurement for path, file in self.files.items() if file.measurement}


class ImageWriter:
    """Equating and windowing take several passes. Each reads the masters anew, so that a set need not fit in memory."""

    def __init__(self, view: CatalogView, images: Sequence[SetImage], folder: Path, treatment: Treatment) -> None:
        self._view = view
        self._images = images
        self._folder = folder
        self._treatment = treatment

    def write(self) -> WrittenImages:
        if self._treatment.equate:
            with TemporaryDirectory(dir=self._folder) as scratch:
                return self._write_equated(Path(scratch))
        if self._treatment.aperture:
            return self._write_windowed()
        return WrittenImages(self._write_each(self._write_plain))

    def _write_each(self, write: Callable[[SetImage], ImageFile]) -> dict[str, ImageFile]:
        paths = [image.path for image in self._images]
        return dict(zip(paths, in_threads(write, self._images), strict=True))

    def _write_plain(self, image: SetImage) -> ImageFile:
        treatment = self._treatment
        png = self._view.png(image.key, image.sha256)
        master = decode_png(png)
        is_encoded_for_display = treatment.curve_of_master(is_linear=image.is_linear) == treatment.display
        if treatment.size or not is_encoded_for_display:
            return self._write_light(image, master, self._light_of(image, master))

        if treatment.bits != 16:
            png = encode_png(master, treatment.bits)
        write_file(self._folder / image.path, png)
        return _image_file(image, master, _size_of(master), measurement=None)

    def _write_windowed(self) -> WrittenImages:
        background = float(np.mean(list(in_threads(self._own_background, self._images))))

        def write(image: SetImage) -> ImageFile:
            master = self._read_master(image)
            light = self._light_of(image, master)
            window = aperture(*_size_of(light))
            return self._write_light(image, master, background + window * (light - background))

        return WrittenImages(self._write_each(write), background=background)

    def _own_background(self, image: SetImage) -> float:
        """The light into which this image alone would be faded: an object's background, or else the image's mean."""
        if image.is_object:
            curve = self._treatment.curve_of_master(is_linear=image.is_linear)
            return float(curve.light_of(BACKGROUND / 255))
        gray = self._read_luminance(image)
        return float(np.average(gray, weights=self._window(gray)))

    def _write_equated(self, scratch: Path) -> WrittenImages:
        treatment = self._treatment

        # The first pass finds the set's average histogram and spectrum, where those are equated.
        average = None
        if treatment.equates_histograms or treatment.equates_spectra:
            has_objects = any(image.is_object for image in self._images)
            grays = in_threads(self._read_luminance, self._images)
            average = SetAverage(grays, treatment, has_objects=has_objects)

        def scratch_file(image: SetImage) -> Path:
            return scratch / f"{Path(image.key).name}.npy"

        # The second pass imposes them, and finds a mean and an SD that all the results can take.
        def match_and_measure(image: SetImage) -> LightStatistics:
            gray = self._read_luminance(image)
            if average:
                gray = average.impose_on(gray)
                np.save(scratch_file(image), gray.astype(np.float32))  # reading it back is quicker than matching again
            return light_statistics(image.path, gray, self._window(gray), treatment)

        target = choose_target(list(in_threads(match_and_measure, self._images)), treatment)

        # The last pass gives each image that mean and SD, and its colors back.
        def write(image: SetImage) -> ImageFile:
            master = self._read_master(image)
            light = self._light_of(image, master)
            gray = np.load(scratch_file(image)).astype(np.float64) if average else luminance(light)
            window = self._window(gray)
            gray = with_mean_and_sd(gray, window, target)
            return self._write_light(image, master, with_colors_of(light, gray, window))

        return WrittenImages(self._write_each(write), target=target, background=target.mean)

    def _window(self, gray: Gray) -> Gray:
        if self._treatment.aperture:
            return aperture(*gray.shape)
        return np.ones_like(gray)

    def _read_master(self, image: SetImage) -> Samples:
        return decode_png(self._view.png(image.key, image.sha256))

    def _read_luminance(self, image: SetImage) -> Gray:
        return luminance(self._light_of(image, self._read_master(image)))

    def _light_of(self, image: SetImage, master: Samples) -> Planes:
        """The master's light, from 0 to 1, at the size that the set's file will have."""
        values = master / WHITE
        if self._treatment.size:
            size = _with_longer_side(_size_of(master), self._treatment.size)
            values = np.stack([resize(plane, size) for plane in values])
        return self._treatment.curve_of_master(is_linear=image.is_linear).light_of(values)

    def _write_light(self, image: SetImage, master: Samples, light: Planes) -> ImageFile:
        treatment = self._treatment
        white = 2**treatment.bits - 1
        levels = np.rint(white * treatment.display.levels_for(light)) / white
        write_file(self._folder / image.path, encode_png(quantize(levels), treatment.bits))
        measurement = measure(levels, treatment) if treatment.changes_pictures else None
        return _image_file(image, master, _size_of(levels), measurement)


def _image_file(image: SetImage, master: Samples, size: Size, measurement: Measurement | None) -> ImageFile:
    has_lowered_contrast = image.is_original and is_at_limit_for_noise(master / WHITE)
    return ImageFile(_size_of(master), size, has_lowered_contrast, measurement)


def _size_of(planes: Planes | Samples) -> Size:
    _, height, width = planes.shape
    return Size(height, width)


def _with_longer_side(size: Size, side: int) -> Size:
    zoom = side / max(size)
    return Size(max(1, round(zoom * size.height)), max(1, round(zoom * size.width)))
