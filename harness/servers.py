"""Real servers on loopback, for the tests and the benchmarks."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import boto3

from factory.execution.ray.session import loopback_only

_START_SECONDS = 60


class Server:
    """A program that listens on a free port. `command` takes that port, and returns the program's arguments."""

    def __init__(self, command, environment=None):
        self.port = _free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = command(self.port)
        self._environment = os.environ | (environment or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Returns once the server listens. After `stop`, this starts it again on the same port."""
        self._process = subprocess.Popen(
            self._command, env=self._environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(self.port):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self._command} did not start within {_START_SECONDS} s")
            time.sleep(0.1)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def new_bucket(self, name):
        """Makes a bucket on an S3 server, and returns its location."""
        boto3.Session().client("s3", endpoint_url=self.url).create_bucket(Bucket=name)
        return f"s3://{name}"


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def minio_server(folder):
    """Returns a MinIO that keeps its files in the folder, and accepts the AWS keys of this process's environment."""

    def command(port):
        options = ["--address", f"127.0.0.1:{port}", "--certs-dir", str(folder / "certs")]
        return ["minio", "server", str(folder / "data"), *options]

    environment = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    return Server(command, environment)


@contextmanager
def ray_cluster(*nodes):
    """Starts a head that takes no work, and a node for each dict of resources. Subprocesses inherit its token."""
    from ray.cluster_utils import Cluster

    with loopback_only():
        head = {"num_cpus": 0, "include_dashboard": False, "object_store_memory": 2**27}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            for node in nodes:
                cluster.add_node(**node)
            yield cluster
        finally:
            cluster.shutdown()
