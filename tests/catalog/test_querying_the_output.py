"""`query` and `compare`, on the output from which a set is then picked."""

import csv
import io
import json
from unittest.mock import ANY

import pytest

import factory
from harness.studies import TINY, write_manifest
from tests.sets.studies import HOSTILE_LABEL
from tests.support import problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


def test_query_formats(study, cli):
    sql = "SELECT label_kind, sum(seed) AS n, -1.5 AS x, max(finished_at) AS t FROM stimuli GROUP BY ALL ORDER BY n"
    as_json = json.loads(cli("query", study / "out", sql, "--format", "json"))
    assert as_json[0] == {"label_kind": HOSTILE_LABEL, "n": 6, "x": -1.5, "t": ANY}
    as_csv = list(csv.reader(io.StringIO(cli("query", study / "out", sql, "--format", "csv"))))
    assert as_csv[1][:3] == ["'" + HOSTILE_LABEL, "6", "-1.5"]
    assert "stimuli" in cli("query", study / "out", "FROM stimulus", status=2)
    assert "neither a manifest nor an output" in cli("status", study / "a", status=2)


def test_compare_gives_the_squared_difference_of_two_variants_mean_ms_ssim(study):
    means = factory.read_catalog(study / "out").to_pandas().pivot_table("ms_ssim", "source", "variant")
    squares = (means["tiny"] - means["</script>$x"]) ** 2
    (pair,) = factory.compare(study / "out", "tiny", "ps").pairs
    assert (pair["sources"], pair["mean"], pair["sd"]) == pytest.approx((4, squares.mean(), squares.std()))
    factory.run(write_manifest(study, 0, images=["t.csv"], models=[TINY | {"name": "larger", "size": 192}], seeds=1))
    assert "different originals" in problems(factory.compare, study / "out", "tiny", "larger")
