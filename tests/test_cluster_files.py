import json
from importlib.resources import files

import jsonschema
import yaml

from tests.support import ROOT


def test_the_ray_up_file_follows_rays_schema():
    config = yaml.safe_load((ROOT / "cluster/ray-up.yaml").read_text())
    validator = jsonschema.Draft7Validator(json.loads((files("ray") / "autoscaler/ray-schema.json").read_text()))
    assert list(validator.iter_errors(config)) == []
