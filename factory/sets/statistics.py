"""The models' statistics of an output's masters, or of a picked set's own files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from factory.catalog.statistics_table import Images, chosen_rows, of_output, write_statistics
from factory.inputs.pictures.files import WHITE, decode_png, encode_png, quantize
from factory.inputs.pictures.preparation import resize
from factory.sets.reading import background_of, correction_of, set_folder
from factory.sets.view import SetView
from factory.store.database import Row
from factory.store.folders import Location
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.parameters import Size


def statistics(
    target: Location,
    to: Location,
    where: str | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Returns the number of rows: one for each stimulus, and one for each original under each variant.

    Given a manifest with a lab's own model, this runs its code. An earlier file of statistics is replaced.
    """
    folder = set_folder(target)
    images = _of_set(folder, where) if folder else of_output(target, where)
    return write_statistics(images, to, on_progress)


def _of_set(folder: Path, where: str | None) -> Images:
    view = SetView(folder)
    rows = view.read(lambda database: chosen_rows(database, where))
    level = background_of(folder)

    def png(row: Row) -> bytes:
        """In the terms in which its model works: without the display's correction, and at the model's scale."""
        values = correction_of(folder, row).light_of(decode_png(view.png(row["image"])) / WHITE)
        setting = stored_setting(row["model"], row["params"])
        if setting.size and setting.output_frame(setting.size) == setting.size:
            size = Size(*(part.stop - part.start for part in setting.crop(setting.size)))
            values = np.stack([resize(plane, size) for plane in values])
        return encode_png(quantize(values))

    def background(row: Row) -> float | None:
        return None if level is None else float(correction_of(folder, row).light_of(level))

    return Images(rows, png, background=background)
