"""How the set's stimuli were chosen among those that were made."""

import re

from factory.sets.methods.wording import code, counted, listed, stimuli
from factory.sets.naming_counts import Naming
from factory.sets.selection import Selection, cell_name, counts_of, is_disguise
from factory.store.schema import MARKER
from factory.synthesis.papers import LONG_NAMING, MS_SSIM, citation

_COLUMNS = {
    "source": "source",
    "variant": "variant",
    "model": "model",
    "seed": "seed",
    "loss_before_matching": "loss before matching",
    "loss_after_matching": "final loss under the model",
    "ms_ssim": f"multi-scale structural similarity (MS-SSIM; {citation(MS_SSIM)}) to the original",
    "likeness": "likeness to the original (the cosine between their DINOv2 embeddings)",
    "classifier_rank": "rank of the original's class in a pretrained classifier",
    "classifier_probability": "probability of the original's class in a pretrained classifier",
    "response_correlation": "correlation between the model's responses to stimulus and original",
    "recognized_fraction": "share of answers that named the object",
    "n_responses": "number of answers",
    "clipped_fraction": "share of clipped pixels",
}
_RELATIONS = {
    "=": "",
    "==": "",
    "!=": "not ",
    "<>": "not ",
    "<": "below ",
    "<=": "at most ",
    ">": "above ",
    ">=": "at least ",
}
_VALUE = r"'(?:[^']|'')*'|-?\d*\.?\d+|true|false"
_RECORDED = f"the exact expression is recorded in the set's file {code(MARKER)}"


def choosing_paragraph(selection: Selection) -> list[str]:
    sentences = []
    if selection.failed:
        sentences.append(f"{counted(selection.failed, 'synthesis', 'syntheses')} failed, and gave no stimulus.")
    if selection.naming:
        sentences += _naming(selection.naming)
    sentences += _steps(selection)
    asked = f"{selection.rule.where} {selection.rule.by}".lower()
    # Of stimuli that were chosen on their answers, the same answers say nothing.
    if selection.naming and selection.naming.picked.answers and "recognized_fraction" not in asked:
        picked = selection.naming.picked
        sentences.append(
            f"Of the {counted(picked.answers, 'answer', 'answers')} to {picked.stimuli:,} of the set's stimuli, "
            f"{100 * picked.named / picked.answers:.1f} % named the object."
        )
    return sentences


def _naming(naming: Naming) -> list[str]:
    tally = naming.candidates
    observers = counted(naming.observers, "observer", "observers") if naming.observers else "observers"
    sentences = [
        f"In a naming task (after {citation(LONG_NAMING)}), {observers} gave "
        f"{counted(tally.answers, 'answer', 'answers')} to {tally.stimuli:,} of the stimuli that were made, and "
        f"{100 * tally.named / tally.answers:.1f} % of the answers named the object."
    ]
    if naming.has_typed_answers:
        sentences.append(
            "Typed answers were compared automatically with each object's accepted names; a stimulus counted only "
            "once a person had settled its doubtful answers."
        )
    return sentences


def _steps(selection: Selection) -> list[str]:
    rule = selection.rule
    conditions = [_condition(rule.where)] if rule.where else []
    if rule.marks:
        were_kept = any(mark.keep for mark in rule.marks)
        conditions.append("that were chosen by eye" if were_kept else "that were not rejected by eye")
    steps = [f"the {selection.passing:,} {' and '.join(conditions)}"] if conditions else []
    if rule.best:
        group = listed(map(_column, rule.per))
        group = f"combination of {group}" if len(rule.per) > 1 else group
        steps.append(f"{'the one' if rule.best == 1 else f'up to {rule.best}'} {_order(selection)} for each {group}")
    if rule.balance:
        counts = counts_of(selection.rows, rule.balance)
        numbers = listed(f"{count:,} {code(cell_name(cell))}" for cell, count in counts.items())
        steps.append(f"equal numbers for each {' and '.join(map(_column, rule.balance))} ({numbers})")
    if len(selection.rows) == selection.candidates:
        return ["No stimulus that had been made was left out."]
    return [f"Of the {stimuli(selection.candidates)} that were made, we kept {'; of these, '.join(steps)}."]


def _order(selection: Selection) -> str:
    if by := selection.rule.by:
        if found := re.fullmatch(r"\s*(-?)\s*([A-Za-z_]\w*)\s*", by):
            return f"with the {'highest' if found[1] else 'lowest'} {_column(found[2])}"
        return f"that ranked first on a score computed from {_columns_in(by, selection)} ({_RECORDED})"
    kinds = {is_disguise(row["model"]) for row in selection.rows}
    by_loss = f"with the lowest {_COLUMNS['loss_after_matching']}"
    by_likeness = f"with the lowest {_COLUMNS[selection.disguise_order]}"
    if len(kinds) == 2:
        return f"{by_loss} or, for the models that disguise an object, {by_likeness}"
    return by_likeness if True in kinds else by_loss


def _column(name: str) -> str:
    if name.lower().startswith("label_"):
        return f"value of {code(name[len('label_') :])}"
    return _COLUMNS.get(name.lower()) or code(name)


def _columns_in(sql: str, selection: Selection) -> str:
    words = set(re.findall(r"\w+", sql.lower()))
    names = [f"the {_column(name)}" for name in selection.rows[0] if name.lower() in words]
    return listed(names) if names else "their rows"


def _condition(where: str) -> str:
    """Plain comparisons joined by AND are put into words. Anything else could too easily come out wrong."""
    clauses = [_clause(part.strip()) for part in re.split(r"(?i)\s+and\s+", where)]
    if all(clauses):
        return " and ".join(clauses)
    return f"that met a criterion ({_RECORDED})"


def _clause(sql: str) -> str:
    """Empty if it is no plain comparison."""
    if found := re.fullmatch(rf"(?i)([a-z_]\w*)\s*(==?|!=|<>|<=?|>=?)\s*({_VALUE})", sql):
        return f"whose {_column(found[1])} was {_RELATIONS[found[2]]}{_value(found[3])}"
    if found := re.fullmatch(rf"(?i)([a-z_]\w*)\s+(not\s+)?in\s*\(((?:\s*(?:{_VALUE})\s*,)*\s*(?:{_VALUE})\s*)\)", sql):
        values = listed(map(_value, re.findall(f"(?i){_VALUE}", found[3])), "or")
        return f"whose {_column(found[1])} was {'not ' if found[2] else ''}{values}"
    if found := re.fullmatch(r"(?i)([a-z_]\w*)\s+is\s+(not\s+)?null", sql):
        return f"that had {'a' if found[2] else 'no'} {_column(found[1])}"
    return ""


def _value(sql: str) -> str:
    return code(sql[1:-1].replace("''", "'")) if sql.startswith("'") else sql
