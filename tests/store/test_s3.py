"""What S3 stores reply besides success. A scripted server on loopback stands in for each."""

import base64
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

import factory
from factory.store.storage import s3
from factory.store.storage.opening import open_store
from harness.studies import save, texture, write_manifest
from tests.support import problems

EMPTY_LISTING = 200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"


def error(status, code):
    return status, f"<Error><Code>{code}</Code></Error>"


@pytest.fixture
def serve(monkeypatch):
    """`serve(script)` has `script(request)` give each reply's status and body, and returns the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = self.server.script(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"etag"')
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body.encode())

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer
        protocol_version = "HTTP/1.1"

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that has given up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)

        def use_script(script):
            server.script = script
            return url

        yield use_script
        server.shutdown()


@pytest.fixture
def no_keys(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def test_deleting_a_missing_key_is_no_error(serve):
    asked = []

    def script(request):
        asked.append(request.command)
        return error(404, "NoSuchKey")

    serve(script)
    open_store("s3://bucket").delete("gone")
    assert asked == ["DELETE"]


def test_a_missing_key_behind_403_is_missing_or_the_permission_is_named(serve, tmp_path):
    serve(lambda request: EMPTY_LISTING if "list-type" in request.path else error(403, "AccessDenied"))
    assert factory.plan(write_manifest(tmp_path, output="s3://bucket/out")).left == 4
    serve(lambda request: error(403, "AccessDenied"))
    text = problems(factory.plan, tmp_path / "manifest.yaml")
    assert "denies ListObjectsV2" in text
    assert "s3:ListBucket" in text
    assert "AWS_SECRET" not in text


def test_a_conflict_is_tried_again(serve):
    replies = [error(409, "OperationAborted"), (200, "")]
    serve(lambda request: replies.pop(0))
    store = open_store("s3://bucket")
    store.patience = 60
    store.put("key", b"")
    assert not replies


def test_every_upload_has_its_checksum_and_a_large_one_goes_on_after_a_refusal(serve, tmp_path, monkeypatch):
    refusals = [error(409, "OperationAborted")]
    checksums = {}

    def script(request):
        if request.command != "PUT":
            return 200, "<Result><UploadId>upload</UploadId></Result>"
        if "partNumber=2" in request.path and refusals:
            return refusals.pop()
        checksums[request.body] = base64.b64decode(request.headers["Content-MD5"])
        return 200, ""

    serve(script)
    monkeypatch.setattr(s3, "_PART_BYTES", 5 * 2**20)  # the smallest that S3 allows
    parts = [b"a" * s3._PART_BYTES, b"b"]
    (tmp_path / "large").write_bytes(b"".join(parts))
    store = open_store("s3://bucket")
    store.patience = 60
    store.put("small", b"small")
    store.put_file("large", tmp_path / "large")
    assert not refusals
    assert checksums == {body: hashlib.md5(body).digest() for body in [b"small", *parts]}


def test_a_wrong_clock_is_named(serve):
    serve(lambda request: error(403, "RequestTimeTooSkewed"))
    for call in open_store("s3://bucket").get, open_store("s3://bucket").entry:
        assert "clock" in problems(call, "key")


def test_a_role_that_is_slow_to_answer_is_asked_again(serve, no_keys, monkeypatch):
    role = {"AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}
    refused = []

    def script(request):
        if request.path.startswith("/latest/"):
            if not refused:
                time.sleep(1.5)
            return 200, json.dumps(role) if request.path.endswith("/name") else "name"
        if "role" in request.headers.get("Authorization", ""):
            return 200, "content"
        refused.append(request.path)
        return error(403, "AccessDenied")

    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", serve(script))  # this server, on loopback
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert open_store("s3://bucket").get("key") == b"content"
    assert refused


@pytest.mark.parametrize(
    ("config", "url"),
    [("s3 =\n  addressing_style = virtual\n", "http://bucket.s3.test/key"), ("", "http://s3.test/bucket/key")],
)
def test_the_addressing_style_of_the_aws_config_is_honored(tmp_path, monkeypatch, config, url):
    (tmp_path / "config").write_text(f"[default]\n{config}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://s3.test")  # signing a link sends nothing
    client = s3._connect(role_timeout_seconds=1).client
    assert client.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": "key"}).startswith(f"{url}?")


@pytest.mark.slow
def test_a_public_bucket_is_read_without_credentials(tmp_path, minio, monkeypatch, request):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.url)
    bucket = minio.new_bucket("public")
    open_store(bucket).put("photos/a.png", save(tmp_path / "a.png", texture(0)).read_bytes())
    allowed = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    policy = {
        "Version": "2012-10-17",
        "Statement": [allowed | {"Resource": ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]}],
    }
    boto3.Session().client("s3").put_bucket_policy(Bucket="public", Policy=json.dumps(policy))
    request.getfixturevalue("no_keys")
    assert factory.run(write_manifest(tmp_path, 0, images=[f"{bucket}/photos"], seeds=1)).made == 1
    assert "no usable credentials" in problems(factory.run, tmp_path / "manifest.yaml", f"{bucket}/out")
