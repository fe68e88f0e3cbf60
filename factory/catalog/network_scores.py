"""Computes the pre-screen's scores for one stimulus. `classifying.py` chooses the stimuli and stores the scores."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from safetensors.torch import load_file
from torch import Tensor

from factory.inputs.pictures.masters import decode_for_screen
from factory.inputs.study.model_files import download
from factory.store.sql.database import Row
from factory.synthesis.devices.backend import open_backend
from factory.synthesis.engine import as_tensor
from factory.synthesis.networks.observer import CLASSIFIER, EMBEDDER, Observer, likeness

_WITHOUT_DOWNLOAD = "screen once where huggingface.co can be reached and copy its cache, or use --responses"


class _Response(NamedTuple):
    """How the two networks respond to an image."""

    probabilities: Tensor  # one for each of the classifier's classes
    embedding: Tensor


class NetworkScorer:
    def __init__(self, read_original: Callable[[str], bytes]) -> None:
        self._read_original = read_original
        self._device = open_backend().device
        classifier_weights = load_file(download(CLASSIFIER, _WITHOUT_DOWNLOAD))
        embedder_weights = load_file(download(EMBEDDER, _WITHOUT_DOWNLOAD))
        self._observer = Observer(classifier_weights, embedder_weights, self._device)
        self._respond_to_original = lru_cache(maxsize=1)(self._read_and_respond)

    def scores(self, png: bytes, original_key: str, *, is_linear: bool) -> Row:
        """Returns the columns of `SCREEN_SCORES`. The classifier's are for the class that it gives the original."""
        stimulus = self._respond(png, is_linear)
        original = self._respond_to_original(original_key, is_linear)
        probability = stimulus.probabilities[original.probabilities.argmax()]
        n_likelier_classes = int((stimulus.probabilities > probability).sum())
        return {
            "classifier": CLASSIFIER,
            "classifier_rank": n_likelier_classes + 1,
            "classifier_probability": float(probability),
            "likeness": likeness(stimulus.embedding, original.embedding),
        }

    def _read_and_respond(self, original_key: str, is_linear: bool) -> _Response:
        return self._respond(self._read_original(original_key), is_linear)

    def _respond(self, png: bytes, is_linear: bool) -> _Response:
        image = as_tensor(decode_for_screen(png, is_linear), self._device)
        return _Response(self._observer.probabilities(image), self._observer.embedding(image))
