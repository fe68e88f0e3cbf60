"""People's answers and the networks' scores, by which stimuli are screened before a pick."""

import shutil

import pytest

import factory
from factory.synthesis import engine
from harness.studies import assert_sound, rows
from tests.support import DATA, problems

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


CLEAN = "participant,id,recognized\n007,{0},1\nZoë,{0},0\nZoë,{1},0\n"


def import_answers(study, text, encoding="utf-8", **options):
    """In the text, {0} stands for the id of the first stimulus, and so on. Returns the new and the known answers."""
    (study / "answers.csv").write_bytes(text.format(*(row["id"] for row in rows(study / "out"))).encode(encoding))
    return factory.screen(study / "out", study / "answers.csv", **options)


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
    assert import_answers(study, text, encoding) == (3, 0)
    assert import_answers(study, CLEAN) == (0, 3)
    assert [(row["recognized_fraction"], row["n_responses"]) for row in rows(study / "out")[:3]] == [
        (0.5, 2),
        (0, 1),
        (None, 0),
    ]


def test_bad_responses_name_their_line_and_add_nothing(study):
    assert "line 5: no stimulus here has the id 'beef'" in problems(import_answers, study, CLEAN + "x,beef,1")
    assert "line 5: recognized is 'cat'" in problems(import_answers, study, CLEAN + "x,{2},cat")
    assert "--participant" in problems(import_answers, study, "id,recognized\n{0},1")
    assert import_answers(study, "id,recognized\n{0},1", participant="7") == (1, 0)


def test_screening_survives_runs_and_follows_an_images_bytes(study, monkeypatch):
    out = study / "out"
    make = engine.make
    import_answers(study, CLEAN)
    assert factory.screen(out, where="source LIKE '-%' AND seed < 2") == (4, 0)
    for row in rows(out)[:2]:
        (out / row["image"]).unlink()
    factory.verify(out, repair=True)

    def otherwise_for_seed_0(model, members, *rest):
        (made,) = make(model, members, *rest)
        seed = members[0][1]
        if seed == 0:
            made.pixels = made.pixels.T.copy()
        return [made]

    monkeypatch.setattr(engine, "make", otherwise_for_seed_0)
    factory.run(study / "manifest.yaml", workers=1)
    assert [(row["n_responses"], row["classifier"] is not None) for row in rows(out)[:2]] == [(0, False), (1, True)]
    assert factory.screen(out, where="source LIKE '-%' AND seed < 2") == (1, 3)
    catalog = assert_sound(out, 24)
    assert catalog["classifier_rank"].between(1, 1000).sum() == 4
    assert catalog["n_responses"].sum() == 1


def test_a_stimulus_screened_by_an_earlier_release_gets_its_likeness(tmp_path):
    out = shutil.copytree(DATA / "format1/out", tmp_path / "out")
    before = rows(out)
    assert factory.screen(out) == (3, 0)
    assert factory.screen(out) == (0, 3)
    for old, new in zip(before, rows(out), strict=True):
        assert old["likeness"] is None
        assert -1 <= new["likeness"] <= 1
        assert new["classifier_probability"] == pytest.approx(old["classifier_probability"], rel=1e-3)
