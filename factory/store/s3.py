"""A bucket and prefix as a store. The endpoint and credentials come from the standard AWS settings."""

import base64
import hashlib
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config

from factory.errors import BadInput, StoreUnavailable
from factory.store.base import Store, StoredFile, in_threads

_PART = 32 * 2**20
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_OUTAGES = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
_PASSING = ("RequestTimeout", "BadDigest", "IncompleteBody", "OperationAborted", "ConditionalRequestConflict")
_DENIED = ("AccessDenied", "403", "Forbidden")  # the answer to a HEAD request has no body, and so only a number
_PERMISSIONS = "an output needs s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject"
_FIRST_LOOKUP, _SECOND_LOOKUP = 1, 5  # seconds for the machine's role to answer


class _Denied(BadInput):
    """The keys are known, but lack a permission."""


def _client(lookup_seconds: int) -> tuple[Any, bool]:
    """And whether it signs its requests. Without credentials it does not, which is how a public bucket is read."""
    session = botocore.session.get_session()
    timeout = max(lookup_seconds, session.get_config_variable("metadata_service_timeout"))
    session.set_config_variable("metadata_service_timeout", timeout)
    config = Config(
        request_checksum_calculation="when_required",  # some stores reject the newer headers; Content-MD5 is sent
        response_checksum_validation="when_required",
        retries={"mode": "standard", "total_max_attempts": 3},
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=32,
    )
    # An anonymous client learns the endpoint without looking for credentials.
    unsigned = Config(signature_version=botocore.UNSIGNED)
    if ".amazonaws.com" not in session.create_client("s3", config=unsigned).meta.endpoint_url:
        if "addressing_style" not in (session.get_config_variable("s3") or {}):
            config = config.merge(Config(s3={"addressing_style": "path"}))
        if not session.get_config_variable("ec2_metadata_service_endpoint"):
            session.get_component("credential_provider").remove("iam-role")  # it would ask the cloud's metadata address
    signs = session.get_credentials() is not None
    client = boto3.Session(botocore_session=session).client("s3", config=config if signs else config.merge(unsigned))
    return client, signs


def _checksum(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


class S3Store(Store):
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.bucket, _, prefix = self.location[5:].partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._looked_again, self._looking = False, threading.Lock()
        try:
            self._s3, self._signs = _client(_FIRST_LOOKUP)
        except (exceptions.BotoCoreError, ValueError) as error:
            cause = "AWS_ENDPOINT_URL is not a URL" if isinstance(error, ValueError) else error
            raise BadInput(f"{self.location}: the AWS settings are wrong: {cause}") from None

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._prefix + key}

    def _call[Returned](self, key: str, request: Callable[[], Returned]) -> Returned:
        started, pause = time.monotonic(), 0.5
        while True:
            signed = self._signs
            try:
                return request()
            except _OUTAGES as error:
                cause = type(error).__name__  # its text would show the endpoint
            except exceptions.CredentialRetrievalError, exceptions.MetadataRetrievalError:
                cause = "its credentials could not be renewed"
            except exceptions.ClientError as error:
                cause = error.response["Error"].get("Code", "")
                status = error.response["ResponseMetadata"]["HTTPStatusCode"]
                if status in (401, 403) and not signed and self._find_credentials():
                    continue
                self._raise_if_final(key, cause, status, error.operation_name)
            except exceptions.ParamValidationError:
                raise BadInput(
                    f"{self.location}: {self.bucket!r} is no bucket name; write s3://bucket/prefix"
                ) from None
            except exceptions.BotoCoreError as error:
                raise BadInput(
                    f"{self.location}: no usable credentials ({type(error).__name__}); {_CREDENTIALS}"
                ) from None
            if time.monotonic() - started >= self.patience:
                raise StoreUnavailable(
                    f"{self.location} does not answer ({cause}); check the network and AWS_ENDPOINT_URL"
                )
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, 4)

    def _find_credentials(self) -> bool:
        """A busy machine's role can be slow to answer, so it is asked once more, with more patience."""
        with self._looking:
            if not self._looked_again:
                self._looked_again = True
                self._s3, self._signs = _client(_SECOND_LOOKUP)
        return self._signs

    def _raise_if_final(self, key: str, code: str, status: int, operation: str) -> None:
        where = self.location
        if code == "NoSuchBucket":
            raise BadInput(f"{where}: there is no bucket {self.bucket!r}; create it, or correct the name") from None
        if status == 404:
            raise FileNotFoundError(f"{where}/{key}") from None
        if status == 507 or "Quota" in code:
            raise StoreUnavailable(f"{where} is full ({code})") from None
        if status >= 500 or status in (408, 429) or code in _PASSING:
            return
        if code == "RequestTimeTooSkewed":
            raise BadInput(f"{where}: this machine's clock is too far from the store's ({code}); set it") from None
        if status in (401, 403) and not self._signs:
            raise _Denied(
                f"{where}: no usable credentials, and the bucket does not allow {operation} without; {_CREDENTIALS}"
            ) from None
        if code in _DENIED:
            raise _Denied(f"{where}: the store denies {operation} to these credentials; {_PERMISSIONS}") from None
        raise BadInput(f"{where}: the store refused the request ({code}); {_CREDENTIALS}") from None

    def _read[Returned](self, key: str, request: Callable[[], Returned]) -> Returned:
        """Amazon hides a missing key behind 403 unless the whole bucket may be listed. A narrow listing tells."""
        try:
            return self._call(key, request)
        except _Denied:
            name = self._prefix + key
            page = self._call(key, lambda: self._s3.list_objects_v2(Bucket=self.bucket, Prefix=name, MaxKeys=1))
            if name not in [item["Key"] for item in page.get("Contents", ())]:
                raise FileNotFoundError(f"{self.location}/{key}") from None
            raise

    def get(self, key: str) -> bytes:
        return self._read(key, lambda: self._s3.get_object(**self._at(key))["Body"].read())

    def get_range(self, key: str, start: int, stop: int) -> bytes:
        def request() -> bytes:
            try:
                return self._s3.get_object(**self._at(key), Range=f"bytes={start}-{stop - 1}")["Body"].read()
            except exceptions.ClientError as error:
                if error.response["Error"].get("Code") != "InvalidRange":
                    raise
                return b""  # past the end, as of a catalog that a shorter one has replaced

        return self._read(key, request)

    def put(self, key: str, data: bytes) -> None:
        self._call(key, lambda: self._s3.put_object(**self._at(key), Body=data, ContentMD5=_checksum(data)))

    def put_file(self, key: str, path: Path) -> None:
        size = path.stat().st_size
        if size <= _PART:
            return self.put(key, path.read_bytes())
        upload = self._at(key)
        upload["UploadId"] = self._call(key, lambda: self._s3.create_multipart_upload(**upload))["UploadId"]

        def send(number: int) -> dict[str, Any]:
            with path.open("rb") as file:
                file.seek((number - 1) * _PART)
                data = file.read(_PART)
            part = {"PartNumber": number, "Body": data, "ContentMD5": _checksum(data)}
            return {
                "PartNumber": number,
                "ETag": self._call(key, lambda: self._s3.upload_part(**upload, **part))["ETag"],
            }

        try:
            parts = {"Parts": list(in_threads(send, range(1, -(-size // _PART) + 1), threads=4))}
            self._call(key, lambda: self._s3.complete_multipart_upload(**upload, MultipartUpload=parts))
        except BaseException:
            self._call(key, lambda: self._s3.abort_multipart_upload(**upload))
            raise
        return None

    def entries(self, folder: str, depth: int | None = None) -> Iterator[StoredFile]:
        request = {"Bucket": self.bucket, "Prefix": self._prefix + (f"{folder}/" if folder else "")}
        request |= {"Delimiter": "/"} if depth == 0 else {}
        while True:
            page = self._call(folder, lambda: self._s3.list_objects_v2(**request))
            for item in page.get("Contents", ()):
                if depth is None or item["Key"].count("/", len(request["Prefix"])) <= depth:
                    key = item["Key"].removeprefix(self._prefix)
                    yield StoredFile(
                        key, item["Size"], item["LastModified"].timestamp(), f"{item['Size']} {item['ETag']}"
                    )
            if not page["IsTruncated"]:
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def entry(self, key: str) -> StoredFile:
        head = self._read(key, lambda: self._s3.head_object(**self._at(key)))
        return StoredFile(
            key, head["ContentLength"], head["LastModified"].timestamp(), f"{head['ContentLength']} {head['ETag']}"
        )

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):  # Google's store answers 404, where Amazon's says nothing
            self._call(key, lambda: self._s3.delete_object(**self._at(key)))
