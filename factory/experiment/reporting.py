"""A static page: a contact sheet, plots, and what deserves a second look."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from factory.errors import BadInput, Damaged
from factory.experiment import plots
from factory.experiment.catalog_view import open_view, shown_variant, users_sql
from factory.inputs.images import decode_png, encode_png
from factory.store.base import in_threads
from factory.store.database import Database, Row, literal
from factory.store.folders import Location, new_folder, write_file
from factory.synthesis.registry import MODELS

SHEET_STIMULI, SHEET_SOURCES, SHEET_VARIANTS = 1000, 100, 24
_EXAMPLES = 20  # of each concern
_PLOTTED = 400  # stimuli of each variant
_TEXTURES = ", ".join(literal(name) for name, model in MODELS.items() if model.kind == "texture")
CONCERNS = {
    "Likely copies": (
        "MS-SSIM is above 0.9; or, for a texture, 64 px crops correlate with the original above 0.75, and 0.15 above "
        "its own baseline.",
        f"ms_ssim > 0.9 OR (model IN ({_TEXTURES}) AND xcorr_64 > greatest(0.75, self_xcorr_64 + 0.15))",
    ),
    "Stalled": (
        "The loss stopped falling before the last iteration; or, with the refined recipe, before the last third.",
        """stop_reason = 'stalled' AND ((params ->> 'recipe') IS DISTINCT FROM 'refined'
                                        OR 3 * iterations < 2 * (params ->> 'iterations')::INTEGER)""",
    ),
    "Clipped": ("Over 5 % of the pixels ended at a bound.", "clipped_fraction > 0.05"),
}


@dataclass
class _Contents:
    counts: Row
    sheet: list[Row]
    concerns: list[Row]
    doubts: list[Row]  # one stimulus of each source whose cut-out is doubtful
    failures: list[Row]
    plotted: list[Row]


def report(target: Location, to: Location, where: str | None = None) -> Path:
    """Returns the path of index.html. An earlier report in the same folder is replaced."""
    view = open_view(target)
    with new_folder(to, "report", replace=True) as folder:
        contents = view.read(lambda database: _gather(database, where))
        examples = contents.doubts + [row for concern in contents.concerns for row in concern["rows"]]
        rows = {row["id"]: row for row in contents.sheet + examples}
        hashes = {row["original"]: None for row in rows.values()} | {
            r["image"]: r["image_sha256"] for r in rows.values()
        }

        def copy(key: str) -> str | None:
            try:
                write_file(folder / "pictures" / Path(key).name, encode_png(decode_png(view.png(key, hashes[key])), 8))
            except Damaged as error:
                return str(error)
            return None

        damaged = list(filter(None, in_threads(copy, hashes)))
        page = Environment(loader=PackageLoader("factory.experiment"), autoescape=True).get_template("report.html")
        text = page.render(
            location=view.store.location,
            where=where,
            contents=contents,
            damaged=damaged,
            plots=plots.draw_all(contents.plotted, folder / "plots"),
            plotted_each=_PLOTTED,
            data={
                "rows": {key: _for_page(row) for key, row in rows.items()},
                "sheet": [r["id"] for r in contents.sheet],
            },
        )
        (folder / "index.html").write_text(text, encoding="utf-8")
    return Path(to) / "index.html"


def _for_page(row: Row) -> dict[str, Any]:
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in row.items()
    }
    return finite | {"params": ", ".join(f"{key}: {value}" for key, value in json.loads(row["params"]).items())}


def _gather(database: Database, where: str | None) -> _Contents:
    flags = ", ".join(f"({condition}) AS concern{index}" for index, (_, condition) in enumerate(CONCERNS.values()))
    name = shown_variant(database)
    with users_sql(database, "--where"):
        database.execute(f"""CREATE TABLE listed AS SELECT id, source, source_sha256, {name} AS variant, seed,
                             cutout_doubt, {flags}
                             FROM stimuli WHERE ({where or "true"}\n)""")
    (counts,) = (
        database.rows("""SELECT count(*) stimuli, count(DISTINCT source) sources, count(DISTINCT variant) variants,
                                 count(DISTINCT source) FILTER (cutout_doubt IS NOT NULL) doubts,
                                 (SELECT count(*) FROM failures) failures FROM listed""")
    )
    if not counts["stimuli"] and (where or not counts["failures"]):
        raise BadInput(f"--where {where!r} keeps no stimuli" if where else "there are no stimuli yet")
    sources = min(SHEET_SOURCES, SHEET_STIMULI // max(1, min(SHEET_VARIANTS, counts["variants"])))
    examples = " UNION ALL ".join(
        f"(SELECT id, 'concern{index}' FROM listed WHERE concern{index} ORDER BY id LIMIT {_EXAMPLES})"
        for index in range(len(CONCERNS))
    )
    # Every cell gets its first seed before any gets a second. Ids are hashes, so the lowest are a fair sample.
    database.execute(f"""
        CREATE TABLE wanted AS (
            SELECT id, 'sheet' AS use FROM listed
            WHERE source IN (SELECT DISTINCT source FROM listed ORDER BY source LIMIT {sources})
              AND variant IN (SELECT DISTINCT variant FROM listed ORDER BY variant LIMIT {SHEET_VARIANTS})
            ORDER BY row_number() OVER (PARTITION BY source, variant ORDER BY seed), source, variant
            LIMIT {SHEET_STIMULI}
        ) UNION ALL {examples} UNION ALL (
            SELECT min(id), 'doubt' FROM listed WHERE cutout_doubt IS NOT NULL
            GROUP BY source ORDER BY source LIMIT {SHEET_SOURCES}
        ) UNION ALL (
            SELECT id, 'plot' FROM listed
            WHERE variant IN (SELECT DISTINCT variant FROM listed ORDER BY variant LIMIT {SHEET_VARIANTS})
            QUALIFY row_number() OVER (PARTITION BY variant ORDER BY id) <= {_PLOTTED})""")
    finished = "strftime(finished_at, '%Y-%m-%d %H:%M:%S UTC')"
    rows = database.rows(f"""SELECT * REPLACE ({finished} AS finished_at, {name} AS variant)
                             FROM stimuli JOIN wanted USING (id) ORDER BY source, variant, seed""")
    by_use: dict[str, list[Row]] = {}
    for row in rows:
        by_use.setdefault(row.pop("use"), []).append(row)
    concerns = [
        {"title": title, "rule": rule, "rows": by_use.get(f"concern{index}", [])}
        | {"count": database.value(f"SELECT count(*) FROM listed WHERE concern{index}")}
        for index, (title, (rule, _)) in enumerate(CONCERNS.items())
    ]
    failures = database.rows(f"""SELECT source, variant, error, count(*) AS seeds FROM failures
                                 GROUP BY ALL ORDER BY ALL LIMIT {_EXAMPLES}""")
    return _Contents(
        counts, by_use.get("sheet", []), concerns, by_use.get("doubt", []), failures, by_use.get("plot", [])
    )
