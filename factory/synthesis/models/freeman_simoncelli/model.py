"""The pooled statistics of log-polar windows, matched loosely and from coarse to fine.

A tight match brings the object back, so the weights and the number of steps are part of the model.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.api import Context, Model
from factory.synthesis.backend import OnProgress
from factory.synthesis.lbfgs import Descent, Problem
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.parameters import Size
from factory.synthesis.pyramid import steerable, windows
from factory.synthesis.pyramid.groups import named_groups
from factory.synthesis.pyramid.pooled_loss import PooledLoss, Weighting
from factory.synthesis.pyramid.pooled_statistics import PooledStatistics, Statistics
from factory.synthesis.pyramid.whitening import PatchWhitening
from factory.synthesis.setting import BACKGROUND
from factory.synthesis.targets import Targets, bounds, per_image, pixel_range
from factory.synthesis.texforms.envelope import envelope

_WEIGHTING = Weighting(
    floor=0.3,
    lag_whitening=PatchWhitening(ridge=0.04),
    band_ridge=0.1,
    mean=10,
    magnitude_mean=3,
    variance=4,
    skew=0.6,
    kurtosis=0,
    low_residual=0,
    lags=0.4,
    magnitude_lags=0.12,
    parents=1,
)
_CALM = 0.03  # a flat window's SD in the start and the preconditioner, as a share of the band's
_EMPTY_BELOW, _EMPTY_FLOOR = 0.15, 1.0  # shares of the strongest band's variance
_ENVELOPE_WIDTH = 0.94
_LEAST_KEPT = 0.5  # of a window's SD; one that lies mostly outside the envelope is not made up for in full
_LEAST_REACH = 0.1  # likewise for its mean
_ROUNDS = 3  # windows overlap, so one correction falls short


class MetamerModel(Model[FastFs]):
    def __init__(self, setting: FastFs, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        every = windows.log_polar(frame, setting.scale, setting.aspect, setting.fixation)
        self._center = torch.from_numpy(windows.center(every, frame, setting.fixation)).float().to(context.device)
        # A sliver of under one pixel has no statistics to speak of, and its neighbors cover it.
        matched = windows.near([w for w in every if w.weights.sum() >= 1], frame, setting.crop(frame))
        self._windows = windows.at_each_level(matched, frame, setting.scales)
        areas = torch.tensor([window.weights.sum() for window in matched], dtype=torch.float32, device=context.device)
        self._pooled = PooledStatistics(setting, frame, self._windows, areas)
        self._distance = PooledLoss(_WEIGHTING, areas / areas.sum(), setting.orientations)
        boxes = (envelope(setting.preparation(), level.grid, _ENVELOPE_WIDTH) for level in self._pooled.levels)
        self._envelopes = [box.to(context.device) for box in boxes if box is not None]

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return named_groups(self._pooled(images, highpass_lags=True), self.setting.scales, self.setting.orientations)

    def analyze(self, sources: Tensor) -> Targets:
        statistics = self._pooled(sources, highpass_lags=True)
        targets = self._distance.targets(statistics, self._floors(statistics))
        targets |= pixel_range(sources) | {"center": self._center * sources}
        last = self.setting.scales
        variances = [targets[f"phases{level}.variance"].sum(2) for level in range(last)]
        variances += [targets[f"lowpass{last}.variance"][..., 0], targets["highpass0.variance"][..., 0]]
        for band, variance in enumerate(variances):
            sd = variance.sqrt()
            sd = sd + _CALM * (self._distance.areas * variance).sum(1, keepdim=True).sqrt() + 1e-5
            # The harmonic mean keeps a busy window from spilling into a calm one.
            level = band % (last + 1)
            targets[f"sd{band}"] = self._gathered_sd(1 / self._blend(1 / sd, level, 1 / sd.amin(1)), level)
        return targets | {"means": self._means(targets[f"lowpass{last}.mean"][..., 0], sources.mean((1, 2, 3)))}

    def _floors(self, statistics: Statistics) -> dict[tuple[str, int], Tensor]:
        """A periodic source has empty coarse bands and constant magnitudes, whose errors would swamp all others.

        Those count against the strongest band that is no coarser. Coarser ones are left out, unlike for a texture, as
        an object's silhouette outweighs its detail without making that empty.
        """
        variances = {key: self._averaged(moments.variance) for key, moments in statistics.items()}
        floors = {}
        for (kind, level), variance in variances.items():
            bands = [("highpass", 0), *(("phases", finer) for finer in range(min(level + 1, self.setting.scales)))]
            strongest = torch.stack([variances[band] for band in bands]).amax(0) + 1e-20
            floors[kind, level] = _EMPTY_FLOOR * strongest / (1 + (variance / (_EMPTY_BELOW * strongest)) ** 4)
        return floors

    def _averaged(self, variances: Tensor) -> Tensor:
        """Over the windows and the orientations."""
        return self._distance.averaged(variances[..., : self.setting.orientations].mean(2, keepdim=True))

    def _gathered_sd(self, sd: Tensor, level: int) -> Tensor:
        """Draws each window's contrast into the envelope, both in the start and in the steps."""
        if not self._envelopes:
            return sd
        inside = sd * self._envelopes[level]
        kept = (self._pool(inside**2, level) / self._pool(sd**2, level)).sqrt().clamp_min(_LEAST_KEPT)
        return inside / self._blend(kept, level, torch.ones_like(kept[:, 0]))

    def _means(self, means: Tensor, elsewhere: Tensor) -> Tensor:
        """A smooth map on the coarsest grid that has about the windows' means."""
        last = self.setting.scales
        if not self._envelopes:
            return self._blend(means, last, elsewhere)
        box = self._envelopes[last]
        maps, reach = torch.full_like(box, BACKGROUND / 255), self._pool(box, last) + _LEAST_REACH
        for _ in range(_ROUNDS):
            missing = (means - self._pool(maps, last)) / reach
            maps = maps + box * self._blend(missing, last, torch.zeros_like(elsewhere))
        return maps

    def _pool(self, maps: Tensor, level: int) -> Tensor:
        """The mean of each window."""
        return self._pooled.poolings[level].measure(maps.contiguous()).mean[..., 0]

    def _blend(self, values: Tensor, level: int, elsewhere: Tensor) -> Tensor:
        """(batch, window) values as smooth maps on a level's grid."""
        grid, given = self._pooled.levels[level].grid, values.cpu().numpy()
        maps, cover = np.zeros((len(values), *grid)), np.zeros(grid)
        for index, window in enumerate(self._windows[level]):
            maps[:, *window.area] += given[:, index, None, None] * window.weights
            cover[window.area] += window.weights
        maps += (1 - cover).clip(0) * elsewhere.cpu().numpy()[:, None, None]
        return torch.from_numpy(maps).to(values)[:, None]

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return self._distance(self._pooled(images, highpass_lags=True), targets)

    def _with_center(self, images: Tensor, targets: Targets) -> Tensor:
        return torch.addcmul(targets["center"], images, 1 - self._center) if images.shape[2:] == self.frame else images

    def _by_band(self, images: Tensor, first: int, targets: Targets, as_noise: bool = False) -> Tensor:
        """Splits images on level `first` into radial bands, scales each by its local variance, and sums them.

        `as_noise` instead gives each band of white noise its local SD.
        """
        levels, last = self._pooled.levels, self.setting.scales
        total: Tensor | None = None
        spectra = list(enumerate(steerable.spectra(images, last + 1 - first), first))
        for index, spectrum in reversed(spectra):
            level = levels[index]
            masks = {index: level.ring if index < last else level.low} | ({last + 1: level.high} if index == 0 else {})
            total = torch.zeros_like(spectrum) if total is None else steerable.double(total)
            for band, mask in masks.items():
                part, sd = steerable.filtered(spectrum, mask[:, : mask.shape[1] // 2 + 1]), targets[f"sd{band}"]
                gain = sd / part.std((2, 3), keepdim=True) if as_noise else sd * sd
                total = total + mask * steerable.analyze(gain * part)
        assert total is not None
        return steerable.filtered(total)

    def _on_level(self, images: Tensor, level: int) -> Tensor:
        """Resampled in the frequency domain."""
        spectrum, height = steerable.analyze(images), self.frame.height >> level
        while spectrum.shape[2] != height:
            spectrum = steerable.double(spectrum) if spectrum.shape[2] < height else steerable.halve(spectrum)
        return torch.fft.ifft2(spectrum, norm="forward").real

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        low, high = map(per_image, bounds(targets))
        images = self._on_level(targets["means"], 0) + self._by_band(noise, 0, targets, as_noise=True)
        losses = [self.loss(self._with_center(images.clamp(low, high), targets), targets)[:, None]]
        stages, done = [], 0.0
        for level, steps, share in self._stages():
            start = self._on_level(images, level) if level else images
            problem = Problem(
                lambda trial: self.loss(self._with_center(trial, targets), targets),
                start,
                bounds(targets),
                partial(self._by_band, first=level, targets=targets),
            )
            stage = self.context.backend.minimize(problem, steps, _part_of(progress, done, share))
            images = images + self._on_level(stage.images - start, 0) if level else stage.images
            done += share
            stages.append(stage)
        return replace(
            stages[-1],
            images=self._with_center(images, targets),
            losses=torch.cat(losses + [stage.losses[:, 1:] for stage in stages], 1),
            iterations=torch.stack([stage.iterations for stage in stages]).sum(0),
            evaluations=torch.stack([stage.evaluations for stage in stages]).sum(0),
        )

    def _stages(self) -> list[tuple[int, int, float]]:
        """From coarse to fine: each stage's level, its steps, and its share of the work."""
        total = self.setting.iterations
        steps = [max(1, min(int(share * total), total - 2)) for share in self.setting.coarse_shares]
        steps.append(total - sum(steps))
        levels = [min(level, self.setting.scales - 1) for level in (2, 1, 0)]
        work = [count / 4**level for level, count in zip(levels, steps, strict=True)]
        return list(zip(levels, steps, (part / sum(work) for part in work), strict=True))


def _part_of(progress: OnProgress, done: float, share: float) -> OnProgress:
    return lambda part: progress(done + share * part)
