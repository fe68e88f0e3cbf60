"""The paragraph on how the set's stimuli were chosen among those that were made."""

import re

from factory.sets.methods.conditions import EXPRESSION_IS_RECORDED, column_in_words, condition_in_words
from factory.sets.methods.wording import code, listed, stimuli
from factory.sets.selection.balancing import cell_name, count_by_cell
from factory.sets.selection.naming_counts import NamingCounts
from factory.sets.selection.rule import Rule
from factory.sets.selection.selecting import Selection, is_disguise
from factory.synthesis.papers import LONG_NAMING, citation
from factory.wording import counted


def choosing_paragraph(selection: Selection) -> list[str]:
    naming = selection.naming
    sentences = []
    if selection.n_failed:
        sentences.append(f"{counted(selection.n_failed, 'synthesis', 'syntheses')} failed, and gave no stimulus.")
    if naming:
        sentences += _naming_sentences(naming)
    sentences.append(_selection_sentence(selection))

    # The answers by which stimuli were chosen are no fair measure of how often people recognize those stimuli.
    if naming and naming.picked.answers and not _uses_answers(selection.rule):
        picked = naming.picked
        sentences.append(
            f"Of the {counted(picked.answers, 'answer')} to {picked.stimuli:,} of the set's stimuli, "
            f"{picked.percent_recognized:.1f} % named the object."
        )
    return sentences


def _uses_answers(rule: Rule) -> bool:
    return "recognized_fraction" in f"{rule.where} {rule.by}".lower()


def _naming_sentences(naming: NamingCounts) -> list[str]:
    observers = counted(naming.observers, "observer") if naming.observers else "observers"
    sentences = [
        f"In a naming task (after {citation(LONG_NAMING)}), {observers} gave "
        f"{counted(naming.made.answers, 'answer')} to {naming.made.stimuli:,} of the stimuli that were made, and "
        f"{naming.made.percent_recognized:.1f} % of the answers named the object."
    ]
    if naming.has_typed_answers:
        sentences.append(
            "Typed answers were compared automatically with each object's accepted names; a stimulus counted only "
            "once a person had settled its doubtful answers."
        )
    return sentences


def _selection_sentence(selection: Selection) -> str:
    if len(selection.rows) == selection.n_made:
        return "No stimulus that had been made was left out."
    rule = selection.rule
    steps = []
    if rule.where or rule.marks:
        steps.append(_passing_phrase(selection))
    if rule.best:
        steps.append(_best_phrase(selection))
    if rule.balance:
        steps.append(_balance_phrase(selection))
    return f"Of the {stimuli(selection.n_made)} that were made, we kept {'; of these, '.join(steps)}."


def _passing_phrase(selection: Selection) -> str:
    rule = selection.rule
    conditions = []
    if rule.where:
        conditions.append(condition_in_words(rule.where))
    if any(mark.keep for mark in rule.marks):
        conditions.append("that were chosen by eye")
    elif rule.marks:
        conditions.append("that were not rejected by eye")
    return f"the {selection.n_passing:,} {' and '.join(conditions)}"


def _best_phrase(selection: Selection) -> str:
    rule = selection.rule
    how_many = "the one" if rule.best == 1 else f"up to {rule.best}"
    ranking = _users_ranking(rule.by, selection) if rule.by else _default_ranking(selection)
    group = listed(map(column_in_words, rule.per))
    if len(rule.per) > 1:
        group = f"combination of {group}"
    return f"{how_many} {ranking} for each {group}"


def _users_ranking(by: str, selection: Selection) -> str:
    single_column = re.fullmatch(r"\s*(?P<minus>-?)\s*(?P<column>[A-Za-z_]\w*)\s*", by)
    if single_column:
        extreme = "highest" if single_column["minus"] else "lowest"
        return f"with the {extreme} {column_in_words(single_column['column'])}"

    words = set(re.findall(r"\w+", by.lower()))
    columns = [f"the {column_in_words(column)}" for column in selection.rows[0] if column.lower() in words]
    inputs = listed(columns) if columns else "their rows"
    return f"that ranked first on a score computed from {inputs} ({EXPRESSION_IS_RECORDED})"


def _default_ranking(selection: Selection) -> str:
    by_loss = f"with the lowest {column_in_words('loss_after_matching')}"
    by_likeness = f"with the lowest {column_in_words(selection.likeness_column)}"
    are_disguises = [is_disguise(row["model"]) for row in selection.rows]
    if all(are_disguises):
        return by_likeness
    if any(are_disguises):
        return f"{by_loss} or, for the models that disguise an object, {by_likeness}"
    return by_loss


def _balance_phrase(selection: Selection) -> str:
    labels = selection.rule.balance
    counts = count_by_cell(selection.rows, labels)
    numbers = listed(f"{count:,} {code(cell_name(cell))}" for cell, count in counts.items())
    return f"equal numbers for each {' and '.join(map(column_in_words, labels))} ({numbers})"
