"""Where the bones lie in each synthetic hand, so that the console can cut them out."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from boneage.imaging.radiograph import Radiograph
from boneage.models.choice import ModelChoice
from boneage.models.model import load_model
from boneage.models.outlines import overlay_geometry
from boneage.models.overlay_geometry import Line


def landmarks_of(picture: Path) -> Line:
    pixels = np.asarray(Image.open(picture).convert("L"))
    radiograph, prepared = load_model(ModelChoice(threads=1)).prepare([Radiograph(pixels)])
    pose = overlay_geometry(radiograph, prepared).pose
    assert pose is not None
    return pose.landmarks


def write_landmarks(atlas: Path) -> None:
    """One line for each picture in the folder."""
    pictures = sorted(atlas.glob("*.webp"))
    lines = ",\n".join(f'"{each.stem}": {json.dumps(landmarks_of(each))}' for each in pictures)
    (atlas / "landmarks.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
