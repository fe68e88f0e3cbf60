"""The files in `cluster/`, and `factory init --cluster`, which hands them out."""

import json
import os
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
import yaml

import factory
from harness.studies import ROOT
from tests.support import posix_only, problems


def test_the_ray_up_file_follows_rays_schema():
    config = yaml.safe_load((ROOT / "cluster/ray-up.yaml").read_text())
    schema = json.loads((files("ray") / "autoscaler/ray-schema.json").read_text())
    assert list(jsonschema.Draft7Validator(schema).iter_errors(config)) == []


@posix_only
@pytest.mark.parametrize(
    ("variable", "gigabytes"),
    [("NODE=8192", [8]), ("NODE=0", []), ("CPU=1024", [4]), ("GPU=1024", [2]), ("NOTHING=0", [])],
)
def test_slurms_memory_reaches_ray_however_it_was_asked_for(tmp_path, variable, gigabytes):
    """The script's function `start_ray` runs alone, with a `ray` that only prints its arguments."""
    (tmp_path / "ray").write_text('#!/bin/sh\necho "$@"')
    (tmp_path / "ray").chmod(0o755)
    start_ray = re.search(r"(?ms)^start_ray\(\) \{$.*?^\}$", (ROOT / "cluster/slurm.sh").read_text())[0]
    allotment = [f"SLURM_MEM_PER_{variable}", "SLURM_CPUS_ON_NODE=4", "SLURM_GPUS_ON_NODE=2"]
    path = f"PATH={tmp_path}:{os.environ['PATH']}"
    command = ["env", "-i", path, *allotment, "bash", "-c", f"{start_ray}; start_ray --head"]
    words = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert [int(count) / 2**30 for count in re.findall(r"--memory=(\d+)", words)] == gigabytes
    assert {"--head", "--num-cpus=4", "--num-gpus=2"} <= set(words.split())


@pytest.mark.parametrize(
    ("cluster", "names"),
    [("slurm", {"slurm.sh"}), ("kubernetes", {"rayjob.yaml", "Dockerfile"}), ("aws", {"ray-up.yaml", "Dockerfile"})],
)
def test_init_writes_a_clusters_files_beside_the_manifest(tmp_path, cluster, names):
    factory.init(tmp_path / "study", cluster)
    assert (tmp_path / "study/manifest.yaml").exists()
    written = {path.name: path.read_bytes() for path in (tmp_path / "study/cluster").iterdir()}
    assert written == {name: (ROOT / "cluster" / name).read_bytes() for name in names}


def test_init_adds_a_cluster_to_a_study_and_overwrites_nothing(tmp_path, cli):
    (tmp_path / "manifest.yaml").write_text("my study")
    printed = cli("init", "--cluster", "slurm")
    assert "Kept manifest.yaml" in printed
    assert f"Wrote {Path('cluster/slurm.sh')}" in printed

    (tmp_path / "cluster/slurm.sh").write_text("my script")
    assert "slurm.sh exists" in cli("init", "--cluster", "slurm", status=2)
    assert (tmp_path / "manifest.yaml").read_text() == "my study"
    assert (tmp_path / "cluster/slurm.sh").read_text() == "my script"


def test_init_writes_nothing_for_an_unknown_cluster(tmp_path):
    assert "did you mean 'slurm'?" in problems(factory.init, tmp_path, "slrum")
    assert list(tmp_path.iterdir()) == []


def test_init_names_a_file_that_is_in_the_place_of_its_folder(tmp_path):
    (tmp_path / "cluster").touch()
    assert f"cannot make the folder {tmp_path / 'cluster'}" in problems(factory.init, tmp_path, "aws")
