"""Writes the statistics of each stimulus and original under its model to a Parquet file, for use as regressors."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import parquet

from factory.catalog.measuring import Measurer, Statistics, load_context
from factory.catalog.view import define_chosen, nothing_chosen, open_view
from factory.errors import BadInput, Problems
from factory.inputs.study.building import Study
from factory.inputs.study.model_files import FoundFiles, locate
from factory.store.folders import Location, new_file
from factory.store.schema import RECIPE
from factory.store.sql.database import Database, Row
from factory.store.storage.base import in_threads
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.base import Setting

_METADATA = {b"stimulus-factory": b"statistics"}  # by this, the command knows a file that it may replace
_PREFIX = "stat_"  # with it, no group of a lab's own model can have the name of another column
_COLUMNS = {
    "role": pa.string(),
    "id": pa.string(),
    "source": pa.string(),
    "variant": pa.string(),
    "model": pa.string(),
    "revision": pa.int32(),
    "seed": pa.int64(),
    "image": pa.string(),
    "original": pa.string(),
    "shapes": pa.string(),
}
_ROW_GROUP_BYTES = 64 * 2**20


class Images(NamedTuple):
    """The stimuli to measure, from an output or from a picked set."""

    rows: list[Row]  # as `chosen_rows` returns them
    png: Callable[[Row], bytes]  # reads a row's `image`
    study: Study | None = None
    background: Callable[[Row], float | None] = lambda row: None  # the gray around a crop, if it is not the usual one


class _Measured(NamedTuple):
    row: Row
    statistics: Statistics


def of_output(target: Location, where: str | None) -> Images:
    view = open_view(target)
    rows = view.read(lambda database: chosen_rows(database, where, has_study=view.study is not None))
    return Images(rows, png=lambda row: view.png(row["image"], row["image_sha256"]), study=view.study)


def chosen_rows(database: Database, where: str | None, has_study: bool = False) -> list[Row]:
    """Returns the stimuli that pass `where`, with those of each variant and original together."""
    recipe = ", ".join(RECIPE)
    columns = f"id, source, variant, seed, image, image_sha256, original, module_fingerprint, {recipe}"
    define_chosen(database, columns, where)
    table = "chosen"
    if has_study:
        table += " JOIN (SELECT variant, variant_index FROM study_variants) USING (variant)"
    rows = database.rows(f"FROM {table} ORDER BY variant, {recipe}, source, original, seed")
    if not rows:
        raise nothing_chosen(where)
    return rows


def write_statistics(images: Images, to: Location, on_progress: Callable[[int, int], None]) -> int:
    """Writes the file, and returns its number of rows."""
    with new_file(to, may_replace=_holds_statistics) as path:
        by_recipe = itertools.groupby(images.rows, key=lambda row: [row[name] for name in RECIPE])
        variants = [_with_originals(stimuli) for _, stimuli in by_recipe]
        n_rows = sum(len(rows) for rows in variants)
        measurer = _VariantMeasurer(images)

        schema = _schema(_group_names(measurer, variants))
        measured = itertools.chain.from_iterable(measurer.measure(rows) for rows in variants)
        _write_rows(path, schema, measured, on_row=lambda n_done: on_progress(n_done, n_rows))
    return n_rows


class _VariantMeasurer:
    """Measures one variant after another. Those that follow each other with the same weights load them once."""

    def __init__(self, images: Images) -> None:
        self._images = images
        self._load_context = lru_cache(maxsize=1)(load_context)

    def measure(self, rows: list[Row]) -> Iterator[_Measured]:
        """The rows are of one variant, and each original comes before its stimuli."""
        first = rows[0]
        setting, files = _setting_and_files(self._images.study, first)
        context = self._load_context(files)
        measurer = Measurer(setting, context, first["module_fingerprint"], self._images.background(first))
        for row, png in zip(rows, in_threads(self._images.png, rows), strict=True):
            if row["role"] == "original":
                original_png = png
            yield _Measured(row, measurer.measure(png, original_png))


def _with_originals(stimuli: Iterable[Row]) -> list[Row]:
    """Gives each row its `role`, and puts a row for each original before those of its stimuli."""
    rows = []
    for _, group in itertools.groupby(stimuli, key=lambda row: (row["source"], row["original"])):
        stimulus_rows = [row | {"role": "stimulus"} for row in group]
        original_row = stimulus_rows[0] | {"role": "original", "id": None, "seed": None, "image_sha256": None}
        original_row["image"] = original_row["original"]
        rows += [original_row, *stimulus_rows]
    return rows


def _setting_and_files(study: Study | None, row: Row) -> tuple[Setting, FoundFiles]:
    """Only a manifest can name a user's own file, so no code is ever run merely because an output says so."""
    if study:
        variant = study.variants[row["variant_index"]]
        return variant.setting, variant.files
    setting = stored_setting(row["model"], row["params"])
    if setting.runs_users_code or any(file.given for file in setting.files()):
        raise BadInput("needs a file of your own, which only a manifest can name; give the manifest as the target")
    names = [file.name for file in setting.files()]
    hashes = (row["weights_sha256"] or "").split("+")
    hash_by_name = dict(zip(names, hashes, strict=False))
    return setting, locate(setting.files(), known=lambda name: hash_by_name[name])


def _group_names(measurer: _VariantMeasurer, variants: list[list[Row]]) -> list[str]:
    """Measures one image of each variant, as a Parquet file needs all its columns before its first row."""
    problems = Problems()
    names: list[str] = []
    for rows in variants:
        with problems.collect(rows[0]["variant"]):
            (measured,) = measurer.measure(rows[:1])
            names += measured.statistics.keys()
    problems.raise_any()
    return list(dict.fromkeys(names))


def _schema(group_names: list[str]) -> pa.Schema:
    group_columns = {_PREFIX + name: pa.list_(pa.float32()) for name in group_names}
    return pa.schema(_COLUMNS | group_columns, metadata=_METADATA)


def _write_rows(path: Path, schema: pa.Schema, measured: Iterable[_Measured], on_row: Callable[[int], None]) -> None:
    """Writes one row group at a time, as a single row can take a megabyte."""
    with parquet.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
        row_group = []
        n_bytes = 0
        for n_done, (row, statistics) in enumerate(measured, start=1):
            row_group.append(row | _as_columns(statistics))
            n_bytes += sum(values.nbytes for values in statistics.values())
            if n_bytes > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_pylist(row_group, schema))
                row_group = []
                n_bytes = 0
            on_row(n_done)
        if row_group:
            writer.write_table(pa.Table.from_pylist(row_group, schema))


def _as_columns(statistics: Statistics) -> Row:
    shapes = {name: values.shape for name, values in statistics.items()}
    flat_values = {_PREFIX + name: values.ravel() for name, values in statistics.items()}
    return {"shapes": json.dumps(shapes), **flat_values}


def _holds_statistics(path: Path) -> bool:
    try:
        return parquet.read_schema(path).metadata == _METADATA
    except pa.ArrowException, OSError:
        return False
