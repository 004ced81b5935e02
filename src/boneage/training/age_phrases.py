"""Find the ages in English or Chinese text, however they are spelt."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

_NUMBER_WORDS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_CHINESE_DIGITS = "零一二三四五六七八九"
_NUMBER = r"\d{1,3}(?:[.,]\d{1,2})?(?!\d)"
_YEARS = r"[ -]?(?:(?:years?|yrs?|y/o|y\.o\.?|yo|y)(?![a-z])|周?[岁歲]|年(?=\d+[个個]月))"
_MONTHS = r"[ -]?(?:(?:months?|mths?|mos?|m)(?![a-z])|[个個]?月)"
_MORE = rf"(?:(半| and a half)|\.?,?[\s-]*(?:and|&|零|又)?\s*({_NUMBER}){_MONTHS})?"
_ONE = re.compile(rf"({_NUMBER})(?:({_YEARS}){_MORE}|({_MONTHS}))?")
_BARE = re.sub(r"\((?!\?)", "(?:", _ONE.pattern)
_BETWEEN = r"(?:between\s(?:the standards (?:of|for) )?|介于|在)"
_PHRASE = re.compile(
    rf"(?<![\d/a-z])(?<!\d\.)(?:{_BETWEEN}({_BARE}),?\s*(?:and|[与和及])\s*({_BARE})"
    rf"|({_BARE})(?:\s*(?:[-~至到]|to)\s*({_BARE}))?)"
)


@dataclass(frozen=True)
class Phrase:
    """One age or a range, in months. Without a unit of its own, it is read as years."""

    start: int
    end: int
    low: float
    high: float
    has_unit: bool
    in_months: bool
    between: bool
    of_a_person: bool


def plain(text: str) -> str:
    """In lower case, with digits for number words and one form of each mark."""
    text = unicodedata.normalize("NFKC", text.replace("½", " 1/2")).lower()
    # HL7's line break, and a template's "year(s)" and "(years): 12".
    text = re.sub(r"\\\.br\\|\\n|\r\n?", "\n", text).replace("(s)", "s")
    text = re.sub(r"\((years|months)\) *: *([\d.,]*\d)(?! *[a-z\d-])", r": \2 \1", text)
    text = re.sub(r"[^\S\n]+", " ", re.sub(r"[\u2010-\u2015\u2212]", "-", text))
    text = re.sub(
        rf"\b({'|'.join(_NUMBER_WORDS)})\b", lambda word: str(_NUMBER_WORDS.index(word[0])), text
    )
    text = re.sub(f"[{_CHINESE_DIGITS[1:]}十两]+(?=[周岁歲个個月至到])", _chinese_number, text)
    return re.sub(r"(?<=\d)(?:[ -]1/2| and a half)", ".5", text)


def phrases(text: str) -> Iterator[Phrase]:
    """Of text that is already `plain`."""
    for match in _PHRASE.finditer(text):
        ends = [one for each in match.groups() if each and (one := _ONE.fullmatch(each))]
        # In "9 to 12 months", the unit of the second is that of the first.
        in_months = bool(ends[-1][5])
        low, high = (_months(each, in_months=in_months) for each in (ends[0], ends[-1]))
        yield Phrase(
            *match.span(),
            low,
            high,
            bool(ends[-1][2]) or in_months,
            in_months,
            bool(match[1]),
            bool(re.search(r"y[/.]?o", match[0])),
        )


def _months(age: re.Match[str], *, in_months: bool) -> float:
    first, years, half, more, months = age.groups()
    number = float(first.replace(",", "."))
    if months or (in_months and not years):
        return number
    return 12 * number + 6 * bool(half) + float((more or "0").replace(",", "."))


def _chinese_number(match: re.Match[str]) -> str:
    tens, ten, units = match[0].replace("两", "二").rpartition("十")
    if len(tens) > 1 or len(units) > 1 or tens == "十":
        return match[0]
    value = 10 * _CHINESE_DIGITS.index(tens or "一") if ten else 0
    return str(value + _CHINESE_DIGITS.index(units))
