"""Each option of a command reaches the argument of the same name in its Python function."""

import inspect
import shlex
from annotationlib import Format

import pytest
from typer.testing import CliRunner

import factory
from factory.commands.app import app

# Within a command every value differs, so that two options cannot be swapped unnoticed.
CASES = {
    "pick out": {
        "to": "set",
        "where": "true",
        "best": 2,
        "by": "likeness",
        "per": "source",
        "balance": "animacy",
        "choice": ["marks.csv"],
        "equate": "histogram",
        "mean": 120.0,
        "sd": 30.0,
        "aperture": True,
        "size": 440,
        "gamma": "2.2",
        "with_sources": False,
        "bits": 16,
    },
    "results data": {
        "to": "results",
        "by": "scale",
        "where": "true",
        "participant": "subject",
        "item": "picture",
        "score": "right",
        "expected": "key",
        "response": "pressed",
        "repeat": "session",
        "chance": 0.25,
        "trials": ["oddity"],
        "names": "synonyms",
        "doubts": "doubts.csv",
        "fit": "mixed",
        "draws": 500,
    },
    "screen out": {
        "responses": ["answers"],
        "participant": "p1",
        "where": "true",
        "repeat": "correction",
        "id_column": "picture",
        "score_column": "right",
        "participant_column": "subject",
        "names": "synonyms",
        "doubts": "doubts.csv",
    },
    "plan study.yaml": {"output": "other", "remake": True, "cluster": False},
    "run study.yaml": {"output": "other", "address": "auto", "workers": 3, "remake": True},
    "check": {"device": "cpu", "cuda_graphs": True, "half_precision": False},
    "verify out": {"repair": True, "prune": False},
    "remove out": {"where": "true", "yes": True, "with_answers": False},
    "compare out conv1 ps": {"where": "true"},
    "statistics out": {"to": "statistics.parquet", "where": "true"},
    "report out": {"to": "report", "where": "true"},
}


class Called(BaseException):
    """Ends a command as soon as it has called its function."""


def as_typed(options):
    words = []
    for name, value in options.items():
        option = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(option)
        elif isinstance(value, list):
            words += [option, *value]
        elif value is not False:
            words += [option, str(value)]
    return words


@pytest.mark.parametrize(("command", "options"), CASES.items(), ids=CASES)
def test_options_reach_their_function(monkeypatch, command, options):
    words = shlex.split(command)
    signature = inspect.signature(getattr(factory, words[0]), annotation_format=Format.STRING)
    received = {}

    def record(*arguments, **keywords):
        received.update(signature.bind(*arguments, **keywords).arguments)
        raise Called

    monkeypatch.setattr(factory, words[0], record)
    # With glibc, a command would change how this process allocates memory, for all later tests.
    monkeypatch.setattr("platform.libc_ver", lambda: ("", ""))
    with pytest.raises(Called):
        CliRunner().invoke(app, [*words, *as_typed(options)], catch_exceptions=False)
    assert {name: received.get(name) for name in options} == options
