"""An evaluation as one HTML page that needs no other file."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment

from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.model import Model
from boneage.models.outlines import overlay_geometry
from boneage.models.upright_image import upright_image
from boneage.training.agreement import limits_of_agreement
from boneage.training.evaluation import Evaluation, Scored, score_table

_WORST_CASES = 8
_MOST_GROUPS = 8
_LEAST_IN_GROUP = 20


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: range

    @classmethod
    def spanning(cls, title: str, values: Sequence[float]) -> Axis:
        step = next((each for each in (2, 6, 12, 24) if np.ptp(values) <= 8 * each), 48)
        first, last = math.floor(min(values) / step), math.floor(max(values) / step) + 1
        return cls(title, range(first * step, last * step + 1, step))

    def share(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class Chart:
    """A dot is x, y and a style; a line is two ends and a label."""

    title: str
    note: str
    x: Axis
    y: Axis
    dots: list[tuple[float, float, str]]
    lines: list[tuple[float, float, float, float, str]]


def evaluation_page(evaluation: Evaluation, model: Model, manifest: str) -> str:
    scored, scores = evaluation.scored, evaluation.scores()
    worst = sorted(scored, key=lambda each: -abs(each.error))[:_WORST_CASES]
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = Environment(autoescape=True, trim_blocks=True).from_string(source)
    return template.render(
        manifest=manifest,
        scores=scores,
        table=score_table(scores),
        charts=[_bland_altman(scored), _calibration(scored), _interval_widths(scored)],
        worst=[(each, _picture(model, each)) for each in worst],
    )


def _bland_altman(scored: list[Scored]) -> Chart:
    dots = [(each.case.months + each.error / 2, each.error, str(each.case.sex)) for each in scored]
    errors = [each.error for each in scored]
    levels = [float(np.mean(errors)), *(limits_of_agreement(np.array(errors)) or ())]
    x = Axis.spanning("Mean of estimate and label", [dot[0] for dot in dots])
    return Chart(
        "Agreement (Bland-Altman)",
        "Boys are blue and girls orange. The lines are the bias and the 95% limits of agreement.",
        x,
        Axis.spanning("Estimate minus label", errors + levels),
        dots,
        [(x.ticks[0], level, x.ticks[-1], level, f"{level:+.1f}") for level in levels],
    )


def _calibration(scored: list[Scored]) -> Chart:
    pairs = [(each.estimate.months, each.case.months) for each in scored]
    return _against_diagonal(
        "Calibration of the age",
        "Hands are grouped by estimate. On the line, a group's labels average its estimate.",
        ("Mean estimate", "Mean label"),
        [(group[:, 0].mean(), group[:, 1].mean()) for group in _groups(pairs)],
    )


def _interval_widths(scored: list[Scored]) -> Chart:
    # The longer side, since the atlas's range may cut the other short.
    halves = [
        np.abs(np.subtract(each.estimate.interval_months, each.estimate.months)).max()
        for each in scored
    ]
    pairs = [(half, abs(each.error)) for half, each in zip(halves, scored, strict=True)]
    return _against_diagonal(
        "Calibration of the interval",
        "Hands are grouped by their interval's width. Above the line, it was too narrow.",
        ("Half the 90% interval", "90th percentile of the error"),
        [(group[:, 0].mean(), np.percentile(group[:, 1], 90)) for group in _groups(pairs)],
    )


def _groups(pairs: list[tuple[float, float]]) -> list[np.ndarray]:
    count = min(_MOST_GROUPS, max(1, len(pairs) // _LEAST_IN_GROUP))
    return np.array_split(np.array(sorted(pairs)), count)


def _against_diagonal(
    title: str, note: str, axes: tuple[str, str], points: Sequence[tuple[float, float]]
) -> Chart:
    x, y = (Axis.spanning(name, np.ravel(points).tolist()) for name in axes)
    diagonal = (x.ticks[0], y.ticks[0], x.ticks[-1], y.ticks[-1], "")
    return Chart(title, note, x, y, [(*point, "group") for point in points], [diagonal])


def _picture(model: Model, scored: Scored) -> str:
    radiograph, prepared = model.prepare(renderings(read_file(scored.case.image)))
    greys = upright_image(radiograph, overlay_geometry(radiograph, prepared), 440, 560).greys
    return base64.b64encode(cv2.imencode(".jpg", greys)[1].tobytes()).decode()
