"""Radiographs for tests, made from the synthetic hand."""

from functools import cache
from io import BytesIO
from itertools import count

import numpy as np
import pydicom
from PIL import Image

from boneage.demo.radiograph import SYNTHETIC_HAND, SYNTHETIC_SUBJECT, radiograph

_SERIAL = count(1)


@cache
def hand_pixels(shrink=2):
    return np.asarray(Image.open(SYNTHETIC_HAND).reduce(shrink))


def hand(pixels=None, **header):
    """A boy of ten in a CR header. A value of `...` deletes the attribute."""
    image = radiograph(hand_pixels() if pixels is None else pixels, SYNTHETIC_SUBJECT)
    image.PatientName, image.PatientID, image.AccessionNumber = "SECRET^NAME", "ID-4711", "ACC-1"
    image.IssuerOfPatientID, image.StudyTime, image.StudyID = "CLINIC", "101500", "S1"
    return changed(image, **header)


def own_hand(shrink=4, **header):
    """With pixels that no other image has, or the node would take it for one that was moved."""
    image = hand(hand_pixels(shrink), **header)
    return changed(image, PixelData=marked(image.PixelData, next(_SERIAL)))


def marked(pixel_data, number):
    """16-bit pixels, with a number in the lowest bits of the first few."""
    stored = np.frombuffer(pixel_data, np.uint16).copy()
    stored[:64] ^= np.unpackbits(np.frombuffer(number.to_bytes(8), np.uint8))
    return stored.tobytes()


def changed(image, **header):
    for keyword, value in header.items():
        if value is ...:
            image.pop(keyword, None)
        else:
            with pydicom.config.disable_value_validation():
                setattr(image, keyword, value)
    return image


def encoded(image):
    content = BytesIO()
    if image.get("SOPClassUID") and image.get("SOPInstanceUID"):
        image.save_as(content, enforce_file_format=True)
    else:
        image.preamble = bytes(128)
        image.save_as(content)
    return content.getvalue()


def saved(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(image))
    return path


def reread(image):
    return pydicom.dcmread(BytesIO(encoded(image)))


def no_hand():
    """Smooth blotches, with the contrast of a radiograph."""
    blotches = np.random.default_rng(0).integers(0, 255, (8, 6), np.uint8)
    return np.asarray(Image.fromarray(blotches).resize((480, 640), Image.Resampling.BICUBIC))
