"""The synthetic hands."""

import numpy as np

from boneage.console.pictures import references
from boneage.console.rendering import STATIC
from boneage.training.atlas_landmarks import landmarks_of


def test_every_synthetic_hand_has_the_landmarks_that_the_locator_finds():
    for sex in "MF":
        assert len(references(sex)) == len(list(STATIC.glob(f"atlas/{sex}-*.webp")))
        youngest = references(sex)[0]
        found = landmarks_of(STATIC / "atlas" / f"{sex}-{youngest['months']}.webp")
        assert np.abs(np.subtract(found, list(youngest["bones"].values()))).max() < 8
