"""Dates as people type them. Which number is the day is never guessed."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime

from boneage.clinical.age import is_future
from boneage.errors import InputError
from boneage.tables.headings import plain

ORDERS = ("dmy", "mdy", "ymd")
_TIME = re.compile(r"[ T,]+\d{1,2}:\d\d.*")
_SEPARATORS = re.compile(r"(?<=\d)(st|nd|rd|th)\b|[-/.,\s年月日]")
_FORMATS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_LONGEST = 50


def order_in(heading: str) -> str | None:
    """As in "Born (dd/mm/yyyy)"."""
    letters = re.sub(r"(.)\1+", r"\1", plain(heading))
    return next((order for order in ORDERS if letters.endswith(order)), None)


def possible_orders(texts: Iterable[str]) -> Sequence[str]:
    """Those in which every one of these is a day. If there is none, the table mixes them."""
    orders = set(ORDERS)
    for text in texts:
        orders &= _readings(_words(text)).keys() or orders
    return sorted(orders) or ORDERS


def parse_day(text: str, orders: Sequence[str]) -> date:
    words = _words(text)
    if re.fullmatch(r"\d{8}", words):
        words = f"{words[:4]} {words[4:6]} {words[6:]}"
    if day := _by_formats(words, _PLAIN_FORMATS):
        return day
    days = {day for order, day in _readings(words).items() if order in orders}
    if len(days) > 1:
        either = " or ".join(map(str, sorted(days)))
        raise InputError(f"{text!r} could be {either}; give --dates dmy or --dates mdy")
    if not days:
        raise InputError(f"{text!r} is no date; use a date cell, or write YYYY-MM-DD")
    return days.pop()


def _words(text: str) -> str:
    return " ".join(_SEPARATORS.sub(" ", _TIME.sub("", text[:_LONGEST])).split())


def _readings(words: str) -> dict[str, date]:
    if not re.fullmatch(r"\d\d? \d\d? \d+", words):
        return {}
    days = {order: _by_formats(words, formats) for order, formats in _FORMATS.items()}
    return {order: day for order, day in days.items() if day and not is_future(day)}


def _by_formats(words: str, formats: Sequence[str]) -> date | None:
    for each in formats:
        with suppress(ValueError):
            return datetime.strptime(words, each).date()
    return None
