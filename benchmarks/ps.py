"""`ps` beside plenoptic's documented recipe and the original software's quality, in CPU seconds on one core.

python -m benchmarks.ps [--precision float64]      (about 10 minutes)
"""

import time

import numpy as np
import plenoptic
import torch
import typer

from benchmarks.common import header, one_core, row
from factory.machine import keep_freed_memory
from factory.synthesis import engine
from factory.synthesis.matching import match
from factory.synthesis.models.base import Context
from factory.synthesis.settings.textures import PortillaSimoncelli
from tests.reference import DATA, read_gray, relative_errors, texture_statistics

SEEDS_SHARING_SETUP = 10
EVERY = 10  # evaluations between looks at the image; looking is not timed


def _peer(source: torch.Tensor):
    model = plenoptic.models.PortillaSimoncelli(source.shape[-2:], spatial_corr_width=11).to(source.dtype)
    return model, plenoptic.loss.portilla_simoncelli_loss_factory(model, source)


def plenoptic_loss(source: torch.Tensor):
    """Gives plenoptic's loss of a (height, width) image against `source`."""
    peer, loss = _peer(source[None, None])
    wanted = peer(source[None, None])
    return lambda image: loss(peer(image[None, None]), wanted).item()


def theirs(name: str, precision: str) -> tuple[float, float]:
    began, source = time.process_time(), read_gray(f"ps/{name}.png").to(getattr(torch, precision))[None, None]
    plenoptic.set_seed(0)
    model, loss = _peer(source)
    set_up = time.process_time() - began
    metamer = plenoptic.Metamer(source, model, loss_function=loss)
    options = {"max_iter": 10, "max_eval": 10, "history_size": 100, "line_search_fn": "strong_wolfe", "lr": 1}
    metamer.setup(optimizer=torch.optim.LBFGS, optimizer_kwargs=options)
    metamer.synthesize(100)
    seconds = time.process_time() - began - set_up * (1 - 1 / SEEDS_SHARING_SETUP)
    return seconds, loss(model(metamer.metamer), model(source)).item()


@torch.no_grad()
def ours(name: str, goal: float, seed: int) -> list[float]:
    """Seconds to the goal, to the original's quality and to the end; the final loss; and the worst groups' errors."""
    keep_freed_memory()
    source, setting, expected = (
        read_gray(f"ps/{name}.png").float(),
        PortillaSimoncelli(recipe="paper"),  # plenoptic's recipe holds no histogram either
        np.load(DATA / f"ps/{name}_stats.npz"),
    )
    measure = plenoptic_loss(source)
    allowed = relative_errors(texture_statistics(read_gray(f"ps/{name}_synth50.png").float(), setting), expected)

    def excess(image):
        """The worst group's error over what it may be; 1 or less passes."""
        errors = relative_errors(texture_statistics(image, setting), expected)
        return max(error / max(0.005, allowed[group]) for group, error in errors.items())

    began = time.process_time()
    model = engine.build_model(setting, setting.size, Context(torch.device("cpu"), {}))
    targets, loss = model.analyze(source[None]), model.loss
    began += (time.process_time() - began) * (1 - 1 / SEEDS_SHARING_SETUP)
    reached, calls = {}, 0

    @torch.no_grad()
    def look(image):
        nonlocal began
        now = time.process_time()
        for key, passes in ("goal", lambda: measure(image) <= goal), ("quality", lambda: excess(image) <= 1):
            if key not in reached and passes():
                reached[key] = now - began
        began += time.process_time() - now

    def watched(images, targets):
        nonlocal calls
        if (calls := calls + 1) % EVERY == 0:
            look(images[0].detach())
        return loss(images, targets)

    model.loss, noise = watched, torch.randn(1, *source.shape, generator=torch.Generator().manual_seed(seed))
    image = model.synthesize(noise, targets, lambda share: None).images
    seconds = [reached.get("goal", np.inf), reached.get("quality", np.inf), time.process_time() - began]
    return [*seconds, measure(image[0]), excess(image[0]), excess(match("histogram", image, source[None], noise)[0])]


def main(precision: str = "float32", seeds: int = 2) -> None:
    """Ours is the mean over `seeds`."""
    header("Source", "plenoptic, s", "Its loss", "Ours to that loss, s", "Ratio", "To the original's quality, s",
           "To the end, s", "Final loss", "Worst group", "Worst group after matching")  # fmt: skip
    with one_core() as peer, one_core() as own:
        for name in "gravel", "grass", "brick":
            slow, goal = peer.submit(theirs, name, precision).result()
            fast, *rest = np.mean([own.submit(ours, name, goal, seed).result() for seed in range(seeds)], 0)
            row(name, slow, goal, fast, slow / fast, *rest)


if __name__ == "__main__":
    typer.run(main)
