"""The pooled statistics of log-polar windows, matched loosely and from coarse to fine.

A tight match brings the object back, so the weights and the number of steps are part of the model.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from factory.synthesis.api import Context, Model
from factory.synthesis.backend import OnProgress
from factory.synthesis.lbfgs import Descent, Problem
from factory.synthesis.models.freeman_simoncelli.blending import Blender
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.parameters import Size
from factory.synthesis.pyramid import steerable, windows
from factory.synthesis.pyramid.atlas import joined
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.groups import named_groups
from factory.synthesis.pyramid.pooled_loss import Floors, PooledLoss, Weighting
from factory.synthesis.pyramid.pooled_statistics import PooledStatistics, Statistics, by_map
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
    highpass_variance=4,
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
        self._periphery = 1 - self._center
        # A sliver of under one pixel has no statistics to speak of, and its neighbors cover it.
        matched = windows.near([w for w in every if w.weights.sum() >= 1], frame, setting.crop(frame))
        areas = torch.tensor([window.weights.sum() for window in matched], dtype=torch.float32, device=context.device)
        by_level = windows.at_each_level(matched, frame, setting.scales)
        self._pooled = PooledStatistics(setting, frame, by_level, areas, highpass_lags=True)
        self._distance = PooledLoss(_WEIGHTING, self._pooled, areas / areas.sum())
        self._blenders = [Blender(level, areas) for level in self._pooled.windowed]
        boxes = (envelope(setting.preparation(), level.grid, _ENVELOPE_WIDTH) for level in self._pooled.levels)
        self._envelopes = [box.to(context.device) for box in boxes if box is not None]
        *rings, last = self._pooled.levels
        masks = [mask[None] for mask in (rings[0].high, *(level.ring for level in rings), last.low)]
        self._radial_bands = {
            level: FilterBank(rings[level].grid, masks[level + 1 if level else 0 :], areas)
            for level, _, _ in self._stages()
        }

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return named_groups(self._pooled, images)

    def analyze(self, sources: Tensor) -> Targets:
        stacked, last, own = self._pooled(sources), self.setting.scales, self.setting.orientations
        statistics, sds = by_map(stacked), []
        for kind, level in ("highpass", 0), *(("phases", level) for level in range(last)), ("lowpass", last):
            variance = statistics[kind, level].variance[..., :own].sum(2)
            sd = variance.sqrt() + _CALM * (self._distance.areas * variance).sum(1, keepdim=True).sqrt() + 1e-5
            # The harmonic mean keeps a busy window from spilling into a calm one.
            sds.append(self._gathered_sd(1 / self._blenders[level].blend(1 / sd, 1 / sd.amin(1)), level))
        return {
            "sd": joined(sds)[:, None],  # as the radial bands are laid out
            "means": self._means(statistics["lowpass", last].mean[..., 0], sources.mean((1, 2, 3))),
            "center": self._center * sources,
            **pixel_range(sources),
            **self._distance.targets(stacked, self._distance.floors(statistics, self._floors(statistics))),
        }

    def _floors(self, statistics: Statistics) -> Floors:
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
        inside, blender = sd * self._envelopes[level], self._blenders[level]
        kept = (blender.means(inside**2) / blender.means(sd**2)).sqrt().clamp_min(_LEAST_KEPT)
        return inside / blender.blend(kept, torch.ones_like(kept[:, 0]))

    def _means(self, means: Tensor, elsewhere: Tensor) -> Tensor:
        """A smooth map on the coarsest grid that has about the windows' means."""
        blender = self._blenders[-1]
        if not self._envelopes:
            return blender.blend(means, elsewhere)
        box = self._envelopes[-1]
        maps, reach = torch.full_like(box, BACKGROUND / 255), blender.means(box) + _LEAST_REACH
        for _ in range(_ROUNDS):
            maps = maps + box * blender.blend((means - blender.means(maps)) / reach, torch.zeros_like(elsewhere))
        return maps

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return self._distance(self._pooled(images), targets)

    def _with_center(self, images: Tensor, targets: Targets) -> Tensor:
        return torch.addcmul(targets["center"], images, self._periphery) if images.shape[2:] == self.frame else images

    def _by_band(self, level: int, gains: Tensor) -> Callable[[Tensor], Tensor]:
        """Splits images on that level into radial bands, scales each by its local gain, and sums them."""
        bank = self._radial_bands[level]
        sheets = bank.atlas.split(gains[..., -bank.atlas.length :])
        # The transpose dilutes a coarse band over all the pixels, which this makes up for.
        gains = joined(
            [sheet * (bank.atlas.areas[0] / area) for sheet, area in zip(sheets, bank.atlas.areas, strict=True)]
        )
        return lambda images: bank.transposed(bank.apply(images[:, 0]).mul_(gains))[:, None]

    def _local_noise(self, noise: Tensor, targets: Targets) -> Tensor:
        """Gives each band of white noise its local SD."""
        bank = self._radial_bands[0]
        pairs = zip(bank.atlas.split(targets["sd"]), bank.atlas.split(bank.apply(noise[:, 0])), strict=True)
        return self._by_band(0, joined([sd / band.std((3, 4), keepdim=True) for sd, band in pairs]))(noise)

    def _on_level(self, images: Tensor, level: int) -> Tensor:
        """Resampled in the frequency domain."""
        spectrum, height = torch.fft.fft2(images, norm="forward"), self.frame.height >> level
        while spectrum.shape[2] != height:
            spectrum = steerable.double(spectrum) if spectrum.shape[2] < height else steerable.halve(spectrum)
        return torch.fft.ifft2(spectrum, norm="forward").real

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        low, high = map(per_image, bounds(targets))
        images = self._on_level(targets["means"], 0) + self._local_noise(noise, targets)
        losses = [self.loss(self._with_center(images.clamp(low, high), targets), targets)[:, None]]
        stages, done = [], 0.0
        for level, steps, share in self._stages():
            start = self._on_level(images, level) if level else images
            problem = Problem(
                lambda trial: self.loss(self._with_center(trial, targets), targets),
                start,
                bounds(targets),
                self._by_band(level, targets["sd"] ** 2),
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
