"""A GPU that PyTorch cannot use is named before any work."""

from unittest.mock import Mock

import pytest
import torch

import factory
from factory.synthesis.devices import backend
from harness.studies import rows, texture, write_manifest
from tests.support import posix_only, problems


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets what NVIDIA's driver lists, and what PyTorch sees."""
    tool = tmp_path / "bin/nvidia-smi"
    tool.parent.mkdir()
    monkeypatch.setenv("PATH", str(tool.parent))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def call(listed, cuda, capability=None):
        tool.write_text(f"#!/bin/sh\necho '{listed}, 470.1'" if listed else "#!/bin/sh\necho No devices; exit 6")
        tool.chmod(0o700)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        answers = {"is_available": bool(capability), "device_count": 1, "get_device_capability": capability}
        answers |= {"get_device_name": listed, "get_arch_list": ["sm_75", "sm_80", "sm_90a", "sm_100", "compute_120"]}
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, Mock(return_value=answer))

    return call


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize(
    ("cuda", "capability", "cause"),
    [(None, None, "built without CUDA"), ("13.0", None, "driver for CUDA 13.0"), ("13.0", (7, 0), "no kernels")],
)
def test_an_unusable_gpu_is_named_before_any_work(tmp_path, machine, cuda, capability, cause):
    machine("Tesla V100", cuda, capability)
    remarks = []
    summary = factory.run(
        write_manifest(tmp_path), on_remark=lambda text: remarks.append((text, rows(tmp_path / "manifest.yaml")))
    )
    ((remark, made_by_then),) = remarks
    assert summary.complete and not made_by_then
    refusal = problems(factory.run, write_manifest(tmp_path, seeds=3, resources={"device": "cuda"}))
    assert all(part in text for part in ("V100", "unusable", cause, "--torch-backend") for text in (remark, refusal))


@posix_only
def test_no_word_is_said_of_a_gpu_that_works_is_absent_or_is_hidden(machine, monkeypatch):
    for capability in (7, 5), (8, 9), (9, 0), (10, 3), (13, 0):
        machine("GPU", "13.0", capability)
        assert backend.gpu_count("auto", pytest.fail) == 1
    machine(None, "13.0")
    assert backend.gpu_count("auto", pytest.fail) == 0
    machine("GPU", "13.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert backend.gpu_count("auto", pytest.fail) == 0


def test_mps_is_refused_by_name(tmp_path):
    assert "mps is not supported" in problems(factory.plan, write_manifest(tmp_path, resources={"device": "MPS"}))
    assert "mps is not supported" in problems(factory.synthesize, texture(0), "ps", device="mps")
    assert "mps is not supported" in problems(factory.check, device="mps")
