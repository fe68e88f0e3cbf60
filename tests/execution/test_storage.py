"""Runs on S3, runs whose store fails, and how often the catalog is published."""

import os
from types import SimpleNamespace

import pytest
from botocore.client import BaseClient
from botocore.exceptions import EndpointConnectionError

import factory
from factory.execution.upkeep import publication_pause
from factory.store.storage.opening import open_store
from factory.synthesis import engine
from harness.studies import assert_sound, save, texture, write_manifest
from tests.support import contents, problems


@pytest.mark.slow
def test_s3_for_inputs_and_output(tmp_path, bucket):
    store = open_store(bucket)
    for index, key in enumerate(["in/a b+é.png", "in/deep/a b+é.png"]):
        store.put(key, save(tmp_path / "x.png", texture(index)).read_bytes())
    store.put("in/table.csv", "path,kind\ndeep/a b+é.png,cat".encode())
    images = [f"{bucket}/in/*.png", f"{bucket}/in/table.csv", bucket]
    manifest = write_manifest(tmp_path, pictures=0, images=images, output=f"{bucket}/out/")
    assert factory.run(manifest).made == 4
    assert factory.run(manifest).made == 0

    catalog = assert_sound(f"{bucket}/out", 4)
    assert set(catalog.dropna(subset="label_kind")["source"]) == {f"{bucket}/in/deep/a b+é.png"}
    assert len(factory.pick(f"{bucket}/out", tmp_path / "set", best=1).rows) == 2
    assert not factory.verify(manifest, prune=True).damaged
    for key, content in contents(bucket).items():
        assert b"test-secret" not in content, key
        assert b"127.0.0.1" not in content, key
    assert "there is no bucket" in problems(factory.plan, manifest, f"{bucket}-not/out")


def test_a_large_file_goes_up_in_parts(tmp_path, bucket, monkeypatch):
    monkeypatch.setattr("factory.store.storage.s3._PART_BYTES", 5 * 2**20)
    content = os.urandom(11 * 2**20)
    (tmp_path / "large").write_bytes(content)
    store = open_store(bucket)
    store.put_file("large", tmp_path / "large")
    assert store.get("large") == content
    assert store.get_range("large", 5, 9) == content[5:9]


def test_wrong_or_missing_credentials_are_named_and_never_shown(tmp_path, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.url)
    manifest = write_manifest(tmp_path, output=minio.new_bucket("credentials"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    message = problems(factory.run, manifest)
    assert "AWS_SECRET_ACCESS_KEY" in message
    assert "wrong-secret" not in message

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "no usable credentials" in problems(factory.run, manifest)


@pytest.mark.slow
def test_a_short_outage_is_ridden_out_and_a_long_one_stops_the_run(tmp_path, bucket, monkeypatch):
    call_api = BaseClient._make_api_call
    make = engine.make
    outage = SimpleNamespace(length=3, requests_left=0)  # Its length is a number of requests.
    synthesized = []

    def call_api_unless_cut_off(client, *arguments):
        if outage.requests_left > 0:
            outage.requests_left -= 1
            raise EndpointConnectionError(endpoint_url="")
        return call_api(client, *arguments)

    def make_and_cut_off(model, members, *rest):
        synthesized.extend(members)
        outage.requests_left = outage.length
        return make(model, members, *rest)

    monkeypatch.setattr(BaseClient, "_make_api_call", call_api_unless_cut_off)
    monkeypatch.setattr(engine, "make", make_and_cut_off)
    assert factory.run(write_manifest(tmp_path, output=bucket, seeds=1)).complete
    assert len(synthesized) == 2

    outage.length = 10**6
    summary = factory.run(write_manifest(tmp_path, output=bucket, resources={"store_patience": 1}))
    assert "does not answer" in summary.stopped
    assert (summary.made, summary.failed, summary.left) == (0, 0, 2)


def test_a_full_disk_stops_the_run_cleanly(tmp_path, monkeypatch):
    def fsync_on_a_full_disk(descriptor):
        raise OSError(28, "No space left on device")

    factory.run(write_manifest(tmp_path, seeds=1))
    manifest = write_manifest(tmp_path, seeds=2)
    with monkeypatch.context() as patch:
        summary = factory.run(manifest, on_progress=lambda progress: patch.setattr(os, "fsync", fsync_on_a_full_disk))
    assert "No space left" in summary.stopped
    assert summary.failed == 0
    assert factory.run(manifest).made == 2
    assert_sound(tmp_path / "out", 4)


def test_a_long_run_publishes_ever_less_often():
    run_seconds = 0
    publications = 0
    while run_seconds < 24 * 3600:
        run_seconds += publication_pause(run_seconds, publication_seconds=0.1)
        publications += 1
    assert publications < 50
    assert publication_pause(run_seconds=10, publication_seconds=0.1) == 15
    assert publication_pause(run_seconds=10, publication_seconds=5) == 100
