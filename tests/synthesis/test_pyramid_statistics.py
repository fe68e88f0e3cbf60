"""Against the values of the authors' MATLAB code. Float32 takes the CPU kernels, and float64 the path of a GPU."""

import numpy as np
import pytest
import torch

from factory.synthesis import kernels
from factory.synthesis.geometry.windowed_grid import box_size
from factory.synthesis.models.freeman_simoncelli.setting import FastFs
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.settings.parameters import Size
from tests.support import DATA, built, read_gray, relative_error
from tests.synthesis.reference import (
    color_statistics,
    metamer_statistics,
    reference_windows,
    relative_errors,
    texture_statistics,
)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["brick", "grass", "gravel", "gravel_128x192"])
def test_texture_statistics(name, dtype):
    expected = np.load(DATA / f"ps/{name}_stats.npz")
    setting = PortillaSimoncelli(scales=int(expected["n_scales"]), neighborhood=int(expected["na"]))
    errors = relative_errors(texture_statistics(read_gray(f"ps/{name}.png").to(dtype), setting), expected)
    assert len(errors) == 11 and max(errors.values()) < 1e-4, errors


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["ihc", "astronaut"])
def test_color_statistics(name, dtype):
    expected, image = np.load(DATA / f"ps/{name}_stats.npz"), read_gray(f"ps/{name}.png").permute(2, 0, 1).to(dtype)
    errors = relative_errors(color_statistics(image, image, expected), expected)
    assert len(errors) == 14 and max(errors.values()) < 1e-4, errors


@pytest.mark.parametrize("case", ["fast256", "centre256", "fast640", "long640"])
def test_windows(case):
    expected, levels, side = np.load(DATA / f"fs/{case}_windows.npz"), reference_windows(case), int(case[-3:])
    assert len(levels[0]) == expected["count"]
    for window, stored, peak in zip(levels[0], expected["windows_u16"], expected["peak"], strict=True):
        whole = np.zeros((side, side))
        whole[window.area] = window.weights
        assert np.abs(stored / 65535 * peak - whole[::7, ::7]).max() < 1e-5
    for level, some in enumerate(levels):
        assert np.allclose([window.weights.sum() for window in some], expected["weight"][:, level], rtol=1e-6)
        grid = Size(side >> level, side >> level)
        assert [box_size(window, grid).height for window in some] == expected["box"][:, level, 2].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        ("fast256", torch.float32),
        ("fast256", torch.float64),
        ("centre256", torch.float32),
        ("centre256", torch.float64),
        ("fast640", torch.float32),
    ],
)
def test_pooled_statistics(case, dtype):
    expected = np.load(DATA / f"fs/{case}_stats.npz")
    found = metamer_statistics(read_gray(f"fs/coffee_{case[-3:]}.png").to(dtype), reference_windows(case))
    errors, textured = (
        relative_errors(found, expected),
        relative_errors(found, expected, expected["pixel_stats"][:, 1] > 10),
    )
    # The moments of a nearly flat window are ratios of rounding errors.
    errors |= {name: textured[name] for name in ("pixel_stats", "lowpass_skew", "lowpass_kurt")}
    assert len(errors) == 12 and max(errors.values()) < 1e-4, errors


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        PortillaSimoncelli(scales=2),
        PortillaSimoncelli(scales=1, orientations=3, neighborhood=5),
        PortillaSimoncelli(scales=2, orientations=3, neighborhood=5, color=True),
        FastFs(scales=3, orientations=2),
        FastFs(scales=2, color=True),
        FastFs(scales=2, orientations=6, fixation_x=0.4),
    ],
)
def test_the_kernels_gradient_is_autograds(setting):
    torch.manual_seed(0)
    sources = read_gray("ps/ihc.png").float()[:128, :96, : setting.channels].unflatten(0, (2, 64)).movedim(3, 1)
    images = torch.rand(sources.shape)

    def loss_and_gradient():
        model = built(setting, (64, 96))
        loss = model.loss(images.requires_grad_(), model.analyze(sources))
        (gradient,) = torch.autograd.grad(loss.sum(), images)
        return loss, gradient

    loss, gradient = loss_and_gradient()
    with kernels.switched_off():
        expected_loss, expected_gradient = loss_and_gradient()
    assert relative_error(loss, expected_loss) < 1e-4
    assert relative_error(gradient, expected_gradient) < 1e-4
