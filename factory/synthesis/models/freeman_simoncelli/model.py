"""The pooled statistics of log-polar windows, matched from coarse to fine.

A tight match brings an object back, so for a texform the weights and the number of steps are part of the model.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress, part_of
from factory.synthesis.geometry import windows
from factory.synthesis.matching.colors import covariance
from factory.synthesis.models.freeman_simoncelli import gamut
from factory.synthesis.models.freeman_simoncelli.local_contrast import LocalContrast
from factory.synthesis.models.freeman_simoncelli.setting import Pooled
from factory.synthesis.optimize.lbfgs import Descent, Problem
from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.components import Components, color_basis
from factory.synthesis.pyramid.groups import named_groups
from factory.synthesis.pyramid.pooled_loss import PooledLoss
from factory.synthesis.pyramid.pooled_statistics import ByComponent, PooledStatistics, by_map, component_variances
from factory.synthesis.pyramid.pooled_targets import PooledTargets, Weighting, floor_under
from factory.synthesis.pyramid.whitening import PatchWhitening
from factory.synthesis.quality.faults import Attempt, missed_statistics
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets, bounds, per_image, pixel_range, wide_bounds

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
# These are shares of the strongest band's variance.
_EMPTY_BELOW = 0.15
_EMPTY_FLOOR = 1.0
_COLOR_FLOOR = 0.02  # Clipping a channel leaves traces in the empty bands of a weak component.
_OUT_OF_GAMUT_WEIGHT = 100

# A descent has failed if it ends above this share of its starting loss. That start already has the local contrasts.
_FAILED_SHARE = 0.5
_LEAST_JUDGED_ITERATIONS = 50  # A shorter run is unfinished on purpose.


class _Stage(NamedTuple):
    """One part of the descent from coarse to fine."""

    level: int
    iterations: int

    @property
    def work(self) -> float:
        return self.iterations / 4**self.level


class MetamerModel(Model[Pooled]):
    weighting = _WEIGHTING
    stray_share = 0.001  # The hues of this share of the pixels, such as highlights, are not to spread.

    def __init__(self, setting: Pooled, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        all_windows = windows.log_polar(frame, setting.scale, setting.aspect, setting.fixation, setting.fovea())
        center = windows.center(all_windows, frame, setting.fixation, setting.fovea())
        self._center = torch.from_numpy(center).float().to(context.device)
        self._periphery = 1 - self._center

        # A sliver of under one pixel has no statistics to speak of, and its neighbors cover it.
        without_slivers = [window for window in all_windows if window.weights.sum() >= 1]
        matched = windows.near(without_slivers, frame, setting.crop(frame))
        areas = torch.tensor([window.weights.sum() for window in matched], dtype=torch.float32, device=context.device)
        by_level = windows.at_each_level(matched, frame, setting.scales)
        self._pooled = PooledStatistics(setting, frame, by_level, areas, highpass_lags=True)
        self._targets = PooledTargets(self._pooled, self.weighting, areas / areas.sum())
        self._distance = PooledLoss(self._pooled, self.weighting.lag_whitening)
        self._local_contrast = LocalContrast(self._pooled)

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return self.statistics_beside(images, images)

    def statistics_beside(self, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
        return named_groups(self._pooled, images, originals)

    def analyze(self, sources: Tensor) -> Targets:
        basis = color_basis(covariance(sources))
        components = Components(basis)
        stacked = self._pooled(sources, components)
        statistics = by_map(stacked)
        variances = component_variances(statistics)
        floors = self._targets.floors(statistics, components, self._periodic_floors(variances))
        window_means = statistics["lowpass", self.setting.scales].mean
        targets = {
            "sd": self._local_contrast.sd_maps(variances, self._targets.mean_over_windows),
            "means": self._local_contrast.mean_map(window_means, sources, components),
            "center": self._center * sources,
            **basis,
            **pixel_range(sources),
            **self._targets(stacked, floors),
        }
        if self.setting.color:
            targets |= gamut.of_sources(sources, self.stray_share)
        return targets

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return self._distance(self._pooled(images, Components(targets)), targets)

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        # In color, `gamut` keeps the range instead of the optimizer.
        limits = wide_bounds(targets) if self.setting.color else bounds(targets)
        components = Components(targets)
        images = self._start(noise, targets)
        clamped_start = images.clamp(*map(per_image, limits))
        starting_loss = self.loss(self._finished(clamped_start, targets), targets)

        stages = self._stages()
        total_work = sum(stage.work for stage in stages)
        share_done = 0.0
        descents = []
        for stage in stages:
            start = images if stage.level == 0 else self._resampled(images, stage.level)
            problem = Problem(
                loss=lambda trial: self._trial_loss(trial, targets),
                start=start,
                bounds=limits,
                precondition=components.preconditioner(self._local_contrast.filter(stage.level, targets["sd"] ** 2)),
            )
            share = stage.work / total_work
            stage_progress = part_of(progress, share_done, share_done + share)
            descent = self.context.backend.minimize(problem, stage.iterations, stage_progress)
            if stage.level == 0:
                images = descent.images
            else:  # The finer frequencies stay as they were.
                images = images + self._resampled(descent.images - start, level=0)
            share_done += share
            descents.append(descent)

        images = self._finished(images, targets)
        low, high = map(per_image, bounds(targets))
        return Descent(
            images=images,
            losses=torch.cat([starting_loss[:, None], *(descent.losses[:, 1:] for descent in descents)], 1),
            iterations=torch.stack([descent.iterations for descent in descents]).sum(0),
            evaluations=torch.stack([descent.evaluations for descent in descents]).sum(0),
            stalled=descents[-1].stalled,
            clipped=(images < low + 1e-6) | (images > high - 1e-6),
        )

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _LEAST_JUDGED_ITERATIONS:
            return None
        return missed_statistics(attempt, float(attempt.losses[-1]), _FAILED_SHARE)

    def _start(self, noise: Tensor, targets: Targets) -> Tensor:
        """The picture that the user chose, or else noise with the windows' means and contrasts."""
        picture = self.start_picture(noise)
        if picture is not None:
            return picture
        means = self._resampled(targets["means"], level=0)
        return Components(targets).as_colors(means + self._local_contrast.shaped_noise(noise, targets["sd"]))

    def _stages(self) -> list[_Stage]:
        """At a quarter of the size, at half of it, and at the full size, as far as the pyramid has those levels."""
        total = self.setting.iterations
        coarsest_level = self.setting.scales - 1
        stages = []
        for level, share in zip((2, 1), self.setting.coarse_shares, strict=True):
            iterations = max(1, min(int(share * total), total - 2))  # Each stage gets at least one.
            stages.append(_Stage(min(level, coarsest_level), iterations))
        remaining = total - sum(stage.iterations for stage in stages)
        assert remaining > 0, "the coarse shares leave no iteration for the full size"
        return [*stages, _Stage(0, remaining)]

    def _periodic_floors(self, variances: ByComponent) -> ByComponent:
        """A periodic source has empty coarse bands and constant magnitudes, whose errors would swamp all others.

        Those count against the strongest band that is no coarser. Coarser ones are left out, unlike for a texture, as
        an object's silhouette outweighs its detail without making that empty.
        """
        usual = {key: self._targets.mean_over_windows(variance) for key, variance in variances.items()}
        color_floor = _COLOR_FLOOR * self.weighting.floor if self.setting.color else 0
        floors = {}
        for (kind, level), variance in usual.items():
            if kind == "channels":
                continue
            band_levels = range(min(level + 1, self.setting.scales))
            bands = [usual["highpass", 0], *(usual["phases", band_level] for band_level in band_levels)]
            strongest = torch.stack(bands).amax(0)
            floors[kind, level] = floor_under(variance, strongest, _EMPTY_BELOW, _EMPTY_FLOOR) + color_floor
        return floors

    def _trial_loss(self, trial: Tensor, targets: Targets) -> Tensor:
        if not self.setting.color:
            return self.loss(self._with_center(trial, targets), targets)
        # Nothing else would draw a pixel back that has left the gamut, and patches of such pixels come out flat.
        inside = gamut.within(trial, targets)
        excess = Components(targets).of(trial - inside).square().mean((1, 2, 3))
        return self.loss(self._with_center(inside, targets), targets) + _OUT_OF_GAMUT_WEIGHT * excess

    def _finished(self, images: Tensor, targets: Targets) -> Tensor:
        if self.setting.color:
            images = gamut.within(images, targets)
        return self._with_center(images, targets)

    def _with_center(self, images: Tensor, targets: Targets) -> Tensor:
        """Copies the source into the hole at fixation. The coarse stages do without that."""
        if images.shape[2:] != self.frame:
            return images
        return torch.addcmul(targets["center"], images, self._periphery)

    def _resampled(self, images: Tensor, level: int) -> Tensor:
        """The images on that level's grid, by way of their spectrum."""
        height = self.frame.height >> level
        spectrum = torch.fft.fft2(images, norm="forward")
        while spectrum.shape[2] < height:
            spectrum = steerable.double(spectrum)
        while spectrum.shape[2] > height:
            spectrum = steerable.halve(spectrum)
        return torch.fft.ifft2(spectrum, norm="forward").real


class SceneModel(MetamerModel):
    """A metamer is matched more closely than a texform, and keeps all of its source's hues."""

    weighting = replace(_WEIGHTING, floor=0.03, kurtosis=0.3, low_residual=0.1)
    stray_share = 0
