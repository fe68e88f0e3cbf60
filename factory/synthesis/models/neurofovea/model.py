"""In each window, noise takes on the style of the image's features."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.models.neurofovea.decoder import CELL, OwnDecoder, PublishedDecoder, encode
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.pyramid import windows
from factory.synthesis.pyramid.envelope import envelope
from factory.synthesis.settings.base import BACKGROUND
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_VARIANCE_FLOOR = 1e-5  # as in AdaIN
_FAINT = 5 / 255  # a decoded pixel this close to the background gets half of a luminance correction
_LEAST_REACH = 0.2  # keeps a window's whole correction from falling on a few pixels
_ENVELOPE_WIDTH = 1.05
_ROUNDS = 3  # windows overlap, so one correction falls short


class _Cells:
    """The windows on the feature grid, as sparse matrices. Values are (batch, cell or window, channel)."""

    def __init__(self, every: list[windows.Window], grid: Size, device: torch.device) -> None:
        numbers = np.arange(grid.height * grid.width).reshape(grid)
        cells = np.concatenate([numbers[window.area][window.weights > 1e-9] for window in every])
        parts = [window.weights[window.weights > 1e-9] for window in every]
        owners = np.repeat(np.arange(len(every)), [len(part) for part in parts])
        weights = np.concatenate(parts)

        def matrix(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Tensor:
            shares = torch.from_numpy(weights / np.bincount(rows, weights)[rows]).float()
            places = torch.from_numpy(np.stack([rows, columns]))
            return torch.sparse_coo_tensor(places, shares, shape, check_invariants=True).coalesce().to(device)

        self._pool = matrix(owners, cells, (len(every), numbers.size))
        self._spread = matrix(cells, owners, (numbers.size, len(every)))

    def pool(self, values: Tensor) -> Tensor:
        return torch.stack([self._pool @ member for member in values])

    def spread(self, values: Tensor) -> Tensor:
        return torch.stack([self._spread @ member for member in values])

    def mean_and_sd(self, values: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.pool(values)
        return mean, ((self.pool(values.square()) - mean.square()).clamp_min(0) + _VARIANCE_FLOOR).sqrt()


def _by_cell(features: Tensor) -> Tensor:
    return features.flatten(2).mT


def _match_on_background(images: Tensor, share: Tensor, targets: Targets) -> Tensor:
    """Gives the source's mean and SD while the background stays put. The plain match would shift it."""
    share = share / share.mean((2, 3), keepdim=True).clamp_min(1e-6)
    for _ in range(3 * _ROUNDS):
        # Limited, so that an image that came out blank is still seen to be.
        gain = (targets["contrast"] / images.std((2, 3), keepdim=True).clamp_min(1e-6)).clamp_max(1.2)
        images = BACKGROUND / 255 + gain * (images - BACKGROUND / 255)
        images = (images + share * (targets["level"] - images.mean((2, 3), keepdim=True))).clamp(0, 1)
    return images


class NeuroFoveaModel(Model[NeuroFovea]):
    has_convolutions = True

    def __init__(self, setting: NeuroFovea, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        self._network = context.shared(Vgg)
        self.grid = Size(frame.height // CELL, frame.width // CELL)
        every = windows.log_polar(frame, setting.scale, setting.aspect, setting.fixation)
        self._cells = _Cells(windows.in_blocks(every, frame, CELL), self.grid, context.device)
        center = torch.from_numpy(windows.center(every, frame, setting.fixation)).float().to(context.device)
        self._noise_share = setting.alpha * (1 - self._averaged(center[None, None]))
        box = envelope(setting.preparation(), frame, _ENVELOPE_WIDTH)
        # Only the noise strays. Where much of the object shows through, its corners must not fade.
        box = torch.ones(1) if box is None else 1 - setting.alpha**4 * (1 - box)
        self._envelope = box.to(context.device)
        self.decoder = (
            OwnDecoder(context.weights, self._network, context.device)
            if "decoder.entry" in context.weights
            else PublishedDecoder(context.weights, context.device, setting.color)
        )

    def _encode(self, images: Tensor) -> Tensor:
        return _by_cell(encode(self._network, images))

    def _averaged(self, images: Tensor) -> Tensor:
        return _by_cell(functional.avg_pool2d(images, CELL))

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        mean, sd = self._cells.mean_and_sd(self._encode(images))
        return {"relu4_1_mean": mean, "relu4_1_sd": sd}

    def analyze(self, sources: Tensor) -> Targets:
        features = self._encode(sources)
        mean, sd = self._cells.mean_and_sd(features)
        contrast, level = torch.std_mean(sources, (2, 3), keepdim=True)
        luminance = self._cells.pool(self._averaged(sources))
        return {
            "features": features,
            "mean": mean,
            "sd": sd,
            "level": level,
            "contrast": contrast,
            "luminance": luminance,
        }

    def mix(self, noise: Tensor, targets: Targets) -> Tensor:
        if self.setting.alpha == 0:
            return targets["features"]
        features = self._encode(targets["level"] + targets["contrast"] * noise)
        mean, sd = self._cells.mean_and_sd(features)
        gain = targets["sd"] / sd
        styled = torch.addcmul(self._cells.spread(targets["mean"] - gain * mean), self._cells.spread(gain), features)
        return torch.lerp(targets["features"], styled, self._noise_share)

    def decode(self, mixed: Tensor, targets: Targets) -> Tensor:
        images = self.decoder(mixed.mT.unflatten(2, self.grid))
        if isinstance(self.decoder, OwnDecoder):
            contrast = self._envelope * (images - BACKGROUND / 255)
            activity = functional.avg_pool2d(contrast**2, 5, 1, 2)
            # Corrections spare what decoded as background. Among noise they do not, or they would strengthen the
            # faint outline of the object.
            share = self._envelope * (1 - (1 - self.setting.alpha) ** 2 * _FAINT**2 / (activity + _FAINT**2))
            images = self._restore_luminance(BACKGROUND / 255 + contrast, share, targets)
            if self.setting.match == "contrast" and self.setting.prepare == "object":
                targets["unmatched"] = images.clamp(0, 1)
                images = _match_on_background(images, share * self._envelope**3, targets)
        return images.clamp(0, 1)

    def _restore_luminance(self, images: Tensor, share: Tensor, targets: Targets) -> Tensor:
        """relu4_1 hardly encodes mean luminance, so each window's is given back."""
        reach = self._cells.pool(self._averaged(share)) + _LEAST_REACH
        for _ in range(_ROUNDS):
            missing = (targets["luminance"] - self._cells.pool(self._averaged(images))) / reach
            maps = self._cells.spread(missing).mT.unflatten(2, self.grid)
            images = images + share * functional.interpolate(maps, self.frame, mode="bilinear")
        return images

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return (self._encode(images) - targets["mixed"]).square().mean((1, 2))

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Tensor:
        targets["mixed"] = self.mix(noise, targets)
        progress(0.4)
        return self.decode(targets["mixed"], targets)
