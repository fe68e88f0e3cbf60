"""`luminance-metamer` and `energy-metamer`. Stored images are measured with windows written out from their formula."""

import math

import numpy as np
import pytest
import torch
from plenoptic.process import SteerablePyramidFreq
from skimage import data
from skimage.color import rgb2xyz

import factory
from factory.synthesis.registry import MODELS
from tests.support import DATA, built, problems, read_gray

FOVEA = 10  # The defaults give this radius in pixels.


def formula_means(maps, scale, fixation, step=1):
    """The means and the areas of all windows, as (..., wedge, ring). The maps have a sample at every `step` pixels."""
    height, width = maps.shape[-2:]
    dy = (step * np.arange(height) + 0.5 - fixation[0] * height * step)[:, None]
    dx = step * np.arange(width) + 0.5 - fixation[1] * width * step
    spacing = math.log((scale + math.sqrt(scale**2 + 4)) / 2) / math.sqrt(2 * math.log(2))
    wedge_count = round(4 * math.pi / spacing)
    radial = (np.log(np.hypot(dy, dx) / FOVEA + 1e-9) / spacing).ravel()
    angular = (np.arctan2(dy, dx) * wedge_count / (2 * math.pi)).ravel()
    from_rings = radial - np.arange(1, radial.max() + 1)[:, None]
    from_wedges = (angular - np.arange(wedge_count)[:, None] + wedge_count / 2) % wedge_count - wedge_count / 2
    rings = np.exp(-(from_rings**2) / 2)
    wedges = np.exp(-(from_wedges**2) / 2) / (2 * math.pi)
    areas = wedges @ rings.T
    sums = (wedges * maps.reshape(*maps.shape[:-2], 1, -1)) @ rings.T
    return sums / np.maximum(areas, 1e-300), areas


def plenoptic_energies(image, scales):
    """For each scale, (orientation, height, width). Their coefficients grow fourfold from one scale to the next."""
    pyramid = SteerablePyramidFreq(image.shape, height=scales, order=3, is_complex=True).double()
    bands = pyramid(torch.from_numpy(image).double()[None, None])
    return [(bands[scale][0, 0] / 4**scale).abs().square().numpy() for scale in range(scales)]


def weighted_rms(errors, areas):
    return math.sqrt(np.average(errors**2, weights=np.broadcast_to(areas, errors.shape)))


@pytest.mark.parametrize("scale", [0.06, 0.25, 1.0])
def test_the_means_are_those_of_pooling_windows(scale):
    reference = np.load(DATA / "fs/gaussian_windows.npz")
    rings, wedges, expected = reference[str(scale)].T
    model = built(MODELS["luminance-metamer"].read({"scale": scale}), (192, 256))
    means = model.statistics(read_gray("fs/coffee_256.png").float()[None, None, 32:224])["luminance"][0].numpy()
    assert len(means) == reference[f"wedges_{scale}"]
    assert np.abs(means[wedges.astype(int), rings.astype(int)] - expected).max() < 0.002


@pytest.mark.parametrize("fixation", [(0.5, 0.5), (0.2, 0.9), (-0.3, 1.4)])
def test_the_energies_are_those_of_plenoptics_pyramid_for_any_fixation(fixation):
    image = read_gray("fs/coffee_256.png").numpy()[64:160, 64:192]
    setting = MODELS["energy-metamer"].read(
        {"scale": 0.5, "scales": 3, "fixation_y": fixation[0], "fixation_x": fixation[1]}
    )
    groups = built(setting, image.shape).statistics(torch.from_numpy(image).float()[None, None])
    for scale, energies in enumerate(plenoptic_energies(image, 3)):
        expected, areas = formula_means(energies, 0.5, fixation, step=2**scale)
        actual = groups[f"energy_{scale}"][0, :, :, : areas.shape[1]].numpy()
        is_covered = areas > 1
        assert actual[:, is_covered] == pytest.approx(expected[:, is_covered], rel=0.03)


def test_a_window_that_is_left_out_has_no_value_and_all_others_have_the_gray_of_a_flat_picture():
    model = built(MODELS["luminance-metamer"].read({"scale": 0.1}), (64, 96))
    means = model.statistics(torch.full((1, 1, 64, 96), 0.4))["luminance"]
    assert means[0, :, -1].isnan().all()  # The last ring lies beyond the corners.
    assert means[~means.isnan()].numpy() == pytest.approx(0.4, abs=1e-5)


def test_sides_that_do_not_halve_evenly_have_the_same_bands():
    """A grating of the middle frequency of scale 2 puts its energy there, and nearly none elsewhere."""
    grating = 0.5 + 0.2 * torch.cos(2 * torch.pi * torch.arange(208) / 16).expand(1, 1, 102, 208)
    for images in grating, grating.mT.contiguous():
        model = built(MODELS["energy-metamer"].read({"scale": 0.5, "scales": 4}), images.shape[2:])
        groups = model.statistics(images)
        strongest = [groups[f"energy_{scale}"].nan_to_num().max().item() for scale in range(4)]
        # The steerable filter's gain on its own orientation is the root of 0.8, and it passes one of two peaks twice.
        assert strongest == pytest.approx([0, 0, 0.8 * 0.2**2, 0], abs=1e-5)


@pytest.mark.parametrize("name", ["luminance-metamer", "energy-metamer"])
def test_the_gradient_is_the_slope_of_the_loss(name):
    torch.manual_seed(0)
    model = built(MODELS[name].read({"scale": 0.3, "fixation_x": 0.3}), (130, 150))
    targets = model.analyze(read_gray("fs/coffee_256.png").float()[None, None, :130, :150])
    images = torch.rand(1, 1, 130, 150, requires_grad=True)
    (gradient,) = torch.autograd.grad(model.loss(images, targets), images)
    step = 0.1 * gradient / gradient.norm()
    change = (model.loss(images + step, targets) - model.loss(images - step, targets)) / 2
    assert change.item() == pytest.approx((gradient * step).sum().item(), rel=0.01)


@pytest.mark.parametrize(("scale", "fixation"), [(0.23, (0.5, 0.5)), (0.1, (0.3, 0.9))])
def test_a_luminance_metamer_has_its_originals_light_in_each_window_and_its_fovea(scale, fixation):
    picture = data.astronaut()[40:168, 140:300]
    result = factory.synthesize(
        picture,
        "luminance-metamer",
        prepare="none",
        linear=True,
        scale=scale,
        fixation_y=fixation[0],
        fixation_x=fixation[1],
    )
    light = rgb2xyz(picture)[..., 1]
    means, areas = formula_means(np.stack([result.image, light]), scale, fixation)
    assert weighted_rms(means[0] - means[1], areas) < 0.3 / 255

    y, x = np.mgrid[:128, :160] + 0.5
    eccentricity = np.hypot(y - 128 * fixation[0], x - 160 * fixation[1])
    assert (result.image == result.original)[eccentricity <= FOVEA].all()
    assert np.std((result.image - light)[eccentricity > 70]) > 0.1  # The periphery is still noise.


@pytest.mark.slow
def test_an_energy_metamer_has_its_originals_energy_in_each_window_but_not_its_pixels():
    result = factory.synthesize("sample:camera", "energy-metamer", size="128x160", scale=0.5, scales=4)
    stored = plenoptic_energies(result.image, 4)
    original = plenoptic_energies(result.original, 4)
    for scale in range(4):
        means, areas = formula_means(np.stack([stored[scale], original[scale]]), 0.5, (0.5, 0.5), step=2**scale)
        amplitudes = np.sqrt(means)
        assert weighted_rms(amplitudes[0] - amplitudes[1], areas) < 0.02 * weighted_rms(amplitudes[1], areas)
    grass = (slice(104, 124), slice(110, 156))
    details = [np.diff(image[grass]).ravel() for image in (result.image, result.original)]
    assert abs(np.corrcoef(details)[0, 1]) < 0.3
    assert (result.image == result.original)[57:71, 73:87].all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"color": True}, "set color: false"),
        ({"match": "histogram"}, "set match: none"),
        ({"scale": 0.005}, "0.01"),
        ({"scale": 0.01, "size": 4096, "fovea_degrees": 0.1, "fixation_x": 9}, "the limit is 6,000,000"),
    ],
)
def test_what_cannot_be_made_is_refused(parameters, message):
    assert message in problems(MODELS["luminance-metamer"].read, parameters)


def test_the_published_screen_is_admitted_at_the_smallest_published_scales():
    screen = {"size": "2048x2600", "pixels_per_degree": 48.5, "linear": True}
    for name, scale in ("luminance-metamer", 0.01), ("energy-metamer", 0.063):
        setting = MODELS[name].read(screen | {"scale": scale})
        assert setting.memory(setting.size) < 6e9
        assert setting.remarks(setting.size) == []


def test_a_frame_with_more_windows_than_pixels_comes_back_and_is_warned_of():
    setting = MODELS["luminance-metamer"].read({"size": 64})
    (remark,) = setting.remarks(setting.size)
    assert "the scene itself comes back" in remark
    result = factory.synthesize("sample:camera", "luminance-metamer", size=64)
    assert np.abs(result.image - result.original).mean() < 0.01
    for name in "luminance-metamer", "energy-metamer":
        assert MODELS[name]().remarks(MODELS[name]().size) == []
