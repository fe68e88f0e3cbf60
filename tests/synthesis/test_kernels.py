"""Each kernel equals the plain PyTorch function that `kernels/__init__.pyi` names for it, on any shape."""

import itertools
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from factory.synthesis import kernels
from factory.synthesis.geometry.filter_masks import FilterMasks
from factory.synthesis.geometry.windowed_grid import WindowedGrid
from factory.synthesis.geometry.windows import Window
from factory.synthesis.matching import sorting
from factory.synthesis.models.gram import matrices
from factory.synthesis.networks.convolution import Convolution
from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.filter_bank import FilterBank, PlainFilterBank
from factory.synthesis.pyramid.tiles import Tiles
from factory.synthesis.settings.parameters import Size
from tests.support import relative_error

PADDINGS = "zeros", "reflect", "circular"


def assert_same_gradient(actual, expected, inputs, tolerance):
    """Both are lists of results. One random direction goes back through each."""
    directions = [torch.randn_like(result) for result in expected]
    (gradient,) = torch.autograd.grad(actual, inputs, [direction.float() for direction in directions])
    (expected_gradient,) = torch.autograd.grad(expected, inputs, directions)
    assert relative_error(gradient, expected_gradient) < tolerance


def padded(images, padding):
    return functional.pad(images, (1, 1, 1, 1), padding.replace("zeros", "constant"))


def test_every_kernel_names_a_plain_function_that_exists():
    interface = Path(kernels.__file__).with_suffix(".pyi").read_text()
    plain_names = {kernel: plain for plain, kernel in re.findall(r"# Equals (\S+)\nfrom \S+ import (\w+)", interface)}
    switches = set(re.findall(r"from \.(?:switch|compilation) import (\w+)", interface))
    assert set(plain_names) == set(kernels.__all__) - switches
    for kernel, plain in plain_names.items():
        assert callable(pkgutil.resolve_name(f"factory.synthesis.{plain}"))
        assert f"Equals `{plain}`" in getattr(kernels, kernel).__doc__


@pytest.mark.parametrize("seed", range(12))
def test_the_convolution_of_a_network(seed):
    torch.manual_seed(seed)
    batch, inputs, outputs = torch.randint(1, 4, (3,)).tolist()
    height, width = torch.randint(2, 40, (2,)).tolist()
    weight = torch.randn(16 * outputs, 16 * inputs, 3, 3)
    bias = torch.randn(16 * outputs)
    padding = PADDINGS[seed % 3]
    images = torch.randn(batch, 16 * inputs, height, width, requires_grad=True)
    layer = Convolution(weight, bias, relu=False)
    expected = functional.conv2d(padded(images, padding), weight, bias)
    assert relative_error(layer(images.detach(), padding), expected) < 2e-5
    assert_same_gradient([layer(images, padding)], [expected], images, 2e-5)


@pytest.mark.parametrize("inputs", [1, 2, 4, 16, 48])
@pytest.mark.parametrize("seed", range(4))
def test_the_layer_of_a_network_with_its_relu_and_pooling(inputs, seed):
    torch.manual_seed(10 * inputs + seed)
    outputs = 16 * (seed + 1)
    height, width = torch.randint(2, 30, (2,)).tolist()
    # Each sum is a whole number and a half, so that no rounding can take it across the ReLU's corner.
    weight = torch.randint(-2, 3, (outputs, inputs, 3, 3)).float()
    bias = torch.randint(-2, 3, (outputs,)) + 0.5
    images = torch.randint(-2, 3, (2, inputs, height, width)).float().requires_grad_()
    with_kernels = Convolution(weight, bias)
    with kernels.switched_off():
        plain = Convolution(weight, bias)

    for layer, padding, pooled in itertools.product((with_kernels, plain), PADDINGS, (False, True)):
        expected = functional.conv2d(padded(images, padding), weight, bias).relu()
        if pooled:
            expected = functional.avg_pool2d(expected, 2)
        assert relative_error(layer(images.detach(), padding, pooled), expected) < 2e-5
        assert relative_error(layer(images, padding, pooled), expected) < 2e-5
        assert_same_gradient([layer(images, padding, pooled)], [expected], images, 2e-5)


@pytest.mark.parametrize("shape", [(1, 16, 1, 1), (2, 48, 5, 7), (3, 64, 47, 91), (1, 512, 3, 33), (2, 20, 9, 9)])
def test_the_gram_distance_of_a_network(shape):
    torch.manual_seed(0)
    batch, channels = shape[:2]
    features = torch.randn(shape, requires_grad=True)
    target = torch.rand(batch, channels, channels)
    target = target + target.mT
    rows = features.double().flatten(2)
    expected = (rows @ rows.mT / rows.shape[2] - target).square().mean((1, 2))
    distance = matrices.GramDistance.apply(features, target)
    assert relative_error(distance, expected) < 1e-6
    assert_same_gradient([distance], [expected], features, 1e-5)


@pytest.mark.slow
def test_the_networks_kernels_in_the_shape_for_other_processors(tmp_path):
    """Without AVX-512 the blocks of a product have other sizes."""
    command = sys.executable, "-m", "pytest", "-q", "-n0", __file__, "-k", "of_a_network"
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "FACTORY_CACHE": str(tmp_path)}
    ended = subprocess.run(command, env=os.environ | generic, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout


@pytest.mark.parametrize("factor", [None, 1j])
@pytest.mark.parametrize("grid", [(64, 96), (56, 88), (24, 8), (120, 640), (72, 200)])
def test_the_filter_bank_and_its_transpose(grid, factor):
    """The sides have each kind of radix, and vectors that are not full."""
    torch.manual_seed(0)
    levels = steerable.levels(Size(*grid), 2, 3)
    stacks = [level.bands() if factor else torch.stack([level.low, level.ring]) for level in levels]
    columns = [range(16, 32) if level.grid.width > 40 else range(level.grid.width) for level in levels]
    masks = FilterMasks(Size(*grid), stacks, factor, columns)
    images = torch.randn(2, *grid, dtype=torch.float64)
    plain = PlainFilterBank(masks, like=images)
    maps = plain.apply(images)
    direction = torch.randn_like(maps)
    transposed = plain.transposed(direction)
    assert (maps * direction).sum() == pytest.approx((transposed * images).sum())

    kernel = kernels.FilterBankKernel(masks)
    assert relative_error(kernel.apply(images.float()), maps) < 1e-6
    assert relative_error(kernel.transposed(direction.float()), transposed) < 1e-6


@pytest.mark.parametrize(("components", "orientations"), [(1, 4), (3, 3)])
def test_the_band_maps(components, orientations):
    torch.manual_seed(0)
    grid = Size(32, 48)
    masks = FilterMasks(grid, [level.bands() for level in steerable.levels(grid, 2, orientations)[:-1]], 1j)
    images = torch.randn(2, components, *grid, requires_grad=True)
    expected = steerable.plain_band_maps(images.double(), FilterBank(masks, like=images.double()))
    maps = kernels.band_maps(images, kernels.FilterBankKernel(masks))
    for actual_maps, expected_maps in zip(maps, expected, strict=True):
        assert relative_error(actual_maps, expected_maps) < 1e-5
    assert_same_gradient(maps, expected, images, 1e-4)


def random_windows(random, grid):
    """Three windows anywhere, and one over the whole grid, whose lags wrap around."""
    windows = [Window(0, 0, random.uniform(0.1, 1, grid))]
    for _ in range(3):
        height, width = random.integers(2, grid)
        top, left = random.integers(0, (grid.height - height + 1, grid.width - width + 1))
        windows.append(Window(int(top), int(left), random.uniform(0.1, 1, (height, width))))
    return WindowedGrid.with_boxes(grid, windows)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("map_count", "leading", "reach", "with_shape"),
    [(1, 1, 3, True), (3, 3, 2, True), (8, 4, 1, False), (9, 3, 0, False)],
)
def test_the_pooling(map_count, leading, reach, with_shape, seed):
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    sheets = [random_windows(random, grid) for grid in (Size(100, 72), Size(20, 14))]
    plain = Tiles(sheets, reach, like=torch.empty(0, dtype=torch.float64))
    maps = torch.rand(2, map_count, plain.atlas.length).square().requires_grad_()
    expected = plain.measure(maps.double(), leading, with_shape)
    moments = kernels.PoolingKernel(sheets, reach).measure(maps, leading, with_shape)
    measured = [index for index, moment in enumerate(expected) if moment.numel()]
    for index in measured:
        assert relative_error(moments[index], expected[index]) < 1e-5
    assert_same_gradient([moments[i] for i in measured], [expected[i] for i in measured], maps, 1e-5)


def test_the_sort_with_ties_and_both_zeros():
    torch.manual_seed(0)
    values = torch.randint(-5, 6, (2, 3, 500)) * torch.tensor([0.25, -0.0, 1e-30, 3e9]).repeat(125)
    for actual, expected in zip(kernels.stable_sort(values), sorting.plain_sort(values), strict=True):
        assert torch.equal(actual, expected)


def test_the_assignment_by_rank_of_values_that_share_no_bin():
    torch.manual_seed(0)
    values = torch.stack([torch.randperm(3000) * 0.01 - 7, torch.randperm(3000) * 40.0])
    ascending = torch.randn(2, 3000).sort().values
    assert torch.equal(kernels.assign_by_rank(values, ascending), sorting.assign_by_rank(values, ascending))
