"""A column of text on the overlay, filled from the top down."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from boneage.reports.fonts import font_file, runs
from boneage.reports.shapes import FONT_SIZE, Area, Chart, Dot, Ink, Label, Line

BACKGROUND, RULE, BAND = "#12181f", "#2c3743", "#2f5d48"
BRIGHT, DIM, MARK, CAUTION = "#f4f7fa", "#a3b1c0", "#4cc9f0", "#ffc857"
_INKS: dict[Ink, str] = {
    "text": BRIGHT,
    "faint": DIM,
    "grid": RULE,
    "band": "#172b26",
    "curve": "#57a882",
    "bone-age": CAUTION,
    "target": MARK,
    "target-band": "#1d4a61",
}
_ANCHORS = {"start": 0, "middle": 0.5, "end": 1}


@cache
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_file(name), size, layout_engine=ImageFont.Layout.BASIC)


class Panel:
    def __init__(self, canvas: Image.Image, left: int, right: int) -> None:
        self.canvas, self.draw = canvas, ImageDraw.Draw(canvas)
        self.left, self.right, self.top = left, right, 24.0

    def write(self, x: float, y: float, text: str, size: int, colour: str, at: float = 0) -> None:
        """`at` is where `x` lies in the text: 0 at its start, 1 at its end."""
        words = [_word(each, size) for each in text.split()]
        space = 0.26 * size
        x -= at * (sum(width for _, width in words) + space * (len(words) - 1))
        for picture, width in words:
            self.draw.bitmap((round(x) - _BLEED, round(y)), picture, colour)
            x += width + space

    def line(
        self,
        text: str,
        size: int,
        colour: str,
        cells: Mapping[int, str] | None = None,
        ink: str = BRIGHT,
    ) -> None:
        """`cells` are further texts, each ending at its own distance from the right."""
        self.write(self.left, self.top, text, size, colour)
        for distance, cell in (cells or {}).items():
            self.write(self.right - distance, self.top, cell, size, ink, at=1)
        self.top += 1.26 * size

    def paragraph(self, text: str, size: int, colour: str) -> None:
        line: list[str] = []
        room, used = self.right - self.left, 0.0
        longest = room // size
        for whole in text.split():
            fits = _word(whole, size)[1] <= room
            pieces = [whole[at : at + longest] for at in range(0, len(whole), longest)]
            for word in [whole] if fits else pieces:
                width = _word(word, size)[1]
                if line and used + width > room:
                    self.line(" ".join(line), size, colour)
                    line, used = [], 0
                line.append(word)
                used += width + 0.26 * size
        self.line(" ".join(line), size, colour)

    def rule(self) -> None:
        self.draw.line((self.left, self.top + 9, self.right, self.top + 9), RULE, 1)
        self.top += 18

    def facts(self, facts: Mapping[str, str], size: int = 22) -> None:
        for label, fact in facts.items():
            self.line(label, size, DIM, {0: fact})

    def chart(self, chart: Chart) -> None:
        scale = (self.right - self.left) / chart.width
        # Drawn large and then reduced, since Pillow does not smooth its edges.
        size = (2 * (self.right - self.left), 2 * round(scale * chart.height))
        large = Image.new("RGB", size, BACKGROUND)
        draw = ImageDraw.Draw(large)
        for shape in chart.shapes:
            _paint(draw, shape, 2 * scale)
        self.canvas.paste(large.reduce(2), (self.left, round(self.top)))
        font_size = round(FONT_SIZE * scale)
        for label in (each for each in chart.shapes if isinstance(each, Label)):
            x, y = self.left + scale * label.at[0], self.top + scale * label.at[1] - font_size
            self.write(x, y, label.text, font_size, _INKS[label.ink], _ANCHORS[label.anchor])
        self.top += scale * chart.height


def _paint(draw: ImageDraw.ImageDraw, shape: Line | Area | Dot | Label, scale: float) -> None:
    colour = _INKS[shape.ink]
    if isinstance(shape, Dot):
        draw.circle((scale * shape.at[0], scale * shape.at[1]), scale * shape.radius, colour)
    elif isinstance(shape, Area):
        draw.polygon([(scale * x, scale * y) for x, y in shape.points], colour)
    elif isinstance(shape, Line):
        points = [(scale * x, scale * y) for x, y in shape.points]
        draw.line(points, colour, math.ceil(scale * shape.width))


_BLEED = 4


@lru_cache(maxsize=2048)
def _word(text: str, size: int) -> tuple[Image.Image, float]:
    """Its picture and width. Most words recur, and setting them is most of an overlay's cost."""
    parts = [(part, _font(name, size)) for part, name in runs(text)]
    width = sum(font.getlength(part) for part, font in parts)
    picture = Image.new("L", (round(width) + 2 * _BLEED, round(1.3 * size)))
    left = float(_BLEED)
    for part, font in parts:
        ImageDraw.Draw(picture).text((left, size), part, 255, font, anchor="ls")
        left += font.getlength(part)
    return picture, width
