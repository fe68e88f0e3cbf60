"""Synthesis without a manifest."""

import torch
from PIL import Image
from skimage import data

import factory
from harness.studies import TINY
from tests.support import problems

TINY_PARAMETERS = {key: value for key, value in TINY.items() if key not in ("model", "name")}


def test_synthesize_takes_pictures_in_every_usual_form():
    gray = data.gravel()
    tensor = torch.from_numpy(gray / 255)
    # Its indices are the negative, and its palette turns that back.
    with_palette = Image.fromarray(255 - gray)
    with_palette.putpalette([255 - index for index in range(256) for _ in "RGB"])
    forms = {
        "a sample's name": "sample:gravel",
        "a batch of one": tensor[None, None].requires_grad_(),
        "a tensor with three channels": tensor.expand(3, -1, -1),
        "an array with its channel first": gray[None],
        "a Pillow image with a palette": with_palette,
    }
    expected = factory.synthesize(gray, "ps", **TINY_PARAMETERS).image
    for name, form in forms.items():
        assert (factory.synthesize(form, "ps", **TINY_PARAMETERS).image == expected).all(), name


def test_synthesize_refuses_what_is_not_one_picture(tmp_path):
    assert "there is no file" in problems(factory.synthesize, tmp_path / "none.png", "ps")
    assert "there is no file" in problems(factory.synthesize, tmp_path, "ps")
    assert "has shape" in problems(factory.synthesize, torch.rand(2, 1, 256, 256), "ps")
