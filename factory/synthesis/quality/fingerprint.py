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

CHANGED_SINCE = (
    "no longer responds as it did for this output's stimuli, so a checkpoint or a library that it loads has changed; "
    "restore that, or edit the code (a comment is enough) to make new stimuli"
)
_PROJECTIONS = 4
_TOLERANCE = 1e-3


@torch.no_grad()
def take(model: Model[Any]) -> str:
    """Random projections of how its responses to two fixed noises differ."""
    random = np.random.RandomState(0)
    probes = torch.from_numpy(random.rand(2, model.setting.channels, *model.frame) * [[[[1]]], [[[0.5]]]]).float()
    groups = model.statistics(probes.to(model.context.device)).values()
    change = torch.cat([(group[0] - group[1]).flatten() for group in groups]).cpu().double().numpy()
    projections = [float(f"{change @ random.uniform(-1, 1, len(change)):.6g}") for _ in range(_PROJECTIONS)]
    return json.dumps([*model.frame, *projections])


def confirm(setting: Setting, context: Context, expected: str, otherwise: str = CHANGED_SINCE) -> None:
    """Builds the model anew. `otherwise` says what a difference means."""
    height, width, *wanted = json.loads(expected)
    found = json.loads(take(build_model(setting, Size(height, width), context)))[2:]
    if not np.linalg.norm(np.subtract(found, wanted)) <= _TOLERANCE * np.linalg.norm(wanted):
        raise BadInput(f"the module {otherwise}")
