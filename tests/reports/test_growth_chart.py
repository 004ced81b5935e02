"""The growth chart, and the growth figures in each format."""

import subprocess
import sys
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.clinical import estimated
from support.images import hand, reread
from support.reports import assert_valid, content_about, dataset_of, items, number, text_of

from boneage.clinical.assessment import Region
from boneage.clinical.follow_up import Visit
from boneage.clinical.height_for_age import heights_at
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.reports.figures import further_figures
from boneage.reports.growth_chart import growth_chart, growth_chart_svg
from boneage.reports.overlay import draw_overlay
from boneage.reports.shapes import Area, Dot, Label, Line

BOY = Subject("M", None, date(2026, 6, 1), 153, None, 41, 165, 178, typed_age_months=180)
PRIORS = [
    Visit(f"{2026 - n}-06-01", 180 - 12 * n, 150 - 12 * n, "v1", False, 153 - 5 * n)
    for n in range(9, 0, -1)
]


def reader(chart, anchor, axis):
    """From a place to a value, by the axis's own labels, as a person reads a chart."""
    labels = [each for each in chart.shapes if isinstance(each, Label) and each.ink == "faint"]
    ticks = [each for each in labels if each.text.isdigit() and each.anchor == anchor]
    places = [each.at[axis] - 3 * axis for each in ticks]
    return np.poly1d(np.polyfit(places, [int(each.text) for each in ticks], 1))


def lines(chart, ink):
    return [each.points for each in chart.shapes if isinstance(each, Line) and each.ink == ink]


def test_each_visit_runs_from_its_age_to_its_bone_age_and_the_adult_is_at_the_right():
    result = estimated(BOY, 150, priors=PRIORS[-2:])
    chart = growth_chart(result)
    years, cm = reader(chart, "middle", 0), reader(chart, "end", 1)
    *visits, _key = lines(chart, "bone-age")
    read = [(years(age[0]), years(bone[0]), cm(age[1])) for age, bone in visits]
    assert np.allclose(read, [(13, 10.5, 143), (14, 11.5, 148), (15, 12.5, 153)])
    (x, y), _ = lines(chart, "target")[0]
    assert (years(x) > 20, cm(y)) == (True, pytest.approx(178))
    squares = [each for each in chart.shapes if isinstance(each, Area) and each.ink == "text"]
    marked = [cm(np.mean(each.points, axis=0)[1]) for each in squares]
    assert marked == pytest.approx([each.cm for each in result.adult_heights])
    assert cm(lines(chart, "curve")[3][-1][1]) == pytest.approx(176.8, abs=0.1)


def test_without_any_height_it_is_bone_age_against_age():
    priors = [replace(PRIORS[-1], height_cm=None)]
    chart = growth_chart(estimated(replace(BOY, height_cm=None), 150, priors=priors))
    age, bone_age = reader(chart, "middle", 0), reader(chart, "end", 1)
    (visits,) = lines(chart, "bone-age")
    assert np.allclose([(age(x), bone_age(y)) for x, y in visits], [(14, 11.5), (15, 12.5)])
    assert growth_chart_svg(estimated(Subject("M"), 150)) is None


def test_earlier_heights_alone_are_drawn_on_the_sites_chart():
    result = estimated(replace(BOY, height_cm=None), 150, priors=PRIORS, style=ReportStyle("who"))
    assert growth_chart(result).title.endswith("(WHO)")


@settings(max_examples=40)
@given(
    st.floats(0, 300),
    st.floats(0, 228),
    st.floats(-5.9, 5.9),
    st.floats(120, 230),
    st.builds(ReportStyle, st.sampled_from(["cdc", "who"]), st.sampled_from(["cm", "feet-inches"])),
)
def test_any_child_fits_on_the_chart(age, months, z_score, parent, style):
    height = heights_at("cdc", "M", age).cm(z_score)
    child = Subject("M", None, None, height, None, 16 * (height / 100) ** 2, parent, parent, age)
    chart = growth_chart(estimated(child, months, style=style))
    for shape in chart.shapes:
        for x, y in [shape.at] if isinstance(shape, Dot | Label) else shape.points:
            assert 0 <= x <= chart.width
            assert 0 <= y <= chart.height


def test_the_svg_has_no_style_or_script_and_is_light_to_import():
    svg = ElementTree.fromstring(growth_chart_svg(estimated(BOY, 150, priors=PRIORS)))
    tags = {each.tag.split("}")[1] for each in svg.iter()}
    assert tags == {"svg", "title", "polygon", "polyline", "circle", "text"}
    assert not any("style" in each.attrib for each in svg.iter())
    code = "import sys, boneage.reports.growth_chart; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"reportlab", "PIL", "cv2", "jinja2"}.intersection(loaded)


def test_every_figure_is_in_every_format_and_the_pdf_is_one_page(tmp_path):
    carpals = (Region("carpals", (0, 0, 4, 4), 140),)
    result = estimated(BOY, 150, priors=PRIORS, regions=carpals)
    source = reread(hand(np.arange(64, dtype=np.uint8).reshape(8, 8)))
    content = replace(content_about(source), assessment=result)
    sr, page = dataset_of(content, "sr"), text_of(dataset_of(content, "pdf"))
    listed = {each.name.value: each.number for each in further_figures(result)}
    assert len(listed) == len(further_figures(result))
    expected = {
        "AGEGAP": -30,
        "CARPALAGE": 140,
        "ADULTHEIGHT": result.adult_heights[0].cm,
        "ADULTHEIGHTRWT": result.adult_heights[1].cm,
        "TARGETHEIGHT": 178,
        "TARGETHEIGHTLO": 169.5,
        "TARGETHEIGHTHI": 186.5,
        "MOTHERHEIGHT": 165,
        "FATHERHEIGHT": 178,
        "8302-2": 153,
        "29463-7": 41,
        "HEIGHTPERCENTILE": result.height_percentile,
        "HEIGHTVELOCITY": 5,
        "PRIORAGE": 138,
        "MATURATIONRATE": 1,
        "GPSTANDARD": 150,
    }
    assert {code: number(sr, code) for code in expected} == expected
    assert expected.items() < listed.items()
    assert [each.ConceptCodeSequence[0].CodeValue for each in items(sr, "AGAINSTTARGET")] == [
        "WITHIN"
    ] * 2
    assert_valid(sr, tmp_path)
    for words in ("Carpal age 11 y 8 m", "Target 178 cm", "2025-06-01 14 y 0 m 11 y 6 m 148 cm"):
        assert words in page
    assert draw_overlay(content).width == 1780
