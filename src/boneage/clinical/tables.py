"""Read between the rows of a published table, and round what is read."""

from collections.abc import Iterable, Sequence
from itertools import pairwise


def interpolate(rows: Iterable[Sequence[float]], at: float) -> list[float] | None:
    """The other columns where the first is `at`. None outside the table."""
    for (start, *first), (end, *last) in pairwise(rows):
        if start <= at <= end:
            share = (at - start) / (end - start)
            return [one + (other - one) * share for one, other in zip(first, last, strict=True)]
    return None


def rounded(number: float, digits: int) -> float:
    """Never -0.0, which adding zero turns into 0.0."""
    return round(number, digits) + 0.0
