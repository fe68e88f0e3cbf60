"""Tells whether the process that left a file behind has ended, so that what it left can be cleared."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any


def this_process() -> dict[str, Any]:
    """What `has_ended` needs to know, ready for JSON."""
    return {"machine": _this_machine(), "pid": os.getpid()}


def is_of_this_machine(process: object) -> bool:
    return isinstance(process, dict) and process.get("machine") == _this_machine()


def has_ended(process: Any) -> bool:
    """False where it cannot be told, as for a process of another machine."""
    import psutil

    if not is_of_this_machine(process) or not isinstance(process.get("pid"), int):
        return False
    return not psutil.pid_exists(process["pid"])


def _this_machine() -> str:
    """A host's name is not enough: many machines are called localhost, and a container numbers its own processes."""
    import psutil

    namespace = ""
    with suppress(OSError):  # only Linux has it
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return f"{socket.gethostname()} {psutil.boot_time():.0f} {namespace}"
