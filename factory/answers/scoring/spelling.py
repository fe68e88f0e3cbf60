"""The rule that says whether a typed answer names an object. Whatever is not plainly right is left for a person.

A `label` lists one object's accepted names, as in `couch; sofa`.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import groupby, product

from rapidfuzz import fuzz
from rapidfuzz.distance import OSA  # an edit distance in which exchanging two neighbors is one edit

_NAME_SEPARATORS = re.compile(r"[,;|/\n，；、،؛]")
_LEADING_FILLER = re.compile(r"^((it s|its|it is|this is|maybe|probably|looks like) )?((a|an|the|some) )?")
_LATIN_ACCENTS = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")

# Each ending of an English plural, with that of its singular.
_PLURAL_ENDINGS = [("s", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"), ("men", "man"), ("i", "us")]
_PLURAL_IN_ES = re.compile(r"(s|x|z|ch|sh|o)es$")  # after other letters, `canes` would be the plural of `can`
_IRREGULAR_PLURALS = {
    "mice": "mouse",
    "geese": "goose",
    "feet": "foot",
    "teeth": "tooth",
    "children": "child",
    "oxen": "ox",
}
_SHORTEST_WORD = 3  # letters

# The fewest letters of a name in which each kind of typo is forgiven. In a shorter name it often gives another word.
_LETTERS_FOR_EXCHANGE_OR_DOUBLING = 5
_LETTERS_FOR_MISSING_OR_ADDED = 7
_LETTERS_FOR_WRONG_LETTER = 8


def score_by_rule(answer: str, label: str, other_names: Collection[str] = ()) -> bool | None:
    """Returns None where a person must decide. No list of names is complete, so only an empty answer is plainly wrong.

    `other_names` are those of all objects, from `all_forms`. An answer that is one of them is never taken for a typo.
    """
    text = normalize(answer)
    if not text:
        return False
    answer_forms = _forms(text)
    name_forms = all_forms([label])
    if answer_forms & name_forms:
        return True
    if any(form in other_names for form in answer_forms):
        return None
    if any(_is_small_typo(form, name) for form, name in product(answer_forms, name_forms)):
        return True
    return None


def normalize(text: str) -> str:
    """Returns the text without case, the accents of Latin letters, punctuation and a leading article."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    without_accents = _LATIN_ACCENTS.sub("", decomposed)
    composed = unicodedata.normalize("NFC", without_accents)  # or a Korean syllable would count as three letters
    words = "".join(char if _has_meaning(char) else " " for char in composed).split()
    return _LEADING_FILLER.sub("", " ".join(words))


def _has_meaning(char: str) -> bool:
    """Letters, their marks, digits and emoji have meaning."""
    category = unicodedata.category(char)
    return category[0] in "LMN" or category == "So"


def _accepted_names(label: str) -> list[str]:
    names = [normalize(name) for name in _NAME_SEPARATORS.split(label)]
    return [name for name in names if name]


def all_forms(labels: Iterable[str]) -> set[str]:
    """Returns every form of every name in these labels."""
    forms: set[str] = set()
    for label in labels:
        for name in _accepted_names(label):
            forms |= _forms(name)
    return forms


@lru_cache(2**16)
def _forms(name: str) -> frozenset[str]:
    """Returns a name and each singular of which it could be the plural. They have no spaces: `tea pot` is `teapot`."""
    first_words, _, last_word = name.rpartition(" ")
    start = first_words.replace(" ", "")
    return frozenset(start + word for word in {last_word, *_possible_singulars(last_word)})


def _possible_singulars(word: str) -> set[str]:
    if word.endswith("ss"):
        return set()
    singulars = {word.removesuffix(plural) + singular for plural, singular in _PLURAL_ENDINGS if word.endswith(plural)}
    if _PLURAL_IN_ES.search(word):
        singulars.add(word.removesuffix("es"))
    singulars = {singular for singular in singulars if len(singular) >= _SHORTEST_WORD}
    if word in _IRREGULAR_PLURALS:
        singulars.add(_IRREGULAR_PLURALS[word])
    return singulars


def _is_small_typo(typed: str, name: str) -> bool:
    if OSA.distance(typed, name, score_cutoff=1) > 1:
        return False
    if typed[0] != name[0]:  # a coaster is no toaster
        return False
    is_exchange = sorted(typed) == sorted(name)
    is_doubling = _without_doubled_letters(typed) == _without_doubled_letters(name)
    if is_exchange or is_doubling:
        return len(name) >= _LETTERS_FOR_EXCHANGE_OR_DOUBLING
    if len(typed) != len(name):
        return len(name) >= _LETTERS_FOR_MISSING_OR_ADDED
    return len(name) >= _LETTERS_FOR_WRONG_LETTER


def _without_doubled_letters(word: str) -> str:
    return "".join(letter for letter, _ in groupby(word))


# The rest scores nothing. It only orders the doubtful answers, so that a person sees the likeliest first.


def resembles(answer: str, label: str) -> bool:
    """Returns whether the answer is spelled nearly like a name, holds one, or is part of one."""
    text = normalize(answer)
    names = _accepted_names(label)
    if any(word in names for word in text.split()):
        return True
    name_parts = {part for name in names for part in _parts(name)}
    return any(_is_near(typed, name) for typed, name in product(_parts(text), name_parts))


def similarity(answer: str, label: str) -> float:
    """Returns how close the answer's spelling is to the nearest name's, from 0 to 100."""
    return max((fuzz.ratio(normalize(answer), name) for name in _accepted_names(label)), default=0)


def _parts(text: str) -> set[str]:
    """Returns the forms of the whole text, and of each of its longer words."""
    parts = set(_forms(text))
    for word in text.split():
        if len(word) >= _SHORTEST_WORD:
            parts |= _forms(word)
    return parts


def _is_near(typed: str, name: str) -> bool:
    shorter, longer = sorted([typed, name], key=len)
    is_ideographic = unicodedata.east_asian_width(shorter[0]) == "W"
    if is_ideographic:
        return not set(typed).isdisjoint(name)  # one such character can be a word
    if len(shorter) >= _SHORTEST_WORD and shorter in longer:
        return True
    most_edits = _most_edits(name)
    return OSA.distance(typed, name, score_cutoff=most_edits) <= most_edits


def _most_edits(name: str) -> int:
    if len(name) < 6:
        return 1
    if len(name) < 10:
        return 2
    return 3
