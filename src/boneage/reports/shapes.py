"""A chart as plain shapes, which the PDF, the overlay and SVG each paint in their own colours.

Lengths are in points, from the top left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Literal

Point = tuple[float, float]
Ink = Literal["text", "faint", "grid", "band", "curve", "bone-age", "target", "target-band"]
FONT_SIZE = 8.5


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    ink: Ink
    width: float = 0.6


@dataclass(frozen=True)
class Area:
    points: Sequence[Point]
    ink: Ink


@dataclass(frozen=True)
class Dot:
    at: Point
    ink: Ink
    radius: float


@dataclass(frozen=True)
class Label:
    """`at` is on the baseline."""

    at: Point
    text: str
    ink: Ink = "faint"
    anchor: Literal["start", "middle", "end"] = "middle"


@dataclass(frozen=True)
class Chart:
    title: str
    width: int
    height: int
    shapes: list[Line | Area | Dot | Label] = field(default_factory=list)

    def add(self, *shapes: Line | Area | Dot | Label) -> None:
        self.shapes.extend(shapes)


def rectangle(left: float, top: float, right: float, bottom: float, ink: Ink) -> Area:
    return Area([(left, top), (right, top), (right, bottom), (left, bottom)], ink)


def diamond(at: Point, radius: float, ink: Ink) -> Area:
    x, y = at
    return Area([(x - radius, y), (x, y - radius), (x + radius, y), (x, y + radius)], ink)


# Legible on a light page and on a dark one.
_SVG_INKS: dict[Ink, str] = {
    "text": "currentColor",
    "faint": "#7f8c9a",
    "grid": "#7f8c9a40",
    "band": "#3fa87426",
    "curve": "#3fa874",
    "bone-age": "#e07b00",
    "target": "#3d8fe0",
    "target-band": "#3d8fe045",
}


def svg(chart: Chart) -> str:
    """With no style or script. Each shape has its ink as a class, `chart-grid` for example."""
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="growth-chart" role="img" '
        f'viewBox="0 0 {chart.width} {chart.height}" font-size="{FONT_SIZE}">'
        f"<title>{escape(chart.title)}</title>{''.join(map(_element, chart.shapes))}</svg>"
    )


def _element(shape: Line | Area | Dot | Label) -> str:
    colour, kind = _SVG_INKS[shape.ink], f'class="chart-{shape.ink}"'
    if isinstance(shape, Line | Area):
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in shape.points)
        if isinstance(shape, Area):
            return f'<polygon {kind} points="{points}" fill="{colour}"/>'
        stroke = f'fill="none" stroke="{colour}" stroke-width="{shape.width}"'
        return f'<polyline {kind} points="{points}" {stroke}/>'
    x, y = (f"{each:.1f}" for each in shape.at)
    if isinstance(shape, Dot):
        return f'<circle {kind} cx="{x}" cy="{y}" r="{shape.radius}" fill="{colour}"/>'
    place = f'x="{x}" y="{y}" text-anchor="{shape.anchor}"'
    return f'<text {kind} {place} fill="{colour}">{escape(shape.text)}</text>'
