"""How a site's answers reach each host, and from there the results, even if the host fails or the observer leaves."""

import json
import shutil
import zipfile

import pandas as pd
import pytest

import factory
from harness.servers import Server
from harness.studies import rows, save, texture, wait_until, write_manifest
from tests.support import problems
from tests.trials.web_hosts import DataPipe, serving
from tests.trials.web_observer import (
    ARROWS,
    IN_A_BROWSER,
    QUICK,
    Observer,
    on_disk,
    table,
)

pytestmark = IN_A_BROWSER


@pytest.mark.skipif(not shutil.which("php"), reason="needs PHP")
def test_a_php_server_has_each_answer_once_through_a_closed_tab_and_a_second_one(stimuli, context, tmp_path):
    factory.naming_trials(stimuli, tmp_path, host="php", **QUICK)
    with Server(lambda port: ["php", "-S", f"127.0.0.1:{port}", "-t", str(tmp_path / "site")]) as server:
        address = f"{server.url}/?PROLIFIC_PID=p1&STUDY_ID=study&SESSION_ID=submission"
        first = Observer(context, address)
        first.go_on()
        first.type("one")
        first.go_on()
        (file,) = wait_until(lambda: [path for path in tmp_path.glob("data/*.csv") if "one" in path.read_text()])
        first.page.close()

        second = Observer(context, address)
        second.go_on()
        assert "Welcome back" in second.read[0]
        second.type("two")
        second.go_on()
        wait_until(lambda: "two" in file.read_text())
        third = Observer(context, address)
        second.page.get_by_text("now open in another tab").wait_for()
        file.unlink()  # as if the server had been set up anew
        third.name_all("three")
        assert "are saved" in third.text()
        assert "Prolific" in third.text()
        assert not third.downloads

        data = pd.read_csv(file)
        assert list(data["answer"]) == ["one", "two", "three"]
        assert sorted(data["trial"]) == [1, 2, 3]
        assert data.loc[0, ["list", "prolific_study", "prolific_submission"]].tolist() == [1, "study", "submission"]
        assert (tmp_path / f"data/.turn-{data['experiment'][0]}").read_text() == "1"


def test_only_a_confirmed_save_counts(stimuli, context, tmp_path):
    with serving(tmp_path / "site") as server:
        factory.naming_trials(stimuli, tmp_path, save_url="json", completion_url=server.url + "completed", **QUICK)
        server.state = "without pictures"
        observer = Observer(context, server.url + "?PROLIFIC_PID=p1")
        observer.go_on(until="could not be loaded")
        server.state = "hanging"
        for _ in range(3):
            observer.go_on()
            observer.type("cat")
        observer.page.wait_for_selector("#saving")
        prompts = []
        observer.page.on("dialog", lambda dialog: (prompts.append(dialog.type), dialog.accept()))
        server.state = "signed out"
        observer.page.reload()
        assert observer.go_on() == "end"
        assert "has not confirmed" in observer.text()
        assert prompts == ["beforeunload"]
        assert len(table(observer.downloaded())) == 3
        assert not server.files

        server.state = "silent"  # as the script in jsPsych's manual, which replies alike whether or not it could write
        observer.page.get_by_text("Try again", exact=True).click()
        assert observer.go_on() == "end"
        assert "has not confirmed" in observer.text()
        assert list(server.files.values()) == [observer.downloaded()]

        server.state = "working"
        observer.page.get_by_text("Try again", exact=True).click()
        observer.page.wait_for_url("**/completed")


def test_a_form_server_gets_what_was_answered_before_the_observer_left(stimuli, context, tmp_path):
    factory.naming_trials(stimuli, tmp_path, host="form", save_url="form", **QUICK)
    with serving(tmp_path / "site") as server:
        observer = Observer(context, server.url)
        observer.go_on()
        observer.type("cat")
        observer.go_on()
        observer.page.on("dialog", lambda dialog: dialog.accept())
        observer.page.goto("about:blank")
        (part,) = wait_until(lambda: list(server.files.values()))
        assert list(table(part)["answer"]) == ["cat"]

        # Without a code in the address, it may be someone else who comes next.
        observer = Observer(context, server.url)
        observer.page.get_by_text("Start a new session").click()
        assert observer.downloaded() == part


def test_datapipe_hands_out_the_list_and_gets_parts_and_the_whole(stimuli, context, tmp_path, monkeypatch):
    monkeypatch.setattr("factory.trials.runners.script.TRIALS_BETWEEN_BREAKS", 2)
    factory.naming_trials(stimuli, tmp_path, datapipe_id="abc123", **QUICK)
    datapipe = DataPipe(condition=1)
    context.route("https://pipe.jspsych.org/**", lambda route: datapipe(route))
    observer = Observer(context, on_disk(tmp_path))
    observer.name_all()
    assert "are saved" in observer.text()
    part, whole = datapipe.files.values()
    assert whole.startswith(part)
    assert len(table(part)) == 2
    assert list(table(whole)["list"]) == [2, 2, 2]
    assert "trial_type" in table(whole)  # which DataPipe requires by default


def test_a_study_for_jatos_runs_from_its_archive(stimuli, context, tmp_path):
    with serving(tmp_path / "served") as server:
        options = {"host": "jatos", "completion_url": server.url + "completed"}
        factory.naming_trials(stimuli, tmp_path / "trials", **options, **QUICK)
        with zipfile.ZipFile(tmp_path / "trials/study.jzip") as archive:
            (description,) = [name for name in archive.namelist() if "/" not in name]
            study = json.loads(archive.read(description))["data"]
            assert description.endswith(".jas")
            assert not [name for name in archive.namelist() if ".csv" in name]
            archive.extractall(tmp_path)
        (tmp_path / study["dirName"]).rename(tmp_path / "served")

        server.batch = b'{"next_turn": 1}'
        observer = Observer(context, server.url + study["componentList"][0]["htmlFilePath"] + "?PROLIFIC_PID=p1")
        for count, answer in enumerate(["one", "two"], 1):
            observer.go_on()
            observer.type(answer)
            wait_until(lambda count=count: [text for text in server.files.values() if len(table(text)) == count])
        observer.name_all("three")
        observer.page.wait_for_url("**/completed")
    data, ended = server.files.values()
    assert table(data)[["participant", "list"]].drop_duplicates().to_numpy().tolist() == [["p1", 2]]
    assert ended == ""
    assert list(table(data)["answer"]) == ["one", "two", "three"]
    assert json.loads(server.batch) == {"next_turn": 2}


def test_the_files_of_a_real_study_give_back_the_accuracy_that_was_simulated(context, tmp_path):
    typed = {"zebra.png": "Zebras", "otter.png": "?", "camel.png": "camle"}
    for seed, name in enumerate(typed):
        save(tmp_path / name, texture(seed))
    pd.DataFrame({"path": typed.keys(), "names": [name[:-4] for name in typed]}).to_csv(tmp_path / "t.csv", index=False)
    factory.run(write_manifest(tmp_path, 0, images=["t.csv"], seeds=1), workers=1)
    stimuli = factory.pick(tmp_path / "out", tmp_path / "set").folder

    trials = factory.naming_trials(stimuli, tmp_path / "naming", **QUICK)
    observer = Observer(context, on_disk(tmp_path / "naming"))
    while observer.go_on() == "trial":
        observer.type(typed[trials[int(observer.trial()) - 1]["source"]])
    (tmp_path / "named.csv").write_text(observer.downloaded())
    factory.screen(tmp_path / "out", tmp_path / "named.csv")
    named = {row["source"]: row["recognized_fraction"] for row in rows(tmp_path / "out")}
    assert named == {"zebra.png": 1, "otter.png": 0, "camel.png": 1}

    options = {"duration_ms": 50, "response_ms": 200, "practice": 1, "observers": 2}
    trials = factory.oddity_trials(stimuli, tmp_path / "oddity", 2, **QUICK, **options)
    plan = {name: [[0, ARROWS[1]]] for name in pd.read_csv(tmp_path / "oddity/practice.csv")["trial"]}
    for trial in trials[6:]:
        response = trial["oddball_position"]
        if trial["source"] == "otter.png":
            response = response % 3 + 1  # a wrong one
        plan[str(trial["trial"])] = [[0, ARROWS[response]]]
    observer = Observer(context, on_disk(tmp_path / "oddity") + "?list=2", plan)
    assert observer.go_on() == "end"
    assert "p1" in observer.downloaded()
    data = tmp_path / "far/away/from/the/key/data.csv"
    data.parent.mkdir(parents=True)
    data.write_text(observer.downloaded())
    assert "factory results" in problems(factory.screen, tmp_path / "out", data)
    assert "--trials" in problems(factory.results, data, tmp_path / "results")
    summary = factory.results(data, tmp_path / "results", by="source", trials=tmp_path / "oddity").summary
    assert {row["source"]: row["proportion_correct"] for row in summary} == named
