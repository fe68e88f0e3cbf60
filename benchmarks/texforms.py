"""Cut-outs and the three texform kinds on your own objects, with one seed: tables, and contact sheets to look at.

python -m benchmarks.texforms FOLDER a.png b.png ... [--alphas 0 --alphas 0.8]    (15 CPU seconds for each object)

A published texform is measured too if it lies beside its source, as a_texform.jpg.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import typer
from PIL import Image, ImageDraw
from safetensors.torch import load_file

import factory
from benchmarks.common import header, row
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.preparation import doubt, resize
from factory.inputs.study.model_files import download
from factory.machine import keep_freed_memory
from factory.synthesis.networks.observer import CLASSIFIER, EMBEDDER, Observer, likeness
from factory.synthesis.settings.parameters import Size
from harness.measures import BAND_EDGES, Gray, band_shares, coarse_form, psnr, unrest

FS = "fs-texform"
FAST_FS = "fast-fs-texform"
NEUROFOVEA = "neurofovea-texform"
PUBLISHED = "published"

_OBJECTS_PER_SHEET = 6
_TEXFORM_TILE = 256  # pixels
_CUT_OUT_TILE = 640
_GAP = 2


class Texform(NamedTuple):
    image: Gray
    original: Gray
    ms_ssim: float = np.nan
    seconds: float = np.nan


class Tile(NamedTuple):
    label: str
    image: Gray


Results = dict[str, dict[Path, Texform]]  # by the kind of texform, and then by its source


def report(sources: Sequence[Path], folder: Path, alphas: Sequence[float] = ()) -> Results:
    """Prints the tables, and writes the sheets into `folder`. NeuroFovea is also run at each of the `alphas`."""
    keep_freed_memory()
    results: Results = defaultdict(dict)
    for source in sources:
        for model in FS, FAST_FS, NEUROFOVEA:
            results[model][source] = _synthesize(source, model)
        for alpha in alphas:
            results[f"alpha {alpha:g}"][source] = _synthesize(source, NEUROFOVEA, alpha=alpha)
        published_path = source.with_name(f"{source.stem}_texform.jpg")
        if published_path.exists():
            original = results[FS][source].original
            image = resize(decode(published_path.read_bytes()).gray(), Size(*original.shape))
            results[PUBLISHED][source] = Texform(image, original)

    _print_doubtful_cut_outs(sources)
    _print_quality(results)
    _print_similarity(results)
    if PUBLISHED in results:
        _print_bands(results)
    _write_sheets(results, folder)
    return results


def _synthesize(source: Path, model: str, **parameters: float) -> Texform:
    began = time.process_time()
    made = factory.synthesize(source, model, device="cpu", **parameters)
    seconds = time.process_time() - began
    return Texform(made.image.astype(np.float32), made.original.astype(np.float32), made.scores["ms_ssim"], seconds)


def _print_doubtful_cut_outs(sources: Sequence[Path]) -> None:
    reasons = {source.name: doubt(decode(source.read_bytes())) for source in sources}
    doubtful = {name: reason for name, reason in reasons.items() if reason}
    header(f"Doubtful cut-outs, {len(doubtful)} of {len(reasons)}", "Why")
    for name, reason in doubtful.items():
        row(name, reason)


def _print_quality(results: Results) -> None:
    """A row for each kind of texform and each folder of sources."""
    way_out = "run this where huggingface.co answers"
    classifier = load_file(download(CLASSIFIER, way_out))
    embedder = load_file(download(EMBEDDER, way_out))
    observer = Observer(classifier, embedder, torch.device("cpu"))

    rows = []
    for kind, by_source in results.items():
        by_folder = defaultdict(list)
        for source, texform in by_source.items():
            by_folder[source.parent].append(texform)
        for folder, texforms in by_folder.items():
            rows.append({"Kind": kind, "Folder": folder.name} | _quality_of(texforms, observer))
    header(*rows[0])
    for cells in rows:
        row(*cells.values())


def _quality_of(texforms: Sequence[Texform], observer: Observer) -> dict[str, float]:
    def embedding(image: Gray) -> torch.Tensor:
        return observer.embedding(torch.from_numpy(image)[None])

    likenesses = [likeness(embedding(texform.image), embedding(texform.original)) for texform in texforms]
    forms = [coarse_form(texform.image, texform.original) for texform in texforms]
    background_rms, background_peak = np.transpose([unrest(texform.image, texform.original) for texform in texforms])
    return {
        "Objects": len(texforms),
        "Likeness, mean": np.mean(likenesses),
        "Median": np.median(likenesses),
        "90th percentile": np.percentile(likenesses, 90),
        "Coarse form, mean": np.mean(forms),
        "Least": min(forms),
        "Background RMS, mean": np.nanmean(background_rms),
        "Background peak, mean": np.nanmean(background_peak),
        "Most": np.nanmax(background_peak),
        "CPU seconds, median": np.median([texform.seconds for texform in texforms]),
    }


def _print_similarity(results: Results) -> None:
    """Equation 1 of Deza et al. (2019) is the squared difference of MS-SSIM from that of the Fast-FS texform."""
    header("Kind", "MS-SSIM", f"Equation 1 against {FAST_FS}", "SD", "PSNR, median", "Least")
    for kind, by_source in results.items():
        if kind in (FS, PUBLISHED):  # their originals differ from those of Fast-FS
            continue
        similarities = np.array([texform.ms_ssim for texform in by_source.values()])
        fast_fs_similarities = np.array([results[FAST_FS][source].ms_ssim for source in by_source])
        squares = (similarities - fast_fs_similarities) ** 2
        psnrs = [psnr(texform.image, texform.original) for texform in by_source.values()]
        row(kind, similarities.mean(), squares.mean(), squares.std(ddof=1), np.median(psnrs), min(psnrs))


def _print_bands(results: Results) -> None:
    header("Share of energy, by cycles an image", *(f"{low} to {high}" for low, high in pairwise(BAND_EDGES)))
    for kind in PUBLISHED, FS:
        shares = [band_shares(results[kind][source].image) for source in results[PUBLISHED]]
        row(kind, *np.mean(shares, 0).tolist())


def _write_sheets(results: Results, folder: Path) -> None:
    """For every six objects, one sheet of their cut-outs and one with a row of texforms for each."""
    folder.mkdir(parents=True, exist_ok=True)
    for page, sources in enumerate(batched(results[FS], _OBJECTS_PER_SHEET, strict=False), 1):
        cut_outs = []
        rows = []
        for source in sources:
            cut_out = Tile(source.stem, results[FAST_FS][source].original)
            texforms = [Tile(kind, made[source].image) for kind, made in results.items() if source in made]
            cut_outs.append(cut_out)
            rows.append([cut_out, *texforms])
        _sheet([cut_outs[:3], cut_outs[3:]], _CUT_OUT_TILE).save(folder / f"cutouts-{page}.png")
        _sheet(rows, _TEXFORM_TILE).save(folder / f"texforms-{page}.png")


def _sheet(rows: list[list[Tile]], side: int) -> Image.Image:
    pitch = side + _GAP
    columns = max(len(tiles) for tiles in rows)
    sheet = Image.new("L", (columns * pitch, len(rows) * pitch))
    for y, tiles in enumerate(rows):
        for x, tile in enumerate(tiles):
            pixels = np.rint(255 * tile.image.clip(0, 1)).astype(np.uint8)
            picture = Image.fromarray(pixels).resize((side, side))
            ImageDraw.Draw(picture).text((3, 2), tile.label, 255)
            sheet.paste(picture, (x * pitch, y * pitch))
    return sheet


def main(folder: Path, sources: list[Path], alphas: list[float] | None = None) -> None:
    report(sources, folder, alphas or ())


if __name__ == "__main__":
    typer.run(main)
