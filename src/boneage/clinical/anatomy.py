"""The regions of the hand that we find and name. Rays count from the thumb."""

from boneage.clinical.subject import Sex

REGIONS = (
    "radius",
    "ulna",
    *(f"metacarpal_{ray}" for ray in range(1, 6)),
    *(f"proximal_phalanx_{ray}" for ray in range(1, 6)),
    *(f"middle_phalanx_{ray}" for ray in range(2, 6)),
    *(f"distal_phalanx_{ray}" for ray in range(1, 6)),
    "carpals",
)

# The 13 bones of the Tanner-Whitehouse RUS system, and the carpals.
REPORTED_REGIONS = tuple(name for name in REGIONS if not name.endswith(("_2", "_4")))

# The bone age in months by which the epiphysis has usually appeared. The radius's ends infancy,
# and the short bones' end the toddler stage (Gilsanz and Ratib, Hand Bone Age, 2005).
_RADIUS_MONTHS: dict[Sex, int] = {"M": 14, "F": 10}
_SHORT_BONE_MONTHS: dict[Sex, int] = {"M": 36, "F": 24}
_ULNA_MONTHS: dict[Sex, int] = {"M": 84, "F": 66}


def is_short_bone(region: str) -> bool:
    return "phalanx" in region or "metacarpal" in region


def can_be_aged(region: str, sex: Sex, bone_age_months: float) -> bool:
    """A bone's age is read from its epiphysis, so it means nothing in a hand too young for one."""
    wrist = {"radius": _RADIUS_MONTHS, "ulna": _ULNA_MONTHS}
    first = _SHORT_BONE_MONTHS if is_short_bone(region) else wrist.get(region)
    return first is None or bone_age_months >= first[sex]
