"""Read the bone age out of a radiology report, as MAAL-Net's ambiguous labels are.

An age is the bone age only if known words alone stand before its name, between the two, and after
it. Every other age in the report must show what else it is. So unforeseen words lead to a refusal
and not to a guess. No error quotes the report.
"""

import re

from boneage.errors import InputError
from boneage.training.age_phrases import Phrase, phrases, plain

_MOST_CHARACTERS = 20_000
_WIDEST_RANGE_MONTHS = 36
_OLDEST_MONTHS = 240
_REACH = 200

_NAME = re.compile(r"\b(?:bone|skeletal|osseous)[ -](?:age|maturity|maturation)\b|\bba\b|骨[龄齡]")
_ROUGHLY = r"about|approx\w*\.?|around|roughly|circa|~|≈|大?[约約]|大致"
_ATLAS = (
    r"by|per|according|based|using|on|to|of|the|and|g ?& ?p|gp|greulich|pyle|standards?|method"
    r"|atlas|tw[23]"
)
_SEX = r"(?:fe)?males?|boys?|girls?|[男女][性孩童]?"
_LIKENESS = re.compile(
    r"correspond\w*|resembl\w*|match\w*|consistent|compatible|equivalent|closest|that of"
    r"|相[当當][于於]|符合"
)


def _only(words: str, others: str) -> re.Pattern[str]:
    return re.compile(rf"(?:\b(?:{words})\b|{others})*+")


_LEAD = _only(
    rf"{_ATLAS}|{_SEX}|a|with|but|has|shows|this|his|her|patient's|patient|child's|estimated"
    r"|calculated|assessed|current|radiographic|overall|normal|left|hand|wrist|findings|impression",
    r"患[儿者]|左[手腕]腕?[骨部]?|提示|[\s\-*&()]|\d[.)]",
)
_LINK = _only(
    rf"{_ATLAS}|{_SEX}|{_LIKENESS.pattern}|{_ROUGHLY}|is|was|at|be|as|a|an|for|with|estimated?|felt"
    r"|calculated|assess(?:ed|ment)|determined|measure[sd]|most closely|best|closely|now|today"
    r"|equals|currently|appears|lies|falls|(?:normal|delayed|advanced),? at"
    r"|(?:left |right )?hand|wrist",
    rf"{_LIKENESS.pattern}|{_ROUGHLY}"
    r"|[为為是在]|评[估定价]|测[定评]|发育|接近|估计|结果"
    r"|正常|(?:gp)?法|中华05|[\s:=,&()]"
    r"|(?<=\w)-(?=[a-z])| - ",
)
# "Bone age by 2 years" is a difference.
_LAST_IN_LINK = re.compile(rf"\b(?:by|on|and|for|per)\s*(?:{_ROUGHLY})?\s*$")
_TAIL = _only(
    rf"{_ATLAS}|{_SEX}|old|of age", rf"{_SEX}|左右|之[间間]|正常|标准|水平|儿童|的|[ &]|-(?=[a-z])"
)
_A_LABEL = r"(?:chronolog\w+ age|standard deviation|deviation|sd)[:=]? *\d"
_TAIL_END = re.compile(
    rf"$|[.;。]|\+/?-|±|\b(?:with|which|compared|versus|vs)\b|- within|{_A_LABEL}"
    r"|[,(\n]\s*+(?!or\b|and\b|to\b|on \d|\d++(?![.)] )|[或至到])"
    r"|(?:(?:and|while|at|for) )?(?:an? |the )?chronolog\w+ age (?:is|of)"
)
_DIFFERENCE = re.compile(
    r"\s*\(?(?:behind|ahead|delay|advance|older|younger|less|more|greater|below|above|under|over)"
)
_PART = r"carp|phalan|metacarp|radius|ulna"
_EARLIER = (
    r"\b(?:prior|previous\w*|earlier|last|ago|then|comparison|initial|outside)\b|\d/\d+/\d"
    r"|\d{4}-\d|\b(?:in|on|from|of) \d{4}|\d{4}年|既往|[上前]次|前片|[年月]前|去年|外院|原"
)
_HEADING = re.compile(
    r"(?:comparisons?|priors?|previous|history|indications?|exam\w*|procedure|technique|病史|对比)"
    r"[ a-z]*:\s*+[^\n.;。]*$"
)
_WHAT_ELSE = re.compile(
    rf"chronolog|\bca\b|\baged?\b|\bsd\b|deviation|±|\+/?-|delay|advanc|range|repeat|follow|mean"
    rf"|interval|nearest standard|increased|expected|{_EARLIER}"
    r"|年[龄齡]|[男女]|患[儿者]|落后|提前|复查"
)
_A_PERSON = re.compile(rf"[ -]old\b|[ ,.]*(?:{_SEX}|[mf]\b)")
_THIS_STUDY = re.compile(r"\b(?:now|today|current\w*|addendum|should|correct\w*)\b|本次|现|更正")
_SENTENCE = re.compile(r"[;。\n]|(?<!approx)\.\s")


def bone_age_in(report: str) -> float:
    """In months. A range gives its middle, which is where the paper centres its Gaussian."""
    if len(report) > _MOST_CHARACTERS:
        raise InputError(f"the report is over the limit of {_MOST_CHARACTERS:,} characters")
    text = plain(report)
    every = [each for each in phrases(text) if each.has_unit or each.between or _is_all(text, each)]
    stated = [each for each in every if _is_all(text, each) or _is_the_bone_age(text, each)]
    if not stated:
        raise InputError("the report states no bone age in words that can be read")
    ages = {_middle(each, infant=any(age.in_months for age in every)) for each in stated}
    if len(ages) > 1:
        raise InputError("the report states more than one bone age")
    for before, each in zip([None, *every], every, strict=False):
        if each not in stated and not _is_explained(text, before.end if before else 0, each):
            raise InputError("the report holds another age, which may be the bone age")
    return ages.pop()


def _is_all(text: str, age: Phrase) -> bool:
    lead = re.compile(rf"\s*(?:{_ROUGHLY}|aged)?\s*").fullmatch(text, 0, age.start)
    return bool(lead and re.compile(r"(?:[ -]old|左右|之[间間])?[\s.。]*").fullmatch(text, age.end))


def _is_the_bone_age(text: str, age: Phrase) -> bool:
    names = list(_NAME.finditer(text, max(0, age.start - _REACH), age.start))
    if not names:
        return False
    before = text[max(0, names[-1].start() - _REACH) : names[-1].start()]
    link, after = text[names[-1].end() : age.start], text[age.end : age.end + _REACH]
    return _leads_plainly(before) and _links(link, after) and _ends_plainly(after)


def _leads_plainly(before: str) -> bool:
    sentence = re.sub(r"\b(?:dob|date of birth|born):? ?[\d/-]+", ",", _SENTENCE.split(before)[-1])
    if _HEADING.search(before) or re.search(_EARLIER, sentence):
        return False
    lead = re.split(r"[,:]", sentence)[-1]
    # A template may run on from the chronological age with no mark between.
    starts = [0, *(each.end for each in phrases(lead) if each.has_unit and "age" in sentence)]
    about_else = re.search(f"{_PART}|deviations", sentence)
    return bool(_LEAD.fullmatch(lead, starts[-1])) and not about_else


def _links(link: str, after: str) -> bool:
    if not _LINK.fullmatch(link) or _LAST_IN_LINK.search(link):
        return False
    if _LIKENESS.search(link):
        return True
    # "Bone age: 9-year-old boy" is a heading, and then the patient; so is a name with no colon.
    patient = re.match(rf"(?:[ -]old)?[ ,.-]*(?:{_SEX}|[mf]\b)(?! standard)|-old", after)
    sex_alone = re.search(_SEX, link) and not re.search("standard|atlas|pyle", link)
    return not (patient or sex_alone or re.match(r" *\n", link))


def _ends_plainly(after: str) -> bool:
    rest = after[(tail.end() if (tail := _TAIL.match(after)) else 0) :]
    aside = re.match(r"\([^)]*", rest)
    if aside and re.search(f"{_PART}|{_EARLIER}", aside[0]):
        return False
    return bool(_TAIL_END.match(rest)) and not _DIFFERENCE.match(rest)


def _is_explained(text: str, start: int, age: Phrase) -> bool:
    """Whether the words round another age make it the child's, a spread, a delay or a prior's."""
    before = _SENTENCE.split(text[max(start, age.start - _REACH) : age.start].rstrip())[-1]
    before = _NAME.sub("", before)
    after = text[age.end : age.end + _REACH]
    if _THIS_STUDY.search(before) or _LIKENESS.search(before) or re.search(_PART, before):
        return "chronolog" in before
    marked = _A_PERSON.match(after) or _DIFFERENCE.match(after) or age.of_a_person
    return bool(_WHAT_ELSE.search(before) or marked or _HEADING.search(text[: age.start][-_REACH:]))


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
