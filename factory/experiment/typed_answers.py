"""Whether a typed answer names an object. What could be taken either way is left for a person."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import groupby

from rapidfuzz.distance import OSA

_FILLER = re.compile(r"^((it s|its|it is|this is|maybe|probably|looks like) )?((a|an|the|some) )?")
_ENDINGS = ("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man"), ("i", "us")
_IRREGULAR = {"mice": "mouse", "geese": "goose", "feet": "foot", "teeth": "tooth", "children": "child", "oxen": "ox"}
_SLIP_FROM, _LOST_LETTER_FROM, _WRONG_LETTER_FROM = 5, 7, 8  # letters; in a shorter name, a typo is often another word


def plain(text: str) -> str:
    """Without case, the accents of Latin letters, punctuation and articles."""
    bare = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text.casefold()))
    words = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in bare).split()
    return _FILLER.sub("", " ".join(words))


def accepted_names(label: str) -> list[str]:
    return [name for name in map(plain, re.split(r"[,;|/\n]", label)) if name]


@lru_cache(2**16)
def _forms(name: str) -> frozenset[str]:
    """It and each singular of which it could be the plural, without spaces, as `tea pot` is `teapot`."""
    first, _, last = name.rpartition(" ")
    stems = {last.removesuffix(ending) + singular for ending, singular in _ENDINGS if last.endswith(ending)}
    # `es` follows only a hiss or an o, or `canes` would be cans.
    if not re.search(r"(s|x|z|ch|sh|o)es$", last):
        stems.discard(last.removesuffix("es"))
    stems = {stem for stem in stems if len(stem) > 2 and not last.endswith("ss")}
    return frozenset(first.replace(" ", "") + word for word in {last, _IRREGULAR.get(last, last), *stems})


def _undoubled(word: str) -> str:
    return "".join(letter for letter, _ in groupby(word))


def _is_small_typo(typed: str, name: str) -> bool:
    if OSA.distance(typed, name, score_cutoff=1) > 1 or typed[0] != name[0]:
        return False
    if sorted(typed) == sorted(name) or _undoubled(typed) == _undoubled(name):
        return len(name) >= _SLIP_FROM
    return len(name) >= (_WRONG_LETTER_FROM if len(typed) == len(name) else _LOST_LETTER_FROM)


def _is_near(typed: str, name: str) -> bool:
    reach = 1 if len(name) < 6 else 2 if len(name) < 10 else 3
    is_part = min(len(typed), len(name)) >= 3 and (typed in name or name in typed)
    return is_part or OSA.distance(typed, name, score_cutoff=reach) <= reach


def _words(text: str) -> set[str]:
    return {form for part in {text, *text.split()} for form in _forms(part) if len(part) > 2 or part == text}


def all_forms(labels: Iterable[str]) -> set[str]:
    return {form for label in labels for name in accepted_names(label) for form in _forms(name)}


def verdict(answer: str, label: str, other_names: Collection[str] = ()) -> bool | None:
    """None where it is doubtful. An answer that is among the `other_names`, from `all_forms`, is no typo."""
    if not (typed := plain(answer)):
        return False
    forms, right = _forms(typed), all_forms([label])
    if forms & right:
        return True
    is_another = any(form in other_names for form in forms)
    if not is_another and any(_is_small_typo(form, name) for form in forms for name in right):
        return True
    names = accepted_names(label)
    parts = {word for name in names for word in _words(name)}
    is_near = any(_is_near(word, part) for word in _words(typed) for part in parts)
    return None if is_near or not set(names).isdisjoint(typed.split()) else False
