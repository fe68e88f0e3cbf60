"""Decides which columns of one file hold the observer, the session and the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from factory.answers.reading import columns
from factory.answers.reading.layouts.layout import Layout
from factory.answers.reading.stimuli import Stimuli
from factory.errors import Problems
from factory.inputs.tables import TableRow


@dataclass
class FileColumns:
    """The columns by which a file is read. Those in a list count as one column, of which each holds some rows."""

    stimulus: list[str]
    participant: list[str]
    session: str | None
    date: str | None
    score: list[str] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)
    accepted_names: str | None = None
    # With `--expected` and `--response`, these two take the place of the three above.
    expected: str | None = None
    response: str | None = None


def find_file_columns(layout: Layout, rows: Sequence[TableRow], stimuli: Stimuli) -> FileColumns:
    """Refuses a file that lacks a column which is needed. `rows` are those that may be trials."""
    options = layout.options
    headings = layout.headings
    # The keyboard or the text box of an instruction screen must not pass for that of the trials.
    rows_with_stimulus = [row for row in rows if row.line in stimuli.by_line] or rows

    found = FileColumns(
        stimulus=stimuli.columns,
        participant=columns.find_columns(rows, columns.participant_search(headings, options)),
        session=columns.first_filled(rows_with_stimulus, headings.session),
        date=columns.first_filled(rows_with_stimulus, headings.date),
    )
    if options.expected_column and options.response_column:
        found.expected = columns.named_by_user(rows, options.expected_column, "--expected")[0]
        found.response = columns.named_by_user(rows, options.response_column, "--response")[0]
    else:
        found.score = _score_columns(layout, rows_with_stimulus)
        found.typed = layout.typed_columns(rows_with_stimulus)

    # `screen` takes the accepted names from the catalog. `results` can score typed answers only if the rows have them.
    if found.typed and not options.for_catalog:
        found.accepted_names = columns.accepted_names_column(list(rows[0].cells), options.names)
        if found.accepted_names is None:
            if layout.is_from_runner and not found.score:
                raise columns.no_accepted_names()
            found.typed = []
    _refuse_missing_columns(found, layout)
    return found


def _score_columns(layout: Layout, rows: Sequence[TableRow]) -> list[str]:
    search = columns.score_search(layout.headings, layout.options)
    if not search.named_by_user:
        for pattern in search.patterns:
            if columns.filled(rows, [pattern]):
                break
            # An empty `recognized` is still to be scored, so a later candidate, such as a key press, may not stand in.
            empty_columns = columns.matching(rows, pattern)
            if empty_columns:
                return empty_columns[:1]
    return columns.find_columns(rows, search)


def _refuse_missing_columns(found: FileColumns, layout: Layout) -> None:
    options = layout.options
    problems = Problems()
    has_answers = bool(found.score or found.typed or found.expected)
    has_participant = bool(found.participant or options.participant)
    if options.for_catalog:
        if not has_answers:
            problems.add(
                "has no column `answer` with what was typed, nor `recognized` with 1 where that named the object "
                "and 0 elsewhere; add one, or give --score-column"
            )
        if not has_participant:
            problems.add(
                "has no column `participant`; name another with --participant-column, or say whose it is with "
                "--participant"
            )
    else:
        if not has_answers and not layout.is_from_runner:  # a runner's trials are scored by their answer key
            problems.add(
                "has no column `correct`; name another with --score, or name the right answer and the given one "
                "with --expected COLUMN --response COLUMN"
            )
        if not has_participant:
            problems.add("has no column `participant`; name another with --participant")
        if not found.stimulus:
            problems.add("has no column `source`; name another with --item")
    problems.raise_any()


def describe_columns(found: FileColumns, layout: Layout) -> str:
    """Returns text such as "the observer from subject; the stimulus from image; the score from correct"."""
    scored_by = list(found.score)
    if found.expected:
        scored_by.append(f"{found.response} against {found.expected}")
    if found.typed:
        scored_by.append(f"what is typed under {' and '.join(found.typed)}")
    elif layout.is_from_runner:
        scored_by.append("response against trials.csv")
    columns_by_role = {
        "observer": found.participant or ["--participant"],
        "stimulus": found.stimulus,
        "score": scored_by,
        "session": [name for name in (found.session, found.date) if name],
    }
    return "; ".join(f"the {role} from {' and '.join(names)}" for role, names in columns_by_role.items() if names)
