from io import BytesIO

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom.uid import RLELossless
from support.images import encoded, hand, hand_pixels

from boneage.dicom_node.routing import why_ignored
from boneage.errors import InputError, NotAssessableError
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_dicom, read_file
from boneage.imaging.subject import subject_of

NATIVE = encoded(hand(hand_pixels(8)))
HEADER_BYTES = NATIVE.index(b"\xe0\x7f\x10\x00")


def compressed():
    image = hand(hand_pixels(8))
    image.compress(RLELossless)
    return encoded(image)


@pytest.mark.parametrize("whole", [NATIVE, compressed()], ids=["native", "encapsulated"])
@given(share=st.floats(0.1, 0.999))
def test_a_file_cut_in_its_pixels_is_called_truncated(whole, share):
    with pytest.raises(InputError, match="truncated"):
        read_dicom(whole[: int(share * len(whole))])


def test_a_file_cut_anywhere_in_its_header_yields_no_pixels():
    for length in range(HEADER_BYTES + 13):
        with pytest.raises(
            (InputError, NotAssessableError), match=r"trunc|empty|not DICOM|no pixel"
        ):
            next(renderings(read_dicom(NATIVE[:length])))


@settings(max_examples=400)
@given(st.integers(132, HEADER_BYTES + 8), st.binary(min_size=1, max_size=4))
@example(140, b"\xff\xff")
def test_a_damaged_header_is_read_or_refused_in_our_own_words(at, junk):
    try:
        image = read_dicom(NATIVE[:at] + junk + NATIVE[at + len(junk) :])
        why_ignored(image)
        outcome = subject_of(image).sex, next(renderings(image)).pixels.ndim
    except (InputError, NotAssessableError) as refusal:
        outcome = str(refusal)
    assert outcome in (("M", 2), (None, 2), ("F", 2)) or "SECRET" not in outcome


def test_a_file_without_preamble_or_meta_header_is_read():
    image, bare = hand(hand_pixels(8)), BytesIO()
    del image.file_meta
    image.save_as(bare, implicit_vr=True, little_endian=True)
    expected = next(renderings(read_dicom(NATIVE))).pixels
    assert np.array_equal(next(renderings(read_dicom(bare.getvalue()))).pixels, expected)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "I;16"])
def test_pictures_are_known_by_content_and_read_as_greys(tmp_path, mode):
    Image.fromarray(hand_pixels(8)).convert(mode).save(tmp_path / "picture.dcm", "PNG")
    assert np.array_equal(read_file(tmp_path / "picture.dcm").pixels, hand_pixels(8))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_truncated_picture_is_an_error(tmp_path, kind):
    whole = BytesIO()
    Image.fromarray(hand_pixels()).save(whole, kind)
    (tmp_path / "cut").write_bytes(whole.getvalue()[:5000])
    with pytest.raises(InputError, match="truncated"):
        read_file(tmp_path / "cut")


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    Image.new("1", (11000, 11000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="over the limit"):
        read_file(tmp_path / "huge.png")
