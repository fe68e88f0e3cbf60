"""`ps` beside plenoptic's documented recipe, in CPU seconds on one core.

python -m benchmarks.ps [--precision float64]      (about 10 minutes)
"""

import time

import numpy as np
import plenoptic
import torch
import typer

from benchmarks.common import header, one_core, row
from factory.inputs.preparation import prepare_sample
from factory.machine import keep_freed_memory
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.backend import Backend
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli

SEEDS_SHARING_SETUP = 10
EVERY = 10  # evaluations between looks at the image; looking is not timed


def _source(name: str) -> torch.Tensor:
    return torch.from_numpy(prepare_sample(name, PortillaSimoncelli().preparation()))[None]


def _peer(source: torch.Tensor):
    model = plenoptic.models.PortillaSimoncelli(source.shape[-2:], spatial_corr_width=11).to(source.dtype)
    return model, plenoptic.loss.portilla_simoncelli_loss_factory(model, source)


def plenoptic_loss(source: torch.Tensor):
    """Gives plenoptic's loss of a (height, width) image against `source`."""
    peer, loss = _peer(source[None, None])
    wanted = peer(source[None, None])
    return lambda image: loss(peer(image[None, None]), wanted).item()


def theirs(name: str, precision: str) -> tuple[float, float]:
    began, source = time.process_time(), _source(name).to(getattr(torch, precision))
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
    """Seconds to the goal and to the end, and the final loss."""
    keep_freed_memory()
    source, setting = _source(name), PortillaSimoncelli(recipe="paper")  # plenoptic's recipe holds no histogram either
    measure = plenoptic_loss(source[0, 0])
    began = time.process_time()
    model = engine.build_model(setting, setting.size, Context(Backend()))
    targets, loss = model.analyze(source), model.loss
    began += (time.process_time() - began) * (1 - 1 / SEEDS_SHARING_SETUP)
    reached, calls = {}, 0

    @torch.no_grad()
    def look(image):
        nonlocal began
        now = time.process_time()
        if "goal" not in reached and measure(image) <= goal:
            reached["goal"] = now - began
        began += time.process_time() - now

    def watched(images, targets):
        nonlocal calls
        if (calls := calls + 1) % EVERY == 0:
            look(images[0, 0].detach())
        return loss(images, targets)

    model.loss, noise = watched, torch.randn(source.shape, generator=torch.Generator().manual_seed(seed))
    image = model.synthesize(noise, targets, lambda share: None).images
    return [reached.get("goal", np.inf), time.process_time() - began, measure(image[0, 0])]


def main(precision: str = "float32", seeds: int = 2) -> None:
    """Ours is the mean over `seeds`."""
    header("Source", "plenoptic, s", "Its loss", "Ours to that loss, s", "Ratio", "To the end, s", "Final loss")
    with one_core() as peer, one_core() as own:
        for name in "gravel", "grass", "brick":
            slow, goal = peer.submit(theirs, name, precision).result()
            fast, *rest = np.mean([own.submit(ours, name, goal, seed).result() for seed in range(seeds)], 0)
            row(name, slow, goal, fast, slow / fast, *rest)


if __name__ == "__main__":
    typer.run(main)
