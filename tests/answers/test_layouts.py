"""Each program's files give the trials that its rule says, and what is still ambiguous is refused."""

import json
import random

import pandas as pd
import pytest

import factory
from factory.answers.reading.columns import Headings
from factory.answers.reading.layouts import registry
from factory.answers.reading.layouts.layout import Layout
from factory.inputs.tables import read_table_file
from factory.inputs.text import read_text
from tests.answers.answer_files import proportions, read, save, tally, write
from tests.support import DATA, problems

ANSWERS = DATA / "answers"


@pytest.mark.parametrize(
    ("names", "options", "n_trials", "proportion", "said"),
    [
        (["keyboard_for_each_block.csv"], {}, 24, 0.625, "resp_1_corr and resp_2_corr and resp_3_corr"),
        (["row_for_each_screen.csv"], {}, 8, 0.75, "screens without a response: 13"),
        (["missing_as_na.tsv"], {}, 6, 2 / 3, "no score: 2"),
        (["export_monday.csv", "export_friday.csv"], {}, 8, 0.5, "4 repeated rows"),
        (["export_friday.csv", "export_monday.csv"], {}, 8, 0.5, "8 trials of 2 observers from 2 files"),
        (["key_without_score.csv"], {"expected_column": "category", "response_column": "object_response"}, 8, 0.75, ""),
    ],
)
def test_the_samples(names, options, n_trials, proportion, said):
    answers, remarks = read([ANSWERS / name for name in names], **options)
    assert len(answers) == n_trials
    assert sum(answer.correct for answer in answers) == pytest.approx(proportion * n_trials)
    assert said in remarks


def test_a_table_without_a_score_is_told_the_way_on():
    assert "--expected COLUMN --response COLUMN" in problems(read, ANSWERS / "key_without_score.csv")


def test_code_pages_of_other_languages():
    assert read_table_file(ANSWERS / "names_cp1251.csv", ["path"])[0].cells["names"] == "лошадь; конь"
    samples = {"cp932": "馬\nb.png,うさぎ", "gbk": "小狗\nb.png,椅子", "cp949": "토끼\nb.png,의자", "cp1252": "camión"}
    for encoding, names in samples.items():
        text = f"path,names\na.png,{names}"
        assert read_text(text.encode(encoding)) == text
    assert read_text("path\ncafé".encode("cp1252")) == "path\ncafé"  # it ends like half a letter of UTF-8
    assert read_text("path\ncafé\n\x1a".encode()) == "path\ncafé\n"


def test_psychopys_keyboards_are_pooled_only_if_they_are_numbered_versions_of_one(tmp_path):
    text = "image,practice.corr,test.corr,loop.test.corr,participant\na,0,,,x\nb,,1,1,x\nc,,1,1,x\n"
    path = write(tmp_path / "a.csv", text)
    assert "practice_corr, test_corr, each for other rows" in problems(read, path)
    assert tally(path, score_column="test.corr") == (2, 2)
    assert tally(path, score_column="test.corr, practice.corr") == (3, 2)
    assert "they differ" in problems(read, write(path, text.replace("c,,1,1", "c,,1,0")))


def test_a_practice_keyboard_is_not_pooled_with_one_whose_name_ends_alike(tmp_path):
    path = write(tmp_path / "a.csv", "participant,image,practice_resp.corr,resp.corr\nx,a,0,\nx,b,,1\n")
    assert "practice_resp_corr, resp_corr, each for other rows" in problems(read, path)
    assert tally(path, score_column="resp.corr") == (1, 1)
    two_spellings = "participant,image,Spreadsheet: image,correct,is_correct\nx,a,,0,\nx,,b,,1\n"
    assert tally(write(path, two_spellings)) == (2, 1)


def test_each_block_may_have_a_text_box_of_its_own(tmp_path, figures):
    heading = "participant,image,names,thisN,textbox.text,textbox_2.text\n"
    path = write(tmp_path / "a.csv", heading + "x,a,cat,0,cat,\nx,b,dog,0,,dog\nx,c,cow,1,,\n")
    assert proportions(factory.results(path, tmp_path / "results", "source")) == [("a", 1), ("b", 1), ("c", 0)]
    # A second box in the same trials asks something else.
    write(path, heading + "x,a,cat,0,cat,sure\nx,b,dog,1,,dog\n")
    assert proportions(factory.results(path, tmp_path / "results", "source")) == [("a", 1), ("b", 0)]


def test_a_wrong_key_is_no_missing_response_in_a_file_saved_by_r(tmp_path, figures):
    text = "participant,image,r1.corr,r1.keys,r2.corr,r2.keys\nx,a,1,y,NA,NA\nx,b,NA,NA,0,n\nx,c,NA,NA,0,None\n"
    factory.results(write(tmp_path / "a.csv", text), tmp_path / "results")
    assert list(pd.read_csv(tmp_path / "results/observers.csv")["n_unanswered"]) == [1]


def test_a_trial_type_alone_does_not_make_a_table_jspsychs(tmp_path):
    text = "subject,trial_type,stimulus,response,correct\na,go,p.png,j,1\nb,go,p.png,,\n"
    assert tally(write(tmp_path / "a.csv", text)) == (1, 1)


GORILLA = """Participant Private ID,Trial Number,Screen Name,Zone Type,Response,Attempt,Correct,Timed Out,ANSWER,image
1,1,choice,content_audio,AUDIO STARTED,1,0,,left,a.png
1,1,choice,response_keyboard,right,1,0,,left,a.png
1,1,choice,response_keyboard,left,2,1,,left,a.png
1,2,cross,timelimit_screen,,,0,1,left,b.png
1,2,choice,response_keyboard,left,1,1,,left,b.png
1,3,choice,timelimit_screen,,,0,1,left,c.png
END OF FILE
"""


def test_a_gorilla_trial_is_its_first_response_or_its_timeout(tmp_path):
    expected = [("1", "a.png", False), ("1", "b.png", True), ("1", "c.png", False)]
    assert read(write(tmp_path / "a.csv", GORILLA)).answers == expected
    rating = "1,2,sure,response_slider_endValue,80,1,0,,left,b.png\n"
    path = write(tmp_path / "a.csv", GORILLA.replace("1,3,", rating + "1,3,"))
    assert "--where, such as \"zone_type = 'response_keyboard'\"" in problems(read, path)
    assert read(path, where="screen_name != 'sure'").answers == expected
    assert read(path, where="response IS NULL").answers == expected[2:]


def test_what_gorilla_scores_as_0_is_scored_by_the_accepted_names(tmp_path, figures):
    text = "Participant Private ID,Trial Number,Zone Type,Response,Correct,image,names\n"
    text += "1,1,response_text_entry,A cat!,0,a,cat\n1,2,response_text_entry,hound,1,b,dog\n"
    text += "1,3,response_text_entry,?,0,c,cow\n"
    results = factory.results(write(tmp_path / "a.csv", text), tmp_path / "results", "source")
    assert proportions(results) == [("a", 1), ("b", 1), ("c", 0)]


def test_gorillas_second_task_builder(tmp_path):
    text = "Participant Private ID,Trial Number,Response Type,Correct,Spreadsheet: image\n"
    text += "7,BEGIN,info,0,\n7,1,continue,0,a.png\n7,1,response,1,a.png\n7,2,action,0,b.png\n7,2,response,1,b.png\n"
    assert tally(write(tmp_path / "a.csv", text)) == (2, 2)


def test_a_bids_data_set_names_its_participants_and_runs_in_its_files(tmp_path):
    write(tmp_path / "dataset_description.json", "{}")
    write(tmp_path / "participants.tsv", "participant_id\tage\nsub-01\t30\n")
    text = "onset\tduration\ttrial_type\tstim_file\tcorrect\n0\t1\tcross\tn/a\tn/a\n1\t1\tgo\ta.png\t1\n"
    for name in "sub-01_task-odd_run-1", "sub-01_task-odd_run-2", "sub-02_task-odd_run-1":
        write(tmp_path / name[:6] / "func" / f"{name}_events.tsv", text)
    assert [answer.observer for answer in read(tmp_path).answers] == ["sub-01", "sub-01", "sub-02"]


def jspsych_run(participant, rng):
    """Returns the rows of a run, whose participant is noted only once, and the scores that they stand for."""
    rows = [{"trial_type": "html", "stimulus": "Welcome", "response": " ", "subject": participant}]
    true_scores = []
    for index in range(6):
        cross = {"trial_type": "html", "stimulus": "+", "response": None}
        picture = {"trial_type": "image", "stimulus": f"images/{index:032x}.png", "response": None}
        rows += [cross, picture]
        outcome = rng.choice(["right", "wrong", "timeout"])
        if outcome != "timeout":
            rows.append(picture | {"response": "j", "correct": outcome == "right"})
        true_scores.append(outcome == "right")
    timed_rows = [
        row | {"trial_index": index, "time_elapsed": 900 * index + rng.randrange(99)} for index, row in enumerate(rows)
    ]
    return timed_rows, true_scores


@pytest.mark.parametrize("for_catalog", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_merged_jspsych_files_are_read_like_separate_ones(tmp_path, seed, for_catalog):
    rng = random.Random(seed)
    all_rows = []
    expected = []
    for name in "abc":
        rows, true_scores = jspsych_run(name, rng)
        write(tmp_path / "separate" / f"{name}.json", json.dumps(rows))
        all_rows += rows
        expected += [(name, score) for score in true_scores]
    merged = save(tmp_path / "all.csv", pd.DataFrame(all_rows))
    for files in tmp_path / "separate", merged, [tmp_path / "separate", merged]:
        answers = read(files, for_catalog=for_catalog).answers
        assert [(answer.observer, answer.correct) for answer in answers] == expected


def test_leaving_out_an_answer_does_not_turn_its_picture_into_a_timeout(tmp_path):
    rows, true_scores = jspsych_run("a", random.Random(1))
    path = write(tmp_path / "a.json", json.dumps(rows))
    n_wrong_keys = sum(row.get("correct") is False for row in rows)
    assert n_wrong_keys > 0
    assert tally(path, where="correct IS DISTINCT FROM 'false'") == (6 - n_wrong_keys, sum(true_scores))
    assert tally(path, where="response IS NOT NULL") == (sum(true_scores) + n_wrong_keys, sum(true_scores))


def test_where_sees_numbers_text_and_missing_values(tmp_path):
    write(tmp_path / "a.csv", 'subject;image;correct;RT;Phase\na;p;1;"0,5";test\na;q;0;NA;test\nTotal;;0.5;;\n')
    write(tmp_path / "b.csv", "subject,image,correct,rt\nb,p,1,10\n")
    assert "leave such rows out with --where" in problems(read, tmp_path)
    assert tally(tmp_path, where="rt < 9") == (1, 1)
    assert tally(tmp_path, where="Phase = 'test'") == (2, 1)
    assert tally(tmp_path, where="image IS NOT NULL") == (3, 2)
    assert "the columns are subject, image, correct, rt, phase" in problems(read, tmp_path, where="block = 1")
    assert "--where: 4" in problems(read, tmp_path, where="false")


def test_a_timeout_counts_once_though_both_rows_of_its_trial_have_the_picture(tmp_path):
    shown = {"subject": "a", "trial_type": "html", "stimulus": f"{1:032x}.png", "response": None}
    timed_out = shown | {"correct": None}
    assert tally(write(tmp_path / "a.json", json.dumps([shown, timed_out, shown, timed_out]))) == (2, 0)


def test_a_column_stim_file_does_not_make_another_programs_file_bids(tmp_path):
    path = write(tmp_path / "a.csv", "subject,time_elapsed,stim_file,response,correct\nx,1,a,j,1\ny,2,a,null,\n")
    assert tally(path) == (2, 1)  # as BIDS, the trial that ran out of time would be lost
    write(path, "participant,stim_file,resp.corr,psychopyVersion\nx,a,1,2026.2\n")
    assert "as PsychoPy" in read(path).remarks


def test_a_new_layout_is_one_class_and_one_entry(tmp_path, monkeypatch):
    class Other(Layout):
        name = "another program"
        header_signs = ("volunteer_nr",)
        headings = Headings(participant=["volunteer_nr"], source=["shown"], score=["acc"])

        @classmethod
        def recognizes(cls, rows):
            return "volunteer_nr" in rows[0].cells

        def trial_rows(self, chosen_rows):
            self.passed_over = {line: "feedback" for line, cells in chosen_rows if cells["screen"] == "feedback"}
            return [row for row in chosen_rows if row.line not in self.passed_over]

    path = write(tmp_path / "a.csv", "volunteer_nr,screen,shown,acc\n7,trial,a.png,1\n7,feedback,a.png,0\n")
    assert "has no column" in problems(read, path)
    monkeypatch.setattr(registry, "LAYOUTS", [*registry.LAYOUTS, Other])
    answers, remarks = read(path)
    assert answers == [("7", "a.png", True)]
    assert "as another program" in remarks
    assert "feedback: 1" in remarks
