"""Trains the decoder of `neurofovea-texform`, on a CPU or a GPU. Run it again to resume.

    python -m training.train_decoder out/decoder.safetensors [--network vgg19] [--pictures a.jpg --pictures b.jpg]

The first part of training inverts relu4_1 by a pixel loss. The second adds AdaIN's feature and style losses on mixed
features, which turn blur into texture. It begins at the share `--texture-from` of the steps.
"""

import random
import time
from collections import defaultdict, deque
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
import typer
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from factory.inputs.pictures.files import decode
from factory.inputs.pictures.samples import sample_path
from factory.inputs.study.model_files import converted_file, locate
from factory.machine import keep_freed_memory
from factory.synthesis.api import Weights
from factory.synthesis.devices.backend import open_backend
from factory.synthesis.models.neurofovea import decoder
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.settings.network import network_file
from training.losses import STYLE_LAYERS, pixel_loss, relative_error, style_of
from training.pictures import Pictures

# A photograph that is listed several times is drawn that much more often. All are public domain or CC0.
# `camera`, `chelsea` and `coffee` are kept for testing.
SAMPLES = (
    *["astronaut"] * 6,
    *["rocket", "coins"] * 2,
    *["brick", "grass", "gravel", "text", "immunohistochemistry", "retina", "hubble_deep_field"],
)
SIDE = 96  # of a training picture, in pixels
KEPT_EXAMPLES = 1500  # each is used about three times, because encoding a picture costs as much as learning from it
KEPT_NOISES = 300
STEPS_BETWEEN_SAVES = 200
# These layers end a residual branch or the decoder. They start small, so that the first outputs are calm.
LAST_LAYERS = ("residual1", "residual3", "refine4", "exit")


class Example(NamedTuple):
    """An encoded picture, or a batch of them."""

    image: Tensor
    features: Tensor  # of relu4_1
    style: Tensor


class Examples:
    """The most recently encoded pictures and noises, from which batches are drawn."""

    def __init__(self, network: Vgg, pictures: Pictures, device: torch.device) -> None:
        self._network = network
        self._pictures = pictures
        self._device = device
        self._examples: deque[Example] = deque(maxlen=KEPT_EXAMPLES)
        self._noise_features: deque[Tensor] = deque(maxlen=KEPT_NOISES)

    def add(self, count: int) -> None:
        images = torch.stack([self._pictures.draw() for _ in range(count)])[:, None].to(self._device)
        layers = self._network.features(images, STYLE_LAYERS, "max", "reflect")
        for image, features, style in zip(images, layers[-1], style_of(layers), strict=True):
            self._examples.append(Example(image, features, style))

    def batch(self, count: int) -> Example:
        examples = random.choices(self._examples, k=count)
        return Example(
            image=torch.stack([example.image for example in examples]),
            features=torch.stack([example.features for example in examples]),
            style=torch.stack([example.style for example in examples]),
        )

    def mixed_features(self, sources: Example) -> Tensor:
        """Features as in one window of the model, except that what shows through the noise is another picture.

        With the source's own, the decoder would learn that the cheapest way to its style is to bring the source back.
        """
        count = len(sources.image)
        if len(self._noise_features) < 100 or random.random() < 0.1:
            self._add_noise(like=sources.image[:1])
        noise = functional.instance_norm(torch.stack(random.choices(self._noise_features, k=count)))
        sd, mean = torch.std_mean(sources.features, (2, 3), keepdim=True)
        other_pictures = self.batch(count)
        alpha = 0.7 + 0.3 * torch.rand_like(mean[:, :1])
        return torch.lerp(other_pictures.features, mean + sd * noise, alpha)

    def _add_noise(self, like: Tensor) -> None:
        noise = like.mean() + random.uniform(0.04, 0.25) * torch.randn_like(like)
        self._noise_features.append(decoder.encode(self._network, noise)[0])


class Trainer:
    """The decoder's weights, their losses and their optimizer."""

    def __init__(self, network: Vgg, examples: Examples, device: torch.device) -> None:
        self._network = network
        self._examples = examples
        self._background = decoder.background_features(network, device)
        self.weights = {name: _initial_weight(name).to(device).requires_grad_() for name in decoder.OWN_SHAPES}
        self.momenta = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}

    def inversion_losses(self) -> dict[str, Tensor]:
        plain = self._examples.batch(6)
        return {"pixels": pixel_loss(self._decode(plain.features), plain.image)}

    def texture_losses(self) -> dict[str, Tensor]:
        plain = self._examples.batch(4)
        sources = self._examples.batch(2)
        mixed = self._examples.mixed_features(sources)
        # Both are decoded in one pass, because each pass overwrites the weights' gradients.
        decoded = self._decode(torch.cat([plain.features, mixed]))
        inverted = decoded[: len(plain.image)]
        pixels = pixel_loss(inverted, plain.image)
        textures = decoded[len(plain.image) :]
        layers = self._network.features(textures, STYLE_LAYERS, "max", "reflect")
        return {
            "pixels": pixels,
            "features": 0.02 * relative_error(layers[-1], mixed.relu()),
            "style": 0.04 * relative_error(style_of(layers), sources.style),
            "level": 0.05 * (textures - sources.image).mean((1, 2, 3)).abs().mean(),
        }

    def _decode(self, features: Tensor) -> Tensor:
        change = (features - self._background).contiguous(memory_format=torch.channels_last)
        return decoder.reconstruct(change, self._apply_layer)

    def _apply_layer(self, name: str, hidden: Tensor) -> Tensor:
        """The fast convolution takes its filters as frozen, so a hook supplies their gradient."""
        weight = self.weights[name]
        output = decoder.linear_layer(weight.detach())(hidden).requires_grad_()

        def store_weight_gradient(gradient: Tensor) -> None:
            padding = weight.shape[2] // 2
            weight.grad = torch.nn.grad.conv2d_weight(hidden.detach(), weight.shape, gradient, padding=padding)

        output.register_hook(store_weight_gradient)
        return output

    @torch.no_grad()
    def update(self, learning_rate: float) -> None:
        """Takes a step of orthogonalized momentum (Muon; Jordan et al. 2024), as a CPU can afford only few steps.

        `torch.optim.Muon` takes only matrices, and these weights have four axes.
        """
        gradient_norm = torch.stack([weight.grad.norm() for weight in self.weights.values()]).norm().clamp_min(1e-12)
        for name, weight in self.weights.items():
            gradient = weight.grad / gradient_norm
            momentum = self.momenta[name].lerp_(gradient, 0.07)
            lookahead = torch.lerp(gradient, momentum, 0.93)  # Nesterov's
            step = _orthogonalized(lookahead.flatten(1)).view(weight.shape)
            weight.mul_(1 - 0.03 * learning_rate)  # weight decay
            weight.sub_(step, alpha=learning_rate)


def _orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with its singular values set to 1, except for those that are next to zero."""
    eigenvalues, eigenvectors = torch.linalg.eigh(matrix @ matrix.T)
    inverse_singular_values = (eigenvalues.clamp_min(0) + 1e-5 * eigenvalues[-1] + 1e-30).rsqrt()
    return (eigenvectors * inverse_singular_values) @ eigenvectors.T @ matrix


def _initial_weight(name: str) -> Tensor:
    outputs, inputs, height, width = decoder.OWN_SHAPES[name]
    gain = 0.1 if name in LAST_LAYERS else 1.0
    return gain * torch.randn(outputs, inputs, height, width) / (inputs * height * width) ** 0.5


def _learning_rate(step: int, steps: int) -> float:
    """It rises over the first 100 steps, and falls linearly to almost zero at the last."""
    return 0.012 * min((step + 1) / 100, 1.01 - step / steps)


def _checkpoint_of(output: Path) -> Path:
    return output.with_suffix(".checkpoint")


def _save(trainer: Trainer, steps_done: int, encoder: Weights, output: Path) -> None:
    """Writes the checkpoint from which training resumes, and the decoder's file in half precision."""
    output.parent.mkdir(parents=True, exist_ok=True)
    partial = output.with_suffix(".partial")
    torch.save({"step": steps_done, "weights": trainer.weights, "momenta": trainer.momenta}, partial)
    partial.replace(_checkpoint_of(output))
    tensors = {name: weight.detach().half().cpu().contiguous() for name, weight in trainer.weights.items()}
    save_file(tensors | {"encoder": decoder.encoder_fingerprint(encoder)}, output)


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
    encoder_file = network_file(network, str(weights) if weights else None)
    encoder = load_file(converted_file(locate([encoder_file])))
    paths = pictures or [sample_path(name) for name in SAMPLES]
    photographs = [torch.from_numpy(decode(path.read_bytes()).gray()) for path in paths]

    checkpoint = None
    if _checkpoint_of(output).exists():
        checkpoint = torch.load(_checkpoint_of(output), map_location=device, weights_only=True)
    first_step = checkpoint["step"] if checkpoint else 0
    random.seed(first_step)  # a resumed run must not draw the same pictures again
    torch.manual_seed(first_step)

    vgg = Vgg(encoder, device)
    examples = Examples(vgg, Pictures(photographs, SIDE), device)
    trainer = Trainer(vgg, examples, device)
    if checkpoint:
        trainer.weights = checkpoint["weights"]
        trainer.momenta = checkpoint["momenta"]

    examples.add(32)
    recent_losses = defaultdict(list)  # since the last report
    for step in range(first_step, steps):
        examples.add(2)
        losses = trainer.texture_losses() if step >= texture_from * steps else trainer.inversion_losses()
        torch.stack(list(losses.values())).sum().backward()
        trainer.update(_learning_rate(step, steps))

        for name, loss in losses.items():
            recent_losses[name].append(loss.item())
        steps_done = step + 1
        if steps_done % STEPS_BETWEEN_SAVES == 0 or steps_done == steps:
            _save(trainer, steps_done, encoder, output)
            means = [f"{name} {fmean(values):.4f}" for name, values in recent_losses.items()]
            print(steps_done, f"{time.process_time():.0f} s", *means, flush=True)
            recent_losses.clear()


if __name__ == "__main__":
    typer.run(main)
