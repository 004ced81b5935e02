"""The growth chart, drawn once for the PDF, the overlay and the console. Light to import."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from boneage.clinical.assessment import Assessment
from boneage.clinical.follow_up import Visit
from boneage.clinical.height_for_age import LAST_MONTHS, STANDING_MONTHS, heights_at
from boneage.clinical.norms import norm_for
from boneage.clinical.subject import CHILDREN, Sex
from boneage.clinical.units import CM_PER_INCH, length
from boneage.clinical.wording import HEIGHT_METHODS
from boneage.reports.shapes import Area, Chart, Dot, Label, Line, Point, diamond, rectangle, svg
from boneage.settings.heights import HeightReference, HeightUnits

_WIDTH, _HEIGHT = 300, 296
_LEFT, _TOP, _BOTTOM = 26, 16, 242
_CURVES_RIGHT, _ADULT_LEFT = 232, 250
_PERCENTILES = {"cdc": (3, 10, 25, 50, 75, 90, 97), "who": (3, 15, 50, 85, 97)}
_INFANT_MONTHS = 36
_ADULT_COLUMNS = {"bayley-pinneau": ("BP", 262), "roche-wainer-thissen": ("RWT", 287)}


@dataclass(frozen=True)
class _Axis:
    """From the values `low` and `high` to the places `start` and `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return self.start + share * (self.end - self.start)


@dataclass(frozen=True)
class _Curves:
    """The part of a reference that is shown: to adulthood, or an infant's first three years."""

    reference: HeightReference
    sex: Sex
    first_months: int
    last_months: int

    def cm(self, age_months: float, percentile: float) -> float:
        z_score = NormalDist().inv_cdf(percentile / 100)
        return heights_at(self.reference, self.sex, age_months).cm(z_score)

    def at_right_edge(self, adult_cm: float) -> float:
        """The height there that has this adult's percentile."""
        adults = heights_at(self.reference, self.sex, LAST_MONTHS[self.reference])
        return heights_at(self.reference, self.sex, self.last_months).cm(adults.z_score(adult_cm))


def growth_chart_svg(result: Assessment, others: Sequence[Visit] | None = None) -> str | None:
    """Markup that is safe to put in a page as it is."""
    chart = growth_chart(result, others)
    return svg(chart) if chart else None


def growth_chart(result: Assessment, others: Sequence[Visit] | None = None) -> Chart | None:
    """Height against age; or bone age against age, if no visit has a height.

    `others` are the child's other studies, and by default the priors that the report cites.
    """
    age, months = result.chronological_age_months, result.bone_age_months
    if result.sex is None or age is None or months is None:
        return None
    now = result.visit or Visit("", age, months, None, False, result.charted_cm)
    visits = [now, *(result.priors if others is None else others)]
    visits.sort(key=lambda each: each.chronological_age_months)
    if measured := [each for each in visits if each.height_cm]:
        return _height_chart(result, result.sex, now, measured)
    return _bone_age_chart(result.sex, now, visits)


def _height_chart(result: Assessment, sex: Sex, now: Visit, visits: list[Visit]) -> Chart:
    ages = _ages(visits)
    reference = result.height_reference or "cdc"
    last = _INFANT_MONTHS if max(ages) < _INFANT_MONTHS - 6 else LAST_MONTHS[reference]
    first = 12 * max(0, math.floor(min(ages) / 12) - 2)
    curves = _Curves(reference, sex, first, last)
    adults = [cm for each in result.predictions for cm in (each.cm, *(each.range_cm or ()))]
    adults += result.target_height_range_cm or ()
    heights = [curves.cm(first, 3), curves.cm(last, 97), *map(curves.at_right_edge, adults)]
    heights += [each.height_cm for each in visits if each.height_cm]
    ticks = _height_ticks(min(heights) - 2, max(heights) + 2, result.height_units)
    x = _Axis(first, last, _LEFT, _CURVES_RIGHT)
    y = _Axis(min(ticks), max(ticks), _BOTTOM, _TOP)
    chart = Chart(_title(curves, result.height_units), _WIDTH, _HEIGHT)
    _draw_curves(chart, curves, x, y, ticks)
    _draw_visits(chart, now, visits, x, y)
    if adults:
        _draw_adult(chart, result, curves, y)
    _draw_key(chart, result, curves)
    return chart


def _ages(visits: Sequence[Visit]) -> list[float]:
    return [age for each in visits for age in (each.chronological_age_months, each.bone_age_months)]


def _title(curves: _Curves, units: HeightUnits) -> str:
    name = curves.reference.upper()
    if curves.reference == "cdc" and curves.first_months < STANDING_MONTHS:
        name = "WHO, then CDC"
    measure = "Height in cm" if units == "cm" else "Height"
    return f"{measure}, with percentiles for {CHILDREN[curves.sex]} ({name})"


def _height_ticks(low_cm: float, high_cm: float, units: HeightUnits) -> dict[float, str]:
    span = high_cm - low_cm
    inches = 2 if span < 50 else 4 if span < 110 else 6
    step = (5 if span < 50 else 10) if units == "cm" else inches * CM_PER_INCH
    steps = range(math.floor(low_cm / step), math.ceil(high_cm / step) + 1)
    return {n * step: _short(n * step, units) for n in steps}


def _draw_grid(chart: Chart, x: _Axis, y: _Axis, ticks: dict[float, str]) -> None:
    """`x` is age, and `ticks` are those of `y`."""
    first, last = round(x.low), round(x.high)
    in_months = last <= _INFANT_MONTHS
    step = 3 if in_months else 12
    every = step * (1 + (last - first) // (13 * step))
    for months in range(first, last + 1, step):
        chart.add(Line([(x(months), _TOP), (x(months), _BOTTOM)], "grid", 0.4))
        if months % every == 0:
            chart.add(Label((x(months), _BOTTOM + 11), str(months if in_months else months // 12)))
    for value, text in ticks.items():
        chart.add(Line([(x.start, y(value)), (x.end, y(value))], "grid", 0.4))
        chart.add(Label((x.start - 3, y(value) + 3), text, anchor="end"))
    unit = "months" if in_months else "years"
    chart.add(Label(((x.start + x.end) / 2, _BOTTOM + 22), f"Age in {unit}"))
    chart.add(Label((0, 9), chart.title, "text", "start"))


def _draw_curves(
    chart: Chart, curves: _Curves, x: _Axis, y: _Axis, ticks: dict[float, str]
) -> None:
    ages = range(curves.first_months, curves.last_months + 1)
    ages_drawn = [age for age in ages if age <= _INFANT_MONTHS or age % 3 == 0]
    lines = {
        percentile: [(x(age), y(curves.cm(age, percentile))) for age in ages_drawn]
        for percentile in _PERCENTILES[curves.reference]
    }
    chart.add(Area([*lines[3], *reversed(lines[97])], "band"))
    _draw_grid(chart, x, y, ticks)
    is_crowded = lines[3][-1][1] - lines[97][-1][1] < 8.5 * (len(lines) - 1)
    for percentile, points in lines.items():
        chart.add(Line(points, "curve", 1.1 if percentile == 50 else 0.5))
        if percentile in (3, 50, 97) or not is_crowded:
            chart.add(Label((x.end + 2, points[-1][1] + 3), str(percentile), "curve", "start"))


def _draw_visits(chart: Chart, now: Visit, visits: list[Visit], x: _Axis, y: _Axis) -> None:
    points = [(x(each.chronological_age_months), y(each.height_cm or 0)) for each in visits]
    chart.add(Line(points, "text", 1))
    for visit, point in zip(visits, points, strict=True):
        _draw_visit(chart, point, x(visit.bone_age_months), 2.9 if visit is now else 2)


def _draw_visit(chart: Chart, point: Point, bone_age_x: float, radius: float) -> None:
    at_bone_age = (bone_age_x, point[1])
    chart.add(Line([point, at_bone_age], "bone-age", 1))
    chart.add(diamond(at_bone_age, 1.3 * radius, "bone-age"), Dot(point, "text", radius))


def _draw_adult(chart: Chart, result: Assessment, curves: _Curves, y: _Axis) -> None:
    def place(cm: float) -> float:
        return y(curves.at_right_edge(cm))

    lowest = y.end
    if result.target_height_cm and result.target_height_range_cm:
        lowest, top = map(place, result.target_height_range_cm)
        middle = place(result.target_height_cm)
        chart.add(rectangle(_ADULT_LEFT, top, _WIDTH, lowest, "target-band"))
        chart.add(Line([(_ADULT_LEFT, middle), (_WIDTH, middle)], "target", 1))
    for each in result.predictions:
        x = _ADULT_COLUMNS[each.method][1]
        ends = [place(cm) for cm in each.range_cm or ()]
        if ends:
            chart.add(Line([(x, end) for end in ends], "text", 0.8))
            chart.add(*(Line([(x - 2.5, end), (x + 2.5, end)], "text", 0.8) for end in ends))
        middle = place(each.cm)
        chart.add(rectangle(x - 2.7, middle - 2.7, x + 2.7, middle + 2.7, "text"))
        lowest = max(lowest, middle, *ends)
    for each in result.predictions:
        name, x = _ADULT_COLUMNS[each.method]
        chart.add(Label((x, lowest + 13), name))
        chart.add(Label((x, lowest + 23), _short(each.cm, result.height_units), "text"))
    chart.add(Label(((_ADULT_LEFT + _WIDTH) / 2, 9), "Adult", "text"))


def _short(cm: float, units: HeightUnits) -> str:
    feet, inches = divmod(round(cm / CM_PER_INCH), 12)
    return f"{cm:.0f}" if units == "cm" else f"{feet}'{inches}\""


def _draw_key(chart: Chart, result: Assessment, curves: _Curves) -> None:
    row = _BOTTOM + 37
    _draw_visit(chart, (4, row - 3), 18, 2.4)
    chart.add(Label((26, row), "Height at age, and at bone age", anchor="start"))
    if result.target_height_cm:
        chart.add(rectangle(196, row - 7, 212, row + 1, "target-band"))
        chart.add(Line([(196, row - 3), (212, row - 3)], "target", 1))
        target = length(result.target_height_cm, result.height_units)
        chart.add(Label((216, row), f"Target {target}", anchor="start"))
    notes = [
        f"{_ADULT_COLUMNS[each.method][0]}: {HEIGHT_METHODS[each.method]}."
        for each in result.predictions
    ]
    if curves.last_months == _INFANT_MONTHS and (notes or result.target_height_cm):
        notes.append("Adult heights are at their percentile.")
    chart.add(Label((0, row + 13), " ".join(notes), anchor="start"))


def _bone_age_chart(sex: Sex, now: Visit, visits: list[Visit]) -> Chart:
    ages = _ages(visits)
    margin = 1 if max(ages) < STANDING_MONTHS else 2
    first = 12 * max(0, math.floor(min(ages) / 12) - margin)
    last = 12 * (math.ceil(max(ages) / 12) + margin)
    x, y = _Axis(first, last, _LEFT, _WIDTH - 8), _Axis(first, last, _BOTTOM, _TOP)
    in_months = last <= _INFANT_MONTHS
    chart = Chart(f"Bone age in {'months' if in_months else 'years'}", _WIDTH, _HEIGHT - 13)
    norms = [norm for age in range(first, last + 1) if (norm := norm_for(sex, age))]
    low, high = ([(x(n.age_months), y(n.range_months[side])) for n in norms] for side in (0, 1))
    if norms:
        chart.add(Area([*low, *reversed(high)], "band"), Line(low, "curve"), Line(high, "curve"))
    steps = range(first, last + 1, 3 if in_months else 12 * (1 + (last - first) // 240))
    _draw_grid(chart, x, y, {age: str(age if in_months else age // 12) for age in steps})
    points = [(x(each.chronological_age_months), y(each.bone_age_months)) for each in visits]
    chart.add(Line(points, "bone-age", 1))
    for visit, point in zip(visits, points, strict=True):
        chart.add(diamond(point, 4.5 if visit is now else 3, "bone-age"))
    chart.add(Label((0, _BOTTOM + 37), "The band is the normal range.", anchor="start"))
    return chart
