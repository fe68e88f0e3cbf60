import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

import factory
from factory.inputs.pictures.files import decode_png
from factory.store.local import LocalStore
from factory.store.opening import open_store
from factory.synthesis import engine
from factory.synthesis.api import Context
from factory.synthesis.devices import kinds as devices
from factory.synthesis.devices.backend import Backend
from factory.synthesis.registry import MODELS
from harness.studies import TINY, assert_sound, rows, save, start_run, texture, wait_for_commit, write_manifest
from tests.support import posix_only, problems

SLOW = TINY | {"iterations": 150}


def test_a_row_describes_its_stored_pixels(tmp_path, vgg16):
    parameters = {"network": "vgg16", "size": 176, "iterations": 5}
    source = save(tmp_path / "a.png", texture(0, (200, 240)))
    factory.run(write_manifest(tmp_path, images=["a.png"], models=[{"model": "conv1"} | parameters], seeds=[4]))
    (row,) = assert_sound(tmp_path / "out", 1).to_dict("records")
    image, original = (decode_png((tmp_path / "out" / row[name]).read_bytes()) for name in ("image", "original"))
    assert (np.sort(image, None) == np.sort(original, None)).all()
    assert not [
        name
        for name, value in row.items()
        if np.ndim(value) == 0
        and (value is None or value != value)
        and name != "response_correlation"
        and "classifier" not in name
        and name not in ("recognized_fraction", "likeness", "cutout_doubt", "module_fingerprint")
    ]

    setting, cpu = MODELS["conv1"].read(json.loads(row["params"])), torch.device("cpu")
    model = engine.build_model(setting, setting.size, Context(Backend(), vgg16))
    loss = model.loss(engine.as_tensor(image, cpu)[None], model.analyze(engine.as_tensor(original, cpu)[None]))
    assert loss.item() == pytest.approx(row["loss_after_matching"], rel=1e-5)

    for given in source, texture(0, (200, 240)):
        again, scores = factory.synthesize(given, "conv1", 4, **parameters)
        assert (np.rint(again * 65535) == image).all() and scores["xcorr_64"] == row["xcorr_64"]


@pytest.mark.slow
def test_only_what_is_new_is_made(tmp_path):
    assert factory.run(write_manifest(tmp_path)).made == 4
    first = rows(tmp_path / "out")
    assert factory.run(write_manifest(tmp_path)).made == 0
    assert (
        factory.run(write_manifest(tmp_path, 3, seeds=3, models=[TINY, TINY | {"name": "other", "scales": 1}])).made
        == 14
    )
    assert all(row in rows(tmp_path / "out") for row in first)
    assert len(factory.read_catalog(write_manifest(tmp_path, seeds=1))) == 3
    assert_sound(tmp_path / "out", 18)


def test_a_stimulus_does_not_depend_on_the_rest_of_the_run(tmp_path):
    factory.run(write_manifest(tmp_path, 3, seeds=3))
    factory.run(write_manifest(tmp_path, images=["photos/p1.png"], seeds=[2], output="alone"))
    (alone,) = rows(tmp_path / "alone", "SELECT id, image_sha256 FROM stimuli")
    assert alone in rows(tmp_path / "out", "SELECT id, image_sha256 FROM stimuli")


def test_resuming_reads_no_unchanged_source_and_notices_a_changed_one(tmp_path, monkeypatch):
    manifest, read, get = write_manifest(tmp_path), [], LocalStore.get
    factory.run(manifest)
    monkeypatch.setattr(LocalStore, "get", lambda store, key: read.append(key) or get(store, key))
    assert factory.plan(write_manifest(tmp_path, seeds=3)).left == 2
    assert not [key for key in read if "photos" in key]

    before = (tmp_path / "photos/p0.png").stat()
    os.utime(save(tmp_path / "photos/p0.png", texture(9)), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert factory.run(write_manifest(tmp_path)).made == 2
    assert (len(rows(manifest)), len(rows(tmp_path / "out"))) == (4, 6)


def test_moving_the_folder_or_editing_a_label_or_name_makes_nothing(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/t.csv").write_text("path,Kind\nphotos/p0.png,cat\nphotos/p1.png,dog")
    factory.run(write_manifest(tmp_path / "a", images=["t.csv"]))
    folder = shutil.move(shutil.copytree(tmp_path / "a", tmp_path / "copy"), tmp_path / "b")
    (folder / "t.csv").write_text("path,Kind\nphotos/p0.png,it's a lynx\nphotos/p1.png,dog")
    assert factory.run(write_manifest(folder, images=["t.csv"], models=[TINY | {"name": "renamed"}])).made == 0
    factory.run(write_manifest(folder, models=[TINY | {"name": "renamed"}]))  # a plain scan leaves labels alone
    catalog = assert_sound(folder / "out", 4)
    assert set(catalog["label_kind"]) == {"it's a lynx", "dog"} and set(catalog["variant"]) == {"renamed"}


def test_a_name_never_stands_for_two_settings(tmp_path):
    factory.run(write_manifest(tmp_path))
    assert "'tiny' already stands for" in problems(factory.run, write_manifest(tmp_path, models=[TINY | {"scales": 1}]))


def test_sources_of_their_own_sizes(tmp_path):
    save(tmp_path / "photos/wide.png", texture(5, (32, 80)))
    entry = {key: value for key, value in TINY.items() if key != "size"} | {"prepare": "none"}
    factory.run(write_manifest(tmp_path, 1, models=[entry], seeds=1))
    assert [decode_png((tmp_path / "out" / row["image"]).read_bytes()).shape[1:] for row in rows(tmp_path / "out")] == [
        (48, 64),
        (32, 80),
    ]
    save(tmp_path / "photos/odd.png", texture(5, (33, 80)))
    assert "odd.png, with prepare: none: ps cannot take size 33x80" in problems(factory.run, tmp_path / "manifest.yaml")


def test_a_failure_is_a_row_until_it_is_made(tmp_path, monkeypatch):
    manifest, make = write_manifest(tmp_path), engine.make
    with monkeypatch.context() as patch:
        patch.setattr(
            engine, "make", lambda model, members, *rest: make(model, members, *rest) if members[0][1] else 1 / 0
        )
        summary = factory.run(manifest)
    assert (summary.made, summary.failed, summary.complete) == (2, 2, False)
    assert rows(manifest, "SELECT DISTINCT seed, error FROM failures") == [
        {"seed": 0, "error": "ZeroDivisionError: division by zero"}
    ]
    assert factory.status(manifest).failed == 2
    assert factory.run(manifest).made == 2
    assert rows(manifest, "FROM failures") == []


def test_running_out_of_memory_halves_the_batch(tmp_path, monkeypatch):
    make, sizes = engine.make, []

    def cramped(model, members, *rest):
        sizes.append(len(members))
        if len(members) > 2:
            raise torch.OutOfMemoryError
        return make(model, members, *rest)

    monkeypatch.setattr(engine, "make", cramped)
    factory.run(write_manifest(tmp_path, seeds=4, resources={"batch_size": 8}))
    assert sizes == [8, 4, 2, 2, 2, 2] and set(assert_sound(tmp_path / "out", 8)["batch_size"]) == {2}


def test_a_members_total_time_holds_its_own_synthesis(tmp_path, monkeypatch):
    make = engine.make
    monkeypatch.setitem(devices.KINDS, "cpu", devices.CPU._replace(batch_seconds=1e6))

    def unequal(model, members, *rest):
        (made,) = make(model, members, *rest)
        made.measures["synthesis_seconds"] = 50.0 * members[0][1]
        return [made]

    monkeypatch.setattr(engine, "make", unequal)
    factory.run(write_manifest(tmp_path))
    assert all(row["total_seconds"] >= row["synthesis_seconds"] for row in rows(tmp_path / "out"))


def test_precision_is_tf32_only_where_it_is_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "GPU")
    monkeypatch.setattr(torch.cuda, "is_tf32_supported", lambda: True)
    found = [Backend("cuda").describe(has_convolutions)["precision"] for has_convolutions in (True, False)]
    assert found == ["tf32", "float32"]


def test_synthesize_takes_pictures_in_every_usual_form(tmp_path):
    options = {key: value for key, value in TINY.items() if key not in ("model", "name")}
    gray = data.gravel()
    expected, tensor = factory.synthesize(gray, "ps", **options).image, torch.from_numpy(gray / 255)
    palette = Image.fromarray(255 - gray)
    palette.putpalette([255 - level for level in range(256) for _ in range(3)])
    for form in "sample:gravel", tensor[None, None].requires_grad_(), tensor.expand(3, -1, -1), gray[None], palette:
        assert (factory.synthesize(form, "ps", **options).image == expected).all()
    assert "there is no file" in problems(factory.synthesize, tmp_path / "none.png", "ps")
    assert "there is no file" in problems(factory.synthesize, tmp_path, "ps")
    assert "has shape" in problems(factory.synthesize, torch.rand(2, 1, 256, 256), "ps")


def test_a_full_disk_stops_the_run_cleanly(tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path)
    factory.run(write_manifest(tmp_path, seeds=1))

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        summary = factory.run(write_manifest(tmp_path), on_progress=lambda _: patch.setattr(os, "fsync", full))
    assert "No space left" in summary.stopped and summary.failed == 0
    assert factory.run(manifest).made == 2
    assert_sound(tmp_path / "out", 4)


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(("sent", "status"), [("SIGKILL", -9), ("SIGTERM", 143), ("SIGHUP", 143), ("SIGINT", 130)])
def test_an_interrupted_run_resumes_and_makes_nothing_twice(tmp_path, sent, status):
    manifest = write_manifest(tmp_path, 1, models=[SLOW | {"size": 64}], seeds=500)
    process = start_run(manifest, "--workers", "1")
    wait_for_commit(tmp_path / "out", process)
    assert factory.status(tmp_path / "out").runs[0]["to_make"] == 500
    process.send_signal(getattr(signal, sent))
    assert process.wait(30) == status and "Traceback" not in process.stdout.read()
    done = rows(manifest)
    if sent != "SIGKILL":
        assert_sound(tmp_path / "out", len(done))
    assert factory.run(write_manifest(tmp_path, 1, models=[SLOW | {"size": 64}], seeds=len(done) + 1)).made == 1
    assert rows(manifest)[:-1] == done
    assert_sound(tmp_path / "out", len(done) + 1)


@pytest.mark.slow
def test_s3_for_inputs_and_output(tmp_path, bucket):
    store = open_store(bucket)
    for index, key in enumerate(["in/a b+é.png", "in/deep/a b+é.png"]):
        store.put(key, save(tmp_path / "x.png", texture(index)).read_bytes())
    store.put("in/table.csv", "path,kind\ndeep/a b+é.png,cat".encode())
    manifest = write_manifest(
        tmp_path, 0, images=[f"{bucket}/in/*.png", f"{bucket}/in/table.csv", bucket], output=f"{bucket}/out/"
    )
    assert (factory.run(manifest).made, factory.run(manifest).made) == (4, 0)
    catalog = assert_sound(f"{bucket}/out", 4)
    assert set(catalog.dropna(subset="label_kind")["source"]) == {f"{bucket}/in/deep/a b+é.png"}
    assert len(factory.pick(f"{bucket}/out", tmp_path / "set", best=1).rows) == 2
    assert not factory.verify(manifest, prune=True).damaged
    assert not [
        entry.key
        for entry in store.entries("")
        if b"test-secret" in store.get(entry.key) or b"127.0.0.1" in store.get(entry.key)
    ]
    assert "there is no bucket" in problems(factory.plan, manifest, f"{bucket}-not/out")


def test_a_large_file_goes_up_in_parts(tmp_path, bucket, monkeypatch):
    monkeypatch.setattr("factory.store.s3._PART", 5 * 2**20)
    content, store = os.urandom(11 * 2**20), open_store(bucket)
    (tmp_path / "large").write_bytes(content)
    store.put_file("large", tmp_path / "large")
    assert store.get("large") == content and store.get_range("large", 5, 9) == content[5:9]


def test_wrong_or_missing_credentials_are_named_and_never_shown(tmp_path, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.url)
    manifest = write_manifest(tmp_path, output=minio.new_bucket("credentials"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    text = problems(factory.run, manifest)
    assert "AWS_SECRET_ACCESS_KEY" in text and "wrong-secret" not in text
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "no usable credentials" in problems(factory.run, manifest)


def test_a_later_format_is_refused(tmp_path):
    factory.run(write_manifest(tmp_path))
    (tmp_path / "out/stimulus-factory.json").write_text('{"format": 99}')
    assert "upgrade" in problems(factory.status, tmp_path / "out")


@pytest.mark.slow
def test_reading_and_a_finished_run_load_neither_pytorch_nor_ray(tmp_path):
    factory.run(
        write_manifest(tmp_path, models=[TINY, {"model": "conv1", "network": "vgg16", "size": 32, "iterations": 2}])
    )
    script = """
import sys, factory, factory.commands.app
factory.run("manifest.yaml"), factory.status("manifest.yaml")
factory.query("out", "FROM stimuli"), factory.pick("out", "set")
print({"torch", "ray", "boto3", "skimage"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


@pytest.mark.slow
def test_a_short_outage_is_ridden_out_and_a_long_one_stops_the_run(tmp_path, bucket, monkeypatch):
    from botocore.client import BaseClient
    from botocore.exceptions import EndpointConnectionError

    call, make, outage, synthesized = BaseClient._make_api_call, engine.make, {"requests": 0}, []

    def unreliable(client, *arguments):
        if outage["requests"] > 0:
            outage["requests"] -= 1
            raise EndpointConnectionError(endpoint_url="")
        return call(client, *arguments)

    def make_and_cut_off(model, members, *rest):
        synthesized.extend(members)
        outage["requests"] = length
        return make(model, members, *rest)

    monkeypatch.setattr(BaseClient, "_make_api_call", unreliable)
    monkeypatch.setattr(engine, "make", make_and_cut_off)
    length = 3
    assert factory.run(write_manifest(tmp_path, output=bucket, seeds=1)).complete and len(synthesized) == 2
    length = 10**6
    summary = factory.run(write_manifest(tmp_path, output=bucket, resources={"store_patience": 1}))
    assert "does not answer" in summary.stopped and (summary.made, summary.failed, summary.left) == (0, 0, 2)
