"""Writes a set's images: equated, corrected for the monitor, and rounded once."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from factory.catalog.view import CatalogView
from factory.inputs.images import WHITE, decode_png, encode_png, quantize
from factory.sets.display import Display
from factory.sets.equating import Equalizer, Planes, luminance, profile
from factory.store.base import in_threads
from factory.store.database import Row
from factory.store.folders import write_file

_MOST_VALUES = 12  # a label with more names single objects


class SetImage(NamedTuple):
    key: str
    sha256: str | None  # an original's name is its hash
    path: str
    is_object: bool


class Treatment(NamedTuple):
    bits: int
    equate: str | None
    display: Display


def write_images(
    view: CatalogView, images: Sequence[SetImage], folder: Path, how: Treatment
) -> tuple[dict[str, Row], Equalizer | None]:
    """If they are equated, also returns by path what each came to, measured on the file as the monitor shows it."""

    def read(image: SetImage) -> Planes:
        return decode_png(view.png(image.key, image.sha256)) / WHITE

    equalizer, kind = None, how.equate
    if kind:
        equalizer = Equalizer.averaging(kind, in_threads(lambda one: profile(read(one), one.is_object, kind), images))

    def write(image: SetImage) -> Row:
        if not equalizer and how.display == Display():
            master = view.png(image.key, image.sha256)
            write_file(folder / image.path, master if how.bits == 16 else encode_png(decode_png(master), how.bits))
            return {}
        light, region = equalizer(read(image), image.is_object) if equalizer else (read(image), None)
        steps = 2**how.bits - 1
        levels = np.rint(steps * how.display.levels_for(light)) / steps
        write_file(folder / image.path, encode_png(quantize(levels), how.bits))
        if not region:
            return {}
        if not region.is_whole:
            write_file(folder / "masks" / image.path, encode_png(quantize(region.inside[None]), 8))
        shown = luminance(how.display.light_of(levels))
        equated = {"mean": float(255 * shown[region.inside].mean()), "sd": float(255 * shown[region.inside].std())}
        return equated | {"mean_luminance": float(shown.mean()), "rms_contrast": float(shown.std())}

    return dict(zip((image.path for image in images), in_threads(write, images), strict=True)), equalizer


def proof(rows: Sequence[Row], measured: dict[str, Row]) -> list[Row]:
    """The range of means and SDs, of 255: for the originals, each variant, and each value of each label."""
    groups: dict[str, set[str]] = defaultdict(set)
    labels = [name for name in rows[0] if name.startswith("label_") and len({r[name] for r in rows}) <= _MOST_VALUES]
    for row in rows:
        groups["originals"].add(row["original"])
        groups[f"variant: {row['variant']}"].add(row["image"])
        for name in labels:
            if row[name] is not None:
                groups[f"{name.removeprefix('label_')}: {row[name]}"] |= {row["image"], row["original"]}
    return [
        {"group": group, "images": len(paths)}
        | {
            f"{end}_{name}": round(extreme(measured[path][name] for path in paths), 2)
            for name in ("mean", "sd")
            for end, extreme in (("least", min), ("most", max))
        }
        for group, paths in [("all", set(measured)), *sorted(groups.items())]
    ]
