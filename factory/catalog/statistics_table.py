"""Writes each stimulus's and original's statistics under its model, for use as regressors."""

import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import parquet

from factory.catalog.measuring import Measurer
from factory.catalog.view import open_view, users_sql
from factory.errors import BadInput, Problems
from factory.inputs.study.building import Study
from factory.inputs.study.model_files import FoundFiles, locate
from factory.store.base import in_threads
from factory.store.database import Database, Row
from factory.store.folders import Location, new_file
from factory.store.schema import RECIPE
from factory.synthesis.registry import stored_setting
from factory.synthesis.settings.base import Setting

_KIND = {b"stimulus-factory": b"statistics"}
_PREFIX = "stat_"  # as with labels, so that no group of a lab's own can be taken for another column
_COLUMNS = [
    *((name, pa.string()) for name in ("role", "id", "source", "variant", "model")),
    ("revision", pa.int32()),
    ("seed", pa.int64()),
    *((name, pa.string()) for name in ("image", "original", "shapes")),
]
_ROW_GROUP_BYTES = 2**26


class Images(NamedTuple):
    """What is to be measured."""

    rows: list[Row]
    png: Callable[[Row], bytes]  # of a row's `image`
    study: Study | None = None
    background: Callable[[Row], float | None] = lambda row: None  # around a crop, where it is not the usual gray


def of_output(target: Location, where: str | None) -> Images:
    view = open_view(target)
    rows = view.read(lambda database: chosen_rows(database, where, has_study=view.study is not None))
    return Images(rows, lambda row: view.png(row["image"], row["image_sha256"]), view.study)


def write_statistics(images: Images, to: Location, on_progress: Callable[[int, int], None]) -> int:
    """Returns the number of rows."""
    with new_file(to, _holds_statistics) as path:
        by_variant = itertools.groupby(images.rows, lambda row: [row[name] for name in RECIPE])
        variants = [_with_originals(list(some)) for _, some in by_variant]
        measurer, problems, groups = Measurer(), Problems(), dict[str, None]()
        for some in variants:  # a Parquet file needs all its columns before its first row
            with problems.collect(some[0]["variant"]):
                groups |= dict.fromkeys(next(_measured(images, measurer, some[:1]))[1])
        problems.raise_any()

        schema = pa.schema(_COLUMNS + [(_PREFIX + name, pa.list_(pa.float32())) for name in groups], _KIND)
        total, waiting, size = sum(map(len, variants)), [], 0
        with parquet.ParquetWriter(path, schema, use_dictionary=False, write_statistics=False) as writer:
            measured = itertools.chain.from_iterable(_measured(images, measurer, some) for some in variants)
            for done, (row, found) in enumerate(measured, 1):
                shapes = json.dumps({name: values.shape for name, values in found.items()})
                waiting.append(row | {"shapes": shapes} | {_PREFIX + name: one.ravel() for name, one in found.items()})
                size += sum(values.nbytes for values in found.values())
                if size > _ROW_GROUP_BYTES or done == total:
                    writer.write_table(pa.Table.from_pylist(waiting, schema))
                    waiting, size = [], 0
                on_progress(done, total)
    return total


def _holds_statistics(path: Path) -> bool:
    with suppress(pa.ArrowException, OSError):
        return parquet.read_schema(path).metadata == _KIND
    return False


def chosen_rows(database: Database, where: str | None, has_study: bool = False) -> list[Row]:
    columns = f"id, source, variant, seed, image, image_sha256, original, module_fingerprint, {', '.join(RECIPE)}"
    with users_sql(database, "--where"):
        database.execute(f"CREATE TABLE chosen AS SELECT {columns} FROM stimuli WHERE ({where or 'true'}\n)")
    indexed = "JOIN (SELECT variant, variant_index FROM study_variants) USING (variant)" if has_study else ""
    rows = database.rows(f"FROM chosen {indexed} ORDER BY variant, {', '.join(RECIPE)}, source, original, seed")
    if not rows:
        raise BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")
    return rows


def _with_originals(stimuli: list[Row]) -> list[Row]:
    rows = []
    for (_, original), some in itertools.groupby(stimuli, lambda row: (row["source"], row["original"])):
        made = [row | {"role": "stimulus"} for row in some]
        rows += [
            made[0] | {"role": "original", "image": original} | dict.fromkeys(("id", "seed", "image_sha256")),
            *made,
        ]
    return rows


def _setting_and_files(study: Study | None, row: Row) -> tuple[Setting, FoundFiles]:
    """Only a manifest can name a file of the user's. So no code is ever run because an output says so."""
    if study:
        variant = study.variants[row["variant_index"]]
        return variant.setting, variant.files
    setting = stored_setting(row["model"], row["params"])
    if setting.runs_users_code or any(file.given for file in setting.files()):
        raise BadInput("needs a file of your own, which only a manifest can name; give the manifest as the target")
    hashes = dict(zip((file.name for file in setting.files()), (row["weights_sha256"] or "").split("+"), strict=False))
    return setting, locate(setting.files(), known=hashes.__getitem__)


def _measured(images: Images, measurer: Measurer, rows: list[Row]) -> Iterator[tuple[Row, dict[str, Any]]]:
    """The rows are of one variant, and each original comes before its stimuli."""
    setting, files = _setting_and_files(images.study, rows[0])
    measure = measurer.of(setting, files, rows[0]["module_fingerprint"], images.background(rows[0]))
    pngs = in_threads(images.png, rows)
    original = b""
    for row, png in zip(rows, pngs, strict=True):
        original = png if row["role"] == "original" else original
        yield row, measure(png, original)
