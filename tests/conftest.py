import os
import shutil
import subprocess
import sys
import uuid
from unittest.mock import patch

import pytest

# Before anything reads them: no real AWS settings, no metadata lookups, and one thread for each test process.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test-key",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    OMP_NUM_THREADS="1",
)


@pytest.fixture(autouse=True, scope="session")
def skip_the_kernel_check():
    """Whether it runs depends on the cache, and no test should. tests/execution/test_kernel_switch.py covers it."""
    with patch("factory.execution.worker.warm_cache.refuse_wrong_kernels", lambda *arguments: None):
        yield


@pytest.fixture(scope="session")
def vgg16():
    from factory.synthesis.registry import MODELS
    from harness.weights import weights_of

    return weights_of(MODELS["conv5"](network="vgg16"))


@pytest.fixture(scope="session")
def pristine_study(tmp_path_factory):
    """It is made once. The files that use it share the xdist group "sets", so one process runs them all."""
    from tests.sets.studies import make_four_source_study

    return make_four_source_study(tmp_path_factory.mktemp("study"))


@pytest.fixture
def study(pristine_study, tmp_path):
    """A folder that a test may change, with manifest.yaml and `out`: four sources, two variants and three seeds."""
    return shutil.copytree(pristine_study, tmp_path / "study")


@pytest.fixture(scope="session")
def moto():
    from harness.servers import Server

    with Server(lambda port: [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]) as server:
        yield server


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    from harness.servers import minio_server

    if not shutil.which("minio"):
        pytest.skip("MinIO is not on the PATH")
    with minio_server(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(params=["moto", "minio"])
def bucket(request, monkeypatch):
    """The location of a new, empty bucket."""
    server = request.getfixturevalue(request.param)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    return server.new_bucket(uuid.uuid4().hex)


@pytest.fixture
def any_bucket(request, monkeypatch):
    """For long tests: on MinIO, or else on moto."""
    server = request.getfixturevalue("minio" if shutil.which("minio") else "moto")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    return server.new_bucket(uuid.uuid4().hex)


@pytest.fixture
def cli(tmp_path):
    from harness.studies import COMMAND

    def call(*arguments, status=0):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", cwd=tmp_path, timeout=300
        )
        assert "Traceback" not in done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr if status else done.stdout

    return call
