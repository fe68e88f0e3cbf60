"""Tells whether the process that left a file behind has ended, so that what it left can be cleared."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeGuard


def this_process() -> dict[str, Any]:
    """Describes this process, ready for JSON, so that another one can later ask `has_ended`."""
    return {"machine": _this_machine(), "pid": os.getpid()}


def is_of_this_machine(process: object) -> TypeGuard[dict[str, Any]]:
    """`process` was read from a file, so it may be anything."""
    return isinstance(process, dict) and process.get("machine") == _this_machine()


def has_ended(process: object) -> bool:
    """Whether the process is known to have ended. That cannot be known of a process on another machine."""
    import psutil

    if not is_of_this_machine(process) or not isinstance(process.get("pid"), int):
        return False
    return not psutil.pid_exists(process["pid"])


def _this_machine() -> str:
    """Names the place within which a process id is unique.

    The host's name is not enough: many machines are called localhost, and a container numbers its own processes.
    """
    import psutil

    namespace = ""
    with suppress(OSError):  # only Linux has namespaces
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return f"{socket.gethostname()} {psutil.boot_time():.0f} {namespace}"
