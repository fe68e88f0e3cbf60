"""How good the stored textures are, under the refined recipe and the paper's. It also writes contact sheets.

python -m benchmarks.texture_quality [PICTURE...] [--to FOLDER] [--models conv1,ps] [--size 128] [--iterations 100]
(about 4 minutes for each picture with the defaults)
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import factory
from benchmarks.common import header, row
from benchmarks.ps import plenoptic_loss
from factory.errors import SynthesisFailed
from factory.inputs.pictures.files import WHITE, decode, encode_png, quantize
from factory.inputs.pictures.preparation import prepare
from factory.inputs.pictures.samples import sample_path
from factory.synthesis.registry import MODELS
from harness.measures import ring_powers

Pixels = NDArray[np.float64]
SAMPLES = "brick", "grass", "gravel", "immunohistochemistry", "hubble_deep_field", "moon", "coins", "page"
QUICK_MODELS = "conv1", "conv2", "ps"
RECIPES = "paper", "refined"
_RING_NAMES = "To 1/32", "1/16", "1/8", "1/4", "3/8", "1/2", "Beyond", "Corners"
_ZOOM, _LABEL, _GAP = 4, 14, 4


class Pair(NamedTuple):
    source: str
    model: str
    original: Pixels
    images: list[Pixels]  # one for each recipe
    scores: list[dict]


def _make(path: Path, model: str, folder: Path, parameters: dict) -> Pair:
    if "network" in MODELS[model].parameters():
        parameters = {"network": "vgg16"} | parameters
    original = prepare(decode(path.read_bytes()), MODELS[model].read(parameters).preparation())[0] / WHITE
    images, scores = zip(
        *(factory.synthesize(path, model, recipe=recipe, match="histogram", **parameters) for recipe in RECIPES),
        strict=True,
    )
    names = ["original", *(f"{model}-{recipe}" for recipe in RECIPES)]
    for name, image in zip(names, [original, *images], strict=True):
        (folder / f"{path.stem}-{name}.png").write_bytes(encode_png(quantize(image[None])))
    return Pair(path.stem, model, original, list(images), list(scores))


def _write_sheet(pairs: Sequence[Pair], path: Path) -> None:
    """A row for each source: the original and both stimuli, and then the middle of each, magnified."""
    height, width = pairs[0].original.shape
    sheet = Image.new("L", (6 * (width + _GAP), len(pairs) * (height + _LABEL)), 255)
    middle = tuple(slice((side - side // _ZOOM) // 2, (side + side // _ZOOM) // 2) for side in (height, width))
    for line, pair in enumerate(pairs):
        whole = [pair.original, *pair.images]
        labels = [pair.source, *(f"{pair.model}, {recipe}" for recipe in RECIPES)]
        crops = [image[middle].repeat(_ZOOM, 0).repeat(_ZOOM, 1) for image in whole]
        for column, (image, label) in enumerate(zip(whole + crops, labels * 2, strict=True)):
            left, top = column * (width + _GAP), line * (height + _LABEL)
            sheet.paste(Image.fromarray((255 * image).round().astype(np.uint8)), (left, top + _LABEL))
            ImageDraw.Draw(sheet).text((left, top + 1), label, 0)
    sheet.save(path)


def _gain(pair: Pair) -> float:
    paper, refined = (scores["loss_after_matching"] for scores in pair.scores)
    return paper / max(refined, 1e-30)


def _ring_ratios(pair: Pair) -> NDArray[np.float64]:
    paper, refined = map(ring_powers, pair.images)
    return refined / paper


def _print_tables(by_model: dict[str, list[Pair]]) -> None:
    pairs = [pair for some in by_model.values() for pair in some]
    header("Model", "Source", "paper, before matching", "paper, stored", "refined, before matching", "refined, stored",
           "Times lower", "Same histogram")  # fmt: skip
    for pair in pairs:
        losses = [scores[f"loss_{when}_matching"] for scores in pair.scores for when in ("before", "after")]
        same = all(np.array_equal(np.sort(image, None), np.sort(pair.original, None)) for image in pair.images)
        row(pair.model, pair.source, *losses, _gain(pair), "yes" if same else "NO")

    print("\nPower of refined over paper, by cycles a pixel:")
    header("Model", "Source", *_RING_NAMES)
    for pair in pairs:
        row(pair.model, pair.source, *(f"{ratio:.2f}" for ratio in _ring_ratios(pair)))

    if "ps" in by_model:
        header("ps by plenoptic's loss", *RECIPES)
        for pair in by_model["ps"]:
            measure = plenoptic_loss(torch.from_numpy(pair.original).float())
            row(pair.source, *(measure(torch.from_numpy(image).float()) for image in pair.images))

    header("Model", "Sources", "Times lower, median", "Least", "Ring ratio, least", "Greatest")
    for model, some in by_model.items():
        gains, ratios = [_gain(pair) for pair in some], np.array([_ring_ratios(pair) for pair in some])
        row(model, len(some), float(np.median(gains)), min(gains), ratios.min(), ratios.max())


def report(sources: Sequence[Path], folder: Path, models: Sequence[str] = QUICK_MODELS, **parameters: object) -> None:
    """Prints the figures for seed 0, and leaves the stimuli and a sheet for each model in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    by_model: dict[str, list[Pair]] = {}
    for model in models:
        for path in map(Path, sources):
            try:
                pair = _make(path, model, folder, parameters)
            except SynthesisFailed as failure:
                print(f"{model} of {path.stem} failed: {failure}")
            else:
                by_model.setdefault(model, []).append(pair)
    for model, pairs in by_model.items():
        _write_sheet(pairs, folder / f"sheet-{model}.png")
    _print_tables(by_model)


def main(
    pictures: Annotated[list[Path] | None, typer.Argument()] = None,
    to: Path = Path("out/texture_quality"),
    models: str = ",".join(QUICK_MODELS),
    size: int | None = None,
    iterations: int | None = None,
) -> None:
    given = {name: value for name, value in {"size": size, "iterations": iterations}.items() if value}
    report(pictures or [sample_path(name) for name in SAMPLES], to, models.split(","), **given)


if __name__ == "__main__":
    typer.run(main)
