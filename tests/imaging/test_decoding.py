import subprocess
from functools import partial
from io import BytesIO
from operator import attrgetter

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from support import needs
from support.compression import (
    ENCODERS,
    LOSSLESS,
    LOSSY,
    compressed,
    jpeg,
    picture,
    uncompressed,
    with_stream,
)
from support.images import changed, hand_pixels, reread, saved

from boneage.errors import NotAssessableError
from boneage.imaging.decoding import stored_values
from boneage.imaging.reading import read_dicom, read_file

BYTES = hand_pixels(8)[:127, :101].copy()
WORDS = BYTES.astype(np.uint16) * 16 + np.arange(101, dtype=np.uint16) % 16
NEUTRAL = np.full_like(BYTES, 128)
RGB, YBR = np.dstack([BYTES] * 3), np.dstack([BYTES, NEUTRAL, NEUTRAL])
by_name = attrgetter("keyword")


def error_of(image, expected):
    return np.abs(stored_values(reread(image)).astype(int) - expected).max()


@pytest.mark.parametrize("syntax", LOSSLESS, ids=by_name)
@pytest.mark.parametrize(
    ("pixels", "bits"),
    [(BYTES, 8), (WORDS, 12), (WORDS * 16, 16), (WORDS.astype(np.int16) - 2048, 12)],
    ids=["8", "12", "16", "signed"],
)
def test_every_lossless_encoding_gives_the_same_values(syntax, pixels, bits):
    for image in (uncompressed(pixels, bits=bits), compressed(pixels, syntax, bits=bits)):
        found = stored_values(reread(image))
        assert (found.dtype, found.tobytes()) == (pixels.dtype, pixels.tobytes())


@pytest.mark.parametrize(
    "command",
    ["dcmcjpeg +e1", "dcmcjpeg +el", "dcmcjpls", "dcmcrle", "dcmconv +td", "dcmconv +tb"],
)
@pytest.mark.parametrize("pixels", [BYTES, WORDS, RGB], ids=["8", "12", "colour"])
def test_another_toolkits_encodings_give_the_same_values(tmp_path, command, pixels):
    name, *options = command.split()
    label = "RGB" if pixels.ndim == 3 else "MONOCHROME2"
    source = saved(uncompressed(pixels, label, min(12, 8 * pixels.itemsize)), tmp_path / "in")
    subprocess.run([needs.program(name, "dcmtk"), *options, source, tmp_path / "out"], check=True)
    expected = BYTES if pixels.ndim == 3 else pixels
    assert np.array_equal(stored_values(read_file(tmp_path / "out")), expected)


@pytest.mark.parametrize("syntax", LOSSY, ids=by_name)
def test_lossy_encodings_come_close(syntax):
    assert error_of(compressed(WORDS, syntax, bits=12), WORDS) < 20


def test_an_overlay_in_the_unused_bits_is_left_out_and_the_dataset_is_not_changed():
    image = changed(uncompressed(WORDS | 0x8000), BitsStored=12, HighBit=11)
    assert np.array_equal(stored_values(image), WORDS)
    assert image.PixelData == (WORDS | 0x8000).tobytes()


@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xc0", b"\xff\xda", b"\xff\xd9"])
def test_fill_bytes_may_come_before_any_jpeg_marker(marker):
    stream = bytes(jpeg(BYTES)).replace(marker, b"\xff\xff\xff" + marker, 1)
    assert error_of(with_stream(uncompressed(BYTES), uid.JPEGBaseline8Bit, stream), BYTES) < 8


@pytest.mark.parametrize("syntax", ENCODERS, ids=by_name)
@given(share=st.floats(0.001, 0.98), ending=st.sampled_from([b"", b"\xff\xd9"]))
def test_a_stream_cut_short_is_rejected_even_if_it_was_given_an_end(syntax, share, ending):
    stream = bytes(ENCODERS[syntax](WORDS))
    cut = stream[: int(share * len(stream)) + 2] + ending
    with pytest.raises(NotAssessableError, match=r"cut short|damaged"):
        stored_values(with_stream(uncompressed(WORDS, bits=12), syntax, cut))


by_pillow = partial(picture, kind="JPEG", quality=97)


@pytest.mark.parametrize(
    ("stream", "syntax", "cut_before"),
    [
        (by_pillow(BYTES, restart_marker_rows=2), uid.JPEGBaseline8Bit, b"\xff\xd5"),
        (by_pillow(BYTES, progressive=True), uid.JPEGExtended12Bit, b"\xff\xda"),
        (bytes(LOSSLESS[uid.HTJ2KLosslessRPCL](BYTES)), uid.HTJ2K, b"\xff\x90\x00\x0a"),
    ],
    ids=["restart interval", "scan", "tile"],
)
def test_a_stream_cut_neatly_between_its_parts_is_rejected(stream, syntax, cut_before):
    assert error_of(with_stream(uncompressed(BYTES), syntax, stream), BYTES) < 8
    cut = stream[: stream.rindex(cut_before)] + b"\xff\xd9"
    with pytest.raises(NotAssessableError, match="cut short"):
        stored_values(with_stream(uncompressed(BYTES), syntax, cut))


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1], ids=by_name)
def test_a_whole_image_may_end_in_mid_grey(syntax):
    pixels = np.vstack([BYTES[:96], NEUTRAL[:32]])
    stream = jpeg(pixels, lossless=syntax == uid.JPEGLosslessSV1 or None)
    assert error_of(with_stream(uncompressed(pixels), syntax, stream), pixels) < 8


@pytest.mark.parametrize("label", ["RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "MONOCHROME2"])
@pytest.mark.parametrize("pixels", [RGB, YBR], ids=["rgb", "ybr"])
def test_greys_are_read_under_any_colour_label(label, pixels):
    streams = [by_pillow(pixels, keep_rgb=True), by_pillow(RGB)]
    images = [
        uncompressed(pixels, "RGB"),
        *(compressed(pixels, each, "RGB") for each in LOSSLESS),
        *(with_stream(uncompressed(pixels, "RGB"), uid.JPEGBaseline8Bit, each) for each in streams),
    ]
    errors = [error_of(changed(each, PhotometricInterpretation=label), BYTES) for each in images]
    assert max(errors[:-2]) == 0
    assert max(errors[-2:]) < 8


@pytest.mark.parametrize("label", ["RGB", "YBR_FULL", "PALETTE COLOR", ...])
def test_one_sample_is_a_grey_under_any_label(label):
    assert error_of(changed(uncompressed(BYTES), PhotometricInterpretation=label), BYTES) == 0


@pytest.mark.parametrize("stated", [0, 1, ...])
@pytest.mark.parametrize("content", [RGB.tobytes(), BYTES.tobytes() * 3], ids=["pixels", "planes"])
def test_greys_are_read_under_either_planar_configuration(stated, content):
    image = changed(uncompressed(RGB, "RGB"), PixelData=content + b"\0", PlanarConfiguration=stated)
    assert error_of(image, BYTES) == 0


def test_subsampled_ybr_is_read():
    pairs = BYTES[:, :100].reshape(-1, 2)
    content = np.hstack([pairs, np.full_like(pairs, 128)]).tobytes()
    image = changed(uncompressed(RGB[:, :100], "RGB"), PhotometricInterpretation="YBR_FULL_422")
    assert error_of(changed(image, PixelData=content), BYTES[:, :100]) == 0


def test_a_tinted_image_gives_its_luminance():
    tinted = (RGB * [0.7, 0.85, 1.0]).astype(np.uint8)
    assert error_of(uncompressed(tinted, "RGB"), tinted @ [0.299, 0.587, 0.114]) < 1


def test_a_palette_is_applied():
    image = uncompressed(255 - BYTES, "PALETTE COLOR")
    table = (np.arange(256)[::-1] * 257).astype("<u2").tobytes()
    for colour in ("Red", "Green", "Blue"):
        image.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        image.add_new(f"{colour}PaletteColorLookupTableData", "OW", table)
    assert error_of(image, BYTES.astype(int) * 257) <= 1
    del image.GreenPaletteColorLookupTableData
    with pytest.raises(NotAssessableError, match="palette is damaged"):
        stored_values(image)


def test_a_syntax_without_a_decoder_is_named():
    with pytest.raises(NotAssessableError, match="MPEG2"):
        stored_values(with_stream(uncompressed(BYTES), uid.MPEG2MPML, b"video!"))


def test_compressed_pixels_are_read_where_the_dataset_wrongly_has_no_vrs():
    image, content = compressed(WORDS, uid.JPEGLSLossless), BytesIO()
    pydicom.dcmwrite(content, image, implicit_vr=True, little_endian=True, force_encoding=True)
    assert np.array_equal(stored_values(read_dicom(content.getvalue())), WORDS)
