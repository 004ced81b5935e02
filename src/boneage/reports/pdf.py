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

from boneage.clinical import units, wording
from boneage.clinical.assessment import Assessment
from boneage.reports.content import Document, ReportContent
from boneage.reports.fonts import MAIN_FONT, pdf_font, runs
from boneage.reports.formats import Formats
from boneage.reports.growth_chart import growth_chart
from boneage.reports.overlay import PANE, draw_hand
from boneage.reports.shapes import FONT_SIZE, Area, Dot, Ink, Label, Line
from boneage.reports.source_text import printable

# As wide as A4 and as high as Letter, so that it prints on both.
_PAGE, _MARGIN = (595, 792), 40
_WIDTH = _PAGE[0] - 2 * _MARGIN
_GAP, _CHART_WIDTH, _TEXT_WIDTH, _ROW_HEIGHT = 14, 300, 201, 13.5
_INKS: dict[Ink, str] = {
    "text": "#12181f",
    "faint": "#55616e",
    "grid": "#d5dbe1",
    "band": "#eaf5ef",
    "curve": "#3d8a66",
    "bone-age": "#d46a00",
    "target": "#1f6fbf",
    "target-band": "#cfe3f7",
}
_INK, _GREY, _LINE = (colors.HexColor(_INKS[ink]) for ink in ("text", "faint", "grid"))
_CELLS: list[Any] = [
    ("LEFTPADDING", (0, 0), (-1, -1), 0),
    ("RIGHTPADDING", (0, 0), (-1, -1), 0),
    ("FONTNAME", (0, 0), (-1, -1), MAIN_FONT),
]
_ROWS: list[Any] = [
    *_CELLS,
    ("FONTSIZE", (0, 0), (-1, -1), 8.5),
    ("BOTTOMPADDING", (0, 0), (-1, -1), 0.5),
    ("TEXTCOLOR", (0, 0), (-1, -1), _INK),
    ("ALIGN", (1, 0), (-1, -1), "RIGHT"),
    ("LINEBELOW", (0, 0), (-1, -1), 0.4, _LINE),
]
_LONGEST_TEXT = 200
_MOST_VISITS = 6


def write(content: ReportContent, formats: Formats) -> Document:
    return Document(content.once(report_page))


def report_page(content: ReportContent) -> bytes:
    result, hand = content.assessment, content.once(draw_hand)
    parts = [
        _text("Bone age report", 14),
        *_patient(content.header, result, content.subject.birth_date),
        platypus.HRFlowable(width="100%", color=_LINE, spaceBefore=6, spaceAfter=8),
        *_headline(result),
        platypus.Spacer(0, 4),
        _findings(result, hand),
        platypus.Spacer(0, 8),
        _columns((_growth(result), _CHART_WIDTH), (_impression(result), _TEXT_WIDTH)),
        platypus.HRFlowable(width="100%", color=_LINE, spaceBefore=8, spaceAfter=6),
        _text(wording.standing(result), 10),
        _text(
            f"boneage {result.method}, model {result.model_version}. Issued "
            f"{content.issued:%Y-%m-%d %H:%M %z}. Not a certified medical device.",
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


def _text(words: str, size: float = 9.5, colour: colors.Color = _INK) -> Any:
    style = ParagraphStyle(
        "",
        fontName=_registered(MAIN_FONT),
        fontSize=size,
        leading=1.35 * size,
        textColor=colour,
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


def _headline(result: Assessment) -> list[Any]:
    if result.bone_age_months is None:
        return [_text("Not assessed", 20)]
    verdict = wording.VERDICTS[result.conclusion or "indeterminate"]
    age = wording.years_months(result.bone_age_months)
    return [_text("Bone age (Greulich-Pyle)", colour=_GREY), _text(f"{age}: {verdict.lower()}", 20)]


def _findings(result: Assessment, hand: Image | None) -> platypus.Table:
    """The hand is smaller where the heights need a column."""
    bone_age = wording.certainty(result) | wording.facts(result)
    if result.change and wording.rate(result.change):
        bone_age["Change per year"] = wording.rate(result.change)
    measured, adult = wording.measured_facts(result), wording.adult_facts(result)
    heights: list[Any] = [_facts(measured), platypus.Spacer(0, 4)] if measured else []
    if adult:
        heights += [_text("Adult height"), _facts(adult)]
    if heights and result.bone_age_months is not None:
        picture = [_picture(hand, 128)] if hand else []
        return _columns((picture, 128), ([_facts(bone_age)], 164), (heights, 195))
    picture = [_picture(hand, 200)] if hand else []
    return _columns((picture, 200), ([_facts(bone_age)], _TEXT_WIDTH))


def _picture(hand: Image, width: float) -> platypus.Image:
    content = BytesIO()
    hand.save(content, "JPEG", quality=88)
    height = width * PANE[1] / PANE[0]
    return platypus.Image(content, width, height, kind="proportional", hAlign="LEFT")


def _facts(facts: Mapping[str, str]) -> platypus.Table:
    """Our own words and numbers, which need no other font."""
    style: list[Any] = [*_ROWS, ("TEXTCOLOR", (0, 0), (0, -1), _GREY)]
    return platypus.Table([*facts.items()], ["50%", "50%"], _ROW_HEIGHT, style)


def _columns(*columns: tuple[list[Any], float]) -> platypus.Table:
    """Each has its parts and its width. A gap stands between them, and an empty one is left out."""
    shown = [(parts, width) for parts, width in columns if parts]
    cells = [cell for parts, _ in shown for cell in (parts, "")][:-1]
    widths = [each for _, width in shown for each in (width, _GAP)][:-1]
    widths[-1] += _WIDTH - sum(widths)
    style: list[Any] = [("VALIGN", (0, 0), (-1, -1), "TOP"), *_CELLS]
    return platypus.Table([cells], widths, style=style)


def _impression(result: Assessment) -> list[Any]:
    parts = [_text("Impression", 11)]
    for line in result.impression.splitlines():
        parts += [platypus.Spacer(0, 2), _text(line, 8.3)]
    return parts


def _growth(result: Assessment) -> list[Any]:
    chart = growth_chart(result)
    if chart is None:
        return []
    drawing = shapes.Drawing(chart.width, chart.height, initialFontName=MAIN_FONT)
    for shape in chart.shapes:
        drawing.add(_painted(shape, chart.height))
    return [drawing, platypus.Spacer(0, 6), _visits(result)] if result.priors else [drawing]


def _visits(result: Assessment) -> platypus.Table:
    rows = [["Study", "Age", "Bone age", "Height"]]
    visits = [*result.priors, result.visit] if result.visit else result.priors
    for each in visits[-_MOST_VISITS:]:
        is_now = each is visits[-1]
        age = (
            wording.facts(result)["Age"]
            if is_now
            else wording.years_months(int(each.chronological_age_months))
        )
        height = units.length(each.height_cm, result.height_units) if each.height_cm else ""
        rows.append([each.study_date, age, wording.years_months(each.bone_age_months), height])
    style: list[Any] = [*_ROWS, ("TEXTCOLOR", (0, 0), (-1, 0), _GREY)]
    return platypus.Table(rows, ["25%"] * 4, _ROW_HEIGHT, style)


def _painted(shape: Line | Area | Dot | Label, height: float) -> Any:
    """In a PDF, y runs upwards."""
    ink = colors.HexColor(_INKS[shape.ink])
    if isinstance(shape, Line | Area):
        points = [each for x, y in shape.points for each in (x, height - y)]
        if isinstance(shape, Area):
            return shapes.Polygon(points, fillColor=ink, strokeColor=None)
        return shapes.PolyLine(points, strokeColor=ink, strokeWidth=shape.width)
    x, y = shape.at[0], height - shape.at[1]
    if isinstance(shape, Dot):
        return shapes.Circle(x, y, shape.radius, fillColor=ink, strokeColor=None)
    font: dict[str, Any] = {"fontName": MAIN_FONT, "fontSize": FONT_SIZE}
    return shapes.String(x, y, shape.text, fillColor=ink, textAnchor=shape.anchor, **font)
