"""Draw the overlay: the hand on the left, and beside it all that a reader needs.

No name or number of the patient is drawn: a PACS can correct a header, but not pixels.
"""

from collections.abc import Sequence
from io import BytesIO

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageOps

from boneage.clinical import wording
from boneage.clinical.anatomy import REPORTED_REGIONS, is_short_bone
from boneage.clinical.assessment import Assessment
from boneage.models.upright_image import upright_image
from boneage.reports.content import Document, ReportContent
from boneage.reports.fonts import can_show
from boneage.reports.formats import Formats
from boneage.reports.growth_chart import growth_chart
from boneage.reports.identity import exposure
from boneage.reports.panel import BACKGROUND, BAND, BRIGHT, CAUTION, DIM, MARK, RULE, Panel

PANE = (660, 900)
_WIDTH, _HEIGHT, _GROWTH_WIDTH, _MARGIN = 1200, 900, 580, 32
_FOOTER = 108
_GOOD, _WARM = "#6fdc9c", (255, 140, 0)
_VERDICT_COLOURS = {"normal": _GOOD, "delayed": CAUTION, "advanced": CAUTION, "indeterminate": DIM}
_BONES = ("distal_phalanx", "middle_phalanx", "proximal_phalanx", "metacarpal")
_RAY_COLUMNS = {1: 180, 3: 90, 5: 0}


def write(content: ReportContent, formats: Formats) -> Document:
    picture = BytesIO()
    content.once(draw_overlay).save(picture, "PNG", compress_level=1)
    return Document(picture.getvalue())


def draw_hand(content: ReportContent) -> Image.Image | None:
    if content.radiograph is None:
        return None
    hand = upright_image(content.radiograph, content.geometry, *PANE)
    colours = cv2.cvtColor(hand.greys, cv2.COLOR_GRAY2RGB)
    if hand.heat is not None:
        # Multiplied in, as through coloured glass, so that the bones keep their contrast.
        glass = 1 - 0.7 * hand.heat[..., None] * (1 - np.array(_WARM, np.float32) / 255)
        colours = (colours * glass).astype(np.uint8)
    lines = [line.round().astype(np.int32) for line in hand.lines]
    cv2.polylines(colours, lines, False, ImageColor.getrgb(MARK), 2, cv2.LINE_AA)
    return Image.fromarray(colours)


def draw_overlay(content: ReportContent) -> Image.Image:
    """A height or an earlier study adds a column, and many warnings make the picture taller."""
    result, picture = content.assessment, content.once(draw_hand)
    growth = result.status == "assessed" and bool(
        result.priors or wording.height_facts(result) or wording.height_notes(result)
    )
    width = _WIDTH + _GROWTH_WIDTH * growth
    spare = 200 + 300 * growth + 100 * len(result.warnings) + 3 * len(result.comment or "")
    canvas = Image.new("RGB", (width, _HEIGHT + spare), BACKGROUND)
    panel = Panel(canvas, PANE[0] + _MARGIN, _WIDTH - _MARGIN)
    if picture:
        canvas.paste(picture if picture.size == PANE else ImageOps.pad(picture, PANE))
    else:
        canvas.paste("black", (0, 0, *PANE))
        panel.write(PANE[0] / 2, PANE[1] / 2, "The image cannot be shown", 27, DIM, at=0.5)
    (_assessed if result.status == "assessed" else _rejected)(panel, result)
    if comment := wording.radiologists_comment(result):
        panel.paragraph(comment, 20, BRIGHT)
    for warning in result.warnings:
        panel.paragraph(wording.sentence(warning), 20, CAUTION)
    _footer(panel, content)
    side = Panel(canvas, _WIDTH + 8, width - _MARGIN)
    if growth:
        side.draw.line((_WIDTH - 12, 0, _WIDTH - 12, canvas.height), RULE, 2)
        _growth(side, result)
    return canvas.crop((0, 0, width, max(_HEIGHT, round(max(panel.top, side.top)) + 8)))


def _assessed(panel: Panel, result: Assessment) -> None:
    assert result.bone_age_months is not None
    panel.line("Bone age (Greulich-Pyle)", 24, DIM)
    panel.line(wording.years_months(result.bone_age_months), 64, BRIGHT)
    panel.facts(wording.certainty(result))
    panel.rule()
    panel.facts(wording.facts(result))
    panel.top += 6
    conclusion = result.conclusion or "indeterminate"
    panel.line(wording.VERDICTS[conclusion], 35, _VERDICT_COLOURS[conclusion])
    if normal := wording.normal_range(result):
        interval = result.interval_months or (result.bone_age_months,) * 2
        _scale(panel, result.bone_age_months, interval, normal)
    panel.rule()
    _regions(panel, result)
    if changes := wording.change_facts(result):
        panel.line("Bone age at follow-up", 20, MARK)
        panel.facts(changes, 20)
        if note := wording.other_model(result.change):
            panel.paragraph(note, 20, CAUTION)
        panel.rule()


def _rejected(panel: Panel, result: Assessment) -> None:
    panel.line("Bone age", 24, DIM)
    panel.line("Not assessed", 62, CAUTION)
    panel.paragraph(wording.sentence(result.reason or "no reason is known"), 28, BRIGHT)
    panel.rule()
    panel.facts(wording.facts(result))
    panel.rule()


def _footer(panel: Panel, content: ReportContent) -> None:
    result = content.assessment
    which = "" if content.header is None else exposure(content.header)
    panel.top = max(panel.top, _HEIGHT - _FOOTER - 24 * bool(which))
    panel.rule()
    standing = wording.standing(result)
    if not can_show(standing):
        standing = "Verified by a radiologist, whom the SR names."
    panel.paragraph(standing, 19, _GOOD if result.verified_by else BRIGHT)
    panel.paragraph(f"boneage {result.method}, model {result.model_version}", 19, DIM)
    if which:
        panel.line(f"From {which}", 19, DIM)
    issued = "Replaces an earlier result," if content.revised else "Issued"
    panel.line(f"{issued} {content.issued:%Y-%m-%d %H:%M %z}", 19, DIM)


def _scale(panel: Panel, months: float, interval: Sequence[float], normal: Sequence[float]) -> None:
    """The bone age and its interval on an axis of years, over the normal band."""
    first, last = int(min(*interval, *normal) // 12), int(max(*interval, *normal) // 12) + 1
    middle, length = panel.top + 17, panel.right - panel.left - 36

    def x(age: float) -> float:
        return panel.left + 18 + (age / 12 - first) / (last - first) * length

    draw = panel.draw
    draw.line((x(12 * first), middle, x(12 * last), middle), RULE, 4)
    draw.rounded_rectangle((x(normal[0]), middle - 12, x(normal[1]), middle + 12), 5, BAND)
    draw.line((x(interval[0]), middle, x(interval[1]), middle), BRIGHT, 3)
    draw.circle((x(months), middle), 8, BRIGHT)
    for year in range(first, last + 1, 1 + (last - first) // 8):
        panel.write(x(12 * year), middle + 15, f"{year} y", 19, DIM, at=0.5)
    panel.top += 54


def _regions(panel: Panel, result: Assessment) -> None:
    ages = {region.name: region.bone_age_months for region in result.regions}
    years = {name: f"{age / 12:z.1f}" for name, age in ages.items() if age is not None}
    if tuple(ages) == REPORTED_REGIONS and any(map(is_short_bone, years)):
        headings = dict(zip(_RAY_COLUMNS.values(), ("Thumb", "Middle", "Little"), strict=True))
        panel.line("By region, in years", 20, MARK, headings, DIM)
        for bone in _BONES:
            cells = {at: years.get(f"{bone}_{ray}", "") for ray, at in _RAY_COLUMNS.items()}
            panel.line(wording.region_title(bone), 20, DIM, cells)
        wrist = dict(zip(headings, ("radius", "ulna", "carpals"), strict=True))
        panel.top += 6
        panel.line("", 20, MARK, {at: name.title() for at, name in wrist.items()}, DIM)
        panel.line("Wrist", 20, DIM, {at: years.get(name, "-") for at, name in wrist.items()})
        panel.rule()
    elif years.keys() - {"carpals"}:
        panel.line("By region, in years", 20, MARK)
        for name, age in years.items():
            panel.line(wording.region_title(name), 20, DIM, {0: age})
        panel.rule()


def _growth(panel: Panel, result: Assessment) -> None:
    if chart := growth_chart(result):
        panel.chart(chart)
        panel.rule()
    panel.facts(wording.measured_facts(result), 20)
    if adult := wording.adult_facts(result):
        panel.top += 6
        panel.line("Adult height", 20, MARK)
        panel.facts(adult, 20)
    panel.top += 6
    for note in wording.height_notes(result):
        panel.paragraph(note, 19, CAUTION)
