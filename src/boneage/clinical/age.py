"""Chronological age, from two dates or as a header states it."""

import calendar
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

DAYS_PER_MONTH = 365.25 / 12
_EARLIEST_TIME_ZONE = timedelta(hours=14)


@dataclass(frozen=True)
class Age:
    """`months` is for arithmetic, and `calendar_months` is the age as people say it."""

    months: float
    calendar_months: int
    in_whole_years: bool = False

    @classmethod
    def between(cls, born: date, seen: date) -> Age:
        """For a child born on the 31st, a shorter month is complete on its last day."""
        anniversary = min(born.day, calendar.monthrange(seen.year, seen.month)[1])
        begun = 12 * (seen.year - born.year) + seen.month - born.month
        completed = begun if seen.day >= anniversary else begun - 1
        return cls((seen - born).days / DAYS_PER_MONTH, completed)

    @classmethod
    def of_months(cls, months: float) -> Age:
        return cls(months, int(months))

    @classmethod
    def of_years(cls, years: int) -> Age:
        """The middle of that year of life."""
        return cls(12 * years + 6, 12 * years, in_whole_years=True)

    @property
    def limits_months(self) -> tuple[float, float]:
        """The youngest and the oldest that the child may be, to a tenth of a month."""
        if self.in_whole_years:
            return self.calendar_months, self.calendar_months + 11.9
        return round(self.months, 1), round(self.months, 1)

    def contradicts(self, exact: Age) -> bool:
        if self.in_whole_years:
            return self.calendar_months // 12 != exact.calendar_months // 12
        # Equipment rounds months up as well as down.
        return abs(self.calendar_months - exact.calendar_months) > 1


def is_future(day: date) -> bool:
    """Whether it has begun nowhere on Earth, since the study may come from another time zone."""
    return day > (datetime.now(UTC) + _EARLIEST_TIME_ZONE).date()
