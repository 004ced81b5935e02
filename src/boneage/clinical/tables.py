"""Read between the rows of a published table, and round what is read."""

import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any


@cache
def tables_in(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def interpolate(rows: Iterable[Sequence[float]], at: float) -> list[float] | None:
    """The other columns where the first is `at`. None outside the table."""
    for (start, *first), (end, *last) in pairwise(rows):
        if start <= at <= end:
            share = (at - start) / (end - start)
            return [one + (other - one) * share for one, other in zip(first, last, strict=True)]
    return None


def nearest_row(rows: Sequence[Sequence[float]], at: float) -> list[float]:
    """As `interpolate`, but beyond the table its first or last row stands in."""
    row = interpolate(rows, min(max(at, rows[0][0]), rows[-1][0]))
    assert row is not None
    return row


def rounded(number: float, digits: int) -> float:
    """Never -0.0, which adding zero turns into 0.0."""
    return round(number, digits) + 0.0
