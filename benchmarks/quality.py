"""How right the stored stimuli are, at the defaults: every figure for textures and objects, and sheets to look at.

    python -m benchmarks.quality FOLDER [--textures DIR]... [--objects DIR]...

It takes about 4 minutes for each texture and 15 s for each object. Without `--textures` it uses eight samples.
"""

from pathlib import Path

import typer

from benchmarks import texforms, texture_quality
from factory.inputs.manifest.reading import is_picture_name
from factory.inputs.pictures.samples import sample_path


def pictures(folders: list[Path] | None) -> list[Path]:
    found = (path for folder in folders or () for path in sorted(folder.iterdir()))
    return [path for path in found if is_picture_name(path.name) and not path.stem.endswith("_texform")]


def main(folder: Path, textures: list[Path] | None = None, objects: list[Path] | None = None) -> None:
    texture_quality.report(pictures(textures) or list(map(sample_path, texture_quality.SAMPLES)), folder / "textures")
    if objects:
        texforms.report(pictures(objects), folder / "objects")


if __name__ == "__main__":
    typer.run(main)
