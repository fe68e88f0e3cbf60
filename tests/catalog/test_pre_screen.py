"""What `factory screen` makes of the networks' responses. A stand-in with known responses replaces the networks."""

import hashlib
import json

import numpy as np
import pytest
import torch

import factory
from factory.catalog import network_scores
from factory.catalog.view import IS_LINEAR, is_linear
from factory.inputs.pictures.files import encode_png
from factory.store import originals
from factory.store.records import log_files
from factory.store.schema import JOURNAL
from factory.store.storage.local import LocalStore
from harness.studies import rows


class PixelObserver:
    """It takes an image's pixels for the probabilities of as many classes."""

    def __init__(self, *_):
        pass

    def probabilities(self, image):
        return image.flatten()

    def embedding(self, image):
        return torch.nn.functional.normalize(image.flatten(), dim=0)


def png_of(values):
    return encode_png(np.rint(65535 * np.array([[values]])).astype(np.uint16))


def store_stimulus(out, name, stimulus, original, linear=False):
    store = LocalStore(out)
    png = png_of(stimulus)
    store.put(f"images/{name}.png", png)
    row = {
        "id": name,
        "params": json.dumps({"linear": linear}),
        "image": f"images/{name}.png",
        "image_sha256": hashlib.sha256(png).hexdigest(),
        "original": originals.keep(store, png_of(original)),
    }
    log_files.append(store, JOURNAL, [row])


@pytest.fixture(autouse=True)
def no_networks(monkeypatch):
    monkeypatch.setattr(network_scores, "Observer", PixelObserver)
    monkeypatch.setattr(network_scores, "download", lambda *_: None)
    monkeypatch.setattr(network_scores, "load_file", lambda _: None)


def test_the_scores_are_of_the_class_that_the_stimulus_own_original_gets(tmp_path):
    store_stimulus(tmp_path, "a", stimulus=[0.2, 0.4, 0.4], original=[1, 0, 0])
    store_stimulus(tmp_path, "b", stimulus=[0.0, 0.8, 0.6], original=[0, 1, 0])
    assert factory.screen(tmp_path) == (2, 0)
    scores = rows(tmp_path, "SELECT classifier_rank, classifier_probability, likeness FROM stimuli ORDER BY id")
    assert [list(row.values()) for row in scores] == [pytest.approx([3, 0.2, 1 / 3]), pytest.approx([1, 0.8, 0.8])]


def test_a_linear_stimulus_is_screened_as_the_monitor_shows_it(tmp_path):
    store_stimulus(tmp_path, "a", stimulus=[0.2, 0.4], original=[1, 0], linear=True)
    factory.screen(tmp_path)
    srgb = 1.055 * 0.2 ** (1 / 2.4) - 0.055
    assert rows(tmp_path)[0]["classifier_probability"] == pytest.approx(srgb, abs=1e-4)


@pytest.mark.parametrize(("params", "expected"), [({"linear": True}, True), ({"linear": False}, False), ({}, False)])
def test_python_and_sql_agree_on_which_rows_are_linear(tmp_path, params, expected):
    log_files.append(LocalStore(tmp_path), JOURNAL, [{"id": "a", "params": json.dumps(params)}])
    assert rows(tmp_path, f"SELECT {IS_LINEAR} AS linear FROM stimuli") == [{"linear": expected}]
    assert is_linear(params) is expected
    assert is_linear(json.dumps(params)) is expected
