import json
import os
import re
import subprocess
from importlib.resources import files

import jsonschema
import pytest
import yaml

from harness.studies import ROOT
from tests.support import posix_only


def test_the_ray_up_file_follows_rays_schema():
    config = yaml.safe_load((ROOT / "cluster/ray-up.yaml").read_text())
    validator = jsonschema.Draft7Validator(json.loads((files("ray") / "autoscaler/ray-schema.json").read_text()))
    assert list(validator.iter_errors(config)) == []


@posix_only
@pytest.mark.parametrize(
    ("variable", "gigabytes"),
    [("NODE=8192", [8]), ("NODE=0", []), ("CPU=1024", [4]), ("GPU=1024", [2]), ("NOTHING=0", [])],
)
def test_slurms_memory_reaches_ray_however_it_was_asked_for(tmp_path, variable, gigabytes):
    (tmp_path / "ray").write_text('#!/bin/sh\necho "$@"')
    (tmp_path / "ray").chmod(0o755)
    on_node = re.search(r"(?s)\nnode='(.*?)'\n", (ROOT / "cluster/slurm.sh").read_text())[1]
    allotment = [f"SLURM_MEM_PER_{variable}", "SLURM_CPUS_ON_NODE=4", "SLURM_GPUS_ON_NODE=2"]
    path = f"PATH={tmp_path}:{os.environ['PATH']}"
    words = subprocess.check_output(["env", "-i", path, *allotment, "bash", "-c", on_node, "ray", "--head"], text=True)
    assert [int(count) / 2**30 for count in re.findall(r"--memory=(\d+)", words)] == gigabytes
    assert {"--head", "--num-cpus=4", "--num-gpus=2"} <= set(words.split())
