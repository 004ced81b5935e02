"""The regions of the hand that we find and name. Rays count from the thumb."""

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
