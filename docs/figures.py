"""Makes the manual's pictures: python docs/figures.py OUTPUT (about 10 minutes on one core)."""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage
from skimage import data

import factory

BRICK, CUP = "sample:brick", "cup.png"
SHORT = [{"model": model, "iterations": 300} for model in ("conv2", "conv3", "conv4")]
STUDIES = {
    BRICK: ["conv1", *SHORT, "conv5", {"model": "powerspec", "iterations": 600}, "ps"],
    CUP: ["fs-texform", "fast-fs-texform", "neurofovea-texform"],
}
# Each line is a list of (source, model); no model means the original.
TEXFORMS = [(CUP, model) for model in (None, *STUDIES[CUP])]
FIGURES = {
    "overview": [[(BRICK, model) for model in (None, "conv1", "conv2", "conv5", "powerspec", "ps")], TEXFORMS],
    "cnn": [[(BRICK, None), *((BRICK, f"conv{depth}") for depth in range(1, 6))]],
    "brick": [[(BRICK, None), (BRICK, "powerspec"), (BRICK, "ps")]],
    "texforms": [TEXFORMS],
}


def cup_on_white() -> Image.Image:
    """The cup and saucer of scikit-image's `coffee`, as a stock library would offer them."""
    photo = data.coffee()
    y, x = np.mgrid[: photo.shape[0], : photo.shape[1]]
    saucer, rim = np.hypot((x - 279) / 202, (y - 229) / 159) < 1, np.hypot((x - 290) / 119, (y - 113) / 96) < 1
    opacity = ndimage.gaussian_filter((saucer | rim) * 1.0, 0.7)[..., None]
    return Image.fromarray(np.rint(opacity * photo + (1 - opacity) * 255).astype(np.uint8))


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
    cup_on_white().save(folder / CUP)
    for source, models in STUDIES.items():
        manifest = {"output": ".", "images": [source], "models": models, "defaults": {"network": "vgg16"}}
        (folder / "manifest.yaml").write_text(json.dumps(manifest))
        factory.run(folder / "manifest.yaml", workers=1)
    for name, lines in FIGURES.items():
        draw(lines, folder, Path(__file__).parent / "images" / f"{name}.jpg")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
