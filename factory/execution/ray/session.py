"""Joins a Ray cluster, or starts a private one that keeps to loopback."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from factory.errors import BadInput
from factory.machine import IS_WINDOWS

_OBJECT_STORE_BYTES = 2**29  # it holds only weights and a few source files
_TOKEN = secrets.token_hex(32)  # one for the process, as Ray remembers the first that it sees
_LONGEST_TEMP = 16  # characters. Up to 87 are added for a socket, whose path is limited to 103 bytes on macOS.


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _constants(**values: bool) -> Iterator[None]:
    """Ray reads these from the environment once, at import, which the caller may have done already."""
    from ray._private import ray_constants

    if unknown := [name for name in values if not hasattr(ray_constants, name)]:
        raise BadInput(
            f"Ray {version('ray')} has no setting {unknown[0]}, so it cannot be confined; install ray==2.61.*"
        )
    before = {name: getattr(ray_constants, name) for name in values}
    vars(ray_constants).update(values)
    try:
        yield
    finally:
        vars(ray_constants).update(before)


def unless_stuck[Returned](call: Callable[[], Returned], seconds: float = 3) -> Returned | None:
    """Once the head is gone, Ray's calls block for a minute, deaf to signals. Slurm waits only half that."""
    results: list[Returned] = []

    def attempt() -> None:
        with suppress(Exception):  # the workers' own futures report a lost cluster
            results.append(call())

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    return results[0] if results else None


def _connect(**options: Any) -> None:
    import ray

    ours = signal.getsignal(signal.SIGTERM)
    try:
        # Under `uv run`, Ray would upload the working folder and rebuild the environment on every node.
        # And its workers look for modules in the working folder first, where a user's `factory.py` may lie.
        with _constants(RAY_ENABLE_UV_RUN_RUNTIME_ENV=False), chdir(Path(__file__).parents[3]):
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, ours)  # Ray installs its own


def address_of_job() -> str | None:
    """The cluster's, if `ray job submit` has started this process. A user's own RAY_ADDRESS is not taken."""
    return os.environ.get("RAY_ADDRESS") if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None


@contextmanager
def joined(address: str) -> Iterator[None]:
    """A connection that the caller has already opened is used, and left open."""
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        _connect(address=address)
    except Exception as error:  # Ray raises many unrelated kinds
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(
            f"cannot join Ray at {address} ({cause}); check the address, and that this machine has the cluster's "
            "token (RAY_AUTH_TOKEN, or ~/.ray/auth_token)"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def loopback_only() -> Iterator[None]:
    """Settings under which Ray's daemons listen on loopback and call nobody.

    No setting stops their look at cloud-metadata addresses, but a cluster file in their home folder does.
    """
    folder = None if IS_WINDOWS or len(tempfile.gettempdir()) <= _LONGEST_TEMP else "/tmp"
    with tempfile.TemporaryDirectory(prefix="ray-", dir=folder, ignore_cleanup_errors=True) as scratch:
        (Path(scratch) / "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": scratch,
            "USERPROFILE": scratch,
            "MALLOC_ARENA_MAX": "1",  # a worker's threads exist before it could say so itself
            "RAY_TMPDIR": scratch,
            "FACTORY_HOME": str(Path.home()),  # workers go back to it, for their AWS settings
            "FACTORY_WORKING_FOLDER": str(Path.cwd()),  # and to this, as such settings may be relative paths
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # at 15, any other busy program would starve the workers
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        }
        with _constants(ENABLE_RAY_CLUSTER=False), _environment(settings):
            yield


def _start(**options: Any) -> None:
    try:
        _connect(address="local", **options)
    except BadInput:
        raise
    except Exception as error:  # Ray raises many unrelated kinds
        cause = str(error).strip().partition("\n")[0][:200]
        raise BadInput(f"Ray cannot start here ({cause}); --workers 1 runs without it") from None


@contextmanager
def private(cores: int, gpus: int) -> Iterator[None]:
    import ray

    if ray.is_initialized():
        raise BadInput("this process is already connected to Ray; pass address='auto' to use that cluster")
    home = {name: str(Path.home()) for name in ("HOME", "USERPROFILE")}
    with loopback_only():
        try:
            _start(num_cpus=cores, num_gpus=gpus, include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES)
            with _environment(home):
                yield
        finally:
            ray.shutdown()
