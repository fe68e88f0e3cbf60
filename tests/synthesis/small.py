"""Parameters and sources with which any model runs in a moment."""

import numpy as np

from factory.synthesis.engine import PreparedSource
from factory.synthesis.registry import MODELS
from tests.support import LAB_CODE, built


def known_to(model, **parameters):
    """Leaves out the parameters that the model does not have."""
    return {name: value for name, value in parameters.items() if name in MODELS[model].parameters()}


def small(model, **parameters):
    """The parameters of a small run. Those that are given replace them, wherever the model has such a parameter."""
    unknown = parameters.keys() - {name for setting in MODELS.values() for name in setting.parameters()}
    assert not unknown, f"no model has {unknown}"
    defaults = {"size": 64, "network": "vgg16", "scales": 2, "neighborhood": 5, "code": LAB_CODE}
    if model in ("luminance-metamer", "energy-metamer"):
        defaults["scale"] = 0.5  # At their own defaults, so small a frame has more windows than pixels.
    return known_to(model, **defaults | parameters)


def small_model(model, weights=None, device="cpu", **parameters):
    """The built model, for frames of 64 x 64."""
    return built(MODELS[model].read(small(model, **parameters)), weights=weights, device=device)


def prepared(picture):
    """A (height, width) picture of 8 bits, as the engine takes it."""
    return PreparedSource(picture[None].astype(np.uint16) * 257, pixels_digest=picture.tobytes())
