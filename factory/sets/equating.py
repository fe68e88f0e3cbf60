"""Makes luminance, histogram or spectrum equal across images, as SHINE does (Willenbockel et al. 2010).

The target is the set's average. Each image is then treated by itself, so a set need not fit in memory. In color, only
the luminance is equated.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from factory.sets.regions import Gray, Region
from factory.synthesis.setting import LUMINANCE

Planes = NDArray[np.float64]  # (channels, height, width) in 0..1

_LEVELS = 2**16
_RINGS = 91  # up to the corners of the spectrum, each 1/128 of a cycle a pixel wide
_ROUNDS = {"luminance": 50, "histogram": 4, "spectrum": 12}  # at most
_CLOSE = 0.03 / 255


class Profile(NamedTuple):
    """What one image adds to the target."""

    mean: float
    sd: float
    darkest: float  # in SDs from the mean
    lightest: float
    histogram: Gray  # each level's share of the pixels
    rings: Gray


def luminance(image: Planes) -> Gray:
    return image[0] if len(image) == 1 else np.tensordot(LUMINANCE, image, 1)


def _resampled(ascending: Gray, count: int) -> Gray:
    return np.interp((np.arange(count) + 0.5) / count, (np.arange(len(ascending)) + 0.5) / len(ascending), ascending)


def _spectrum(gray: Gray) -> tuple[NDArray[np.complex128], NDArray[np.intp], Gray]:
    """With each frequency's ring, and each ring's mean amplitude. A ring that a small image lacks has NaN."""
    spectrum = fft.fft2(gray - gray.mean(), norm="ortho")
    ring = np.rint(128 * np.hypot(fft.fftfreq(gray.shape[0])[:, None], fft.fftfreq(gray.shape[1]))).astype(np.intp)
    ring = ring.clip(1, _RINGS) - 1
    counts = np.bincount(ring.ravel()[1:], minlength=_RINGS)
    return (
        spectrum,
        ring,
        np.bincount(ring.ravel(), np.abs(spectrum).ravel(), _RINGS) / np.where(counts, counts, np.nan),
    )


def profile(image: Planes, is_object: bool, kind: str) -> Profile:
    gray = luminance(image)
    values = gray[Region(gray, is_object).inside]
    mean, sd = values.mean(), values.std() + 1e-12
    levels = np.rint((_LEVELS - 1) * values).astype(np.intp)
    histogram = np.zeros(1) if kind == "luminance" else np.bincount(levels, minlength=_LEVELS) / len(levels)
    rings = _spectrum(gray)[2] if kind == "spectrum" else np.zeros(1)
    return Profile(mean, sd, (values.min() - mean) / sd, (values.max() - mean) / sd, histogram, rings)


@dataclass
class Equalizer:
    kind: str
    mean: float
    sd: float
    kept_contrast: float  # the share of the average SD with which no image clips
    quantiles: Gray
    rings: Gray

    @classmethod
    def averaging(cls, kind: str, profiles: Iterable[Profile]) -> Equalizer:
        count, sums, darkest, lightest, has_ring = 0, [np.zeros(1)] * 4, -1e-9, 1e-9, np.zeros(1)
        for one in profiles:
            count, darkest, lightest = count + 1, min(darkest, one.darkest), max(lightest, one.lightest)
            parts = np.array(one.mean), np.array(one.sd), one.histogram, np.nan_to_num(one.rings)
            sums, has_ring = [a + b for a, b in zip(sums, parts, strict=True)], has_ring + np.isfinite(one.rings)
        mean, sd = sums[0].item() / count, sums[1].item() / count
        fitting = min(sd, mean / -darkest, (1 - mean) / lightest) if kind == "luminance" else sd
        quantiles = np.searchsorted(np.cumsum(sums[2] / count), (np.arange(_LEVELS) + 0.5) / _LEVELS) / (_LEVELS - 1)
        wanted = fitting if kind == "luminance" else float(quantiles.std())
        return cls(kind, mean, wanted, fitting / sd, quantiles, sums[3] / has_ring.clip(1))

    def __call__(self, image: Planes, is_object: bool) -> tuple[Planes, Region]:
        gray = before = luminance(image)
        region = Region(gray, is_object)
        for _ in range(_ROUNDS[self.kind]):
            if self.kind == "spectrum":  # it and the histogram undo each other, so they take turns
                gray = region.towards(gray, self._with_rings(gray))
            gray = (self._with_moments if self.kind == "luminance" else self._with_histogram)(gray, region).clip(0, 1)
            # An outline's pixels follow only in part, which the rest must make up for in further rounds.
            values = gray[region.inside]
            if self.kind != "spectrum" and abs(values.mean() - self.mean) + abs(values.std() - self.sd) < _CLOSE:
                break
        # A color that would leave the range gives up saturation, and keeps its luminance.
        tint = image - before
        room = np.where(tint > 0, 1 - gray, gray) / np.abs(tint).clip(1e-12)
        return gray + tint * room.min(0).clip(max=1), region

    def _with_moments(self, gray: Gray, region: Region) -> Gray:
        values = gray[region.inside]
        return region.mapped(gray, lambda level: self.mean + (level - values.mean()) * self.sd / (values.std() + 1e-12))

    def _with_histogram(self, gray: Gray, region: Region) -> Gray:
        # Equal pixels are ordered by their surroundings, and then by chance. Their place would draw a gradient.
        chance = np.random.RandomState(0).random(gray.shape)
        keys = gray + 1e-6 * ndimage.gaussian_filter(gray, 1) + 1e-10 * chance
        ascending = np.sort(keys[region.inside])
        levels = _resampled(self.quantiles, len(ascending))
        return region.mapped(keys, lambda key: np.interp(key, ascending, levels))

    def _with_rings(self, gray: Gray) -> Gray:
        spectrum, ring, own = _spectrum(gray)
        return gray.mean() + fft.ifft2(spectrum * np.nan_to_num(self.rings / own.clip(1e-9))[ring], norm="ortho").real
