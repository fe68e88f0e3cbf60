"""The pooled statistics under the names of the field, for users' own analyses."""

import torch
from torch import Tensor

from factory.synthesis.pyramid.pooled_statistics import PooledStatistics, by_map
from factory.synthesis.pyramid.pooling import Moments

_FLAT = 1e-10  # a variance of about one 16-bit level, so that a flat window has a skew and kurtosis of 0


def _skew_and_kurtosis(moments: Moments) -> Tensor:
    variance = moments.variance.double() + _FLAT
    return (moments.shape[:, :, 0] / torch.cat([variance**1.5, variance**2], 2)).to(moments.shape.dtype)


def named_groups(measure: PooledStatistics, images: Tensor) -> dict[str, Tensor]:
    """Each starts with (batch, window). Scales go from fine to coarse."""
    statistics, scales, own = by_map(measure(images)), measure.setting.scales, measure.setting.orientations
    pixels, highpass, modulus = (statistics[kind, 0] for kind in ("pixels", "highpass", "modulus"))
    lowpass = [statistics["lowpass", level] for level in range(scales + 1)]
    magnitudes, phases = ([statistics[kind, level] for level in range(scales)] for kind in ("magnitudes", "phases"))
    band_means = [one.mean[..., :own] for one in magnitudes]
    groups = {
        "pixel_moments": torch.cat([pixels.mean, pixels.variance, _skew_and_kurtosis(pixels)], 2),
        "highpass_variance": highpass.variance,
        "magnitude_means": torch.cat([modulus.mean, *band_means, statistics["residual", scales].mean], 2),
        "residual_covariance": phases[-1].covariance[..., own:],
    }
    if "highpass" in measure.lagged:
        groups["highpass_autocovariance"] = highpass.autocovariance[:, :, 0]
    by_scale = {
        "lowpass_skew_kurtosis": list(map(_skew_and_kurtosis, lowpass)),
        "lowpass_autocovariance": [one.autocovariance[:, :, 0] for one in lowpass],
        "magnitude_autocovariance": [one.autocovariance for one in magnitudes],
        "magnitude_across_orientations": [one.covariance[..., :own] for one in magnitudes],
        "magnitude_across_scales": [one.covariance[..., own:] for one in magnitudes[:-1]],
        "real_across_orientations": [one.covariance[..., :own, :own] for one in phases],
        "phase_across_scales": [one.covariance[..., own:] for one in phases[:-1]],
    }
    return groups | {name: torch.stack(parts, 2) for name, parts in by_scale.items() if parts}
