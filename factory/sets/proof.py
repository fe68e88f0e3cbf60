"""How alike an equated set's images are. Everything is measured on the values that were written."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.sets import spectra
from factory.sets.aperture import aperture
from factory.sets.luminance import Planes, luminance
from factory.sets.treatment import Treatment
from factory.store.database import Row

_MOST_VALUES = 12  # a label with more names single objects
_PERCENTILES = np.arange(1, 100)


class Measures(NamedTuple):
    """Of one file. Gray levels are of 255, and light runs from 0 to 1."""

    mean: float
    sd: float
    light_mean: float
    light_sd: float
    inner_sd: float | None  # of the gray levels in the flat part of a window
    clipped_percent: float  # the pixels with a channel at an end of the range
    background: float  # the gray level of the border
    percentiles: NDArray[np.float64] | None
    rings: spectra.Rings | None  # up to the highest frequency that every direction has


def measure(levels: Planes, how: Treatment) -> Measures:
    """A color's gray level is that of a gray with its luminance."""
    light = luminance(how.display.light_of(levels))
    gray = 255 * (levels[0] if len(levels) == 1 else how.display.levels_for(light))
    border = np.concatenate([gray[0], gray[-1], gray[:, 0], gray[:, -1]])
    return Measures(
        mean=float(gray.mean()),
        sd=float(gray.std()),
        light_mean=float(light.mean()),
        light_sd=float(light.std()),
        inner_sd=float(gray[aperture(*gray.shape) == 1].std()) if how.aperture else None,
        clipped_percent=100 * float(((levels == 0) | (levels == 1)).any(0).mean()),
        background=float(np.median(border)),
        percentiles=np.percentile(gray, _PERCENTILES) if how.equate in ("histogram", "spectrum") else None,
        rings=spectra.rings(light)[1 : max(light.shape) // 2 + 1] if how.equate == "spectrum" else None,
    )


def equating_table(rows: Sequence[Row], measured: dict[str, Measures], has_objects: bool) -> list[Row]:
    """For the whole set, the originals, each variant, and each value of each label."""
    table = []
    for name, paths in _groups(rows).items():
        group = [measured[path] for path in paths]
        line: Row = {"group": name, "images": len(group)}
        digits = {"mean": 2, "sd": 2, "light_mean": 4, "light_sd": 4} | ({"background": 1} if has_objects else {})
        for column, places in digits.items():
            values = [getattr(one, column) for one in group]
            line[f"least_{column}"] = round(min(values), places)
            line[f"most_{column}"] = round(max(values), places)
        line["most_clipped_percent"] = round(max(one.clipped_percent for one in group), 2)
        if percentiles := [one.percentiles for one in group if one.percentiles is not None]:
            line["histogram_gap"] = round(float(np.ptp(percentiles, axis=0).max()), 1)
        if rings := ring_table(group):
            widest = max(rings, key=lambda ring: ring["ratio"])
            line["median_ring_ratio"] = round(float(np.median([ring["ratio"] for ring in rings])), 3)
            line["widest_ring"] = widest["cycles"]
            line["widest_ring_ratio"] = widest["ratio"]
        table.append(line)
    return table


def ring_table(group: Sequence[Measures]) -> list[Row]:
    """For each size of image and each ring, the least and the most amplitude that any image has in it."""
    by_size = defaultdict(list)
    for one in group:
        if one.rings is not None:
            by_size[len(one.rings)].append(one.rings)
    table = []
    for highest, rings in sorted(by_size.items()):
        extremes = zip(np.min(rings, 0).tolist(), np.max(rings, 0).tolist(), strict=True)
        for cycles, (least, most) in enumerate(extremes, 1):
            ratio = round(most / max(least, 1e-12), 3)
            table.append({"cycles": cycles, "of": highest, "least": least, "most": most, "ratio": ratio})
    return table


def _groups(rows: Sequence[Row]) -> dict[str, set[str]]:
    labels = [name for name in rows[0] if name.startswith("label_")]
    labels = [name for name in labels if len({row[name] for row in rows}) <= _MOST_VALUES]
    groups: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        groups["originals"].add(row["original"])
        groups[f"variant: {row['variant']}"].add(row["image"])
        for name in labels:
            if row[name] is not None:
                groups[f"{name.removeprefix('label_')}: {row[name]}"] |= {row["image"], row["original"]}
    return {"all": set().union(*groups.values())} | dict(sorted(groups.items()))
