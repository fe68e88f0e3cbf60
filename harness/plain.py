"""The published methods in plain PyTorch: the baselines of the benchmarks, and the oracles of the tests."""

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.api import Weights
from factory.synthesis.geometry import windows
from factory.synthesis.models.gram.setting import GramTexture, Powerspec
from factory.synthesis.models.neurofovea import decoder
from factory.synthesis.optimize import recipes
from factory.synthesis.settings.base import BACKGROUND
from factory.synthesis.settings.texform import Texform
from factory.synthesis.targets import pixel_range


def vgg(
    weights: Weights, image: Tensor, layers: tuple[str, ...], pooling: str, padding: str = "constant"
) -> list[Tensor]:
    """The outputs of `layers` for one (height, width) image, each as (filters, height, width)."""
    pool = functional.avg_pool2d if pooling == "average" else functional.max_pool2d
    names = sorted(key.removesuffix(".weight") for key in weights if key.startswith("conv") and "weight" in key)
    features = torch.stack([image, torch.ones_like(image)])[None]
    outputs = {}
    for name in names:
        block = int(name[4])
        if name.endswith("_1") and block > 1:
            features = pool(features, 2)
            outputs[f"pool{block - 1}"] = features
        if layers[-1] in outputs:
            break
        weight = weights[f"{name}.weight"]
        bias = weights[f"{name}.bias"]
        if padding == "constant":
            features = functional.conv2d(features, weight, bias, padding=1)
        else:
            features = functional.conv2d(functional.pad(features, (1, 1, 1, 1), padding), weight, bias)
        outputs[name.replace("conv", "relu")] = features.relu_()
        if layers[-1] in outputs:
            break
    return [outputs[layer][0] for layer in layers]


class GramLoss:
    """The loss of one (height, width) image in 0..1."""

    def __init__(self, setting: GramTexture, weights: Weights, source: Tensor) -> None:
        self.setting = setting
        self.weights = weights
        self.targets = self.grams(source)
        self.amplitudes = torch.fft.fft2(source).abs()

    def grams(self, image: Tensor) -> list[Tensor]:
        matrices = []
        for layer in vgg(self.weights, image, self.setting.matched_layers(), self.setting.pooling):
            rows = layer.flatten(1)
            matrices.append(rows @ rows.T / rows.shape[1])
        return matrices

    def __call__(self, image: Tensor) -> Tensor:
        pairs = zip(self.grams(image), self.targets, strict=True)
        terms = torch.stack([1e9 * ((gram - target) ** 2).sum() / (4 * len(gram) ** 2) for gram, target in pairs])
        if not isinstance(self.setting, Powerspec):
            return terms.sum()
        phases = torch.fft.fft2(image.detach()).angle()
        nearest = torch.fft.ifft2(self.amplitudes * torch.exp(1j * phases)).real
        return terms.mean() + self.setting.beta / 2 * ((255 * (image - nearest)) ** 2).mean()


def gray_noise(source: Tensor, noise: Tensor) -> Tensor:
    """The start that our own descent takes."""
    return recipes.from_gray_noise(None, noise[None, None], pixel_range(source[None])).start[0, 0]


def scipy_descent(loss: GramLoss, start: Tensor, low: float, high: float, iterations: int, each_iteration) -> Tensor:
    """Gatys's recipe: L-BFGS-B with 20 pairs, on pixels in 0..255 that are bounded to the source's range."""
    from scipy.optimize import Bounds, minimize

    def value_and_gradient(flat):
        pixels = torch.from_numpy(flat).to(start).view(start.shape).requires_grad_()
        value = loss(pixels / 255)
        value.backward()
        return value.item(), pixels.grad.flatten().double().cpu().numpy()

    result = minimize(
        value_and_gradient,
        255 * start.clamp(low, high).flatten().double().cpu().numpy(),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(255 * low, 255 * high),
        options={"maxiter": iterations, "maxcor": 20, "ftol": 0, "gtol": 0},
        callback=lambda intermediate_result: each_iteration(intermediate_result.fun),
    )
    return torch.from_numpy(result.x / 255).to(start).view(start.shape)


def _mean_and_sd(features: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    mean = (features @ shares)[:, None]
    variance = (features - mean) ** 2 @ shares
    return mean, (variance + 1e-5).sqrt()[:, None]


class NeuroFovea:
    """Three encoder passes (content, style and noise), AdaIN in a loop over windows, and our decoder's weights."""

    def __init__(self, setting: Texform, weights: Weights, device: torch.device) -> None:
        self.alpha = setting.alpha
        self.weights = weights
        all_windows = windows.log_polar(setting.size, setting.scale, setting.aspect, setting.fixation)
        self.windows = torch.zeros(len(all_windows), *(side // decoder.CELL for side in setting.size), device=device)
        for dense, window in zip(self.windows, windows.in_blocks(all_windows, setting.size, decoder.CELL), strict=True):
            dense[window.area] = torch.from_numpy(window.weights)
        self.blank = self.encode(torch.full((32, 32), BACKGROUND / 255, device=device)).mean((1, 2), keepdim=True)

    def encode(self, image: Tensor) -> Tensor:
        return vgg(self.weights, image, ("relu4_1",), "max", "reflect")[0]

    def mix(self, source: Tensor, noise: Tensor) -> Tensor:
        content = self.encode(source)
        style = self.encode(source)
        noisy = self.encode(source.mean() + source.std() * noise)
        styled = torch.zeros_like(content)
        for window in self.windows:
            inside = window > 1e-9
            shares = window[inside] / window[inside].sum()
            style_mean, style_sd = _mean_and_sd(style[:, inside], shares)
            noise_mean, noise_sd = _mean_and_sd(noisy[:, inside], shares)
            styled[:, inside] += window[inside] * (style_mean + style_sd * (noisy[:, inside] - noise_mean) / noise_sd)
        return torch.lerp(content, styled / self.windows.sum(0), self.alpha)

    def __call__(self, source: Tensor, noise: Tensor) -> Tensor:
        change = (self.mix(source, noise) - self.blank)[None]
        return decoder.reconstruct(
            change, lambda name, x: functional.conv2d(x, self.weights[f"decoder.{name}"], padding="same")
        )
