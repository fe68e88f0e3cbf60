"""Cut-outs and the three texform kinds on your own objects, with one seed: tables, and contact sheets to look at.

python -m benchmarks.texforms FOLDER a.png b.png ... [--alphas 0 --alphas 0.8]    (15 CPU seconds for each object)

A published texform is measured too if it lies beside its source, as a_texform.jpg.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer
from PIL import Image, ImageDraw
from safetensors.torch import load_file

import factory
from benchmarks.common import header, row
from factory.inputs.pictures.files import as_floats, decode
from factory.inputs.pictures.preparation import doubt, prepare, resize
from factory.inputs.study.model_files import download
from factory.machine import keep_freed_memory
from factory.synthesis.networks.observer import CLASSIFIER, EMBEDDER, Observer, likeness
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.parameters import Size
from harness.measures import BAND_EDGES, Gray, band_shares, coarse_form, psnr, unrest

FS, FAST, NEURO, PUBLISHED = "fs-texform", "fast-fs-texform", "neurofovea-texform", "published"
_TILE, _ROWS = 256, 6


class Made(NamedTuple):
    image: Gray
    original: Gray
    ms_ssim: float = np.nan
    seconds: float = np.nan


Results = dict[str, dict[Path, Made]]  # by kind, and source


def report(sources: Sequence[Path], folder: Path, alphas: Sequence[float] = ()) -> Results:
    """`alphas` are further ones for NeuroFovea, beside its default."""
    keep_freed_memory()
    results: Results = defaultdict(dict)
    for source in sources:
        for model in FS, FAST, NEURO:
            results[model][source] = _make(source, model)
        for alpha in alphas:
            results[f"alpha {alpha:g}"][source] = _make(source, NEURO, alpha=alpha)
        if (path := source.with_name(f"{source.stem}_texform.jpg")).exists():
            original = results[FS][source].original
            results[PUBLISHED][source] = Made(resize(decode(path.read_bytes()).gray(), Size(*original.shape)), original)
    for table in _doubts, _quality, _equation_1, _bands:
        table(results)
    _sheets(results, folder)
    return results


def _make(source: Path, model: str, **parameters: float) -> Made:
    began = time.process_time()
    image, scores = factory.synthesize(source, model, device="cpu", **parameters)
    seconds, setting = time.process_time() - began, MODELS[model].read(parameters)
    frame = as_floats(prepare(decode(source.read_bytes()), setting.preparation()))[0]
    return Made(image.astype(np.float32), frame[setting.crop(Size(*frame.shape))], scores["ms_ssim"], seconds)


def _doubts(results: Results) -> None:
    doubts = {source.name: doubt(decode(source.read_bytes())) for source in results[FS]}
    header(f"Doubtful cut-outs, {sum(map(bool, doubts.values()))} of {len(doubts)}", "Why")
    for name, reason in doubts.items():
        if reason:
            row(name, reason)


def _quality(results: Results) -> None:
    states = (load_file(download(name, "run this where huggingface.co answers")) for name in (CLASSIFIER, EMBEDDER))
    observer = Observer(*states, torch.device("cpu"))
    header(
        *("Kind", "Folder", "Objects", "Likeness, mean", "Median", "90th percentile", "Coarse form, mean", "Least"),
        *("Background RMS, mean", "Background peak, mean", "Most", "CPU seconds, median"),
    )
    for kind, made in results.items():
        for folder in dict.fromkeys(source.parent for source in made):
            some = [one for source, one in made.items() if source.parent == folder]
            pairs = [(one.image, one.original) for one in some]
            like = [likeness(*(observer.embedding(torch.from_numpy(image)[None]) for image in pair)) for pair in pairs]
            form, (rms, peak) = [coarse_form(*pair) for pair in pairs], np.transpose([unrest(*pair) for pair in pairs])
            row(
                *(
                    kind,
                    folder.name,
                    len(some),
                    np.mean(like),
                    *np.percentile(like, [50, 90]),
                    np.mean(form),
                    min(form),
                ),
                *(np.nanmean(rms), np.nanmean(peak), np.nanmax(peak), np.median([one.seconds for one in some])),
            )


def _equation_1(results: Results) -> None:
    header("Kind", "MS-SSIM", f"Equation 1 against {FAST}", "SD", "PSNR, median", "Least")
    for kind, made in results.items():
        if kind not in (FS, PUBLISHED):  # their originals differ from Fast-FS's
            squares = [(one.ms_ssim - results[FAST][source].ms_ssim) ** 2 for source, one in made.items()]
            ratios = [psnr(one.image, one.original) for one in made.values()]
            ms_ssim = np.mean([one.ms_ssim for one in made.values()])
            row(kind, ms_ssim, np.mean(squares), np.std(squares, ddof=1), np.median(ratios), min(ratios))


def _bands(results: Results) -> None:
    if PUBLISHED in results:
        header("Share of energy, by cycles an image", *(f"{low} to {high}" for low, high in pairwise(BAND_EDGES)))
        for kind in PUBLISHED, FS:
            shares = [band_shares(results[kind][source].image) for source in results[PUBLISHED]]
            row(kind, *map(float, np.mean(shares, 0)))


def _sheets(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sources = list(results[FS])
    for page, first in enumerate(range(0, len(sources), _ROWS), 1):
        some = sources[first : first + _ROWS]
        cutouts = [(source.stem, results[FAST][source].original) for source in some]
        _sheet([cutouts[:3], cutouts[3:]], 640).save(folder / f"cutouts-{page}.png")
        rows = [
            [cutout, *((kind, made[source].image) for kind, made in results.items() if source in made)]
            for source, cutout in zip(some, cutouts, strict=True)
        ]
        _sheet(rows, _TILE).save(folder / f"texforms-{page}.png")


def _sheet(rows: list[list[tuple[str, Gray]]], side: int) -> Image.Image:
    sheet = Image.new("L", (max(map(len, rows)) * (side + 2), len(rows) * (side + 2)))
    for y, tiles in enumerate(rows):
        for x, (label, image) in enumerate(tiles):
            tile = Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8)).resize((side, side))
            ImageDraw.Draw(tile).text((3, 2), label, 255)
            sheet.paste(tile, (x * (side + 2), y * (side + 2)))
    return sheet


def main(folder: Path, sources: list[Path], alphas: list[float] | None = None) -> None:
    report(sources, folder, alphas or ())


if __name__ == "__main__":
    typer.run(main)
