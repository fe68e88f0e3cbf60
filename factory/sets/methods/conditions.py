"""Puts the catalog's columns, and the user's SQL about them, into words."""

import re

from factory.sets.methods.wording import code, listed
from factory.store.schema import MARKER
from factory.synthesis.papers import MS_SSIM, citation

EXPRESSION_IS_RECORDED = f"the exact expression is recorded in the set's file {code(MARKER)}"

_COLUMN_PHRASES = {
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

_COLUMN = r"(?P<column>[a-z_]\w*)"
_VALUE = r"(?:'(?:[^']|'')*'|-?\d*\.?\d+|true|false)"  # a text in quotes, a number, or a truth value
_NOT = r"(?P<not>not\s+)?"
_COMPARISON = re.compile(rf"(?i){_COLUMN}\s*(?P<relation>==?|!=|<>|<=?|>=?)\s*(?P<value>{_VALUE})")
_IN_LIST = re.compile(rf"(?i){_COLUMN}\s+{_NOT}in\s*\((?P<values>(?:\s*{_VALUE}\s*,)*\s*{_VALUE}\s*)\)")
_IS_NULL = re.compile(rf"(?i){_COLUMN}\s+is\s+{_NOT}null")


def column_in_words(column: str) -> str:
    if column.lower().startswith("label_"):
        return f"value of {code(column[len('label_') :])}"
    return _COLUMN_PHRASES.get(column.lower(), code(column))


def condition_in_words(where: str) -> str:
    """Gives a relative clause, such as "whose seed was at least 1".

    Only plain comparisons that are joined by AND are put into words. Anything else could too easily come out wrong.
    """
    clauses = []
    for comparison in re.split(r"(?i)\s+and\s+", where):
        clause = _comparison_in_words(comparison.strip())
        if clause is None:
            return f"that met a criterion ({EXPRESSION_IS_RECORDED})"
        clauses.append(clause)
    return " and ".join(clauses)


def _comparison_in_words(sql: str) -> str | None:
    if match := _COMPARISON.fullmatch(sql):
        relation = _RELATIONS[match["relation"]]
        return f"whose {column_in_words(match['column'])} was {relation}{_value_in_words(match['value'])}"
    if match := _IN_LIST.fullmatch(sql):
        values = [_value_in_words(value) for value in re.findall(f"(?i){_VALUE}", match["values"])]
        verb = "was not" if match["not"] else "was"
        return f"whose {column_in_words(match['column'])} {verb} {listed(values, 'or')}"
    if match := _IS_NULL.fullmatch(sql):
        article = "a" if match["not"] else "no"
        return f"that had {article} {column_in_words(match['column'])}"
    return None


def _value_in_words(sql: str) -> str:
    if sql.startswith("'"):
        return code(sql[1:-1].replace("''", "'"))
    return sql
