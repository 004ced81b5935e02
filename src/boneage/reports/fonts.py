"""Noto Sans (SIL Open Font License), in the PDF and on the overlay."""

import unicodedata
from functools import cache
from itertools import groupby
from pathlib import Path

import rendercv_fonts  # type: ignore[import-untyped]
from reportlab.pdfbase.ttfonts import TTFont

from boneage.reports.source_text import UNKNOWN_LETTER

# Latin, Greek and Cyrillic. The others are large, and are opened only for a letter that it lacks.
MAIN_FONT = "NotoSans-Regular"
_FONTS = (MAIN_FONT, "NotoSansJP-Regular", "NotoSansSC-Regular", "NotoSansKR-Regular")


def font_file(name: str) -> Path:
    return Path(rendercv_fonts.path_of["Noto Sans"], f"{name}.ttf")


@cache
def pdf_font(name: str) -> TTFont:
    return TTFont(name, font_file(name))


def runs(word: str) -> list[tuple[str, str]]:
    """Each part with its font. A letter that no font has shows as unknown, never as another."""
    word = unicodedata.normalize("NFC", word)
    if font := _font_with(word):
        return [(word, font)]
    letters = [each if _font_with(each) else UNKNOWN_LETTER for each in word]
    return [("".join(part), font or MAIN_FONT) for font, part in groupby(letters, _font_with)]


def can_show(words: str) -> bool:
    return all(UNKNOWN_LETTER not in part for part, _ in runs(words))


def _font_with(letters: str) -> str | None:
    if letters.isascii() and letters.isprintable():
        return MAIN_FONT
    wanted = set(map(ord, letters))
    return next((name for name in _FONTS if wanted <= pdf_font(name).face.charToGlyph.keys()), None)
