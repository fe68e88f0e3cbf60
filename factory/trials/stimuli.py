"""What the tasks read from a picked set's rows and facts."""

from pathlib import Path

from factory.errors import BadInput
from factory.sets.folder.facts import background_of, correction_of_set
from factory.store.sql.database import Row
from factory.synthesis.registry import MODELS

MEAN_GRAY = 128

# `factory results` plots the losses, and makes columns of the `params`.
_COLUMNS_FOR_TRIALS = (
    *("id", "source", "variant", "model", "seed", "image_sha256"),
    *("loss_before_matching", "loss_after_matching", "params"),
)


def stimulus_columns(stimulus: Row) -> Row:
    """The part of a stimulus's row that trials.csv repeats for each trial that shows it."""
    columns = {name: stimulus[name] for name in _COLUMNS_FOR_TRIALS if name in stimulus}
    labels = {name: value for name, value in stimulus.items() if name.startswith("label_")}
    return columns | labels


def is_scene_metamer(stimulus: Row) -> bool:
    model = stimulus.get("model")
    return model in MODELS and MODELS[model].kind == "metamer"


def background_level(set_folder: Path, requested: int | None, default: int = MEAN_GRAY) -> int:
    """The screen's gray level, of 255: the requested one, or the set's own, or `default` after the set's correction."""
    if requested is not None:
        if not 0 <= requested <= 255:
            raise BadInput(f"--background must be a gray level from 0 to 255, not {requested}")
        return requested
    level = background_of(set_folder)
    if level is None:
        level = float(correction_of_set(set_folder).levels_for(default / 255))
    return round(255 * level)
