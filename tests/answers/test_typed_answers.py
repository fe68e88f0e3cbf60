"""Free text against accepted names. What is not plainly right goes to a person."""

import random
import string

import pandas as pd
import pytest

import factory
from factory.answers.scoring.spelling import all_forms, resembles, verdict
from harness.studies import rows, save, texture, write_manifest
from tests.answers.answer_files import write
from tests.support import problems

RIGHT = {
    "giraffe": ["Giraffe", " a GIRAFFE! ", "giraffes", "girafe", "griaffe", "giraffee", "it's a giraffe"],
    "couch; sofa": ["sofas", "couches", "cuoch"],
    "teapot": ["tea pot", "Tea-Pots"],
    "knife": ["knives"],
    "mouse": ["mice"],
    "piñata": ["pinata"],
    "strawberry": ["strawberries", "strawbery", "strawberey"],
    "猫、ねこ": ["猫", "ねこ。"],
}
NEAR = {
    "小狗": ["狗", "狗狗"],
    "고양이": ["고향이"],
    "horse": ["house", "sea horse", "not a horse", "horse or cow", "hors"],
    "cat": ["car", "cta", "pussycat"],
    "teddy bear": ["bear"],
    "elephant": ["elefant"],
    "television": ["tele"],
    "toaster": ["coaster"],
    "can": ["canes"],
    "tv": ["old tv set"],
}
FAR = {"handbag": ["purse"], "truck": ["camión", "🚚"], "cat": ["no idea", "dog", "=1+1"], "猫": ["犬の絵"]}
WRONG = {"cat": ["", "?", " ... ", "？"]}


@pytest.mark.parametrize(("cases", "expected"), [(RIGHT, True), (NEAR, None), (FAR, None), (WRONG, False)])
def test_verdicts(cases, expected):
    assert [(one, label) for label, some in cases.items() for one in some if verdict(one, label) is not expected] == []


@pytest.mark.parametrize(("cases", "expected"), [(NEAR, True), (FAR, False)])
def test_what_resembles_a_name(cases, expected):
    assert [(one, label) for label, some in cases.items() for one in some if resembles(one, label) != expected] == []


def test_another_objects_name_is_never_a_typo():
    assert verdict("desert", "dessert") and verdict("desert", "dessert", all_forms(["desert"])) is None


def test_no_single_typo_counts_as_wrong_and_no_text_breaks_it():
    chance = random.Random(0)
    for _ in range(1000):
        name = "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 12)))
        at = chance.randrange(len(name))
        typo = name[:at] + chance.choice(["", *string.ascii_lowercase]) + name[at + chance.randint(0, 1) :]
        assert verdict(typo, name) is not False and verdict(name.upper(), f"x, {name}")
        text = "".join(chr(chance.randrange(0xD000)) for _ in range(5))
        assert verdict(text, name) is None or not any(map(str.isalnum, text))
        assert resembles(f"{text} {name}", name)


@pytest.fixture
def study(tmp_path):
    for index in range(2):
        save(tmp_path / f"{index}.png", texture(index))
    (tmp_path / "t.csv").write_text("path,Names\n0.png,horse; pony\n1.png,giraffe\n")
    factory.run(manifest := write_manifest(tmp_path, 0, images=["t.csv"], seeds=1))
    return manifest


@pytest.mark.slow
def test_doubts_wait_for_a_person_and_every_answer_counts_once(study, tmp_path):
    horse, giraffe = (row["id"] for row in rows(study))
    (data := tmp_path / "data").mkdir()
    (data / "a.csv").write_text(f"participant,id,answer\nAda Byron,{horse},Ponies\nAda Byron,{giraffe},\n")
    (data / "b.csv").write_text(f"participant,id,answer\nBo,{horse},=House\nBo,{giraffe},girafe\nCy,{horse},house\n")
    remarks = []
    assert factory.screen(study, data, on_remark=remarks.append) == (3, 0)
    assert "2 doubtful answers, 1 distinct" in remarks[-1] and factory.screen(study, data) == (0, 3)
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

    def add(name, *answers):
        lines = [f"{name}{number},{horse},{answer}" for number, answer in enumerate(answers)]
        write(tmp_path / "data" / f"{name}.csv", "\n".join(["participant,id,answer", *lines]))
        return factory.screen(study, tmp_path / "data", on_remark=remarks.append)

    remarks, doubts = [], tmp_path / "data/doubtful-answers.csv"
    assert add("a", "lamp", "caballo", "Caballo!", "race horse", "horse", "?") == (2, 0)
    listed = pd.read_csv(doubts)
    assert list(listed["answer"]) == ["race horse", "caballo", "lamp"]
    assert rows(study)[0]["recognized_fraction"] is None

    listed.assign(**{"recognized": [1, 1, None], "Why, in short": ["=yes", "Spanish", ""]}).to_csv(
        doubts, sep=";", index=False
    )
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
    assert add("c", "pony") == (1, 5) and "a copy of doubtful-answers.csv" in remarks[-2]
    listed.replace("", "0").to_csv(copy, index=False)
    assert "only the copy gives 'lamp'" in problems(add, "c", "pony")


def test_results_count_open_answers_as_wrong_and_say_so_in_the_table(tmp_path):
    text = "subject,image,names,answer\na,p,handbag,purse\na,q,truck,Trucks\nb,p,handbag,lamp\nb,q,truck,\n"
    path = write(tmp_path / "a.csv", text)
    (row,) = factory.results(path, tmp_path / "results").summary
    assert (row["proportion_correct"], row["n_trials"], row["n_unsettled"]) == (0.25, 4, 2)
    write(tmp_path / "doubtful-answers.csv", "answer,accepted_names,recognized\npurse,handbag,1\nlamp,handbag,0\n")
    (row,) = factory.results(path, tmp_path / "results").summary
    assert row["proportion_correct"] == 0.5 and "n_unsettled" not in row


@pytest.mark.slow
def test_a_persons_score_stands_and_a_survey_is_unwrapped(study, tmp_path):
    horse, giraffe = (row["id"] for row in rows(study))
    table = {"trial_type": "survey-text", "participant": "a", "id": [horse, giraffe], "recognized": ["1", ""]}
    pd.DataFrame(table | {"response": ['{"Q0":"nag"}', '{"Q0":"Giraffe"}']}).to_csv(tmp_path / "a.csv")
    assert "unknown label 'label_nmaes'" in problems(factory.screen, study, tmp_path / "a.csv", names="nmaes")
    assert factory.screen(study, tmp_path / "a.csv") == (2, 0)
    assert [row["recognized_fraction"] for row in rows(study)] == [1, 1]


def test_oddity_data_are_not_taken_for_recognition(study, tmp_path):
    (tmp_path / "a.csv").write_text(f"participant,id,oddball_position,key.corr\na,{rows(study)[0]['id']},2,1\n")
    assert "use `factory results`" in problems(factory.screen, study, tmp_path / "a.csv")
