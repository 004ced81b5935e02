import numpy as np
import pytest
from pydicom import Dataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless, JPEGExtended12Bit
from support.images import changed, hand, reread

from boneage.errors import NotAssessableError
from boneage.imaging.pixels import renderings

RAMP = np.tile(np.arange(0, 4096, 16), (128, 1))


def ramp(**header):
    image = hand()
    image.set_pixel_data(RAMP.astype(np.uint16), "MONOCHROME2", 12, generate_instance_uid=False)
    return changed(image, **header)


def shown(image):
    greys = next(renderings(reread(image)))
    return greys.pixels[0] / 65535, greys


def table(values, first=0, bits=16):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(values), first, bits])
    item.add_new("LUTData", "OW", np.asarray(values, "<u2").tobytes())
    return [item]


@pytest.mark.parametrize(
    ("photometric", "shape", "inverted", "contradictory"),
    [
        ("MONOCHROME2", ..., False, False),
        ("MONOCHROME2", "IDENTITY", False, False),
        ("MONOCHROME2", "INVERSE", True, True),
        ("MONOCHROME1", ..., True, False),
        ("MONOCHROME1", "", True, False),
        ("MONOCHROME1", "INVERSE", True, False),
        ("MONOCHROME1", "IDENTITY", False, True),
    ],
)
def test_greys_are_inverted_at_most_once(photometric, shape, inverted, contradictory):
    row, greys = shown(ramp(PhotometricInterpretation=photometric, PresentationLUTShape=shape))
    assert (row[0], row[-1]) == ((1, 0) if inverted else (0, 1))
    assert bool(greys.warnings) == contradictory


def test_the_window_applies_to_rescaled_values():
    row, greys = shown(
        ramp(RescaleSlope=2, RescaleIntercept=-1000, WindowCenter=3096, WindowWidth=2048)
    )
    assert greys.voi == "window"
    assert row[[96, 112, 128, 160]] == pytest.approx([0, 0.25, 0.5, 1], abs=0.002)


def test_a_modality_table_comes_before_the_window():
    image = ramp(
        ModalityLUTSequence=table(np.arange(4096)[::-1]), WindowCenter=1024, WindowWidth=2048
    )
    assert shown(image)[0][[0, 128, 192]] == pytest.approx([1, 1, 0.5], abs=0.005)


def test_a_voi_table_is_preferred_and_scaled_by_its_actual_range():
    declared_16_bits_using_10 = table(np.arange(4096) ** 2 // 16400)
    row, greys = shown(
        ramp(VOILUTSequence=declared_16_bits_using_10, WindowCenter=9, WindowWidth=99)
    )
    assert greys.voi == "lut"
    assert row[[0, 128, 255]] == pytest.approx([0, 0.25, 1], abs=0.005)


@pytest.mark.parametrize(
    "broken",
    [
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 0, "RescaleIntercept": 0},
        {"VOILUTSequence": [Dataset()]},
        {"VOILUTSequence": table([7] * 4096)},
        {"ModalityLUTSequence": [Dataset()]},
        {"WindowCenter": None, "WindowWidth": None},
        {"WindowCenter": 100, "WindowWidth": 0},
        {"WindowCenter": 60000, "WindowWidth": 100},
        {"WindowWidth": 100},
    ],
    ids=str,
)
def test_broken_lookups_count_as_absent(broken):
    row, greys = shown(ramp(**broken))
    assert greys.voi == "percentiles"
    assert row[[0, 64, 128]] == pytest.approx([0, 0.25, 0.5], abs=0.01)


def test_signed_pixels_keep_their_order():
    image = hand()
    image.set_pixel_data((RAMP * 16 - 32768).astype(np.int16), "MONOCHROME2", 16)
    assert shown(image)[0][[0, 64, 128]] == pytest.approx([0, 0.25, 0.5], abs=0.01)


def test_colour_becomes_grey():
    image = hand()
    image.set_pixel_data(np.dstack([RAMP // 16] * 3).astype(np.uint8), "RGB", 8)
    assert shown(image)[0][[0, 64, 128]] == pytest.approx([0, 0.25, 0.5], abs=0.01)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"PixelData": bytes(RAMP.size * 2)}, "flat"),
        ({"PixelData": bytes(100)}, "cannot be decoded"),
        ({"PixelData": ...}, "no pixel data"),
        ({"Rows": 32}, "too small"),
        ({"Rows": 60000, "Columns": 60000}, "over the limit"),
        ({"Rows": ...}, "cannot be decoded"),
        ({"NumberOfFrames": 2}, "several frames"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_unusable_pixels_are_refused_with_the_cause(header, reason):
    with pytest.raises(NotAssessableError, match=reason):
        shown(ramp(**header))


@pytest.mark.parametrize(
    ("syntax", "reason"),
    [(JPEG2000Lossless, "JPEG 2000"), (JPEGExtended12Bit, "12-bit lossy JPEG")],
)
def test_undecodable_compression_is_named(syntax, reason):
    image = ramp(PixelData=encapsulate([b"not a code stream!"]))
    image.file_meta.TransferSyntaxUID = syntax
    with pytest.raises(NotAssessableError, match=reason):
        shown(image)


@pytest.mark.parametrize(
    ("shape", "factor"), [((1599, 801), 2), ((3001, 501), 2), ((3100, 500), 4)]
)
def test_jpeg_2000_is_decoded_only_as_far_as_it_is_needed(shape, factor):
    """The second size is one that Pillow cannot quarter."""
    ramp = np.add.outer(np.linspace(0, 200, shape[0]), np.linspace(0, 55, shape[1]))
    image = hand(ramp, WindowCenter=2048, WindowWidth=2048)
    (whole, *_), _ = renderings(image, 10**6), image.compress(JPEG2000Lossless)
    coarse = next(renderings(reread(image)))
    assert (coarse.factor, coarse.voi) == (factor, "window")
    assert coarse.pixels == pytest.approx(whole.pixels[::factor, ::factor], abs=100)
