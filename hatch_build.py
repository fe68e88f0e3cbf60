"""Tells someone who installs the source on too new a Python what to do. pip itself would only name the versions."""

import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PythonCheck(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        python = sys.version_info
        if (python.major, python.minor) > (3, 14):
            sys.exit(
                f"stimulus-factory needs Python 3.14, because Ray has no build for {python.major}.{python.minor}.\n"
                "This command installs it with a Python of its own, and leaves yours alone:\n\n"
                "    uv tool install --python 3.14 SOURCE\n\n"
                "SOURCE is what you gave to pip. To get uv, run `pip install uv`."
            )
