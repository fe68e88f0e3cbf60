"""Which stimuli `pick` takes: the best of each group, equal numbers, and those that were marked."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import factory
from factory.errors import Damaged
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.sets.studies import HOSTILE_LABEL
from tests.support import problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


def pixels(path):
    return np.asarray(Image.open(path))


def test_pick_keeps_the_best_of_each_group_and_treats_originals_alike(study):
    picked = factory.pick(study / "out", study / "set", best=2)
    catalog = factory.read_catalog(study / "out").to_pandas()
    table = pd.read_csv(study / "set/stimuli.csv")
    best = catalog.sort_values("loss_after_matching").groupby(["source", "variant"]).head(2)
    assert set(table["id"]) == set(best["id"])
    assert not picked.short
    assert table["image"].nunique() == 16
    assert table["original"].nunique() == 4
    assert "stimuli/Dog-e_tiny_seed" in " ".join(table["image"])
    for row in table.merge(catalog, on="id", suffixes=("", "_master")).to_dict("records"):
        for name in "image", "original":
            master = pixels(study / "out" / row[f"{name}_master"])
            assert (pixels(study / "set" / row[name]) == np.rint(master / 257)).all()
    assert set(table["label_kind"]) == {"animal", "'" + HOSTILE_LABEL}
    assert "'-it's.png" in set(table["source"])
    methods = (study / "set/methods.md").read_text("utf-8")
    for part in "16 stimuli", "4 source images", "Portilla & Simoncelli, 2000", "2 scales", "No dither", "8-bit":
        assert part in methods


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


def test_by_default_the_best_texform_is_the_least_like_its_object(tmp_path):
    save(tmp_path / "photos/thing.png", np.pad(texture(1) // 2, 20, constant_values=255))
    texform = {"model": "fast-fs-texform", "size": 192, "scales": 2, "neighborhood": 3, "iterations": 3}
    manifest = write_manifest(tmp_path, 0, models=[texform, TINY], seeds=4)
    factory.run(manifest, workers=1)
    catalog = pd.DataFrame(rows(manifest)).set_index("id")
    least_alike = catalog.query("model != 'ps'")["ms_ssim"].idxmin()
    closest_match = catalog.query("model == 'ps'")["loss_after_matching"].idxmin()
    assert {row["id"] for row in factory.pick(manifest, tmp_path / "set", best=1).rows} == {least_alike, closest_match}


def test_pick_balances_a_label_over_as_many_sources_as_it_can(study):
    picked = factory.pick(study / "out", study / "set", best=3, balance="label_kind").rows
    assert set(Counter((row["variant"], row["label_kind"]) for row in picked).values()) == {3}
    assert len({row["source"] for row in picked}) == 4


def test_balancing_keeps_the_best_of_a_poor_source_before_the_second_best_of_a_good_one(five_textures, tmp_path):
    # Four of the six animate stimuli can stay, and both of the first source's score worst.
    score = "if(source LIKE '%0.png', 10, 0) + seed"
    picked = factory.pick(five_textures, tmp_path / "set", best=2, by=score, balance="animacy")
    assert [row["seed"] for row in picked.rows if row["source"].endswith("0.png")] == [0]


def test_a_balance_that_lacks_a_value_is_refused_with_the_counts(study, cli):
    for where in "source LIKE '%cat%'", "label_kind = 'animal'", "source LIKE '%cat%' OR seed > 9":
        text = problems(factory.pick, study / "out", study / "set", where, balance="label_kind")
        assert f"{HOSTILE_LABEL!r}: 0, 'animal': " in text
    assert "2 animal" in cli("pick", study / "out", "--to", "set", "--best", 1, "--balance", "label_kind")
    assert "2 `animal`" in (study.parent / "set/methods.md").read_text("utf-8")
    two_of_four = factory.pick(study / "out", study / "cats", "source LIKE '%cat%'", balance="source")
    assert two_of_four.balanced == {"a/cat.png": 6, "b/cat.png": 6}


def test_two_labels_are_balanced_in_every_combination(five_textures, tmp_path):
    picked = factory.pick(five_textures, tmp_path / "set", balance="animacy, label_size")
    assert len(picked.balanced) == 4
    assert set(picked.balanced.values()) == {2}
    assert "2 `animate with big`" in (picked.folder / "methods.md").read_text("utf-8")
    refusal = problems(
        factory.pick, five_textures, tmp_path / "no", "source NOT LIKE '%0.png'", balance=["animacy", "size"]
    )
    assert "'animate' with 'big': 0" in refusal


def test_a_choice_keeps_only_the_kept_or_else_all_but_the_dropped(five_textures, tmp_path):
    first, second, third = (row["id"] for row in rows(five_textures)[:3])

    def chosen(text, to):
        (tmp_path / "choice.csv").write_text(text)
        return [row["id"] for row in factory.pick(five_textures, tmp_path / to, choice=tmp_path / "choice.csv").rows]

    assert chosen(f"id,choice\n{first},keep\n{second},drop\n{third},\n", "a") == [first]
    assert chosen(f"ID;Choice\n{first};Drop\n{'0' * 32};drop\n", "b") == [row["id"] for row in rows(five_textures)[1:]]
    for text, cause in [
        (f"id,choice\n{'0' * 32},drop", "is this the right target"),
        (f"id,choice\n{first},drop\n1.2E+31,drop", "line 3: '1.2E+31' is no stimulus's id"),
        (f"id,choice\n{first},maybe", "write keep or drop"),
        (f"id,choice\n{first},keep\n{first},drop", "the opposite"),
        (f"id,choice,image_sha256\n{first},keep,abc", "remade since"),
    ]:
        assert cause in problems(chosen, text, "c")


def test_a_dropped_source_overrules_a_keep_in_another_file(five_textures, tmp_path):
    first, *_, last = rows(five_textures)
    (tmp_path / "keep.csv").write_text(f"id,choice\n{first['id']},keep\n{last['id']},keep\n")
    (tmp_path / "drop.csv").write_text(f"id,choice,source\n,drop source,{last['source']}\n", encoding="utf-8")
    picked = factory.pick(five_textures, tmp_path / "set", choice=[tmp_path / "keep.csv", tmp_path / "drop.csv"])
    assert [row["id"] for row in picked.rows] == [first["id"]]


def test_pick_refuses_with_a_cause_and_leaves_nothing_behind(study):
    out = study / "out"
    before = set(study.iterdir())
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


@pytest.mark.parametrize(("by", "extreme", "seed"), [("seed", "lowest", 0), ("-seed", "highest", 1)])
def test_the_methods_say_which_end_of_a_ranking_was_kept(five_textures, tmp_path, by, extreme, seed):
    picked = factory.pick(five_textures, tmp_path / "set", best=1, by=by)
    assert {row["seed"] for row in picked.rows} == {seed}
    assert f"the one with the {extreme} seed" in (picked.folder / "methods.md").read_text("utf-8")
