"""A default `ps`, as it is stored, beside plenoptic's documented recipe: CPU seconds on one core.

python -m benchmarks.ps [PICTURE...] [--cpp PROGRAM] [--precision float64]      (about 80 s for each picture)

PROGRAM is `portilla_simoncelli` of Briand and Vacher (github.com/tbriand/portilla-simoncelli-ipol), built elsewhere.
"""

import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import plenoptic
import torch
import typer
from PIL import Image

import factory
from benchmarks.common import header, one_core, row
from factory.inputs.manifest.image_list import read_file
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.pixels import WHITE
from factory.inputs.pictures.preparation import prepare
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli

PICTURES = "sample:grass", "sample:immunohistochemistry", "sample:brick"
SETTING = PortillaSimoncelli()


def _original(picture: str) -> torch.Tensor:
    return torch.from_numpy(prepare(decode(read_file(picture, Path.cwd())), SETTING.preparation())[0] / WHITE)


def _peer(source: torch.Tensor):
    model = plenoptic.models.PortillaSimoncelli(source.shape[-2:], spatial_corr_width=SETTING.neighborhood)
    return model.to(source.dtype), plenoptic.loss.portilla_simoncelli_loss_factory(model, source)


def plenoptic_loss(source: torch.Tensor):
    """Gives plenoptic's loss of a (height, width) image against `source`."""
    peer, loss = _peer(source[None, None])
    wanted = peer(source[None, None])
    return lambda image: loss(peer(image[None, None]), wanted).item()


def by_plenoptic(picture: str, precision: str) -> tuple[float, np.ndarray]:
    source = _original(picture).to(getattr(torch, precision))[None, None]
    plenoptic.set_seed(0)
    model, loss = _peer(source)
    began = time.process_time()
    metamer = plenoptic.Metamer(source, model, loss_function=loss)
    options = {"max_iter": 10, "max_eval": 10, "history_size": 100, "line_search_fn": "strong_wolfe", "lr": 1}
    metamer.setup(optimizer=torch.optim.LBFGS, optimizer_kwargs=options)
    metamer.synthesize(100)
    return time.process_time() - began, metamer.metamer.detach()[0, 0].numpy()


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def by_cpp(picture: str, program: Path) -> tuple[float, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.png")
        result = Path(folder, "result.png")
        Image.fromarray((255 * _original(picture)).round().byte().numpy()).save(source)
        began = _seconds_of_children()
        subprocess.run([program.absolute(), source, result, "-N", str(SETTING.neighborhood)], check=True)
        return _seconds_of_children() - began, np.asarray(Image.open(result)) / 255


def by_factory(picture: str, seed: int) -> tuple[float, np.ndarray]:
    """With reading, preparing, analyzing and scoring."""
    began = time.process_time()
    image = factory.synthesize(picture, "ps", seed, device="cpu").image
    return time.process_time() - began, image


def main(
    pictures: Annotated[list[str] | None, typer.Argument()] = None,
    cpp: Path | None = None,
    precision: str = "float32",
    seeds: int = 3,
) -> None:
    """Ours is the mean over `seeds`. All losses are by plenoptic's measure."""
    others = ("C++, s", "Its loss", "Ratio") if cpp else ()
    header("Source", "Ours, s", "Stored loss", "plenoptic, s", "Its loss", "Ratio", "Our loss over its", *others)
    with one_core() as peer, one_core() as own:
        own.submit(by_factory, "sample:gravel", 0).result()  # loads the kernels, and builds the model
        for picture in pictures or PICTURES:
            measure = plenoptic_loss(_original(picture).float())

            def judged(pool, *call, measure=measure) -> tuple[float, float]:
                seconds, image = pool.submit(*call).result()
                return seconds, measure(torch.from_numpy(image).float())

            seconds, loss = np.mean([judged(own, by_factory, picture, seed) for seed in range(seeds)], 0)
            peer_seconds, peer_loss = judged(peer, by_plenoptic, picture, precision)
            cells = [seconds, loss, peer_seconds, peer_loss, peer_seconds / seconds, loss / peer_loss]
            if cpp:
                cpp_seconds, cpp_loss = judged(peer, by_cpp, picture, cpp)
                cells += [cpp_seconds, cpp_loss, cpp_seconds / seconds]
            row(Path(picture).stem.removeprefix("sample:"), *cells)


if __name__ == "__main__":
    typer.run(main)
