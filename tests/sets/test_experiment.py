import csv
import io
import json
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import factory
from factory.catalog.csv_files import for_experiments, unguarded
from factory.errors import Damaged
from factory.store.activity import ActivityFile
from factory.store.local import LocalStore
from factory.synthesis import engine
from harness.studies import TINY, assert_sound, rows, save, texture, write_manifest
from tests.support import DATA, problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("experiment")]
NASTY = "=1+1 <img src=x onerror=document.title='hit'> $\\frac$ \"q\""
SOURCES = {"a/cat.png": "animal", "b/cat.png": "animal", "b/Dog é.png": "animal", "-it's.png": NASTY}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    for seed, name in enumerate(SOURCES):
        save(folder / name, texture(seed, (200, 200)))
    pd.DataFrame({"path": SOURCES.keys(), "Kind": SOURCES.values()}).to_csv(folder / "t.csv", index=False)
    models = [TINY | {"size": 176}, TINY | {"size": 176, "name": "</script>$x", "scales": 1}]
    factory.run(write_manifest(folder, 0, images=["t.csv"], models=models, seeds=3), workers=1)
    return folder


@pytest.fixture
def study(made, tmp_path):
    return shutil.copytree(made, tmp_path / "study")


def pixels(path):
    return np.asarray(Image.open(path))


def test_pick_keeps_the_best_of_each_group_and_treats_originals_alike(study):
    picked = factory.pick(study / "out", study / "set", best=2)
    catalog = factory.read_catalog(study / "out").to_pandas()
    table = pd.read_csv(study / "set/stimuli.csv")
    assert set(table["id"]) == set(
        catalog.sort_values("loss_after_matching").groupby(["source", "variant"]).head(2)["id"]
    )
    assert not picked.short and table["image"].nunique() == 16 and table["original"].nunique() == 4
    assert "stimuli/Dog-e_tiny_seed" in " ".join(table["image"])
    for row in table.merge(catalog, on="id", suffixes=("", "_master")).to_dict("records"):
        for name in "image", "original":
            assert (
                pixels(study / "set" / row[name]) == np.rint(pixels(study / "out" / row[f"{name}_master"]) / 257)
            ).all()
    assert set(table["label_kind"]) == {"animal", "'" + NASTY} and "'-it's.png" in set(table["source"])
    methods = (study / "set/methods.md").read_text("utf-8")
    assert all(
        part in methods
        for part in ("16 stimuli", "4 source images", "Portilla & Simoncelli, 2000", "2 scales", "No dither", "8-bit")
    )


def test_pick_says_which_groups_fell_short_but_not_which_were_excluded(study):
    picked = factory.pick(
        study / "manifest.yaml",
        study / "set",
        "variant = 'tiny' AND (seed = 0 OR source LIKE '%cat%') AND NOT (source LIKE '-%' AND ms_ssim < 2)",
        best=2,
        bits=16,
    )
    assert [(row["source"], row["picked"]) for row in picked.short] == [("-it's.png", 0), ("b/Dog é.png", 1)]
    assert pixels(study / "set" / picked.rows[0]["image"]).dtype == np.uint16


def test_pick_balances_a_label_over_as_many_sources_as_it_can(study):
    picked = factory.pick(study / "out", study / "set", best=3, balance="label_kind").rows
    assert set(Counter((row["variant"], row["label_kind"]) for row in picked).values()) == {3}
    assert len({row["source"] for row in picked}) == 4


def test_a_balance_that_lacks_a_value_is_refused_with_the_counts(study, cli):
    for where in "source LIKE '%cat%'", "label_kind = 'animal'", "source LIKE '%cat%' OR seed > 9":
        text = problems(factory.pick, study / "out", study / "set", where, balance="label_kind")
        assert f"{NASTY!r}: 0, 'animal': " in text
    assert "2 animal" in cli("pick", study / "out", "--to", "set", "--best", 1, "--balance", "label_kind")
    assert "2 `animal`" in (study.parent / "set/methods.md").read_text("utf-8")
    two_of_four = factory.pick(study / "out", study / "cats", "source LIKE '%cat%'", balance="source")
    assert two_of_four.balanced == {"a/cat.png": 6, "b/cat.png": 6}


LABELS = ["[unknown]", "[1, 2]", "None", "NA", "007", "1,000", "1e5", "inf", "=1+1", "-x", "≥5 cm", "'90s", 'a"b, c']


def test_labels_stay_text_for_psychopy_and_spreadsheets(study):
    cells = {"path": list(SOURCES)} | {f"k{index}": label for index, label in enumerate(LABELS)} | {"n": "-1.50"}
    pd.DataFrame(cells).to_csv(study / "t.csv", index=False)
    factory.pick(study / "manifest.yaml", study / "set", best=1)
    factory.naming_trials(study / "set", study / "naming")
    factory.oddity_trials(study / "set", study / "oddity", repeats=1, observers=1)
    for table in "set/stimuli.csv", "naming/trials.csv", "oddity/trials.csv":
        row = pd.read_csv(study / table).iloc[0]  # as PsychoPy does, before it runs what stands in brackets
        found = [row[f"label_k{index}"] for index in range(len(LABELS))]
        assert list(map(unguarded, found)) == LABELS and not any(text[0] in "[=-" for text in found)
        assert row["label_n"] == -1.5
    assert [for_experiments(text) for text in ("cat", "", "12", "0.5", "1e-05")] == ["cat", "", "12", "0.5", "1e-05"]


def test_pick_refuses_with_a_cause_and_leaves_nothing_behind(study):
    out, before = study / "out", set(study.iterdir())
    for options, cause in [
        ({"where": "ms_sim < 1"}, "ms_ssim"),
        ({"where": "seed ="}, "syntax error"),
        ({"where": "seed > 9"}, "keeps none of the 24"),
        ({"per": "sorce"}, "did you mean 'source'"),
        ({"best": 1, "by": "classifier_rank"}, "is null for every"),
        ({"bits": 12}, "8 or 16"),
    ]:
        assert cause in problems(factory.pick, out, study / "set", **options)
    assert "is not empty" in problems(factory.pick, out, study / "a")
    (out / rows(out)[-1]["image"]).write_bytes(b"x")
    with pytest.raises(Damaged):
        factory.pick(out, study / "set")
    assert set(study.iterdir()) == before


def test_two_versions_of_a_source_are_not_mixed(study):
    save(study / "a/cat.png", texture(9, (200, 200)))
    factory.run(study / "manifest.yaml", workers=1)
    assert "spans 2 versions of the picture" in problems(factory.pick, study / "out", study / "set")
    assert "spans 2 versions of the picture" in problems(factory.compare, study / "out", "ps", "tiny")
    assert len(factory.pick(study / "manifest.yaml", study / "set").rows) == 24


def test_compare_is_equation_1(study):
    means = factory.read_catalog(study / "out").to_pandas().pivot_table("ms_ssim", "source", "variant")
    squares = (means["tiny"] - means["</script>$x"]) ** 2
    (pair,) = factory.compare(study / "out", "tiny", "ps").pairs
    assert (pair["sources"], pair["mean"], pair["sd"]) == pytest.approx((4, squares.mean(), squares.std()))
    factory.run(write_manifest(study, 0, images=["t.csv"], models=[TINY | {"name": "larger", "size": 192}], seeds=1))
    assert "different originals" in problems(factory.compare, study / "out", "tiny", "larger")


def test_verify_repair_and_prune(study):
    out, manifest = study / "out", study / "manifest.yaml"
    first, second, *_, last = rows(out)
    (out / first["image"]).unlink()
    (out / second["image"]).write_bytes(b"x")
    (out / last["original"]).write_bytes(b"x")
    orphan = save(out / f"images/00/{'0' * 32}-{'0' * 12}.png", texture(0))
    own = save(out / "images/mine.png", texture(0))
    found = factory.verify(out)
    assert (found.checked, len(found.damaged), found.orphans, len(rows(out))) == (24, 2, 1, 24)
    assert found.faults == [f"{last['original']} is damaged"]

    factory.verify(out, repair=True)
    assert_sound(out, 22)
    assert factory.run(manifest, workers=1).made == 2
    with ActivityFile(LocalStore(out), "run"):
        assert factory.verify(out, prune=True).not_pruned_because and orphan.exists()
    found = factory.verify(manifest, prune=True)
    assert (found.damaged, found.pruned, orphan.exists(), own.exists()) == ([], 1, False, True)
    assert assert_sound(out, 24)["generation"].sum() == 2


def test_naming_lists_show_each_object_once_and_give_nothing_away(study):
    factory.pick(study / "out", study / "set")
    trials = pd.DataFrame(factory.naming_trials(study / "set", study / "naming"))
    assert trials["id"].nunique() == len(trials) == 24
    assert (trials.groupby(["list", "source"]).size() == 1).all() and (
        trials.groupby(["list", "variant"]).size() == 2
    ).all()
    shown = " ".join([*trials["image"], *(path.read_text() for path in (study / "naming/lists").iterdir())])
    assert not [word for word in ("cat", "Dog", "tiny", "animal") if word in shown]
    for table in study / "naming/trials.csv", study / "naming/lists/list001.csv":
        assert all((table.parent / image).is_file() for image in pd.read_csv(table)["image"])


def answers(study, text, encoding="utf-8", **options):
    (study / "answers.csv").write_bytes(text.format(*(row["id"] for row in rows(study / "out"))).encode(encoding))
    return factory.screen(study / "out", study / "answers.csv", **options)


CLEAN = "participant,id,recognized\n007,{0},1\nZoë,{0},0\nZoë,{1},0\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        ("Pilot\r\nParticipant;ID;Recognised\r\n7;{0};TRUE\r\n;;\r\nzoë;{1};no\r\nZoë;{0};0,0\r\n", "cp1252"),
        ("image,id,key.corr,participant,\n,,,007,\nimages/x.png,{0},1.0,007,\n,{0},0,Zoë,\n,{1},0,Zoë,\n", "utf-8-sig"),
        ("observer\timage\tcorrect\n007\timages\\{0}.png\t1\nZoë\t{0}.png\t0\nZoë\t{1}.png\t0\n", "utf-16"),
    ],
)
def test_responses_count_once_however_they_were_saved(study, text, encoding):
    assert answers(study, text, encoding) == (3, 0)
    assert answers(study, CLEAN) == (0, 3)
    assert [(row["recognized_fraction"], row["n_responses"]) for row in rows(study / "out")[:3]] == [
        (0.5, 2),
        (0, 1),
        (None, 0),
    ]


def test_bad_responses_name_their_line_and_add_nothing(study):
    assert "line 5: no stimulus here has the id 'beef'" in problems(answers, study, CLEAN + "x,beef,1")
    assert "line 5: recognized is 'cat'" in problems(answers, study, CLEAN + "x,{2},cat")
    assert "--participant" in problems(answers, study, "id,recognized\n{0},1")
    assert answers(study, "id,recognized\n{0},1", participant="7") == (1, 0)


def test_screening_survives_runs_and_follows_an_images_bytes(study, monkeypatch):
    out, make = study / "out", engine.make
    answers(study, CLEAN)
    assert factory.screen(out, where="source LIKE '-%' AND seed < 2") == (4, 0)
    for row in rows(out)[:2]:
        (out / row["image"]).unlink()
    factory.verify(out, repair=True)

    def otherwise_for_seed_0(model, members, *rest):
        (made,) = make(model, members, *rest)
        made.pixels = made.pixels if members[0][1] else made.pixels.T.copy()
        return [made]

    monkeypatch.setattr(engine, "make", otherwise_for_seed_0)
    factory.run(study / "manifest.yaml", workers=1)
    assert [(row["n_responses"], row["classifier"] is not None) for row in rows(out)[:2]] == [(0, False), (1, True)]
    assert factory.screen(out, where="source LIKE '-%' AND seed < 2") == (1, 3)
    catalog = assert_sound(out, 24)
    assert catalog["classifier_rank"].between(1, 1000).sum() == 4 and catalog["n_responses"].sum() == 1


def test_a_stimulus_screened_by_an_earlier_release_gets_its_likeness(tmp_path):
    out = shutil.copytree(DATA / "format1/out", tmp_path / "out")
    before = rows(out)
    assert factory.screen(out) == (3, 0) and factory.screen(out) == (0, 3)
    for old, new in zip(before, rows(out), strict=True):
        assert old["likeness"] is None and -1 <= new["likeness"] <= 1
        assert new["classifier_probability"] == pytest.approx(old["classifier_probability"], rel=1e-3)


def test_a_doubtful_cutout_is_named_by_plan_the_catalog_and_the_report(tmp_path, cli):
    clean = np.full((120, 120), 255, np.uint8)
    clean[30:90, 30:90] = texture(0, (60, 60)) // 2
    save(tmp_path / "photos/clean.png", clean)
    texform = {"model": "fast-fs-texform", "size": 64, "scales": 2, "neighborhood": 3, "iterations": 3}
    manifest = write_manifest(tmp_path, 1, models=[texform, TINY], seeds=1)  # p0.png has no background
    ((name, reason),) = factory.plan(manifest).doubtful().items()
    assert name == "photos/p0.png" and f"{name}: {reason}" in cli("plan", manifest)
    assert "doubtful" in factory.run(manifest).remarks[0]
    assert [row["cutout_doubt"] for row in rows(manifest)] == [None, None, reason, None]
    page = factory.report(manifest, tmp_path / "report").read_text("utf-8")
    assert f'"reason": {json.dumps(reason)}' in page


def test_query_formats(study, cli):
    sql = "SELECT label_kind, sum(seed) AS n, -1.5 AS x, max(finished_at) AS t FROM stimuli GROUP BY ALL ORDER BY n"
    assert json.loads(cli("query", study / "out", sql, "--format", "json"))[0] | {"t": 0} == {
        "label_kind": NASTY,
        "n": 6,
        "x": -1.5,
        "t": 0,
    }
    assert list(csv.reader(io.StringIO(cli("query", study / "out", sql, "--format", "csv"))))[1][:3] == [
        "'" + NASTY,
        "6",
        "-1.5",
    ]
    assert "stimuli" in cli("query", study / "out", "FROM stimulus", status=2)
    assert "neither a manifest nor an output" in cli("status", study / "a", status=2)
