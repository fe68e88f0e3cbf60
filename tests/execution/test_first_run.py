"""What someone sees after installing or upgrading: the compiled kernels, the progress, and clean output."""

import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import factory
from factory.execution.plan.jobs import Jobs
from factory.execution.schedule import ledger
from factory.execution.summary import Summary, describe_progress
from factory.synthesis.kernels.compilation import cache_folder
from harness.studies import COMMAND, ROOT, TINY, write_manifest
from tests.support import problems

SMALLEST_KERNEL = """
import torch
from factory.synthesis import kernels
kernels.assign_by_rank(torch.rand(1, 9), torch.rand(1, 9))
print(kernels.is_compiling())
"""


@pytest.mark.slow
def test_each_kind_of_cpu_compiles_once_into_a_folder_of_its_own(tmp_path):
    def compiles(**numba_settings):
        environment = os.environ | {"FACTORY_CACHE": str(tmp_path)} | numba_settings
        printed = subprocess.check_output([sys.executable, "-c", SMALLEST_KERNEL], cwd=ROOT, env=environment)
        return printed.strip() == b"True"

    assert compiles()
    assert compiles(NUMBA_CPU_NAME="generic")
    assert not compiles()
    folders = list((tmp_path / "kernels").iterdir())
    assert [len(list(folder.rglob("*.nbc"))) for folder in folders] == [1, 1]


def test_a_change_to_any_file_that_a_kernel_draws_on_gives_a_new_folder(tmp_path):
    package = shutil.copytree(
        ROOT / "factory/synthesis/kernels", tmp_path / "kernels", ignore=lambda *_: ["__pycache__"]
    )
    folders = [cache_folder("znver3", "+avx2", package), cache_folder("znver3", "+avx2,+avx512f", package)]
    for name in "toolkit/simd.py", "toolkit/product.py", "pyramid/fft.py", "pyramid/strips.py":
        with (package / name).open("a") as file:
            file.write("# changed\n")
        folders.append(cache_folder("znver3", "+avx2", package))
    assert len(set(folders)) == len(folders)


def test_the_share_follows_the_count_and_compiling_does_not_lengthen_the_time_left(tmp_path, monkeypatch):
    """One worker compiles for 30 s, and then takes 10 s for each unit of cost."""
    plan = factory.plan(write_manifest(tmp_path, 1, models=[TINY | {"iterations": [1000, 50, 60]}]))
    jobs, clock = Jobs(plan), SimpleNamespace(now=0.0)
    monkeypatch.setattr(ledger, "time", SimpleNamespace(monotonic=lambda: clock.now))
    account = ledger.Ledger(jobs, Summary("", plan.total, 0))
    for clock.now in 0, 15, 30:  # noqa: B020
        progress = account.progress(ledger.UnderWay(0.01, 0.01 * jobs.cost(0), workers=1, compiling=True))
        assert "compiling" in describe_progress(progress._asdict()) and progress.seconds_left is None
    ends_at = 30 + 10 * jobs.total_cost
    for job in range(plan.total):
        clock.now += 10 * jobs.cost(job)
        account.settle(job, None)
        progress = account.progress(ledger.UnderWay(workers=1))
        assert progress.share == (job + 1) / 6
        assert job == 0 or progress.seconds_left == pytest.approx(ends_at - clock.now, abs=1e-6)


@pytest.mark.slow
def test_a_run_of_a_module_that_imports_torchvision_ends_without_noise(tmp_path):
    (tmp_path / "lab.py").write_text("import timm, torch\ndef build(): return torch.nn.AvgPool2d(4)")
    manifest = write_manifest(tmp_path, 1, models=[{"model": "custom", "code": "lab.py:build", "size": 32}])
    done = subprocess.run([*COMMAND, "run", manifest], capture_output=True, text=True, check=True)
    assert all("made" in line for line in done.stderr.splitlines()), done.stderr


@pytest.mark.parametrize("function", ["run", "plan", "status", "read_catalog"])
def test_a_dict_in_place_of_a_path_gets_a_message(function):
    assert "this is a dict; save it as a file" in problems(getattr(factory, function), {"output": "out"})


def test_the_list_of_models_parts_each_name_from_its_default(cli):
    assert ["pixels_per_degree", "20"] in [line.split()[:2] for line in cli("models", "fs-metamer").splitlines()]
