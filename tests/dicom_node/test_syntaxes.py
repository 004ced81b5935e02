"""Each transfer syntax that the node offers, from C-STORE to pixels."""

import numpy as np
import pytest
from pydicom import uid
from support.compression import ENCODERS, compressed, uncompressed
from support.images import hand_pixels
from support.receiver import call, receiver

from boneage.dicom_node.protocol import IMAGE_SYNTAXES
from boneage.imaging.decoding import stored_values
from boneage.imaging.reading import read_dicom

# Big endian and 8-bit JPEG need other pixels, and tests/imaging has them.
SYNTAXES = [
    each for each in IMAGE_SYNTAXES if each not in (uid.ExplicitVRBigEndian, uid.JPEGBaseline8Bit)
]


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda each: each.keyword)
def test_an_image_in_an_offered_syntax_can_be_read_as_it_was_kept(tmp_path, syntax):
    pixels = hand_pixels(4).astype(np.uint16) * 16
    image = compressed(pixels, syntax, bits=12) if syntax in ENCODERS else uncompressed(pixels)
    image.file_meta.TransferSyntaxUID = syntax
    with receiver(tmp_path) as (node, kept):
        link = call(node, syntax)
        assert link.send_c_store(image).Status == 0
        link.release()
    arrived = read_dicom(kept[0][0])
    assert syntax.encode() in kept[0][0][:400]
    assert np.abs(stored_values(arrived).astype(int) - pixels).mean() < 8
