"""The pooled statistics under the names of the field, for users' own analyses."""

import torch
from torch import Tensor

from factory.synthesis.matching.colors import covariance
from factory.synthesis.pyramid.components import Components, color_basis
from factory.synthesis.pyramid.pooled_statistics import PooledStatistics, by_map
from factory.synthesis.pyramid.pooling import Moments

_FLAT = 1e-10  # a variance of about one 16-bit level, so that a flat window has a skew and kurtosis of 0


def _skew_and_kurtosis(moments: Moments) -> Tensor:
    variance = moments.variance.double() + _FLAT
    return (moments.shape / torch.stack([variance**1.5, variance**2], 3)).to(moments.shape.dtype)


def _four_moments(moments: Moments) -> Tensor:
    return torch.cat([moments.mean[..., None], moments.variance[..., None], _skew_and_kurtosis(moments)], 3)


def named_groups(measure: PooledStatistics, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
    """Each starts with (batch, window). Scales go from fine to coarse. Color is in the originals' components."""
    statistics = by_map(measure(images, Components(color_basis(covariance(originals)))))
    scales, own = measure.setting.scales, measure.bands
    pixels, highpass, modulus = (statistics[kind, 0] for kind in ("pixels", "highpass", "modulus"))
    channels = statistics.get(("channels", 0), pixels)
    lowpass = [statistics["lowpass", level] for level in range(scales + 1)]
    magnitudes, phases = ([statistics[kind, level] for level in range(scales)] for kind in ("magnitudes", "phases"))
    band_means = [one.mean[..., :own] for one in magnitudes]
    # `squeeze` takes away the axis of the components where there is only one.
    groups = {
        "pixel_moments": _four_moments(channels).squeeze(2),
        "highpass_variance": highpass.variance,
        "magnitude_means": torch.cat([modulus.mean, *band_means, statistics["residual", scales].mean], 2),
        "residual_covariance": phases[-1].covariance[..., own:],
    }
    if "highpass" in measure.lagged:
        groups["highpass_autocovariance"] = highpass.autocovariance.squeeze(2)
    if measure.setting.color:
        groups["color_covariance"], groups["component_moments"] = channels.covariance, _four_moments(pixels)
        groups["component_autocovariance"] = pixels.autocovariance
    by_scale = {
        "lowpass_skew_kurtosis": [_skew_and_kurtosis(one).squeeze(2) for one in lowpass],
        "lowpass_autocovariance": [one.autocovariance.squeeze(2) for one in lowpass],
        "magnitude_autocovariance": [one.autocovariance for one in magnitudes],
        "magnitude_across_orientations": [one.covariance[..., :own] for one in magnitudes],
        "magnitude_across_scales": [one.covariance[..., own:] for one in magnitudes[:-1]],
        "real_across_orientations": [one.covariance[..., :own, :own] for one in phases],
        "phase_across_scales": [one.covariance[..., own:] for one in phases[:-1]],
    }
    return groups | {name: torch.stack(parts, 2) for name, parts in by_scale.items() if parts}
