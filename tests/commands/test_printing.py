"""What the commands print: tables, JSON, and the ranges after equating."""

import json
from decimal import Decimal

import pandas as pd
import pyarrow
from typer.testing import CliRunner

import factory
from factory.commands.app import app
from factory.commands.formats import Format, print_result
from factory.commands.terminal import print_table
from harness.studies import write_manifest


def test_a_table_aligns_numbers_to_the_right_and_spells_out_control_codes(capsys):
    print_table(["source", "loss"], [["a\x1b.png", 1234.5678], ["b.png", None], ["c.png", 2]])
    assert capsys.readouterr().out.splitlines() == [
        "source       loss",
        "---------  ------",
        "a\\x1b.png  1234.6",
        "b.png",
        "c.png           2",
    ]


def test_json_has_plain_numbers_and_null_for_what_is_not_finite(capsys):
    result = pyarrow.table({"sum": [Decimal(3), None], "curve": [[0.5, float("nan")], [float("inf")]]})
    print_result(result, Format.JSON)
    assert json.loads(capsys.readouterr().out) == [{"sum": 3, "curve": [0.5, None]}, {"sum": None, "curve": [None]}]


def test_pick_prints_the_ranges_that_it_saves(tmp_path, monkeypatch):
    factory.run(write_manifest(tmp_path, seeds=1))
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(app, ["pick", "out", "--to", "set", "--equate", "luminance"]).stdout
    whole_set = pd.read_csv(tmp_path / "set/equating.csv").iloc[0]
    assert whole_set["least_sd"] < whole_set["most_sd"]
    assert f"{whole_set['least_sd']} to {whole_set['most_sd']}" in printed
