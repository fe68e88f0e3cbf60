"""What `ps` makes of photographs and of periodic patterns."""

import numpy as np
import pytest
import torch

import factory
from factory.errors import SynthesisFailed
from factory.inputs.pictures.preparation import prepare_sample
from factory.synthesis.models.portilla_simoncelli.floors import periodic_floors
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.pyramid.components import Components
from factory.synthesis.pyramid.pooled_statistics import by_map, component_variances
from factory.synthesis.registry import MODELS
from tests.support import DATA, built, read_gray
from tests.synthesis.reference import relative_errors, texture_statistics
from tests.synthesis.small import small

Y, X = np.mgrid[:64, :64]
PERIODIC = {
    "sawtooth": (2 * X + Y) % 32 / 32,
    "sine": 0.5 + 0.4 * np.sin(2 * np.pi * X / 8),
    "oblique stripes": (X + Y) % 16 < 8,
    "checkerboard": (X // 8 + Y // 8) % 2 > 0,
    "dots": np.hypot(X % 16 - 8, Y % 16 - 8) < 3.5,
}


def correlation_at_best_shift(image, original):
    def spectrum(pixels):
        return np.fft.fft2((pixels - pixels.mean()) / pixels.std())

    return np.fft.ifft2(spectrum(image) * spectrum(original).conj()).real.max() / image.size


@pytest.mark.slow
def test_ps_matches_as_well_as_the_original_software():
    expected = np.load(DATA / "ps/gravel_stats.npz")

    def errors_of(image):
        return relative_errors(texture_statistics(image, PortillaSimoncelli()), expected)

    our_image, _ = factory.synthesize(read_gray("ps/gravel.png").numpy(), "ps", match="none", iterations=150)
    ours = errors_of(torch.from_numpy(our_image))
    theirs = errors_of(read_gray("ps/gravel_synth50.png"))
    assert {name: error for name, error in ours.items() if error > max(0.005, theirs[name])} == {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", PERIODIC)
def test_ps_keeps_a_periodic_pattern(kind):
    image, _ = factory.synthesize(PERIODIC[kind], "ps", size=64, scales=3, neighborhood=7, iterations=80)
    assert correlation_at_best_shift(image, PERIODIC[kind].astype(float)) > 0.8


@pytest.mark.slow
def test_a_pattern_too_fine_for_ps_is_a_failure():
    with pytest.raises(SynthesisFailed, match="pattern was lost"):
        factory.synthesize(X % 2 > 0, "ps", **small("ps"))


def test_a_photographs_shading_does_not_make_its_coarse_bands_count_as_empty():
    model = built(MODELS["ps"](), (256, 256))
    source = torch.from_numpy(prepare_sample("immunohistochemistry", model.setting.preparation()))[None]
    statistics = by_map(model._pooled(source, Components({})))
    for key, floor in periodic_floors(component_variances(statistics)).items():
        assert floor < 0.1 * statistics[key].variance[..., :4].mean(), key
