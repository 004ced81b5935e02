"""Whether a bone age is normal for the child's age, and the limits that are printed beside that."""

from dataclasses import dataclass, replace
from typing import Literal

from boneage.clinical.age import Age
from boneage.clinical.norms import Norm, last_norm, norm_for
from boneage.clinical.subject import Sex

Conclusion = Literal["normal", "delayed", "advanced", "indeterminate"]
Interval = tuple[float, float]

_WIDE = "the model's interval is wider than the normal range at this age"
_WHOLE_YEARS = "it depends on the month of birth, and the age is known only in whole years"


@dataclass(frozen=True)
class Comparison:
    """Of a bone age with the norm. `doubt` says why a z-score gives no conclusion."""

    conclusion: Conclusion = "indeterminate"
    z_score: float | None = None
    normal_range_months: Interval | None = None
    delayed_below_months: float | None = None
    doubt: str | None = None


def compare(sex: Sex, age: Age, months: float, interval: Interval | None) -> Comparison:
    """An age in whole years gives a conclusion only if that holds at both ends of the year."""
    found = _at(sex, round(age.months, 1), months, interval)
    at_limits = {_at(sex, each, months, interval).conclusion for each in age.limits_months}
    if found.conclusion == "indeterminate" or at_limits == {found.conclusion}:
        return found
    return replace(found, conclusion="indeterminate", delayed_below_months=None, doubt=_WHOLE_YEARS)


def rounded_limits(limits: Interval, months: float, side: Conclusion, digits: int) -> Interval:
    """Each to the nearest step, or to the next if the rounded age would fall on its wrong side."""
    low, high = (round(limit, digits) for limit in limits)
    shown, step = round(months, digits), 10**-digits
    low = max(low, shown + step) if side == "delayed" else min(low, shown)
    high = min(high, shown - step) if side == "advanced" else max(high, shown)
    return round(low, digits), round(high, digits)


def side_of(z_score: float) -> Conclusion:
    return "delayed" if z_score < -2 else "advanced" if z_score > 2 else "normal"


def _at(sex: Sex, age_months: float, months: float, interval: Interval | None) -> Comparison:
    if norm := norm_for(sex, age_months):
        return _against(norm, months, interval)
    # The lower limit only rises with age, so what is delayed in the last row stays delayed.
    last = _against(last_norm(sex), months, interval)
    if age_months > last_norm(sex).age_months and last.conclusion == "delayed":
        assert last.normal_range_months
        return Comparison("delayed", delayed_below_months=last.normal_range_months[0])
    return Comparison()


def _against(norm: Norm, months: float, interval: Interval | None) -> Comparison:
    z_score = norm.z_score(months)
    side = side_of(z_score)
    low, high = rounded_limits(norm.range_months, months, side, 1)
    if interval:
        wider = round(interval[1] - interval[0], 1) > round(high - low, 1)
        if wider and interval[0] <= high and interval[1] >= low:
            return Comparison("indeterminate", z_score, (low, high), doubt=_WIDE)
    return Comparison(side, z_score, (low, high))
