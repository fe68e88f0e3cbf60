"""What stores answer besides success. A scripted server on loopback stands in for each."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

import factory
from factory.store import s3
from factory.store.opening import open_store
from harness.studies import save, texture, write_manifest
from tests.support import problems

EMPTY_LISTING = 200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"


def error(status, code):
    return status, f"<Error><Code>{code}</Code></Error>"


@pytest.fixture
def serve(monkeypatch):
    """Takes a function from a request to a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = self.server.script(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body.encode())

        do_GET = do_HEAD = do_PUT = do_DELETE = answer
        protocol_version = "HTTP/1.1"

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that has given up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", url := f"http://127.0.0.1:{server.server_port}")
        yield lambda script: setattr(server, "script", script) or url
        server.shutdown()


@pytest.fixture
def no_keys(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def test_deleting_a_missing_key_is_no_error(serve):
    asked = []
    serve(lambda request: asked.append(request.command) or error(404, "NoSuchKey"))
    open_store("s3://bucket").delete("gone")
    assert asked == ["DELETE"]


def test_a_missing_key_behind_403_is_missing_or_the_permission_is_named(serve, tmp_path):
    serve(lambda request: EMPTY_LISTING if "list-type" in request.path else error(403, "AccessDenied"))
    assert factory.plan(write_manifest(tmp_path, output="s3://bucket/out")).left == 4
    serve(lambda request: error(403, "AccessDenied"))
    text = problems(factory.plan, tmp_path / "manifest.yaml")
    assert "denies ListObjectsV2" in text and "s3:ListBucket" in text and "AWS_SECRET" not in text


def test_a_conflict_is_tried_again(serve):
    answers = [(200, ""), error(409, "OperationAborted")]
    serve(lambda request: answers.pop())
    store = open_store("s3://bucket")
    store.patience = 60
    store.put("key", b"")
    assert not answers


def test_a_wrong_clock_is_named(serve):
    serve(lambda request: error(403, "RequestTimeTooSkewed"))
    for call in open_store("s3://bucket").get, open_store("s3://bucket").entry:
        assert "clock" in problems(call, "key")


def test_a_role_that_is_slow_to_answer_is_asked_again(serve, no_keys, monkeypatch):
    role = {"AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t", "Expiration": "2999-01-01T00:00:00Z"}
    refused = []

    def script(request):
        if request.path.startswith("/latest/"):
            time.sleep(0 if refused else 1.5)
            return 200, json.dumps(role) if request.path.endswith("/name") else "name"
        if "role" in request.headers.get("Authorization", ""):
            return 200, "content"
        return refused.append(True) or error(403, "AccessDenied")

    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", serve(script))  # this server, on loopback
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert open_store("s3://bucket").get("key") == b"content" and refused


@pytest.mark.parametrize(
    ("style", "url"), [("virtual", "http://bucket.s3.test/key"), (None, "http://s3.test/bucket/key")]
)
def test_the_addressing_style_of_the_aws_config_is_honored(tmp_path, monkeypatch, style, url):
    (tmp_path / "config").write_text("[default]\n" + f"s3 =\n  addressing_style = {style}\n" * bool(style))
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
