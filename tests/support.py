"""What several test files need."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import factory
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.engine import build_model
from factory.synthesis.settings.parameters import Size

DATA = Path(__file__).parent / "data"
LAB_CODE = f"{DATA / 'lab.py'}:build"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links or limits")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def problems(call, *arguments, **options):
    with pytest.raises(factory.BadInput) as caught:
        call(*arguments, **options)
    return str(caught.value)


def contents(location):
    from factory.store.storage.opening import open_store  # the GPU tests import this file on Python 3.12

    store = open_store(str(location))
    return {entry.key: store.get(entry.key) for entry in store.entries("")}


def read_gray(name):
    pixels = np.asarray(Image.open(DATA / name))
    return torch.from_numpy(pixels / np.iinfo(pixels.dtype).max)


def relative_error(actual, expected):
    return float((actual - expected).detach().norm() / expected.detach().norm())


def built(setting, frame=(64, 64), weights=None, device="cpu"):
    return build_model(setting, Size(*frame), Context(Backend(device), weights or {}))


def chromium(playwright):
    """No name resolves in it, so nothing can leave this machine."""
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[rules])


def light_of_file(path, gamma=None):
    """The luminance that a PNG file gives on a screen, from 0 to 1. The sRGB curve is scikit-image's."""
    from skimage.color import rgb2xyz

    pixels = np.asarray(Image.open(path))
    values = pixels / np.iinfo(pixels.dtype).max
    if gamma:
        return values**gamma
    return rgb2xyz(values if values.ndim == 3 else np.dstack([values] * 3))[..., 1]
