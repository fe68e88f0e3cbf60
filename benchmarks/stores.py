"""A MinIO of the benchmarks' own, on loopback, and the command as users call it."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from harness.servers import minio_server
from harness.studies import COMMAND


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


def command(*arguments: object) -> tuple[float, float]:
    """Its seconds on the clock, and its peak gigabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    complaints = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, complaints
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9
