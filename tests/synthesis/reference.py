"""Our statistics in the layout and units of the authors' MATLAB code, for comparison with `data/`."""

import numpy as np
import torch

from factory.synthesis.geometry import windows
from factory.synthesis.geometry.filter_masks import FilterMasks
from factory.synthesis.matching.colors import covariance
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.pyramid.components import Components, color_basis
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.pooled_statistics import PooledStatistics, by_map
from factory.synthesis.pyramid.pooling import Pooling
from factory.synthesis.settings.parameters import Size
from tests.support import DATA


def reference_windows(case):
    saved = np.load(DATA / f"fs/{case}_windows.npz")
    side = int(case[-3:])
    fixation = tuple((saved["origin"] - 0.5) / side)
    frame = Size(side, side)
    return windows.at_each_level(windows.log_polar(frame, saved["scale"], saved["aspect"], fixation), frame, 4)


def _whole(frame, scales):
    return [[windows.Window(0, 0, np.ones((frame[0] >> s, frame[1] >> s)))] for s in range(scales + 1)]


def texture_statistics(image, setting):
    whole = _whole(image.shape, setting.scales)
    found = {name: value[0] for name, value in _as_original(image, setting, whole, pooled=False).items()}
    count = image.numel()
    mean, variance, skew, kurtosis, low, high = found["pixel_stats"]
    shrink = (count - 1) / count
    found["pixel_stats"] = np.array([mean, variance / shrink, skew * shrink**1.5, kurtosis * shrink**2, low, high])
    found["cousin_mag_corr"] = np.concatenate([found["cousin_mag_corr"], 0 * found["cousin_mag_corr"][:1]])
    del found["autocorr_hpr"]
    return found


def metamer_statistics(image, levels):
    return _as_original(image, FastFs(), levels, pooled=True)


def _as_original(image, setting, levels, pooled):
    scales, own, count = setting.scales, setting.orientations, len(levels[0])
    measure = PooledStatistics(setting, Size(*image.shape), levels, image, highpass_lags=True)
    raw = by_map(measure(image[None, None], Components({})))

    def get(kind, level, name, power):
        return getattr(raw[kind, level], name)[0].double().numpy() * (255 * 4**level) ** power

    def shape(kind, level):
        variance = get(kind, level, "variance", 0)
        return get(kind, level, "shape", 0)[:, 0] / np.maximum(variance, 1e-60) ** [1.5, 2]

    gray = 255 * image.double().numpy()
    covered = [gray[window.area][window.weights > 0] for window in levels[0]]
    lowpass = np.stack([shape("lowpass", s) for s in range(scales + 1)], 1)
    residual = get("residual", scales, "mean", 1)
    if pooled:  # the mean stays in
        masks = FilterMasks(Size(*image.shape), [measure.levels[-1].low[None]])
        modulus = FilterBank(masks, image)(image[None])[:, 0].abs()
        residual = (
            Pooling(measure.windowed[-1:], 0, image).all_moments(modulus).mean[0, 0].double().numpy() * 255 * 4**scales
        )
    found = {
        "pixel_stats": np.column_stack(
            [get("pixels", 0, "mean", 1), get("pixels", 0, "variance", 2), shape("pixels", 0)]
            + [[extreme(values) for values in covered] for extreme in (np.min, np.max)]
        ),
        "lowpass_skew": lowpass[..., 0],
        "lowpass_kurt": lowpass[..., 1],
        "autocorr_real": np.stack([get("lowpass", s, "autocovariance", 2)[:, 0] for s in range(scales + 1)], 1),
        "autocorr_mag": np.stack([get("magnitudes", s, "autocovariance", 2) for s in range(scales)], 1),
        "autocorr_hpr": get("highpass", 0, "autocovariance", 2)[:, 0],
        "variance_hpr": get("highpass", 0, "variance", 2)[:, 0],
        "mag_means": np.hstack(
            [get("modulus", 0, "mean", 1), *(get("magnitudes", s, "mean", 1)[:, :own] for s in range(scales))]
            + [residual]
        ),
        "cousin_mag_corr": np.zeros((count, scales, own, own)),
        "parent_mag_corr": np.zeros((count, scales, own, own)),
        "cousin_real_corr": np.zeros((count, scales + 1, 2 * own, 2 * own)),
        "parent_real_corr": np.zeros((count, scales, 2 * own, 2 * own)),
    }
    for s in range(scales):
        samples = image.numel() / 4**s if pooled else 1
        magnitudes, phases = (get(kind, s, "covariance", 2) / samples for kind in ("magnitudes", "phases"))
        found["cousin_mag_corr"][:, s] = magnitudes[:, :, :own]
        found["parent_mag_corr"][:, s, :, : magnitudes.shape[2] - own] = magnitudes[:, :, own:]
        found["cousin_real_corr"][:, s, :own, :own] = phases[:, :own, :own]
        found["parent_real_corr"][:, s, :own, : phases.shape[2] - own] = phases[:, :own, own:]
    found["cousin_real_corr"][:, scales, :5, :5] = phases[:, own:, own:] * (1 if pooled else 4)
    return found


def color_statistics(image, source, expected):
    """In the source's components, with the `expected` signs, which are arbitrary. Both are (3, height, width)."""
    frame, setting = Size(*image.shape[1:]), PortillaSimoncelli(color=True, neighborhood=7)
    basis = color_basis(covariance(source[None]))
    signs = (basis["to_components"][0] @ torch.from_numpy(expected["pca_basis"]).float()).diag().sign()
    components = Components({"to_components": signs[:, None] * basis["to_components"]})
    raw = by_map(PooledStatistics(setting, frame, _whole(frame, 4), image, False)(image[None], components))

    def get(kind, level, name, power):
        return getattr(raw[kind, level], name)[0, 0].double().numpy() * (4**level) ** power

    def shape(kind, level):
        return get(kind, level, "shape", 0) / get(kind, level, "variance", 0)[:, None] ** [1.5, 2]

    def moments(kind, values):
        """Their variance has the divisor n - 1."""
        shrink, flat = 1 - 1 / values[0].numel(), values.flatten(1).double().numpy()
        return np.column_stack([shape(kind, 0) * [shrink**1.5, shrink**2], flat.min(1), flat.max(1)]), shrink

    centered = components.of((image - image.mean((1, 2), keepdim=True))[None])[0]
    (of_channels, shrink), (of_components, _) = moments("channels", 255 * image), moments("pixels", centered)
    lowpass = np.stack([shape("lowpass", s) for s in range(5)], 1)
    magnitudes, phases = ([get(kind, s, "covariance", 2) for s in range(4)] for kind in ("magnitudes", "phases"))
    found = {
        "pixel_stats": np.column_stack(
            [255 * get("channels", 0, "mean", 0), 255**2 * get("channels", 0, "variance", 0) / shrink, of_channels]
        ),
        "color_cov": 255**2 * get("channels", 0, "covariance", 0),
        "pca_pixel_stats": of_components,
        "autocorr_pca": get("pixels", 0, "autocovariance", 0),
        "lowpass_skew": lowpass[..., 0],
        "lowpass_kurt": lowpass[..., 1],
        "autocorr_real": np.stack([get("lowpass", s, "autocovariance", 2) for s in range(5)], 1),
        "autocorr_mag": np.stack([get("magnitudes", s, "autocovariance", 2).reshape(3, 4, 7, 7) for s in range(4)], 1),
        "mag_means": np.column_stack(
            [get("modulus", 0, "mean", 1), *(get("magnitudes", s, "mean", 1)[:12].reshape(3, 4) for s in range(4))]
            + [get("residual", 4, "mean", 1)]
        ),
        "variance_hpr": get("highpass", 0, "variance", 2),
        "cousin_mag_corr": np.stack([one[:, :12] for one in magnitudes]),
        "parent_mag_corr": np.stack([one[:, 12:] for one in magnitudes[:3]]),
        "cousin_real_corr": np.zeros((5, 24, 24)),
        "parent_real_corr": np.zeros((4, 12, 24)),
    }
    for s, one in enumerate(phases):
        found["cousin_real_corr"][s, :12, :12] = one[:12, :12]
        parents = one[:12, 12:].reshape(12, 2, 3, 4).swapaxes(1, 2).reshape(12, 24) if s < 3 else one[:12, 12:]
        found["parent_real_corr"][s, :, : parents.shape[1]] = parents
    found["cousin_real_corr"][4, :15, :15] = phases[3][12:, 12:]
    return found


def relative_errors(found, expected, rows=...):
    """For each group, over the entries that the original defines."""
    errors = {}
    for name in found:
        ours, theirs = np.asarray(found[name])[rows], np.asarray(expected[name])[rows]
        defined = ~np.isnan(theirs)
        errors[name] = float(np.linalg.norm((ours - theirs)[defined]) / np.linalg.norm(theirs[defined]))
    return errors
