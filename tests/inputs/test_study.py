"""A study identifies its sources by their content, and checks them again when it must."""

import numpy as np

from factory.inputs.study.building import load_study
from harness.studies import save, texture, write_manifest
from tests.support import problems


def test_a_file_that_changes_during_a_run_is_not_taken_for_the_one_that_was_identified(tmp_path):
    (source,) = load_study(write_manifest(tmp_path, 1)).sources
    assert source.read() == (tmp_path / "photos/p0.png").read_bytes()
    save(tmp_path / "photos/p0.png", texture(9))
    assert "has changed since the run began" in problems(source.read)


def test_a_source_is_checked_again_for_another_white(tmp_path):
    save(tmp_path / "photos/deep.png", texture(0).astype(np.uint16) * 16)
    assert load_study(write_manifest(tmp_path, 0, defaults={"white": 4095})).sources
    assert "raise `white`" in problems(load_study, write_manifest(tmp_path, 0, defaults={"white": 1023}))
