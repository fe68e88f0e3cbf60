"""A bucket and prefix as a store. The endpoint and credentials come from the standard AWS settings."""

import base64
import hashlib
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config

from factory.errors import BadInput, StoreUnavailable
from factory.store.base import Entry, Result, Store, in_threads

_PART = 32 * 2**20
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_OUTAGES = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
_PASSING = ("RequestTimeout", "BadDigest", "IncompleteBody")


def _client() -> Any:
    session = botocore.session.get_session()
    config = Config(
        request_checksum_calculation="when_required",  # some stores reject the newer headers; Content-MD5 is sent
        response_checksum_validation="when_required",
        retries={"mode": "standard", "total_max_attempts": 3},
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=32,
    )
    # An anonymous client learns the endpoint without looking for credentials.
    anonymous = session.create_client("s3", config=Config(signature_version=botocore.UNSIGNED))
    if ".amazonaws.com" not in anonymous.meta.endpoint_url:
        config = config.merge(Config(s3={"addressing_style": "path"}))
        session.get_component("credential_provider").remove("iam-role")  # it would ask the cloud's metadata address
    return boto3.Session(botocore_session=session).client("s3", config=config)


def _checksum(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


class S3Store(Store):
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self.bucket, _, prefix = self.location[5:].partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        try:
            self._s3 = _client()
        except (exceptions.BotoCoreError, ValueError) as error:
            cause = "AWS_ENDPOINT_URL is not a URL" if isinstance(error, ValueError) else error
            raise BadInput(f"{self.location}: the AWS settings are wrong: {cause}") from None

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._prefix + key}

    def _call(self, key: str, request: Callable[[], Result]) -> Result:
        started, pause = time.monotonic(), 0.5
        while True:
            try:
                return request()
            except _OUTAGES as error:
                cause = type(error).__name__  # its text would show the endpoint
            except exceptions.ClientError as error:
                cause, status = (
                    error.response["Error"].get("Code", ""),
                    error.response["ResponseMetadata"]["HTTPStatusCode"],
                )
                self._raise_if_final(key, cause, status)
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

    def _raise_if_final(self, key: str, code: str, status: int) -> None:
        if code == "NoSuchBucket":
            raise BadInput(
                f"{self.location}: there is no bucket {self.bucket!r}; create it, or correct the name"
            ) from None
        if status == 404:
            raise FileNotFoundError(f"{self.location}/{key}") from None
        if status == 507 or "Quota" in code:
            raise StoreUnavailable(f"{self.location} is full ({code})") from None
        if status < 500 and status not in (408, 429) and code not in _PASSING:
            raise BadInput(f"{self.location}: the store refused the request ({code}); {_CREDENTIALS}") from None

    def get(self, key: str) -> bytes:
        return self._call(key, lambda: self._s3.get_object(**self._at(key))["Body"].read())

    def get_range(self, key: str, start: int, stop: int) -> bytes:
        span = f"bytes={start}-{stop - 1}"
        return self._call(key, lambda: self._s3.get_object(**self._at(key), Range=span)["Body"].read())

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

    def entries(self, folder: str, depth: int | None = None) -> Iterator[Entry]:
        request = {"Bucket": self.bucket, "Prefix": self._prefix + (f"{folder}/" if folder else "")}
        request |= {"Delimiter": "/"} if depth == 0 else {}
        while True:
            page = self._call(folder, lambda: self._s3.list_objects_v2(**request))
            for item in page.get("Contents", ()):
                if depth is None or item["Key"].count("/", len(request["Prefix"])) <= depth:
                    key = item["Key"].removeprefix(self._prefix)
                    yield Entry(key, item["Size"], item["LastModified"].timestamp(), f"{item['Size']} {item['ETag']}")
            if not page["IsTruncated"]:
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def entry(self, key: str) -> Entry:
        head = self._call(key, lambda: self._s3.head_object(**self._at(key)))
        return Entry(
            key, head["ContentLength"], head["LastModified"].timestamp(), f"{head['ContentLength']} {head['ETag']}"
        )

    def delete(self, key: str) -> None:
        self._call(key, lambda: self._s3.delete_object(**self._at(key)))
