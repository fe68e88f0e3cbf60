"""The pooled statistics of log-polar windows, matched from coarse to fine.

A tight match brings an object back, so for a texform the weights and the number of steps are part of the model.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching.colors import covariance
from factory.synthesis.models.freeman_simoncelli import gamut
from factory.synthesis.models.freeman_simoncelli.blending import Blender
from factory.synthesis.models.freeman_simoncelli.setting import Pooled
from factory.synthesis.optimize.lbfgs import Descent, Problem
from factory.synthesis.pyramid import steerable, windows
from factory.synthesis.pyramid.atlas import joined
from factory.synthesis.pyramid.components import Components, color_basis
from factory.synthesis.pyramid.envelope import envelope
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.groups import named_groups
from factory.synthesis.pyramid.pooled_loss import PooledLoss, Weighting, floor_under
from factory.synthesis.pyramid.pooled_statistics import ByComponent, PooledStatistics, by_map, component_variances
from factory.synthesis.pyramid.whitening import PatchWhitening
from factory.synthesis.quality.faults import Attempt, missed_statistics
from factory.synthesis.settings.base import BACKGROUND
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets, bounds, out_of_reach, per_image, pixel_range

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
    colors=4,
)
_CALM = 0.03  # a flat window's SD in the start and the preconditioner, as a share of the band's
_EMPTY_BELOW, _EMPTY_FLOOR = 0.15, 1.0  # shares of the strongest band's variance
_COLOR_FLOOR = 0.02  # clipping a channel leaves traces in the empty bands of a weak component
_GAMUT_PULL = 100
_ENVELOPE_WIDTH = 0.94
_LEAST_KEPT = 0.5  # of a window's SD; one that lies mostly outside the envelope is not made up for in full
_LEAST_REACH = 0.1  # likewise for its mean
_JUDGED_FROM = 50  # iterations
_FAILED_SHARE = 0.5  # of the starting loss, which is that of noise that already has the local contrasts
_ROUNDS = 3  # windows overlap, so one correction falls short


class MetamerModel(Model[Pooled]):
    weighting = _WEIGHTING
    stray_share = 0.001  # of the pixels, such as highlights, whose hues are not to spread

    def __init__(self, setting: Pooled, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        every = windows.log_polar(frame, setting.scale, setting.aspect, setting.fixation, setting.fovea())
        center = windows.center(every, frame, setting.fixation, setting.fovea())
        self._center = torch.from_numpy(center).float().to(context.device)
        self._periphery = 1 - self._center
        # A sliver of under one pixel has no statistics to speak of, and its neighbors cover it.
        matched = windows.near([w for w in every if w.weights.sum() >= 1], frame, setting.crop(frame))
        areas = torch.tensor([window.weights.sum() for window in matched], dtype=torch.float32, device=context.device)
        by_level = windows.at_each_level(matched, frame, setting.scales)
        self._pooled = PooledStatistics(setting, frame, by_level, areas, highpass_lags=True)
        self._distance = PooledLoss(self.weighting, self._pooled, areas / areas.sum())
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
        return self.statistics_beside(images, images)

    def statistics_beside(self, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
        return named_groups(self._pooled, images, originals)

    def analyze(self, sources: Tensor) -> Targets:
        components = Components(basis := color_basis(covariance(sources)))
        stacked, last = self._pooled(sources, components), self.setting.scales
        statistics, sds = by_map(stacked), []
        variances = component_variances(statistics)
        for kind, level in ("highpass", 0), *(("phases", level) for level in range(last)), ("lowpass", last):
            variance = variances[kind, level] * (self.setting.orientations if kind == "phases" else 1)
            sd = variance.sqrt() + _CALM * self._distance.averaged(variance).sqrt() + 1e-5
            # The harmonic mean keeps a busy window from spilling into a calm one.
            sds.append(self._gathered_sd(1 / self._blenders[level].blend(1 / sd, 1 / sd.amin(1)), level))
        overall = sources.mean((2, 3), keepdim=True)
        background = components.of(torch.full_like(overall, BACKGROUND / 255) if self._envelopes else overall)
        return {
            "sd": joined(sds),  # as the radial bands are laid out
            "means": self._means(statistics["lowpass", last].mean, background),
            "center": self._center * sources,
            **(gamut.of_sources(sources, self.stray_share) if self.setting.color else {}),
            **basis,
            **pixel_range(sources),
            **self._distance.targets(stacked, self._distance.floors(statistics, components, self._floors(variances))),
        }

    def _floors(self, variances: ByComponent) -> ByComponent:
        """A periodic source has empty coarse bands and constant magnitudes, whose errors would swamp all others.

        Those count against the strongest band that is no coarser. Coarser ones are left out, unlike for a texture, as
        an object's silhouette outweighs its detail without making that empty.
        """
        variances = {key: self._distance.averaged(one) for key, one in variances.items() if key[0] != "channels"}
        floors, of_color = {}, self.setting.color * _COLOR_FLOOR * self.weighting.floor
        for (kind, level), variance in variances.items():
            bands = [("highpass", 0), *(("phases", finer) for finer in range(min(level + 1, self.setting.scales)))]
            strongest = torch.stack([variances[band] for band in bands]).amax(0)
            floors[kind, level] = floor_under(variance, strongest, _EMPTY_BELOW, _EMPTY_FLOOR) + of_color
        return floors

    def _gathered_sd(self, sd: Tensor, level: int) -> Tensor:
        """Draws each window's contrast into the envelope, both in the start and in the steps."""
        if not self._envelopes:
            return sd
        inside, blender = sd * self._envelopes[level], self._blenders[level]
        kept = (blender.means(inside**2) / blender.means(sd**2)).sqrt().clamp_min(_LEAST_KEPT)
        return inside / blender.blend(kept, torch.ones_like(kept[:, 0]))

    def _means(self, means: Tensor, background: Tensor) -> Tensor:
        """A smooth map on the coarsest grid that has about the windows' means."""
        blender = self._blenders[-1]
        if not self._envelopes:
            return blender.blend(means, background.flatten(1))
        box = self._envelopes[-1]
        maps, reach = background * torch.ones_like(box), blender.means(box) + _LEAST_REACH
        for _ in range(_ROUNDS):
            maps = maps + box * blender.blend((means - blender.means(maps)) / reach, torch.zeros_like(means[:, 0]))
        return maps

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return self._distance(self._pooled(images, Components(targets)), targets)

    def _finished(self, images: Tensor, targets: Targets) -> Tensor:
        return self._with_center(gamut.within(images, targets) if self.setting.color else images, targets)

    def _with_center(self, images: Tensor, targets: Targets) -> Tensor:
        return torch.addcmul(targets["center"], images, self._periphery) if images.shape[2:] == self.frame else images

    def _trial_loss(self, trial: Tensor, targets: Targets) -> Tensor:
        if not self.setting.color:
            return self.loss(self._with_center(trial, targets), targets)
        # Nothing else would draw a pixel back that has left the gamut, and patches of such pixels come out flat.
        inside = gamut.within(trial, targets)
        straying = Components(targets).of(trial - inside).square().mean((1, 2, 3))
        return self.loss(self._with_center(inside, targets), targets) + _GAMUT_PULL * straying

    def _by_band(self, level: int, gains: Tensor) -> Callable[[Tensor], Tensor]:
        """Splits images on that level into radial bands, scales each by its local gain, and sums them."""
        bank = self._radial_bands[level]
        sheets = bank.atlas.split(gains[..., -bank.atlas.length :])
        # The transpose dilutes a coarse band over all the pixels, which this makes up for.
        gains = joined(
            [sheet * (bank.atlas.areas[0] / area) for sheet, area in zip(sheets, bank.atlas.areas, strict=True)]
        )
        gains = gains.flatten(0, 1)[:, None, None]
        return lambda images: bank.transposed(bank.apply(images.flatten(0, 1)).mul_(gains)).reshape(images.shape)

    def _local_noise(self, noise: Tensor, targets: Targets) -> Tensor:
        """Gives each band of white noise its local SD."""
        bank = self._radial_bands[0]
        bands = bank.apply(noise.flatten(0, 1)).reshape(*noise.shape[:2], -1)
        pairs = zip(bank.atlas.split(targets["sd"]), bank.atlas.split(bands), strict=True)
        return self._by_band(0, joined([sd / band.std((2, 3), keepdim=True) for sd, band in pairs]))(noise)

    def _on_level(self, images: Tensor, level: int) -> Tensor:
        """Resampled in the frequency domain."""
        spectrum, height = torch.fft.fft2(images, norm="forward"), self.frame.height >> level
        while spectrum.shape[2] != height:
            spectrum = steerable.double(spectrum) if spectrum.shape[2] < height else steerable.halve(spectrum)
        return torch.fft.ifft2(spectrum, norm="forward").real

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        # In color, `gamut` keeps the range instead.
        limits = out_of_reach(targets) if self.setting.color else bounds(targets)
        components = Components(targets)
        images = components.as_colors(self._on_level(targets["means"], 0) + self._local_noise(noise, targets))
        losses = [self.loss(self._finished(images.clamp(*map(per_image, limits)), targets), targets)[:, None]]
        stages, done = [], 0.0
        for level, steps, share in self._stages():
            start = self._on_level(images, level) if level else images
            problem = Problem(
                lambda trial: self._trial_loss(trial, targets),
                start,
                limits,
                components.preconditioner(self._by_band(level, targets["sd"] ** 2)),
            )
            stage = self.context.backend.minimize(problem, steps, _part_of(progress, done, share))
            images = images + self._on_level(stage.images - start, 0) if level else stage.images
            done += share
            stages.append(stage)
        images, (low, high) = self._finished(images, targets), map(per_image, bounds(targets))
        return replace(
            stages[-1],
            images=images,
            clipped=(images < low + 1e-6) | (images > high - 1e-6),
            losses=torch.cat(losses + [stage.losses[:, 1:] for stage in stages], 1),
            iterations=torch.stack([stage.iterations for stage in stages]).sum(0),
            evaluations=torch.stack([stage.evaluations for stage in stages]).sum(0),
        )

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _JUDGED_FROM:  # a shorter run is unfinished on purpose
            return None
        return missed_statistics(attempt, float(attempt.losses[-1]), _FAILED_SHARE)

    def _stages(self) -> list[tuple[int, int, float]]:
        """From coarse to fine: each stage's level, its steps, and its share of the work."""
        total = self.setting.iterations
        steps = [max(1, min(int(share * total), total - 2)) for share in self.setting.coarse_shares]
        steps.append(total - sum(steps))
        levels = [min(level, self.setting.scales - 1) for level in (2, 1, 0)]
        work = [count / 4**level for level, count in zip(levels, steps, strict=True)]
        return list(zip(levels, steps, (part / sum(work) for part in work), strict=True))


class SceneModel(MetamerModel):
    weighting = replace(_WEIGHTING, floor=0.03, kurtosis=0.3, low_residual=0.1)
    stray_share = 0


def _part_of(progress: OnProgress, done: float, share: float) -> OnProgress:
    return lambda part: progress(done + share * part)
