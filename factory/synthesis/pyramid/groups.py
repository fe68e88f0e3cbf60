"""The pooled statistics under the names of the field, for users' own analyses."""

import torch
from torch import Tensor

from factory.synthesis.matching.colors import covariance
from factory.synthesis.pyramid.components import Components, color_basis
from factory.synthesis.pyramid.pooled_statistics import PooledStatistics, by_map
from factory.synthesis.pyramid.pooling import Moments

_LEAST_VARIANCE = 1e-10  # This is about one 16-bit level. It gives a flat window a skew and a kurtosis of 0.


def _skew_and_kurtosis(moments: Moments) -> Tensor:
    variance = moments.variance.double() + _LEAST_VARIANCE
    return (moments.shape / torch.stack([variance**1.5, variance**2], 3)).to(moments.shape.dtype)


def _four_moments(moments: Moments) -> Tensor:
    return torch.cat([moments.mean[..., None], moments.variance[..., None], _skew_and_kurtosis(moments)], 3)


def _without_lone_component(values: Tensor) -> Tensor:
    """A gray image's statistics have no axis for its one component."""
    return values.squeeze(2)


def named_groups(pooled: PooledStatistics, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
    """Each group starts with (batch, window). Scales go from fine to coarse. Color is in the originals' components."""
    components = Components(color_basis(covariance(originals)))
    statistics = by_map(pooled(images, components))
    scales = pooled.setting.scales
    bands = slice(None, pooled.band_count)
    parents = slice(pooled.band_count, None)

    pixels = statistics["pixels", 0]
    channels = statistics.get(("channels", 0), pixels)
    highpass = statistics["highpass", 0]
    lowpass = [statistics["lowpass", level] for level in range(scales + 1)]
    magnitudes = [statistics["magnitudes", level] for level in range(scales)]
    phases = [statistics["phases", level] for level in range(scales)]

    band_means = [level.mean[..., bands] for level in magnitudes]
    magnitude_means = [statistics["modulus", 0].mean, *band_means, statistics["residual", scales].mean]
    groups = {
        "pixel_moments": _without_lone_component(_four_moments(channels)),
        "highpass_variance": highpass.variance,
        "magnitude_means": torch.cat(magnitude_means, 2),
        "residual_covariance": phases[-1].covariance[..., parents],
    }
    if "highpass" in pooled.lagged_kinds:
        groups["highpass_autocovariance"] = _without_lone_component(highpass.autocovariance)
    if pooled.setting.color:
        groups["color_covariance"] = channels.covariance
        groups["component_moments"] = _four_moments(pixels)
        groups["component_autocovariance"] = pixels.autocovariance

    by_scale = {
        "lowpass_skew_kurtosis": [_without_lone_component(_skew_and_kurtosis(level)) for level in lowpass],
        "lowpass_autocovariance": [_without_lone_component(level.autocovariance) for level in lowpass],
        "magnitude_autocovariance": [level.autocovariance for level in magnitudes],
        "magnitude_across_orientations": [level.covariance[..., bands] for level in magnitudes],
        "magnitude_across_scales": [level.covariance[..., parents] for level in magnitudes[:-1]],
        "real_across_orientations": [level.covariance[..., bands, bands] for level in phases],
        "phase_across_scales": [level.covariance[..., parents] for level in phases[:-1]],
    }
    for name, levels in by_scale.items():
        if levels:  # A pyramid of one scale has nothing across scales.
            groups[name] = torch.stack(levels, 2)
    return groups
