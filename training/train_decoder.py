"""Trains the decoder of `neurofovea-texform`, on a CPU or a GPU. Run it again to resume.

    python -m training.train_decoder out/decoder.safetensors [--network vgg19] [--pictures a.jpg --pictures b.jpg]

The first part of training inverts relu4_1 by a pixel loss. The second adds AdaIN's feature and style losses on mixed
features, which turn blur into texture.
"""

import random
import time
from collections.abc import Callable
from pathlib import Path

import torch
import typer
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from factory.inputs.pictures.files import decode
from factory.inputs.pictures.samples import sample_path
from factory.inputs.study.model_files import converted_file, locate
from factory.machine import keep_freed_memory
from factory.synthesis.devices.backend import open_backend
from factory.synthesis.models.neurofovea import decoder
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.settings.base import BACKGROUND
from factory.synthesis.settings.network import network_file
from training.pictures import Pictures

# Public domain or CC0. `camera`, `chelsea` and `coffee` are kept for testing.
SAMPLES = (
    *("astronaut",) * 6,
    *("rocket", "coins") * 2,
    *("brick", "grass", "gravel", "text", "immunohistochemistry", "retina", "hubble_deep_field"),
)
SIDE = 96
POOL = 1500  # encoded pictures; each is used about three times, as encoding costs as much as learning
STYLE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1")


class Trainer:
    def __init__(self, network: Vgg, pictures: Pictures, device: torch.device) -> None:
        self.network, self.pictures, self.device = network, pictures, device
        self.blank = decoder.blank_features(network, device)
        self.weights = {name: _initial(name).to(device).requires_grad_() for name in decoder.SHAPES}
        self.momenta = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.pool: list[tuple[Tensor, Tensor, Tensor]] = []
        self.noises: list[Tensor] = []

    def refresh(self, count: int) -> None:
        images = torch.stack([self.pictures.draw() for _ in range(count)])[:, None].to(self.device)
        layers = self.network.features(images, STYLE_LAYERS, "max", "reflect")
        self.pool = [*self.pool[count - POOL :], *zip(images, layers[-1], _style(layers), strict=True)]

    def batch(self, count: int) -> list[Tensor]:
        return [torch.stack(part) for part in zip(*random.choices(self.pool, k=count), strict=True)]

    def mix(self, images: Tensor, features: Tensor) -> Tensor:
        """As in one window of the model, but what shows through the noise is another picture.

        With its own, the decoder would learn that the cheapest way to a picture's style is to bring the picture back.
        """
        if len(self.noises) < 100 or random.random() < 0.1:
            noise = images[:1].mean() + random.uniform(0.04, 0.25) * torch.randn_like(images[:1])
            self.noises = [*self.noises[-299:], decoder.encode(self.network, noise)[0]]
        noise = functional.instance_norm(torch.stack(random.choices(self.noises, k=len(images))))
        sd, mean = torch.std_mean(features, (2, 3), keepdim=True)
        return torch.lerp(self.batch(len(images))[1], mean + sd * noise, 0.7 + 0.3 * torch.rand_like(mean[:, :1]))

    def layer(self, name: str, hidden: Tensor) -> Tensor:
        """The fast convolution takes its filters as frozen, so a hook supplies their gradient."""
        weight = self.weights[name]
        output = decoder.linear_layer(weight.detach())(hidden).requires_grad_()

        def keep_gradient(gradient: Tensor) -> None:
            weight.grad = torch.nn.grad.conv2d_weight(hidden.detach(), weight.shape, gradient, 1, weight.shape[2] // 2)

        output.register_hook(keep_gradient)
        return output

    def losses(self, with_mixes: bool) -> dict[str, Tensor]:
        self.refresh(2)
        images, features, _ = self.batch(4 if with_mixes else 6)
        if with_mixes:
            sources, source_features, style = self.batch(2)
            mixed = self.mix(sources, source_features)
            features = torch.cat([features, mixed])
        decoded = decoder.reconstruct((features - self.blank).contiguous(memory_format=torch.channels_last), self.layer)
        losses = {"pixels": _pixel_loss(decoded[: len(images)], images)}
        if with_mixes:
            made = decoded[len(images) :]
            layers = self.network.features(made, STYLE_LAYERS, "max", "reflect")
            losses["features"] = 0.02 * _relative(layers[-1], mixed.relu())
            losses["style"] = 0.04 * _relative(_style(layers), style)
            losses["level"] = 0.05 * (made - sources).mean((1, 2, 3)).abs().mean()
        return losses

    @torch.no_grad()
    def update(self, rate: float) -> None:
        """Orthogonalized momentum (Muon; Jordan et al. 2024), for the few steps that a CPU can afford."""
        gradients = [weight.grad for weight in self.weights.values() if weight.grad is not None]
        size = torch.stack([gradient.norm() for gradient in gradients]).norm().clamp_min(1e-12)
        for (name, weight), gradient in zip(self.weights.items(), gradients, strict=True):
            momentum = self.momenta[name].lerp_(gradient / size, 0.07)
            step = torch.lerp(gradient / size, momentum, 0.93).flatten(1)
            values, vectors = torch.linalg.eigh(step @ step.T)
            step = (vectors * (values.clamp_min(0) + 1e-5 * values[-1] + 1e-30).rsqrt()) @ vectors.T @ step
            weight.mul_(1 - 0.03 * rate).sub_(step.view(weight.shape), alpha=rate)


def _initial(name: str) -> Tensor:
    outputs, inputs, side = decoder.SHAPES[name]
    gain = 0.1 if name in ("residual1", "residual3", "refine4", "exit") else 1.0
    return gain * torch.randn(outputs, inputs, side, side) / (inputs * side**2) ** 0.5


def _style(layers: list[Tensor]) -> Tensor:
    """Channel means and SDs, scaled so that every layer counts alike."""
    parts = []
    for layer in layers:
        mean = layer.mean((2, 3))
        sd = (layer.square().mean((2, 3)) - mean**2).clamp_min(1e-4).sqrt()
        parts += [mean * (512 / layer.shape[1]) ** 0.5, sd * (512 / layer.shape[1]) ** 0.5]
    return torch.cat(parts, 1)


def _rms(values: Tensor) -> Tensor:
    return (values.square().flatten(1).mean(1) + 1e-6).sqrt()


def _relative(values: Tensor, target: Tensor) -> Tensor:
    return (_rms(values - target) / (_rms(target) + 0.5)).mean()


def _pixel_loss(decoded: Tensor, images: Tensor) -> Tensor:
    """Mean luminance counts little, as the model restores it. Fine detail and a clean background count extra."""
    error = decoded - images
    edges = _rms(error.diff(dim=2)) + _rms(error.diff(dim=3))
    halo = (error * (images == BACKGROUND / 255)).abs().mean((1, 2, 3))
    return (_rms(error - error.mean((2, 3), keepdim=True)) + 0.3 * _rms(error) + edges + halo).mean()


def _train(trainer: Trainer, first: int, steps: int, texture_from: float, save: Callable[[int], None]) -> None:
    trainer.refresh(32)
    totals: dict[str, float] = {}
    for step in range(first, steps):
        losses = trainer.losses(with_mixes=step >= texture_from * steps)
        torch.stack(list(losses.values())).sum().backward()
        trainer.update(0.012 * min((step + 1) / 100, 1.01 - step / steps))
        totals = {name: totals.get(name, 0) + loss.item() / 200 for name, loss in losses.items()}
        if (step + 1) % 200 == 0 or step + 1 == steps:
            save(step + 1)
            print(step + 1, f"{time.process_time():.0f} s", *(f"{k} {v:.4f}" for k, v in totals.items()), flush=True)
            totals = {}


def main(
    output: Path,
    network: str = "vgg16",
    weights: Path | None = None,
    pictures: list[Path] | None = None,
    steps: int = 20000,
    texture_from: float = 0.6,
) -> None:
    keep_freed_memory()
    device = open_backend().device
    encoder = load_file(converted_file(locate([network_file(network, weights and str(weights))])))
    paths = pictures or [sample_path(name) for name in SAMPLES]
    checkpoint = output.with_suffix(".checkpoint")
    state = torch.load(checkpoint, device, weights_only=True) if checkpoint.exists() else {"step": 0}
    random.seed(state["step"])
    torch.manual_seed(state["step"])
    photographs = [torch.from_numpy(decode(path.read_bytes()).gray()) for path in paths]
    trainer = Trainer(Vgg(encoder, device), Pictures(photographs, SIDE), device)
    trainer.weights, trainer.momenta = state.get("weights", trainer.weights), state.get("momenta", trainer.momenta)
    fingerprint = decoder.fingerprint(Vgg(encoder, torch.device("cpu")))

    def save(step: int) -> None:
        output.parent.mkdir(parents=True, exist_ok=True)
        partial = output.with_suffix(".partial")
        torch.save({"step": step, "weights": trainer.weights, "momenta": trainer.momenta}, partial)
        partial.replace(checkpoint)
        halves = {name: weight.detach().half().cpu().contiguous() for name, weight in trainer.weights.items()}
        save_file(halves | {"encoder": fingerprint}, output)

    _train(trainer, state["step"], steps, texture_from, save)


if __name__ == "__main__":
    typer.run(main)
