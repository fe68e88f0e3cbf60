"""The models' statistics of an output's masters, or of a picked set's own files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from factory.catalog.statistics_table import Images, chosen_rows, of_output, write_statistics
from factory.inputs.pictures.files import decode_png, encode_png
from factory.inputs.pictures.pixels import WHITE, quantize
from factory.inputs.pictures.preparation import resize
from factory.sets.folder.facts import background_of, correction_of_row
from factory.sets.folder.reading import set_folder
from factory.sets.folder.view import SetView
from factory.store.folders import Location
from factory.store.sql.database import Row
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.parameters import Size


def statistics(
    target: Location,
    to: Location,
    where: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Writes a Parquet file with a row for each stimulus, and for each original under each variant. Returns how many.

    Given a manifest with a lab's own model, this runs its code. An earlier file of statistics is replaced.
    """
    folder = set_folder(target)
    images = _images_of_set(folder, where) if folder else of_output(target, where)
    return write_statistics(images, to, on_progress)


def _images_of_set(folder: Path, where: str | None) -> Images:
    view = SetView(folder)
    rows = view.read(lambda database: chosen_rows(database, where))
    background_level = background_of(folder)

    def as_the_model_sees_it(row: Row) -> bytes:
        """The row's file as a PNG without the display's correction, and at the size at which the model works."""
        levels = decode_png(view.png(row["image"])) / WHITE
        values = correction_of_row(folder, row).light_of(levels)
        setting = stored_setting(row["model"], row["params"])
        if setting.size and setting.output_frame(setting.size) == setting.size:
            vertical, horizontal = setting.crop(setting.size)
            size = Size(vertical.stop - vertical.start, horizontal.stop - horizontal.start)
            values = np.stack([resize(plane, size) for plane in values])
        return encode_png(quantize(values))

    def background(row: Row) -> float | None:
        if background_level is None:
            return None
        return float(correction_of_row(folder, row).light_of(background_level))

    return Images(rows, as_the_model_sees_it, background=background)
