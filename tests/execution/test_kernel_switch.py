"""FACTORY_KERNELS=off, and the comparison that a CPU worker makes before its first stimulus."""

import numpy as np
import pytest

import factory
from factory.execution.worker import kernel_check, warm_cache
from factory.synthesis import kernels
from harness.studies import TINY, assert_sound, rows, write_manifest
from tests.support import problems


@pytest.fixture
def with_the_check(tmp_path, monkeypatch):
    """Undoes what conftest.py skips, on a machine that has not been compared yet."""
    monkeypatch.setattr(warm_cache, "refuse_wrong_kernels", kernel_check.refuse_wrong_kernels)
    monkeypatch.setattr(kernel_check, "cached", lambda name: tmp_path / name)


def spoil_a_kernel(monkeypatch):
    right = kernels.FilterBankKernel.apply
    monkeypatch.setattr(kernels.FilterBankKernel, "apply", lambda bank, images: right(bank, images.mT))


def test_a_wrong_kernel_writes_no_row_and_the_switch_that_it_names_helps(tmp_path, monkeypatch, with_the_check):
    spoil_a_kernel(monkeypatch)
    manifest = write_manifest(tmp_path)
    summary = factory.run(manifest)
    assert summary.made == summary.failed == 0
    assert "computes ps wrongly" in summary.stopped
    assert "FACTORY_KERNELS=off" in summary.stopped

    monkeypatch.setenv("FACTORY_KERNELS", "off")
    assert factory.run(manifest).complete
    assert all("kernels: off" in device for device in assert_sound(tmp_path / "out", 4)["device"])


def test_each_machine_is_compared_once_for_a_model(tmp_path, monkeypatch, with_the_check):
    assert factory.run(write_manifest(tmp_path, seeds=1)).complete
    spoil_a_kernel(monkeypatch)
    assert factory.run(write_manifest(tmp_path, seeds=2)).stopped is None
    with_another_choice = write_manifest(tmp_path / "other", models=[TINY | {"omit": "phase"}])
    assert "computes ps wrongly" in factory.run(with_another_choice).stopped
    monkeypatch.setattr("socket.gethostname", lambda: "another-node")
    assert "computes ps wrongly" in factory.run(write_manifest(tmp_path, seeds=3)).stopped


def test_without_the_kernels_a_stimulus_is_the_same_up_to_rounding(monkeypatch):
    parameters = {"size": 64, "scales": 2, "iterations": 4, "match": "none"}
    with_kernels = factory.synthesize("sample:gravel", "ps", **parameters)
    monkeypatch.setenv("FACTORY_KERNELS", "OFF")
    spoil_a_kernel(monkeypatch)
    without = factory.synthesize("sample:gravel", "ps", **parameters)
    assert np.abs(with_kernels.image - without.image).max() < 1e-3


def test_another_value_of_the_switch_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("FACTORY_KERNELS", "of")
    assert "FACTORY_KERNELS is 'of'; set it to on or off" in problems(factory.run, write_manifest(tmp_path))
    assert not rows(tmp_path / "manifest.yaml")
