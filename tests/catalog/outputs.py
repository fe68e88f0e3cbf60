"""Copies of the stored outputs in `tests/data`, and what the tests of healing read from them."""

import shutil

from harness.studies import rows
from tests.support import DATA


def copy_of_study(name, tmp_path):
    """Returns a folder with a manifest, its pictures, and the output `out`, which has rows in its journal and notes."""
    return shutil.copytree(DATA / name, tmp_path / "study")


def whole_rows(output):
    return rows(output, "SELECT * EXCLUDE (finished_at), epoch(finished_at) FROM stimuli ORDER BY id")
