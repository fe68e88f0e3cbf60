"""The tables that show how alike an equated set's images have become: `equating.csv` and `rings.csv`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from factory.sets.equating.measuring import Measurement
from factory.store.sql.database import Row

_MAX_LABEL_VALUES = 12  # a label with more values names single objects, and not groups of them
_DECIMALS = {"mean": 2, "sd": 2, "light_mean": 4, "light_sd": 4}


def equating_table(rows: Sequence[Row], measurements: dict[str, Measurement], *, has_objects: bool) -> list[Row]:
    """Has a row for the whole set first, and then for the originals, each variant, and each value of each label.

    `rows` are those of stimuli.csv, and `measurements` go by the images' paths.
    """
    decimals = dict(_DECIMALS)
    if has_objects:
        decimals["background"] = 1
    table = []
    for name, paths in _paths_by_group(rows).items():
        group = [measurements[path] for path in paths]
        table.append({"group": name, "images": len(group)} | _differences_within(group, decimals))
    return table


def _differences_within(group: Sequence[Measurement], decimals: dict[str, int]) -> Row:
    row: Row = {}
    for quantity, digits in decimals.items():
        values = [getattr(image, quantity) for image in group]
        row[f"least_{quantity}"] = round(min(values), digits)
        row[f"most_{quantity}"] = round(max(values), digits)
    row["most_clipped_percent"] = round(max(image.clipped_percent for image in group), 2)

    percentiles = [image.percentiles for image in group if image.percentiles is not None]
    if percentiles:
        row["histogram_gap"] = round(float(np.ptp(percentiles, axis=0).max()), 1)

    rings = ring_table(group)
    if rings:
        widest = max(rings, key=lambda ring: ring["ratio"])
        row["median_ring_ratio"] = round(float(np.median([ring["ratio"] for ring in rings])), 3)
        row["widest_ring"] = widest["cycles"]
        row["widest_ring_ratio"] = widest["ratio"]
    return row


def ring_table(images: Iterable[Measurement]) -> list[Row]:
    """For each size of image and each ring, gives the least and the most amplitude that any image has there."""
    rings_by_nyquist = defaultdict(list)
    for image in images:
        if image.rings is not None:
            rings_by_nyquist[len(image.rings)].append(image.rings)

    table = []
    for nyquist, rings in sorted(rings_by_nyquist.items()):
        minima = np.min(rings, axis=0).tolist()
        maxima = np.max(rings, axis=0).tolist()
        for cycles, (least, most) in enumerate(zip(minima, maxima, strict=True), 1):
            ratio = round(most / max(least, 1e-12), 3)
            table.append({"cycles": cycles, "of": nyquist, "least": least, "most": most, "ratio": ratio})
    return table


def _paths_by_group(rows: Sequence[Row]) -> dict[str, set[str]]:
    labels = []
    for column in rows[0]:
        if column.startswith("label_") and len({row[column] for row in rows}) <= _MAX_LABEL_VALUES:
            labels.append(column)

    groups: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        groups["originals"].add(row["original"])
        groups[f"variant: {row['variant']}"].add(row["image"])
        for label in labels:
            if row[label] is not None:
                groups[f"{label.removeprefix('label_')}: {row[label]}"].update((row["image"], row["original"]))
    all_paths: set[str] = set().union(*groups.values())
    return {"all": all_paths} | dict(sorted(groups.items()))
