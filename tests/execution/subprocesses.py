"""Runs a test's script in a Python of its own."""

import os
import subprocess
import sys
import textwrap


def run_python(script, folder, **variables):
    """Runs the script in that folder, with further environment variables. Returns what it printed."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
