"""Synthesis without a manifest."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from skimage import data

import factory
from factory.execution.direct import checking
from factory.synthesis import engine
from harness.studies import TINY, save, texture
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


def test_a_pillow_image_is_turned_upright_as_its_exif_tag_says(tmp_path):
    upright = texture(0)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # The stored pixels are to be turned clockwise.
    with Image.open(save(tmp_path / "turned.png", np.rot90(upright), exif=exif)) as turned:
        result = factory.synthesize(turned, "ps", **TINY_PARAMETERS)
    assert (result.original == factory.synthesize(upright, "ps", **TINY_PARAMETERS).original).all()


def test_check_breaks_off_a_long_synthesis_and_extrapolates_its_time(monkeypatch):
    clock = SimpleNamespace(now=0)

    def analyze_for_20_s_and_descend_for_100_s(model, members, progress):
        clock.now += 20
        for step in range(1, 101):
            clock.now += 1
            progress(step / 100)

    monkeypatch.setattr(checking, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(engine, "make", analyze_for_20_s_and_descend_for_100_s)
    (result,) = factory.check("ps", device="cpu", **TINY_PARAMETERS)
    assert result.per_hour == pytest.approx(3600 / 120)
    assert clock.now < 30
