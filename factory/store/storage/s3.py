"""A bucket and prefix as a store. The endpoint and credentials come from the standard AWS settings."""

import base64
import hashlib
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import boto3
import botocore.session
from boto3.s3.transfer import TransferConfig, create_transfer_manager
from botocore import exceptions
from botocore.config import Config

from factory.errors import BadInput, StoreUnavailable
from factory.store.storage.base import Store, StoredFile

_PART_BYTES = 32 * 2**20  # in bytes; a larger file is uploaded in parts of this size

# A cloud machine gets its credentials from its role. Any other machine waits this long to learn that it has none.
_FIRST_ROLE_TIMEOUT_SECONDS = 1
_SECOND_ROLE_TIMEOUT_SECONDS = 5
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 4

_NETWORK_ERRORS = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
_TRANSIENT_CODES = ("RequestTimeout", "BadDigest", "IncompleteBody", "OperationAborted", "ConditionalRequestConflict")
_DENIED_CODES = ("AccessDenied", "403", "Forbidden")  # the reply to a HEAD request has no body, and so only a number
_CREDENTIALS_HINT = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_PERMISSIONS_HINT = "an output needs s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject"

_Client = Any  # boto3 builds its clients' methods at run time


class _Denied(BadInput):
    """The store does not permit a request."""


class _Connection(NamedTuple):
    client: _Client
    has_credentials: bool  # without them, requests are anonymous, which is how a public bucket is read


class S3Store(Store):
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.bucket, _, folder = self.location[len("s3://") :].partition("/")
        self._prefix = f"{folder}/" if folder else ""
        self._has_reconnected = False
        self._reconnecting = threading.Lock()
        try:
            self._connection = _connect(_FIRST_ROLE_TIMEOUT_SECONDS)
        except (exceptions.BotoCoreError, ValueError) as error:
            cause = "AWS_ENDPOINT_URL is not a URL" if isinstance(error, ValueError) else error
            raise BadInput(f"{self.location}: the AWS settings are wrong: {cause}") from None

    @property
    def _client(self) -> _Client:
        return self._connection.client

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._prefix + key}

    def get(self, key: str) -> bytes:
        return self._read(key, lambda: self._client.get_object(**self._address(key))["Body"].read())

    def get_range(self, key: str, start: int, stop: int) -> bytes:
        def request() -> bytes:
            try:
                reply = self._client.get_object(**self._address(key), Range=f"bytes={start}-{stop - 1}")
            except exceptions.ClientError as error:
                if _error_code(error) == "InvalidRange":  # a shorter file has replaced it, as happens to the catalog
                    return b""
                raise
            return reply["Body"].read()

        return self._read(key, request)

    def put(self, key: str, data: bytes) -> None:
        self._send(key, lambda: self._client.put_object(**self._address(key), Body=data))

    def put_file(self, key: str, path: Path) -> None:
        # The other transfer client, which boto3 picks on some large machines, would ignore the settings of ours.
        config = TransferConfig(
            multipart_threshold=_PART_BYTES,
            multipart_chunksize=_PART_BYTES,
            max_concurrency=4,
            preferred_transfer_client="classic",
        )

        def upload() -> None:
            # `upload_file` does the same, but reduces the store's error to text.
            with create_transfer_manager(self._client, config) as manager:
                manager.upload(str(path), self.bucket, self._prefix + key).result()

        self._send(key, upload)

    def entries(self, folder: str, depth: int | None = None) -> Iterator[StoredFile]:
        prefix = f"{self._prefix}{folder}/" if folder else self._prefix
        arguments = {"Bucket": self.bucket, "Prefix": prefix}
        if depth == 0:
            arguments["Delimiter"] = "/"
        # boto3's paginator ends at its first error, so it could not go on after an outage.
        while True:
            page = self._send(folder, lambda: self._client.list_objects_v2(**arguments))
            for item in page.get("Contents", ()):
                item_depth = item["Key"].removeprefix(prefix).count("/")
                if depth is None or item_depth <= depth:
                    yield _entry(item["Key"].removeprefix(self._prefix), item["Size"], item)
            if not page["IsTruncated"]:
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def entry(self, key: str) -> StoredFile:
        reply = self._read(key, lambda: self._client.head_object(**self._address(key)))
        return _entry(key, reply["ContentLength"], reply)

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):  # for a missing key, Google's store replies 404 and Amazon's succeeds
            self._send(key, lambda: self._client.delete_object(**self._address(key)))

    def _read[Returned](self, key: str, request: Callable[[], Returned]) -> Returned:
        """Sends a request that reads one file, and tells a missing file from a forbidden one.

        Amazon replies 403 for a missing key, unless the whole bucket may be listed. Listing only that key settles it.
        """
        try:
            return self._send(key, request)
        except _Denied:
            full_key = self._prefix + key
            page = self._send(key, lambda: self._client.list_objects_v2(Bucket=self.bucket, Prefix=full_key, MaxKeys=1))
            if full_key not in [item["Key"] for item in page.get("Contents", ())]:
                raise FileNotFoundError(f"{self.location}/{key}") from None
            raise

    def _send[Returned](self, key: str, request: Callable[[], Returned]) -> Returned:
        """Sends a request, and sends it again during an outage until `patience` is used up.

        boto3's own retries end after a fixed number. They do not cover the reading of a reply's body, and they cannot
        be cut short when a run is interrupted.
        """
        started = time.monotonic()
        pause = _FIRST_PAUSE_SECONDS
        while True:
            was_anonymous = not self._connection.has_credentials
            try:
                return request()
            except exceptions.ClientError as error:
                if was_anonymous and _http_status(error) in (401, 403) and self._reconnect_finds_credentials():
                    continue
                self._raise_unless_transient(error, key)
                cause = _error_code(error)
            except _NETWORK_ERRORS as error:
                cause = type(error).__name__  # its text would show the endpoint
            except exceptions.CredentialRetrievalError, exceptions.MetadataRetrievalError:
                cause = "its credentials could not be renewed"
            except exceptions.ParamValidationError:
                problem = f"{self.bucket!r} is no bucket name; write s3://bucket/prefix"
                raise BadInput(f"{self.location}: {problem}") from None
            except exceptions.BotoCoreError as error:
                problem = f"no usable credentials ({type(error).__name__}); {_CREDENTIALS_HINT}"
                raise BadInput(f"{self.location}: {problem}") from None

            if time.monotonic() - started >= self.patience:
                raise StoreUnavailable(
                    f"{self.location} does not answer ({cause}); check the network and AWS_ENDPOINT_URL"
                )
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _reconnect_finds_credentials(self) -> bool:
        """Looks for credentials a second time and waits longer, as a busy machine's role can be slow to reply."""
        with self._reconnecting:
            if not self._has_reconnected:
                self._has_reconnected = True
                self._connection = _connect(_SECOND_ROLE_TIMEOUT_SECONDS)
        return self._connection.has_credentials

    def _raise_unless_transient(self, error: exceptions.ClientError, key: str) -> None:
        """Puts the store's refusal into words that a user can act on. It returns if trying again may help."""
        code = _error_code(error)
        status = _http_status(error)
        where = self.location
        if code == "NoSuchBucket":
            raise BadInput(f"{where}: there is no bucket {self.bucket!r}; create it, or correct the name") from None
        if status == 404:
            raise FileNotFoundError(f"{where}/{key}") from None
        if status == 507 or "Quota" in code:
            raise StoreUnavailable(f"{where} is full ({code})") from None
        if status >= 500 or status in (408, 429) or code in _TRANSIENT_CODES:
            return
        if code == "RequestTimeTooSkewed":
            raise BadInput(f"{where}: this machine's clock is too far from the store's ({code}); set it") from None
        if status in (401, 403) and not self._connection.has_credentials:
            problem = f"no usable credentials, and the bucket does not allow {error.operation_name} without them"
            raise _Denied(f"{where}: {problem}; {_CREDENTIALS_HINT}") from None
        if code in _DENIED_CODES:
            problem = f"the store denies {error.operation_name} to these credentials"
            raise _Denied(f"{where}: {problem}; {_PERMISSIONS_HINT}") from None
        raise BadInput(f"{where}: the store refused the request ({code}); {_CREDENTIALS_HINT}") from None


def _entry(key: str, size: int, reply: dict[str, Any]) -> StoredFile:
    return StoredFile(key, size, reply["LastModified"].timestamp(), stamp=f"{size} {reply['ETag']}")


def _error_code(error: exceptions.ClientError) -> str:
    return error.response["Error"].get("Code", "")


def _http_status(error: exceptions.ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


def _connect(role_timeout_seconds: int) -> _Connection:
    session = botocore.session.get_session()
    users_timeout = session.get_config_variable("metadata_service_timeout")
    session.set_config_variable("metadata_service_timeout", max(role_timeout_seconds, users_timeout))
    config = Config(
        # Some stores reject the checksum headers that boto3 sends by default. Content-MD5 is sent in their place.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        retries={"mode": "standard", "total_max_attempts": 3},
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=32,
    )
    anonymous = Config(signature_version=botocore.UNSIGNED)

    # An anonymous client shows the endpoint without looking for credentials.
    endpoint = session.create_client("s3", config=anonymous).meta.endpoint_url
    if ".amazonaws.com" not in endpoint:
        users_settings = session.get_config_variable("s3") or {}
        if "addressing_style" not in users_settings:
            config = config.merge(Config(s3={"addressing_style": "path"}))
        if not session.get_config_variable("ec2_metadata_service_endpoint"):
            # This provider would ask the cloud's metadata address, whose keys are of no use to another store.
            session.get_component("credential_provider").remove("iam-role")

    has_credentials = session.get_credentials() is not None
    if not has_credentials:
        config = config.merge(anonymous)
    client = boto3.Session(botocore_session=session).client("s3", config=config)
    for operation in "PutObject", "UploadPart":
        client.meta.events.register_last(f"before-parameter-build.s3.{operation}", _add_content_md5)
    return _Connection(client, has_credentials)


def _add_content_md5(params: dict[str, Any], **_: object) -> None:
    """Lets the store reject an upload that was damaged on its way. boto3 does not compute this header itself."""
    body = params["Body"]  # boto3 has made it a file by now
    digest = hashlib.md5(body.read(), usedforsecurity=False).digest()
    body.seek(0)
    params["ContentMD5"] = base64.b64encode(digest).decode()
