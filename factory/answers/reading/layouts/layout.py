"""The programs whose files are known, each with its rule for which rows are trials."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from factory.answers.reading import columns
from factory.answers.reading.cells import is_missing, read_code, read_score, read_whole_number
from factory.answers.reading.trial_folders import Keys, place_of
from factory.answers.records import Options
from factory.errors import BadInput, Problems
from factory.inputs.tables import TableRow

_KEYS = frozenset({"left", "right", "up", "down", "space", "arrowleft", "arrowright", "arrowup", "arrowdown"})
_PLUGIN = re.compile(r"html|survey|preload|.*-(keyboard|button|slider)-response")


class Layout:
    """A plain table, in which every row is a trial. The other layouts say how they differ from it."""

    name = "a plain table"
    has_other_rows = False  # such as those of instructions, which show no stimulus

    def __init__(self, path: Path, rows: list[TableRow], options: Options) -> None:
        self.path = path
        self.rows = rows
        self.options = options
        self.passed_over: dict[int, str] = {}  # the reason, by line

    @classmethod
    def fits(cls, rows: Sequence[TableRow]) -> bool:
        return True

    def complete(self, keys: Keys) -> None:
        """Adds the cells that the file leaves to be understood. `--where` sees them."""

    def trial_rows(self, rows: Sequence[TableRow]) -> list[TableRow]:
        """Of those that `--where` has left. It notes the others in `passed_over`."""
        return list(rows)

    def typed_column(self, rows: Sequence[TableRow]) -> str:
        """Single keys and buttons are no names."""
        name = columns.first_column(rows, columns.TYPED) or ("answer" if "answer" in rows[0].cells else "")
        if not name or name == "answer":
            return name
        texts = {cells[name].lower() for _, cells in rows if not is_missing(cells[name])} - _KEYS
        return name if any(len(text) > 1 and not text.isdigit() or not text.isascii() for text in texts) else ""

    def place_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        """Those that tell the trials of a session apart, by their roles."""
        names = ["list", "block", "run", "task", *columns.CONDITIONS, *self.options.by]
        places = {name: name for name in names if name in rows[0].cells}
        number = columns.first_column(rows, ["trial", "trial_?(number|nr|no|index)"])
        if number:
            places["trial"] = number
        return places

    def rt(self, cells: dict[str, str], score_columns: Sequence[str]) -> str:
        return cells.get("rt") or cells.get("reaction_time") or cells.get("response_time") or ""

    def is_unanswered(self, cells: dict[str, str], score_columns: Sequence[str]) -> bool:
        return False

    def _pass_over(self, row: TableRow, reason: str) -> None:
        self.passed_over[row.line] = reason


class Runner(Layout):
    """Every row of a task is a trial, but for practice. What was shown, and what was right, is in trials.csv."""

    name = "a runner's file"
    # The column with the right response, and the number of responses, of each task that has a key.
    CHOICES = {"oddity": ("oddball_position", 3), "abx": ("x_matches", 2)}
    _TASKS = ("naming", *CHOICES)

    @classmethod
    def fits(cls, rows: Sequence[TableRow]) -> bool:
        if not rows[0].cells.keys() >= {"task", "experiment", "participant", "session", "trial"}:
            return False
        is_ours = any(
            read_code(cells["task"]) in cls._TASKS and cells["experiment"].startswith("x") for _, cells in rows
        )
        return is_ours or not columns.first_column(rows, columns.SCORE)

    def complete(self, keys: Keys) -> None:
        self._unlisted: set[int] = set()
        has_what_the_key_adds = "source" in self.rows[0].cells and columns.first_column(self.rows, columns.SCORE)
        added: dict[str, None] = {}
        for row in self.rows:
            cells = row.cells
            cells["task"] = read_code(cells["task"])
            if self.options.for_catalog or not self._is_trial(row):
                continue
            key = keys.find(cells["experiment"], self.path)
            if key is None and has_what_the_key_adds:
                continue
            if key is None:
                raise BadInput(keys.why_none)
            listed = key.rows.get(place_of(cells))
            if listed is None:
                self._unlisted.add(row.line)
            else:
                cells.update(listed)
                added.update(dict.fromkeys(listed))
        for row in self.rows:
            for name in added:
                row.cells.setdefault(name, "")

    def _is_trial(self, row: TableRow) -> bool:
        cells = row.cells
        return cells["task"] in self._TASKS and bool(cells["experiment"]) and not read_score(cells.get("practice", ""))

    def trial_rows(self, rows: Sequence[TableRow]) -> list[TableRow]:
        problems = Problems()
        for row in rows:
            line, cells = row
            if line in self._unlisted:
                place = f"trial {cells['trial']!r}" + (f" in list {cells['list']!r}" if "list" in cells else "")
                problems.add(f"line {line}: trials.csv has no {place}; was one of them edited?")
            elif read_score(cells.get("practice", "")):
                self._pass_over(row, "practice")
            elif cells["task"] not in self._TASKS and cells.get("trial_type"):
                self._pass_over(row, "instructions and other screens")
            elif not self._is_trial(row):
                problems.add(
                    f"line {line}: is no trial of an oddity, abx or naming experiment; leave it out with --where"
                )
        problems.raise_any()
        return [row for row in rows if row.line not in self.passed_over]

    def typed_column(self, rows: Sequence[TableRow]) -> str:
        return "answer" if "answer" in rows[0].cells else ""

    def place_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        return {name: name for name in ("experiment", "list", "trial") if name in rows[0].cells}

    def is_unanswered(self, cells: dict[str, str], score_columns: Sequence[str]) -> bool:
        return cells["task"] in self.CHOICES and is_missing(cells.get("response", ""))

    def score_by_key(self, cells: dict[str, str]) -> bool | None:
        """As in Wallis et al., a trial without a response is wrong, and a response counts however early it came."""
        column, n_choices = self.CHOICES.get(cells["task"], ("", 0))
        if not cells.get(column):
            return None
        if "response" not in cells:
            raise BadInput("has no column `response`; was the file edited?")
        if is_missing(cells["response"]):
            return False
        response = read_whole_number(cells["response"])
        if response is None or not 1 <= response <= n_choices:
            raise BadInput(f"response is {cells['response']!r}, and not a number from 1 to {n_choices}")
        return response == read_whole_number(cells[column])


class Gorilla(Layout):
    """Every screen has rows, all with a `Correct` of 0 or 1. A trial is its first response, or else its timeout."""

    name = "Gorilla"
    has_other_rows = True

    @classmethod
    def fits(cls, rows: Sequence[TableRow]) -> bool:
        names = rows[0].cells.keys()
        return bool(names & {"zone_type", "response_type"}) and "trial_number" in names

    def trial_rows(self, rows: Sequence[TableRow]) -> list[TableRow]:
        def screen_group(row: TableRow) -> list[str | None]:
            names = "participant_private_id", "participant_public_id", "schedule_id", "display", "trial_number"
            return [row.cells.get(name) for name in (*names, "spreadsheet_row")]

        # A trial whose response `--where` has left out did not run out of time.
        lines = {row.line for row in rows}
        kept = []
        for _, group in itertools.groupby(self.rows, screen_group):
            whole_trial = list(group)
            of_trial = [row for row in whole_trial if row.line in lines]
            responses = [row for row in of_trial if self._is_response(row.cells)]
            if any(self._is_response(row.cells) for row in whole_trial):
                chosen = [row for row in responses if (read_whole_number(row.cells.get("attempt", "")) or 1) == 1]
            else:
                chosen = [row for row in of_trial if self._is_timeout(row.cells)][-1:]
            for row in of_trial:
                if row not in chosen:
                    self._pass_over(row, "later attempts" if row in responses else "screens without a response")
            kept.append(chosen)
        self._several = [chosen for chosen in kept if len(chosen) > 1]
        return [row for chosen in kept for row in chosen]

    def refuse_several_responses(self, lines: set[int]) -> None:
        """Among those with a stimulus. A rating after a choice has a `Correct` of 0 too."""
        for responses in self._several:
            with_stimulus = [row for row in responses if row.line in lines]
            if len(with_stimulus) > 1:
                first, second = with_stimulus[:2]
                names = "zone_type", "screen_name", "screen", "zone_name", "object_name", "event_index"
                telling = [name for name in names if first.cells.get(name) != second.cells.get(name)]
                example = f", such as \"{telling[0]} = '{first.cells[telling[0]]}'\"" if telling else ""
                raise BadInput(
                    f"lines {first.line} and {second.line} are two responses in one trial; "
                    f"say which count with --where{example}"
                )

    @staticmethod
    def _is_response(cells: dict[str, str]) -> bool:
        """The first task builder has `Zone Type`, and the second `Response Type`."""
        return cells.get("zone_type", "").startswith("response_") or cells.get("response_type") == "response"

    @staticmethod
    def _is_timeout(cells: dict[str, str]) -> bool:
        return bool(read_score(cells.get("timed_out", ""))) or cells.get("response_type", "").lower() == "timedout"

    def typed_column(self, rows: Sequence[TableRow]) -> str:
        """Gorilla's own column `ANSWER` holds the right answer."""
        kinds = {cells.get("zone_type") or cells.get("component_name", "").lower() for _, cells in rows}
        return "response" if kinds & {"response_text_entry", "response_text_area", "text entry"} else ""

    def place_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        own = {name: name for name in ("tree_node_key", "schedule_id", "display") if name in rows[0].cells}
        return super().place_columns(rows) | own

    def is_unanswered(self, cells: dict[str, str], score_columns: Sequence[str]) -> bool:
        return self._is_timeout(cells)


class Bids(Layout):
    """An event with a stimulus and a score is a trial. The file's name may give the participant, session and run."""

    name = "BIDS"
    has_other_rows = True

    @classmethod
    def fits(cls, rows: Sequence[TableRow]) -> bool:
        return rows[0].cells.keys() >= {"onset", "duration"} or "stim_file" in rows[0].cells

    def complete(self, keys: Keys) -> None:
        entities = dict(re.findall(r"(?:^|_)(sub|ses|task|run)-([0-9a-zA-Z+]+)", self.path.stem))
        known = {"session": entities.get("ses"), "task": entities.get("task"), "run": entities.get("run")}
        if "sub" in entities and not columns.first_column(self.rows, columns.PARTICIPANT):
            known["participant_id"] = f"sub-{entities['sub']}"
        for _, cells in self.rows:
            cells.update({name: value for name, value in known.items() if value and not cells.get(name)})


class JsPsych(Layout):
    """A row with a stimulus and a score, or a typed answer, is a trial. So is a stimulus that ran out of time."""

    name = "jsPsych"
    has_other_rows = True

    @classmethod
    def fits(cls, rows: Sequence[TableRow]) -> bool:
        """Other tables have a `trial_type` too, but with no names of plugins in it."""
        return "time_elapsed" in rows[0].cells or any(_PLUGIN.match(cells.get("trial_type", "")) for _, cells in rows)

    def complete(self, keys: Keys) -> None:
        """A participant who is noted on one row holds for that whole run of the experiment."""
        named = self.options.participant_column
        flag = self.options.flag("participant")
        for column in columns.find_columns(self.rows, columns.PARTICIPANT, named, flag, read_code):
            for run in self._runs():
                noted = {read_code(cells[column]): cells[column] for _, cells in run if not is_missing(cells[column])}
                if len(noted) == 1:
                    (participant,) = noted.values()
                    for _, cells in run:
                        cells[column] = participant

    def _runs(self) -> list[list[TableRow]]:
        """In a merged table, each begins where jsPsych's count or clock starts again."""
        counter = "trial_index" if "trial_index" in self.rows[0].cells else "time_elapsed"
        runs: list[list[TableRow]] = [[]]
        last = -1
        for row in self.rows:
            count = read_whole_number(row.cells.get(counter, ""))
            if count is not None and count < last:
                runs.append([])
            last = last if count is None else count
            runs[-1].append(row)
        return runs

    def place_columns(self, rows: Sequence[TableRow]) -> dict[str, str]:
        """No two runs agree in their milliseconds, so those tell a second session from a copy."""
        clock = {"time_elapsed": "time_elapsed"} if "time_elapsed" in rows[0].cells else {}
        return super().place_columns(rows) | clock

    def is_unanswered(self, cells: dict[str, str], score_columns: Sequence[str]) -> bool:
        return "response" in cells and is_missing(cells["response"])


class PsychoPy(Layout):
    """A row with a stimulus and a score, or a typed answer, is a trial. Each block may have a keyboard of its own."""

    name = "PsychoPy"
    has_other_rows = True

    @classmethod
    def fits(cls, rows: Sequence[TableRow]) -> bool:
        return bool(columns.matching(rows, r"psychopyversion|(.*_)?thisn|.*_(corr|keys)"))

    def rt(self, cells: dict[str, str], score_columns: Sequence[str]) -> str:
        return cells.get(f"{self._keyboard(cells, score_columns)}_rt") or super().rt(cells, score_columns)

    def is_unanswered(self, cells: dict[str, str], score_columns: Sequence[str]) -> bool:
        keys = cells.get(f"{self._keyboard(cells, score_columns)}_keys")
        return keys is not None and is_missing(keys)

    @staticmethod
    def _keyboard(cells: dict[str, str], score_columns: Sequence[str]) -> str:
        return next((name.removesuffix("_corr") for name in score_columns if cells[name]), "")


def layout_of(path: Path, rows: list[TableRow], options: Options) -> Layout:
    kind = next(kind for kind in (Runner, Gorilla, Bids, JsPsych, PsychoPy, Layout) if kind.fits(rows))
    return kind(path, rows, options)
