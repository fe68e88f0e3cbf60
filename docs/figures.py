"""Makes the manual's pictures: python docs/figures.py OUTPUT (about 20 minutes on one core)."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import factory

SHORT = {"iterations": 100}
STUDIES = {
    "sample:brick": ["powerspec", "ps"],
    "sample:coffee": ["fs-texform", "fast-fs-texform", "neurofovea-texform"],
    "sample:gravel": ["conv1", *({"model": f"conv{depth}"} | SHORT for depth in (2, 3, 4)), "conv5", "ps"],
}
# Each line is a list of (source, model); no model means the original.
GRAVEL, BRICK, COFFEE = "sample:gravel", "sample:brick", "sample:coffee"
TEXFORMS = [(COFFEE, None), (COFFEE, "fs-texform"), (COFFEE, "fast-fs-texform"), (COFFEE, "neurofovea-texform")]
FIGURES = {
    "overview": [
        [(GRAVEL, None), (GRAVEL, "conv1"), (GRAVEL, "conv5"), (GRAVEL, "ps"), (BRICK, None), (BRICK, "powerspec")],
        TEXFORMS,
    ],
    "cnn": [[(GRAVEL, None), *((GRAVEL, f"conv{depth}") for depth in range(1, 6))]],
    "brick": [[(BRICK, None), (BRICK, "powerspec"), (BRICK, "ps")]],
    "texforms": [TEXFORMS],
}


def draw(lines: list[list[tuple[str, str | None]]], output: Path, path: Path) -> None:
    rows = factory.query(output, "FROM stimuli ORDER BY model DESC").to_pylist()
    width, heights = 2.6 * max(map(len, lines)), [1 / len(line) + 0.02 for line in lines]
    figure = Figure((width, width * sum(heights)), layout="constrained")
    for part, line in zip(
        figure.subfigures(len(lines), squeeze=False, height_ratios=heights)[:, 0], lines, strict=True
    ):
        for axes, (source, model) in zip(part.subplots(1, len(line)), line, strict=True):
            row = next(row for row in rows if row["source"] == source and model in (None, row["model"]))
            axes.imshow(Image.open(output / row["image" if model else "original"]), "gray", vmin=0, vmax=65535)
            axes.set_title(model or "original")
            axes.set_axis_off()
    figure.savefig(path, dpi=100, pil_kwargs={"quality": 90})


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for source, models in STUDIES.items():
        manifest = {"output": ".", "images": [source], "models": models, "defaults": {"network": "vgg16"}}
        (folder / "manifest.yaml").write_text(json.dumps(manifest))
        factory.run(folder / "manifest.yaml")
    for name, lines in FIGURES.items():
        draw(lines, folder, Path(__file__).parent / "images" / f"{name}.jpg")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
