"""A site's own impression."""

import pickle
import re
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError
from support.clinical import estimated

from boneage.clinical.assessment import Findings, Review
from boneage.clinical.interpretation import assessment_of
from boneage.clinical.style import ReportStyle
from boneage.clinical.subject import Subject
from boneage.errors import explain
from boneage.settings.report import ReportSettings
from boneage.settings.template import NAMES

BOY = Subject("M", height_cm=153, typed_age_months=180)
MANUAL = (Path(__file__).parents[2] / "docs" / "report.md").read_text(encoding="utf-8")


@pytest.fixture
def style_of(tmp_path):
    def style_of(text, encoding="utf-8"):
        path = tmp_path / "impression.txt"
        path.write_text(text, encoding=encoding)
        settings = ReportSettings(impression_template=path)
        path.unlink()
        return ReportStyle.of(pickle.loads(pickle.dumps(settings)))

    return style_of


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_example_words_a_report(style_of, encoding):
    example = re.search(r"```jinja\n(.*?)```", MANUAL, re.DOTALL)[1]
    style = style_of(example.replace("\n", "\r\n"), encoding)
    assert estimated(BOY, 150, style=style).impression == (
        "Skelettalter verzögert.\n"
        "Knochenalter nach Greulich und Pyle: 12 J. 6 M.\n"
        "Lebensalter: 15 J. 0 M.\n"
        "Endgröße (bayley-pinneau): 178 cm"
    )


def test_every_name_has_a_value_and_is_in_the_manual(style_of):
    style = style_of("".join(f"{name}={{{{ {name} }}}}\n" for name in NAMES))
    lines = estimated(BOY, 150, style=style).impression.splitlines()
    assert {"bone_age_months=150.0", "side=?"} < set(lines)
    assert len(lines) == len(NAMES)
    section = MANUAL.split("### A site's own wording")[1]
    assert [name for name in NAMES if f"`{name}`" not in section] == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("a\n{% if sex %}", "a fault in line 2"),
        ("{{ sex|nonesuch }}", "nonesuch"),
        ("{% if sex == 'X' %}{{ bone_age }}{% endif %}a", "unknown name bone_age"),
        ("{{ range(9) }}", "unknown name range"),
        ("{{ nearest_standard.year }}", "a part that a value lacks"),
        ("{{ z_score|round }}", "for a report with no z-score"),
        ("{{ reason }} {{ bone_age_months|years }}", "for a rejected image"),
        ("{{ sex.__class__ }}", "sandbox"),
        ("{{ warnings.clear() }}", "sandbox"),
        ("{{ sex * 9 }}", "sandbox"),
        ("{{ 9 ** 9 }}", "sandbox"),
        ("{% include 'other.txt' %}", "another file"),
        ("{{ sex|center(20000) }}", "over 10,000 characters"),
        ("{{" + "(" * 900 + "}}", "nested too deeply"),
        pytest.param("a" * 20_001, "20,000 bytes", id="long"),
        (" \n", "writes nothing"),
    ],
    ids=lambda text: text[:24],
)
def test_a_faulty_template_is_refused_at_start(style_of, text, fault):
    with pytest.raises(ValidationError) as refusal:
        style_of(text)
    assert re.search(f"impression_template: .*{fault}", explain(refusal.value))


def test_a_file_that_is_missing_or_in_another_encoding_is_named(style_of, tmp_path):
    with pytest.raises(ValidationError, match="not UTF-8"):
        style_of("Größe", "latin-1")
    with pytest.raises(ValidationError, match="cannot be read"):
        ReportSettings(impression_template=tmp_path / "absent")


def test_a_template_cannot_lose_a_comment_a_warning_or_a_reason(style_of):
    style, findings = (
        style_of("{{ bone_age_months }} Monate"),
        Findings("m", "v", warnings=("odd",)),
    )
    review = Review("A", "", 150, "M", 1.53, "{{ 7 * 7 }}")
    lines = assessment_of(findings, BOY, review, (), style).impression.splitlines()
    assert lines[:2] == ["150.0 Monate", "Radiologist's comment: {{ 7 * 7 }}."]
    assert ("in metres" in lines[2], lines[3]) == (True, "Odd.")
    refused = assessment_of(findings, BOY, replace(review, months=None, comment="cast"), (), style)
    assert refused.impression == "Bone age was not assessed. Cast."


def test_a_template_that_fails_on_one_child_gives_way_to_our_wording(style_of):
    result = estimated(BOY, 150, style=style_of("{{ 1 / (bone_age_months - 150) }}"))
    assert result.impression.startswith("Bone age is delayed")
    assert "template is not used" in result.warnings[0]
