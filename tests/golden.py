"""Small stored results of each model and preparation, by which no change can pass without a new revision.

python -m tests.golden              records them again, for the models whose revision is not yet released
python -m tests.golden --release    at a release, fixes the present revisions with their defaults
"""

import io
import json
import sys
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from skimage import data, transform

import factory
from factory.inputs.pictures.files import WHITE, decode
from factory.inputs.pictures.preparation import prepare
from factory.synthesis.devices.backend import Backend
from factory.synthesis.matching import palette as matching
from factory.synthesis.matching.colors import ColorDistribution
from factory.synthesis.optimize.lbfgs import Problem
from factory.synthesis.registry import MODELS
from tests.support import DATA, LAB_CODE

FOLDER = DATA / "golden"
# Few steps, as a descent magnifies the rounding in which processors differ.
SMALL = {"size": 64, "network": "vgg16", "iterations": 6, "scales": 2, "neighborhood": 5, "code": LAB_CODE}
LOSSES = "loss_initial", "loss_before_matching", "loss_after_matching"


def _object(background, saved_as):
    """A cup with a hole, a white patch and a thin handle, as it would come from a stock library."""
    y, x = np.mgrid[:400, :480]
    radius = np.hypot(y - 200, x - 220)
    inside = ((radius < 150) & (np.hypot(y - 250, x - 260) > 40)) | ((abs(y - 200) < 5) & (x > 220) & (x < 450))
    color = np.where((np.hypot(y - 130, x - 180) < 20)[..., None], 250, 0.8 * data.coffee()[:, :480])
    layers = np.dstack([color, 255 * inside]) if background is None else np.where(inside[..., None], color, background)
    pixels = transform.downscale_local_mean(layers, (2, 2, 1)).round().astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), saved_as, quality=90)
    return file.getvalue()


def sources():
    """They are stored, so that a library's new encoder cannot change them."""
    made = {
        "on_white.jpg": lambda: _object(255, "JPEG"),
        "on_green.png": lambda: _object((20, 230, 30), "PNG"),
        "transparent.png": lambda: _object(None, "PNG"),
    }
    for name, make in made.items():
        if not (FOLDER / name).exists():
            (FOLDER / name).write_bytes(make())
    return {name: FOLDER / name for name in made}


def _synthesis(model, **more):
    given = {key: value for key, value in SMALL.items() if key in MODELS[model].parameters()} | more
    source = sources()["transparent.png"] if MODELS[model]().prepare == "object" else "sample:gravel"
    source = sources()["on_white.jpg"] if more.get("color") else source
    image, scores = factory.synthesize(source, model, device="cpu", **given)
    return {"image": image, "losses": np.array([scores[name] for name in LOSSES])}


def _color_descent(model):
    """Matching colors sorts the pixels dozens of times, and so turns one last bit into several gray levels.

    A linear map takes its place here, and `_color_matching` holds the matching itself fixed.
    """

    def linear_map(distribution, images, noise):
        return matching.match("contrast", images, distribution._colors.view(images.shape), noise)

    with patch.object(ColorDistribution, "impose", linear_map):
        return _synthesis(model, color=True)


def _color_matching():
    """So few pixels lie so far apart that rounding does not change their order."""
    palette = torch.from_numpy(data.astronaut()[::64, ::64] / 255).float().permute(2, 0, 1)[None]
    noise = torch.from_numpy(np.random.RandomState(0).standard_normal(palette.shape)).float()
    return {"image": matching.match("histogram", 0.5 + 0.1 * noise, palette, noise)[0].numpy()}


def _preparation(model, name, **more):
    setting = MODELS[model].read({"size": 128, "scales": 2, "neighborhood": 5} | more)
    return {"image": prepare(decode(sources()[name].read_bytes()), setting.preparation())[0] / WHITE}


def _long_descent():
    """In double precision, so that it can run past the length of the optimizer's history."""
    stiffness, target = torch.logspace(0, 3, 64, dtype=torch.float64), torch.arange(64.0, dtype=torch.float64).sin()

    def loss(images):
        error = images.flatten(1) - target
        return (stiffness * (error + 0.3 * error.roll(1, 1)) ** 2 + error**4).sum(1)

    bounds = torch.tensor([-0.9], dtype=torch.float64), torch.tensor([0.9], dtype=torch.float64)
    descent = Backend().minimize(Problem(loss, torch.zeros(1, 8, 8, dtype=torch.float64), bounds), 40)
    return {"image": descent.images[0].numpy(), "losses": (descent.losses[0, :-1] - descent.losses[0, 1:]).numpy()}


# For each case, the models whose revisions it concerns, and how it is made.
CASES = {model: ([model], lambda model=model: _synthesis(model)) for model in MODELS}
for model in "conv3", "conv4", "conv5", "powerspec", "gram":
    # Through so many layers, rounding reorders pixels in the histogram's stage. The shallow models hold that stage.
    # Each further step also multiplies the effect of rounding, which reaches the tolerance by the sixth.
    del CASES[model]
    CASES[f"{model} paper"] = [model], lambda model=model: _synthesis(model, recipe="paper", iterations=3)
CASES["powerspec small"] = ["powerspec"], lambda: _synthesis("powerspec", size=32, iterations=3)
CASES["gram grid"] = ["gram"], lambda: _synthesis("gram", layers="relu1_2+pool2", grid=2)
CASES["conv2 max"] = (
    [name for name in MODELS if "pooling" in MODELS[name].parameters()],
    lambda: _synthesis("conv2", pooling="max", match="contrast"),
)
CASES["fs-texform"] = ["fs-texform"], lambda: _synthesis("fs-texform", size=192)  # smaller, its windows are slivers
for model in "conv1", "ps":
    CASES[f"{model} paper"] = [model], lambda model=model: _synthesis(model, recipe="paper")
CASES["fast-fs-texform color"] = ["fast-fs-texform"], lambda: _synthesis("fast-fs-texform", color=True)
for model in "conv2", "ps":
    CASES[f"{model} color descent"] = [model], lambda model=model: _color_descent(model)
CASES["color matching"] = list(MODELS), _color_matching
for model in "conv2", "ps":
    options = {"naturalness": 0.5, "mix_with": "sample:brick", "output_size": "64x96"}
    CASES[f"{model} blended"] = [model], lambda model=model, options=options: _synthesis(model, **options)
CASES["optimizer"] = [name for name in MODELS if "iterations" in MODELS[name].parameters()], _long_descent
for name in "on_white.jpg", "on_green.png", "transparent.png":
    CASES[f"object {name}"] = list(MODELS), lambda name=name: _preparation("fast-fs-texform", name)
CASES["object pair"] = ["fs-texform"], lambda: _preparation("fs-texform", "on_white.jpg")
CASES["texture"] = list(MODELS), lambda: _preparation("ps", "transparent.png", size="64x128")
CASES["in light"] = list(MODELS), lambda: _preparation("ps", "on_green.png", linear=True)
CASES["object in light"] = list(MODELS), lambda: _preparation("fast-fs-texform", "on_white.jpg", linear=True)
CASES["levels"] = list(MODELS), lambda: _preparation("ps", "on_white.jpg", source_mean=120, source_sd=25)
CASES["room for noise"] = list(MODELS), lambda: _preparation("ps", "on_white.jpg", naturalness=1)
CASES["as it is"] = list(MODELS), lambda: _preparation("ps", "on_green.png", prepare="none", size=None)


def path_of(case):
    return FOLDER / f"{case.replace(' ', '_')}.npz"


def released():
    """By model and revision, the `params` of its defaults."""
    return json.loads((FOLDER / "released.json").read_text())


def difference(case, found):
    """How `found` departs from what is stored, or None. One level of 255 on average would be a visible change."""
    stored = np.load(path_of(case))
    if found["image"].shape != stored["image"].shape:
        return f"its shape is {found['image'].shape}"
    error = np.abs(found["image"] - stored["image"])
    if error.mean() > 0.05 / 255 or error.max() > 8 / 255:
        return f"its pixels differ by {255 * error.mean():.3g} of 255 on average, and up to {255 * error.max():.3g}"
    if "losses" in found and not np.allclose(found["losses"], stored["losses"], rtol=2e-3, atol=0):
        return f"its losses are {found['losses'][:3]}, not {stored['losses'][:3]}"
    return None


def record():
    """Returns the cases that differ, but that a released revision holds fixed."""
    refused = []
    for case, (models, make) in CASES.items():
        found = make()
        if path_of(case).exists():
            if not difference(case, found):
                continue
            if fixed := [name for name in models if str(MODELS[name].revision) in released().get(name, {})]:
                refused.append(f"{case} has changed; first raise the revision of {', '.join(fixed)}")
                continue
        np.savez_compressed(path_of(case), **{key: value.astype(np.float32) for key, value in found.items()})
    return refused


if __name__ == "__main__":
    if problems := record():
        sys.exit("\n".join(problems))
    if "--release" in sys.argv:
        known = released()
        for model in MODELS.values():
            known.setdefault(model.model, {}).setdefault(str(model.revision), model().values())
        (FOLDER / "released.json").write_text(json.dumps(known, indent=1, sort_keys=True) + "\n")
