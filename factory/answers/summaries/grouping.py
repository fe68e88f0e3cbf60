"""Chooses the columns whose levels make the rows of the summary: those that `--by` names, or else the usual ones."""

from collections.abc import Sequence

from factory.answers.reading.columns import CONDITIONS
from factory.answers.reading.trial_folders import PROCEDURE_COLUMNS
from factory.answers.summaries.scored_trials import ScoredTrials
from factory.errors import BadInput, unknown
from factory.inputs.tables import column_name

# Trials that differ in one of these are pooled only if the user asks for it.
_KEPT_APART = ("task", "against", "duration_ms", *PROCEDURE_COLUMNS)


def grouping_columns(scored: ScoredTrials, by: Sequence[str]) -> list[str]:
    if not by:
        return usual_columns(scored)
    return list(dict.fromkeys(_find_column(scored, name) for name in by))


def _find_column(scored: ScoredTrials, name: str) -> str:
    wanted = column_name(name)
    candidates = [wanted, f"label_{wanted}", f"param_{wanted}"]
    if wanted == "participant":
        candidates.append("observer")
    for candidate in candidates:
        if candidate in scored.columns:
            return candidate
    raise BadInput(f"--by: {unknown('column', name, scored.columns)}")


def usual_columns(scored: ScoredTrials) -> list[str]:
    """Returns the columns in which the procedure differs, and then that of the condition."""
    condition = [name for name in CONDITIONS if name in scored.columns][:1]
    procedure = [name for name in _KEPT_APART if _varies_within_groups(scored, name, by=[])]
    if scored.are_from_runners and _varies_within_groups(scored, "experiment", by=procedure + condition):
        procedure.append("experiment")
    return procedure + condition


def remarks_on_pooling(scored: ScoredTrials, by: Sequence[str]) -> list[str]:
    """Warns if grouping `by` these columns pools trials that are usually kept apart."""
    kept_apart = list(_KEPT_APART)
    if scored.are_from_runners:
        kept_apart.append("experiment")
    pooled = [name for name in kept_apart if name not in by and _varies_within_groups(scored, name, by)]
    if not pooled:
        return []
    return [f"The summary pools trials that differ in {' and '.join(pooled)}; add that to --by to keep them apart."]


def _varies_within_groups(scored: ScoredTrials, column: str, by: Sequence[str]) -> bool:
    """Returns whether any two trials agree in the columns `by`, and differ in this one."""
    if column not in scored.columns:
        return False
    combinations = set(zip(*(scored.values(name) for name in (*by, column)), strict=True))
    groups = {combination[:-1] for combination in combinations}
    return len(combinations) > len(groups)
