"""Real servers on loopback, for the tests and the benchmarks."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import boto3


class Server:
    def __init__(self, command, environment=None):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._command, self._environment = command(self.port), os.environ | (environment or {})

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command, env=self._environment, **quiet)
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.1)
        raise TimeoutError(f"{self._command} did not start")

    def stop(self, *_):
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, stop

    def new_bucket(self, name):
        boto3.Session().client("s3", endpoint_url=self.url).create_bucket(Bucket=name)
        return f"s3://{name}"


def minio_server(folder):
    settings = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    certificates = ["--certs-dir", str(folder / "certs")]
    return Server(
        lambda port: ["minio", "server", str(folder / "data"), "--address", f"127.0.0.1:{port}", *certificates],
        settings,
    )


@contextmanager
def ray_cluster(*nodes):
    """A head that takes no work, and a node for each dict of resources. Subprocesses inherit its token."""
    from ray.cluster_utils import Cluster

    from factory.execution.ray.session import loopback_only

    with loopback_only():
        head = {"num_cpus": 0, "include_dashboard": False, "object_store_memory": 2**27}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            for node in nodes:
                cluster.add_node(**node)
            yield cluster
        finally:
            cluster.shutdown()
