"""NeuroFovea texforms (Deza et al. 2019), made in one pass.

The source and a noise image are both encoded to relu4_1. Within each window, the noise's features get the mean and SD
of the source's. Those are mixed with the source's own features by `alpha`, and decoded. Features are kept as
(batch, cells, channels).
"""

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.geometry import windows
from factory.synthesis.geometry.envelope import envelope
from factory.synthesis.models.neurofovea.decoder import CELL, GRAY, OwnDecoder, PublishedDecoder, encode
from factory.synthesis.models.neurofovea.pooling import WindowPooling
from factory.synthesis.models.neurofovea.setting import NeuroFovea
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_ENVELOPE_WIDTH = 1.05  # relative to the object's size
_FAINT_CONTRAST = 5 / 255  # a decoded pixel this close to the background gets half of a correction of luminance
_COVERAGE_FLOOR = 0.2  # keeps a window's whole correction from falling on a few pixels
_LUMINANCE_ROUNDS = 3  # windows overlap, so one correction falls short
_CONTRAST_ROUNDS = 9
_LARGEST_GAIN = 1.2  # in one round, so that an image that came out blank is still seen to be blank


class NeuroFoveaModel(Model[NeuroFovea]):
    has_convolutions = True

    def __init__(self, setting: NeuroFovea, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        device = context.device
        self._network = context.shared(Vgg)
        self._decoder: OwnDecoder | PublishedDecoder
        if "decoder.entry" in context.weights:
            self._decoder = OwnDecoder(context.weights, self._network, device)
        else:
            self._decoder = PublishedDecoder(context.weights, device, color=setting.color)

        self._grid = Size(frame.height // CELL, frame.width // CELL)
        pixel_windows = windows.log_polar(frame, setting.scale, setting.aspect, setting.fixation)
        self._pooling = WindowPooling(windows.in_blocks(pixel_windows, frame, CELL), self._grid, device)
        # No window covers the fovea, which keeps the source's own features.
        fovea = torch.from_numpy(windows.center(pixel_windows, frame, setting.fixation)).float().to(device)
        self._noise_share = setting.alpha * (1 - _cell_means(fovea[None, None]))
        self._envelope = _fading_envelope(setting, frame).to(device)

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        mean, sd = self._pooling.mean_and_sd(self._encode(images))
        return {"relu4_1_mean": mean, "relu4_1_sd": sd}

    def analyze(self, sources: Tensor) -> Targets:
        features = self._encode(sources)
        feature_mean, feature_sd = self._pooling.mean_and_sd(features)
        pixel_sd, pixel_mean = torch.std_mean(sources, (2, 3), keepdim=True)
        return {
            "features": features,
            "feature_mean": feature_mean,  # in each window
            "feature_sd": feature_sd,
            "window_luminance": self._window_means(sources),
            "pixel_mean": pixel_mean,  # over the whole frame
            "pixel_sd": pixel_sd,
        }

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Tensor:
        targets["mixed"] = self.mix(noise, targets)
        progress(0.4)
        return self.decode(targets["mixed"], targets)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        """How far the images' features are from those that were decoded."""
        return (self._encode(images) - targets["mixed"]).square().mean((1, 2))

    def mix(self, noise: Tensor, targets: Targets) -> Tensor:
        """The features to decode: the source's own, mixed with those of the noise in the source's style."""
        if self.setting.alpha == 0:
            return targets["features"]
        features = self._encode(targets["pixel_mean"] + targets["pixel_sd"] * noise)
        mean, sd = self._pooling.mean_and_sd(features)
        # In each window AdaIN is a gain and an offset, so those are blended, and then applied once.
        gain = targets["feature_sd"] / sd
        offset = targets["feature_mean"] - gain * mean
        styled = torch.addcmul(self._pooling.spread(offset), self._pooling.spread(gain), features)
        return torch.lerp(targets["features"], styled, self._noise_share)

    def decode(self, features: Tensor, targets: Targets) -> Tensor:
        images = self._decoder(self._as_maps(features))
        if isinstance(self._decoder, PublishedDecoder):
            return images.clamp(0, 1)

        contrast = self._envelope * (images - GRAY)
        correction_weights = self._correction_weights(contrast)
        images = self._restore_luminance(GRAY + contrast, correction_weights, targets)
        if self.setting.match == "contrast" and self.setting.prepare == "object":
            targets["unmatched"] = images.clamp(0, 1)
            images = _match_contrast_on_gray(images, correction_weights * self._envelope**3, targets)
        return images.clamp(0, 1)

    def _correction_weights(self, contrast: Tensor) -> Tensor:
        """For each pixel, how much it takes of a correction of luminance, from 0 to 1."""
        local_energy = functional.avg_pool2d(contrast**2, kernel_size=5, stride=1, padding=2)
        # Corrections spare what decoded as background. They do so less as alpha rises, because among noise that would
        # strengthen the faint outline of the object.
        spared = (1 - self.setting.alpha) ** 2 * _FAINT_CONTRAST**2 / (local_energy + _FAINT_CONTRAST**2)
        return self._envelope * (1 - spared)

    def _restore_luminance(self, images: Tensor, weights: Tensor, targets: Targets) -> Tensor:
        """Gives each window its source's mean luminance, which relu4_1 hardly encodes."""
        coverage = self._window_means(weights) + _COVERAGE_FLOOR
        for _ in range(_LUMINANCE_ROUNDS):
            missing = (targets["window_luminance"] - self._window_means(images)) / coverage
            correction = self._as_maps(self._pooling.spread(missing))
            images = images + weights * functional.interpolate(correction, self.frame, mode="bilinear")
        return images

    def _encode(self, images: Tensor) -> Tensor:
        return _by_cell(encode(self._network, images))

    def _window_means(self, images: Tensor) -> Tensor:
        return self._pooling.pool(_cell_means(images))

    def _as_maps(self, by_cell: Tensor) -> Tensor:
        """Turns (batch, cells, channels) into (batch, channels, rows, columns)."""
        return by_cell.mT.unflatten(2, self._grid)


def _by_cell(maps: Tensor) -> Tensor:
    """Turns (batch, channels, rows, columns) into (batch, cells, channels)."""
    return maps.flatten(2).mT


def _cell_means(images: Tensor) -> Tensor:
    return _by_cell(functional.avg_pool2d(images, CELL))


def _fading_envelope(setting: NeuroFovea, frame: Size) -> Tensor:
    """The factor on a texform's contrast, which keeps stray texture out of the background."""
    box = envelope(setting.preparation(), frame, _ENVELOPE_WIDTH)
    if box is None:
        return torch.ones(1)
    # Only the noise strays. Where much of the object shows through, its corners must not fade.
    return 1 - setting.alpha**4 * (1 - box)


def _match_contrast_on_gray(images: Tensor, weights: Tensor, targets: Targets) -> Tensor:
    """Gives images their sources' mean and SD. The plain `match` would shift the background, and this leaves it."""
    weights = weights / weights.mean((2, 3), keepdim=True).clamp_min(1e-6)
    for _ in range(_CONTRAST_ROUNDS):
        sd = images.std((2, 3), keepdim=True).clamp_min(1e-6)
        gain = (targets["pixel_sd"] / sd).clamp_max(_LARGEST_GAIN)
        images = GRAY + gain * (images - GRAY)
        missing_mean = targets["pixel_mean"] - images.mean((2, 3), keepdim=True)
        images = (images + weights * missing_mean).clamp(0, 1)
    return images
