"""Read the bone age out of a radiology report, as MAAL-Net's ambiguous labels are.

An age counts only if it follows the name of the bone age with nothing but known words between
them. So a report in unforeseen words is refused, and never misread. No error quotes the report.
"""

import re

from boneage.clinical.errors import InputError
from boneage.training.age_phrases import Phrase, phrases, plain

_MOST_CHARACTERS = 20_000
_WIDEST_RANGE_MONTHS = 36
_OLDEST_MONTHS = 240
_LONGEST_LINK = 160
_NAME = re.compile(r"\b(?:bone|skeletal|osseous)[ -](?:age|maturity|maturation)\b|\bba\b|骨[龄齡]")
_LIKENESS = (
    r"correspond\w*|resembl\w*|match\w*|consistent|compatible|equivalent|closest|that"
    r"|相当于|相當於|符合"
)
_ROUGHLY = r"about|approx\w*\.?|around|roughly|circa|ca\.|~|≈|大?[约約][为為]?"
_LINK = re.compile(
    rf"(?:\b(?:{_LIKENESS}|is|was|of|at|to|be|as|by|per|a|an|the|and|with|on|in|g ?& ?p|gp|greulich"
    r"|pyle|estimated?|assess(?:ed|ment)|determined|measure[sd]|according|based|using|standards?"
    r"|method|atlas|male|female|boys?|girls?|most|best|closely|now|today|currently|appears|lies"
    rf"|falls|of the (?:left |right )?hand(?: and wrist)?)\b|{_ROUGHLY}|相当于|相當於|符合|介于"
    r"|[为為是在]|评估|评定|测定|估计|结果|[男女][性孩童]|[\s:=,&()\-])"
)
_ONLY_AN_AGE = re.compile(rf"\s*(?:{_ROUGHLY}|aged)?\s*")
_ITS_END = re.compile(r"(?:[ -]old| of age|左右|之[间間])?[\s.。]*")
# Another study's age, the population's, or that of some bones alone.
_ANOTHER = re.compile(
    r"\b(?:prior|previous\w*|earlier|last|ago|then|compar\w+|initial|expected|normal|mean|average"
    r"|predicted|carpal\w*|phalan\w+|delay|deviation|difference|sd|not|if|until|once|when)\b"
    r"|\d{4}|\d/\d+/\d|既往|[上前]次|去年|正常|预[计测]|腕骨|差"
)
_QUALIFIED = re.compile(
    r"[ -]?(?:old )?(?:behind|ahead|delay|advance|older|younger|less|more|greater|below|above"
    r"|beyond|short|lower|higher|,? ?(?:or|and|to) (?:\d|older|younger|less|more|above|below|over)"
    r"|\d|-(?!old)|[/~'?]|\+(?!/?-)|以[上下]|[多余或前])"
)
_BREAK = re.compile(r"[;。\n]|(?<!approx)\.\s")


def bone_age_in(report: str) -> float:
    """In months. A range gives its middle, which is where the paper centres its Gaussian."""
    if len(report) > _MOST_CHARACTERS:
        raise InputError(f"the report is over the limit of {_MOST_CHARACTERS:,} characters")
    text = plain(report)
    every = list(phrases(text))
    stated = [each for each in every if _is_all(text, each) or _is_the_bone_age(text, each)]
    if not stated:
        raise InputError("the report states no bone age in words that can be read")
    infant = any(each.in_months for each in every)
    ages = {_middle(each, infant=infant) for each in stated}
    if len(ages) > 1:
        raise InputError("the report states more than one bone age")
    return ages.pop()


def _is_all(text: str, age: Phrase) -> bool:
    return bool(_ONLY_AN_AGE.fullmatch(text, 0, age.start) and _ITS_END.fullmatch(text, age.end))


def _is_the_bone_age(text: str, age: Phrase) -> bool:
    names = list(_NAME.finditer(text, max(0, age.start - _LONGEST_LINK), age.start))
    if not names or _LINK.sub("", link := text[names[-1].end() : age.start]):
        return False
    # "Bone age: 9-year-old boy" is a heading, and then the patient.
    person = re.match(
        r"[ -]old[ -](?!by|per|acc)\w|.? ?(?:fe)?male|.? ?(?:boy|girl)|[男女]", text[age.end :]
    )
    if (person and not re.search(_LIKENESS, link)) or _QUALIFIED.match(text, age.end):
        return False
    before = re.split(r",|\bbut\b", _BREAK.split(text[: names[-1].start()][-_LONGEST_LINK:])[-1])
    after = re.split(r"[,(]|\bsd\b|\bwith\b", _BREAK.split(text[age.end :][:_LONGEST_LINK])[0])[0]
    # What was said of the chronological age, before a comma, says nothing about this one.
    lead = before[-1] if re.search(r"chronolog|实际|生活", before[0]) else ",".join(before)
    return not _ANOTHER.search(f"{lead} {after}")


def _middle(age: Phrase, *, infant: bool) -> float:
    if not age.has_unit and (infant or age.low == age.high):
        raise InputError("the report's bone age does not say years or months")
    if not 0 <= age.high - age.low <= _WIDEST_RANGE_MONTHS:
        raise InputError(
            "the report's range of bone age runs backward, or is over three years wide"
        )
    if age.high > _OLDEST_MONTHS:
        raise InputError(f"the report's bone age is over {_OLDEST_MONTHS} months")
    return (age.low + age.high) / 2
