"""Small stored results of each model and preparation, by which no change can pass without a new revision.

    python -m tests.golden              records them again, for the models whose revision is not yet released
    python -m tests.golden --release    at a release, fixes the present revisions with their defaults

An `ImageCase` stores pixels. Its descent takes only a few steps, as more would magnify the rounding in which processors
differ. A `StagesCase` covers the rest of a descent of the default length: see tests/synthesis/stages.py. A new model
gets its cases by itself.
"""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from unittest.mock import patch

import numpy as np
import torch
from skimage import data

import factory
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.pixels import WHITE, Picture
from factory.inputs.pictures.preparation import prepare
from factory.synthesis.devices.backend import Backend
from factory.synthesis.engine import as_tensor
from factory.synthesis.matching.colors import ColorDistribution
from factory.synthesis.matching.palette import match
from factory.synthesis.matching.scrambling import scrambled
from factory.synthesis.optimize.lbfgs import Problem
from factory.synthesis.registry import MODELS
from tests.support import DATA, LAB_CODE
from tests.synthesis.small import known_to, small
from tests.synthesis.stages import stages_of

FOLDER = DATA / "golden"
TOLERANCE = 2e-3  # relative, for every number but the pixels
LOSSES = ("loss_initial", "loss_before_matching", "loss_after_matching")


@dataclass
class Case:
    name: str
    models: list[str]  # those whose revision must rise if the result changes
    make: Callable

    @property
    def path(self):
        return FOLDER / (self.name.replace(" ", "_") + self.suffix)


class ImageCase(Case):
    """Its result is a dict of arrays: an "image" in 0..1, and perhaps "losses"."""

    suffix = ".npz"

    def save(self, result):
        np.savez_compressed(self.path, **{key: values.astype(np.float32) for key, values in result.items()})

    def difference(self, result):
        """How a result departs from what is stored, or None."""
        stored = np.load(self.path)
        if result["image"].shape != stored["image"].shape:
            return f"its shape is {result['image'].shape}, not {stored['image'].shape}"
        error = 255 * np.abs(result["image"] - stored["image"])
        is_close = error.mean() <= 0.05 and error.max() <= 8  # a mean error of 1 would be visible
        if not is_close:
            return f"its pixels differ by {error.mean():.3g} of 255 on average, and up to {error.max():.3g}"
        if "losses" in stored and not np.allclose(result["losses"], stored["losses"], rtol=TOLERANCE, atol=0):
            return f"its losses are {result['losses']}, not {stored['losses']}"
        return None


class StagesCase(Case):
    """Its result is a dict of numbers for each stage of a descent."""

    suffix = ".json"

    def save(self, result):
        self.path.write_text(json.dumps(result, indent=1) + "\n")

    def difference(self, result):
        stored = json.loads(self.path.read_text())
        if len(result) != len(stored):
            return f"it has {len(result)} stages, not {len(stored)}"
        for number, (stage, stored_stage) in enumerate(zip(result, stored, strict=True), 1):
            for name, expected in stored_stage.items():
                tolerance = 0 if isinstance(expected, int) else TOLERANCE
                if not math.isclose(stage[name], expected, rel_tol=tolerance):
                    return f"in stage {number}, {name} is {stage[name]}, not {expected}"
        return None


def _picture(name):
    return decode((FOLDER / name).read_bytes())


def _synthesis(model, source=None, **parameters):
    if source is None:
        source = FOLDER / "transparent.png" if MODELS[model]().prepare == "object" else "sample:gravel"
    image, scores = factory.synthesize(source, model, device="cpu", **small(model, iterations=6) | parameters)
    return {"image": image, "losses": np.array([scores[name] for name in LOSSES])}


def _matching_colors_linearly(setting):
    """Matching colors sorts the pixels dozens of times, and so turns one last bit into several gray levels.

    In this context a linear map to the colors of on_white.jpg takes its place. `_color_matching` holds the real one.
    """
    palette = as_tensor(prepare(_picture("on_white.jpg"), setting.preparation()), torch.device("cpu"))[None]
    return patch.object(ColorDistribution, "impose", lambda _, images, noise: match("contrast", images, palette, noise))


def _color_synthesis(model):
    with _matching_colors_linearly(MODELS[model].read(small(model, color=True))):
        return _synthesis(model, FOLDER / "on_white.jpg", color=True)


def _color_matching():
    """So few pixels lie so far apart that rounding does not change their order."""
    palette = torch.from_numpy(data.astronaut()[::64, ::64] / 255).float().permute(2, 0, 1)[None]
    noise = torch.from_numpy(np.random.RandomState(0).standard_normal(palette.shape)).float()
    return {"image": match("histogram", 0.5 + 0.1 * noise, palette, noise)[0].numpy()}


def _scrambling_rounds():
    """Noise with this much contrast clips, so its amplitudes are restored over several rounds."""
    source = torch.from_numpy(data.camera()[::16, ::16] / 255)[None, None].float()
    noise = torch.from_numpy(np.random.RandomState(0).standard_normal(source.shape)).float()
    return {"image": scrambled(source, noise)[0].numpy()}


def _preparation(model, source, **parameters):
    setting = MODELS[model].read({"size": 128, "scales": 2, "neighborhood": 5} | parameters)
    return {"image": prepare(_picture(source), setting.preparation())[0] / WHITE}


def _long_descent(is_refused=lambda evaluation: False):
    """The optimizer alone, in double precision, so that it can run past the length of its history.

    The loss is raised at the evaluations that `is_refused` picks, so that the optimizer must turn those trials down.
    """
    stiffness = torch.logspace(0, 3, 64, dtype=torch.float64)
    target = torch.arange(64, dtype=torch.float64).sin()
    evaluations = count()

    def loss(images):
        error = images.flatten(1) - target
        value = (stiffness * (error + 0.3 * error.roll(1, 1)) ** 2 + error**4).sum(1)
        return value + 1e6 if is_refused(next(evaluations)) else value

    bound = torch.tensor([0.9], dtype=torch.float64)
    descent = Backend().minimize(Problem(loss, torch.zeros(1, 8, 8, dtype=torch.float64), (-bound, bound)), 40)
    return {"image": descent.images[0].numpy(), "losses": -descent.losses[0].diff().numpy()}


def _descent_with_setbacks():
    """It keeps its history after 4 failed trials in a row, and forgets it after 5. It survives 13, but not 14."""
    refused = {*range(10, 14), *range(20, 25), *range(30, 43), *range(55, 69)}
    return _long_descent(lambda evaluation: evaluation in refused)


def _stages(model, picture=None, **parameters):
    """Only the size and the network depart from the defaults."""
    size = 192 if "scales" in MODELS[model].parameters() else 64
    wanted = known_to(model, size=size, network="vgg16", code=LAB_CODE)
    setting = MODELS[model].read(wanted | parameters)
    with _matching_colors_linearly(setting):
        return stages_of(setting, _picture("on_white.jpg") if picture is None else picture)


def _models_with(parameter):
    return [name for name, setting in MODELS.items() if parameter in setting.parameters()]


def _synthesis_cases():
    def case(name, model, **parameters):
        return ImageCase(name, [model], partial(_synthesis, model, **parameters))

    for model in MODELS:
        if model in ("conv3", "conv4", "conv5", "powerspec", "gram"):
            # Through so many layers, rounding reorders pixels in the ranked stage, so the shallow models hold that.
            # Each further step also multiplies the effect of rounding, which reaches the tolerance by the sixth.
            yield case(f"{model} paper", model, recipe="paper", iterations=3)
        elif model == "fs-texform":
            yield case(model, model, size=192)  # any smaller, its windows would be slivers
        else:
            yield case(model, model)
    yield case("powerspec small", "powerspec", size=32, iterations=3)
    yield case("gram grid", "gram", layers="relu1_2+pool2", grid=2)
    yield case("conv1 paper", "conv1", recipe="paper")
    yield case("ps paper", "ps", recipe="paper")
    yield case("fast-fs-texform color", "fast-fs-texform", source=FOLDER / "on_white.jpg", color=True)
    yield case("neurofovea-texform half noise", "neurofovea-texform", alpha=0.5)
    yield ImageCase("scrambling rounds", ["phase-scrambled", *_models_with("naturalness")], _scrambling_rounds)
    for model in "conv2", "ps":
        yield case(f"{model} blended", model, naturalness=0.5, mix_with="sample:brick", output_size="64x96")
        yield ImageCase(f"{model} color descent", [model], partial(_color_synthesis, model))
    yield ImageCase("conv2 max", _models_with("pooling"), partial(_synthesis, "conv2", pooling="max", match="contrast"))
    yield ImageCase("color matching", list(MODELS), _color_matching)
    yield ImageCase("optimizer", _models_with("iterations"), _long_descent)
    yield ImageCase("optimizer setbacks", _models_with("iterations"), _descent_with_setbacks)


def _preparation_cases():
    def case(name, model, source, **parameters):
        return ImageCase(name, list(MODELS), partial(_preparation, model, source, **parameters))

    for source in "on_white.jpg", "on_green.png", "transparent.png":
        yield case(f"object {source}", "fast-fs-texform", source)
    yield ImageCase("object pair", ["fs-texform"], partial(_preparation, "fs-texform", "on_white.jpg"))
    yield case("texture", "ps", "transparent.png", size="64x128")
    yield case("in light", "ps", "on_green.png", linear=True)
    yield case("object in light", "fast-fs-texform", "on_white.jpg", linear=True)
    yield case("levels", "ps", "on_white.jpg", source_mean=120, source_sd=25)
    yield case("room for noise", "ps", "on_white.jpg", naturalness=1)
    yield case("as it is", "ps", "on_green.png", prepare="none", size=None)


def _stages_cases():
    def case(name, model, **parameters):
        return StagesCase(f"{name} stages", [model], partial(_stages, model, **parameters))

    for model in _models_with("iterations"):
        yield case(model, model)
    for model in "conv1", "powerspec", "ps":
        yield case(f"{model} paper", model, recipe="paper")
    for model in "conv1", "ps", "fast-fs-texform", "fs-metamer":
        yield case(f"{model} color", model, color=True)
    # A picture that is not resized keeps its steps of 1/255, which the ranked stage smooths.
    yield case("conv1 8 bits", "conv1", picture=Picture.from_array(data.brick()[:64, :64]))


CASES = {case.name: case for case in (*_synthesis_cases(), *_preparation_cases(), *_stages_cases())}


def released():
    """By model and revision, the `params` of its defaults."""
    return json.loads((FOLDER / "released.json").read_text())


def _is_released(model):
    return str(MODELS[model].revision) in released().get(model, {})


def record():
    """Stores each result that is new or has changed. Returns a complaint for each that a release holds fixed."""
    complaints = []
    for case in CASES.values():
        result = case.make()
        if not case.path.exists():
            case.save(result)
        elif case.difference(result):
            fixed_models = [model for model in case.models if _is_released(model)]
            if fixed_models:
                complaints.append(f"{case.name} has changed; first raise the revision of {', '.join(fixed_models)}")
            else:
                case.save(result)
    return complaints


def mark_as_released():
    revisions = released()
    for model, setting in MODELS.items():
        of_model = revisions.setdefault(model, {})
        of_model.setdefault(str(setting.revision), setting().values())
    (FOLDER / "released.json").write_text(json.dumps(revisions, indent=1, sort_keys=True) + "\n")


def main():
    complaints = record()
    if complaints:
        sys.exit("\n".join(complaints))
    if "--release" in sys.argv:
        mark_as_released()


if __name__ == "__main__":
    main()
