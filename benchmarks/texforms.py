"""Cost and recognizability of the three texform kinds on your own objects, and Deza's equation 1.

python -m benchmarks.texforms OUTPUT object1.png object2.png ...      (about a minute for each object)
"""

import json
from pathlib import Path

import typer

import factory
from benchmarks.common import header, peak_gigabytes, row

MODELS = [
    "fs-texform",
    {"model": "fast-fs-texform", "size": [256, 640]},
    {"model": "neurofovea-texform", "alpha": [0, 0.6, 0.7, 0.8, 0.9, 1]},
]


def main(output: Path, objects: list[Path]) -> None:
    output.mkdir(parents=True, exist_ok=True)
    manifest = output / "manifest.yaml"
    images = [str(path.absolute()) for path in objects]
    manifest.write_text(json.dumps({"output": "out", "images": images, "models": MODELS, "seeds": 1}))
    factory.run(manifest, workers=1)
    print(f"Peak memory: {peak_gigabytes():.2f} GB")
    factory.screen(manifest)

    header("Variant", "Seconds", "MS-SSIM", "Still the top class", "In the top 5", "Median rank")
    summary = """SELECT variant, avg(total_seconds), avg(ms_ssim), count_if(classifier_rank = 1) || ' of ' || count(*),
                 count_if(classifier_rank <= 5), median(classifier_rank) FROM stimuli GROUP BY ALL ORDER BY ALL"""
    for found in factory.query(manifest, summary).to_pylist():
        row(*found.values())
    header("Against fast-fs-texform", "Mean", "SD")
    for pair in factory.compare(manifest, "fast-fs-texform", "neurofovea-texform").pairs:
        row(pair["variant_b"], pair["mean"], pair["sd"])


if __name__ == "__main__":
    typer.run(main)
