"""A new release never surprises a study."""

import itertools
import json
import shutil
from dataclasses import dataclass

import pandas as pd
import pytest

import factory
from factory.synthesis import engine
from factory.synthesis.registry import MODELS
from factory.synthesis.settings.base import Change, redefault
from factory.synthesis.settings.parameters import parameter
from harness.studies import TINY, assert_sound, rows, write_manifest
from tests.golden import released
from tests.support import DATA, contents, problems

PS = MODELS["ps"]
UNNAMED = {"model": "ps", "size": 32, "scales": 2, "neighborhood": 3, "iterations": 2}


@pytest.fixture
def old(tmp_path):
    """A study that release 0.1.0 left with three of its four stimuli made."""
    return shutil.copytree(DATA / "format1", tmp_path / "study")


def finished(old):
    """Writes a manifest that asks only for seed 0, which release 0.1.0 made for both pictures."""
    path = old / "finished.yaml"
    path.write_text((old / "manifest.yaml").read_text().replace("seeds: 2", "seeds: 1"))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format1", "format2"])
def test_every_format_opens_whole(name):
    out = DATA / name / "out"
    from_logs = factory.read_catalog(out).to_pandas()
    published = pd.read_parquet(out / "catalog.parquet").sort_values(["source", "seed"], ignore_index=True)
    pd.testing.assert_frame_equal(from_logs[published.columns], published, check_dtype=False)
    assert published[["label_kind", "seed", "generation", "n_responses"]].to_numpy().tolist() == [
        ["cat", 0, 1, 0],
        ["cat", 1, 0, 2],
        ["dog", 0, 0, 0],
    ]
    assert len(rows(out, "FROM failures")) == 1
    assert factory.verify(out).is_whole


@pytest.mark.slow
def test_a_finished_study_shows_picks_and_reports_as_before_and_makes_nothing(old):
    manifest = finished(old)
    expected = rows(old / "out", "FROM stimuli WHERE seed = 0 ORDER BY source")
    before = {key: data for key, data in contents(old / "out").items() if not key.startswith("inputs/")}
    assert rows(manifest) == expected
    assert len(expected) == 2
    assert factory.status(manifest).made == 2
    assert "revision 1" in factory.status(manifest).remarks[0]
    assert [row["id"] for row in factory.pick(manifest, old / "set").rows] == [row["id"] for row in expected]
    assert "revision 1" in (old / "set/methods.md").read_text()
    assert all(row["id"] in factory.report(manifest, old / "report").read_text("utf-8") for row in expected)
    summary = factory.run(manifest)
    assert (summary.made, summary.already_done, summary.complete) == (0, 2, True)
    assert before.items() <= contents(old / "out").items()  # still format 1


@pytest.mark.slow
def test_an_unfinished_study_is_refused_until_it_is_remade(old, cli):
    manifest = old / "manifest.yaml"
    before = rows(old / "out")
    assert rows(manifest) == before
    assert factory.status(manifest).failed == 1
    assert "3 done, 1 left" in cli("plan", manifest)
    text = cli("run", manifest, status=2)
    assert f"from revision 1 to {PS.revision}" in text
    assert "color profile" in text
    assert "--remake" in text
    assert rows(old / "out") == before

    assert "Made 4" in cli("run", manifest, "--remake")
    assert [(row["revision"], row["variant"]) for row in rows(manifest)] == [(PS.revision, "tiny")] * 4
    assert rows(old / "out", "FROM stimuli WHERE revision = 1 ORDER BY source, seed") == before
    assert factory.run(manifest).made == factory.run(manifest, remake=True).made == 0
    assert_sound(old / "out", 7)
    assert factory.verify(old / "out", prune=True).is_whole
    assert json.loads((old / "out/stimulus-factory.json").read_text())["format"] == 2

    assert "spans 2 versions of the model" in problems(factory.pick, old / "out", old / "set")
    names = {"tiny (revision 1)", f"tiny (revision {PS.revision})"}
    assert {row["variant"] for row in factory.status(old / "out").variants} == names
    assert all(name in factory.report(old / "out", old / "report").read_text("utf-8") for name in names)


@pytest.mark.slow
def test_a_study_stays_as_it_was_while_another_overlaps_it_at_the_new_revision(old):
    manifest = finished(old)
    before = rows(manifest)
    (old / "cat.yaml").write_text(manifest.read_text().replace("objects.csv", "cat.png"))
    assert factory.run(old / "cat.yaml", remake=True).made == 1
    assert rows(manifest) == before
    assert factory.run(manifest).made == 0
    assert factory.run(manifest, remake=True).made == 1
    assert {row["revision"] for row in rows(manifest)} == {PS.revision}


@pytest.mark.slow
def test_a_remade_study_with_a_failure_shows_the_new_revision(old, monkeypatch):
    make = engine.make
    calls = itertools.count()

    def fail_the_first_time(*arguments):
        if next(calls) == 0:
            raise RuntimeError("the first synthesis fails")
        return make(*arguments)

    monkeypatch.setattr(engine, "make", fail_the_first_time)
    assert factory.run(finished(old), remake=True).failed == 1
    assert [row["revision"] for row in rows(finished(old))] == [PS.revision]
    assert factory.run(finished(old)).made == 1


@pytest.mark.slow
def test_a_sweep_is_not_extended_across_revisions_but_another_model_may_join(old):
    manifest = finished(old)
    text = manifest.read_text()
    manifest.write_text(text.replace("scales: 2", "scales: [1, 2]"))
    assert "--remake" in problems(factory.run, manifest)
    manifest.write_text(text.replace("seeds:", "  - {model: conv1, size: 32, iterations: 2, network: vgg16}\nseeds:"))
    assert factory.run(manifest).made == 2
    assert [row["revision"] for row in rows(manifest) if row["model"] == "ps"] == [1, 1]


@pytest.mark.slow
def test_the_papers_recipe_means_what_release_1_did_and_is_named_from_then_on(old):
    manifest = finished(old)
    before = rows(manifest)
    text = manifest.read_text()
    manifest.write_text(text.replace("size:", "recipe: refined, size:").replace("tiny", "other"))
    assert rows(manifest) == []
    manifest.write_text(text.replace("size:", "recipe: paper, size:"))
    assert rows(manifest) == before
    factory.run(manifest, remake=True)
    assert {json.loads(row["params"])["recipe"] for row in factory.pick(manifest, old / "set").rows} == {"paper"}
    assert "did not end with any matching" in (old / "set/methods.md").read_text()


def test_a_name_of_an_earlier_revision_does_not_pass_to_another_setting(old):
    manifest = finished(old)
    manifest.write_text(manifest.read_text().replace("scales: 2", "scales: 1"))
    assert "'tiny' already stands for" in problems(factory.run, manifest)


@pytest.mark.slow
def test_a_changed_default_keeps_its_old_meaning_and_name_for_old_stimuli(tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path, 1, models=[UNNAMED, UNNAMED | {"orientations": 3}], seeds=1)
    factory.run(manifest)
    before = rows(manifest)

    @dataclass(frozen=True, kw_only=True)
    class Later(PS):
        revision = PS.revision + 1
        changes = (*PS.changes, Change(revision, "it has three orientations", {"orientations": 4}))
        orientations: int = redefault(PS, "orientations", 3)

    monkeypatch.setitem(MODELS, "ps", Later)
    assert rows(manifest) == before
    assert factory.run(manifest).made == 0
    assert "listed twice" in problems(factory.run, manifest, remake=True)
    assert "three orientations" in problems(factory.run, write_manifest(tmp_path, 1, models=[UNNAMED], seeds=2))
    assert factory.run(manifest, remake=True).made == 2
    assert all(row in rows(tmp_path / "out") for row in before)


def test_parameters_that_are_added_later_keep_ids_and_can_be_swept(tmp_path, monkeypatch):
    factory.run(write_manifest(tmp_path, 1, models=[UNNAMED], seeds=1))
    (before,) = rows(tmp_path / "out")

    @dataclass(frozen=True, kw_only=True)
    class Later(PS):
        tile: bool = parameter(False, "", formerly=False)
        blur: float = parameter(0.0, "", formerly=0.0)

    monkeypatch.setitem(MODELS, "ps", Later)
    sweep = UNNAMED | {"tile": ["false", "Yes"], "blur": [0, 1]}
    planned = factory.plan(write_manifest(tmp_path, 1, models=[sweep], seeds=1))
    assert [variant.setting.tile for variant in planned.study.variants] == [False, False, True, True]
    assert list(planned.done.values()) == [1, 0, 0, 0]
    assert next(iter(planned.done)) == before["variant"]
    named = factory.plan(write_manifest(tmp_path, 1, models=[TINY | {"tile": [False, True]}]))
    assert list(named.done) == ["tiny_tile=false", "tiny_tile=true"]
    assert "neither true nor false" in problems(Later.read, {"tile": "maybe"})


def test_a_finished_source_is_not_refused_by_a_later_check(tmp_path, monkeypatch):
    def refuse(*_):
        raise factory.BadInput("is no longer welcome")

    manifest = write_manifest(tmp_path)
    factory.run(manifest)
    shutil.rmtree(tmp_path / "out/inputs")
    monkeypatch.setattr("factory.inputs.pictures.preparation.check", refuse)
    monkeypatch.setenv("FACTORY_CACHE", str(tmp_path / "cache"))
    assert factory.run(manifest).complete
    assert "p0.png: is no longer welcome" in problems(factory.run, write_manifest(tmp_path, seeds=3))


_PAPER = {"recipe": "paper", "iterations": 700}


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"recipe": "paper"}, _PAPER | {"match": "histogram"}),
        ({"recipe": "paper", "omit": "marginals"}, _PAPER | {"match": "none", "omit": "marginals"}),
        ({"naturalness": 1}, {}),
        ({"naturalness": 0.5}, {"naturalness": 0.5}),
    ],
)
def test_lines_whose_meaning_has_changed_still_find_the_rows_of_release_0_2(tmp_path, given, stored):
    manifest = write_manifest(tmp_path, models=[{"model": "ps", **given}])
    (variant,) = factory.plan(manifest).study.variants
    assert json.loads(variant.at_revision(2).recipe["params"]) == released()["ps"]["2"] | stored
