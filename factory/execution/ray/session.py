"""Joins a Ray cluster, or starts a private one that keeps to loopback.

Ray is slow to import, and many runs do not need it. So it is imported inside the functions that use it.
"""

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

import factory
from factory.errors import BadInput
from factory.machine import IS_WINDOWS

_OBJECT_STORE_BYTES = 2**29  # The object store holds only weights and a few source files.
_TOKEN = secrets.token_hex(32)  # There is one for the whole process, as Ray remembers the first that it sees.
# Ray adds up to 87 characters to the temporary folder's path for a socket, and macOS allows a socket 103 in all.
_LONGEST_TEMPORARY_PATH = 16
_LONGEST_CAUSE = 200  # characters


def address_of_job() -> str | None:
    """Returns the cluster's address if `ray job submit` started this process. Otherwise RAY_ADDRESS is ignored."""
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" not in os.environ:
        return None
    return os.environ.get("RAY_ADDRESS")


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Connects to a cluster. If the caller has already opened a connection, that one is used and left open."""
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        _connect(address=address)
    except Exception as error:  # Ray raises many unrelated kinds.
        raise BadInput(
            f"cannot join Ray at {address} ({_first_line(error)}); check the address, and that this machine has the "
            "cluster's token (RAY_AUTH_TOKEN, or ~/.ray/auth_token)"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def private(cores: int, gpus: int) -> Iterator[None]:
    """Starts a Ray on this machine that nobody else can reach, and ends it with the block."""
    import ray

    if ray.is_initialized():
        raise BadInput("this process is already connected to Ray; pass address='auto' to use that cluster")
    users_home = _home_variables(Path.home())
    with loopback_only():
        try:
            _start_private(cores, gpus)
            with _environment_variables(users_home):  # Only Ray's daemons keep the scratch home.
                yield
        finally:
            ray.shutdown()


@contextmanager
def loopback_only() -> Iterator[None]:
    """Within the block, Ray's daemons start so that they listen only on loopback and call nobody.

    No setting keeps them from calling the cloud-metadata addresses, but a cluster file in their home folder does.
    So they get a scratch folder as their home.
    """
    is_short_enough = IS_WINDOWS or len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH
    parent = None if is_short_enough else "/tmp"
    with tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True) as scratch:
        (Path(scratch) / "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            **_home_variables(Path(scratch)),
            "RAY_TMPDIR": scratch,
            "PYTHONUSERBASE": site.getuserbase(),  # Packages that are installed in the real home must still be found.
            "FACTORY_HOME": str(Path.home()),  # `return_to_users_folders` reads these two.
            "FACTORY_WORKING_FOLDER": str(Path.cwd()),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps Ray on loopback on Linux too.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # Ray reports even that its reports are off.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
            "RAY_worker_niceness": "0",  # At the default of 15, any other busy program would starve the workers.
            "MALLOC_ARENA_MAX": "1",  # A worker's threads exist before it can call `keep_freed_memory`.
        }
        with _ray_constant_off("ENABLE_RAY_CLUSTER"), _environment_variables(variables):
            yield


def return_to_users_folders() -> None:
    """Gives a worker of a private Ray the user's home and working folder, where its AWS settings may lie."""
    home = os.environ.get("FACTORY_HOME")
    if home:
        os.environ.update(_home_variables(Path(home)))
        os.chdir(os.environ["FACTORY_WORKING_FOLDER"])


def unless_stuck[Returned](call: Callable[[], Returned], seconds: float = 3) -> Returned | None:
    """Returns the call's result, or None if it fails or takes longer than `seconds`.

    Once the head node is gone, Ray's calls block for a minute and ignore signals, and Slurm waits only half that long
    for a job to end. A ThreadPoolExecutor would not do here, because Python waits for its threads when it exits.
    """
    results: list[Returned] = []

    def attempt() -> None:
        with suppress(Exception):  # The workers' own futures report a lost cluster.
            results.append(call())

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    return results[0] if results else None


def _start_private(cores: int, gpus: int) -> None:
    try:
        _connect(
            address="local",
            num_cpus=cores,
            num_gpus=gpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
        )
    except BadInput:
        raise
    except Exception as error:  # Ray raises many unrelated kinds.
        cause = _first_line(error)[:_LONGEST_CAUSE]
        raise BadInput(f"Ray cannot start here ({cause}); --workers 1 runs without it") from None


def _connect(**options: Any) -> None:
    import ray

    # Ray's workers look for modules in the driver's working folder first, where a user's own `factory.py` may lie.
    install_folder = Path(factory.__file__).parents[1]
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    try:
        # Under `uv run`, Ray would upload the working folder and build the environment again on every node.
        with _ray_constant_off("RAY_ENABLE_UV_RUN_RUNTIME_ENV"), chdir(install_folder):
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)  # Ray has put its own in its place.


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _home_variables(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "USERPROFILE": str(home)}


@contextmanager
def _environment_variables(values: Mapping[str, str]) -> Iterator[None]:
    """Sets them for the block. `mock.patch.dict` would also undo whatever else is set meanwhile."""
    earlier = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _ray_constant_off(name: str) -> Iterator[None]:
    """Ray reads its constants from the environment when it is imported, which the caller may have done already."""
    from ray._private import ray_constants

    if not hasattr(ray_constants, name):
        raise BadInput(f"Ray {version('ray')} has no setting {name}, so it cannot be confined; install ray==2.61.*")
    earlier = getattr(ray_constants, name)
    setattr(ray_constants, name, False)
    try:
        yield
    finally:
        setattr(ray_constants, name, earlier)
