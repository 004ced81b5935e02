"""Draw the overlay: the hand on the left, and beside it all that a reader needs.

No name or number of the patient is drawn: a PACS can correct a header, but not pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

from boneage.clinical import wording
from boneage.clinical.assessment import Assessment

PANE = (880, 1200)
_SIZE = (1600, 1200)
_FOOTER = 150
_LEFT, _RIGHT = PANE[0] + 44, _SIZE[0] - 44
_PANEL, _RULE, _BAND = "#12181f", "#2c3743", "#2f5d48"
_BRIGHT, _DIM, _MARK, _CAUTION = "#f4f7fa", "#a3b1c0", "#4cc9f0", "#ffc857"
_VERDICTS = {
    "normal": ("Within the normal range", "#6fdc9c"),
    "delayed": ("Delayed", _CAUTION),
    "advanced": ("Advanced", _CAUTION),
    "indeterminate": ("Indeterminate", _DIM),
}
_BONE_ROWS = {
    "Distal phalanx": "distal_phalanx",
    "Middle phalanx": "middle_phalanx",
    "Proximal phalanx": "proximal_phalanx",
    "Metacarpal": "metacarpal",
}
_RAY_COLUMNS = {1: _RIGHT - 240, 3: _RIGHT - 120, 5: _RIGHT}


@dataclass(frozen=True)
class Figure:
    """Eight-bit greys, and lines to draw on them. With lines, the size must be that of `PANE`."""

    greys: NDArray[Any]
    lines: Sequence[NDArray[Any]] = ()


def draw_overlay(
    result: Assessment, figure: Figure | None, *, exposure: str = "", revised: bool = False
) -> Image.Image:
    """The picture grows downward if its warnings need the room."""
    canvas = Image.new("RGB", (_SIZE[0], _SIZE[1] + 150 * (1 + len(result.warnings))), _PANEL)
    panel = _Panel(canvas)
    if figure:
        picture = cv2.cvtColor(figure.greys, cv2.COLOR_GRAY2RGB)
        lines = [line.round().astype(np.int32) for line in figure.lines]
        cv2.polylines(picture, lines, False, ImageColor.getrgb(_MARK), 2, cv2.LINE_AA)
        canvas.paste(ImageOps.pad(Image.fromarray(picture), PANE))
    else:
        canvas.paste("black", (0, 0, *PANE))
        middle = (PANE[0] / 2, PANE[1] / 2)
        panel.draw.text(middle, "The image cannot be shown", _DIM, _font(36), "mm")
    if result.status == "assessed":
        _assessed(panel, result)
    else:
        _rejected(panel, result)
    for warning in result.warnings:
        panel.paragraph(wording.sentence(warning), 27, _CAUTION)
    panel.top = max(panel.top, _SIZE[1] - _FOOTER - 34 * bool(exposure))
    panel.rule()
    panel.line(wording.CONFIRM, 28, _BRIGHT)
    panel.line(f"boneage {result.method}, model {result.model_version}", 26, _DIM)
    if exposure:
        panel.line(f"From {exposure}", 26, _DIM)
    issued = f"Issued {datetime.now():%Y-%m-%d %H:%M}"
    panel.line(f"{issued}; replaces an earlier result" if revised else issued, 26, _DIM)
    return canvas.crop((0, 0, _SIZE[0], max(_SIZE[1], round(panel.top) + 16)))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


class _Panel:
    """A column of text that is filled from the top down."""

    def __init__(self, canvas: Image.Image) -> None:
        self.draw = ImageDraw.Draw(canvas)
        self.top = 36.0

    def line(
        self,
        text: str,
        size: int,
        colour: str,
        cells: dict[int, str] | None = None,
        ink: str = _BRIGHT,
    ) -> None:
        """`cells` are further texts, each ending at its own distance from the left."""
        self.draw.text((_LEFT, self.top), text, colour, _font(size))
        for right, cell in (cells or {}).items():
            self.draw.text((right, self.top), cell, ink, _font(size), "ra")
        self.top += 1.28 * size

    def paragraph(self, text: str, size: int, colour: str) -> None:
        line, *words = text.split()
        for word in words:
            if _font(size).getlength(f"{line} {word}") > _RIGHT - _LEFT:
                self.line(line, size, colour)
                line = word
            else:
                line += f" {word}"
        self.line(line, size, colour)

    def rule(self) -> None:
        self.draw.line((_LEFT, self.top + 12, _RIGHT, self.top + 12), _RULE, 2)
        self.top += 28

    def facts(self, result: Assessment) -> None:
        self.rule()
        for label, fact in wording.facts(result).items():
            self.line(label, 33, _DIM, {_RIGHT: fact})


def _assessed(panel: _Panel, result: Assessment) -> None:
    assert result.bone_age_months is not None
    assert result.interval_months is not None
    panel.line("Bone age (Greulich-Pyle)", 33, _DIM)
    panel.line(wording.years_months(result.bone_age_months), 96, _BRIGHT)
    panel.line("90% interval", 33, _DIM, {_RIGHT: wording.span(result.interval_months)})
    panel.facts(result)
    panel.top += 8
    verdict, colour = _VERDICTS[result.conclusion or "indeterminate"]
    panel.line(verdict, 48, colour)
    if result.norm:
        _scale(panel, result.bone_age_months, result.interval_months, result.norm.range_months)
    panel.rule()
    _regions(panel, result)
    panel.rule()


def _rejected(panel: _Panel, result: Assessment) -> None:
    panel.line("Bone age", 33, _DIM)
    panel.line("Not assessed", 84, _CAUTION)
    panel.paragraph(wording.sentence(result.reason or "no reason is known"), 38, _BRIGHT)
    panel.facts(result)
    panel.rule()


def _scale(
    panel: _Panel, months: float, interval: tuple[float, float], normal: tuple[float, float]
) -> None:
    """The bone age and its interval on an axis of years, over the normal band."""
    first, last = int(min(*interval, *normal) // 12), int(max(*interval, *normal) // 12) + 1
    middle = panel.top + 24

    def x(age: float) -> float:
        return _LEFT + 24 + (age / 12 - first) / (last - first) * (_RIGHT - _LEFT - 48)

    draw = panel.draw
    draw.line((x(12 * first), middle, x(12 * last), middle), _RULE, 6)
    draw.rounded_rectangle((x(normal[0]), middle - 16, x(normal[1]), middle + 16), 6, _BAND)
    draw.line((x(interval[0]), middle, x(interval[1]), middle), _BRIGHT, 4)
    draw.circle((x(months), middle), 11, _BRIGHT)
    for year in range(first, last + 1, 1 + (last - first) // 8):
        draw.text((x(12 * year), middle + 22), f"{year} y", _DIM, _font(25), "ma")
    panel.top += 78


def _regions(panel: _Panel, result: Assessment) -> None:
    years = {region.name: f"{region.bone_age_months / 12:.1f}" for region in result.regions}
    headings = dict(zip(_RAY_COLUMNS.values(), ("Thumb", "Middle", "Little"), strict=True))
    panel.line("By region, in years", 28, _MARK, headings, _DIM)
    for title, bone in _BONE_ROWS.items():
        cells = {right: years.get(f"{bone}_{ray}", "") for ray, right in _RAY_COLUMNS.items()}
        panel.line(title, 28, _DIM, cells)
    wrist = dict(zip(headings, ("radius", "ulna", "carpals"), strict=True))
    panel.top += 8
    panel.line("", 28, _MARK, {right: name.title() for right, name in wrist.items()}, _DIM)
    panel.line("Wrist", 28, _DIM, {right: years[name] for right, name in wrist.items()})
