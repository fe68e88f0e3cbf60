"""How right the stored stimuli are, at the defaults: every figure for textures and objects, and sheets to look at.

    python -m benchmarks.quality FOLDER [--textures DIR]... [--objects DIR]...

It takes about 4 minutes for each texture and 15 s for each object. Without `--textures` it uses eight samples.
"""

from pathlib import Path

import typer

from benchmarks import texforms, texture_quality
from factory.inputs.manifest.paths import is_picture_name
from factory.inputs.pictures.samples import sample_path


def pictures_in(folders: list[Path]) -> list[Path]:
    """The pictures in these folders, without the published texforms that lie beside their sources."""
    paths = []
    for folder in folders:
        paths += sorted(folder.iterdir())
    return [path for path in paths if is_picture_name(path.name) and not path.stem.endswith("_texform")]


def main(folder: Path, textures: list[Path] | None = None, objects: list[Path] | None = None) -> None:
    texture_paths = pictures_in(textures) if textures else []
    if not texture_paths:
        texture_paths = [sample_path(name) for name in texture_quality.SAMPLES]
    texture_quality.report(texture_paths, folder / "textures")
    if objects:
        texforms.report(pictures_in(objects), folder / "objects")


if __name__ == "__main__":
    typer.run(main)
