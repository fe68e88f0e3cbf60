"""A few numbers that tell whether a model still responds as it did. Unlike a hash, they tolerate rounding.

A lab's code has a hash, but the checkpoints and libraries that it loads have none.
"""

import json
from typing import Any

import numpy as np
import torch

from factory.errors import BadInput
from factory.synthesis.api import Context, Model
from factory.synthesis.engine import build_model
from factory.synthesis.settings.base import Setting
from factory.synthesis.settings.parameters import Size

_CHANGED_SINCE = (
    "no longer responds as it did for this output's stimuli, so a checkpoint or a library that it loads has changed; "
    "restore that, or edit the code (a comment is enough) to make new stimuli"
)
_PROJECTIONS = 4
_TOLERANCE = 1e-3  # relative


def take(model: Model[Any]) -> str:
    """The model's fingerprint, as a JSON list of the frame's height and width and then the projections."""
    return json.dumps([*model.frame, *_projections(model)])


def confirm(setting: Setting, context: Context, expected: str, otherwise: str = _CHANGED_SINCE) -> None:
    """Builds the model anew, and raises `BadInput` unless it has the `expected` fingerprint.

    `otherwise` ends the error's sentence, which begins with "the module".
    """
    height, width, *expected_projections = json.loads(expected)
    projections = _projections(build_model(setting, Size(height, width), context))
    error = np.linalg.norm(np.subtract(projections, expected_projections))
    is_same = error <= _TOLERANCE * np.linalg.norm(expected_projections)  # false for NaN too
    if not is_same:
        raise BadInput(f"the module {otherwise}")


@torch.no_grad()
def _projections(model: Model[Any]) -> list[float]:
    """Random projections of the difference between the model's responses to two fixed noises."""
    random = np.random.RandomState(0)
    noises = random.rand(2, model.setting.channels, *model.frame)
    noises[1] *= 0.5  # two noises of the same mean and contrast would get nearly the same statistics
    groups = model.statistics(torch.from_numpy(noises).float().to(model.context.device))
    differences = [(first - second).flatten() for first, second in groups.values()]
    difference = torch.cat(differences).cpu().double().numpy()

    projections = []
    for _ in range(_PROJECTIONS):
        projection = difference @ random.uniform(-1, 1, len(difference))
        projections.append(float(f"{projection:.6g}"))
    return projections
