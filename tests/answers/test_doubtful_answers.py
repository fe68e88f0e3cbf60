"""A typed answer that is not plainly right waits in doubtful-answers.csv for a person's verdict."""

import pandas as pd
import pytest

import factory
from harness.studies import rows, save, texture, write_manifest
from tests.answers.answer_files import proportions, write
from tests.support import problems


@pytest.fixture
def study(tmp_path):
    for index in range(2):
        save(tmp_path / f"{index}.png", texture(index))
    (tmp_path / "t.csv").write_text("path,Names\n0.png,horse; pony\n1.png,giraffe\n")
    manifest = write_manifest(tmp_path, 0, images=["t.csv"], seeds=1)
    factory.run(manifest)
    return manifest


@pytest.mark.slow
def test_doubts_wait_for_a_person_and_every_answer_counts_once(study, tmp_path):
    horse, giraffe = (row["id"] for row in rows(study))
    data = tmp_path / "data"
    data.mkdir()
    (data / "a.csv").write_text(f"participant,id,answer\nAda Byron,{horse},Ponies\nAda Byron,{giraffe},\n")
    (data / "b.csv").write_text(f"participant,id,answer\nBo,{horse},=House\nBo,{giraffe},girafe\nCy,{horse},house\n")
    remarks = []
    assert factory.screen(study, data, on_remark=remarks.append) == (3, 0)
    assert "2 doubtful answers, 1 distinct" in remarks[-1]
    assert factory.screen(study, data) == (0, 3)
    doubts = pd.read_csv(data / "doubtful-answers.csv")
    assert doubts.dropna(axis=1).values.tolist() == [["'=House", "horse; pony"]]

    doubts.assign(recognized=0).to_csv(data / "doubtful-answers.csv", sep=";", index=False)
    assert factory.screen(study, list(data.iterdir())) == (2, 3)
    assert [(row["n_responses"], row["recognized_fraction"]) for row in rows(study)] == [(3, 1 / 3), (2, 0.5)]
    methods = (factory.pick(study, tmp_path / "set").folder / "methods.md").read_text()
    assert all(part in methods for part in ("naming task", "3 observers gave 5 answers", "Long et al., 2018", "Typed"))
    stored = b"".join(path.read_bytes() for top in ("out", "set") for path in (tmp_path / top).rglob("?*.*"))
    assert b"byron" not in stored.lower()


@pytest.mark.slow
def test_every_distinct_answer_is_listed_once_and_a_persons_additions_stay(study, tmp_path):
    horse = rows(study)[0]["id"]
    doubts = tmp_path / "data/doubtful-answers.csv"
    remarks = []

    def add(name, *answers):
        """Adds a file in which each answer to the horse is another participant's, and imports all files."""
        lines = [f"{name}{number},{horse},{answer}" for number, answer in enumerate(answers)]
        write(tmp_path / "data" / f"{name}.csv", "\n".join(["participant,id,answer", *lines]))
        return factory.screen(study, tmp_path / "data", on_remark=remarks.append)

    assert add("a", "lamp", "caballo", "Caballo!", "race horse", "horse", "?") == (2, 0)
    listed = pd.read_csv(doubts)
    assert list(listed["answer"]) == ["race horse", "caballo", "lamp"]
    assert rows(study)[0]["recognized_fraction"] is None

    listed["recognized"] = [1, 1, None]
    listed["Why, in short"] = ["=yes", "Spanish", ""]
    listed.to_csv(doubts, sep=";", index=False)
    assert add("b", "007", "lamps") == (3, 2)
    listed = pd.read_csv(doubts, dtype=str, keep_default_na=False)
    assert listed[["answer", "recognized", "Why, in short"]].values.tolist()[:3] == [
        ["race horse", "1.0", "'=yes"],
        ["caballo", "1.0", "Spanish"],
        ["lamp", "", ""],
    ]
    assert set(listed["answer"][3:]) == {"'007", "lamps"}

    copy = doubts.with_name("doubtful-answers (conflicted copy).csv")
    listed.to_csv(copy, index=False)
    assert add("c", "pony") == (1, 5)
    assert "a copy of doubtful-answers.csv" in remarks[-2]
    listed.replace("", "0").to_csv(copy, index=False)
    assert "only the copy gives 'lamp'" in problems(add, "c", "pony")


def test_results_count_open_answers_as_wrong_and_say_so_in_the_table(tmp_path, figures):
    text = "subject,image,names,answer\na,p,handbag,purse\na,q,truck,Trucks\nb,p,handbag,lamp\nb,q,truck,\n"
    path = write(tmp_path / "a.csv", text)
    (row,) = factory.results(path, tmp_path / "results").summary
    assert (row["proportion_correct"], row["n_trials"], row["n_unsettled"]) == (0.25, 4, 2)
    write(tmp_path / "doubtful-answers.csv", "answer,accepted_names,recognized\npurse,handbag,1\nlamp,handbag,0\n")
    (row,) = factory.results(path, tmp_path / "results").summary
    assert row["proportion_correct"] == 0.5
    assert "n_unsettled" not in row


@pytest.mark.slow
def test_a_persons_score_stands_and_a_survey_is_unwrapped(study, tmp_path):
    horse, giraffe = (row["id"] for row in rows(study))
    table = {"trial_type": "survey-text", "participant": "a", "id": [horse, giraffe], "recognized": ["1", ""]}
    pd.DataFrame(table | {"response": ['{"Q0":"nag"}', '{"Q0":"Giraffe"}']}).to_csv(tmp_path / "a.csv")
    assert "unknown label 'label_nmaes'" in problems(factory.screen, study, tmp_path / "a.csv", names="nmaes")
    assert factory.screen(study, tmp_path / "a.csv") == (2, 0)
    assert [row["recognized_fraction"] for row in rows(study)] == [1, 1]


def test_a_persons_verdict_overrules_the_rule(tmp_path, figures):
    path = write(tmp_path / "a.csv", "subject,image,names,answer\na,p,dessert,desert\n")
    assert proportions(factory.results(path, tmp_path / "results")) == [(1,)]
    write(tmp_path / "doubtful-answers.csv", "answer,accepted_names,recognized\ndesert,dessert,0\n")
    assert proportions(factory.results(path, tmp_path / "results")) == [(0,)]
