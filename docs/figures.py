"""Makes the manual's pictures: python docs/figures.py [NAME...] (about 10 minutes on one core)."""

import io
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import factory
from factory.inputs.pictures.sheets import sheet_png

DOCS = Path(__file__).parent
BRICK = "sample:brick"
GRAVEL = "sample:gravel"
STAIN = "sample:immunohistochemistry"
CUP = str(DOCS.parent / "manifests/cup.png")
NETWORK = {"network": "vgg16", "size": 192, "iterations": 300}
TEXFORMS = "fs-texform", "fast-fs-texform", "neurofovea-texform"
HEIGHT = 256


@cache
def synthesize(source, model, **parameters):
    return factory.synthesize(source, model, **parameters)


def line(source, models, swept=None, values=(), **parameters):
    """The original, and then a tile for each model, or for each value of the `swept` parameter."""
    results = {}
    for model in models:
        if not swept:
            results[model] = synthesize(source, model, **parameters)
        for value in values:
            results[f"{swept}: {value}"] = synthesize(source, model, **parameters | {swept: value})
    tiles = [("original", list(results.values())[-1].original)]
    tiles += [(label, result.image) for label, result in results.items()]
    return [(label, resized(image)) for label, image in tiles]


def resized(image):
    size = round(HEIGHT * image.shape[1] / image.shape[0]), HEIGHT
    return np.asarray(Image.fromarray(np.rint(255 * image).astype(np.uint8)).resize(size, Image.LANCZOS)) / 255


def picked(manifest, **options):
    """A row for each source of one of the gallery's manifests, as `pick` leaves it."""
    with tempfile.TemporaryDirectory() as folder:
        factory.run(DOCS.parent / "manifests" / manifest, output=f"{folder}/out", workers=1)
        chosen = factory.pick(f"{folder}/out", f"{folder}/set", equate="luminance", aperture=True, gamma=1, **options)

        def tile(label, path):
            return label, resized(np.asarray(Image.open(chosen.folder / path)) / 255)

        rows = {}
        for row in sorted(chosen.rows, key=lambda row: (row["source"], row["variant"], row["seed"])):
            label = row["variant"].partition("_")[2].replace("=", ": ") or f"seed {row['seed']}"
            rows.setdefault(row["source"], [tile("original", row["original"])]).append(tile(label, row["image"]))
    return list(rows.values())


FIGURES = {
    "naturalness": lambda: picked("naturalness.yaml", mean=128, sd=22),
    "published_texforms": lambda: picked("texforms.yaml", mean=130, sd=26, size=440),
    "cnn": lambda: [line(BRICK, ["conv1", "conv2", "conv3", "conv5", "powerspec"], **NETWORK)],
    "texforms": lambda: [line(CUP, TEXFORMS)],
    "color": lambda: [
        line(STAIN, ["ps", "phase-scrambled"], color=True) + line(CUP, ["fast-fs-texform"], color=True),
    ],
    "controls": lambda: [
        line(BRICK, ["phase-scrambled"]) + line(CUP, ["diffeomorphic"], "distortion", [20, 80], color=True)
    ],
    "continua": lambda: [
        line(BRICK, ["ps"], "naturalness", [0, 0.25, 0.5, 1]),
        line(BRICK, ["ps"], "mix", [0.25, 0.5, 0.75, 1], mix_with=GRAVEL),
        line(BRICK, ["ps"], "omit", ["marginals", "autocorrelations", "magnitudes", "phase"], iterations=200),
    ],
    "larger": lambda: [line(GRAVEL, ["ps"], "output_size", ["256x768"])],
    "scenes": lambda: [line("sample:astronaut", ["fs-metamer"], "scale", [0.5, 0.9])],
    "layers": lambda: [
        line(
            "sample:chelsea", ["gram"], "grid", [1, 2, 4], layers="relu1_1+pool1+pool2", **NETWORK | {"iterations": 150}
        )
    ],
    "overview": lambda: [
        line(BRICK, ["conv5"], **NETWORK) + line(BRICK, ["ps"])[1:] + line(STAIN, ["ps"], color=True),
        line(CUP, TEXFORMS) + line(CUP, ["diffeomorphic"], color=True)[1:],
    ],
}

if __name__ == "__main__":
    for name in sys.argv[1:] or FIGURES:
        Image.open(io.BytesIO(sheet_png(FIGURES[name]()))).save(DOCS / "images" / f"{name}.jpg", quality=85)
