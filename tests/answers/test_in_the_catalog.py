"""Answers belong to an image's bytes, and a share of them is known only once every doubt is settled."""

import shutil

import pytest

import factory
from harness.studies import assert_sound, rows, save, texture, write_manifest
from tests.support import problems

pytestmark = pytest.mark.slow


@pytest.fixture
def study(tmp_path):
    for index, name in enumerate(["mug", "cat"]):
        save(tmp_path / f"{name}.png", texture(index))
    (tmp_path / "t.csv").write_text("path,names\nmug.png,mug\ncat.png,cat\n")
    manifest = write_manifest(tmp_path, 0, images=["t.csv"], seeds=1)
    factory.run(manifest)
    return manifest


def ids(study):
    return {row["label_names"]: row["id"] for row in rows(study)}


def answers(study, text, name="a.csv"):
    """Writes a file of typed answers, in which `{mug}` and `{cat}` are the ids of those stimuli."""
    path = study.parent / name
    path.write_text("participant,id,answer\n" + text.format(**ids(study)))
    return path


def tally(target, name="mug"):
    """Returns the share of right answers, and the numbers with and without a score. The object's rows must agree."""
    sql = f"SELECT DISTINCT recognized_fraction, n_responses, n_unsettled FROM stimuli WHERE label_names = '{name}'"
    (row,) = rows(target, sql)
    return tuple(row.values())


def rename_the_mug(study):
    (study.parent / "mug.png").rename(study.parent / "cup.png")
    (study.parent / "t.csv").write_text("path,names\ncup.png,mug\ncat.png,cat\n")


def settle(study, score):
    (study.parent / "doubtful-answers.csv").write_text(f"answer,accepted_names,recognized\ncoffee mug,mug,{score}\n")


def test_answers_follow_a_renamed_picture_and_each_counts_once(study):
    first = answers(study, "a,{mug},mug\na,{cat},?\nb,{mug},?\n")
    late = answers(study, "c,{mug},mug\nd,{mug},mug\n", "late.csv")
    factory.screen(study, first)
    old_id = ids(study)["mug"]
    rename_the_mug(study)
    assert "run the manifest first" in problems(factory.screen, study, first)
    assert factory.run(study).made == 1
    assert ids(study)["mug"] != old_id
    assert tally(study) == (0.5, 2, 0)

    assert factory.screen(study, first) == (0, 3)
    assert factory.screen(study, late) == (2, 0)
    with_new_ids = answers(study, "a,{mug},mug\na,{cat},?\nb,{mug},?\n", "edited.csv")
    assert factory.screen(study, with_new_ids) == (0, 3)
    out = study.parent / "out"
    assert tally(study) == tally(out) == (0.75, 4, 0)

    for folder in "notes", "spare":
        shutil.rmtree(out / folder)
    assert tally(out) == (None, 0, 0)  # Lost answers are not made up from the catalog's counts.


def test_old_files_are_accepted_after_the_old_rows_are_removed(study):
    first = answers(study, "a,{mug},mug\n")
    rename_the_mug(study)
    factory.run(study)
    factory.remove(study.parent / "out", "source = 'mug.png'", yes=True)
    assert factory.screen(study.parent / "out", first) == (1, 0)
    assert tally(study) == (1, 1, 0)


def test_answers_do_not_pass_to_an_edited_picture(study):
    first = answers(study, "a,{mug},mug\n")
    factory.screen(study, first)
    save(study.parent / "mug.png", texture(7))
    factory.run(study)
    assert tally(study) == (None, 0, 0)
    assert "no stimulus here has the id" in problems(factory.screen, study, first)


@pytest.mark.parametrize(("score", "picked"), [(0, {"cat", "mug"}), (1, {"cat"})])
def test_a_stimulus_is_not_picked_as_unrecognized_while_a_doubt_is_open(study, score, picked):
    def unrecognized(name):
        return {row["label_names"] for row in factory.pick(study, study.parent / name, "recognized_fraction = 0").rows}

    path = answers(study, "a,{mug},?\na,{cat},?\nb,{mug},coffee mug\nb,{cat},?\n")
    assert factory.screen(study, path) == (3, 0)
    assert factory.screen(study, path) == (0, 3)
    assert tally(study) == (None, 1, 1)
    assert assert_sound(study.parent / "out", 2)["recognized_fraction"].isna().sum() == 1
    assert unrecognized("before") == {"cat"}
    factory.pick(study, study.parent / "all")
    assert "gave 2 answers to 1 of the stimuli" in (study.parent / "all/methods.md").read_text()

    settle(study, score)
    remarks = []
    assert factory.screen(study, path, on_remark=remarks.append) == (1, 3)
    assert "doubtful" not in " ".join(remarks)
    assert tally(study) == (score / 2, 2, 0)
    assert unrecognized("after") == picked


def test_a_doubt_counts_as_an_answer_for_remove_and_is_settled_by_a_score_in_the_file(study):
    factory.screen(study, answers(study, "a,{mug},coffee mug\n"))
    assert "nothing was removed" in problems(factory.remove, study, "true", yes=True)
    scored = study.parent / "scored.csv"
    scored.write_text(f"participant,id,recognized\na,{ids(study)['mug']},1\n")
    assert factory.screen(study, scored) == (1, 0)
    assert tally(study) == (1, 1, 0)


def test_a_settled_score_stays_when_the_file_of_doubts_is_lost(study):
    path = answers(study, "a,{mug},coffee mug\n")
    settle(study, 1)
    factory.screen(study, path)
    assert factory.screen(study, path, doubts=study.parent / "other.csv") == (0, 1)
    assert tally(study) == (1, 1, 0)


def test_a_second_session_of_doubts_is_not_taken_for_a_copy(study):
    factory.screen(study, answers(study, "a,{mug},mug\na,{cat},cat\n"))
    second = answers(study, "a,{cat},car\na,{mug},coffee mug\n", "b.csv")
    assert "what was typed differs" in problems(factory.screen, study, second)
    factory.screen(study, second, repeat="session")
    assert tally(study) == tally(study, "cat") == (None, 1, 1)
