"""The commands on large catalogs, on disk and on MinIO.

    python -m benchmarks.catalog      (about 4 minutes; needs `minio` on the PATH)

The rows are generated for 1,000 sources, with random hashes, scores and loss curves, so that they compress no better
than real ones. Only seed 0 has an image file, of 256 px.
"""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import typer

import factory
from benchmarks.common import header, row
from benchmarks.stores import command, scratch_and_minio
from factory.inputs.pictures.files import encode_png
from factory.inputs.study.building import Study, load_study
from factory.store import originals
from factory.store.records import log_files, publishing
from factory.store.schema import IMAGE_KEY_SQL, INPUTS, JOURNAL, original_key
from factory.store.sql.database import Database, Row
from factory.store.storage.base import in_threads
from harness.studies import TINY, write_manifest

SOURCES = 1000
QUERY = """SELECT source, seed, ms_ssim FROM stimuli WHERE xcorr_64 < 0.01 AND variant = 'tiny'
           ORDER BY loss_after_matching LIMIT 20"""
HEADINGS = [
    "Publish, s",
    "Run with nothing left, s",
    "Its peak, GB",
    "Query, s",
    "Status, s",
    "Pick 1,000, s",
    "Report, s",
]


def define_generated_rows(database: Database, study: Study, template: Row, png: bytes) -> None:
    """Defines `generated`, with a row like `template` for each source and seed of the study."""
    sha256 = hashlib.sha256(png).hexdigest()
    values = {name: "random()" for name, sql_type in JOURNAL.columns.items() if sql_type == "DOUBLE"}
    values |= {
        "id": "md5(s.source || n.seed)",
        "source": "s.source",
        "source_sha256": "s.source_sha256",
        "seed": "n.seed",
        "image_sha256": f"if(n.seed = 0, '{sha256}', sha256(s.source || n.seed))",
        "original": f"'{original_key(png)}'",
        "loss_after_matching": "n.seed + random()",  # so the best seed is 0, which has an image
        "loss_curve": "list_transform(range(28), lambda x: (random() + x + n.seed * 1e-9)::FLOAT)",
        "loss_curve_iterations": "range(28)::INTEGER[]",
        "finished_at": "now() + to_microseconds((random() * 1e11)::BIGINT)",
    }
    replacements = ", ".join(f"{sql} AS {name}" for name, sql in values.items())
    study.define(database)
    database.create("template", JOURNAL.columns, [template | {"finished_at": None}])
    database.execute(f"""
        CREATE VIEW generated AS SELECT * REPLACE ({IMAGE_KEY_SQL} AS image)
        FROM (SELECT t.* REPLACE ({replacements}) FROM template t, study_sources s, study_seeds n)""")


def fill(manifest: Path, output: str, template: Row, n_seeds: int) -> None:
    """Leaves the output as during a run: with one large journal file, and a few small ones beside it."""
    study = load_study(manifest, output)
    store = study.store
    publishing.open_for_writing(store)
    log_files.append(store, INPUTS, study.new_records)
    png = encode_png(np.random.default_rng(0).integers(65536, size=(1, 256, 256), dtype=np.uint16))
    with Database(store) as database:
        define_generated_rows(database, study, template, png)
        log_files.add_segment(store, JOURNAL, database.export("FROM generated"))
        image_keys = database.values("SELECT image FROM generated WHERE seed = 0")
    list(in_threads(lambda key: store.put(key, png), image_keys))
    originals.keep(store, png)
    for number in range(20):
        log_files.append(
            store, JOURNAL, [template | {"id": f"{number:032}", "seed": n_seeds + number, "source": "other"}]
        )


def measure(folder: Path, manifest: Path, output: str) -> list[float]:
    """Returns the costs of the commands, in the order of `HEADINGS`."""
    query = command("query", output, QUERY)
    status = command("status", output)
    publish = command("run", manifest)
    pick = command("pick", manifest, "--to", folder / "set", "--best", 1)
    report = command("report", manifest, "--to", folder / "report")
    idle_run = command("run", manifest)
    shutil.rmtree(folder / "set")
    return [
        publish.seconds,
        idle_run.seconds,
        idle_run.peak_gigabytes,
        query.seconds,
        status.seconds,
        pick.seconds,
        report.seconds,
    ]


def main(sizes: str = "100000,1000000") -> None:
    with scratch_and_minio() as (folder, _, bucket):
        factory.run(write_manifest(folder, 1, seeds=1, output="template"))
        (template,) = factory.read_catalog(folder / "template").to_pylist()
        header("Rows", "Store", *HEADINGS)
        for n_rows in map(int, sizes.split(",")):
            n_seeds = n_rows // SOURCES
            for store_name, output in ("disk", str(folder / f"out{n_rows}")), ("MinIO", f"{bucket}/{n_rows}"):
                manifest = write_manifest(folder, SOURCES, models=[TINY], seeds=n_seeds, output=output)
                fill(manifest, output, template, n_seeds)
                costs = measure(folder, manifest, output)
                row(f"{n_rows:,}", store_name, *costs)


if __name__ == "__main__":
    typer.run(main)
