"""A column of text on the overlay, filled from the top down."""

from collections.abc import Mapping
from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

from boneage.reports.fonts import font_file, runs

BACKGROUND, RULE, BAND = "#12181f", "#2c3743", "#2f5d48"
BRIGHT, DIM, MARK, CAUTION = "#f4f7fa", "#a3b1c0", "#4cc9f0", "#ffc857"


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

    def facts(self, facts: Mapping[str, str]) -> None:
        for label, fact in facts.items():
            self.line(label, 22, DIM, {0: fact})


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
