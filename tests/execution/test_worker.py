"""What a worker makes and stores, and how it deals with a stimulus that fails."""

import json
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import factory
from factory.execution.worker import worker
from factory.inputs.pictures.files import decode_png
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices.backend import Backend
from factory.synthesis.registry import MODELS
from factory.synthesis.settings import devices
from harness.studies import TINY, assert_sound, rows, save, texture, write_manifest
from tests.support import problems

# These are filled only for other models, for objects, or by later commands. So are the classifiers' columns.
OPTIONAL_COLUMNS = {"response_correlation", "recognized_fraction", "likeness", "cutout_doubt", "module_fingerprint"}


def stored_pixels(output, key):
    return decode_png((output / key).read_bytes())


def test_a_row_describes_its_stored_pixels(tmp_path, vgg16):
    parameters = {"network": "vgg16", "size": 176, "iterations": 5}
    pixels = texture(0, (200, 240))
    source = save(tmp_path / "a.png", pixels)
    factory.run(write_manifest(tmp_path, images=["a.png"], models=[{"model": "conv1"} | parameters], seeds=[4]))
    (row,) = assert_sound(tmp_path / "out", 1).to_dict("records")
    image = stored_pixels(tmp_path / "out", row["image"])
    original = stored_pixels(tmp_path / "out", row["original"])
    assert (np.sort(image, axis=None) == np.sort(original, axis=None)).all()

    empty_columns = {name for name, value in row.items() if np.ndim(value) == 0 and pd.isna(value)}
    assert {name for name in empty_columns if "classifier" not in name} <= OPTIONAL_COLUMNS

    setting = MODELS["conv1"].read(json.loads(row["params"]))
    model = engine.build_model(setting, setting.size, Context(Backend(), vgg16))
    cpu = torch.device("cpu")
    targets = model.analyze(engine.as_tensor(original, cpu)[None])
    loss = model.loss(engine.as_tensor(image, cpu)[None], targets)
    assert loss.item() == pytest.approx(row["loss_after_matching"], rel=1e-5)

    for file_or_array in source, pixels:
        again, scores = factory.synthesize(file_or_array, "conv1", seed=4, **parameters)
        assert (np.rint(again * 65535) == image).all()
        assert scores["xcorr_64"] == row["xcorr_64"]


def test_a_stimulus_does_not_depend_on_the_rest_of_the_run(tmp_path):
    factory.run(write_manifest(tmp_path, pictures=3, seeds=3))
    factory.run(write_manifest(tmp_path, images=["photos/p1.png"], seeds=[2], output="alone"))
    (alone,) = rows(tmp_path / "alone", "SELECT id, image_sha256 FROM stimuli")
    assert alone in rows(tmp_path / "out", "SELECT id, image_sha256 FROM stimuli")


def test_sources_of_their_own_sizes(tmp_path):
    save(tmp_path / "photos/wide.png", texture(5, (32, 80)))
    without_size = {key: value for key, value in TINY.items() if key != "size"}
    manifest = write_manifest(tmp_path, pictures=1, models=[without_size | {"prepare": "none"}], seeds=1)
    factory.run(manifest)
    shapes = [stored_pixels(tmp_path / "out", row["image"]).shape for row in rows(manifest)]
    assert shapes == [(1, 48, 64), (1, 32, 80)]

    save(tmp_path / "photos/odd.png", texture(5, (33, 80)))
    assert "odd.png, with prepare: none: ps cannot take size 33x80" in problems(factory.run, manifest)


def test_a_failure_is_a_row_until_it_is_made(tmp_path, monkeypatch):
    make = engine.make

    def fail_for_seed_0(model, members, *rest):
        if any(seed == 0 for _, seed in members):
            raise ZeroDivisionError("division by zero")
        return make(model, members, *rest)

    manifest = write_manifest(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(engine, "make", fail_for_seed_0)
        summary = factory.run(manifest)
    assert (summary.made, summary.failed, summary.complete) == (2, 2, False)
    failures = rows(manifest, "SELECT DISTINCT seed, error FROM failures")
    assert failures == [{"seed": 0, "error": "ZeroDivisionError: division by zero"}]
    assert factory.status(manifest).failed == 2

    assert factory.run(manifest).made == 2
    assert rows(manifest, "FROM failures") == []


def test_running_out_of_memory_halves_the_batch(tmp_path, monkeypatch):
    make = engine.make
    sizes_tried = []

    def make_at_most_two(model, members, *rest):
        sizes_tried.append(len(members))
        if len(members) > 2:
            raise torch.OutOfMemoryError
        return make(model, members, *rest)

    monkeypatch.setattr(engine, "make", make_at_most_two)
    factory.run(write_manifest(tmp_path, seeds=4, resources={"batch_size": 8}))
    assert sizes_tried == [8, 4, 2, 2, 2, 2]
    assert set(assert_sound(tmp_path / "out", 8)["batch_size"]) == {2}


def test_a_members_total_time_holds_its_own_synthesis(tmp_path, monkeypatch):
    make = engine.make

    def claim_50_seconds_for_seed_1(model, members, *rest):
        ((_, seed),) = members
        (stimulus,) = make(model, members, *rest)
        stimulus.measures["synthesis_seconds"] = 50.0 * seed
        return [stimulus]

    monkeypatch.setitem(devices.KINDS, "cpu", devices.CPU._replace(batch_seconds=1e6))  # All go into one batch.
    monkeypatch.setattr(engine, "make", claim_50_seconds_for_seed_1)
    factory.run(write_manifest(tmp_path))
    assert [row["total_seconds"] >= row["synthesis_seconds"] for row in rows(tmp_path / "out")] == [True] * 4


def test_precision_is_tf32_only_where_it_is_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "GPU")
    monkeypatch.setattr(torch.cuda, "is_tf32_supported", lambda: True)
    assert Backend("cuda").describe(has_convolutions=True)["precision"] == "tf32"
    assert Backend("cuda").describe(has_convolutions=False)["precision"] == "float32"


def test_each_row_of_a_batch_gets_the_original_of_its_own_source(tmp_path):
    model = {"model": "phase-scrambled", "prepare": "none"}
    factory.run(write_manifest(tmp_path, pictures=3, models=[model]))
    made = rows(tmp_path / "out")
    assert len({row["finished_at"] for row in made}) == 1  # They were one batch.
    for row in made:
        original = stored_pixels(tmp_path / "out", row["original"])
        source = np.asarray(Image.open(tmp_path / row["source"]))
        assert np.corrcoef(original.ravel(), source.ravel())[0, 1] > 0.99


def test_variants_with_different_whites_do_not_share_a_prepared_source(tmp_path):
    save(tmp_path / "12_bit.png", texture(0).astype(np.uint16) * 16)
    models = [TINY | {"name": "bright", "white": 4095}, TINY | {"name": "dark", "white": 8190}]
    factory.run(write_manifest(tmp_path, pictures=0, images=["12_bit.png"], models=models, seeds=1))
    bright, dark = (stored_pixels(tmp_path / "out", row["original"]) for row in rows(tmp_path / "out"))
    assert bright.mean() / dark.mean() == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("option", ["cuda_graphs", "half_precision"])
def test_the_manifests_options_for_the_device_reach_the_worker(tmp_path, monkeypatch, option):
    open_backend = Mock(wraps=worker.open_backend)
    monkeypatch.setattr(worker, "open_backend", open_backend)
    factory.run(write_manifest(tmp_path, pictures=1, seeds=1, resources={"device": "cpu", option: True}))
    open_backend.assert_called_once_with("cpu", devices.Tuning(**{option: True}))
