"""The commands on large catalogs, on disk and on MinIO.

    python -m benchmarks.catalog      (about 4 minutes; needs `minio` on the PATH)

The rows are generated for 1,000 sources, with random hashes, scores and loss curves, so that they compress no better
than real ones. Only seed 0 has an image file, of 256 px.
"""

import hashlib
import shutil

import numpy as np
import typer

import factory
from benchmarks.common import header, row
from benchmarks.stores import command, scratch_and_minio
from factory.inputs.pictures.files import encode_png
from factory.inputs.study.building import load_study
from factory.store import catalog, files, originals
from factory.store.base import in_threads
from factory.store.database import Database
from factory.store.schema import INPUTS, JOURNAL, image_key, original_key
from harness.studies import TINY, write_manifest

SOURCES = 1000
QUERY = """SELECT source, seed, ms_ssim FROM stimuli WHERE xcorr_64 < 0.01 AND variant = 'tiny'
           ORDER BY loss_after_matching LIMIT 20"""


def fill(manifest, output: str, template: dict, seeds: int) -> None:
    study = load_study(manifest, output)
    catalog.open_for_writing(study.store)
    files.append(study.store, INPUTS, study.new_records)
    png = encode_png(np.random.default_rng(0).integers(65536, size=(1, 256, 256), dtype=np.uint16))
    sha256 = hashlib.sha256(png).hexdigest()
    computed = {name: "random()" for name, kind in JOURNAL.columns.items() if kind == "DOUBLE"} | {
        "id": "md5(s.source || n.seed)",
        "source": "s.source",
        "source_sha256": "s.source_sha256",
        "seed": "n.seed",
        "image_sha256": f"if(n.seed = 0, '{sha256}', sha256(s.source || n.seed))",
        "original": f"'{original_key(png)}'",
        "loss_after_matching": "n.seed + random()",
        "loss_curve": "list_transform(range(28), lambda x: (random() + x + n.seed * 1e-9)::FLOAT)",
        "loss_curve_iterations": "range(28)::INTEGER[]",
        "finished_at": "now() + to_microseconds((random() * 1e11)::BIGINT)",
    }
    with Database(study.store) as database:
        study.define(database)
        database.create("template", JOURNAL.columns, [template | {"finished_at": None}])
        replaced = ", ".join(f"{sql} AS {name}" for name, sql in computed.items())
        database.execute(f"""CREATE VIEW generated AS
            SELECT * REPLACE ('images/' || id[:2] || '/' || id || '-' || image_sha256[:12] || '.png' AS image)
            FROM (SELECT t.* REPLACE ({replaced}) FROM template t, study_sources s, study_seeds n)""")
        files.add_segment(study.store, JOURNAL, database.export("FROM generated"))
        real = [image_key(found["id"], sha256) for found in database.rows("SELECT id FROM generated WHERE seed = 0")]
    list(in_threads(lambda key: study.store.put(key, png), real))
    originals.keep(study.store, png)
    # As during a run: a few small files beside the large one.
    for number in range(20):
        files.append(
            study.store, JOURNAL, [template | {"id": f"{number:032}", "seed": seeds + number, "source": "other"}]
        )


def main(sizes: str = "100000,1000000") -> None:
    with scratch_and_minio() as (folder, _, bucket):
        factory.run(write_manifest(folder, 1, seeds=1, output="template"))
        (template,) = factory.read_catalog(folder / "template").to_pylist()
        header(
            "Rows",
            "Store",
            "Publish, s",
            "Run with nothing left, s",
            "Its peak, GB",
            "Query, s",
            "Status, s",
            "Pick 1,000, s",
            "Report, s",
        )
        for count in map(int, sizes.split(",")):
            for name, output in ("disk", str(folder / f"out{count}")), ("MinIO", f"{bucket}/{count}"):
                manifest = write_manifest(folder, SOURCES, models=[TINY], seeds=count // SOURCES, output=output)
                fill(manifest, output, template, count // SOURCES)
                query, status = command("query", output, QUERY)[0], command("status", output)[0]
                publish = command("run", manifest)[0]
                pick = command("pick", manifest, "--to", folder / "set", "--best", 1)[0]
                report = command("report", manifest, "--to", folder / "report")[0]
                row(f"{count:,}", name, publish, *command("run", manifest), query, status, pick, report)
                shutil.rmtree(folder / "set")


if __name__ == "__main__":
    typer.run(main)
