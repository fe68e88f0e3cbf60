"""The rule that scores a typed answer against an object's accepted names."""

import random
import string

import pytest

from factory.answers.scoring.spelling import all_forms, resembles, score_by_rule

# Each of these has lists of answers, by the accepted names of the object.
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


def answers_and_labels(cases):
    return [(answer, label) for label, answers in cases.items() for answer in answers]


@pytest.mark.parametrize(("cases", "expected"), [(RIGHT, True), (NEAR, None), (FAR, None), (WRONG, False)])
def test_an_answer_is_right_doubtful_or_wrong(cases, expected):
    for answer, label in answers_and_labels(cases):
        assert score_by_rule(answer, label) is expected, (answer, label)


@pytest.mark.parametrize(("cases", "expected"), [(NEAR, True), (FAR, False)])
def test_what_resembles_a_name(cases, expected):
    for answer, label in answers_and_labels(cases):
        assert resembles(answer, label) == expected, (answer, label)


@pytest.mark.parametrize(
    ("forgiven", "long_name", "doubtful", "short_name"),
    [
        ("hosre", "horse", "lino", "lion"),
        ("tigger", "tiger", "beear", "bear"),
        ("dolphn", "dolphin", "monky", "monkey"),
        ("elephent", "elephant", "dolphen", "dolphin"),
    ],
)
def test_each_kind_of_typo_is_forgiven_only_from_some_length(forgiven, long_name, doubtful, short_name):
    assert score_by_rule(forgiven, long_name) is True
    assert score_by_rule(doubtful, short_name) is None


def test_another_objects_name_is_never_a_typo():
    assert score_by_rule("desert", "dessert") is True
    assert score_by_rule("desert", "dessert", all_forms(["desert"])) is None


def test_no_single_typo_counts_as_wrong_and_no_text_breaks_it():
    rng = random.Random(0)
    for _ in range(1000):
        name = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(4, 12)))
        position = rng.randrange(len(name))
        inserted = rng.choice(["", *string.ascii_lowercase])
        n_deleted = rng.randint(0, 1)
        typo = name[:position] + inserted + name[position + n_deleted :]
        assert score_by_rule(typo, name) is not False
        assert score_by_rule(name.upper(), f"x, {name}") is True

        any_text = "".join(chr(rng.randrange(0xD000)) for _ in range(5))
        if any(char.isalnum() for char in any_text):
            assert score_by_rule(any_text, name) is None
        assert resembles(f"{any_text} {name}", name)
