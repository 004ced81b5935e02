"""The ages of the standards in Greulich and Pyle's atlas (2nd ed., 1959), numbered from 1."""

from dataclasses import dataclass

from boneage.clinical.subject import Sex

STANDARD_MONTHS: dict[Sex, tuple[int, ...]] = {
    "M": (
        0, 3, 6, 9, 12, 15, 18, 24, 32, 36, 42, 48, 54, 60, 72, 84,
        96, 108, 120, 132, 138, 150, 156, 162, 168, 180, 186, 192, 204, 216, 228,
    ),
    "F": (
        0, 3, 6, 9, 12, 15, 18, 24, 30, 36, 42, 50, 60, 69,
        82, 94, 106, 120, 132, 144, 156, 162, 168, 180, 192, 204, 216,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Standard:
    number: int
    months: int


def nearest_standard(sex: Sex, months: float) -> Standard:
    """Halfway between two, the younger."""
    nearest = min(STANDARD_MONTHS[sex], key=lambda each: abs(each - months))
    return Standard(STANDARD_MONTHS[sex].index(nearest) + 1, nearest)
