"""The result on one printable page."""

from collections.abc import Mapping
from datetime import date
from functools import cache
from io import BytesIO
from typing import Any
from xml.sax.saxutils import escape

from PIL.Image import Image
from pydicom import Dataset
from reportlab import platypus
from reportlab.graphics import shapes
from reportlab.lib import colors
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfgen.canvas import Canvas

from boneage.clinical import wording
from boneage.clinical.assessment import Assessment
from boneage.clinical.follow_up import Chart, Point, growth_chart
from boneage.reports.content import Document, ReportContent
from boneage.reports.fonts import MAIN_FONT, pdf_font, runs
from boneage.reports.formats import Formats
from boneage.reports.overlay import draw_hand
from boneage.reports.source_text import printable

# As wide as A4 and as high as Letter, so that it prints on both.
_PAGE, _MARGIN = (595, 792), 40
_WIDTH = _PAGE[0] - 2 * _MARGIN
_INK, _GREY, _LINE, _BAND = map(colors.HexColor, ("#12181f", "#55616e", "#d5dbe1", "#cfe9db"))
_CELLS: list[Any] = [
    ("LEFTPADDING", (0, 0), (-1, -1), 0),
    ("RIGHTPADDING", (0, 0), (-1, -1), 0),
    ("FONTNAME", (0, 0), (-1, -1), MAIN_FONT),
]
_LONGEST_TEXT = 200


def write(content: ReportContent, formats: Formats) -> Document:
    return Document(content.once(report_page))


def report_page(content: ReportContent) -> bytes:
    result, hand = content.assessment, content.once(draw_hand)
    left = [_picture(hand)] if hand else []
    parts = [
        _text("Bone age report", 18),
        *_patient(content.header, result, content.subject.birth_date),
        platypus.HRFlowable(width="100%", color=_LINE, spaceBefore=6, spaceAfter=8),
        _side_by_side(left, _findings(result)),
        platypus.Spacer(0, 10),
        _side_by_side(_follow_up(result), [_text("Impression", 12), _text(result.impression)]),
        platypus.HRFlowable(width="100%", color=_LINE, spaceBefore=8, spaceAfter=6),
        _text(wording.standing(result), 10),
        _text(
            f"boneage {result.method}, model {result.model_version}. Issued "
            f"{content.issued:%Y-%m-%d %H:%M}. Not a certified medical device.",
            8,
            _GREY,
        ),
    ]
    page = BytesIO()
    frame = platypus.Frame(0, 0, *_PAGE, _MARGIN, _MARGIN, _MARGIN, _MARGIN)
    font: Any = _registered(MAIN_FONT)  # The stubs take this name for a number.
    document = Canvas(page, _PAGE, initialFontName=font)
    document.setTitle("Bone age report")
    frame.add(platypus.KeepInFrame(0, 0, parts, mode="shrink"), document)
    document.save()
    return page.getvalue()


def _text(words: str, size: float = 9.5, colour: colors.Color = _INK, align: Any = 0) -> Any:
    style = ParagraphStyle(
        "",
        fontName=_registered(MAIN_FONT),
        fontSize=size,
        leading=1.35 * size,
        textColor=colour,
        alignment=align,
    )
    return platypus.Paragraph(" ".join(map(_in_its_fonts, words.split())), style)


def _in_its_fonts(word: str) -> str:
    return "".join(
        f'<font name="{_registered(font)}">{escape(part)}</font>' for part, font in runs(word)
    )


@cache
def _registered(font: str) -> str:
    registerFont(pdf_font(font))
    return font


def _patient(source: Dataset | None, result: Assessment, born: date | None) -> list[Any]:
    header = Dataset() if source is None else source
    facts = {
        "Patient ID": printable(header, "PatientID"),
        "Born": born,
        "Study": result.study_date,
        "Accession": printable(header, "AccessionNumber"),
    }
    known = "; ".join(f"{k} {str(v)[:_LONGEST_TEXT]}" for k, v in facts.items() if v)
    name = wording.person(printable(header, "PatientName")[:_LONGEST_TEXT])
    return [_text(name, 12), _text(known, colour=_GREY)]


def _picture(hand: Image) -> platypus.Image:
    content = BytesIO()
    hand.save(content, "JPEG", quality=88)
    return platypus.Image(content, 0.46 * _WIDTH, 330, kind="proportional", hAlign="LEFT")


def _findings(result: Assessment) -> list[Any]:
    if result.bone_age_months is None:
        return [_text("Not assessed", 24), _table(wording.facts(result))]
    return [
        _text("Bone age (Greulich-Pyle)", colour=_GREY),
        _text(wording.years_months(result.bone_age_months), 26),
        _text(wording.VERDICTS[result.conclusion or "indeterminate"], 13),
        platypus.Spacer(0, 6),
        _table(
            wording.certainty(result)
            | wording.facts(result)
            | wording.height_facts(result)
            | {
                f"Bone age, {when.lower()}": each
                for when, each in wording.change_facts(result).items()
            }
        ),
    ]


def _table(facts: Mapping[str, str]) -> platypus.Table:
    rows = [[_text(label, colour=_GREY), _text(fact, align=2)] for label, fact in facts.items()]
    return platypus.Table(rows, style=[("LINEBELOW", (0, 0), (-1, -1), 0.4, _LINE), *_CELLS])


def _side_by_side(left: list[Any], right: list[Any]) -> platypus.Table:
    cells = [left, right] if left else [right]
    widths = [f"{100 // len(cells)}%"] * len(cells)
    return platypus.Table([cells], widths, style=[("VALIGN", (0, 0), (-1, -1), "TOP"), *_CELLS])


def _follow_up(result: Assessment) -> list[Any]:
    if not (result.sex and result.visit):
        return []
    return [
        _text("Bone age against age, in years", 12),
        _drawing(growth_chart(result.sex, result.visit, result.priors)),
        _text("The band is the normal range.", 8, _GREY),
    ]


def _drawing(chart: Chart) -> shapes.Drawing:
    def at(*points: Point) -> list[float]:
        return [18 + 205 * each for point in points for each in point]

    def label(x: float, y: float, year: int) -> shapes.String:
        return shapes.String(x, y, str(year), fontName=MAIN_FONT, fontSize=8, textAnchor="middle")

    drawing = shapes.Drawing(232, 232, initialFontName=MAIN_FONT)
    if chart.band:
        drawing.add(shapes.Polygon(at(*chart.band), fillColor=_BAND, strokeColor=None))
    for place, year in chart.ticks:
        for ends in (at((place, 0), (place, 1)), at((0, place), (1, place))):
            drawing.add(shapes.PolyLine(ends, strokeColor=_LINE, strokeWidth=0.5))
        drawing.add(label(at((place, 0))[0], 7, year))
        drawing.add(label(8, at((0, place))[1] - 3, year))
    drawing.add(shapes.PolyLine(at(*chart.visits), strokeColor=_INK))
    for number, visit in enumerate(chart.visits):
        x, y = at(visit)
        fill = _INK if number == chart.current else colors.white
        drawing.add(shapes.Circle(x, y, 3.5, fillColor=fill, strokeColor=_INK))
    return drawing
