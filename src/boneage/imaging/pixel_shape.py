"""The shape of a pixel, which a header can state in several ways (PS3.3 10.7 and C.7.6.3.1.7)."""

import math
from collections.abc import Iterator

from pydicom import Dataset
from pydicom.sequence import Sequence

from boneage.errors import NotAssessableError
from boneage.imaging.header import text, value

# Each gives the vertical size first.
_ATTRIBUTES = (
    "PixelSpacing",
    "ImagerPixelSpacing",
    "NominalScannedPixelSpacing",
    "PixelAspectRatio",
)
_FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MOST_DISAGREEMENT = 0.03
MOST_OBLONG = 4


def pixel_aspect(header: Dataset) -> float:
    """A pixel's height over its width. A wrong one can cost a year, so none is guessed."""
    stated = [(keyword, aspect) for keyword, aspect in _statements(header) if aspect]
    if not stated:
        return _detector_aspect(header)
    first, aspect = stated[0]
    for other, other_aspect in stated:
        if not math.isclose(aspect, other_aspect, rel_tol=_MOST_DISAGREEMENT):
            raise NotAssessableError(f"{first} and {other} give the pixels different shapes")
    if not is_plausible(aspect):
        raise NotAssessableError(f"{first} makes the pixels more oblong than {MOST_OBLONG} to 1")
    return aspect


def is_plausible(aspect: float) -> bool:
    return 1 / MOST_OBLONG <= aspect <= MOST_OBLONG


def _statements(header: Dataset) -> Iterator[tuple[str, float | None]]:
    for keyword in _ATTRIBUTES:
        yield keyword, _ratio(header, keyword)
    for keyword in _FUNCTIONAL_GROUPS:
        measures = _first_item(_first_item(header, keyword), "PixelMeasuresSequence")
        yield "PixelMeasuresSequence", _ratio(measures, "PixelSpacing")


def _detector_aspect(header: Dataset) -> float:
    """The detector's elements are the pixels, unless several were binned into one."""
    element = _ratio(header, "DetectorElementSpacing") or 1.0
    aspect = element * (_ratio(header, "DetectorBinning") or 1.0)
    return aspect if is_plausible(aspect) else 1.0


def _ratio(header: Dataset, keyword: str) -> float | None:
    """Software that does not know the size writes 1 by 1, or 0."""
    try:
        height, width = map(float, text(header, keyword).replace(",", ".").split("\\"))
    except ValueError:
        return None
    known = 0 < height < math.inf and 0 < width < math.inf and (height, width) != (1, 1)
    return height / width if known else None


def _first_item(header: Dataset, keyword: str) -> Dataset:
    items = value(header, keyword)
    return items[0] if isinstance(items, Sequence) else Dataset()
