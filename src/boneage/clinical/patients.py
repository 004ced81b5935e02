"""Whether two names are one child's, and whether an ID names anyone at all."""

import re
import unicodedata
from itertools import product

_PLACEHOLDER = re.compile(
    r"0*|x+|9{4,}|unk(nown)?|anon(ymous|ymi[sz]ed)?|none|null|na|no(p|patient)?id|temp|trauma"
    r"|emergency|unbekannt|inconnu|desconocido|sconosciuto|onbekend"
)
_UNNAMED = ("baby", "twin", "triplet", "boy", "girl", "infant", "newborn")
_ACCENTS = re.compile("[\u0300-\u036f]")
# Letters that Unicode does not take apart into a plain one and an accent.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)
_APOSTROPHES = re.compile("['`\u2018\u2019\u02bb\u02bc]")


def folded(text: str) -> str:
    """In lower case and without accents or apostrophes. Other punctuation becomes a space."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)
    letters = unicodedata.normalize("NFC", _APOSTROPHES.sub("", plain))
    return "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in letters)


def search_text(*texts: str) -> str:
    return " ".join(folded(" ".join(texts)).split())


def is_placeholder(patient_id: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch("".join(folded(patient_id).split())))


def names_agree(one: str, other: str) -> bool:
    """DICOM person names, in each script that both have (PS3.5 6.2.1.2)."""
    fewer, more = sorted((_scripts(one), _scripts(other)), key=len)
    if len(fewer) < 2:
        # A system that knows one script puts it first, whichever it is.
        pairs = product(fewer.values(), more.values())
        return any(_agree(a, b) for a, b in pairs) or not more
    return all(_agree(fewer[place], more[place]) for place in fewer.keys() & more.keys())


Words = list[str]


def _scripts(name: str) -> dict[int, tuple[Words, Words]]:
    """The words of the family name and of the given name, for each script that is filled in."""
    found = {}
    for place, script in enumerate(name.split("=")):
        family, given, *_ = [*script.split("^" if "^" in script else ","), ""]
        words = folded(family).split(), folded(given).split()
        if any(words):
            found[place] = words
    return found


def _agree(one: tuple[Words, Words], other: tuple[Words, Words]) -> bool:
    (family, given), (other_family, other_given) = one, other
    if "".join(family + given) == "".join(other_family + other_given):
        return True
    if "".join(family) != "".join(other_family) or not (given and other_given):
        return False
    # A second given name that only one has is a middle name. Two that differ may be twins'.
    pairs = zip(_without_initials(given), _without_initials(other_given), strict=False)
    return all(a == b or _abbreviates(a, b) or _abbreviates(b, a) for a, b in pairs)


def _without_initials(given: Words) -> Words:
    """In "Twin A" and "Baby B", the letter is all that tells two children apart."""
    if given[0] in _UNNAMED:
        return given
    return [given[0], *(word for word in given[1:] if not _is_initial(word))]


def _abbreviates(initial: str, word: str) -> bool:
    return _is_initial(initial) and word.startswith(initial)


def _is_initial(word: str) -> bool:
    """A single Chinese or Korean character is a whole name, and has no capital."""
    return len(word) == 1 and word.upper() != word
