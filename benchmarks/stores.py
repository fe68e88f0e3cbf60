"""Starts a MinIO of the benchmarks' own on loopback, and times the command as users call it."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.servers import minio_server
from harness.studies import COMMAND


class Cost(NamedTuple):
    seconds: float
    peak_gigabytes: float


@contextmanager
def scratch_and_minio():
    """Yields a scratch folder, the server, and a bucket's location."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="benchmark"
    )
    with tempfile.TemporaryDirectory() as folder, minio_server(Path(folder)) as server:
        os.environ["AWS_ENDPOINT_URL"] = server.url
        yield Path(folder), server, server.new_bucket("benchmark")


def command(*arguments: object) -> Cost:
    """Runs `factory` with these arguments in a process of its own."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    complaints = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, complaints
    return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9)
