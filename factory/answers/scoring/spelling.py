"""Whether a typed answer names an object. Whatever is not plainly right is left for a person."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import groupby

from rapidfuzz import fuzz
from rapidfuzz.distance import OSA

_FILLER = re.compile(r"^((it s|its|it is|this is|maybe|probably|looks like) )?((a|an|the|some) )?")
_ENDINGS = ("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man"), ("i", "us")
_IRREGULAR = {"mice": "mouse", "geese": "goose", "feet": "foot", "teeth": "tooth", "children": "child", "oxen": "ox"}
_SLIP_FROM, _LOST_LETTER_FROM, _WRONG_LETTER_FROM = 5, 7, 8  # letters; in a shorter name, a typo is often another word


def plain(text: str) -> str:
    """Without case, the accents of Latin letters, punctuation and articles."""
    bare = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", text.casefold()))
    composed = unicodedata.normalize("NFC", bare)  # or a Korean syllable would count as three letters
    words = "".join(char if _has_meaning(char) else " " for char in composed).split()
    return _FILLER.sub("", " ".join(words))


def _has_meaning(char: str) -> bool:
    """Letters, their marks, digits and emoji."""
    category = unicodedata.category(char)
    return category[0] in "LMN" or category == "So"


def accepted_names(label: str) -> list[str]:
    return [name for name in map(plain, re.split(r"[,;|/\n，；、،؛]", label)) if name]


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
    shorter, longer = sorted([typed, name], key=len)
    is_ideographic = unicodedata.east_asian_width(shorter[0]) == "W"  # one such character can be a word
    if is_ideographic:
        return not set(typed).isdisjoint(name)
    is_part = len(shorter) >= 3 and shorter in longer
    return is_part or OSA.distance(typed, name, score_cutoff=reach) <= reach


def _words(text: str) -> set[str]:
    return {form for part in {text, *text.split()} for form in _forms(part) if len(part) > 2 or part == text}


def all_forms(labels: Iterable[str]) -> set[str]:
    return {form for label in labels for name in accepted_names(label) for form in _forms(name)}


def verdict(answer: str, label: str, other_names: Collection[str] = ()) -> bool | None:
    """None where a person must decide. No list of names is complete, so only an empty answer is plainly wrong.

    An answer that is among the `other_names`, from `all_forms`, is no typo.
    """
    typed = plain(answer)
    if not typed:
        return False
    forms, right = _forms(typed), all_forms([label])
    if forms & right:
        return True
    is_another = any(form in other_names for form in forms)
    if not is_another and any(_is_small_typo(form, name) for form in forms for name in right):
        return True
    return None


def resembles(answer: str, label: str) -> bool:
    """Whether the answer is spelled nearly like a name, holds one, or is part of one."""
    typed, names = plain(answer), accepted_names(label)
    parts = {word for name in names for word in _words(name)}
    is_near = any(_is_near(word, part) for word in _words(typed) for part in parts)
    return is_near or not set(names).isdisjoint(typed.split())


def similarity(answer: str, label: str) -> float:
    """Of its spelling to the nearest name's, from 0 to 100."""
    return max((fuzz.ratio(plain(answer), name) for name in accepted_names(label)), default=0)
