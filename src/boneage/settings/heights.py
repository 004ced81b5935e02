"""A site's choices for heights, which each report also records."""

from typing import Literal

HeightReference = Literal["cdc", "who"]
HeightUnits = Literal["cm", "feet-inches"]
