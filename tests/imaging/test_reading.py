import re
import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian
from support.compression import LOSSLESS, compressed, picture
from support.images import encoded, hand, hand_pixels

from boneage.dicom_node.routing import why_ignored
from boneage.errors import InputError, NotAssessableError
from boneage.imaging.header import quiet
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_dicom, read_stream
from boneage.imaging.subject import subject_of

NATIVE = encoded(hand(hand_pixels(8)))
HEADER_BYTES = NATIVE.index(b"\xe0\x7f\x10\x00")


def deflated():
    image = hand(hand_pixels(8))
    image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    return encoded(image)


FILES = {
    "native": NATIVE,
    "deflated": deflated(),
    **{each.keyword: encoded(compressed(hand_pixels(8), each)) for each in LOSSLESS},
    **{kind: picture(hand_pixels(8), kind) for kind in ("PNG", "JPEG", "TIFF", "BMP", "JPEG2000")},
}


@pytest.mark.parametrize("whole", FILES.values(), ids=FILES)
@given(share=st.floats(0.1, 0.99))
def test_a_file_cut_in_its_pixels_is_called_truncated(whole, share):
    with pytest.raises(InputError, match=r"truncated|cut short"):
        read_stream(BytesIO(whole[: int(share * len(whole))]))


def test_a_file_cut_anywhere_in_its_header_yields_no_pixels():
    for length in range(HEADER_BYTES + 13):
        with pytest.raises(
            (InputError, NotAssessableError), match=r"trunc|empty|not DICOM|no pixel"
        ):
            next(renderings(read_dicom(NATIVE[:length])))


def refusal_of(content):
    try:
        image = read_stream(BytesIO(content))
        if isinstance(image, Dataset):
            with quiet():
                why_ignored(image)
                subject_of(image)
        next(renderings(image))
    except (InputError, NotAssessableError) as refusal:
        return str(refusal)
    return ""


@pytest.mark.parametrize("whole", FILES.values(), ids=FILES)
@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_in_our_own_words(whole, data):
    content = bytearray(whole)
    junk = st.binary(min_size=1, max_size=4) | st.sampled_from([b"\0\0", b"\xff\xff", b"SQ", b"US"])
    for at, part in data.draw(st.lists(st.tuples(st.integers(0, 1300), junk), max_size=3)):
        content[at : at + len(part)] = part
    assert not re.search(r"SECRET|Error|NoneType|attribute|^'", refusal_of(content))


@pytest.mark.parametrize("whole", FILES.values(), ids=FILES)
def test_the_files_that_are_damaged_above_are_sound(whole):
    assert refusal_of(whole) == ""


@pytest.mark.parametrize("content", [b"id,sex\n1,M\n", b"%PDF-1.7", b"%!PS-Adobe-3.0 EPSF-3.0\n"])
def test_another_kind_of_file_is_told_which_are_accepted(content):
    assert re.search("DICOM.*PNG, JPEG, TIFF", refusal_of(content))


def test_the_receivers_imports_bring_no_decoder():
    script = "import sys, boneage.imaging.reading; print({'cv2', 'imagecodecs'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_file_without_preamble_or_meta_header_is_read():
    image, bare = hand(hand_pixels(8)), BytesIO()
    del image.file_meta
    image.save_as(bare, implicit_vr=True, little_endian=True)
    expected = next(renderings(read_dicom(NATIVE))).pixels
    assert np.array_equal(next(renderings(read_dicom(bare.getvalue()))).pixels, expected)
