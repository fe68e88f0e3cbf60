"""How good the stored textures are, under the refined recipe and the paper's. It also writes contact sheets.

python -m benchmarks.texture_quality [PICTURE...] [--to FOLDER] [--models conv1,ps] [--size 128] [--iterations 100]
(about 4 minutes for each picture with the defaults)
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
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
from factory.execution.direct.one_stimulus import Synthesis
from factory.inputs.pictures.files import encode_png
from factory.inputs.pictures.pixels import quantize
from factory.inputs.pictures.samples import sample_path
from factory.synthesis.registry import MODELS
from harness.measures import ring_powers

Pixels = NDArray[np.float64]
SAMPLES = ("brick", "grass", "gravel", "immunohistochemistry", "hubble_deep_field", "moon", "coins", "page")
QUICK_MODELS = ("conv1", "conv2", "ps")
_RING_NAMES = ("To 1/32", "1/16", "1/8", "1/4", "3/8", "1/2", "Beyond", "Corners")
_ZOOM = 4
_LABEL_HEIGHT = 14  # pixels
_GAP = 4


class Comparison(NamedTuple):
    """One source's stimuli from one model, under both recipes."""

    source: str
    model: str
    paper: Synthesis
    refined: Synthesis

    @property
    def original(self) -> Pixels:
        return self.paper.original

    @property
    def times_lower(self) -> float:
        """The factor by which the refined recipe lowers the loss of the stored image."""
        return self.paper.scores["loss_after_matching"] / max(self.refined.scores["loss_after_matching"], 1e-30)

    @property
    def ring_ratios(self) -> NDArray[np.float64]:
        return ring_powers(self.refined.image) / ring_powers(self.paper.image)

    def both_have_the_histogram(self) -> bool:
        levels = np.sort(self.original, None)
        return all(np.array_equal(np.sort(made.image, None), levels) for made in (self.paper, self.refined))


def _compare(path: Path, model: str, parameters: dict) -> Comparison:
    if "network" in MODELS[model].parameters():
        parameters = {"network": "vgg16"} | parameters
    paper = factory.synthesize(path, model, recipe="paper", match="histogram", **parameters)
    refined = factory.synthesize(path, model, recipe="refined", match="histogram", **parameters)
    return Comparison(path.stem, model, paper, refined)


def _write_images(comparison: Comparison, folder: Path) -> None:
    images = {
        "original": comparison.original,
        f"{comparison.model}-paper": comparison.paper.image,
        f"{comparison.model}-refined": comparison.refined.image,
    }
    for name, image in images.items():
        (folder / f"{comparison.source}-{name}.png").write_bytes(encode_png(quantize(image[None])))


def _magnified_middle(image: Pixels) -> Pixels:
    rows, columns = (slice((side - side // _ZOOM) // 2, (side + side // _ZOOM) // 2) for side in image.shape)
    return image[rows, columns].repeat(_ZOOM, 0).repeat(_ZOOM, 1)


def _write_sheet(comparisons: Sequence[Comparison], path: Path) -> None:
    """A row for each source: the original and both stimuli, and then the middle of each, magnified."""
    height, width = comparisons[0].original.shape
    sheet = Image.new("L", (6 * (width + _GAP), len(comparisons) * (height + _LABEL_HEIGHT)), 255)
    for line, comparison in enumerate(comparisons):
        tiles = [
            (comparison.source, comparison.original),
            (f"{comparison.model}, paper", comparison.paper.image),
            (f"{comparison.model}, refined", comparison.refined.image),
        ]
        tiles += [(label, _magnified_middle(image)) for label, image in tiles]
        top = line * (height + _LABEL_HEIGHT)
        for column, (label, image) in enumerate(tiles):
            left = column * (width + _GAP)
            sheet.paste(Image.fromarray((255 * image).round().astype(np.uint8)), (left, top + _LABEL_HEIGHT))
            ImageDraw.Draw(sheet).text((left, top + 1), label, 0)
    sheet.save(path)


def _print_losses(comparisons: Sequence[Comparison]) -> None:
    losses = ("paper, before matching", "paper, stored", "refined, before matching", "refined, stored")
    header("Model", "Source", *losses, "Times lower", "Same histogram")
    for comparison in comparisons:
        row(
            comparison.model,
            comparison.source,
            comparison.paper.scores["loss_before_matching"],
            comparison.paper.scores["loss_after_matching"],
            comparison.refined.scores["loss_before_matching"],
            comparison.refined.scores["loss_after_matching"],
            comparison.times_lower,
            "yes" if comparison.both_have_the_histogram() else "NO",
        )


def _print_ring_ratios(comparisons: Sequence[Comparison]) -> None:
    print("\nPower of refined over paper, by cycles a pixel:")
    header("Model", "Source", *_RING_NAMES)
    for comparison in comparisons:
        row(comparison.model, comparison.source, *(f"{ratio:.2f}" for ratio in comparison.ring_ratios))


def _print_plenoptic_losses(comparisons: Sequence[Comparison]) -> None:
    header("ps by plenoptic's loss", "paper", "refined")
    for comparison in comparisons:
        loss = plenoptic_loss(torch.from_numpy(comparison.original).float())
        paper = loss(torch.from_numpy(comparison.paper.image).float())
        refined = loss(torch.from_numpy(comparison.refined.image).float())
        row(comparison.source, paper, refined)


def _print_summary(by_model: dict[str, list[Comparison]]) -> None:
    header("Model", "Sources", "Times lower, median", "Least", "Ring ratio, least", "Greatest")
    for model, comparisons in by_model.items():
        factors = [comparison.times_lower for comparison in comparisons]
        ratios = np.array([comparison.ring_ratios for comparison in comparisons])
        row(model, len(comparisons), float(np.median(factors)), min(factors), ratios.min(), ratios.max())


def report(sources: Sequence[Path], folder: Path, models: Sequence[str] = QUICK_MODELS, **parameters: object) -> None:
    """Prints the figures for seed 0, and leaves the stimuli and a sheet for each model in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    comparisons = []
    by_model = defaultdict(list)
    for model, path in product(models, sources):
        try:
            comparison = _compare(path, model, parameters)
        except SynthesisFailed as failure:
            print(f"{model} of {path.stem} failed: {failure}")
            continue
        _write_images(comparison, folder)
        comparisons.append(comparison)
        by_model[model].append(comparison)

    for model, of_model in by_model.items():
        _write_sheet(of_model, folder / f"sheet-{model}.png")
    _print_losses(comparisons)
    _print_ring_ratios(comparisons)
    if "ps" in by_model:
        _print_plenoptic_losses(by_model["ps"])
    _print_summary(by_model)


def main(
    pictures: Annotated[list[Path] | None, typer.Argument()] = None,
    to: Path = Path("out/texture_quality"),
    models: str = ",".join(QUICK_MODELS),
    size: int | None = None,
    iterations: int | None = None,
) -> None:
    parameters = {}
    if size:
        parameters["size"] = size
    if iterations:
        parameters["iterations"] = iterations
    report(pictures or [sample_path(name) for name in SAMPLES], to, models.split(","), **parameters)


if __name__ == "__main__":
    typer.run(main)
