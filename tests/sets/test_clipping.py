"""Equating lowers a set's contrast as far as clipping requires, and no further."""

import numpy as np
import pytest

from factory.sets.equating.luminance import choose_target, light_statistics
from factory.sets.treatment import Treatment


@pytest.mark.parametrize("is_dark", [True, False])
def test_the_sd_is_the_largest_at_which_a_skewed_image_hardly_clips(is_dark):
    rng = np.random.default_rng(0)
    # The faint image has its tail toward the nearer end of the range. The other has too much contrast for that.
    images = {
        "faint": 0.2 - 0.01 * rng.exponential(size=(100, 100)),
        "strong": 0.05 + 0.15 * rng.exponential(size=(100, 100)),
    }
    if not is_dark:
        images = {name: 1 - image for name, image in images.items()}
    treatment = Treatment(equate="luminance")
    statistics = [light_statistics(name, image, np.ones_like(image), treatment) for name, image in images.items()]
    target = choose_target(statistics, treatment)

    def clipped_share(sd):
        faint = images["faint"]
        equated = target.mean + sd * (faint - faint.mean()) / faint.std()
        return np.mean((equated < 0) | (equated > 1))

    assert target.limiting_image == "faint"
    assert clipped_share(0.999 * target.sd) <= 0.002 < clipped_share(1.1 * target.sd)
