"""The methods text states a departure from a paper only for the settings that make it."""

import pytest

from factory.synthesis.registry import MODELS

# A model, some words of one of its departures, parameters that make that departure, and parameters that do not.
CONDITIONS = [
    ("conv2", "histogram is imposed during", {}, {"recipe": "paper"}),
    ("conv2", "histogram is imposed during", {"mix_with": "b.png", "mix": 1}, {"mix_with": "b.png", "mix": 0.5}),
    ("conv2", "VGG-16", {"network": "vgg16"}, {}),
    ("conv2", "Pooling is by average", {}, {"pooling": "max"}),
    ("conv2", "fewer iterations", {"iterations": 999}, {"iterations": 1000}),
    ("conv2", "A local file", {"weights": "vgg.pth"}, {}),
    ("gram", "Pooling is by average", {"layers": "pool1"}, {"layers": "relu1_2"}),
    ("gram", "On a grid", {"grid": 2}, {}),
    ("ps", "histogram is matched too", {}, {"recipe": "paper"}),
    ("ps", "starting noise", {}, {"omit": "autocorrelations"}),
    ("fast-fs-texform", "soft box", {}, {"prepare": "none"}),
    ("diffeomorphic", "cut out automatically", {}, {"prepare": "texture"}),
    ("neurofovea-texform", "(alpha)", {}, {"alpha": 0.8}),
    ("neurofovea-texform", "small gray one", {}, {"decoder": "decoder.pth"}),
    ("neurofovea-texform", "contrast adjustment", {}, {"match": "none"}),
]


@pytest.mark.parametrize(("model", "words", "departing", "faithful"), CONDITIONS, ids=str)
def test_a_departure_is_stated_only_where_it_is_made(model, words, departing, faithful):
    assert words in " ".join(MODELS[model].read(departing).departures_made())
    assert words not in " ".join(MODELS[model].read(faithful).departures_made())
